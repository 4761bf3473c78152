//! What follows in snapshot and event tables from a load, within its commit: rows that `identifiers` re-points, and
//! lots that roll up into positions.

use std::collections::BTreeSet;

use ruleoff_column::{Heading, Rows};
use ruleoff_schema::{DateRange, EFFECTIVE_DATE, ENTITY_ID, SOURCE, Type};
use ruleoff_store::{Arrival, BatchKey, Changes, Marks};

use super::resolve::Resolver;
use super::{Pending, Tally, Unmatched, batches_of, collapse, merge, stored_headings};
use crate::Result;

pub(super) fn repoint(
    pending: &mut Pending,
    resolver: &Resolver,
    tally: &mut Tally,
    changes: &mut Changes,
) -> Result<()> {
    let table = pending.table;
    pending.look_at(DateRange::ALL)?;
    let keys: BTreeSet<BatchKey> =
        pending.keys().filter(|key| pending.marks(key).is_some_and(|marks| marks.by_identifier)).cloned().collect();
    let headings =
        [Resolver::headings(table), [ENTITY_ID, SOURCE].map(|name| Heading::new(name, Type::Text)).into()].concat();
    for day in Vec::from_iter(keys).chunk_by(|a, b| a.date == b.date) {
        let rows = pending.read(day, &headings)?;
        let moved: Vec<u32> = resolver.moved(table, &rows).1.into_iter().map(|row| row as u32).collect();
        let touched: Vec<BatchKey> = batches_of(&rows.take(&moved)).into_iter().map(|(key, _)| key).collect();
        if let Some(rows) = resolver.repointed(table, &pending.read(&touched, &stored_headings(table))?, tally)? {
            let marked = |(key, range): (BatchKey, _)| (pending.marks(&key).cloned().unwrap_or_default(), key, range);
            let batches: Vec<_> = batches_of(&rows).into_iter().map(marked).collect();
            let row_by_row = |marks: Marks| Marks { arrival: Arrival::RowByRow, ..marks };
            pending.put(rows, batches.into_iter().map(|(marks, key, range)| (key, range, row_by_row(marks))));
            pending.flush(changes, false)?;
        }
    }
    Ok(())
}

/// Wherever either table has changed: each source's `details` become its `totals`, unless any source sent those.
pub(super) fn roll_up(
    details: &mut Pending,
    totals: &mut Pending,
    tally: &mut Tally,
    changes: &mut Changes,
) -> Result<()> {
    let Some(dates) = DateRange::spanning(details.drafted().chain(totals.drafted()).map(|key| key.date)) else {
        return Ok(());
    };
    details.look_at(dates)?;
    totals.look_at(dates)?;
    if details.keys().next().is_none() {
        return Ok(());
    }
    let is_rolled_up =
        |totals: &Pending, key: &BatchKey| totals.marks(key).is_some_and(|marks| marks.arrival == Arrival::RolledUp);
    let mut wanted = BTreeSet::new();
    for changed in details.drafted().chain(totals.drafted()).cloned().collect::<BTreeSet<_>>() {
        let (rolled_up, sent): (BTreeSet<_>, BTreeSet<_>) =
            totals.beside(&changed).into_iter().partition(|key| is_rolled_up(totals, key));
        let sources = if sent.is_empty() { details.beside(&changed) } else { BTreeSet::new() };
        rolled_up.difference(&sources).for_each(|key| totals.set(key.clone(), None));
        wanted.extend(sources);
    }
    for day in Vec::from_iter(wanted).chunk_by(|a, b| a.date == b.date) {
        let rows =
            collapse::roll_up([details.table, totals.table], &details.read(day, &stored_headings(details.table))?);
        let old = totals.read(day, &stored_headings(totals.table))?;
        let differing = differing_batches(totals, &old, &rows);
        let ranges: std::collections::BTreeMap<_, _> = batches_of(&rows).into_iter().collect();
        let marks = |key: &BatchKey| Marks {
            arrival: Arrival::RolledUp,
            by_identifier: false,
            ..details.marks(key).cloned().unwrap_or_default()
        };
        let changed = day.iter().filter(|key| differing.contains(key) || totals.marks(key) != Some(&marks(key)));
        let changed: Vec<_> =
            changed.map(|key| (key.clone(), ranges.get(key).cloned().unwrap_or_default(), marks(key))).collect();
        tally.report.rolled_up += changed.len();
        totals.put(rows, changed);
        totals.flush(changes, false)?;
    }
    Ok(())
}

fn differing_batches(totals: &Pending, old: &Rows, new: &Rows) -> BTreeSet<BatchKey> {
    let outcomes = merge(totals.table, old, new, Unmatched::Go(&|_| true)).outcomes;
    let changes = || outcomes.iter().filter(|outcome| outcome.is_change());
    let batches = |rows: &Rows, mut picks: Vec<u32>| {
        picks.retain(|&row| row != ruleoff_column::NO_ROW);
        let mut rows = rows.clone();
        rows.retain(|heading| [ENTITY_ID, EFFECTIVE_DATE, SOURCE].contains(&heading.name.as_str()));
        batches_of(&rows.take(&picks)).into_iter().map(|(key, _)| key)
    };
    batches(old, changes().map(|outcome| outcome.old).collect())
        .chain(batches(new, changes().map(|outcome| outcome.new).collect()))
        .collect()
}
