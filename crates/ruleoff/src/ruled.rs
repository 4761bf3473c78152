//! What the commands that bear on reported numbers share: their flags, and how their outcome is told.

use ruleoff_api::{Done, Error, Involvement, Preview, Purged, Result, Ruled, Signing};
use ruleoff_schema::{CommitId, counted, listed, thousands};

use crate::commands::{Outcome, build};
use crate::context::Context;
use crate::terminal::columns;

const CELLS_SHOWN: usize = 20;

#[derive(clap::Args)]
pub struct Looking {
    /// Show what it would do and what stands in the way, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    #[command(flatten)]
    pub reviewed: Reviewed,
}

#[derive(clap::Args)]
pub struct Reviewed {
    /// Refuse, unless it does just what it would have at this commit, which `diff` and --dry-run print
    #[arg(long = "reviewed", value_name = "COMMIT")]
    commit: Option<i64>,
}

impl Looking {
    pub fn signing(self, reason: Option<String>) -> Signing {
        Signing { reason, dry_run: self.dry_run, reviewed: self.reviewed.commit.map(CommitId) }
    }
}

/// `idle` says why there was nothing to do, if there was not.
pub fn show(context: &Context, ruled: Ruled, idle: &str) -> Result<Outcome> {
    context.show(&ruled, || describe(&ruled, idle))?;
    build::tell_failures(context, ruled.failures());
    if let Some(refusal) = ruled.refusal {
        // The result has it already, and JSON is one document.
        let refusal = Error { hint: ruled.hint, ..Error::refused(refusal) };
        crate::failure::tell(context, &refusal);
        return Ok(Outcome::Incomplete);
    }
    Ok(if ruled.failures().is_empty() { Outcome::Done } else { Outcome::Incomplete })
}

fn describe(ruled: &Ruled, idle: &str) -> Vec<String> {
    let (mut lines, summary) = (ruled.preview.iter().flat_map(of_preview).collect::<Vec<_>>(), &ruled.summary);
    if let Some(Done::Purged(purged)) = &ruled.report {
        lines.extend(
            (ruled.preview.is_some() && ruled.changes_anything)
                .then(|| format!("To be deleted: {}.", of_purge(purged))),
        );
        lines.extend(
            purged.kept_from.iter().map(|(name, date)| format!("Kept for later cells to read: {name}, from {date}.")),
        );
    }
    match (&ruled.report, ruled.proposal_id) {
        (None, _) => lines.push(format!("It would be refused to {summary}.")),
        (Some(Done::Restated(report)), _) if !ruled.changes_anything => {
            lines.extend(build::describe(report, "restate"))
        }
        _ if !ruled.changes_anything => lines.push(idle.into()),
        _ if ruled.dry_run && ruled.needs_approval => lines.push(format!("It would make a proposal to {summary}.")),
        _ if ruled.dry_run => lines.push(format!("It would {summary}.")),
        (_, Some(id)) if ruled.needs_approval => {
            lines.push(format!("Proposal {id}: to {summary}. No cell has changed."));
            lines.push(format!("Another author carries it out with `ruleoff approve {id}`, or ends it with `ruleoff reject {id} --reason TEXT`."));
        }
        (Some(done), approved) => {
            lines.extend(approved.map(|id| format!("Approved proposal {id}, to {summary}.")));
            lines.extend(of_done(done, summary));
        }
    }
    if let Some(Done::Restated(report)) = &ruled.report {
        lines.extend(build::left_alone(report));
        let waived: usize = report.models.iter().map(|model| model.waived).sum();
        lines.extend(
            (waived > 0)
                .then(|| format!("Left alone: {}. `--waived` takes such cells in.", counted(waived, "waived cell"))),
        );
    }
    if !ruled.outdated_packs.is_empty() {
        let verb = if ruled.dry_run || ruled.needs_approval { "would outdate" } else { "outdates" };
        lines.push(format!("It {verb} {}:", counted(ruled.outdated_packs.len(), "pack")));
        lines.extend(ruled.outdated_packs.iter().map(|made| {
            format!("  {} for {} on {}, from commit {}", made.pack, made.entity_id, made.effective_date, made.commit_id)
        }));
    }
    lines.extend(ruled.dry_run.then(|| format!("This was a dry run, and looked at commit {}.", ruled.looked_at)));
    lines
}

/// `summary` starts with the command's verb.
fn of_done(done: &Done, summary: &str) -> Vec<String> {
    let object = summary.split_once(' ').map_or("", |(_, rest)| rest.trim_end_matches(" as is"));
    let some = |count: usize, words: String| if count > 0 { words } else { String::new() };
    let (told, commit) = match done {
        Done::Restated(report) => return build::describe(report, "restate"),
        Done::Closed(report) => {
            let as_is = some(report.not_fresh, format!(", {} of them as they stand", report.not_fresh));
            let over = some(report.open_rejects, format!(", over {}", counted(report.open_rejects, "open reject")));
            (format!("Closed {object}: {}{as_is}{over}", counted(report.cells, "cell")), report.commit_id)
        }
        Done::Waived(report) if report.rejects > 0 => {
            (format!("Waived {}", counted(report.rejects, "reject")), report.commit_id)
        }
        Done::Waived(report) => {
            (format!("Waived {} of {}", report.what, counted(report.cells, "cell")), report.commit_id)
        }
        Done::Reopened(report) => {
            let stale = some(
                report.not_fresh,
                format!(", {} of them for `ruleoff build` to bring up to date", report.not_fresh),
            );
            (format!("Reopened {object}: {}{stale}", counted(report.cells, "cell")), report.commit_id)
        }
        Done::Purged(purged) => (format!("Purged {object}: {}", of_purge(purged)), purged.commit_id),
        Done::Dropped(dropped) => {
            let cells = counted(dropped.cells, "cell");
            let told = match &dropped.field {
                Some(field) => format!("Dropped {field} from {cells} of {}", dropped.model),
                None => format!("Dropped {}, with {cells}, {} of them closed", dropped.model, dropped.closed_cells),
            };
            (told, dropped.commit_id)
        }
    };
    vec![format!("{told}. Commit {}.", commit.unwrap_or_default())]
}

fn of_purge(purged: &Purged) -> String {
    format!(
        "{} and {}, in about {} KB",
        counted(purged.cells, "cell"),
        counted(purged.batches, "batch"),
        thousands(purged.bytes.div_ceil(1024) as usize)
    )
}

fn of_preview(preview: &Preview) -> Vec<String> {
    let rejects = (!preview.rejects.is_empty()).then(|| format!("Rejects: {}.", listed(&preview.rejects)));
    let Some(dates) = preview.dates else { return rejects.into_iter().collect() };
    let counts = preview.models.iter().map(|model| {
        [
            vec![model.model.clone()],
            [model.named, model.following, model.unchanged, model.in_the_way].map(thousands).into(),
        ]
        .concat()
    });
    let cells = preview.cells.iter().take(CELLS_SHOWN).map(|cell| {
        let follows = if cell.involvement == Involvement::Follows { ", as it follows on" } else { "" };
        vec![
            cell.model.to_string(),
            cell.entity_id.to_string(),
            cell.effective_date.to_string(),
            format!("{}{follows}", cell.what),
        ]
    });
    let more = (preview.cells.len() + preview.unlisted).saturating_sub(CELLS_SHOWN);
    let mut lines = vec![
        columns(&["model", "cells", "following on", "unchanged", "in the way"], 1..5, counts),
        format!("For {}, {dates}:", listed(&preview.entities)),
        columns(&["model", "entity", "date", "would be"], 0..0, cells),
    ];
    lines.extend(
        (more > 0)
            .then(|| format!("and {}; --json lists the first 1,000", counted(more, "more cell")))
            .into_iter()
            .chain(rejects),
    );
    lines
}
