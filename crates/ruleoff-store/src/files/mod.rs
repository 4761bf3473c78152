//! The data files, in a folder or a bucket.

mod bucket;
mod checksums;
mod folder;
mod written;

use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use bytes::Bytes;
use ruleoff_schema::Address;
use serde::{Deserialize, Serialize};
use tokio::runtime::Handle;

pub use bucket::Bucket;
pub(crate) use checksums::Checked;
pub(crate) use folder::make_private;
pub use folder::{list as list_folders, sync_folder, write_whole};
pub(crate) use written::LONGEST_WAIT;
pub use written::{FileRecord, Unfinished, Written};

use crate::{Observer, Result, Step, StoreError};

/// The owner of files that no commit will point to. They are always in the project's own folder.
pub(crate) const SCRATCH: &str = "_scratch";

/// An immutable Parquet file.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct DataFile {
    /// Its table or model, a slash, and a name that is never used again.
    pub path: String,
    pub bytes: u64,
}

pub(crate) fn owner_of(path: &str) -> &str {
    path.split('/').next().unwrap_or_default()
}

/// Adjacent rows of a file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RowRange {
    pub file: Arc<DataFile>,
    pub start: u32,
    pub len: u32,
}

pub struct Listed {
    pub path: String,
    pub bytes: u64,
    pub modified: SystemTime,
}

pub(crate) struct Files {
    /// A folder, or a bucket's URL.
    root: PathBuf,
    bucket: Option<Bucket>,
    /// The project's `store/files`.
    pub own_folder: PathBuf,
    pub observer: Observer,
    runtime: Handle,
}

impl Files {
    pub fn open(
        project_folder: &Path,
        address: Option<&Address>,
        runtime: Handle,
        observer: Observer,
    ) -> Result<Files> {
        let own_folder = project_folder.join("store/files");
        let (root, bucket) = match address {
            None => (own_folder.clone(), None),
            Some(Address::Folder(folder)) => (project_folder.join(folder), None),
            Some(Address::S3(url) | Address::Postgres(url)) => {
                (url.as_str().into(), Some(Bucket::open(url, runtime.clone()).map_err(StoreError::file(url))?))
            }
        };
        Ok(Files { root, bucket, own_folder, observer, runtime })
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn place(&self, path: &str) -> PathBuf {
        if owner_of(path) == SCRATCH { &self.own_folder } else { &self.root }.join(path)
    }

    fn bucket_of(&self, path: &str) -> Option<&Bucket> {
        self.bucket.as_ref().filter(|_| owner_of(path) != SCRATCH)
    }

    pub fn damaged(&self, file: &DataFile, fault: impl ToString) -> StoreError {
        StoreError::DamagedFile {
            path: file.path.clone(),
            place: self.place(&file.path).display().to_string(),
            fault: fault.to_string(),
        }
    }

    /// It is not durable until it has been synced.
    pub fn put(&self, path: &str, content: Bytes) -> Result<()> {
        let place = self.place(path);
        let put = |()| {
            self.bucket_of(path)
                .map_or_else(|| folder::put(&place, &content), |bucket| bucket.put(path, content.clone()))
        };
        (self.observer)(Step::Write(&place)).and_then(put).map_err(StoreError::file(place.display()))
    }

    /// A small file beside the tables' folders.
    pub fn note(&self, name: &str) -> Result<Option<Vec<u8>>> {
        let place = self.place(name);
        match self.bucket.as_ref().map_or_else(|| std::fs::read(&place), |bucket| bucket.get_all(name)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            read => read.map(Some).map_err(StoreError::file(place.display())),
        }
    }

    /// It is not synced.
    pub fn replace_note(&self, name: &str, content: Vec<u8>) -> Result<()> {
        let place = self.place(name);
        let put = match &self.bucket {
            Some(bucket) => bucket.put(name, content.into()),
            None => folder::replace(&place, &content),
        };
        put.map_err(StoreError::file(place.display()))
    }

    /// Syncs a file and its owner's folder. [`Files::sync_root`] must follow.
    pub fn sync(&self, path: &str) -> Result<()> {
        let place = self.place(path);
        let sync = |()| if self.bucket.is_some() { Ok(()) } else { folder::sync_file(&place) };
        (self.observer)(Step::SyncFile(&place)).and_then(sync).map_err(StoreError::file(place.display()))?;
        place.parent().map_or(Ok(()), |folder| self.sync_folder(folder))
    }

    pub fn sync_root(&self) -> Result<()> {
        self.sync_folder(&self.root)
    }

    fn sync_folder(&self, folder: &Path) -> Result<()> {
        let sync = |()| if self.bucket.is_some() { Ok(()) } else { sync_folder(folder) };
        (self.observer)(Step::SyncFolder(folder)).and_then(sync).map_err(StoreError::file(folder.display()))
    }

    /// Makes the root folder, if it is one, so that it stays.
    pub fn make_root(&self) -> Result<()> {
        if self.bucket.is_none() {
            make_private(&self.root).map_err(StoreError::file(self.root.display()))?;
            self.root.ancestors().skip(1).take(2).try_for_each(|folder| self.sync_folder(folder))?;
        }
        Ok(())
    }

    /// Unchecked. All that is decoded comes through [`Checked`].
    fn get(&self, file: &DataFile, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let place = self.place(&file.path);
        let get = |()| {
            self.bucket_of(&file.path)
                .map_or_else(|| folder::get(&place, ranges), |bucket| bucket.get(&file.path, ranges))
        };
        match (self.observer)(Step::Read(&place)).and_then(get) {
            Ok(read) if read.iter().zip(ranges).all(|(bytes, range)| bytes.len() as u64 == range.end - range.start) => {
                Ok(read)
            }
            Ok(_) => Err(self.damaged(file, "it is cut short")),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Err(self.damaged(file, "it is missing")),
            Err(error) => Err(StoreError::file(place.display())(error)),
        }
    }

    /// All of a file, if it is just as it was written.
    pub fn get_whole(&self, record: &FileRecord) -> Result<Bytes> {
        let content = self.get(&record.file, std::slice::from_ref(&(0..record.file.bytes)))?.pop().unwrap_or_default();
        let is_whole = xxhash_rust::xxh3::xxh3_64(&content) == record.checksum;
        if is_whole { Ok(content) } else { Err(self.damaged(&record.file, "it does not match its checksum")) }
    }

    pub fn remove(&self, path: &str) -> Result<()> {
        let place = self.place(path);
        let remove = |()| match self.bucket_of(path) {
            Some(bucket) => bucket.remove(path),
            None if place.is_dir() => std::fs::remove_dir_all(&place),
            None => std::fs::remove_file(&place),
        };
        match (self.observer)(Step::Remove(&place)).and_then(remove) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(StoreError::file(place.display())(error)),
            _ => Ok(()),
        }
    }

    /// Those that are named as ours are, whether or not the catalog has them.
    pub fn list(&self) -> Result<Vec<Listed>> {
        let listed = self.bucket.as_ref().map_or_else(|| folder::list(&self.root), |bucket| bucket.list(""));
        let is_ours = |path: &str| {
            let name = path.split_once('/').and_then(|(_, name)| name.strip_suffix(".parquet"));
            owner_of(path) != SCRATCH && name.is_some_and(|name| uuid::Uuid::try_parse(name).is_ok())
        };
        Ok(listed
            .map_err(StoreError::file(self.root.display()))?
            .into_iter()
            .filter(|file| is_ours(&file.path))
            .collect())
    }

    pub fn list_scratch(&self) -> Result<Vec<Listed>> {
        let listed = folder::list(&self.own_folder).map_err(StoreError::file(self.own_folder.display()))?;
        Ok(listed.into_iter().filter(|file| owner_of(&file.path) == SCRATCH).collect())
    }
}
