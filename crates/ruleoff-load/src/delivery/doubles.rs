//! Finds the events whose keys stand on more than one date, among any number of them, in little memory.
//!
//! Each event leaves one number, made of its key's hash and its date. Two keys may share a hash, so an event that is
//! suspected need not be a double. No double escapes.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};

use hashbrown::HashSet;
use ruleoff_column::Rows;
use ruleoff_schema::{Date, EFFECTIVE_DATE, Table};
use ruleoff_store::{Result, Store, StoreError};

/// Enough to tell apart the days of 10,000 years.
const DATE_BITS: u32 = 22;
/// Numbers are parted by their first bits, and a part is in memory whole.
const PART_BITS: u32 = 6;
const MOST_HELD: usize = 1 << 22;

/// The numbers that are in memory, and the start and length of each stretch that is in the file.
type Part = (Vec<u64>, Vec<(u64, usize)>);

#[derive(Default)]
pub(crate) struct Doubles {
    parts: Vec<Part>,
    file: Option<File>,
}

#[derive(Default)]
pub(crate) struct Suspects {
    hashes: HashSet<u64>,
    dates: BTreeSet<i64>,
}

fn hashes(table: &Table, rows: &Rows) -> Vec<u64> {
    rows.hashes(&table.identity())
}

fn failed(error: io::Error) -> StoreError {
    StoreError::file("a scratch file")(error)
}

impl Doubles {
    pub fn add(&mut self, store: &Store, table: &Table, rows: &Rows) -> Result<()> {
        self.parts.resize_with(1 << PART_BITS, Default::default);
        let days = rows.get(EFFECTIVE_DATE).and_then(|dates| dates.as_wholes()).unwrap_or_default();
        for (hash, day) in hashes(table, rows).into_iter().zip(days) {
            let date = day.wrapping_sub(Date::ALWAYS.days()) as u64 % (1 << DATE_BITS);
            self.parts[(hash >> (64 - PART_BITS)) as usize].0.push(hash >> DATE_BITS << DATE_BITS | date);
        }
        if self.parts.iter().map(|(held, _)| held.len()).sum::<usize>() >= MOST_HELD {
            let file = self.file.take().map_or_else(|| store.temporary_file(), Ok)?;
            let file = self.file.insert(file);
            for (held, stretches) in &mut self.parts {
                let bytes: Vec<u8> = held.drain(..).flat_map(u64::to_le_bytes).collect();
                stretches.push((file.seek(SeekFrom::End(0)).map_err(failed)?, bytes.len()));
                file.write_all(&bytes).map_err(failed)?;
            }
        }
        Ok(())
    }

    #[tracing::instrument(level = "debug", name = "doubles", skip_all)]
    pub fn suspects(self) -> Result<Suspects> {
        let (file, mut suspects) = (parking_lot::Mutex::new(self.file), Suspects::default());
        let doubles = |(mut numbers, stretches): Part| -> io::Result<Vec<u64>> {
            for (start, len) in stretches {
                let mut bytes = vec![0; len];
                file.lock()
                    .iter_mut()
                    .try_for_each(|file| file.seek(SeekFrom::Start(start)).and_then(|_| file.read_exact(&mut bytes)))?;
                numbers.extend(bytes.as_chunks().0.iter().map(|&eight| u64::from_le_bytes(eight)));
            }
            numbers.sort_unstable();
            let of_keys = numbers.chunk_by(|a, b| a >> DATE_BITS == b >> DATE_BITS);
            Ok(of_keys.filter(|own| own.first() != own.last()).flatten().copied().collect())
        };
        let jobs = ruleoff_store::all_cores();
        ruleoff_store::in_order(self.parts, jobs, jobs + 1, doubles, |doubles| {
            for number in doubles.map_err(failed)? {
                suspects.hashes.insert(number >> DATE_BITS);
                suspects.dates.insert((number % (1 << DATE_BITS)) as i64 + Date::ALWAYS.days());
            }
            Result::Ok(())
        })?;
        Ok(suspects)
    }
}

impl Suspects {
    /// The rows that are not suspected, and those that are.
    pub fn split(&self, table: &Table, rows: Rows) -> [Rows; 2] {
        let days = rows.get(EFFECTIVE_DATE).and_then(|dates| dates.as_wholes()).unwrap_or_default();
        if self.dates.is_empty() || !days.chunk_by(|a, b| a == b).any(|run| self.dates.contains(&run[0])) {
            return [rows, Rows::default()];
        }
        let hashes = hashes(table, &rows);
        let is_clear = |&row: &u32| !self.hashes.contains(&(hashes[row as usize] >> DATE_BITS));
        let (clear, suspected): (Vec<u32>, Vec<u32>) = (0..rows.len() as u32).partition(is_clear);
        [rows.take(&clear), rows.take(&suspected)]
    }
}
