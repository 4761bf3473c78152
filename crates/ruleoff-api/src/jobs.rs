//! The project's jobs, and how their runs ended.

use std::collections::BTreeMap;

use ruleoff_schema::{Job, Right};
use ruleoff_store::Run;

use crate::error::Result;
use crate::handle::Ruleoff;

impl Ruleoff {
    /// Whoever may run a job must be able to see how it ended.
    fn may_see_jobs(&self) -> Result<()> {
        self.may(Right::Run).or_else(|_| self.may_oversee())
    }

    pub fn jobs(&self) -> Result<BTreeMap<String, Job>> {
        self.may_see_jobs()?;
        Ok(self.compiled()?.project.team.jobs.clone())
    }

    /// The latest runs of one job or of all, newest first. With `before`, those before that run.
    pub fn runs(&self, job: Option<&str>, before: Option<i64>, limit: u32) -> Result<Vec<Run>> {
        self.may_see_jobs()?;
        Ok(self.reader()?.latest_runs(job, before.unwrap_or(i64::MAX), limit)?)
    }
}
