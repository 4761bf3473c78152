use std::collections::BTreeSet;

use ruleoff_api::{Close, Result};
use ruleoff_schema::{Date, counted, listed};

use crate::context::Context;

#[derive(clap::Args)]
pub struct Args {
    /// The last date to close
    #[arg(long, value_name = "DATE")]
    through: Date,

    /// Only these entities; by default all, present and future
    #[arg(long = "entity", value_name = "ENTITY", value_delimiter = ',')]
    entities: Vec<String>,

    /// Close cells that are not fresh, fail a check or lack rejected rows, as they stand
    #[arg(long, requires = "reason")]
    as_is: bool,

    /// For the record
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
}

pub fn run(context: &Context, args: Args) -> Result<()> {
    let Args { through, entities, as_is, reason } = args;
    let entities: BTreeSet<String> = entities.into_iter().collect();
    let report = context.project()?.close(Close { through, entities: entities.clone(), as_is, reason })?;
    context.show(&report, || {
        let whom = if entities.is_empty() { "all entities".into() } else { listed(&entities) };
        let as_is =
            if report.not_fresh > 0 { format!(", {} of them as they stand", report.not_fresh) } else { String::new() };
        let over = (report.open_rejects > 0).then(|| format!(", over {}", counted(report.open_rejects, "open reject")));
        let as_is = as_is + &over.unwrap_or_default();
        let closed = |commit| {
            format!(
                "Closed {whom} through {}: {}{as_is}. Commit {commit}.",
                report.through,
                counted(report.cells, "cell")
            )
        };
        vec![report.commit_id.map_or(format!("Already closed through {}.", report.through), closed)]
    })
}
