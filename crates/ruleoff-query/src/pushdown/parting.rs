//! Tells whether a step gives the same rows when its tables are taken in pieces. A filter does, however they are cut. A
//! join, a window or a total does if it goes by the entity, and no entity is cut in two.

use datafusion::common::tree_node::TreeNode;
use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::{Expr, JoinType, LogicalPlan, Operator, TableScan};
use ruleoff_schema::ENTITY_ID;

use crate::tables::Scanned;

/// They take little time for a row, and make nothing larger than they are given.
const CHEAP_FUNCTIONS: [&str; 19] = [
    "+",
    "-",
    "*",
    "/",
    "%",
    "abs",
    "ceil",
    "coalesce",
    "date_part",
    "date_trunc",
    "floor",
    "greatest",
    "least",
    "lower",
    "nullif",
    "round",
    "signum",
    "trunc",
    "upper",
];

/// Whether it can be worked out for a million rows at once, with no look at the clock or the memory.
pub(crate) fn is_cheap(expr: &Expr) -> bool {
    let is_dear = |part: &Expr| {
        Ok(match part {
            Expr::ScalarFunction(call) => !CHEAP_FUNCTIONS.contains(&call.name()),
            Expr::BinaryExpr(binary) => {
                let op = binary.op;
                !(op.supports_propagation()
                    || op.is_logic_operator()
                    || op.is_numerical_operators()
                    || matches!(op, Operator::IsDistinctFrom | Operator::IsNotDistinctFrom))
            }
            Expr::Exists(_) | Expr::InSubquery(_) | Expr::ScalarSubquery(_) | Expr::SetComparison(_) => true,
            _ => false,
        })
    };
    !expr.exists(is_dear).unwrap_or(true)
}

pub(super) fn with_table<T>(scan: &TableScan, then: impl FnOnce(&Scanned) -> T) -> Option<T> {
    source_as_provider(&scan.source).ok()?.downcast_ref::<Scanned>().filter(|table| table.is_by_entity).map(then)
}

pub(super) fn is_row_by_row(step: &LogicalPlan) -> bool {
    match step {
        LogicalPlan::Filter(_) | LogicalPlan::Projection(_) | LogicalPlan::SubqueryAlias(_) => {
            is_row_by_row(step.inputs()[0])
        }
        other => matches!(other, LogicalPlan::TableScan(_)),
    }
}

/// `None` unless a step can be taken entity by entity. Otherwise the places of its columns that hold the entity.
pub(super) fn entity_columns(step: &LogicalPlan) -> Option<Vec<usize>> {
    let inputs = step.inputs();
    let below = inputs.iter().map(|input| entity_columns(input)).collect::<Option<Vec<_>>>()?;
    let is_entity = |input: usize, expr: &Expr| {
        let place =
            expr.clone().unalias().try_as_col().and_then(|column| inputs[input].schema().maybe_index_of_column(column));
        place.is_some_and(|place| below[input].contains(&place))
    };
    let among = |exprs: &[Expr]| (0..exprs.len()).filter(|&place| is_entity(0, &exprs[place])).collect::<Vec<_>>();
    match step {
        // A scan's own conditions stand above it again.
        LogicalPlan::TableScan(scan) => with_table(scan, |_| {
            scan.projected_schema.fields().iter().position(|field| field.name() == ENTITY_ID).into_iter().collect()
        }),
        _ if !step.expressions().iter().all(is_cheap) => None,
        LogicalPlan::Filter(_) | LogicalPlan::SubqueryAlias(_) => Some(below[0].clone()),
        LogicalPlan::Projection(projection) => Some(among(&projection.expr)),
        LogicalPlan::Aggregate(aggregate) => Some(among(&aggregate.group_expr)).filter(|places| !places.is_empty()),
        LogicalPlan::Window(window) => {
            let is_within = |expr: &Expr| matches!(expr.clone().unalias_nested().data, Expr::WindowFunction(call) if !among(&call.params.partition_by).is_empty());
            window.window_expr.iter().all(is_within).then(|| below[0].clone())
        }
        LogicalPlan::Join(join) if join.on.iter().any(|(left, right)| is_entity(0, left) && is_entity(1, right)) => {
            let of_right = below[1].iter().map(|place| inputs[0].schema().fields().len() + place);
            // A side that may be filled with nulls no longer tells the entity.
            Some(match join.join_type {
                JoinType::Inner => below[0].iter().copied().chain(of_right).collect(),
                JoinType::Left | JoinType::LeftSemi | JoinType::LeftAnti | JoinType::LeftMark => below[0].clone(),
                JoinType::Right => of_right.collect(),
                JoinType::RightSemi | JoinType::RightAnti | JoinType::RightMark => below[1].clone(),
                JoinType::Full => Vec::new(),
            })
        }
        _ => None,
    }
}
