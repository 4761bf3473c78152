use std::collections::BTreeMap;
use std::num::NonZeroUsize;

use ruleoff_api::{BuildOptions, BuildReport, CellFailure, Estimate, ModelReport, Order, Result};
use ruleoff_schema::{counted, listed, thousands};

use super::Outcome;
use crate::context::Context;
use crate::narrowing::Narrowing;
use crate::terminal::columns;

const FAILURES_SHOWN: usize = 10;

/// What is to be done about closed cells that are stale.
pub const SETTLING: &str = "`ruleoff restate --reason TEXT` makes those changes, and `ruleoff waive --reason TEXT` keeps the reported numbers.";

#[derive(clap::Args)]
pub struct Args {
    /// Rebuild fresh cells too. Closed cells stay as they are
    #[arg(long)]
    force: bool,

    /// Build only these fields, into the cells that exist
    #[arg(long, value_name = "FIELD", value_delimiter = ',')]
    fields: Vec<String>,

    /// Leave out security and issuer details, and other models that are built from a reference table
    #[arg(long)]
    no_details: bool,

    #[command(flatten)]
    pub running: Running,

    #[command(flatten)]
    narrowing: Narrowing,
}

#[derive(clap::Args)]
pub struct Running {
    /// Show what it would do, and change nothing
    #[arg(long)]
    dry_run: bool,

    /// Take one date at a time, in order
    #[arg(long, conflicts_with = "concurrent")]
    sequential: bool,

    /// Take several dates at a time
    #[arg(long)]
    concurrent: bool,

    /// How many threads to use; by default, one for each core
    #[arg(long, short, value_name = "N")]
    jobs: Option<NonZeroUsize>,

    /// The memory for rows in flight, such as 512MB or 4GB
    #[arg(long, value_name = "SIZE", value_parser = ruleoff_schema::parse_size)]
    pub memory: Option<u64>,

    /// Build on the Ballista scheduler at this address. --jobs is then the cluster's cores, and --memory is for each
    #[arg(long, value_name = "ADDR")]
    cluster: Option<String>,
}

impl Running {
    pub fn options(self, context: &Context, narrowing: Narrowing) -> Result<BuildOptions> {
        Ok(BuildOptions {
            selection: narrowing.selection(),
            order: self.sequential.then_some(Order::Sequential).or(self.concurrent.then_some(Order::Concurrent)),
            jobs: self.jobs.map(usize::from),
            memory_bytes: self.memory,
            dry_run: self.dry_run,
            cluster: self.cluster.map(|scheduler| super::cluster::at(context, scheduler)).transpose()?,
            ..BuildOptions::default()
        })
    }
}

pub fn run(context: &Context, Args { force, fields, no_details, running, narrowing }: Args) -> Result<Outcome> {
    let options = BuildOptions { force, fields, no_details, ..running.options(context, narrowing)? };
    let (project, dry_run) = (context.project()?, options.dry_run);
    let report = project.build(options)?;
    context.show(&report, || {
        let mut lines = match &report.estimate {
            _ if project.mart().is_ok_and(|mart| mart.models.is_empty()) => {
                vec!["The project has no models. They go in models/.".into()]
            }
            Some(estimate) if dry_run => describe_plan(estimate),
            _ => describe(&report, "build"),
        };
        lines.extend(left_alone(&report));
        lines
    })?;
    tell_failures(context, &report.failures);
    Ok(if report.failures.is_empty() { Outcome::Done } else { Outcome::Incomplete })
}

fn describe_plan(estimate: &Estimate) -> Vec<String> {
    let Some(dates) = estimate.date_range else { return vec!["Nothing to build.".into()] };
    let models = estimate
        .cells_by_model
        .iter()
        .filter(|(_, cells)| **cells > 0)
        .map(|(model, cells)| vec![model.clone(), thousands(*cells)]);
    let order = if estimate.order == Order::Sequential {
        "sequential, one date at a time"
    } else {
        "concurrent, several dates at a time"
    };
    vec![
        columns(&["model", "cells"], 1..2, models),
        format!(
            "Would build {} on {} ({dates}), from {}.",
            counted(estimate.cells, "cell"),
            counted(estimate.dates, "date"),
            counted(estimate.rows, "base row")
        ),
        format!(
            "Order: {order}, on {}. Memory: about {} MB, and the reference tables.",
            counted(estimate.jobs, "thread"),
            estimate.memory_bytes.div_ceil(1 << 20)
        ),
    ]
}

pub fn describe(report: &BuildReport, command: &str) -> Vec<String> {
    let counts = |model: &ModelReport| [model.built, model.unchanged, model.removed, model.failed, model.rows];
    let worked: Vec<&ModelReport> = report.models.iter().filter(|model| counts(model) != [0; 5]).collect();
    if worked.is_empty() {
        let fresh = report.models.iter().map(|model| model.fresh).sum();
        let left =
            |model: &ModelReport| model.fresh + model.closed_stale + model.waived + model.not_built + model.awaited;
        let is_empty = report.models.iter().all(|model| left(model) == 0);
        return vec![if is_empty {
            format!("Nothing to {command}: no base rows are loaded for these cells.")
        } else {
            format!("Nothing to {command}: {} fresh.", counted(fresh, "cell"))
        }];
    }
    let rows = worked.iter().map(|model| [vec![model.model.clone()], counts(model).map(thousands).into()].concat());
    let mut lines = vec![columns(&["model", "cells built", "unchanged", "removed", "failed", "rows"], 1..6, rows)];
    for model in worked.iter().filter(|model| !model.misses.is_empty()) {
        let misses = model.misses.iter().map(|miss| format!("`{}` for {}", miss.lookup, counted(miss.rows, "row")));
        lines.push(format!(
            "{}: optional lookups found nothing: {}.",
            model.model,
            misses.collect::<Vec<_>>().join(", ")
        ));
    }
    for model in &worked {
        lines.extend(model.failing_checks.iter().map(|check| {
            let (rows, holds) =
                (counted(check.rows, "row"), if check.blocks_close { ", and blocks `close`" } else { "" });
            format!("{}: the check `{}` fails in {rows}{holds}.", model.model, check.check_name)
        }));
    }
    if worked.iter().any(|model| !model.failing_checks.is_empty()) {
        lines.push("`ruleoff status` names the entities and dates that fail a check.".into());
    }
    lines.push(match report.commits[..] {
        [] => "Nothing changed.".into(),
        [only] => format!("Commit {only}."),
        [first, .., last] => format!("Commits {first} to {last}, date by date."),
    });
    lines
}

pub fn left_alone(report: &BuildReport) -> Vec<String> {
    let total =
        |count: fn(&ModelReport) -> usize| Some(report.models.iter().map(count).sum()).filter(|&cells| cells > 0);
    let closed = total(|model| model.closed_stale).map(|cells| {
        format!(
            "Left alone: {} stale. `ruleoff diff` shows what would change. {SETTLING}",
            counted(cells, "closed cell")
        )
    });
    let absent = total(|model| model.not_built)
        .map(|cells| format!("Left alone: {} not built yet, which --fields does not add.", counted(cells, "cell")));
    let awaited = total(|model| model.awaited).map(|cells| {
        format!("Still missing: {} whose batch has not come. `ruleoff status` names them.", counted(cells, "cell"))
    });
    closed.into_iter().chain(absent).chain(awaited).collect()
}

/// Cells that failed only because the one above them did are counted in the table, and not listed again.
pub fn tell_failures(context: &Context, failures: &[CellFailure]) {
    let mut alike: Vec<Vec<&CellFailure>> = Vec::new();
    let mut places: BTreeMap<(&str, &str), usize> = BTreeMap::new();
    for failure in failures.iter().filter(|failure| !failure.is_knock_on) {
        let place = *places.entry((&failure.model, &failure.reason)).or_insert(alike.len());
        alike.resize_with(alike.len().max(place + 1), Vec::new);
        alike[place].push(failure);
    }
    for cells in alike.iter().take(FAILURES_SHOWN) {
        let places = listed(cells.iter().map(|cell| format!("{} on {}", cell.entity_id, cell.effective_date)));
        context.tell(format!("error: {} failed for {places}: {}", cells[0].model, cells[0].reason));
    }
    if alike.len() > FAILURES_SHOWN {
        let more = counted(alike[FAILURES_SHOWN..].iter().map(Vec::len).sum(), "more cell");
        context.tell(format!("and {more}: ruleoff sql \"select * from system.cells where state = 'failed'\""));
    }
    if !alike.is_empty() {
        context.tell(
            "hint: load what is missing with `ruleoff load FILE`, or correct the model's file in models/. Then run this again. \
             Until then, a failed cell keeps its old rows",
        );
    }
}
