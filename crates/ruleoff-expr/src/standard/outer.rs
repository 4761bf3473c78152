//! After `left join b on ... and b.side = 'long'`, DataFusion still takes `b.side` for a constant, though it is now null in
//! some rows, and so does not sort by it. Here all that it believes of an outer join's rows is forgotten.

use std::fmt;
use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Result, Statistics};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::joins::{HashJoinExec, NestedLoopJoinExec, SortMergeJoinExec};
use datafusion::physical_plan::statistics::{ChildStats, StatisticsArgs};
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties};

type Plan = Arc<dyn ExecutionPlan>;

#[derive(Debug)]
pub(crate) struct ForgetOuterJoins;

fn is_outer_join(plan: &Plan) -> bool {
    let hashed = plan.downcast_ref::<HashJoinExec>().map(|join| *join.join_type());
    let nested = plan.downcast_ref::<NestedLoopJoinExec>().map(|join| *join.join_type());
    let merged = plan.downcast_ref::<SortMergeJoinExec>().map(SortMergeJoinExec::join_type);
    hashed.or(nested).or(merged).is_some_and(|kind| kind.is_outer())
}

impl PhysicalOptimizerRule for ForgetOuterJoins {
    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        let cover =
            |step| Ok(if is_outer_join(&step) { Transformed::yes(Unknown::over(step)) } else { Transformed::no(step) });
        Ok(plan.transform_up(cover)?.data)
    }

    fn name(&self) -> &str {
        "ForgetOuterJoins"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

/// Passes its input on, and says nothing of its order, its partitions or its values.
#[derive(Debug)]
struct Unknown(Plan, Arc<PlanProperties>);

impl Unknown {
    fn over(input: Plan) -> Plan {
        let known = input.properties();
        let (nothing, count) = (EquivalenceProperties::new(input.schema()), known.partitioning.partition_count());
        let properties = PlanProperties::new(
            nothing,
            Partitioning::UnknownPartitioning(count),
            known.emission_type,
            known.boundedness,
        );
        Arc::new(Unknown(input, properties.into()))
    }
}

impl DisplayAs for Unknown {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for Unknown {
    fn name(&self) -> &str {
        "Unknown"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.1
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.0]
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Plan>) -> Result<Plan> {
        Ok(children.pop().map_or(self, Unknown::over))
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        self.0.execute(partition, context)
    }

    fn child_stats_requests(&self, partition: Option<usize>) -> Vec<ChildStats> {
        vec![ChildStats::At(partition)]
    }

    fn statistics_from_inputs(&self, inputs: &[Arc<Statistics>], _: &StatisticsArgs) -> Result<Arc<Statistics>> {
        Ok(inputs[0].clone())
    }
}
