//! Commits. A writer prepares its changes against a snapshot, outside any lock, and the catalog checks in its
//! transaction that what they rely on has not moved.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;

use chrono::{DateTime, Utc};
use ruleoff_schema::{Approval, SETTINGS, listed};
use ruleoff_schema::{CommitId, Date, DateRange, Project};
use serde::Serialize;

use crate::catalog::{Area, Record, Shelf};
use crate::claim::CommitMark;
use crate::journal::MERGES;
use crate::proposals::{ProposalEvent, ProposalId};
use crate::shape::Shape;
use crate::{Batch, BatchKey, Closing, EntityCells, Result, Segment, Snapshot, Store, Written, batch, cell, rejects};

#[derive(Clone, Debug, Serialize)]
pub struct Commit {
    #[serde(rename = "commit_id")]
    pub id: CommitId,
    pub committed_at: DateTime<Utc>,
    pub author: String,
    pub command: String,
    pub message: String,
    /// That its author gave.
    pub reason: Option<String>,
    /// The second author, where the command was a proposal.
    pub approver: Option<String>,
}

impl Commit {
    pub fn is_load_or_undo(&self) -> bool {
        ["load", "undo", "merge-security"].contains(&self.command.as_str())
    }
}

/// Who is making a change, and with what command.
#[derive(Clone, Debug, Default)]
pub struct Note {
    pub author: String,
    pub command: String,
    pub reason: Option<String>,
    /// The proposal that it carries out, and who approved that.
    pub approval: Option<(ProposalId, String)>,
}

impl Note {
    pub fn new(author: impl Into<String>, command: impl Into<String>) -> Note {
        Note { author: author.into(), command: command.into(), ..Note::default() }
    }

    /// For a commit that is yet to be made. `what` says what it does.
    pub(crate) fn commit(&self, what: String) -> Commit {
        let Note { author, command, reason, approval } = self.clone();
        let signed = approval
            .as_ref()
            .map(|(id, approver)| format!(", by proposal {id} of {author}, which {approver} approved"));
        let message = format!(
            "{what}{}{}",
            signed.unwrap_or_default(),
            reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default()
        );
        Commit {
            id: CommitId::NONE,
            committed_at: DateTime::default(),
            author,
            command,
            message,
            reason,
            approver: approval.map(|(_, approver)| approver),
        }
    }
}

#[derive(Debug, Default)]
pub struct Changes {
    pub files: Vec<Written>,
    /// By table. `None` removes a batch.
    pub batches: BTreeMap<String, BTreeMap<BatchKey, Option<Batch>>>,
    /// By table.
    pub segments: BTreeMap<String, Vec<Segment>>,
    /// By model and date.
    pub cells: BTreeMap<(String, Date), EntityCells>,
    pub closing: Option<Closing>,
    /// The model that is finished with. `cells` removes all that it has.
    pub dropped_model: Option<String>,
    pub stand_ins: Vec<crate::AcceptedStandIn>,
    pub proposal: Option<ProposalEvent>,
    pub renaming: Option<crate::Renaming>,
    pub purge: Option<crate::Purge>,
    /// Each old security whose rows it stores under a new one.
    pub merges: Vec<[String; 2]>,
    /// Kept with the commit. They are no change to any table.
    pub rejects: Vec<crate::KeptError>,
    pub reject_log: crate::RejectLog,
    /// For its [`Receipt`](crate::Receipt).
    pub files_loaded: Vec<String>,
    pub rows_left_out: Vec<usize>,
    pub names: crate::Names,
    /// Models whose cells on these dates must be as they were read.
    pub cells_read: Vec<(String, DateRange)>,
    /// Tables that must be as they were read, though they are not written to.
    pub tables_read: Vec<String>,
    /// For the journal, by table. They are no change to any table either.
    pub sendings: BTreeMap<String, Vec<crate::Sending>>,
    pub cause: Option<crate::Cause>,
    /// Tables whose journal must be as it was read, whatever else is loaded into them.
    pub sendings_read: Vec<String>,
    /// By event table, as this commit leaves them.
    pub key_ranges: BTreeMap<String, crate::KeyRanges>,
}

impl Changes {
    pub fn is_empty(&self) -> bool {
        self.tables().next().is_none() && self.cells.values().all(Vec::is_empty) && self.closing.is_none()
    }

    fn tables(&self) -> impl Iterator<Item = (Shelf, &String)> {
        let batches = self.batches.iter().filter(|(_, batches)| !batches.is_empty());
        let segments = self.segments.iter().filter(|(_, segments)| !segments.is_empty());
        batches.map(|(table, _)| (Shelf::Batches, table)).chain(segments.map(|(table, _)| (Shelf::Segments, table)))
    }

    fn entries(&self) -> Result<Vec<(Area, Vec<u8>)>> {
        let mut entries = Vec::new();
        for (table, batches) in &self.batches {
            for day in batches.iter().collect::<Vec<_>>().chunk_by(|a, b| a.0.date == b.0.date) {
                entries.push((
                    area(Shelf::Batches, table, DateRange::day(day[0].0.date)),
                    batch::pack(day.iter().copied())?,
                ));
            }
        }
        for (table, segments) in &self.segments {
            for segment in segments {
                entries.push((area(Shelf::Segments, table, segment.starts), segment.pack()?));
            }
        }
        for ((model, date), cells) in self.cells.iter().filter(|(_, cells)| !cells.is_empty()) {
            entries.push((area(Shelf::Cells, model, DateRange::day(*date)), cell::pack(cells)?));
        }
        for (table, sendings) in &self.sendings {
            let dates = sendings.iter().map(|sending| sending.dates).reduce(DateRange::hull).unwrap_or(DateRange::ALL);
            entries.push((area(Shelf::Sendings, table, dates), postcard::to_stdvec(sendings)?));
        }
        let for_all_dates = [
            (Shelf::Causes, "", self.cause.as_ref().map(postcard::to_stdvec)),
            (Shelf::Causes, MERGES, (!self.merges.is_empty()).then(|| postcard::to_stdvec(&self.merges))),
            (Shelf::Drops, "", self.dropped_model.as_ref().map(postcard::to_stdvec)),
            (Shelf::Proposals, "", self.proposal.as_ref().map(postcard::to_stdvec)),
            (Shelf::Closings, "", self.closing.as_ref().map(postcard::to_stdvec)),
            (Shelf::Renames, "", self.renaming.as_ref().map(postcard::to_stdvec)),
            (Shelf::Purges, "", self.purge.as_ref().map(postcard::to_stdvec)),
        ];
        for (shelf, name, packed) in for_all_dates {
            entries.extend(packed.transpose()?.map(|packed| (area(shelf, name, DateRange::ALL), packed)));
        }
        if let Some(dates) = DateRange::spanning(self.stand_ins.iter().map(|accepted| accepted.date)) {
            entries.push((area(Shelf::StandIns, "", dates), postcard::to_stdvec(&self.stand_ins)?));
        }
        if !self.rejects.is_empty() {
            entries.push((area(Shelf::Rejects, "", DateRange::ALL), postcard::to_stdvec(&self.rejects)?));
        }
        if self.reject_log != crate::RejectLog::default() {
            entries.push((area(Shelf::Rejects, rejects::LOG, DateRange::ALL), postcard::to_stdvec(&self.reject_log)?));
        }
        if self.names != crate::Names::default() {
            entries.push((area(Shelf::Names, "", DateRange::ALL), postcard::to_stdvec(&self.names)?));
        }
        Ok(entries)
    }
}

/// An error that may be a [`StoreError::Conflict`](crate::StoreError::Conflict).
pub trait MayConflict {
    fn is_conflict(&self) -> bool;
}

/// Its holder's attempt cannot be overtaken, since all others wait for it before they commit.
const PRIORITY: &str = "priority";

impl Store {
    /// Syncs `files`, and then runs the catalog's `transaction`, which commits.
    pub(crate) fn land(
        &self,
        files: &mut [Written],
        transaction: impl Future<Output = Result<CommitMark>>,
    ) -> Result<CommitId> {
        self.make_durable(files)?;
        if !self.0.has_priority.load(Relaxed) {
            self.wait_out(PRIORITY)?;
        }
        // Past this point the commit lands, whatever its caller says.
        self.control().go_on()?;
        let committed = self.ask(transaction);
        // After any other error the commit may yet have landed.
        if !matches!(committed, Err(crate::StoreError::Conflict(_) | crate::StoreError::Moved)) {
            files.iter_mut().for_each(Written::keep);
        }
        let mark = committed?;
        // The commit has landed, and a claim may lag behind.
        self.claim(&self.0.files, mark).ok();
        Ok(mark.commit_id)
    }

    /// Runs `attempt` again, from a new snapshot, each time that another writer gets in first. After the second time the
    /// others are held back, or a long load would never land among short ones.
    pub fn until_unopposed<T, E: MayConflict>(
        &self,
        mut attempt: impl FnMut() -> std::result::Result<T, E>,
    ) -> std::result::Result<T, E> {
        let (mut priority, mut tries) = (None, 0);
        loop {
            tries += 1;
            match attempt() {
                // Each conflict is another writer's success, and only those that had passed the gate can still cause one.
                Err(error) if error.is_conflict() && tries < 1000 => {}
                result => {
                    self.0.has_priority.fetch_and(priority.is_none(), Relaxed);
                    return result;
                }
            }
            if tries == 2 {
                priority = self.lock(PRIORITY).ok();
                self.0.has_priority.fetch_or(priority.is_some(), Relaxed);
            }
        }
    }
}

pub(crate) fn area(shelf: Shelf, name: &str, dates: DateRange) -> Area {
    Area { shelf, name: name.into(), dates }
}

impl Snapshot {
    /// Commits changes that were worked out from this snapshot. They are on the disk when this returns.
    ///
    /// Fails with [`StoreError::Conflict`](crate::StoreError::Conflict) if what they write or have read has changed
    /// since, or if they write cells and a period has been closed since.
    #[tracing::instrument(level = "debug", name = "commit", skip_all, fields(command = note.command, files = changes.files.len()))]
    pub fn commit_changes(
        &self,
        mut changes: Changes,
        project: &Project,
        note: &Note,
        message: String,
    ) -> Result<CommitId> {
        changes.proposal = changes.proposal.or(note.approval.as_ref().map(|&(id, _)| ProposalEvent::Approved(id)));
        if !changes.cells.is_empty()
            && self.renamings()?.last().is_some_and(|renaming| renaming.unwritten(&project.files).next().is_some())
        {
            return Err(crate::StoreError::refused("a field has been renamed meanwhile", "run the command again"));
        }
        let mut entries = changes.entries()?;
        entries.extend(changes.receipts()?);
        let mut relies_on: Vec<Area> =
            changes.tables().map(|(shelf, table)| area(shelf, table, DateRange::ALL)).collect();
        let shapes = if relies_on.is_empty() { BTreeMap::new() } else { self.shapes()? };
        for table in changes.tables().filter_map(|(_, table)| project.tables.get(table)) {
            let shape = Shape::after_writing(table, shapes.get(&table.name));
            if shapes.get(&table.name) != Some(&shape) {
                entries.push((area(Shelf::Shapes, &table.name, DateRange::ALL), postcard::to_stdvec(&shape)?));
            }
        }
        let columns = self.new_columns(&changes)?;
        if !columns.is_empty() {
            entries.push((area(Shelf::Columns, "", DateRange::ALL), postcard::to_stdvec(&columns)?));
        }
        relies_on.extend(changes.cells.keys().map(|(model, date)| area(Shelf::Cells, model, DateRange::day(*date))));
        relies_on.extend(changes.cells_read.iter().map(|(model, dates)| area(Shelf::Cells, model, *dates)));
        relies_on.extend(changes.sendings_read.iter().map(|table| area(Shelf::Sendings, table, DateRange::ALL)));
        for shelf in [Shelf::Batches, Shelf::Segments, Shelf::Sendings] {
            relies_on.extend(changes.tables_read.iter().map(|table| area(shelf, table, DateRange::ALL)));
        }
        if !changes.cells.is_empty() || changes.closing.is_some() {
            relies_on.push(area(Shelf::Closings, "", DateRange::ALL));
        }
        // A load that is all rejected writes to no table, and must stop a close all the same.
        relies_on.extend(changes.closing.is_some().then(|| area(Shelf::Rejects, rejects::LOG, DateRange::ALL)));
        relies_on.extend((changes.names != crate::Names::default()).then(|| area(Shelf::Names, "", DateRange::ALL)));

        relies_on.extend(changes.proposal.as_ref().map(|_| area(Shelf::Proposals, "", DateRange::ALL)));
        // Either changes the meaning of what was read.
        relies_on.extend([Shelf::Renames, Shelf::Purges].map(|shelf| area(shelf, "", DateRange::ALL)));
        relies_on.extend(changes.cause.as_ref().map(|_| area(Shelf::Causes, MERGES, DateRange::ALL)));
        let message = message + &self.approvals_given_up(project)?;
        let store = self.store();
        let record = Record {
            commit: note.commit(message),
            project: postcard::to_stdvec(&project.files)?,
            files: changes.files.iter().map(Written::record).collect(),
            entries,
            relies_on,
            read_at: self.commit(),
        };
        if let Some(held) = &store.0.catalog.held {
            return store.control().go_on().map(|()| held.hold(record, changes.files));
        }
        let commit = store.land(&mut changes.files, store.0.catalog.append(vec![record]))?;
        Snapshot::new(store.clone(), commit).summarize(changes).ok();
        Ok(commit)
    }

    /// Words for a commit's message, if it is the first under files that ask for less approval than before.
    fn approvals_given_up(&self, project: &Project) -> Result<String> {
        let before =
            self.project_files()?.remove(SETTINGS).filter(|before| Some(before) != project.files.get(SETTINGS));
        let before = before.and_then(|before| Approval::of_settings(&before).ok()).unwrap_or_default();
        let given_up: Vec<&str> = before.0.difference(&project.team.approval.0).map(|right| right.name()).collect();
        Ok(if given_up.is_empty() {
            String::new()
        } else {
            format!(" (approval is no longer asked for {})", listed(given_up))
        })
    }

    /// Saves the next command from reading what this commit wrote.
    #[tracing::instrument(level = "debug", skip_all)]
    fn summarize(&self, mut changes: Changes) -> Result<()> {
        let mut savings = Vec::new();
        for (table, _) in changes.batches.iter().filter(|(_, batches)| !batches.is_empty()) {
            self.summary(table)?;
            savings.extend(
                changes.key_ranges.remove(table).map(|ranges| ranges.saving(table, self.commit())).transpose()?,
            );
        }
        if changes.batches.values().any(|batches| !batches.is_empty()) {
            savings.extend(self.store().unsaved_summaries()?);
        }
        self.store().save(savings)
    }
}
