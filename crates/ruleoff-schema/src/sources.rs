//! Source rules: which provider's rows win.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::Table;
use crate::document::{Node, Result, unknown_key};

/// Sources, best first. Those that it leaves out rank last, together.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SourceRule(pub Vec<String>);

impl SourceRule {
    /// Lower is better. Only sources that the rule leaves out share a rank.
    pub fn rank(&self, source: &str) -> usize {
        self.0.iter().position(|listed| listed == source).unwrap_or(self.0.len())
    }
}

/// A `[sources]` section: a rule per table.
pub type SourceRules = BTreeMap<String, SourceRule>;

pub(crate) fn read_rules(section: Node, tables: &BTreeMap<String, Table>) -> Result<SourceRules> {
    let mut rules = SourceRules::new();
    for (table, sources) in section.entries()? {
        if !tables.contains_key(&table.value) {
            return Err(unknown_key(&table, tables.keys().map(String::as_str)));
        }
        rules.insert(table.value, SourceRule(sources.names()?.into_iter().map(|name| name.value).collect()));
    }
    Ok(rules)
}
