//! What a build has found to be fresh, so that its later stages need not look again.
//!
//! A build has a stage for each link in a chain of models, and each stage must know that all it reads is fresh. Without
//! this, the first model would be examined once for every stage.

use std::collections::BTreeSet;

use hashbrown::HashMap;
use parking_lot::Mutex;
use ruleoff_schema::Date;
use ruleoff_store::{Tally, Writing};

use super::Survey;
use crate::error::Result;

/// By model and date, those whose cells are all fresh. They have no counts if any fails a check.
#[derive(Default)]
pub(super) struct KnownFresh(Mutex<HashMap<(usize, Date), Option<Tally>>>);

impl KnownFresh {
    pub fn add(&self, model: usize, date: Date, tally: Option<Tally>) {
        self.0.lock().insert((model, date), tally);
    }

    pub fn get(&self, model: usize, date: Date) -> Option<Option<Tally>> {
        self.0.lock().get(&(model, date)).copied()
    }
}

impl Survey<'_> {
    /// Takes over what an earlier one found, as far as nothing that was written since can bear on it.
    pub(crate) fn succeed(&mut self, earlier: Survey) -> Result<()> {
        let (mart, then) = (self.warehouse.mart, earlier.head().commit());
        if !self.head().written_since(then)?.iter().all(|(writing, _)| matches!(writing, Writing::Cells)) {
            return Ok(());
        }
        let written: BTreeSet<String> =
            self.head().cells_written_since(then)?.into_iter().map(|(name, _)| name).collect();
        let lines: Vec<BTreeSet<usize>> = (0..mart.models.len()).map(|model| mart.with_ancestors([model])).collect();
        let mut known = earlier.fresh.0.into_inner();
        // Which keys are held, and which cells a closed date is owed, follow from other models than a cell's ancestors too.
        known.retain(|&(model, date), _| {
            lines[model].iter().map(|&other| &mart.models[other]).all(|other| {
                !written.contains(&other.stored_as)
                    && !other.is_of_keys()
                    && !self.closings.any_without(&other.stored_as, date)
            })
        });
        self.fresh = KnownFresh(known.into());
        self.warehouse.succeed(earlier.warehouse, &written);
        Ok(())
    }
}
