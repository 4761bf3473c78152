//! Ruling off: closing a period, and what may be done about it afterwards, on the record.
//!
//! Each command is given a draft of the store, which no other writer can get into, and takes down its [`Effect`].

mod close;
mod differences;
mod effect;
mod obstacles;
mod reopen;
mod restate;
mod waive;
mod waive_rejects;

pub use close::{CloseReport, close, whom};
pub use differences::{CellChange, Differences};
pub use effect::{Effect, Involvement, ModelPreview, Outcome, Preview, Touched};
pub use reopen::{ReopenReport, reopen};
pub use restate::restate;
pub use waive::{WaiveReport, Waiving, waive};
pub use waive_rejects::{RejectName, waive_rejects};
