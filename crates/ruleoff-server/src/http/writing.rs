//! The requests that build and rule off. Each goes on to its end, whether or not its client waits.

use std::collections::BTreeSet;

use axum::Json;
use axum::extract::State;
use ruleoff_mart::{BuildOptions, BuildReport, CloseReport, MartError, Selection, WaiveReport};
use ruleoff_schema::{Date, Right};
use ruleoff_store::{Note, Store};
use serde::Deserialize;
use utoipa::ToSchema;

use super::reading::dates;
use super::{Body, Shared};
use crate::server::{Caller, blocking};
use crate::{Failure, Result};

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
    fn selection(&self, caller: &Caller, right: Right) -> Result<Selection> {
        let has_build_options = self.force || self.no_details || !self.fields.is_empty();
        let is_meant = match right {
            Right::Build => self.reason.is_none() && !self.waived && self.check.is_none(),
            Right::Restate => !has_build_options && self.check.is_none(),
            _ => !has_build_options && !self.dry_run && !self.waived,
        };
        if !is_meant
            || self.rejects.is_some() && (right != Right::Waive || !self.models.is_empty() || self.check.is_some())
        {
            return Err(Failure::wrong(format!("the request has an option that `{}` does not take", right.name())));
        }
        let (models, entities, dates) =
            (self.models.clone(), self.entities.clone(), dates(self.date, self.from, self.to)?);
        Ok(caller.sight.narrow(&caller.mart, Selection { models, entities, dates, ..Selection::default() })?)
    }
}

fn reason(text: Option<&str>) -> Result<String> {
    let said = text.map(str::trim).filter(|text| !text.is_empty());
    said.map(String::from).ok_or_else(|| Failure::wrong("this needs a `reason`, for the record"))
}

pub async fn write<T: Send + 'static>(
    State(server): Shared,
    caller: Caller,
    right: Right,
    work: impl FnOnce(&Caller, &Store, &Note) -> Result<T> + Send + 'static,
) -> Result<Json<T>> {
    caller.may(right)?;
    let note = Note { author: caller.user.name.clone(), command: right.name().into() };
    blocking(move || work(&caller, &Store::open(&server.site.folder)?, &note).map(Json)).await
}

/// Before anything is built or closed, stored rows follow any edit of the project.
fn follow_edits(caller: &Caller, store: &Store, note: &Note) -> Result<()> {
    match ruleoff_load::follow_edits(&caller.mart.project, store, Some(note), &[ruleoff_frtb::EXTENSION]) {
        // The refusal quotes a row of any entity.
        Err(ruleoff_load::LoadError::Refused { .. }) if caller.sight.is_limited() => {
            Err(Failure::refused("stored rows cannot follow today's rules").hint("`ruleoff build` says which"))
        }
        followed => Ok(followed.map(drop)?),
    }
}

async fn rebuild(server: Shared, caller: Caller, right: Right, cells: Cells) -> Result<Json<BuildReport>> {
    let work = move |caller: &Caller, store: &Store, note: &Note| {
        let options = BuildOptions {
            selection: cells.selection(caller, right)?,
            restate: (right == Right::Restate).then(|| reason(cells.reason.as_deref())).transpose()?,
            no_details: cells.no_details || caller.sight.is_limited(),
            force: cells.force,
            waived: cells.waived,
            fields: cells.fields,
            dry_run: cells.dry_run,
            ..BuildOptions::default()
        };
        if !options.dry_run {
            follow_edits(caller, store, note)?;
        }
        Ok(caller.sight.build_report(ruleoff_mart::build(&caller.mart, store, &options, note)?))
    };
    write(server, caller, right, work).await
}

/// Builds the cells that are missing or stale. Those that fail are in the report's `failures`.
#[utoipa::path(post, path = "/api/build", request_body = Cells, responses((status = OK, body = BuildReport)))]
pub async fn build(server: Shared, caller: Caller, Body(cells): Body<Cells>) -> Result<Json<BuildReport>> {
    rebuild(server, caller, Right::Build, cells).await
}

/// Rebuilds closed cells, on the record.
#[utoipa::path(post, path = "/api/restate", request_body = Cells, responses((status = OK, body = BuildReport)))]
pub async fn restate(server: Shared, caller: Caller, Body(cells): Body<Cells>) -> Result<Json<BuildReport>> {
    rebuild(server, caller, Right::Restate, cells).await
}

/// Accepts that closed cells differ from today's data, and failed checks, or else open rejects, on the record.
#[utoipa::path(post, path = "/api/waive", request_body = Cells, responses((status = OK, body = WaiveReport)))]
pub async fn waive(server: Shared, caller: Caller, Body(cells): Body<Cells>) -> Result<Json<WaiveReport>> {
    let work = move |caller: &Caller, store: &Store, note: &Note| {
        let (selection, reason) = (cells.selection(caller, Right::Waive)?, reason(cells.reason.as_deref())?);
        if let Some(names) = &cells.rejects {
            let names = names.iter().map(|name| name.parse().map_err(Failure::wrong)).collect::<Result<Vec<_>>>()?;
            return Ok(ruleoff_mart::waive_rejects(&caller.mart, store, &selection, &names, &reason, note)?);
        }
        follow_edits(caller, store, note)?;
        Ok(ruleoff_mart::waive(&caller.mart, store, &selection, cells.check.as_deref(), &reason, note)?)
    };
    write(server, caller, Right::Waive, work).await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Close {
    through: Date,
    /// By default all, present and future.
    #[serde(default)]
    entities: BTreeSet<String>,
    /// Close cells that are not fresh, fail a check or lack rejected rows, as they stand. It needs a reason.
    #[serde(default)]
    as_is: bool,
    reason: Option<String>,
}

/// Rules off through a date.
#[utoipa::path(post, path = "/api/close", request_body = Close, responses((status = OK, body = CloseReport)))]
pub async fn close(server: Shared, caller: Caller, Body(close): Body<Close>) -> Result<Json<CloseReport>> {
    let work = move |caller: &Caller, store: &Store, note: &Note| {
        let reason = (close.as_is || close.reason.is_some()).then(|| reason(close.reason.as_deref())).transpose()?;
        let entities =
            caller.sight.narrow(&caller.mart, Selection { entities: close.entities, ..Selection::default() })?.entities;
        follow_edits(caller, store, note)?;
        match ruleoff_mart::close(&caller.mart, store, &entities, close.through, close.as_is, reason.as_deref(), note) {
            // The refusal quotes a cell of any model, or suggests another entity's name.
            Err(MartError::Refused { .. }) if caller.sight.is_limited() => {
                let hint = "its cells must be fresh and pass their checks, no open reject may bear on them, and a closing never moves back";
                Err(Failure::refused(format!("cannot close through {}", close.through)).hint(hint))
            }
            closed => Ok(closed?),
        }
    };
    write(server, caller, Right::Close, work).await
}
