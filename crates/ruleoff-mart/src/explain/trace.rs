//! Follows a stored value back through the fields, lookups and models that it was computed from.

use super::query_inputs::Listed;
use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use ruleoff_column::Heading;
use ruleoff_expr::{Expression, Failure, Scope};
use ruleoff_schema::{CommitId, Date, DateRange, Project, counted};
use ruleoff_store::{Built, Snapshot, Stamp};

use super::origins::{self, Rates};
use super::{Step, Unfolding, key_headings, spelled_key};
use crate::error::Result;
use crate::evaluate::{Extent, Level, Lookups, with_rows};
use crate::extension::Extension;
use crate::frame::{Entity, Frame, MEMBER_PATH};
use crate::input::ModelInput;
use crate::model::CompiledModel;
use crate::model::{EARLIER_CURRENCY, EARLIER_RATE, ENTRY_TYPE, EVENT_DATE, Mart, Origin, Parts, Slot};
use crate::read_set::ReadSet;
use crate::row_keys::all_rows;
use crate::warehouse::{Piece, Stored, Warehouse};

/// How many of a group's rows are listed.
pub(super) const MEMBERS_SHOWN: usize = 10;

pub(crate) struct Tracer<'a> {
    head: &'a Snapshot,
    extension: Option<Extension>,
    pub(super) entity: Entity,
    pub(super) date: Date,
    marts: Rc<RefCell<BTreeMap<CommitId, Rc<Mart>>>>,
    /// Model and field. A value that is used twice is followed once.
    followed: RefCell<BTreeSet<(String, String)>>,
    /// The inputs of queries that have been listed, in any cell.
    pub(super) listed: Rc<RefCell<BTreeSet<Listed>>>,
    /// Whether it has left the date that was asked about.
    pub(super) is_on_another_date: bool,
    unfolding: Option<&'a Unfolding>,
}

/// One field being evaluated again.
struct Again<'a> {
    input: ModelInput<'a>,
    stamp: &'a Stamp,
    built: &'a Built,
    key: &'a [String],
}

impl<'a> Tracer<'a> {
    pub fn new(head: &'a Snapshot, extension: Option<Extension>, entity: &str, date: Date) -> Tracer<'a> {
        Tracer {
            head,
            extension,
            entity: entity.into(),
            date,
            marts: Rc::default(),
            followed: RefCell::default(),
            listed: Rc::default(),
            is_on_another_date: false,
            unfolding: None,
        }
    }

    pub fn unfolding(self, unfolding: Option<&'a Unfolding>) -> Tracer<'a> {
        Tracer { unfolding, ..self }
    }

    /// For another cell, with the models that it has compiled.
    pub fn moved_to(&self, entity: &str, date: Date) -> Tracer<'a> {
        let is_on_another_date = self.is_on_another_date || date != self.date;
        Tracer {
            marts: self.marts.clone(),
            listed: self.listed.clone(),
            is_on_another_date,
            unfolding: self.unfolding,
            ..Tracer::new(self.head, self.extension, entity, date)
        }
    }

    fn mart_at(&self, commit: CommitId) -> Result<Rc<Mart>> {
        if let Some(mart) = self.marts.borrow().get(&commit) {
            return Ok(mart.clone());
        }
        let mut mart = Mart::compile(Project::from_files(self.head.earlier(commit).project_files()?)?)?;
        mart.extension = self.extension;
        Ok(self.marts.borrow_mut().entry(commit).or_insert(mart.into()).clone())
    }

    /// A cell as of a commit, with its key and `columns`, and the row that has `key`.
    fn row_at(
        &self,
        at: CommitId,
        model: &str,
        columns: &[&str],
        key: &[String],
    ) -> Result<Option<(std::sync::Arc<Built>, Frame, usize)>> {
        let Some(built) = self.head.earlier(at).cell(model, &self.entity, self.date)?.and_then(|cell| cell.built)
        else {
            return Ok(None);
        };
        let fields = columns.iter().filter_map(|name| Some(Heading::new(*name, built.layout.field(name)?.ty)));
        let keys = self.head.store().read_cells(&[&built], &key_headings(&built))?;
        let frame = Frame::of_cells(
            self.head.store(),
            &[(&self.entity, &built)],
            &key_headings(&built).into_iter().chain(fields).collect::<Vec<_>>(),
        )?;
        Ok((0..keys.len()).find(|&row| spelled_key(&keys, row) == key).map(|row| (built, frame, row)))
    }

    /// A field as it stood at a commit. `model` is the name that the cells are kept under, which is the same at all commits.
    pub fn stored(&self, at: CommitId, model: &str, field: &str, key: &[String]) -> Result<Step> {
        let mut step = Step { name: field.into(), ..Step::default() };
        let Some((built, frame, row)) = self.row_at(at, model, &[field], key)? else { return Ok(step) };
        step.value = frame.rows.entry(field).and_then(|(heading, column)| column.spelled(row, heading.ty));
        if !self.followed.borrow_mut().insert((model.into(), field.into())) {
            return Ok(Step { detail: Some("as above".into()), ..step });
        }
        let stamp = built.layout.field(field).map_or(&built.layout.rows, |stored| &stored.stamp);
        // The files that computed it know it by the name that it had then.
        if let Some((then, name)) = self.head.as_named_at(stamp.computed, model, field)? {
            let traced = Tracer { head: &then, ..self.moved_to(&self.entity, self.date) }.stored(
                stamp.computed,
                model,
                &name,
                key,
            )?;
            return Ok(Step { name: step.name, value: step.value, ..traced });
        }
        step.commit_id = Some(stamp.changed);
        let mart = self.mart_at(stamp.computed)?;
        let compiled = &mart.models[mart.keeper_of(model).map_or_else(|| mart.model_index(model), Ok)?];
        let index = compiled.fields.iter().position(|known| known.heading.name == field);
        step.expression = index.map(|index| compiled.fields[index].text.clone());

        let named: Vec<&str> = index
            .iter()
            .flat_map(|&index| &compiled.fields[index].needs.fields)
            .map(|&named| compiled.fields[named].heading.name.as_str())
            .collect();
        let Some((built, stored, row)) = self.row_at(stamp.computed, model, &named, key)? else {
            return Ok(Step { detail: Some("the field was retired before this row came".into()), ..step });
        };
        let trace = |again: &Again, level: &Level, rates: &Rates| self.inputs(again, level, row, index, field, rates);
        Ok(match self.evaluate_again(&mart, (compiled, index), (stamp, &built, &stored), key, trace)? {
            Ok(inputs) => Step { inputs, ..step },
            Err(failure) => Step { detail: Some(format!("it cannot be evaluated again: {failure}")), ..step },
        })
    }

    /// For some rows of a cell, by their places: each name in a field's expression, with its value.
    pub fn named_values(&self, model: &str, built: &Built, field: &str, rows: &[usize]) -> Result<Vec<Vec<Step>>> {
        let Some(stamp) = built.layout.field(field).map(|stored| &stored.stamp) else { return Ok(Vec::new()) };
        if let Some((then, _)) = self.head.as_named_at(stamp.computed, model, field)? {
            let (built, tracer) = (
                then.cell(model, &self.entity, self.date)?.and_then(|cell| cell.built),
                self.moved_to(&self.entity, self.date),
            );
            return built.map_or(Ok(Vec::new()), |built| {
                Tracer { head: &then, ..tracer }.named_values(model, &built, field, rows)
            });
        }
        let mart = self.mart_at(stamp.computed)?;
        let compiled = &mart.models[mart.keeper_of(model).map_or_else(|| mart.model_index(model), Ok)?];
        let Some((index, field)) = compiled.field(field) else { return Ok(Vec::new()) };
        let stored = Frame::new(all_rows(self.head.store(), built)?, [(self.entity.clone(), built.row_count())]);
        let values = |_: &Again, level: &Level, _: &Rates| {
            let of_row = |&row: &usize| {
                single_valued(level, &field.expression).map(|slot| origins::valued(level, row, slot)).collect()
            };
            Ok(rows.iter().map(of_row).collect())
        };
        Ok(self
            .evaluate_again(&mart, (compiled, Some(index)), (stamp, built, &stored), &[], values)?
            .unwrap_or_default())
    }

    /// Sets up the rows that a field was computed over, as its stamp names them, and hands them to `look`.
    fn evaluate_again<T>(
        &self,
        mart: &Mart,
        (model, field): (&CompiledModel, Option<usize>),
        (stamp, built, stored): (&Stamp, &Built, &Frame),
        key: &[String],
        look: impl Fn(&Again, &Level, &Rates) -> Result<T>,
    ) -> Result<std::result::Result<T, Failure>> {
        let warehouse = Warehouse::new(mart, self.head.earlier(stamp.computed)).with_origins();
        let again = Again { input: ModelInput::new(&warehouse, model, self.date), stamp, built, key };
        let (mut read_set, mut last_failure) = (ReadSet::of_rows(stamp, built), Failure(String::new()));
        // What chose the rows may be older than the field.
        for pinned in [stamp, &built.layout.rows] {
            read_set.add_lookups_of(pinned);
            read_set.add_columns(pinned.base_columns());
            let (needs, rates) = (model.needs_of(&Parts::of_fields(field)), Rates::default());
            let input = again
                .input
                .read_as(&read_set, std::slice::from_ref(&self.entity), &model.input_headings(&needs))?
                .frame;
            let lookups =
                Lookups::new(&warehouse, model, &needs, &read_set, Extent::of(self.date, DateRange::day(self.date)))?
                    .observed_by(&rates);
            match with_rows(&lookups, input, false, Some(stored), |level| Ok(look(&again, level, &rates))) {
                Ok(seen) => return seen.map(Ok),
                Err(failure) => last_failure = failure,
            }
        }
        Ok(Err(last_failure))
    }

    fn inputs(
        &self,
        again: &Again,
        level: &Level,
        row: usize,
        field: Option<usize>,
        name: &str,
        rates: &Rates,
    ) -> Result<Vec<Step>> {
        let model = again.input.model;
        let members: Vec<usize> = level
            .members
            .iter()
            .flat_map(|(_, groups)| (0..groups.ids.len()).filter(|&member| groups.ids[member] as usize == row))
            .collect();
        // A key is the same in all rows of its group, so the first tells of them all.
        let (level, row) = match (level.members, members.first()) {
            (Some((rows, _)), Some(&first)) if field.is_none_or(|field| model.fields[field].is_key) => (rows, first),
            _ => (level, row),
        };
        let Some(field) = field.map(|field| &model.fields[field]) else {
            return Ok(vec![self.slot(again, level, row, &Slot::Input(name.into()))?]);
        };
        rates.clear();
        if let Err(Failure(failure)) = field.expression.evaluate(level) {
            return Ok(vec![Step { name: "not evaluated".into(), detail: Some(failure), ..Step::default() }]);
        }
        let rates = rates.steps(level.members.is_some(), row, &members);
        let mut steps = self.named(again, level, row, &field.expression)?;
        if let Some((rows, _)) = level.members.filter(|_| field.expression.uses.aggregate) {
            steps.push(self.members_step(again, rows, &members, (name, &field.expression))?);
        }
        if field.expression.uses.window {
            steps.push(Step {
                name: "window".into(),
                value: Some(format!("within the cell's {}", counted(level.row_count(), "row"))),
                ..Step::default()
            });
        }
        steps.extend(rates);
        Ok(steps)
    }

    /// The rows beneath a group, with the values that its aggregates took.
    fn members_step(
        &self,
        again: &Again,
        rows: &Level,
        members: &[usize],
        (field, expression): (&str, &Expression),
    ) -> Result<Step> {
        let model = again.input.model;
        let slots = expression.slots.iter().map(|&slot| &model.slots[slot]);
        let is_read = |slot: &&Slot| matches!(slot, Slot::Input(_) | Slot::Looked(..));
        let member = |&row: &usize| {
            let values = slots.clone().filter(is_read).map(|slot| origins::valued(rows, row, slot));
            let values: Vec<String> =
                values.map(|step| format!("{} {}", step.name, step.value.as_deref().unwrap_or("null"))).collect();
            let (name, mut inputs) = (rows.describe(row), Vec::new());
            let id = (self.unfolding.is_some() && !values.is_empty())
                .then(|| format!("{}.{field} {} {} {name}", model.name, self.entity, self.date).replace('\n', " "));
            if self.unfolding.zip(id.as_ref()).is_some_and(|(unfolding, id)| unfolding.open.contains(id)) {
                // What was followed for another row says nothing of this one.
                let tracer = self.moved_to(&self.entity, self.date);
                for slot in slots.clone().filter(is_read) {
                    inputs.push(tracer.slot(again, rows, row, slot)?);
                }
            }
            let value = Some(if values.is_empty() { "counted".into() } else { values.join(", ") });
            Ok(Step { name, value, row_id: id, inputs, ..Step::default() })
        };
        let shown = self.unfolding.map_or(MEMBERS_SHOWN, |unfolding| unfolding.rows);
        Ok(Step {
            name: format!("rows of {}", model.from),
            value: Some(members.len().to_string()),
            detail: (members.len() > shown).then(|| format!("the first {shown} follow")),
            unlisted_rows: self.unfolding.map(|_| members.len().saturating_sub(shown)),
            inputs: members.iter().take(shown).map(member).collect::<Result<_>>()?,
            ..Step::default()
        })
    }

    /// The names in an expression that have one value for the row.
    fn named(&self, again: &Again, level: &Level, row: usize, expression: &Expression) -> Result<Vec<Step>> {
        single_valued(level, expression).map(|slot| self.slot(again, level, row, slot)).collect()
    }

    /// A column of the base rows, in the row that has `key`.
    fn base(&self, again: &Again, at: CommitId, column: &str, key: &[String], step: Step) -> Result<Step> {
        let (model, then) = (again.input.model, again.input.warehouse.earlier(at));
        let base_rows = ModelInput::new(&then, model, self.date)
            .base_rows_from(Some(&again.built.source))?
            .remove(&self.entity)
            .unwrap_or_default();
        let part = |name: &str| {
            model.input_key.iter().zip(key).find(|(heading, _)| heading.name == name).map(|(_, part)| part.as_str())
        };
        let holds_it = |piece: &&Piece| {
            part(EVENT_DATE).filter(|_| model.period.is_some()).is_none_or(|date| date == piece.date.to_string())
                && piece.member.as_ref().is_none_or(|member| part(MEMBER_PATH) == Some(&member.path))
        };
        let own_key = |names: &[&String]| -> Vec<String> {
            names.iter().map(|name| part(name).unwrap_or_default().into()).collect()
        };
        Ok(match (&model.origin, base_rows.pieces.iter().find(holds_it)) {
            (Origin::Query(plan), _) => {
                let key = model.input_key.iter().map(|heading| heading.name.clone()).zip(key.iter().cloned()).collect();
                self.of_query(&then, (model, plan), &base_rows.pieces, key, step)?
            }
            (Origin::Keys(_), _) => Step { detail: Some(format!("a key of {}", model.base)), ..step },
            _ if part(ENTRY_TYPE).is_some_and(|entry| model.reclass.is_some() && entry != "event") => {
                Step { detail: Some("a reclass entry: the balance of the period's earlier days".into()), ..step }
            }
            (_, Some(Piece { stored: Stored::Cell(built), date, .. })) if built.layout.column(column).is_some() => {
                let key = own_key(&built.layout.key.iter().map(|(name, _)| name).collect::<Vec<_>>());
                Step {
                    name: format!("{}.{column} on {date}", model.from),
                    ..self.moved_to(&self.entity, *date).stored(at, model.leading_relation(), column, &key)?
                }
            }
            (_, Some(piece @ Piece { stored: Stored::Batch { source, .. }, .. })) => {
                let table = then.mart.table(&model.base);
                origins::of_batch(
                    &then,
                    table,
                    (piece, source),
                    column,
                    &own_key(&table.key.iter().collect::<Vec<_>>()),
                    step,
                )?
            }
            _ => step,
        })
    }

    fn slot(&self, again: &Again, level: &Level, row: usize, slot: &Slot) -> Result<Step> {
        let model = again.input.model;
        let step = origins::valued(level, row, slot);
        if level.members.is_some() && model.key_for(slot).is_some() {
            return Ok(Step { detail: Some("the group's key".into()), ..step });
        }
        Ok(match slot {
            Slot::Entity | Slot::Date => step,
            Slot::Field(index) if model.is_grouped() && level.members.is_none() => {
                let field = &model.fields[*index];
                Step {
                    expression: Some(field.text.clone()),
                    inputs: self.named(again, level, row, &field.expression)?,
                    ..step
                }
            }
            Slot::Field(_) => self.stored(again.stamp.computed, &model.stored_as, &step.name, again.key)?,
            Slot::Input(name) => {
                let at = again
                    .stamp
                    .base_columns()
                    .find(|&(column, _)| column == name)
                    .map_or(again.stamp.rows_at(), |(_, at)| at);
                let key: Vec<String> = model
                    .input_key
                    .iter()
                    .map(|key| level.frame.rows.column_or_nulls(key).spelled(row, key.ty).unwrap_or_default())
                    .collect();
                match model.parent {
                    Some(_) => Step {
                        name: format!("{}.{name}", model.from),
                        ..self.stored(at, model.leading_relation(), name, &key)?
                    },
                    None => self.base(again, at, name, &key, step)?,
                }
            }
            Slot::Looked(index, column) => {
                let lookup = &model.lookups[*index];
                let is_new = self.followed.borrow_mut().insert((model.name.clone(), format!("{}.", lookup.name)));
                let parts = lookup
                    .on
                    .iter()
                    .chain(&lookup.at)
                    .filter(|_| is_new)
                    .map(|part| self.named(again, level, row, part));
                let mut inputs: Vec<Step> = parts.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect();
                // The key is named in the detail already, unless it took another lookup to find it.
                inputs.retain(|input| input.name.contains('.') && !input.name.starts_with(&format!("{}.", model.from)));
                Step { inputs, ..origins::of_lookup(level, row, *index, column, step) }
            }
        })
    }
}

/// The names in an expression that have one value for each row, or group.
fn single_valued<'l>(level: &'l Level, expression: &'l Expression) -> impl Iterator<Item = &'l Slot> {
    let model = level.lookups.model;
    let slots =
        expression.slots.iter().filter(|&&slot| level.members.is_none() || model.varying_within_groups(slot).is_none());
    let is_hidden =
        |slot: &Slot| matches!(slot, Slot::Input(name) if [EARLIER_CURRENCY, EARLIER_RATE].contains(&name.as_str()));
    slots.map(|&slot| &model.slots[slot]).filter(move |slot| !is_hidden(slot))
}
