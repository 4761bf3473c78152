//! Reads back the lines that some of a table's rows are made of, in the order in which they were applied.
//!
//! They come from three places: the rows as they stood when the journal began, the journal, and the snapshot batches that
//! are their own record. Those of a load that was undone are left out.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use ruleoff_column::{Column, Heading, Rows};
use ruleoff_schema::{
    CommitId, DateRange, EFFECTIVE_DATE, ENTITY_ID, Fingerprint, Kind, SECURITY_ID, SOURCE, Table, Type,
};
use ruleoff_store::{Action, Arrival, BatchKey, Cause, Effect, RowRange, Sending, Snapshot};

use super::first_lines::reference_lines;
use crate::error::Result;
use crate::merge::{Unmatched, merge};
use crate::rows::{among, batches_in, senders_of, where_true};
use crate::staged::journal::line_headings;
use crate::staged::reference::all_stored;
use crate::staged::rules::Rules;

/// Why each commit changed tables, and which of them still count.
pub(crate) struct Causes {
    pub all: BTreeMap<CommitId, Cause>,
    /// Each with the commit that undid it.
    pub undone: BTreeMap<CommitId, CommitId>,
    /// The last commit before the journal began.
    pub beginning: CommitId,
}

impl Causes {
    /// With `undoing`, as they will be once that commit is undone.
    pub fn read(snapshot: &Snapshot, undoing: Option<CommitId>) -> Result<Causes> {
        let all = snapshot.causes()?;
        let undone = Cause::undone(&all, undoing);
        let beginning = all.keys().next().map_or(snapshot.commit(), |first| CommitId(first.0 - 1));
        Ok(Causes { all, undone, beginning })
    }

    /// A commit, the one that it undid, and so on.
    pub fn chain(&self, commit: CommitId) -> Vec<CommitId> {
        let undid = |commit: &CommitId| match self.all.get(commit)?.action {
            Action::Undo(earlier) => Some(earlier),
            _ => None,
        };
        std::iter::successors(Some(commit), undid).collect()
    }

    /// Whether loads that still count have had all of these files.
    pub fn have_loaded(&self, files: &[Fingerprint]) -> bool {
        let mut lacking: HashSet<&Fingerprint> = files.iter().collect();
        for (_, cause) in self.all.iter().filter(|(commit, _)| !self.undone.contains_key(commit)) {
            if let Action::Load(loaded) = &cause.action {
                for file in loaded {
                    lacking.remove(file);
                }
            }
        }
        lacking.is_empty()
    }

    fn is_load(&self, commit: CommitId) -> bool {
        self.all.get(&commit).is_some_and(|cause| matches!(cause.action, Action::Load(_)))
    }
}

/// The columns within whose values rows can be made again without looking at others. A scope is rows of these.
pub(crate) fn scope_columns(table: &Table) -> Vec<&str> {
    let is_security = |name: &&str| table.security_columns().iter().any(|(column, _)| column == name);
    match table.kind {
        Kind::Snapshot => vec![EFFECTIVE_DATE, ENTITY_ID, SOURCE],
        Kind::Reference if table.is_key(SECURITY_ID) => vec![SECURITY_ID],
        Kind::Reference => table.key.iter().map(String::as_str).filter(|name| !is_security(name)).collect(),
        Kind::Event => table.identity().into_iter().filter(|name| !is_security(name)).collect(),
    }
}

/// The scope that some rows lie in.
pub(crate) fn scope_of(table: &Table, rows: &Rows) -> Rows {
    let (names, mut scope) = (scope_columns(table), rows.clone());
    scope.retain(|heading| names.contains(&heading.name.as_str()));
    scope.take(&scope.sort_keys(&names).groups().first_rows)
}

pub(crate) fn rows_of_batches<'k>(keys: impl IntoIterator<Item = &'k BatchKey>) -> Rows {
    let keys: Vec<&BatchKey> = keys.into_iter().collect();
    Rows::new(keys.len())
        .with(Heading::new(EFFECTIVE_DATE, Type::Date), Column::whole(keys.iter().map(|key| key.date.days()).collect()))
        .with(Heading::new(ENTITY_ID, Type::Text), Column::from_texts(keys.iter().map(|key| Some(&key.entity))))
        .with(Heading::new(SOURCE, Type::Text), Column::from_texts(keys.iter().map(|key| Some(&key.source))))
}

pub(crate) fn rows_of_securities<'s>(ids: impl IntoIterator<Item = &'s String>) -> Rows {
    let ids = Column::from_texts(ids.into_iter().map(Some));
    Rows::new(ids.len()).with(Heading::new(SECURITY_ID, Type::Text), ids)
}

/// For each of `rows`, whether it lies in a scope. The row that marks a complete list bears on every key.
pub(crate) fn in_scope(table: &Table, rows: &Rows, scope: &Rows) -> Vec<bool> {
    let mut is_in = among(rows, scope, &scope_columns(table));
    if table.kind == Kind::Reference {
        rows.column_or_nulls(&Heading::new(&table.key[0], Type::Text)).null_rows().for_each(|row| is_in[row] = true);
    }
    is_in
}

fn keep_in_scope(table: &Table, steps: &mut [Step], scope: &Rows) {
    let mut names = scope_columns(table);
    names.extend(table.key.first().map(String::as_str));
    let mut parts: Vec<Rows> = steps.iter().map(|step| step.lines.clone()).collect();
    parts.iter_mut().for_each(|part| part.retain(|heading| names.contains(&heading.name.as_str())));
    let mut is_in = in_scope(table, &Rows::joined(parts), scope).into_iter();
    for step in steps {
        step.lines = where_true(&step.lines, is_in.by_ref().take(step.lines.len()));
        step.lines.drop_empty_columns();
    }
}

/// Lines that were applied together.
#[derive(Clone)]
pub(crate) struct Step<Lines = Rows> {
    pub commit: CommitId,
    pub number: u32,
    pub effect: Effect,
    pub batches: Vec<BatchKey>,
    pub lines: Lines,
}

impl<Lines> Step<Lines> {
    fn place(&self) -> (bool, CommitId, u32) {
        (self.effect != Effect::Restore, self.commit, self.number)
    }
}

pub(crate) struct History<'h> {
    pub snapshot: &'h Snapshot,
    pub table: &'h Table,
    pub causes: &'h Causes,
    /// What the commit in hand has sent so far.
    pub own: &'h [Sending],
}

impl History<'_> {
    /// Those of loads that were undone too.
    pub fn sendings(&self, dates: DateRange) -> Result<Vec<(CommitId, Sending)>> {
        let mut sendings = self.snapshot.sendings(&self.table.name, dates)?;
        let own = self.own.iter().filter(|sending| sending.dates.overlaps(dates));
        sendings.extend(own.map(|sending| (CommitId::PENDING, sending.clone())));
        Ok(sendings)
    }

    pub fn read(&self, ranges: &[RowRange], headings: &[Heading]) -> Result<Rows> {
        Ok(self.snapshot.store().read(&Vec::from_iter(ranges), headings)?)
    }

    /// Where the lines of some dates are, in no order, and whether or not their load was undone.
    pub fn places(&self, dates: DateRange) -> Result<Vec<Step<Vec<RowRange>>>> {
        let sendings = self.sendings(dates)?;
        let recorded: BTreeSet<(CommitId, &BatchKey)> =
            sendings.iter().flat_map(|(commit, sending)| sending.batches.iter().map(|key| (*commit, key))).collect();
        let mut steps = Vec::new();
        if self.table.kind == Kind::Snapshot {
            for day in self.snapshot.batch_days(&self.table.name, dates)?.values() {
                for (key, commit, batch) in day.changes()? {
                    let is_own_record = self.causes.is_load(commit) && !recorded.contains(&(commit, &key));
                    if let Some(batch) = batch.filter(|batch| is_own_record && batch.marks.arrival == Arrival::Whole) {
                        steps.push(Step {
                            commit,
                            number: 0,
                            effect: Effect::Batch,
                            batches: vec![key],
                            lines: batch.rows,
                        });
                    }
                }
            }
        }
        if self.table.kind != Kind::Reference {
            let mut first = self.snapshot.earlier(self.causes.beginning).batches(&self.table.name, dates)?;
            first.retain(|_, batch| batch.marks.arrival.is_sent());
            let (commit, effect) = (CommitId::NONE, Effect::Restore);
            let step = |(key, batch): (_, ruleoff_store::Batch)| Step {
                commit,
                number: 0,
                effect,
                batches: vec![key],
                lines: batch.rows,
            };
            steps.extend(first.into_iter().map(step));
        }
        for (commit, sending) in sendings.into_iter().filter(|(_, sending)| sending.effect != Effect::Note) {
            let (number, effect, lines) = (sending.number, sending.effect, sending.lines());
            steps.push(Step { commit, number, effect, batches: sending.batches, lines });
        }
        Ok(steps)
    }

    /// Leaves out the batches that cannot bear on a scope, so that their lines need not be read.
    fn narrow(&self, steps: &mut Vec<Step<Vec<RowRange>>>, scope: &Rows) -> Result<()> {
        match self.table.kind {
            Kind::Reference => return Ok(()),
            Kind::Event => {
                let senders = senders_of(scope);
                let is_wanted = |key: &BatchKey| senders.contains(&(key.entity.clone(), key.source.clone()));
                steps.iter_mut().for_each(|step| step.batches.retain(is_wanted));
            }
            Kind::Snapshot => {
                let mut open: BTreeSet<BatchKey> = batches_in(scope)?.into_iter().collect();
                for step in steps.iter_mut().rev() {
                    let is_last_needed = matches!(step.effect, Effect::Batch | Effect::Clear);
                    step.batches.retain(|key| if is_last_needed { open.remove(key) } else { open.contains(key) });
                }
            }
        }
        steps.retain(|step| !step.batches.is_empty());
        Ok(())
    }

    /// The lines that lie in a scope once they are read by `rules`.
    #[tracing::instrument(level = "debug", skip_all, name = "read_lines")]
    pub fn steps(&self, scope: &Rows, rules: &Rules) -> Result<Vec<Step>> {
        let (table, headings) = (self.table, line_headings(self.table));
        let dates = if table.kind == Kind::Snapshot { batches_in(scope)? } else { Vec::new() };
        let mut places =
            self.places(DateRange::spanning(dates.iter().map(|key| key.date)).unwrap_or(DateRange::ALL))?;
        places.retain(|step| !self.causes.undone.contains_key(&step.commit));
        places.sort_by_key(Step::place);
        self.narrow(&mut places, scope)?;
        let beginning = self.snapshot.earlier(self.causes.beginning);
        let (commit, effect, mut steps) = (CommitId::NONE, Effect::Restore, Vec::new());
        let mut first = Step { commit, number: 0, effect, batches: Vec::new(), lines: Rows::default() };
        if table.kind == Kind::Reference {
            first.lines = all_stored(&beginning, table, DateRange::ALL)?;
        }
        let (mut sifted, mut unsifted) = (0, 0);
        for parts in places.chunk_by(|a, b| a.place() == b.place()) {
            let ranges: Vec<RowRange> = parts.iter().flat_map(|part| part.lines.clone()).collect();
            let batches: Vec<BatchKey> = parts.iter().flat_map(|part| part.batches.clone()).collect();
            let mut lines = self.read(&ranges, &headings)?;
            if table.kind == Kind::Snapshot {
                lines = where_true(&lines, in_scope(table, &lines, &rows_of_batches(&batches)));
            }
            let Step { commit, number, effect, .. } = parts[0];
            if effect == Effect::Restore {
                // They speak of the rows as those were stored then, so they come before any rule of today.
                first.lines = merge(table, &first.lines, &lines, Unmatched::Go(&|_| false)).rows;
                first.batches.extend(batches);
            } else {
                unsifted += lines.len();
                steps.push(Step { commit, number, effect, batches, lines: rules.reread_as_of(commit, table, lines)? });
            }
            // Each sifting goes through the whole scope, so it waits for as many lines.
            if unsifted >= scope.len() {
                keep_in_scope(table, &mut steps[sifted..], scope);
                (sifted, unsifted) = (steps.len(), 0);
            }
        }
        if table.kind == Kind::Reference {
            first.lines = reference_lines(&beginning, table, first.lines)?;
        }
        steps.push(Step { lines: rules.reread_as_of(CommitId::NONE, table, first.lines)?, ..first });
        keep_in_scope(table, &mut steps[sifted..], scope);
        steps.rotate_right(1);
        Ok(steps)
    }
}
