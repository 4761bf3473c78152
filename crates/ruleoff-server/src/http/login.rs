use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use ruleoff_mart::CHECK;
use ruleoff_schema::{CommitId, Fingerprint, Kind};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::guard::{credentials, identify};
use super::{Body, Shared};
use crate::Result;
use crate::server::{Caller, blocking};

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Login {
    user: String,
    password: String,
}

#[derive(Serialize, ToSchema)]
pub struct Token {
    token: String,
}

/// Trades a password for a token, which is good for 12 hours or until the server stops.
#[utoipa::path(post, path = "/api/login", security(()), request_body = Login, responses((status = OK, body = Token)))]
pub async fn login(State(server): Shared, Body(Login { user, password }): Body<Login>) -> Result<Json<Token>> {
    let (identity, _) = identify(&server, move |server| server.accounts.by_password(&user, &password)).await?;
    Ok(Json(Token { token: server.accounts.log_in(identity)? }))
}

/// Ends a login.
#[utoipa::path(post, path = "/api/logout", responses((status = NO_CONTENT)))]
pub async fn logout(State(server): Shared, headers: HeaderMap) -> StatusCode {
    server.accounts.log_out(&credentials(&headers, "bearer").unwrap_or_default());
    StatusCode::NO_CONTENT
}

#[derive(Serialize, ToSchema)]
pub struct Overview {
    user: String,
    role: String,
    /// That the user may use.
    commands: Vec<&'static str>,
    /// Null is all of them.
    entities: Option<Vec<String>>,
    /// The latest.
    commit_id: CommitId,
    /// It changes when the project's files do, which can make cells stale without a commit.
    definition: String,
    /// Each after the one that it is built from.
    models: Vec<Outline>,
    reference_tables: Vec<Outline>,
    /// That files can be loaded into, and through.
    tables: Vec<String>,
    feeds: Vec<String>,
}

#[derive(Serialize, ToSchema)]
struct Outline {
    name: String,
    key: Vec<String>,
    /// The other columns.
    fields: Vec<String>,
}

/// Who is logged in, and what the project has for them.
#[utoipa::path(get, path = "/api/session", responses((status = OK, body = Overview)))]
pub async fn session(State(server): Shared, caller: Caller) -> Result<Json<Overview>> {
    let commit_id = blocking(move || Ok(server.site.store.head()?.commit())).await?;
    let (project, may_load) = (&caller.mart.project, caller.may(ruleoff_schema::Right::Load).is_ok());
    let models = caller.mart.models.iter().filter(|model| caller.sight.shows_model(&model.name)).map(|model| {
        let mut key: Vec<String> =
            model.columns().into_iter().map(|column| column.name).filter(|name| !name.starts_with(CHECK)).collect();
        Outline { name: model.name.clone(), fields: key.split_off(model.key.len()), key }
    });
    let references = project.tables.values().filter(|table| table.kind == Kind::Reference).map(|table| Outline {
        name: table.name.clone(),
        key: table.key.clone(),
        fields: table
            .columns
            .iter()
            .map(|column| column.name.clone())
            .filter(|name| table.is_attribute(name))
            .collect(),
    });
    Ok(Json(Overview {
        user: caller.user.name.clone(),
        role: caller.user.role.clone(),
        commands: caller
            .role
            .rights
            .iter()
            .filter(|&&right| caller.may(right).is_ok())
            .map(|right| right.name())
            .collect(),
        entities: caller.role.entities.clone().map(Vec::from_iter),
        commit_id,
        definition: Fingerprint::of("files")
            .and_all(project.files.iter().flat_map(|(name, text)| [name, text]))
            .to_string(),
        models: models.collect(),
        reference_tables: references.collect(),
        tables: project
            .tables
            .values()
            .filter(|table| may_load && table.is_open_to_files())
            .map(|table| table.name.clone())
            .collect(),
        feeds: project.feeds.keys().filter(|_| may_load).cloned().collect(),
    }))
}
