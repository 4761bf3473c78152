//! The log of stages and their times, for those who ask.

use ruleoff_api::{Error, Result};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::FmtSpan;
use tracing_subscriber::prelude::*;

pub fn start(verbose: bool) -> Result<()> {
    let wanted = std::env::var("RULEOFF_LOG").ok().filter(|wanted| !wanted.is_empty());
    // A target is a prefix, so this one takes in all of Ruleoff's crates and no library's.
    let Some(wanted) = wanted.or(verbose.then(|| "ruleoff=debug".into())) else { return Ok(()) };
    let unreadable =
        |error| Error::wrong(format!("RULEOFF_LOG: {error}")).hint("write a level, or such as ruleoff_mart=debug");
    let targets: Targets = wanted.parse().map_err(unreadable)?;
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(std::io::stderr)
        .with_timer(tracing_subscriber::fmt::time::uptime())
        .with_span_events(FmtSpan::CLOSE);
    tracing_subscriber::registry().with(lines).with(targets).try_init().map_err(Error::cannot("start the log"))
}
