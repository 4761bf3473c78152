//! Finds each input of a model's query for one cell.

use std::collections::BTreeSet;

use ruleoff_column::Heading;
use ruleoff_schema::{CommitId, Date, DateRange, Type, counted};

use super::ModelInput;
use crate::error::Result;
use crate::frame::Entity;
use crate::model::{CompiledInput, ENTITIES, Plan, Relation, Whose};
use crate::warehouse::Pieces;
use crate::warehouse::{BaseRows, CellInput, CellInputs, Piece, Reach};

/// A cell's inputs so far.
#[derive(Default)]
struct Gathered {
    pieces: Vec<Piece>,
    reaches: Vec<Reach>,
    changed: CommitId,
    fault: Option<String>,
}

impl ModelInput<'_> {
    pub(super) fn query_inputs(&self, plan: &Plan) -> Result<CellInputs> {
        let Some(first) = &plan.inputs[0].relation else { return Ok(CellInputs::new()) };
        let mut found = self.dated_inputs(first)?;
        for (entity, of_cell) in std::mem::take(&mut found) {
            let CellInput::Rows(own) = of_cell else {
                found.insert(entity, of_cell);
                continue;
            };
            let mut gathered = Gathered::default();
            gathered.add(0, &entity, &own);
            if !self.gather_inputs(plan, &entity, &mut gathered)? {
                continue;
            }
            let Gathered { pieces, reaches, changed, fault } = gathered;
            let base_rows = BaseRows { changed, pieces: Pieces::new(pieces), reaches, ..BaseRows::default() };
            found.insert(
                entity,
                fault.map_or(CellInput::Rows(base_rows.into()), |fault| CellInput::Unusable(fault.into())),
            );
        }
        Ok(found)
    }

    /// `false` where an input's entity is null, and so there is no cell.
    fn gather_inputs(&self, plan: &Plan, own: &Entity, gathered: &mut Gathered) -> Result<bool> {
        let ModelInput { date, .. } = *self;
        let entity_facts = self.warehouse.entity_facts()?;
        for (index, input) in plan.inputs.iter().enumerate().skip(1) {
            let Some(relation) = &input.relation else {
                gathered.changed =
                    gathered.changed.max(self.warehouse.references.last_change_by(&input.declared.from, date)?);
                continue;
            };
            if matches!(input.whose, Whose::Attribute(_) | Whose::Named(..)) {
                gathered.changed = gathered.changed.max(self.warehouse.references.last_change_by(ENTITIES, date)?);
            }
            match &input.whose {
                Whose::Own => drop(self.bring(index, input, relation, own, gathered, true)?),
                Whose::Constant(entity) => drop(self.bring(index, input, relation, entity, gathered, true)?),
                Whose::Attribute(column) => match entity_facts.attribute(own, date, column) {
                    Ok(None) => return Ok(false),
                    Ok(Some(entity)) => drop(self.bring(index, input, relation, &entity.into(), gathered, true)?),
                    Err(dispute) => gathered.fault = Some(dispute),
                },
                Whose::Named(earlier, column) => {
                    let pieces = gathered.of(*earlier);
                    for entity in self.names_in(&plan.inputs[*earlier], &pieces, column)? {
                        // Most of what a fund holds is no fund.
                        let brought =
                            self.bring(index, input, relation, &entity, gathered, entity_facts.knows(&entity, date))?;
                        let circle =
                            self.circle(input, column, &mut vec![own.clone(), entity], &brought, &mut BTreeSet::new())?;
                        gathered.fault = gathered.fault.take().or(circle);
                    }
                }
            }
        }
        Ok(true)
    }

    fn names_in(&self, input: &CompiledInput, pieces: &[Piece], column: &str) -> Result<BTreeSet<Entity>> {
        let Some(relation) = input.relation.as_ref().filter(|_| !pieces.is_empty()) else { return Ok(BTreeSet::new()) };
        let heading = Heading::new(column, Type::Text);
        let headings: Vec<Heading> =
            input.key.iter().filter(|key| **key != heading).cloned().chain([heading.clone()]).collect();
        let names = self
            .warehouse
            .read_pieces(relation, &[(&pieces[0].entity, pieces)], &headings, &[])?
            .rows
            .column_or_nulls(&heading);
        Ok((0..names.len()).filter_map(|row| names.text(row)).map(Entity::from).collect())
    }

    /// Follows a look-through on from the last entity of `path`, whose rows are `pieces`.
    fn circle(
        &self,
        input: &CompiledInput,
        column: &str,
        path: &mut Vec<Entity>,
        pieces: &[Piece],
        done: &mut BTreeSet<Entity>,
    ) -> Result<Option<String>> {
        let (Some(relation), Some((last, above))) = (&input.relation, path.split_last()) else { return Ok(None) };
        if above.contains(last) {
            return Ok(Some(format!("funds hold each other in a circle: {}", path.join(", "))));
        }
        if !input.headings.contains(&Heading::new(column, Type::Text)) || !done.insert(last.clone()) {
            return Ok(None);
        }
        for entity in self.names_in(input, pieces, column)? {
            let pieces = self.bring(0, input, relation, &entity, &mut Gathered::default(), false)?;
            path.push(entity);
            if let Some(circle) = self.circle(input, column, path, &pieces, done)?.filter(|_| !pieces.is_empty()) {
                return Ok(Some(circle));
            }
            path.pop();
        }
        Ok(None)
    }

    /// Adds one entity's rows of an input, and gives them.
    fn bring(
        &self,
        index: usize,
        input: &CompiledInput,
        relation: &Relation,
        entity: &Entity,
        gathered: &mut Gathered,
        is_needed: bool,
    ) -> Result<Vec<Piece>> {
        let ModelInput { date, .. } = *self;
        let declared = &input.declared;
        let last = date.plus(-i64::from(declared.previous));
        let first = match (declared.period, declared.max_age_days) {
            (Some(period), _) => period.through(date).first,
            (_, Some(days)) => date.plus(-i64::from(days)),
            _ if declared.previous => Date::ALWAYS,
            _ => date,
        };
        let mut dates = DateRange { first, last };
        if declared.period.is_none() {
            let all = self.warehouse.relation_dates(relation)?;
            for &day in all[..all.partition_point(|&day| day <= last)].iter().rev().take_while(|&&day| day >= first) {
                if self.warehouse.day(relation, day)?.inputs.contains_key(entity) {
                    dates.first = day;
                    break;
                }
            }
        }
        let (of_cell, changed) = self.warehouse.span(relation, dates, declared.period, date)?.gather(entity)?;
        gathered.changed = gathered.changed.max(changed);
        match of_cell {
            Some(CellInput::Rows(base_rows)) => return Ok(gathered.add(index, entity, &base_rows)),
            Some(CellInput::Unusable(fault)) => {
                gathered.fault = Some(format!("input `{}` of {entity}: {fault}", declared.name.value))
            }
            // A day without events is no fault.
            _ if declared.optional || !is_needed || !self.warehouse.is_snapshot(relation) => {}
            _ => {
                let when = match (declared.max_age_days, declared.previous) {
                    (Some(days), _) => format!("in the {} to {last}", counted(days as usize, "day")),
                    (None, true) => format!("before {date}"),
                    (None, false) => format!("on {dates}"),
                };
                gathered.fault = Some(format!(
                    "{} has nothing for {entity} {when} (input `{}`)",
                    declared.from.value, declared.name.value
                ));
            }
        }
        if let &Relation::Cells(model) = relation {
            gathered.reaches.push(Reach { model, entity: entity.clone(), dates });
        }
        Ok(Vec::new())
    }
}

impl Gathered {
    fn add(&mut self, input: usize, entity: &Entity, base_rows: &BaseRows) -> Vec<Piece> {
        let pieces: Vec<Piece> = base_rows
            .pieces
            .iter()
            .map(|piece| Piece { input: Some((input, entity.clone())), ..piece.clone() })
            .collect();
        self.pieces.extend(pieces.iter().cloned());
        self.reaches.extend(base_rows.reaches.iter().cloned());
        self.changed = self.changed.max(base_rows.changed);
        pieces
    }

    fn of(&self, input: usize) -> Vec<Piece> {
        self.pieces.iter().filter(|piece| piece.is_for(input)).cloned().collect()
    }
}
