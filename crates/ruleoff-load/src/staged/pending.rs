//! A snapshot or event table as a load leaves it so far: what is stored, beneath the batches that the load has changed.
//!
//! ```text
//! changed   F1 31 Jan: new rows     F2 31 Jan: removed
//! stored    F1 31 Jan               F2 31 Jan              F3 31 Jan
//! read      the new rows            nothing                the stored rows
//! ```

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use ruleoff_column::{Heading, Rows};
use ruleoff_schema::{CommitId, DateRange, EFFECTIVE_DATE, ENTITY_ID, Kind, SOURCE, Table};
use ruleoff_store::{Arrival, Batch, BatchKey, Changes, Marks, RowRange, Snapshot};
use ruleoff_store::{KeyRanges, Reads, Unfinished, chunks_of};

use crate::error::Result;
use crate::merge::Merged;
use crate::rows::identifiers::has_identifiers;
use crate::rows::senders_of;
use crate::rows::{batches_of, stored_headings};

/// Batches share a file until it has about this many rows.
const FILE_ROWS: usize = 1 << 17;

enum Draft {
    /// Some rows of one of `buffers`.
    Buffered(usize, Range<usize>, Marks),
    /// `None` is removed.
    Final(Option<Batch>),
}

pub struct PendingBatches<'a> {
    snapshot: &'a Snapshot,
    pub table: &'a Table,
    /// The stored batches of the dates that have been asked for.
    stored: BTreeMap<BatchKey, Batch>,
    dates_read: Vec<DateRange>,
    has_rolled_up: bool,
    drafts: BTreeMap<BatchKey, Draft>,
    /// Those that are in files are empty.
    buffers: Vec<Rows>,
    /// The batches that no flush has taken yet, and the first of their buffers.
    unwritten: (BTreeSet<BatchKey>, usize),
    /// Files that other threads are writing, each with its batches as they then were.
    writing: Vec<(Unfinished, Vec<Buffered>)>,
    /// Of an event table, once they have been asked for. They take in the drafts.
    key_ranges: Option<KeyRanges>,
}

/// A batch, its buffer, and its rows there.
type Buffered = (BatchKey, usize, Range<usize>);

impl<'a> PendingBatches<'a> {
    pub(crate) fn new(snapshot: &'a Snapshot, table: &'a Table) -> PendingBatches<'a> {
        PendingBatches {
            snapshot,
            table,
            stored: BTreeMap::new(),
            dates_read: Vec::new(),
            has_rolled_up: false,
            drafts: BTreeMap::new(),
            buffers: Vec::new(),
            unwritten: Default::default(),
            writing: Vec::new(),
            key_ranges: None,
        }
    }

    /// Must come before any question about these dates.
    pub fn look_at(&mut self, dates: DateRange) -> Result<()> {
        if !self.dates_read.iter().any(|read| read.hull(dates) == *read) {
            let batches = self.snapshot.batches(&self.table.name, dates)?;
            self.has_rolled_up |= batches.values().any(|batch| batch.marks.arrival == Arrival::RolledUp);
            self.stored.extend(batches);
            self.dates_read.push(dates);
        }
        Ok(())
    }

    pub(crate) fn is_stored(&self, key: &BatchKey) -> bool {
        self.stored.contains_key(key)
    }

    pub(crate) fn is_drafted(&self, key: &BatchKey) -> bool {
        self.drafts.contains_key(key)
    }

    pub(crate) fn is_emptied(&self, key: &BatchKey) -> bool {
        matches!(self.drafts.get(key), Some(Draft::Final(Some(batch))) if batch.rows.is_empty())
    }

    pub fn keys(&self) -> impl Iterator<Item = &BatchKey> {
        self.stored.keys().filter(|key| !self.is_drafted(key)).chain(self.drafts.keys())
    }

    pub fn stored_ranges(&self, key: &BatchKey) -> &[RowRange] {
        self.stored.get(key).map_or(&[], |batch| &batch.rows)
    }

    pub(crate) fn read_stored<'k>(&self, keys: impl IntoIterator<Item = &'k BatchKey>) -> Result<Rows> {
        let ranges: Vec<&RowRange> = keys.into_iter().flat_map(|key| self.stored_ranges(key)).collect();
        Ok(self.snapshot.store().read(&ranges, &stored_headings(self.table))?)
    }

    /// The rows that the batches have now, batch by batch but in no order of batches.
    pub fn read<'k>(&self, keys: impl IntoIterator<Item = &'k BatchKey>, headings: &[Heading]) -> Result<Rows> {
        let (mut ranges, mut parts) = (Vec::new(), Vec::new());
        for key in keys {
            match self.drafts.get(key) {
                Some(Draft::Buffered(buffer, rows, _)) => parts.push(self.buffers[*buffer].slice(rows.clone())),
                Some(Draft::Final(batch)) => ranges.extend(batch.iter().flat_map(|batch| &batch.rows)),
                None => ranges.extend(self.stored.get(key).into_iter().flat_map(|batch| &batch.rows)),
            }
        }
        parts.iter_mut().for_each(|part| part.retain(|heading| headings.contains(heading)));
        parts.insert(0, self.snapshot.store().read(&ranges, headings)?);
        Ok(Rows::concat(&parts))
    }

    fn key_ranges(&mut self, key: &Heading) -> Result<&KeyRanges> {
        if self.key_ranges.is_none() {
            let mut ranges = self.snapshot.key_ranges(&self.table.name, key)?;
            for batch in self.drafts.keys() {
                let keys = self.read([batch], std::slice::from_ref(key))?.column_or_nulls(key);
                ranges.add(batch, &keys, 0..keys.len());
            }
            self.key_ranges = Some(ranges);
        }
        Ok(self.key_ranges.get_or_insert_default())
    }

    pub(crate) fn has_had_events(&mut self) -> Result<bool> {
        KeyRanges::column_of(self.table).map(|key| self.key_ranges(&key).map(drop)).transpose()?;
        Ok(!self.drafts.is_empty() || self.snapshot.summary(&self.table.name)?.dates().next().is_some())
    }

    /// Those that may have an event which is like one of `events` in the named columns.
    pub(crate) fn batches_that_may_have(&mut self, events: &Rows, names: &[&str]) -> Result<BTreeSet<BatchKey>> {
        let dates = match KeyRanges::column_of(self.table).filter(|key| names.contains(&key.name.as_str())) {
            Some(key) => Some(self.key_ranges(&key)?.dates_for(events, &key)),
            None => None,
        };
        if dates.as_ref().is_some_and(BTreeSet::is_empty) {
            return Ok(BTreeSet::new());
        }
        // Dates that lie close are asked for together.
        let near = dates.iter().flatten().copied().collect::<Vec<_>>();
        let stretches =
            near.chunk_by(|a, b| b.0 - a.0 < 8).filter_map(|near| DateRange::spanning(near.iter().copied()));
        stretches.chain(dates.is_none().then_some(DateRange::ALL)).try_for_each(|dates| self.look_at(dates))?;
        let senders = senders_of(events);
        let may_have = |key: &&BatchKey| {
            dates.as_ref().is_none_or(|dates| dates.contains(&key.date))
                && senders.contains(&(key.entity.clone(), key.source.clone()))
        };
        Ok(self.keys().filter(may_have).cloned().collect())
    }

    /// Hands `visit` the keys and dates of the batches' rows, some whole batches at a time.
    pub(crate) fn each_identity(
        &self,
        batches: &BTreeSet<BatchKey>,
        mut visit: impl FnMut(Rows) -> Result<()>,
    ) -> Result<()> {
        let mut identity = Heading::of_table(self.table);
        identity.retain(|heading| !self.table.is_attribute(&heading.name));
        let size = |key: &&BatchKey| match self.drafts.get(*key) {
            Some(Draft::Buffered(_, rows, _)) => rows.len(),
            Some(Draft::Final(batch)) => batch.as_ref().map_or(0, Batch::row_count),
            None => self.stored.get(*key).map_or(0, Batch::row_count),
        };
        chunks_of(&Vec::from_iter(batches), 2 * FILE_ROWS, size)
            .try_for_each(|keys| visit(self.read(keys.iter().copied(), &identity)?))
    }

    pub(crate) fn stored_marks(&self, key: &BatchKey) -> Option<&Marks> {
        self.stored.get(key).map(|batch| &batch.marks)
    }

    /// `None` where there is no such batch now.
    pub(crate) fn marks(&self, key: &BatchKey) -> Option<&Marks> {
        match self.drafts.get(key) {
            Some(Draft::Buffered(.., marks)) => Some(marks),
            Some(Draft::Final(batch)) => batch.as_ref().map(|batch| &batch.marks),
            None => self.stored_marks(key),
        }
    }

    pub(crate) fn is_rolled_up(&self, key: &BatchKey) -> bool {
        self.marks(key).is_some_and(|marks| marks.arrival == Arrival::RolledUp)
    }

    pub(crate) fn is_of_accounts(&self, key: &BatchKey) -> bool {
        self.marks(key).is_some_and(|marks| marks.arrival == Arrival::OfAccounts)
    }

    /// Among the stored batches of the dates that have been asked for.
    pub(crate) fn has_rolled_up(&self) -> bool {
        self.has_rolled_up
    }

    pub(crate) fn drafted(&self) -> impl Iterator<Item = &BatchKey> {
        self.drafts.keys()
    }

    /// The batches that there are now of the entity and date of `key`.
    pub(crate) fn beside(&self, key: &BatchKey) -> BTreeSet<BatchKey> {
        let first = BatchKey { source: "".into(), ..key.clone() };
        let is_beside = |other: &&BatchKey| other.date == key.date && other.entity == key.entity;
        let stored = self.stored.range(&first..).map(|(key, _)| key).take_while(is_beside);
        let drafted = self.drafts.range(&first..).map(|(key, _)| key).take_while(is_beside);
        stored.chain(drafted).filter(|key| self.marks(key).is_some()).cloned().collect()
    }

    /// Gives batches new rows, which are some of `rows`.
    pub(crate) fn put(&mut self, mut rows: Rows, batches: impl IntoIterator<Item = (BatchKey, Range<usize>, Marks)>) {
        let headings = stored_headings(self.table);
        rows.retain(|heading| headings.iter().any(|stored| stored.name == heading.name));
        rows.drop_empty_columns();
        let by_identifier = has_identifiers(self.table, &rows);
        let (keys, mut unwritten) =
            (KeyRanges::column_of(self.table).map(|key| rows.column_or_nulls(&key)), Vec::new());
        for (key, range, marks) in batches {
            match (range.is_empty(), self.table.kind) {
                // Where there are no events there is no batch. A snapshot without rows still says that nothing is held.
                (true, Kind::Event) => self.set(key, None),
                (true, _) => self.set(key, Some(Batch { commit: CommitId::PENDING, rows: Vec::new(), marks })),
                (false, _) => {
                    if let Some((ranges, keys)) = self.key_ranges.as_mut().zip(keys.as_ref()) {
                        ranges.add(&key, keys, range.clone());
                    }
                    unwritten.push(key.clone());
                    self.drafts
                        .insert(key, Draft::Buffered(self.buffers.len(), range, Marks { by_identifier, ..marks }));
                }
            }
        }
        self.unwritten.0.append(&mut BTreeSet::from_iter(unwritten));
        self.buffers.push(rows);
    }

    /// Changes what is known of a batch, and leaves its rows.
    pub(crate) fn remark(&mut self, key: &BatchKey, change: impl FnOnce(&mut Marks)) {
        if let Some(batch) = self.stored.get(key).filter(|_| !self.is_drafted(key)) {
            self.drafts.insert(key.clone(), Draft::Final(Some(batch.clone())));
        }
        if let Some(Draft::Buffered(.., marks) | Draft::Final(Some(Batch { marks, .. }))) = self.drafts.get_mut(key) {
            change(marks);
        }
    }

    /// Points a batch at rows that are already in a file, or removes it.
    pub fn set(&mut self, key: BatchKey, batch: Option<Batch>) {
        if batch.is_none() && !self.is_stored(&key) {
            return self.leave_as_stored(&key);
        }
        self.drafts.insert(key, Draft::Final(batch));
    }

    /// An event table has no empty batches but this one, which says that a source that has sent no events had none to send.
    pub(crate) fn note_sender(&mut self, key: BatchKey) -> Result<()> {
        let summary = self.snapshot.summary(&self.table.name)?;
        let is_known =
            summary.first(&key.entity).0.is_some() && summary.sources(&key.entity).any(|source| *source == key.source);
        self.look_at(DateRange::day(key.date))?;
        if !is_known && self.marks(&key).is_none() {
            self.set(key, Some(Batch { commit: CommitId::PENDING, rows: Vec::new(), marks: Marks::default() }));
        }
        Ok(())
    }

    pub(crate) fn leave_as_stored(&mut self, key: &BatchKey) {
        self.drafts.remove(key);
    }

    /// Takes over the batches that a merge of `old` with a load's rows changed.
    pub(crate) fn put_merged(&mut self, old: &Rows, merged: &Merged, arrival: Arrival) -> Result<()> {
        let changes = || merged.outcomes.iter().filter(|outcome| outcome.is_change());
        let touched = |rows: &Rows, picks: Vec<u32>| {
            batches_of(
                &rows
                    .named(&[EFFECTIVE_DATE, ENTITY_ID, SOURCE])
                    .take(&picks.into_iter().filter(|&row| row != ruleoff_column::NO_ROW).collect::<Vec<_>>()),
            )
        };
        let touched = [
            touched(old, changes().map(|outcome| outcome.old).collect())?,
            touched(&merged.rows, changes().map(|outcome| outcome.merged).collect())?,
        ];
        let mut batches: BTreeMap<BatchKey, Range<usize>> =
            touched.into_iter().flatten().map(|(key, _)| (key, 0..0)).collect();
        let rows = merged.rows.take(&merged.rows.sort_keys([EFFECTIVE_DATE, ENTITY_ID, SOURCE]).order());
        for (key, range) in batches_of(&rows)? {
            batches.entry(key).and_modify(|known| *known = range);
        }
        let marks = |key: &BatchKey| Marks { arrival, ..self.marks(key).cloned().unwrap_or_default() };
        let batches: Vec<_> = batches.into_iter().map(|(key, range)| (key.clone(), range, marks(&key))).collect();
        self.put(rows, batches);
        Ok(())
    }

    /// Starts to write the buffered rows, if there are enough of them. `at_last`, it writes all and waits for that.
    pub(crate) fn flush(&mut self, changes: &mut Changes, at_last: bool) -> Result<()> {
        if !at_last && self.buffers[self.unwritten.1..].iter().map(Rows::len).sum::<usize>() < FILE_ROWS {
            return Ok(());
        }
        self.finish_writing(changes)?;
        let (keys, _) = std::mem::replace(&mut self.unwritten, (BTreeSet::new(), self.buffers.len()));
        let buffered = keys.into_iter().filter_map(|key| match self.drafts.get(&key)? {
            Draft::Buffered(buffer, rows, _) => Some((key, *buffer, rows.clone())),
            Draft::Final(_) => None,
        });
        for file in chunks_of(&buffered.collect::<Vec<Buffered>>(), 8 * FILE_ROWS, |(.., rows)| rows.len()) {
            let runs = file.chunk_by(|a, b| a.1 == b.1 && a.2.end == b.2.start);
            let chunks =
                runs.map(|run| self.buffers[run[0].1].slice(run[0].2.start..run[run.len() - 1].2.end)).collect();
            let reads =
                if file[0].0.date == file[file.len() - 1].0.date { Reads::MostlyWhole } else { Reads::InSlices };
            self.writing.push((self.snapshot.store().start_writing(&self.table.name, chunks, reads)?, file.to_vec()));
        }
        if at_last { self.finish_writing(changes) } else { Ok(()) }
    }

    fn finish_writing(&mut self, changes: &mut Changes) -> Result<()> {
        for (file, batches) in std::mem::take(&mut self.writing) {
            let (written, mut start) = (file.finish()?, 0);
            for (key, buffer, rows) in batches {
                // It may have been given other rows meanwhile.
                if let Some(draft) = self.drafts.get_mut(&key)
                    && let Draft::Buffered(same, _, marks) = draft
                    && *same == buffer
                {
                    let (rows, marks) = (vec![written.rows(start..start + rows.len())], std::mem::take(marks));
                    *draft = Draft::Final(Some(Batch { commit: CommitId::PENDING, rows, marks }));
                }
                start += rows.len();
            }
            changes.files.push(written);
        }
        self.buffers[..self.unwritten.1].fill(Rows::default());
        Ok(())
    }

    pub(crate) fn finish(mut self, changes: &mut Changes) -> Result<()> {
        self.flush(changes, true)?;
        let batches = self.drafts.into_iter().filter_map(|(key, draft)| match draft {
            Draft::Final(batch) => Some((key, batch)),
            Draft::Buffered(..) => None,
        });
        changes.batches.insert(self.table.name.clone(), batches.collect());
        changes.key_ranges.extend(self.key_ranges.map(|ranges| (self.table.name.clone(), ranges)));
        Ok(())
    }
}
