//! Which entities a model has cells for, by their rows in `entities` as of the date.

use std::sync::Arc;

use ruleoff_column::{Column, Groups, Heading, NO_ROW, Rows};
use ruleoff_expr::{Failure, Scope};
use ruleoff_schema::{Date, ENTITY_ID, Type};

use super::{CellInput, Warehouse};
use crate::error::Result;
use crate::frame::Entity;
use crate::model::{Audience, CompiledModel};

struct EntityRows<'a> {
    audience: &'a Audience,
    rows: Rows,
    whole: Groups,
}

impl Scope for EntityRows<'_> {
    fn row_count(&self) -> usize {
        self.rows.len()
    }

    fn column(&self, slot: usize, rows: Option<&[u32]>) -> std::result::Result<Column, Failure> {
        let column = self.rows.column_or_nulls(&self.audience.columns[slot]);
        Ok(rows.map_or_else(|| column.clone(), |rows| column.take(rows)))
    }

    fn describe(&self, row: usize) -> String {
        self.rows.shown(row, ENTITY_ID)
    }

    fn cells(&self) -> &Groups {
        &self.whole
    }
}

/// Whether a model is for an entity, or why that cannot be told.
type Verdict = std::result::Result<bool, Arc<str>>;

impl Warehouse<'_> {
    /// An entity without a row has nulls but for its id.
    fn verdicts(&self, audience: &Audience, entities: &[&str], date: Date) -> Result<Vec<Verdict>> {
        let facts = self.entity_facts()?;
        let spans: Vec<u32> = entities.iter().map(|entity| facts.span(entity, date).unwrap_or(NO_ROW)).collect();
        let rows = facts.entities.rows().only(&audience.columns).take(&spans);
        let rows = rows.with(Heading::new(ENTITY_ID, Type::Text), Column::from_texts(entities.iter().map(Some)));
        let evaluate = |rows: Rows| {
            let whole = Groups::of_ranges(std::iter::once(0..rows.len()));
            audience.condition.evaluate(&EntityRows { audience, rows, whole })
        };
        let together = evaluate(rows.clone());
        let verdict = |(row, &span): (usize, &u32)| {
            let read = audience.condition.slots.iter().map(|&slot| &audience.columns[slot].name);
            let dispute = read.filter(|_| span != NO_ROW).find_map(|column| facts.entities.dispute(column, span));
            let holds = match (dispute, &together) {
                (Some(dispute), _) => Err(Failure(dispute.into())),
                (None, Ok(holds)) => Ok(holds.is_true(row)),
                (None, Err(_)) => evaluate(rows.slice(row..row + 1)).map(|holds| holds.is_true(0)),
            };
            holds.map_err(|failure| format!("the model's `entities` cannot be told: {failure}").into())
        };
        Ok(spans.iter().enumerate().map(verdict).collect())
    }

    /// Leaves the inputs of the entities that a model is for.
    pub fn for_audience(
        &self,
        model: &CompiledModel,
        date: Date,
        inputs: Vec<(Entity, CellInput)>,
    ) -> Result<Vec<(Entity, CellInput)>> {
        let Some(audience) = &model.audience else { return Ok(inputs) };
        let verdicts = self.verdicts(audience, &Vec::from_iter(inputs.iter().map(|(entity, _)| &**entity)), date)?;
        let kept = inputs.into_iter().zip(verdicts).filter(|(_, verdict)| *verdict != Ok(false));
        Ok(kept
            .map(|((entity, input), verdict)| (entity, verdict.map_or_else(CellInput::Unusable, |_| input)))
            .collect())
    }

    /// Whether a model may have a cell for an entity, as far as its `entities` and those above it go.
    pub fn is_for(&self, model: &CompiledModel, entity: &str, date: Date) -> Result<bool> {
        let own = model.audience.as_ref().map(|audience| self.verdicts(audience, &[entity], date)).transpose()?;
        let above = model.parent.map(|parent| self.is_for(&self.mart.models[parent], entity, date)).transpose()?;
        Ok(own.is_none_or(|verdicts| verdicts[0] != Ok(false)) && above != Some(false))
    }
}
