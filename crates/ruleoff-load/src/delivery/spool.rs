//! Holds any number of one table's rows, and gives them back in parts of bounded size.
//!
//! Rows that are compared with each other must meet in one part. So each row has a bucket, and a part is some whole buckets.
//! Once there are too many rows to keep, they are sorted by bucket and written to a scratch file, and a part is then read
//! from all those files at once.
//!
//! A bucket is a date wherever it can be, since files mostly come in that order, and builds read by date. A date that is
//! too large for a part is parted again, by entity or key. So are the events whose keys stand on several dates.

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::sync::Arc;

use ruleoff_column::{Column, Heading, Interner, Rows, SortKeys};
use ruleoff_schema::{EFFECTIVE_DATE, ENTITY_ID, Kind, Mode, SOURCE, Table, Type};
use ruleoff_store::{Result, RowRange, Store, StoreError, Written, all_cores, chunks_of, in_order};

use super::doubles::{Doubles, Suspects};
use crate::rows::note_securities;

const HELD_ROWS: usize = 1 << 19;
const PART_ROWS: usize = HELD_ROWS / 4;
const BUCKETS: u64 = 256;
/// Each is in memory.
const MOST_PARTS_AT_ONCE: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Bucket {
    Date,
    /// A hash of the entity or, in a reference table, of the first column of the key.
    Key,
}

/// What is known of the keys of a part's events.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Keys {
    MayStandElsewhere,
    /// No other date has any of them, neither in the spool nor among the events that it was told of.
    StandHereAlone,
}

pub struct Spool<'a> {
    table: &'a Table,
    bucket: Bucket,
    held: Vec<Rows>,
    /// They are deleted with the spool.
    files: Vec<Written>,
    headings: Vec<Heading>,
    /// Each with its place in `files`.
    buckets: BTreeMap<i64, Vec<(usize, RowRange)>>,
    len: usize,
    /// Of the rows in the files: by column, the number of rows with each source or entity; and the securities.
    names: BTreeMap<String, BTreeMap<String, usize>>,
    securities: Interner,
    doubles: Doubles,
    suspects: Option<Arc<Suspects>>,
}

fn count_texts(rows: &Rows, name: &str, counts: &mut BTreeMap<String, usize>) {
    for (text, count) in rows.get(name).into_iter().flat_map(Column::distinct_texts) {
        *counts.entry(text.into()).or_default() += count;
    }
}

impl<'a> Spool<'a> {
    /// For rows that are applied in this mode.
    pub(crate) fn new(table: &'a Table, mode: Mode) -> Spool<'a> {
        let is_by_date = match table.kind {
            Kind::Snapshot => true,
            Kind::Event => mode == Mode::Upsert && table.sequence.is_empty(),
            Kind::Reference => mode == Mode::Upsert && table.max_age_days.is_some() && !table.exclusive,
        };
        Spool::with(table, if is_by_date { Bucket::Date } else { Bucket::Key })
    }

    /// For reference rows that are compared with those of other dates.
    pub(crate) fn by_key(table: &'a Table) -> Spool<'a> {
        Spool::with(table, Bucket::Key)
    }

    fn with(table: &'a Table, bucket: Bucket) -> Spool<'a> {
        let (held, files, headings, buckets, names, securities, doubles, suspects) = Default::default();
        Spool { table, bucket, held, files, headings, buckets, len: 0, names, securities, doubles, suspects }
    }

    /// Its rows. It is left without any.
    pub(crate) fn take(&mut self) -> Spool<'a> {
        std::mem::replace(self, Spool::with(self.table, self.bucket))
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub(crate) fn is_held(&self) -> bool {
        self.files.is_empty()
    }

    pub(crate) fn is_by_date(&self) -> bool {
        self.bucket == Bucket::Date
    }

    pub(crate) fn has_column(&self, name: &str) -> bool {
        self.headings.iter().any(|heading| heading.name == name)
            || self.held.iter().any(|rows| rows.get(name).is_some())
    }

    /// Its rows, if they are all in memory.
    pub(crate) fn as_held(&self) -> Option<Rows> {
        self.is_held().then(|| Rows::concat(&self.held))
    }

    pub fn add(&mut self, store: &Store, rows: Rows) -> Result<()> {
        self.len += rows.len();
        self.held.push(rows);
        if self.held.iter().map(Rows::len).sum::<usize>() >= HELD_ROWS { self.spill(store) } else { Ok(()) }
    }

    /// Frees the memory of a spool that must wait, unless it is too small to matter.
    pub(crate) fn set_aside(&mut self, store: &Store) -> Result<()> {
        if self.len >= HELD_ROWS / 16 { self.spill(store) } else { Ok(()) }
    }

    fn bucket_of_each(&self, rows: &Rows) -> Column {
        if self.bucket == Bucket::Date {
            return rows.column_or_nulls(&Heading::new(EFFECTIVE_DATE, Type::Date));
        }
        let by = if self.table.kind == Kind::Reference { &self.table.key[0] } else { ENTITY_ID };
        let texts = ruleoff_store::key_column(&[rows.column_or_nulls(&Heading::new(by, Type::Text))]);
        let Some((codes, dictionary)) = texts.as_text() else { return Column::whole(vec![0; rows.len()]) };
        let hash = |text| (foldhash::quality::FixedState::default().hash_one(text) % BUCKETS) as i64;
        let hashes: Vec<i64> = dictionary.iter().map(hash).collect();
        Column::whole(
            (0..rows.len()).map(|row| if texts.is_null(row) { 0 } else { hashes[codes[row] as usize] }).collect(),
        )
    }

    fn has_events_by_date(&self) -> bool {
        self.table.kind == Kind::Event && self.bucket == Bucket::Date
    }

    #[tracing::instrument(level = "debug", skip_all, fields(table = %self.table.name))]
    fn spill(&mut self, store: &Store) -> Result<()> {
        let (table, rows) = (self.table, Rows::joined(std::mem::take(&mut self.held)));
        if rows.is_empty() {
            return Ok(());
        }
        let buckets = self.bucket_of_each(&rows);
        let keys = SortKeys::of(rows.len(), [&buckets]);
        let order = keys.order();
        let (written, mut start) = (store.write_scratch(&[rows.take(&order)])?, 0);
        for run in keys.runs(&order) {
            let bucket = self.buckets.entry(buckets.integer(run[0] as usize).unwrap_or(0)).or_default();
            bucket.push((self.files.len(), written.rows(start..start + run.len())));
            start += run.len();
        }
        self.headings
            .extend(rows.headings().into_iter().filter(|heading| !self.headings.contains(heading)).collect::<Vec<_>>());
        self.files.push(written);
        for name in table.column_names().filter(|&name| name == SOURCE || table.naming(name).is_some()) {
            count_texts(&rows, name, self.names.entry(name.into()).or_default());
        }
        note_securities(&rows, &mut self.securities);
        if self.has_events_by_date() { self.doubles.add(store, table, &rows) } else { Ok(()) }
    }

    /// Some columns of all its rows, a file's worth at a time.
    pub(crate) fn each_file<E: From<StoreError>>(
        &self,
        store: &Store,
        names: &[&str],
        mut visit: impl FnMut(Rows) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        let headings: Vec<Heading> =
            self.headings.iter().filter(|heading| names.contains(&heading.name.as_str())).cloned().collect();
        let mut sizes = vec![0; self.files.len()];
        self.buckets.values().flatten().for_each(|(file, range)| sizes[*file] += range.len as usize);
        for (written, size) in self.files.iter().zip(sizes) {
            visit(store.read(&[&written.rows(0..size)], &headings)?)?;
        }
        self.held.iter().try_for_each(|rows| visit(rows.named(names)))
    }

    /// Tells it of events that are stored. It must not have been gone through yet.
    pub(crate) fn note_stored(&mut self, store: &Store, events: &Rows) -> Result<()> {
        self.doubles.add(store, self.table, events)
    }

    /// Hands `visit` each part, and at least one. Rows of one bucket keep their order.
    pub(crate) fn each_part<E: From<StoreError>>(
        &mut self,
        store: &Store,
        mut visit: impl FnMut(Rows) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        self.each_prepared(store, &|rows| rows, &mut |rows, _| visit(rows))
    }

    /// As [`Spool::each_part`], where other threads first take the parts through `prepare`.
    pub(crate) fn each_prepared<T: Send, E: From<StoreError>>(
        &mut self,
        store: &Store,
        prepare: &(dyn Fn(Rows) -> T + Sync),
        visit: &mut dyn FnMut(T, Keys) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        if let Some(rows) = self.as_held() {
            return visit(prepare(rows), Keys::MayStandElsewhere);
        }
        self.spill(store)?;
        let suspects =
            self.suspects.take().map_or_else(|| std::mem::take(&mut self.doubles).suspects().map(Arc::new), Ok)?;
        self.suspects = Some(suspects.clone());
        let (table, keys) =
            (self.table, if self.has_events_by_date() { Keys::StandHereAlone } else { Keys::MayStandElsewhere });
        let size = |ranges: &&Vec<(usize, RowRange)>| ranges.iter().map(|(_, range)| range.len as usize).sum::<usize>();
        let (large, usual): (Vec<_>, Vec<_>) =
            self.buckets.values().partition(|ranges| self.bucket == Bucket::Date && size(ranges) > 2 * HELD_ROWS);
        let headings = &self.headings;
        let read = |mut ranges: Vec<&(usize, RowRange)>| {
            ranges.sort_by_key(|(file, range)| (*file, range.start));
            let rows = store.read(&ranges.iter().map(|(_, range)| range).collect::<Vec<_>>(), headings)?;
            Result::Ok(suspects.split(table, rows))
        };
        // Rows in no order are read from every file for each part, so more files call for larger parts.
        let spread = usual.iter().map(|ranges| ranges.len()).max().unwrap_or(1);
        let parts = chunks_of(&usual, PART_ROWS * spread.isqrt().min(4), size);
        let work = |buckets: &[&Vec<_>]| {
            read(buckets.iter().copied().flatten().collect()).map(|[rows, suspected]| (prepare(rows), suspected))
        };
        let (mut apart, jobs) = (Spool::by_key(table), all_cores().min(MOST_PARTS_AT_ONCE));
        in_order(parts, jobs, jobs + 1, work, |part| {
            let (prepared, suspected) = part?;
            apart.add(store, suspected)?;
            visit(prepared, keys)
        })?;
        for ranges in large {
            let mut date = Spool::by_key(table);
            for range in ranges {
                let [rows, suspected] = read(vec![range])?;
                date.add(store, rows).and_then(|()| apart.add(store, suspected))?;
            }
            date.each_prepared(store, prepare, &mut |prepared, _| visit(prepared, keys))?;
        }
        if apart.is_empty() { Ok(()) } else { apart.each_prepared(store, prepare, visit) }
    }

    /// The values of `source`, or of a column that names entities, each with its number of rows.
    pub(crate) fn distinct_texts(&self, name: &str) -> BTreeMap<String, usize> {
        let mut counts = self.names.get(name).cloned().unwrap_or_default();
        self.held.iter().for_each(|rows| count_texts(rows, name, &mut counts));
        counts
    }

    /// A row for each security that its rows name, and perhaps more rows.
    pub(crate) fn securities(&self) -> impl Iterator<Item = Rows> {
        let ids = Column::from_texts((0..self.securities.size() as u32).map(|code| Some(self.securities.get(code))));
        let spilled = Rows::new(ids.len()).with(Heading::new(ruleoff_schema::SECURITY_ID, Type::Text), ids);
        self.held.iter().cloned().chain([spilled])
    }

    /// All rows at once.
    pub(crate) fn whole(&mut self, store: &Store) -> Result<Rows> {
        let mut parts = Vec::new();
        self.each_part(store, |part| {
            parts.push(part);
            Result::Ok(())
        })?;
        Ok(Rows::joined(parts))
    }
}
