use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use ruleoff_mart::Mart;
use ruleoff_schema::Project;
use ruleoff_store::Store;

use crate::Result;

/// A project that stays open for long, and follows edits to its files.
pub struct Site {
    pub(crate) folder: PathBuf,
    /// For reading. A writer opens its own, since it may have to wait for its turn.
    pub(crate) store: Store,
    /// The `ruleoff` command, which runs the steps of jobs.
    pub(crate) program: PathBuf,
    /// Takes the lines of the log.
    pub(crate) tell: fn(String),
    compiled: Mutex<Arc<Mart>>,
}

impl Site {
    pub fn open(folder: &Path, program: PathBuf, tell: fn(String)) -> Result<Arc<Site>> {
        let compiled = Mutex::new(Mart::compile(Project::open(folder)?)?.into());
        Ok(Site { folder: std::fs::canonicalize(folder)?, store: Store::open(folder)?, program, tell, compiled }.into())
    }

    /// Under the files as they are now. While they have a fault there is none, as an older role might allow too much.
    pub(crate) fn mart(&self) -> Result<Arc<Mart>> {
        let files = Project::read_files(&self.folder)?;
        let mut compiled = self.compiled.lock();
        if compiled.project.files != files {
            *compiled = Mart::compile(Project::from_files(files)?)?.into();
        }
        Ok(compiled.clone())
    }
}
