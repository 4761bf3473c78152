use std::collections::BTreeSet;

use ruleoff_schema::DateRange;

use crate::{CompiledModel, Mart, Result};

/// Some cells of the mart. An empty list means all.
#[derive(Clone, Debug)]
pub struct Selection {
    pub models: Vec<String>,
    pub entities: BTreeSet<String>,
    pub dates: DateRange,
    /// Whether the cells of reference tables count, whatever `entities` says.
    pub with_details: bool,
}

impl Default for Selection {
    fn default() -> Selection {
        Selection { models: Vec::new(), entities: BTreeSet::new(), dates: DateRange::ALL, with_details: false }
    }
}

impl Selection {
    pub(crate) fn model_indexes(&self, mart: &Mart) -> Result<BTreeSet<usize>> {
        if self.models.is_empty() {
            return Ok((0..mart.models.len()).collect());
        }
        self.models.iter().map(|name| Ok(mart.model_index(name)?)).collect()
    }

    pub(crate) fn has_cell(&self, model: &CompiledModel, entity: &str) -> bool {
        self.entities.is_empty() || self.with_details && model.is_for_whole_table || self.entities.contains(entity)
    }
}
