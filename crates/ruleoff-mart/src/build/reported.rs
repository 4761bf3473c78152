//! What the closed cells of a date read, so that a back-fill into them ties to what was reported.

use std::collections::BTreeMap;
use std::sync::Arc;

use hashbrown::HashMap;
use ruleoff_schema::{CommitId, Date};
use ruleoff_store::{Built, Makeup};

use crate::frame::Entity;
use crate::supply::Supply;
use crate::vintage::Vintage;
use crate::{Assessed, Result, Survey};

type Cells = BTreeMap<Entity, Arc<Built>>;

pub(super) struct Reported<'a> {
    survey: &'a Survey<'a>,
    date: Date,
    /// By model, read when first needed. Models that have since left the project count too.
    cells: HashMap<String, Arc<Cells>>,
    /// Cells that were built alike share a vintage, and are then computed together.
    vintages: HashMap<Likeness, Arc<Vintage>>,
}

/// A model, the makeups that a vintage is drawn from, a source, whether the base rows are pinned by
/// a cell, and the commit that pins them otherwise.
type Likeness = (usize, Vec<*const Makeup>, Option<Arc<str>>, bool, Option<CommitId>);

/// A model's `from`, and its cell for the entity in question.
type Sibling = (String, Option<Arc<Built>>);

impl<'a> Reported<'a> {
    pub fn new(survey: &'a Survey<'a>, date: Date) -> Reported<'a> {
        Reported { survey, date, cells: HashMap::new(), vintages: HashMap::new() }
    }

    /// The cell of every model that there is or was when the entity's date was closed, with `model`'s own first.
    fn siblings(&mut self, model: usize, entity: &str) -> Result<Vec<Sibling>> {
        let models = &self.survey.warehouse.mart.models;
        let closed = self.survey.closings.covering(entity, self.date).into_iter().flat_map(|closing| &closing.models);
        let mut all: Vec<(&String, &String)> =
            models.iter().map(|model| (&model.name, &model.from)).chain(closed).collect();
        all.sort_by_key(|&(name, _)| (*name != models[model].name, name));
        all.dedup_by_key(|(name, _)| *name);
        let mut siblings = Vec::new();
        for (name, from) in all {
            if !self.cells.contains_key(name) {
                self.cells.insert(name.clone(), self.survey.today().cell_day(name, self.date)?.built()?.into());
            }
            siblings.push((from.clone(), self.cells[name].get(entity).cloned()));
        }
        Ok(siblings)
    }

    /// The vintage by which a model that is newer than the closing gets its missing cell. `None` for any other cell.
    pub fn for_new_model(&mut self, model: usize, cell: &Assessed) -> Result<Option<Arc<Vintage>>> {
        let compiled = &self.survey.warehouse.mart.models[model];
        let Some(closing) = self.survey.closings.covering(&cell.entity, self.date) else { return Ok(None) };
        if cell.built().is_some()
            || cell.has_no_rows() && !cell.is_owed()
            || closing.models.contains_key(&compiled.name)
        {
            return Ok(None);
        }
        let root = self.survey.warehouse.mart.root(model);
        if !root.is_one_batch() {
            return if matches!(cell.supply, Some(Supply::Unusable(_))) {
                Ok(None)
            } else {
                self.vintage(model, cell).map(Some)
            };
        }
        // Where the table was reported on and this entity was not, its batch came late, and only a restatement adds it.
        let was_reported_on = closing.models.values().any(|from| *from == compiled.base);
        let is_reported =
            self.siblings(model, &cell.entity)?.iter().any(|(from, built)| *from == compiled.base && built.is_some());
        let is_unusable = matches!(cell.supply, Some(Supply::Unusable(_)));
        if !is_reported && (was_reported_on || is_unusable) {
            return Ok(None);
        }
        self.vintage(model, cell).map(Some)
    }

    /// Pins every column that a closed cell of the entity read, and leaves the rest to today.
    pub fn vintage(&mut self, model: usize, cell: &Assessed) -> Result<Arc<Vintage>> {
        let compiled = &self.survey.warehouse.mart.models[model];
        let siblings = self.siblings(model, &cell.entity)?;
        let built = || siblings.iter().filter_map(|(from, built)| Some((from, built.as_deref()?)));
        // Other models' cells tell what rows a cell had only if they are of the same batch.
        let is_alike = compiled.is_one_batch();
        let siblings_on_base =
            || built().filter(|&(from, _)| is_alike && *from == compiled.base).map(|(_, built)| built);
        let on_base = || siblings_on_base().chain(cell.built().filter(|_| !is_alike && compiled.parent.is_none()));
        let closed_at = self.survey.closings.covering(&cell.entity, self.date).map(|closing| closing.commit);
        let closed_at = closed_at
            .filter(|_| !is_alike && compiled.stage == 0 && compiled.parent.is_none() && cell.built().is_none());
        let closed_at = closed_at.map(|at| built().map(|(_, built)| built.makeup.rows.read_at).fold(at, CommitId::max));
        let source = cell.built().map(|built| built.source.clone());
        let supplied = cell.supply.as_ref().and_then(Supply::supplied);
        let earliest = |built: &Built| {
            built.makeup.stamps().flat_map(|stamp| stamp.inputs.iter().map(|&(_, at)| at).chain([stamp.read_at])).min()
        };
        let has_moved = on_base()
            .any(|built| supplied.is_none_or(|now| now.source != built.source || Some(now.changed) > earliest(built)));
        let likeness = (
            model,
            built().map(|(_, built)| Arc::as_ptr(&built.makeup)).collect(),
            source.clone(),
            has_moved,
            closed_at,
        );
        let vintage = self.vintages.entry(likeness).or_insert_with(|| {
            let mut vintage = Vintage { rows: closed_at.map(|at| (at, None)), ..Vintage::default() };
            built().flat_map(|(_, built)| built.makeup.stamps()).for_each(|stamp| vintage.pin_lookups(stamp));
            if let Some(first) = on_base().next().filter(|_| has_moved) {
                vintage.rows = Some((first.makeup.rows.read_at, source.map(|source| source.to_string())));
                on_base().flat_map(|built| built.makeup.stamps()).for_each(|stamp| vintage.pin_inputs(stamp));
            }
            Arc::new(vintage)
        });
        Ok(vintage.clone())
    }

    /// Pins just what decided which rows an open cell has.
    pub fn of_rows(&mut self, model: usize, built: &Built) -> Arc<Vintage> {
        let likeness =
            (model, vec![Arc::as_ptr(&built.makeup), std::ptr::null()], Some(built.source.clone()), true, None);
        let make = || {
            let (stamp, needs) = (&built.makeup.rows, &self.survey.warehouse.mart.models[model].rows_needs);
            let mut vintage =
                Vintage { rows: Some((stamp.read_at, Some(built.source.to_string()))), ..Vintage::default() };
            vintage.pin_inputs(stamp);
            vintage.inputs.retain(|column, _| needs.inputs.contains(column));
            if !needs.looked.is_empty() {
                vintage.pin_lookups(stamp);
            }
            Arc::new(vintage)
        };
        self.vintages.entry(likeness).or_insert_with(make).clone()
    }
}
