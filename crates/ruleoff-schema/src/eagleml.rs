//! The map from EagleML's elements to tables' columns: the built-in one, and what a project's `eagleml.toml` adds.

use std::collections::BTreeMap;

use crate::document::{Node, Result};
use crate::feed::read_definitions;
use crate::{Located, Publish, Table};

#[derive(Clone, Debug, Default)]
pub struct EagleMap {
    /// By record type, the tables that it goes to.
    pub records: BTreeMap<String, Vec<Publish>>,
    /// Columns that every table which has them gets, unless its record says otherwise.
    pub common: Vec<(String, Located<String>)>,
    pub definitions: Vec<(String, Located<String>)>,
    /// Eagle's numbered headers, each with the element that it stands for.
    pub tags: BTreeMap<String, String>,
}

impl EagleMap {
    pub(crate) fn extend(&mut self, document: Node, tables: &BTreeMap<String, Table>) -> Result<()> {
        for (name, section) in document.entries()? {
            match name.as_str() {
                "define" => self.definitions.extend(read_definitions(section)?),
                "all" => drop(self.common.splice(0..0, read_definitions(section)?)),
                "tags" => {
                    for (tag, element) in section.entries()? {
                        self.tags.insert(tag.to_uppercase(), element.text()?.value);
                    }
                }
                _ => {
                    let known = self.records.entry(name.value).or_default();
                    for (table, node) in section.entries()? {
                        let added = Publish::read(table, node, tables, "each")?;
                        match known.iter_mut().find(|publish| publish.table.value == added.table.value) {
                            Some(publish) => publish.extend(added),
                            None => known.push(added),
                        }
                    }
                }
            }
        }
        Ok(())
    }

    /// A record type's name as the map spells it. `objectType` writes it with a capital.
    pub fn record(&self, name: &str) -> Option<(&String, &Vec<Publish>)> {
        self.records
            .get_key_value(name)
            .or_else(|| self.records.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)))
    }
}

impl Publish {
    fn extend(&mut self, added: Publish) {
        self.columns.retain(|(name, _)| !added.columns.iter().any(|(replaced, _)| replaced == name));
        self.columns.extend(added.columns);
        self.mode = added.mode.or(self.mode);
        self.filter = added.filter.or(self.filter.take());
        self.negated = added.negated.or(self.negated.take());
        self.each = added.each.or(self.each.take());
        self.requires = added.requires.or(self.requires.take());
        (self.duplicates, self.unresolved) =
            (added.duplicates.or(self.duplicates), added.unresolved.or(self.unresolved));
    }
}
