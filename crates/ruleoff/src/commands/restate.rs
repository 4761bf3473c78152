use ruleoff_api::{BuildOptions, Result};

use super::Outcome;
use super::build::{Running, execute};
use crate::context::Context;
use crate::narrowing::Narrowing;

#[derive(clap::Args)]
pub struct Args {
    /// Why reported numbers are to change
    #[arg(long, value_name = "TEXT")]
    reason: String,

    /// Also restate the cells whose differences were waived
    #[arg(long)]
    waived: bool,

    #[command(flatten)]
    running: Running,

    #[command(flatten)]
    narrowing: Narrowing,
}

pub fn run(context: &Context, args: Args) -> Result<Outcome> {
    execute(
        context,
        Some(&args.reason),
        BuildOptions { waived: args.waived, ..args.running.options(context, args.narrowing)? },
    )
}
