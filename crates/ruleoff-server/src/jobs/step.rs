//! The processes that a run starts.

use std::io::{Seek, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use ruleoff_store::{Lock, Store};
use serde::Serialize;
use serde_json::Value;

use super::RunReport;
use crate::{Error, Result, Site};

/// After this long, an `on_failure` program is stopped, since it holds up its job.
const HOOK_TIME: Duration = Duration::from_secs(300);
/// Tells a step the number of its run, and its job.
const RUN: &str = "RULEOFF_RUN";

#[derive(Debug, Serialize)]
pub struct StepReport {
    pub command: String,
    /// That a job on files gave it.
    pub file: Option<String>,
    /// `None` if it was killed.
    pub exit_code: Option<i32>,
    /// What the command gives with `--json`.
    pub report: Value,
    /// Its standard error.
    pub messages: String,
}

impl StepReport {
    pub(super) fn warnings(&self) -> impl Iterator<Item = &str> {
        self.messages.lines().filter(|line| line.starts_with("warning: "))
    }

    pub(super) fn fault(&self) -> Option<String> {
        let first_error = self.messages.lines().find_map(|line| line.strip_prefix("error: "));
        let why = first_error.or(self.messages.lines().next()).unwrap_or("it was killed");
        (self.exit_code != Some(0)).then(|| format!("`{}` failed: {why}", self.command))
    }
}

pub(super) struct Steps<'a> {
    pub site: &'a Site,
    pub lock: &'a Lock,
    pub author: &'a str,
    pub job: &'a str,
    pub run_id: i64,
}

pub(super) fn step_lock(job: &str) -> String {
    format!("step-{job}")
}

/// For each command to call as it starts, and to keep until it ends. If it is a step on a shared store, this keeps other
/// machines from running its job, even once the process that started it is gone.
pub fn join_run(project_folder: &Path) -> Result<Option<(Lock, Store)>> {
    let Ok(run) = std::env::var(RUN) else { return Ok(None) };
    let Some((Ok(run_id), job)) = run.split_once(' ').map(|(id, job)| (id.parse(), job)) else { return Ok(None) };
    let store = Store::open(project_folder)?;
    let lock = store.lock(&step_lock(job))?;
    // Another run may have begun before this step had the lock.
    if !store.is_running(run_id)? {
        return Err(Error::refused(format!("run {run_id} of {job} was cut off before this step began")));
    }
    Ok(Some((lock, store)))
}

impl Steps<'_> {
    /// A file is named from its own folder, so that the store records its name and not where it waited.
    pub fn take(&self, words: &[String], file: Option<&Path>) -> Result<StepReport> {
        let (mut command, name) = (self.site.program.command(), file.and_then(Path::file_name));
        command.arg("-C").arg(&self.site.folder).arg("--json").args(words);
        command.args(name.into_iter().flat_map(|name| ["--".as_ref(), name]));
        command.current_dir(file.and_then(Path::parent).unwrap_or(&self.site.folder));
        command.env("RULEOFF_AUTHOR", self.author).stdin(self.lock.file.try_clone()?);
        command.envs(self.site.store.is_shared().then(|| (RUN, format!("{} {}", self.run_id, self.job))));
        let output = command.output().map_err(Error::cannot(format!("run {}", self.site.program.path.display())))?;
        Ok(StepReport {
            command: words.join(" "),
            file: name.map(|name| name.to_string_lossy().into()),
            exit_code: output.status.code(),
            report: serde_json::from_slice(&output.stdout).unwrap_or_default(),
            messages: String::from_utf8_lossy(&output.stderr).trim_end().into(),
        })
    }

    pub fn tell_of_failure(&self, hook: &[String], report: &RunReport) -> Result<()> {
        let Some((program, arguments)) = hook.split_first() else { return Ok(()) };
        // A pipe would fill if the program did not read it.
        let mut input = self.site.store.temporary_file()?;
        input.write_all(&serde_json::to_vec(report).map_err(std::io::Error::from)?).and_then(|()| input.rewind())?;
        let is_path = Path::new(program).components().count() > 1;
        let mut command = Command::new(if is_path { self.site.folder.join(program) } else { program.into() });
        command.args(arguments).current_dir(&self.site.folder).stdin(input).stdout(Stdio::from(std::io::stderr()));
        let (mut child, start) = (command.spawn().map_err(Error::cannot(format!("run {program}")))?, Instant::now());
        loop {
            match child.try_wait()? {
                Some(status) if status.success() => return Ok(()),
                Some(status) => return Err(Error::refused(format!("{program} failed too, with {status}"))),
                None if start.elapsed() > HOOK_TIME => child.kill()?,
                None => std::thread::sleep(Duration::from_millis(20)),
            }
        }
    }
}
