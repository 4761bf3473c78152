//! New files, from their writing to their commit.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use ruleoff_column::Rows;
use serde::{Deserialize, Serialize};
use tokio::task::JoinHandle;

use super::{DataFile, Files, RowRange, SCRATCH, checksums};
use crate::parquet::Reads;
use crate::{Result, Store, StoreError, Writer, parquet};

/// No file is committed later than this after its writing, so one that is much older and in no commit never will be.
pub(crate) const LONGEST_WAIT: Duration = Duration::from_secs(3 * 86_400);

/// What the catalog knows of a file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FileRecord {
    pub file: Arc<DataFile>,
    pub(crate) checksum: u64,
}

/// A new file. The commit that first points to it waits until it is on the disk. Without one, it is deleted when dropped.
pub struct Written {
    pub file: Arc<DataFile>,
    checksum: u64,
    since: SystemTime,
    syncing: Option<JoinHandle<Result<()>>>,
    /// Until it is kept.
    doomed_in: Option<Arc<Files>>,
    _writer: Writer,
}

impl std::fmt::Debug for Written {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.file.fmt(f)
    }
}

impl Drop for Written {
    fn drop(&mut self) {
        // If it stays, `compact` finds it.
        self.doomed_in.iter().for_each(|files| drop(files.remove(&self.file.path)));
    }
}

impl Written {
    pub(crate) fn keep(&mut self) {
        self.doomed_in = None;
    }

    pub(crate) fn record(&self) -> FileRecord {
        FileRecord { file: self.file.clone(), checksum: self.checksum }
    }

    pub fn rows(&self, rows: Range<usize>) -> RowRange {
        RowRange { file: self.file.clone(), start: rows.start as u32, len: rows.len() as u32 }
    }
}

/// A file that another thread is writing. Dropping it waits for that thread, so that no file is left behind.
pub struct Unfinished(Option<std::thread::JoinHandle<Result<Written>>>);

impl Unfinished {
    pub fn finish(mut self) -> Result<Written> {
        let written =
            self.0.take().map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        written.unwrap_or_else(|| Err(StoreError::file("a new file")("it was finished twice")))
    }
}

impl Drop for Unfinished {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(|thread| drop(thread.join()));
    }
}

impl Store {
    /// Writes `chunks` end to end as a new file of the table or model `owner`, and starts to sync it.
    pub fn write(&self, owner: &str, chunks: &[Rows]) -> Result<Written> {
        self.write_for(owner, chunks, Reads::MostlyWhole)
    }

    /// As [`Store::write`], while the caller goes on.
    pub fn start_writing(&self, owner: &str, chunks: Vec<Rows>, reads: Reads) -> Result<Unfinished> {
        let (store, name) = (self.clone(), owner.to_string());
        let thread = std::thread::Builder::new().spawn(move || store.write_for(&name, &chunks, reads));
        Ok(Unfinished(Some(thread.map_err(StoreError::file(format!("a new file of `{owner}`")))?)))
    }

    fn write_for(&self, owner: &str, chunks: &[Rows], reads: Reads) -> Result<Written> {
        let (mut written, files) = (self.put(owner, chunks, reads)?, self.0.files.clone());
        let path = written.file.path.clone();
        written.syncing = (!self.is_trial()).then(|| self.0.files.runtime.spawn_blocking(move || files.sync(&path)));
        Ok(written)
    }

    /// Writes rows that are too many to hold in memory, to be read back before the command ends.
    pub fn write_scratch(&self, chunks: &[Rows]) -> Result<Written> {
        self.put(SCRATCH, chunks, Reads::InSlices)
    }

    fn put(&self, owner: &str, chunks: &[Rows], reads: Reads) -> Result<Written> {
        self.control().go_on()?;
        let path = format!("{owner}/{}.parquet", uuid::Uuid::new_v4().simple());
        let content = checksums::added(
            &path,
            parquet::encode(chunks, reads).map_err(StoreError::file(format!("a new file of `{owner}`")))?,
        );
        let file = Arc::new(DataFile { path, bytes: content.len() as u64 });
        let written =
            self.adopt(FileRecord { file, checksum: xxhash_rust::xxh3::xxh3_64(&content) }, SystemTime::now())?;
        self.0.files.put(&written.file.path, content.into()).map(|()| written)
    }

    /// For another process to commit.
    pub fn hand_over(&self, mut files: Vec<Written>) -> Result<Vec<FileRecord>> {
        self.make_durable(&mut files)?;
        files.iter_mut().for_each(Written::keep);
        Ok(files.iter().map(Written::record).collect())
    }

    /// Takes a file that was handed over, and was written after `since`.
    pub fn adopt(&self, FileRecord { file, checksum }: FileRecord, since: SystemTime) -> Result<Written> {
        Ok(Written {
            file,
            checksum,
            since,
            syncing: None,
            doomed_in: Some(self.0.files.clone()),
            _writer: self.writer()?,
        })
    }

    /// Returns once the files, and the folder entries that lead to them, would survive a power cut.
    pub(crate) fn make_durable(&self, written: &mut [Written]) -> Result<()> {
        for written in &mut *written {
            let failed = StoreError::file::<String>(self.0.files.place(&written.file.path).display().to_string());
            if super::owner_of(&written.file.path) == SCRATCH
                || written.since.elapsed().unwrap_or_default() > LONGEST_WAIT
            {
                return Err(failed("it is a scratch file, or was written more than three days ago".into()));
            }
            if let Some(syncing) = written.syncing.take() {
                self.wait(syncing).map_err(|lost| failed(lost.to_string()))??;
            }
        }
        if written.is_empty() { Ok(()) } else { self.0.files.sync_root() }
    }
}
