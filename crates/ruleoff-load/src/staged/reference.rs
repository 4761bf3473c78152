//! Loads reference tables. All files' rows wait, and are then applied in stages, each to the result of the one before:
//!
//! ```text
//! a.csv upsert, b.csv upsert    one stage, in which a key must not come twice
//! c.csv batch                   the next, which may replace what those sent
//! ```

use ruleoff_column::{Column, Heading, Rows};
use ruleoff_schema::{DateRange, Duplicates, EFFECTIVE_DATE, END_DATE, Mode, Table, Type};
use ruleoff_store::{Changes, Effect, REMOVED, STATED, Snapshot, Stated};

use super::journal::{Journal, RowsAndLines};
use crate::delivery::spool::Spool;
use crate::error::Result;
use crate::merge::collapse::collapse;
use crate::merge::periods::{history_columns, overlaps};
use crate::merge::{Fate, Merged, Outcome, Unmatched, lists, merge, periods};
use crate::report::{Tally, at_row};
use crate::rows::{GROUP, LINE, among, stored_headings};

/// The place in `stages` of a row that waits. A null is the first.
const STAGE: &str = "_stage";

/// A batch may replace an earlier file's, so each is a stage. Upserts on end are one, since a key must not come twice.
struct Stage {
    mode: Mode,
    duplicates: Duplicates,
    /// Its rows have not all been compared with each other yet.
    may_have_a_key_twice: bool,
}

/// The lines of a stage that were accepted.
struct Accepted {
    stage: u32,
    effect: Effect,
    lines: Rows,
    /// Whether rows that are made of just one of them tell all about it.
    is_as_sent: bool,
}

/// All of one load's rows for a table. They wait until the last file is read.
pub(crate) struct ReferenceLoad<'a> {
    snapshot: &'a Snapshot,
    table: &'a Table,
    stages: Vec<Stage>,
    /// Rows that expire, such as prices, are parted by date, so that a build can read just the segments in its reach.
    rows: Spool<'a>,
    has_ends: bool,
    /// The whole table that the rows are applied to, where that is not the stored one.
    start: Option<Rows>,
    /// Let a complete list end more than half of the keys.
    force: bool,
}

impl<'a> ReferenceLoad<'a> {
    pub fn new(snapshot: &'a Snapshot, table: &'a Table, force: bool) -> ReferenceLoad<'a> {
        let rows = Spool::new(table, Mode::Upsert);
        ReferenceLoad { snapshot, table, stages: Vec::new(), rows, has_ends: false, start: None, force }
    }

    pub(crate) fn start_from(&mut self, rows: Rows) {
        self.start = Some(rows);
    }

    /// Comes before each file's rows. With `stands_apart`, they are applied after those before them, even as upserts.
    pub(crate) fn begin(&mut self, mode: Mode, duplicates: Duplicates, stands_apart: bool) {
        match self.stages.last_mut().filter(|last| last.mode == Mode::Upsert && mode == Mode::Upsert && !stands_apart) {
            Some(last) => {
                last.may_have_a_key_twice = true;
                last.duplicates = if last.duplicates == duplicates { duplicates } else { Duplicates::Error };
            }
            None => self.stages.push(Stage { mode, duplicates, may_have_a_key_twice: false }),
        }
    }

    pub(crate) fn add(&mut self, rows: Rows) -> Result<()> {
        self.has_ends |= rows.get(END_DATE).is_some_and(|ends| ends.null_count() < ends.len());
        let stage = Column::whole(vec![self.stages.len() as i64 - 1; rows.len()]);
        Ok(self.rows.add(self.snapshot.store(), rows.with(Heading::new(STAGE, Type::Integer), stage))?)
    }

    /// In place of [`ReferenceLoad::add`], for all rows of the first stage.
    pub(crate) fn adopt(&mut self, rows: Spool<'a>) {
        (self.has_ends, self.rows) = (rows.has_column(END_DATE), rows);
        self.stages.iter_mut().for_each(|stage| stage.may_have_a_key_twice = true);
    }

    /// The whole table as the rows so far would leave it.
    pub(crate) fn preview(&mut self) -> Result<Rows> {
        self.applied_to(&all_stored(self.snapshot, self.table, DateRange::ALL)?, &mut Tally::default())
    }

    pub(crate) fn applied_to(&mut self, stored: &Rows, tally: &mut Tally) -> Result<Rows> {
        let sent = self.rows.whole(self.snapshot.store())?;
        Ok(self.run(stored, self.start.as_ref().unwrap_or(stored), &sent, tally)?.0.rows)
    }

    #[tracing::instrument(level = "debug", skip_all, name = "write_reference", fields(table = %self.table.name))]
    pub(crate) fn finish(mut self, tally: &mut Tally, changes: &mut Changes) -> Result<()> {
        let (snapshot, table) = (self.snapshot, self.table);
        if self.start.is_some() || self.stages.iter().any(|stage| stage.mode == Mode::Full) {
            let (stored, sent) = (all_stored(snapshot, table, DateRange::ALL)?, self.rows.whole(snapshot.store())?);
            return self.store(&stored, &sent, tally, changes);
        }
        // An upsert without ends concerns only the stored rows that start when its own do.
        let is_local = self.stages.iter().all(|stage| stage.mode == Mode::Upsert) && !table.exclusive && !self.has_ends;
        let mut rows = self.rows.take();
        if !is_local && rows.is_by_date() {
            let mut by_date = std::mem::replace(&mut rows, Spool::by_key(table));
            by_date.each_part(snapshot.store(), |part| rows.add(snapshot.store(), part))?;
        }
        // No part bears on another, so each is stored by the thread that reads it.
        let store = |sent: Rows| -> Result<(Tally, Changes)> {
            let (mut tally, mut changes) = Default::default();
            if !sent.is_empty() {
                let starts = sent.column(EFFECTIVE_DATE)?;
                let starts =
                    DateRange::spanning((0..sent.len()).filter_map(|row| starts.date(row))).filter(|_| is_local);
                let stored = stored_rows(snapshot, table, &sent, starts.unwrap_or(DateRange::ALL))?;
                self.store(&stored, &sent, &mut tally, &mut changes)?;
            }
            Ok((tally, changes))
        };
        rows.each_prepared(snapshot.store(), &store, &mut |stored, _| {
            let (own, mut written): (Tally, Changes) = stored?;
            tally.report.rows += own.report.rows;
            tally.report.dates.extend(own.report.dates);
            tally.rejects.extend(own.rejects);
            changes.files.append(&mut written.files);
            written
                .segments
                .into_iter()
                .for_each(|(table, segments)| changes.segments.entry(table).or_default().extend(segments));
            written
                .sendings
                .into_iter()
                .for_each(|(table, sendings)| changes.sendings.entry(table).or_default().extend(sendings));
            Ok(())
        })
    }

    /// Stores what `sent` changes, and its lines.
    fn store(&self, stored: &Rows, sent: &Rows, tally: &mut Tally, changes: &mut Changes) -> Result<()> {
        let (table, mut journal) = (self.table, Journal::new(self.table, self.snapshot.store()));
        let (merged, accepted) = self.run(stored, self.start.as_ref().unwrap_or(stored), sent, tally)?;
        let first_segment = changes.segments.get(&table.name).map_or(0, Vec::len);
        write_changes(self.snapshot, table, stored, &merged, changes)?;
        // Where each line simply became a new row, the journal points to those rows and writes nothing twice.
        let is_all_new = self.start.is_none()
            && merged.outcomes.iter().all(|outcome| matches!(outcome.fate, Fate::Inserted | Fate::Left));
        match (&accepted[..], changes.segments.get(&table.name)) {
            ([only], Some(segments)) if only.is_as_sent && is_all_new => {
                let ranges = segments[first_segment..].iter().map(|segment| segment.rows.clone()).collect();
                journal.add_stored(only.stage, &only.lines, ranges, changes);
            }
            _ => {
                accepted.into_iter().for_each(|part| journal.add_part(part.stage, part.effect, Vec::new(), part.lines))
            }
        }
        journal.flush(changes, true)
    }

    /// Applies each stage in turn to `start`, and gives the result as a merge with `stored`.
    fn run(&self, stored: &Rows, start: &Rows, sent: &Rows, tally: &mut Tally) -> Result<(Merged, Vec<Accepted>)> {
        let (table, stages) = (self.table, sent.column_or_nulls(&Heading::new(STAGE, Type::Integer)));
        let (mut last, mut all_accepted): (Option<Merged>, _) = (None, Vec::new());
        // The table as lists have left it since `last`.
        let mut listed: Option<lists::Lists> = None;
        let mut by_stage = vec![Vec::new(); self.stages.len()];
        if self.stages.len() > 1 {
            (0..sent.len()).for_each(|row| by_stage[stages.integer(row).unwrap_or(0) as usize].push(row as u32));
        }
        for ((index, stage), own) in (0..).zip(&self.stages).zip(by_stage) {
            let sent = RowsAndLines::unpacked(if self.stages.len() == 1 { sent.clone() } else { sent.take(&own) });
            let mut rows = sent.rows.clone();
            if rows.is_empty() {
                continue;
            }
            if stage.may_have_a_key_twice && rows.get(GROUP).is_none() {
                let collapsed = collapse(table, &rows, stage.duplicates);
                tally.reject(collapsed.clashes.into_iter().map(|(_, reject)| reject));
                rows = collapsed.rows;
            }
            if stage.mode == Mode::Full && !table.exclusive {
                let lists = listed.get_or_insert_with(|| {
                    lists::Lists::new(table, last.as_ref().map_or(start, |merged| &merged.rows))
                });
                let lines = lists
                    .apply(rows.clone(), self.force, tally)?
                    .map(|mark| Rows::concat(&[sent.lines_of(table, &rows), mark]));
                all_accepted.push(Accepted {
                    stage: index,
                    effect: Effect::Full,
                    lines: lines.unwrap_or_default(),
                    is_as_sent: false,
                });
                continue;
            }
            let after_lists = listed.take().map(lists::Lists::into_rows);
            let current = after_lists.as_ref().or(last.as_ref().map(|merged| &merged.rows)).unwrap_or(start);
            let effect = if stage.mode == Mode::Batch { Effect::Batch } else { Effect::Upsert };
            let (merged, accepted) = match table.exclusive {
                true => periods::apply(table, current, &rows, stage.mode, tally),
                false => apply_stage(table, current, rows, stage.mode, tally),
            };
            let lines = sent.lines_of(table, &accepted);
            // A stored row does not say whether its end was stated.
            let is_plain = effect == Effect::Upsert && !table.exclusive && !Stated::new(&lines, END_DATE).by_any();
            let is_as_sent = is_plain
                && sent.is_as_sent()
                && lines.len() == merged.outcomes.iter().filter(|outcome| outcome.is_change()).count();
            all_accepted.push(Accepted { stage: index, effect, lines, is_as_sent });
            last = Some(merged);
        }
        let merged = match last {
            _ if listed.is_some() => {
                merge(table, stored, &listed.map(lists::Lists::into_rows).unwrap_or_default(), Unmatched::Go(&|_| true))
            }
            Some(only) if all_accepted.len() == 1 && std::ptr::eq(stored, start) => only,
            last => merge(table, stored, last.as_ref().map_or(start, |merged| &merged.rows), Unmatched::Go(&|_| true)),
        };
        Ok((merged, all_accepted))
    }
}

/// The stored rows of every key that start in `starts`.
pub fn all_stored(snapshot: &Snapshot, table: &Table, starts: DateRange) -> Result<Rows> {
    Ok(snapshot.reference_rows(table, &stored_headings(table), starts, None::<fn(&Rows) -> _>)?)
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
    among(rows, others, &history_columns(table))
}

/// Merges `new` into `old`, leaving out the rows, or in batch mode the keys, whose ends would overlap. Also gives
/// the rows that were accepted.
fn apply_stage(table: &Table, old: &Rows, mut new: Rows, mode: Mode, tally: &mut Tally) -> (Merged, Rows) {
    loop {
        let replaced = if mode == Mode::Batch { same_batch(table, old, &new) } else { Vec::new() };
        let goes = |row: usize| replaced[row];
        let mut merged =
            merge(table, old, &new, if mode == Mode::Batch { Unmatched::Go(&goes) } else { Unmatched::Stay });
        let mut refused = overlaps(table, &merged);
        if refused.is_empty() {
            let accepted = if merged.rejects.is_empty() { new.clone() } else { merged.accepted(&new) };
            tally.reject(std::mem::take(&mut merged.rejects));
            merged.outcomes.iter().for_each(|outcome| outcome.count(&mut tally.report.rows));
            tally.note_dates(&new);
            return (merged, accepted);
        }
        let mut is_refused = vec![false; new.len()];
        refused.iter().for_each(|&(row, _)| is_refused[row as usize] = true);
        if mode == Mode::Batch {
            is_refused = same_batch(table, &new, &new.take(&refused.iter().map(|&(row, _)| row).collect::<Vec<_>>()));
            refused.iter_mut().for_each(|(row, reject)| {
                reject.rejected = format!("the batch of {}", new.describe(*row as usize, history_columns(table)))
            });
            refused.dedup_by(|a, b| a.1.rejected == b.1.rejected);
        }
        let kept: Vec<u32> = (0..new.len() as u32).filter(|&row| !is_refused[row as usize]).collect();
        if let Some(with_them) = (new.len() - kept.len()).checked_sub(refused.len()) {
            refused[0].1.rows += with_them;
        }
        tally.reject(refused.into_iter().map(|(row, reject)| at_row(reject, &new, row as usize)));
        new = new.take(&kept);
    }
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
        rows = rows.take(&written.iter().map(|outcome: &&Outcome| outcome.merged).collect::<Vec<_>>());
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
