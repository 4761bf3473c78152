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
struct SegmentList {
    through: CommitId,
    /// Oldest first.
    segments: Vec<Segment>,
    #[serde(skip)]
    saved_through: CommitId,
}

/// By table, the latest that this process has had.
#[derive(Default)]
pub(crate) struct SegmentLists(Mutex<BTreeMap<String, SegmentList>>);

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
        let mut known = self.store().0.segment_lists.0.lock();
        if !known.contains_key(table) {
            let saved: SegmentList = self.store().saved(&name_of(table))?.unwrap_or_default();
            known.insert(table.into(), SegmentList { saved_through: saved.through, ..saved });
        }
        let list = known.entry(table.into()).or_default();
        if list.through < self.commit() {
            list.segments.extend(unpacked(self.entries_since(Shelf::Segments, table, list.through)?)?);
            list.through = self.commit();
        }
        Ok(list.segments.iter().take_while(|segment| segment.commit <= self.commit()).cloned().collect())
    }
}

impl Store {
    pub(crate) fn unsaved_segment_lists(&self) -> Result<Vec<Saving>> {
        let mut known = self.0.segment_lists.0.lock();
        let due = known.iter_mut().filter(|(_, list)| {
            list.segments.len() >= WORTH_SAVING && list.through.0 - list.saved_through.0 >= WORTH_SAVING as i64
        });
        due.map(|(table, list)| {
            list.saved_through = list.through;
            Ok((name_of(table), postcard::to_stdvec(list)?))
        })
        .collect()
    }
}
