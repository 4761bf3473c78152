//! Four eyes: a proposal, and a second author who approves or rejects it.

use ruleoff_schema::CommitId;
use ruleoff_store::{
    Changes, Commit, Note, Proposal, ProposalEvent, ProposalId, Proposed, Scope, Snapshot, StoreError,
};
use serde::Serialize;
use utoipa::ToSchema;

use super::review::Reviewed;
use super::{Request, Ruled};
use crate::error::{Error, Kind, Result};
use crate::handle::{Ruleoff, reason};

/// A job's commits are by `job NAME`, or by `job NAME for USER` if someone started it. No user's name has a space.
pub const JOB: &str = "job ";

#[derive(Debug, Serialize, ToSchema)]
pub struct Rejected {
    pub proposal_id: ProposalId,
    pub commit_id: CommitId,
}

fn is_same_person(author: &str, proposer: &str) -> bool {
    let starter = proposer.strip_prefix(JOB).and_then(|job| job.split_once(" for ")).map(|(_, user)| user);
    starter.unwrap_or(proposer).trim().to_lowercase() == author.trim().to_lowercase()
}

impl Ruleoff {
    /// It lands only if nothing else has since `head`, where the command was tried.
    pub(super) fn propose(&self, request: &Request, head: &Snapshot, note: &Note, scope: Scope) -> Result<ProposalId> {
        let (id, packed) =
            (head.proposals()?.len() as u32 + 1, postcard::to_stdvec(request).map_err(StoreError::from)?);
        let proposed = Proposed {
            command: request.command().into(),
            summary: request.to_string(),
            request: packed,
            entities: scope.entities,
        };
        let note = Note { command: "propose".into(), ..note.clone() };
        self.record(
            head,
            proposed.entities.clone(),
            ProposalEvent::Made(proposed),
            &note,
            format!("Proposal {id}, to {request}"),
        )
        .map(|_| id)
    }

    fn record(
        &self,
        head: &Snapshot,
        entities: std::collections::BTreeSet<String>,
        event: ProposalEvent,
        note: &Note,
        message: String,
    ) -> Result<CommitId> {
        let (draft, changes) = (head.draft(), Changes { proposal: Some(event), ..Changes::default() });
        let first = draft.head()?.commit_changes(changes, &self.project()?, note, message)?;
        Ok(draft.land_draft(Some(Scope { first, entities })).map(|()| first)?)
    }

    /// With its command, and the commit that made it. One that the role may not see is as good as none.
    fn open_proposal(&self, head: &Snapshot, id: ProposalId) -> Result<(Proposal, Request, Commit)> {
        let is_it = |proposal: &Proposal| proposal.id == id && self.visibility().shows_all(&proposal.proposed.entities);
        let unknown = || {
            Error::refused(format!("there is no proposal {id}"))
                .hint("`ruleoff sql \"select * from system.proposals\"` lists them")
        };
        let proposal = head.proposals()?.into_iter().find(is_it).ok_or_else(unknown)?;
        if let Some((_, commit)) = proposal.decision {
            let message = format!("proposal {id} has been {} already, in commit {commit}", proposal.state());
            return Err(Error::refused(message).hint("`ruleoff status` shows the proposals that are still open"));
        }
        let request = postcard::from_bytes(&proposal.proposed.request).map_err(StoreError::from)?;
        let made = head.earlier(proposal.commit).last_commit()?.ok_or(StoreError::NoSuchCommit(proposal.commit))?;
        Ok((proposal, request, made))
    }

    /// Whoever decides on another's proposal must be a person who could have run its command.
    fn may_decide(&self, request: &Request) -> Result<()> {
        self.may_request(request)?;
        if self.author().starts_with(JOB) {
            return Err(Error::new(Kind::Forbidden, "a job cannot approve or reject a proposal")
                .hint("a person must run `ruleoff approve` or `ruleoff reject`"));
        }
        if !self.visibility().shows_all(&request.entities()) {
            return Err(Error::new(
                Kind::Forbidden,
                "the proposal is for all entities, and your role is limited to some",
            )
            .hint("ask someone whose role sees all entities"));
        }
        Ok(())
    }

    /// Carries out another author's proposal, if it still does just what it would have done when it was made.
    pub fn approve(&self, id: ProposalId, dry_run: bool) -> Result<Ruled> {
        let store = self.writer()?;
        store.until_unopposed(|| {
            let head = store.head()?;
            let (proposal, request, made) = self.open_proposal(&head, id)?;
            self.may_decide(&request)?;
            if is_same_person(self.author(), &made.author) && !dry_run {
                let message = format!("proposal {id} is by {}, so another author must approve it", made.author);
                let mut hint = format!(
                    "ask someone else to run `ruleoff approve {id}`, or withdraw it with `ruleoff reject {id} --reason TEXT`"
                );
                if self.login.is_none() {
                    hint += ". The author is the name in the variable RULEOFF_AUTHOR, or else the user name";
                }
                return Err(Error::new(Kind::Forbidden, message).hint(hint));
            }
            let at = store.at(proposal.commit)?;
            let hint = format!("end it with `ruleoff reject {id} --reason TEXT`, and propose it again");
            let reviewed = Reviewed { files: at.project_files()?, at, hint };
            let note = Note {
                author: made.author,
                command: request.command().into(),
                reason: made.reason,
                approval: Some((id, self.author().into())),
            };
            self.attempt(&request, self.ready_for(&request)?.0, &head, &note, dry_run, Some(reviewed))
        })
    }

    /// Ends a proposal. Its own author may do so too.
    pub fn reject(&self, id: ProposalId, why: &str) -> Result<Rejected> {
        let (store, note) = (self.writer()?, Note { reason: Some(reason(why)?.into()), ..self.note("reject") });
        store.until_unopposed(|| {
            let head = store.head()?;
            let (proposal, request, made) = self.open_proposal(&head, id)?;
            if !is_same_person(self.author(), &made.author) {
                self.may_decide(&request)?;
            }
            let message = format!("Rejected proposal {id} of {}, to {request}", made.author);
            let commit_id =
                self.record(&head, proposal.proposed.entities, ProposalEvent::Rejected(id), &note, message)?;
            Ok(Rejected { proposal_id: id, commit_id })
        })
    }
}
