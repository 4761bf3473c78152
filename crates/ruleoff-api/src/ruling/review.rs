//! Ties a command to what was looked at. It is run again as of that commit, and the two effects are compared.

use ruleoff_mart::{Outcome, Selection};
use ruleoff_schema::{CommitId, Project, ProjectFiles, counted};
use ruleoff_store::{Note, Snapshot, Store};

use super::{Request, Run};
use crate::error::{Error, Kind, Result};
use crate::folder::compile;
use crate::handle::Ruleoff;

const MOST_TOLD: usize = 10;

/// A commit, and the project's files under which someone looked at it.
pub(super) struct Reviewed {
    pub at: Snapshot,
    pub files: ProjectFiles,
    /// What mends it, if the command would now do something else.
    pub hint: String,
}

impl Run {
    /// The values that the command gives its cells, or that it accepts not to give them.
    pub(super) fn values(&self, request: &Request) -> Result<Option<Snapshot>> {
        match request {
            Request::Restate { .. } => Ok(Some(self.after.clone())),
            Request::Waive(selection, waiving) if waiving.check.is_none() => {
                let trial = self.before.trial()?;
                ruleoff_mart::report(&self.mart, &trial, &Selection { models: Vec::new(), ..selection.clone() })?;
                Ok(Some(trial.head()?))
            }
            _ => Ok(None),
        }
    }
}

impl Ruleoff {
    /// For whatever prints a commit that `reviewed` may be given. A store that cannot be written does without.
    pub(crate) fn note_look(&self, head: &Snapshot) {
        self.project().iter().for_each(|project| drop(head.note_look(self.author(), &project.files)));
    }

    pub(super) fn as_reviewed(&self, store: &Store, commit: CommitId) -> Result<Reviewed> {
        let (at, hint) =
            (store.at(commit)?, "look again with --dry-run or `ruleoff diff`, and give the commit that it prints");
        Ok(Reviewed { files: at.files_seen_by(self.author())?, at, hint: hint.into() })
    }

    /// `now` ran at `head`.
    pub(super) fn refuse_news(
        &self,
        request: &Request,
        now: &Run,
        head: &Snapshot,
        Reviewed { at, files, hint }: Reviewed,
        note: &Note,
    ) -> Result<()> {
        let files = request.files(files);
        let is_edited = files != now.mart.project.files;
        if !is_edited
            && head
                .commits(CommitId(at.commit().0 + 1))?
                .iter()
                .all(|commit| ["propose", "reject"].contains(&&*commit.command))
        {
            return Ok(());
        }
        let mart = if is_edited {
            Project::from_files(files).map_err(Error::from).and_then(compile).map(Into::into)
        } else {
            Ok(now.mart.clone())
        };
        let mut news = match mart.and_then(|mart| Run::of(request, mart, at.trial()?, note)) {
            Ok(Run { done: Err(refusal), .. }) | Err(refusal @ Error { kind: Kind::Wrong | Kind::Refused, .. }) => {
                vec![format!("it was refused then: {refusal}")]
            }
            then => {
                let then = then?;
                let (old, new) = (then.values(request)?, now.values(request)?);
                let then = Outcome { effect: &then.effect, before: &then.before, after: old.as_ref() };
                Outcome { effect: &now.effect, before: &now.before, after: new.as_ref() }.news_since(&then)?
            }
        };
        if news.is_empty() {
            return Ok(());
        }
        let more = news.drain(MOST_TOLD.min(news.len())..).count();
        news.extend((more > 0).then(|| format!("and {}", counted(more, "more difference"))));
        let edited = if is_edited { ", and so have the project's files" } else { "" };
        let message = format!("what it would do to {request} has changed since commit {}{edited}", at.commit());
        // A change may be in any entity's cell that follows on.
        let message = if self.is_limited() { message } else { format!("{message}:\n  {}", news.join("\n  ")) };
        Err(Error::refused(message).hint(hint))
    }
}
