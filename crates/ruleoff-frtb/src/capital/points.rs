//! Each desk's amounts, slot by slot, and their nets.
//!
//! A sum of doubles depends on their order. So amounts are added as whole numbers of 2⁻⁴⁸, and rounded once. An exact
//! hedge then nets to exactly nothing, however the rows were stored and whichever thread read them.

use ruleoff_column::{Column, Rows};
use ruleoff_schema::counted;

use super::trades::Trades;

const UNITS: f64 = (1u64 << 48) as f64;
/// No sum of amounts can overflow while their sizes add up to less.
const MOST_GROSS: f64 = 1e23;

#[derive(Clone, Copy)]
pub(super) struct Point {
    pub slot: u32,
    pub trade: u32,
    /// In the reporting currency.
    pub amount: f64,
}

/// Some of one desk's points.
pub(super) struct Chunk {
    pub points: Vec<Point>,
    /// Each one's, if they are to be explained.
    pub files: Option<Column>,
}

#[derive(Default)]
pub(super) struct Points {
    /// By desk, and last those of no desk.
    pub chunks: Vec<Vec<Chunk>>,
    gross: f64,
    /// The first in the order of their text, and how many there are.
    faults: Option<(String, usize)>,
}

impl Points {
    pub fn add(&mut self, other: Points) {
        self.chunks.resize_with(self.chunks.len().max(other.chunks.len()), Vec::new);
        self.chunks.iter_mut().zip(other.chunks).for_each(|(ours, theirs)| ours.extend(theirs));
        self.gross += other.gross;
        other.faults.into_iter().for_each(|(fault, count)| self.note(fault, count));
    }

    pub fn note(&mut self, fault: String, count: usize) {
        let (first, all) = self.faults.get_or_insert_with(|| (fault.clone(), 0));
        *all += count;
        if fault < *first {
            *first = fault;
        }
    }

    /// With no desk, those of the whole entity.
    pub fn of_desk(&self, desk: Option<usize>) -> impl Iterator<Item = &Chunk> + Clone {
        desk.map_or(&self.chunks[..], |desk| &self.chunks[desk..=desk]).iter().flatten()
    }

    /// Unless a row could not be charged.
    pub fn whole(self) -> Result<Points, String> {
        match &self.faults {
            Some((first, 1)) => Err(first.clone()),
            Some((first, count)) => {
                Err(format!("{first}. {} cannot be charged either", counted(count - 1, "more row")))
            }
            None if self.gross < MOST_GROSS => Ok(self),
            None => Err(format!("the amounts add up to {:e}, and the limit is {MOST_GROSS:e}", self.gross)),
        }
    }
}

/// Takes the points of one part of an input.
pub(super) struct Collector<'a> {
    trades: &'a Trades,
    /// By row.
    pub numbers: Vec<u32>,
    files: Option<&'a Column>,
    /// By desk, with each point's row if there are files.
    desks: Vec<(Vec<Point>, Vec<u32>)>,
    all: Points,
}

impl<'a> Collector<'a> {
    pub fn new(trades: &'a Trades, rows: &'a Rows) -> Collector<'a> {
        let (files, desks) = (rows.get(ruleoff_store::FILE), vec![Default::default(); trades.desks.len() + 1]);
        Collector { trades, numbers: trades.numbers(rows), files, desks, all: Points::default() }
    }

    #[inline]
    pub fn add(&mut self, row: usize, slot: u32, amount: f64) {
        let trade = self.numbers[row];
        let (points, rows) = &mut self.desks[self.trades.desk(trade)];
        points.push(Point { slot, trade, amount });
        rows.extend(self.files.map(|_| row as u32));
        self.all.gross += amount.abs();
    }

    /// `what` is such as "the GIRR delta", and `why` reads on from the trade's id.
    pub fn fault(&mut self, row: usize, what: &str, why: &str) {
        self.all.note(format!("{what} of trade {} {why}", self.trades.id(self.numbers[row])), 1);
    }

    pub fn finish(self) -> Points {
        let chunk = |(mut points, rows): (Vec<Point>, Vec<u32>)| {
            points.shrink_to_fit();
            Vec::from_iter(
                (!points.is_empty()).then(|| Chunk { points, files: self.files.map(|files| files.take(&rows)) }),
            )
        };
        Points { chunks: self.desks.into_iter().map(chunk).collect(), ..self.all }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Net {
    pub slot: u32,
    pub amount: f64,
}

/// The sums so far in every slot.
pub(super) struct Netting {
    sums: Vec<i128>,
    /// A bit for each slot that has had a point.
    used: Vec<u64>,
}

impl Netting {
    pub fn new(slots: usize) -> Netting {
        Netting { sums: vec![0; slots], used: vec![0; slots.div_ceil(64)] }
    }

    #[inline]
    pub fn add(&mut self, slot: u32, units: i128) {
        self.sums[slot as usize] += units;
        self.used[slot as usize / 64] |= 1 << (slot % 64);
    }

    pub fn add_points<'c>(&mut self, chunks: impl IntoIterator<Item = &'c Chunk>) {
        for chunk in chunks {
            chunk.points.iter().for_each(|point| self.add(point.slot, (point.amount * UNITS) as i128));
        }
    }

    /// In the order of their slots, each also as [`Netting::add`] takes it. It is then empty again.
    pub fn take(&mut self) -> (Vec<Net>, Vec<i128>) {
        let mut all = (Vec::new(), Vec::new());
        for (start, word) in (0..).step_by(64).zip(&mut self.used) {
            while *word != 0 {
                let slot: u32 = start + word.trailing_zeros();
                let units = std::mem::take(&mut self.sums[slot as usize]);
                all.extend([(Net { slot, amount: units as f64 / UNITS }, units)]);
                *word &= *word - 1;
            }
        }
        all
    }
}
