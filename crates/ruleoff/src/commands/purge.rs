use ruleoff_api::Result;
use ruleoff_schema::Date;

use super::Outcome;
use crate::context::Context;
use crate::ruled::{self, Looking};

#[derive(clap::Args)]
pub struct Args {
    /// The first date to keep
    #[arg(long, value_name = "DATE")]
    before: Date,
    /// For the record
    #[arg(long, value_name = "TEXT", required_unless_present = "dry_run")]
    reason: Option<String>,
    /// Confirm it. Only a backup can bring the dates back
    #[arg(long)]
    yes: bool,
    #[command(flatten)]
    looking: Looking,
}

pub fn run(context: &Context, Args { before, reason, yes, looking }: Args) -> Result<Outcome> {
    let purged = context.project()?.purge(before, yes, looking.signing(reason))?;
    ruled::show(
        context,
        purged,
        &format!("Nothing to purge: no date before {before} is left, but for what later cells read."),
    )
}
