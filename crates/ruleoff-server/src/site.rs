use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use ruleoff_mart::{Mart, Mingled, Sight};
use ruleoff_schema::{Project, ProjectFiles, Role, SETTINGS, StoreLocation};
use ruleoff_store::Store;

use crate::{Failure, Result};

/// A project that stays open for long, and follows edits to its files.
pub struct Site {
    pub(crate) folder: PathBuf,
    /// For reading. A writer opens its own, since it may have to wait for its turn.
    pub(crate) store: Store,
    /// The `ruleoff` command, which runs the steps of jobs.
    pub(crate) program: PathBuf,
    /// Takes the lines of the log.
    pub(crate) tell: fn(String),
    /// Finds the slips in jobs' steps.
    check: fn(&Project) -> Result<()>,
    compiled: Mutex<Arc<Mart>>,
    mingled: Mutex<Mingled>,
    opened: Whereabouts,
}

/// The addresses under `[store]`, and which file the SQLite catalog is. They change with a move or a restore.
type Whereabouts = (Option<String>, Option<String>, Option<u64>);

fn whereabouts(folder: &Path, files: &ProjectFiles) -> Result<Whereabouts> {
    let location = StoreLocation::of_settings(files.get(SETTINGS).map_or("", String::as_str))?;
    let own = folder.join("store/catalog.sqlite").metadata().ok().filter(|_| location.catalog.is_none());
    #[cfg(unix)]
    let own = own.map(|file| std::os::unix::fs::MetadataExt::ino(&file));
    // Elsewhere a file that is open cannot be moved.
    #[cfg(not(unix))]
    let own = own.map(|_| 0);
    Ok((location.catalog.map(String::from), location.files.map(|files| files.to_string()), own))
}

impl Site {
    pub fn open(
        folder: &Path,
        program: PathBuf,
        tell: fn(String),
        check: fn(&Project) -> Result<()>,
    ) -> Result<Arc<Site>> {
        let mart = Mart::compile(Project::open(folder)?)?;
        let store = check(&mart.project).and_then(|()| Ok(Store::open(folder)?))?;
        let (opened, compiled) = (whereabouts(folder, &mart.project.files)?, Mutex::new(mart.into()));
        Ok(Site {
            folder: std::fs::canonicalize(folder)?,
            store,
            program,
            tell,
            check,
            compiled,
            mingled: Mutex::default(),
            opened,
        }
        .into())
    }

    /// Under the files as they are now. While they have a fault there is none, as an older role might allow too much.
    pub(crate) fn mart(&self) -> Result<Arc<Mart>> {
        let files = Project::read_files(&self.folder)?;
        if whereabouts(&self.folder, &files)? != self.opened {
            return Err(Failure::refused("the store has been moved or replaced, so this process must be restarted"));
        }
        let mut compiled = self.compiled.lock();
        if compiled.project.files != files {
            let mart = Mart::compile(Project::from_files(files)?)?;
            (self.check)(&mart.project)?;
            *compiled = mart.into();
        }
        Ok(compiled.clone())
    }

    pub(crate) fn sight(&self, mart: &Mart, role: &Role) -> Result<Sight> {
        if role.entities.is_none() {
            return Ok(Sight::default());
        }
        let mut mingled = self.mingled.lock();
        mingled.catch_up(mart, &self.store.head()?)?;
        Ok(Sight::of(mart, role, &mingled))
    }
}
