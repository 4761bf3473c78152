//! Cuts planned jobs into units that fit the memory budget, and chooses how many run at once.

use std::collections::BTreeMap;
use std::sync::Arc;

use ruleoff_schema::{Date, DateRange, Type};
use serde::Serialize;
use utoipa::ToSchema;

use super::BuildOptions;
use super::plan::{Action, Job};
use crate::frame::Entity;
use crate::model::{CompiledModel, Mart};
use crate::references::windows;

const DEFAULT_MEMORY_BYTES: u64 = 800 << 20;
/// A unit's rows share a file and its dictionaries, so larger is smaller on disk. Past this the gain is slight.
const MOST_UNIT_ROWS: usize = 1 << 20;
/// Smaller units cost more in files and syncs than another core gains.
const LEAST_UNIT_ROWS: usize = 1 << 14;
/// In a build of no more dates than this, each has a commit of its own.
const MOST_LONE_DATES: usize = 32;
const MOST_JOINED_DATES: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Order {
    /// One date at a time, its entities shared among the cores.
    Sequential,
    /// Several dates at a time. They still commit in order.
    Concurrent,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Estimate {
    pub cells: usize,
    /// Base rows to be read.
    pub rows: usize,
    pub dates: usize,
    pub date_range: Option<DateRange>,
    /// For the rows in flight. Reference tables come on top.
    pub memory_bytes: u64,
    pub order: Order,
    pub jobs: usize,
    pub cells_by_model: BTreeMap<String, usize>,
}

/// Some entities of one date, for all models. It runs on one thread, and gives the files and cells that it wrote.
pub(crate) struct Unit {
    pub date: Date,
    /// The dates that share its reference rows.
    pub window: DateRange,
    /// By model.
    pub jobs: Vec<Vec<Job>>,
    pub rows: usize,
    /// Whether the units so far commit after it.
    pub ends_commit: bool,
    /// Whether it is all of its date, and the next unit, which is too, follows it on the same thread.
    pub runs_on: bool,
}

pub(crate) struct Schedule {
    /// A wave finishes before the next begins.
    pub waves: Vec<Vec<Unit>>,
    pub in_flight: usize,
    pub estimate: Estimate,
}

/// Each entity's base rows over all tables. A job that only waits on another model reads none.
fn rows_by_entity(mart: &Mart, jobs: &[Vec<Job>]) -> Vec<(Entity, usize)> {
    let mut sizes: Vec<(&Entity, &str, usize)> = Vec::new();
    let is_alike = |ours: &[Job], theirs: &[Job]| {
        ours.len() == theirs.len() && ours.iter().zip(theirs).all(|(a, b)| Arc::ptr_eq(&a.entity, &b.entity))
    };
    let adds_any =
        |&(model, own): &(&CompiledModel, &Vec<Job>)| model.parent.is_none_or(|parent| !is_alike(own, &jobs[parent]));
    for (model, jobs) in mart.models.iter().zip(jobs).filter(adds_any) {
        sizes.extend(
            jobs.iter()
                .map(|job| (&job.entity, &*model.base, job.base_rows.as_ref().map_or(0, |rows| rows.row_count()))),
        );
    }
    sizes.sort_by_key(|&(entity, table, _)| (entity, table));
    let largest = |of_table: &[(&Entity, &str, usize)]| of_table.iter().map(|&(.., size)| size).max().unwrap_or(0);
    sizes
        .chunk_by(|a, b| a.0 == b.0)
        .map(|own| (own[0].0.clone(), own.chunk_by(|a, b| a.1 == b.1).map(largest).sum()))
        .collect()
}

/// A base row's columns, the detail rows made of it, and their encoded file.
fn bytes_per_row(mart: &Mart, days: &[(Date, Vec<Vec<Job>>)]) -> u64 {
    let width = |ty: Type| match ty {
        Type::Text => 4,
        Type::Vector | Type::Labels => 80,
        _ => 8,
    };
    let model_bytes = |(index, model): (usize, &CompiledModel)| {
        let mut jobs = days.iter().flat_map(|(_, jobs)| &jobs[index]).peekable();
        if jobs.peek().is_none() || model.is_grouped() && model.parent.is_some() {
            return 0;
        }
        // Stored rows are read beside the new ones, to see what changed.
        let copies = if jobs.any(|job| {
            job.old_built().is_some() && !job.was_fresh || job.was_fresh && matches!(job.action, Action::Build(_))
        }) {
            4
        } else {
            2
        };
        copies * model.columns().iter().map(|heading| width(heading.ty)).sum::<u64>()
    };
    48 + mart.models.iter().enumerate().map(model_bytes).sum::<u64>()
}

impl Estimate {
    /// With that of a later stage.
    pub(super) fn and(mut self, later: Estimate) -> Estimate {
        later
            .cells_by_model
            .into_iter()
            .for_each(|(model, cells)| *self.cells_by_model.entry(model).or_default() += cells);
        let date_range = self.date_range.into_iter().chain(later.date_range).reduce(DateRange::hull);
        let (dates, memory_bytes) = (self.dates.max(later.dates), self.memory_bytes.max(later.memory_bytes));
        Estimate {
            cells: self.cells + later.cells,
            rows: self.rows + later.rows,
            dates,
            date_range,
            memory_bytes,
            ..self
        }
    }
}

impl Schedule {
    pub fn new(mart: &Mart, mut days: Vec<(Date, Vec<Vec<Job>>)>, options: &BuildOptions, jobs: usize) -> Schedule {
        days.retain(|(_, jobs)| jobs.iter().any(|jobs| !jobs.is_empty()));
        let sizes: Vec<_> = days.iter().map(|(_, jobs)| rows_by_entity(mart, jobs)).collect();
        let day_rows: Vec<usize> = sizes.iter().map(|sizes| sizes.iter().map(|(_, size)| size).sum()).collect();
        let (memory, row_bytes) = (options.memory_bytes.unwrap_or(DEFAULT_MEMORY_BYTES), bytes_per_row(mart, &days));
        let rows_in_memory = (memory / row_bytes) as usize;
        let jobs = jobs.min(rows_in_memory / LEAST_UNIT_ROWS).max(1);
        // Where one date fills the budget, its own entities keep every core busy.
        let fits = day_rows.iter().all(|&rows| rows < rows_in_memory);
        let order = options.order.unwrap_or(if days.len() > 1 && jobs > 1 && fits {
            Order::Concurrent
        } else {
            Order::Sequential
        });
        let most_rows = (rows_in_memory / jobs).clamp(1, MOST_UNIT_ROWS);
        let shares = if order == Order::Sequential { jobs } else { jobs.div_ceil(days.len().max(1)) };

        let dates: Vec<Date> = days.iter().map(|&(date, _)| date).collect();
        let window_of = windows(&dates)
            .into_iter()
            .flat_map(|dates| dates.iter().map(|_| DateRange { first: dates[0], last: dates[dates.len() - 1] }));
        let changes = |job: &&Job| !(job.was_fresh && matches!(job.action, Action::Refresh(_)));
        let cells = |model: usize| days.iter().flat_map(|(_, jobs)| &jobs[model]).filter(changes).count();
        let cells_by_model: BTreeMap<_, _> =
            mart.models.iter().enumerate().map(|(index, model)| (model.name.clone(), cells(index))).collect();
        let mut waves: Vec<Vec<Unit>> = Vec::new();
        for ((((date, jobs), sizes), &rows), window) in days.into_iter().zip(sizes).zip(&day_rows).zip(window_of) {
            let count = rows.div_ceil(most_rows).max(shares.min(rows / LEAST_UNIT_ROWS)).max(1);
            let units = cut(date, window, jobs, sizes, rows.div_ceil(count));
            match waves.last_mut().filter(|_| order == Order::Concurrent) {
                Some(wave) => wave.extend(units),
                None => waves.push(units),
            }
        }

        waves.iter_mut().for_each(|wave| join_dates(wave, jobs));
        let largest = waves.iter().flatten().map(|unit| unit.rows).max().unwrap_or(0);
        let at_once = waves.iter().map(Vec::len).max().unwrap_or(0).min(jobs);
        let estimate = Estimate {
            cells: cells_by_model.values().sum(),
            rows: day_rows.iter().sum(),
            dates: dates.len(),
            date_range: DateRange::spanning(dates.iter().copied()),
            memory_bytes: (largest * at_once) as u64 * row_bytes,
            order,
            jobs,
            cells_by_model,
        };
        // A finished unit holds no rows, so several may wait for their files to be synced.
        Schedule { waves, in_flight: 2 * jobs + 2, estimate }
    }
}

/// In a long build, lets dates commit several at a time, since a small one takes less to compute than to commit.
fn join_dates(units: &mut [Unit], jobs: usize) {
    let dates = units.iter().filter(|unit| unit.ends_commit).count();
    if dates <= MOST_LONE_DATES {
        return;
    }
    let is_whole: Vec<bool> =
        (0..units.len()).map(|at| units[at].ends_commit && (at == 0 || units[at - 1].ends_commit)).collect();
    let (most, mut joined) = (dates.div_ceil((MOST_LONE_DATES / 2).max(2 * jobs)).min(MOST_JOINED_DATES), 0);
    for (unit, are_whole) in units.iter_mut().zip(is_whole.windows(2)) {
        unit.runs_on = are_whole == [true, true] && joined + 1 < most;
        unit.ends_commit &= !unit.runs_on;
        joined = if unit.runs_on { joined + 1 } else { 0 };
    }
}

/// Cuts a date between entities, into units of about `target` rows.
fn cut(
    date: Date,
    window: DateRange,
    mut jobs: Vec<Vec<Job>>,
    sizes: Vec<(Entity, usize)>,
    target: usize,
) -> Vec<Unit> {
    let (mut units, mut rows, mut left) = (Vec::new(), 0, sizes.len());
    for (entity, size) in sizes {
        (rows, left) = (rows + size, left - 1);
        if left == 0 || rows >= target.max(1) {
            let through = jobs.iter_mut().map(|jobs| {
                let later = jobs.split_off(jobs.partition_point(|job| job.entity <= entity));
                let mut ours = std::mem::replace(jobs, later);
                ours.shrink_to_fit();
                ours
            });
            units.push(Unit {
                date,
                window,
                jobs: through.collect(),
                rows: std::mem::take(&mut rows),
                ends_commit: left == 0,
                runs_on: false,
            });
        }
    }
    units
}
