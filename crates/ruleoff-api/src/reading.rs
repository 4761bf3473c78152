//! How the mart stands, and how it came to.

use ruleoff_mart::{CellDiff, Explanation, Question, Selection, Status};
use ruleoff_schema::{CommitId, Right};
use ruleoff_store::Commit;

use crate::error::Result;
use crate::handle::{Ruleoff, View, in_order};

impl Ruleoff {
    /// Which cells are fresh, stale, missing, failed and closed, and why.
    pub fn status(&self, selection: Selection) -> Result<Status> {
        let (selection, View { mart, snapshot, visibility }) = (in_order(selection)?, self.view(Right::Status)?);
        self.warn_unless_in_step(&mart, snapshot.store());
        Ok(visibility.status(&mart, snapshot, selection)?)
    }

    /// Hands `show` each cell that is not fresh, with what a rebuild would change in it. It stores nothing.
    pub fn diff(&self, selection: Selection, show: impl FnMut(CellDiff)) -> Result<()> {
        let (selection, View { mart, snapshot, visibility }) = (in_order(selection)?, self.view(Right::Diff)?);
        self.warn_unless_in_step(&mart, snapshot.store());
        Ok(visibility.diff(&mart, snapshot, selection, show)?)
    }

    /// How a stored value came about.
    pub fn explain(&self, question: &Question) -> Result<Explanation> {
        let View { mart, snapshot, visibility } = self.view(Right::Explain)?;
        Ok(visibility.explain(&mart, snapshot, question)?)
    }

    /// The commits, newest first.
    pub fn log(&self, limit: Option<u32>) -> Result<Vec<Commit>> {
        self.may_oversee()?;
        let store = self.reader()?;
        let last = self.known.map_or_else(|| store.head(), |known| store.as_known(known))?;
        let mut commits =
            last.commits(limit.map_or(CommitId::NONE, |limit| CommitId(last.commit().0 + 1 - i64::from(limit))))?;
        commits.reverse();
        Ok(commits)
    }
}
