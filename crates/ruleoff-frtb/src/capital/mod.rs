//! Capital under the Standardised Approach: sensitivities, default risk and residual risk.
//!
//! Each amount that nets on its own has a **slot**: a risk factor at one vertex, an obligor at one seniority, a kind of
//! residual risk. Slots are numbered in the order of class, bucket and name. Every input row then becomes some points,
//! and all three charges are functions of a desk's net in each slot:
//!
//! ```text
//! descriptions ─ factors, exposures ─► layout      GIRR delta EUR: ESTR 0.25 … 30 | USD: SOFR …
//!                                        │
//! rows, a part at a time ─ book ─────► points      (desk, trade, slot, amount)
//!                                        │
//!                                      nets        (slot, amount) of one desk, or of all
//!                                        │
//!                    sbm, default_risk ─► charges ─► rows, explanations
//!                                        │
//!                                    marginals     what one more unit in a slot would cost
//! ```
//!
//! Capital doubles when all amounts do. So, by Euler's theorem, the points times their slots' marginals add up to it. That
//! is the allocation to trades.

mod book;
mod correlations;
mod curved;
mod default_risk;
mod desk;
mod explanation;
mod exposures;
mod factors;
mod layout;
mod parameters;
mod points;
mod residual;
mod results;
mod sbm;
mod trades;

use ruleoff_column::Column;
use ruleoff_mart::{Calculated, Inputs, Step};

/// The desk that is the whole entity, and the risk class of a desk's total.
const ALL: &str = "ALL";
const SCENARIOS: [&str; 3] = ["low", "medium", "high"];

/// A figure in each of the [`SCENARIOS`].
type ByScenario<T = f64> = [T; 3];

#[tracing::instrument(level = "debug", name = "capital", skip_all)]
pub(crate) fn calculate(inputs: &Inputs) -> Calculated<Vec<Column>> {
    book::with_book(inputs, |book| match inputs.calculation {
        "frtb_buckets" => results::buckets(book),
        "frtb_allocation" => results::allocation(book),
        _ => results::capital(book),
    })
}

pub(crate) fn explain(inputs: &Inputs, key: &[&str], column: &str) -> Calculated<Step> {
    book::with_book(inputs, |book| explanation::of(book, key, column))
}
