//! SQL with exact decimal arithmetic.
//!
//! DataFusion parses and types all SQL, through the [`session`] set up here, in which `+ - * / %`, `sum` and `avg` are
//! ours. An expression is then lowered to a small tree that works on our own columns, where text stays in codes and
//! numbers stay narrow; any function that the tree does not know goes back to DataFusion for that one step. A query is
//! lowered likewise, to a [`ColumnPlan`], and DataFusion runs what that cannot.
//!
//! ```text
//! "round(quantity * price, 2) || ' ' || upper(currency)"
//!
//! Library(#0 || ' ' || upper(#1))
//!   #0 Round(2, Arithmetic(Times, Slot quantity, Slot price))
//!   #1 Slot currency
//! ```

mod compile;
mod evaluate;
mod functions;
mod limits;
mod node;
mod plan;
mod query;
mod session;
mod standard;

pub use compile::{Compiler, Mention, Resolve, SqlError, Syntax, Wanted};
pub use evaluate::{Expression, Failure, Rate, Scope, Steps, Subtotals, Uses};
pub use functions::{ColumnFunction, Fx, MixedNulls, Operator, Points, Total, read_off};
pub use limits::check_size;
pub use node::Aggregate;
pub use plan::{CellRows, ColumnPlan};
pub use query::{Query, QueryInput, QueryResult};
pub use session::{only_reading, plain_message, session};
pub use standard::{array_items, day_as_written, planned};
