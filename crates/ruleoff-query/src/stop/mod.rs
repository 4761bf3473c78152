//! Stops a query that has run out of time or been cancelled.
//!
//! Dropping a stream stops it only once it hands its thread back, and a join that finds no rows may not do so for hours.
//! So a query is given a flag, and fails wherever it next finds that raised. It looks at every place that can loop:
//!
//! ```text
//! steps.rs      each batch that passes from one step of the plan to the next, which covers the rounds of a recursion
//! joins.rs      each batch of pairs that a join tries, whether or not any is kept
//! windows.rs    each row that a window function goes through its frame for
//! ```

mod joins;
mod steps;
mod windows;

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use datafusion::common::exec_err;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::ExecutionPlan;
use ruleoff_store::Cancel;

/// One query's flag. Clones share it.
#[derive(Clone, Debug, Default)]
pub struct Stop(Arc<Cancel>);

impl From<Cancel> for Stop {
    fn from(cancel: Cancel) -> Stop {
        Stop(cancel.into())
    }
}

impl Stop {
    pub fn raise(&self) {
        self.0.raise();
    }

    pub(crate) fn check(&self) -> Result<()> {
        if self.0.is_raised() { exec_err!("the query was stopped") } else { Ok(()) }
    }

    /// A physical plan that heeds the flag. The checks go in after each optimizer, so that they change none of its choices.
    pub async fn plan(&self, state: &SessionState, plan: &LogicalPlan) -> Result<Arc<dyn ExecutionPlan>> {
        self.plan_optimized(state, state.optimize(plan)?).await
    }

    pub(crate) async fn plan_optimized(
        &self,
        state: &SessionState,
        plan: LogicalPlan,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let plan = plan.transform_up_with_subqueries(|step| windows::checked(step, self))?.data;
        self.check()?;
        let plan = state.query_planner().create_physical_plan(&plan, state).await?;
        let checked = |step| Ok(Transformed::yes(steps::checked(joins::checked(step, self)?, self)));
        Ok(plan.transform_up(checked)?.data)
    }
}

/// DataFusion compares and hashes the functions and expressions that hold one.
impl PartialEq for Stop {
    fn eq(&self, other: &Stop) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Stop {}

impl Hash for Stop {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.0).hash(state);
    }
}
