use ruleoff_api::{ProposalId, Result};

use crate::context::Context;

#[derive(clap::Args)]
pub struct Args {
    /// Its number, as in system.proposals
    proposal: ProposalId,
    /// For the record
    #[arg(long, value_name = "TEXT")]
    reason: String,
}

pub fn run(context: &Context, Args { proposal, reason }: Args) -> Result<()> {
    let rejected = context.project()?.reject(proposal, &reason)?;
    context.show(&rejected, || vec![format!("Rejected proposal {proposal}. Commit {}.", rejected.commit_id)])
}
