//! Lowers aggregates and window functions. The commonest are our own, and the rest are DataFusion's.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::compute::SortOptions;
use arrow::datatypes::DataType;
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{Result, ScalarValue};
use datafusion::functions_aggregate::count::count_udaf;
use datafusion::logical_expr::expr::{self, AggregateFunctionParams, NullTreatment, Sort};
use datafusion::logical_expr::{
    AggregateUDF, Expr, ExprSchemable, WindowFrameBound, WindowFrameUnits, WindowFunctionDefinition, cast, lit,
};
use datafusion::physical_expr::PhysicalSortExpr;
use datafusion::physical_expr::aggregate::AggregateExprBuilder;
use datafusion::physical_plan::windows::create_window_expr;
use ruleoff_column::{Direction, type_of};
use ruleoff_schema::Type;

use super::lower::Lowering;
use crate::MixedNulls;
use crate::node::{Aggregate, AggregateFunction, Frame, Node, Ties, WindowFunction};

/// What a sum or product is taken of.
fn term<'e>(function: &AggregateUDF, arguments: &'e [Expr]) -> Option<&'e Expr> {
    arguments.first().filter(|_| ["sum", "product", "vector_sum"].contains(&function.name()))
}

impl Lowering<'_> {
    fn type_in(&self, expr: &Expr) -> Option<Type> {
        type_of(&expr.get_type(self.schema).ok()?)
    }

    pub fn order(&mut self, sorts: &[Sort]) -> Result<Vec<(Node, Direction)>> {
        let key = |sort: &Sort| {
            Ok((self.node(&sort.expr)?, Direction { descending: !sort.asc, nulls_first: sort.nulls_first }))
        };
        sorts.iter().map(key).collect()
    }

    pub fn aggregate(&mut self, function: &Arc<AggregateUDF>, params: &AggregateFunctionParams) -> Result<Aggregate> {
        let held = if let [only] = &params.args[..] { self.type_in(only).map(|ty| (only, ty)) } else { None };
        let own = match (function.name(), held, params.distinct) {
            ("sum", Some(_), false) => Some(AggregateFunction::Sum),
            ("product", Some((_, ty)), false) if ty.is_exact() => Some(AggregateFunction::Product),
            ("count", Some((value, _)), false) => Some(AggregateFunction::Count(self.node(value)?)),
            ("count", Some((value, _)), true) => Some(AggregateFunction::CountDistinct(self.node(value)?)),
            ("min", Some((value, _)), _) => Some(AggregateFunction::Extreme(Ordering::Less, self.node(value)?)),
            ("max", Some((value, _)), _) => Some(AggregateFunction::Extreme(Ordering::Greater, self.node(value)?)),
            _ => None,
        };
        let gathers = function.name() == "array_agg" && !params.distinct && params.order_by.is_empty();
        let gathered =
            held.filter(|&(_, ty)| gathers && ty == Type::Double).map(|(value, _)| self.node(value)).transpose()?;
        let parts = || params.args.iter().chain(params.filter.as_deref());
        let converts =
            |part: &Expr| Ok(matches!(part, Expr::ScalarFunction(call) if ["fx", "try_fx"].contains(&call.name())));
        // A sum of doubles depends on the order of its terms.
        let can_run_on = own.is_some()
            && !(function.name() == "sum" && held.is_some_and(|(_, ty)| ty == Type::Double))
            && !parts().any(|part| part.exists(converts).unwrap_or(true));
        let is_read = |label: &str| parts().any(|part| part.column_refs().iter().any(|column| column.name == label));
        let slots = self.names.iter().filter(|name| is_read(&name.label)).map(|name| name.slot).collect();
        // DataFusion would join distinct texts in the order of their hashes.
        let keeps_firsts = params.distinct && function.name() == "string_agg";
        let term = term(function, &params.args).map(|term| self.node(term)).transpose()?;
        let function = match own.or(gathered.map(AggregateFunction::Gather)) {
            Some(own) => own,
            None => {
                let (arguments, physical) = self.for_library(&params.args)?;
                let builder = AggregateExprBuilder::new(function.clone(), physical)
                    .schema(arguments.schema.clone())
                    .alias(function.name())
                    .with_distinct(params.distinct && !keeps_firsts)
                    .with_ignore_nulls(params.null_treatment == Some(NullTreatment::IgnoreNulls));
                AggregateFunction::Library(arguments, builder.build()?.into())
            }
        };
        let filter = params.filter.as_deref().map(|filter| self.node(filter)).transpose()?;
        let (order, mixed_nulls) = (self.order(&params.order_by)?, self.mixed_nulls);
        Ok(Aggregate { function, filter, order, term, mixed_nulls, keeps_firsts, can_run_on, slots })
    }

    pub(super) fn frame(&mut self, call: &expr::WindowFunction) -> Result<Frame> {
        let expr::WindowFunctionParams { args, order_by, window_frame, filter, null_treatment, distinct, .. } =
            call.params.clone();
        let own = match &call.fun {
            WindowFunctionDefinition::AggregateUDF(function) if window_frame.start_bound.is_unbounded() => {
                let params = AggregateFunctionParams { args, distinct, filter, order_by, null_treatment };
                let ties = if window_frame.units == WindowFrameUnits::Rows { Ties::OneByOne } else { Ties::Together };
                match &window_frame.end_bound {
                    end if end.is_unbounded() => return Ok(Frame::Whole(self.aggregate(function, &params)?.into())),
                    WindowFrameBound::CurrentRow => {
                        let aggregate =
                            self.aggregate(function, &AggregateFunctionParams { order_by: Vec::new(), ..params });
                        aggregate.ok().filter(|it| it.can_run_on).map(|it| WindowFunction::Running(it.into(), ties))
                    }
                    _ => None,
                }
            }
            WindowFunctionDefinition::WindowUDF(function)
                if null_treatment != Some(NullTreatment::IgnoreNulls) && filter.is_none() =>
            {
                self.positional(function.name(), &args)?
            }
            _ => None,
        };
        let function = own.map_or_else(|| self.window_of_library(call), Ok)?;
        Ok(Frame::Ordered(self.order(&call.params.order_by)?, function))
    }

    fn positional(&mut self, name: &str, arguments: &[Expr]) -> Result<Option<WindowFunction>> {
        Ok(Some(match (name, arguments) {
            ("row_number", []) => WindowFunction::Place(Ties::OneByOne),
            ("rank", []) => WindowFunction::Place(Ties::Together),
            ("dense_rank", []) => WindowFunction::DenseRank,
            ("lag" | "lead", [value, rest @ ..]) => {
                let by = match rest.first() {
                    None => 1,
                    Some(Expr::Literal(ScalarValue::Int64(Some(by @ 0..)), _)) => *by,
                    Some(_) => return Ok(None),
                };
                let (given, default) =
                    (value.get_type(self.schema)?, rest.get(1).map_or(Some(&ScalarValue::Null), Expr::as_literal));
                let default = default.and_then(|default| default.cast_to(&given).ok());
                let Some((ty, default)) = type_of(&given).zip(default) else { return Ok(None) };
                WindowFunction::Shifted(if name == "lag" { -by } else { by }, ty, self.pair(value, &lit(default))?)
            }
            _ => return Ok(None),
        }))
    }

    fn window_of_library(&mut self, call: &expr::WindowFunction) -> Result<WindowFunction> {
        let expr::WindowFunctionParams { args, order_by, window_frame, filter, null_treatment, distinct, .. } =
            call.params.clone();
        let aggregate = match &call.fun {
            WindowFunctionDefinition::AggregateUDF(function) if self.mixed_nulls == MixedNulls::Refused => {
                Some(function)
            }
            _ => None,
        };
        let condition = filter.map(|filter| *filter);
        let sorts = order_by.iter().map(|sort| sort.expr.clone());
        let all: Vec<Expr> =
            [cast(lit(1i64), DataType::Int64)].into_iter().chain(args.clone()).chain(sorts).chain(condition).collect();
        let (arguments, physical) = self.for_library(&all)?;
        let (one, rest) = physical.split_at(1);
        let (values, rest) = rest.split_at(args.len());
        let (sorts, condition) = rest.split_at(order_by.len());
        let options = order_by.iter().map(|sort| SortOptions { descending: !sort.asc, nulls_first: sort.nulls_first });
        let sorts: Vec<_> =
            sorts.iter().cloned().zip(options).map(|(expr, options)| PhysicalSortExpr { expr, options }).collect();
        let framed = |function: &WindowFunctionDefinition, values, distinct| {
            let (frame, schema) = (Arc::new(window_frame.clone()), arguments.schema.clone());
            let ignore_nulls = null_treatment == Some(NullTreatment::IgnoreNulls);
            let name = function.name().to_string();
            create_window_expr(
                function,
                name,
                values,
                &[],
                &sorts,
                frame,
                schema,
                ignore_nulls,
                distinct,
                condition.first().cloned(),
            )
        };
        let count = |values| framed(&WindowFunctionDefinition::AggregateUDF(count_udaf()), values, false);
        let term = match aggregate.and_then(|function| term(function, &args)) {
            Some(term) => Some((self.node(term)?, [count(values)?, count(one)?])),
            None => None,
        };
        let function = framed(&call.fun, values, distinct)?;
        Ok(WindowFunction::Library { arguments, function, term })
    }
}
