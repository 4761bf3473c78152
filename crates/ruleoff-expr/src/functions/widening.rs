//! Widens numbers before DataFusion fits them to a type that would round or overflow.

use arrow::datatypes::DataType;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, Result, ScalarValue, plan_err};
use datafusion::functions::math::expr_fn::round;
use datafusion::logical_expr::expr_rewriter::FunctionRewrite;
use datafusion::logical_expr::planner::RawWindowExpr;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{
    Case, Cast, Expr, ExprSchemable, ScalarUDF, TryCast, WindowFrameBound, WindowFrameUnits, cast, lit,
};
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use ruleoff_schema::Type;

use super::types::{decimal, digits};
use super::{ColumnFunction, Operator};
use crate::standard::{refuse_lookalikes, with_constant_list};

/// `-12.50`, with all its digits.
fn spelled_number(text: &str) -> Option<ScalarValue> {
    let (whole, fraction) = text.trim().split_once('.').unwrap_or((text.trim(), ""));
    let units: i128 = format!("{whole}{fraction}").parse().ok()?;
    let precision = u8::try_from(whole.len() + fraction.len()).ok().filter(|&precision| precision <= 38)?;
    Some(ScalarValue::Decimal128(Some(units), precision, fraction.len() as i8))
}

/// `value`, in a type that can also hold a constant.
fn as_wide_as(value: Expr, constant: &ScalarValue) -> Result<Expr> {
    Ok(Operator::Plus.of(value, lit(ScalarValue::new_zero(&constant.data_type())?)))
}

/// The default of `lag` and `lead` is cast to the value's type, and a range's offset to the order's.
pub(super) fn widen_window(window: &mut RawWindowExpr) -> Result<()> {
    if let ("lag" | "lead", [value, _, default]) = (window.func_def.name(), &mut window.args[..]) {
        let default = if let Expr::Negative(inner) = default { &**inner } else { &*default };
        if let Some(default) = default.as_literal().filter(|default| default.data_type().is_decimal()) {
            *value = as_wide_as(value.clone(), default)?;
        }
    }
    for bound in [&window.window_frame.start_bound, &window.window_frame.end_bound] {
        if let WindowFrameBound::Preceding(ScalarValue::Utf8(Some(offset)))
        | WindowFrameBound::Following(ScalarValue::Utf8(Some(offset))) = bound
            && let Some(offset) = spelled_number(offset).filter(|_| offset.contains('.'))
            && let (WindowFrameUnits::Range, [sort]) = (window.window_frame.units, &mut window.order_by[..])
        {
            sort.expr = as_wide_as(sort.expr.clone(), &offset)?;
        }
    }
    Ok(())
}

/// They give one of their arguments.
const CHOOSERS: [&str; 4] = ["coalesce", "greatest", "least", "nullif"];

/// The sets of an expression's parts that DataFusion brings to one type.
fn peers(expr: &mut Expr) -> Vec<Vec<&mut Expr>> {
    match expr {
        Expr::BinaryExpr(binary) if binary.op.negate().is_some() => vec![vec![&mut binary.left, &mut binary.right]],
        Expr::Between(between) => vec![vec![&mut between.expr, &mut between.low, &mut between.high]],
        Expr::InList(among) => vec![std::iter::once(&mut *among.expr).chain(&mut among.list).collect()],
        Expr::ScalarFunction(call) if CHOOSERS.contains(&call.func.name()) => vec![call.args.iter_mut().collect()],
        Expr::Case(Case { expr: value, when_then_expr, else_expr }) => {
            let (mut tests, mut results): (Vec<_>, Vec<_>) =
                when_then_expr.iter_mut().map(|(test, result)| (&mut **test, &mut **result)).unzip();
            tests.extend(value.as_deref_mut());
            results.extend(else_expr.as_deref_mut());
            vec![tests, results]
        }
        _ => Vec::new(),
    }
}

/// Gives whether it changed any.
fn level(peers: Vec<&mut Expr>, is_result: bool, schema: &DFSchema) -> Result<bool> {
    let types: Vec<DataType> = peers.iter().map(|peer| peer.get_type(schema).unwrap_or(DataType::Null)).collect();
    if !types.iter().any(|ty| digits(ty).is_some()) {
        return Ok(false);
    }
    if types.contains(&DataType::Date32) {
        return plan_err!("a date cannot stand beside a number; write it as '2024-01-31'");
    }
    let (has_double, mut changed) = (types.iter().any(DataType::is_floating), false);
    for (peer, ty) in peers.into_iter().zip(&types) {
        // A number in quotes would be rounded to the others' scale, and a double to 15 decimals.
        if let Some(number) =
            peer.as_literal().filter(|_| !is_result).and_then(|text| spelled_number(text.try_as_str()??))
        {
            (*peer, changed) = (lit(number), true);
        } else if has_double && ty.is_decimal() {
            (*peer, changed) = (cast(peer.clone(), DataType::Float64), true);
        }
    }
    Ok(changed)
}

/// What is to be cast in place of `value`, if the cast loses digits. It would cut those off for an integer, round a double
/// by its binary noise, and in a comparison be taken by the optimizer to lose nothing.
fn rounded_for(value: &Expr, to: &DataType, may_fail: bool, schema: &DFSchema) -> Option<Expr> {
    let ((_, kept), given) = (digits(to)?, value.get_type(schema).ok()?);
    if given.is_floating() && kept <= Type::MAX_PRECISION.into() {
        let to = Type::Decimal { precision: Type::MAX_PRECISION, scale: kept as u8 };
        let usage = if may_fail { "try_decimal(value)" } else { "decimal(value)" };
        let function =
            ColumnFunction::new(usage, &[Type::Double], to, move |all| match all[0].fitted(Type::Double, to) {
                (_, misfits) if !may_fail && !misfits.is_empty() => Err(misfits[0].to_string()),
                (column, _) => Ok(column),
            });
        return Some(ScalarUDF::from(function).call(vec![value.clone()]));
    }
    digits(&given).filter(|&(_, scale)| scale > kept).map(|_| round(vec![value.clone(), lit(kept as i32)]))
}

#[derive(Debug)]
pub struct Widening;

impl FunctionRewrite for Widening {
    fn name(&self) -> &str {
        "widening"
    }

    fn rewrite(&self, mut expr: Expr, schema: &DFSchema, _: &ConfigOptions) -> Result<Transformed<Expr>> {
        refuse_lookalikes(&expr)?;
        let (may_fail, mut changed) = (matches!(expr, Expr::TryCast(_)), false);
        for (nth, peers) in peers(&mut expr).into_iter().enumerate() {
            changed |= level(peers, nth > 0, schema)?;
        }
        match &mut expr {
            Expr::Cast(Cast { expr: value, field }) | Expr::TryCast(TryCast { expr: value, field }) => {
                if let Some(rounded) = rounded_for(value, field.data_type(), may_fail, schema) {
                    (**value, changed) = (rounded, true);
                }
            }
            // Its type has fewer decimals only while their number is a plain Int32, and a join would compare units of two scales.
            Expr::ScalarFunction(call) if call.func.name() == "round" => {
                if let [_, decimals] = &mut call.args[..]
                    && !decimals.any_column_refs()
                {
                    let simplifier = ExprSimplifier::new(SimplifyContext::default());
                    let number = simplifier.coerce(cast(decimals.clone(), DataType::Int32), schema)?;
                    (*decimals, changed) = (simplifier.simplify(number)?, true);
                }
            }
            // These take an integer for a double, and give a decimal no more digits than it had.
            Expr::ScalarFunction(call) if ["floor", "ceil", "trunc"].contains(&call.func.name()) => {
                if let Some(value) = call.args.first_mut()
                    && let Ok(given) = value.get_type(schema)
                    && let Some((whole, scale)) = digits(&given).filter(|_| !matches!(given, DataType::Decimal256(..)))
                {
                    (*value, changed) = (cast(value.clone(), decimal(whole + 1, scale)), true);
                }
            }
            _ => {}
        }
        Transformed::new_transformed(expr, changed).transform_data(|expr| Ok(with_constant_list(expr)))
    }
}
