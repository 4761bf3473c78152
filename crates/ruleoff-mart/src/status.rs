//! A summary of how the mart stands.

use std::collections::{BTreeMap, BTreeSet};

use ruleoff_schema::{CommitId, Date, DateRange};
use ruleoff_store::{Proposal, Snapshot, Tally};
use serde::Serialize;
use utoipa::ToSchema;

use crate::error::Result;
use crate::model::Mart;
use crate::rejects::OpenRejects;
use crate::row_keys::first_failing_row;
use crate::selection::Selection;
use crate::stale::{Assessed, State, Survey, USUAL_SOURCE};

/// Reasons beyond this many are only counted.
const MOST_REASONS: usize = 1000;

#[derive(Debug, Default, Serialize, ToSchema)]
pub struct Status {
    pub commit_id: CommitId,
    pub models: Vec<ModelStatus>,
    /// For all entities, and for those that are closed through another date.
    pub closed_through: Option<Date>,
    pub entities_closed_through: BTreeMap<String, Date>,
    /// The cells that are neither fresh nor waived, by reason.
    pub attention: Vec<Attention>,
    /// How many more there are.
    pub unlisted: usize,
    /// Those that fail somewhere, and are not waived there.
    pub checks: Vec<CheckStatus>,
    /// Those that may bear on these entities and dates.
    pub open_rejects: usize,
    /// Those for these entities that wait for a second author.
    #[serde(skip)]
    pub open_proposals: Vec<Proposal>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct CheckStatus {
    pub model: String,
    pub check_name: String,
    pub blocks_close: bool,
    pub failed_rows: usize,
    /// The first of them, in words.
    pub example: Option<String>,
    pub entities: BTreeSet<String>,
    pub dates: DateRange,
}

/// Each cell is counted in one of `fresh`, `stale`, `missing`, `failed` and `waived`.
#[derive(Debug, Default, Serialize, ToSchema)]
pub struct ModelStatus {
    pub model: String,
    pub fresh: usize,
    pub stale: usize,
    pub missing: usize,
    pub failed: usize,
    pub waived: usize,
    pub closed: usize,
    pub rows: usize,
    pub dates: Option<DateRange>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Attention {
    pub model: String,
    pub state: State,
    pub closed: bool,
    pub reason: Option<String>,
    pub cells: usize,
    pub entities: BTreeSet<String>,
    pub dates: DateRange,
    /// It is so only because the model that it is built from is.
    pub is_knock_on: bool,
    /// No build can help until its batch comes.
    pub is_awaited: bool,
}

#[tracing::instrument(level = "debug", skip_all)]
pub fn status(mart: &Mart, snapshot: Snapshot, selection: &Selection) -> Result<Status> {
    let survey = Survey::new(mart, snapshot)?;
    let (chosen, mut unseen) = (selection.model_indexes(mart)?, selection.expected_entities());
    let mut models: BTreeMap<usize, ModelStatus> = chosen
        .iter()
        .map(|&index| (index, ModelStatus { model: mart.models[index].name.clone(), ..ModelStatus::default() }))
        .collect();
    let (mut attention, mut unlisted, mut checks) = (BTreeMap::new(), 0, BTreeMap::new());
    let surveyed = mart.with_parents(chosen.iter().copied());
    let settled = survey.each_unsettled_day(&surveyed, selection, ruleoff_store::all_cores(), |day| {
        for (&index, model) in &mut models {
            for cell in &day.cells[index] {
                model.count(cell, day.date);
                unseen.remove(&*cell.entity);
                for (check, failed) in cell.failed_checks(&mart.models[index]).filter(|(_, failed)| !failed.is_waived())
                {
                    let status = checks.entry((index, check.name.clone())).or_insert_with(|| CheckStatus {
                        model: model.model.clone(),
                        check_name: check.name.clone(),
                        blocks_close: check.blocks_close,
                        failed_rows: 0,
                        example: cell
                            .built()
                            .and_then(|built| {
                                first_failing_row(survey.head().store(), &mart.models[index], built, failed)
                            })
                            .map(|row| format!("First for {} on {}: {row}", cell.entity, day.date)),
                        entities: BTreeSet::new(),
                        dates: DateRange::day(day.date),
                    });
                    (status.failed_rows, status.dates.last) = (status.failed_rows + failed.open_rows(), day.date);
                    status.entities.insert(cell.entity.to_string());
                }
                if cell.state == State::Fresh || cell.waived {
                    continue;
                }
                let key = (index, cell.state, cell.closed, cell.reason());
                if attention.len() >= MOST_REASONS && !attention.contains_key(&key) {
                    unlisted += 1;
                    continue;
                }
                let parent = mart.models[index]
                    .parent
                    .filter(|parent| chosen.contains(parent))
                    .and_then(|parent| day.cell(parent, &cell.entity));
                let is_knock_on = parent.is_some_and(|parent| parent.state == cell.state && !parent.waived)
                    && (cell.is_awaited() || cell.causes.iter().all(|cause| cause.is_upstream()));
                let group = attention.entry(key).or_insert_with_key(|(_, state, closed, reason)| {
                    let (model, reason, dates) = (model.model.clone(), reason.clone(), DateRange::day(day.date));
                    Attention {
                        model,
                        state: *state,
                        closed: *closed,
                        reason,
                        cells: 0,
                        entities: BTreeSet::new(),
                        dates,
                        is_knock_on,
                        is_awaited: cell.is_awaited(),
                    }
                });
                group.cells += 1;
                group.dates.last = day.date;
                group.entities.extend((!group.entities.contains(&*cell.entity)).then(|| cell.entity.to_string()));
            }
        }
        Ok(())
    })?;
    for (&date, tallies) in &settled {
        for (&index, model) in models.iter_mut().filter(|&(&index, _)| tallies[index].cells > 0) {
            let Tally { cells, closed, rows } = tallies[index];
            (model.fresh, model.closed, model.rows) = (model.fresh + cells, model.closed + closed, model.rows + rows);
            model.note_date(date);
        }
    }
    survey.refuse_unknown(unseen)?;
    for stand_in in survey.open_stand_ins(selection)? {
        let (record, model) = (&stand_in.record, stand_in.models[0]);
        let status = checks.entry((model, format!("{USUAL_SOURCE} {}", record.table))).or_insert_with(|| CheckStatus {
            model: mart.models[model].name.clone(),
            check_name: USUAL_SOURCE.into(),
            blocks_close: true,
            failed_rows: 0,
            example: None,
            entities: BTreeSet::new(),
            dates: DateRange::day(record.date),
        });
        if status.example.is_none() {
            status.example = Some(survey.describe_stand_in(&stand_in)?);
        }
        status.failed_rows += stand_in.failed_rows();
        status.dates = status.dates.hull(DateRange::day(record.date));
        status.entities.insert(record.accepted_for.to_string());
    }
    let mut open_proposals = survey.head().proposals()?;
    open_proposals.retain(|Proposal { decision, proposed, .. }| {
        let (its, asked) = (&proposed.entities, &selection.entities);
        decision.is_none() && (its.is_empty() || asked.is_empty() || !its.is_disjoint(asked))
    });
    Ok(Status {
        open_proposals,
        commit_id: survey.head().commit(),
        models: models.into_values().collect(),
        closed_through: survey.closings.through(None),
        entities_closed_through: survey.closings.apart().map(|(entity, date)| (entity.into(), date)).collect(),
        attention: attention.into_values().collect(),
        unlisted,
        checks: checks.into_values().collect(),
        open_rejects: OpenRejects { survey: &survey }.count(selection)?,
    })
}

impl ModelStatus {
    fn count(&mut self, cell: &Assessed, date: Date) {
        *match cell.state {
            _ if cell.waived => &mut self.waived,
            State::Fresh => &mut self.fresh,
            State::Stale => &mut self.stale,
            State::Missing => &mut self.missing,
            State::Failed => &mut self.failed,
        } += 1;
        self.closed += usize::from(cell.closed);
        self.rows += cell.built().map_or(0, |built| built.row_count());
        self.note_date(date);
    }

    fn note_date(&mut self, date: Date) {
        self.dates = Some(DateRange::day(date).hull(self.dates.unwrap_or(DateRange::day(date))));
    }
}
