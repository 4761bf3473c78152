//! Lets a scan add up its own rows, while their texts are still codes. DataFusion would hash every string of every row.
//!
//! ```text
//! select sector, sum(value), count(*)             select sector, sum(part0), sum(part1)
//! from details where rating = 'A'          ──►    from (each piece's sum(value), count(*) by sector and rating)
//! group by sector                                 where rating = 'A' group by sector
//! ```
//!
//! It takes `sum`, `count`, `min` and `max` of plain columns of one table. Any other query is left as it is.

use std::collections::BTreeSet;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::error::Result;
use datafusion::functions::core::expr_fn::coalesce;
use datafusion::logical_expr::{Aggregate, Expr, LogicalPlan, LogicalPlanBuilder, cast, ident, lit};
use ruleoff_column::{Column, Groups, Heading, NO_ROW, Rows, SortKeys};
use ruleoff_expr::Total;
use ruleoff_schema::Type;

use crate::tables::Scanned;

#[derive(Clone)]
enum Subtotal {
    /// Of rows, or of a column's values.
    Count(Option<Heading>),
    Sum(Heading),
    Least(Heading),
    Most(Heading),
}

impl Subtotal {
    /// With the aggregate that makes a total of such subtotals, which are called `name`.
    fn of(call: &Expr, table: &Scanned, name: &str) -> Option<(Subtotal, Expr)> {
        let Expr::AggregateFunction(call) = call else { return None };
        let is_plain = !call.params.distinct && call.params.filter.is_none() && call.params.order_by.is_empty();
        let column = match &call.params.args[..] {
            [Expr::Column(column)] if is_plain => Some(table.heading(&column.name)?.clone()),
            [Expr::Literal(value, _)] if is_plain && !value.is_null() => None,
            _ => return None,
        };
        let (again, added) = (call.func.call(vec![ident(name)]), Total::Sum.function().call(vec![ident(name)]));
        Some(match (call.func.name(), column) {
            ("count", column) => (Subtotal::Count(column), added),
            ("sum", Some(column)) if column.ty.is_number() => (Subtotal::Sum(column), added),
            ("min", Some(column)) if column.ty.item().is_none() => (Subtotal::Least(column), again),
            ("max", Some(column)) if column.ty.item().is_none() => (Subtotal::Most(column), again),
            _ => return None,
        })
    }

    fn column(&self) -> Option<&Heading> {
        match self {
            Subtotal::Count(column) => column.as_ref(),
            Subtotal::Sum(column) | Subtotal::Least(column) | Subtotal::Most(column) => Some(column),
        }
    }

    fn by(&self, groups: &Groups, rows: &Rows) -> Column {
        let Some(values) = self.column().map(|heading| rows.column_or_nulls(heading)) else {
            return Column::whole(groups.sizes().to_vec());
        };
        let (mut ids, mut counts) = (std::borrow::Cow::from(&groups.ids), groups.sizes().to_vec());
        for row in values.null_rows() {
            counts[std::mem::replace(&mut ids.to_mut()[row], NO_ROW) as usize] -= 1;
        }
        let has_values = || counts.iter().map(|&count| count > 0).collect();
        match self {
            Subtotal::Count(_) => Column::whole(counts),
            Subtotal::Sum(_) => values.sums(&ids, groups.count()).with_nulls(Some(&has_values())),
            Subtotal::Least(_) | Subtotal::Most(_) => {
                // Flipping every bit turns the order round.
                let (flip, count) = (-i64::from(matches!(self, Subtotal::Least(_))), groups.count());
                values.take(&match values.as_exact().and_then(|exact| exact.units.narrow()) {
                    Some(units) => highest(&ids, count, units.iter().map(|unit| unit ^ flip)),
                    None => {
                        let ranks = SortKeys::of(values.len(), [&values]);
                        highest(&ids, count, ranks.keys().iter().map(|&rank| rank as i64 ^ flip))
                    }
                })
            }
        }
    }
}

/// Each group's row with the highest rank.
fn highest(groups: &[u32], count: usize, ranks: impl Iterator<Item = i64>) -> Vec<u32> {
    let mut best = vec![(i64::MIN, NO_ROW); count];
    for ((rank, &group), row) in ranks.zip(groups).zip(0..) {
        if let Some(best) = best.get_mut(group as usize) {
            *best = if rank >= best.0 { (rank, row) } else { *best };
        }
    }
    best.into_iter().map(|(_, row)| row).collect()
}

pub(crate) fn pushed_down(plan: LogicalPlan) -> Result<LogicalPlan> {
    let rewritten = plan.transform_up_with_subqueries(|node| {
        let replacement = if let LogicalPlan::Aggregate(aggregate) = &node { of_subtotals(aggregate) } else { None };
        Ok(replacement.transpose()?.map_or(Transformed::no(node), Transformed::yes))
    });
    Ok(rewritten?.data)
}

/// The columns that decide which group a row is in, and whether it counts, unless anything else does too.
fn keys<'e>(table: &Scanned, expressions: impl Iterator<Item = &'e Expr>) -> Option<Vec<Heading>> {
    let mut names = BTreeSet::new();
    for expression in expressions {
        let is_open = |part: &Expr| {
            use Expr::{Exists, GroupingSet, InSubquery, OuterReferenceColumn, ScalarSubquery, SetComparison};
            Ok(matches!(
                part,
                Exists(_)
                    | GroupingSet(_)
                    | InSubquery(_)
                    | OuterReferenceColumn(..)
                    | ScalarSubquery(_)
                    | SetComparison(_)
            ))
        };
        if expression.is_volatile() || expression.exists(is_open).ok()? {
            return None;
        }
        names.extend(expression.column_refs().into_iter().map(|column| column.name.as_str()));
    }
    // Amounts are seldom alike, so nothing would be gained.
    let is_label = |heading: &&Heading| matches!(heading.ty, Type::Text | Type::Date | Type::Boolean);
    names.into_iter().map(|name| table.heading(name).filter(is_label).cloned()).collect()
}

fn of_subtotals(aggregate: &Aggregate) -> Option<Result<LogicalPlan>> {
    let (mut between, mut input) = (Vec::new(), &*aggregate.input);
    while let LogicalPlan::Filter(_) | LogicalPlan::SubqueryAlias(_) = input {
        between.push(input);
        input = input.inputs()[0];
    }
    let LogicalPlan::TableScan(scan) = input else { return None };
    let provider = source_as_provider(&scan.source).ok()?;
    let table = provider.downcast_ref::<Scanned>()?;
    let conditions = between
        .iter()
        .filter_map(|step| if let LogicalPlan::Filter(filter) = step { Some(&filter.predicate) } else { None });
    let keys = keys(table, aggregate.group_expr.iter().chain(conditions))?;
    let results = &aggregate.schema.fields()[aggregate.group_expr.len()..];
    let (mut subtotals, mut totals) = (Vec::new(), Vec::new());
    for (index, call) in aggregate.aggr_expr.iter().enumerate() {
        let name = format!("subtotal {index}");
        let (subtotal, total) = Subtotal::of(call, table, &name)?;
        let ty = match (&subtotal, subtotal.column().and_then(|column| column.ty.digits())) {
            // Only the total need fit its type, and `where` may yet drop a subtotal.
            (Subtotal::Sum(_), Some((digits, scale))) => {
                Type::Decimal { precision: (digits + scale + 10).min(76), scale }
            }
            (Subtotal::Count(_), _) => Type::Integer,
            _ => subtotal.column()?.ty,
        };
        subtotals.push((Heading::new(name, ty), subtotal));
        totals.push(total);
    }
    let counts: Vec<bool> = subtotals.iter().map(|(_, subtotal)| matches!(subtotal, Subtotal::Count(_))).collect();
    let rebuild = || {
        let source = provider_as_source(Arc::new(reduced(table, keys, subtotals)));
        let mut plan = LogicalPlanBuilder::scan(scan.table_name.clone(), source, None)?.build()?;
        for step in between.iter().rev() {
            plan = step.with_new_exprs(step.expressions(), vec![plan])?;
        }
        let plan = LogicalPlanBuilder::from(plan).aggregate(aggregate.group_expr.clone(), totals)?;
        let mut columns: Vec<Expr> = plan.schema().columns().into_iter().map(Expr::Column).collect();
        for ((total, result), is_count) in columns[aggregate.group_expr.len()..].iter_mut().zip(results).zip(counts) {
            let typed = cast(total.clone(), result.data_type().clone());
            *total = if is_count { coalesce(vec![typed, lit(0i64)]) } else { typed }.alias(result.name());
        }
        plan.project(columns)?.build()
    };
    Some(rebuild())
}

fn reduced(table: &Scanned, keys: Vec<Heading>, subtotals: Vec<(Heading, Subtotal)>) -> Scanned {
    let mut read = keys.clone();
    for column in subtotals.iter().filter_map(|(_, subtotal)| subtotal.column()) {
        read.extend((!read.contains(column)).then(|| column.clone()));
    }
    let headings = keys.iter().chain(subtotals.iter().map(|(heading, _)| heading)).cloned().collect();
    table.reduced(read, headings, move |rows| {
        let groups = Groups::by(rows.len(), keys.iter().filter_map(|key| rows.get(&key.name)));
        let firsts = rows.only(&keys).take(&groups.first_rows);
        subtotals.iter().fold(firsts, |all, (heading, subtotal)| all.with(heading.clone(), subtotal.by(&groups, &rows)))
    })
}
