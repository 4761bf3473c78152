//! Aggregates. They take their rows in key order.

use std::borrow::Cow;
use std::cmp::Ordering;

use arrow::buffer::NullBuffer;
use datafusion::common::ScalarValue;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use ruleoff_column::{Column, Groups, NO_ROW, SortKeys, present};
use ruleoff_column::{Lists, Values};

use super::running::{Steps, products};
use super::{Failure, Result, Scope, Selection};
use crate::MixedNulls;
use crate::node::{Aggregate, AggregateFunction, Arguments, Node};

/// The rows that an aggregate takes, each with its group.
pub(super) struct Taken<'a> {
    scope: &'a dyn Scope,
    rows: Option<Vec<u32>>,
    pub ids: Cow<'a, [u32]>,
    pub groups: &'a Groups,
}

impl<'a> Taken<'a> {
    /// `groups` are of the rows of `at`.
    pub fn new(aggregate: &Aggregate, at: Selection<'a>, groups: &'a Groups, wanted: Option<&[u32]>) -> Result<Self> {
        let mut places = wanted.map(|wanted| rows_in(groups, wanted));
        if let Some(filter) = &aggregate.filter {
            places = Some(match places {
                Some(places) => {
                    at.part(&places, filter, None)?.true_rows().iter().map(|&nth| places[nth as usize]).collect()
                }
                None => at.value(filter)?.true_rows(),
            });
        }
        Ok(match places {
            Some(places) => Taken {
                scope: at.scope,
                rows: Some(places.iter().map(|&place| at.row(place as usize)).collect()),
                ids: places.iter().map(|&place| groups.ids[place as usize]).collect(),
                groups,
            },
            None => Taken { scope: at.scope, rows: at.rows.map(Vec::from), ids: Cow::Borrowed(&groups.ids), groups },
        })
    }

    pub fn at(&self) -> Selection<'_> {
        Selection { scope: self.scope, rows: self.rows.as_deref() }
    }

    /// How many values each group has.
    pub fn counts(&self, values: &Column) -> Vec<i64> {
        match self.rows.is_none() && values.null_count() == 0 {
            true => self.groups.sizes().to_vec(),
            false => counts(&of_values(values, &self.ids), self.groups.count()),
        }
    }
}

/// A value for each of `groups`. With `wanted`, only those groups are worked out, so that no other can fail.
pub(super) fn by_group(
    aggregate: &Aggregate,
    scope: &dyn Scope,
    groups: &Groups,
    wanted: Option<&[u32]>,
) -> Result<Column> {
    if let Some(subtotals) = scope.subtotals(aggregate) {
        return subtotals.merged(aggregate, groups);
    }
    let (taken, count) = (Taken::new(aggregate, Selection { scope, rows: None }, groups, wanted)?, groups.count());
    let (at, ids) = (taken.at(), &taken.ids);
    let term = aggregate.term.as_ref().map(|term| at.value(term)).transpose()?;
    if let Some(term) =
        term.as_ref().filter(|term| term.null_count() > 0 && aggregate.mixed_nulls == MixedNulls::Refused)
    {
        let values = taken.counts(term);
        if let Some(row) = term.null_rows().find(|&row| values[ids[row] as usize] > 0) {
            return Err(mixed_nulls(&at.describe(row)));
        }
    }
    let term = term.ok_or(Failure("a total takes one number".into()));
    Ok(match &aggregate.function {
        AggregateFunction::Sum => match term? {
            term if at.rows.is_none() && term.null_count() == 0 => {
                groups.totals(&term).with_nulls(present(&groups.first_rows, NO_ROW).map(NullBuffer::new).as_ref())
            }
            term => sums(&term, ids, count),
        },
        AggregateFunction::Product => products(&term?, &taken, &Steps::apart(count))?,
        AggregateFunction::Count(Node::Constant(value)) if at.rows.is_none() && !value.is_null(0) => {
            Column::whole(groups.sizes().to_vec())
        }
        AggregateFunction::Count(value) => Column::whole(taken.counts(&at.value(value)?)),
        AggregateFunction::CountDistinct(value) => {
            let values = at.value(value)?;
            let firsts = SortKeys::of_groups(&Groups::new(ids.to_vec(), groups.first_rows.clone()))
                .groups_by([&values])
                .first_rows;
            let ids = firsts.into_iter().filter(|&row| !values.is_null(row as usize)).map(|row| ids[row as usize]);
            Column::whole(counts(&ids.collect::<Vec<_>>(), count))
        }
        AggregateFunction::Extreme(better, value) => extremes(&at.value(value)?, *better, ids, count),
        AggregateFunction::Gather(value) => gathered(&at.value(value)?, ids, count)?,
        AggregateFunction::Library(arguments, function) => by_library(aggregate, arguments, function, &taken)?,
    })
}

fn gathered(values: &Column, ids: &[u32], count: usize) -> Result<Column> {
    if values.null_count() > 0 {
        return Err(Failure("a list cannot have nulls".into()));
    }
    let (sizes, mut items) = (counts(ids, count), vec![0.0; ids.len()]);
    let offsets: Vec<i32> =
        [0].iter().chain(&sizes).scan(0, |end, size| Some(*end + *size as i32).inspect(|next| *end = *next)).collect();
    let mut places = offsets.clone();
    for (value, &group) in values.doubles().iter().zip(ids) {
        items[places[group as usize] as usize] = *value;
        places[group as usize] += 1;
    }
    Ok(Column::new(
        Values::List(Lists::new(offsets, Column::new(Values::Double(items.into()), None))),
        where_any(&sizes),
    ))
}

fn by_library(
    aggregate: &Aggregate,
    arguments: &Arguments,
    function: &AggregateFunctionExpr,
    taken: &Taken,
) -> Result<Column> {
    let (at, ids, groups, count) = (taken.at(), &taken.ids, taken.groups, taken.groups.count());
    let mut keys = SortKeys::of_groups(&Groups::new(ids.to_vec(), groups.first_rows.clone()));
    for (node, direction) in &aggregate.order {
        keys = keys.then_by(&at.value(node)?, *direction);
    }
    let mut order = keys.order();
    let columns: Vec<Column> = at.values(&arguments.nodes)?.iter().map(|column| column.take(&order)).collect();
    let batch = arguments.batch(&columns, order.len())?;
    let inputs = function.expressions().into_iter().map(|input| input.evaluate(&batch)?.into_array(order.len()));
    let mut inputs = inputs.collect::<datafusion::error::Result<Vec<_>>>()?;
    if aggregate.keeps_firsts {
        let group = Column::whole(order.iter().map(|&row| ids[row as usize].into()).collect());
        let mut firsts = SortKeys::of(order.len(), [&group, &Column::from_arrow(&inputs[0])?]).groups().first_rows;
        firsts.sort_unstable();
        order = firsts.iter().map(|&first| order[first as usize]).collect();
        inputs = arrow::compute::take_arrays(&inputs, &arrow::array::UInt32Array::from(firsts), None)?;
    }
    let mut start = 0;
    let result = |group: u32| {
        let len = order[start..].partition_point(|&row| ids[row as usize] == group);
        let mut accumulator = function.create_accumulator()?;
        if len > 0 {
            accumulator.update_batch(&inputs.iter().map(|input| input.slice(start, len)).collect::<Vec<_>>())?;
        }
        start += len;
        accumulator.evaluate()
    };
    Ok(match (0..count as u32).map(result).collect::<datafusion::error::Result<Vec<_>>>()? {
        none if none.is_empty() => Column::from_arrow(&arrow::array::new_empty_array(function.field().data_type()))?,
        results => Column::from_arrow(&ScalarValue::iter_to_array(results)?)?,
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

/// `ids`, with the rows that are null in no group.
pub(super) fn of_values<'i>(values: &Column, ids: &'i [u32]) -> Cow<'i, [u32]> {
    let mut ids = Cow::Borrowed(ids);
    values.null_rows().for_each(|row| ids.to_mut()[row] = NO_ROW);
    ids
}

/// How many rows each group has.
pub(super) fn counts(ids: &[u32], count: usize) -> Vec<i64> {
    let mut counts = vec![0; count];
    ids.iter().for_each(|&group| counts.get_mut(group as usize).into_iter().for_each(|count| *count += 1));
    counts
}

pub(super) fn where_any(counts: &[i64]) -> Option<NullBuffer> {
    present(counts, 0).map(NullBuffer::new)
}

/// A group without values has a null sum.
pub(super) fn sums(values: &Column, ids: &[u32], count: usize) -> Column {
    let ids = of_values(values, ids);
    values.sums(&ids, count).with_nulls(where_any(&counts(&ids, count)).as_ref())
}

/// Each group's least or greatest value.
pub(super) fn extremes(values: &Column, better: Ordering, ids: &[u32], count: usize) -> Column {
    fn highest(ids: &[u32], count: usize, ranks: impl Iterator<Item = i64>) -> Vec<u32> {
        let mut best = vec![(i64::MIN, NO_ROW); count];
        for ((rank, &group), row) in ranks.zip(ids).zip(0..) {
            if let Some(best) = best.get_mut(group as usize) {
                *best = if rank > best.0 || best.1 == NO_ROW { (rank, row) } else { *best };
            }
        }
        best.into_iter().map(|(_, row)| row).collect()
    }
    // Flipping every bit turns the order round.
    let (flip, ids) = (-i64::from(better.is_lt()), of_values(values, ids));
    values.take(&match values.as_exact().and_then(|exact| exact.units.narrow()) {
        Some(units) => highest(&ids, count, units.iter().map(|unit| unit ^ flip)),
        None => {
            highest(&ids, count, SortKeys::of(values.len(), [values]).keys().iter().map(|&rank| rank as i64 ^ flip))
        }
    })
}
