use std::sync::Arc;

use arrow::error::ArrowError;
use datafusion::error::DataFusionError;
use datafusion::execution::{FunctionRegistry, SessionState, SessionStateBuilder, SessionStateDefaults};
use datafusion::logical_expr::{AggregateUDF, LogicalPlan, ScalarUDF};
use datafusion::optimizer::analyzer::function_rewrite::ApplyFunctionRewrites;
use datafusion::optimizer::{Optimizer, OptimizerRule};
use datafusion::physical_optimizer::optimizer::PhysicalOptimizer;
use datafusion::prelude::{SQLOptions, SessionConfig};

use crate::functions::{ExactPlanner, MixedNulls, VectorSum, Widening, coalesce, of_vectors, percentile, totals};
use crate::standard::{DaysAsWritten, ForgetOuterJoins, PushFilters};

/// `select ... into` is a query to the parser.
pub fn only_reading(plan: &LogicalPlan) -> datafusion::error::Result<()> {
    SQLOptions::new().with_allow_ddl(false).with_allow_dml(false).with_allow_statements(false).verify_plan(plan)
}

/// DataFusion with exact arithmetic, and with no way to reach a file.
pub fn session(config: SessionConfig, mixed_nulls: MixedNulls) -> SessionState {
    let mut state = without_widening(config, mixed_nulls);
    state.register_function_rewrite(Arc::new(Widening)).ok();
    state
}

/// For a caller that widens an expression itself. Doing so twice would change its types.
pub(crate) fn without_widening(mut config: SessionConfig, mixed_nulls: MixedNulls) -> SessionState {
    config.options_mut().sql_parser.parse_float_as_decimal = true;
    // A `limit` around an ordered subquery is meant to take its first rows.
    config.options_mut().sql_parser.enable_subquery_sort_elimination = false;
    // Operators must be mapped while planning: an analyzer rule would see them only after type coercion.
    let mut planners = SessionStateDefaults::default_expr_planners();
    planners.insert(0, Arc::new(ExactPlanner(mixed_nulls)));
    let mut aggregates = SessionStateDefaults::default_aggregate_functions();
    aggregates.retain(|function| !["percentile_cont", "sum"].contains(&function.name()));
    aggregates
        .extend(totals().into_iter().chain([AggregateUDF::from(VectorSum::default()).into(), percentile().into()]));
    aggregates.extend(crate::functions::returns::names());
    let mut scalars = SessionStateDefaults::default_scalar_functions();
    scalars.retain(|function| !["coalesce", "nvl"].contains(&function.name()));
    scalars.push(coalesce().into());
    scalars.extend(of_vectors().map(|function| ScalarUDF::from(function).into()));
    // These take a join's columns of one name for each other. The logical plan has its filters pushed down already.
    let mut physical_rules = PhysicalOptimizer::new().rules;
    physical_rules.retain(|rule| !rule.name().starts_with("FilterPushdown"));
    physical_rules.insert(0, Arc::new(ForgetOuterJoins));
    let (mut rules, pushing) = (Optimizer::new().rules, Arc::new(PushFilters::default()));
    rules.iter_mut().filter(|rule| rule.name() == pushing.name()).for_each(|rule| *rule = pushing.clone());
    SessionStateBuilder::new()
        .with_analyzer_rule(Arc::new(ApplyFunctionRewrites::new(vec![Arc::new(DaysAsWritten)])))
        .with_optimizer_rules(rules)
        .with_physical_optimizer_rules(physical_rules)
        .with_config(config)
        .with_expr_planners(planners)
        .with_type_planner(Arc::new(ExactPlanner(mixed_nulls)))
        .with_scalar_functions(scalars)
        .with_aggregate_functions(aggregates)
        .with_window_functions(SessionStateDefaults::default_window_functions())
        .build()
}

/// What went wrong, without the names of DataFusion's layers.
pub fn plain_message(error: &DataFusionError) -> String {
    match error.find_root() {
        DataFusionError::SQL(error, _) => error.to_string().replace("sql parser error: ", ""),
        DataFusionError::ArrowError(error, _) => match &**error {
            ArrowError::ComputeError(message) | ArrowError::CastError(message) => message.clone(),
            other => other.to_string(),
        },
        root => root.message().into_owned(),
    }
}
