//! The tables and models that a model reads.

use std::hash::Hash;

use ruleoff_column::{Heading, Rows};
use ruleoff_schema::{Project, SourceRule, Table};

pub(crate) const ENTITIES: &str = "entities";
pub(crate) const HOLIDAYS: &str = "holidays";
pub(crate) const COMPOSITE_MEMBERS: &str = "composite_members";
pub(crate) const ENTITY_TABLES: [&str; 3] = [ENTITIES, HOLIDAYS, COMPOSITE_MEMBERS];
pub(crate) const CALENDAR: &str = "calendar";
pub(crate) const BASE_CURRENCY: &str = "base_currency";
pub(crate) const OWN_EVENTS: &str = "own_events";

/// A table or a model, which has rows by entity and date.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Relation {
    /// With `only`, no other source than the rule's counts, and those of `without` never do. A composite converts its members by `rates`.
    Table { name: String, rule: SourceRule, only: bool, without: Vec<String>, rates: SourceRule },
    /// A model's stored cells.
    Cells(usize),
}

/// Works out the derived columns among those that are wanted of a table, given a way to read its stored ones.
pub type Derive = fn(&Project, &Table, &[Heading], ReadStored) -> ruleoff_store::Result<Rows>;

pub type ReadStored<'a> = &'a dyn Fn(&[Heading]) -> ruleoff_store::Result<Rows>;
