//! What a rebuild would change. It computes the cells that are not fresh, and stores nothing.

use std::collections::{BTreeMap, BTreeSet};

use ruleoff_column::{Heading, Rows};
use ruleoff_schema::{CommitId, Date};
use ruleoff_store::{Snapshot, in_order};
use serde::Serialize;
use utoipa::ToSchema;

use crate::build::{Action, BuildOptions, BuildReport, Computer, Job, Pairing, Planner, Purpose, Schedule, Task, Unit};
use crate::error::Result;
use crate::frame::{Entity, Frame, Pool};
use crate::model::{CompiledModel, Mart};
use crate::report::{reach_of, try_stage};
use crate::row_diff::{Change, RowDiff, Side, row_diffs};
use crate::row_keys::key_headings;
use crate::selection::Selection;
use crate::stale::{Assessed, Survey};
use crate::warehouse::Warehouse;

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct CellDiff {
    pub model: String,
    pub entity_id: String,
    pub effective_date: Date,
    pub closed: bool,
    pub waived: bool,
    pub reason: Option<String>,
    /// That made it stale.
    pub commits: BTreeSet<CommitId>,
    /// Why a rebuild would fail.
    pub failure: Option<String>,
    /// None, where a rebuild would give what is stored.
    pub rows: Vec<RowDiff>,
}

impl CellDiff {
    pub fn changes_nothing(&self) -> bool {
        self.rows.is_empty() && self.failure.is_none()
    }
}

/// Hands `show` each cell that is built or closed, and not fresh, stage by stage and in order of date.
#[tracing::instrument(level = "debug", skip_all)]
pub fn diff(mart: &Mart, snapshot: Snapshot, selection: &Selection, mut show: impl FnMut(CellDiff)) -> Result<()> {
    let (survey, shown) = (Survey::new(mart, snapshot)?, selection.model_indexes(mart)?);
    let mut trial = None;
    for stage in 0..=shown.iter().map(|&model| mart.models[model].stage).max().unwrap_or(0) {
        let mut blanks = BTreeMap::new();
        let days = plan(&survey, selection, stage, |model, date, cell| {
            blanks.extend(
                shown
                    .contains(&model)
                    .then(|| ((model, date, cell.entity.clone()), blank(&mart.models[model], date, cell))),
            )
        })?;
        if stage == 0 {
            compare(&survey, days, &shown, &mut blanks, &mut show)?;
        } else if !blanks.is_empty() {
            // What these cells would become depends on what their inputs would.
            let trial = match trial.take() {
                Some(made) => trial.insert(made),
                None => trial.insert(survey.head().trial()?),
            };
            (0..stage).try_for_each(|earlier| try_stage(mart, trial, &reach_of(selection), earlier).map(drop))?;
            let rebuilt = Survey::new(mart, trial.head()?)?;
            compare(&rebuilt, plan(&rebuilt, selection, stage, |_, _, _| {})?, &shown, &mut blanks, &mut show)?;
            blanks.into_values().for_each(&mut show);
        }
    }
    Ok(())
}

type Days = Vec<(Date, Vec<Vec<Job>>)>;
type Blanks = BTreeMap<(usize, Date, Entity), CellDiff>;

/// Tells `note` of each cell that is to be computed.
fn plan(
    survey: &Survey,
    selection: &Selection,
    stage: usize,
    mut note: impl FnMut(usize, Date, &Assessed),
) -> Result<Days> {
    let (mut planner, mut days) = (Planner::new(survey, Purpose::Diff, selection, stage)?, Vec::new());
    survey.each_day_of(&planner.surveyed.clone(), selection, ruleoff_store::all_cores(), |day| {
        let planned = planner.plan(&day)?;
        for (model, jobs) in planned.iter().enumerate() {
            jobs.iter().filter_map(|job| day.cell(model, &job.entity)).for_each(|cell| note(model, day.date, cell));
        }
        days.push((day.date, planned));
        Ok(())
    })?;
    planner.finish(&mut BuildReport::default())?;
    Ok(days)
}

fn blank(model: &CompiledModel, date: Date, cell: &Assessed) -> CellDiff {
    let came =
        cell.input.as_ref().and_then(|input| Some(input.base_rows()?.changed)).filter(|_| cell.built().is_none());
    CellDiff {
        model: model.name.clone(),
        entity_id: cell.entity.to_string(),
        effective_date: date,
        closed: cell.closed,
        waived: cell.waived,
        reason: cell.reason(),
        commits: cell.causes.iter().flat_map(|cause| &cause.commits).copied().chain(came).collect(),
        failure: None,
        rows: Vec::new(),
    }
}

/// Takes each cell that it shows out of `blanks`.
fn compare(
    survey: &Survey,
    days: Days,
    shown: &BTreeSet<usize>,
    blanks: &mut Blanks,
    show: &mut impl FnMut(CellDiff),
) -> Result<()> {
    let jobs = ruleoff_store::all_cores();
    let units = Schedule::new(survey.warehouse.mart, days, &BuildOptions::default(), jobs).waves.into_iter().flatten();
    let compute = |unit: Unit| compare_unit(&survey.warehouse, &unit, shown).map(|cells| (unit.date, cells));
    in_order(units, jobs, jobs, compute, |compared| {
        let (date, cells) = compared?;
        for ((model, entity), outcome) in cells {
            if let Some(blank) = blanks.remove(&(model, date, entity)) {
                show(CellDiff { failure: outcome.as_ref().err().cloned(), rows: outcome.unwrap_or_default(), ..blank });
            }
        }
        Ok(())
    })
}

type Outcomes = BTreeMap<(usize, Entity), std::result::Result<Vec<RowDiff>, String>>;

fn compare_unit(warehouse: &Warehouse, unit: &Unit, shown: &BTreeSet<usize>) -> Result<Outcomes> {
    let periods = crate::build::Periods::default();
    let (mut computer, mut outcomes) = (Computer::new(warehouse, unit, &periods), Outcomes::new());
    for (index, (model, jobs)) in warehouse.mart.models.iter().zip(&unit.jobs).enumerate() {
        let mut task = Task { parts: model.all_parts(), read_set: Default::default(), cells: Vec::new() };
        let mut computed = Pool::default();
        for job in jobs {
            let upstream = model.parent.and_then(|parent| outcomes.get(&(parent, job.entity.clone()))?.as_ref().err());
            let failure = match (&job.action, upstream) {
                (Action::Remove, _) => {
                    computed.add(Frame::new(Rows::empty(&model.columns()), [(job.entity.clone(), 0)]));
                    continue;
                }
                (Action::Fail(reason), _) => reason.to_string(),
                (_, Some(failure)) => format!("it is built from {}, which would fail: {failure}", model.from),
                (_, None) => {
                    task.cells.push((job, job.parent.clone()));
                    continue;
                }
            };
            outcomes.insert((index, job.entity.clone()), Err(failure));
        }
        if !task.cells.is_empty() {
            let result = computer.compute(index, &task)?;
            outcomes.extend(result.failures.into_iter().map(|(entity, failure)| ((index, entity), Err(failure.0))));
            computed.absorb(result.pool);
        }
        let mut alike: BTreeMap<_, Vec<_>> = BTreeMap::new();
        let fields: Vec<Heading> = model.stored_fields().map(|(_, field)| field.heading.clone()).collect();
        for job in jobs.iter().filter(|job| shown.contains(&index) && computed.has(&job.entity)) {
            match job.old_built() {
                Some(built) => {
                    alike.entry(std::sync::Arc::as_ptr(&built.layout)).or_default().push((&job.entity, built))
                }
                None => {
                    let frame = &Frame::concat(computed.runs([&job.entity]));
                    let new = Side { frame, key: &model.key, fields: &fields };
                    outcomes.insert(
                        (index, job.entity.clone()),
                        Ok((0..frame.rows.len()).map(new.whole_rows(Change::Added)).collect()),
                    );
                }
            }
        }
        for cells in alike.values() {
            let stored = cells[0].1.layout.fields.iter().filter(|field| model.field(&field.name).is_some());
            let columns: Vec<Heading> = stored.map(|field| Heading::new(&field.name, field.ty)).collect();
            let pairing = Pairing::new(warehouse.head.store(), model, cells, &computed, &columns, true)?;
            let old = Side { frame: &pairing.old, key: &key_headings(cells[0].1), fields: &fields };
            let diffs =
                row_diffs(&old, &Side { frame: &pairing.new, key: &model.key, fields: &fields }, &pairing.matches);
            outcomes.extend(cells.iter().zip(diffs).map(|(&(entity, _), rows)| ((index, entity.clone()), Ok(rows))));
        }
        computer.in_flight[index] = computed;
    }
    Ok(outcomes)
}
