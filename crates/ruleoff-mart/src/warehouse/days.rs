//! The days on which a relation has rows, and those on which an entity's calendar expects some.

use std::sync::Arc;

use ruleoff_schema::{Date, DateRange, Kind};

use super::cell_input::{BaseRows, CellInput};
use super::pieces::{Piece, Stored};
use super::{RelationDay, Warehouse};
use crate::error::Result;
use crate::frame::Entity;
use crate::model::Relation;

/// No market is closed for longer.
pub(crate) const MOST_DAYS_OFF: i64 = 14;

pub(crate) type Days = Vec<(Date, Arc<RelationDay>)>;

impl Warehouse<'_> {
    pub fn cells_of_day(&self, model: usize, date: Date) -> Result<RelationDay> {
        let cells = self.head.cell_day(&self.mart.models[model].stored_as, date)?;
        let mut versions = cells.versions()?;
        // It is stable, so each entity's last version stays last.
        versions.sort_by(|a, b| a.0.cmp(&b.0));
        let latest = || versions.chunk_by(|a, b| a.0 == b.0).filter_map(<[_]>::last);
        let changed = latest().map(|(entity, cell)| (entity.clone(), cell.commit)).collect();
        let input = |(entity, cell): &(Entity, ruleoff_store::Cell)| {
            let pieces = super::Pieces::new([Piece::new(entity.clone(), date, Stored::Cell(cell.built.clone()?))]);
            Some((entity.clone(), CellInput::Rows(BaseRows { pieces, ..BaseRows::default() }.into())))
        };
        Ok(RelationDay { inputs: latest().filter_map(input).collect(), changed, ..RelationDay::default() })
    }

    pub fn days(&self, relation: &Relation, dates: DateRange) -> Result<Days> {
        let all = self.relation_dates(relation)?;
        let within =
            all[all.partition_point(|&date| date < dates.first)..].iter().take_while(|&&date| date <= dates.last);
        within.map(|&date| Ok((date, self.day(relation, date)?))).collect()
    }

    /// A load that was undone leaves no mark here, so a mistyped date does not move the calendar for good.
    fn last_batch_date(&self, table: &str) -> Result<Date> {
        let find = || Ok(self.head.last_batch_date(table)?.unwrap_or(Date::ALWAYS));
        self.memos.last_batches.get(table.into(), find).map(|date| *date)
    }

    /// Of any snapshot or event table.
    pub fn latest_batch(&self) -> Result<Date> {
        let mut dated = self.mart.project.tables.values().filter(|table| table.kind != Kind::Reference);
        let find = || dated.try_fold(Date::ALWAYS, |latest, table| Ok(latest.max(self.last_batch_date(&table.name)?)));
        self.memos.latest_batch.get((), find).map(|date| *date)
    }

    /// Whether a date that the model's `dates` chose has come. Events may simply not happen, so any table can tell.
    fn is_due(&self, relation: &Relation, business_day: Date) -> Result<bool> {
        let latest = match relation {
            Relation::Table { name, .. } if self.is_snapshot(relation) => self.last_batch_date(name)?,
            _ => self.latest_batch()?,
        };
        Ok(latest >= business_day)
    }

    /// An entity with a calendar owes a snapshot on each business day from its first. A composite that has never sent one
    /// owes it when a member does.
    pub fn is_expected(&self, relation: &Relation, entity: &str, date: Date) -> Result<bool> {
        Ok(self.owes(relation, entity, date)? && (date <= self.expects_through || self.is_due(relation, date)?))
    }

    /// Whether its calendar asks for a batch, due yet or not.
    pub fn owes(&self, relation: &Relation, entity: &str, date: Date) -> Result<bool> {
        let (Relation::Table { name, .. }, entity_facts) = (relation, self.entity_facts()?) else { return Ok(false) };
        if !self.is_snapshot(relation) || !entity_facts.has_calendars {
            return Ok(false);
        }
        let firsts = self.first_batches(name)?;
        let owes =
            |entity: &str| entity_facts.expects(entity, date) && firsts.get(entity).is_some_and(|&first| first <= date);
        Ok(owes(entity) || !firsts.contains_key(entity) && entity_facts.all_members(entity, date).into_iter().any(owes))
    }
}
