use axum::Json;
use ruleoff_api::{CellDiff, Explanation, Grid, Question, Selection, Status};
use ruleoff_schema::{Date, DateRange};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{Caller, Parameters, Result, answer, known};
use crate::Error;

const MOST_DIFF_CELLS: usize = 200;
const MOST_DIFF_ROWS: usize = 1000;

/// Some cells. What is left out means all.
#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Narrowing {
    model: Option<String>,
    entity: Option<String>,
    date: Option<Date>,
    from: Option<Date>,
    to: Option<Date>,
}

pub fn dates(date: Option<Date>, from: Option<Date>, to: Option<Date>) -> ruleoff_api::Result<DateRange> {
    let (first, last) = (date.or(from).unwrap_or(Date::ALWAYS), date.or(to).unwrap_or(Date::FOREVER));
    match date.and(from.or(to)) {
        Some(_) => Err(Error::wrong("give either `date`, or `from` and `to`")),

        None => Ok(DateRange { first, last }),
    }
}

impl Narrowing {
    fn selection(self) -> ruleoff_api::Result<Selection> {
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

#[derive(Default, Serialize, ToSchema)]
pub struct Diff {
    /// The first 200 that would change.
    cells: Vec<ListedDiff>,
    /// How many more would.
    unlisted: usize,
    /// How many are not fresh, and would come out the same.
    unchanged: usize,
}

#[derive(Serialize, ToSchema)]
struct ListedDiff {
    /// With the 1,000 rows that change most.
    #[serde(flatten)]
    cell: CellDiff,
    unlisted_rows: usize,
}

/// What a rebuild would change.
#[utoipa::path(get, path = "/api/diff", params(Narrowing), responses((status = OK, body = Diff)))]
pub async fn diff(Caller(caller): Caller, Parameters(narrowing): Parameters<Narrowing>) -> Result<Json<Diff>> {
    answer(move || {
        let mut diff = Diff::default();
        caller.diff(narrowing.selection()?, |mut cell| match diff.cells.len() {
            _ if cell.changes_nothing() => diff.unchanged += 1,
            MOST_DIFF_CELLS => diff.unlisted += 1,
            _ => diff.cells.push(ListedDiff { unlisted_rows: cell.keep_telling_rows(MOST_DIFF_ROWS), cell }),
        })?;
        Ok(diff)
    })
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
    /// A commit or a time.
    as_known: Option<String>,
}

/// How a stored value came about.
#[utoipa::path(get, path = "/api/explain", params(Value), responses((status = OK, body = Explanation)))]
pub async fn explain(Caller(caller): Caller, Parameters(value): Parameters<Value>) -> Result<Json<Explanation>> {
    let Value { model, field, entity, date, key, as_known } = value;
    answer(move || caller.as_known(known(as_known.as_deref())?).explain(&Question { model, field, entity, date, key }))
        .await
}
