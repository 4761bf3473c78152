//! Puts the tests of staleness to the cells of one date.

use std::cmp::Ordering;
use std::collections::BTreeSet;
use std::sync::Arc;

use hashbrown::HashMap;
use ruleoff_schema::{CommitId, Date, DateRange};
use ruleoff_store::{Built, Cell, CellDay, CellLayout, Review};

use super::cause::{Cause, Reason};
use super::{Assessed, Day, Records, State, Survey, definitions};
use crate::error::Result;
use crate::frame::Entity;
use crate::input::ModelInput;
use crate::model::{CompiledModel, Parts, leading};
use crate::selection::Selection;
use crate::warehouse::{BaseRows, CellInput, MEMBERS};

/// A built cell whose inputs are to be compared with what it read.
pub(super) struct Subject<'a> {
    /// Its place in the model's cells of the day.
    pub index: usize,
    pub entity: &'a Entity,
    pub built: &'a Built,
    pub base_rows: &'a BaseRows,
    pub parent: Option<&'a Built>,
    /// Changes through this commit are known not to matter.
    pub since: CommitId,
    pub causes: Vec<Arc<Cause>>,
}

/// One model on one date.
pub(super) struct Examination<'a> {
    pub survey: &'a Survey<'a>,
    pub model: &'a CompiledModel,
    /// The model's place in the mart.
    pub index: usize,
    pub date: Date,
    pub window: DateRange,
    /// Whether any data had to be read.
    pub took_work: bool,
}

impl Survey<'_> {
    #[tracing::instrument(level = "trace", skip_all, fields(date = %records.date))]
    pub(super) fn examine(&self, mut records: Records, models: &BTreeSet<usize>, selection: &Selection) -> Result<Day> {
        let mart = self.warehouse.mart;
        let mut day = Day { date: records.date, cells: vec![Vec::new(); mart.models.len()], reviews: Vec::new() };
        for &index in models {
            let model = &mart.models[index];
            let inputs: Vec<(Entity, CellInput)> = match model.parent {
                Some(parent) => {
                    let above =
                        day.cells[parent].iter().filter_map(|cell| Some((cell.entity.clone(), cell.input.clone()?)));
                    self.warehouse.for_audience(model, day.date, above.collect())?
                }
                None => ModelInput::new(&self.warehouse, model, day.date).inputs()?.into_iter().collect(),
            };
            let stored = records.cells.remove(&index).unwrap_or_default();
            let mut owed = Vec::new();
            for entity in self.owed(model, &day, &inputs, &stored)? {
                owed.extend(self.warehouse.is_for(model, &entity, day.date)?.then_some(entity));
            }
            let has_owed = !owed.is_empty();
            let mut inputs: Vec<_> = inputs
                .into_iter()
                .map(|(entity, input)| (entity, Some(input)))
                .chain(owed.into_iter().map(|entity| (entity, None)))
                .collect();
            if has_owed {
                inputs.sort_by(|a, b| a.0.cmp(&b.0));
            }
            let stored = stored.cells()?;
            let mut cells = self.pair_up(inputs, stored, day.date, &|entity| selection.has_cell(model, entity));
            let mut examination =
                Examination { survey: self, model, index, date: day.date, window: records.window, took_work: false };
            let review = records.reviews.get(&index).filter(|review| review.definition == model.definition);
            examination.assess(&mut cells, &day, review)?;
            if examination.took_work && selection.entities.is_empty() {
                let except =
                    cells.iter().filter(|cell| cell.state != State::Fresh).map(|cell| cell.entity.clone()).collect();
                day.reviews
                    .push((index, Review { through: self.head().commit(), definition: model.definition, except }));
            }
            // A look that took work leaves a review, which a later look must still get to save.
            if !examination.took_work
                && selection.entities.is_empty()
                && cells.iter().all(|cell| cell.state == State::Fresh)
            {
                self.fresh.add(index, day.date, super::settled::tally(model, &cells));
            }
            day.cells[index] = cells;
        }
        Ok(day)
    }

    /// The stored cells of a date that is known to be settled.
    pub(super) fn list(&self, records: Records, selection: &Selection) -> Result<Day> {
        let models = &self.warehouse.mart.models;
        let mut day = Day { date: records.date, cells: vec![Vec::new(); models.len()], reviews: Vec::new() };
        for (index, stored) in records.cells {
            let is_selected = |entity: &str| selection.has_cell(&models[index], entity);
            day.cells[index] = self.pair_up(Vec::new(), stored.cells()?, day.date, &is_selected);
        }
        Ok(day)
    }

    /// For a model that is newer than a date's closing: the entities whose rows were reported then, and have gone since.
    fn owed(
        &self,
        model: &CompiledModel,
        day: &Day,
        inputs: &[(Entity, CellInput)],
        stored: &CellDay,
    ) -> Result<BTreeSet<Entity>> {
        if !self.closings.any_without(&model.stored_as, day.date) {
            return Ok(BTreeSet::new());
        }
        // A cell that was restated away is owed no longer.
        let ever_stored = stored.last_commits()?;
        let is_new = |entity: &str| {
            self.closings
                .covering(entity, day.date)
                .is_some_and(|closing| !closing.models.contains_key(&model.stored_as))
        };
        let lacks_rows = |entity: &Entity| {
            is_new(entity)
                && !ever_stored.contains_key(entity)
                && inputs.binary_search_by(|(other, _)| other.cmp(entity)).is_err()
        };
        if let Some(parent) = model.parent {
            let reported = day.cells[parent].iter().filter(|cell| cell.built().is_some() || cell.is_owed());
            return Ok(reported.map(|cell| cell.entity.clone()).filter(lacks_rows).collect());
        }
        let mut owed = BTreeSet::new();
        if model.table_relation().is_none() {
            return Ok(owed);
        }
        let mut reported = self.former_cells(day.date)?;
        for other in self.warehouse.mart.models.iter().filter(|other| other.from == model.from) {
            reported.push(self.head().cell_day(&other.stored_as, day.date)?.built()?);
        }
        for (entity, built) in reported.into_iter().flatten().filter(|(entity, _)| lacks_rows(entity)) {
            let Some(read) =
                leading(built.layout.reads().map(|read| &**read)).filter(|read| read.relation == model.from)
            else {
                continue;
            };
            if ModelInput::new(&self.warehouse.earlier(read.at), model, day.date).inputs()?.contains_key(&entity) {
                owed.insert(entity);
            }
        }
        Ok(owed)
    }

    /// One entry for each entity that has base rows or a cell. Both lists are in order of entity.
    fn pair_up(
        &self,
        inputs: Vec<(Entity, Option<CellInput>)>,
        stored: Vec<(Entity, Cell)>,
        date: Date,
        is_selected: &dyn Fn(&str) -> bool,
    ) -> Vec<Assessed> {
        let mut cells = Vec::with_capacity(inputs.len());
        let (mut inputs, mut stored) = (inputs.into_iter().peekable(), stored.into_iter().peekable());
        loop {
            let order = match (inputs.peek(), stored.peek()) {
                (Some(input), Some(cell)) => input.0.cmp(&cell.0),
                (input, _) => input.map_or(Ordering::Greater, |_| Ordering::Less),
            };
            let (entity, input, cell) = match (inputs.next_if(|_| order.is_le()), stored.next_if(|_| order.is_ge())) {
                (Some((entity, input)), cell) => (entity, Some(input), cell.map(|(_, cell)| cell)),
                (None, Some((entity, cell))) => (entity, None, Some(cell)),
                (None, None) => break,
            };
            let is_there =
                input.is_some() || cell.as_ref().is_some_and(|cell| cell.built.is_some() || cell.failure.is_some());
            if is_there && is_selected(&entity) {
                let closed = self.closings.covering(&entity, date).is_some();
                cells.push(Assessed {
                    entity,
                    state: State::Fresh,
                    closed,
                    waived: false,
                    cell,
                    causes: Vec::new(),
                    input: input.flatten(),
                });
            }
        }
        cells
    }
}

impl Examination<'_> {
    pub fn input(&self) -> ModelInput<'_> {
        ModelInput::new(&self.survey.warehouse, self.model, self.date)
    }

    fn assess(&mut self, cells: &mut [Assessed], day: &Day, review: Option<&Review>) -> Result<()> {
        let (model, mart) = (self.model, self.survey.warehouse.mart);
        let reviewed = |cell: &Assessed| {
            let covers = |review: &&Review| {
                cell.cell.as_ref().is_some_and(|record| record.commit <= review.through)
                    && review.except.binary_search(&cell.entity).is_err()
            };
            Some(review.filter(covers).map_or(CommitId::NONE, |review| review.through))
        };
        let mut found = self.changed_inputs(cells, day, reviewed)?.into_iter().peekable();
        let mut doubtful_days = Default::default();
        let mut edits: HashMap<*const CellLayout, Vec<Arc<Cause>>> = HashMap::new();
        let (resupplied, upgrade) = (self.resupplied(cells)?, self.survey.head().upgrade().unwrap_or_default());
        for (index, cell) in cells.iter_mut().enumerate() {
            let changed = found.next_if(|(at, _)| *at == index).map(|(_, causes)| causes);
            let doubt = if model.parent.is_none() { self.doubt_inputs(cell, &mut doubtful_days)? } else { None };
            let of_rows = |reason, commit: Option<CommitId>| match resupplied.contains(&cell.entity) {
                true => Cause::of_upgrade(Parts::rows(), reason, upgrade),
                false => Cause::new(Parts::rows(), reason, commit),
            };
            let mut causes = Vec::new();
            match (&cell.input, cell.built()) {
                (Some(CellInput::Awaited(Some(which))), _) => {
                    causes.push(of_rows(Reason::Unusable(which.clone()), None))
                }
                (None, _) | (Some(CellInput::Awaited(_)), Some(_)) => {
                    causes.push(Cause::new(Parts::rows(), Reason::RowsGone, []))
                }
                (Some(CellInput::Awaited(_)), None) => {
                    causes.push(Cause::new(Parts::rows(), Reason::NoBatch { table: model.base.clone() }, []))
                }
                (Some(CellInput::Unusable(fault)), _) => causes.push(of_rows(Reason::Unusable(fault.clone()), None)),
                (Some(CellInput::Rows(_)), None) => {}
                (Some(CellInput::Rows(base_rows)), Some(built)) => {
                    let edited = edits
                        .entry(Arc::as_ptr(&built.layout))
                        .or_insert_with(|| definitions::edits(mart, model, &built.layout));
                    causes.extend(edited.iter().cloned());
                    if model.parent.is_none() && base_rows.source != built.source {
                        let reason = Reason::OtherSource { new: base_rows.source.clone(), old: built.source.clone() };
                        // A composite's source changes with the project's rules, and so in no commit.
                        causes.push(
                            match [&base_rows.source, &built.source].iter().all(|source| source.starts_with(MEMBERS)) {
                                true => Cause::new(Parts::rows(), reason, []),
                                false => of_rows(reason, Some(base_rows.changed)),
                            },
                        );
                    }
                    causes.extend(changed.into_iter().flatten().chain(doubt));
                    causes.extend(model.parent.and_then(|parent| {
                        definitions::upstream(model, &mart.models[parent], day.cell_near(parent, index, &cell.entity)?)
                    }));
                }
            }
            cell.state = match cell.cell.as_ref().filter(|cell| cell.failure.is_some() || cell.built.is_some()) {
                None => State::Missing,
                Some(record) if record.failure.is_some() && !cell.has_no_rows() => State::Failed,
                Some(_) if causes.is_empty() => State::Fresh,
                Some(_) => State::Stale,
            };
            cell.causes = causes;
        }
        self.apply_waivers(cells, day)
    }

    /// For the built cells to which `since` gives a commit: their places, and how their inputs have changed after it.
    pub(super) fn changed_inputs(
        &mut self,
        cells: &[Assessed],
        day: &Day,
        since: impl Fn(&Assessed) -> Option<CommitId>,
    ) -> Result<Vec<(usize, Vec<Arc<Cause>>)>> {
        let model = self.model;
        let subjects = cells.iter().enumerate().filter_map(|(index, cell)| {
            let (built, base_rows) = (cell.built()?, cell.input.as_ref()?.base_rows()?);
            let parent = model.parent.and_then(|parent| day.cell_near(parent, index, &cell.entity)?.built());
            Some(Subject {
                index,
                entity: &cell.entity,
                built,
                base_rows,
                parent,
                since: since(cell)?,
                causes: Vec::new(),
            })
        });
        let mut subjects: Vec<Subject> =
            subjects.filter(|subject| subject.built.layout.rows.definition == model.rows_definition).collect();
        if model.parent.is_none() {
            self.compare_base_rows(&mut subjects)?;
        }
        let mut known: HashMap<_, Vec<Arc<Cause>>> = HashMap::new();
        for subject in &mut subjects {
            if let Some(parent) = subject.parent {
                let (ours, theirs) = (&subject.built.layout, &parent.layout);
                let causes = known.entry((Arc::as_ptr(ours), Arc::as_ptr(theirs), subject.since));
                subject.causes.extend(
                    causes
                        .or_insert_with(|| definitions::parent_changes(model, ours, theirs, subject.since))
                        .iter()
                        .cloned(),
                );
            }
        }
        self.probe_references(&mut subjects)?;
        Ok(subjects
            .into_iter()
            .filter(|subject| !subject.causes.is_empty())
            .map(|subject| (subject.index, subject.causes))
            .collect())
    }
}
