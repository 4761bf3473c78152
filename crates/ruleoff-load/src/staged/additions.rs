//! The mode `add`: a file's rows join the stored batch, and the amounts of a key that is already there add up.
//!
//! Loading a file twice must not count it twice. So each row that an addition touches keeps that addition's fingerprint,
//! and a batch that has the fingerprint anywhere is left as it is. A batch that is sent whole starts afresh.

use ruleoff_column::{Column, Heading, Rows};
use ruleoff_schema::{DateRange, Duplicates, Table, Type};
use ruleoff_store::{FILE, STATED};
use xxhash_rust::xxh3::xxh3_64;

use super::pending::PendingBatches;
use crate::error::Result;
use crate::merge::collapse::collapse;
use crate::report::{Reject, Spot, at_row, lines_of};
use crate::rows::{ADDED, LINE, all_stated, among, batches_of, stored_headings};

const WHOLE_BATCH: &str = "send the whole batch, with --mode batch";

/// Batches, each with its error and its lines.
type Rejected = Vec<(Reject, Vec<Spot>)>;

/// The batches of `sent` as they are with its rows added.
pub(crate) fn added(pending: &mut PendingBatches, sent: &Rows) -> Result<(Rows, Rejected)> {
    let (table, mut parts, mut rejected) = (pending.table, Vec::new(), Vec::new());
    for (key, range) in batches_of(sent)? {
        pending.look_at(DateRange::day(key.date))?;
        let (old, new) = (pending.read([&key], &stored_headings(table))?, sent.slice(range));
        match sum(table, old, &new) {
            Ok(rows) => parts.push(rows),
            Err(reject) => {
                let reject = Reject { rejected: format!("the batch of {key}"), ..at_row(*reject, &new, 0) };
                rejected.push((reject, lines_of(&new)));
            }
        }
    }
    Ok((Rows::concat(&parts), rejected))
}

/// One batch's rows, with `new` added.
pub(crate) fn sum(table: &Table, old: Rows, new: &Rows) -> std::result::Result<Rows, Box<Reject>> {
    let (heading, mark) = (Heading::new(ADDED, Type::Text), fingerprint(table, new));
    let (marks, stated) = (old.column_or_nulls(&heading), Heading::new(STATED, Type::Text));
    if (0..old.len()).any(|row| marks.text(row).is_some_and(|marks| marks.contains(&mark))) {
        return Ok(old);
    }
    let (len, is_touched) = (old.len(), among(&old, new, &table.identity()));
    let marked = |row: usize| match (marks.text(row), is_touched[row]) {
        (earlier, true) => Some(format!("{} {mark}", earlier.unwrap_or_default())),
        (earlier, false) => earlier.map(String::from),
    };
    let old = old
        .with(heading.clone(), Column::from_texts((0..len).map(marked)))
        .with(stated, all_stated(table, len))
        .with(Heading::new(LINE, Type::Integer), Column::whole(vec![0; len]));
    // Of the rows of one key, the first gives the bookkeeping columns.
    let both = Rows::concat(&[old, new.clone().with(heading, Column::of_text(&mark, new.len()))]);
    let summed = collapse(table, &both, Duplicates::Sum);
    match summed.clashes.first() {
        None => Ok(summed.rows),
        Some(&(row, _)) => Err(Box::new(Reject::new(
            format!(
                "{} cannot be added to the stored row from {}: only one of them has an amount, or their sum is too large",
                both.describe(row, table.identity()),
                both.shown(row, FILE)
            ),
            WHOLE_BATCH,
        ))),
    }
}

/// Of the rows' values, in any order.
fn fingerprint(table: &Table, rows: &Rows) -> String {
    let filled =
        |row: usize| table.column_names().filter(move |name| rows.get(name).is_some_and(|it| !it.is_null(row)));
    let hashes = (0..rows.len()).map(|row| xxh3_64(rows.describe(row, filled(row)).as_bytes()));
    format!("{:016x}", hashes.fold(0, u64::wrapping_add))
}
