//! Columns in memory, from the file that was read to the file that is written.
//!
//! Text is a dictionary and a code per row, so that joining, grouping and writing never hash a row's string. Numbers
//! are whole counts of a power of ten, as narrow as their values allow. A column does not know its declared
//! [`Type`](ruleoff_schema::Type): dates, timestamps and booleans are plain whole numbers here, and the [`Heading`]
//! above a column says what they mean.

mod arrow_bridge;
mod column;
mod convert;
mod dictionary;
mod exact;
mod hash;
mod index;
mod list;
mod order;
mod rows;
mod running;
mod simd;
mod texts;
mod unit;

pub use arrow_bridge::{arrow_type, type_of};
pub use column::{Column, NO_ROW, Values};
pub use convert::{Misfit, format_decimal};
pub use dictionary::{Dictionary, Interner, Recoder};
pub use exact::{Exact, QUOTIENT_SCALE, Units};
pub use list::{Lists, Vectors};
pub use order::{Direction, Groups, SortKeys};
pub use rows::{Heading, NoSuchColumn, Rows};
pub use simd::{marks, present, vectorized};
pub use texts::shared_dictionary;
