//! Jobs. Each step is a `ruleoff` process of its own, so it does just what the command does, and cannot harm a server.
//!
//! A run holds its job's lock, and hands it on to each step. So a job never overlaps itself, even where a step outlives
//! the process that started it. A lock in PostgreSQL cannot be handed on, so there each step takes one of its own, which
//! the next run waits for. A job's bookmark moves only when a run has ended, so one that was cut off is due again.

mod inbox;
mod moved;
mod step;
mod watch;

use std::path::PathBuf;

use chrono::Utc;
use ruleoff_schema::{Job, Trigger, counted, suggestion};
use ruleoff_store::{Bookmark, Lock};
use serde::Serialize;

use inbox::Inbox;
pub use step::{StepReport, join_run};
use step::{Steps, step_lock};
pub(crate) use watch::watch;

use crate::{Error, Result, Site};

#[derive(Debug, Serialize)]
pub struct RunReport {
    pub run_id: i64,
    pub job: String,
    pub cause: String,
    pub succeeded: bool,
    pub message: String,
    pub steps: Vec<StepReport>,
}

/// A job, for as long as this process alone may run it.
pub(crate) struct Turn<'a> {
    site: &'a Site,
    name: &'a str,
    job: Job,
    lock: Lock,
}

pub(crate) fn named(site: &Site, name: &str) -> Result<Job> {
    let jobs = &site.project.mart()?.project.team.jobs;
    let unknown =
        || Error::wrong(format!("there is no job `{name}`")).hint(suggestion(name, jobs.keys().map(String::as_str)));
    jobs.get(name).cloned().ok_or_else(unknown)
}

/// Runs a job now, for `user`. If it is running already, this waits for that run to end.
pub fn run_job(site: &Site, name: &str, user: &str) -> Result<RunReport> {
    let turn = match Turn::try_take(site, name)? {
        Some(turn) => turn,
        None => {
            (site.tell)(format!("{name} is running; waiting for it to end"));
            Turn::with(site, name, site.store.lock(&format!("job-{name}"))?, site.store.lock(&step_lock(name))?)?
        }
    };
    turn.run_by_hand(user, drop)
}

impl<'a> Turn<'a> {
    pub fn try_take(site: &'a Site, name: &'a str) -> Result<Option<Turn<'a>>> {
        named(site, name)?;
        let Some(lock) = site.store.try_lock(&format!("job-{name}"))? else { return Ok(None) };
        site.store.try_lock(&step_lock(name))?.map(|no_step| Turn::with(site, name, lock, no_step)).transpose()
    }

    fn with(site: &'a Site, name: &'a str, lock: Lock, _no_step: Lock) -> Result<Turn<'a>> {
        site.store.abandon_runs(name)?;
        Ok(Turn { site, name, job: named(site, name)?, lock })
    }

    /// `begun` is told the run's number, once that is on the record.
    pub fn run_by_hand(&self, user: &str, begun: impl FnOnce(i64)) -> Result<RunReport> {
        self.run_telling(&format!("started by {user}"), &format!("{} for {user}", author(self.name)), None, begun)
    }

    /// A drop folder takes `files`, or else waits to see which are ready.
    fn run(&self, cause: &str, author: &str, files: Option<Vec<PathBuf>>) -> Result<RunReport> {
        self.run_telling(cause, author, files, drop)
    }

    fn run_telling(
        &self,
        cause: &str,
        author: &str,
        files: Option<Vec<PathBuf>>,
        begun: impl FnOnce(i64),
    ) -> Result<RunReport> {
        let store = &self.site.store;
        let bookmark = Bookmark { time: Utc::now(), commit: store.head()?.commit() };
        let (run_id, mut done) = (store.begin_run(self.name, cause)?, Vec::new());
        begun(run_id);
        let steps = Steps { site: self.site, lock: &self.lock, author, job: self.name, run_id };
        let fault = self.take_steps(&steps, files, &mut done).err().map(|fault| fault.message);
        let faults: Vec<String> = done.iter().filter_map(StepReport::fault).chain(fault).collect();
        let loaded = done.iter().filter(|step| step.file.is_some()).count();
        let message = match &faults[..] {
            [] if matches!(self.job.trigger, Trigger::Files(_)) => format!("loaded {}", counted(loaded, "file")),
            [] => format!("took {}", counted(done.len(), "step")),
            [only] => only.clone(),
            [first, rest @ ..] => format!("{first}; and {}", counted(rest.len(), "more fault")),
        };
        let warnings = done.iter().filter(|step| step.file.is_none()).flat_map(StepReport::warnings);
        let message = warnings.fold(message, |message, warning| format!("{message}; {warning}"));
        let mut report = RunReport {
            run_id,
            job: self.name.into(),
            cause: cause.into(),
            succeeded: faults.is_empty(),
            message,
            steps: done,
        };
        if let Some(Err(failure)) = (!report.succeeded).then(|| steps.tell_of_failure(&self.job.on_failure, &report)) {
            report.message += &format!("; {}", failure.message);
        }
        store.end_run(run_id, report.succeeded, &report.message)?;
        store.set_bookmark(self.name, bookmark)?;
        Ok(report)
    }

    /// A step that fails stops the rest. After a rejected file the others' rows are still built, but nothing goes out.
    fn take_steps(&self, steps: &Steps, files: Option<Vec<PathBuf>>, done: &mut Vec<StepReport>) -> Result<()> {
        let (mut words, mut inbox) = (self.job.steps.iter(), None);
        if let (Trigger::Files(folder), Some(load)) = (&self.job.trigger, self.job.steps.first()) {
            let inbox = inbox.insert(Inbox::open(self.site, self.name, folder)?);
            done.extend(inbox.take_back(load)?);
            inbox.load_all(steps, load, &files.map_or_else(|| inbox.wait_for_files(self.job.quiet), Ok)?, done)?;
            words.next();
        }
        let is_whole = done.iter().all(|load| load.fault().is_none());
        for words in words.take_while(|words| is_whole || words.first().is_some_and(|command| command == "build")) {
            done.push(steps.take(words, None)?);
            if done.last().and_then(StepReport::fault).is_some() {
                break;
            }
        }
        inbox.map_or(Ok(()), Inbox::finish)
    }
}

/// Of a job's commits. No user's name has a space.
fn author(job: &str) -> String {
    format!("{}{job}", ruleoff_api::JOB)
}

fn is_own(job: &str, commit: &ruleoff_store::Commit) -> bool {
    commit.author.strip_prefix(&author(job)).is_some_and(|rest| rest.is_empty() || rest.starts_with(' '))
}
