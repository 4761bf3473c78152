//! Finds the rows that a change may bear on, and has them [made again](super).

use std::collections::BTreeSet;

use ruleoff_column::{Heading, Rows};
use ruleoff_schema::SECURITY_ID;
use ruleoff_schema::{CommitId, DateRange, Kind, Table, Type};
use ruleoff_store::{BatchKey, Effect, Sending};

use super::history::rows_of_securities;
use super::history::{rows_of_batches, scope_columns, scope_of};
use super::{Change, Rework};
use crate::error::Result;
use crate::rows::identifiers::identifier_column;
use crate::rows::where_true;
use crate::rows::{batches_in, stored_headings};
use crate::staged::Staged;
use crate::staged::journal::is_journaled;
use crate::staged::merges::{names_security, repointed};
use crate::staged::reference::all_stored;
use crate::staged::rules::{UNRESOLVED, quantity_only, spelled_columns};
use crate::values::signs::unsigned_rows;

/// The columns that show whether rows read otherwise now.
fn telling_headings(table: &Table, change: Change) -> Vec<Heading> {
    let mut names: Vec<String> = table.identity().into_iter().chain(scope_columns(table)).map(String::from).collect();
    names.push(ruleoff_schema::EFFECTIVE_DATE.into());
    names.extend(table.security_columns().into_iter().flat_map(|(name, _)| [name.into(), identifier_column(name)]));
    if change != Change::Identifiers {
        let signed = table.columns.iter().filter(|column| column.additive && table.sign.is_some());
        names.extend(spelled_columns(table).chain(signed).map(|column| column.name.clone()));
        names.push(ruleoff_store::FILE.into());
    }
    stored_headings(table).into_iter().filter(|heading| names.contains(&heading.name)).collect()
}

/// The scope of the rows that differ between two readings, by either.
fn differing(table: &Table, old: &Rows, new: &Rows) -> Rows {
    let differences =
        new.iter().flat_map(|(heading, values)| values.differences(heading.ty, &old.column_or_nulls(heading)));
    let rows: Vec<u32> = differences.map(|row| row as u32).collect();
    scope_of(table, &Rows::concat(&[old.take(&rows), new.take(&rows)]))
}

/// The stored rows that name one of some securities, with the columns that tell their scope.
pub(crate) fn rows_naming<'a>(staged: &mut Staged<'a>, table: &'a Table, securities: &[String]) -> Result<Rows> {
    let pick = |rows: Rows| {
        let of_each = securities.iter().map(|security| where_true(&rows, names_security(table, &rows, security)));
        Rows::concat(&of_each.collect::<Vec<_>>())
    };
    staged.rely_on(&table.name);
    if table.kind == Kind::Reference {
        return all_stored(staged.snapshot, table, DateRange::ALL).map(pick);
    }
    let (headings, mut found) = (telling_headings(table, Change::Identifiers), Vec::new());
    for day in staged.snapshot.batch_days(&table.name, DateRange::ALL)?.values() {
        let batches = day.batches()?.into_iter().filter(|(_, batch)| batch.marks.arrival.is_sent());
        let ranges: Vec<_> = batches.flat_map(|(_, batch)| batch.rows).collect();
        found.push(pick(staged.snapshot.store().read(&Vec::from_iter(&ranges), &headings)?));
    }
    Ok(Rows::joined(found))
}

impl<'a> Rework<'a> {
    /// What `find` gives for the lines of each sending that counts and is wanted.
    fn scopes_of_lines(
        &self,
        staged: &mut Staged<'a>,
        table: &'a Table,
        change: Change,
        is_wanted: impl Fn(&Sending) -> bool,
        find: impl Fn(&Staged, Rows) -> Result<Rows>,
    ) -> Result<Vec<Rows>> {
        self.with_history(staged, table, |staged, history| {
            let (sendings, headings) = (history.sendings(DateRange::ALL)?, telling_headings(table, change));
            let wanted = sendings
                .iter()
                .filter(|(commit, sending)| is_wanted(sending) && !history.causes.undone.contains_key(commit));
            wanted.map(|(_, sending)| find(staged, history.read(&sending.lines(), &headings)?)).collect()
        })
    }

    /// Where lines name another security than they did, or none.
    fn scopes_of_moved_lines(&self, staged: &mut Staged<'a>, table: &'a Table) -> Result<Vec<Rows>> {
        let find = |staged: &Staged, lines: Rows| {
            Ok(differing(table, &self.former.resolved(table, lines.clone())?, &staged.rules.resolved(table, lines)?))
        };
        self.scopes_of_lines(staged, table, Change::Identifiers, |sending| sending.by_identifier, find)
    }

    /// Where stored rows read otherwise now. Those from before the journal began have no lines to show it.
    fn scopes_of_stored_rows(&self, staged: &mut Staged<'a>, table: &'a Table, change: Change) -> Result<Vec<Rows>> {
        let (headings, mut scopes) = (telling_headings(table, change), Vec::new());
        let find = |staged: &Staged, rows: Rows| -> Result<(Rows, Rows)> {
            let unresolved = Heading::new(UNRESOLVED, Type::Boolean);
            let was_unresolved = self.former.resolved(table, rows.clone())?.column(UNRESOLVED)?.clone();
            let now = staged.rules.reread(table, rows.clone())?;
            Ok((differing(table, &rows.with(unresolved, was_unresolved), &now), now))
        };
        if table.kind == Kind::Reference {
            for segment in staged.snapshot.segments(&table.name, DateRange::ALL)? {
                scopes.push(find(staged, staged.snapshot.store().read(&[&segment.rows], &headings)?)?.0);
            }
            return Ok(scopes);
        }
        let pending = staged.batches(table);
        pending.look_at(DateRange::ALL)?;
        let is_wanted = |key: &&BatchKey| {
            pending
                .marks(key)
                .is_some_and(|marks| marks.arrival.is_sent() && (marks.by_identifier || change == Change::Edit))
        };
        let mut keys: Vec<BatchKey> = pending.keys().filter(is_wanted).cloned().collect();
        keys.sort();
        for day in keys.chunk_by(|a, b| a.date == b.date) {
            let rows = staged.dated(table).pending.read(day, &headings)?;
            let (scope, now) = find(staged, rows)?;
            scopes.push(scope);
            if change == Change::Edit && table.kind == Kind::Snapshot {
                scopes.push(self.note_unsigned(staged, table, &now)?);
                staged.dated(table).mark_bad_rows(&now)?;
            }
        }
        Ok(scopes)
    }

    /// Notes the stored rows that are still unsigned, so that a later master finds them. Gives their scope.
    fn note_unsigned(&self, staged: &mut Staged<'a>, table: &'a Table, rows: &Rows) -> Result<Rows> {
        let unsigned = rows.take(&unsigned_rows(table, rows));
        staged.dated(table).journal.add(Effect::Note, batches_in(&unsigned)?, unsigned.clone());
        Ok(scope_of(table, &unsigned))
    }

    /// Follows an undo in one table, and a change to `identifiers` if there is one.
    pub(crate) fn follow_in(&self, staged: &mut Staged<'a>, table: &'a Table) -> Result<()> {
        let mut scopes = Vec::new();
        if staged.has_new_identifiers() && !table.security_columns().is_empty() {
            staged.rely_on(&table.name);
            scopes = self.scopes_of_moved_lines(staged, table)?;
            // An event may have moved to another date than that of the line which names its security.
            if table.kind == Kind::Event || self.causes()?.beginning > CommitId::NONE {
                scopes.extend(self.scopes_of_stored_rows(staged, table, Change::Identifiers)?);
            }
        }
        if let Some(pair) = self.merging.as_ref().filter(|_| !table.security_columns().is_empty()) {
            let named = rows_naming(staged, table, pair)?;
            // A batch that has only the new security has nothing to merge, and one that an undo puts back is known already.
            let is_wanted = names_security(table, &named, &pair[0])
                .into_iter()
                .map(|is_old| is_old || table.kind != Kind::Snapshot);
            scopes.push(scope_of(table, &where_true(&named, is_wanted)));
            scopes
                .extend((table.kind == Kind::Reference && table.is_key(SECURITY_ID)).then(|| rows_of_securities(pair)));
        }
        match self.undoing.zip(self.undone_tables.get(&table.name).copied()) {
            Some((commit, dates)) => {
                scopes.extend(self.scopes_of_undone(staged, table, commit, dates)?);
                self.rework(staged, table, scopes, Change::Undo(commit))
            }
            None => self.rework(
                staged,
                table,
                scopes,
                if self.merging.is_some() { Change::Merge } else { Change::Identifiers },
            ),
        }
    }

    /// Where the lines are that an undo takes back or brings back.
    fn scopes_of_undone(
        &self,
        staged: &mut Staged<'a>,
        table: &'a Table,
        commit: CommitId,
        dates: DateRange,
    ) -> Result<Vec<Rows>> {
        self.with_history(staged, table, |staged, history| {
            let (chain, mut steps) = (history.causes.chain(commit), history.places(dates)?);
            steps.retain(|step| step.commit == CommitId::PENDING || chain.contains(&step.commit));
            if table.kind == Kind::Snapshot {
                let put_back =
                    staged.dated.get(table.name.as_str()).into_iter().flat_map(|load| load.pending.drafted());
                return Ok(vec![rows_of_batches(steps.iter().flat_map(|step| &step.batches).chain(put_back))]);
            }
            // A batch of events or a complete list may have taken away rows that it has no line for.
            let whole = steps.iter().filter(|step| step.effect == Effect::Batch);
            let replaced: BTreeSet<BatchKey> = whole.flat_map(|step| step.batches.clone()).collect();
            let (has_list, mut scopes) = (steps.iter().any(|step| step.effect == Effect::Full), Vec::new());
            if has_list {
                let first = all_stored(&staged.snapshot.earlier(history.causes.beginning), table, DateRange::ALL)?;
                scopes.push(scope_of(table, &staged.rules.reread(table, first)?));
            }
            if has_list || !replaced.is_empty() {
                let others = history.places(DateRange::ALL)?.into_iter();
                steps.extend(others.filter(|step| has_list || step.batches.iter().any(|key| replaced.contains(key))));
            }
            for step in steps {
                let lines = history.read(&step.lines, &telling_headings(table, Change::Edit))?;
                scopes.push(scope_of(table, &self.former.resolved(table, lines.clone())?));
                scopes.push(scope_of(table, &staged.rules.reread(table, lines)?));
            }
            Ok(scopes)
        })
    }

    /// The signed tables whose master this commit changes, each with all rows of that as they will be.
    pub(crate) fn new_masters(&self, staged: &mut Staged<'a>) -> Result<Vec<(&'a Table, Rows)>> {
        let mut masters = Vec::new();
        for table in staged.project.tables.values() {
            let Some(only) = quantity_only(table).filter(|only| staged.references.contains_key(only.table.as_str()))
            else {
                continue;
            };
            // They may be unsigned too.
            staged.apply_upserts()?;
            staged.changes.sendings_read.push(table.name.clone());
            let is_unsigned = |(_, sending): &(CommitId, Sending)| sending.is_unsigned;
            if self.with_history(staged, table, |_, history| {
                Ok(history.sendings(DateRange::ALL)?.iter().any(is_unsigned))
            })? {
                masters.push((table, staged.reference(&staged.project.tables[&only.table.value]).preview()?));
            }
        }
        Ok(masters)
    }

    /// Signs rows again whose amounts are to keep their signs, or no longer are.
    #[tracing::instrument(level = "debug", skip_all, fields(table = %table.name))]
    pub(crate) fn follow_master(&self, staged: &mut Staged<'a>, table: &'a Table, master: &Rows) -> Result<()> {
        let former = staged.rules.set_master(table, master)?;
        if former == *staged.rules.kept_signs(table)? {
            return Ok(());
        }
        let find = |staged: &Staged, lines: Rows| {
            let (lines, kept) = (staged.rules.reread(table, lines)?, staged.rules.kept_signs(table)?);
            let lines = repointed(table, lines, staged.rules.merges()?);
            let mut unsigned = unsigned_rows(table, &lines);
            unsigned.retain(|&row| former.has(&lines, row) != kept.has(&lines, row));
            Ok(scope_of(table, &lines.take(&unsigned)))
        };
        let scopes = self.scopes_of_lines(staged, table, Change::Master, |sending| sending.is_unsigned, find)?;
        self.rework(staged, table, scopes, Change::Master)
    }

    /// For a table that nothing rolls up into any more.
    fn remove_rolled_up(&self, staged: &mut Staged<'a>, table: &'a Table) -> Result<()> {
        let pending = staged.batches(table);
        pending.look_at(DateRange::ALL)?;
        let keys: Vec<BatchKey> = pending.keys().filter(|key| pending.is_rolled_up(key)).cloned().collect();
        keys.iter().for_each(|key| pending.set(key.clone(), None));
        staged.tally(table).report.rolled_up += keys.len();
        Ok(())
    }

    /// Brings all tables into step with the project as it is today.
    #[tracing::instrument(level = "debug", skip_all, name = "follow_rules")]
    pub fn follow_edits(&self, staged: &mut Staged<'a>) -> Result<()> {
        for table in staged.project.tables.values().filter(|table| is_journaled(table)) {
            staged.rely_on(&table.name);
            let mut scopes = self.scopes_of_moved_lines(staged, table)?;
            let whole = |staged: &Staged, lines: Rows| Ok(scope_of(table, &staged.rules.reread(table, lines)?));
            scopes.extend(self.scopes_of_lines(
                staged,
                table,
                Change::Edit,
                |sending| sending.is_unsigned || sending.is_summed,
                whole,
            )?);
            if !table.security_columns().is_empty() || table.sign.is_some() || spelled_columns(table).next().is_some() {
                scopes.extend(self.scopes_of_stored_rows(staged, table, Change::Edit)?);
            }
            self.rework(staged, table, scopes, Change::Edit)?;
            let is_total =
                |details: &Table| details.rolls_up_into.as_ref().is_some_and(|totals| totals.value == table.name);
            if table.kind == Kind::Snapshot && !staged.project.tables.values().any(is_total) {
                self.remove_rolled_up(staged, table)?;
            }
        }
        Ok(())
    }
}
