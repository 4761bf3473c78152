//! Window functions. They see one cell at a time, and rows that tie keep their key order.

use std::sync::Arc;

use arrow::array::Array;
use datafusion::physical_expr::window::WindowExpr;
use ruleoff_column::{Column, Groups, NO_ROW, SortKeys, present};

use super::aggregate::{by_group, mixed_nulls, rows_in};
use super::running::Steps;
use super::{Result, Selection};
use crate::node::{Aggregate, Arguments, Frame, Node, Ties, Window, WindowFunction};

/// Whole partitions of a scope's rows, and their order. Its rows are counted within `at`.
struct Sorted<'a> {
    at: Selection<'a>,
    partitions: &'a Groups,
    keys: SortKeys,
    order: Vec<u32>,
}

/// A value for each of the wanted rows. Only the partitions that they touch are worked out.
pub(super) fn over(window: &Window, wanted: Selection) -> Result<Column> {
    let all = Selection { rows: None, ..wanted };
    let (cells, keys) = (all.scope.cells(), all.values(&window.partition)?);
    let finer = (!keys.is_empty()).then(|| keys.iter().fold(SortKeys::of_groups(cells), SortKeys::then).groups());
    let partitions = finer.as_ref().unwrap_or(cells);
    let touched: Option<Vec<u32>> =
        wanted.rows.map(|rows| rows.iter().map(|&row| partitions.ids[row as usize]).collect());
    let (order, function) = match &window.frame {
        Frame::Whole(aggregate) => {
            let values = by_group(aggregate, all.scope, partitions, touched.as_deref())?;
            return Ok(values.take(touched.as_ref().unwrap_or(&partitions.ids)));
        }
        Frame::Ordered(order, function) => (order, function),
    };
    let rows = touched.map(|touched| rows_in(partitions, &touched));
    let own = rows.as_ref().map(|rows| {
        Groups::new(rows.iter().map(|&row| partitions.ids[row as usize]).collect(), partitions.first_rows.clone())
    });
    let (at, partitions) = (Selection { rows: rows.as_deref(), ..all }, own.as_ref().unwrap_or(partitions));
    let mut keys = SortKeys::of_groups(partitions);
    for (node, direction) in order {
        keys = keys.then_by(&at.value(node)?, *direction);
    }
    let values = Sorted { at, partitions, order: keys.order(), keys }.values(function)?;
    let Some((rows, wanted)) = rows.as_ref().zip(wanted.rows) else { return Ok(values) };
    Ok(values.take(&wanted.iter().map(|row| rows.partition_point(|other| other < row) as u32).collect::<Vec<_>>()))
}

impl Sorted<'_> {
    fn each_partition(&self) -> impl Iterator<Item = &[u32]> {
        self.order.chunk_by(|&a, &b| self.partitions.ids[a as usize] == self.partitions.ids[b as usize])
    }

    fn steps<'s>(&'s self, rows: &'s [u32], ties: Ties) -> impl Iterator<Item = &'s [u32]> {
        let keys = self.keys.keys();
        rows.chunk_by(move |&a, &b| ties == Ties::Together && keys[a as usize] == keys[b as usize])
    }

    fn values(&self, function: &WindowFunction) -> Result<Column> {
        match function {
            WindowFunction::Running(aggregate, ties) => self.running(aggregate, *ties),
            WindowFunction::Place(ties) => Ok(self.numbered(*ties, |step| step.len() as i64)),
            WindowFunction::DenseRank => Ok(self.numbered(Ties::Together, |_| 1)),
            WindowFunction::Shifted(by, ty, values) => {
                let mut others = vec![NO_ROW; self.order.len()];
                for rows in self.each_partition() {
                    let later = rows.get(by.unsigned_abs() as usize..).unwrap_or_default();
                    let (takers, givers) = if *by < 0 { (later, rows) } else { (rows, later) };
                    takers.iter().zip(givers).for_each(|(&taker, &giver)| others[taker as usize] = giver);
                }
                let shifted = self.at.value(&values[0])?.take(&others);
                Ok(match (present(&others, NO_ROW), &values[1]) {
                    (_, Node::Constant(default)) if default.is_null(0) => shifted,
                    (Some(has_other), default) => shifted.chosen(*ty, &has_other, &self.at.value(default)?),
                    (None, _) => shifted,
                })
            }
            WindowFunction::Library { arguments, function, term } => {
                self.by_library(arguments, function, term.as_ref())
            }
        }
    }

    /// Counts from 1 in each partition, going on by the `size` of each step.
    fn numbered(&self, ties: Ties, size: impl Fn(&[u32]) -> i64) -> Column {
        let mut numbers = vec![0; self.order.len()];
        for rows in self.each_partition() {
            let mut number = 1;
            for step in self.steps(rows, ties) {
                step.iter().for_each(|&row| numbers[row as usize] = number);
                number += size(step);
            }
        }
        Column::whole(numbers)
    }

    fn running(&self, aggregate: &Aggregate, ties: Ties) -> Result<Column> {
        let mut steps = Groups::new(vec![0; self.order.len()], Vec::new());
        for (id, step) in (0..).zip(self.steps(&self.order, ties)) {
            steps.first_rows.push(step[0]);
            step.iter().for_each(|&row| steps.ids[row as usize] = id);
        }
        let so_far = aggregate.so_far_at(self.at, &steps, &Steps::of(self.partitions, &steps))?;
        let Some(mixed) = so_far.first_mixed() else { return Ok(so_far.values.take(&steps.ids)) };
        // The step that brought the last null so far.
        let is_before = |step: &usize| so_far.nulls.integer(*step) == so_far.nulls.integer(mixed);
        let step = (0..=mixed).rev().take_while(is_before).last().unwrap_or(mixed);
        let rows = rows_in(&steps, &[step as u32]);
        let term = aggregate.term.as_ref().map(|term| self.at.part(&rows, term, None)).transpose()?;
        let null = term.and_then(|term| term.null_rows().next()).unwrap_or(0);
        Err(mixed_nulls(&self.at.describe(rows[null] as usize)))
    }

    fn by_library(
        &self,
        arguments: &Arguments,
        function: &Arc<dyn WindowExpr>,
        term: Option<&(Node, [Arc<dyn WindowExpr>; 2])>,
    ) -> Result<Column> {
        let (len, sorted) = (self.order.len(), |node| Ok(self.at.value(node)?.take(&self.order)));
        let batch = arguments.batch(&arguments.nodes.iter().map(sorted).collect::<Result<Vec<_>>>()?, len)?;
        let run = |function: &Arc<dyn WindowExpr>| -> Result<Column> {
            let (mut start, mut parts) = (0, vec![arrow::array::new_empty_array(function.field()?.data_type())]);
            for partition in self.each_partition() {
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
                if let Some(frame) = (0..len).find(mixed) {
                    let null = term.null_rows().min_by_key(|null| null.abs_diff(frame)).unwrap_or(frame);
                    return Err(mixed_nulls(&self.at.describe(self.order[null] as usize)));
                }
            }
        }
        let mut places = vec![NO_ROW; len];
        (0..).zip(&self.order).for_each(|(place, &row)| places[row as usize] = place);
        Ok(run(function)?.take(&places))
    }
}
