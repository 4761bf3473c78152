//! Which dates a model has cells on, and which days' rows each gets.
//!
//! ```text
//!                             Thu 28   Fri 29   Sat 30   Sun 31
//! batches                       x        x
//! dates = "month_end"                                    reads the 29th; due once anyone has rows on or after it
//! period = "month_to_date"    1 to 28  1 to 29
//! ```

use std::collections::BTreeSet;
use std::sync::Arc;

use ruleoff_schema::{CommitId, Date, DateRange, Dates};

use super::ModelInput;
use crate::error::Result;
use crate::frame::Entity;
use crate::model::{CompiledModel, ENTITY_TABLES, INCEPTION_DATE, Relation};
use crate::warehouse::{CellInput, CellInputs, MOST_DAYS_OFF, Warehouse};

impl ModelInput<'_> {
    /// Of a model that takes one relation's rows, perhaps on chosen dates or over a period.
    pub(super) fn dated_inputs(&self, relation: &Relation) -> Result<CellInputs> {
        let ModelInput { model, date, .. } = *self;
        let (entity_facts, is_asked_for) =
            (self.warehouse.entity_facts()?, self.warehouse.mart.report_date == Some(date));
        let expected: BTreeSet<Entity> = match relation {
            Relation::Table { name, .. } if entity_facts.has_calendars && self.warehouse.is_snapshot(relation) => {
                self.warehouse.first_batches(name)?.keys().cloned().chain(self.warehouse.composite_names()?).collect()
            }
            _ => BTreeSet::new(),
        };
        if model.is_one_batch() {
            let day = self.warehouse.day(relation, date)?;
            let awaiting =
                day.awaiting.clone().into_iter().map(|(entity, which)| (entity, CellInput::Awaited(Some(which))));
            let mut inputs = Arc::try_unwrap(day).map_or_else(|shared| shared.inputs.clone(), |own| own.inputs);
            inputs.extend(awaiting);
            for entity in &expected {
                if !inputs.contains_key(entity) && self.warehouse.is_expected(relation, entity, date)? {
                    inputs.insert(entity.clone(), CellInput::Awaited(None));
                }
            }
            return Ok(inputs);
        }
        let mut inputs = CellInputs::new();
        if model.dates.is_some_and(|rule| !rule.includes(date)) && !is_asked_for {
            return Ok(inputs);
        }
        let recent = DateRange { first: date.plus(-MOST_DAYS_OFF), last: date };
        let near = self.warehouse.days(relation, if model.dates.is_some() { recent } else { DateRange::day(date) })?;
        let period = model
            .period
            .map(|period| self.warehouse.span(relation, period.through(date), Some(period), date))
            .transpose()?;
        let outside =
            near.iter().filter(|(day, _)| model.period.is_none_or(|period| *day < period.through(date).first));
        let seen =
            outside.flat_map(|(_, day)| day.inputs.keys()).chain(period.iter().flat_map(|period| period.entities()));
        let calendars = self.warehouse.references.last_change_of_any(&ENTITY_TABLES, date)?;
        let inceptions = match relation {
            Relation::Table { name, .. } if model.period.is_some() && model.reads_input(INCEPTION_DATE) => {
                Some(self.warehouse.inceptions(name)?)
            }
            _ => None,
        };
        let is_snapshot = self.warehouse.is_snapshot(relation);
        let due_through = if period.is_some() && model.dates.is_some() && !is_snapshot {
            self.warehouse.latest_batch()?
        } else {
            Date::ALWAYS
        };
        for entity in seen.chain(&expected).collect::<BTreeSet<_>>() {
            let has = |date: Date| near.iter().any(|(day, found)| *day == date && found.inputs.contains_key(entity));
            if let Some(dispute) = entity_facts.calendar_dispute(entity, date).filter(|_| model.dates.is_some())
                && (period.is_some() || near.iter().any(|(_, found)| found.inputs.contains_key(entity)))
            {
                inputs.insert(entity.clone(), CellInput::Unusable(dispute.into()));
                continue;
            }
            let business_day = if model.dates.is_some() { entity_facts.last_business_day(entity, date) } else { date };
            let is_chosen = is_asked_for || model.dates != Some(Dates::BusinessDay) || business_day == date;
            let own_day = if is_snapshot && business_day != date && (has(business_day) || !has(date)) {
                business_day
            } else {
                date
            };
            let may_be_quiet = period.is_some() && is_asked_for || due_through >= business_day;
            if !is_chosen || !may_be_quiet && !has(own_day) {
                if is_chosen && self.warehouse.is_expected(relation, entity, own_day)? {
                    inputs.insert(entity.clone(), CellInput::Awaited(None));
                }
                continue;
            }
            let input = match &period {
                Some(period) => period.gather(entity)?,
                None => self.warehouse.span(relation, DateRange::day(own_day), None, date)?.gather(entity)?,
            };
            if let Some(mut input) = input {
                if let CellInput::Rows(base_rows) = &mut input
                    && model.period.is_none()
                {
                    // Another day may have been read before.
                    let days = near.iter().filter_map(|(_, day)| day.changed.get(entity).copied());
                    Arc::make_mut(base_rows).changed = days.fold(base_rows.changed.max(calendars), CommitId::max);
                }
                if let (CellInput::Rows(base_rows), Some(inceptions)) = (&mut input, &inceptions) {
                    let (base_rows, (inception, changed)) =
                        (Arc::make_mut(base_rows), inceptions.get(entity).copied().unwrap_or_default());
                    (base_rows.inception, base_rows.changed) = (inception, base_rows.changed.max(changed));
                }
                inputs.insert(entity.clone(), input);
            }
        }
        Ok(inputs)
    }
}

/// The dates `within` on which a model without a parent may have base rows, or be waiting for them.
pub(crate) fn cell_dates(warehouse: &Warehouse, model: &CompiledModel, within: DateRange) -> Result<BTreeSet<Date>> {
    let (mut dates, mut ends, mut waits) = (BTreeSet::new(), Vec::new(), false);
    for relation in warehouse.mart.dating_relations(model) {
        let all = warehouse.relation_dates(relation)?;
        ends.extend(all.first().into_iter().chain(all.last()));
        dates.extend(all.iter().filter(|&&date| within.contains(date)));
        waits |= warehouse.is_snapshot(relation) && warehouse.entity_facts()?.has_calendars;
    }
    if let Some(span) = DateRange::spanning(ends) {
        let last = span.last.max(warehouse.expects_through);
        let through = |last: Date| DateRange { first: span.first.max(within.first), last: last.min(within.last) };
        match model.dates {
            // The last business day of a month may be some days before its end.
            Some(rule) => {
                let last = last.max(warehouse.latest_batch()?).plus(MOST_DAYS_OFF);
                dates = through(last).each_day().filter(|&date| rule.includes(date)).collect();
            }
            None if waits => dates.extend(through(last).each_day().filter(|date| date.is_weekday())),
            None => {}
        }
    }
    dates.extend(warehouse.mart.report_date.filter(|&date| within.contains(date)));
    Ok(dates)
}
