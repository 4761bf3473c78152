//! The spill file: rows of sensitivities, set aside on the disk in partitions by trade.

use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::ops::Range;

use parking_lot::Mutex;

pub(crate) const PARTITIONS: usize = 256;

/// A stored batch is split by this too, so it is part of the store's format.
pub(crate) fn partition_of(trade: &str) -> usize {
    (xxhash_rust::xxh3::xxh3_64(trade.as_bytes()) >> 56) as usize
}

/// One for all files of a load.
pub(crate) struct SpillFile(pub Mutex<File>);

/// Where each partition of some rows starts, and then where the last ends.
pub(super) struct Run(Vec<u64>);

impl SpillFile {
    /// Empties `partitions`.
    pub(super) fn set_aside(&self, partitions: &mut [Vec<u8>]) -> io::Result<Run> {
        let file = self.0.lock();
        let mut writer = BufWriter::new(&*file);
        let mut starts = vec![writer.seek(SeekFrom::End(0))?];
        for partition in partitions {
            writer.write_all(partition)?;
            starts.push(starts[starts.len() - 1] + partition.len() as u64);
            partition.clear();
        }
        writer.flush().map(|()| Run(starts))
    }

    pub(super) fn read(&self, run: &Run, partitions: Range<usize>, into: &mut Vec<u8>) -> io::Result<()> {
        into.resize((run.0[partitions.end] - run.0[partitions.start]) as usize, 0);
        let mut file = self.0.lock();
        file.seek(SeekFrom::Start(run.0[partitions.start]))?;
        file.read_exact(into)
    }
}

/// A row as it lies in a partition: these numbers, the trade, and the points. A bad row has none.
#[derive(Clone, Copy)]
pub(super) struct SensitivityRow<'a> {
    pub line: u32,
    pub field_set: u32,
    pub trade: &'a [u8],
    /// Each is a place's number, and a value for each of the measure's columns.
    pub points: &'a [u8],
}

pub(super) fn write_point(into: &mut Vec<u8>, place: u32, values: impl Iterator<Item = f64>) {
    into.extend_from_slice(&place.to_le_bytes());
    values.for_each(|value| into.extend_from_slice(&value.to_le_bytes()));
}

impl<'a> SensitivityRow<'a> {
    #[inline]
    pub fn write(&self, partition: &mut Vec<u8>) {
        let numbers = [self.line, self.field_set, self.trade.len() as u32, self.points.len() as u32];
        partition.extend_from_slice(numbers.map(u32::to_le_bytes).as_flattened());
        partition.extend_from_slice(self.trade);
        partition.extend_from_slice(self.points);
    }

    pub fn all(mut bytes: &'a [u8]) -> impl Iterator<Item = SensitivityRow<'a>> {
        std::iter::from_fn(move || {
            let (numbers, rest) = bytes.split_first_chunk::<16>()?;
            let [line, field_set, trade, points] =
                std::array::from_fn(|at| u32::from_le_bytes(numbers.as_chunks().0[at]));
            let (trade, rest) = rest.split_at(trade as usize);
            let (points, rest) = rest.split_at(points as usize);
            bytes = rest;
            Some(SensitivityRow { line, field_set, trade, points })
        })
    }

    /// With one value to a point, the second is 0.
    #[inline]
    pub fn points(&self, values: usize) -> impl Iterator<Item = (u32, [f64; 2])> {
        self.points.chunks_exact(4 + 8 * values).filter_map(|point| {
            let (place, values) = point.split_first_chunk()?;
            let value = |at: usize| values.as_chunks().0.get(at).map_or(0.0, |&bytes| f64::from_le_bytes(bytes));
            Some((u32::from_le_bytes(*place), [value(0), value(1)]))
        })
    }
}
