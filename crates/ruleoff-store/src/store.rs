use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use ruleoff_column::{Heading, Rows};
use ruleoff_schema::CommitId;
use tokio::runtime::{Handle, Runtime};

use crate::catalog::Catalog;
use crate::files::{Files, SCRATCH};
use crate::trial::TrialFolder;
use crate::upkeep::Directories;
use crate::{Control, DataFile, Result, RowRange, Snapshot, StoreError, Writer, parquet};

/// An open store. Clones share it. Its calls block, from any thread.
#[derive(Clone)]
pub struct Store(pub(crate) Arc<Parts>, pub(crate) Control);

pub(crate) struct Parts {
    pub catalog: Catalog,
    pub files: Arc<Files>,
    pub handle: Handle,
    pub directories: Directories,
    pub summaries: crate::summary::Summaries,
    pub segment_lists: crate::history::segment_lists::SegmentLists,
    /// The lock that all its [`Writer`]s share.
    pub writers: Mutex<Weak<std::fs::File>>,
    /// Whether other writers are waiting for this one.
    pub has_priority: AtomicBool,
    runtime: Option<Runtime>,
    /// For a draft: the store that it goes on from. A trial reads that one's files beside those in a folder of its own.
    pub original: Option<(Store, Option<TrialFolder>)>,
}

impl Parts {
    /// It takes the runtime even after an error, as that cannot just be dropped within another's task.
    pub fn new(opened: Result<(Files, Catalog)>, runtime: Runtime) -> Result<Parts> {
        let (files, catalog) = match opened {
            Ok((files, catalog)) => (files.into(), catalog),
            Err(error) => {
                runtime.shutdown_background();
                return Err(error);
            }
        };
        let (handle, (directories, summaries, segment_lists, writers, has_priority)) =
            (runtime.handle().clone(), Default::default());
        Ok(Parts {
            catalog,
            files,
            handle,
            directories,
            summaries,
            segment_lists,
            writers,
            has_priority,
            runtime: Some(runtime),
            original: None,
        })
    }

    pub fn draft(&self, of: &Store, base: CommitId, files: Arc<Files>, folder: Option<TrialFolder>) -> Parts {
        let (directories, summaries, segment_lists, writers, has_priority) = Default::default();
        Parts {
            catalog: self.catalog.draft(base),
            files,
            handle: self.handle.clone(),
            directories,
            summaries,
            segment_lists,
            writers,
            has_priority,
            runtime: None,
            original: Some((of.clone(), folder)),
        }
    }
}

/// Waits for the catalog or the files, also from within another runtime's task.
pub(crate) fn wait<T>(runtime: &Handle, future: impl Future<Output = T>) -> T {
    tokio::task::block_in_place(|| runtime.block_on(future))
}

impl Store {
    /// Whether it is a draft or a trial.
    pub fn is_draft(&self) -> bool {
        self.0.original.is_some()
    }

    /// Whether nothing that is written to it will last.
    pub fn is_trial(&self) -> bool {
        matches!(self.0.original, Some((_, Some(_))))
    }

    pub(crate) fn may_write(&self) -> Result<()> {
        if self.is_trial() { Ok(()) } else { self.0.catalog.may_write() }
    }

    /// Whether other machines may be using it.
    pub fn is_shared(&self) -> bool {
        self.0.catalog.is_shared()
    }

    fn holder_of(&self, file: &DataFile) -> &Store {
        let original =
            self.0.original.as_ref().filter(|_| !self.is_trial() || !self.0.files.place(&file.path).exists());
        original.map_or(self, |(store, _)| store.holder_of(file))
    }

    pub(crate) fn wait<T>(&self, future: impl Future<Output = T>) -> T {
        wait(&self.0.handle, future)
    }

    /// Waits for the catalog, and names it in an error.
    /// For a caller that has requests of its own to make.
    pub fn runtime(&self) -> &Handle {
        &self.0.handle
    }

    pub(crate) fn ask<T, E: Into<StoreError>>(
        &self,
        future: impl Future<Output = std::result::Result<T, E>>,
    ) -> Result<T> {
        self.wait(self.0.catalog.answer(future))
    }

    pub(crate) fn pool(&self) -> &sqlx::AnyPool {
        &self.0.catalog.pool
    }

    /// The store as of its latest commit.
    pub fn head(&self) -> Result<Snapshot> {
        Ok(Snapshot::new(self.clone(), self.ask(self.0.catalog.head())?))
    }

    /// The store as it was just after `commit`.
    pub fn at(&self, commit: CommitId) -> Result<Snapshot> {
        let head = self.head()?;
        if commit < CommitId::NONE || commit > head.commit() {
            return Err(StoreError::NoSuchCommit(commit));
        }
        Ok(Snapshot::new(self.clone(), commit))
    }

    /// A file without a name, on the project's disk. The system's own place for those may be memory, and is a last resort.
    pub fn temporary_file(&self) -> Result<std::fs::File> {
        let own = self.may_write().and_then(|()| self.in_scratch(|folder| tempfile::tempfile_in(folder)));
        own.or_else(|error| tempfile::tempfile().map_err(|_| error))
    }

    /// It is deleted when it is dropped, and no clean-up takes it while the writer is kept.
    pub fn temporary_folder(&self) -> Result<(tempfile::TempDir, Writer)> {
        let writer = self.writer()?;
        Ok((self.in_scratch(|folder| tempfile::tempdir_in(folder))?, writer))
    }

    fn in_scratch<T>(&self, make: impl FnOnce(&std::path::Path) -> std::io::Result<T>) -> Result<T> {
        let folder = self.0.files.place(SCRATCH);
        std::fs::create_dir_all(&folder).and_then(|()| make(&folder)).map_err(StoreError::file(folder.display()))
    }

    /// The rows of `ranges`, end to end. Each file is opened once.
    pub fn read(&self, ranges: &[&RowRange], headings: &[Heading]) -> Result<Rows> {
        self.control().go_on()?;
        let locate =
            || ranges.iter().map(|range| self.holder_of(&range.file).located(range)).collect::<Result<Vec<_>>>();
        let mut located = locate()?;
        loop {
            let error = match self.read_located(&located, headings) {
                Ok(rows) => return Ok(rows),
                Err(error) => error,
            };
            // Another process may have merged a file, and deleted it.
            ranges.iter().for_each(|range| self.holder_of(&range.file).0.directories.look_up_all());
            if std::mem::replace(&mut located, locate()?) == located {
                return Err(error);
            }
        }
    }

    fn read_located(&self, ranges: &[RowRange], headings: &[Heading]) -> Result<Rows> {
        let mut by_file: BTreeMap<&str, Vec<usize>> = BTreeMap::new();
        for (index, range) in ranges.iter().enumerate().filter(|(_, range)| range.len > 0) {
            by_file.entry(&range.file.path).or_default().push(index);
        }
        // For each range: which file's rows hold it, and where.
        let mut places: Vec<(usize, Range<usize>)> = vec![(0, 0..0); ranges.len()];
        let mut read = Vec::new();
        for mut indexes in by_file.into_values() {
            indexes.sort_by_key(|&index| ranges[index].start);
            let (mut wanted, mut count): (Vec<Range<usize>>, usize) = (Vec::new(), 0);
            for &index in &indexes {
                let (start, len) = (ranges[index].start as usize, ranges[index].len as usize);
                if wanted.last() != Some(&(start..start + len)) {
                    wanted.push(start..start + len);
                    count += len;
                }
                places[index] = (read.len(), count - len..count);
            }
            let file = &ranges[indexes[0]].file;
            read.push(parquet::read(&self.holder_of(file).0.files, file, &wanted, headings)?);
        }
        places.retain(|(_, rows)| !rows.is_empty());
        let stretches = places.chunk_by(|a, b| a.0 == b.0 && a.1.end == b.1.start);
        // Many short stretches are quicker to pick from the files' rows, laid end to end, than to lay end to end themselves.
        let count: usize = places.iter().map(|(_, rows)| rows.len()).sum();
        if stretches.clone().count() > (count / 256).max(16) {
            let starts: Vec<usize> =
                read.iter().scan(0, |end, rows| Some(std::mem::replace(end, *end + rows.len()))).collect();
            let mut picks = Vec::with_capacity(count);
            places.iter().for_each(|(file, rows)| picks.extend(rows.clone().map(|row| (starts[*file] + row) as u32)));
            return Ok(Rows::joined(read).into_taken(&picks));
        }
        let mut parts: Vec<Rows> =
            stretches.map(|run| read[run[0].0].slice(run[0].1.start..run[run.len() - 1].1.end)).collect();
        parts.push(Rows::empty(headings));
        drop(read);
        Ok(Rows::joined(parts))
    }
}

impl Drop for Parts {
    fn drop(&mut self) {
        wait(&self.handle, self.catalog.close());
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}
