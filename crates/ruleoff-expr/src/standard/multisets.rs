//! `except all` and `intersect all` pair rows off one for one. DataFusion asks only whether the other side has such a row
//! at all, so here equal rows are numbered on both sides, and the numbers must match too.

use datafusion::common::tree_node::Transformed;
use datafusion::common::{NullEquality, Result};
use datafusion::functions_window::expr_fn::row_number;
use datafusion::logical_expr::{Expr, ExprFunctionExt, JoinType, LogicalPlan, LogicalPlanBuilder, ident};

fn columns(plan: &LogicalPlan) -> Vec<Expr> {
    plan.schema().columns().into_iter().map(Expr::Column).collect()
}

pub(super) fn counted(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    // Before it is optimized, a plan has such a join for nothing else.
    let LogicalPlan::Join(join) = &plan else { return Ok(Transformed::no(plan)) };
    if !matches!(join.join_type, JoinType::LeftAnti | JoinType::LeftSemi)
        || join.null_equality != NullEquality::NullEqualsNull
        || matches!(*join.left, LogicalPlan::Distinct(_))
    {
        return Ok(Transformed::no(plan));
    }
    let numbered = |side: &LogicalPlan, name| {
        let number = row_number().partition_by(columns(side)).build()?.alias(name);
        LogicalPlanBuilder::from(side.clone()).window([number])?.build()
    };
    let (mut join, names) = (join.clone(), ["left copy", "right copy"]);
    join.left = numbered(&join.left, names[0])?.into();
    join.right = numbered(&join.right, names[1])?.into();
    join.on.push(names.map(ident).into());
    let paired = LogicalPlan::Join(join).recompute_schema()?;
    Ok(Transformed::yes(LogicalPlanBuilder::from(paired).project(columns(&plan))?.build()?))
}
