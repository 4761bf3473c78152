//! What each cell of a model is built from.
//!
//! A cell's [`CellInput`] is a function of one snapshot. It names the stored rows to read, and the last commit that had any
//! bearing on them. That is all that staleness needs: past that commit, it reads the rows as they were and as they are, and
//! compares them. So a kind of model is just a way to find its cells' inputs:
//!
//! ```text
//! dated.rs     one relation's rows of the day, of a chosen day, or of a period
//! held.rs      the keys that other cells refer to
//! queries.rs   several inputs, each of the days that input_dates.rs finds, for a query that query_rows.rs runs
//!              or a calculation that calculation.rs does
//! ```

mod calculation;
mod dated;
mod earlier;
mod held;
mod input_dates;
mod queries;
mod query_rows;

use std::sync::Arc;

use ruleoff_column::{Column, Heading, Rows};
use ruleoff_expr::Failure;
use ruleoff_schema::{Date, DateRange, Kind};
use ruleoff_store::Built;

use crate::error::Result;
use crate::frame::{Entity, Frame};
use crate::model::{CompiledModel, INCEPTION_DATE, Origin, Relation, WHOLE_TABLE};
use crate::warehouse::{BaseRows, CellInput, CellInputs, Piece, Reach, Warehouse, built_without};

pub(crate) use dated::cell_dates;

/// The inputs of one model's cells on one date.
#[derive(Clone, Copy)]
pub(crate) struct ModelInput<'a> {
    pub warehouse: &'a Warehouse<'a>,
    pub model: &'a CompiledModel,
    pub date: Date,
}

/// The rows of some cells, and those of the cells that cannot be built from theirs.
pub(crate) struct InputFrame {
    pub frame: Frame,
    pub failures: Vec<(Entity, Failure)>,
}

impl<'a> ModelInput<'a> {
    pub fn new(warehouse: &'a Warehouse<'a>, model: &'a CompiledModel, date: Date) -> ModelInput<'a> {
        ModelInput { warehouse, model, date }
    }

    /// Of a model that has no parent.
    pub fn inputs(&self) -> Result<CellInputs> {
        let ModelInput { model, date, .. } = *self;
        if model.since.is_some_and(|since| date < since) && self.warehouse.mart.report_date != Some(date) {
            return Ok(CellInputs::new());
        }
        let mut inputs = match &model.origin {
            Origin::Relation(relation) => self.dated_inputs(relation),
            Origin::Keys(_) => self.key_inputs(),
            Origin::Query(plan) => self.query_inputs(plan),
        }?;
        if !model.has_composites {
            let facts = self.warehouse.entity_facts()?;
            inputs.retain(|entity, _| !facts.is_composite(entity, date));
        }
        if model.audience.is_some() {
            inputs = self.warehouse.for_audience(model, date, inputs.into_iter().collect())?.into_iter().collect();
        }
        self.add_looked_up_cells(&mut inputs)?;
        self.count_upgrade(&mut inputs);
        Ok(inputs)
    }

    /// To rows that were chosen, converted or gathered by the rules, the store's upgrade is a change like any other.
    fn count_upgrade(&self, inputs: &mut CellInputs) {
        let ModelInput { model, .. } = *self;
        let Some(upgrade) = self.warehouse.head.upgrade() else { return };
        let is_ranked_event =
            self.warehouse.mart.table(&model.base).kind == Kind::Event && !model.base_sources.0.is_empty();
        for input in inputs.values_mut() {
            if let CellInput::Rows(base_rows) = input
                && base_rows.changed < upgrade
                && (!model.is_one_batch() || !base_rows.is_own_batch() || is_ranked_event)
            {
                let base_rows = Arc::make_mut(base_rows);
                base_rows.changed_before_upgrade = Some(std::mem::replace(&mut base_rows.changed, upgrade));
            }
        }
    }

    /// A cell that looks into other models' cells is stale while they are, and follows their restatements.
    fn add_looked_up_cells(&self, inputs: &mut CellInputs) -> Result<()> {
        let ModelInput { model, date, .. } = *self;
        for relation in model.lookups.iter().flat_map(|lookup| &lookup.relation) {
            let &Relation::Cells(other) = relation else { continue };
            let (day, is_whole) =
                (self.warehouse.day(relation, date)?, self.warehouse.mart.models[other].is_for_whole_table);
            for (entity, input) in inputs.iter_mut() {
                let CellInput::Rows(base_rows) = input else { continue };
                let BaseRows { changed, reaches, .. } = Arc::make_mut(base_rows);
                let entity = if is_whole { WHOLE_TABLE.into() } else { entity.clone() };
                *changed = day.changed.get(&entity).copied().unwrap_or_default().max(*changed);
                reaches.push(Reach { model: other, entity, dates: DateRange::day(date) });
            }
        }
        Ok(())
    }

    /// `headings` include the key. A cell whose query fails has no rows.
    pub fn read(&self, cells: &[(&Entity, &BaseRows)], headings: &[Heading]) -> Result<InputFrame> {
        let frame = match &self.model.origin {
            Origin::Relation(relation) => {
                let pieces: Vec<_> = cells.iter().map(|&(entity, base_rows)| (entity, &base_rows.pieces[..])).collect();
                let mut frame = self.warehouse.read_pieces(relation, &pieces, headings, &self.model.input_key)?;
                let is_owed =
                    |heading: &&Heading| heading.name == INCEPTION_DATE && frame.rows.get(INCEPTION_DATE).is_none();
                if let Some(heading) = headings.iter().find(is_owed) {
                    let dates =
                        Column::from_wholes(cells.iter().map(|(_, base_rows)| Some(base_rows.inception?.days())));
                    frame.rows.set(heading.clone(), dates.take(&frame.groups().ids));
                }
                frame
            }
            Origin::Keys(_) => {
                let mut frames = vec![Frame::new(Rows::empty(headings), [])];
                for &(entity, _) in cells {
                    let rows = self.keys(true)?.only(headings);
                    frames.push(Frame::new(rows.clone(), [(entity.clone(), rows.len())]));
                }
                Frame::concat(frames)
            }
            Origin::Query(plan) => return self.run_query(plan, cells, headings),
        };
        Ok(InputFrame { frame, failures: Vec::new() })
    }

    /// The rows of `from` for some cells, each given with its base rows and, if the model has a parent, that one's cell.
    pub fn read_from<'c>(
        &self,
        cells: impl Iterator<Item = (&'c Entity, &'c BaseRows, Option<&'c Built>)>,
        headings: &[Heading],
    ) -> Result<Frame> {
        if self.model.parent.is_some() {
            let built: Vec<_> = cells.filter_map(|(entity, _, parent)| Some((entity, parent?))).collect();
            return Frame::of_cells(self.warehouse.head.store(), &built, headings);
        }
        Ok(self.read(&cells.map(|(entity, base_rows, _)| (entity, base_rows)).collect::<Vec<_>>(), headings)?.frame)
    }

    /// As [`ModelInput::read`], for rows that values will be stored from. Comparing may take a column that another model's
    /// cell was built without for null, and computing must not.
    pub fn read_to_compute(&self, cells: &[(&Entity, &BaseRows)], headings: &[Heading]) -> Result<InputFrame> {
        let mut read = self.read(cells, headings)?;
        read.failures.extend(self.lacks(cells, headings));
        Ok(read)
    }

    fn lacks(&self, cells: &[(&Entity, &BaseRows)], headings: &[Heading]) -> Vec<(Entity, Failure)> {
        let mart = self.warehouse.mart;
        let of_model = |relation: Option<&Relation>, wanted: &[Heading]| {
            let &Relation::Cells(other) = relation? else { return None };
            let mut columns = mart.models[other].columns();
            columns.retain(|heading| wanted.contains(heading));
            Some((&mart.models[other].name, columns))
        };
        // By a query's input. Any other kind of model has just one.
        let wanted = match &self.model.origin {
            Origin::Relation(relation) => vec![of_model(Some(relation), headings)],
            Origin::Keys(_) => vec![None],
            Origin::Query(plan) => {
                plan.inputs.iter().map(|input| of_model(input.relation.as_ref(), &input.read)).collect()
            }
        };
        if wanted.iter().all(Option::is_none) {
            return Vec::new();
        }
        let lack = |piece: &Piece| {
            let (model, columns) = wanted[piece.input.as_ref().map_or(0, |&(input, _)| input)].as_ref()?;
            Some(Failure(built_without(model, &piece.entity, piece.date, &piece.lacking(columns)?.name)))
        };
        cells
            .iter()
            .filter_map(|&(entity, base_rows)| Some((entity.clone(), base_rows.pieces.iter().find_map(lack)?)))
            .collect()
    }

    /// Why a whole cell cannot be computed from the other models' cells that it reads, as far as their records tell.
    pub fn lack(&self, entity: &Entity, base_rows: &BaseRows) -> Result<Option<String>> {
        let (model, mart) = (self.model, self.warehouse.mart);
        let needs = model.needs_of(&model.all_parts());
        if let Some((_, Failure(lack))) = self.lacks(&[(entity, base_rows)], &model.input_headings(&needs)).pop() {
            return Ok(Some(lack));
        }
        for (lookup, names) in needs.looked.iter().map(|(&lookup, names)| (&model.lookups[lookup], names)) {
            let Some(relation @ &Relation::Cells(other)) = lookup.relation.as_ref() else { continue };
            let (day, mut columns) = (self.warehouse.day(relation, self.date)?, lookup.columns.clone());
            columns.retain(|heading| names.contains(&heading.name));
            let entity = if mart.models[other].is_for_whole_table { WHOLE_TABLE } else { entity };
            let pieces =
                day.inputs.get(entity).and_then(CellInput::base_rows).map_or(&[][..], |found| &found.pieces[..]);
            if let Some(heading) = pieces.iter().find_map(|piece| piece.lacking(&columns)) {
                return Ok(Some(built_without(&lookup.table, entity, self.date, &heading.name)));
            }
        }
        Ok(None)
    }
}
