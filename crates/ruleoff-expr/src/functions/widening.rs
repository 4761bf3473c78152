//! Widens numbers before DataFusion fits them to a type that would round or overflow.

use arrow::datatypes::DataType;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::logical_expr::expr_rewriter::FunctionRewrite;
use datafusion::logical_expr::planner::RawWindowExpr;
use datafusion::logical_expr::{Expr, ExprSchemable, WindowFrameBound, WindowFrameUnits, cast, lit};

use super::Operator;
use super::types::{decimal, digits};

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

#[derive(Debug)]
pub struct Widening;

impl FunctionRewrite for Widening {
    fn name(&self) -> &str {
        "widening"
    }

    fn rewrite(&self, expr: Expr, schema: &DFSchema, _: &ConfigOptions) -> Result<Transformed<Expr>> {
        let (mut expr, mut changed) = (expr, false);
        let digits_of = |expr: &Expr| digits(&expr.get_type(schema).ok()?);
        let compared: Vec<&mut Expr> = match &mut expr {
            Expr::BinaryExpr(binary) if binary.op.negate().is_some() => vec![&mut binary.left, &mut binary.right],
            Expr::Between(between) => vec![&mut between.expr, &mut between.low, &mut between.high],
            Expr::InList(among) => std::iter::once(&mut *among.expr).chain(&mut among.list).collect(),
            // These take an integer for a double, and give a decimal no more digits than it had.
            Expr::ScalarFunction(call) if ["floor", "ceil", "trunc"].contains(&call.func.name()) => {
                if let Some(value) = call.args.first_mut()
                    && let Some((whole, scale)) = digits_of(value)
                    && !matches!(value.get_type(schema)?, DataType::Decimal256(..))
                {
                    (*value, changed) = (cast(value.clone(), decimal(whole + 1, scale)), true);
                }
                Vec::new()
            }
            _ => Vec::new(),
        };
        // A number in quotes would be rounded to the scale of what it is compared with.
        if compared.iter().any(|side| digits_of(side).is_some()) {
            for side in compared {
                if let Some(number) = side.as_literal().and_then(|text| spelled_number(text.try_as_str()??)) {
                    (*side, changed) = (lit(number), true);
                }
            }
        }
        Ok(Transformed::new_transformed(expr, changed))
    }
}
