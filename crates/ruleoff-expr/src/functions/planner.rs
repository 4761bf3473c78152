//! Turns SQL's operators and averages into our exact functions.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{DFSchema, Result, ScalarValue, plan_err};
use datafusion::functions_aggregate::array_agg::array_agg_udaf;
use datafusion::functions_aggregate::count::count_udaf;
use datafusion::logical_expr::expr::{AggregateFunction, Sort, WindowFunction, WindowFunctionParams};
use datafusion::logical_expr::planner::{
    ExprPlanner, PlannerResult, RawAggregateExpr, RawBinaryExpr, RawWindowExpr, TypePlanner,
};
use datafusion::logical_expr::{AggregateUDF, Expr, ExprSchemable, WindowFunctionDefinition, cast, lit, when};
use datafusion::sql::sqlparser::ast::{self, BinaryOperator, ExactNumberInfo};
use ruleoff_column::arrow_type;
use ruleoff_schema::Type;

use super::returns;
use super::types::as_number;
use super::unmixed::unmixed;
use super::widening::widen_window;
use super::{MixedNulls, Operator, Total};

#[derive(Debug)]
pub struct ExactPlanner(pub MixedNulls);

impl ExprPlanner for ExactPlanner {
    fn plan_binary_op(&self, mut raw: RawBinaryExpr, schema: &DFSchema) -> Result<PlannerResult<RawBinaryExpr>> {
        use BinaryOperator::{BitwiseXor, Divide, Minus, Modulo, Multiply, Plus};
        let types = || [&raw.left, &raw.right].map(|side| side.get_type(schema).ok());
        let operator = match raw.op {
            Plus => Operator::Plus,
            Minus => Operator::Minus,
            Multiply => Operator::Times,
            Divide => Operator::Over,
            Modulo => Operator::Modulo,
            BitwiseXor => return plan_err!("`^` does not raise to a power here; write power(x, y)"),
            _ => return Ok(PlannerResult::Original(raw)),
        };
        // A date would drop an interval's hours.
        if let Some(ScalarValue::IntervalMonthDayNano(Some(interval))) = raw.right.as_literal()
            && interval.nanoseconds != 0
            && types()[0] == Some(DataType::Date32)
        {
            raw.left = cast(raw.left, arrow_type(Type::Timestamp));
            return Ok(PlannerResult::Original(raw));
        }
        // Dates and intervals stay DataFusion's. A type that is not known yet must not slip through to it.
        if types().iter().flatten().any(|ty| as_number(ty).is_none()) {
            return Ok(PlannerResult::Original(raw));
        }
        // A whole number just past the largest integer is read as an unsigned one.
        let widened = |side| match side {
            Expr::Literal(ScalarValue::UInt64(Some(number)), _) => {
                lit(ScalarValue::Decimal128(Some(number.into()), 20, 0))
            }
            side => side,
        };
        Ok(PlannerResult::Planned(operator.of(widened(raw.left), widened(raw.right))))
    }

    fn plan_aggregate(&self, raw: RawAggregateExpr) -> Result<PlannerResult<RawAggregateExpr>> {
        if raw.func.name() == "max_drawdown" && raw.order_by.is_empty() {
            return plan_err!("write max_drawdown(return_pct order by date)");
        }
        let call = |function: Arc<AggregateUDF>, arguments: Vec<Expr>| {
            let (filter, order) = (only_values(&function, &arguments, &raw.filter), raw.order_by.clone());
            AggregateFunction::new_udf(function, arguments, raw.distinct, filter, order, raw.null_treatment)
        };
        if let ("percentile_cont", [value, fraction], [Sort { asc: false, .. }]) =
            (raw.func.name(), &raw.args[..], &raw.order_by[..])
        {
            let turned = vec![value.clone(), Operator::Minus.of(lit(1i64), fraction.clone())];
            return Ok(PlannerResult::Planned(Expr::AggregateFunction(call(raw.func.clone(), turned))));
        }
        let exact = exact_form(self.0, &raw.func, &raw.args, |function, arguments| {
            Expr::AggregateFunction(call(function, arguments))
        })?;
        Ok(exact.map_or(PlannerResult::Original(raw), PlannerResult::Planned))
    }

    fn plan_window(&self, mut raw: RawWindowExpr) -> Result<PlannerResult<RawWindowExpr>> {
        widen_window(&mut raw)?;
        let WindowFunctionDefinition::AggregateUDF(function) = &raw.func_def else {
            return Ok(PlannerResult::Original(raw));
        };
        let call = |function: Arc<AggregateUDF>, args: Vec<Expr>| {
            let RawWindowExpr { partition_by, order_by, window_frame, filter, null_treatment, distinct, .. } =
                raw.clone();
            let filter = only_values(&function, &args, &filter);
            let params =
                WindowFunctionParams { args, partition_by, order_by, window_frame, filter, null_treatment, distinct };
            Expr::from(WindowFunction { fun: WindowFunctionDefinition::AggregateUDF(function), params })
        };
        Ok(exact_form(self.0, function, &raw.args, call)?.map_or(PlannerResult::Original(raw), PlannerResult::Planned))
    }
}

/// A list has no place for nulls. `called` is what the planner has put in place of another function.
fn only_values(called: &AggregateUDF, arguments: &[Expr], filter: &Option<Box<Expr>>) -> Option<Box<Expr>> {
    match arguments {
        [value @ Expr::Cast(_)] if called.name() == "array_agg" => {
            Some(filter.iter().fold(value.clone().is_not_null(), |all, own| all.and(*own.clone())).into())
        }
        _ => filter.clone(),
    }
}

/// An average as a quotient of sums, so that it is rounded as any quotient is. It keeps the name that it was called by.
fn exact_form(
    mixed_nulls: MixedNulls,
    function: &Arc<AggregateUDF>,
    arguments: &[Expr],
    call: impl Fn(Arc<AggregateUDF>, Vec<Expr>) -> Expr,
) -> Result<Option<Expr>> {
    let total = |function, term: Expr| {
        let nulls = call(count_udaf(), vec![when(term.clone().is_null(), lit(1i64)).end()?]);
        let total = call(function, vec![term.clone()]);
        Result::<Expr>::Ok(if mixed_nulls == MixedNulls::Refused { unmixed(total, nulls, &term) } else { total })
    };
    let sum = |term: Expr| total(Total::Sum.function(), term);
    let gathered = |value: Expr, term: &Expr| {
        let nulls = call(count_udaf(), vec![when(value.clone().is_null(), lit(1i64)).end()?]);
        let all = call(array_agg_udaf(), vec![cast(value, DataType::Float64)]);
        Result::<Expr>::Ok(if mixed_nulls == MixedNulls::Refused { unmixed(all, nulls, term) } else { all })
    };
    let exact = match (function.name(), arguments) {
        ("sum" | "product" | "vector_sum", [term]) if mixed_nulls == MixedNulls::Refused => {
            total(function.clone(), term.clone())?
        }
        ("avg", [value]) => Operator::Over.of(sum(value.clone())?, call(count_udaf(), vec![value.clone()])),
        ("weighted_avg", [value, weight]) => {
            let counted_weight = when(value.clone().is_not_null(), weight.clone()).end()?;
            Operator::Over.of(sum(Operator::Times.of(value.clone(), weight.clone()))?, sum(counted_weight)?)
        }
        ("link", [percent]) => {
            let hundredth = lit(ScalarValue::Decimal128(Some(1), 3, 2));
            let growth = total(
                Total::Product.function(),
                Operator::Plus.of(lit(1i64), Operator::Times.of(percent.clone(), hundredth)),
            )?;
            Operator::Times.of(lit(100i64), Operator::Minus.of(growth, lit(1i64)))
        }
        ("link", _) => return plan_err!("write link(return_pct)"),
        ("max_drawdown", [percent]) => returns::drawdown_of().call(vec![gathered(percent.clone(), percent)?]),
        ("max_drawdown", _) => return plan_err!("write max_drawdown(return_pct order by date)"),
        ("xirr", [amount, date, period @ ..]) if period.len() < 2 => {
            let day = cast(cast(date.clone(), DataType::Date32), DataType::Int32);
            let both = |value: Expr| when(amount.clone().is_not_null().and(date.clone().is_not_null()), value).end();
            let lists = [amount.clone(), day, period.first().cloned().unwrap_or(lit(365i64))]
                .map(|value| gathered(both(value)?, amount));
            returns::rate_of().call(lists.into_iter().collect::<Result<_>>()?)
        }
        ("xirr", _) => return plan_err!("write xirr(amount, date)"),
        ("weighted_avg", _) => return plan_err!("write weighted_avg(value, weight)"),
        // The middle of two values needs one more decimal than they have.
        ("median", [value]) => {
            let one = lit(ScalarValue::Decimal128(Some(10), 2, 1));
            call(function.clone(), vec![Operator::Times.of(value.clone(), one)])
        }
        _ => return Ok(None),
    };
    Ok(Some(exact.alias(call(function.clone(), arguments.to_vec()).schema_name().to_string())))
}

impl TypePlanner for ExactPlanner {
    fn plan_type_field(&self, sql_type: &ast::DataType) -> Result<Option<FieldRef>> {
        let data_type: DataType = match sql_type {
            ast::DataType::Decimal(ExactNumberInfo::None) | ast::DataType::Numeric(ExactNumberInfo::None) => {
                arrow_type(Type::DECIMAL)
            }
            ast::DataType::Integer(None) => arrow_type(Type::Integer),
            // DataFusion's have seven digits.
            ast::DataType::Float(_) | ast::DataType::Float4 | ast::DataType::Real => DataType::Float64,
            // In nanoseconds, time would end in the year 2262.
            ast::DataType::Timestamp(None, ast::TimezoneInfo::None | ast::TimezoneInfo::WithoutTimeZone) => {
                arrow_type(Type::Timestamp)
            }
            ast::DataType::CharacterVarying(None) => arrow_type(Type::Text),
            _ => return Ok(None),
        };
        Ok(Some(Arc::new(Field::new("", data_type, true))))
    }
}
