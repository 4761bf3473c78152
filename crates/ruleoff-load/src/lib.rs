//! Loading: read each file, map its columns to tables, and apply its rows to what is stored. One load is one commit.

mod apply;
mod error;
mod load;
mod map;
mod read;
mod report;
mod route;
mod spelling;
mod undo;

pub use error::{LoadError, Result};
pub use load::{LoadOptions, check_feeds, load};
pub use report::{Counts, FileReport, LoadReport, Reject, TableReport};
pub use undo::undo;
