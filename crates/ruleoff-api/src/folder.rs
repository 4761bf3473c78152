//! What all handles to one project share. It may stay open for long, so it follows edits to the project's files.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use parking_lot::{Mutex, RwLock};
use ruleoff_frtb::MART_EXTENSION;
use ruleoff_mart::{CrossEntityModels, Mart};
use ruleoff_schema::{Project, ProjectFiles, SETTINGS, StoreLocation};
use ruleoff_store::{Observer, Store, StoreError};

use crate::error::{Error, Result};

/// Finds faults in a project that only its caller knows of.
pub type Check = fn(&Project) -> Result<()>;

pub(crate) struct Folder {
    pub path: PathBuf,
    check: Check,
    observer: Observer,
    /// Both are made when first needed, as a load compiles no model and a check opens no store.
    compiled: Mutex<Option<Arc<Mart>>>,
    reader: OnceLock<(Store, Whereabouts)>,
    pub cross_entity: Mutex<CrossEntityModels>,
    /// Held while several of the project's files are written, so that no other request reads only some of them.
    pub editing: RwLock<()>,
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

pub(crate) fn compile(project: Project) -> Result<Mart> {
    Ok(Mart::compile(project)?.extended(MART_EXTENSION))
}

/// Runs a portion of a build on one of a cluster's executors.
pub fn run_portion(portion: &[u8]) -> Vec<u8> {
    ruleoff_mart::run_portion(portion, MART_EXTENSION)
}

impl Folder {
    pub fn is_compiled(&self) -> bool {
        self.compiled.lock().is_some()
    }

    pub fn new(path: PathBuf, check: Check, observer: Observer) -> Result<Folder> {
        // So no store is ever made in a folder that is no project.
        Project::read_files(&path)?;
        Ok(Folder {
            path,
            check,
            observer,
            compiled: Mutex::default(),
            reader: OnceLock::new(),
            cross_entity: Mutex::default(),
            editing: RwLock::default(),
        })
    }

    /// Each writer has a store of its own, since it may have to wait for its turn. Gives whether it had to be upgraded.
    pub fn open_store(&self) -> Result<(Store, bool)> {
        let location = StoreLocation::of_project(&self.path)?;
        match Store::open_at(&self.path, &location, self.observer.clone()) {
            Err(StoreError::OlderFormat(_)) => {
                Ok((Store::upgraded(&self.path, &location, self.observer.clone(), ruleoff_mart::outline)?, true))
            }
            opened => Ok((opened?, false)),
        }
    }

    /// The one that readers share.
    pub fn reader(&self) -> Result<Store> {
        if let Some((store, _)) = self.reader.get() {
            return Ok(store.clone());
        }
        let opened = (self.open_store()?.0, whereabouts(&self.path, &Project::read_files(&self.path)?)?);
        Ok(self.reader.get_or_init(|| opened).0.clone())
    }

    /// Under the files as they are now. While they have a fault there is none, as an older role might allow too much.
    pub fn mart(&self) -> Result<Arc<Mart>> {
        let files = {
            let _unedited = self.editing.read();
            Project::read_files(&self.path)?
        };
        if let Some((_, opened)) = self.reader.get()
            && whereabouts(&self.path, &files)? != *opened
        {
            return Err(Error::refused("the store has been moved or replaced, so this process must be restarted"));
        }
        let mut compiled = self.compiled.lock();
        if let Some(known) = compiled.as_ref().filter(|known| known.project.files == files) {
            return Ok(known.clone());
        }
        let mart = compile(Project::from_files(files)?)?;
        (self.check)(&mart.project)?;
        Ok(compiled.insert(mart.into()).clone())
    }
}
