//! Queries that DataFusion accepts, and answers wrongly.

use std::ops::ControlFlow;

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{Result, plan_err};
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, RecursiveQuery, Subquery};
use datafusion::sql::sqlparser::ast::{Statement, TableFactor, Visit, Visitor};
use ruleoff_schema::Type;

use crate::functions::digits;

struct Samples;

impl Visitor for Samples {
    type Break = ();

    fn pre_visit_table_factor(&mut self, table: &TableFactor) -> ControlFlow<()> {
        match table {
            TableFactor::Table { sample: Some(_), .. } | TableFactor::Derived { sample: Some(_), .. } => {
                ControlFlow::Break(())
            }
            _ => ControlFlow::Continue(()),
        }
    }
}

pub(super) fn check_syntax(statement: &Statement) -> Result<()> {
    if statement.visit(&mut Samples).is_break() {
        return plan_err!("there is no `tablesample`; write `where random() < 0.1`");
    }
    Ok(())
}

/// Looks at one part of an expression, for what means something else in other databases.
pub(crate) fn refuse_lookalikes(expr: &Expr) -> Result<()> {
    let is_plain_text = |format: &Expr| format.as_literal().and_then(|text| Some(!text.try_as_str()??.contains('%')));
    match expr {
        Expr::SimilarTo(_) => plan_err!("there is no `similar to`; write `like`, or `~` for a regular expression"),
        Expr::ScalarFunction(call)
            if call.name() == "to_char" && call.args.get(1).and_then(is_plain_text) == Some(true) =>
        {
            plan_err!("to_char() takes a format such as '%Y-%m-%d'")
        }
        _ => Ok(()),
    }
}

/// Looks at one step of a plan.
pub(super) fn check_plan(plan: &LogicalPlan) -> Result<()> {
    match plan {
        LogicalPlan::RecursiveQuery(query) => check_recursion(query)?,
        LogicalPlan::Subquery(Subquery { subquery, .. }) => check_correlated(subquery, true)?,
        _ => {}
    }
    let check = |expr: &Expr| {
        match expr {
            Expr::Exists(test) => check_correlated(&test.subquery.subquery, false)?,
            Expr::InSubquery(test) => check_correlated(&test.subquery.subquery, false)?,
            Expr::SetComparison(test) => check_correlated(&test.subquery.subquery, false)?,
            _ => {}
        }
        Ok(TreeNodeRecursion::Continue)
    };
    plan.apply_expressions(|expr| expr.apply(check)).map(drop)
}

/// DataFusion runs a subquery once for all outer rows, and applies the conditions that name those afterwards. A step that
/// looks at several rows then sees too many. Of the totals without groups, it mends only a value's or lateral join's last.
fn check_correlated(plan: &LogicalPlan, mut mends_total: bool) -> Result<()> {
    if !plan.exists(|step| Ok(step.contains_outer_reference()))? {
        return Ok(());
    }
    let refused = match plan {
        LogicalPlan::Window(_) => Some("a window function"),
        LogicalPlan::Limit(limit) if limit.skip.is_some() => Some("`offset`"),
        LogicalPlan::Aggregate(aggregate) => {
            let is_mended = std::mem::take(&mut mends_total) || !aggregate.group_expr.is_empty();
            (!is_mended).then_some("this total without `group by`")
        }
        _ => None,
    };
    match refused {
        Some(what) => plan_err!("a subquery that names the outer query's columns cannot have {what}; write a join"),
        None => plan.inputs().into_iter().try_for_each(|input| check_correlated(input, mends_total)),
    }
}

/// Each round's values are cast to the types of the first rows. Plain `decimal` is fine enough for that.
fn check_recursion(query: &RecursiveQuery) -> Result<()> {
    let LogicalPlan::Projection(round) = &*query.recursive_term else { return Ok(()) };
    let plain = Type::DECIMAL.digits().map_or(0, |(_, scale)| scale.into());
    for (value, field) in round.expr.iter().zip(query.static_term.schema().fields()) {
        if let (Expr::Cast(cast), Some((_, kept))) = (value.clone().unalias(), digits(field.data_type()))
            && let given = cast.expr.get_type(round.input.schema())?
            && kept < plain
            && (given.is_floating() || digits(&given).is_some_and(|(_, scale)| scale > kept))
        {
            let name = field.name();
            return plan_err!(
                "the recursion would round `{name}` to {kept} decimals; cast its first value as decimal, or use round()"
            );
        }
    }
    Ok(())
}
