//! Finds each input of a model's query for one cell.

use std::collections::BTreeMap;
use std::collections::BTreeSet;
use std::sync::Arc;

use ruleoff_column::Heading;
use ruleoff_schema::At;
use ruleoff_schema::{CommitId, Date, Type, counted};

use super::ModelInput;
use super::input_dates::{Found, InputDates};
use crate::error::Result;
use crate::frame::Entity;
use crate::model::ENTITY_TABLES;
use crate::model::{CompiledInput, ENTITIES, Method, Plan, Relation, Whose};
use crate::warehouse::Pieces;
use crate::warehouse::{BaseRows, CellInput, CellInputs, InputPieces, Piece, Reach};
use crate::warehouse::{EntityFacts, Warehouse};

/// A cell's inputs so far.
#[derive(Default)]
struct Gathered {
    pieces: Vec<InputPieces>,
    reaches: Vec<Reach>,
    /// By input, the one date that it was found on.
    days: Vec<Option<Date>>,
    changed: CommitId,
    fault: Option<String>,
}

/// The inputs of one date's cells.
struct Gathering<'g> {
    warehouse: &'g Warehouse<'g>,
    facts: &'g EntityFacts,
    date: Date,
    plan: &'g Plan,
    /// By input. A reference table has none.
    dates: Vec<Option<InputDates<'g>>>,
    /// The last commit that bore on the reference tables that they read, or that choose their entities and days.
    changed: CommitId,
}

impl ModelInput<'_> {
    pub(super) fn query_inputs(&self, plan: &Plan) -> Result<CellInputs> {
        let (ModelInput { warehouse, date, .. }, facts) = (*self, &*self.warehouse.entity_facts()?);
        let dates =
            plan.inputs.iter().map(|input| InputDates::new(warehouse, facts, date, input)).collect::<Result<_>>()?;
        let mut gathering = Gathering { warehouse, facts, date, plan, dates, changed: CommitId::NONE };
        for CompiledInput { declared, relation, whose, .. } in &plan.inputs {
            let tables: &[&str] = match (relation, whose) {
                (None, _) => &[&declared.from],
                _ if declared.at.day(date, false).is_some() => &ENTITY_TABLES,
                (_, Whose::Attribute(_) | Whose::Named(..)) => &[ENTITIES],
                _ => &[],
            };
            gathering.changed = gathering.changed.max(warehouse.references.last_change_of_any(tables, date)?);
        }
        // By entity, what the first of the leading inputs that has anything has. Rows go before a wait for them.
        let mut leading = BTreeMap::<Entity, (usize, CellInput)>::new();
        for (place, input) in plan.leading() {
            let Some(dates) = &gathering.dates[place] else { continue };
            let found = match *dates.relation {
                Relation::Cells(model) if input.declared.members => warehouse.member_cells(model, date)?,
                _ => self.dated_inputs(dates.relation)?,
            };
            for (entity, own) in found.into_iter().filter(|(entity, _)| !dates.is_off(entity).0) {
                if leading.get(&entity).is_none_or(|(_, known)| matches!(known, CellInput::Awaited(_))) {
                    leading.insert(entity, (place, own));
                }
            }
        }
        // A query says what an input without rows means. A calculation cannot, so it waits for each batch that is expected.
        let awaited =
            plan.inputs.iter().filter(|_| matches!(plan.method, Method::Calculation(_)) && facts.has_calendars);
        for (input, relation) in awaited.filter_map(|input| Some((input, input.relation.as_ref()?))) {
            let sent = self.dated_inputs(relation)?;
            for (entity, (_, known)) in leading.iter_mut().filter(|(_, (_, known))| matches!(known, CellInput::Rows(_)))
            {
                if matches!(sent.get(entity), None | Some(CellInput::Awaited(_)))
                    && warehouse.owes(relation, entity, date)?
                {
                    *known =
                        CellInput::Awaited(Some(format!("no batch of {} has come", input.declared.from.value).into()));
                }
            }
        }
        let mut found = Vec::with_capacity(leading.len());
        for (entity, (place, own)) in leading {
            let input = if let CellInput::Rows(own) = own {
                gathering.cell(&entity, (place == 0).then_some(&own))?
            } else {
                Some(own)
            };
            found.extend(input.map(|input| (entity, input)));
        }
        Ok(found.into_iter().collect())
    }
}

impl Gathering<'_> {
    /// `first` has the first input's rows, if there are any. `None` where an input's entity is null, and so there is no cell.
    fn cell(&self, own: &Entity, first: Option<&Arc<BaseRows>>) -> Result<Option<CellInput>> {
        let (&Gathering { plan, facts, date, changed, .. }, days) = (self, vec![None; self.dates.len()]);
        let (pieces, reaches) = (Vec::with_capacity(days.len()), Vec::with_capacity(days.len()));
        let mut gathered = Gathered { pieces, reaches, days, changed, fault: None };
        let has_one_lead = plan.leading().count() == 1;
        for (index, input) in plan.inputs.iter().enumerate() {
            let is_needed = has_one_lead || index > 0 && !input.declared.leads;
            match (&input.whose, first.filter(|_| index == 0)) {
                (_, Some(first)) => {
                    gathered.pieces.push((0, own.clone(), first.pieces.clone()));
                    gathered.reaches.extend(first.reaches.iter().cloned());
                    gathered.changed = gathered.changed.max(first.changed);
                    gathered.days[0] = Some(date);
                    gathered.changed =
                        self.dates[0].iter().map(|dates| dates.is_off(own).1).fold(gathered.changed, CommitId::max);
                }
                (Whose::Own, _) => self.bring(index, own, &mut gathered, is_needed)?,
                (Whose::Constant(entity), _) => self.bring(index, entity, &mut gathered, true)?,
                (Whose::Attribute(column), _) => match facts.attribute(own, date, column) {
                    Ok(None) if input.declared.even_if_null => {}
                    Ok(None) => return Ok(None),
                    Ok(Some(entity)) => self.bring(index, &entity.into(), &mut gathered, true)?,
                    Err(dispute) => gathered.fault = Some(dispute),
                },
                (Whose::Named(earlier, column), _) => {
                    for entity in self.names_in(&plan.inputs[*earlier], &gathered.of(*earlier), column)? {
                        // Most of what a fund holds is no fund.
                        let before = gathered.pieces.len();
                        self.bring(index, &entity, &mut gathered, facts.knows(&entity, date))?;
                        let (path, days) = (&mut vec![own.clone(), entity], &gathered.days);
                        let circle = self.circle(
                            (index, column, days),
                            path,
                            &Pieces::of_inputs(gathered.pieces[before..].into()),
                            &mut BTreeSet::new(),
                        )?;
                        gathered.fault = gathered.fault.take().or(circle);
                    }
                }
            }
        }
        let Gathered { pieces, reaches, changed, fault, .. } = gathered;
        let base_rows = BaseRows { changed, pieces: Pieces::of_inputs(pieces), reaches, ..BaseRows::default() };
        Ok(Some(fault.map_or(CellInput::Rows(base_rows.into()), |fault| CellInput::Unusable(fault.into()))))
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
        (index, column, days): (usize, &str, &[Option<Date>]),
        path: &mut Vec<Entity>,
        pieces: &[Piece],
        done: &mut BTreeSet<Entity>,
    ) -> Result<Option<String>> {
        let (input, Some((last, above))) = (&self.plan.inputs[index], path.split_last()) else { return Ok(None) };
        if above.contains(last) {
            return Ok(Some(format!("funds hold each other in a circle: {}", path.join(", "))));
        }
        if !input.headings.contains(&Heading::new(column, Type::Text)) || !done.insert(last.clone()) {
            return Ok(None);
        }
        for entity in self.names_in(input, pieces, column)? {
            let mut theirs = Gathered { days: days.into(), ..Gathered::default() };
            self.bring(index, &entity, &mut theirs, false)?;
            path.push(entity);
            let theirs = Pieces::of_inputs(theirs.pieces);
            if let Some(circle) =
                self.circle((index, column, days), path, &theirs, done)?.filter(|_| !theirs.is_empty())
            {
                return Ok(Some(circle));
            }
            path.pop();
        }
        Ok(None)
    }

    /// Adds one entity's rows of an input.
    fn bring(&self, index: usize, entity: &Entity, gathered: &mut Gathered, is_needed: bool) -> Result<()> {
        let Some(input) = &self.dates[index] else { return Ok(()) };
        let (declared, relation, date, (is_off, changed)) =
            (&self.plan.inputs[index].declared, input.relation, self.date, input.is_off(entity));
        gathered.changed = gathered.changed.max(changed);
        if is_off {
            return Ok(());
        }
        let Found { dates, day, changed: moved } = input.find(entity, &gathered.days)?;
        let ((of_cell, changed), last) = (input.span(dates)?.pieces(entity)?, dates.last);
        (gathered.changed, gathered.days[index]) = (gathered.changed.max(changed).max(moved), day);
        match of_cell {
            Some(Ok(pieces)) => gathered.pieces.push((index, entity.clone(), pieces)),
            Some(Err(fault)) => gathered.fault = Some(format!("input `{}` of {entity}: {fault}", declared.name.value)),
            // A day without events is no fault.
            _ if declared.optional || !is_needed || !self.warehouse.is_snapshot(relation) => {}
            _ => {
                let when = match (declared.max_age_days, declared.at == At::Previous) {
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
        Ok(())
    }
}

impl Gathered {
    fn of(&self, input: usize) -> Pieces {
        Pieces::of_inputs(self.pieces.iter().filter(|(index, ..)| *index == input).cloned().collect())
    }
}
