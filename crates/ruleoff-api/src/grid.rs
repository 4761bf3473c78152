//! The states of all cells, packed small enough for a page to draw a quarter of a million at once.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use ruleoff_mart::{Assessed, CompiledModel, Mart, Selection, State, Survey, Visibility};
use ruleoff_schema::{CommitId, Date, DateRange, Kind, Right};
use serde::Serialize;
use utoipa::ToSchema;

use crate::error::Result;
use crate::handle::{Ruleoff, View};

/// A window has fewer dates where there are many entities, so that it takes no longer to read.
const MOST_CELLS: usize = 750_000;
const FEWEST_DATES: usize = 30;
const MOST_DATES: usize = 250;
/// From what needs least attention to what needs most.
const MARKS: &[u8; 6] = b"owcsmx";

#[derive(Default, Serialize, ToSchema)]
pub struct Grid {
    pub commit_id: CommitId,
    /// Up to 250, oldest first.
    pub dates: Vec<Date>,
    /// The `to` of the window before this one, and of the one after it.
    pub earlier: Option<Date>,
    pub later: Option<Date>,
    pub entities: Vec<String>,
    /// For each entity, a letter for each date: `o` fresh, `w` waived, `c` fails a check, `s` stale, `m` missing and
    /// `x` failed. It is a capital where the cell is closed, and `.` where there is none.
    pub states: Vec<String>,
}

fn rank(model: &CompiledModel, cell: &Assessed) -> usize {
    match cell.state {
        State::Fresh if cell.failed_checks(model).any(|(_, failed)| !failed.is_waived()) => 2,
        State::Fresh => 0,
        _ if cell.waived => 1,
        State::Stale => 3,
        State::Missing => 4,
        State::Failed => 5,
    }
}

/// The dates on which a selection has cells, or should have, oldest first.
pub(crate) fn dates_shown(
    mart: &Mart,
    survey: &Survey,
    visibility: &Visibility,
    selection: &Selection,
) -> Result<Vec<Date>> {
    let (models, mut dates) = (selection.model_indexes(mart)?, BTreeSet::new());
    // Which dates the others have is not for a limited role to know, so its own are found by looking.
    if !visibility.is_limited() {
        return Ok(Vec::from_iter(survey.dates(&models)?));
    }
    survey.each_day_to_read(selection, |day| {
        dates.extend(models.iter().any(|&model| !day.cells[model].is_empty()).then_some(day.date));
        Ok(())
    })?;
    Ok(Vec::from_iter(dates))
}

impl Ruleoff {
    /// The state of each entity on each date, up to `to`. Without a model, each place shows the worst of all models' cells.
    pub fn grid(&self, model: Option<String>, to: Option<Date>) -> Result<Grid> {
        let View { mart, snapshot, visibility } = self.view(Right::Status)?;
        let mut grid = Grid { commit_id: snapshot.commit(), ..Grid::default() };
        let selection =
            visibility.narrow(&mart, Selection { models: model.into_iter().collect(), ..Selection::default() })?;
        let (survey, models) = (Survey::new(&mart, snapshot)?, selection.model_indexes(&mart)?);
        let all = dates_shown(&mart, &survey, &visibility, &selection)?;
        let end = all.partition_point(|&date| to.is_none_or(|to| date <= to));
        let mut entities = selection.entities.len();
        if !visibility.is_limited() {
            for table in mart.project.tables.values().filter(|table| table.kind != Kind::Reference) {
                entities = entities.max(survey.head().summary(&table.name)?.entities().count());
            }
        }
        let width = (MOST_CELLS / (entities * models.len()).max(1)).clamp(FEWEST_DATES, MOST_DATES);
        let start = end.saturating_sub(width);
        (grid.dates, grid.earlier) = (all[start..end].into(), all[..start].last().copied());
        grid.later = all[end..].iter().take(width).next_back().copied();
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
}
