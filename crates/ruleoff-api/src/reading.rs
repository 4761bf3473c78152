//! How the mart stands, and how it came to.

use ruleoff_mart::Plan;
use ruleoff_mart::{Audit, History};
use ruleoff_mart::{CellDiff, Explanation, Question, Selection, Status, Unfolding};
use ruleoff_schema::Date;
use ruleoff_schema::{CommitId, Right};
use ruleoff_store::Commit;
use ruleoff_store::Known;

use crate::error::Result;
use crate::handle::{Ruleoff, View, in_order};
use crate::loading::EXTENSIONS;

impl Ruleoff {
    /// Which cells are fresh, stale, missing, failed and closed, and why.
    pub fn status(&self, selection: Selection) -> Result<Status> {
        let (selection, View { mart, snapshot, visibility }) = (in_order(selection)?, self.view(Right::Status)?);
        self.warn_unless_in_step(&mart, snapshot.store());
        Ok(visibility.status(&mart, snapshot, selection)?)
    }

    /// Hands `show` each cell that is not fresh, with what a rebuild would change in it. It stores nothing.
    /// Gives the commit that it looked at.
    pub fn diff(&self, selection: Selection, show: impl FnMut(CellDiff)) -> Result<CommitId> {
        let (selection, View { mart, snapshot, visibility }) = (in_order(selection)?, self.view(Right::Diff)?);
        self.warn_unless_in_step(&mart, snapshot.store());
        self.note_look(&snapshot);
        Ok(visibility.diff(&mart, snapshot.clone(), selection, show).map(|()| snapshot.commit())?)
    }

    /// Hands `show` each stored cell that differs between two points of history. Gives their commits.
    pub fn diff_between(
        &self,
        points: [Known; 2],
        selection: Selection,
        show: impl FnMut(CellDiff),
    ) -> Result<[CommitId; 2]> {
        let (selection, View { mart, snapshot, visibility }) = (in_order(selection)?, self.view(Right::Diff)?);
        let commits = [snapshot.store().as_known(points[0])?.commit(), snapshot.store().as_known(points[1])?.commit()];
        Ok(Audit::new(mart, snapshot, visibility).between(commits, selection, show).map(|()| commits)?)
    }

    /// What the edits to the project's files since the last build will do. `show` gets the values. It stores nothing.
    pub fn plan(&self, selection: Selection, show: Option<&mut dyn FnMut(CellDiff)>) -> Result<Plan> {
        self.may(Right::Diff)?;
        let (selection, mart, head) = (in_order(selection)?, self.mart()?, self.reader()?.head()?);
        let trial = head.trial()?;
        let rework = ruleoff_load::follow_edits(&mart.project, &trial, Some(&self.note("plan")), EXTENSIONS)?;
        rework.iter().for_each(|rework| self.warn_of_rework(rework));
        self.note_look(&head);
        Ok(ruleoff_mart::plan(&mart, [head, trial.head()?], &selection, show)?)
    }

    /// Every version of one cell.
    pub fn history(&self, model: &str, entity: &str, date: Date) -> Result<History> {
        let View { mart, snapshot, visibility } = self.view(Right::Diff)?;
        Ok(Audit::new(mart, snapshot, visibility).history(model, entity, date)?)
    }

    /// How a stored value came about.
    pub fn explain(&self, question: &Question) -> Result<Explanation> {
        self.explain_unfolded(question, None)
    }

    /// The same, with more of the rows behind each total, and some of those explained in their turn.
    pub fn explain_unfolded(&self, question: &Question, unfolding: Option<&Unfolding>) -> Result<Explanation> {
        let View { mart, snapshot, visibility } = self.view(Right::Explain)?;
        Ok(visibility.explain(&mart, snapshot, question, unfolding)?)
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
