use std::ops::Range;
use std::sync::{Arc, OnceLock};

use ruleoff_column::{Column, Groups, SortKeys};
use ruleoff_schema::Type;

use super::{MOST_ROWS, Result};
use crate::{Failure, Scope};

/// The rows of several cells, end to end, or rows that are the same for all of them. Columns go by their places.
#[derive(Clone)]
pub struct CellRows {
    pub columns: Vec<Column>,
    len: usize,
    ends: Option<Arc<[usize]>>,
    groups: Arc<OnceLock<Groups>>,
}

pub(super) fn too_large() -> Failure {
    Failure("there are too many rows to hold at once".into())
}

impl CellRows {
    pub fn shared(columns: Vec<Column>, len: usize) -> CellRows {
        CellRows { columns, len, ends: None, groups: Arc::default() }
    }

    /// `ends` has where each cell's rows end.
    pub fn of_cells(columns: Vec<Column>, ends: Arc<[usize]>) -> CellRows {
        CellRows { columns, len: ends.last().copied().unwrap_or(0), ends: Some(ends), groups: Arc::default() }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// `None` where the rows are shared.
    pub fn ends(&self) -> Option<&[usize]> {
        self.ends.as_deref()
    }

    /// Shared rows count as one cell.
    pub fn ranges(&self) -> impl Iterator<Item = Range<usize>> {
        let ends = self.ends().unwrap_or(std::slice::from_ref(&self.len));
        ends.iter().scan(0, |start, &end| Some(std::mem::replace(start, end)..end))
    }

    /// Keys that tell the cells apart.
    pub(super) fn keys(&self) -> SortKeys {
        if self.ends.is_some() { SortKeys::of_groups(self.cells()) } else { SortKeys::new(self.len) }
    }

    pub fn with_columns(&self, columns: Vec<Column>) -> CellRows {
        CellRows { columns, ends: self.ends.clone(), groups: self.groups.clone(), ..*self }
    }

    /// The given rows, which are in order of their cells.
    pub(super) fn take(&self, rows: &[u32]) -> CellRows {
        let columns = self.columns.iter().map(|column| column.picked(rows)).collect();
        match self.ends() {
            None => CellRows::shared(columns, rows.len()),
            Some(ends) => CellRows::of_cells(
                columns,
                ends.iter().map(|&end| rows.partition_point(|&row| (row as usize) < end)).collect(),
            ),
        }
    }

    /// Of an order of all rows that keeps the cells in their places: some of each cell's.
    pub(super) fn limited(&self, order: &[u32], skip: usize, count: usize) -> Vec<u32> {
        self.ranges().flat_map(|cell| order[cell].iter().skip(skip).take(count)).copied().collect()
    }

    /// With shared rows repeated for each cell.
    pub(crate) fn spread(self, cells: usize) -> Result<CellRows> {
        if self.ends.is_some() {
            return Ok(self);
        }
        if cells > 1 && self.len * cells > MOST_ROWS / 4 {
            return Err(too_large());
        }
        let rows: Vec<u32> = (0..cells).flat_map(|_| 0..self.len as u32).collect();
        let columns = self.columns.iter().map(|column| column.picked(&rows)).collect();
        Ok(CellRows::of_cells(columns, (1..=cells).map(|cell| cell * self.len).collect()))
    }

    /// Each cell gets its rows of all parts.
    pub fn union(types: &[Type], mut parts: Vec<CellRows>, cells: usize) -> Result<CellRows> {
        let is_shared = parts.iter().all(|part| part.ends.is_none());
        if !is_shared {
            parts = parts.into_iter().map(|part| part.spread(cells)).collect::<Result<_>>()?;
        }
        let joined = |(place, &ty): (usize, &Type)| {
            Column::joined(ty, parts.iter().map(|part| part.columns[place].clone()).collect())
        };
        let columns: Vec<Column> = types.iter().enumerate().map(joined).collect();
        if is_shared {
            return Ok(CellRows::shared(columns, parts.iter().map(CellRows::len).sum()));
        }
        let ids = Column::whole(parts.iter().flat_map(|part| &part.cells().ids).map(|&id| id.into()).collect());
        let order = SortKeys::of(ids.len(), [&ids]).order();
        let ends = (0..cells).map(|cell| parts.iter().filter_map(|part| Some(part.ends()?[cell])).sum());
        Ok(CellRows::of_cells(columns.iter().map(|column| column.picked(&order)).collect(), ends.collect()))
    }
}

impl Scope for CellRows {
    fn row_count(&self) -> usize {
        self.len
    }

    fn column(&self, slot: usize, rows: Option<&[u32]>) -> Result<Column> {
        Ok(rows.map_or_else(|| self.columns[slot].clone(), |rows| self.columns[slot].take(rows)))
    }

    fn describe(&self, _: usize) -> String {
        "a row".into()
    }

    fn cells(&self) -> &Groups {
        self.groups.get_or_init(|| Groups::of_ranges(self.ranges()))
    }

    fn has_slots_at_hand(&self) -> bool {
        true
    }
}
