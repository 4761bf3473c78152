//! What a server, a watcher and a job's run share.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use ruleoff_api::{Check, Result, Ruleoff};
use ruleoff_store::Store;

/// How the `ruleoff` command is started.
#[derive(Clone)]
pub struct Program {
    pub path: PathBuf,
    /// Those before the command's own, as an interpreter needs.
    pub words: Vec<std::ffi::OsString>,
}

impl Program {
    pub fn command(&self) -> std::process::Command {
        let mut command = std::process::Command::new(&self.path);
        command.args(&self.words);
        command
    }
}

/// A project that is being served, or whose jobs are being run.
pub struct Site {
    /// With all rights. Each request gets its user's handle from it.
    pub(crate) project: Ruleoff,
    pub(crate) folder: PathBuf,
    /// For logins, locks and the runs of jobs.
    pub(crate) store: Store,
    /// The `ruleoff` command, which runs the steps of jobs.
    pub(crate) program: Program,
    /// Takes the lines of the log.
    pub(crate) tell: fn(String),
}

impl Site {
    /// `check` finds the slips in jobs' steps.
    pub fn open(folder: &Path, program: Program, tell: fn(String), check: Check) -> Result<Arc<Site>> {
        let folder = std::fs::canonicalize(folder).unwrap_or_else(|_| folder.into());
        let project = Ruleoff::open_checked(&folder, check)?;
        let store = project.mart().and_then(|_| project.store())?;
        Ok(Site { project, folder, store, program, tell }.into())
    }
}
