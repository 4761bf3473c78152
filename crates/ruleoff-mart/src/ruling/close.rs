//! Closing a period.

use std::collections::BTreeSet;

use ruleoff_schema::{CommitId, Date, DateRange, counted, listed};
use ruleoff_store::{Changes, Closing, Note, Store};
use serde::Serialize;
use utoipa::ToSchema;

use super::obstacles::Obstacles;
use crate::error::{MartError, Result};
use crate::model::Mart;
use crate::rejects::OpenRejects;
use crate::selection::Selection;
use crate::stale::Survey;

#[derive(Debug, Serialize, ToSchema)]
pub struct CloseReport {
    /// `None` if it was closed already.
    pub commit_id: Option<CommitId>,
    pub through: Date,
    /// Newly closed.
    pub cells: usize,
    /// Those of them that were closed as they stood.
    pub not_fresh: usize,
    /// Those that it was closed over.
    pub open_rejects: usize,
}

/// Closes `entities`, or all present and future ones. With `as_is`, cells need not be fresh.
#[tracing::instrument(level = "debug", skip_all)]
pub fn close(
    mart: &Mart,
    store: &Store,
    entities: &BTreeSet<String>,
    through: Date,
    as_is: bool,
    reason: Option<&str>,
    note: &Note,
) -> Result<CloseReport> {
    store.until_unopposed(|| {
        let mut survey = Survey::new(mart, store.head()?)?;
        survey.warehouse.expects_through = survey.warehouse.expects_through.max(through);
        let whom: Vec<Option<&str>> = if entities.is_empty() {
            vec![None]
        } else {
            entities.iter().map(|entity| Some(entity.as_str())).collect()
        };
        let closed: Vec<Option<Date>> = whom.iter().map(|&entity| survey.closings.through(entity)).collect();
        if let Some((entity, Some(date))) = whom.iter().zip(&closed).find(|(_, closed)| **closed > Some(through)) {
            let message = format!(
                "{} already closed through {date}, and a closing never moves back",
                entity.map_or("all entities are".into(), |entity| format!("{entity} is"))
            );
            return Err(MartError::refused(message, "`ruleoff restate --reason TEXT` changes closed cells"));
        }
        let mut report = CloseReport { commit_id: None, through, cells: 0, not_fresh: 0, open_rejects: 0 };
        let first = closed.into_iter().min().flatten().map_or(Date::ALWAYS, |date| date.plus(1));
        if first > through {
            return Ok(report);
        }
        refuse_far_future(&survey, through)?;
        let selection =
            Selection { entities: entities.clone(), dates: DateRange { first, last: through }, ..Selection::default() };
        let obstacles = Obstacles::find(&survey, &selection)?;
        let rejects = OpenRejects { survey: &survey }.in_the_way(&selection)?;
        (report.cells, report.not_fresh, report.open_rejects) =
            (obstacles.open_cells, obstacles.count(), rejects.count());
        if let Some((message, hint)) = obstacles.refusal(through, entities).filter(|_| !as_is) {
            return Err(rejects.added_to(message, hint));
        }
        rejects.refusal(through).filter(|_| !as_is).map_or(Ok(()), Err)?;
        let changes = Changes {
            closing: Some(Closing {
                commit: CommitId::PENDING,
                entities: entities.iter().cloned().collect(),
                through,
                models: mart.models.iter().map(|model| (model.stored_as.clone(), model.as_closed())).collect(),
            }),
            cells_read: mart.models.iter().map(|model| (model.stored_as.clone(), selection.dates)).collect(),
            tables_read: mart.project.tables.keys().cloned().collect(),
            ..Changes::default()
        };
        let whom = if entities.is_empty() { "all entities".into() } else { listed(entities) };
        let how = if report.not_fresh > 0 {
            format!(" as is, with {} not fresh or failing a check", counted(report.not_fresh, "cell"))
        } else {
            String::new()
        };
        let message = format!(
            "Closed {whom} through {through}{how}{}{}",
            rejects.for_the_record(),
            reason.map(|reason| format!(": {reason}")).unwrap_or_default()
        );
        report.commit_id = Some(survey.head().commit_changes(changes, &mart.project, note, message)?);
        Ok(report)
    })
}

/// A closing cannot be taken back, so a slip in the year must not rule off the years to come.
fn refuse_far_future(survey: &Survey, through: Date) -> Result<()> {
    const GRACE_DAYS: i64 = 92;
    let seconds = std::time::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_secs());
    let mut latest = Date::from_days((seconds / 86_400) as i64);
    for model in &survey.warehouse.mart.models {
        latest = survey.head().last_batch_date(&model.base)?.map_or(latest, |last| last.max(latest));
    }
    if through > latest.plus(GRACE_DAYS) {
        let message = format!(
            "{through} is more than a quarter past both today and the latest batch, and a closing never moves back"
        );
        return Err(MartError::refused(message, "check the date"));
    }
    Ok(())
}
