//! `percentile_cont`. DataFusion's own cuts the place between two values off at six decimals.

use arrow::datatypes::DataType;
use datafusion::logical_expr::expr::NullTreatment::IgnoreNulls;
use datafusion::logical_expr::{Expr, ScalarUDF, cast};
use ruleoff_column::{Column, Values};
use ruleoff_schema::Type;

use super::ColumnFunction;

fn at(sorted: &[f64], fraction: f64) -> Option<f64> {
    let place = fraction * sorted.len().checked_sub(1)? as f64;
    let (below, above) = (sorted[place.floor() as usize], sorted[place.ceil() as usize]);
    Some(if below == above { below } else { below + (above - below) * place.fract() })
}

fn percentiles(arguments: &[Column]) -> Result<Column, String> {
    let (values, fractions) = (&arguments[0], &arguments[1]);
    let (shares, mut results) = (fractions.doubles(), Vec::new());
    for row in 0..values.len() {
        if fractions.is_null(row) || !(0.0..=1.0).contains(&shares[row]) {
            return Err("a percentile's fraction must be from 0 to 1".into());
        }
        let mut sorted = values.vector(row).unwrap_or_default().to_vec();
        sorted.sort_unstable_by(f64::total_cmp);
        results.push(at(&sorted, shares[row]));
    }
    let nulls = results.iter().map(Option::is_some).collect();
    Ok(Column::new(Values::Double(results.into_iter().map(Option::unwrap_or_default).collect()), Some(nulls)))
}

/// `gather` makes a list of a group's values.
pub(super) fn percentile(value: Expr, fraction: Expr, gather: impl FnOnce(Expr) -> Expr) -> Expr {
    let usage = "percentile_cont(value, fraction)";
    let function = ColumnFunction::new(usage, &[Type::Vector, Type::Double], Type::Double, percentiles);
    let mut values = gather(cast(value, DataType::Float64));
    match &mut values {
        Expr::AggregateFunction(call) => call.params.null_treatment = Some(IgnoreNulls),
        Expr::WindowFunction(call) => call.params.null_treatment = Some(IgnoreNulls),
        _ => {}
    }
    ScalarUDF::from(function).call(vec![values, fraction])
}
