use ruleoff_api::Result;

use super::load::table_of_counts;
use crate::context::Context;

#[derive(clap::Args)]
pub struct Args {
    /// The `security_id` that is to go
    old: String,
    /// The one that stays
    new: String,
    /// For the record
    #[arg(long, value_name = "TEXT", required_unless_present = "dry_run")]
    reason: Option<String>,
    /// Count the rows that it would change, and change none
    #[arg(long)]
    dry_run: bool,
}

pub fn run(context: &Context, Args { old, new, reason, dry_run }: Args) -> Result<()> {
    let report = context.project()?.merge_security(&old, &new, reason.as_deref(), dry_run)?;
    let merged = |commit| {
        format!(
            "Merged {old} into {new}. Commit {commit}, which `ruleoff undo {commit}` reverses. `ruleoff build` brings open cells into step."
        )
    };
    context.show(&report, || {
        vec![
            table_of_counts(&report.tables),
            report.commit_id.map_or("This was a dry run: nothing was stored.".into(), merged),
        ]
    })
}
