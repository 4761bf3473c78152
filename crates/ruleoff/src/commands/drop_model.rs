use ruleoff_api::Result;

use super::Outcome;
use crate::context::Context;
use crate::ruled::{self, Looking};

#[derive(clap::Args)]
pub struct Args {
    /// Its file goes too, if that is still there
    model: String,
    /// For the record
    #[arg(long, value_name = "TEXT", required_unless_present = "dry_run")]
    reason: Option<String>,
    #[command(flatten)]
    looking: Looking,
}

pub fn run(context: &Context, Args { model, reason, looking }: Args) -> Result<Outcome> {
    ruled::show(context, context.project()?.drop_model(&model, looking.signing(reason))?, "")
}
