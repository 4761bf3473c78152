use std::collections::BTreeSet;

use ruleoff_schema::DateRange;

use crate::error::Result;
use crate::model::{CompiledModel, Mart};

/// Some cells of the mart. An empty list means all.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Selection {
    pub models: Vec<String>,
    pub entities: BTreeSet<String>,
    pub dates: DateRange,
    /// Whether the cells of reference tables count, whatever `entities` says.
    pub with_details: bool,
    /// Whether `entities` may name one that has no rows, which is otherwise taken for a slip.
    pub allows_unknown: bool,
}

impl Default for Selection {
    fn default() -> Selection {
        Selection {
            models: Vec::new(),
            entities: BTreeSet::new(),
            dates: DateRange::ALL,
            with_details: false,
            allows_unknown: false,
        }
    }
}

impl Selection {
    pub fn all() -> Selection {
        Selection::default()
    }

    pub fn model_indexes(&self, mart: &Mart) -> Result<BTreeSet<usize>> {
        if self.models.is_empty() {
            return Ok((0..mart.models.len()).collect());
        }
        self.models.iter().map(|name| Ok(mart.model_index(name)?)).collect()
    }

    /// Those that must turn out to exist.
    pub(crate) fn expected_entities(&self) -> BTreeSet<String> {
        if self.allows_unknown { BTreeSet::new() } else { self.entities.clone() }
    }

    pub(crate) fn has_cell(&self, model: &CompiledModel, entity: &str) -> bool {
        self.entities.is_empty() || self.with_details && model.is_for_whole_table || self.entities.contains(entity)
    }
}
