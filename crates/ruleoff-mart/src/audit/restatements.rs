//! Each time that a reported cell was reported anew: by a restatement, or by a second close after a reopening.

use std::sync::Arc;

use ruleoff_schema::{CommitId, Date, DateRange, Right};
use ruleoff_store::{Built, Cell, RestatedFor};

use super::{Audit, Versions};
use crate::error::Result;
use crate::frame::Entity;
use crate::row_diff::{RowDiff, stored_diffs};
use crate::selection::Selection;

pub struct Restated {
    pub model: String,
    pub entity: Entity,
    pub date: Date,
    /// The restatement, or the second close.
    pub commit: CommitId,
    /// That undid the first close, and has the reason.
    pub reopening: Option<CommitId>,
    causes: Vec<RestatedFor>,
    versions: [Option<Arc<Built>>; 2],
}

impl Restated {
    pub fn row_count(&self) -> usize {
        self.versions.iter().flatten().map(|built| built.row_count()).max().unwrap_or(0)
    }

    /// The commits that had made a field stale, oldest first.
    pub fn causes(&self, field: &str) -> Vec<CommitId> {
        let bears =
            |cause: &&RestatedFor| cause.fields.as_ref().is_none_or(|fields| fields.iter().any(|known| known == field));
        let own: Vec<CommitId> = self.causes.iter().filter(bears).map(|cause| cause.commit).collect();
        if own.is_empty() { self.causes.iter().map(|cause| cause.commit).collect() } else { own }
    }
}

impl Audit {
    /// By model and date, and for each cell oldest first. It opens no file, so some may turn out to have changed no value.
    pub fn restatements(&self, selection: &Selection) -> Result<Vec<Restated>> {
        let ((mut places, commits), closings) = (self.places_of(Right::Restate.name())?, self.head.closings()?);
        let mut last = Date::ALWAYS;
        for closing in closings.all() {
            last = last.max(closing.through);
            if closing.reopens {
                let first = closing.through.plus(1);
                places.add(
                    self.head
                        .cells_written_since(closing.commit)?
                        .into_iter()
                        .map(|(model, _)| (model, DateRange { first, last })),
                );
            }
        }
        let (has_reopenings, mut found) = (closings.all().iter().any(|closing| closing.reopens), Vec::new());
        self.each_day(&places, selection, |cells| {
            for cell @ &Versions { model, entity, date, .. } in cells {
                let built = |commit| cell.as_of(commit).and_then(|record| record.built.clone());
                let restated = |before, commit, reopening, causes| Restated {
                    model: model.into(),
                    entity: entity.clone(),
                    date,
                    commit,
                    reopening,
                    causes,
                    versions: [before, commit].map(built),
                };
                let start = found.len();
                for Cell { commit, causes, .. } in cell.records.iter().filter(|record| commits.contains(&record.commit))
                {
                    let causes = if self.visibility.shows_reasons(model) { causes.clone() } else { Vec::new() };
                    found.push(restated(CommitId(commit.0 - 1), *commit, None, causes));
                }
                let turns = if has_reopenings { closings.turns(entity, date) } else { Vec::new() };
                for turn in turns.windows(3).step_by(2) {
                    // A model that came while the date was open is reported for the first time.
                    let had_it = |closing: &ruleoff_store::Closing| {
                        closing.commit == turn[0] && closing.models.contains_key(cell.stored_as)
                    };
                    let is_there = self.mart.keeper_of(cell.stored_as).is_some() || built(turn[2]).is_some();
                    if is_there && (built(turn[1]).is_some() || closings.all().iter().any(had_it)) {
                        found.push(restated(turn[1], turn[2], Some(turn[1]), Vec::new()));
                    }
                }
                found[start..].sort_by_key(|restated| restated.commit);
            }
            Ok(())
        })?;
        Ok(found)
    }

    /// For each, the rows that it changed.
    pub fn restated_rows(&self, cells: &[&Restated]) -> Result<Vec<Vec<RowDiff>>> {
        let pairs: Vec<_> = cells.iter().map(|cell| cell.versions.each_ref().map(Option::as_deref)).collect();
        stored_diffs([self.head.store(); 2], &pairs)
    }
}
