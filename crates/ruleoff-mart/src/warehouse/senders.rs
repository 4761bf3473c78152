//! Who has ever sent a table, on whatever date, and from when a relation may have an entity's rows.

use std::collections::BTreeSet;
use std::sync::Arc;

use ruleoff_schema::{CommitId, Date, DateRange, is_same_source};

use super::Warehouse;
use crate::error::Result;
use crate::frame::Entity;
use crate::model::Relation;

/// By entity: whether it has a batch, and the last commit that may have changed that.
pub(crate) type Senders = hashbrown::HashMap<Entity, (bool, CommitId)>;

pub(super) fn counts(source: &str, without: &[String]) -> bool {
    !without.iter().any(|ignored| is_same_source(ignored, source))
}

impl Warehouse<'_> {
    /// A batch that was undone does not count, and nor does one from a source of `without`.
    pub fn senders(&self, table: &str, without: &[String]) -> Result<Arc<Senders>> {
        self.memos.senders.get((table.into(), without.into()), || {
            let (summary, mut senders, mut mixed) = (self.head.summary(table)?, Senders::new(), BTreeSet::new());
            for entity in
                summary.entities().filter(|entity| summary.sources(entity).any(|source| counts(source, without)))
            {
                let (first, changed) = summary.first(entity);
                let is_plain = summary.sources(entity).all(|source| counts(source, without));
                senders.insert(entity.clone(), (is_plain && first.is_some(), changed));
                mixed.extend((!is_plain).then_some(entity));
            }
            // Their first batch may be of a source that does not count, so they are followed until one does.
            for date in summary.dates() {
                if mixed.is_empty() {
                    break;
                }
                let Some(day) = self.head.batch_days(table, DateRange::day(date))?.remove(&date) else { continue };
                for (key, commit, _) in day.changes()?.into_iter().filter(|(key, ..)| mixed.contains(&key.entity)) {
                    senders.entry(key.entity).and_modify(|(_, changed)| *changed = commit.max(*changed));
                }
                for (key, _) in day
                    .batches()?
                    .into_iter()
                    .filter(|(key, _)| counts(&key.source, without) && mixed.remove(&key.entity))
                {
                    senders.entry(key.entity).and_modify(|(has_sent, _)| *has_sent = true);
                }
            }
            Ok(senders)
        })
    }

    /// Where a relation's rows come from: the first date of each entity in each of those tables.
    pub fn beginnings(&self, relation: &Relation) -> Result<Beginnings> {
        let mut beginnings = Beginnings { tables: Vec::new(), has_composites: true };
        match relation {
            Relation::Table { name, .. } => beginnings.tables.push(self.head.summary(name)?),
            &Relation::Cells(model) => {
                let model = &self.mart.models[model];
                let earlier = self
                    .mart
                    .dating_relations(model)
                    .into_iter()
                    .map(|relation| self.beginnings(relation))
                    .collect::<Result<Vec<_>>>()?;
                let is_of_members = model.plan().is_some_and(|plan| plan.inputs[0].declared.members);
                beginnings.has_composites =
                    model.has_composites && (is_of_members || earlier.iter().any(|other| other.has_composites));
                beginnings.tables.extend(earlier.into_iter().flat_map(|other| other.tables));
            }
        }
        Ok(beginnings)
    }
}

pub(crate) struct Beginnings {
    tables: Vec<ruleoff_store::Summary>,
    has_composites: bool,
}

impl Beginnings {
    /// No date before this has rows of the entity, whose members are given. With the last commit that may have moved it.
    pub fn of<'e>(&self, entity: &'e str, members: impl IntoIterator<Item = &'e str>) -> (Option<Date>, CommitId) {
        let all = members.into_iter().filter(|_| self.has_composites).chain([entity]);
        let firsts = all.flat_map(|entity| self.tables.iter().map(|table| table.first(entity)));
        firsts.fold((None, CommitId::NONE), |(least, last), (first, changed)| {
            (least.into_iter().chain(first).min(), last.max(changed))
        })
    }
}
