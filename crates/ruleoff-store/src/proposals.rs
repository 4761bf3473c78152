//! Commands that wait for a second author. Each step is a commit, so all of them are on the record.

use std::collections::BTreeSet;

use ruleoff_schema::{CommitId, DateRange};
use serde::{Deserialize, Serialize};

use crate::catalog::Shelf;
use crate::error::Result;
use crate::snapshot::Snapshot;

/// They count from 1.
pub type ProposalId = u32;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Proposed {
    pub command: String,
    /// What it would do, in words.
    pub summary: String,
    /// The command's arguments, packed.
    pub request: Vec<u8>,
    /// That it is about. None means all.
    pub entities: BTreeSet<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum ProposalEvent {
    Made(Proposed),
    Approved(ProposalId),
    Rejected(ProposalId),
}

#[derive(Clone, Debug)]
pub struct Proposal {
    pub id: ProposalId,
    /// That made it, and has its author and reason.
    pub commit: CommitId,
    pub proposed: Proposed,
    /// Whether it was approved, and the first commit that says so or rejects it.
    pub decision: Option<(bool, CommitId)>,
}

impl Proposal {
    pub fn state(&self) -> &'static str {
        match self.decision {
            None => "open",
            Some((true, _)) => "approved",
            Some((false, _)) => "rejected",
        }
    }
}

impl Snapshot {
    /// Oldest first.
    pub fn proposals(&self) -> Result<Vec<Proposal>> {
        let mut all: Vec<Proposal> = Vec::new();
        for entry in self.entries(Shelf::Proposals, "", DateRange::ALL)? {
            let (id, is_approved) = match postcard::from_bytes(&entry.packed)? {
                ProposalEvent::Made(proposed) => {
                    all.push(Proposal { id: all.len() as u32 + 1, commit: entry.commit, proposed, decision: None });
                    continue;
                }
                ProposalEvent::Approved(id) => (id, true),
                ProposalEvent::Rejected(id) => (id, false),
            };
            if let Some(proposal) = all.get_mut((id as usize).wrapping_sub(1)) {
                proposal.decision.get_or_insert((is_approved, entry.commit));
            }
        }
        Ok(all)
    }
}
