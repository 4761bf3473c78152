use ruleoff_api::{BuildOptions, Result};

use super::Outcome;
use super::build::Running;
use crate::context::Context;
use crate::narrowing::Narrowing;
use crate::ruled::{self, Looking, Reviewed};

#[derive(clap::Args)]
pub struct Args {
    /// Why reported numbers are to change
    #[arg(long, value_name = "TEXT", required_unless_present = "dry_run")]
    reason: Option<String>,
    /// Restate only these fields, and what is built from them
    #[arg(long, value_name = "FIELD", value_delimiter = ',')]
    fields: Vec<String>,
    /// Also restate the cells whose differences were waived
    #[arg(long)]
    waived: bool,
    #[command(flatten)]
    reviewed: Reviewed,
    #[command(flatten)]
    pub running: Running,
    #[command(flatten)]
    narrowing: Narrowing,
}

pub fn run(context: &Context, Args { reason, fields, waived, reviewed, running, narrowing }: Args) -> Result<Outcome> {
    let options = BuildOptions { fields, waived, ..running.options(context, narrowing)? };
    let signing = Looking { dry_run: options.dry_run, reviewed }.signing(reason);
    ruled::show(context, context.project()?.restate(options, signing)?, "")
}
