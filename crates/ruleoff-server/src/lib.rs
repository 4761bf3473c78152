//! Running a project for a team: jobs, the PostgreSQL wire protocol, the HTTP API and the web console.
//!
//! ```text
//! wire/ ──┐                                          ┌── running.rs   a query, under its time limit
//!         ├── accounts.rs ── that user's Ruleoff ────┤
//! http/ ──┘   who is it?     what may they do?       └── all else, straight through the handle
//!
//! jobs/ ── each step is a `ruleoff` process of its own
//! ```

mod accounts;

mod http;
mod jobs;
mod listen;
mod metrics;
mod running;
mod server;
mod site;
mod wire;

use ruleoff_api::{Error, Kind, Result};

pub use jobs::{RunReport, StepReport, join_run, run_job};
pub use listen::{Listening, ServeOptions, Tls, on_interrupt, serve, watch};
pub use site::{Program, Site};
