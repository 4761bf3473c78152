use axum::Json;
use ruleoff_api::{CellDiff, Explanation, Grid, Question, Selection, Status};
use ruleoff_api::{History, MonthEnd, Unfolding, keep_telling_rows};
use ruleoff_schema::CommitId;
use ruleoff_schema::{Date, DateRange};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{Caller, Parameters, Result, answer, known};
use crate::Error;

const MOST_DIFF_CELLS: usize = 200;
const MOST_DIFF_ROWS: usize = 1000;
const ROWS_OF_A_TOTAL: usize = 10;

/// Some cells. What is left out means all.
#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Narrowing {
    pub model: Option<String>,
    pub entity: Option<String>,
    pub date: Option<Date>,
    pub from: Option<Date>,
    pub to: Option<Date>,
}

pub fn dates(date: Option<Date>, from: Option<Date>, to: Option<Date>) -> ruleoff_api::Result<DateRange> {
    let (first, last) = (date.or(from).unwrap_or(Date::ALWAYS), date.or(to).unwrap_or(Date::FOREVER));
    match date.and(from.or(to)) {
        Some(_) => Err(Error::wrong("give either `date`, or `from` and `to`")),

        None => Ok(DateRange { first, last }),
    }
}

impl Narrowing {
    pub fn selection(self) -> ruleoff_api::Result<Selection> {
        let (models, entities) = (self.model.into_iter().collect(), self.entity.into_iter().collect());
        Ok(Selection { models, entities, dates: dates(self.date, self.from, self.to)?, ..Selection::default() })
    }
}

/// Which cells are fresh, stale, missing, failed and closed, and why.
#[utoipa::path(get, path = "/api/status", params(Narrowing), responses((status = OK, body = Status)))]
pub async fn status(Caller(caller): Caller, Parameters(narrowing): Parameters<Narrowing>) -> Result<Json<Status>> {
    answer(move || caller.status(narrowing.selection()?)).await
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Window {
    /// By default, each place shows the worst of all models' cells.
    model: Option<String>,
    /// The last date. By default, the latest.
    to: Option<Date>,
}

/// The state of each entity on each date.
#[utoipa::path(get, path = "/api/grid", params(Window), responses((status = OK, body = Grid)))]
pub async fn grid(Caller(caller): Caller, Parameters(window): Parameters<Window>) -> Result<Json<Grid>> {
    answer(move || caller.grid(window.model, window.to)).await
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Through {
    /// By default, the end of the latest whole month.
    date: Option<Date>,
}

/// How each entity stands for a close through a date: its deliveries, and the cells, rejects and proposals in its way.
#[utoipa::path(get, path = "/api/month-end", params(Through), responses((status = OK, body = MonthEnd)))]
pub async fn month_end(Caller(caller): Caller, Parameters(through): Parameters<Through>) -> Result<Json<MonthEnd>> {
    answer(move || caller.month_end(through.date)).await
}

#[derive(Default, Serialize, ToSchema)]
pub struct Diff {
    /// The first 200 that would change.
    cells: Vec<ListedDiff>,
    /// How many more would.
    unlisted: usize,
    /// How many are not fresh, and would come out the same.
    unchanged: usize,
    /// The latest commit when it ran, which `reviewed` takes. For `between`, the second of the two.
    pub looked_at: CommitId,
}

impl Diff {
    pub fn add(&mut self, mut cell: CellDiff) {
        match self.cells.len() {
            MOST_DIFF_CELLS => self.unlisted += 1,
            _ => self.cells.push(ListedDiff { unlisted_rows: keep_telling_rows(&mut cell.rows, MOST_DIFF_ROWS), cell }),
        }
    }
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Comparing {
    /// Two commits or times, with a comma between them. It then compares what was stored at those.
    between: Option<String>,
    model: Option<String>,
    entity: Option<String>,
    date: Option<Date>,
    from: Option<Date>,
    to: Option<Date>,
}

#[derive(Serialize, ToSchema)]
struct ListedDiff {
    /// With the 1,000 rows that change most.
    #[serde(flatten)]
    cell: CellDiff,
    unlisted_rows: usize,
}

/// What a rebuild would change, or what changed between two commits.
#[utoipa::path(get, path = "/api/diff", params(Comparing), responses((status = OK, body = Diff)))]
pub async fn diff(Caller(caller): Caller, Parameters(comparing): Parameters<Comparing>) -> Result<Json<Diff>> {
    let Comparing { between, model, entity, date, from, to } = comparing;
    answer(move || {
        let (selection, mut diff) = (Narrowing { model, entity, date, from, to }.selection()?, Diff::default());
        diff.looked_at = match between {
            None => caller
                .diff(selection, |cell| if cell.changes_nothing() { diff.unchanged += 1 } else { diff.add(cell) })?,
            Some(points) => {
                let read = |point: &str| {
                    point.trim().parse().map_err(|hint: String| {
                        Error::wrong("`between` takes two commits or times, with a comma between them").hint(hint)
                    })
                };
                let (old, new) = points.split_once(',').unwrap_or_default();
                caller.diff_between([read(old)?, read(new)?], selection, |cell| diff.add(cell))?[1]
            }
        };
        Ok(diff)
    })
    .await
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Place {
    model: String,
    entity: String,
    date: Date,
    /// A commit or a time.
    as_known: Option<String>,
}

/// Every version of one cell, with who made it and why.
#[utoipa::path(get, path = "/api/history", params(Place), responses((status = OK, body = History)))]
pub async fn history(Caller(caller): Caller, Parameters(place): Parameters<Place>) -> Result<Json<History>> {
    answer(move || caller.as_known(known(place.as_known.as_deref())?).history(&place.model, &place.entity, place.date))
        .await
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Value {
    model: String,
    field: String,
    entity: String,
    date: Date,
    /// The values of the row's key, comma-separated.
    key: Option<String>,
    /// How many of the rows behind a total to list. With this or `open`, each of them has a `row_id`.
    rows: Option<usize>,
    /// The `row_id`s of the rows to explain in their turn, one a line.
    open: Option<String>,
    /// A commit or a time.
    as_known: Option<String>,
}

/// How a stored value came about.
#[utoipa::path(get, path = "/api/explain", params(Value), responses((status = OK, body = Explanation)))]
pub async fn explain(Caller(caller): Caller, Parameters(value): Parameters<Value>) -> Result<Json<Explanation>> {
    let Value { model, field, entity, date, key, rows, open, as_known } = value;
    let unfolding = (rows.is_some() || open.is_some()).then(|| Unfolding {
        rows: rows.unwrap_or(ROWS_OF_A_TOTAL),
        open: open.iter().flat_map(|ids| ids.split('\n')).map(String::from).collect(),
    });
    let question = Question { model, field, entity, date, key };
    answer(move || caller.as_known(known(as_known.as_deref())?).explain_unfolded(&question, unfolding.as_ref())).await
}
