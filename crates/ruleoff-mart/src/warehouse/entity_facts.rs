//! What the reference tables say of entities themselves: their calendars, currencies and members.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use ruleoff_column::NO_ROW;
use ruleoff_schema::{CommitId, Date, DateRange, Kind, SourceRule, currency_code};
use ruleoff_store::Timeline;

use super::Warehouse;
use super::days::MOST_DAYS_OFF;
use crate::error::Result;
use crate::frame::Entity;
use crate::model::{BASE_CURRENCY, CALENDAR, ENTITY_TABLES};
use crate::references::RateBoard;

type Converted = std::result::Result<ruleoff_expr::Rate, ruleoff_expr::Failure>;

pub(super) type Inceptions = BTreeMap<Entity, (Option<Date>, CommitId)>;

pub(crate) struct EntityFacts {
    pub(super) entities: Timeline,
    holidays: Timeline,
    pub members: Timeline,
    /// By composite, each member that it ever has, with their key in `members`.
    memberships: BTreeMap<Entity, Vec<(Entity, u32)>>,
    pub has_calendars: bool,
    /// By entity, in order: each day from which it has another base currency, with the old one and the new.
    pub currency_changes: BTreeMap<Entity, Vec<(Date, String, String)>>,
}

fn currency_changes(entities: &Timeline) -> BTreeMap<Entity, Vec<(Date, String, String)>> {
    let mut changes: BTreeMap<Entity, Vec<_>> = BTreeMap::new();
    for spans in (0..entities.key_count() as u32).map(|key| entities.spans_of(key)).filter(|spans| spans.len() > 1) {
        let currency =
            |span: u32| Some((span, currency_code(entities.rows().get(BASE_CURRENCY)?.text(span as usize)?)));
        let known: Vec<_> = spans.filter_map(currency).collect();
        for ((_, old), (span, new)) in known.iter().zip(known.iter().skip(1)).filter(|(old, new)| old.1 != new.1) {
            let entity = entities.rows().shown(*span as usize, "entity_id").into();
            changes.entry(entity).or_default().push((entities.span(*span).first, old.to_string(), new.to_string()));
        }
    }
    changes
}

impl Warehouse<'_> {
    pub fn entity_facts(&self) -> Result<Arc<EntityFacts>> {
        self.memos.entity_facts.get((), || {
            let whole = |table| {
                self.references.whole_timeline(table, &self.mart.project.source_rule(table, None), DateRange::ALL)
            };
            let [entities, holidays, members] = ENTITY_TABLES.map(whole);
            let (entities, members, mut memberships) = (entities?, members?, BTreeMap::<_, Vec<_>>::new());
            for key in 0..members.key_count() as u32 {
                let Some(span) = members.spans_of(key).next() else { continue };
                let [composite, member] =
                    ["entity_id", "member_id"].map(|name| members.rows().shown(span as usize, name).into());
                memberships.entry(composite).or_default().push((member, key));
            }
            let has_calendars = entities.rows().get(CALENDAR).is_some_and(|names| names.null_count() < names.len());
            let currency_changes = currency_changes(&entities);
            Ok(EntityFacts { entities, holidays: holidays?, members, memberships, has_calendars, currency_changes })
        })
    }

    pub fn has_calendars(&self) -> Result<bool> {
        Ok(self.entity_facts()?.has_calendars)
    }

    /// Whether an entity is among a composite's members, or theirs, on any of some days.
    pub fn has_member(&self, composite: &str, member: &str, dates: DateRange) -> Result<bool> {
        Ok(self.entity_facts()?.members_within(composite, dates).contains(member))
    }

    /// Every entity that has had a member.
    pub fn composite_names(&self) -> Result<BTreeSet<Entity>> {
        Ok(self.entity_facts()?.memberships.keys().cloned().collect())
    }

    /// The date of each entity's first batch in a table. One that was undone does not count.
    pub fn first_batches(&self, table: &str) -> Result<Arc<BTreeMap<Entity, Date>>> {
        self.memos.first_batches.get(table.into(), || {
            let summary = self.head.summary(table)?;
            Ok(summary.entities().filter_map(|entity| Some((entity.clone(), summary.first(entity).0?))).collect())
        })
    }

    /// The date of each entity's first batch in a table or in any snapshot table, and the last commit that may have moved it.
    pub fn inceptions(&self, table: &str) -> Result<Arc<Inceptions>> {
        self.memos.inceptions.get(table.into(), || {
            let mut all = Inceptions::new();
            for other in
                self.mart.project.tables.values().filter(|other| other.kind == Kind::Snapshot || other.name == table)
            {
                let summary = self.head.summary(&other.name)?;
                for entity in summary.entities() {
                    let ((first, changed), known) = (summary.first(entity), all.entry(entity.clone()).or_default());
                    *known = (known.0.into_iter().chain(first).min(), changed.max(known.1));
                }
            }
            Ok(all)
        })
    }

    /// What `fx` would make of a day's rates.
    pub fn rate(&self, rule: &SourceRule, from: &str, to: &str, date: Date) -> Result<Converted> {
        Ok(self.rate_board(rule, date)?.lock().rate(from, to, date))
    }

    pub fn rate_board(&self, rule: &SourceRule, date: Date) -> Result<Arc<parking_lot::Mutex<RateBoard>>> {
        self.memos.rates.get((rule.clone(), date), || {
            let rates = self.references.whole_timeline("fx_rates", rule, DateRange::day(date))?;
            Ok(RateBoard::new(rates.into(), self.mart.project.fx_via.clone()).into())
        })
    }
}

impl EntityFacts {
    pub(super) fn span(&self, entity: &str, date: Date) -> Option<u32> {
        self.entities.key(entity).map(|key| self.entities.find(key, date)).filter(|&span| span != NO_ROW)
    }

    pub fn knows(&self, entity: &str, date: Date) -> bool {
        self.span(entity, date).is_some()
    }

    /// A text column of an entity's row, or how its sources disagree.
    pub fn attribute(&self, entity: &str, date: Date, column: &str) -> std::result::Result<Option<&str>, String> {
        let Some(span) = self.span(entity, date) else { return Ok(None) };
        let value = self.entities.rows().get(column).and_then(|values| values.text(span as usize));
        self.entities.dispute(column, span).map_or(Ok(value), |dispute| Err(dispute.into()))
    }

    fn calendar(&self, entity: &str, date: Date) -> Option<&str> {
        self.has_calendars.then(|| self.entities.rows().get(CALENDAR))??.text(self.span(entity, date)? as usize)
    }

    /// How an entity's sources disagree on its calendar, if they do.
    pub fn calendar_dispute(&self, entity: &str, date: Date) -> Option<String> {
        self.entities.has_disputes(CALENDAR).then(|| self.attribute(entity, date, CALENDAR).err())?
    }

    /// A composite's members on a date, and theirs.
    pub fn all_members<'r>(&'r self, composite: &'r str, date: Date) -> BTreeSet<&'r str> {
        self.members_within(composite, DateRange::day(date))
    }

    pub fn is_composite(&self, entity: &str, date: Date) -> bool {
        self.memberships.contains_key(entity) && !self.all_members(entity, date).is_empty()
    }

    /// Of any composite, ever. Some may stand several times.
    pub fn every_member(&self) -> impl Iterator<Item = &Entity> {
        self.memberships.values().flatten().map(|(member, _)| member)
    }

    /// Each, with all that have ever been among its members.
    pub fn all_composites(&self) -> impl Iterator<Item = (&Entity, BTreeSet<&str>)> {
        self.memberships.keys().map(|composite| (composite, self.members_within(composite, DateRange::ALL)))
    }

    pub fn members_within<'r>(&'r self, composite: &'r str, dates: DateRange) -> BTreeSet<&'r str> {
        let (mut found, mut next) = (BTreeSet::new(), vec![composite]);
        while let Some(entity) = next.pop() {
            let members = self.memberships.get(entity).into_iter().flatten();
            let present = members
                .filter(|&&(_, key)| self.members.spans_of(key).any(|span| self.members.span(span).overlaps(dates)));
            next.extend(present.map(|(member, _)| &**member).filter(|member| found.insert(*member)));
        }
        found
    }

    /// A composite without a calendar works when one of its funds does.
    pub fn is_business_day(&self, entity: &str, date: Date) -> bool {
        let members = if self.memberships.contains_key(entity) && self.calendar(entity, date).is_none() {
            self.all_members(entity, date)
        } else {
            BTreeSet::new()
        };
        let mut funds = members.into_iter().filter(|member| !self.memberships.contains_key(*member)).peekable();
        if funds.peek().is_none() { self.is_open(entity, date) } else { funds.any(|fund| self.is_open(fund, date)) }
    }

    fn is_open(&self, entity: &str, date: Date) -> bool {
        let holidays = self.calendar(entity, date).and_then(|calendar| self.holidays.key(calendar));
        date.is_weekday() && holidays.is_none_or(|key| self.holidays.find(key, date) == NO_ROW)
    }

    pub fn expects(&self, entity: &str, date: Date) -> bool {
        self.calendar(entity, date).is_some() && self.is_business_day(entity, date)
    }

    /// On or before `date`.
    pub fn last_business_day(&self, entity: &str, date: Date) -> Date {
        (0..=MOST_DAYS_OFF).map(|back| date.plus(-back)).find(|&day| self.is_business_day(entity, day)).unwrap_or(date)
    }
}
