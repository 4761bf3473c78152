//! The states of all cells, packed small enough for a page to draw a quarter of a million at once.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use axum::Json;
use ruleoff_mart::{Assessed, CompiledModel, Selection, State, Survey};
use ruleoff_schema::{CommitId, Date, DateRange, Right};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::Parameters;
use crate::Result;
use crate::server::{Caller, blocking};

const DATES: usize = 250;
/// From what needs least attention to what needs most.
const MARKS: &[u8; 6] = b"owcsmx";

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Window {
    /// By default, each place shows the worst of all models' cells.
    model: Option<String>,
    /// The last date. By default, the latest.
    to: Option<Date>,
}

#[derive(Default, Serialize, ToSchema)]
pub struct Grid {
    commit_id: CommitId,
    /// Up to 250, oldest first.
    dates: Vec<Date>,
    /// The `to` of the window before this one, and of the one after it.
    earlier: Option<Date>,
    later: Option<Date>,
    entities: Vec<String>,
    /// For each entity, a letter for each date: `o` fresh, `w` waived, `c` fails a check, `s` stale, `m` missing and
    /// `x` failed. It is a capital where the cell is closed, and `.` where there is none.
    states: Vec<String>,
}

fn rank(model: &CompiledModel, cell: &Assessed) -> usize {
    match cell.state {
        State::Fresh if cell.failed_checks(model).any(|(_, failed)| !failed.waived) => 2,
        State::Fresh => 0,
        _ if cell.waived => 1,
        State::Stale => 3,
        State::Missing => 4,
        State::Failed => 5,
    }
}

/// The state of each entity on each date.
#[utoipa::path(get, path = "/api/grid", params(Window), responses((status = OK, body = Grid)))]
pub async fn grid(caller: Caller, Parameters(window): Parameters<Window>) -> Result<Json<Grid>> {
    caller.may(Right::Status)?;
    blocking(move || survey(&caller, window).map(Json)).await
}

fn survey(caller: &Caller, Window { model, to }: Window) -> Result<Grid> {
    let (mart, snapshot, sight) = caller.view(None)?;
    let mut grid = Grid { commit_id: snapshot.commit(), ..Grid::default() };
    let selection = sight.narrow(&mart, Selection { models: model.into_iter().collect(), ..Selection::default() })?;
    let (survey, models) = (Survey::new(&mart, snapshot)?, selection.model_indexes(&mart)?);
    // Which dates the others have is not for a limited role to know, so its own are found by looking.
    let mut all: BTreeSet<Date> = if sight.is_limited() { BTreeSet::new() } else { survey.dates(&models)? };
    if sight.is_limited() {
        survey.each_day_to_read(&selection, |day| {
            all.extend(models.iter().any(|&model| !day.cells[model].is_empty()).then_some(day.date));
            Ok(())
        })?;
    }
    let all = Vec::from_iter(all);
    let end = all.partition_point(|&date| to.is_none_or(|to| date <= to));
    let start = end.saturating_sub(DATES);
    (grid.dates, grid.earlier) = (all[start..end].into(), all[..start].last().copied());
    grid.later = all[end..].iter().take(DATES).next_back().copied();
    let Some(dates) = DateRange::spanning(grid.dates.iter().copied()) else { return Ok(grid) };

    let mut rows: BTreeMap<Arc<str>, Vec<Option<(usize, bool)>>> = BTreeMap::new();
    survey.each_day_to_read(&Selection { dates, ..selection }, |day| {
        let Ok(column) = grid.dates.binary_search(&day.date) else { return Ok(()) };
        for (model, cells) in models.iter().map(|&model| (&mart.models[model], &day.cells[model])) {
            for cell in cells {
                let worst =
                    &mut rows.entry(cell.entity.clone()).or_insert_with(|| vec![None; grid.dates.len()])[column];
                *worst = (*worst).max(Some((rank(model, cell), cell.closed)));
            }
        }
        Ok(())
    })?;
    let letter = |place: &Option<(usize, bool)>| match *place {
        Some((rank, true)) => char::from(MARKS[rank].to_ascii_uppercase()),
        Some((rank, false)) => char::from(MARKS[rank]),
        None => '.',
    };
    (grid.entities, grid.states) =
        rows.iter().map(|(entity, row)| (entity.to_string(), row.iter().map(letter).collect::<String>())).unzip();
    Ok(grid)
}
