//! The runs of jobs, and how far each job has got. They are no part of history.

use chrono::{DateTime, Utc};
use ruleoff_schema::CommitId;

use crate::{Result, Store};

#[derive(Clone, Debug)]
pub struct Run {
    pub id: i64,
    pub job: String,
    /// What set it off.
    pub cause: String,
    pub started_at: DateTime<Utc>,
    pub finished_at: Option<DateTime<Utc>>,
    /// `running`, `succeeded`, `failed` or `interrupted`.
    pub state: String,
    pub message: Option<String>,
}

/// A job has dealt with all that fell due up to this time and commit.
#[derive(Clone, Copy, Debug)]
pub struct Bookmark {
    pub time: DateTime<Utc>,
    pub commit: CommitId,
}

pub(crate) fn time(micros: i64) -> DateTime<Utc> {
    DateTime::from_timestamp_micros(micros).unwrap_or_default()
}

type RunRow = (i64, String, String, i64, Option<i64>, String, Option<String>);

fn run((id, job, cause, started_at, finished_at, state, message): RunRow) -> Run {
    Run { id, job, cause, started_at: time(started_at), finished_at: finished_at.map(time), state, message }
}

impl Store {
    /// Oldest first.
    pub fn runs(&self) -> Result<Vec<Run>> {
        self.latest_runs(None, i64::MAX, u32::MAX).map(|runs| runs.into_iter().rev().collect())
    }

    /// Those before a run, of one job or of all, newest first.
    pub fn latest_runs(&self, job: Option<&str>, before: i64, limit: u32) -> Result<Vec<Run>> {
        let sql = "SELECT run_id, job, cause, started_at, finished_at, state, message FROM runs
                   WHERE ($1 = '' OR job = $1) AND run_id < $2 ORDER BY run_id DESC LIMIT $3";
        let query = sqlx::query_as(sql).bind(job.unwrap_or_default()).bind(before).bind(i64::from(limit));
        Ok(self.ask(query.fetch_all(self.pool()))?.into_iter().map(run).collect())
    }

    /// For the holder of the job's lock, who knows that a run which has not ended never will.
    pub fn abandon_runs(&self, job: &str) -> Result<()> {
        let sql = "UPDATE runs SET state = 'interrupted' WHERE job = $1 AND state = 'running'";
        self.ask(sqlx::query(sql).bind(job).execute(self.pool()))?;
        Ok(())
    }

    pub fn is_running(&self, run_id: i64) -> Result<bool> {
        let query = sqlx::query("SELECT 1 FROM runs WHERE run_id = $1 AND state = 'running'").bind(run_id);
        Ok(self.ask(query.fetch_optional(self.pool()))?.is_some())
    }

    pub fn begin_run(&self, job: &str, cause: &str) -> Result<i64> {
        let sql = "INSERT INTO runs SELECT COALESCE(MAX(run_id), 0) + 1, $1, $2, $3, NULL, 'running', NULL FROM runs
                   RETURNING run_id";
        let insert = sqlx::query_scalar(sql).bind(job).bind(cause).bind(Utc::now().timestamp_micros());
        self.ask(async {
            let mut transaction = self.0.catalog.begin_alone().await?;
            let id = insert.fetch_one(&mut *transaction).await?;
            transaction.commit().await.map(|()| id).map_err(crate::StoreError::from)
        })
    }

    pub fn end_run(&self, id: i64, succeeded: bool, message: &str) -> Result<()> {
        let sql = "UPDATE runs SET finished_at = $2, state = $3, message = $4 WHERE run_id = $1";
        let update = sqlx::query(sql).bind(id).bind(Utc::now().timestamp_micros());
        self.ask(update.bind(if succeeded { "succeeded" } else { "failed" }).bind(message).execute(self.pool()))?;
        Ok(())
    }

    pub fn bookmark(&self, job: &str) -> Result<Option<Bookmark>> {
        let query = sqlx::query_as("SELECT marked_at, commit_id FROM bookmarks WHERE job = $1").bind(job);
        let found = self.ask(query.fetch_optional(self.pool()))?;
        Ok(found.map(|(micros, commit)| Bookmark { time: time(micros), commit: CommitId(commit) }))
    }

    pub fn set_bookmark(&self, job: &str, Bookmark { time, commit }: Bookmark) -> Result<()> {
        if self.is_trial() || self.holds_commits() {
            return Ok(());
        }
        let sql =
            "INSERT INTO bookmarks VALUES ($1, $2, $3) ON CONFLICT (job) DO UPDATE SET marked_at = $2, commit_id = $3";
        self.ask(sqlx::query(sql).bind(job).bind(time.timestamp_micros()).bind(commit.0).execute(self.pool()))?;
        Ok(())
    }
}
