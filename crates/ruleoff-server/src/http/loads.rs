//! What has been loaded: the log, a key's timeline, and taking a load back.

use axum::Json;
use axum::extract::Path;
use ruleoff_api::{FoundKeys, KeyTimeline, LogKind, LogPage, LogSearch, LoggedInFull, Signing, Undone};
use ruleoff_schema::{CommitId, Date};
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};

use super::{Body, Caller, Parameters, Result, answer};
use crate::Error;

const USUAL_COMMITS: usize = 100;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Search {
    #[serde(default)]
    #[param(inline)]
    kind: LogKind,
    /// An exact id.
    entity: Option<String>,
    /// A day from a load's first date to its last.
    date: Option<Date>,
    /// Part of a file's name, or of the author, command or message.
    text: Option<String>,
    /// Only commits before this one.
    before: Option<i64>,
    /// By default 100.
    limit: Option<usize>,
}

/// The commits, with each load's files, entities, dates and rejects.
#[utoipa::path(get, path = "/api/log", params(Search), responses((status = OK, body = LogPage)))]
pub async fn log(Caller(caller): Caller, Parameters(search): Parameters<Search>) -> Result<Json<LogPage>> {
    let Search { kind, entity, date, text, before, limit } = search;
    let search =
        LogSearch { kind, entity, date, text, before: before.map(CommitId), limit: limit.unwrap_or(USUAL_COMMITS) };
    answer(move || caller.search_log(&search)).await
}

/// One commit, with all its files and entities, and its rejects as they stand.
#[utoipa::path(get, path = "/api/log/{commit}", params(("commit" = i64, Path)), responses((status = OK, body = LoggedInFull)))]
pub async fn logged(Caller(caller): Caller, Path(commit): Path<String>) -> Result<Json<LoggedInFull>> {
    let commit = commit.parse().map_err(|_| Error::wrong(format!("`{commit}` is not the number of a commit")))?;
    answer(move || caller.logged(CommitId(commit))).await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Undo {
    commit_id: CommitId,
    /// Let it change the base currency of dates that have amounts.
    #[serde(default)]
    force: bool,
    reason: Option<String>,
    #[serde(default)]
    dry_run: bool,
    /// Refuse, unless it changes as many rows, of the same entities and dates, as it would have at this commit.
    reviewed: Option<CommitId>,
}

/// Reverses a load, with a new commit.
#[utoipa::path(post, path = "/api/undo", request_body = Undo, responses((status = OK, body = Undone)))]
pub async fn undo(Caller(caller): Caller, Body(undo): Body<Undo>) -> Result<Json<Undone>> {
    let Undo { commit_id, force, reason, dry_run, reviewed } = undo;
    answer(move || caller.undo_signed(commit_id, force, Signing { reason, dry_run, reviewed })).await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ReferenceKey {
    table: String,
    /// The value of each of the key's columns.
    key: Vec<String>,
    /// By default all days, or the latest year of a table whose rows expire.
    from: Option<Date>,
    to: Option<Date>,
}

/// The value that wins on each day for one key of a reference table, and why.
#[utoipa::path(post, path = "/api/timeline", request_body = ReferenceKey, responses((status = OK, body = KeyTimeline)))]
pub async fn timeline(Caller(caller): Caller, Body(asked): Body<ReferenceKey>) -> Result<Json<KeyTimeline>> {
    answer(move || caller.timeline(&asked.table, &asked.key, asked.from, asked.to)).await
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct KeySearch {
    table: String,
    /// Part of a key or of its name.
    #[serde(default)]
    text: String,
}

/// Finds keys of a reference table.
#[utoipa::path(get, path = "/api/keys", params(KeySearch), responses((status = OK, body = FoundKeys)))]
pub async fn keys(Caller(caller): Caller, Parameters(search): Parameters<KeySearch>) -> Result<Json<FoundKeys>> {
    answer(move || caller.find_keys(&search.table, &search.text)).await
}
