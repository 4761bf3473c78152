//! Builds on Apache DataFusion Ballista, which does all the scheduling.
//!
//! A job is one function over a table in memory, which has a partition for each portion of the build. So each portion is
//! a task, and Ballista runs it again elsewhere if its executor is lost. Rows never pass through Ballista: executors
//! read and write the store themselves, and send back only the records of their cells.
#![cfg(feature = "cluster")]

mod client;
mod plan;
mod processes;

pub use client::dispatch;
pub use processes::{executor, scheduler};
