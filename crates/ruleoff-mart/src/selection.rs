use std::collections::BTreeSet;

use ruleoff_schema::DateRange;

use crate::{Mart, Result};

/// Some cells of the mart. An empty list means all.
#[derive(Clone, Debug)]
pub struct Selection {
    pub models: Vec<String>,
    pub entities: BTreeSet<String>,
    pub dates: DateRange,
}

impl Default for Selection {
    fn default() -> Selection {
        Selection { models: Vec::new(), entities: BTreeSet::new(), dates: DateRange::ALL }
    }
}

impl Selection {
    pub(crate) fn model_indexes(&self, mart: &Mart) -> Result<BTreeSet<usize>> {
        if self.models.is_empty() {
            return Ok((0..mart.models.len()).collect());
        }
        self.models.iter().map(|name| Ok(mart.model_index(name)?)).collect()
    }

    pub(crate) fn has_entity(&self, entity: &str) -> bool {
        self.entities.is_empty() || self.entities.contains(entity)
    }
}
