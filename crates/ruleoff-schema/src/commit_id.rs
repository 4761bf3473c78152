use std::fmt;

use serde::{Deserialize, Serialize};

/// A commit's number. Commits count up from 1; 0 is the empty store.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, utoipa::ToSchema,
)]
pub struct CommitId(pub i64);

impl CommitId {
    pub const NONE: CommitId = CommitId(0);
    /// The commit that is being prepared, which is later than all others and has no number yet.
    pub const PENDING: CommitId = CommitId(i64::MAX);
}

impl fmt::Display for CommitId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}
