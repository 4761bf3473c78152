//! The scope that a feed's expressions see: some rows of a file. A cell that could not be read spoils its row only if an
//! expression really reads it.

use std::cell::{OnceCell, RefCell};

use ruleoff_column::{Column, Groups};
use ruleoff_expr::{Expression, Failure, Scope};

use super::block::CellBlock;
use crate::report::{Refusal, Reject};

pub(super) struct Lines<'a> {
    pub block: &'a CellBlock,
    /// The block's rows that are in view, in order. `None` is all.
    pub rows: Option<Vec<u32>>,
    whole: OnceCell<Groups>,
    /// By row in view.
    pub faults: RefCell<Vec<(u32, Reject)>>,
    pub rounded: RefCell<usize>,
}

impl<'a> Lines<'a> {
    pub fn new(block: &'a CellBlock, rows: Option<Vec<u32>>) -> Lines<'a> {
        Lines { block, rows, whole: OnceCell::new(), faults: RefCell::default(), rounded: RefCell::default() }
    }

    /// Some of the rows in view, in order, with their faults.
    pub fn only(self, rows: &[u32]) -> Lines<'a> {
        let faults = self
            .faults
            .take()
            .into_iter()
            .filter_map(|(row, fault)| Some((rows.binary_search(&row).ok()? as u32, fault)));
        let in_view = rows.iter().map(|&row| self.block_row(row as usize)).collect();
        Lines { faults: RefCell::new(faults.collect()), rounded: self.rounded, ..Lines::new(self.block, Some(in_view)) }
    }

    pub fn block_row(&self, row: usize) -> u32 {
        self.rows.as_ref().map_or(row as u32, |rows| rows[row])
    }

    pub fn line(&self, row: usize) -> u32 {
        self.block.lines[self.block_row(row) as usize]
    }

    pub fn byte(&self, row: usize) -> u32 {
        self.block.bytes.get(self.block_row(row) as usize).copied().unwrap_or(0)
    }

    /// The rows in view of one of the block's columns.
    pub fn in_view(&self, column: &Column) -> Column {
        self.rows.as_ref().map_or_else(|| column.clone(), |rows| column.take(rows))
    }

    /// The line of each row in view.
    pub fn numbers(&self) -> Vec<i64> {
        match &self.rows {
            Some(rows) => rows.iter().map(|&row| self.block.lines[row as usize].into()).collect(),
            None => self.block.lines.iter().map(|&line| line.into()).collect(),
        }
    }

    /// A function that fails says nothing of where, so the row is found by halving.
    pub fn evaluate(&self, expression: &Expression, what: &str) -> Result<Column, Refusal> {
        expression.unrounded(self, None).map_err(|failure| {
            let all: Vec<u32> = (0..self.row_count() as u32).collect();
            let row = all.partition_point(|&row| expression.unrounded(self, Some(&all[..=row as usize])).is_ok());
            let reject = Reject::new(
                format!("the feed's {what} fails: {failure}"),
                "correct the file, or allow for this line in the feed",
            );
            Box::new(if row < all.len() { reject.on_line(self.line(row)) } else { reject })
        })
    }

    pub fn input(&self, slot: usize, rows: Option<&[u32]>) -> Column {
        let typed = &self.block.columns[slot];
        if !typed.flawed_rows.is_empty() || !typed.rounded_rows.is_empty() {
            for row in rows.map_or_else(|| (0..self.row_count() as u32).collect(), <[u32]>::to_vec) {
                let at = self.block_row(row as usize);
                if let Ok(index) = typed.flawed_rows.binary_search_by_key(&at, |&(row, _)| row) {
                    self.faults.borrow_mut().push((row, typed.faults[typed.flawed_rows[index].1 as usize].clone()));
                }
                *self.rounded.borrow_mut() += usize::from(typed.rounded_rows.binary_search(&at).is_ok());
            }
        }
        match rows {
            None => self.in_view(&typed.column),
            Some(rows) => typed.column.take(&rows.iter().map(|&row| self.block_row(row as usize)).collect::<Vec<_>>()),
        }
    }
}

impl Scope for Lines<'_> {
    fn row_count(&self) -> usize {
        self.rows.as_ref().map_or(self.block.lines.len(), Vec::len)
    }

    fn column(&self, slot: usize, rows: Option<&[u32]>) -> Result<Column, Failure> {
        Ok(self.input(slot, rows))
    }

    fn describe(&self, row: usize) -> String {
        format!("line {}", self.line(row))
    }

    fn cells(&self) -> &Groups {
        self.whole.get_or_init(|| Groups::of_ranges(std::iter::once(0..self.row_count())))
    }
}
