use ruleoff_api::{Close, Result, Signing};
use ruleoff_schema::Date;

use super::Outcome;
use crate::context::Context;
use crate::ruled::{self, Looking};

#[derive(clap::Args)]
pub struct Args {
    /// The last date to close
    #[arg(long, value_name = "DATE")]
    through: Date,
    /// Only these entities; by default all, present and future
    #[arg(long = "entity", value_name = "ENTITY", value_delimiter = ',')]
    entities: Vec<String>,
    /// Close cells that are not fresh, fail a check or lack rejected rows, as they stand, and days whose batches have not come. It needs --reason
    #[arg(long)]
    as_is: bool,
    /// For the record
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    #[command(flatten)]
    looking: Looking,
}

pub fn run(context: &Context, Args { through, entities, as_is, reason, looking }: Args) -> Result<Outcome> {
    let (Signing { reason, dry_run, reviewed }, entities) = (looking.signing(reason), entities.into_iter().collect());
    let closed = context.project()?.close(Close { through, entities, as_is, reason, dry_run, reviewed })?;
    ruled::show(context, closed, &format!("Already closed through {through}."))
}
