//! Ruling off: closing a period, and accepting on the record what stands in the way or differs afterwards.

mod close;
mod obstacles;
mod waive;
mod waive_rejects;

pub use close::{CloseReport, close};
pub use waive::{WaiveReport, waive};
pub use waive_rejects::{RejectName, waive_rejects};
