//! What a file brings for one table, and on what terms. Deliveries are where reading ends and applying begins.
//!
//! ```text
//! holdings.csv ─► positions    batch    998 good rows, 2 bad ones
//!              └► securities   upsert   1,000 good rows
//! ```

mod doubles;
pub(crate) mod spool;

use std::collections::{BTreeMap, BTreeSet};

use ruleoff_column::Rows;
use ruleoff_schema::{Duplicates, EFFECTIVE_DATE, ENTITY_ID, Kind, Mode, SOURCE, Table, Unresolved, thousands};
use ruleoff_store::{BatchKey, Store};

use crate::error::Result;
use crate::report::{FileReport, Refusal, Reject, at_row};
use crate::rows::GROUP;
use crate::rows::batches_in;
use crate::rows::identifiers::identifier_column;
use spool::Spool;

/// A file with more bad rows than this is refused whole: something is wrong with all of it.
pub const MOST_BAD_ROWS: usize = 100_000;

pub fn too_many(first: Reject) -> Refusal {
    Reject { hint: format!("more than {} rows are bad; {}", thousands(MOST_BAD_ROWS), first.hint), ..first }.into()
}

/// How a delivery is to be applied.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Terms {
    pub mode: Mode,
    pub mode_was_asked: bool,
    /// Its batches are added to the stored ones, and do not replace them.
    pub adds: bool,
    pub duplicates: Duplicates,
    pub unresolved: Unresolved,
    pub requires: Option<String>,
    /// Its batches also clear those of the table that rolls up into this one, unless the load sends them too.
    pub clears_details: bool,
    /// It is of statements that have proved themselves.
    pub is_of_statements: bool,
    /// Its events came without a key, and were numbered from their content.
    pub is_unkeyed: bool,
}

impl Terms {
    pub fn upsert() -> Terms {
        let (duplicates, unresolved) = Default::default();
        Terms {
            mode: Mode::Upsert,
            mode_was_asked: false,
            adds: false,
            duplicates,
            unresolved,
            requires: None,
            clears_details: false,
            is_of_statements: false,
            is_unkeyed: false,
        }
    }
}

/// One file's rows for one table.
pub struct Delivery<'a> {
    pub table: &'a Table,
    pub file: String,
    pub terms: Terms,
    /// The good ones, with [`LINE`], its file and what they state.
    pub rows: Spool<'a>,
    pub bad: Vec<BadRow>,
    /// Named by the file, and without rows.
    pub empty_batches: Vec<BatchKey>,
    /// Named by a feed's `covers`, whether or not they have rows.
    pub covered: BTreeSet<BatchKey>,
    /// Batches that came as sub-batches, each with the names of those.
    pub sub_batches: BTreeMap<BatchKey, BTreeSet<String>>,
    /// Batches that are wrong as a whole, by the names that [`BadRow::batch`] has.
    pub refused_batches: BTreeMap<String, Reject>,
    /// Whether its rows are already unique by key, and sorted.
    pub is_collapsed: bool,
    /// Whether some rows give identifiers in place of a `security_id`, and whether those are yet to be resolved.
    pub has_identifiers: bool,
    pub needs_resolving: bool,
    /// Whether some rows are EagleML records that must be set beside stored rows and other files' before they are whole.
    pub needs_completing: bool,
    pub rounded: usize,
}

/// All that one file brings.
pub struct Delivered<'a> {
    pub report: FileReport,
    pub deliveries: Vec<Delivery<'a>>,
    /// Records that belong to no table.
    pub rejects: Vec<Reject>,
}

#[derive(Clone)]
pub struct BadRow {
    /// The first, or with `--all-errors` all.
    pub rejects: Vec<Reject>,
    /// The values of its batch columns, where they could be read.
    pub batch_parts: Vec<Option<String>>,
    /// `entity_id F1, effective_date 2024-01-31, source CUSTODY`.
    pub batch: String,
    /// What an upsert of the same row would be known by.
    pub names: Vec<String>,
}

impl BadRow {
    /// `rows` without those that have faults, which are in order and go to `bad`.
    pub(crate) fn set_apart(table: &Table, rows: Rows, faults: Vec<(usize, Reject)>, bad: &mut Vec<BadRow>) -> Rows {
        if faults.is_empty() {
            return rows;
        }
        let is_good = |&row: &u32| faults.binary_search_by_key(&(row as usize), |&(row, _)| row).is_err();
        let good: Vec<u32> = (0..rows.len() as u32).filter(is_good).collect();
        bad.extend(faults.into_iter().map(|(row, fault)| BadRow::new(table, &rows, row, at_row(fault, &rows, row))));
        rows.take(&good)
    }

    pub fn new(table: &Table, rows: &Rows, row: usize, reject: Reject) -> BadRow {
        let columns = Delivery::batch_columns(table, rows);
        let batch_parts = columns
            .iter()
            .map(|name| rows.entry(name).and_then(|(heading, column)| column.spelled(row, heading.ty)))
            .collect();
        BadRow {
            rejects: vec![reject],
            batch_parts,
            batch: rows.describe(row, columns),
            names: Delivery::names_of(table, rows, row),
        }
    }
}

impl<'a> Delivery<'a> {
    pub fn new(table: &'a Table, file: &str, terms: Terms) -> Delivery<'a> {
        let (bad, empty_batches, sub_batches, refused_batches) = Default::default();
        Delivery {
            table,
            file: file.into(),
            rows: Spool::new(table, terms.mode),
            terms,
            bad,
            empty_batches,
            sub_batches,
            refused_batches,
            is_collapsed: false,
            covered: BTreeSet::new(),
            has_identifiers: false,
            needs_resolving: false,
            needs_completing: false,
            rounded: 0,
        }
    }

    /// Passes its rows through `change`, which gives those that turn out to be bad, in order.
    pub(crate) fn revise(
        &mut self,
        store: &Store,
        mut change: impl FnMut(&mut Rows) -> Result<Vec<(usize, Reject)>>,
    ) -> Result<()> {
        let table = self.table;
        self.rows.take().each_part(store, |mut rows| {
            let faults = change(&mut rows)?;
            Ok(self.rows.add(store, BadRow::set_apart(table, rows, faults, &mut self.bad))?)
        })
    }

    /// A batch that is covered and has no rows is empty. Where rows are upserted, any that is covered only counts as delivered.
    pub(crate) fn settle_covered(&mut self, store: &Store) -> Result<()> {
        if !self.covered.is_empty() && self.terms.mode != Mode::Upsert {
            self.rows.each_file(store, &[EFFECTIVE_DATE, ENTITY_ID, SOURCE], |rows| {
                batches_in(&rows).map(|keys| keys.iter().for_each(|key| _ = self.covered.remove(key)))
            })?;
        }
        self.empty_batches.extend(std::mem::take(&mut self.covered).into_iter().filter(|_| !self.terms.adds));
        Ok(())
    }

    /// Whether a bad row rejects all rows of its batch.
    pub(crate) fn goes_by_batch(&self) -> bool {
        self.terms.mode == Mode::Batch || self.bad.iter().any(|bad| bad.batch.starts_with(GROUP))
    }

    /// Its rows cannot be compared with each other until they have one spelling.
    pub(crate) fn spells_a_source_twice(&self) -> bool {
        let sources = self.rows.distinct_texts(SOURCE);
        sources.keys().map(|source| source.to_uppercase()).collect::<BTreeSet<_>>().len() < sources.len()
    }

    /// The columns of the batch key.
    pub(crate) fn batch_columns<'t>(table: &'t Table, rows: &Rows) -> Vec<&'t str> {
        match table.kind {
            Kind::Reference if rows.get(GROUP).is_some_and(|groups| groups.null_count() == 0) && !rows.is_empty() => {
                vec![GROUP]
            }
            Kind::Reference => table.key.iter().map(String::as_str).chain([SOURCE]).collect(),
            Kind::Snapshot | Kind::Event => vec![ENTITY_ID, EFFECTIVE_DATE, SOURCE],
        }
    }

    pub(crate) fn name_of(key: &BatchKey) -> String {
        format!("{ENTITY_ID} {}, {EFFECTIVE_DATE} {}, {SOURCE} {}", key.entity, key.date, key.source)
    }

    /// A row's key within its batch, and the same with the identifiers that it came with.
    pub(crate) fn names_of(table: &Table, rows: &Rows, row: usize) -> Vec<String> {
        let key: Vec<&String> = table.key.iter().filter(|&name| table.sequence.first() != Some(name)).collect();
        let as_sent = key.iter().map(|&name| {
            Some(identifier_column(name))
                .filter(|kept| rows.get(kept).is_some_and(|column| !column.is_null(row)))
                .unwrap_or(name.clone())
        });
        let mut names = vec![rows.describe(row, as_sent), rows.describe(row, key.iter())];
        names.dedup();
        names
    }
}
