//! Decides what is to be done to each cell.

use std::collections::BTreeSet;
use std::sync::Arc;

use ruleoff_schema::{CommitId, ProjectError, suggestion};
use ruleoff_store::RestatedFor;
use ruleoff_store::{Built, Cell, Tally};

use super::BuildOptions;
use super::back_fill::BackFill;
use super::report::BuildReport;
use crate::error::Result;
use crate::frame::Entity;
use crate::model::{CHECK, CompiledModel, Parts};
use crate::model::{Mart, Needs};
use crate::read_set::ReadSet;
use crate::selection::Selection;
use crate::stale::{Assessed, Day, State, Survey};
use crate::warehouse::{BaseRows, CellInput};

#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub(crate) enum Purpose {
    Build {
        force: bool,
    },
    Fields(Vec<String>),
    Restate(Restating),
    /// Compute in full whatever a build or a restatement would touch, to show it.
    Diff,
}

#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub(crate) struct Restating {
    /// With a commit, just the cells that read what was restated after it.
    pub after: Option<CommitId>,
    pub waived: bool,
    /// With any, just those and what is built from them.
    pub fields: Vec<String>,
    pub records_failures: bool,
}

impl Restating {
    pub fn of(options: &BuildOptions) -> Restating {
        Restating {
            after: None,
            waived: options.waived,
            fields: options.fields.clone(),
            records_failures: options.only_stage.is_some(),
        }
    }
}

impl Purpose {
    pub fn of(options: &BuildOptions) -> Purpose {
        match options.restate {
            true => Purpose::Restate(Restating::of(options)),
            false if options.fields.is_empty() => Purpose::Build { force: options.force },
            false => Purpose::Fields(options.fields.clone()),
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Action {
    Remove,
    Fail(Arc<str>),
    /// All of the cell.
    Build(Arc<ReadSet>),
    /// These parts, and those that a rebuild of the model above makes stale. All others are fresh.
    Refresh(Parts),
    /// Just these fields, by the first read set under which the cell has the rows that are stored.
    Fill(BTreeSet<usize>, Vec<Arc<ReadSet>>),
}

#[derive(Clone, Debug)]
pub(crate) struct Job {
    pub entity: Entity,
    pub action: Action,
    pub old: Option<Cell>,
    pub was_fresh: bool,
    /// It is built, and today's data and definition would give it just the rows that it has.
    pub has_fresh_rows: bool,
    /// It is closed and built, and this is no restatement.
    pub is_protected: bool,
    /// Otherwise a failure is only reported, and the cell stays just as it is.
    pub records_failure: bool,
    /// For a restatement.
    pub causes: Vec<RestatedFor>,
    pub base_rows: Option<Arc<BaseRows>>,
    /// The cell that it is built from, as it stood before this build.
    pub parent: Option<Arc<Built>>,
}

impl Job {
    pub fn has_waived_rows(&self) -> bool {
        self.old_built().is_some_and(|built| built.failed_checks.iter().any(|failed| !failed.waived_rows.is_empty()))
    }

    pub fn old_built(&self) -> Option<&Built> {
        self.old.as_ref()?.built.as_deref()
    }
}

/// All that the jobs will compute, but for what follows from changes to the model's parent.
pub(super) fn parts_in<'j>(model: &CompiledModel, jobs: impl IntoIterator<Item = &'j Job>) -> Parts {
    let mut parts = Parts::default();
    for job in jobs {
        match &job.action {
            Action::Refresh(stale) if !stale.rows && !job.has_waived_rows() => parts.add(stale),
            Action::Fill(fields, _) => parts.fields.extend(fields),
            _ => return model.all_parts(),
        }
    }
    parts
}

/// By model, adds the parts that are computed from some, in the same cell or in one that is built from it.
fn add_what_follows(mart: &Mart, parts: &mut [Parts]) {
    for (index, model) in mart.models.iter().enumerate() {
        if let Some(parent) = model.parent {
            let (above, theirs) = (parts[parent].clone(), &mart.models[parent]);
            let reads = |needs: &Needs| {
                above.fields.iter().any(|&field| needs.inputs.contains(&theirs.fields[field].heading.name))
            };
            parts[index].rows = above.rows || reads(&model.rows_and_keys_needs());
            parts[index]
                .fields
                .extend(model.stored_fields().filter(|(_, field)| reads(&field.needs)).map(|(index, _)| index));
        }
        parts[index] = if parts[index].rows { model.all_parts() } else { model.with_dependents(parts[index].clone()) };
    }
}

pub(crate) struct Planner<'a> {
    survey: &'a Survey<'a>,
    purpose: Purpose,
    /// The models to look at; those of them to bring up to date; and those that only follow where these change.
    pub surveyed: BTreeSet<usize>,
    chosen: BTreeSet<usize>,
    followers: BTreeSet<usize>,
    /// By model, the fields that `--fields` names and, in a restatement, the parts that are built from those.
    fields: Vec<Parts>,
    at_head: Arc<ReadSet>,
    unseen_entities: BTreeSet<String>,
    left: BuildReport,
}

impl<'a> Planner<'a> {
    pub fn new(survey: &'a Survey<'a>, purpose: Purpose, selection: &Selection, stage: usize) -> Result<Planner<'a>> {
        let mart = survey.warehouse.mart;
        let named = selection.model_indexes(mart)?;
        let mut fields = vec![Parts::default(); mart.models.len()];
        let details = (0..mart.models.len()).filter(|&model| selection.with_details && mart.root(model).is_of_keys());
        let mut chosen = mart.with_ancestors(named.iter().copied().chain(details));
        if matches!(purpose, Purpose::Build { .. }) && !selection.with_details && selection.models.is_empty() {
            chosen.retain(|&model| !mart.models[model].is_for_whole_table);
        }
        if let Purpose::Fields(names) | Purpose::Restate(Restating { fields: names, .. }) = &purpose
            && !names.is_empty()
        {
            for name in names {
                let places: Vec<_> = named
                    .iter()
                    .filter_map(|&model| {
                        Some((
                            model,
                            mart.models[model].field(name).or(mart.models[model].field(&format!("{}{name}", CHECK)))?.0,
                        ))
                    })
                    .collect();
                if places.is_empty() {
                    let known: BTreeSet<&str> = named
                        .iter()
                        .flat_map(|&model| mart.models[model].stored_fields())
                        .map(|(_, field)| field.heading.name.as_str())
                        .filter(|name| !name.starts_with(CHECK))
                        .collect();
                    let is_key = named.iter().any(|&model| mart.models[model].key.iter().any(|key| key.name == *name));
                    let hint = if is_key {
                        "it is part of a key, and --fields never regroups rows".into()
                    } else {
                        suggestion(name, known)
                    };
                    return Err(ProjectError::new(format!("there is no field `{name}` to build")).hint(hint).into());
                }
                for (model, field) in places {
                    let compiled = &mart.models[model];
                    let twins = compiled.currencies.iter().filter(|_| compiled.money.contains(name));
                    let twins =
                        twins.filter_map(|currency| compiled.field(&format!("{name}_{}", currency.to_lowercase())));
                    fields[model].fields.extend(twins.map(|(twin, _)| twin).chain([field]));
                }
            }
            chosen.retain(|&model| !fields[model].is_empty());
            if matches!(purpose, Purpose::Restate(_)) {
                add_what_follows(mart, &mut fields);
            }
        }
        let mut followers = match purpose {
            Purpose::Restate(Restating { after: None, .. }) => &mart.with_descendants(&chosen) - &chosen,
            Purpose::Restate(_) => mart.with_descendants(&std::mem::take(&mut chosen)),
            _ => BTreeSet::new(),
        };
        [&mut chosen, &mut followers]
            .into_iter()
            .for_each(|models| models.retain(|&model| mart.models[model].stage == stage));
        let surveyed = mart.with_parents(&chosen | &followers);
        let (unseen_entities, left) =
            (selection.expected_entities().into_iter().filter(|_| stage == 0).collect(), BuildReport::new(mart));
        Ok(Planner {
            survey,
            purpose,
            surveyed,
            chosen,
            followers,
            fields,
            at_head: Arc::default(),
            unseen_entities,
            left,
        })
    }

    /// The jobs of a day, by model.
    pub fn plan(&mut self, day: &Day) -> Result<Vec<Vec<Job>>> {
        let mart = self.survey.warehouse.mart;
        let back_fill = BackFill::new(self.survey, day.date);
        let mut jobs: Vec<Vec<Job>> = vec![Vec::new(); mart.models.len()];
        for model in &self.chosen | &self.followers {
            let (parent, below) = (mart.models[model].parent, mart.with_descendants(&[model].into()));
            let is_shown = |entity: &str| {
                below.iter().any(|&model| day.cell(model, entity).is_some_and(|cell| cell.built().is_some()))
            };
            for (place, cell) in day.cells[model].iter().enumerate() {
                self.unseen_entities.remove(&*cell.entity);
                let parent_has_job = parent.is_some_and(|parent| {
                    let likely =
                        jobs[parent].get(jobs[model].len()).filter(|job| Arc::ptr_eq(&job.entity, &cell.entity));
                    likely.is_some() || jobs[parent].binary_search_by(|job| job.entity.cmp(&cell.entity)).is_ok()
                });
                let base_rows = cell.input.as_ref().and_then(CellInput::base_rows).filter(|_| parent.is_none());
                let follows = parent_has_job
                    || matches!(self.purpose, Purpose::Restate(Restating { after: Some(since), .. }) if base_rows.is_some_and(|base_rows| base_rows.changed > since));
                let above =
                    parent.and_then(|parent| day.cell_near(parent, place, &cell.entity)?.cell.as_ref()?.built.as_ref());
                let action = match &self.purpose {
                    _ if cell.is_awaited() => None,
                    Purpose::Fields(_) => self.fill(model, cell, &back_fill)?,
                    // A closed cell that waits for a restatement holds up the cells that would be built from it.
                    Purpose::Build { .. } if cell.closed && parent.is_some() && !parent_has_job && above.is_none() => {
                        None
                    }
                    Purpose::Build { .. } if cell.closed => back_fill.for_new_model(model, cell)?.map(Action::Build),
                    &Purpose::Build { force } => self.bring_up_to_date(cell, force, parent_has_job),
                    Purpose::Restate(_) if !cell.closed || self.followers.contains(&model) && !follows => None,
                    Purpose::Restate(Restating { waived: false, .. }) if cell.waived => None,
                    Purpose::Restate(Restating { after: None, fields, .. }) if !fields.is_empty() => {
                        self.restate_fields(model, cell, parent_has_job)
                    }
                    Purpose::Restate(_) => self.bring_up_to_date(cell, false, parent_has_job),
                    Purpose::Diff if cell.state == State::Fresh || !cell.closed && !is_shown(&cell.entity) => None,
                    Purpose::Diff => self.bring_up_to_date(cell, true, false),
                };
                let Some(action) = action else {
                    let left = &mut self.left.models[model];
                    match cell.state {
                        State::Fresh => left.fresh += 1,
                        _ if cell.waived => left.waived += 1,
                        _ if cell.is_awaited() => left.awaited += 1,
                        _ if cell.closed => left.closed_stale += 1,
                        _ => left.not_built += usize::from(matches!(self.purpose, Purpose::Fields(_))),
                    }
                    continue;
                };
                let restating = if let Purpose::Restate(restating) = &self.purpose { Some(restating) } else { None };
                let is_protected = cell.closed && cell.built().is_some() && restating.is_none();
                jobs[model].push(Job {
                    entity: cell.entity.clone(),
                    action,
                    old: cell.cell.clone(),
                    was_fresh: cell.state == State::Fresh,
                    has_fresh_rows: cell.built().is_some() && cell.causes.iter().all(|cause| !cause.parts.rows),
                    is_protected,
                    records_failure: restating.map_or(!is_protected, |restating| restating.records_failures),
                    causes: restating.map(|_| cell.restated_for(&mart.models[model])).unwrap_or_default(),
                    base_rows: cell.input.as_ref().and_then(CellInput::shared).cloned(),
                    parent: above.cloned(),
                });
            }
        }
        Ok(jobs)
    }

    fn bring_up_to_date(&self, cell: &Assessed, force: bool, parent_has_job: bool) -> Option<Action> {
        Some(match (&cell.input, cell.state) {
            (None | Some(CellInput::Awaited(_)), _) => Action::Remove,
            (Some(CellInput::Unusable(dispute)), _) => Action::Fail(dispute.clone()),
            (_, State::Missing | State::Failed) => Action::Build(self.at_head.clone()),
            _ if force => Action::Build(self.at_head.clone()),
            (_, State::Fresh) if !parent_has_job => return None,
            (_, State::Fresh | State::Stale) => Action::Refresh(cell.stale_parts(|cause| !cause.is_upstream())),
        })
    }

    /// The cell's other fields keep their values and their stamps, and so stay stale if they are.
    fn restate_fields(&self, model: usize, cell: &Assessed, parent_has_job: bool) -> Option<Action> {
        let (wanted, stale) = (&self.fields[model], cell.stale_parts(|cause| !cause.is_upstream()));
        let is_due = parent_has_job && !wanted.is_empty() || stale.rows || !stale.fields.is_disjoint(&wanted.fields);
        cell.built().filter(|_| is_due)?;
        Some(match &cell.input {
            Some(CellInput::Unusable(fault)) => Action::Fail(fault.clone()),
            None | Some(CellInput::Awaited(_)) => {
                Action::Fail("its base rows are gone, and --fields never drops rows".into())
            }
            Some(CellInput::Rows(_)) if wanted.rows && parent_has_job => Action::Build(self.at_head.clone()),
            Some(CellInput::Rows(_)) => Action::Fill(wanted.fields.clone(), vec![self.at_head.clone()]),
        })
    }

    fn fill(&self, model: usize, cell: &Assessed, back_fill: &BackFill) -> Result<Option<Action>> {
        let Some(built) = cell.built() else { return Ok(None) };
        let (compiled, mut fields) = (&self.survey.warehouse.mart.models[model], self.fields[model].fields.clone());
        if cell.closed {
            fields.retain(|&field| built.layout.field(&compiled.fields[field].heading.name).is_none());
            return Ok(if fields.is_empty() {
                None
            } else {
                Some(Action::Fill(fields, vec![back_fill.read_set(model, cell)?]))
            });
        }
        let base_rows = cell.input.as_ref().and_then(CellInput::base_rows);
        let at_head = base_rows.filter(|base_rows| base_rows.source == built.source).map(|_| self.at_head.clone());
        let then = (cell.state != State::Fresh && cell.stale_parts(|_| true).rows || at_head.is_none())
            .then(|| back_fill.of_rows(model, built))
            .transpose()?;
        Ok(Some(Action::Fill(fields, at_head.into_iter().chain(then).collect())))
    }

    /// Counts the cells of a date that needs nothing.
    pub fn pass_over(&mut self, tallies: &[Tally]) {
        for &model in self.chosen.iter().chain(&self.followers) {
            self.left.models[model].fresh += tallies[model].cells;
        }
    }

    /// Adds the cells that were left alone to `report`. Refuses an entity that the store has never heard of.
    pub fn finish(mut self, report: &mut BuildReport) -> Result<()> {
        report.add(std::mem::take(&mut self.left));
        self.survey.refuse_unknown(self.unseen_entities)
    }
}
