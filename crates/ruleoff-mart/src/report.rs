//! Computes one model on one date without storing it. It is an ordinary build, in a trial copy of the store.

use ruleoff_schema::{Date, DateRange, Kind, Project};
use ruleoff_store::{Note, Store};

use crate::model::EVENT_DATE;
use crate::{BuildOptions, CellFailure, Mart, Result, Selection, build};

impl Mart {
    /// The mart in which `date` has cells wherever there are rows to give them. With `at`, attributes are those of that
    /// day. Prices and other rows that expire stay those of their own, and so do units, such as a multiplier.
    pub fn for_report(mut project: Project, date: Date, at: Option<Date>) -> Result<Mart> {
        for lookup in project.models.values_mut().flat_map(|model| &mut model.lookups) {
            let follows_dates = lookup.at.as_ref().is_none_or(|at| at.trim() == EVENT_DATE);
            let table = project.tables.get(&lookup.table);
            let has_attributes =
                table.is_some_and(|table| table.kind == Kind::Reference && table.max_age_days.is_none());
            lookup.recast_at = at.filter(|_| follows_dates && has_attributes);
        }
        project.models.values_mut().for_each(|model| model.own_rows_at = at);
        Ok(Mart { report_date: Some(date), ..Mart::compile(project)? })
    }
}

/// Brings one stage's cells up to date in a trial, closed or not, and gives those that fail.
pub(crate) fn try_stage(mart: &Mart, trial: &Store, selection: &Selection, stage: usize) -> Result<Vec<CellFailure>> {
    let mut failures = Vec::new();
    for restate in [Some("trial".to_string()), None] {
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
