//! Loads reference tables.

use ruleoff_column::{Column, Heading, NO_ROW, Rows};
use ruleoff_schema::{Date, DateRange, Duplicates, EFFECTIVE_DATE, END_DATE, Mode, Table, Type};
use ruleoff_store::{Changes, FILE, REMOVED, STATED, Snapshot};

use super::collapse::collapse;
use super::{Fate, Merged, Tally, Unmatched, at_row, merge, stored_headings};
use crate::Result;
use crate::map::{Delivery, LINE};
use crate::report::Reject;

/// All of one load's deliveries for a table, in the order of their files.
pub(super) fn apply(
    snapshot: &Snapshot,
    deliveries: Vec<Delivery>,
    tally: &mut Tally,
    changes: &mut Changes,
) -> Result<()> {
    let Some(table) = deliveries.first().map(|delivery| delivery.table) else { return Ok(()) };
    let sent = Rows::concat(&deliveries.iter().map(|delivery| delivery.rows.clone()).collect::<Vec<_>>());
    // An upsert without ends concerns only the stored rows that start when its own do.
    let is_local = deliveries.iter().all(|delivery| delivery.mode == Mode::Upsert)
        && sent.get(END_DATE).is_none_or(|ends| ends.null_count() == ends.len());
    let starts = sent.column(&Heading::new(EFFECTIVE_DATE, Type::Date));
    let starts = DateRange::spanning((0..sent.len()).filter_map(|row| starts.date(row))).filter(|_| is_local);
    let stored = stored_rows(snapshot, table, &sent, starts.unwrap_or(DateRange::ALL))?;
    drop(sent);

    let mut results: Vec<Merged> = Vec::new();
    // A batch may replace an earlier file's. Upserts go together, since one key must not come twice.
    for stage in deliveries.chunk_by(|a, b| a.mode == Mode::Upsert && b.mode == Mode::Upsert) {
        let rows = match stage {
            [only] => only.rows.clone(),
            _ => {
                let collapsed = collapse(
                    table,
                    &Rows::concat(&stage.iter().map(|delivery| delivery.rows.clone()).collect::<Vec<_>>()),
                    Duplicates::Error,
                );
                tally.reject_rows(collapsed.clashes.into_iter().map(|(_, reject)| reject));
                collapsed.rows
            }
        };
        let merged =
            apply_stage(table, results.last().map_or(&stored, |merged| &merged.rows), rows, stage[0].mode, tally);
        merged.outcomes.iter().for_each(|outcome| outcome.count(&mut tally.report.rows));
        results.push(merged);
    }
    let Some(mut result) = results.pop() else { return Ok(()) };
    if !results.is_empty() {
        result = merge(table, &stored, &result.rows, Unmatched::Go(&|_| true));
    }
    write_changes(snapshot, table, &stored, &result, changes)
}

/// The stored rows that have the key and source of one of `sent`, and start in `starts`.
pub(crate) fn stored_rows(snapshot: &Snapshot, table: &Table, sent: &Rows, starts: DateRange) -> Result<Rows> {
    let keep = |stored: &Rows| -> Vec<u32> {
        let shared = same_batch(table, stored, sent);
        (0..stored.len() as u32).filter(|&row| shared[row as usize]).collect()
    };
    Ok(snapshot.reference_rows(table, &stored_headings(table), starts, Some(keep))?)
}

/// For each of `rows`, whether one of `others` has its key and source.
fn same_batch(table: &Table, rows: &Rows, others: &Rows) -> Vec<bool> {
    if rows.is_empty() {
        return Vec::new();
    }
    let columns = Delivery::batch_columns(table);
    let mut parts = [rows.clone(), others.clone()];
    parts.iter_mut().for_each(|part| part.retain(|heading| columns.contains(&heading.name.as_str())));
    let groups = Rows::concat(&parts).sort_keys(&columns).groups();
    let (ours, theirs) = groups.ids.split_at(rows.len());
    let mut is_theirs = vec![false; groups.count()];
    theirs.iter().for_each(|&group| is_theirs[group as usize] = true);
    ours.iter().map(|&group| is_theirs[group as usize]).collect()
}

/// Merges `new` into `old`, leaving out the rows, or in batch mode the keys, whose ends would overlap.
fn apply_stage(table: &Table, old: &Rows, mut new: Rows, mode: Mode, tally: &mut Tally) -> Merged {
    loop {
        let replaced = if mode == Mode::Batch { same_batch(table, old, &new) } else { Vec::new() };
        let goes = |row: usize| replaced[row];
        let mut merged =
            merge(table, old, &new, if mode == Mode::Batch { Unmatched::Go(&goes) } else { Unmatched::Stay });
        let mut refused = overlaps(table, &merged);
        if refused.is_empty() {
            tally.reject_rows(std::mem::take(&mut merged.rejects));
            tally.note_dates(&new);
            return merged;
        }
        let mut is_refused = vec![false; new.len()];
        refused.iter().for_each(|&(row, _)| is_refused[row as usize] = true);
        if mode == Mode::Batch {
            is_refused = same_batch(table, &new, &new.take(&refused.iter().map(|&(row, _)| row).collect::<Vec<_>>()));
            refused.iter_mut().for_each(|(row, reject)| {
                reject.rejected = format!("the batch of {}", Delivery::batch_of(table, &new, *row as usize))
            });
            refused.dedup_by(|a, b| a.1.rejected == b.1.rejected);
        }
        let kept: Vec<u32> = (0..new.len() as u32).filter(|&row| !is_refused[row as usize]).collect();
        tally.report.rows.rejected += new.len() - kept.len();
        tally.rejects.extend(refused.into_iter().map(|(row, reject)| at_row(reject, &new, row as usize)));
        new = new.take(&kept);
    }
}

/// The new rows whose stated end overlaps another row with a stated end, of one key and source.
pub(crate) fn overlaps(table: &Table, merged: &Merged) -> Vec<(u32, Reject)> {
    let rows = &merged.rows;
    let (Some(starts), Some(ends)) =
        (rows.get(EFFECTIVE_DATE), rows.get(END_DATE).filter(|ends| ends.null_count() < ends.len()))
    else {
        return Vec::new();
    };
    let story = rows.sort_keys(Delivery::batch_columns(table));
    let ended = merged.outcomes.iter().filter(|outcome| outcome.merged != NO_ROW).filter_map(|outcome| {
        let row = outcome.merged as usize;
        Some((outcome, row, DateRange { first: starts.date(row).unwrap_or(Date::ALWAYS), last: ends.date(row)? }))
    });
    let (mut refused, mut open) = (std::collections::BTreeMap::new(), Vec::new());
    for this in ended {
        open.retain(|&(_, row, span): &(_, usize, DateRange)| {
            story.keys()[row] == story.keys()[this.1] && span.last >= this.2.first
        });
        // A few are enough to refuse each row, and keep a file of nothing but overlaps from taking quadratic time.
        for (&one, &other) in open
            .iter()
            .rev()
            .take(8)
            .flat_map(|earlier| [(&this, earlier), (earlier, &this)])
            .filter(|(one, _)| one.0.is_change())
        {
            refused.entry(one.0.new).or_insert_with(|| {
                let place = if other.0.is_change() {
                    format!("on line {} of", rows.shown(other.1, LINE))
                } else {
                    "stored from".into()
                };
                let key = rows.describe(one.1, Delivery::batch_columns(table));
                let message = format!(
                    "the row of {key} for {} overlaps the one for {}, {place} {}",
                    one.2,
                    other.2,
                    rows.shown(other.1, FILE)
                );
                Reject::new(message, "both ends are inclusive; end the earlier row the day before the later one starts")
            });
        }
        open.push(this);
    }
    refused.into_iter().collect()
}

/// Stores what a merge with `old` inserted, updated and removed.
pub(crate) fn write_changes(
    snapshot: &Snapshot,
    table: &Table,
    old: &Rows,
    merged: &Merged,
    changes: &mut Changes,
) -> Result<()> {
    let (removed, written): (Vec<_>, Vec<_>) =
        merged.outcomes.iter().filter(|outcome| outcome.is_change()).partition(|outcome| outcome.fate == Fate::Removed);
    let mut rows = merged.rows.clone();
    rows.retain(|heading| heading.name != LINE);
    if written.len() < rows.len() {
        rows = rows.take(&written.iter().map(|outcome: &&super::merge::Outcome| outcome.merged).collect::<Vec<_>>());
    }
    if !removed.is_empty() {
        let mut gone = old.take(&removed.iter().map(|outcome| outcome.old).collect::<Vec<_>>());
        gone.retain(|heading| table.identity().contains(&heading.name.as_str()));
        gone.set(Heading::new(REMOVED, Type::Boolean), Column::whole(vec![1; gone.len()]));
        gone.set(Heading::new(STATED, Type::Text), Column::of_text("", gone.len()));
        rows = Rows::concat(&[rows, gone]);
    }
    rows.drop_empty_columns();
    Ok(snapshot.store().write_segments(table, &rows, changes)?)
}
