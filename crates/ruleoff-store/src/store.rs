use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use ruleoff_column::{Heading, Rows};
use ruleoff_schema::CommitId;
use tokio::runtime::{Builder, Handle, Runtime};

use crate::catalog::Catalog;
use crate::compact::Directories;
use crate::files::{Files, Lifetime, sync_folder};
use crate::{DataFile, Result, RowRange, Snapshot, StoreError, Written, parquet};

/// An open store. Clones share it. Its calls block, from any thread.
#[derive(Clone)]
pub struct Store(pub(crate) Arc<Parts>);

pub(crate) struct Parts {
    pub catalog: Catalog,
    pub files: Files,
    pub handle: Handle,
    pub directories: Directories,
    runtime: Option<Runtime>,
    /// For a trial: the store whose files it reads beside its own, and the folder that goes with it.
    trial_of: Option<(Store, tempfile::TempDir)>,
}

/// Waits for the catalog or the files, also from within another runtime's task.
pub(crate) fn wait<T>(runtime: &Handle, future: impl Future<Output = T>) -> T {
    tokio::task::block_in_place(|| runtime.block_on(future))
}

impl Store {
    /// Opens the store of the project in `project_folder`, and creates it on first use.
    pub fn open(project_folder: &Path) -> Result<Store> {
        Store::open_parts(project_folder).map(|parts| Store(parts.into()))
    }

    /// A copy to try things in, which is deleted when it is dropped. Only the catalog is copied.
    pub fn trial(&self) -> Result<Store> {
        let failed = || StoreError::file("a trial copy of the store");
        let folder = tempfile::Builder::new().prefix("ruleoff-trial-").tempdir().map_err(failed())?;
        std::fs::create_dir(folder.path().join("store")).map_err(failed())?;
        self.wait(self.0.catalog.copy_to(&folder.path().join("store/catalog.sqlite")))?;
        let mut parts = Store::open_parts(folder.path())?;
        parts.trial_of = Some((self.clone(), folder));
        Ok(Store(parts.into()))
    }

    pub fn is_trial(&self) -> bool {
        self.0.trial_of.is_some()
    }

    fn holder_of(&self, file: &DataFile) -> &Store {
        let original = self.0.trial_of.as_ref().filter(|_| !self.0.files.place(file).exists());
        original.map_or(self, |(store, _)| store.holder_of(file))
    }

    fn open_parts(project_folder: &Path) -> Result<Parts> {
        let folder = std::path::absolute(project_folder.join("store")).map_err(StoreError::file("store"))?;
        let (files, catalog) = (folder.join("files"), folder.join("catalog.sqlite"));
        let is_new = !catalog.exists();
        // Starting afresh beside data files would show an empty warehouse as if it were the truth.
        if files.read_dir().is_ok_and(|mut entries| entries.next().is_some()) && !catalog.exists() {
            return Err(StoreError::file(catalog.display())("it is missing, though the store has data files"));
        }
        std::fs::create_dir_all(&files).map_err(StoreError::file(files.display()))?;
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build();
        let runtime = runtime.map_err(StoreError::file(folder.display()))?;
        let handle = runtime.handle().clone();
        let catalog = wait(&handle, Catalog::open(&catalog))?;
        if is_new {
            folder.ancestors().take(2).try_for_each(sync_folder)?;
        }
        let files = Files::open(files, handle.clone())?;
        Ok(Parts {
            catalog,
            files,
            handle,
            directories: Directories::default(),
            runtime: Some(runtime),
            trial_of: None,
        })
    }

    pub(crate) fn wait<T>(&self, future: impl Future<Output = T>) -> T {
        wait(&self.0.handle, future)
    }

    pub(crate) fn pool(&self) -> &sqlx::AnyPool {
        &self.0.catalog.0
    }

    /// The store as of its latest commit.
    pub fn head(&self) -> Result<Snapshot> {
        Ok(Snapshot::new(self.clone(), self.wait(self.0.catalog.head())?))
    }

    /// The store as it was just after `commit`.
    pub fn at(&self, commit: CommitId) -> Result<Snapshot> {
        let head = self.head()?;
        if commit < CommitId::NONE || commit > head.commit() {
            return Err(StoreError::NoSuchCommit(commit));
        }
        Ok(head.earlier(commit))
    }

    /// Writes `chunks` end to end as a new file of the table or model `owner`.
    pub fn write(&self, owner: &str, chunks: &[Rows]) -> Result<Written> {
        self.put(owner, chunks, Lifetime::Lasting)
    }

    /// Writes rows that are too many to hold in memory, to be read back before the command ends.
    pub fn write_scratch(&self, chunks: &[Rows]) -> Result<Written> {
        self.put("_scratch", chunks, Lifetime::Scratch)
    }

    /// A file without a name, on the store's disk. The system's own place for those may be memory.
    pub fn temporary_file(&self) -> Result<std::fs::File> {
        tempfile::tempfile_in(&self.0.files.folder).map_err(StoreError::file(self.0.files.folder.display()))
    }

    /// On the store's disk too. It is deleted when it is dropped.
    pub fn temporary_folder(&self) -> Result<tempfile::TempDir> {
        let parent = self.0.files.folder.join("_scratch");
        std::fs::create_dir_all(&parent)
            .and_then(|()| tempfile::tempdir_in(&parent))
            .map_err(StoreError::file(parent.display()))
    }

    fn put(&self, owner: &str, chunks: &[Rows], lifetime: Lifetime) -> Result<Written> {
        let content = parquet::encode(chunks).map_err(StoreError::file(format!("a new file of `{owner}`")))?;
        self.0.files.put(owner, content, lifetime)
    }

    /// The rows of `ranges`, end to end. Each file is opened once.
    pub fn read(&self, ranges: &[&RowRange], headings: &[Heading]) -> Result<Rows> {
        let locate =
            || ranges.iter().map(|range| self.holder_of(&range.file).located(range)).collect::<Result<Vec<_>>>();
        let mut located = locate()?;
        loop {
            let error = match self.read_located(&located, headings) {
                Ok(rows) => return Ok(rows),
                Err(error) => error,
            };
            // Another process may have merged a file, and deleted it.
            ranges.iter().for_each(|range| self.holder_of(&range.file).0.directories.forget());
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
