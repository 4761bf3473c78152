//! How each entity stands for a close through one date: what it has sent for that date, and what is wrong up to it.
//!
//! Only unsettled dates can hold anything up, so ten closed years cost nothing. It guides the work, and decides nothing: the
//! close's own dry run has the last word.

use std::collections::{BTreeMap, BTreeSet};

use ruleoff_schema::{CommitId, Date, DateRange, Kind};
use ruleoff_store::RejectId;
use serde::Serialize;
use utoipa::ToSchema;

use crate::error::Result;
use crate::frame::Entity;
use crate::model::CompiledModel;
use crate::rejects::OpenRejects;
use crate::selection::Selection;
use crate::stale::{Assessed, State, Survey, USUAL_SOURCE};
use crate::visibility::Visibility;

#[derive(Debug, Default, Serialize, ToSchema)]
pub struct Standings {
    pub entities: Vec<Standing>,
    /// The open rejects that hold up the close of some entity.
    pub rejects: Vec<HoldingReject>,
}

#[derive(Debug, Default, Serialize, ToSchema)]
pub struct Standing {
    pub entity_id: String,
    pub closed_through: Option<Date>,
    /// Of the date itself.
    pub deliveries: Vec<Delivered>,
    /// Whether it has cells on the date, or should have.
    pub has_cells: bool,
    /// On the date or before it: one for each kind that it has.
    pub hitches: Vec<Hitch>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Delivered {
    pub table: String,
    pub source: String,
    pub rows: usize,
    pub commit_id: CommitId,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum HitchKind {
    /// An open cell whose batch has not come.
    Awaited,
    /// An open cell that is stale or missing.
    Unbuilt,
    Failed,
    /// A check that holds up the close.
    Break,
    /// A check that only warns, or that fails in a closed cell.
    Warning,
    /// A closed date lacks the cell of a model that is newer than its closing. A build gives it, where that ties.
    NewModel,
    /// Any other closed cell that is neither fresh nor waived.
    Differs,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Hitch {
    pub kind: HitchKind,
    /// Of cells or, for a check, of rows.
    pub count: usize,
    pub dates: DateRange,
    /// These tell of the first, which is on the first of the dates.
    pub model: String,
    /// The reason, or the name of the check.
    pub why: Option<String>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct HoldingReject {
    pub reject_id: String,
    /// A role that is limited to some entities gets none, as a broken line may hold another's row.
    pub error: Option<String>,
    /// Whose own rows it left out. With none, it bears on whichever entities read it, as a price does.
    pub entities: BTreeSet<String>,
}

impl Standing {
    fn add(
        &mut self,
        kind: HitchKind,
        count: usize,
        (model, date): (&str, Date),
        why: impl FnOnce() -> Option<String>,
    ) {
        let dates = DateRange::day(date);
        match self.hitches.iter_mut().find(|hitch| hitch.kind == kind) {
            Some(hitch) if date < hitch.dates.first => {
                let (count, dates) = (hitch.count + count, hitch.dates.hull(dates));
                *hitch = Hitch { kind, count, dates, model: model.into(), why: why() };
            }
            Some(hitch) => (hitch.count, hitch.dates) = (hitch.count + count, hitch.dates.hull(dates)),
            None => self.hitches.push(Hitch { kind, count, dates, model: model.into(), why: why() }),
        }
    }
}

fn unfresh_kind(cell: &Assessed, is_newer_than_closing: impl Fn() -> bool) -> Option<HitchKind> {
    Some(match cell.state {
        _ if cell.state == State::Fresh || cell.waived => return None,
        State::Missing if cell.closed && is_newer_than_closing() => HitchKind::NewModel,
        _ if cell.closed => HitchKind::Differs,
        _ if cell.is_awaited() => HitchKind::Awaited,
        State::Failed => HitchKind::Failed,
        _ => HitchKind::Unbuilt,
    })
}

type Roster = BTreeMap<Entity, Standing>;

/// An entity that has cells on one of the `earlier` dates is listed too, so that one which has sent nothing is noticed.
#[tracing::instrument(level = "debug", skip_all)]
pub fn standings(survey: &Survey, visibility: &Visibility, date: Date, earlier: &BTreeSet<Date>) -> Result<Standings> {
    let (mart, mut roster) = (survey.warehouse.mart, Roster::new());
    let dates = DateRange { first: Date::ALWAYS, last: date };
    let selection = visibility.narrow(mart, Selection { dates, ..Selection::all() })?;
    let models = selection.model_indexes(mart)?;
    for &listed in earlier.iter().chain([&date]) {
        survey.each_day_to_read(&Selection { dates: DateRange::day(listed), ..selection.clone() }, |day| {
            for cell in models.iter().flat_map(|&model| &day.cells[model]) {
                roster.entry(cell.entity.clone()).or_default().has_cells |= listed == date;
            }
            Ok(())
        })?;
    }
    add_hitches(survey, visibility, &selection, &mut roster)?;
    let rejects = holding_rejects(survey, visibility, &selection)?;
    let tables: BTreeSet<&str> =
        models.iter().map(|&model| &mart.models[model]).flat_map(CompiledModel::tables).collect();
    for table in tables.into_iter().filter(|table| mart.table(table).kind != Kind::Reference) {
        for (key, batch) in survey.head().batches(table, DateRange::day(date))? {
            let Some(standing) = roster.get_mut(&*key.entity) else { continue };
            let (table, source) = (table.into(), key.source.to_string());
            standing.deliveries.push(Delivered { table, source, rows: batch.row_count(), commit_id: batch.commit });
        }
    }
    // An entity whose only batch was rejected has no cell.
    for entity in rejects.iter().flat_map(|reject| &reject.entities) {
        roster.entry(entity.as_str().into()).or_default();
    }
    let named = |(entity, standing): (Entity, Standing)| Standing {
        entity_id: entity.to_string(),
        closed_through: survey.closings.through(Some(&*entity)),
        ..standing
    };
    let shown = roster.into_iter().filter(|(entity, _)| visibility.shows_entity(entity));
    Ok(Standings { entities: shown.map(named).collect(), rejects })
}

fn add_hitches(survey: &Survey, visibility: &Visibility, selection: &Selection, roster: &mut Roster) -> Result<()> {
    let mart = survey.warehouse.mart;
    let models = selection.model_indexes(mart)?;
    let surveyed = mart.with_parents(models.iter().copied());
    survey.each_unsettled_day(&surveyed, selection, ruleoff_store::all_cores(), |day| {
        for (model, cells) in models.iter().map(|&model| (&mart.models[model], &day.cells[model])) {
            let place = (model.name.as_str(), day.date);
            for cell in cells {
                let closing = || survey.closings.covering(&cell.entity, day.date);
                let is_newer = || closing().is_some_and(|closing| !closing.models.contains_key(&model.stored_as));
                if let Some(kind) = unfresh_kind(cell, is_newer) {
                    let why = || visibility.reason(&model.name, cell.reason());
                    roster.entry(cell.entity.clone()).or_default().add(kind, 1, place, why);
                    continue;
                }
                for (check, failed) in cell.failed_checks(model).filter(|(_, failed)| !failed.is_waived()) {
                    let kind = if check.blocks_close && !cell.closed { HitchKind::Break } else { HitchKind::Warning };
                    let name = || Some(check.name.clone());
                    roster.entry(cell.entity.clone()).or_default().add(kind, failed.open_rows(), place, name);
                }
            }
        }
        Ok(())
    })?;
    for stand_in in survey.open_stand_ins(selection)? {
        let mut readers = stand_in.models.iter().map(|&model| mart.models[model].name.as_str());
        let Some(model) = readers.find(|model| visibility.shows_model(model)) else { continue };
        let standing = roster.entry(stand_in.record.accepted_for.clone()).or_default();
        standing
            .add(HitchKind::Break, stand_in.failed_rows(), (model, stand_in.record.date), || Some(USUAL_SOURCE.into()));
    }
    Ok(())
}

fn holding_rejects(survey: &Survey, visibility: &Visibility, selection: &Selection) -> Result<Vec<HoldingReject>> {
    let first = survey.closings.least().map_or(Date::ALWAYS, |closed| closed.plus(1));
    if first > selection.dates.last {
        return Ok(Vec::new());
    }
    let open = Selection { dates: DateRange { first, ..selection.dates }, ..selection.clone() };
    let told = |(id, (error, mut entities)): (RejectId, (String, BTreeSet<String>))| {
        entities.retain(|entity| visibility.shows_entity(entity));
        let is_limited = visibility.is_limited();
        (!is_limited || !entities.is_empty()).then(|| HoldingReject {
            reject_id: id.to_string(),
            error: (!is_limited).then_some(error),
            entities,
        })
    };
    Ok(OpenRejects { survey }.by_entity(&open)?.into_iter().filter_map(told).collect())
}
