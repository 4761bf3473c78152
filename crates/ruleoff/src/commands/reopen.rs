use ruleoff_api::Result;
use ruleoff_schema::Date;

use super::Outcome;
use crate::context::Context;
use crate::ruled::{self, Looking};

#[derive(clap::Args)]
pub struct Args {
    /// The first date to open. All later ones open too
    #[arg(long, value_name = "DATE")]
    from: Date,
    /// Only these entities; by default all
    #[arg(long = "entity", value_name = "ENTITY", value_delimiter = ',')]
    entities: Vec<String>,
    /// Why the close was wrong
    #[arg(long, value_name = "TEXT", required_unless_present = "dry_run")]
    reason: Option<String>,
    #[command(flatten)]
    looking: Looking,
}

pub fn run(context: &Context, Args { from, entities, reason, looking }: Args) -> Result<Outcome> {
    let reopened = context.project()?.reopen(from, entities.into_iter().collect(), looking.signing(reason))?;
    ruled::show(context, reopened, &format!("Nothing to reopen: {from} is open already."))
}
