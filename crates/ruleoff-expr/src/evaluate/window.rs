//! Window functions. They see one cell at a time, and rows that tie keep their key order.

use std::sync::Arc;

use arrow::array::Array;
use datafusion::physical_expr::window::WindowExpr;
use ruleoff_column::{Column, NO_ROW, SortKeys};

use super::aggregate::{by_group, mixed_nulls, rows_in};
use super::{Result, Selection};
use crate::node::{Window, WindowFunction};

/// A value for every row of the scope. Only the partitions that `wanted` touches are worked out.
pub(super) fn over(window: &Window, wanted: Selection) -> Result<Column> {
    let all = Selection { rows: None, ..wanted };
    let (cells, keys) = (all.scope.cells(), all.values(&window.partition)?);
    let finer = (!keys.is_empty()).then(|| keys.iter().fold(SortKeys::of_groups(cells), SortKeys::then).groups());
    let partitions = finer.as_ref().unwrap_or(cells);
    let touched: Option<Vec<u32>> =
        wanted.rows.map(|rows| rows.iter().map(|&row| partitions.ids[row as usize]).collect());
    let (order, arguments, function, term) = match &window.function {
        WindowFunction::Whole(aggregate) => {
            return Ok(by_group(aggregate, all.scope, partitions, touched.as_deref())?.take(&partitions.ids));
        }
        WindowFunction::Framed { order, arguments, function, term } => (order, arguments, function, term),
    };
    let rows = touched.map_or_else(|| (0..all.len() as u32).collect(), |touched| rows_in(partitions, &touched));
    let unsorted = Selection { rows: Some(&rows), ..all };
    let ids = Column::whole(rows.iter().map(|&row| partitions.ids[row as usize].into()).collect());
    let mut keys = SortKeys::of(rows.len(), [&ids]);
    for (node, direction) in order {
        keys = keys.then_by(&unsorted.value(node)?, *direction);
    }
    let rows: Vec<u32> = keys.order().into_iter().map(|index| rows[index as usize]).collect();
    let sorted = |node| Ok(unsorted.value(node)?.take(&keys.order()));
    let batch = arguments.batch(&arguments.nodes.iter().map(sorted).collect::<Result<Vec<_>>>()?, rows.len())?;
    let run = |function: &Arc<dyn WindowExpr>| -> Result<Column> {
        let (mut start, mut parts) = (0, vec![arrow::array::new_empty_array(function.field()?.data_type())]);
        for partition in rows.chunk_by(|&a, &b| partitions.ids[a as usize] == partitions.ids[b as usize]) {
            parts.push(function.evaluate(&batch.slice(start, partition.len()))?);
            start += partition.len();
        }
        Ok(Column::from_arrow(&arrow::compute::concat(
            &parts.iter().map(|part| part as &dyn Array).collect::<Vec<_>>(),
        )?)?)
    };
    if let Some((term, [values, members])) = term {
        let term = sorted(term)?;
        if term.null_count() > 0 {
            let (values, members) = (run(values)?, run(members)?);
            let mixed = |&row: &usize| values.integer(row) > Some(0) && values.integer(row) < members.integer(row);
            if let Some(frame) = (0..rows.len()).find(mixed) {
                let null = term.null_rows().min_by_key(|null| null.abs_diff(frame)).unwrap_or(frame);
                return Err(mixed_nulls(&all.describe(rows[null] as usize)));
            }
        }
    }
    let mut places = vec![NO_ROW; all.len()];
    (0..).zip(&rows).for_each(|(place, &row)| places[row as usize] = place);
    Ok(run(function)?.take(&places))
}
