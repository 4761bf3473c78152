//! Carries the totals of a period on from one date to the next, so that its daily cells do not each read all its rows.
//!
//! A row's own columns read the same on every date, and what it looks up does not. So rows are first totalled by those
//! of their own columns that the rest goes by, and each date then takes these subtotals for its rows:
//!
//! ```text
//! group_by = ["security.sector"]      amount = "sum(amount)"
//!
//! rows           so far              on 3 Jan          the cell of 3 Jan
//! 2 Jan  A  10   A  2 Jan  10        A  15  Energy     Energy  22
//! 3 Jan  A   5   A  3 Jan  15        B   7  Energy
//! 3 Jan  B   7   B  3 Jan   7
//! ```
//!
//! The result is exactly that of reading all rows. A cell that fails here is computed from its rows after all.

use std::sync::Arc;

use ruleoff_column::{Column, Heading, Rows, SortKeys};
use ruleoff_expr::{Aggregate, Expression, Scope, Steps, Subtotals};
use ruleoff_schema::{Date, EFFECTIVE_DATE, Type};

use super::{Level, Lookups, Result};
use crate::frame::Frame;
use crate::model::{CompiledModel, Slot};

/// How many rows a row of subtotals stands for. No column of a user's has a space in its name.
pub(super) const ROW_COUNT: &str = "row count";

/// How one model's totals are carried on.
pub(crate) struct Carry {
    /// By condition of `where`: whether it is put to the rows themselves.
    pub(super) is_early: Vec<bool>,
    /// What subtotals are told apart by: columns of the rows, and key fields that are made of nothing else.
    keys: Vec<Slot>,
    aggregates: Vec<Arc<Aggregate>>,
}

/// Some entities' subtotals for all dates of a period.
pub(crate) struct RunningTotals {
    /// A row for each entity, key and day.
    steps: Frame,
    days: Vec<i64>,
    /// Where each entity's and key's steps end.
    ends: Vec<u32>,
}

pub(super) fn key_name(field: usize) -> String {
    format!("key {field}")
}

fn names_of(aggregate: usize) -> [String; 2] {
    [format!("total {aggregate}"), format!("nulls {aggregate}")]
}

/// Whether a slot gives a row the same value on every date.
fn is_steady(model: &CompiledModel, slot: &Slot) -> bool {
    match slot {
        Slot::Input(_) | Slot::Entity => true,
        Slot::Looked(..) | Slot::Date => false,
        Slot::Field(field) => is_steady_throughout(model, &model.fields[*field].expression),
    }
}

fn is_steady_throughout(model: &CompiledModel, expression: &Expression) -> bool {
    !expression.uses.fx && expression.slots.iter().all(|&slot| is_steady(model, &model.slots[slot]))
}

impl Carry {
    /// `None` unless it groups a period by aggregates that can be carried on.
    pub fn of(model: &CompiledModel) -> Option<Carry> {
        let grouping = model
            .grouping
            .as_ref()
            .filter(|_| model.period.is_some() && model.reclass.is_none() && model.plan().is_none())?;
        let of_lookups = || model.lookups.iter().flat_map(|lookup| lookup.on.iter().chain(&lookup.at));
        let key_fields = model.fields.iter().filter(|field| field.is_key).map(|field| &field.expression);
        if key_fields.chain(&model.filters).chain(of_lookups()).any(|of_rows| of_rows.uses.window) {
            return None;
        }
        let aggregates: Vec<_> = model.fields.iter().flat_map(|field| &field.expression.aggregates).cloned().collect();
        let can_run_on = |aggregate: &Arc<Aggregate>| {
            aggregate.can_run_on && aggregate.slots.iter().all(|&slot| is_steady(model, &model.slots[slot]))
        };
        let is_early = model.filters.iter().map(|filter| is_steady_throughout(model, filter)).collect();
        let mut carry = Carry { is_early, keys: Vec::new(), aggregates };
        grouping.iter().for_each(|slot| carry.keep(model, slot));
        for filter in model.filters.iter().filter(|filter| !is_steady_throughout(model, filter)) {
            carry.keep_all(model, filter);
        }
        (0..model.lookups.len())
            .filter(|&lookup| !model.lookups[lookup].optional)
            .for_each(|lookup| carry.keep_keys(model, lookup));
        carry.aggregates.iter().all(can_run_on).then_some(carry)
    }

    /// Sees that a slot can be worked out for a row of subtotals.
    fn keep(&mut self, model: &CompiledModel, slot: &Slot) {
        match slot {
            Slot::Entity | Slot::Date => {}
            Slot::Looked(lookup, _) => self.keep_keys(model, *lookup),
            Slot::Field(field) if !is_steady(model, slot) => self.keep_all(model, &model.fields[*field].expression),
            Slot::Input(_) | Slot::Field(_) => self.keys.extend((!self.keys.contains(slot)).then(|| slot.clone())),
        }
    }

    fn keep_all(&mut self, model: &CompiledModel, expression: &Expression) {
        expression.slots.iter().for_each(|&slot| self.keep(model, &model.slots[slot]));
    }

    fn keep_keys(&mut self, model: &CompiledModel, lookup: usize) {
        model.lookups[lookup].on.iter().chain(&model.lookups[lookup].at).for_each(|part| self.keep_all(model, part));
    }

    pub fn has_key(&self, column: &str) -> bool {
        self.keys.iter().any(|key| matches!(key, Slot::Input(name) if name == column))
    }

    /// `rows` have their dates. No total is wanted for a date before `first`.
    pub fn totals(&self, lookups: &Lookups, mut rows: Frame, first: Date) -> Result<RunningTotals> {
        let model = lookups.model;
        for (filter, _) in model.filters.iter().zip(&self.is_early).filter(|(_, is_early)| **is_early) {
            rows = rows.take(&filter.evaluate(&Level::new(lookups, &rows))?.true_rows());
        }
        let level = Level::new(lookups, &rows);
        let keys = self.keys.iter().map(|slot| level.slot(slot, None)).collect::<Result<Vec<_>>>()?;
        let days = rows.rows.column(EFFECTIVE_DATE)?.as_wholes().unwrap_or_default();
        let days: Vec<i64> = days.iter().map(|&day| day.max(first.days())).collect();
        let series = SortKeys::of_groups(level.cells()).groups_by(&keys);
        let groups = SortKeys::of_groups(&series).then(&Column::whole(days.clone())).groups();
        let (steps, mut all) = (Steps::of(&series, &groups), Rows::new(groups.count()));
        for (slot, key) in self.keys.iter().zip(&keys) {
            let heading = match slot {
                Slot::Field(field) => Some(Heading::new(key_name(*field), model.fields[*field].heading.ty)),
                Slot::Input(name) => model.inputs.iter().find(|heading| heading.name == *name).cloned(),
                _ => None,
            };
            heading.into_iter().for_each(|heading| all.set(heading, key.take(&groups.first_rows)));
        }
        all.set(Heading::new(ROW_COUNT, Type::Integer), Column::whole(steps.counted(groups.sizes().to_vec())));
        for (place, aggregate) in self.aggregates.iter().enumerate() {
            let (Subtotals { values, nulls }, [total, of_nulls]) =
                (aggregate.so_far(&level, &groups, &steps)?, names_of(place));
            let ty = if values.as_text().is_some() { Type::Text } else { Type::DECIMAL };
            all = all.with(Heading::new(total, ty), values).with(Heading::new(of_nulls, Type::Integer), nulls);
        }
        let starts = (0..).zip(steps.starts()).filter(|(_, starts)| **starts).map(|(step, _)| step);
        Ok(RunningTotals {
            steps: rows.remade(all, |_, end| groups.first_rows.partition_point(|&first| (first as usize) < end)),
            days: groups.first_rows.iter().map(|&row| days[row as usize]).collect(),
            ends: starts.chain([groups.count() as u32]).skip(1).collect(),
        })
    }

    pub(super) fn subtotals(&self, aggregate: &Aggregate, rows: &Rows) -> Option<Subtotals> {
        let place = self.aggregates.iter().position(|known| std::ptr::eq(&**known, aggregate))?;
        let [values, nulls] = names_of(place).map(|name| rows.get(&name).cloned());
        Some(Subtotals { values: values?, nulls: nulls? })
    }
}

impl RunningTotals {
    /// Each key's subtotals through a date.
    pub fn on(&self, date: Date) -> Frame {
        let mut start = 0;
        let latest = |&end: &u32| {
            let first = std::mem::replace(&mut start, end);
            let passed = self.days[first as usize..end as usize].partition_point(|&day| day <= date.days()) as u32;
            passed.checked_sub(1).map(|nth| first + nth)
        };
        self.steps.take(&self.ends.iter().filter_map(latest).collect::<Vec<_>>())
    }
}
