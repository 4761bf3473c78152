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
#[derive(Clone, Debug, Default)]
pub struct Groups {
    /// Each row's group.
    pub ids: Vec<u32>,
    /// Each group's first row, or [`NO_ROW`] for a group without rows.
    pub first_rows: Vec<u32>,
}

impl Groups {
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
        let SortKeys { keys: mut ranks, mut span } = ranks(column);
        if direction.descending {
            ranks.iter_mut().for_each(|rank| *rank = span - 1 - *rank);
        }
        if let Some(nulls) = column.nulls() {
            let (null, shift) = if direction.nulls_first { (0, 1) } else { (span, 0) };
            ranks.iter_mut().zip(nulls).for_each(|(rank, valid)| *rank = if valid { *rank + shift } else { null });
            span += 1;
        }
        if self.span.checked_mul(span).is_none() {
            self = SortKeys::of_groups(&self.groups());
        }
        if span > 1 {
            self.keys.iter_mut().zip(ranks).for_each(|(key, rank)| *key = *key * span + rank);
        }
        SortKeys { keys: self.keys, span: self.span * span }
    }

    pub fn keys(&self) -> &[u64] {
        &self.keys
    }

    /// The rows in key order. Equal rows keep their order.
    pub fn order(&self) -> Vec<u32> {
        let len = self.keys.len();
        if self.keys.is_sorted() {
            return (0..len as u32).collect();
        }
        let row_bits = usize::BITS - len.leading_zeros();
        if self.span.leading_zeros() >= row_bits {
            let mut packed: Vec<u64> = self.keys.iter().zip(0..).map(|(key, row)| key << row_bits | row).collect();
            packed.sort_unstable();
            return packed.iter().map(|packed| (packed & ((1 << row_bits) - 1)) as u32).collect();
        }
        let mut pairs: Vec<(u64, u32)> = self.keys.iter().copied().zip(0..).collect();
        pairs.sort_unstable();
        pairs.into_iter().map(|(_, row)| row).collect()
    }

    /// Splits rows that are in key order into runs of equal keys.
    pub fn runs<'a>(&'a self, order: &'a [u32]) -> impl Iterator<Item = &'a [u32]> {
        order.chunk_by(|&a, &b| self.keys[a as usize] == self.keys[b as usize])
    }

    pub fn groups(&self) -> Groups {
        let len = self.keys.len();
        if self.span > (4 * len as u64).max(1024) {
            let mut groups = Groups { ids: vec![0; len], first_rows: Vec::new() };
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
        Groups { ids: self.keys.iter().map(|&key| slots[key as usize]).collect(), first_rows }
    }
}

/// Ranks below 2^32 that order as the column's values do.
fn ranks(column: &Column) -> SortKeys {
    match column.values() {
        // Ranking a large dictionary would cost more than sorting a few rows.
        Values::Text(codes, dictionary) if dictionary.size() <= 64 * codes.len() => {
            let ranks = dictionary.ranks();
            let keys = codes.iter().map(|&code| ranks[code as usize].into()).collect();
            return SortKeys { keys, span: ranks.len() as u64 };
        }
        Values::Exact(exact) => {
            if let Units::Narrow(units) = &exact.units {
                let (least, most) = units.iter().fold((i64::MAX, i64::MIN), |(a, b), &unit| (a.min(unit), b.max(unit)));
                if most.abs_diff(least) < 1 << 31 {
                    let keys = units.iter().map(|unit| unit.abs_diff(least)).collect();
                    return SortKeys { keys, span: most.abs_diff(least) + 1 };
                }
            }
        }
        _ => {}
    }
    let mut order: Vec<usize> = (0..column.len()).collect();
    order.sort_unstable_by(|&a, &b| column.order(a, b));
    let mut ranks = SortKeys::new(order.len());
    for (rank, rows) in (0..).zip(order.chunk_by(|&a, &b| column.order(a, b).is_eq())) {
        rows.iter().for_each(|&row| ranks.keys[row] = rank);
        ranks.span = rank + 1;
    }
    ranks
}
