use ruleoff_api::{RejectName, Result, Selection};
use ruleoff_schema::counted;

use crate::context::Context;
use crate::narrowing::Narrowing;

#[derive(clap::Args)]
pub struct Args {
    /// Why the reported numbers are to stand
    #[arg(long, value_name = "TEXT")]
    reason: String,

    /// Waive open rejects instead: all, or those with these ids (7:2) or of these commits (7)
    #[arg(long = "reject", value_name = "ID", value_delimiter = ',', num_args = 0.., conflicts_with_all = ["models", "check"])]
    rejects: Option<Vec<RejectName>>,

    /// Waive just this check, and no difference
    #[arg(long, value_name = "NAME")]
    check: Option<String>,

    #[command(flatten)]
    narrowing: Narrowing,
}

pub fn run(context: &Context, args: Args) -> Result<()> {
    if let Some(names) = &args.rejects {
        return rejects(context, args.narrowing.selection(), names, &args.reason);
    }
    let check = args.check.as_deref();
    let report = context.project()?.waive(args.narrowing.selection(), check, &args.reason)?;
    context.show(&report, || {
        let cells = counted(report.cells, "cell");
        vec![match (report.commit_id, check) {
            (Some(commit), None) => format!("Waived the differences and failed checks of {cells}. Commit {commit}."),
            (Some(commit), Some(name)) => format!("Waived the check `{name}` of {cells}. Commit {commit}."),
            (None, None) => "Nothing to waive: no closed cell differs, and no check fails.".into(),
            (None, Some(name)) => format!("Nothing to waive: the check `{name}` fails in no fresh or closed cell."),
        }]
    })
}

fn rejects(context: &Context, selection: Selection, names: &[RejectName], reason: &str) -> Result<()> {
    let report = context.project()?.waive_rejects(selection, names, reason)?;
    context.show(&report, || {
        let waived = |commit| format!("Waived {}. Commit {commit}.", counted(report.rejects, "reject"));
        vec![
            report
                .commit_id
                .map_or("Nothing to waive: no open reject is known to be of these entities and dates.".into(), waived),
        ]
    })
}
