use ruleoff_api::{Attention, Known, ModelStatus, Result, State, Status};
use ruleoff_schema::{counted, listed, thousands};

use super::build::SETTLING;
use crate::context::Context;
use crate::narrowing::Narrowing;
use crate::terminal::columns;

const REASONS_SHOWN: usize = 12;

#[derive(clap::Args)]
pub struct Args {
    /// As it stood at a commit or time
    #[arg(long, value_name = "COMMIT|TIME")]
    as_known: Option<Known>,

    #[command(flatten)]
    narrowing: Narrowing,
}

pub fn run(context: &Context, args: Args) -> Result<()> {
    let status = context.project()?.as_known(args.as_known).status(args.narrowing.selection())?;
    context.show(&status, || {
        if status.models.is_empty() {
            vec!["The project has no models. They go in models/.".into()]
        } else {
            describe(&status)
        }
    })
}

type Count = fn(&ModelStatus) -> usize;

fn describe(status: &Status) -> Vec<String> {
    let mut counts: Vec<(&str, Count)> = vec![
        ("fresh", |model| model.fresh),
        ("stale", |model| model.stale),
        ("missing", |model| model.missing),
        ("failed", |model| model.failed),
        ("waived", |model| model.waived),
        ("closed", |model| model.closed),
        ("rows", |model| model.rows),
    ];
    counts.retain(|(name, count)| *name == "fresh" || status.models.iter().any(|model| count(model) > 0));
    let header: Vec<&str> =
        ["model"].into_iter().chain(counts.iter().map(|&(name, _)| name)).chain(["dates"]).collect();
    let row = |model: &ModelStatus| {
        let dates = model.dates.map(|dates| dates.to_string()).unwrap_or_default();
        [model.model.clone()]
            .into_iter()
            .chain(counts.iter().map(|(_, count)| thousands(count(model))))
            .chain([dates])
            .collect()
    };
    let mut lines = vec![columns(&header, 1..1 + counts.len(), status.models.iter().map(row))];
    lines.extend(status.closed_through.map(|date| format!("All entities are closed through {date}.")));
    let ahead = status.entities_closed_through.iter().map(|(entity, date)| format!("{entity} through {date}"));
    lines.extend((!status.entities_closed_through.is_empty()).then(|| format!("Closed: {}.", listed(ahead))));

    let reasons: Vec<&Attention> = status.attention.iter().filter(|group| !group.is_knock_on).collect();
    for group in reasons.iter().take(REASONS_SHOWN) {
        let cells = counted(group.cells, &format!("{}{} cell", group.state, if group.closed { " closed" } else { "" }));
        let why = group.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
        lines.push(format!("{}: {cells} of {}, {}{why}", group.model, listed(&group.entities), group.dates));
    }
    if reasons.len() > REASONS_SHOWN || status.unlisted > 0 {
        lines.push("There are more: ruleoff sql \"select * from system.cells where state <> 'fresh'\"".into());
    }
    for check in &status.checks {
        let (rows, holds) =
            (counted(check.failed_rows, "row"), if check.blocks_close { ", and blocks `close`" } else { "" });
        lines.push(format!(
            "{}: the check `{}` fails in {rows} of {}, {}{holds}",
            check.model,
            check.check_name,
            listed(&check.entities),
            check.dates
        ));
        lines.extend(check.example.iter().map(|example| format!("  {example}.")));
    }
    lines.extend(
        (!status.checks.is_empty())
            .then(|| {
                "`ruleoff sql \"select * from system.breaks\"` lists the rows that fail a model's checks.\nCorrect the data, or accept a failure with \
                 `ruleoff waive --check NAME --reason TEXT`."
                    .into()
            }),
    );
    lines.extend((status.open_rejects > 0).then(|| {
        let rejects = counted(status.open_rejects, "open reject");
        format!("{rejects} may hold up `close`: ruleoff sql \"select * from system.rejects where state = 'open'\"")
    }));
    let needs = |closed: bool| status.attention.iter().any(|group| group.closed == closed && !group.is_awaited);
    if status.attention.iter().any(|group| group.state == State::Failed && !group.closed) {
        lines.push("Load what the failed cells lack, or correct their model.".into());
    }
    lines.extend(needs(false).then(|| "`ruleoff build` brings the open cells up to date.".into()));
    lines
        .extend(needs(true).then(|| format!("`ruleoff diff` shows what would change in the closed cells. {SETTLING}")));
    lines.extend(status.open_proposals.iter().map(|proposal| {
        let (id, summary) = (proposal.id, &proposal.proposed.summary);
        format!("Proposal {id} is open, to {summary}. Another author carries it out with `ruleoff approve {id}`.")
    }));
    if status.models.iter().all(|model| model.dates.is_none()) {
        lines.push("There are no cells here yet. `ruleoff load` brings in their base rows.".into());
    }
    lines
}
