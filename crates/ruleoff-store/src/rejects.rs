//! The errors of loads, which are kept with their commits.

use ruleoff_schema::{CommitId, DateRange};
use serde::{Deserialize, Serialize};

use crate::catalog::Shelf;
use crate::{Result, Snapshot};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct KeptError {
    pub file: String,
    pub line: Option<u32>,
    pub column: Option<String>,
    pub value: Option<String>,
    pub message: String,
}

impl Snapshot {
    /// Oldest first.
    pub fn rejects(&self) -> Result<Vec<(CommitId, KeptError)>> {
        let mut rejects = Vec::new();
        for entry in self.entries(Shelf::Rejects, "", DateRange::ALL)? {
            rejects.extend(
                postcard::from_bytes::<Vec<KeptError>>(&entry.packed)?.into_iter().map(|error| (entry.commit, error)),
            );
        }
        Ok(rejects)
    }
}
