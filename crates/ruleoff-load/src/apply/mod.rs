//! Applies deliveries to what is stored.
//!
//! Two routines do the work for every kind of table and mode. `collapse` makes a load's own rows unique by key, and
//! `merge` sets them against the stored ones and says what became of each. `dated` stores the result by batch, and
//! `reference` as segments.

mod collapse;
mod dated;
mod merge;
mod pending;
mod reference;

use std::collections::{BTreeMap, BTreeSet};

use ruleoff_column::{Heading, Rows};
use ruleoff_schema::{Date, EFFECTIVE_DATE, Kind, Mode, Table, Type};
use ruleoff_store::{Changes, FILE, Snapshot};

pub(crate) use merge::{Fate, Merged, Outcome, Unmatched, merge};
pub(crate) use pending::{Pending, batches_of};
pub(crate) use reference::{overlaps, stored_rows, write_changes};

use crate::Result;
use crate::map::{BadRow, Delivery, LINE};
use crate::report::{Reject, TableReport};

/// The columns that a stored row has, beside those of a reference table's bookkeeping.
pub(crate) fn stored_headings(table: &Table) -> Vec<Heading> {
    Heading::of_table(table).into_iter().chain([Heading::new(FILE, Type::Text)]).collect()
}

/// Places a fault at the file and line that a row came from.
fn at_row(reject: Reject, rows: &Rows, row: usize) -> Reject {
    let line = rows.get(LINE).and_then(|lines| lines.integer(row)).map(|line| line as u32);
    Reject { file: rows.shown(row, FILE), line, ..reject }
}

/// One table's part of the report.
#[derive(Default)]
pub(crate) struct Tally {
    pub report: TableReport,
    pub rejects: Vec<Reject>,
}

impl Tally {
    fn reject_rows(&mut self, rejects: impl IntoIterator<Item = Reject>) {
        for reject in rejects {
            self.report.rows.rejected += 1;
            self.rejects.push(reject);
        }
    }

    fn note_dates(&mut self, rows: &Rows) {
        let dates = rows.column(&Heading::new(EFFECTIVE_DATE, Type::Date));
        let distinct = rows.sort_keys([EFFECTIVE_DATE]).groups().first_rows;
        self.report
            .dates
            .extend(distinct.iter().filter_map(|&row| dates.date(row as usize)).filter(|&date| date != Date::ALWAYS));
    }
}

/// A delivery with all that can be done to it apart from other files and the store.
pub(crate) struct Prepared<'a> {
    delivery: Delivery<'a>,
    /// In batch mode: each spoiled batch's first error, and the lines of its rows.
    spoiled: Vec<(Reject, Vec<u32>)>,
}

impl<'a> Prepared<'a> {
    pub fn new(mut delivery: Delivery<'a>) -> Prepared<'a> {
        let table = delivery.table;
        let collapsed = collapse::collapse(table, &delivery.rows, delivery.duplicates);
        for (row, reject) in collapsed.clashes {
            delivery.bad.push(BadRow { reject, batch: Delivery::batch_of(table, &delivery.rows, row) });
        }
        delivery.bad.sort_by_key(|bad| bad.reject.line);
        delivery.rows = collapsed.rows;
        let mut spoiled: BTreeMap<String, (Reject, Vec<u32>)> = BTreeMap::new();
        if delivery.mode == Mode::Batch && !delivery.bad.is_empty() {
            for BadRow { reject, batch } in std::mem::take(&mut delivery.bad) {
                let (line, rejected) = (reject.line, format!("the batch of {batch}"));
                spoiled.entry(batch).or_insert((Reject { rejected, ..reject }, Vec::new())).1.extend(line);
            }
            let rows = &delivery.rows;
            let (batches, lines) = (rows.sort_keys(Delivery::batch_columns(table)).groups(), lines_of(rows));
            let names: Vec<String> =
                batches.first_rows.iter().map(|&row| Delivery::batch_of(table, rows, row as usize)).collect();
            let mut is_kept = |&row: &u32| {
                spoiled
                    .get_mut(&names[batches.ids[row as usize] as usize])
                    .map(|batch| batch.1.push(lines[row as usize]))
                    .is_none()
            };
            delivery.rows = rows.take(&(0..rows.len() as u32).filter(&mut is_kept).collect::<Vec<_>>());
        }
        Prepared { delivery, spoiled: spoiled.into_values().collect() }
    }
}

fn lines_of(rows: &Rows) -> Vec<u32> {
    rows.get(LINE).and_then(|lines| lines.as_wholes()).unwrap_or_default().iter().map(|&line| line as u32).collect()
}

/// All that one load does to the store, until it commits.
pub(crate) struct Applier<'a> {
    snapshot: &'a Snapshot,
    changes: Changes,
    dated: BTreeMap<&'a str, dated::DatedLoad<'a>>,
    references: BTreeMap<&'a str, Vec<Delivery<'a>>>,
    tallies: BTreeMap<&'a str, Tally>,
}

impl<'a> Applier<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Applier<'a> {
        Applier {
            snapshot,
            changes: Changes::default(),
            dated: BTreeMap::new(),
            references: BTreeMap::new(),
            tallies: BTreeMap::new(),
        }
    }

    /// Takes one file's deliveries. The lines of a batch that is rejected give nothing to other tables either.
    pub fn add(&mut self, mut file: Vec<Prepared<'a>>) -> Result<()> {
        file.sort_by_key(|prepared| {
            (prepared.delivery.mode != Mode::Batch, prepared.delivery.table.kind == Kind::Reference)
        });
        let mut rejected_lines: BTreeSet<u32> = BTreeSet::new();
        for Prepared { mut delivery, spoiled } in file {
            let table = delivery.table;
            let tally = self.tallies.entry(&table.name).or_default();
            tally.report.rounded += delivery.rounded;
            tally.reject_rows(delivery.bad.drain(..).map(|bad| bad.reject));
            if delivery.mode == Mode::Upsert && !rejected_lines.is_empty() {
                let lines = (0..).zip(lines_of(&delivery.rows));
                let kept: Vec<u32> =
                    lines.filter(|(_, line)| !rejected_lines.contains(line)).map(|(row, _)| row).collect();
                tally.report.rows.rejected += delivery.rows.len() - kept.len();
                delivery.rows = delivery.rows.take(&kept);
            }
            let mut spoiled = spoiled;
            match table.kind {
                Kind::Reference => self.references.entry(&table.name).or_default().push(delivery),
                Kind::Snapshot | Kind::Event => {
                    let load =
                        self.dated.entry(&table.name).or_insert_with(|| dated::DatedLoad::new(self.snapshot, table));
                    spoiled.extend(load.add(delivery, tally, &mut self.changes)?);
                }
            }
            for (reject, lines) in spoiled {
                tally.report.rows.rejected += lines.len();
                tally.rejects.push(reject);
                rejected_lines.extend(lines);
            }
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<(Changes, Vec<Tally>)> {
        for (name, deliveries) in self.references {
            reference::apply(self.snapshot, deliveries, self.tallies.entry(name).or_default(), &mut self.changes)?;
        }
        for (name, load) in self.dated {
            load.finish(self.tallies.entry(name).or_default(), &mut self.changes)?;
        }
        let named = |(name, mut tally): (&str, Tally)| {
            tally.report.table = name.into();
            tally
        };
        Ok((self.changes, self.tallies.into_iter().map(named).collect()))
    }
}
