//! Which dates a model has cells on, and which days' rows each gets.
//!
//! ```text
//!                             Thu 28   Fri 29   Sat 30   Sun 31
//! batches                       x        x
//! dates = "month_end"                                    reads the 29th; due once anyone has rows on or after it
//! period = "month_to_date"    1 to 28  1 to 29
//! ```

use std::collections::BTreeSet;
use std::sync::Arc;

use ruleoff_schema::{CommitId, Date, DateRange, Dates};

use super::ModelInput;
use crate::error::Result;
use crate::frame::Entity;
use crate::model::{CompiledModel, ENTITY_TABLES, INCEPTION_DATE, Mart, Origin, Relation};
use crate::warehouse::{CellInput, CellInputs, MOST_DAYS_OFF, Warehouse};

impl ModelInput<'_> {
    /// Of a model that takes one relation's rows, perhaps on chosen dates or over a period.
    pub(super) fn dated_inputs(&self, relation: &Relation) -> Result<CellInputs> {
        let ModelInput { model, date, .. } = *self;
        let (entity_facts, is_asked_for) =
            (self.warehouse.entity_facts()?, self.warehouse.mart.report_date == Some(date));
        let expected: BTreeSet<Entity> = match relation {
            Relation::Table { name, .. } if entity_facts.has_calendars && self.warehouse.is_snapshot(relation) => {
                self.warehouse.first_batches(name)?.keys().cloned().chain(self.warehouse.composite_names()?).collect()
            }
            _ => BTreeSet::new(),
        };
        if model.is_one_batch() {
            let mut inputs = Arc::try_unwrap(self.warehouse.day(relation, date)?)
                .map_or_else(|shared| shared.inputs.clone(), |own| own.inputs);
            for entity in &expected {
                if !inputs.contains_key(entity) && self.warehouse.is_expected(relation, entity, date)? {
                    inputs.insert(entity.clone(), CellInput::Awaited);
                }
            }
            return Ok(inputs);
        }
        let mut inputs = CellInputs::new();
        if model.dates.is_some_and(|rule| !rule.includes(date)) && !is_asked_for {
            return Ok(inputs);
        }
        let recent = DateRange { first: date.plus(-MOST_DAYS_OFF), last: date };
        let near = self.warehouse.days(relation, if model.dates.is_some() { recent } else { DateRange::day(date) })?;
        let period = model.period.map(|period| self.warehouse.days(relation, period.through(date))).transpose()?;
        let seen = near.iter().chain(period.iter().flatten()).flat_map(|(_, day)| day.inputs.keys());
        let calendars = self.warehouse.references.last_change_of_any(&ENTITY_TABLES, date)?;
        let asks_inception = model.period.is_some() && model.reads_input(INCEPTION_DATE);
        for entity in seen.chain(&expected).collect::<BTreeSet<_>>() {
            let has = |date: Date| near.iter().any(|(day, found)| *day == date && found.inputs.contains_key(entity));
            if let Some(dispute) = entity_facts.calendar_dispute(entity, date).filter(|_| model.dates.is_some())
                && (period.is_some() || near.iter().any(|(_, found)| found.inputs.contains_key(entity)))
            {
                inputs.insert(entity.clone(), CellInput::Unusable(dispute.into()));
                continue;
            }
            let business_day = if model.dates.is_some() { entity_facts.last_business_day(entity, date) } else { date };
            let is_chosen = is_asked_for || model.dates != Some(Dates::BusinessDay) || business_day == date;
            let own_day = if self.warehouse.is_snapshot(relation) && (has(business_day) || !has(date)) {
                business_day
            } else {
                date
            };
            let may_be_quiet = period.is_some()
                && (is_asked_for
                    || model.dates.is_some()
                        && !self.warehouse.is_snapshot(relation)
                        && self.warehouse.is_due(relation, business_day)?);
            if !is_chosen || !has(own_day) && !may_be_quiet {
                if is_chosen && self.warehouse.is_expected(relation, entity, own_day)? {
                    inputs.insert(entity.clone(), CellInput::Awaited);
                }
                continue;
            }
            let (input, _) = match model.period.zip(period.as_ref()) {
                Some((period, days)) => self.warehouse.gather(relation, entity, (period.through(date), date), days)?,
                None => self.warehouse.gather(
                    relation,
                    entity,
                    (DateRange::day(own_day), date),
                    &self.warehouse.days(relation, DateRange::day(own_day))?,
                )?,
            };
            if let Some(mut input) = input {
                if let CellInput::Rows(base_rows) = &mut input
                    && model.period.is_none()
                {
                    // Another day may have been read before.
                    let days = near.iter().filter_map(|(_, day)| day.changed.get(entity).copied());
                    Arc::make_mut(base_rows).changed = days.fold(base_rows.changed.max(calendars), CommitId::max);
                }
                if let (CellInput::Rows(base_rows), Relation::Table { name, .. }) = (&mut input, relation)
                    && asks_inception
                {
                    let (base_rows, (inception, changed)) =
                        (Arc::make_mut(base_rows), self.warehouse.inception(name, entity)?);
                    (base_rows.inception, base_rows.changed) = (inception, base_rows.changed.max(changed));
                }
                inputs.insert(entity.clone(), input);
            }
        }
        Ok(inputs)
    }
}

/// The dates on which a model without a parent may have base rows, or be waiting for them.
pub(crate) fn cell_dates(warehouse: &Warehouse, model: &CompiledModel) -> Result<BTreeSet<Date>> {
    let (mut dates, mut waits) = (BTreeSet::new(), false);
    for relation in dating_relations(warehouse.mart, model) {
        dates.extend(warehouse.relation_dates(relation)?.iter());
        waits |= warehouse.is_snapshot(relation) && warehouse.entity_facts()?.has_calendars;
    }
    if let Some(span) = DateRange::spanning(dates.iter().copied()) {
        let last = span.last.max(warehouse.expects_through);
        match model.dates {
            // The last business day of a month may be some days before its end.
            Some(rule) => {
                let last = last.max(warehouse.latest_batch()?).plus(MOST_DAYS_OFF);
                dates = DateRange { last, ..span }.each_day().filter(|&date| rule.includes(date)).collect();
            }
            None if waits => dates.extend(DateRange { last, ..span }.each_day().filter(|date| date.is_weekday())),
            None => {}
        }
    }
    dates.extend(warehouse.mart.report_date);
    Ok(dates)
}

/// The relations whose dates give a model its own.
pub(super) fn dating_relations<'m>(mart: &'m Mart, model: &'m CompiledModel) -> Vec<&'m Relation> {
    match &model.origin {
        Origin::Relation(relation) => vec![relation],
        Origin::Query(plan) => plan.inputs[0].relation.iter().collect(),
        Origin::Keys(_) => mart.models.iter().filter_map(CompiledModel::table_relation).collect(),
    }
}
