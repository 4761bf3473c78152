//! The store as of one commit.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::OnceLock;

use ruleoff_schema::{CommitId, Date, DateRange, Edition, Project, ProjectFiles, Type};

use crate::catalog::{Area, Entry, Shelf};
use crate::renames::Renaming;
use crate::shape::Shape;
use crate::{Batch, BatchKey, Built, Cell, Commit, EntityCells, Result, Store, batch, cell};

/// What it shows never changes, whatever is committed later.
#[derive(Clone)]
pub struct Snapshot {
    store: Store,
    commit: CommitId,
    pub(crate) naming: Arc<Naming>,
    shows_accounts: bool,
}

/// The commit whose names its fields go by.
pub(crate) struct Naming {
    pub commit: CommitId,
    pub renamings: OnceLock<Arc<[Renaming]>>,
}

impl Snapshot {
    pub(crate) fn new(store: Store, commit: CommitId) -> Snapshot {
        Snapshot { store, commit, naming: Naming { commit, renamings: OnceLock::new() }.into(), shows_accounts: false }
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    pub fn commit(&self) -> CommitId {
        self.commit
    }

    /// The commit that upgraded the store to the current rules, unless it was made under them or this one is earlier.
    pub fn upgrade(&self) -> Option<CommitId> {
        self.store.0.catalog.upgrade().filter(|&upgrade| upgrade <= self.commit)
    }

    /// Of the rules by which this commit is read.
    pub fn edition(&self) -> Edition {
        if self.store.0.catalog.upgrade() == self.upgrade() { Edition::Current } else { Edition::First }
    }

    /// The store as of an earlier commit. Fields keep the names that they have in this one.
    pub fn earlier(&self, commit: CommitId) -> Snapshot {
        Snapshot { commit: commit.min(self.commit), ..self.clone() }
    }

    /// For the loader. To all others, the batches of a fund's accounts are not there: only their sum is.
    pub fn with_accounts(self) -> Snapshot {
        Snapshot { shows_accounts: true, ..self }
    }

    pub(crate) fn entries(&self, shelf: Shelf, name: &str, dates: DateRange) -> Result<Vec<Entry>> {
        self.store.control().go_on()?;
        let area = Area { shelf, name: name.into(), dates };
        self.store.ask(self.store.0.catalog.entries(&area, self.commit))
    }

    fn by_day<T>(
        &self,
        shelf: Shelf,
        name: &str,
        dates: DateRange,
        day: impl Fn(Vec<Entry>) -> T,
    ) -> Result<BTreeMap<Date, T>> {
        let mut days: BTreeMap<Date, Vec<Entry>> = BTreeMap::new();
        for entry in self.entries(shelf, name, dates)? {
            days.entry(entry.dates.first).or_default().push(entry);
        }
        Ok(days.into_iter().map(|(date, entries)| (date, day(entries))).collect())
    }

    pub fn batch_days(&self, table: &str, dates: DateRange) -> Result<BTreeMap<Date, BatchDay>> {
        self.by_day(Shelf::Batches, table, dates, |entries| BatchDay(entries, self.shows_accounts))
    }

    pub fn batches(&self, table: &str, dates: DateRange) -> Result<BTreeMap<BatchKey, Batch>> {
        let days = self.batch_days(table, dates)?.values().map(BatchDay::batches).collect::<Result<Vec<_>>>()?;
        Ok(days.into_iter().flatten().collect())
    }

    pub fn cell_days(&self, model: &str, dates: DateRange) -> Result<BTreeMap<Date, CellDay>> {
        let renamings = self.renamings()?;
        self.by_day(Shelf::Cells, model, dates, |entries| CellDay(entries, model.into(), renamings.clone()))
    }

    pub fn cell_day(&self, model: &str, date: Date) -> Result<CellDay> {
        Ok(CellDay(self.entries(Shelf::Cells, model, DateRange::day(date))?, model.into(), self.renamings()?))
    }

    pub fn cell(&self, model: &str, entity: &str, date: Date) -> Result<Option<Cell>> {
        let cells = self.cell_day(model, date)?.cells()?;
        Ok(cells.into_iter().find(|(known, _)| &**known == entity).map(|(_, cell)| cell))
    }

    /// The dates on which a table has ever had a batch.
    pub fn batch_dates(&self, table: &str, dates: DateRange) -> Result<Vec<Date>> {
        Ok(self.summary(table)?.dates().filter(|&date| dates.contains(date)).collect())
    }

    /// The latest on which it has one now.
    pub fn last_batch_date(&self, table: &str) -> Result<Option<Date>> {
        for date in self.batch_dates(table, DateRange::ALL)?.into_iter().rev() {
            if !self.batches(table, DateRange::day(date))?.is_empty() {
                return Ok(Some(date));
            }
        }
        Ok(None)
    }

    /// The dates on which a model has ever had a cell.
    pub fn cell_dates(&self, model: &str, dates: DateRange) -> Result<Vec<Date>> {
        self.store
            .ask(self.store.0.catalog.dates(&Area { shelf: Shelf::Cells, name: model.into(), dates }, self.commit))
    }

    /// The tables that this very commit changed, each with the dates of its batches or the starts of its rows.
    pub fn tables_written(&self) -> Result<Vec<(String, DateRange)>> {
        let mut written =
            self.store.ask(self.store.0.catalog.written_between(CommitId(self.commit.0 - 1), self.commit))?;
        written.retain(|area| [Shelf::Segments, Shelf::Batches].contains(&area.shelf));
        written.sort_by_key(|area| (area.shelf == Shelf::Batches, area.name.clone()));
        Ok(written.into_iter().map(|area| (area.name, area.dates)).collect())
    }

    /// The one that it is as of. `None` before the first.
    pub fn last_commit(&self) -> Result<Option<Commit>> {
        Ok(self.commits(self.commit)?.pop())
    }

    /// The commits from `first` on, oldest first.
    pub fn commits(&self, first: CommitId) -> Result<Vec<Commit>> {
        self.store.ask(self.store.0.catalog.commits(first, self.commit, None))
    }

    /// The project files that were in force at this commit.
    pub fn project_files(&self) -> Result<ProjectFiles> {
        let packed = self.store.ask(self.store.0.catalog.project(self.commit))?;
        Ok(packed.map(|packed| postcard::from_bytes(&packed)).transpose()?.unwrap_or_default())
    }

    /// For each version of the project files under which cells may have been built after a commit, one such build.
    pub fn builds_under_each_project(&self, after: CommitId) -> Result<Vec<CommitId>> {
        self.store.ask(self.store.0.catalog.builds_under_each_project(after, self.commit))
    }

    /// Those that one command made, oldest first.
    pub fn commits_of(&self, command: &str) -> Result<Vec<Commit>> {
        self.store.ask(self.store.0.catalog.commits(CommitId::NONE, self.commit, Some(command)))
    }

    pub(crate) fn shapes(&self) -> Result<BTreeMap<String, Shape>> {
        let shapes = self.store.ask(self.store.0.catalog.latest(Shelf::Shapes, self.commit))?;
        shapes.into_iter().map(|(table, packed)| Ok((table, postcard::from_bytes(&packed)?))).collect()
    }

    /// Refuses a project whose tables no longer describe the data that is stored.
    pub fn check(&self, project: &Project) -> Result<()> {
        let shapes = self.shapes()?;
        project
            .tables
            .values()
            .try_for_each(|table| shapes.get(&table.name).map_or(Ok(()), |shape| shape.admits(table)))
    }
}

/// The catalog's entries for one table and date, still packed.
#[derive(Default)]
pub struct BatchDay(Vec<Entry>, bool);

impl BatchDay {
    /// In order of entity and source.
    pub fn batches(&self) -> Result<Vec<(BatchKey, Batch)>> {
        let changes = self.changes()?.into_iter().map(|(key, _, batch)| (key, batch));
        Ok(latest(changes.collect()))
    }

    pub fn last_commit(&self) -> CommitId {
        self.0.iter().map(|entry| entry.commit).max().unwrap_or_default()
    }

    /// Then it has no removal either.
    pub fn is_of_one_commit(&self) -> bool {
        self.0.len() == 1
    }

    /// Every batch that was stored or removed, with its commit, oldest first.
    pub fn changes(&self) -> Result<Vec<(BatchKey, CommitId, Option<Batch>)>> {
        let mut changes = Vec::new();
        for entry in &self.0 {
            let batches = batch::unpack(&entry.packed, entry.dates.first, entry.commit)?;
            let is_shown = |batch: &Batch| self.1 || batch.marks.accounts.fund.is_none();
            changes.extend(batches.into_iter().map(|(key, batch)| (key, entry.commit, batch.filter(is_shown))));
        }
        Ok(changes)
    }
}

/// The catalog's entries for one model and date, still packed.
#[derive(Default)]
pub struct CellDay(Vec<Entry>, String, Arc<[Renaming]>);

impl CellDay {
    fn renamings_after(&self, entry: &Entry) -> &[Renaming] {
        &self.2[self.2.partition_point(|renaming| renaming.commit <= entry.commit)..]
    }

    fn layouts(&self, entry: &Entry) -> Result<Vec<Arc<crate::CellLayout>>> {
        let rename = |layout: Arc<_>| {
            self.renamings_after(entry).iter().fold(layout, |layout, renaming| renaming.layout(&self.1, &layout).into())
        };
        Ok(cell::unpack_layouts(&entry.packed, entry.commit)?.into_iter().map(rename).collect())
    }

    /// The name and type of every column that a cell has and that is not known, perhaps several times.
    pub(crate) fn columns(&self, is_known: impl Fn(&str, Type) -> bool) -> Result<Vec<(String, Type)>> {
        let unknown = |mut layouts: Vec<Arc<crate::CellLayout>>| {
            layouts.dedup_by(|a, b| Arc::ptr_eq(a, b));
            let columns = layouts.iter().flat_map(|layout| layout.columns());
            columns.filter(|(name, ty)| !is_known(name, *ty)).collect::<Vec<_>>()
        };
        let layouts = self.0.iter().map(|entry| self.layouts(entry)).collect::<Result<Vec<_>>>()?;
        let ever = unknown(layouts.concat());
        if ever.is_empty() || self.0.len() == 1 {
            return Ok(ever);
        }
        // Only the cells themselves tell which of those are still in use.
        Ok(unknown(self.cells()?.into_iter().filter_map(|(_, cell)| Some(cell.built?.layout.clone())).collect()))
    }

    pub fn last_commit(&self) -> CommitId {
        self.0.iter().map(|entry| entry.commit).max().unwrap_or_default()
    }

    /// Just the entries that came after a commit.
    pub fn since(mut self, commit: CommitId) -> CellDay {
        self.0.retain(|entry| entry.commit > commit);
        self
    }

    /// For each entity that has had a cell, the last commit that stored or removed it.
    pub fn last_commits(&self) -> Result<BTreeMap<Arc<str>, CommitId>> {
        Ok(self.versions()?.into_iter().map(|(entity, cell)| (entity, cell.commit)).collect())
    }

    /// In order of entity.
    pub fn cells(&self) -> Result<EntityCells> {
        Ok(latest(
            self.versions()?.into_iter().map(|(entity, cell)| (entity, Some(cell).filter(Cell::is_there))).collect(),
        ))
    }

    /// Every record that was stored, oldest first. One that removed its cell has nothing built.
    pub fn versions(&self) -> Result<EntityCells> {
        let mut versions = Vec::new();
        for entry in &self.0 {
            let mut cells = cell::unpack(&entry.packed, entry.commit)?;
            self.renamings_after(entry).iter().for_each(|renaming| renaming.cells(&self.1, &mut cells));
            versions.append(&mut cells);
        }
        Ok(versions)
    }

    /// Every version that any cell has had, oldest first.
    pub fn ever_built(&self) -> Result<Vec<(Arc<str>, Arc<Built>)>> {
        Ok(self.versions()?.into_iter().filter_map(|(entity, cell)| Some((entity, cell.built?))).collect())
    }

    /// By entity.
    pub fn built(&self) -> Result<BTreeMap<Arc<str>, Arc<Built>>> {
        Ok(self.cells()?.into_iter().filter_map(|(entity, cell)| Some((entity, cell.built?))).collect())
    }
}

/// Plays changes back, oldest first. `None` removes.
fn latest<K: Ord, V>(mut changes: Vec<(K, Option<V>)>) -> Vec<(K, V)> {
    if !changes.is_sorted_by(|a, b| a.0 < b.0) {
        changes.sort_by(|a, b| a.0.cmp(&b.0));
        changes.dedup_by(|later, earlier| {
            let same = later.0 == earlier.0;
            if same {
                earlier.1 = later.1.take();
            }
            same
        });
    }
    changes.into_iter().filter_map(|(key, value)| Some((key, value?))).collect()
}
