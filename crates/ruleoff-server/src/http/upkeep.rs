//! The requests that look after a project over the years. All but `plan` are for `admin`.

use axum::Json;
use ruleoff_api::{Added, LoadReport, Plan, Renamed, Ruled, Signing, Tested};
use ruleoff_schema::{CommitId, Date};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::reading::{Diff, Narrowing};
use super::{Body, Caller, Parameters, Result, answer};

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Planning {
    /// Also give the values that would change.
    #[serde(default)]
    diff: bool,
    model: Option<String>,
    entity: Option<String>,
    date: Option<Date>,
    from: Option<Date>,
    to: Option<Date>,
}

#[derive(Serialize, ToSchema)]
pub struct Planned {
    #[serde(flatten)]
    plan: Plan,
    diff: Option<Diff>,
}

/// What the edits to the project's files since the last build will do.
#[utoipa::path(get, path = "/api/plan", params(Planning), responses((status = OK, body = Planned)))]
pub async fn plan(Caller(caller): Caller, Parameters(planning): Parameters<Planning>) -> Result<Json<Planned>> {
    let Planning { diff: has_values, model, entity, date, from, to } = planning;
    answer(move || {
        let (selection, mut diff) = (Narrowing { model, entity, date, from, to }.selection()?, Diff::default());
        let mut add = |cell| diff.add(cell);
        let plan = caller.plan(selection, has_values.then_some(&mut add))?;
        diff.looked_at = plan.looked_at;
        Ok(Planned { plan, diff: has_values.then_some(diff) })
    })
    .await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Tests {
    /// By default all.
    #[serde(default)]
    names: Vec<String>,
}

/// Runs the files in the project's `tests/`.
#[utoipa::path(post, path = "/api/test", request_body = Tests, responses((status = OK, body = Vec<Tested>)))]
pub async fn test(Caller(caller): Caller, Body(tests): Body<Tests>) -> Result<Json<Vec<Tested>>> {
    answer(move || caller.test(&tests.names)).await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct RenameModel {
    old: String,
    new: String,
}

/// Gives a model another name, and keeps its cells, closings and waivers.
#[utoipa::path(post, path = "/api/rename-model", request_body = RenameModel, responses((status = OK, body = Renamed)))]
pub async fn rename_model(Caller(caller): Caller, Body(rename): Body<RenameModel>) -> Result<Json<Renamed>> {
    answer(move || caller.rename_model(&rename.old, &rename.new)).await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct RenameField {
    model: String,
    old: String,
    new: String,
}

/// Gives a field another name, and keeps its values, closings and waivers.
#[utoipa::path(post, path = "/api/rename-field", request_body = RenameField, responses((status = OK, body = Renamed)))]
pub async fn rename_field(Caller(caller): Caller, Body(rename): Body<RenameField>) -> Result<Json<Renamed>> {
    answer(move || caller.rename_field(&rename.model, &rename.old, &rename.new)).await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct AddModel {
    models: Vec<String>,
    #[serde(default)]
    dry_run: bool,
}

/// Copies ready-made models into the project, with those that they need. It replaces no file.
#[utoipa::path(post, path = "/api/add-model", request_body = AddModel, responses((status = OK, body = Added)))]
pub async fn add_model(Caller(caller): Caller, Body(add): Body<AddModel>) -> Result<Json<Added>> {
    answer(move || caller.add_models(&add.models, false, add.dry_run)).await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct DropModel {
    model: String,
    reason: Option<String>,
    #[serde(default)]
    dry_run: bool,
    reviewed: Option<CommitId>,
}

/// Removes a model, with its cells and its file. Earlier commits still show them.
#[utoipa::path(post, path = "/api/drop-model", request_body = DropModel, responses((status = OK, body = Ruled)))]
pub async fn drop_model(
    Caller(caller): Caller,
    Body(DropModel { model, reason, dry_run, reviewed }): Body<DropModel>,
) -> Result<Json<Ruled>> {
    answer(move || caller.drop_model(&model, Signing { reason, dry_run, reviewed })).await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Merge {
    old: String,
    new: String,
    reason: Option<String>,
    #[serde(default)]
    dry_run: bool,
}

/// Makes one security of two.
#[utoipa::path(post, path = "/api/merge-security", request_body = Merge, responses((status = OK, body = LoadReport)))]
pub async fn merge_security(Caller(caller): Caller, Body(merge): Body<Merge>) -> Result<Json<LoadReport>> {
    answer(move || caller.merge_security(&merge.old, &merge.new, merge.reason.as_deref(), merge.dry_run)).await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Purge {
    /// The first date to keep.
    before: Date,
    reason: Option<String>,
    /// It is refused without this.
    #[serde(default)]
    yes: bool,
    #[serde(default)]
    dry_run: bool,
    reviewed: Option<CommitId>,
}

/// Deletes the closed dates before one, for good.
#[utoipa::path(post, path = "/api/purge", request_body = Purge, responses((status = OK, body = Ruled)))]
pub async fn purge(
    Caller(caller): Caller,
    Body(Purge { before, reason, yes, dry_run, reviewed }): Body<Purge>,
) -> Result<Json<Ruled>> {
    answer(move || caller.purge(before, yes, Signing { reason, dry_run, reviewed })).await
}
