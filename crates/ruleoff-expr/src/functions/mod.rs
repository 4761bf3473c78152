//! What we add to DataFusion, and put in place of its own.
//!
//! Left alone, it makes `0.01` a float and `7/2` three, cuts `2.00/3.00` to six digits, overflows on quantity × price ×
//! rate, and lets a decimal `sum` wrap.

mod accumulators;
mod arithmetic;
mod coalesce;
mod curvature;
mod error;
mod fx;
mod interpolate;
mod of_columns;
mod percentile;
mod planner;
pub(crate) mod returns;
mod totals;
mod types;
mod unmixed;
mod vector_sum;
mod vectors;
mod widening;

pub use arithmetic::{Arithmetic, Operator};
pub use coalesce::coalesce;
pub use curvature::read_off;
pub(crate) use error::Raise;
pub use fx::Fx;
pub use interpolate::Points;
pub use of_columns::ColumnFunction;
pub use percentile::percentile;
pub use planner::ExactPlanner;
pub use totals::{Total, totals};
pub use types::digits;
pub use unmixed::MixedNulls;
pub use vector_sum::VectorSum;
pub use vectors::of_vectors;
pub use widening::Widening;
