use ruleoff_api::Result;

use super::Outcome;
use crate::context::Context;
use crate::ruled::{self, Looking};

#[derive(clap::Args)]
pub struct Args {
    model: String,
    /// A field that the model's file no longer has
    field: String,
    /// Needed where closed cells have the field
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    #[command(flatten)]
    looking: Looking,
}

pub fn run(context: &Context, Args { model, field, reason, looking }: Args) -> Result<Outcome> {
    ruled::show(context, context.project()?.drop_field(&model, &field, looking.signing(reason))?, "")
}
