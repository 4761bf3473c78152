//! The HTTP API, and the console that is built on it.

mod chart;
mod console;

mod guard;
mod loads;
mod login;
mod operations;
mod packs;
mod query;
mod reading;
mod upkeep;
mod upload;
mod writing;

use std::sync::Arc;

use axum::extract::{DefaultBodyLimit, FromRequest, FromRequestParts, Request};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use ruleoff_api::{Known, Ruleoff};
use serde::Serialize;
use serde::de::DeserializeOwned;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{Content, Ref, RefOr, ResponseBuilder};
use utoipa::{OpenApi, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::server::{Server, blocking};
use crate::{Error, Kind};

type Shared = axum::extract::State<Arc<Server>>;

#[derive(OpenApi)]
#[openapi(info(title = "Ruleoff", description = "Query, load, build and rule off."), components(schemas(Refusal)), security(("token" = []), ("password" = [])))]
struct Api;

pub(crate) fn routes(server: Arc<Server>) -> Router {
    let (router, mut api) = OpenApiRouter::with_openapi(Api::openapi())
        .routes(routes!(login::login))
        .routes(routes!(login::logout))
        .routes(routes!(login::session))
        .routes(routes!(query::query))
        .routes(routes!(packs::pack))
        .routes(routes!(packs::packs))
        .routes(routes!(reading::status))
        .routes(routes!(reading::grid))
        .routes(routes!(reading::month_end))
        .routes(routes!(reading::diff))
        .routes(routes!(reading::explain))
        .routes(routes!(reading::history))
        .merge(OpenApiRouter::new().routes(routes!(upload::load)).layer(DefaultBodyLimit::disable()))
        .routes(routes!(loads::log))
        .routes(routes!(loads::logged))
        .routes(routes!(loads::undo))
        .routes(routes!(loads::timeline))
        .routes(routes!(loads::keys))
        .routes(routes!(chart::chart))
        .routes(routes!(writing::build))
        .routes(routes!(writing::close))
        .routes(routes!(writing::restate))
        .routes(routes!(writing::waive))
        .routes(routes!(writing::reopen))
        .routes(routes!(writing::approve))
        .routes(routes!(writing::reject))
        .routes(routes!(upkeep::plan))
        .routes(routes!(upkeep::test))
        .routes(routes!(upkeep::rename_model))
        .routes(routes!(upkeep::rename_field))
        .routes(routes!(upkeep::add_model))
        .routes(routes!(upkeep::drop_model))
        .routes(routes!(upkeep::merge_security))
        .routes(routes!(upkeep::purge))
        .routes(routes!(operations::jobs))
        .routes(routes!(operations::run))
        .routes(routes!(operations::runs))
        .routes(routes!(operations::health))
        .routes(routes!(operations::metrics))
        .split_for_parts();
    let refusal =
        ResponseBuilder::new().content("application/json", Content::new(Some(Ref::from_schema_name("Refusal"))));
    let refusal = refusal.description("The request was refused or failed").build();
    for operation in api.paths.paths.values_mut().flat_map(|path| path.get.iter_mut().chain(&mut path.post)) {
        for (status, response) in &mut operation.responses.responses {
            if let RefOr::T(response) = response {
                response.description = status.parse().map_or(String::new(), |status: StatusCode| status.to_string());
            }
        }
        operation.responses.responses.insert("default".into(), refusal.clone().into());
    }
    let components = api.components.get_or_insert_default();
    components.add_security_scheme("token", SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer)));
    components.add_security_scheme("password", SecurityScheme::Http(Http::new(HttpAuthScheme::Basic)));
    router
        .route("/openapi.json", get(Json(api)))
        .route("/pack-frame", get(packs::frame))
        .fallback(console::file)
        .layer(axum::middleware::from_fn_with_state(server.clone(), guard::guard))
        .with_state(server)
}

/// Why a request was refused or failed.
#[derive(Serialize, ToSchema)]
struct Refusal {
    error: String,
    hint: Option<String>,
}

/// An [`Error`] on its way to a client.
struct Rejection(Error);

type Result<T> = std::result::Result<T, Rejection>;

impl<E: Into<Error>> From<E> for Rejection {
    fn from(error: E) -> Rejection {
        Rejection(error.into())
    }
}

impl IntoResponse for Rejection {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.0.kind.http_status()).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        (status, Json(Refusal { error: self.0.message, hint: self.0.hint })).into_response()
    }
}

/// The handle of whoever sent a request.
struct Caller(Ruleoff);

/// Runs an operation to its end, whether or not its client waits.
async fn answer<T: Send + 'static>(work: impl FnOnce() -> ruleoff_api::Result<T> + Send + 'static) -> Result<Json<T>> {
    Ok(Json(blocking(work).await?))
}

/// A JSON body, whose faults are told as all others are.
struct Body<T>(T);

/// The same for the parameters in a URL.
struct Parameters<T>(T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequest<S> for Body<T> {
    type Rejection = Rejection;

    async fn from_request(request: Request, state: &S) -> Result<Body<T>> {
        match Json::from_request(request, state).await {
            Ok(Json(body)) => Ok(Body(body)),
            Err(fault) if fault.status() == StatusCode::PAYLOAD_TOO_LARGE => {
                Err(Error::new(Kind::TooLarge, "the request is larger than 2 MB").into())
            }
            Err(fault) => Err(Error::wrong(fault.body_text()).hint("/openapi.json describes the requests").into()),
        }
    }
}

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Parameters<T> {
    type Rejection = Rejection;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Parameters<T>> {
        let read = axum::extract::Query::try_from_uri(&parts.uri);
        read.map(|read| Parameters(read.0)).map_err(|fault| Error::wrong(fault.body_text()).into())
    }
}

fn known(text: Option<&str>) -> ruleoff_api::Result<Option<Known>> {
    text.map(str::parse).transpose().map_err(|hint: String| Error::wrong("`as_known` cannot be read").hint(hint))
}
