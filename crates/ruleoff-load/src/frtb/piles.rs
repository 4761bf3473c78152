//! Rows of sensitivities, set aside on the disk by trade.

use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::ops::Range;

use parking_lot::Mutex;

pub(crate) const PILES: usize = 256;

/// A stored batch is split by this too, so it is part of the store's format.
pub(crate) fn pile_of(trade: &str) -> usize {
    (xxhash_rust::xxh3::xxh3_64(trade.as_bytes()) >> 56) as usize
}

/// One for all files of a load.
pub(crate) struct Piles(pub Mutex<File>);

/// Where each pile of some rows starts, and then where the last ends.
pub(super) struct Run(Vec<u64>);

impl Piles {
    /// Empties `piles`.
    pub(super) fn set_aside(&self, piles: &mut [Vec<u8>]) -> io::Result<Run> {
        let file = self.0.lock();
        let mut writer = BufWriter::new(&*file);
        let mut starts = vec![writer.seek(SeekFrom::End(0))?];
        for pile in piles {
            writer.write_all(pile)?;
            starts.push(starts[starts.len() - 1] + pile.len() as u64);
            pile.clear();
        }
        writer.flush().map(|()| Run(starts))
    }

    pub(super) fn read(&self, run: &Run, piles: Range<usize>, into: &mut Vec<u8>) -> io::Result<()> {
        into.resize((run.0[piles.end] - run.0[piles.start]) as usize, 0);
        let mut file = self.0.lock();
        file.seek(SeekFrom::Start(run.0[piles.start]))?;
        file.read_exact(into)
    }
}

/// A row as it lies in a pile: these numbers, the trade, and the points. A bad row has none.
#[derive(Clone, Copy)]
pub(super) struct Slip<'a> {
    pub line: u32,
    pub profile: u32,
    pub trade: &'a [u8],
    /// Each is a place's number, and a value for each of the measure's columns.
    pub points: &'a [u8],
}

pub(super) fn write_point(into: &mut Vec<u8>, place: u32, values: impl Iterator<Item = f64>) {
    into.extend_from_slice(&place.to_le_bytes());
    values.for_each(|value| into.extend_from_slice(&value.to_le_bytes()));
}

impl<'a> Slip<'a> {
    #[inline]
    pub fn write(&self, pile: &mut Vec<u8>) {
        let numbers = [self.line, self.profile, self.trade.len() as u32, self.points.len() as u32];
        pile.extend_from_slice(numbers.map(u32::to_le_bytes).as_flattened());
        pile.extend_from_slice(self.trade);
        pile.extend_from_slice(self.points);
    }

    pub fn all(mut bytes: &'a [u8]) -> impl Iterator<Item = Slip<'a>> {
        std::iter::from_fn(move || {
            let (numbers, rest) = bytes.split_first_chunk::<16>()?;
            let [line, profile, trade, points] =
                std::array::from_fn(|at| u32::from_le_bytes(numbers.as_chunks().0[at]));
            let (trade, rest) = rest.split_at(trade as usize);
            let (points, rest) = rest.split_at(points as usize);
            bytes = rest;
            Some(Slip { line, profile, trade, points })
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
