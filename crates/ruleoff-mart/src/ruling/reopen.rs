//! Undoing a close. No cell changes: the next build brings those that are stale up to date.

use std::collections::{BTreeMap, BTreeSet};

use ruleoff_schema::{CommitId, Date, DateRange};
use ruleoff_store::{Changes, Closing, Note, Snapshot};
use serde::Serialize;
use utoipa::ToSchema;

use super::close::whom;
use super::effect::{Effect, Involvement};
use crate::error::{MartError, Result};
use crate::model::Mart;
use crate::selection::Selection;
use crate::stale::{State, Survey};
use crate::warehouse::{CellInput, Reach};

#[derive(Debug, Serialize, ToSchema)]
pub struct ReopenReport {
    /// `None` if that date was open already.
    pub commit_id: Option<CommitId>,
    pub from: Date,
    /// That were closed.
    pub cells: usize,
    /// Those of them that the next build will change or try to.
    pub not_fresh: usize,
}

/// Opens a date and all later ones, for `entities` or for all.
#[tracing::instrument(level = "debug", skip_all)]
pub fn reopen(
    mart: &Mart,
    head: Snapshot,
    entities: &BTreeSet<String>,
    from: Date,
    note: &Note,
    effect: &mut Effect,
) -> Result<ReopenReport> {
    let survey = Survey::new(mart, head)?;
    survey.refuse_unknown(entities.clone())?;
    if let Some(first) = survey.head().purge()?.before.filter(|&first| from < first) {
        return Err(MartError::refused(
            format!("the dates before {first} have been purged"),
            format!("reopen from {first} or later"),
        ));
    }
    let mut report = ReopenReport { commit_id: None, from, cells: 0, not_fresh: 0 };
    let closed: BTreeSet<String> =
        entities.iter().filter(|entity| survey.closings.through(Some(entity)) >= Some(from)).cloned().collect();
    let Some(last) = survey.closings.latest().filter(|&last| last >= from && closed.is_empty() == entities.is_empty())
    else {
        return Ok(report);
    };
    let is_named = |entity: &str| closed.is_empty() || closed.contains(entity);
    // Other entities' cells may be built from these, and stay closed.
    let looked_at = if mart.looks_across_dates { BTreeSet::new() } else { closed.clone() };
    let selection = Selection { entities: looked_at, dates: DateRange { first: from, last }, ..Selection::all() };
    survey.each_day(&selection, |day| {
        for (model, cells) in mart.models.iter().zip(&day.cells) {
            for cell in cells.iter().filter(|cell| cell.closed) {
                let (place, is_fresh) = ((&cell.entity, day.date), cell.state == State::Fresh);
                let mut reaches = cell.input.iter().filter_map(CellInput::base_rows).flat_map(|rows| &rows.reaches);
                if is_named(&cell.entity) {
                    (report.cells, report.not_fresh) = (report.cells + 1, report.not_fresh + usize::from(!is_fresh));
                    let what = if is_fresh { "reopened" } else { "reopened, for the next build to bring up to date" };
                    effect.add(model.names(), place, what, Involvement::Named);
                } else if reaches.any(|Reach { entity, dates, .. }| is_named(entity) && dates.last >= from) {
                    effect.add(
                        model.names(),
                        place,
                        "left closed, though it reads a reopened cell",
                        Involvement::Follows,
                    );
                }
            }
        }
        Ok(())
    })?;
    let message = format!("Reopened {} from {from}", whom(&closed));
    let (entities, models) = (closed.into_iter().collect(), BTreeMap::new());
    let closing = Closing { commit: CommitId::PENDING, entities, through: from.plus(-1), reopens: true, models };
    let changes = Changes { closing: Some(closing), ..Changes::default() };
    Ok(ReopenReport { commit_id: Some(survey.head().commit_changes(changes, &mart.project, note, message)?), ..report })
}
