use ruleoff_schema::counted;

use crate::context::Context;
use crate::failure::Result;
use crate::narrowing::Narrowing;

#[derive(clap::Args)]
pub struct Args {
    /// Why the reported numbers are to stand
    #[arg(long, value_name = "TEXT", value_parser = super::reason)]
    reason: String,

    #[command(flatten)]
    narrowing: Narrowing,
}

pub fn run(context: &Context, args: Args) -> Result<()> {
    let (mart, store) = context.open()?;
    let report =
        ruleoff_mart::waive(&mart, &store, &args.narrowing.selection()?, &args.reason, &context.note("waive"))?;
    context.show(&report, || {
        let waived = |commit| {
            format!("Waived the differences and failed checks of {}. Commit {commit}.", counted(report.cells, "cell"))
        };
        vec![report.commit_id.map_or("Nothing to waive: no closed cell differs, and no check fails.".into(), waived)]
    })
}
