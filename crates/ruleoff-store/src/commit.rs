//! Commits. A writer prepares its changes against a snapshot, outside any lock, and the catalog checks in its
//! transaction that what they rely on has not moved.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;

use chrono::{DateTime, Utc};
use ruleoff_schema::{CommitId, Date, DateRange, Project};
use serde::Serialize;

use crate::catalog::{Area, Record, Shelf};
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
}

impl Commit {
    pub fn is_load_or_undo(&self) -> bool {
        ["load", "undo"].contains(&self.command.as_str())
    }
}

/// Who is making a change, and with what command.
#[derive(Clone, Debug, Default)]
pub struct Note {
    pub author: String,
    pub command: String,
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
    /// Kept with the commit. They are no change to any table.
    pub rejects: Vec<crate::KeptError>,
    pub reject_log: crate::RejectLog,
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
        if let Some(cause) = &self.cause {
            entries.push((area(Shelf::Causes, "", DateRange::ALL), postcard::to_stdvec(cause)?));
        }
        if let Some(model) = &self.dropped_model {
            entries.push((area(Shelf::Drops, "", DateRange::ALL), postcard::to_stdvec(model)?));
        }
        if let Some(closing) = &self.closing {
            entries.push((area(Shelf::Closings, "", DateRange::ALL), postcard::to_stdvec(closing)?));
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

fn area(shelf: Shelf, name: &str, dates: DateRange) -> Area {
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
        let mut entries = changes.entries()?;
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

        let store = self.store();
        store.make_durable(&mut changes.files)?;
        if !store.0.has_priority.load(Relaxed) {
            store.wait_out(PRIORITY)?;
        }
        // Past this point the commit lands, whatever its caller says.
        store.control().go_on()?;
        let (author, command) = (note.author.clone(), note.command.clone());
        let committed = store.ask(store.0.catalog.append(Record {
            commit: Commit { id: CommitId::NONE, committed_at: DateTime::default(), author, command, message },
            project: postcard::to_stdvec(&project.files)?,
            files: changes.files.iter().map(Written::record).collect(),
            entries,
            relies_on,
            read_at: self.commit(),
        }));
        // After any other error the commit may yet have landed.
        if !matches!(committed, Err(crate::StoreError::Conflict(_) | crate::StoreError::Moved)) {
            changes.files.iter_mut().for_each(Written::keep);
        }
        let mark = committed?;
        // The commit has landed, and a claim may lag behind.
        store.claim(&store.0.files, mark).ok();
        Snapshot::new(store.clone(), mark.commit_id).summarize(changes).ok();
        Ok(mark.commit_id)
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
