//! Who made a commit, and why.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use ruleoff_schema::CommitId;
use ruleoff_store::{Commit, Proposal, StoreError};
use serde::Serialize;
use utoipa::ToSchema;

use super::Audit;
use crate::error::Result;

/// Their authors are shown to all whose cells they bear on.
const RULINGS: [&str; 6] = ["close", "reopen", "restate", "waive", "propose", "reject"];

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Signature {
    pub commit_id: CommitId,
    #[schema(value_type = String)]
    pub committed_at: DateTime<Utc>,
    pub command: String,
    pub author: Option<String>,
    pub approver: Option<String>,
    /// It is free text, so a role that is limited to some entities gets it only if the command was about no other.
    pub reason: Option<String>,
}

impl Audit {
    pub fn signature(&self, commit: CommitId) -> Result<Arc<Signature>> {
        self.signatures.get(commit, || {
            let made = self.head.earlier(commit).last_commit()?.ok_or(StoreError::NoSuchCommit(commit))?;
            let Commit { id, committed_at, author, command, reason, approver, .. } = made;
            let is_named = !self.visibility.is_limited() || RULINGS.contains(&command.as_str());
            let (author, approver) = (is_named.then_some(author), approver.filter(|_| is_named));
            let reason = if self.is_about_own(commit)? { reason } else { None };
            Ok(Signature { commit_id: id, committed_at, command, author, approver, reason })
        })
    }

    fn is_about_own(&self, commit: CommitId) -> Result<bool> {
        if !self.visibility.is_limited() {
            return Ok(true);
        }
        let scopes = self.scopes.get((), || Ok(self.head.scopes()?))?;
        let scope = scopes.get(scopes.partition_point(|&(last, _)| last < commit));
        Ok(scope.is_some_and(|(_, scope)| scope.first <= commit && self.visibility.shows_all(&scope.entities)))
    }

    /// Oldest first.
    pub fn proposals(&self) -> Result<Vec<Proposal>> {
        let mut proposals = self.head.proposals()?;
        proposals.retain(|proposal| self.visibility.shows_all(&proposal.proposed.entities));
        Ok(proposals)
    }
}
