//! Computes one model on one date without storing it. It is an ordinary build, in a trial.

use ruleoff_schema::{Date, DateRange};
use ruleoff_store::{Note, Store};

use crate::build::{BuildOptions, CellFailure, build};
use crate::error::Result;
use crate::model::Mart;
use crate::selection::Selection;

/// Brings one stage's cells up to date in a trial, closed or not, and gives those that fail.
pub(crate) fn try_stage(mart: &Mart, trial: &Store, selection: &Selection, stage: usize) -> Result<Vec<CellFailure>> {
    let mut failures = Vec::new();
    for restate in [true, false] {
        let options = BuildOptions {
            selection: selection.clone(),
            restate,
            waived: true,
            no_details: true,
            only_stage: Some(stage),
            ..BuildOptions::default()
        };
        failures.extend(build(mart, trial, &options, &Note::default())?.failures);
    }
    Ok(failures)
}

/// All that the later stages of `selection` could read.
pub(crate) fn reach_of(selection: &Selection) -> Selection {
    Selection {
        models: selection.models.clone(),
        dates: DateRange { first: Date::ALWAYS, ..selection.dates },
        ..Selection::default()
    }
}

/// Leaves the selected cells in `trial`, and gives those that failed.
pub fn report(mart: &Mart, trial: &Store, selection: &Selection) -> Result<Vec<CellFailure>> {
    let last = selection.model_indexes(mart)?.into_iter().map(|model| mart.models[model].stage).max().unwrap_or(0);
    (0..last).try_for_each(|stage| try_stage(mart, trial, &reach_of(selection), stage).map(drop))?;
    try_stage(mart, trial, selection, last)
}
