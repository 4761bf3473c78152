use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use ruleoff_api::Overview;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::guard::{credentials, identify};
use super::{Body, Caller, Result, Shared, answer};

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Login {
    user: String,
    password: String,
}

#[derive(Serialize, ToSchema)]
pub struct Token {
    token: String,
    /// How long it is good for.
    seconds: u64,
}

/// Trades a password for a token, which is good for `login_seconds` under [serve], by default 12 hours, or until the server stops.
#[utoipa::path(post, path = "/api/login", security(()), request_body = Login, responses((status = OK, body = Token)))]
pub async fn login(State(server): Shared, Body(Login { user, password }): Body<Login>) -> Result<Json<Token>> {
    let (identity, caller) = identify(&server, move |server| server.accounts.by_password(&user, &password)).await?;
    let lasts = caller.limits()?.login_time;
    Ok(Json(Token { token: server.accounts.log_in(identity, lasts)?, seconds: lasts.as_secs() }))
}

/// Ends a login.
#[utoipa::path(post, path = "/api/logout", responses((status = NO_CONTENT)))]
pub async fn logout(State(server): Shared, headers: HeaderMap) -> StatusCode {
    server.accounts.log_out(&credentials(&headers, "bearer").unwrap_or_default());
    StatusCode::NO_CONTENT
}

/// Who is logged in, and what the project has for them.
#[utoipa::path(get, path = "/api/session", responses((status = OK, body = Overview)))]
pub async fn session(Caller(caller): Caller) -> Result<Json<Overview>> {
    answer(move || caller.overview()).await
}
