//! Builds: survey the cells, plan what each needs, cut the work into units, run them on all cores, and commit whole dates in order.

mod back_fill;
mod compute;
mod files;
mod keys;
mod periods;
mod plan;
mod portion;
mod report;

mod schedule;
mod settle;
mod unit;

use std::collections::BTreeSet;

use ruleoff_schema::{Date, DateRange, Right, counted, listed};
use ruleoff_store::{Changes, Note, Progress, Store, in_order};

use self::plan::Restating;
use crate::error::{MartError, Result};
use crate::model::Mart;
use crate::selection::Selection;
use crate::stale::{Day, Survey};

pub(crate) use compute::{Computer, Task};
pub(crate) use periods::Periods;
pub(crate) use plan::{Action, Job, Planner, Purpose};
pub use portion::{Cluster, run_portion};
pub use report::{BuildReport, CellFailure, FailingCheck, Miss, ModelReport};
pub use schedule::{Estimate, Order};
pub(crate) use schedule::{Schedule, Unit};
pub(crate) use settle::Pairing;

/// What a pass plans at most, but for the rest of its last date, and about what each cell takes in a plan.
const MOST_CELLS: u64 = 1 << 20;
const CELL_BYTES: u64 = 300;

#[derive(Clone, Debug, Default)]
pub struct BuildOptions {
    pub selection: Selection,
    /// Rebuild fresh cells too.
    pub force: bool,
    /// Build or restate only these fields, in existing cells.
    pub fields: Vec<String>,
    /// Rebuild closed cells, and no others.
    pub restate: bool,
    /// A restatement takes in the cells whose differences were waived.
    pub waived: bool,
    pub order: Option<Order>,
    pub jobs: Option<usize>,
    pub memory_bytes: Option<u64>,
    pub dry_run: bool,
    /// Leave out the models that are built from reference tables, which otherwise come along.
    pub no_details: bool,
    /// For a trial, in which a closed cell's failure is recorded too.
    pub only_stage: Option<usize>,
    /// Where the units run, if not on this process's threads.
    pub cluster: Option<Cluster>,
}

impl From<Selection> for BuildOptions {
    fn from(selection: Selection) -> BuildOptions {
        BuildOptions { selection, ..BuildOptions::default() }
    }
}

#[tracing::instrument(level = "debug", skip_all)]
pub fn build(mart: &Mart, store: &Store, options: &BuildOptions, note: &Note) -> Result<BuildReport> {
    let (mut report, mut unsettled) = (BuildReport::new(mart), BTreeSet::new());
    let (purpose, start) = (Purpose::of(options), store.head()?.commit());
    // It is by its command that a back-fill later tells a restatement from another back-fill.
    let command = if options.restate { Right::Restate.name() } else { &note.command };
    let note = &Note { command: command.into(), ..note.clone() };
    let with_details = !options.no_details && matches!(purpose, Purpose::Build { .. });
    let mut known = None;
    let last_stage = mart.models.iter().map(|model| model.stage).max().unwrap_or(0);
    for stage in (0..=last_stage).filter(|&stage| options.only_stage.is_none_or(|only| only == stage)) {
        let mut passes = vec![(purpose.clone(), Selection { with_details, ..options.selection.clone() })];
        // What was restated may be read by other entities' cells, and by later ones.
        if stage > 0 && options.restate && !report.commits.is_empty() {
            let dates = DateRange { last: Date::FOREVER, ..options.selection.dates };
            passes.push((
                Purpose::Restate(Restating { after: Some(start), ..Restating::of(options) }),
                Selection { models: options.selection.models.clone(), dates, ..Selection::default() },
            ));
        }
        for (purpose, selection) in passes {
            let mut left = vec![selection.dates];
            while let Some(dates) = left.pop() {
                let mut pass = Pass {
                    options: BuildOptions { selection: Selection { dates, ..selection.clone() }, ..options.clone() },
                    purpose: purpose.clone(),
                    stage,
                    is_planned: false,
                    unsettled: &mut unsettled,
                    left: &mut left,
                    known: &mut known,
                };
                store.until_unopposed(|| attempt(mart, store, &mut pass, note, &mut report))?;
            }
        }
    }
    if !options.dry_run && !store.is_draft() {
        if options.selection.entities.is_empty() {
            settle(survey_after(mart, store, known)?, options, &unsettled)?;
        }
        // The cells are in. Files that cannot be merged now stay as good as they are.
        report.commits.first().and_then(|_| store.merge_small_files().ok());
    }
    Ok(report)
}

fn settle(survey: Survey, options: &BuildOptions, unsettled: &BTreeSet<Date>) -> Result<()> {
    let jobs = options.jobs.unwrap_or_else(ruleoff_store::all_cores);
    survey.settle(|date| options.selection.dates.contains(*date) && !unsettled.contains(date), jobs)?;
    survey.warehouse.discard();
    Ok(())
}

/// What a build ends with, for one that ran in a draft which has landed. It only saves later commands time.
pub fn tidy_up(mart: &Mart, store: &Store, options: &BuildOptions) -> Result<()> {
    if options.selection.entities.is_empty() {
        settle(survey_after(mart, store, None)?, options, &BTreeSet::new())?;
    }
    Ok(store.merge_small_files()?)
}

fn survey_after<'m>(mart: &'m Mart, store: &Store, earlier: Option<Survey>) -> Result<Survey<'m>> {
    let mut survey = Survey::new(mart, store.head()?)?;
    earlier.map(|earlier| survey.succeed(earlier)).transpose()?;
    Ok(survey)
}

/// One look at the cells of a stage, and the work that follows from it.
struct Pass<'p, 'm> {
    options: BuildOptions,
    purpose: Purpose,
    stage: usize,
    is_planned: bool,
    /// Dates that need attention, and that it can do nothing for.
    unsettled: &'p mut BTreeSet<Date>,
    /// Dates for further passes, the next last. A plan of ten years' cells at once would not fit in memory.
    left: &'p mut Vec<DateRange>,
    /// What the last pass saw.
    known: &'p mut Option<Survey<'m>>,
}

/// Narrows the pass past each date that it finishes.
#[tracing::instrument(level = "debug", name = "pass", skip_all, fields(stage = pass.stage))]
fn attempt<'m>(
    mart: &'m Mart,
    store: &Store,
    pass: &mut Pass<'_, 'm>,
    note: &Note,
    report: &mut BuildReport,
) -> Result<()> {
    let Pass { options, purpose, stage, is_planned, unsettled, left, known } = pass;
    let survey = survey_after(mart, store, known.take())?;
    let jobs = options.jobs.unwrap_or_else(ruleoff_store::all_cores);
    let mut planner = Planner::new(&survey, purpose.clone(), &options.selection, *stage)?;
    let (mut days, mut reviews) = (Vec::new(), Vec::new());
    let surveyed = planner.surveyed.clone();
    let most_cells = options.memory_bytes.map_or(MOST_CELLS, |bytes| (bytes / CELL_BYTES).min(MOST_CELLS));
    let (mut cells, mut cut) = (0, None);
    let plan = |mut day: Day| {
        if cells > most_cells && !*is_planned {
            cut = Some(day.date);
            return Err(MartError::refused("the plan is full", "it goes on in another pass"));
        }
        reviews.extend(day.take_reviews(mart));
        let planned = planner.plan(&day)?;
        if planned.iter().all(Vec::is_empty) && day.tallies(mart).is_none() {
            unsettled.insert(day.date);
        }
        cells += planned.iter().map(Vec::len).sum::<usize>() as u64;
        days.push((day.date, planned));
        Ok(())
    };
    let settled = match purpose {
        Purpose::Build { force: true } | Purpose::Fields(_) => {
            survey.each_day_of(&surveyed, &options.selection, jobs, plan).map(|()| Default::default())
        }
        _ => survey.each_unsettled_day(&surveyed, &options.selection, jobs, plan),
    };
    if let Some(first) = cut {
        left.push(DateRange { first, ..options.selection.dates });
        options.selection.dates.last = first.plus(-1);
        drop(days);
        return attempt(mart, store, pass, note, report);
    }
    settled?.values().for_each(|tallies| planner.pass_over(tallies));
    // On a cluster, `memory` is for each portion, and an executor cuts its units to fit.
    // Executors see the store itself, and nothing that a draft holds.
    let cluster = options.cluster.clone().filter(|_| !store.is_trial() && !store.holds_commits());
    let is_remote = cluster.is_some();
    let sizing =
        BuildOptions { memory_bytes: if is_remote { Some(1 << 50) } else { options.memory_bytes }, ..options.clone() };
    let schedule = Schedule::new(mart, days, &sizing, jobs);
    if !std::mem::replace(is_planned, true) && !matches!(purpose, Purpose::Restate(Restating { after: Some(_), .. })) {
        planner.finish(report)?;
        report.estimate = report.estimate.take().into_iter().chain([schedule.estimate.clone()]).reduce(Estimate::and);
    }
    if options.dry_run {
        return Ok(());
    }
    store.control().report(Progress::Begun { task: "Building", total: schedule.estimate.rows as u64 });
    let Schedule { waves, in_flight, estimate } = schedule;
    let units: Vec<&Unit> = waves.iter().flatten().filter(|_| !is_remote).collect();
    keys::announce(&survey.warehouse, &units)?;
    let periods = Periods::plan(mart, &units, estimate.jobs);
    let (mut finished, mut next_date) = (Finished::new(mart), options.selection.dates.first);
    let mut finish = |unit: &Unit, done: Vec<unit::Done>| -> Result<()> {
        done.into_iter().for_each(|done| finished.add(mart, unit.date, done));
        if unit.ends_commit {
            std::mem::replace(&mut finished, Finished::new(mart)).commit(&survey, &pass.options, note, report)?;
            next_date = unit.date.plus(1);
            survey.warehouse.references.forget_before(next_date);
            periods.forget_before(next_date);
        }
        store.control().report(Progress::Advanced { by: unit.rows as u64 });
        Ok(())
    };
    let built = match &cluster {
        Some(cluster) => {
            portion::dispatch(cluster, &survey, pass, &Vec::from_iter(waves.into_iter().flatten()), jobs, finish)
        }
        None => waves.into_iter().try_for_each(|wave| {
            let mut units = wave.into_iter();
            let runs = std::iter::from_fn(|| {
                let len = units.as_slice().iter().position(|unit| !unit.runs_on)? + 1;
                Some(units.by_ref().take(len).collect::<Vec<Unit>>())
            });
            let run = |units: Vec<Unit>| (unit::run_all(&survey.warehouse, &units, &periods), units);
            in_order(runs, estimate.jobs, in_flight, run, |(done, units)| {
                units.iter().zip(done?).try_for_each(|(unit, done)| finish(unit, vec![done]))
            })
        }),
    };
    pass.options.selection.dates.first = next_date;
    *pass.known = Some(survey);
    built.and_then(|()| Ok(store.save_reviews(&reviews, None)?))
}

/// Units that commit together.
struct Finished {
    changes: Changes,
    report: BuildReport,
}

impl Finished {
    fn new(mart: &Mart) -> Finished {
        Finished { changes: Changes::default(), report: BuildReport::new(mart) }
    }

    fn add(&mut self, mart: &Mart, date: Date, done: unit::Done) {
        self.changes.files.extend(done.files);
        for (model, cells) in mart.models.iter().zip(done.cells).filter(|(_, cells)| !cells.is_empty()) {
            self.changes.cells.entry((model.stored_as.clone(), date)).or_default().extend(cells);
            self.changes
                .cells_read
                .extend(model.parent.map(|_| (model.leading_relation().into(), DateRange::day(date))));
        }
        self.report.add(done.report);
    }

    fn commit(mut self, survey: &Survey, options: &BuildOptions, note: &Note, report: &mut BuildReport) -> Result<()> {
        if !self.changes.is_empty() {
            let cells = counted(self.changes.cells.values().map(Vec::len).sum(), "cell");
            let (models, places) = (&survey.warehouse.mart.models, || self.changes.cells.keys());
            let built = models.iter().filter(|model| places().any(|(name, _)| *name == model.stored_as));
            let dates = DateRange::spanning(places().map(|&(_, date)| date)).unwrap_or(DateRange::ALL);
            let what =
                format!("{cells} of {} on {dates}", listed(built.map(|model| &model.name).collect::<BTreeSet<_>>()));
            let message = match (options.restate, listed(&options.fields)) {
                (true, _) if options.fields.is_empty() => format!("Restated {what}"),
                (true, fields) => format!("Restated {fields} in {what}"),
                (false, _) if options.fields.is_empty() => format!("Built {what}"),
                (false, fields) => format!("Built {fields} into {what}"),
            };
            let project = &survey.warehouse.mart.project;
            self.report.commits.push(survey.head().commit_changes(self.changes, project, note, message)?);
        }
        report.add(self.report);
        Ok(())
    }
}
