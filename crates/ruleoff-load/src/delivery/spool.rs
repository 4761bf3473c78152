//! Holds any number of one table's rows, and gives them back in parts of bounded size.
//!
//! Rows that are compared with each other must meet in one part. So each row has a bucket, made of its date and entity
//! or of its key, and a part is some whole buckets. Once there are too many rows to keep, they are sorted by bucket and
//! written to a scratch file, and a part is then read from all those files at once.

use std::collections::BTreeMap;
use std::hash::BuildHasher;

use ruleoff_column::{Column, Heading, Rows};
use ruleoff_schema::{EFFECTIVE_DATE, ENTITY_ID, Kind, Table, Type};
use ruleoff_store::{Result, RowRange, Store, Written};

const PART_ROWS: usize = 1 << 20;
const BUCKETS: u64 = 256;

pub struct Spool<'a> {
    table: &'a Table,
    is_by_date: bool,
    held: Vec<Rows>,
    /// They are deleted with the spool.
    files: Vec<Written>,
    headings: Vec<Heading>,
    buckets: BTreeMap<i64, Vec<RowRange>>,
    len: usize,
}

impl<'a> Spool<'a> {
    pub(crate) fn new(table: &'a Table) -> Spool<'a> {
        let (held, files, headings, buckets) = Default::default();
        // A snapshot's dates stay together and in order, as builds read them.
        Spool { table, is_by_date: table.kind == Kind::Snapshot, held, files, headings, buckets, len: 0 }
    }

    /// For reference rows that are compared only with those of their own date.
    pub(crate) fn by_date(table: &'a Table) -> Spool<'a> {
        Spool { is_by_date: true, ..Spool::new(table) }
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Its rows, if they are all in memory.
    pub(crate) fn as_held(&self) -> Option<Rows> {
        self.files.is_empty().then(|| Rows::concat(&self.held))
    }

    pub fn add(&mut self, store: &Store, rows: Rows) -> Result<()> {
        self.len += rows.len();
        self.held.push(rows);
        if self.held.iter().map(Rows::len).sum::<usize>() >= PART_ROWS { self.spill(store) } else { Ok(()) }
    }

    /// Frees the memory of a spool that must wait, unless it is too small to matter.
    pub(crate) fn set_aside(&mut self, store: &Store) -> Result<()> {
        if self.len >= PART_ROWS / 32 { self.spill(store) } else { Ok(()) }
    }

    fn bucket_of_each(&self, rows: &Rows) -> Column {
        let by = if self.table.kind == Kind::Reference { &self.table.key[0] } else { ENTITY_ID };
        let texts = ruleoff_store::key_column(&[rows.column_or_nulls(&Heading::new(by, Type::Text))]);
        let Some((codes, dictionary)) = texts.as_text() else { return Column::whole(vec![0; rows.len()]) };
        let hashes: Vec<i64> = dictionary
            .iter()
            .map(|text| (foldhash::quality::FixedState::default().hash_one(text) % BUCKETS) as i64)
            .collect();
        let dates = rows.get(EFFECTIVE_DATE).filter(|_| self.is_by_date);
        let bucket = |row: usize| {
            dates.and_then(|dates| dates.integer(row)).unwrap_or(0) * BUCKETS as i64
                + if texts.is_null(row) { 0 } else { hashes[codes[row] as usize] }
        };
        Column::whole((0..rows.len()).map(bucket).collect())
    }

    #[tracing::instrument(level = "debug", skip_all, fields(table = %self.table.name))]
    fn spill(&mut self, store: &Store) -> Result<()> {
        let rows = Rows::concat(&std::mem::take(&mut self.held));
        if rows.is_empty() {
            return Ok(());
        }
        let buckets = self.bucket_of_each(&rows);
        let keys = ruleoff_column::SortKeys::of(rows.len(), [&buckets]);
        let order = keys.order();
        let (written, mut start) = (store.write_scratch(&[rows.take(&order)])?, 0);
        for run in keys.runs(&order) {
            self.buckets
                .entry(buckets.integer(run[0] as usize).unwrap_or(0))
                .or_default()
                .push(written.rows(start..start + run.len()));
            start += run.len();
        }
        self.headings
            .extend(rows.headings().into_iter().filter(|heading| !self.headings.contains(heading)).collect::<Vec<_>>());
        self.files.push(written);
        Ok(())
    }

    /// Hands `visit` each part, and at least one. Rows of one bucket keep their order.
    pub(crate) fn each_part<E: From<ruleoff_store::StoreError>>(
        &mut self,
        store: &Store,
        mut visit: impl FnMut(Rows) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        if let Some(rows) = self.as_held() {
            return visit(rows);
        }
        self.spill(store)?;
        let (mut part, mut left): (Vec<&RowRange>, _) = (Vec::new(), self.buckets.len());
        for ranges in self.buckets.values() {
            part.extend(ranges);
            left -= 1;
            if left == 0 || part.iter().map(|range| range.len as usize).sum::<usize>() >= PART_ROWS / 2 {
                part.sort_by_key(|range| {
                    (self.files.iter().position(|written| written.file == range.file), range.start)
                });
                visit(store.read(&std::mem::take(&mut part), &self.headings)?)?;
            }
        }
        Ok(())
    }

    /// The values of a text column, each with its number of rows.
    pub(crate) fn distinct_texts(&self, store: &Store, name: &str) -> Result<BTreeMap<String, usize>> {
        let (heading, mut counts) = ([Heading::new(name, Type::Text)], BTreeMap::new());
        let mut note = |rows: &Rows| {
            for (text, count) in rows.get(name).into_iter().flat_map(Column::distinct_texts) {
                *counts.entry(text.into()).or_default() += count;
            }
        };
        self.held.iter().for_each(&mut note);
        for written in &self.files {
            let ranges = self.buckets.values().flatten().filter(|range| range.file == written.file);
            note(&store.read(&[&written.rows(0..ranges.map(|range| range.len as usize).sum())], &heading)?);
        }
        Ok(counts)
    }

    /// All rows at once.
    pub(crate) fn whole(&mut self, store: &Store) -> Result<Rows> {
        let mut parts = Vec::new();
        self.each_part(store, |part| {
            parts.push(part);
            Result::Ok(())
        })?;
        Ok(Rows::concat(&parts))
    }
}
