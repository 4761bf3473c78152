//! Undoing a load, with a dry run that is the undo itself in a store that is thrown away.

use ruleoff_load::LoadReport;
use ruleoff_schema::{CommitId, Right};
use ruleoff_store::{Note, Store};
use serde::Serialize;
use utoipa::ToSchema;

use crate::Signing;
use crate::error::{Error, Result};
use crate::handle::{Ruleoff, reason};
use crate::loading::EXTENSIONS;

#[derive(Debug, Serialize, ToSchema)]
pub struct Undone {
    #[serde(flatten)]
    pub report: LoadReport,
    /// The latest commit when it began, which `reviewed` takes.
    pub looked_at: CommitId,
}

impl Ruleoff {
    /// Reverses a load, with a new commit. With `force`, that may change the base currency of dates that have amounts.
    pub fn undo(&self, commit: CommitId, force: bool) -> Result<LoadReport> {
        Ok(self.undo_signed(commit, force, Signing::default())?.report)
    }

    /// As [`Ruleoff::undo`]. With `reviewed`, it must change as many rows, of the same entities and dates, as it would have then.
    pub fn undo_signed(&self, commit: CommitId, force: bool, signing: Signing) -> Result<Undone> {
        self.may(Right::Undo)?;
        let (project, store) = (self.project()?, self.writer()?);
        self.may_undo(&store, commit)?;
        let note =
            Note { reason: signing.reason.as_deref().map(reason).transpose()?.map(String::from), ..self.note("undo") };
        let undo = |store: &Store| ruleoff_load::undo(&project, store, commit, force, &note, EXTENSIONS);
        let reviewed =
            signing.reviewed.map(|at| -> Result<_> { Ok((at, undo(&store.at(at)?.trial()?)?)) }).transpose()?;
        store.until_unopposed(|| {
            let head = store.head()?;
            if reviewed.is_none() && !signing.dry_run {
                return Ok(Undone { report: undo(&store)?, looked_at: head.commit() });
            }
            let draft = if signing.dry_run { head.trial()? } else { head.draft() };
            let mut report = undo(&draft)?;
            if let Some((at, _)) = reviewed.as_ref().filter(|(_, then)| then.tables != report.tables) {
                let message =
                    format!("undoing commit {commit} would no longer do what it would have done at commit {at}");
                return Err(Error::refused(message).hint("nothing was changed; look at a new dry run"));
            }
            if signing.dry_run {
                report.commit_id = None;
            } else {
                draft.land_draft(None)?;
            }
            Ok(Undone { report, looked_at: head.commit() })
        })
    }

    /// Only `admin` may merge securities, so no other role may take a merge back or bring one back.
    fn may_undo(&self, store: &Store, commit: CommitId) -> Result<()> {
        if self.only_admin("merge-security").is_ok() {
            return Ok(());
        }
        let (causes, mut first) = (store.head()?.causes()?, commit);
        loop {
            match causes.get(&first).map(|cause| &cause.action) {
                Some(&ruleoff_store::Action::Undo(earlier)) => first = earlier,
                Some(ruleoff_store::Action::Merge(_)) => return self.only_admin("merge-security"),
                _ => return Ok(()),
            }
        }
    }
}
