//! What the closed cells of a date read, so that a back-fill into them ties to what was reported.
//!
//! Where it can, a back-fill pins just the columns that they used. The columns of a query, or of a composite whose shares
//! have moved, cannot be taken apart like that, and are all read at one commit.

mod new_cell;
mod siblings;

use std::collections::BTreeMap;
use std::sync::Arc;

use hashbrown::HashMap;
use ruleoff_column::{Heading, NO_ROW};
use ruleoff_schema::{CommitId, Date};
use ruleoff_store::{Built, Makeup};

use crate::frame::Entity;
use crate::model::CompiledModel;
use crate::supply::{Stock, Supplied, Supply};
use crate::vintage::{Past, Vintage};
use crate::warehouse::Warehouse;
use crate::{Assessed, Result, Survey};
use siblings::Sibling;

type Cells = BTreeMap<Entity, Arc<Built>>;
/// A commit, and the source that supplies the rows if that is settled.
type Pin = (CommitId, Option<String>);

pub(super) struct Reported<'a> {
    survey: &'a Survey<'a>,
    date: Date,
    /// By model, read when first needed. Models that have since left the project count too.
    cells: HashMap<String, Arc<Cells>>,
    earlier: HashMap<(usize, Pin), Arc<Then<'a>>>,
    /// Cells that were built alike share a vintage, and are then computed together.
    vintages: HashMap<Likeness, Arc<Vintage>>,
}

/// A model's supplies at an earlier commit.
struct Then<'a> {
    warehouse: Warehouse<'a>,
    supplies: BTreeMap<Entity, Supplied>,
}

/// A model, the makeups that a vintage is drawn from, its rows, and whether all columns are read as those are.
type Likeness = (usize, Vec<*const Makeup>, Option<Pin>, bool);

impl<'a> Reported<'a> {
    pub fn new(survey: &'a Survey<'a>, date: Date) -> Reported<'a> {
        Reported { survey, date, cells: HashMap::new(), earlier: HashMap::new(), vintages: HashMap::new() }
    }

    fn model(&self, model: usize) -> &'a CompiledModel {
        &self.survey.warehouse.mart.models[model]
    }

    /// The cells of every model that there is or was when the entity's date was closed. The first is `model`'s own, and
    /// the last are of queries, which tell least.
    fn siblings(&mut self, model: usize, entity: &str) -> Result<Vec<Sibling<'a>>> {
        let models = &self.survey.warehouse.mart.models;
        let closed = self.survey.closings.covering(entity, self.date).into_iter().flat_map(|closing| &closing.models);
        let present = models.iter().enumerate().map(|(place, model)| (&model.name, &model.from, Some((place, model))));
        let mut all: Vec<_> = present.chain(closed.map(|(name, from)| (name, from, None))).collect();
        all.sort_by_key(|&(name, ..)| (*name != models[model].name, name));
        all.dedup_by_key(|(name, ..)| *name);
        let mut siblings = Vec::new();
        for (name, from, model) in all {
            if !self.cells.contains_key(name) {
                self.cells.insert(name.clone(), self.survey.today().cell_day(name, self.date)?.built()?.into());
            }
            let built = self.cells[name].get(entity).cloned();
            siblings.extend(built.map(|built| Sibling { model, from: from.clone(), built }));
        }
        siblings.sort_by_key(|sibling| sibling.is_query() && sibling.model.is_some_and(|(place, _)| place != model));
        Ok(siblings)
    }

    fn then(&mut self, model: usize, pin: &Pin) -> Result<Arc<Then<'a>>> {
        let key = (model, pin.clone());
        if !self.earlier.contains_key(&key) {
            let past = Past { warehouse: &self.survey.warehouse, model: self.model(model), date: self.date };
            let warehouse = self.survey.warehouse.earlier(pin.0);
            let supplies = past.supplies(&warehouse, pin.1.as_deref())?;
            self.earlier.insert(key.clone(), Then { warehouse, supplies }.into());
        }
        Ok(self.earlier[&key].clone())
    }

    /// Pins every column that a closed cell of the entity read, and leaves the rest to today.
    pub fn vintage(&mut self, model: usize, cell: &Assessed) -> Result<Arc<Vintage>> {
        let (mart, compiled) = (self.survey.warehouse.mart, self.model(model));
        let siblings = self.siblings(model, &cell.entity)?;
        let (now, is_alike) = (cell.supply.as_ref().and_then(Supply::supplied), compiled.is_one_batch());
        let is_own = |sibling: &Sibling| sibling.model.is_some_and(|(place, _)| place == model);
        // Other models' cells tell what rows a cell had only if they are of the same batch.
        let tells_rows = |sibling: &&Sibling| {
            let source = &sibling.built.source;
            let is_same = source.is_empty() || now.is_none_or(|now| now.source == *source);
            is_own(sibling) && compiled.parent.is_none()
                || is_alike
                    && sibling.has_batch_of(&compiled.base)
                    && (is_same || sibling.follows(mart, &compiled.base_sources))
        };
        let witnesses: Vec<&Sibling> = siblings.iter().filter(tells_rows).collect();
        let has_moved = |witness: &&Sibling| {
            now.is_none_or(|now| now.source != witness.built.source || now.changed > witness.earliest())
        };
        let (rows, is_whole) = match witnesses.first() {
            Some(first) if witnesses.iter().any(has_moved) => {
                let tells_source = |witness: &&&Sibling| {
                    is_own(witness) || !witness.built.source.is_empty() && witness.follows(mart, &compiled.base_sources)
                };
                let source = witnesses.iter().find(tells_source).map(|witness| witness.built.source.to_string());
                let pin = (first.built.makeup.rows.read_at, source);
                let is_whole = self.is_entangled(model, cell, &pin)?;
                (Some(pin), is_whole)
            }
            Some(_) => (None, false),
            None => (self.closed_at(model, cell, &siblings)?.map(|at| (at, None)), true),
        };
        let makeups =
            siblings.iter().chain(witnesses.iter().copied()).map(|sibling| Arc::as_ptr(&sibling.built.makeup));
        let vintage = self.vintages.entry((model, makeups.collect(), rows.clone(), is_whole)).or_insert_with(|| {
            let mut vintage = Vintage { rows, ..Vintage::default() };
            siblings
                .iter()
                .flat_map(|sibling| sibling.built.makeup.stamps())
                .for_each(|stamp| vintage.pin_lookups(stamp));
            vintage.readings.extend(siblings.iter().flat_map(|sibling| sibling.whole_readings()));
            for lookup in compiled.lookups.iter().filter(|lookup| matches!(lookup.stock, Some(Stock::Table { .. }))) {
                vintage.readings.extend(siblings.iter().flat_map(|sibling| sibling.batch_readings(lookup)));
            }
            if let Some(&(at, _)) = vintage.rows.as_ref() {
                for witness in witnesses {
                    match is_own(witness) {
                        true => witness.built.makeup.stamps().for_each(|stamp| vintage.pin_inputs(stamp)),
                        false => witness.pin_columns(&compiled.base, &mut vintage.inputs),
                    }
                }
                for heading in compiled.inputs.iter().filter(|_| is_whole) {
                    vintage.inputs.entry(heading.name.clone()).or_insert(at);
                }
            }
            Arc::new(vintage)
        });
        Ok(vintage.clone())
    }

    /// Whether a column that no closed cell used would still differ today by something that they did use.
    fn is_entangled(&mut self, model: usize, cell: &Assessed, pin: &Pin) -> Result<bool> {
        let (compiled, Some(now)) = (self.model(model), cell.supply.as_ref().and_then(Supply::supplied)) else {
            return Ok(false);
        };
        if compiled.plan().is_none() && now.pieces.iter().all(|piece| piece.member.is_none()) {
            return Ok(false);
        }
        let then = self.then(model, pin)?;
        let Some(old) = then.supplies.get(&cell.entity) else { return Ok(false) };
        if compiled.plan().is_none() {
            let weights: HashMap<_, _> = old
                .pieces
                .iter()
                .filter_map(|piece| Some(((piece.date, &piece.member.as_ref()?.path), piece.member.as_ref()?)))
                .collect();
            let mut members = now.pieces.iter().filter_map(|piece| Some((piece.date, piece.member.as_ref()?)));
            return Ok(
                members.any(|(date, now)| weights.get(&(date, &now.path)).is_some_and(|old| !old.weighs_as(now)))
            );
        }
        let stamps = || cell.built().into_iter().flat_map(|built| built.makeup.stamps());
        let was_read = |heading: &&Heading| {
            compiled.input_key.contains(heading)
                || stamps().flat_map(|stamp| &stamp.inputs).any(|(name, _)| *name == heading.name)
        };
        let headings: Vec<Heading> = compiled.inputs.iter().filter(was_read).cloned().collect();
        let old = then.warehouse.read(compiled, self.date, &[(&cell.entity, old)], &headings)?.frame;
        let new = self.survey.warehouse.read(compiled, self.date, &[(&cell.entity, now)], &headings)?.frame;
        let matches = new.matches(&old, &compiled.input_key);
        let differs = |heading: &Heading| {
            new.rows
                .column_or_nulls(heading)
                .differences(heading.ty, &old.rows.column_or_nulls(heading).take(&matches))
                .next()
                .is_some()
        };
        Ok(new.rows.len() != old.rows.len() || matches.contains(&NO_ROW) || headings.iter().any(differs))
    }

    /// Pins just what decided which rows an open cell has.
    pub fn of_rows(&mut self, model: usize, built: &Built) -> Arc<Vintage> {
        let pin = (built.makeup.rows.read_at, Some(built.source.to_string()));
        let likeness = (model, vec![Arc::as_ptr(&built.makeup), std::ptr::null()], Some(pin.clone()), false);
        let make = || {
            let (stamp, needs) = (&built.makeup.rows, &self.survey.warehouse.mart.models[model].rows_needs);
            let mut vintage = Vintage { rows: Some(pin), ..Vintage::default() };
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
