//! Runs one unit: model by model, it turns jobs into tasks, computes them, and settles the results against what is stored.

use std::collections::BTreeMap;
use std::sync::Arc;

use hashbrown::HashMap;
use ruleoff_schema::CommitId;
use ruleoff_store::{Built, Cell, EntityCells, Written};

use super::Periods;
use super::compute::{Computer, Task};
use super::files::NewFiles;
use super::plan::{Action, Job};
use super::report::{BuildReport, CellFailure};
use super::schedule::Unit;
use super::settle::{Settled, Settler};
use crate::by_entity::ByEntity;
use crate::error::Result;
use crate::evaluate::ROWS_DIFFER;
use crate::model::Parts;
use crate::read_set::ReadSet;
use crate::stale::parent_changes;
use crate::warehouse::Warehouse;

pub(super) struct Done {
    pub files: Vec<Written>,
    /// By model, the records to commit.
    pub cells: Vec<EntityCells>,
    pub report: BuildReport,
}

struct Run<'a> {
    warehouse: &'a Warehouse<'a>,
    unit: &'a Unit,
    /// By model that others are built from, how each cell that was worked on came out.
    outcomes: Vec<ByEntity<std::result::Result<Arc<Built>, Arc<str>>>>,
    done: Done,
}

/// Runs units one after another. They commit together, and so may share files.
pub(super) fn run_all(warehouse: &Warehouse, units: &[Unit], periods: &Periods) -> Result<Vec<Done>> {
    let (mut files, mut all) = (NewFiles::new(warehouse.head.store(), units.len() > 1), Vec::<Done>::new());
    for unit in units {
        all.push(run(warehouse, unit, periods, &mut files)?);
        let is_last = all.len() == units.len();
        files.flush(is_last, all.iter_mut().flat_map(|done| &mut done.cells).flatten().map(|(_, cell)| cell))?;
    }
    all.last_mut().into_iter().for_each(|last| last.files = std::mem::take(&mut files.written));
    Ok(all)
}

#[tracing::instrument(level = "debug", name = "unit", skip_all, fields(date = %unit.date, rows = unit.rows))]
fn run(warehouse: &Warehouse, unit: &Unit, periods: &Periods, files: &mut NewFiles) -> Result<Done> {
    let done =
        Done { files: Vec::new(), cells: vec![Vec::new(); unit.jobs.len()], report: BuildReport::new(warehouse.mart) };
    let mut run = Run { warehouse, unit, outcomes: unit.jobs.iter().map(|_| ByEntity::default()).collect(), done };
    let mut computer = Computer::new(warehouse, unit, periods);
    for model in 0..unit.jobs.len() {
        let mut tasks = run.tasks(model);
        while let Some(task) = tasks.pop() {
            let computed = computer.compute(model, &task)?;
            let compiled = &warehouse.mart.models[model];
            for (lookup, &rows) in compiled.lookups.iter().zip(&computed.misses) {
                run.done.report.models[model].add_misses(&lookup.name, rows);
            }
            let failures: HashMap<_, _> = computed.failures.into_iter().collect();
            let mut retries = Tasks::default();
            for (job, parent) in &task.cells {
                let Some(failure) = failures.get(&job.entity) else { continue };
                match &job.action {
                    Action::Fill(_, attempts) if failure.0 == ROWS_DIFFER => {
                        match attempts.iter().skip_while(|tried| !Arc::ptr_eq(tried, &task.read_set)).nth(1) {
                            Some(next) => retries.add(&task.parts, next, job, parent.clone()),
                            None => run.fail(
                                model,
                                job,
                                format!("{failure}, and --fields never adds, drops or regroups rows; after an edit to `where` or `group_by`, it takes a plain `build` or, if closed, `restate`").into(),
                            ),
                        }
                    }
                    _ => run.fail(model, job, failure.0.as_str().into()),
                }
            }
            tasks.extend(retries.0);
            let settler = Settler { warehouse, model: compiled, date: unit.date, task: &task };
            for (job, settled) in settler.settle(&computed.pool, files)? {
                run.keep(model, job, settled);
            }
            if task.parts.rows && compiled.is_parent {
                computer.in_flight[model].absorb(computed.pool);
            }
        }
        run.done.cells[model].sort_by(|a, b| a.0.cmp(&b.0));
    }
    Ok(run.done)
}

#[derive(Default)]
struct Tasks<'a>(Vec<Task<'a>>);

impl<'a> Tasks<'a> {
    fn add(&mut self, parts: &Parts, read_set: &Arc<ReadSet>, job: &'a Job, parent: Option<Arc<Built>>) {
        match self.0.iter_mut().find(|task| {
            (task.parts.rows && parts.rows || task.parts == *parts)
                && (Arc::ptr_eq(&task.read_set, read_set)
                    || task.read_set == *read_set && !matches!(job.action, Action::Fill(..)))
        }) {
            Some(task) => task.cells.push((job, parent)),
            None => self.0.push(Task { parts: parts.clone(), read_set: read_set.clone(), cells: vec![(job, parent)] }),
        }
    }
}

impl<'a> Run<'a> {
    /// Deals with the jobs that need no computing, and gathers the others.
    fn tasks(&mut self, index: usize) -> Vec<Task<'a>> {
        let model = &self.warehouse.mart.models[index];
        let (whole, at_head, mut tasks) = (model.all_parts(), Arc::default(), Tasks::default());
        let mut followed: BTreeMap<_, Parts> = BTreeMap::new();
        for job in &self.unit.jobs[index] {
            let parent = match (&job.action, model.parent.and_then(|parent| self.outcomes[parent].get(&job.entity))) {
                (Action::Remove | Action::Fail(_), _) => None,
                (_, Some(Err(failure))) => {
                    self.fail(index, job, format!("it is built from {}, which failed: {failure}", model.from).into());
                    continue;
                }
                (_, Some(Ok(built))) => Some(built.clone()),
                (_, None) => job.parent.clone(),
            };
            match &job.action {
                Action::Remove => {
                    self.done.report.models[index].removed += 1;
                    self.done.cells[index]
                        .push((job.entity.clone(), Cell { causes: job.causes.clone(), ..Cell::default() }));
                }
                Action::Fail(reason) => self.fail(index, job, reason.clone()),
                Action::Build(read_set) => tasks.add(&whole, read_set, job, parent),
                Action::Fill(fields, attempts) => {
                    tasks.add(&Parts::of_fields(fields.iter().copied()), &attempts[0], job, parent)
                }
                Action::Refresh(stale) => {
                    let mut stale = stale.clone();
                    if let Some((ours, theirs)) = job.old_built().zip(parent.as_ref()) {
                        stale.add(
                            followed.entry((Arc::as_ptr(&ours.layout), Arc::as_ptr(&theirs.layout))).or_insert_with(
                                || {
                                    let mut parts = Parts::default();
                                    parent_changes(model, &ours.layout, &theirs.layout, CommitId::NONE)
                                        .iter()
                                        .for_each(|cause| parts.add(&cause.parts));
                                    parts
                                },
                            ),
                        );
                    }
                    match stale {
                        stale if stale.is_empty() => self.done.report.models[index].fresh += 1,
                        // Whether a row's waiver still holds is told from all of the row.
                        stale => tasks.add(
                            if stale.rows || job.has_waived_rows() { &whole } else { &stale },
                            &at_head,
                            job,
                            parent,
                        ),
                    }
                }
            }
        }
        tasks.0
    }

    /// A failed cell keeps its old rows.
    fn fail(&mut self, model: usize, job: &Job, reason: Arc<str>) {
        let (name, date) = (&self.warehouse.mart.models[model].name, self.unit.date);
        let parent = self.warehouse.mart.models[model].parent;
        let is_knock_on = parent.is_some_and(|parent| matches!(self.outcomes[parent].get(&job.entity), Some(Err(_))));
        self.done.report.models[model].failed += 1;
        self.done.report.failures.push(CellFailure {
            model: name.clone(),
            entity_id: job.entity.to_string(),
            effective_date: date,
            reason: reason.to_string(),
            is_knock_on,
        });
        let old = job.old.clone().unwrap_or_default();
        if job.records_failure && old.failure.as_ref() != Some(&reason) {
            self.done.cells[model]
                .push((job.entity.clone(), Cell { failure: Some(reason.clone()), causes: Vec::new(), ..old }));
        }
        self.outcomes[model].add(job.entity.clone(), Err(reason));
    }

    fn keep(&mut self, model: usize, job: &Job, Settled { built, has_changed }: Settled) {
        let report = &mut self.done.report.models[model];
        if has_changed {
            report.built += 1;
            report.rows += built.row_count();
        } else {
            report.unchanged += 1;
        }
        for failed in built.failed_checks.iter().filter(|failed| !failed.is_waived()) {
            let checks = &self.warehouse.mart.models[model].checks;
            if let Some(check) = checks.iter().find(|check| check.field == failed.field) {
                report.add_failing(&check.name, check.blocks_close, failed.open_rows());
            }
        }
        if self.warehouse.mart.models[model].is_parent {
            self.outcomes[model].add(job.entity.clone(), Ok(built.clone()));
        }
        // A fresh cell that came out the same needs no new record, unless the cell above it has one that it must follow.
        if has_changed || !job.was_fresh || matches!(job.action, Action::Refresh(_)) {
            let waiver = job.old.as_ref().and_then(|old| old.waiver.clone()).filter(|_| job.is_protected);
            self.done.cells[model].push((
                job.entity.clone(),
                Cell { built: Some(built), waiver, causes: job.causes.clone(), ..Cell::default() },
            ));
        }
    }
}
