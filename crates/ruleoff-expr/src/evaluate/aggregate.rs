//! Aggregates. They take their rows in key order.

use std::borrow::Cow;

use arrow::buffer::NullBuffer;
use datafusion::common::ScalarValue;
use ruleoff_column::{Column, Groups, NO_ROW, SortKeys, present};

use super::{Failure, Result, Scope, Selection};
use crate::node::{Aggregate, AggregateFunction, Node};

/// A value for each of `groups`. With `wanted`, only those groups are worked out, so that no other can fail.
pub(super) fn by_group(
    aggregate: &Aggregate,
    scope: &dyn Scope,
    groups: &Groups,
    wanted: Option<&[u32]>,
) -> Result<Column> {
    let count = groups.count();
    let mut rows = wanted.map(|wanted| rows_in(groups, wanted));
    if let Some(filter) = &aggregate.filter {
        let at = Selection { scope, rows: rows.as_deref() };
        rows = Some(at.value(filter)?.true_rows().into_iter().map(|index| at.row(index as usize)).collect());
    }
    let at = Selection { scope, rows: rows.as_deref() };
    let ids: Cow<[u32]> = rows
        .as_ref()
        .map_or(Cow::Borrowed(&groups.ids), |rows| rows.iter().map(|&row| groups.ids[row as usize]).collect());
    let term = aggregate.term.as_ref().map(|term| at.value(term)).transpose()?;
    if let Some(term) = term.as_ref().filter(|term| term.null_count() > 0) {
        let values = counts(term, &ids, count);
        if let Some(row) = term.null_rows().find(|&row| values[ids[row] as usize] > 0) {
            return Err(mixed_nulls(&at.describe(row)));
        }
    }
    Ok(match (&aggregate.function, term) {
        (AggregateFunction::Sum, Some(term)) if rows.is_none() && term.null_count() == 0 => {
            groups.totals(&term).with_nulls(present(&groups.first_rows, NO_ROW).map(NullBuffer::new).as_ref())
        }
        (AggregateFunction::Count(Node::Constant(value)), _) if rows.is_none() && !value.is_null(0) => {
            Column::whole(groups.sizes().to_vec())
        }
        (AggregateFunction::Sum, term) => sums(&term.ok_or(Failure("sum() takes one number".into()))?, &ids, count),
        (AggregateFunction::Count(value), _) => Column::whole(counts(&at.value(value)?, &ids, count)),
        (AggregateFunction::Extreme(better, value), _) => {
            let (values, mut best) = (at.value(value)?, vec![NO_ROW; count]);
            for row in (0..values.len()).filter(|&row| !values.is_null(row)) {
                let best = &mut best[ids[row] as usize];
                if *best == NO_ROW || values.order(row, *best as usize) == *better {
                    *best = row as u32;
                }
            }
            values.take(&best)
        }
        (AggregateFunction::Library(arguments, function), _) => {
            let mut keys = SortKeys::of_groups(&Groups::new(ids.to_vec(), groups.first_rows.clone()));
            for (node, direction) in &aggregate.order {
                keys = keys.then_by(&at.value(node)?, *direction);
            }
            let mut order = keys.order();
            let columns: Vec<Column> = at.values(&arguments.nodes)?.iter().map(|column| column.take(&order)).collect();
            let batch = arguments.batch(&columns, order.len())?;
            let inputs =
                function.expressions().into_iter().map(|input| input.evaluate(&batch)?.into_array(order.len()));
            let mut inputs = inputs.collect::<datafusion::error::Result<Vec<_>>>()?;
            if aggregate.keeps_firsts {
                let group = Column::whole(order.iter().map(|&row| ids[row as usize].into()).collect());
                let mut firsts =
                    SortKeys::of(order.len(), [&group, &Column::from_arrow(&inputs[0])?]).groups().first_rows;
                firsts.sort_unstable();
                order = firsts.iter().map(|&first| order[first as usize]).collect();
                inputs = arrow::compute::take_arrays(&inputs, &arrow::array::UInt32Array::from(firsts), None)?;
            }
            let mut start = 0;
            let result = |group: u32| {
                let len = order[start..].partition_point(|&row| ids[row as usize] == group);
                let mut accumulator = function.create_accumulator()?;
                if len > 0 {
                    accumulator
                        .update_batch(&inputs.iter().map(|input| input.slice(start, len)).collect::<Vec<_>>())?;
                }
                start += len;
                accumulator.evaluate()
            };
            match (0..count as u32).map(result).collect::<datafusion::error::Result<Vec<_>>>()? {
                none if none.is_empty() => {
                    Column::from_arrow(&arrow::array::new_empty_array(function.field().data_type()))?
                }
                results => Column::from_arrow(&ScalarValue::iter_to_array(results)?)?,
            }
        }
    })
}

pub(super) fn mixed_nulls(row: &str) -> Failure {
    Failure(format!(
        "a total mixes nulls with values, and would leave out {row}; use coalesce() or a filter clause if that is meant"
    ))
}

/// The rows that belong to the `wanted` groups.
pub(super) fn rows_in(groups: &Groups, wanted: &[u32]) -> Vec<u32> {
    let mut is_wanted = vec![false; groups.count()];
    wanted.iter().for_each(|&group| is_wanted[group as usize] = true);
    (0..).zip(&groups.ids).filter(|&(_, &group)| is_wanted[group as usize]).map(|(row, _)| row).collect()
}

/// How many values each group has.
fn counts(values: &Column, ids: &[u32], count: usize) -> Vec<i64> {
    let mut counts = vec![0; count];
    match values.nulls() {
        None => ids.iter().for_each(|&group| counts[group as usize] += 1),
        Some(nulls) => nulls.valid_indices().for_each(|row| counts[ids[row] as usize] += 1),
    }
    counts
}

/// Each group is all values or all nulls. One without values has a null sum.
fn sums(values: &Column, ids: &[u32], count: usize) -> Column {
    let mut has_values = vec![false; count];
    match values.nulls() {
        None => ids.iter().for_each(|&group| has_values[group as usize] = true),
        Some(nulls) => nulls.valid_indices().for_each(|row| has_values[ids[row] as usize] = true),
    }
    values.sums(ids, count).with_nulls(Some(&NullBuffer::from(has_values)))
}
