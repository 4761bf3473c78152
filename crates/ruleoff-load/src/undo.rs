//! Reverses a load with a new commit. The rows that it changed go back to what they were just before it.
//!
//! Here it is checked that no later load has changed those rows, and the batches are put back. The rows themselves are then
//! made again without the load's lines, so that those which a later load repeated stay, and all follow today's identifiers.

use std::collections::{BTreeMap, BTreeSet};

use ruleoff_column::{Column, Heading, NO_ROW, Rows};
use ruleoff_schema::{CommitId, DateRange, Kind, Project, Table, Type, counted, listed};
use ruleoff_store::{Action, Arrival, Batch, BatchKey, Note, Snapshot, Store};

use crate::apply::Applier;
use crate::edits::{follow_edits_if_possible, rules_followed};
use crate::error::{LoadError, Result};
use crate::extension::Extension;
use crate::finish::finish;
use crate::merge::periods::overlaps;
use crate::merge::{Fate, Merged, Outcome, Unmatched, merge};
use crate::options::LoadOptions;
use crate::report::{Counts, LoadReport};
use crate::rework::Rework;
use crate::rework::history::Causes;
use crate::rows::{LINE, among, stored_headings, where_true};
use crate::staged::Staged;
use crate::staged::journal::is_journaled;
use crate::staged::merges::standing;
use crate::staged::pending::PendingBatches;
use crate::staged::reference::{all_stored, stored_rows};

/// With `force`, it may change the base currency of dates that have amounts.
#[tracing::instrument(level = "debug", skip_all, fields(%commit))]
pub fn undo(
    project: &Project,
    store: &Store,
    commit: CommitId,
    force: bool,
    note: &Note,
    extensions: &[Extension],
) -> Result<LoadReport> {
    store.at(commit)?;
    follow_edits_if_possible(project, store, note, extensions)?;
    store.until_unopposed(|| {
        let (today, after) = (store.head()?.with_accounts(), store.at(commit)?.with_accounts());
        today.check(project)?;
        let causes = Causes::read(&today, None)?;
        let (written, moved_rejects) = (tables_to_undo(project, &after, &causes)?, after.moved_rejects()?);
        if written.is_empty() && !moved_rejects {
            let message = format!("commit {commit} changed no table");
            return Err(LoadError::Refused {
                message,
                hint: "`ruleoff log` shows the loads; cells follow them by `build` or `restate`".into(),
            });
        }
        let options = LoadOptions { force, ..Default::default() };
        let mut applier = Applier::new(project, &today, &options);
        let merging = merge_at_stake(&today, &causes, commit)?;
        applier.staged.rules.set_merges(standing(&today, Some(commit))?);
        let mut journaled = BTreeMap::new();
        for (name, dates) in written {
            let Some(table) = project.tables.get(&name) else {
                let message = format!("commit {commit} loaded `{name}`, which the project no longer has");
                return Err(LoadError::Refused { message, hint: format!("put tables/{name}.toml back") });
            };
            let before = after.earlier(CommitId(commit.0 - 1));
            let undo = Undo { table, before, after: &after, today: &today, dates, causes: &causes };
            // Rows that have lines are made again without those of the commit. Any others are simply put back.
            if is_journaled(table) {
                undo.take_back(&mut applier.staged, table)?;
                journaled.insert(name, dates);
                continue;
            }
            let rows = if table.kind == Kind::Reference {
                let (rows, counts) = undo.reference()?;
                applier.staged.replacements.insert(&table.name, rows);
                counts
            } else {
                counts(&undo.dated(applier.staged.batches(table))?.merged)
            };
            applier.staged.tally(table).report.rows = rows;
        }
        let (rework, rules) = (
            Rework::new(project, &today).undoing(commit, journaled).merging(merging),
            rules_followed(project, &today)?,
        );
        let mut report = LoadReport::default();
        let mut changes = finish(&mut applier, &rework, extensions, Action::Undo(commit), rules, &mut report)?;
        changes.reject_log.undoes = moved_rejects.then_some(commit);
        let tables = listed(
            report.tables.iter().map(|table| format!("{} of {}", counted(table.rows.changed(), "row"), table.table)),
        );
        let tables = if report.tables.is_empty() { "no rows" } else { &tables };
        report.commit_id =
            Some(today.commit_changes(changes, project, note, format!("Undid commit {commit}, changing {tables}"))?);
        Ok(report)
    })
}

/// The securities of the merge that an undo takes back or brings back, if it does. A later load that went by the merge cannot
/// be told apart again.
fn merge_at_stake(today: &Snapshot, causes: &Causes, commit: CommitId) -> Result<Option<[String; 2]>> {
    let first = causes.chain(commit).pop().unwrap_or(commit);
    let Some(Action::Merge(pair @ [old, new])) = causes.all.get(&first).map(|cause| &cause.action) else {
        return Ok(None);
    };
    let builds_on_it =
        |(later, other): &(CommitId, [String; 2])| *later > first && (other[0] == *old || other[0] == *new);
    match today.merges(None)?.into_iter().rfind(builds_on_it) {
        Some((later, [from, to])) => Err(LoadError::Refused {
            message: format!(
                "commit {commit} cannot be undone: commit {later} has since stored rows of {from} under {to}"
            ),
            hint: format!("run `ruleoff undo {later}` first"),
        }),
        None => Ok(Some(pair.clone())),
    }
}

/// Those that a commit sent rows to, each with their dates. What it changed in others followed from that.
fn tables_to_undo(project: &Project, after: &Snapshot, causes: &Causes) -> Result<Vec<(String, DateRange)>> {
    let (commit, mut written) = (after.commit(), after.tables_written()?);
    if let Some(by) = causes.undone.get(&commit) {
        return Err(LoadError::Refused {
            message: format!("commit {commit} is already undone, by commit {by}"),
            hint: format!("`ruleoff undo {by}` brings it back"),
        });
    }
    let Some(cause) = causes.all.get(&commit) else { return Ok(written) };
    if matches!(cause.action, Action::Rework) {
        return Err(LoadError::Refused {
            message: format!("commit {commit} is no load: it brought stored rows into step with the project's rules"),
            hint: "take the edit of the project back, or load the rows as they should be".into(),
        });
    }
    written.retain(|(name, _)| !cause.tables.contains_key(name) && !project.tables.get(name).is_some_and(is_journaled));
    written.extend(cause.tables.clone());
    Ok(written)
}

/// Today's rows with those that a load changed put back, and those as it left and as it found them.
struct Reverted {
    today: Rows,
    merged: Merged,
    left: Rows,
    found: Rows,
}

struct Undo<'a> {
    table: &'a Table,
    before: Snapshot,
    after: &'a Snapshot,
    today: &'a Snapshot,
    dates: DateRange,
    causes: &'a Causes,
}

impl Undo<'_> {
    /// For a table whose rows are made again of their lines.
    fn take_back<'p>(&self, staged: &mut Staged<'p>, table: &'p Table) -> Result<()> {
        staged.tally(table);
        let reverted = match table.kind {
            Kind::Reference => self.reverted_reference()?,
            Kind::Event => {
                self.empty_deliveries(staged.batches(table))?;
                self.dated(&mut PendingBatches::new(self.today, table))?
            }
            Kind::Snapshot => self.dated(staged.batches(table))?,
        };
        match self.causes.all.contains_key(&self.after.commit()) {
            true => Ok(()),
            false => staged.put_back(table, reverted.left, reverted.found),
        }
    }

    /// An empty batch of events has no lines to be made of, so it is simply put back as it was.
    fn empty_deliveries(&self, pending: &mut PendingBatches) -> Result<()> {
        let [before, after, today] =
            [&self.before, self.after, self.today].map(|snapshot| snapshot.batches(&self.table.name, self.dates));
        let (before, after, today) = (before?, after?, today?);
        for key in before.keys().chain(after.keys()).filter(|key| before.contains_key(key) != after.contains_key(key)) {
            if before.get(key).or(after.get(key)).is_some_and(|batch| batch.rows.is_empty())
                && today.get(key) == after.get(key)
            {
                pending.look_at(DateRange::day(key.date))?;
                pending.set(key.clone(), before.get(key).cloned());
            }
        }
        Ok(())
    }

    /// Whether a later commit's change to a row stands in the way. One that only followed from identifiers, the master or
    /// the project's rules does not, since the row is made again by those.
    fn is_rival(&self, later: CommitId) -> bool {
        let Some(cause) = self.causes.all.get(&later).filter(|_| is_journaled(self.table)) else { return true };
        let is_own_word = match cause.action {
            Action::Undo(_) => self.causes.chain(later).last().is_some_and(|&first| first <= self.after.commit()),
            _ => true,
        };
        is_own_word && cause.tables.contains_key(&self.table.name) && !self.causes.undone.contains_key(&later)
    }

    fn differences(&self, old: &Rows, new: &Rows) -> Merged {
        merge(self.table, old, new, Unmatched::Go(&|_| true))
    }

    /// The rows that differ between two versions, as either has them.
    fn changed_rows(&self, old: &Rows, new: &Rows) -> Rows {
        let outcomes = self.differences(old, new).outcomes;
        let pick = |outcome: &Outcome| {
            if outcome.new == NO_ROW { outcome.old } else { old.len() as u32 + outcome.new }
        };
        Rows::concat(&[old.clone(), new.clone()])
            .take(&outcomes.iter().filter(|outcome| outcome.is_change()).map(pick).collect::<Vec<_>>())
    }

    /// For each of `rows`, whether `others` has its key.
    fn among(&self, rows: &Rows, others: &Rows) -> Vec<bool> {
        among(rows, others, &self.table.identity())
    }

    fn only(&self, rows: &Rows, others: &Rows) -> Rows {
        where_true(rows, self.among(rows, others))
    }

    /// `rows_at` gives the rows in question as of a commit.
    #[tracing::instrument(level = "debug", skip_all, fields(table = %self.table.name))]
    fn reverted(&self, later: &BTreeSet<CommitId>, rows_at: impl Fn(&Snapshot) -> Result<Rows>) -> Result<Reverted> {
        let (before, after, today) = (rows_at(&self.before)?, rows_at(self.after)?, rows_at(self.today)?);
        let changed = self.changed_rows(&before, &after);
        let (contested, mut version) = (self.only(&self.changed_rows(&after, &today), &changed), today.clone());
        // Going back from today finds the last commit that changed such a row, which is the one to undo first.
        for &commit in later.iter().rev().filter(|_| !contested.is_empty()) {
            let earlier = rows_at(&self.today.earlier(CommitId(commit.0 - 1)))?;
            let rows = self.only(&self.changed_rows(&earlier, &version), &contested);
            if !rows.is_empty() && self.is_rival(commit) {
                let row =
                    rows.describe(0, self.table.identity()).replace("effective_date 0001-01-01", "no effective_date");
                return Err(self.overwritten(commit, &format!("changed the row of {row}")));
            }
            version = earlier;
        }
        let (is_changed, found) = (self.among(&today, &changed), self.only(&before, &changed));
        let merged = merge(self.table, &today, &found, Unmatched::Go(&|row| is_changed[row]));
        Ok(Reverted { today, merged, left: self.only(&after, &changed), found })
    }

    fn overwritten(&self, by: CommitId, how: &str) -> LoadError {
        let (commit, table) = (self.after.commit(), &self.table.name);
        LoadError::Refused {
            message: format!("commit {commit} cannot be undone: in {table}, commit {by} has since {how}"),
            hint: format!("run `ruleoff undo {by}` first, or load the rows as they should be"),
        }
    }

    fn reverted_reference(&self) -> Result<Reverted> {
        let mut segments = self.today.segments(&self.table.name, self.dates)?;
        let later =
            segments.iter().map(|segment| segment.commit).filter(|&commit| commit > self.after.commit()).collect();
        segments.retain(|segment| segment.commit == self.after.commit());
        let written = self.today.store().read_segments(&segments, &stored_headings(self.table))?;
        self.reverted(&later, |snapshot| stored_rows(snapshot, self.table, &written, DateRange::ALL))
    }

    /// The whole table as it is to be.
    fn reference(&self) -> Result<(Rows, Counts)> {
        let Reverted { today, mut merged, .. } = self.reverted_reference()?;
        merged.rows.set(Heading::new(LINE, Type::Integer), Column::all_null(Type::Integer, merged.rows.len()));
        if let Some((_, overlap)) = overlaps(self.table, &merged).first() {
            let message = format!("commit {} cannot be undone: {}", self.after.commit(), overlap.message);
            return Err(LoadError::Refused { message, hint: "undo the load of that row first".into() });
        }
        let all = all_stored(self.today, self.table, DateRange::ALL)?;
        let others: Vec<u32> =
            (0..).zip(self.among(&all, &today)).filter(|&(_, is_among)| !is_among).map(|(row, _)| row).collect();
        Ok((Rows::concat(&[all.take(&others), merged.rows.clone()]), counts(&merged)))
    }

    fn dated(&self, pending: &mut PendingBatches) -> Result<Reverted> {
        // A later load may have moved one of the events to any date.
        let (name, commit) = (&self.table.name, self.after.commit());
        let dates = if self.table.kind == Kind::Event { DateRange::ALL } else { self.dates };
        let history = self
            .today
            .batch_days(name, dates)?
            .values()
            .map(|day| day.changes())
            .collect::<ruleoff_store::Result<Vec<_>>>()?;
        let history: Vec<(BatchKey, CommitId, Option<Batch>)> = history.into_iter().flatten().collect();
        let written: BTreeSet<&BatchKey> =
            history.iter().filter(|change| change.1 == commit).map(|change| &change.0).collect();
        let senders: BTreeSet<_> = written.iter().map(|key| (&key.entity, &key.source)).collect();
        let concerns = |key: &BatchKey| {
            if self.table.kind == Kind::Event {
                senders.contains(&(&key.entity, &key.source))
            } else {
                written.contains(key)
            }
        };
        let later: Vec<_> = history.iter().filter(|change| change.1 > commit && concerns(&change.0)).collect();
        let keys: BTreeSet<&BatchKey> = later.iter().map(|change| &change.0).chain(written.iter().copied()).collect();
        let [before, after, today] =
            [&self.before, self.after, self.today].map(|snapshot| snapshot.batches(name, dates));
        let (before, after, today) = (before?, after?, today?);
        let rows_of =
            |batches: &BTreeMap<BatchKey, Batch>, key: &BatchKey| batches.get(key).map(|batch| batch.rows.clone());

        // A batch that was sent whole again says what all its rows are, also those that it left as they were.
        let is_resent = |(key, _, batch): &&&(BatchKey, CommitId, Option<Batch>)| {
            written.contains(key)
                && rows_of(&after, key) != rows_of(&today, key)
                && batch
                    .as_ref()
                    .is_some_and(|batch| batch.marks.arrival == Arrival::Whole && today.get(key) == Some(batch))
        };
        if let Some((key, by, _)) = later.iter().find(is_resent) {
            return Err(self.overwritten(*by, &format!("replaced the batch of {key}")));
        }
        pending.look_at(dates)?;
        let rows_at = |snapshot: &Snapshot| {
            let mut then = PendingBatches::new(snapshot, self.table);
            then.look_at(dates)?;
            // What was rolled up follows from other rows, and no load is undone in it.
            let was_sent = |key: &&BatchKey| then.stored_marks(key).is_some_and(|marks| marks.arrival.is_sent());
            then.read_stored(keys.iter().copied().filter(was_sent))
        };
        let reverted = self.reverted(&later.iter().map(|change| change.1).collect(), rows_at)?;
        pending.put_merged(&reverted.today, &reverted.merged, Arrival::RowByRow)?;
        // An empty batch says that nothing is held, so none may be left that no one sent.
        for &key in &written {
            let was_empty = before.get(key).is_some_and(|batch| batch.rows.is_empty());
            if !was_empty && pending.is_emptied(key) {
                pending.set(key.clone(), None);
            }
        }
        // Where nothing has happened since, the batch is simply the one from before, or none.
        for &key in written.iter().filter(|key| rows_of(&after, key) == rows_of(&today, key)) {
            pending.set(key.clone(), before.get(key).cloned());
        }
        Ok(reverted)
    }
}

fn counts(merged: &Merged) -> Counts {
    let mut counts = Counts::default();
    merged
        .outcomes
        .iter()
        .filter(|outcome| outcome.fate != Fate::Unchanged)
        .for_each(|outcome| outcome.count(&mut counts));
    counts
}
