use ruleoff_api::{Known, Question, Result, Step};
use ruleoff_schema::Date;

use crate::context::Context;

#[derive(clap::Args)]
pub struct Args {
    model: String,

    field: String,

    #[arg(long)]
    entity: String,

    #[arg(long)]
    date: Date,

    /// The row's key, comma-separated; trailing values that are defaults may be left out
    #[arg(long, allow_hyphen_values = true)]
    key: Option<String>,

    /// The value as it stood at a commit or time
    #[arg(long, value_name = "COMMIT|TIME")]
    as_known: Option<Known>,
}

pub fn run(context: &Context, Args { model, field, entity, date, key, as_known }: Args) -> Result<()> {
    let found = context.project()?.as_known(as_known).explain(&Question { model, field, entity, date, key })?;
    context.show(&found, || {
        let row = if found.key.is_empty() { String::new() } else { format!(", {}", found.key) };
        let (closed, why) = (
            if found.closed { "closed and " } else { "" },
            found.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default(),
        );
        let mut lines = vec![
            format!("{} for {} on {}{row}", found.model, found.entity_id, found.effective_date),
            format!("The cell is {closed}{}{why}.\n", found.state),
        ];
        describe(&found.step, "", "", &mut lines);
        lines
    })
}

/// A step and its inputs as a tree. `branch` goes before its first line, and `trunk` before the others.
fn describe(step: &Step, branch: &str, trunk: &str, lines: &mut Vec<String>) {
    lines.push(format!("{branch}{} = {}", step.name, step.value.as_deref().unwrap_or("null")));
    let verb = if step.expression.is_some() { "built in " } else { "" };
    let expression =
        step.expression.as_ref().map(|expression| expression.split_whitespace().collect::<Vec<_>>().join(" "));
    let origin = [
        step.source.as_ref().map(|source| format!("source {source}")),
        step.in_effect.as_ref().map(|dates| format!("in effect {dates}")),
        step.file.as_ref().map(|file| format!("file {file}")),
        step.reason.as_ref().map(|reason| format!("reason \"{reason}\"")),
        step.commit_id.map(|commit| format!("{verb}commit {commit}")),
        step.load_reason.as_ref().map(|reason| format!("loaded for the reason \"{reason}\"")),
    ];
    let origin = Some(origin.into_iter().flatten().collect::<Vec<_>>().join(", ")).filter(|origin| !origin.is_empty());
    let notes = [expression, step.detail.clone(), origin].into_iter().flatten().collect::<Vec<_>>();
    lines.extend(
        (!notes.is_empty())
            .then(|| format!("{trunk}{}  {}", if step.inputs.is_empty() { " " } else { "│" }, notes.join("; "))),
    );
    for (index, input) in step.inputs.iter().enumerate() {
        let (fork, rest) = if index + 1 == step.inputs.len() { ("└─ ", "   ") } else { ("├─ ", "│  ") };
        describe(input, &format!("{trunk}{fork}"), &format!("{trunk}{rest}"), lines);
    }
}
