//! The journal: the lines that loads sent, beside the rows that were made of them.
//!
//! A stored row may be made of several lines, and depends on what identifiers and the master said at the time. The
//! journal keeps what is needed to make it again.
//!
//! ```text
//! commit 1  cause: a load of a.csv   securities  upsert  BOND1      multiplier 0.01
//! commit 2  cause: a load of b.csv   securities  upsert  CUSIP 123  rating AA
//! commit 3  cause: the undo of 2
//! ```

use std::collections::BTreeMap;
use std::sync::Arc;

use ruleoff_schema::{CommitId, DateRange, Fingerprint};
use serde::{Deserialize, Serialize};

use crate::catalog::Shelf;
use crate::{BatchKey, DataFile, Result, RowRange, Snapshot};

/// The name of the entries, beside the causes, that say which securities a commit stored under another.
pub(crate) const MERGES: &str = "merges";

/// Why a commit changed tables. Commits from before the journal began have none.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Cause {
    pub action: Action,
    /// Those whose lines it sent or took back, each with their dates. It changed other tables only in consequence.
    pub tables: BTreeMap<String, DateRange>,
    /// Of the project's rules, if all stored rows follow them once it has landed.
    pub rules: Option<Fingerprint>,
}

impl Cause {
    /// The commits that no longer count, each with the one that undid it. `undoing` is one that is about to be undone.
    pub fn undone(all: &BTreeMap<CommitId, Cause>, undoing: Option<CommitId>) -> BTreeMap<CommitId, CommitId> {
        let mut undone: BTreeMap<_, _> = undoing.map(|commit| (commit, CommitId::PENDING)).into_iter().collect();
        for (commit, cause) in all.iter().rev() {
            if let (Action::Undo(earlier), false) = (&cause.action, undone.contains_key(commit)) {
                undone.insert(*earlier, *commit);
            }
        }
        undone
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Action {
    /// Of these files.
    Load(Vec<Fingerprint>),
    Undo(CommitId),
    /// Stored rows were brought into step with an edit of the project.
    Rework,
    /// Two securities were made one: the old into the new.
    Merge([String; 2]),
}

/// What lines do to the rows before them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Effect {
    Upsert,
    Batch,
    /// They add up with the rows of their keys.
    Add,
    /// A complete list, with the row that marks it.
    Full,
    /// Its batches are as if they had never been sent.
    Clear,
    /// Whole rows, from before the journal began. They go before all other lines.
    Restore,
    /// None. They only show where such rows are unsigned.
    Note,
}

/// Lines of one table that a load applied together.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sending {
    /// Its place in its commit. Several share one where they are parts of one step.
    pub number: u32,
    pub effect: Effect,
    pub dates: DateRange,
    /// Of a snapshot or event table: those that it replaces or adds to, with or without lines.
    pub batches: Vec<BatchKey>,
    pub by_identifier: bool,
    pub is_unsigned: bool,
    /// Some of its lines may have been added up.
    pub is_summed: bool,
    ranges: Vec<(Arc<DataFile>, u32, u32)>,
}

impl Sending {
    pub fn new(number: u32, effect: Effect, dates: DateRange, batches: Vec<BatchKey>) -> Sending {
        let (by_identifier, is_unsigned, is_summed, ranges) = Default::default();
        Sending { number, effect, dates, batches, by_identifier, is_unsigned, is_summed, ranges }
    }

    pub fn add_lines(&mut self, RowRange { file, start, len }: RowRange) {
        self.ranges.push((file, start, len));
    }

    pub fn lines(&self) -> Vec<RowRange> {
        self.ranges.iter().cloned().map(|(file, start, len)| RowRange { file, start, len }).collect()
    }

    /// Keeps some of its lines, by their places among all.
    pub(crate) fn retain_lines(&mut self, is_kept: &[bool]) {
        let mut rest = is_kept;
        for (file, mut start, len) in std::mem::take(&mut self.ranges) {
            for run in rest.split_off(..len as usize).unwrap_or_default().chunk_by(|a, b| a == b) {
                self.ranges.extend(run[0].then(|| (file.clone(), start, run.len() as u32)));
                start += run.len() as u32;
            }
        }
    }

    pub(crate) fn unpack(packed: &[u8]) -> Result<Vec<Sending>> {
        Ok(postcard::from_bytes(packed)?)
    }
}

impl Snapshot {
    /// Oldest first.
    pub fn sendings(&self, table: &str, dates: DateRange) -> Result<Vec<(CommitId, Sending)>> {
        let mut sendings = Vec::new();
        for entry in self.entries(Shelf::Sendings, table, dates)? {
            let in_reach = Sending::unpack(&entry.packed)?.into_iter().filter(|sending| sending.dates.overlaps(dates));
            sendings.extend(in_reach.map(|sending| (entry.commit, sending)));
        }
        Ok(sendings)
    }

    /// The batches of an event table that were sent whole, by loads that still count. An empty one leaves no other trace.
    pub fn batches_sent_whole(&self, table: &str) -> Result<Vec<BatchKey>> {
        let undone = Cause::undone(&self.causes()?, None);
        let counts =
            |(commit, sending): &(CommitId, Sending)| sending.effect == Effect::Batch && !undone.contains_key(commit);
        Ok(self
            .sendings(table, DateRange::ALL)?
            .into_iter()
            .filter(counts)
            .flat_map(|(_, sending)| sending.batches)
            .collect())
    }

    pub fn causes(&self) -> Result<BTreeMap<CommitId, Cause>> {
        let entries = self.entries(Shelf::Causes, "", DateRange::ALL)?;
        entries.into_iter().map(|entry| Ok((entry.commit, postcard::from_bytes(&entry.packed)?))).collect()
    }

    /// Each commit that still counts and stored one security's rows under another, oldest first. The first for each pair is the
    /// merge itself, and any others are later loads.
    pub fn merges(&self, undoing: Option<CommitId>) -> Result<Vec<(CommitId, [String; 2])>> {
        let (entries, mut merges) = (self.entries(Shelf::Causes, MERGES, DateRange::ALL)?, Vec::new());
        let undone = if entries.is_empty() { BTreeMap::new() } else { Cause::undone(&self.causes()?, undoing) };
        for entry in entries.into_iter().filter(|entry| !undone.contains_key(&entry.commit)) {
            merges.extend(postcard::from_bytes::<Vec<_>>(&entry.packed)?.into_iter().map(|pair| (entry.commit, pair)));
        }
        Ok(merges)
    }

    pub fn last_cause(&self) -> Result<Option<(CommitId, Cause)>> {
        let last = self.store().ask(self.store().0.catalog.last(Shelf::Causes, self.commit()))?;
        last.map(|(commit, packed)| Ok((commit, postcard::from_bytes(&packed)?))).transpose()
    }
}
