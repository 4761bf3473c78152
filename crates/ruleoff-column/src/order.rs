//! Sorting and grouping by whole numbers.
//!
//! Each column's values are replaced by their ranks, and a row's ranks are the digits of one number:
//!
//! ```text
//! entity  sector       ranks    key = entity * 3 + sector
//! F1      Energy       0, 0     0
//! F1      Utilities    0, 2     2
//! F2      Health       1, 1     4
//! ```
//!
//! Rows then sort as their keys do, and are equal exactly when their keys are. No string is compared or hashed per row.

use std::ops::Range;
use std::sync::OnceLock;

use parking_lot::Mutex;

use crate::simd::{extremes, vectorized};
use crate::{Column, NO_ROW, Units, Values};

#[derive(Clone, Copy, Debug)]
pub struct Direction {
    pub descending: bool,
    pub nulls_first: bool,
}

#[derive(Clone, Debug)]
pub struct SortKeys {
    keys: Vec<u64>,
    /// All keys are below this.
    span: u64,
}

/// Rows gathered by equal keys. Groups are numbered in key order.
#[derive(Debug, Default)]
pub struct Groups {
    /// Each row's group.
    pub ids: Vec<u32>,
    /// Each group's first row, or [`NO_ROW`] for a group without rows.
    pub first_rows: Vec<u32>,
    sizes: OnceLock<Vec<i64>>,
    /// The columns that have been added up, each with its totals.
    totals: Mutex<Vec<(Column, Column)>>,
}

impl Groups {
    pub fn new(ids: Vec<u32>, first_rows: Vec<u32>) -> Groups {
        Groups { ids, first_rows, ..Groups::default() }
    }

    /// Each one's total of a column of numbers. It is worked out once for the very same column.
    pub fn totals(&self, column: &Column) -> Column {
        let place = |column: &Column| {
            column.as_exact().and_then(|exact| Some((std::ptr::from_ref(exact.units.narrow()?), exact.scale)))
        };
        let mut known = self.totals.lock();
        if let Some((_, totals)) =
            known.iter().find(|(other, _)| place(other).is_some() && place(other) == place(column))
        {
            return totals.clone();
        }
        let totals = column.sums(&self.ids, self.count());
        known.push((column.clone(), totals.clone()));
        totals
    }

    /// How many rows each has.
    pub fn sizes(&self) -> &[i64] {
        self.sizes.get_or_init(|| {
            let mut sizes = vec![0; self.count()];
            self.ids.iter().for_each(|&group| sizes[group as usize] += 1);
            sizes
        })
    }

    pub fn count(&self) -> usize {
        self.first_rows.len()
    }

    /// The groups that `ranges` make of adjacent rows.
    pub fn of_ranges(ranges: impl IntoIterator<Item = Range<usize>>) -> Groups {
        let mut groups = Groups::default();
        for (group, rows) in (0..).zip(ranges) {
            groups.first_rows.push(if rows.is_empty() { NO_ROW } else { rows.start as u32 });
            groups.ids.resize(rows.end, group);
        }
        groups
    }
}

impl SortKeys {
    /// Keys that tell no rows apart yet.
    pub fn new(len: usize) -> SortKeys {
        SortKeys { keys: vec![0; len], span: 1 }
    }

    pub fn of_groups(groups: &Groups) -> SortKeys {
        SortKeys { keys: groups.ids.iter().map(|&id| id.into()).collect(), span: groups.count().max(1) as u64 }
    }

    /// Ascending, with nulls last.
    pub fn of<'a>(len: usize, columns: impl IntoIterator<Item = &'a Column>) -> SortKeys {
        columns.into_iter().fold(SortKeys::new(len), SortKeys::then)
    }

    pub fn then(self, column: &Column) -> SortKeys {
        self.then_by(column, Direction { descending: false, nulls_first: false })
    }

    /// Breaks ties by another column.
    pub fn then_by(mut self, column: &Column, direction: Direction) -> SortKeys {
        if column.null_count() == column.len() {
            return self;
        }
        let (ranks, values) = ranks(column, (u64::MAX / self.span).max(1 << 31) - 2);
        let has_nulls = column.nulls().is_some();
        let span = values + u64::from(has_nulls);
        if span == 1 {
            return self;
        }
        if self.span.checked_mul(span).is_none() {
            self = SortKeys::of_groups(&self.groups());
        }
        // A value's digit is `first + step * rank`, where a step down wraps around.
        let (null, shift) = if direction.nulls_first { (0, u64::from(has_nulls)) } else { (values, 0) };
        let (first, step) = if direction.descending { (shift + values - 1, u64::MAX) } else { (shift, 1) };
        let of_nulls: Vec<(usize, u64)> = column.null_rows().map(|row| (row, self.keys[row] * span + null)).collect();
        let digit = |rank: u64| first.wrapping_add(step.wrapping_mul(rank));
        let (keys, is_first) = (&mut self.keys[..], self.span == 1);
        match ranks {
            Ranks::OfCodes(codes, ranks) => {
                let last = ranks.len() - 1;
                append(keys, is_first, span, codes, |code| digit(ranks[last.min(code as usize)].into()))
            }
            Ranks::Above(units, least) => append(keys, is_first, span, units, |unit| digit(unit.abs_diff(least))),
            Ranks::OfRows(ranks) => append(keys, is_first, span, &ranks, |rank| digit(rank.into())),
        }
        of_nulls.into_iter().for_each(|(row, key)| self.keys[row] = key);
        SortKeys { keys: self.keys, span: self.span * span }
    }

    pub fn keys(&self) -> &[u64] {
        &self.keys
    }

    /// The rows in key order. Equal rows keep their order.
    pub fn order(&self) -> Vec<u32> {
        let len = self.keys.len();
        // A few stretches that are each in order, as the two sides of a join are, need only be merged.
        const MOST_STRETCHES: usize = 8;
        let descents = self.keys.windows(2).filter(|pair| pair[0] > pair[1]).take(MOST_STRETCHES).count();
        if descents == 0 {
            return (0..len as u32).collect();
        }
        if descents == 1 {
            return merged_order(&self.keys);
        }
        let row_bits = usize::BITS - len.leading_zeros();
        if self.span.leading_zeros() >= row_bits {
            let mut packed: Vec<u64> = self.keys.iter().zip(0..).map(|(key, row)| key << row_bits | row).collect();
            match descents < MOST_STRETCHES {
                true => packed.sort(),
                false => sort_by_bits(&mut packed, row_bits..row_bits + u64::BITS - (self.span - 1).leading_zeros()),
            }
            return packed.iter().map(|packed| (packed & ((1 << row_bits) - 1)) as u32).collect();
        }
        let mut pairs: Vec<(u64, u32)> = self.keys.iter().copied().zip(0..).collect();
        sort_in_stretches(&mut pairs, |(key, _)| key);
        pairs.into_iter().map(|(_, row)| row).collect()
    }

    /// The first `count` of [`SortKeys::order`], without sorting the others.
    pub fn first(&self, count: usize) -> Vec<u32> {
        let (mut best, mut worst) = (Vec::new(), None);
        for (&key, row) in self.keys.iter().zip(0u32..) {
            if worst.is_none_or(|worst| key < worst) {
                best.push((key, row));
                if best.len() > count.saturating_mul(2) {
                    worst = Some(best.select_nth_unstable(count).1.0);
                    best.truncate(count);
                }
            }
        }
        best.sort_unstable();
        best.into_iter().take(count).map(|(_, row)| row).collect()
    }

    /// The groups that these keys and some more columns make. Few of the possible keys may occur, as where one column
    /// follows from another, so the keys are numbered afresh before they would be too many to have a slot each.
    pub fn groups_by<'a>(self, columns: impl IntoIterator<Item = &'a Column>) -> Groups {
        let most = most_slots(self.keys.len());
        let then = |keys: SortKeys, column: &Column| {
            let values = column.as_text().map_or(1, |(_, texts)| texts.size() as u64 + 1);
            let is_last_chance = keys.span > 1 && keys.span <= most && keys.span.saturating_mul(values) > most;
            if is_last_chance { SortKeys::of_groups(&keys.groups()) } else { keys }.then(column)
        };
        columns.into_iter().fold(self, then).groups()
    }

    /// Splits rows that are in key order into runs of equal keys.
    pub fn runs<'a>(&'a self, order: &'a [u32]) -> impl Iterator<Item = &'a [u32]> {
        order.chunk_by(|&a, &b| self.keys[a as usize] == self.keys[b as usize])
    }

    pub fn groups(&self) -> Groups {
        let len = self.keys.len();
        if self.span == 1 {
            return Groups::of_ranges(Some(0..len).filter(|_| len > 0));
        }
        if self.span > most_slots(len) {
            let mut groups = Groups::new(vec![0; len], Vec::new());
            for (group, rows) in (0..).zip(self.runs(&self.order())) {
                groups.first_rows.push(rows[0]);
                rows.iter().for_each(|&row| groups.ids[row as usize] = group);
            }
            return groups;
        }
        // A slot per possible key: first it holds the key's first row, then its group.
        let mut slots = vec![NO_ROW; self.span as usize];
        for (row, &key) in self.keys.iter().enumerate().rev() {
            slots[key as usize] = row as u32;
        }
        let mut first_rows = Vec::new();
        for slot in slots.iter_mut().filter(|slot| **slot != NO_ROW) {
            first_rows.push(*slot);
            *slot = first_rows.len() as u32 - 1;
        }
        Groups::new(self.keys.iter().map(|&key| slots[key as usize]).collect(), first_rows)
    }
}

/// Of keys that are two stretches, each in order.
fn merged_order(keys: &[u64]) -> Vec<u32> {
    let middle = keys.windows(2).position(|pair| pair[0] > pair[1]).map_or(0, |last| last + 1);
    let (mut order, mut left, mut right) = (Vec::with_capacity(keys.len()), 0, middle);
    while left < middle && right < keys.len() {
        let is_left = keys[left] <= keys[right];
        order.push(std::hint::select_unpredictable(is_left, left, right) as u32);
        (left, right) = (left + usize::from(is_left), right + usize::from(!is_left));
    }
    order.extend((left..middle).chain(right..keys.len()).map(|row| row as u32));
    order
}

/// Gives each key one more digit. Keys that have none yet are not read: to read fresh memory before writing it costs the
/// system twice.
#[inline(always)]
fn append<T: Copy>(keys: &mut [u64], is_first: bool, span: u64, values: &[T], digit: impl Fn(T) -> u64) {
    vectorized(
        #[inline(always)]
        || match is_first {
            true => keys.iter_mut().zip(values).for_each(|(key, &value)| *key = digit(value)),
            false => {
                for (key, &value) in keys.iter_mut().zip(values) {
                    *key = key.wrapping_mul(span).wrapping_add(digit(value));
                }
            }
        },
    )
}

/// Sorts each stretch that has no number above a later one's, such as one cell's rows among several cells'.
fn sort_in_stretches<T: Ord + Copy>(items: &mut [T], key: impl Fn(T) -> u64) {
    const BLOCK: usize = 1 << 4;
    // For each block, the least key from it on.
    let mut least: Vec<u64> =
        items.chunks(BLOCK).map(|block| block.iter().fold(u64::MAX, |least, &item| least.min(key(item)))).collect();
    (1..least.len()).rev().for_each(|block| least[block - 1] = least[block - 1].min(least[block]));
    let (mut start, mut most) = (0, 0);
    for place in 0..items.len() {
        let rest_of_block = || &items[place..items.len().min((place / BLOCK + 1) * BLOCK)];
        let is_below_later = least.get(place / BLOCK + 1).is_none_or(|&least| most < least);
        if is_below_later && rest_of_block().iter().all(|&item| most < key(item)) {
            items[start..place].sort_unstable();
            start = place;
        }
        most = most.max(key(items[place]));
    }
    items[start..].sort_unstable();
}

fn most_slots(rows: usize) -> u64 {
    (4 * rows as u64).max(1024)
}

/// Sorts numbers that are in order of their lower bits already, a digit at a time from the lowest.
fn sort_by_bits(numbers: &mut Vec<u64>, bits: Range<u32>) {
    const MOST_DIGIT_BITS: u32 = 11;
    let passes = (bits.len() as u32).div_ceil(MOST_DIGIT_BITS);
    if numbers.len() < 1 << MOST_DIGIT_BITS || passes > 4 {
        return sort_in_stretches(numbers, |number| number);
    }
    let (width, mut sorted) = (bits.len().div_ceil(passes as usize), vec![0; numbers.len()]);
    for shift in bits.step_by(width) {
        let digit = |number: u64| ((number >> shift) as usize & ((1 << width) - 1)) % (1 << MOST_DIGIT_BITS);
        let (mut places, mut start) = ([0u32; 1 << MOST_DIGIT_BITS], 0);
        numbers.iter().for_each(|&number| places[digit(number)] += 1);
        places.iter_mut().for_each(|place| start += std::mem::replace(place, start));
        for &number in &*numbers {
            let place = &mut places[digit(number)];
            sorted[*place as usize] = number;
            *place += 1;
        }
        std::mem::swap(numbers, &mut sorted);
    }
}

/// Numbers that order as a column's values do.
enum Ranks<'a> {
    OfCodes(&'a [u32], &'a [u32]),
    /// Units, and the least of them.
    Above(&'a [i64], i64),
    OfRows(Vec<u32>),
}

/// With a number that all are below. Numbers that lie within `room` of each other stand for themselves.
fn ranks(column: &Column, room: u64) -> (Ranks<'_>, u64) {
    match column.values() {
        // Ranking a large dictionary would cost more than sorting a few rows.
        Values::Text(codes, dictionary) if dictionary.size() <= 64 * codes.len() => {
            return (Ranks::OfCodes(codes, dictionary.ranks()), dictionary.size() as u64);
        }
        Values::Exact(exact) => {
            if let Units::Narrow(units) = &exact.units {
                let (least, most) = extremes(units);
                if most.abs_diff(least) < room {
                    return (Ranks::Above(units, least), most.abs_diff(least) + 1);
                }
                let mut order: Vec<(i64, u32)> = units.iter().copied().zip(0..).collect();
                order.sort_unstable_by_key(|&(unit, _)| unit);
                return ranked(&order, |a, b| a.0 == b.0, |&(_, row)| row);
            }
        }
        _ => {}
    }
    let mut order: Vec<u32> = (0..column.len() as u32).collect();
    order.sort_unstable_by(|&a, &b| column.order(a as usize, b as usize));
    ranked(&order, |&a, &b| column.order(a as usize, b as usize).is_eq(), |&row| row)
}

fn ranked<T>(order: &[T], is_same: impl Fn(&T, &T) -> bool, row: impl Fn(&T) -> u32) -> (Ranks<'static>, u64) {
    let (mut ranks, mut count) = (vec![0; order.len()], 0);
    for equals in order.chunk_by(is_same) {
        equals.iter().for_each(|item| ranks[row(item) as usize] = count);
        count += 1;
    }
    (Ranks::OfRows(ranks), count.max(1).into())
}
