//! Jobs, health and metrics.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use chrono::Utc;

use ruleoff_schema::{Job, Right, Trigger};
use ruleoff_store::Run;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{Caller, Parameters, Result, Shared, answer};
use crate::Error;
use crate::jobs::Turn;
use crate::server::{Server, blocking};

const HEALTH_TIME: Duration = Duration::from_secs(5);
const USUAL_RUNS: u32 = 100;

#[derive(Serialize, ToSchema)]
pub struct JobOutline {
    name: String,
    /// In words, with a schedule as it is written.
    trigger: String,
    /// A schedule in words.
    schedule: Option<String>,
    steps: Vec<String>,
    /// For a schedule, in RFC 3339.
    next_due: Option<String>,
    last_run: Option<JobRun>,
}

#[derive(Serialize, ToSchema)]
pub struct JobRun {
    run_id: i64,
    job: String,
    cause: String,
    /// In RFC 3339.
    started_at: String,
    finished_at: Option<String>,
    /// `running`, `succeeded`, `failed` or `interrupted`.
    state: String,
    message: Option<String>,
}

impl From<Run> for JobRun {
    fn from(Run { id, job, cause, started_at, finished_at, state, message }: Run) -> JobRun {
        let (started_at, finished_at) = (started_at.to_rfc3339(), finished_at.map(|time| time.to_rfc3339()));
        JobRun { run_id: id, job, cause, started_at, finished_at, state, message }
    }
}

/// The project's jobs, each with its last run.
#[utoipa::path(get, path = "/api/jobs", responses((status = OK, body = Vec<JobOutline>)))]
pub async fn jobs(Caller(caller): Caller) -> Result<Json<Vec<JobOutline>>> {
    answer(move || {
        let outline = |(name, job): (String, Job)| {
            let schedule = if let Trigger::Cron(schedule) = &job.trigger { Some(schedule) } else { None };
            Ok(JobOutline {
                last_run: caller.runs(Some(&name), None, 1)?.pop().map(JobRun::from),
                name,
                trigger: job.trigger.to_string(),
                schedule: schedule.map(|schedule| schedule.in_words()),
                steps: job.steps.iter().map(|words| words.join(" ")).collect(),
                next_due: schedule.and_then(|schedule| schedule.next_after(Utc::now())).map(|due| due.to_rfc3339()),
            })
        };
        caller.jobs()?.into_iter().map(outline).collect()
    })
    .await
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Runs {
    /// By default all.
    job: Option<String>,
    /// Only runs before this one.
    before: Option<i64>,
    /// By default 100.
    limit: Option<u32>,
}

/// The runs of jobs, newest first.
#[utoipa::path(get, path = "/api/runs", params(Runs), responses((status = OK, body = Vec<JobRun>)))]
pub async fn runs(Caller(caller): Caller, Parameters(asked): Parameters<Runs>) -> Result<Json<Vec<JobRun>>> {
    let Runs { job, before, limit } = asked;
    let read = move || caller.runs(job.as_deref(), before, limit.unwrap_or(USUAL_RUNS));
    answer(move || Ok(read()?.into_iter().map(JobRun::from).collect())).await
}

#[derive(Serialize, ToSchema)]
pub struct Started {
    run_id: i64,
}

/// Starts a job, and does not wait for it. `/api/runs` tells how the run ends.
#[utoipa::path(post, path = "/api/jobs/{name}/run", params(("name" = String, Path)), responses((status = ACCEPTED, body = Started)))]
pub async fn run(
    State(server): Shared,
    Caller(caller): Caller,
    Path(name): Path<String>,
) -> Result<(StatusCode, Json<Started>)> {
    caller.may(Right::Run)?;
    let (answer, answered) = tokio::sync::oneshot::channel();
    tokio::task::spawn_blocking(move || {
        let (is_busy, mut answer) = (|| Error::refused(format!("{name} is running already")), Some(answer));
        let begun = |run_id| drop(answer.take().map(|answer| answer.send(Ok(Started { run_id }))));
        let turn = Turn::try_take(&server.site, &name).and_then(|turn| turn.ok_or_else(is_busy));
        match (turn.and_then(|turn| turn.run_by_hand(caller.author(), begun)), answer) {
            (Err(refusal), Some(answer)) => drop(answer.send(Err(refusal))),
            (Err(fault), None) => (server.site.tell)(format!("error: job {name}: {}", fault.message)),
            (Ok(_), _) => {}
        }
    });
    Ok((StatusCode::ACCEPTED, Json(answered.await.map_err(Error::cannot("start the job"))??)))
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
