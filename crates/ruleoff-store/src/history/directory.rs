//! The list of all segments of a table. Prices get a segment each day, and the catalog gives its entries slowly, one by one.
//!
//! So a long list is saved among the reviews as one record, and is no part of history. Whoever needs it adds the commits
//! that have come since. Segments are only ever added, so the latest list also tells those of any earlier commit.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use ruleoff_schema::{CommitId, DateRange};
use serde::{Deserialize, Serialize};

use super::Segment;
use crate::catalog::{Entry, Shelf};
use crate::review::Saving;
use crate::{Result, Snapshot, Store};

/// Fewer segments are quickly read from the catalog, and fewer commits quickly caught up with.
const WORTH_SAVING: usize = 32;

#[derive(Default, Serialize, Deserialize)]
struct Directory {
    through: CommitId,
    /// Oldest first.
    segments: Vec<Segment>,
    #[serde(skip)]
    saved_through: CommitId,
}

/// By table, the latest that this process has had.
#[derive(Default)]
pub(crate) struct Directories(Mutex<BTreeMap<String, Directory>>);

fn name_of(table: &str) -> String {
    format!("segments of {table}")
}

impl Snapshot {
    /// The segments of a reference table that have rows starting in `starts`, oldest first.
    pub fn segments(&self, table: &str, starts: DateRange) -> Result<Vec<Segment>> {
        let unpacked = |entries: Vec<Entry>| -> Result<Vec<Segment>> {
            entries.iter().map(|entry| Segment::unpack(&entry.packed, entry.dates, entry.commit)).collect()
        };
        if starts != DateRange::ALL {
            return unpacked(self.entries(Shelf::Segments, table, starts)?);
        }
        let mut known = self.store().0.segments.0.lock();
        if !known.contains_key(table) {
            let saved: Directory = self.store().saved(&name_of(table))?.unwrap_or_default();
            known.insert(table.into(), Directory { saved_through: saved.through, ..saved });
        }
        let directory = known.entry(table.into()).or_default();
        if directory.through < self.commit() {
            directory.segments.extend(unpacked(self.entries_since(Shelf::Segments, table, directory.through)?)?);
            directory.through = self.commit();
        }
        Ok(directory.segments.iter().take_while(|segment| segment.commit <= self.commit()).cloned().collect())
    }
}

impl Store {
    pub(crate) fn unsaved_directories(&self) -> Result<Vec<Saving>> {
        let mut known = self.0.segments.0.lock();
        let due = known.iter_mut().filter(|(_, directory)| {
            directory.segments.len() >= WORTH_SAVING
                && directory.through.0 - directory.saved_through.0 >= WORTH_SAVING as i64
        });
        due.map(|(table, directory)| {
            directory.saved_through = directory.through;
            Ok((name_of(table), postcard::to_stdvec(directory)?))
        })
        .collect()
    }
}
