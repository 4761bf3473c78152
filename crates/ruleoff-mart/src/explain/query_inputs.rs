//! What a model's query read: each input's cells and batches, and from there on down to the files.
//!
//! A return reads yesterday's, which read the day's before. So the trail goes to another date once, and there it ends.

use std::collections::BTreeSet;

use ruleoff_column::{Heading, Rows};
use ruleoff_schema::{Date, DateRange, Type, counted, listed};
use ruleoff_store::{BatchKey, Built, FILE};

use super::trace::{MEMBERS_SHOWN, Tracer};
use super::{Step, key_headings, spelled_key};
use crate::error::Result;
use crate::frame::Entity;
use crate::input::ModelInput;
use crate::model::{CompiledInput, CompiledModel, Method, Plan, Relation};
use crate::row_keys::all_rows;
use crate::warehouse::{Piece, Stored, Warehouse};

/// How many rows of an input's cell are followed.
const ROWS_FOLLOWED: usize = 3;

/// The names and values of a row's key.
type Key = Vec<(String, String)>;

/// A model, entity, date and row, and the one column that was followed if its inputs have one of the field's name.
pub(super) type Listed = (String, Entity, Date, Key, Option<String>);

impl Tracer<'_> {
    /// `step` is a column of the query, in the row that has `key`.
    pub(super) fn of_query(
        &self,
        then: &Warehouse,
        (compiled, plan): (&CompiledModel, &Plan),
        pieces: &[Piece],
        key: Key,
        step: Step,
    ) -> Result<Step> {
        let model = compiled.name.as_str();
        let is_passed_on = |input: &CompiledInput| input.read.iter().any(|heading| heading.name == step.name);
        let column = Some(step.name.clone()).filter(|_| plan.inputs.iter().any(is_passed_on));
        let is_first = !self.listed.borrow().iter().any(|(known, ..)| known == model);
        if !self.listed.borrow_mut().insert((model.into(), self.entity.clone(), self.date, key.clone(), column.clone()))
        {
            return Ok(Step { detail: Some("from the query above".into()), ..step });
        }
        let mut inputs = Vec::new();
        for (index, input) in plan.inputs.iter().enumerate() {
            let own: Vec<&Piece> = pieces.iter().filter(|piece| piece.is_for(index)).collect();
            let entities: BTreeSet<&str> = own.iter().filter_map(|piece| Some(&*piece.input.as_ref()?.1)).collect();
            let place = DateRange::spanning(own.iter().map(|piece| piece.date))
                .map(|dates| format!(" for {}, {dates}", listed(entities)));
            let rows = input.relation.as_ref().map(|_| counted(own.iter().map(|piece| piece.row_count()).sum(), "row"));
            let mut beneath = Vec::new();
            for (age, piece) in own.iter().rev().take(MEMBERS_SHOWN).enumerate().rev() {
                match (&piece.stored, &input.relation) {
                    (Stored::Cell(built), Some(Relation::Cells(from))) => {
                        let follows = age == 0 && !(self.is_on_another_date && piece.date != self.date);
                        let wanted = input.read.iter().filter(|heading| match &column {
                            Some(column) if is_passed_on(input) => heading.name == *column,
                            _ => heading.ty.is_number(),
                        });
                        beneath.extend(self.of_cell(
                            then,
                            *from,
                            (piece, built),
                            &key,
                            &wanted.collect::<Vec<_>>(),
                            follows,
                        )?);
                    }
                    (Stored::Batch { source, .. }, _) => {
                        beneath.push(of_batch(then, &input.declared.from, piece, source)?)
                    }
                    _ => {}
                }
            }
            inputs.push(Step {
                name: format!("input {}", input.declared.name.value),
                value: rows.or(Some("all rows".into())),
                detail: Some(format!("{}{}", input.declared.from.value, place.unwrap_or_default())),
                inputs: beneath,
                ..Step::default()
            });
        }
        let sql = match &plan.method {
            Method::Sql(_, sql) if is_first => sql.split_whitespace().collect::<Vec<_>>().join(" "),
            Method::Sql(..) => format!("the query of {model}"),
            Method::Calculation(name) => {
                let key: Vec<&str> = key.iter().map(|(_, part)| part.as_str()).collect();
                let mut working =
                    ModelInput::new(then, compiled, self.date).working(plan, name, pieces, &key, &step.name)?;
                // The working names what it took of the reference tables.
                working.inputs.extend(inputs.into_iter().filter(|input| !input.inputs.is_empty()));
                return Ok(Step {
                    expression: working.expression,
                    detail: working.detail,
                    inputs: working.inputs,
                    ..step
                });
            }
        };
        Ok(Step { expression: Some(sql), inputs, ..step })
    }

    /// The `wanted` values of a cell, in those rows that agree with `key` as far as they share its columns.
    fn of_cell(
        &self,
        then: &Warehouse,
        model: usize,
        (piece, built): (&Piece, &Built),
        key: &Key,
        wanted: &[&Heading],
        follows: bool,
    ) -> Result<Vec<Step>> {
        let (model, rows) = (&then.mart.models[model], all_rows(then.head.store(), built)?);
        let value =
            |row: usize, name: &str| rows.entry(name).and_then(|(heading, values)| values.spelled(row, heading.ty));
        let agrees = |&row: &usize| {
            key.iter().all(|(name, part)| rows.get(name).is_none() || value(row, name).unwrap_or_default() == *part)
        };
        let (keys, mut steps): (Rows, _) = (rows.only(&key_headings(built)), Vec::new());
        for row in (0..rows.len()).filter(agrees).take(ROWS_FOLLOWED) {
            let (tracer, key) = (self.moved_to(&piece.entity, piece.date), spelled_key(&keys, row));
            let of_row = Some(key.join(",").trim_matches(',').to_string())
                .filter(|key| !key.is_empty())
                .map(|key| format!(" of {key}"));
            for Heading { name, .. } in wanted.iter().filter(|heading| value(row, &heading.name).is_some()) {
                let step = match follows {
                    true => tracer.stored(then.head.commit(), &model.stored_as, name, &key)?,
                    false => Step { value: value(row, name), ..Step::default() },
                };
                steps.push(Step {
                    name: format!("{}.{name}{} on {}", model.name, of_row.as_deref().unwrap_or_default(), piece.date),
                    ..step
                });
            }
        }
        Ok(steps)
    }
}

fn of_batch(then: &Warehouse, table: &str, piece: &Piece, source: &std::sync::Arc<str>) -> Result<Step> {
    let (date, file) =
        (piece.member.as_ref().map_or(piece.date, |member| member.sent_for), Heading::new(FILE, Type::Text));
    let files = then
        .head
        .store()
        .read(&piece.batch_rows().iter().collect::<Vec<_>>(), std::slice::from_ref(&file))?
        .column_or_nulls(&file);
    let files: BTreeSet<&str> = (0..files.len()).filter_map(|row| files.text(row)).collect();
    let key = BatchKey { date, entity: piece.entity.clone(), source: source.clone() };
    Ok(Step {
        name: format!("{table} of {} on {date}", piece.entity),
        value: Some(counted(piece.row_count(), "row")),
        source: Some(source.to_string()),
        file: (!files.is_empty()).then(|| listed(files)),
        commit_id: then.head.batches(table, DateRange::day(date))?.get(&key).map(|batch| batch.commit),
        ..Step::default()
    })
}
