//! Deletes old cells and batches for good. It is the one thing that changes what an earlier commit shows.
//!
//! ```text
//! cells      their entries go
//! batches    their entries stay without rows, so that an entity's first date and its sources are still known
//! journal    the lines of those dates go
//! files      one that nothing points to goes; in any other the rows that nothing points to become null
//! ```
//!
//! A file with nulled rows is a new one, which is recorded as a merge of the old: no other entry has to change. All of it
//! lands in one transaction with its commit. Only then are the old files removed.

use std::collections::BTreeMap;
use std::ops::Range;

use hashbrown::{HashMap, HashSet};
use ruleoff_column::{Column, Heading, NO_ROW, Rows};
use ruleoff_schema::{CommitId, Date, DateRange, EFFECTIVE_DATE, Fingerprint, Kind, Project, Table, Type};
use serde::{Deserialize, Serialize};

use super::FILES_LOCK;
use super::verify::holdings;
use crate::catalog::{Area, Entry, Record, Rewrite, Shelf};
use crate::error::Result;
use crate::files::{FileRecord, RowRange, owner_of};
use crate::journal::{Effect, Sending};
use crate::snapshot::Snapshot;
use crate::store::Store;
use crate::{batch, parquet};

/// What has been deleted. Each takes in those before it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Purge {
    /// No earlier date is shown or built. `None` if there has been no purge.
    pub before: Option<Date>,
    /// By model and by table, the first date that was kept. It is earlier where later cells read it.
    pub cells_from: BTreeMap<String, Date>,
    pub batches_from: BTreeMap<String, Date>,
}

/// What a purge does to the store.
#[derive(Default)]
pub struct Purging {
    /// Of the files that go, and a share of those that shrink.
    pub bytes: u64,
    rewrites: Vec<Rewrite>,
    dead: Vec<FileRecord>,
    /// Each with the rows that stay.
    thinned: Vec<(FileRecord, Vec<Range<u32>>)>,
}

impl Purging {
    pub fn is_empty(&self) -> bool {
        self.rewrites.is_empty()
    }
}

/// By file, the rows that are pointed to.
#[derive(Default)]
struct Uses(HashMap<String, Vec<Range<u32>>>);

impl Uses {
    fn add(&mut self, store: &Store, area: &Area, entry: &Entry) -> Result<()> {
        for range in holdings(area.shelf, &area.name, entry)?.iter().flat_map(|(_, ranges)| ranges) {
            let RowRange { file, start, len } = store.located(range)?;
            let ranges = self.0.entry_ref(&file.path).or_default();
            match ranges.last_mut().filter(|last| last.end == start) {
                Some(last) => last.end += len,
                None => ranges.push(start..start + len),
            }
        }
        Ok(())
    }

    /// Those of one file, and how many they are.
    fn take(&mut self, path: &str) -> (Vec<Range<u32>>, u64) {
        let (mut ranges, mut count, mut end) = (self.0.remove(path).unwrap_or_default(), 0, 0);
        ranges.sort_by_key(|range| range.start);
        for range in &ranges {
            (count, end) = (count + u64::from(range.end.saturating_sub(range.start.max(end))), end.max(range.end));
        }
        (ranges, count)
    }
}

fn identities(table: &Table, lines: &Rows) -> impl Iterator<Item = u64> {
    (0..lines.len()).map(move |row| Fingerprint::of(lines.describe(row, table.identity())).0)
}

fn without_rows(entry: &Entry) -> Result<Vec<u8>> {
    let mut batches = batch::unpack(&entry.packed, entry.dates.first, entry.commit)?;
    batches.iter_mut().flat_map(|(_, batch)| batch).for_each(|batch| batch.rows.clear());
    batch::pack(batches.iter().map(|(key, batch)| (key, batch)))
}

impl Snapshot {
    /// As the store is today, whatever the commit: what is gone is gone for all.
    pub fn purge(&self) -> Result<Purge> {
        let last = self.store().ask(self.store().0.catalog.last(Shelf::Purges, CommitId(i64::MAX)))?;
        Ok(last.map(|(_, packed)| postcard::from_bytes(&packed)).transpose()?.unwrap_or_default())
    }

    fn read_lines(&self, table: &Table, sending: &Sending) -> Result<Rows> {
        let mut headings = Heading::of_table(table);
        headings.retain(|heading| {
            heading.name == EFFECTIVE_DATE || table.kind == Kind::Event && !table.is_attribute(&heading.name)
        });
        self.store().read(&Vec::from_iter(&sending.lines()), &headings)
    }

    /// An event that an upsert moved to a later date is still made of its earlier lines too.
    fn upserted_since(&self, table: &Table, first: Date) -> Result<HashSet<u64>> {
        let mut events = HashSet::new();
        for (_, sending) in self.sendings(&table.name, DateRange::ALL)?.iter().filter(|_| table.kind == Kind::Event) {
            if sending.effect == Effect::Upsert && sending.batches.iter().any(|key| key.date >= first) {
                let lines = self.read_lines(table, sending)?;
                let dates = lines.column(EFFECTIVE_DATE)?;
                events.extend(
                    identities(table, &lines)
                        .enumerate()
                        .filter(|&(row, _)| dates.date(row) >= Some(first))
                        .map(|(_, event)| event),
                );
            }
        }
        Ok(events)
    }

    fn without_old_lines(&self, table: &Table, first: Date, moved: &HashSet<u64>, entry: &Entry) -> Result<Vec<u8>> {
        let mut sendings = Sending::unpack(&entry.packed)?;
        for sending in sendings.iter_mut().filter(|sending| sending.batches.iter().any(|key| key.date < first)) {
            let lines = self.read_lines(table, sending)?;
            let dates = lines.column(EFFECTIVE_DATE)?;
            let mut is_kept: Vec<bool> = (0..lines.len()).map(|row| dates.date(row) >= Some(first)).collect();
            if !moved.is_empty() {
                is_kept
                    .iter_mut()
                    .zip(identities(table, &lines))
                    .for_each(|(is_kept, event)| *is_kept |= moved.contains(&event));
            }
            sending.retain_lines(&is_kept);
            let has_old_lines = (0..lines.len()).any(|row| is_kept[row] && dates.date(row) < Some(first));
            sending.batches.retain(|key| has_old_lines || key.date >= first);
        }
        Ok(postcard::to_stdvec(&sendings)?)
    }

    /// Works it out, and changes nothing.
    #[tracing::instrument(level = "debug", skip_all)]
    pub fn purging(&self, purge: &Purge, project: &Project) -> Result<Purging> {
        let (store, mut plan, mut before, mut after) =
            (self.store(), Purging::default(), Uses::default(), Uses::default());
        store.0.directories.look_up_all();
        for area in store.ask(store.0.catalog.written_between(CommitId::NONE, self.commit()))? {
            let firsts = if area.shelf == Shelf::Cells { &purge.cells_from } else { &purge.batches_from };
            let (first, table) =
                (firsts.get(&area.name).copied().unwrap_or(Date::ALWAYS), project.tables.get(&area.name));
            let journal = table.filter(|_| area.shelf == Shelf::Sendings && first > Date::ALWAYS);
            let moved = journal.map(|table| self.upserted_since(table, first)).transpose()?.unwrap_or_default();
            for entry in self.entries(area.shelf, &area.name, DateRange::ALL)? {
                before.add(store, &area, &entry)?;
                let packed = match (area.shelf, journal) {
                    (Shelf::Cells, _) if entry.dates.first < first => None,
                    (Shelf::Batches, _) if entry.dates.first < first => Some(without_rows(&entry)?),
                    (_, Some(table)) => Some(self.without_old_lines(table, first, &moved, &entry)?),
                    _ => Some(entry.packed.clone()),
                };
                if packed.as_ref() != Some(&entry.packed) {
                    plan.rewrites.push(Rewrite {
                        area: Area { dates: entry.dates, ..area.clone() },
                        commit: entry.commit,
                        packed: packed.clone(),
                    });
                }
                packed.map(|packed| after.add(store, &area, &Entry { packed, ..entry })).transpose()?;
            }
        }
        for record in store.ask(store.0.catalog.files_under(u64::MAX))? {
            let ((_, all), (kept, left)) = (before.take(&record.file.path), after.take(&record.file.path));
            plan.bytes += (record.file.bytes * (all - left)).checked_div(all).unwrap_or(0);
            match left {
                _ if left == all => {}
                0 => plan.dead.push(record),
                _ => plan.thinned.push((record, kept)),
            }
        }
        Ok(plan)
    }
}

impl Store {
    /// Null in all other rows. Texts that only those had leave the dictionaries too.
    fn thinned(&self, record: &FileRecord, kept: &[Range<u32>]) -> Result<Rows> {
        let rows = parquet::read_whole(&self.0.files, record)
            .ok_or_else(|| self.0.files.damaged(&record.file, "it cannot be read whole"))?;
        let mut picks = vec![NO_ROW; rows.len()];
        kept.iter()
            .cloned()
            .flatten()
            .for_each(|row| picks.get_mut(row as usize).into_iter().for_each(|pick| *pick = row));
        let mut thinned = rows.take(&picks);
        for (heading, column) in thinned.clone().iter().filter(|(heading, _)| heading.ty == Type::Text) {
            thinned.set(heading.clone(), Column::from_texts((0..column.len()).map(|row| column.text(row))));
        }
        Ok(thinned)
    }

    /// `record` is the purge's own commit, which must be the next.
    pub(crate) fn land_purge(&self, record: Record, purge: &Purge) -> Result<()> {
        let _no_merging = self.lock(FILES_LOCK)?;
        let project = Project::from_files(postcard::from_bytes(&record.project)?)?;
        let Purging { rewrites, dead, thinned, .. } = self.at(record.read_at)?.purging(purge, &project)?;
        let (mut written, mut copies) = (Vec::new(), Vec::new());
        for (old, kept) in &thinned {
            let copy = self.write(owner_of(&old.file.path), &[self.thinned(old, kept)?])?;
            let merge: super::compact::Merge = (copy.file.clone(), vec![(old.file.path.clone(), 0)]);
            copies.push((old.file.path.as_str(), copy.record(), postcard::to_stdvec(&merge)?));
            written.push(copy);
        }
        let gone: Vec<&str> = dead.iter().map(|record| record.file.path.as_str()).collect();
        self.land(
            &mut written,
            self.0.catalog.purge(record, rewrites, &gone, &copies, purge.before.unwrap_or(Date::ALWAYS)),
        )?;
        self.0.directories.forget();
        // It has landed. Any that stay are strays, which `compact` removes.
        gone.into_iter().chain(copies.iter().map(|&(old, ..)| old)).try_for_each(|path| self.0.files.remove(path))
    }
}
