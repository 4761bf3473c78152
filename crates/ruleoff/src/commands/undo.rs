use ruleoff_api::{Result, Signing};
use ruleoff_schema::{CommitId, DateRange, listed};

use super::load::table_of_counts;
use crate::context::Context;

#[derive(clap::Args)]
pub struct Args {
    /// The load's number, as `log` shows it
    commit: i64,

    /// Let it change the base currency of dates that have amounts
    #[arg(long)]
    force: bool,

    /// Only report what the undo would do
    #[arg(long)]
    dry_run: bool,

    /// For the record
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
}

pub fn run(context: &Context, Args { commit, force, dry_run, reason }: Args) -> Result<()> {
    let signing = Signing { reason, dry_run, reviewed: None };
    let report = context.project()?.undo_signed(CommitId(commit), force, signing)?.report;
    context.show(&report, || {
        let mut lines = vec![table_of_counts(&report.tables)];
        if let Some(undo) = report.commit_id {
            lines.push(format!("Commit {undo} undoes commit {commit}. `ruleoff build` brings the mart into step."));
            return lines;
        }
        lines.extend(report.tables.iter().filter_map(|table| {
            let dates = DateRange::spanning(table.changed_dates.iter().copied())?;
            Some(format!("It would change the {} of {}, {dates}.", table.table, listed(&table.changed_entities)))
        }));
        lines.push("This was a dry run: nothing was stored.".into());
        lines
    })
}
