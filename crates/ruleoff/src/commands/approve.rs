use ruleoff_api::{ProposalId, Result};

use super::Outcome;
use crate::context::Context;
use crate::ruled;

#[derive(clap::Args)]
pub struct Args {
    /// Its number, as in system.proposals
    proposal: ProposalId,
    /// Show what it would do, and change nothing
    #[arg(long)]
    dry_run: bool,
}

pub fn run(context: &Context, Args { proposal, dry_run }: Args) -> Result<Outcome> {
    let idle = format!(
        "Proposal {proposal} would no longer change anything. `ruleoff reject {proposal} --reason TEXT` ends it."
    );
    ruled::show(context, context.project()?.approve(proposal, dry_run)?, &idle)
}
