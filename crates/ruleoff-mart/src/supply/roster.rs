//! What the reference tables say of entities themselves: their calendars, currencies and members.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use ruleoff_column::NO_ROW;
use ruleoff_schema::{Date, DateRange};
use ruleoff_store::Timeline;

use super::periods::MOST_DAYS_OFF;
use crate::Result;
use crate::frame::Entity;
use crate::warehouse::Warehouse;

pub(crate) const ENTITIES: &str = "entities";
pub(crate) const HOLIDAYS: &str = "holidays";
pub(crate) const COMPOSITE_MEMBERS: &str = "composite_members";
pub(crate) const ROSTER_TABLES: [&str; 3] = [ENTITIES, HOLIDAYS, COMPOSITE_MEMBERS];
const CALENDAR: &str = "calendar";

pub(super) struct Roster {
    entities: Timeline,
    holidays: Timeline,
    pub members: Timeline,
    pub has_calendars: bool,
}

impl Warehouse<'_> {
    pub(super) fn whole_timeline(&self, table: &str, dates: DateRange) -> Result<Timeline> {
        Ok(Timeline::whole(&self.today, &self.mart.project, table, dates)?)
    }

    pub(super) fn roster(&self) -> Result<Arc<Roster>> {
        self.memos.roster.get((), || {
            let [entities, holidays, members] = ROSTER_TABLES.map(|table| self.whole_timeline(table, DateRange::ALL));
            let entities = entities?;
            let has_calendars = entities.rows().get(CALENDAR).is_some_and(|names| names.null_count() < names.len());
            Ok(Roster { entities, holidays: holidays?, members: members?, has_calendars })
        })
    }

    pub fn has_calendars(&self) -> Result<bool> {
        Ok(self.roster()?.has_calendars)
    }

    /// Every entity that has had a member.
    pub fn composite_names(&self) -> Result<BTreeSet<Entity>> {
        let roster = self.roster()?;
        let names = roster.members.rows().get("entity_id").and_then(|names| names.as_text());
        Ok(names.into_iter().flat_map(|(_, names)| names.iter()).map(Entity::from).collect())
    }

    /// The date of each entity's first batch in a table. One that was undone does not count.
    pub(super) fn first_batches(&self, table: &str) -> Result<Arc<BTreeMap<Entity, Date>>> {
        self.memos.first_batches.get(table.into(), || {
            let mut firsts = BTreeMap::new();
            for day in self.today.batch_days(table, DateRange::ALL)?.values().rev() {
                firsts.extend(day.batches()?.into_iter().map(|(key, _)| (key.entity, key.date)));
            }
            Ok(firsts)
        })
    }
}

impl Roster {
    fn span(&self, entity: &str, date: Date) -> Option<u32> {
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
        self.entities.rows().get(CALENDAR)?.text(self.span(entity, date)? as usize)
    }

    pub fn is_business_day(&self, entity: &str, date: Date) -> bool {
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
