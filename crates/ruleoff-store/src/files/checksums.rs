//! Checksums inside each file, so that a read of a few pages can tell that they are as they were written.
//!
//! ```text
//! | pages and indexes | a sum for each 16 KB of them | their length | seal | Parquet's footer, its length, PAR1 |
//! ```
//!
//! Parquet's readers go by the footer's offsets, and never see what stands before it. The seal covers all that follows
//! the pages, and the file's name, so a file in another's place fails too. Parquet's own page checksums would leave the
//! footer and the indexes bare.

use std::ops::Range;

use bytes::Bytes;
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use super::{DataFile, Files};
use crate::Result;

const BLOCK: u64 = 16 << 10;
/// Most files' ends fit in one read of this size.
const LIKELY_TAIL: u64 = 32 << 10;

fn block_sum(block: &[u8]) -> [u8; 4] {
    (xxh3_64(block) as u32).to_le_bytes()
}

fn seal(path: &str, sums_and_length: &[u8], footer: &[u8]) -> [u8; 8] {
    let mut hasher = Xxh3::new();
    [path.as_bytes(), sums_and_length, footer].iter().for_each(|part| hasher.update(part));
    hasher.digest().to_le_bytes()
}

/// With its length and the last four bytes.
fn footer_size(tail: &[u8]) -> Option<u64> {
    Some(u64::from(u32::from_le_bytes(*tail.last_chunk::<8>()?.first_chunk()?)) + 8)
}

pub(super) fn added(path: &str, mut parquet: Vec<u8>) -> Vec<u8> {
    let pages = parquet.len() - footer_size(&parquet).unwrap_or_default() as usize;
    let mut inserted: Vec<u8> = parquet[..pages].chunks(BLOCK as usize).flat_map(block_sum).collect();
    inserted.extend((pages as u64).to_le_bytes());
    inserted.extend(seal(path, &inserted, &parquet[pages..]));
    parquet.splice(pages..pages, inserted);
    parquet
}

/// A file that gives only bytes which match their sums.
pub(crate) struct Checked<'a> {
    files: &'a Files,
    file: &'a DataFile,
    /// The file's last bytes, from before its sums on.
    tail: Bytes,
    pages: u64,
    pub footer: Range<u64>,
}

impl<'a> Checked<'a> {
    /// `tail` is as much of the file's end as is at hand.
    pub fn open(files: &'a Files, file: &'a DataFile, mut tail: Bytes) -> Result<Checked<'a>> {
        let damaged = || files.damaged(file, "its end does not match its checksum");
        let mut last = |count: u64| -> Result<Bytes> {
            if count > tail.len() as u64 {
                let start =
                    file.bytes.checked_sub(count).ok_or_else(damaged)?.min(file.bytes.saturating_sub(LIKELY_TAIL));
                tail = files.get(file, std::slice::from_ref(&(start..file.bytes)))?.pop().unwrap_or_default();
            }
            Ok(tail.slice(tail.len().checked_sub(count as usize).ok_or_else(damaged)?..))
        };
        let footer = footer_size(&last(8)?).ok_or_else(damaged)?;
        let pages = u64::from_le_bytes(*last(footer + 16)?.first_chunk().ok_or_else(damaged)?);
        let sums = 4 * pages.div_ceil(BLOCK);
        let end = last(sums + 16 + footer)?;
        let (sums_and_length, rest) = end.split_at(sums as usize + 8);
        if rest[..8] != seal(&file.path, sums_and_length, &rest[8..]) {
            return Err(damaged());
        }
        Ok(Checked { files, file, tail, pages, footer: file.bytes - footer..file.bytes })
    }

    fn of_tail(&self, range: &Range<u64>) -> Option<Bytes> {
        let start = range.start.checked_sub(self.file.bytes - self.tail.len() as u64)? as usize;
        Some(self.tail.slice_ref(self.tail.get(start..start + (range.end - range.start) as usize)?))
    }

    pub fn get(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let damaged = || self.files.damaged(self.file, "its pages do not match their checksums");
        // Whole blocks are read, and neighbouring pages together.
        let mut stretches: Vec<Range<u64>> = Vec::new();
        for range in ranges.iter().filter(|range| range.start < self.pages) {
            let blocks = range.start / BLOCK * BLOCK..range.end.next_multiple_of(BLOCK).min(self.pages);
            match stretches.last_mut().filter(|last| (last.start..=last.end).contains(&blocks.start)) {
                Some(last) => last.end = last.end.max(blocks.end),
                None => stretches.push(blocks),
            }
        }
        let wanting: Vec<_> = stretches.iter().filter(|stretch| self.of_tail(stretch).is_none()).cloned().collect();
        let mut fetched =
            if wanting.is_empty() { Vec::new() } else { self.files.get(self.file, &wanting)? }.into_iter();
        let mut checked = Vec::new();
        for stretch in stretches {
            let bytes = self.of_tail(&stretch).or_else(|| fetched.next()).ok_or_else(damaged)?;
            let sums = self.pages + stretch.start / BLOCK * 4..self.pages + stretch.end.div_ceil(BLOCK) * 4;
            if !bytes.chunks(BLOCK as usize).flat_map(block_sum).eq(self.of_tail(&sums).ok_or_else(damaged)?) {
                return Err(damaged());
            }
            checked.push((stretch, bytes));
        }
        let mut stretches = checked.iter().peekable();
        let mut cut = |range: &Range<u64>| {
            if range.start >= self.pages {
                return self.of_tail(range);
            }
            while stretches.next_if(|(stretch, _)| range.start < stretch.start || range.end > stretch.end).is_some() {}
            stretches.peek().map(|(stretch, bytes)| {
                bytes.slice((range.start - stretch.start) as usize..(range.end - stretch.start) as usize)
            })
        };
        ranges.iter().map(|range| cut(range).ok_or_else(damaged)).collect()
    }
}
