use ruleoff_schema::{CommitId, Date};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::schedule::Estimate;
use crate::model::Mart;

#[derive(Debug, Default, Serialize, ToSchema)]
pub struct BuildReport {
    pub models: Vec<ModelReport>,
    pub failures: Vec<CellFailure>,
    pub commits: Vec<CommitId>,
    /// What was planned.
    pub estimate: Option<Estimate>,
}

/// Counts of cells, but for `rows`.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct ModelReport {
    pub model: String,
    /// Whose rows or values are new or changed.
    pub built: usize,
    /// In the cells that were built.
    pub rows: usize,
    /// That were rebuilt and came out as they were.
    pub unchanged: usize,
    pub removed: usize,
    pub failed: usize,
    /// That needed nothing.
    pub fresh: usize,
    /// That are not fresh, and were left because they are closed.
    pub closed_stale: usize,
    /// That are not fresh, and were left because someone accepted that.
    pub waived: usize,
    /// That `--fields` could not go into, because they are not built.
    pub not_built: usize,
    /// Whose batch a calendar expects, and has not come.
    pub awaited: usize,
    pub misses: Vec<Miss>,
    /// In the cells that were built or rebuilt, by name. Waived rows do not count.
    pub failing_checks: Vec<FailingCheck>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct FailingCheck {
    pub check_name: String,
    pub blocks_close: bool,
    pub rows: usize,
}

/// The rows for which an optional lookup found nothing.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Miss {
    pub lookup: String,
    pub rows: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct CellFailure {
    pub model: String,
    pub entity_id: String,
    pub effective_date: Date,
    pub reason: String,
    /// It failed only because the cell that it is built from did.
    pub is_knock_on: bool,
}

impl BuildReport {
    pub(super) fn new(mart: &Mart) -> BuildReport {
        let models =
            mart.models.iter().map(|model| ModelReport { model: model.name.clone(), ..ModelReport::default() });
        BuildReport { models: models.collect(), ..BuildReport::default() }
    }

    pub(super) fn add(&mut self, other: BuildReport) {
        self.failures.extend(other.failures);
        self.commits.extend(other.commits);
        for (ours, theirs) in self.models.iter_mut().zip(other.models) {
            ours.built += theirs.built;
            ours.rows += theirs.rows;
            ours.unchanged += theirs.unchanged;
            ours.removed += theirs.removed;
            ours.failed += theirs.failed;
            ours.fresh += theirs.fresh;
            ours.closed_stale += theirs.closed_stale;
            ours.waived += theirs.waived;
            ours.awaited += theirs.awaited;
            ours.not_built += theirs.not_built;
            theirs.misses.iter().for_each(|miss| ours.add_misses(&miss.lookup, miss.rows));
            for check in &theirs.failing_checks {
                ours.add_failing(&check.check_name, check.blocks_close, check.rows);
            }
        }
    }
}

impl ModelReport {
    pub(super) fn add_failing(&mut self, check: &str, blocks_close: bool, rows: usize) {
        match self.failing_checks.binary_search_by(|known| known.check_name.as_str().cmp(check)) {
            Ok(place) => self.failing_checks[place].rows += rows,
            Err(place) => {
                self.failing_checks.insert(place, FailingCheck { check_name: check.into(), blocks_close, rows })
            }
        }
    }

    pub(super) fn add_misses(&mut self, lookup: &str, rows: usize) {
        match self.misses.iter_mut().find(|miss| miss.lookup == lookup) {
            Some(miss) => miss.rows += rows,
            None => self.misses.extend((rows > 0).then(|| Miss { lookup: lookup.into(), rows })),
        }
    }
}
