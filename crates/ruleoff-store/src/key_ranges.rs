//! Where an event's key may stand, so that a load need not read the keys of all history to see whether it is new.
//!
//! Keys mostly count up, so each entity and each date has a narrow range of them. A range is kept in two orders, and a key
//! must be within both: by their letters T10 comes before T9, and by their lengths after it.
//!
//! Ranges only ever grow. They are saved among the reviews, and are no part of history.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use ruleoff_column::{Column, Heading, Rows};
use ruleoff_schema::{CommitId, Date, ENTITY_ID, Table, Type};
use serde::{Deserialize, Serialize};

use crate::catalog::Shelf;
use crate::review::Saving;
use crate::{BatchKey, Result, Snapshot, batch};

/// This many keys are read at once.
const ROWS_AT_ONCE: usize = 1 << 19;

/// The least and the greatest by letters, and then by length.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct KeyRange([String; 4]);

fn by_length(a: &str, b: &str) -> Ordering {
    a.len().cmp(&b.len()).then_with(|| a.cmp(b))
}

impl KeyRange {
    fn ends(&self) -> [&str; 4] {
        self.0.each_ref().map(String::as_str)
    }

    fn overlaps(&self, [least, most, shortest, longest]: [&str; 4]) -> bool {
        let own = self.ends();
        own[0] <= most && least <= own[1] && by_length(own[2], longest).is_le() && by_length(shortest, own[3]).is_le()
    }

    fn widen(&mut self, ends: [&str; 4]) {
        let own = self.ends();
        let are_beyond = [
            ends[0] < own[0],
            ends[1] > own[1],
            by_length(ends[2], own[2]).is_lt(),
            by_length(ends[3], own[3]).is_gt(),
        ];
        (0..4).filter(|&end| are_beyond[end]).for_each(|end| self.0[end] = ends[end].into());
    }
}

/// Of keys that are in order of their letters.
fn ends_of(keys: &Column, rows: std::ops::Range<usize>) -> Option<[&str; 4]> {
    let all = rows.map(|row| keys.text(row).unwrap_or_default());
    // A null is sorted last, and reads as the least.
    let (first, last) = (all.clone().next()?, all.clone().next_back()?);
    let most = if last.is_empty() { all.clone().max()? } else { last };
    Some([first.min(last), most, all.clone().min_by_key(|key| key.len())?, all.max_by_key(|key| key.len())?])
}

/// Of the first key column of an event table, if that is text.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct KeyRanges {
    through: CommitId,
    by_entity: BTreeMap<Arc<str>, KeyRange>,
    by_date: BTreeMap<Date, KeyRange>,
}

fn name_of(table: &str) -> String {
    format!("keys of {table}")
}

impl KeyRanges {
    /// The column that has them.
    pub fn column_of(table: &Table) -> Option<Heading> {
        Heading::key_of(table)
            .into_iter()
            .next()
            .filter(|key| key.ty == Type::Text && table.kind == ruleoff_schema::Kind::Event)
    }

    /// Takes in one batch.
    pub fn add(&mut self, batch: &BatchKey, keys: &Column, rows: std::ops::Range<usize>) {
        let Some(ends) = ends_of(keys, rows) else { return };
        let new = || KeyRange(ends.map(String::from));
        self.by_entity.entry(batch.entity.clone()).or_insert_with(new).widen(ends);
        self.by_date.entry(batch.date).or_insert_with(new).widen(ends);
    }

    /// The dates on which some of `events` may stand already.
    pub fn dates_for(&self, events: &Rows, key: &Heading) -> BTreeSet<Date> {
        let (keys, entities) =
            (events.column_or_nulls(key), events.column_or_nulls(&Heading::new(ENTITY_ID, Type::Text)));
        let Some((codes, names)) = entities.as_text() else { return self.by_date.keys().copied().collect() };
        let ranges: Vec<_> = names.iter().map(|entity| self.by_entity.get(entity)).collect();
        let in_range = |row: usize| {
            let (range, key) = (ranges[codes[row] as usize]?, keys.text(row).unwrap_or_default());
            range.overlaps([key; 4]).then_some(key)
        };
        let mut sought: Vec<&str> = (0..events.len()).filter_map(in_range).collect();
        sought.sort_unstable();
        let may_have = |range: &KeyRange| {
            let [least, most, ..] = range.ends();
            let within = sought[sought.partition_point(|key| *key < least)..].iter().take_while(|key| **key <= most);
            // A look costs little beside the search for a reason not to look.
            within.enumerate().any(|(nth, key)| nth > 64 || range.overlaps([key; 4]))
        };
        self.by_date.iter().filter(|(_, range)| may_have(range)).map(|(&date, _)| date).collect()
    }

    pub(crate) fn saving(mut self, table: &str, through: CommitId) -> Result<Saving> {
        self.through = through;
        Ok((name_of(table), postcard::to_stdvec(&self)?))
    }
}

impl Snapshot {
    /// They take in every batch that the table has had.
    pub fn key_ranges(&self, table: &str, key: &Heading) -> Result<KeyRanges> {
        let (mut ranges, mut unread, mut rows): (KeyRanges, _, _) =
            (self.store().saved(&name_of(table))?.unwrap_or_default(), Vec::new(), 0);
        let entries = self.entries_since(Shelf::Batches, table, ranges.through)?;
        for (place, entry) in entries.iter().enumerate() {
            for (batch, content) in batch::unpack(&entry.packed, entry.dates.first, entry.commit)? {
                rows += content.as_ref().map_or(0, |content| content.row_count());
                unread.extend(content.into_iter().flat_map(|content| content.rows).map(|part| (batch.clone(), part)));
            }
            if rows >= ROWS_AT_ONCE || place + 1 == entries.len() {
                let parts: Vec<_> = unread.iter().map(|(_, part)| part).collect();
                let (keys, mut start) = (self.store().read(&parts, std::slice::from_ref(key))?.column_or_nulls(key), 0);
                for (batch, part) in unread.drain(..) {
                    ranges.add(&batch, &keys, start..start + part.len as usize);
                    start += part.len as usize;
                }
                rows = 0;
            }
        }
        Ok(ranges)
    }
}
