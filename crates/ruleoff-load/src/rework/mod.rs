//! Keeps one rule: the stored rows are those that the same files would give if they were all loaded today.
//!
//! Five things can break it: a change to `identifiers`, one to the master that rows are signed by, a merge, an undo, and an
//! edit of the project. Each finds the scope of rows that it may bear on. Those rows are then [made again](replay) of
//! [their lines](history), and what differs is stored, in the same commit.
//!
//! ```text
//! lines                                 CUSIP 123 is BOND1              CUSIP 123 is BOND2
//! BOND1      multiplier 0.01            BOND1  0.01, AA                 BOND1  0.01
//! CUSIP 123  rating AA                                                  BOND2  AA
//! ```

mod first_lines;
pub(crate) mod history;
mod merges;
mod replay;
mod scopes;

pub(crate) use scopes::rows_naming;

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};

use ruleoff_column::{NO_ROW, Rows};
use ruleoff_schema::{CommitId, DateRange, Kind, Project, Table};
use ruleoff_store::{Arrival, Batch, BatchKey, Effect, Marks, Snapshot};

use self::history::rows_of_securities;
use crate::error::{LoadError, Result};
use crate::merge::{Fate, Merged, Unmatched, merge, periods};
use crate::report::{Reject, at_row};
use crate::rows::identifiers::identifier_column;
use crate::rows::{among, batches_in, stored_headings, where_true};
use crate::staged::Staged;
use crate::staged::merges::names_security;
use crate::staged::reference::all_stored;
use crate::staged::rules::{Rules, UNRESOLVED, get_or_read};
use history::{Causes, History, Step, in_scope, rows_of_batches, scope_columns, scope_of};
use replay::{Fault, Replay, Replayed};
use ruleoff_schema::SECURITY_ID;

/// Snapshots are made again about this many rows at a time.
const PART_ROWS: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Change {
    Identifiers,
    Master,
    Merge,
    Undo(CommitId),
    Edit,
}

impl Change {
    fn refusal(self, table: &Table, fault: Fault) -> LoadError {
        let change = match self {
            Change::Identifiers => "this change to identifiers".into(),
            Change::Master => "this change to the master".into(),
            Change::Merge => "the merge".into(),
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

/// What a commit knows of how the stored rows came about, and so needs to make them again.
pub(crate) struct Rework<'a> {
    snapshot: &'a Snapshot,
    /// What the stored rows were made by.
    former: Rules<'a>,
    /// The commit that is undone, and the tables whose lines that takes back or brings back, each with their dates.
    pub undoing: Option<CommitId>,
    pub undone_tables: BTreeMap<String, DateRange>,
    /// The old and the new security, where the commit merges two, or undoes that or brings it back.
    pub merging: Option<[String; 2]>,
    causes: OnceCell<Causes>,
}

impl<'a> Rework<'a> {
    /// `former` is the project that the stored rows were made under.
    pub fn new(former: &'a Project, snapshot: &'a Snapshot) -> Rework<'a> {
        let (undoing, undone_tables, causes) = Default::default();
        Rework { snapshot, former: Rules::new(former, snapshot), undoing, undone_tables, merging: None, causes }
    }

    /// Leaves out the lines that a commit sent to some tables, and brings back those that it undid.
    pub fn undoing(self, commit: CommitId, tables: BTreeMap<String, DateRange>) -> Rework<'a> {
        Rework { undoing: Some(commit), undone_tables: tables, ..self }
    }

    pub fn merging(self, merging: Option<[String; 2]>) -> Rework<'a> {
        Rework { merging, ..self }
    }

    /// Most loads make no row again, and so never read them.
    fn causes(&self) -> Result<&Causes> {
        get_or_read(&self.causes, || Causes::read(self.snapshot, self.undoing))
    }

    /// Hands `read` a table's lines, with those that this commit has applied so far.
    fn with_history<T>(
        &self,
        staged: &mut Staged<'a>,
        table: &'a Table,
        read: impl FnOnce(&Staged<'a>, History) -> Result<T>,
    ) -> Result<T> {
        if let Some(load) = staged.dated.get_mut(table.name.as_str()) {
            load.journal.flush(&mut staged.changes, true)?;
        }
        let causes = self.causes()?;
        let own = staged.changes.sendings.get(&table.name).map_or(&[][..], Vec::as_slice);
        read(staged, History { snapshot: staged.snapshot, table, causes, own })
    }

    /// Makes the rows of some scopes again.
    fn rework(&self, staged: &mut Staged<'a>, table: &'a Table, scopes: Vec<Rows>, change: Change) -> Result<()> {
        let mut scope = scope_of(table, &Rows::joined(scopes));
        if scope.is_empty() {
            return Ok(());
        }
        // The rows of securities that were merged are made together.
        let merged: Vec<&String> = staged.rules.merges()?.iter().flat_map(|merge| [&merge.old, &merge.new]).collect();
        if table.kind == Kind::Reference
            && table.is_key(SECURITY_ID)
            && merged.iter().any(|id| names_security(table, &scope, id).contains(&true))
        {
            scope = scope_of(table, &Rows::concat(&[scope, rows_of_securities(merged)]));
        }
        staged.rely_on(&table.name);
        let _span = tracing::debug_span!("rework", table = %table.name, ?change, scope = scope.len()).entered();
        match table.kind {
            Kind::Reference => self.rework_reference(staged, table, &scope, change),
            Kind::Event => self.rework_events(staged, table, &scope, change),
            Kind::Snapshot => {
                let (mut keys, load) = (batches_in(&scope)?, staged.dated(table));
                // This very load has just stored those from their lines.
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
                parts.iter().try_for_each(|keys| self.rework_snapshots(staged, table, keys, change))
            }
        }
    }

    /// The rows of a scope as they are to be, and the steps that made them. `stored` has the scope's rows today.
    fn replayed(
        &self,
        staged: &mut Staged<'a>,
        table: &'a Table,
        scope: &Rows,
        stored: &Rows,
        change: Change,
    ) -> Result<(Rows, Vec<Step>)> {
        let checks_demands = matches!(change, Change::Identifiers | Change::Edit) || staged.has_new_identifiers();
        self.with_history(staged, table, |staged, history| {
            let steps = history.steps(scope, &staged.rules)?;
            let replayed =
                Replay { table, rules: &staged.rules, checks_demands }.run_with(staged.rules.merges()?, &steps);
            let replayed = replayed.map_err(|fault| change.refusal(table, fault))?;
            match self.newly_unresolved(staged, table, &replayed, stored)? {
                Some(reject) => Err(LoadError::Refused {
                    hint: format!("{}; or first load that row by its security_id, with --mode batch", reject.hint),
                    message: change.refusal(table, Fault::Rejected(reject.into())).to_string(),
                }),
                None => Ok((replayed.rows, steps)),
            }
        })
    }

    /// A row that would rest on identifiers which name no security. One that already did may stay.
    fn newly_unresolved(
        &self,
        staged: &Staged,
        table: &Table,
        replayed: &Replayed,
        stored: &Rows,
    ) -> Result<Option<Reject>> {
        let is_in_key = table.security_columns().iter().any(|(name, _)| table.is_key(name));
        let all = if is_in_key && table.kind != Kind::Event { &replayed.lines } else { &replayed.rows };
        let all = staged.rules.resolved(table, all.clone())?;
        let mut rows = all.take(&all.column(UNRESOLVED)?.true_rows());
        if rows.is_empty() {
            return Ok(None);
        }
        let names: Vec<&str> = table
            .identity()
            .into_iter()
            .filter(|&name| table.sequence.first().is_none_or(|counter| counter != name))
            .collect();
        let was_unresolved = self.former.resolved(table, rows.clone())?.column(UNRESOLVED)?.clone();
        let (stands, stood) = (among(&rows, &replayed.rows, &names), among(&rows, stored, &names));
        let rejects = staged.rules.resolver()?.resolve(table, &mut rows)?;
        let is_new = |&(row, _): &(usize, Reject)| !was_unresolved.is_true(row) || stands[row] && !stood[row];
        Ok(rejects.into_iter().find(is_new).map(|(row, reject)| at_row(reject, &rows, row)))
    }

    /// `merged` sets the rows as they are to be against the stored ones.
    fn count(&self, staged: &mut Staged<'a>, table: &'a Table, merged: &Merged, change: Change) {
        let report = &mut staged.tally(table).report;
        let changes = || merged.outcomes.iter().filter(|outcome| outcome.is_change());
        match change {
            Change::Undo(_) | Change::Merge | Change::Edit => {
                changes().for_each(|outcome| outcome.count(&mut report.rows))
            }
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

    fn rework_reference(&self, staged: &mut Staged<'a>, table: &'a Table, scope: &Rows, change: Change) -> Result<()> {
        let all = all_stored(staged.snapshot, table, DateRange::ALL)?;
        let is_in = in_scope(table, &all, scope);
        let stored = where_true(&all, is_in.iter().copied());
        if table.exclusive && !matches!(change, Change::Undo(_)) {
            // A load may replace or cut short a period by its own word, but a correction must not do so in passing.
            let moved = staged.rules.resolved(table, stored.clone())?;
            if let Some(overlap) = periods::overlap(table, &moved, |takes_over| !takes_over) {
                return Err(change.refusal(table, Fault::Rejected(overlap.into())));
            }
        }
        let (rows, _) = self.replayed(staged, table, scope, &stored, change)?;
        let merged = merge(table, &all, &rows, Unmatched::Go(&|row| is_in[row]));
        self.count(staged, table, &merged, change);
        staged.reference(table).start_from(merged.rows);
        Ok(())
    }

    fn rework_events(&self, staged: &mut Staged<'a>, table: &'a Table, scope: &Rows, change: Change) -> Result<()> {
        let (load, headings) = (staged.dated(table), stored_headings(table));
        let mut batches = load.batches_with(scope, &scope_columns(table), &BTreeSet::new())?;
        let stored = load.pending.read(&batches, &headings)?;
        let (rows, _) = self.replayed(staged, table, scope, &stored, change)?;
        batches.extend(batches_in(&rows)?);
        let old = staged.dated(table).pending.read(&batches, &headings)?;
        let is_in = in_scope(table, &old, scope);
        let merged = merge(table, &old, &rows, Unmatched::Go(&|row| is_in[row]));
        self.count(staged, table, &merged, change);
        staged.dated(table).pending.put_merged(&old, &merged, Arrival::RowByRow)
    }

    fn rework_snapshots(
        &self,
        staged: &mut Staged<'a>,
        table: &'a Table,
        keys: &[BatchKey],
        change: Change,
    ) -> Result<()> {
        // What was rolled up follows from other rows.
        let is_sent = |marks: Option<&Marks>| marks.is_some_and(|marks| marks.arrival.is_sent());
        let pending = &staged.dated(table).pending;
        let old = pending.read(keys.iter().filter(|key| is_sent(pending.marks(key))), &stored_headings(table))?;
        let stored = match change {
            Change::Undo(_) => pending.read_stored(keys.iter().filter(|key| is_sent(pending.stored_marks(key))))?,
            _ => old.clone(),
        };
        // An undo has already put batches back, so its counts are taken against what is stored, and not against those.
        let (rows, steps) = self.replayed(staged, table, &rows_of_batches(keys), &stored, change)?;
        self.count(staged, table, &merge(table, &stored, &rows, Unmatched::Go(&|_| true)), change);

        let mut last: BTreeMap<&BatchKey, Vec<&Step>> = BTreeMap::new();
        steps.iter().for_each(|step| step.batches.iter().for_each(|key| last.entry(key).or_default().push(step)));
        let (pending, filled) = (&mut staged.dated(table).pending, BTreeSet::from_iter(batches_in(&rows)?));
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
        pending.put_merged(&old, &merge(table, &old, &rows, Unmatched::Go(&|_| true)), Arrival::RowByRow)?;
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
            staged.dated(table).mark_bad_rows(&rows)?;
        }
        match staged.dated.get_mut(table.name.as_str()) {
            Some(load) => load.pending.flush(&mut staged.changes, false),
            None => Ok(()),
        }
    }
}
