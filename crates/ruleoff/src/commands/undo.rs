use ruleoff_schema::CommitId;

use super::load::table_of_counts;
use crate::context::Context;
use crate::failure::Result;

#[derive(clap::Args)]
pub struct Args {
    /// The load's number, as `log` shows it
    commit: i64,

    /// Let it change the base currency of dates that have amounts
    #[arg(long)]
    force: bool,
}

pub fn run(context: &Context, args: Args) -> Result<()> {
    let report = ruleoff_load::undo(
        &context.project()?,
        &context.store()?,
        CommitId(args.commit),
        args.force,
        &context.note("undo"),
        &[ruleoff_frtb::EXTENSION],
    )?;
    context.show(&report, || {
        let commit = report.commit_id.unwrap_or_default();
        vec![
            table_of_counts(&report.tables),
            format!("Commit {commit} undoes commit {}. `ruleoff build` brings the mart into step.", args.commit),
        ]
    })
}
