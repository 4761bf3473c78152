//! Each close and reopening, entity by entity.

use std::collections::{BTreeMap, BTreeSet};

use ruleoff_schema::{CommitId, Date, Kind};
use ruleoff_store::Closing;

use super::Audit;
use crate::error::Result;
use crate::frame::Entity;
use crate::warehouse::Warehouse;

pub struct ClosingOf {
    pub entity: Entity,
    /// Afterwards.
    pub through: Date,
    pub reopens: bool,
    /// The command named no entity, and so covers those that came later too.
    pub is_of_all: bool,
    pub commit: CommitId,
}

impl Audit {
    /// Of some entities, or with none of all. One that named no entity is told of each that there was by then.
    pub fn closings(&self, entities: &BTreeSet<String>) -> Result<Vec<ClosingOf>> {
        let is_wanted =
            |entity: &str| self.visibility.shows_entity(entity) && (entities.is_empty() || entities.contains(entity));
        let (closings, composites) =
            (self.head.closings()?, Warehouse::new(&self.mart, self.head.clone()).entity_facts()?);
        let tables = self.mart.project.tables.values().filter(|table| table.kind != Kind::Reference);
        let summaries =
            tables.map(|table| self.head.summary(&table.name)).collect::<ruleoff_store::Result<Vec<_>>>()?;
        // By entity, the commit that brought its first batch, or a member's.
        let mut known: BTreeMap<Entity, CommitId> = BTreeMap::new();
        for (entity, since) in summaries.iter().flat_map(|summary| summary.arrivals()) {
            known.entry(entity.clone()).and_modify(|first| *first = since.min(*first)).or_insert(since);
        }
        for (composite, members) in composites.all_composites() {
            let since = members.into_iter().chain([&**composite]).filter_map(|entity| known.get(entity).copied()).min();
            known.extend(since.map(|since| (composite.clone(), since)));
        }
        known.retain(|entity, _| is_wanted(entity));
        let (mut rows, mut of_others, mut standing) = (Vec::new(), None, BTreeMap::<Entity, Option<Date>>::new());
        for &Closing { ref entities, through, reopens, commit, .. } in closings.all() {
            let after =
                |before: Option<Date>| if reopens { before.min(Some(through)) } else { before.max(Some(through)) };
            let named = entities.iter().filter(|entity| is_wanted(entity)).map(|entity| Entity::from(entity.as_str()));
            let present = known
                .iter()
                .filter(|&(_, &since)| entities.is_empty() && since < commit)
                .map(|(entity, _)| entity.clone());
            for entity in named.chain(present) {
                let closed = standing.entry(entity.clone()).or_insert(of_others);
                if std::mem::replace(closed, after(*closed)) != *closed {
                    rows.push(ClosingOf { entity, through, reopens, is_of_all: entities.is_empty(), commit });
                }
            }
            of_others = if entities.is_empty() { after(of_others) } else { of_others };
        }
        Ok(rows)
    }
}
