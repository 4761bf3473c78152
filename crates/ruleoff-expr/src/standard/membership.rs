//! `x in (select ...)` is null, and not false, when `x` is not found and it or any of the values is null. DataFusion knows
//! that only in the plainest `not in`. Here it is written out wherever null and false would differ.

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, ExprSchema, Result, ScalarValue};
use datafusion::logical_expr::expr::{Exists, InSubquery};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, Operator, Subquery, lit, when};

pub(super) fn with_nulls(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let (is_filter, names) = (matches!(plan, LogicalPlan::Filter(_)), NamePreserver::new(&plan));
    let outer = merge_schema(&plan.inputs());
    plan.map_expressions(|expr| {
        let name = names.save(&expr);
        Ok(in_expression(expr, is_filter, &outer)?.update_data(|expr| name.restore(expr)))
    })
}

/// With `only_truth`, all that counts is whether it is true.
fn in_expression(expr: Expr, only_truth: bool, outer: &DFSchema) -> Result<Transformed<Expr>> {
    let joins = matches!(&expr, Expr::BinaryExpr(binary) if [Operator::And, Operator::Or].contains(&binary.op));
    expr.map_children(|part| in_expression(part, only_truth && joins, outer))?.transform_data(|expr| match expr {
        Expr::InSubquery(InSubquery { expr, subquery, negated }) if has_one_row(&subquery.subquery) => {
            let value = Expr::ScalarSubquery(subquery);
            Ok(Transformed::yes(if negated { expr.not_eq(value) } else { (*expr).eq(value) }))
        }
        Expr::InSubquery(test) if test.negated || !only_truth || !test.expr.any_column_refs() => {
            written_out(test, outer).map(Transformed::yes)
        }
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

/// In terms of `exists` alone, which the optimizer cannot turn back into a `not in`.
fn written_out(test: InSubquery, outer: &DFSchema) -> Result<Expr> {
    let values = LogicalPlanBuilder::from(test.subquery.subquery.clone()).alias("values of in")?;
    let value = Expr::from(values.schema().qualified_field(0));
    let exists = |rows: LogicalPlanBuilder| -> Result<Expr> {
        let (rows, outer_ref_columns) =
            (rows.clone().project([lit(true).alias("any")])?, rows.plan().all_out_ref_exprs());
        // Otherwise each outer row would be paired with every one of them.
        let rows = if outer_ref_columns.is_empty() { rows.limit(0, Some(1))? } else { rows };
        let subquery = Subquery { subquery: rows.build()?.into(), outer_ref_columns, ..test.subquery.clone() };
        Ok(Expr::Exists(Exists::new(subquery, false)))
    };
    let sought = (*test.expr).clone().transform_up(|part| match part {
        Expr::Column(column) => {
            Ok(Transformed::yes(Expr::OuterReferenceColumn(outer.field_from_column(&column)?.clone(), column)))
        }
        other => Ok(Transformed::no(other)),
    })?;
    let is_found = exists(values.clone().filter(value.clone().eq(sought.data))?)?;
    let is_unknown =
        exists(values.clone().filter(value.is_null())?)?.or(test.expr.clone().is_null().and(exists(values)?));
    when(is_found, lit(!test.negated)).when(is_unknown, lit(ScalarValue::Boolean(None))).otherwise(lit(test.negated))
}
