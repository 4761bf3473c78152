//! The requests that build and rule off. Each goes on to its end, whether or not its client waits.

use std::collections::BTreeSet;

use axum::Json;

use ruleoff_api::{BuildOptions, BuildReport, Close, Selection};
use ruleoff_schema::{Date, Right};

use ruleoff_api::{ProposalId, Rejected, Ruled, Signing, Waiving};
use ruleoff_schema::CommitId;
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
    /// `restate` and `waive` need one, but for a dry run.
    reason: Option<String>,
    /// Show what it would do, and change nothing.
    dry_run: bool,
    /// For a dry run of `restate` or `waive`: give the values that differ too.
    differences: bool,
    /// For `restate` and `waive`: refuse, unless it does just what it would have at this commit.
    reviewed: Option<CommitId>,
    /// For `build` and `restate`.
    fields: Vec<String>,
    /// These two are for `build`.
    force: bool,
    no_details: bool,
    /// With this, `waive` takes open rejects and no cells: those named, such as `7:2`, or all if the list is empty.
    rejects: Option<Vec<String>>,
    /// For `restate`: take in the cells whose differences were waived.
    waived: bool,
    /// For `waive`: just this check, and no difference.
    check: Option<String>,
    /// And just these rows of it.
    keys: Vec<String>,
}

impl Cells {
    /// One form serves three requests, so an option of another is taken for a slip.
    fn selection(&self, right: Right) -> ruleoff_api::Result<Selection> {
        let (for_build, for_waive) = (self.force || self.no_details, self.check.is_some() || !self.keys.is_empty());
        let is_meant = match right {
            Right::Build => {
                self.reason.is_none() && self.reviewed.is_none() && !self.waived && !for_waive && !self.differences
            }
            Right::Restate => !for_build && !for_waive,
            _ => !for_build && self.fields.is_empty() && !self.waived,
        };
        if !is_meant || self.rejects.is_some() && (right != Right::Waive || !self.models.is_empty() || for_waive) {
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

    fn signing(&self) -> Signing {
        Signing { reason: self.reason.clone(), dry_run: self.dry_run, reviewed: self.reviewed }
    }
}

/// Builds the cells that are missing or stale. Those that fail are in the report's `failures`.
#[utoipa::path(post, path = "/api/build", request_body = Cells, responses((status = OK, body = BuildReport)))]
pub async fn build(Caller(caller): Caller, Body(cells): Body<Cells>) -> Result<Json<BuildReport>> {
    answer(move || caller.build(cells.options(Right::Build)?)).await
}

/// Rebuilds closed cells, on the record.
#[utoipa::path(post, path = "/api/restate", request_body = Cells, responses((status = OK, body = Ruled)))]
pub async fn restate(Caller(caller): Caller, Body(cells): Body<Cells>) -> Result<Json<Ruled>> {
    answer(move || caller.with_differences(cells.differences).restate(cells.options(Right::Restate)?, cells.signing()))
        .await
}

/// Accepts that closed cells differ from today's data, and failed checks, or else open rejects, on the record.
#[utoipa::path(post, path = "/api/waive", request_body = Cells, responses((status = OK, body = Ruled)))]
pub async fn waive(Caller(caller): Caller, Body(cells): Body<Cells>) -> Result<Json<Ruled>> {
    answer(move || {
        let selection = cells.selection(Right::Waive)?;
        let Some(names) = &cells.rejects else {
            return caller.with_differences(cells.differences).waive(
                selection,
                Waiving { check: cells.check.clone(), keys: cells.keys.clone() },
                cells.signing(),
            );
        };
        let names =
            names.iter().map(|name| name.parse().map_err(Error::wrong)).collect::<ruleoff_api::Result<Vec<_>>>()?;
        caller.waive_rejects(selection, &names, cells.signing())
    })
    .await
}

/// Rules off through a date.
#[utoipa::path(post, path = "/api/close", request_body = Close, responses((status = OK, body = Ruled)))]
pub async fn close(Caller(caller): Caller, Body(close): Body<Close>) -> Result<Json<Ruled>> {
    answer(move || caller.close(close)).await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Reopen {
    /// The first date to open.
    from: Date,
    /// By default all.
    #[serde(default)]
    entities: BTreeSet<String>,
    /// It is needed, but for a dry run.
    reason: Option<String>,
    #[serde(default)]
    dry_run: bool,
    reviewed: Option<CommitId>,
}

/// Undoes a close, from a date on.
#[utoipa::path(post, path = "/api/reopen", request_body = Reopen, responses((status = OK, body = Ruled)))]
pub async fn reopen(Caller(caller): Caller, Body(reopen): Body<Reopen>) -> Result<Json<Ruled>> {
    let Reopen { from, entities, reason, dry_run, reviewed } = reopen;
    answer(move || caller.reopen(from, entities, Signing { reason, dry_run, reviewed })).await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Approve {
    proposal_id: ProposalId,
    #[serde(default)]
    dry_run: bool,
    /// For a dry run: give the values that differ too.
    #[serde(default)]
    differences: bool,
}

/// Carries out another author's proposal, if it still does just what it would have done when it was made.
#[utoipa::path(post, path = "/api/approve", request_body = Approve, responses((status = OK, body = Ruled)))]
pub async fn approve(Caller(caller): Caller, Body(approve): Body<Approve>) -> Result<Json<Ruled>> {
    answer(move || caller.with_differences(approve.differences).approve(approve.proposal_id, approve.dry_run)).await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Reject {
    proposal_id: ProposalId,
    reason: String,
}

/// Ends a proposal without carrying it out.
#[utoipa::path(post, path = "/api/reject", request_body = Reject, responses((status = OK, body = Rejected)))]
pub async fn reject(Caller(caller): Caller, Body(reject): Body<Reject>) -> Result<Json<Rejected>> {
    answer(move || caller.reject(reject.proposal_id, &reject.reason)).await
}
