//! `link`, `max_drawdown` and `xirr`. The planner writes each with plainer parts, so they work wherever an aggregate does:
//!
//! ```text
//! link(r)                      100 * (product(1 + r / 100) - 1)
//! max_drawdown(r order by d)   drawdown_of(array_agg(r order by d))
//! xirr(amount, date)           rate_of(array_agg(amount), array_agg(days), 365)
//! ```

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::{Result, internal_err};
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::logical_expr::utils::AggregateOrderSensitivity;
use datafusion::logical_expr::{Accumulator, AggregateUDF, AggregateUDFImpl, ScalarUDF, Signature, Volatility};
use ruleoff_column::Column;
use ruleoff_schema::Type;

use super::ColumnFunction;

pub fn names() -> [Arc<AggregateUDF>; 3] {
    ["link", "max_drawdown", "xirr"]
        .map(|name| AggregateUDF::new_from_impl(Name(name, Signature::variadic_any(Volatility::Immutable))).into())
}

/// Of an aggregate that is never run under it.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Name(&'static str, Signature);

impl AggregateUDFImpl for Name {
    fn name(&self) -> &str {
        self.0
    }

    fn signature(&self) -> &Signature {
        &self.1
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Float64)
    }

    fn accumulator(&self, _: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        internal_err!("{}() was not planned", self.0)
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }
}

pub fn drawdown_of() -> ScalarUDF {
    let of_rows = |columns: &[Column]| {
        Ok(Column::from_doubles((0..columns[0].len()).map(|row| drawdown(columns[0].vector(row)?))))
    };
    ColumnFunction::new("max_drawdown(return_pct order by date)", &[Type::Vector], Type::Double, of_rows).into()
}

pub fn rate_of() -> ScalarUDF {
    let of_rows = |columns: &[Column]| {
        let of_row = |row| {
            let period = columns[2].vector(row)?.first().filter(|days| **days > 0.0)?;
            Some((growth(columns[0].vector(row)?, columns[1].vector(row)?)? * period).exp_m1())
                .filter(|rate| rate.is_finite())
        };
        Ok(Column::from_doubles((0..columns[0].len()).map(of_row)))
    };
    ColumnFunction::new("xirr(amount, date[, days])", &[Type::Vector; 3], Type::Double, of_rows).into()
}

/// The worst fall from a peak, in percent. The level before the first return is a peak too.
fn drawdown(returns: &[f64]) -> Option<f64> {
    let of_peak = |share: &mut f64, percent: &f64| {
        *share = (*share * (1.0 + percent / 100.0)).min(1.0);
        Some(100.0 * (*share - 1.0))
    };
    returns.iter().scan(1.0, of_peak).reduce(f64::min)
}

/// The logarithm of a day's growth at which flows are worth nothing together. In that form a loss of nearly all is as easy
/// to find as any rate. Of several, it is mostly the one nearest to zero.
fn growth(amounts: &[f64], days: &[f64]) -> Option<f64> {
    let mut flows: Vec<(f64, f64)> = days.iter().copied().zip(amounts.iter().copied()).collect();
    // The result must not depend on the order of the rows.
    flows.sort_unstable_by(|a, b| a.0.total_cmp(&b.0).then(a.1.total_cmp(&b.1)));
    let net = |day: &[(f64, f64)]| {
        let (sum, size) = day.iter().fold((0.0, 0.0), |(sum, size), flow| (sum + flow.1, size + flow.1.abs()));
        (f64::abs(sum) > size * 1e-14).then_some((day[0].0, sum))
    };
    let flows: Vec<(f64, f64)> = flows.chunk_by(|a, b| a.0 == b.0).filter_map(net).collect();
    if flows.iter().all(|flow| flow.1 > 0.0) || flows.iter().all(|flow| flow.1 < 0.0) {
        return None;
    }
    let (first, last) = (flows[0].0, flows[flows.len() - 1].0);
    // Their worth and its slope, by the growth over all their days. They are valued at the end at which nothing overflows.
    let worth = |growth: f64| {
        let end = if growth < 0.0 { last } else { first };
        flows.iter().fold((0.0, 0.0), |(worth, slope), &(day, amount)| {
            let time = (end - day) / (last - first);
            let then = amount * (growth * time).exp();
            (worth + then, slope + then * time)
        })
    };
    let is_above = |growth: f64| worth(growth).0 > 0.0;
    let (starts_above, mut near) = (is_above(0.0), 0.0);
    let mut steps = std::iter::successors(Some(0.125), |far| Some(if *far < 4.0 { far + 0.125 } else { far * 1.25 }))
        .take_while(|&far| far < 1e7);
    let (mut near, mut far) = steps
        .find_map(|far| {
            let near = std::mem::replace(&mut near, far);
            [(near, far), (-near, -far)].into_iter().find(|&(_, far)| is_above(far) != starts_above)
        })
        .or((worth(0.0).0 == 0.0).then_some((0.0, 0.0)))?;
    // Newton's method, and halving wherever that would leave the stretch that has the root.
    let mut guess = near;
    for _ in 0..200 {
        let (value, slope) = worth(guess);
        *(if (value > 0.0) == starts_above { &mut near } else { &mut far }) = guess;
        let step = if value == 0.0 { 0.0 } else { value / slope };
        if step.abs() <= 1e-15 * (1.0 + guess.abs()) || (far - near).abs() <= 1e-15 * guess.abs() {
            break;
        }
        guess = Some(guess - step).filter(|next| (next - near) * (next - far) < 0.0).unwrap_or(near.midpoint(far));
    }
    Some(guess / (last - first))
}
