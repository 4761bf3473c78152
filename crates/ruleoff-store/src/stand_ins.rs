//! The record that someone accepted a lower source's batch, used in place of a better source's or left out beside it.

use std::sync::Arc;

use ruleoff_schema::{CommitId, Date, DateRange};
use serde::{Deserialize, Serialize};

use crate::catalog::Shelf;
use crate::{Result, Snapshot};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct AcceptedStandIn {
    pub table: String,
    pub date: Date,
    /// Whose close it no longer holds up: the batch's own entity, or a composite that takes its rows.
    pub accepted_for: Arc<str>,
    pub entity: Arc<str>,
    pub source: Arc<str>,
    /// That stored the batch. Sending it again with a change is a new stand-in.
    pub batch: CommitId,
}

impl Snapshot {
    /// At least those of `dates`, each with the commit that accepted it.
    pub fn accepted_stand_ins(&self, dates: DateRange) -> Result<Vec<(CommitId, AcceptedStandIn)>> {
        let mut accepted = Vec::new();
        for entry in self.entries(Shelf::StandIns, "", dates)? {
            accepted.extend(
                postcard::from_bytes::<Vec<AcceptedStandIn>>(&entry.packed)?
                    .into_iter()
                    .map(|record| (entry.commit, record)),
            );
        }
        Ok(accepted)
    }
}
