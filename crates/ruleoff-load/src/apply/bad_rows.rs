//! Decides what a file's bad rows take with them: themselves, their batch, or the file.
//!
//! ```text
//! upsert, grouped   the row      the others are right without it
//! batch             its batch    the rest would pass for the whole fund; if its batch cannot be told, the file
//! full              the file     the key that it lacks would be ended
//! ```

use std::collections::{BTreeMap, BTreeSet};

use ruleoff_column::Rows;
use ruleoff_schema::{Duplicates, Kind, Mode, Table};
use ruleoff_store::Store;

use super::balances;
use crate::delivery::{BadRow, Delivery, Terms};
use crate::error::Result;
use crate::merge::{collapse, lists};
use crate::report::row_name::RowName;
use crate::report::{Reject, Spot, at_row, lines_of};
use crate::rows::GROUP;
use crate::staged::resolve::Resolver;
use crate::staged::rules::Rules;
use crate::values::signs::unsigned_rows;

/// One part of a delivery, with all done that needs neither the rules nor the other parts.
pub(super) struct Prepared {
    pub lines: Rows,
    /// Unique by key.
    pub rows: Option<Rows>,
    pub bad: Vec<BadRow>,
}

/// With `resolver`, the part's identifiers are yet to be resolved.
pub(super) fn prepared(table: &Table, terms: &Terms, resolver: Option<&Resolver>, mut lines: Rows) -> Result<Prepared> {
    let mut bad = Vec::new();
    if let Some(resolver) = resolver {
        let faults = resolver.resolve(table, &mut lines)?;
        lines = BadRow::set_apart(table, lines, faults, &mut bad);
    }
    // Lines that are numbered, signed or added up go to the journal otherwise than they came.
    let is_plain =
        terms.duplicates == Duplicates::Error && table.sequence.is_empty() && unsigned_rows(table, &lines).is_empty();
    Ok(Prepared { rows: is_plain.then(|| unique(table, terms, lines.clone(), &mut bad)), lines, bad })
}

/// Makes some of a delivery's rows unique by key. Those that clash are bad.
pub(super) fn collapsed(table: &Table, terms: &Terms, rows: Rows, bad: &mut Vec<BadRow>) -> Rows {
    unique(table, terms, collapse::number(table, rows), bad)
}

/// As [`collapsed`], where the rows are first signed. Also gives the lines as they were sent, with their numbers.
pub(super) fn signed_and_collapsed(
    table: &Table,
    terms: &Terms,
    rules: &Rules,
    mut lines: Rows,
    bad: &mut Vec<BadRow>,
) -> Result<(Rows, Rows)> {
    let rows = collapse::number(table, rules.signed(table, lines.clone())?);
    let numbers = table.sequence.first().map(|counter| [counter.as_str(), collapse::NUMBERED]);
    for (heading, column) in numbers.into_iter().flatten().filter_map(|name| rows.entry(name)) {
        lines.set(heading.clone(), column.clone());
    }
    Ok((unique(table, terms, rows, bad), lines))
}

fn unique(table: &Table, terms: &Terms, mut rows: Rows, bad: &mut Vec<BadRow>) -> Rows {
    // The rows of a transaction are loaded in their order, and may come again in the next.
    if rows.get(GROUP).is_some() {
        return rows;
    }
    if terms.duplicates != Duplicates::Error && terms.mode != Mode::Batch && !bad.is_empty() {
        rows = without_short_sums(table, &rows, bad);
    }
    let collapsed = collapse::collapse(table, &rows, terms.duplicates);
    bad.extend(collapsed.clashes.into_iter().map(|(row, reject)| BadRow::new(table, &rows, row, reject)));
    collapsed.rows
}

/// The good lines of a key must not pass for its sum when another is bad.
fn without_short_sums(table: &Table, rows: &Rows, bad: &mut Vec<BadRow>) -> Rows {
    let causes: BTreeMap<(String, String), Reject> = bad
        .iter()
        .flat_map(|bad| bad.names.iter().map(|name| ((bad.batch.clone(), name.clone()), bad.rejects[0].clone())))
        .collect();
    let is_kept = |&row: &u32| {
        let mut own = BadRow::new(table, rows, row as usize, Reject::default());
        let Some(cause) = own.names.iter().find_map(|name| causes.get(&(own.batch.clone(), name.clone()))) else {
            return true;
        };
        let message = format!("it adds up with line {} of {}, which is bad", cause.line.unwrap_or(0), cause.file);
        own.rejects = vec![at_row(Reject::new(message, "correct that line, and load both again"), rows, row as usize)];
        bad.push(own);
        false
    };
    rows.take(&(0..rows.len() as u32).filter(is_kept).collect::<Vec<_>>())
}

/// Does now, on the thread that read it, what needs neither the store nor other files.
pub(crate) fn collapse_if_held(delivery: &mut Delivery, store: &Store) -> Result<()> {
    // Lines that are signed or added up are first needed as they are, for the journal.
    let is_due = !(delivery.has_identifiers || delivery.needs_completing || delivery.is_collapsed)
        && delivery.terms.duplicates == Duplicates::Error
        && !balances::has_statements(delivery);
    if let Some(rows) =
        is_due.then(|| delivery.rows.as_held()).flatten().filter(|rows| unsigned_rows(delivery.table, rows).is_empty())
    {
        delivery.rows.take();
        delivery.rows.add(store, collapsed(delivery.table, &delivery.terms, rows, &mut delivery.bad))?;
        delivery.is_collapsed = delivery.rows.is_held();
    }
    Ok(())
}

/// The errors that reject the whole file, if there are any.
pub(super) fn fatal_errors(delivery: &mut Delivery, store: &Store) -> Result<Vec<Reject>> {
    // Until they are resolved, the keys of a list by identifiers all look alike.
    if delivery.terms.mode == Mode::Full && !delivery.needs_resolving {
        let rows = collapsed(delivery.table, &delivery.terms, delivery.rows.whole(store)?, &mut delivery.bad);
        if let Some(fault) = lists::fault(&rows).filter(|_| delivery.bad.is_empty()) {
            return Ok(vec![fault]);
        }
    }
    delivery.bad.sort_by_key(|bad| bad.rejects[0].line);
    let is_fatal = |bad: &&BadRow| {
        delivery.terms.mode == Mode::Full || delivery.terms.mode == Mode::Batch && bad.batch_parts.contains(&None)
    };
    let (fatal, others): (Vec<_>, Vec<_>) = delivery.bad.iter().partition(is_fatal);
    Ok(fatal.iter().chain(others.iter().filter(|_| !fatal.is_empty())).flat_map(|bad| bad.rejects.clone()).collect())
}

/// A file's batches that are rejected, by name.
#[derive(Default)]
pub(super) struct RejectedBatches(BTreeMap<String, RejectedBatch>);

#[derive(Default)]
struct RejectedBatch {
    errors: Vec<Reject>,
    /// Of its rows in the table at hand.
    lines: Vec<Spot>,
}

impl RejectedBatches {
    /// A batch is rejected in all snapshot and event tables that the file sends it for, or in none.
    pub fn shared(file: &[Delivery]) -> BTreeMap<String, Reject> {
        let by_batch = || {
            file.iter().filter(|delivery| delivery.terms.mode == Mode::Batch && delivery.table.kind != Kind::Reference)
        };
        let bad = by_batch()
            .flat_map(|delivery| delivery.bad.iter().rev().map(|bad| (bad.batch.clone(), bad.rejects[0].clone())));
        bad.chain(by_batch().flat_map(|delivery| delivery.refused_batches.clone())).collect()
    }

    pub fn refuse(&mut self, batch: &str, error: &Reject) {
        self.0.entry(batch.into()).or_insert_with(|| RejectedBatch { errors: vec![error.clone()], lines: Vec::new() });
    }

    pub fn add(&mut self, bad: Vec<BadRow>) {
        for BadRow { rejects, batch, .. } in bad {
            let rejected_batches = self.0.entry(batch).or_default();
            rejected_batches.lines.extend(rejects[0].spot());
            rejected_batches.errors.extend(rejects);
        }
    }

    pub fn has(&self, batch: &str) -> bool {
        self.0.contains_key(batch)
    }

    /// `rows` without those of the rejected batches.
    pub fn without_theirs(&mut self, table: &Table, rows: Rows) -> Rows {
        if self.0.is_empty() {
            return rows;
        }
        let columns = Delivery::batch_columns(table, &rows);
        let (batches, lines) = (rows.sort_keys(&columns).groups(), lines_of(&rows));
        let names: Vec<String> = batches.first_rows.iter().map(|&row| rows.describe(row as usize, &columns)).collect();
        for (name, &row) in names.iter().zip(&batches.first_rows) {
            let errors = self.0.get_mut(name).into_iter().flat_map(|batch| &mut batch.errors);
            errors
                .filter(|error| error.row.is_blank())
                .for_each(|error| error.row = RowName::of_batch(&rows, row as usize));
        }
        let is_kept = |&row: &u32| {
            self.0
                .get_mut(&names[batches.ids[row as usize] as usize])
                .map(|batch| batch.lines.push(lines[row as usize]))
                .is_none()
        };
        rows.take(&(0..rows.len() as u32).filter(is_kept).collect::<Vec<_>>())
    }

    /// Each batch's first error, or all of them. The lines of its rows go into `rejected_lines`.
    pub fn into_errors(self, all_errors: bool, rejected_lines: &mut BTreeSet<Spot>) -> Vec<Reject> {
        let mut reported = Vec::new();
        for (name, RejectedBatch { mut errors, lines }) in self.0 {
            let rejected = name.strip_prefix(GROUP).map_or(format!("the batch of {name}"), |group| group.trim().into());
            errors.sort_by_key(|error| error.line);
            errors.truncate(if all_errors { usize::MAX } else { 1 });
            let counts = [lines.len()].into_iter().chain(std::iter::repeat(0));
            reported.extend(errors.into_iter().zip(counts).map(|(error, rows)| Reject {
                rejected: rejected.clone(),
                rows,
                ..error
            }));
            rejected_lines.extend(lines);
        }
        reported
    }
}
