//! Aggregates so far, for running windows and for the cells of a period. Rows fall into steps, and steps into series.
//! Each step is totalled once, and carried on:
//!
//! ```text
//! series   BUY                  SELL
//! step     2 Jan    3 Jan       3 Jan
//! rows     10, 5    7           -4
//! so far   15       22          -4
//! ```

use ruleoff_column::{Column, Exact, Groups, NO_ROW, QUOTIENT_SCALE, SortKeys};

use super::aggregate::{Taken, counts, extremes, of_values, sums, where_any};
use super::{Failure, Result, Scope, Selection};
use crate::MixedNulls;
use crate::node::{Aggregate, AggregateFunction};
use crate::query::UNROUNDED;

/// By step, in order: whether it is the first of its series.
pub struct Steps(Vec<bool>);

impl Steps {
    /// `steps` are groups of the same rows as `series`, and finer.
    pub fn of(series: &Groups, steps: &Groups) -> Steps {
        let mut last = NO_ROW;
        let starts = |&row: &u32| std::mem::replace(&mut last, series.ids[row as usize]) != last;
        Steps(steps.first_rows.iter().map(starts).collect())
    }

    /// Each is a series of its own.
    pub(super) fn apart(count: usize) -> Steps {
        Steps(vec![true; count])
    }

    pub fn starts(&self) -> &[bool] {
        &self.0
    }

    /// Each step's count, with those of the steps before it.
    pub fn counted(&self, mut counts: Vec<i64>) -> Vec<i64> {
        (1..counts.len()).filter(|&step| !self.0[step]).for_each(|step| counts[step] += counts[step - 1]);
        counts
    }
}

/// What an aggregate gives for each of some sets of rows.
#[derive(Clone)]
pub struct Subtotals {
    pub values: Column,
    /// How many of the terms were null, where that matters.
    pub nulls: Column,
}

fn exact(term: &Column) -> Result<&Exact> {
    term.as_exact().ok_or(Failure("only exact numbers can be carried on".into()))
}

pub(super) fn products(term: &Column, taken: &Taken, steps: &Steps) -> Result<Column> {
    let ids = of_values(term, &taken.ids);
    let sizes = counts(&ids, taken.groups.count());
    let mut order = SortKeys::of(ids.len(), [&Column::whole(ids.iter().map(|&id| id.into()).collect())]).order();
    order.truncate(term.len() - term.null_count());
    let products = exact(&term.take(&order))?.running_products(&sizes, &steps.0, QUOTIENT_SCALE);

    let products = Column::exact(products, where_any(&steps.counted(sizes)));
    products.fit(UNROUNDED, UNROUNDED).map_err(|misfit| Failure(misfit.to_string()))
}

impl Aggregate {
    /// For each of `groups`, which are the steps: its value over the rows of that step and of those before it.
    pub fn so_far(&self, scope: &dyn Scope, groups: &Groups, steps: &Steps) -> Result<Subtotals> {
        self.so_far_at(Selection { scope, rows: None }, groups, steps)
    }

    pub(super) fn so_far_at(&self, at: Selection, groups: &Groups, steps: &Steps) -> Result<Subtotals> {
        let (taken, count) = (Taken::new(self, at, groups, None)?, groups.count());
        let (at, ids) = (taken.at(), &taken.ids);
        let term = self.term.as_ref().map(|term| at.value(term)).transpose()?;
        let nulls = term.iter().filter(|_| self.mixed_nulls == MixedNulls::Refused).flat_map(Column::null_rows);
        let nulls = steps.counted(counts(&nulls.map(|row| ids[row]).collect::<Vec<_>>(), count));
        let values = match (&self.function, &term) {
            (AggregateFunction::Sum, Some(term)) => {
                let sums = exact(term)?.sums(&of_values(term, ids), count).running_sums(&steps.0);
                Column::exact(sums, where_any(&steps.counted(taken.counts(term))))
            }
            (AggregateFunction::Product, Some(term)) => products(term, &taken, steps)?,
            (AggregateFunction::Count(value), _) => Column::whole(steps.counted(taken.counts(&at.value(value)?))),
            (AggregateFunction::CountDistinct(value), _) => {
                Column::whole(steps.counted(counts(&first_steps(&at.value(value)?, ids, steps), count)))
            }
            (AggregateFunction::Extreme(better, value), _) => {
                let (own, mut best) = (extremes(&at.value(value)?, *better, ids, count), 0);
                let so_far = |step: usize| {
                    if steps.0[step] || own.is_null(best) || !own.is_null(step) && own.order(step, best) == *better {
                        best = step;
                    }
                    best as u32
                };
                own.take(&(0..count).map(so_far).collect::<Vec<_>>())
            }
            _ => return Err(Failure("this aggregate cannot be carried on".into())),
        };
        Ok(Subtotals { values, nulls: Column::whole(nulls) })
    }
}

/// For each distinct value of each series, the first step that has it.
fn first_steps(values: &Column, ids: &[u32], steps: &Steps) -> Vec<u32> {
    let series: Vec<i64> = steps
        .0
        .iter()
        .scan(0, |series, &starts| Some(*series + i64::from(starts)).inspect(|next| *series = *next))
        .collect();
    let distinct = SortKeys::new(ids.len()).groups_by([&Column::whole(series).take(ids), values]);
    let mut firsts = vec![NO_ROW; distinct.count()];
    for (&value, &step) in distinct.ids.iter().zip(&*of_values(values, ids)) {
        firsts[value as usize] = firsts[value as usize].min(step);
    }
    firsts
}

impl Subtotals {
    /// The first that has both values and nulls.
    pub(super) fn first_mixed(&self) -> Option<usize> {
        (0..self.values.len()).find(|&row| self.nulls.integer(row) > Some(0) && !self.values.is_null(row))
    }

    /// The aggregate over each group of these sets. It fails where that does not follow from them.
    pub(super) fn merged(&self, aggregate: &Aggregate, groups: &Groups) -> Result<Column> {
        let (ids, count) = (&groups.ids, groups.count());
        let values = match &aggregate.function {
            AggregateFunction::Sum => sums(&self.values, ids, count),
            AggregateFunction::Count(_) => self.values.sums(ids, count),
            AggregateFunction::Extreme(better, _) => extremes(&self.values, *better, ids, count),
            _ if groups.sizes().iter().any(|&size| size > 1) => {
                return Err(Failure("these subtotals do not make a total".into()));
            }
            AggregateFunction::CountDistinct(_) => self.values.sums(ids, count),
            _ => self.values.take(&groups.first_rows),
        };
        let totals = Subtotals { values, nulls: self.nulls.sums(ids, count) };
        totals.first_mixed().map_or(Ok(totals.values), |_| Err(super::aggregate::mixed_nulls("some rows")))
    }
}
