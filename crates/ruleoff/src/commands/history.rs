use ruleoff_api::{Known, Result, Signature, Version};
use ruleoff_schema::{Date, listed};

use super::diff::describe_rows;
use crate::context::Context;

#[derive(clap::Args)]
pub struct Args {
    model: String,
    #[arg(long)]
    entity: String,
    #[arg(long)]
    date: Date,
    /// List every row that changed, however many a version has
    #[arg(long)]
    all: bool,
    /// The history as it stood at a commit or time
    #[arg(long, value_name = "COMMIT|TIME")]
    as_known: Option<Known>,
}

pub fn run(context: &Context, Args { model, entity, date, all, as_known }: Args) -> Result<()> {
    let history = context.project()?.as_known(as_known).history(&model, &entity, date)?;
    context.show(&history, || {
        let versions = history.versions.iter().flat_map(|version| describe(version, all));
        [format!("{model} for {entity} on {date}")].into_iter().chain(versions).collect()
    })
}

fn describe(Version { signature, what, caused_by, rows }: &Version, all: bool) -> Vec<String> {
    let Signature { commit_id, committed_at, command, author, approver, reason } = signature;
    let part =
        |words: &str, value: &Option<String>| value.as_ref().map(|value| format!("{words}{value}")).unwrap_or_default();
    let (time, by, approved) =
        (committed_at.format("%Y-%m-%d %H:%M:%S UTC"), part(" by ", author), part(", approved by ", approver));
    let mut lines = vec![format!("Commit {commit_id}, {time}, {command}{by}{approved}: {what}")];
    lines.extend(reason.iter().map(|reason| format!("  Reason: {reason}")));
    lines.extend((!caused_by.is_empty()).then(|| format!("  Caused by commit {}", listed(caused_by))));
    lines.extend(describe_rows(rows.clone(), all));
    lines
}
