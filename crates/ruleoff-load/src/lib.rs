//! Loading: read each source, map its columns to tables, and apply its rows to what is stored. One load is one commit.
//!
//! The modules, from the bottom up. Each imports only those before it.
//!
//! | module | its job |
//! |---|---|
//! | `error` | What stops a whole load |
//! | `rows` | The columns that a load adds to rows, and how rows fall into batches |
//! | `report` | What a load says: counts, and rejects |
//! | `values` | What a table's file says of its columns' values and signs |
//! | `spelling` | Cells to numbers and dates, by how their file spells them |
//! | `source` | Where data comes from |
//! | `options` | What a caller asks |
//! | `format` | A source to named columns |
//! | `delivery` | One file's rows for one table |
//! | `map` | Named columns to tables' rows |
//! | `intake` | One pass of a file through a mapping |
//! | `eagle` | EagleML's transactions and records |
//! | `route` | The table or feed of each source |
//! | `driver` | The one way from a source to its deliveries |
//! | `merge` | Sent rows against stored rows |
//! | `staged` | The tables as the commit will leave them |
//! | `rejects` | What errors left out, and what mends them |
//! | `rework` | Rows made again from the journal |
//! | `apply` | Deliveries to the staged tables |
//! | `extension` | How another crate takes part |
//! | `finish` | The steps that end every load, undo and rework |
//! | `edits` | Following an edit of the project |
//! | `undo` | Reversing a load |
//! | `merge_security` | Making one security of two |
//! | `load` | One load |
//! | `draft` | A first feed for a file |

mod apply;
mod delivery;
mod draft;
mod driver;
mod eagle;
mod edits;
mod error;
pub mod extension;
mod finish;
mod format;
mod intake;
mod load;
mod map;
mod merge;
mod merge_security;
mod options;
mod rejects;
mod report;
mod rework;
mod route;
mod rows;
mod source;
/// Public for the fuzzer.
#[doc(hidden)]
pub mod spelling;
mod staged;
mod undo;
mod values;

pub use draft::draft_feed;
pub use eagle::response::task_status_response;
pub use edits::follow_edits;
pub use error::{LoadError, Result};
pub use extension::Extension;
pub use load::{check_mappings, load};
pub use merge_security::merge_security;
pub use options::LoadOptions;
pub use report::row_name::RowName;
pub use report::{Counts, FileReport, LoadReport, Reject, TableReport};
pub use source::{BatchSource, Content, Source};
pub use undo::undo;
