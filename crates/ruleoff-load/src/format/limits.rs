//! How large the parts of a file may be. They are far above what real files have, and keep a damaged or hostile one from
//! taking all memory or time.

use std::io::{self, BufReader, Read};

use flate2::bufread::MultiGzDecoder;
use ruleoff_schema::thousands;

use crate::report::{Refusal, Reject, unreadable};
use crate::source::check_growth;

/// Of a line, or of a record of XML.
pub(super) const MOST_RECORD_BYTES: usize = 16 << 20;
pub(super) const MOST_FIELD_BYTES: usize = 1 << 20;
/// As in a spreadsheet.
pub(super) const MOST_COLUMNS: usize = 16_384;
/// Of the rectangle that a sheet's values span.
pub(super) const MOST_CELLS: u64 = 50_000_000;
/// Of a workbook, with a shared text counted for each of its cells.
pub(super) const MOST_TEXT_BYTES: u64 = 1 << 30;
/// Of what is unpacked and held whole: a workbook, or a column of one of Parquet's row groups.
pub(super) const MOST_UNPACKED_BYTES: u64 = 2 << 30;

pub(super) fn past(what: &str) -> Reject {
    Reject::new(what, "this is past Ruleoff's limits; check that it is the file that was meant")
}

pub(super) fn check_columns(count: usize) -> Result<(), Refusal> {
    if count > MOST_COLUMNS {
        Err(past(&format!("it has more than {} columns", thousands(MOST_COLUMNS))).into())
    } else {
        Ok(())
    }
}

pub(super) fn long_field(line: u32) -> Refusal {
    past("a field is longer than 1 MB").on_line(line).into()
}

pub(super) struct Gunzip<R> {
    decoder: MultiGzDecoder<BufReader<io::Take<R>>>,
    unpacked: u64,
}

impl<R: Read> Gunzip<R> {
    pub fn new(source: R) -> Gunzip<R> {
        Gunzip { decoder: MultiGzDecoder::new(BufReader::new(source.take(u64::MAX))), unpacked: 0 }
    }
}

impl<R: Read> Read for Gunzip<R> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let count = self.decoder.read(into)?;
        self.unpacked += count as u64;
        check_growth(u64::MAX - self.decoder.get_ref().get_ref().limit(), self.unpacked).map(|()| count)
    }
}

/// The libraries that read workbooks and Parquet may panic on a damaged file.
pub(super) fn guarded<T>(read: impl FnOnce() -> Result<T, Refusal>) -> Result<T, Refusal> {
    let damaged = |_| Err(unreadable("it is damaged"));
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(read)).unwrap_or_else(damaged)
}
