//! What was reported, beyond today's cells: the restatements, and the closed cells of models that the project no longer has.

use std::collections::BTreeMap;
use std::sync::Arc;

use ruleoff_schema::Right;
use ruleoff_schema::{CommitId, Date};
use ruleoff_store::{Built, Cell};

use super::Survey;
use crate::error::Result;
use crate::frame::Entity;

/// Of one model and date.
pub(crate) type Cells = BTreeMap<Entity, Arc<Built>>;

impl Survey<'_> {
    /// In order.
    pub(crate) fn restatements(&self) -> Result<Arc<Vec<CommitId>>> {
        self.restatements.get((), || {
            Ok(self.head().commits_of(Right::Restate.name())?.into_iter().map(|commit| commit.id).collect())
        })
    }

    /// Each with the last commit that had its cells.
    fn former_models(&self) -> Result<Arc<Vec<(String, CommitId)>>> {
        self.former_models.get((), || {
            let head = self.head();
            let fileless =
                head.stored_models()?.into_iter().filter(|name| self.warehouse.mart.keeper_of(name).is_none());
            let dropped = head.dropped_models()?.into_iter().rev().map(|(commit, name)| (name, CommitId(commit.0 - 1)));
            Ok(fileless.map(|name| (name, head.commit())).chain(dropped).collect())
        })
    }

    /// By model, the latest to go first.
    pub(crate) fn former_cells(&self, date: Date) -> Result<Vec<Cells>> {
        let of_model = |(model, last): &(String, CommitId)| -> Result<Cells> {
            // A cell that was still open when its model went was never reported.
            let was_reported = |(entity, cell): &(Entity, Cell)| {
                self.closings.covering(entity, date).is_some_and(|closing| closing.commit <= *last)
                    && self.closings.rule_off(model, (entity, date), cell.commit)
            };
            let cells = self.head().earlier(*last).cell_day(model, date)?.cells()?.into_iter().filter(was_reported);
            Ok(cells.filter_map(|(entity, cell)| Some((entity, cell.built?))).collect())
        };
        self.former_models()?.iter().map(of_model).collect()
    }
}
