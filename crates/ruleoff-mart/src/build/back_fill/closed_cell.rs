//! What one closed cell tells of the relations that it read. All of it comes from the cell's record, and none from its
//! model's file, which may have been edited or dropped since.

use std::sync::Arc;

use ruleoff_schema::Project;
use ruleoff_store::{Built, Read, Via};

use crate::model::CompiledModel;

pub(super) struct ClosedCell {
    /// Its model's place in the mart, unless that has left the project.
    pub model: Option<usize>,
    pub built: Arc<Built>,
}

impl ClosedCell {
    pub fn reads(&self) -> impl Iterator<Item = &Arc<Read>> {
        self.built.layout.reads()
    }

    pub fn is_query(&self) -> bool {
        self.reads().next().is_some_and(|read| read.via == Via::Query)
    }

    /// Those that took in its entity's own batch of a table.
    pub fn reads_of_batch<'c>(&'c self, table: &'c str) -> impl Iterator<Item = &'c Arc<Read>> {
        self.reads().filter(move |read| read.has_own_day_of(table))
    }

    /// The source of the rows that one of its reads had, if the cell recorded that.
    pub fn source_of(&self, read: &Read) -> Option<&Arc<str>> {
        Some(&self.built.source).filter(|source| read.is_of_base_rows() && !source.is_empty())
    }
}

/// Whether a read chose among sources as `model` means to. Both may go by the project's rule, though that has changed since.
pub(super) fn follows(read: &Read, project: &Project, model: &CompiledModel) -> bool {
    let declared = project.models.get(&model.name);
    let has_own_rule = declared.is_some_and(|model| model.sources.contains_key(&read.relation));
    !read.has_own_rule && !has_own_rule || read.sources == project.source_rule(&read.relation, declared)
}
