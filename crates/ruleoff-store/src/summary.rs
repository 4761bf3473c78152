//! What a table's whole history says in short, so that a day's work need not read that history.
//!
//! A summary is saved among the reviews, and is no part of history. Whoever needs it adds the commits that have come
//! since. Each fact has the commit that brought it, so the latest summary also tells how things stood at any earlier one.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use parking_lot::Mutex;
use ruleoff_schema::{CommitId, Date, DateRange};
use serde::{Deserialize, Serialize};

use crate::catalog::Shelf;
use crate::review::Saving;
use crate::{Result, Snapshot, Store, batch};

#[derive(Clone, Default, Serialize, Deserialize)]
struct Facts {
    through: CommitId,
    /// Each that has had a batch.
    dates: BTreeMap<Date, CommitId>,
    entities: BTreeMap<Arc<str>, OfEntity>,
    #[serde(skip)]
    is_unsaved: bool,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct OfEntity {
    /// Each that has sent a batch.
    sources: Vec<(Arc<str>, CommitId)>,
    /// Each commit that wrote on or before the date of its first batch, with that date afterwards.
    firsts: Vec<(CommitId, Option<Date>)>,
}

/// By table, the latest that this process has had.
#[derive(Default)]
pub(crate) struct Summaries(Mutex<BTreeMap<String, Arc<Facts>>>);

/// Of a snapshot or event table, as of one commit.
pub struct Summary {
    facts: Arc<Facts>,
    at: CommitId,
}

fn name_of(table: &str) -> String {
    format!("summary of {table}")
}

impl Summary {
    /// Those on which it has ever had a batch.
    pub fn dates(&self) -> impl DoubleEndedIterator<Item = Date> {
        self.facts.dates.iter().filter(|(_, since)| **since <= self.at).map(|(&date, _)| date)
    }

    /// Those that have ever had a batch.
    pub fn entities(&self) -> impl Iterator<Item = &Arc<str>> {
        self.facts.entities.keys().filter(|entity| self.sources(entity).next().is_some())
    }

    /// The same, each with the commit that brought its first.
    pub fn arrivals(&self) -> impl Iterator<Item = (&Arc<str>, CommitId)> {
        let first = self.facts.entities.iter().filter_map(|(entity, known)| Some((entity, known.sources.first()?.1)));
        first.filter(|&(_, since)| since <= self.at)
    }

    /// Those that have ever sent an entity's batch.
    pub fn sources(&self, entity: &str) -> impl Iterator<Item = &Arc<str>> + use<'_> {
        let sources = self.facts.entities.get(entity).into_iter().flat_map(|known| &known.sources);
        sources.filter(|(_, since)| *since <= self.at).map(|(source, _)| source)
    }

    pub fn has_rival_sources(&self) -> bool {
        self.facts.entities.keys().any(|entity| self.sources(entity).nth(1).is_some())
    }

    /// The date of an entity's first batch, and the last commit that may have moved it. One that was undone does not count.
    pub fn first(&self, entity: &str) -> (Option<Date>, CommitId) {
        let last = self
            .facts
            .entities
            .get(entity)
            .and_then(|known| known.firsts.iter().rfind(|(commit, _)| *commit <= self.at));
        last.map_or((None, CommitId::NONE), |&(commit, first)| (first, commit))
    }
}

impl Facts {
    fn catch_up(&mut self, snapshot: &Snapshot, table: &str) -> Result<()> {
        for entries in
            snapshot.entries_since(Shelf::Batches, table, self.through)?.chunk_by(|a, b| a.commit == b.commit)
        {
            let (commit, mut bereft) = (entries[0].commit, BTreeSet::new());
            for entry in entries {
                self.dates.entry(entry.dates.first).or_insert(commit);
                for (key, batch) in batch::unpack(&entry.packed, entry.dates.first, commit)? {
                    let OfEntity { sources, firsts } = self.entities.entry(key.entity.clone()).or_default();
                    if sources.iter().all(|(known, _)| *known != key.source) {
                        sources.push((key.source, commit));
                    }
                    if firsts.last().and_then(|&(_, first)| first).is_none_or(|first| key.date <= first) {
                        firsts.pop_if(|(last, _)| *last == commit);
                        firsts.push((commit, Some(key.date)));
                        bereft.extend(batch.is_none().then_some(key.entity));
                    }
                }
            }
            self.find_firsts(&snapshot.earlier(commit).with_accounts(), table, bereft)?;
        }
        (self.through, self.is_unsaved) = (snapshot.commit(), !self.dates.is_empty());
        Ok(())
    }

    /// For entities whose first batch has just been removed.
    fn find_firsts(&mut self, then: &Snapshot, table: &str, mut entities: BTreeSet<Arc<str>>) -> Result<()> {
        let mut set = |entity: &str, date| {
            let last = self.entities.get_mut(entity).and_then(|known| known.firsts.last_mut());
            last.and_then(|(_, first)| std::mem::replace(first, date))
        };
        let Some(first) = entities.iter().filter_map(|entity| set(entity, None)).min() else { return Ok(()) };
        for &date in self.dates.range(first..).map(|(date, _)| date) {
            for (key, _) in then.batches(table, DateRange::day(date))? {
                if entities.remove(&key.entity) {
                    set(&key.entity, Some(date));
                }
            }
            if entities.is_empty() {
                break;
            }
        }
        Ok(())
    }
}

impl Snapshot {
    pub fn summary(&self, table: &str) -> Result<Summary> {
        let mut known = self.store().0.summaries.0.lock();
        let mut facts = known.get(table).cloned();
        if facts.as_ref().is_none_or(|facts| facts.through < self.commit()) {
            let saved: Facts = self.store().saved(&name_of(table))?.unwrap_or_default();
            facts = facts.filter(|facts| facts.through > saved.through).or_else(|| Some(saved.into()));
        }
        let mut facts = facts.unwrap_or_default();
        if facts.through < self.commit() {
            Arc::make_mut(&mut facts).catch_up(self, table)?;
        }
        known.insert(table.into(), facts.clone());
        Ok(Summary { facts, at: self.commit() })
    }
}

impl Store {
    /// Those that this process has added to.
    pub(crate) fn unsaved_summaries(&self) -> Result<Vec<Saving>> {
        let mut known = self.0.summaries.0.lock();
        let saving = |(table, facts): (&String, &mut Arc<Facts>)| {
            Arc::make_mut(facts).is_unsaved = false;
            Ok((name_of(table), postcard::to_stdvec(facts)?))
        };
        known.iter_mut().filter(|(_, facts)| facts.is_unsaved).map(saving).collect()
    }
}
