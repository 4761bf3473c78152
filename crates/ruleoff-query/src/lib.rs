//! The warehouse, the mart and the system tables in SQL. It takes queries only, over those names and never over a path.

mod error;
mod output;
mod query;
mod subtotals;
mod tables;

pub use error::{QueryError, Result};
pub use output::{Format, Output, printable};
pub use query::{Answer, Doubt, query};
