//! What the parts of a model read.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::Hash;

use super::compiled::CompiledModel;

#[derive(Clone, Debug, Default)]
pub(crate) struct Needs {
    /// Columns of `from`.
    pub inputs: BTreeSet<String>,
    /// Columns by lookup.
    pub looked: BTreeMap<usize, BTreeSet<String>>,
    /// The fields that it names. What they read in turn is not included.
    pub fields: BTreeSet<usize>,
}

impl Needs {
    pub fn add(&mut self, other: &Needs) {
        self.inputs.extend(other.inputs.iter().cloned());
        self.fields.extend(&other.fields);
        for (&lookup, columns) in &other.looked {
            self.looked.entry(lookup).or_default().extend(columns.iter().cloned());
        }
    }
}

/// Some of what a cell is made of: its set of rows, and fields by their place in the model.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Parts {
    pub rows: bool,
    pub fields: BTreeSet<usize>,
}

impl Parts {
    pub fn is_empty(&self) -> bool {
        !self.rows && self.fields.is_empty()
    }

    pub(crate) fn rows() -> Parts {
        Parts { rows: true, fields: BTreeSet::new() }
    }

    pub(crate) fn of_fields(fields: impl IntoIterator<Item = usize>) -> Parts {
        Parts { rows: false, fields: fields.into_iter().collect() }
    }

    pub(crate) fn add(&mut self, other: &Parts) {
        self.rows |= other.rows;
        self.fields.extend(&other.fields);
    }
}

impl CompiledModel {
    pub(crate) fn all_parts(&self) -> Parts {
        Parts { rows: true, fields: self.stored_fields().map(|(index, _)| index).collect() }
    }

    /// The rows' needs, and that each lookup which is not optional finds its key.
    pub(crate) fn rows_and_keys_needs(&self) -> Needs {
        let mut needs = self.rows_needs.clone();
        for (index, lookup) in self.lookups.iter().enumerate().filter(|(_, lookup)| !lookup.optional) {
            needs.add(&lookup.needs);
            needs.looked.entry(index).or_default();
        }
        needs
    }

    /// What must be at hand to compute `parts`. Every field needs the rows to be found first.
    pub(crate) fn needs_of(&self, parts: &Parts) -> Needs {
        let mut needs = if parts.rows { self.rows_and_keys_needs() } else { self.rows_needs.clone() };
        parts.fields.iter().for_each(|&field| needs.add(&self.fields[field].needs));
        needs
    }

    /// `parts`, and the fields that are computed from them.
    pub(crate) fn with_dependents(&self, mut parts: Parts) -> Parts {
        for (index, field) in self.stored_fields() {
            if !field.needs.fields.is_disjoint(&parts.fields) {
                parts.fields.insert(index);
            }
        }
        parts
    }

    /// `fields`, and those that they are computed from.
    pub(crate) fn with_dependencies(&self, mut fields: BTreeSet<usize>) -> BTreeSet<usize> {
        for index in (0..self.fields.len()).rev() {
            if fields.contains(&index) {
                fields.extend(&self.fields[index].needs.fields);
            }
        }
        fields
    }
}
