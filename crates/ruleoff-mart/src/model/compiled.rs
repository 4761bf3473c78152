//! One model, compiled.

use std::collections::BTreeSet;

use ruleoff_column::{Heading, Rows};
use ruleoff_expr::Expression;
use ruleoff_schema::{Date, Dates, Fingerprint, Period, SourceRule};
use ruleoff_store::Read;

use super::lookups::CompiledLookup;
use super::names::Slot;
use super::needs::Needs;
use super::origin::Origin;
use super::query::Plan;
use super::relation::Relation;
use crate::frame::is_idle_member;

/// A check is a field whose name starts so.
pub const CHECK: &str = "check ";

pub struct CompiledCheck {
    pub name: String,
    pub field: String,
    pub blocks_close: bool,
}

pub(crate) struct Reclass {
    pub key: Vec<Heading>,
    pub attributes: Vec<usize>,
    pub amounts: Vec<Heading>,
}

pub struct CompiledModel {
    pub name: String,
    /// The name that its cells are kept under, which a renaming leaves as it is.
    pub stored_as: String,
    pub from: String,
    /// How it reads its base rows, as [`Read::of_base_rows`] takes that.
    pub(crate) base_reads: Vec<Read>,
    /// The table at the head of its chain of models.
    pub base: String,
    /// The model whose cell of the same entity and date it is built from, in the same pass.
    pub(crate) parent: Option<usize>,
    pub(crate) is_parent: bool,
    pub(crate) origin: Origin,
    /// A model that reads other entities' or dates' cells is built in a later stage than they are.
    pub(crate) stage: usize,
    pub(crate) dates: Option<Dates>,
    pub(crate) since: Option<Date>,
    pub(crate) audience: Option<super::Audience>,
    pub(crate) has_composites: bool,
    pub(crate) period: Option<Period>,
    pub(crate) reclass: Option<Reclass>,
    /// Its one cell a date is of a reference table, not of a fund.
    pub is_for_whole_table: bool,
    pub checks: Vec<CompiledCheck>,
    /// The fields that have a twin in each of the currencies.
    pub(crate) money: Vec<String>,
    pub(crate) currencies: Vec<String>,
    pub(crate) base_sources: SourceRule,
    /// The columns of `from`, and those of them that are its key.
    pub(crate) inputs: Vec<Heading>,
    pub(crate) input_key: Vec<Heading>,
    /// What tells a cell's rows apart.
    pub key: Vec<Heading>,
    /// For a grouped model, what each key column is made from.
    pub(crate) grouping: Option<Vec<Slot>>,
    /// The columns of its parent that it groups by, if another model does so too.
    pub(crate) shared_grouping: Option<Vec<String>>,
    pub(crate) slots: Vec<Slot>,
    /// The slots that are computed with, and must not lack a value.
    pub(crate) operands: BTreeSet<usize>,
    /// The conditions of `where`, in the order that they are applied.
    pub(crate) filters: Vec<Expression>,
    pub(crate) lookups: Vec<CompiledLookup>,
    pub(crate) fields: Vec<CompiledField>,
    /// What decides which rows a cell has.
    pub(crate) rows_needs: Needs,
    pub(crate) rows_definition: Fingerprint,
    /// Of the rows before they are grouped.
    pub(crate) filter_definition: Fingerprint,
    /// Of the whole model, with its source rules.
    pub(crate) definition: Fingerprint,
}

pub(crate) struct CompiledField {
    pub heading: Heading,
    pub text: String,
    pub expression: Expression,
    pub required: bool,
    /// A field that `group_by` names is stored as part of the key.
    pub is_key: bool,
    pub needs: Needs,
    pub definition: Fingerprint,
}

impl CompiledModel {
    /// The fields outside the key, each with its place.
    pub(crate) fn stored_fields(&self) -> impl Iterator<Item = (usize, &CompiledField)> {
        self.fields.iter().enumerate().filter(|(_, field)| !field.is_key)
    }

    pub(crate) fn field(&self, name: &str) -> Option<(usize, &CompiledField)> {
        self.stored_fields().find(|(_, field)| field.heading.name == name)
    }

    /// Its own, and the one that its cells are kept under.
    pub(crate) fn names(&self) -> [&str; 2] {
        [&self.name, &self.stored_as]
    }

    /// The key and the fields.
    pub fn columns(&self) -> Vec<Heading> {
        self.key.iter().chain(self.stored_fields().map(|(_, field)| &field.heading)).cloned().collect()
    }

    /// Whether a cell has just the rows of its own date.
    pub(crate) fn is_plain(&self) -> bool {
        self.period.is_none() && self.dates.is_none()
    }

    /// Whether a fund's cell is built from just its batch of that date.
    pub(crate) fn is_one_batch(&self) -> bool {
        self.table_relation().is_some() && self.is_plain()
    }

    pub(crate) fn is_of_keys(&self) -> bool {
        matches!(self.origin, Origin::Keys(_))
    }

    /// If it is built straight from a snapshot or event table.
    pub(crate) fn table_relation(&self) -> Option<&Relation> {
        if let Origin::Relation(relation @ Relation::Table { .. }) = &self.origin { Some(relation) } else { None }
    }

    pub(crate) fn plan(&self) -> Option<&Plan> {
        if let Origin::Query(plan) = &self.origin { Some(plan) } else { None }
    }

    /// The tables that it takes rows from, not by way of a lookup or another model.
    pub(crate) fn tables(&self) -> Vec<&str> {
        match &self.origin {
            Origin::Relation(Relation::Cells(_)) => Vec::new(),
            Origin::Relation(_) | Origin::Keys(_) => vec![&self.base],
            Origin::Query(plan) => {
                let tables = plan.inputs.iter().filter(|input| !matches!(input.relation, Some(Relation::Cells(_))));
                tables.map(|input| input.declared.from.as_str()).collect()
            }
        }
    }

    /// The models whose cells it reads.
    pub(crate) fn reads(&self) -> Vec<usize> {
        let relations = match &self.origin {
            Origin::Relation(relation) => vec![relation],
            Origin::Keys(_) => Vec::new(),
            Origin::Query(plan) => plan.inputs.iter().flat_map(|input| &input.relation).collect(),
        };
        relations
            .into_iter()
            .chain(self.lookups.iter().flat_map(|lookup| &lookup.relation))
            .filter_map(|relation| if let Relation::Cells(model) = relation { Some(*model) } else { None })
            .collect()
    }

    pub(crate) fn reads_input(&self, name: &str) -> bool {
        self.slots.iter().any(|slot| matches!(slot, Slot::Input(input) if input == name))
            || self.rows_needs.inputs.contains(name)
    }

    /// The key of `from`, to name some of its rows by.
    pub(crate) fn named_key<'m>(&'m self, rows: &Rows) -> Vec<&'m String> {
        self.input_key.iter().map(|heading| &heading.name).filter(|name| !is_idle_member(name, rows)).collect()
    }

    /// The text column of `from` that a lookup is on, if it is on just that.
    pub(crate) fn key_column_of(&self, lookup: &CompiledLookup) -> Option<&str> {
        let [on] = &lookup.on[..] else { return None };
        let Slot::Input(name) = &self.slots[on.as_slot()?] else { return None };
        (self.reclass.is_none() && self.inputs.contains(&Heading::new(name, ruleoff_schema::Type::Text)))
            .then_some(name)
    }

    pub fn is_grouped(&self) -> bool {
        self.grouping.is_some()
    }

    /// The columns of `from` that `needs` names, with its key, which names rows in messages.
    pub(crate) fn input_headings(&self, needs: &Needs) -> Vec<Heading> {
        let needed = |heading: &&Heading| needs.inputs.contains(&heading.name) || self.input_key.contains(heading);
        self.inputs.iter().filter(needed).cloned().collect()
    }
}
