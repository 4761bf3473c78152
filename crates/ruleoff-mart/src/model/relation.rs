//! The tables and models that a model reads.

use std::hash::Hash;

use ruleoff_schema::SourceRule;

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
