//! Finds each input of a model's query for one cell, and runs the query over them.

use std::collections::BTreeSet;

use ruleoff_column::Heading;
use ruleoff_expr::Failure;
use ruleoff_schema::{CommitId, Date, DateRange, Type, counted};

use super::roster::ENTITIES;
use super::{CellRows, Piece, Reach, Stock, Supplied, Supplies, Supply};
use crate::Result;
use crate::frame::Entity;
use crate::model::{CompiledInput, CompiledModel, Plan, Whose};
use crate::warehouse::Warehouse;

/// A cell's inputs so far.
#[derive(Default)]
struct Gathered {
    pieces: Vec<Piece>,
    reaches: Vec<Reach>,
    changed: CommitId,
    fault: Option<String>,
}

impl Warehouse<'_> {
    pub(super) fn query_supplies(&self, model: &CompiledModel, plan: &Plan, date: Date) -> Result<Supplies> {
        let Some(first) = &plan.inputs[0].stock else { return Ok(Supplies::new()) };
        let mut supplies = self.dated_supplies(model, first, date)?;
        for (entity, supply) in std::mem::take(&mut supplies) {
            let Supply::Batch(own) = supply else {
                supplies.insert(entity, supply);
                continue;
            };
            let mut gathered = Gathered::default();
            gathered.add(0, &entity, &own);
            if !self.gather_inputs(plan, &entity, date, &mut gathered)? {
                continue;
            }
            let Gathered { pieces, reaches, changed, fault } = gathered;
            let supplied = Supplied { changed, pieces: pieces.into(), reaches, ..Supplied::default() };
            supplies
                .insert(entity, fault.map_or(Supply::Batch(supplied.into()), |fault| Supply::Unusable(fault.into())));
        }
        Ok(supplies)
    }

    /// `false` where an input's entity is null, and so there is no cell.
    fn gather_inputs(&self, plan: &Plan, own: &Entity, date: Date, gathered: &mut Gathered) -> Result<bool> {
        let roster = self.roster()?;
        for (index, input) in plan.inputs.iter().enumerate().skip(1) {
            let Some(stock) = &input.stock else {
                gathered.changed = gathered.changed.max(self.last_change_by(&input.declared.from, date)?);
                continue;
            };
            if matches!(input.whose, Whose::Attribute(_) | Whose::Named(..)) {
                gathered.changed = gathered.changed.max(self.last_change_by(ENTITIES, date)?);
            }
            match &input.whose {
                Whose::Own => drop(self.bring(index, input, stock, own, date, gathered, true)?),
                Whose::Constant(entity) => drop(self.bring(index, input, stock, entity, date, gathered, true)?),
                Whose::Attribute(column) => match roster.attribute(own, date, column) {
                    Ok(None) => return Ok(false),
                    Ok(Some(entity)) => drop(self.bring(index, input, stock, &entity.into(), date, gathered, true)?),
                    Err(dispute) => gathered.fault = Some(dispute),
                },
                Whose::Named(earlier, column) => {
                    let pieces = gathered.of(*earlier);
                    for entity in self.names_in(&plan.inputs[*earlier], &pieces, column)? {
                        // Most of what a fund holds is no fund.
                        let brought =
                            self.bring(index, input, stock, &entity, date, gathered, roster.knows(&entity, date))?;
                        let circle = self.circle(
                            input,
                            column,
                            date,
                            &mut vec![own.clone(), entity],
                            &brought,
                            &mut BTreeSet::new(),
                        )?;
                        gathered.fault = gathered.fault.take().or(circle);
                    }
                }
            }
        }
        Ok(true)
    }

    fn names_in(&self, input: &CompiledInput, pieces: &[Piece], column: &str) -> Result<BTreeSet<Entity>> {
        let Some(stock) = input.stock.as_ref().filter(|_| !pieces.is_empty()) else { return Ok(BTreeSet::new()) };
        let heading = Heading::new(column, Type::Text);
        let headings: Vec<Heading> =
            input.key.iter().filter(|key| **key != heading).cloned().chain([heading.clone()]).collect();
        let names =
            self.read_pieces(stock, &[(&pieces[0].entity, pieces)], &headings, &[])?.rows.column_or_nulls(&heading);
        Ok((0..names.len()).filter_map(|row| names.text(row)).map(Entity::from).collect())
    }

    /// Follows a look-through on from the last entity of `path`, whose rows are `pieces`.
    fn circle(
        &self,
        input: &CompiledInput,
        column: &str,
        date: Date,
        path: &mut Vec<Entity>,
        pieces: &[Piece],
        done: &mut BTreeSet<Entity>,
    ) -> Result<Option<String>> {
        let (Some(stock), Some((last, above))) = (&input.stock, path.split_last()) else { return Ok(None) };
        if above.contains(last) {
            return Ok(Some(format!("funds hold each other in a circle: {}", path.join(", "))));
        }
        if !input.headings.contains(&Heading::new(column, Type::Text)) || !done.insert(last.clone()) {
            return Ok(None);
        }
        for entity in self.names_in(input, pieces, column)? {
            let pieces = self.bring(0, input, stock, &entity, date, &mut Gathered::default(), false)?;
            path.push(entity);
            if let Some(circle) = self.circle(input, column, date, path, &pieces, done)?.filter(|_| !pieces.is_empty())
            {
                return Ok(Some(circle));
            }
            path.pop();
        }
        Ok(None)
    }

    /// Adds one entity's rows of an input, and gives them.
    #[expect(clippy::too_many_arguments)]
    fn bring(
        &self,
        index: usize,
        input: &CompiledInput,
        stock: &Stock,
        entity: &Entity,
        date: Date,
        gathered: &mut Gathered,
        is_needed: bool,
    ) -> Result<Vec<Piece>> {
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
            for &day in self.stock_dates(stock)?.iter().rev().filter(|&&day| dates.contains(day)).collect::<Vec<_>>() {
                if self.offered(stock, day)?.supplies.contains_key(entity) {
                    dates.first = day;
                    break;
                }
            }
        }
        let (supply, changed) = self.gather(stock, entity, (dates, date), &self.days(stock, dates)?)?;
        gathered.changed = gathered.changed.max(changed);
        match supply {
            Some(Supply::Batch(supplied)) => return Ok(gathered.add(index, entity, &supplied)),
            Some(Supply::Unusable(fault)) => {
                gathered.fault = Some(format!("input `{}` of {entity}: {fault}", declared.name.value))
            }
            // A day without events is no fault.
            _ if declared.optional || !is_needed || !self.is_snapshot(stock) => {}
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
        if let &Stock::Cells(model) = stock {
            gathered.reaches.push(Reach { model, entity: entity.clone(), dates });
        }
        Ok(Vec::new())
    }

    pub(super) fn run_query(
        &self,
        model: &CompiledModel,
        plan: &Plan,
        date: Date,
        supplied: &Supplied,
    ) -> Result<CellRows> {
        let mut inputs = Vec::new();
        for (index, input) in plan.inputs.iter().enumerate() {
            let pieces: Vec<Piece> = supplied.pieces.iter().filter(|piece| piece.is_for(index)).cloned().collect();
            inputs.push(match &input.stock {
                Some(stock) => {
                    self.read_pieces(stock, &[(&Entity::default(), &pieces)], &input.headings, &input.key)?.rows
                }
                None => {
                    let timeline = self.whole_timeline(&input.declared.from, &input.sources, DateRange::day(date))?;
                    let spans: Vec<u32> = timeline.spans_on(date).collect();
                    let mut named = input.headings.iter().filter(|heading| plan.may_read(&heading.name));
                    if let Some(dispute) =
                        named.find_map(|heading| spans.iter().find_map(|&span| timeline.dispute(&heading.name, span)))
                    {
                        return Ok(Err(Failure(dispute.into())));
                    }
                    timeline.rows().take(&spans)
                }
            });
        }
        Ok(plan.query.run(&inputs).and_then(|rows| {
            let names = || model.input_key.iter().map(|heading| &heading.name);
            let keys = rows.sort_keys(names());
            let order = keys.order();
            match keys.runs(&order).find(|run| run.len() > 1) {
                Some(run) => Err(Failure(format!(
                    "the query gives {} for one key: {}",
                    counted(run.len(), "row"),
                    rows.describe(run[0] as usize, names())
                ))),
                None => Ok(rows.take(&order)),
            }
        }))
    }
}

impl Piece {
    fn is_for(&self, input: usize) -> bool {
        self.input.as_ref().is_some_and(|(index, _)| *index == input)
    }
}

impl Gathered {
    fn add(&mut self, input: usize, entity: &Entity, supplied: &Supplied) -> Vec<Piece> {
        let pieces: Vec<Piece> = supplied
            .pieces
            .iter()
            .map(|piece| Piece { input: Some((input, entity.clone())), ..piece.clone() })
            .collect();
        self.pieces.extend(pieces.iter().cloned());
        self.reaches.extend(supplied.reaches.iter().cloned());
        self.changed = self.changed.max(supplied.changed);
        pieces
    }

    fn of(&self, input: usize) -> Vec<Piece> {
        self.pieces.iter().filter(|piece| piece.is_for(input)).cloned().collect()
    }
}
