//! Keeps one rule: the stored rows are those that the same files would give if they were all loaded today.
//!
//! Four things can break it: a change to `identifiers`, one to the master that rows are signed by, an undo, and an edit of
//! the project. Each finds the scope of rows that it may bear on. Those rows are then [made again](super::replay) of
//! [their lines](super::history), and what differs is stored, in the same commit.
//!
//! ```text
//! lines                                 CUSIP 123 is BOND1              CUSIP 123 is BOND2
//! BOND1      multiplier 0.01            BOND1  0.01, AA                 BOND1  0.01
//! CUSIP 123  rating AA                                                  BOND2  AA
//! ```

use std::collections::{BTreeMap, BTreeSet};

use ruleoff_column::{Heading, NO_ROW, Rows};
use ruleoff_schema::{CommitId, DateRange, Kind, Table, Type};
use ruleoff_store::{Arrival, Batch, BatchKey, Effect, Marks};

use super::history::{Causes, History, Step, batches_in, in_scope, rows_of_batches, scope_columns, scope_of};
use super::replay::{Fault, Replay, Replayed};
use super::rules::UNRESOLVED;
use super::{Applier, Fate, Merged, Unmatched, all_stored, among, at_row, merge, periods, stored_headings, where_true};
use crate::map::identifier_column;
use crate::report::Reject;
use crate::{LoadError, Result};

/// Snapshots are made again about this many rows at a time.
const PART_ROWS: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Change {
    Identifiers,
    Master,
    Undo(CommitId),
    Edit,
}

impl Change {
    fn refusal(self, table: &Table, fault: Fault) -> LoadError {
        let change = match self {
            Change::Identifiers => "this change to identifiers".into(),
            Change::Master => "this change to the master".into(),
            Change::Undo(commit) => format!("the undo of commit {commit}"),
            Change::Edit => "following today's source rules and table files".into(),
        };
        let message = match fault {
            Fault::Clash(clash) => format!("{change} would make one row of two in {}: {}", table.name, clash.message),
            Fault::Rejected(reject) => {
                format!("{change} would leave {} with a row that a load rejects: {reject}", table.name)
            }
            Fault::Failed(error) => return error,
        };
        let other = if self == Change::Edit { "take the edit back" } else { "undo their load" };
        LoadError::Refused {
            message,
            hint: format!("first load those rows as they should be, with --mode batch, or {other}"),
        }
    }
}

impl<'a> Applier<'a> {
    pub(super) fn causes(&mut self) -> Result<std::rc::Rc<Causes>> {
        let causes = match self.causes.take() {
            Some(known) => known,
            None => Causes::read(self.snapshot, self.undoing)?.into(),
        };
        Ok(self.causes.insert(causes).clone())
    }

    /// Hands `read` a table's lines, with those that this commit has applied so far.
    pub(super) fn with_history<T>(
        &mut self,
        table: &'a Table,
        read: impl FnOnce(&Self, History) -> Result<T>,
    ) -> Result<T> {
        if let Some(load) = self.dated.get_mut(table.name.as_str()) {
            load.journal.flush(&mut self.changes, true)?;
        }
        let causes = self.causes()?;
        let own = self.changes.sendings.get(&table.name).map_or(&[][..], Vec::as_slice);
        read(self, History { snapshot: self.snapshot, table, causes: &causes, own })
    }

    /// Makes the rows of some scopes again.
    pub(super) fn rework(&mut self, table: &'a Table, scopes: Vec<Rows>, change: Change) -> Result<()> {
        let scope = scope_of(table, &Rows::joined(scopes));
        if scope.is_empty() {
            return Ok(());
        }
        self.changes.tables_read.push(table.name.clone());
        match table.kind {
            Kind::Reference => self.rework_reference(table, &scope, change),
            Kind::Event => self.rework_events(table, &scope, change),
            Kind::Snapshot => {
                let (mut keys, load) = (batches_in(&scope), self.dated(table));
                keys.retain(|key| !load.journal.own_records.contains(key));
                DateRange::spanning(keys.iter().map(|key| key.date))
                    .map_or(Ok(()), |dates| load.pending.look_at(dates))?;
                let (mut parts, mut filled) = (Vec::<Vec<BatchKey>>::new(), PART_ROWS);
                for key in keys {
                    if filled >= PART_ROWS {
                        parts.push(Vec::new());
                        filled = 0;
                    }
                    filled += load.pending.stored_ranges(&key).iter().map(|range| range.len as usize).sum::<usize>();
                    parts.last_mut().into_iter().for_each(|part| part.push(key.clone()));
                }
                parts.iter().try_for_each(|keys| self.rework_snapshots(table, keys, change))
            }
        }
    }

    /// The rows of a scope as they are to be, and the steps that made them. `stored` has the scope's rows today.
    fn replayed(&mut self, table: &'a Table, scope: &Rows, stored: &Rows, change: Change) -> Result<(Rows, Vec<Step>)> {
        let checks_demands = matches!(change, Change::Identifiers | Change::Edit) || self.has_new_identifiers();
        self.with_history(table, |own, history| {
            let steps = history.steps(scope, &own.rules)?;
            let replayed = Replay { table, rules: &own.rules, checks_demands }.run(&steps);
            let replayed = replayed.map_err(|fault| change.refusal(table, fault))?;
            match own.newly_unresolved(table, &replayed, stored)? {
                Some(reject) => Err(LoadError::Refused {
                    hint: format!("{}; or first load that row by its security_id, with --mode batch", reject.hint),
                    message: change.refusal(table, Fault::Rejected(reject.into())).to_string(),
                }),
                None => Ok((replayed.rows, steps)),
            }
        })
    }

    /// A row that would rest on identifiers which name no security. One that already did may stay.
    fn newly_unresolved(&self, table: &Table, replayed: &Replayed, stored: &Rows) -> Result<Option<Reject>> {
        let is_in_key = table.security_columns().iter().any(|(name, _)| table.is_key(name));
        let all = if is_in_key && table.kind != Kind::Event { &replayed.lines } else { &replayed.rows };
        let all = self.rules.resolved(table, all.clone())?;
        let mut rows = all.take(&all.column_or_nulls(&Heading::new(UNRESOLVED, Type::Boolean)).true_rows());
        if rows.is_empty() {
            return Ok(None);
        }
        let names: Vec<&str> = table
            .identity()
            .into_iter()
            .filter(|&name| table.sequence.first().is_none_or(|counter| counter != name))
            .collect();
        let was_unresolved =
            self.former.resolved(table, rows.clone())?.column_or_nulls(&Heading::new(UNRESOLVED, Type::Boolean));
        let (stands, stood) = (among(&rows, &replayed.rows, &names), among(&rows, stored, &names));
        let rejects = self.rules.resolver()?.resolve(table, &mut rows);
        let is_new = |&(row, _): &(usize, Reject)| !was_unresolved.is_true(row) || stands[row] && !stood[row];
        Ok(rejects.into_iter().find(is_new).map(|(row, reject)| at_row(reject, &rows, row)))
    }

    /// `merged` sets the rows as they are to be against the stored ones.
    fn count(&mut self, table: &'a Table, merged: &Merged, change: Change) {
        let report = &mut self.tally(table).report;
        let changes = || merged.outcomes.iter().filter(|outcome| outcome.is_change());
        match change {
            Change::Undo(_) | Change::Edit => changes().for_each(|outcome| outcome.count(&mut report.rows)),
            Change::Master => report.signed += changes().filter(|outcome| outcome.fate != Fate::Removed).count(),
            Change::Identifiers => {
                let kept = table
                    .security_columns()
                    .into_iter()
                    .filter_map(|(name, _)| merged.rows.get(&identifier_column(name)));
                let kept: Vec<_> = kept.collect();
                let moved = changes().filter(|outcome| {
                    outcome.merged != NO_ROW && kept.iter().any(|kept| !kept.is_null(outcome.merged as usize))
                });
                report.repointed += moved.count().max(changes().take(1).count());
            }
        }
    }

    fn rework_reference(&mut self, table: &'a Table, scope: &Rows, change: Change) -> Result<()> {
        let all = all_stored(self.snapshot, table, DateRange::ALL)?;
        let is_in = in_scope(table, &all, scope);
        let stored = where_true(&all, is_in.iter().copied());
        if table.exclusive && !matches!(change, Change::Undo(_)) {
            // A load may replace or cut short a period by its own word, but a correction must not do so in passing.
            let moved = self.rules.resolved(table, stored.clone())?;
            if let Some(overlap) = periods::overlap(table, &moved, |takes_over| !takes_over) {
                return Err(change.refusal(table, Fault::Rejected(overlap.into())));
            }
        }
        let (rows, _) = self.replayed(table, scope, &stored, change)?;
        let merged = merge(table, &all, &rows, Unmatched::Go(&|row| is_in[row]));
        self.count(table, &merged, change);
        self.reference(table).start_from(merged.rows);
        Ok(())
    }

    fn rework_events(&mut self, table: &'a Table, scope: &Rows, change: Change) -> Result<()> {
        let (load, headings) = (self.dated(table), stored_headings(table));
        let mut batches = load.batches_with(scope, &scope_columns(table), &BTreeSet::new())?;
        let stored = load.pending.read(&batches, &headings)?;
        let (rows, _) = self.replayed(table, scope, &stored, change)?;
        batches.extend(batches_in(&rows));
        let old = self.dated(table).pending.read(&batches, &headings)?;
        let is_in = in_scope(table, &old, scope);
        let merged = merge(table, &old, &rows, Unmatched::Go(&|row| is_in[row]));
        self.count(table, &merged, change);
        self.dated(table).pending.put_merged(&old, &merged, Arrival::RowByRow);
        Ok(())
    }

    fn rework_snapshots(&mut self, table: &'a Table, keys: &[BatchKey], change: Change) -> Result<()> {
        // What was rolled up follows from other rows.
        let is_sent = |marks: Option<&Marks>| marks.is_some_and(|marks| marks.arrival != Arrival::RolledUp);
        let pending = &self.dated(table).pending;
        let old = pending.read(keys.iter().filter(|key| is_sent(pending.marks(key))), &stored_headings(table))?;
        let stored = match change {
            Change::Undo(_) => pending.read_stored(keys.iter().filter(|key| is_sent(pending.stored_marks(key))))?,
            _ => old.clone(),
        };
        let (rows, steps) = self.replayed(table, &rows_of_batches(keys), &stored, change)?;
        self.count(table, &merge(table, &stored, &rows, Unmatched::Go(&|_| true)), change);

        let mut last: BTreeMap<&BatchKey, Vec<&Step>> = BTreeMap::new();
        steps.iter().for_each(|step| step.batches.iter().for_each(|key| last.entry(key).or_default().push(step)));
        let (pending, filled) = (&mut self.dated(table).pending, BTreeSet::from_iter(batches_in(&rows)));
        let was_empty: Vec<bool> = keys.iter().map(|key| pending.is_emptied(key)).collect();
        for key in keys {
            let effect = last.get(key).and_then(|steps| steps.last()).map(|step| step.effect);
            if (filled.contains(key) || matches!(effect, Some(Effect::Batch | Effect::Upsert | Effect::Add)))
                && !is_sent(pending.marks(key))
            {
                let marks = Marks { arrival: Arrival::RowByRow, ..Marks::default() };
                pending.set(key.clone(), Some(Batch { commit: CommitId::PENDING, rows: Vec::new(), marks }));
            }
        }
        pending.put_merged(&old, &merge(table, &old, &rows, Unmatched::Go(&|_| true)), Arrival::RowByRow);
        for (key, was_empty) in keys.iter().zip(was_empty) {
            let steps = last.get(key).map_or(&[][..], Vec::as_slice);
            // An empty batch says that nothing is held, so none may be left that no one sent.
            let is_unsent = match steps.last().map(|step| step.effect) {
                None | Some(Effect::Clear) => is_sent(pending.marks(key)),
                Some(Effect::Restore) => pending.is_emptied(key) && !was_empty,
                _ => false,
            };
            let is_sent_since =
                |undone| steps.first().is_some_and(|step| step.effect == Effect::Batch && step.commit > undone);
            if is_unsent {
                pending.set(key.clone(), None);
            } else if matches!(change, Change::Undo(undone) if is_sent_since(undone)) && pending.is_drafted(key) {
                let gaps = pending.stored_marks(key).map(|marks| marks.gaps.clone()).unwrap_or_default();
                pending.remark(key, |marks| marks.gaps = gaps);
            }
        }
        if matches!(change, Change::Undo(undone) if undone <= self.causes()?.beginning) {
            self.dated(table).mark_bad_rows(&rows);
        }
        match self.dated.get_mut(table.name.as_str()) {
            Some(load) => load.pending.flush(&mut self.changes, false),
            None => Ok(()),
        }
    }
}
