//! Closing a period.

use std::collections::BTreeMap;
use std::collections::BTreeSet;

use ruleoff_schema::Kind;
use ruleoff_schema::{CommitId, Date, DateRange, counted, listed};
use ruleoff_store::Snapshot;
use ruleoff_store::{Changes, Closing, Note};
use serde::Serialize;
use utoipa::ToSchema;

use super::effect::Effect;
use super::obstacles::Obstacles;
use crate::error::{MartError, Result};
use crate::frame::Entity;
use crate::model::CompiledModel;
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

/// Closes `entities`, or all present and future ones. With `as_is`, cells need not be fresh, nor batches have come.
#[tracing::instrument(level = "debug", skip_all)]
pub fn close(
    mart: &Mart,
    head: Snapshot,
    entities: &BTreeSet<String>,
    through: Date,
    as_is: bool,
    note: &Note,
    effect: &mut Effect,
) -> Result<CloseReport> {
    let mut survey = Survey::new(mart, head)?;
    survey.warehouse.expects_through = survey.warehouse.expects_through.max(through);
    let closed: Vec<(String, Option<Date>)> = match entities.is_empty() {
        true => vec![("all entities are".into(), survey.closings.least())],
        false => {
            entities.iter().map(|entity| (format!("{entity} is"), survey.closings.through(Some(entity)))).collect()
        }
    };
    if let Some((who, Some(date))) = closed.iter().find(|(_, closed)| *closed > Some(through)) {
        let hint = "`ruleoff restate --reason TEXT` changes closed cells, and `ruleoff reopen --from DATE --reason TEXT` undoes a wrong close";
        return Err(MartError::refused(format!("{who} already closed through {date}"), hint));
    }
    let mut report = CloseReport { commit_id: None, through, cells: 0, not_fresh: 0, open_rejects: 0 };
    let first = closed.into_iter().map(|(_, date)| date).min().flatten().map_or(Date::ALWAYS, |date| date.plus(1));
    if first > through {
        return Ok(report);
    }
    refuse_far_future(&survey, through)?;
    let selection =
        Selection { entities: entities.clone(), dates: DateRange { first, last: through }, ..Selection::default() };
    let obstacles = Obstacles::find(&survey, &selection, effect)?;
    let rejects = OpenRejects { survey: &survey }.in_the_way(&selection)?;
    effect.rejects = rejects.ids().map(ToString::to_string).collect();
    (report.cells, report.not_fresh, report.open_rejects) = (obstacles.open_cells, obstacles.count(), rejects.count());
    if !as_is {
        if let Some((message, hint)) = obstacles.refusal(through, entities) {
            return Err(rejects.added_to(message, hint));
        }
        rejects.refusal(through).map_or(Ok(()), Err)?;
        refuse_past_batches(&survey, entities, through)?;
    }
    let models = mart.models.iter().map(|model| (model.stored_as.clone(), model.as_closed())).collect();
    let closing = Closing {
        commit: CommitId::PENDING,
        entities: entities.iter().cloned().collect(),
        through,
        reopens: false,
        models,
    };
    let how = if report.not_fresh > 0 {
        format!(" as is, with {} not fresh or failing a check", counted(report.not_fresh, "cell"))
    } else {
        String::new()
    };
    let message = format!("Closed {} through {through}{how}{}", whom(entities), rejects.for_the_record());
    let changes = Changes { closing: Some(closing), ..Changes::default() };
    report.commit_id = Some(survey.head().commit_changes(changes, &mart.project, note, message)?);
    Ok(report)
}

/// Of some entities, or with none of all.
pub fn whom(entities: &BTreeSet<String>) -> String {
    if entities.is_empty() { "all entities".into() } else { listed(entities) }
}

/// The last date on which any of some entities has a batch that a model reads, and those that have. With no entities, all
/// count. It looks no further than the first such date on or after `enough`.
fn latest_batch(survey: &Survey, entities: &BTreeSet<&str>, enough: Date) -> Result<Option<(Date, Vec<Entity>)>> {
    let (mart, head) = (survey.warehouse.mart, survey.head());
    let tables =
        mart.models.iter().flat_map(CompiledModel::tables).filter(|table| mart.table(table).kind != Kind::Reference);
    let mut sent: BTreeMap<Date, BTreeSet<&str>> = BTreeMap::new();
    for table in tables.collect::<BTreeSet<_>>() {
        for date in head.batch_dates(table, DateRange::ALL)? {
            sent.entry(date).or_default().insert(table);
        }
    }
    for (&date, tables) in sent.range(enough..).chain(sent.range(..enough).rev()) {
        let mut senders = Vec::new();
        for table in tables {
            senders.extend(head.batches(table, DateRange::day(date))?.into_keys().map(|key| key.entity));
        }
        senders.retain(|entity| entities.is_empty() || entities.contains(&**entity));
        if !senders.is_empty() {
            return Ok(Some((date, senders)));
        }
    }
    Ok(None)
}

/// A slip of the month or year must not rule off days whose batches are yet to come, nor pass for a close and be none.
fn refuse_past_batches(survey: &Survey, named: &BTreeSet<String>, through: Date) -> Result<()> {
    let facts = survey.warehouse.entity_facts()?;
    let entities = named
        .iter()
        .flat_map(|entity| facts.all_members(entity, through).into_iter().chain([entity.as_str()]))
        .collect();
    let hint = "check the date and load what is missing, or close all the same with --as-is --reason TEXT";
    let first = latest_batch(survey, &entities, Date::ALWAYS)?.filter(|&(first, _)| first <= through);
    let Some((latest, senders)) = first.and(latest_batch(survey, &entities, through)?) else {
        let who = if named.is_empty() {
            "no entity has a batch".into()
        } else {
            format!("there is no batch of {}", listed(named))
        };
        return Err(MartError::refused(
            format!("a close through {through} would cover no entity: {who} by then"),
            hint,
        ));
    };
    let is_worked = |&day: &Date| senders.iter().any(|entity| facts.is_business_day(entity, day));
    let Some(day) = (DateRange { first: latest.plus(1), last: through }).each_day().find(is_worked) else {
        return Ok(());
    };
    let message = format!(
        "cannot close through {through}: the latest batch of {} is for {latest}, and {day} is a business day",
        whom(named)
    );
    Err(MartError::refused(message, hint))
}

/// Not even as it stands can a close rule off the years to come.
fn refuse_far_future(survey: &Survey, through: Date) -> Result<()> {
    const GRACE_DAYS: i64 = 92;
    let seconds = std::time::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_secs());
    if through > Date::from_days((seconds / 86_400) as i64).plus(GRACE_DAYS)
        && through > survey.warehouse.latest_batch()?.plus(GRACE_DAYS)
    {
        return Err(MartError::refused(
            format!("{through} is more than a quarter past both today and the latest batch"),
            "check the date",
        ));
    }
    Ok(())
}
