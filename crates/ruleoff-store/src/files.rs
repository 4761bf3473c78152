//! The folder of data files.

use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use object_store::local::LocalFileSystem;
use object_store::{ObjectStore, ObjectStoreExt};
use serde::{Deserialize, Serialize};
use tokio::runtime::Handle;
use tokio::task::JoinHandle;

use crate::store::wait;
use crate::{Result, StoreError};

/// An immutable Parquet file.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct DataFile {
    /// Relative to the store's `files` folder.
    pub path: String,
    pub bytes: u64,
}

impl DataFile {
    /// Its table or model.
    pub(crate) fn owner(&self) -> &str {
        self.path.split('/').next().unwrap_or_default()
    }
}

/// Adjacent rows of a file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RowRange {
    pub file: Arc<DataFile>,
    pub start: u32,
    pub len: u32,
}

/// A new file. The commit that first points to it waits until it is on the disk. Without one, it is deleted when dropped.
#[derive(Debug)]
pub struct Written {
    pub file: Arc<DataFile>,
    pub(crate) checksum: u64,
    syncing: Option<JoinHandle<Result<()>>>,
    doomed: Option<PathBuf>,
}

impl Drop for Written {
    fn drop(&mut self) {
        if let Some(place) = &self.doomed {
            std::fs::remove_file(place).ok();
        }
    }
}

/// Whether a file is meant for a commit.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Lifetime {
    Lasting,
    Scratch,
}

impl Written {
    pub(crate) fn keep(&mut self) {
        self.doomed = None;
    }

    pub fn rows(&self, rows: Range<usize>) -> RowRange {
        RowRange { file: self.file.clone(), start: rows.start as u32, len: rows.len() as u32 }
    }
}

pub(crate) struct Files {
    pub folder: PathBuf,
    objects: Arc<dyn ObjectStore>,
    runtime: Handle,
}

impl Files {
    pub fn open(folder: PathBuf, runtime: Handle) -> Result<Files> {
        let objects = LocalFileSystem::new_with_prefix(&folder).map_err(StoreError::file(folder.display()))?;
        Ok(Files { folder, objects: Arc::new(objects), runtime })
    }

    pub fn place(&self, file: &DataFile) -> PathBuf {
        self.folder.join(&file.path)
    }

    /// Writes a new file for a table or model, and starts to sync it: `object_store` never does.
    pub fn put(&self, owner: &str, content: Vec<u8>, lifetime: Lifetime) -> Result<Written> {
        let path = format!("{owner}/{}.parquet", uuid::Uuid::new_v4().simple());
        let file = Arc::new(DataFile { path, bytes: content.len() as u64 });
        let checksum = xxhash_rust::xxh3::xxh3_64(&content);
        let place = self.place(&file);
        wait(&self.runtime, self.objects.put(&file.path.as_str().into(), content.into()))
            .map_err(StoreError::file(place.display()))?;
        let doomed = Some(place.clone());
        let sync = move || {
            File::options()
                .append(true)
                .open(&place)
                .and_then(|file| file.sync_all())
                .map_err(StoreError::file(place.display()))?;
            place.parent().map_or(Ok(()), sync_folder)
        };
        Ok(Written {
            file,
            checksum,
            syncing: (lifetime == Lifetime::Lasting).then(|| self.runtime.spawn_blocking(sync)),
            doomed,
        })
    }

    pub fn get(&self, file: &DataFile, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        wait(&self.runtime, self.objects.get_ranges(&file.path.as_str().into(), ranges))
            .map_err(StoreError::file(self.place(file).display()))
    }

    pub fn remove(&self, file: &DataFile) -> Result<()> {
        wait(&self.runtime, self.objects.delete(&file.path.as_str().into()))
            .map_err(StoreError::file(self.place(file).display()))
    }

    /// Returns once the files, and the folder entries that lead to them, would survive a power cut.
    pub fn make_durable(&self, written: &mut [Written]) -> Result<()> {
        for written in &mut *written {
            let failed = StoreError::file::<String>(self.place(&written.file).display().to_string());
            let syncing = written.syncing.take().ok_or_else(|| failed("it is a scratch file".into()))?;
            wait(&self.runtime, syncing).map_err(|lost| failed(lost.to_string()))??;
        }
        if written.is_empty() { Ok(()) } else { sync_folder(&self.folder) }
    }
}

/// Makes the names in a folder survive a power cut.
pub fn sync_folder(folder: &Path) -> Result<()> {
    // Windows cannot open a folder as a file, and journals its entries by itself.
    if cfg!(unix) {
        File::open(folder).and_then(|folder| folder.sync_all()).map_err(StoreError::file(folder.display()))?;
    }
    Ok(())
}
