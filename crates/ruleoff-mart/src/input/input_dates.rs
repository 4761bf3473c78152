//! Which days of an entity one of a query's inputs reads, for the cells of one date.
//!
//! ```text
//!                          Thu 28   Fri 29   Sun 31   Tue 2   Wed 3 (the cell)
//! at = "month_start"                 x or ──►  x
//! at = "previous"                                       x
//! after = that input                                            x
//! ```

use std::cell::{OnceCell, RefCell};
use std::collections::hash_map::{Entry, HashMap};
use std::rc::Rc;
use std::sync::Arc;

use ruleoff_schema::{At, CommitId, Date, DateRange, Period};

use crate::error::Result;
use crate::frame::Entity;
use crate::model::{CompiledInput, Relation};
use crate::warehouse::{Beginnings, EntityFacts, RelationDay, Senders, Span, Warehouse};

/// The cells of a date mostly read the same days, so what is found for one is kept for the others.
pub(super) struct InputDates<'w> {
    warehouse: &'w Warehouse<'w>,
    facts: &'w EntityFacts,
    date: Date,
    input: &'w CompiledInput,
    pub relation: &'w Relation,
    all: Arc<Vec<Date>>,
    senders: Vec<Arc<Senders>>,
    beginnings: OnceCell<Beginnings>,
    days: RefCell<HashMap<Date, Arc<RelationDay>>>,
    spans: RefCell<HashMap<DateRange, Rc<Span<'w>>>>,
}

/// The days to read.
pub(super) struct Found {
    pub dates: DateRange,
    /// Of an input of one date: that, if the entity has it.
    pub day: Option<Date>,
    /// The last commit that may have moved them, other than by writing within them.
    pub changed: CommitId,
}

impl<'w> InputDates<'w> {
    /// `None` for a reference table.
    pub fn new(
        warehouse: &'w Warehouse<'w>,
        facts: &'w EntityFacts,
        date: Date,
        input: &'w CompiledInput,
    ) -> Result<Option<Self>> {
        let Some(relation) = &input.relation else { return Ok(None) };
        let senders = input
            .unless_sent
            .iter()
            .map(|(table, without)| warehouse.senders(table, without))
            .collect::<Result<_>>()?;
        let (all, (beginnings, days, spans)) = (warehouse.relation_dates(relation)?, Default::default());
        Ok(Some(InputDates { warehouse, facts, date, input, relation, all, senders, beginnings, days, spans }))
    }

    /// Whether `unless_sent` leaves it empty for an entity, and the last commit that may have changed that.
    pub fn is_off(&self, entity: &str) -> (bool, CommitId) {
        let known = self.senders.iter().filter_map(|senders| senders.get(entity));
        known.fold((false, CommitId::NONE), |all, &(has_sent, changed)| (all.0 || has_sent, all.1.max(changed)))
    }

    /// The first of some dates on which the entity has rows.
    fn first_with<'d>(&self, entity: &Entity, dates: impl Iterator<Item = &'d Date>) -> Result<Option<Date>> {
        let mut days = self.days.borrow_mut();
        for &date in dates {
            let day = match days.entry(date) {
                Entry::Occupied(day) => day.into_mut(),
                Entry::Vacant(place) => place.insert(self.warehouse.day(self.relation, date)?),
            };
            if day.of(entity).1.is_some() {
                return Ok(Some(date));
            }
        }
        Ok(None)
    }

    fn within(&self, dates: DateRange) -> &[Date] {
        let through = &self.all[..self.all.partition_point(|&day| day <= dates.last)];
        &through[through.partition_point(|&day| day < dates.first)..]
    }

    /// So that no search goes through years in which the entity was not there.
    fn beginning(&self, entity: &str) -> Result<(Date, CommitId)> {
        let beginnings = match self.beginnings.get() {
            Some(known) => known,
            None => self.warehouse.beginnings(self.relation).map(|found| self.beginnings.get_or_init(|| found))?,
        };
        let (first, changed) = beginnings.of(entity, self.facts.members_within(entity, DateRange::ALL));
        Ok((first.map_or(self.date, |first| first.min(self.date)), changed))
    }

    /// `earlier` has the date of each input before this one.
    pub fn find(&self, entity: &Entity, earlier: &[Option<Date>]) -> Result<Found> {
        let (date, facts, declared, mut changed) = (self.date, self.facts, &self.input.declared, CommitId::NONE);
        let mut beginning = || self.beginning(entity).map(|(first, moved)| (changed = moved, first).1);
        let ends_its_month =
            matches!(declared.at, At::YearsAgo(_)) && facts.last_business_day(entity, date.month_end()) <= date;
        let named = declared.at.day(date, ends_its_month);
        let last = named.unwrap_or(date.plus(-i64::from(declared.at == At::Previous)));
        let first = match (declared.period, declared.after, declared.max_age_days) {
            (Some(period), ..) => period.through(date).first,
            (_, Some(other), _) => earlier[other].map_or_else(beginning, |day| Ok(day.plus(1)))?,
            (.., Some(days)) => date.plus(-i64::from(days)),
            _ if declared.at == At::Previous => Date::ALWAYS,
            _ if declared.at == At::Inception => beginning()?,
            _ => named.map_or(date, |day| facts.last_business_day(entity, day)),
        };
        let (dates, all) = (DateRange { first, last }, self.within(DateRange { first, last }));
        Ok(match declared.at {
            _ if declared.period.is_some() || declared.after.is_some() => Found { dates, day: None, changed },
            At::Inception => {
                let day = self.first_with(entity, all.iter())?;
                Found { dates: DateRange { last: day.unwrap_or(last), ..dates }, day, changed }
            }
            _ => {
                let day = self.first_with(entity, all.iter().rev())?;
                Found { dates: DateRange { first: day.unwrap_or(first), ..dates }, day, changed }
            }
        })
    }

    pub fn span(&self, dates: DateRange) -> Result<Rc<Span<'w>>> {
        Ok(match self.spans.borrow_mut().entry(dates) {
            Entry::Occupied(span) => span.get().clone(),
            Entry::Vacant(place) => {
                // The days since a month's end are a period too, and so the cells of that month share one list of them.
                let month = Period::Month.through(self.date);
                let is_month = || {
                    month.contains(dates.first)
                        && dates.last == self.date
                        && self.within(dates).len() > 1
                        && self.within(dates) == self.within(month)
                };
                let period = self
                    .input
                    .declared
                    .period
                    .or((self.input.declared.after.is_some() && is_month()).then_some(Period::Month));
                place.insert(self.warehouse.span(self.relation, dates, period, self.date)?.into()).clone()
            }
        })
    }
}
