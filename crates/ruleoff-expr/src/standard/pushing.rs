//! While it pushes filters down, DataFusion takes `0 = n` and `n = 0` to contradict each other, and it may itself have
//! drawn one from the other. So before each of its steps, constants are moved to the right.

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::{BinaryExpr, Expr, LogicalPlan};
use datafusion::optimizer::push_down_filter::PushDownFilter;
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

#[derive(Debug, Default)]
pub(crate) struct PushFilters(PushDownFilter);

fn turned(expr: Expr) -> Result<Transformed<Expr>> {
    if let Expr::BinaryExpr(BinaryExpr { left, op, right }) = &expr
        && let (Expr::Literal(..), Expr::Column(_), Some(op)) = (&**left, &**right, op.swap())
    {
        return Ok(Transformed::yes(Expr::BinaryExpr(BinaryExpr::new(right.clone(), op, left.clone()))));
    }
    Ok(Transformed::no(expr))
}

fn with_constants_last(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    match plan {
        LogicalPlan::Filter(_) | LogicalPlan::Join(_) => plan.map_expressions(|expr| expr.transform_up(turned)),
        other => Ok(Transformed::no(other)),
    }
}

impl OptimizerRule for PushFilters {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        self.0.apply_order()
    }

    fn rewrite(&self, plan: LogicalPlan, config: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        // A filter is merged with the step below it.
        let plan = with_constants_last(plan)?.transform_data(|plan| plan.map_children(with_constants_last))?;
        plan.transform_data(|plan| self.0.rewrite(plan, config))
    }
}
