use ruleoff_api::{ModelPublished, Result, Unfresh};
use ruleoff_schema::{listed, thousands};

use super::Outcome;
use crate::context::Context;
use crate::terminal::columns;

#[derive(clap::Args)]
pub struct Args {
    /// A target under [publish] in ruleoff.toml
    pub name: String,

    /// Also send the open cells that are stale, failed or missing, as they stand
    #[arg(long)]
    as_is: bool,
}

pub fn run(context: &Context, Args { name, as_is }: Args) -> Result<Outcome> {
    let unfresh = if as_is { Unfresh::Sent } else { Unfresh::HeldBack };
    let (to, report) = context.project()?.publish(&name, unfresh)?;
    context.show(&report, || {
        let row = |of: &ModelPublished| {
            let counts = [of.dates_written, of.dates_removed, of.dates_unchanged, of.rows_written];
            [of.model.clone()].into_iter().chain(counts.map(thousands)).collect()
        };
        let mut lines = vec![columns(
            &["model", "dates written", "removed", "unchanged", "rows written"],
            1..5,
            report.models.iter().map(row),
        )];
        for of in &report.models {
            let changes = [("added", &of.columns_added), ("dropped", &of.columns_dropped)]
                .into_iter()
                .filter(|(_, names)| !names.is_empty());
            lines.extend(changes.map(|(verb, names)| format!("{}: {verb} {}.", of.model, listed(names))));
        }
        let but = if report.held_back.is_empty() { "" } else { ", but for the cells that were held back" };
        lines.push(format!("{to} is level with commit {}{but}.", report.commit_id));
        lines
    })?;
    super::sql::warn_of(context, &report.doubts);
    if report.held_back.is_empty() {
        return Ok(Outcome::Done);
    }
    report.held_back.iter().for_each(|held| context.tell(format!("error: {held}")));
    context.tell(
        "hint: the target keeps what it had of them. Run `ruleoff build` and publish again, or send them with --as-is",
    );
    Ok(Outcome::Incomplete)
}
