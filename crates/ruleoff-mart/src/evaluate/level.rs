//! The scope that a model's expressions see: the rows of some cells, or the groups made of them.

use std::cell::OnceCell;

use ruleoff_column::{Column, Groups};
use ruleoff_expr::{Failure, Rate, Scope};
use ruleoff_schema::{Date, Type};

use super::Result;
use super::carry;
use super::lookups::{Found, Lookups};
use crate::frame::{Frame, is_idle_member};
use crate::model::Slot;

/// Fields and lookups are worked out when they are first needed, and once.
pub(crate) struct Level<'a> {
    pub lookups: &'a Lookups<'a>,
    pub frame: &'a Frame,
    cells: OnceCell<Groups>,
    /// If each row here is a group: the rows beneath, and the group of each.
    pub members: Option<(&'a Level<'a>, &'a Groups)>,
    fields: Vec<OnceCell<Column>>,
    found: Vec<OnceCell<Found>>,
}

impl<'a> Level<'a> {
    pub fn new(lookups: &'a Lookups<'a>, frame: &'a Frame) -> Level<'a> {
        let fields = vec![OnceCell::new(); lookups.model.fields.len()];
        let found = lookups.model.lookups.iter().map(|_| OnceCell::new()).collect();
        Level { lookups, frame, cells: OnceCell::new(), members: None, fields, found }
    }

    pub fn of_groups(self, rows: &'a Level<'a>, groups: &'a Groups) -> Level<'a> {
        Level { members: Some((rows, groups)), ..self }
    }

    pub fn with_stored(mut self, stored: Option<&Frame>) -> Level<'a> {
        for (index, field) in self.lookups.model.stored_fields() {
            if let Some(column) = stored.and_then(|stored| stored.rows.get(&field.heading.name)) {
                self.fields[index] = column.clone().into();
            }
        }
        self
    }

    pub fn field(&self, index: usize) -> Result<Column> {
        if let Some(column) = self.fields[index].get() {
            return Ok(column.clone());
        }
        if let Some(column) = self.lookups.carry.and_then(|_| self.frame.rows.get(&carry::key_name(index))) {
            return Ok(column.clone());
        }
        let field = &self.lookups.model.fields[index];
        // What it names goes first, so that a failure is laid at the right field's door.
        for &named in &field.needs.fields {
            self.slot(&Slot::Field(named), Some(&[]))?;
        }
        let name = &field.heading.name;
        let column =
            field.expression.evaluate(self).map_err(|failure| Failure(format!("field `{name}`: {failure}")))?;
        if let Some(row) = column.null_rows().next().filter(|_| field.required) {
            return Err(Failure(format!("field `{name}` is required, and is null for {}", self.describe(row))));
        }
        Ok(self.fields[index].get_or_init(|| column).clone())
    }

    /// How many base rows or groups a row stands for.
    pub fn rows_in(&self, row: usize) -> usize {
        self.lookups
            .carry
            .and_then(|_| self.frame.rows.get(carry::ROW_COUNT)?.integer(row))
            .map_or(1, |count| count as usize)
    }

    pub fn found(&self, lookup: usize) -> Result<&Found> {
        if let Some(found) = self.found[lookup].get() {
            return Ok(found);
        }
        let counted = self.members.is_some_and(|(rows, _)| rows.found[lookup].get().is_some());
        let found = self.lookups.find(lookup, self, !counted)?;
        Ok(self.found[lookup].get_or_init(|| found))
    }

    pub fn slot(&self, slot: &Slot, rows: Option<&[u32]>) -> Result<Column> {
        let model = self.lookups.model;
        let column = match (self.members.and_then(|_| model.key_for(slot)), slot) {
            (Some(key), _) => self.frame.rows.column(&key.name)?.clone(),
            (None, Slot::Looked(lookup, column)) => return self.lookups.column(*lookup, column, self, rows),
            (None, Slot::Date) => {
                return Ok(Column::of_date(self.lookups.date, rows.map_or(self.row_count(), <[u32]>::len)));
            }
            (None, Slot::Entity) => self.frame.entity_column(self.cells()),
            (None, Slot::Field(index)) => self.field(*index)?,
            (None, Slot::Input(name)) if is_idle_member(name, &self.frame.rows) => {
                Column::all_null(Type::Text, self.row_count())
            }
            (None, Slot::Input(name)) => self
                .frame
                .rows
                .get(name)
                .cloned()
                .ok_or_else(|| Failure(format!("`{}` has no `{name}` yet", model.from)))?,
        };
        Ok(rows.map_or_else(|| column.clone(), |rows| column.take(rows)))
    }
}

impl Scope for Level<'_> {
    fn row_count(&self) -> usize {
        self.frame.rows.len()
    }

    fn column(&self, slot: usize, rows: Option<&[u32]>) -> Result<Column> {
        let model = self.lookups.model;
        let values = self.slot(&model.slots[slot], rows)?;
        if values.null_count() > 0
            && model.operands.contains(&slot)
            && let Slot::Looked(lookup, column) = &model.slots[slot]
            && self.members.and_then(|_| model.key_for(&model.slots[slot])).is_none()
        {
            let lacking = values.null_rows().map(|index| rows.map_or(index, |rows| rows[index] as usize));
            self.lookups.refuse_lack(*lookup, column, self.found(*lookup)?, lacking)?;
        }
        Ok(values)
    }

    fn describe(&self, row: usize) -> String {
        let model = self.lookups.model;
        match if self.members.is_some() { &model.key } else { &model.input_key } {
            key if key.is_empty() => "the cell's one row".into(),
            key => {
                let rows = self.frame.rows.slice(row..row + 1);
                rows.describe(0, key.iter().map(|heading| &heading.name).filter(|name| !is_idle_member(name, &rows)))
            }
        }
    }

    fn cells(&self) -> &Groups {
        self.cells.get_or_init(|| self.frame.groups())
    }

    fn members(&self) -> Option<(&dyn Scope, &Groups)> {
        self.members.map(|(rows, groups)| (rows as &dyn Scope, groups))
    }

    fn subtotals(&self, aggregate: &ruleoff_expr::Aggregate) -> Option<ruleoff_expr::Subtotals> {
        self.lookups.carry?.subtotals(aggregate, &self.frame.rows)
    }

    fn rate(&self, from: &str, to: &str, date: Option<Date>, rows: &dyn Fn() -> Vec<u32>) -> Result<Rate> {
        self.lookups.rate(from, to, date.unwrap_or(self.lookups.date), self, rows)
    }
}
