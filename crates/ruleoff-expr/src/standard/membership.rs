//! `x in (select ...)` is null, and not false, when `x` is not found and it or any of the values is null. DataFusion knows
//! that only in the plainest `not in`. Here it is written out wherever null and false would differ.

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::expr::{Exists, InSubquery};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, Operator, Subquery, lit, when};

/// What an expression stands as.
#[derive(Clone, Copy, PartialEq)]
enum Part {
    /// A row is kept only if it is true.
    Condition,
    /// All that counts is whether it is true.
    Alternative,
    Value,
}

pub(super) fn with_nulls(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let part = if let LogicalPlan::Filter(_) | LogicalPlan::Join(_) = plan { Part::Condition } else { Part::Value };
    let names = NamePreserver::new(&plan);
    plan.map_expressions(|expr| {
        let name = names.save(&expr);
        Ok(in_expression(expr, part)?.update_data(|expr| name.restore(expr)))
    })
}

fn in_expression(expr: Expr, part: Part) -> Result<Transformed<Expr>> {
    let within = match &expr {
        Expr::BinaryExpr(binary) if binary.op == Operator::And => part,
        Expr::BinaryExpr(binary) if binary.op == Operator::Or && part != Part::Value => Part::Alternative,
        _ => Part::Value,
    };
    let is_right = |test: &InSubquery| {
        let is_plain = part == Part::Condition && test.subquery.outer_ref_columns.is_empty();
        test.expr.any_column_refs() && if test.negated { is_plain } else { part != Part::Value }
    };
    expr.map_children(|child| in_expression(child, within))?.transform_data(|expr| match expr {
        Expr::InSubquery(InSubquery { expr, subquery, negated }) if has_one_row(&subquery.subquery) => {
            let value = Expr::ScalarSubquery(subquery);
            Ok(Transformed::yes(if negated { expr.not_eq(value) } else { (*expr).eq(value) }))
        }
        Expr::InSubquery(test) if !is_right(&test) => written_out(test).map(Transformed::yes),
        expr => Ok(Transformed::no(expr)),
    })
}

/// Whether it is a total without groups.
fn has_one_row(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::Projection(projection) => has_one_row(&projection.input),
        LogicalPlan::Aggregate(aggregate) => aggregate.group_expr.is_empty(),
        _ => false,
    }
}

fn written_out(test: InSubquery) -> Result<Expr> {
    let values = LogicalPlanBuilder::from(test.subquery.subquery.clone());
    let (sought, value) = ((*test.expr).clone(), Expr::from(values.schema().qualified_field(0)));
    let exists = |rows: LogicalPlanBuilder| -> Result<Expr> {
        // Otherwise each outer row would be paired with every one of them.
        let rows = if test.subquery.outer_ref_columns.is_empty() { rows.limit(0, Some(1))? } else { rows };
        Ok(Expr::Exists(Exists::new(Subquery { subquery: rows.build()?.into(), ..test.subquery.clone() }, false)))
    };
    // With a constant to seek, DataFusion's join has no key of its own, and takes another for it.
    let is_found = match sought.any_column_refs() {
        true => Expr::InSubquery(InSubquery { negated: false, ..test.clone() }),
        false => exists(values.clone().filter(value.clone().eq(sought.clone()))?)?,
    };
    let is_unknown = exists(values.clone().filter(value.is_null())?)?.or(sought.is_null().and(exists(values)?));
    when(is_found, lit(!test.negated)).when(is_unknown, lit(ScalarValue::Boolean(None))).otherwise(lit(test.negated))
}
