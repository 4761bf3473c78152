//! Jobs, health and metrics.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use chrono::Utc;

use ruleoff_schema::{Right, Trigger};
use serde::Serialize;
use utoipa::ToSchema;

use super::{Caller, Result, Shared};
use crate::Error;
use crate::jobs::Turn;
use crate::server::{Server, blocking};

const HEALTH_TIME: Duration = Duration::from_secs(5);

#[derive(Serialize, ToSchema)]
pub struct JobOutline {
    name: String,
    /// In words.
    trigger: String,
    steps: Vec<String>,
    /// For a schedule, in RFC 3339.
    next_due: Option<String>,
}

/// The project's jobs. Their runs are in `system.runs`.
#[utoipa::path(get, path = "/api/jobs", responses((status = OK, body = Vec<JobOutline>)))]
pub async fn jobs(Caller(caller): Caller) -> Result<Json<Vec<JobOutline>>> {
    let mart = caller.mart()?;
    let outlines = mart.project.team.jobs.iter().map(|(name, job)| JobOutline {
        name: name.clone(),
        trigger: job.trigger.to_string(),
        steps: job.steps.iter().map(|words| words.join(" ")).collect(),
        next_due: match &job.trigger {
            Trigger::Cron(schedule) => schedule.next_after(Utc::now()).map(|due| due.to_rfc3339()),
            _ => None,
        },
    });
    Ok(Json(outlines.collect()))
}

/// Starts a job, and does not wait for it.
#[utoipa::path(post, path = "/api/jobs/{name}/run", params(("name" = String, Path)), responses((status = ACCEPTED)))]
pub async fn run(State(server): Shared, Caller(caller): Caller, Path(name): Path<String>) -> Result<StatusCode> {
    caller.may(Right::Run)?;
    let (answer, answered) = tokio::sync::oneshot::channel();
    tokio::task::spawn_blocking(move || {
        let is_busy = || Error::refused(format!("{name} is running already"));
        match Turn::try_take(&server.site, &name).and_then(|turn| turn.ok_or_else(is_busy)) {
            Err(refusal) => drop(answer.send(Err(refusal))),
            Ok(turn) => {
                answer.send(Ok(StatusCode::ACCEPTED)).ok();
                if let Err(fault) = turn.run_by_hand(caller.author()) {
                    (server.site.tell)(format!("error: job {name}: {}", fault.message));
                }
            }
        }
    });
    Ok(answered.await.map_err(Error::cannot("start the job"))??)
}

/// Whether the project's files and its store can be read, and a query can run. It needs no login, and says no more than that.
#[utoipa::path(get, path = "/health", security(()), responses((status = OK, body = String), (status = SERVICE_UNAVAILABLE, body = String)))]
pub async fn health(State(server): Shared) -> (StatusCode, &'static str) {
    match tokio::time::timeout(HEALTH_TIME, try_a_query(server)).await {
        Ok(Ok(())) => (StatusCode::OK, "ok\n"),
        _ => (StatusCode::SERVICE_UNAVAILABLE, "unavailable\n"),
    }
}

/// It waits for a thread as any user's query does.
async fn try_a_query(server: Arc<Server>) -> ruleoff_api::Result<()> {
    let site = server.site.clone();
    let session = blocking(move || site.project.session(None)).await?;
    Ok(server.engine.spawn(async move { session.run("select 1", None).await.map(drop) }).await??)
}

/// For Prometheus.
#[utoipa::path(get, path = "/metrics", responses((status = OK, body = String)))]
pub async fn metrics(State(server): Shared, Caller(caller): Caller) -> Result<String> {
    caller.may_oversee()?;
    Ok(blocking(move || crate::metrics::text(&server, &caller)).await?)
}
