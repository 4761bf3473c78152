//! Where a load's data comes from. A source gives bytes, which a format then reads, or Arrow batches.
//!
//! ```text
//! a file          ─► bytes   ─► Format ─┐
//! a data frame    ─► batches ───────────┴─► named columns
//! ```
//!
//! A source must be able to start again, since a load may read it twice: where a late value changes how its numbers are
//! read, or where another writer commits first.

pub(crate) mod archive;
pub(crate) mod bucket;
pub(crate) mod database;

use std::fmt;
use std::fs::File;
use std::io::{self, Read};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use arrow::datatypes::SchemaRef;
use arrow::error::ArrowError;
use arrow::record_batch::{RecordBatch, RecordBatchIterator, RecordBatchReader};
use ruleoff_schema::Fingerprint;
use ruleoff_store::{Control, Progress};

/// Progress is reported each time that this many more bytes have been read.
const STEP_BYTES: u64 = 1 << 20;

pub trait Source: fmt::Debug + Send + Sync {
    /// What reports and stored rows call it. It may have folders in it, as a path does.
    fn name(&self) -> &str;

    /// In bytes, or 0 where that is not known.
    fn size(&self) -> u64;

    /// Each call gives the same content, from its start.
    fn open(&self) -> io::Result<Content>;

    /// Tells its name and content from those of other sources. Without one, a load that only repeats stored rows is
    /// always recorded, since it cannot be known for the very load that stored them.
    fn fingerprint(&self) -> Option<Fingerprint>;
}

pub enum Content {
    /// Bytes that can be read in any order, as Parquet and workbooks need.
    File(File),
    /// Bytes that come once, in order. A format that needs them in another order gets a temporary copy.
    Stream(Box<dyn Read>),
    Batches(Box<dyn RecordBatchReader>),
}

#[derive(Debug)]
pub(crate) struct FileSource {
    pub path: PathBuf,
    pub name: String,
    pub size: u64,
    /// Where the file is a copy that goes with it.
    #[expect(dead_code, reason = "it is kept only to be dropped")]
    pub scratch: Option<Arc<tempfile::TempDir>>,
}

/// One that could not be fetched or unpacked. It is rejected as a file that cannot be read is.
#[derive(Debug)]
pub(crate) struct Unreadable {
    pub name: String,
    pub why: String,
}

impl Source for Unreadable {
    fn name(&self) -> &str {
        &self.name
    }

    fn size(&self) -> u64 {
        0
    }

    fn open(&self) -> io::Result<Content> {
        Err(io::Error::other(self.why.clone()))
    }

    fn fingerprint(&self) -> Option<Fingerprint> {
        Some(Fingerprint::of(&self.name).and(&self.why))
    }
}

/// Real files shrink up to about 50 times, and deflate can reach 1,000.
pub(crate) fn check_growth(packed: u64, unpacked: u64) -> io::Result<()> {
    let is_plausible = unpacked <= (64 << 20) + 250 * packed;
    if is_plausible { Ok(()) } else { Err(io::Error::other("it unpacks to more than 250 times its size")) }
}

impl Source for FileSource {
    fn name(&self) -> &str {
        &self.name
    }

    fn size(&self) -> u64 {
        self.size
    }

    fn open(&self) -> io::Result<Content> {
        let file = File::open(&self.path)?;
        Ok(if file.metadata()?.is_file() { Content::File(file) } else { Content::Stream(Box::new(file)) })
    }

    /// By its name, its size and how it begins.
    fn fingerprint(&self) -> Option<Fingerprint> {
        let mut start = Vec::new();
        // A pipe can be read only once. A file that cannot be read has been rejected.
        if self.path.is_file() {
            File::open(&self.path).and_then(|file| file.take(1 << 14).read_to_end(&mut start)).ok();
        }
        Some(Fingerprint::of(&self.name).and(self.size).and(String::from_utf8_lossy(&start)))
    }
}

type Batches = Box<dyn RecordBatchReader>;

/// What a batch counts for in the progress of a load.
pub(crate) fn nominal_bytes(batch: &RecordBatch) -> u64 {
    8 * (batch.num_rows() * batch.num_columns()) as u64
}

/// A stream of Arrow record batches, such as a data frame or a query gives. A row's number stands for its line.
pub struct BatchSource {
    name: String,
    size: u64,
    open: Box<dyn Fn() -> Result<Batches, ArrowError> + Send + Sync>,
}

impl BatchSource {
    /// `open` starts the stream afresh.
    pub fn new(name: &str, open: impl Fn() -> Result<Batches, ArrowError> + Send + Sync + 'static) -> BatchSource {
        BatchSource { name: name.into(), size: 0, open: Box::new(open) }
    }

    /// Of batches that are all at hand.
    pub fn of_batches(name: &str, schema: SchemaRef, batches: Vec<RecordBatch>) -> BatchSource {
        /// A frame may be one long batch, and progress is told batch by batch.
        const STEP_ROWS: usize = 1 << 16;
        let steps = |batch: RecordBatch| {
            (0..batch.num_rows())
                .step_by(STEP_ROWS)
                .map(move |start| batch.slice(start, STEP_ROWS.min(batch.num_rows() - start)))
        };
        let batches: Vec<RecordBatch> = batches.into_iter().flat_map(steps).collect();
        let size = batches.iter().map(nominal_bytes).sum();
        BatchSource {
            size,
            ..BatchSource::new(name, move || {
                Ok(Box::new(RecordBatchIterator::new(batches.clone().into_iter().map(Ok), schema.clone())))
            })
        }
    }
}

impl fmt::Debug for BatchSource {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_tuple("BatchSource").field(&self.name).finish()
    }
}

impl Source for BatchSource {
    fn name(&self) -> &str {
        &self.name
    }

    fn size(&self) -> u64 {
        self.size
    }

    fn open(&self) -> io::Result<Content> {
        (self.open)().map(Content::Batches).map_err(io::Error::other)
    }

    fn fingerprint(&self) -> Option<Fingerprint> {
        None
    }
}

/// Reports how far into one source the reading has come, and stops it once the load is cancelled. Clones share the count.
#[derive(Clone, Default)]
pub(crate) struct Meter {
    control: Control,
    size: u64,
    reported: Arc<AtomicU64>,
}

impl Meter {
    pub fn new(control: &Control, size: u64) -> Meter {
        Meter { control: control.clone(), size, reported: Arc::default() }
    }

    pub fn restart(&self) {
        self.reported.store(0, Relaxed);
    }

    /// Only the furthest place counts, so a source that is read twice adds up to its size and no more.
    pub fn reach(&self, bytes: u64) {
        let bytes = bytes.min(self.size);
        if let by @ 1.. = bytes.saturating_sub(self.reported.fetch_max(bytes, Relaxed)) {
            self.control.report(Progress::Advanced { by });
        }
    }

    /// For a format that counts rows, and not bytes.
    pub fn reach_share(&self, done: u64, all: u64) {
        let bytes = u128::from(self.size) * u128::from(done.min(all)) / u128::from(all.max(1));
        self.reach(bytes as u64 / STEP_BYTES * STEP_BYTES);
    }

    pub fn finish(&self) {
        self.reach(self.size);
    }

    /// Its error only stops the reading. The driver then asks the store, and so never takes it for a fault of the file.
    pub fn go_on(&self) -> io::Result<()> {
        self.control.go_on().map_err(io::Error::other)
    }

    pub fn watching(&self, bytes: Box<dyn Read>) -> Box<dyn Read> {
        Box::new(Metered { bytes, meter: self.clone(), position: 0 })
    }
}

struct Metered {
    bytes: Box<dyn Read>,
    meter: Meter,
    position: u64,
}

impl Read for Metered {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        self.meter.go_on()?;
        let count = self.bytes.read(into)?;
        self.position += count as u64;
        self.meter.reach(self.position / STEP_BYTES * STEP_BYTES);
        Ok(count)
    }
}
