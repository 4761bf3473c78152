//! A cell that reads other entities' or dates' cells is stale while any of them is, and cannot be built over one that is
//! missing or has failed.

use std::collections::BTreeMap;
use std::sync::Arc;

use ruleoff_schema::Date;

use super::{Assessed, Cause, State, Survey};
use crate::frame::Entity;
use crate::model::Parts;
use crate::supply::Supply;
use crate::{Result, Selection};

/// The cells of one model and date that are not fresh.
pub(super) type Doubts = BTreeMap<Entity, Assessed>;

impl Survey<'_> {
    fn doubts(&self, model: usize, date: Date) -> Result<Arc<Doubts>> {
        self.doubts.get((model, date), || {
            let chain = self.warehouse.mart.with_parents([model]);
            let mut doubts = Doubts::new();
            for records in self.records(&[date], &chain)? {
                let cells = self.examine(records, &chain, &Selection::default())?.cells.swap_remove(model);
                doubts.extend(
                    cells.into_iter().filter(|cell| cell.state != State::Fresh).map(|cell| (cell.entity.clone(), cell)),
                );
            }
            Ok(doubts)
        })
    }

    /// Whether a cell is other than a build would make it today, even if that was waived.
    pub(crate) fn has_moved(&self, model: usize, entity: &str, date: Date) -> Result<bool> {
        Ok(self.doubts(model, date)?.contains_key(entity))
    }

    /// Gives the cause if an input is stale, and spoils the supply if one has no rows to trust.
    pub(super) fn doubt_inputs(&self, supply: &mut Option<Supply>) -> Result<Option<Arc<Cause>>> {
        let mut cause = None;
        let Some(supplied) =
            supply.iter().filter_map(Supply::shared).find(|supplied| !supplied.reaches.is_empty()).cloned()
        else {
            return Ok(None);
        };
        for reach in &supplied.reaches {
            let dates = self.dates_of.get(reach.model, || self.dates(&[reach.model].into()))?;
            for &date in dates.range(reach.dates.first..=reach.dates.last.max(reach.dates.first)) {
                let doubts = self.doubts(reach.model, date)?;
                let Some(input) = doubts.get(&reach.entity).filter(|input| !input.waived) else { continue };
                let why = input.reason().map(|reason| format!(": {reason}")).unwrap_or_default();
                let text = format!(
                    "it reads {} for {} on {date}, which is {}{why}",
                    self.warehouse.mart.models[reach.model].name, reach.entity, input.state
                );
                // In a closed date, what was reported stands, and so does a batch's absence if it came late.
                let stands =
                    input.closed && (input.built().is_some() || input.state == State::Missing && !input.is_awaited());
                if input.state != State::Stale && !stands {
                    *supply = Some(Supply::Unusable(text.into()));
                    return Ok(None);
                }
                let commits = input.causes.iter().flat_map(|cause| &cause.commits).copied().collect();
                cause.get_or_insert(Arc::new(Cause { text, commits, parts: Parts::rows(), is_upstream: true }));
            }
        }
        Ok(cause)
    }
}
