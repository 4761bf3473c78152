//! The requests that build and rule off. Each goes on to its end, whether or not its client waits.

use std::collections::BTreeSet;

use axum::Json;

use ruleoff_api::{BuildOptions, BuildReport, Close, CloseReport, Selection, WaiveReport};
use ruleoff_schema::{Date, Right};

use serde::Deserialize;
use utoipa::ToSchema;

use super::reading::dates;
use super::{Body, Caller, Result, answer};
use crate::Error;

/// What is left out means all.
#[derive(Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Cells {
    models: Vec<String>,
    entities: BTreeSet<String>,
    date: Option<Date>,
    from: Option<Date>,
    to: Option<Date>,
    /// `restate` and `waive` need one.
    reason: Option<String>,
    /// For `build` and `restate`.
    dry_run: bool,
    /// These three are for `build`.
    force: bool,
    fields: Vec<String>,
    no_details: bool,
    /// With this, `waive` takes open rejects and no cells: those named, such as `7:2`, or all if the list is empty.
    rejects: Option<Vec<String>>,
    /// For `restate`: take in the cells whose differences were waived.
    waived: bool,
    /// For `waive`: just this check, and no difference.
    check: Option<String>,
}

impl Cells {
    /// One form serves three requests, so an option of another is taken for a slip.
    fn selection(&self, right: Right) -> ruleoff_api::Result<Selection> {
        let has_build_options = self.force || self.no_details || !self.fields.is_empty();
        let is_meant = match right {
            Right::Build => self.reason.is_none() && !self.waived && self.check.is_none(),
            Right::Restate => !has_build_options && self.check.is_none(),
            _ => !has_build_options && !self.dry_run && !self.waived,
        };
        if !is_meant
            || self.rejects.is_some() && (right != Right::Waive || !self.models.is_empty() || self.check.is_some())
        {
            return Err(Error::wrong(format!("the request has an option that `{}` does not take", right.name())));
        }
        let (models, entities, dates) =
            (self.models.clone(), self.entities.clone(), dates(self.date, self.from, self.to)?);
        Ok(Selection { models, entities, dates, ..Selection::default() })
    }

    fn options(&self, right: Right) -> ruleoff_api::Result<BuildOptions> {
        let Cells { force, waived, no_details, dry_run, .. } = *self;
        Ok(BuildOptions {
            force,
            waived,
            no_details,
            dry_run,
            fields: self.fields.clone(),
            ..self.selection(right)?.into()
        })
    }

    fn reason(&self) -> &str {
        self.reason.as_deref().unwrap_or_default()
    }
}

/// Builds the cells that are missing or stale. Those that fail are in the report's `failures`.
#[utoipa::path(post, path = "/api/build", request_body = Cells, responses((status = OK, body = BuildReport)))]
pub async fn build(Caller(caller): Caller, Body(cells): Body<Cells>) -> Result<Json<BuildReport>> {
    answer(move || caller.build(cells.options(Right::Build)?)).await
}

/// Rebuilds closed cells, on the record.
#[utoipa::path(post, path = "/api/restate", request_body = Cells, responses((status = OK, body = BuildReport)))]
pub async fn restate(Caller(caller): Caller, Body(cells): Body<Cells>) -> Result<Json<BuildReport>> {
    answer(move || caller.restate(cells.options(Right::Restate)?, cells.reason())).await
}

/// Accepts that closed cells differ from today's data, and failed checks, or else open rejects, on the record.
#[utoipa::path(post, path = "/api/waive", request_body = Cells, responses((status = OK, body = WaiveReport)))]
pub async fn waive(Caller(caller): Caller, Body(cells): Body<Cells>) -> Result<Json<WaiveReport>> {
    answer(move || {
        let selection = cells.selection(Right::Waive)?;
        let Some(names) = &cells.rejects else {
            return caller.waive(selection, cells.check.as_deref(), cells.reason());
        };
        let names =
            names.iter().map(|name| name.parse().map_err(Error::wrong)).collect::<ruleoff_api::Result<Vec<_>>>()?;
        caller.waive_rejects(selection, &names, cells.reason())
    })
    .await
}

/// Rules off through a date.
#[utoipa::path(post, path = "/api/close", request_body = Close, responses((status = OK, body = CloseReport)))]
pub async fn close(Caller(caller): Caller, Body(close): Body<Close>) -> Result<Json<CloseReport>> {
    answer(move || caller.close(close)).await
}
