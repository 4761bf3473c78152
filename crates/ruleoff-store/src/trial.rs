//! The folders of trial stores, in the system's temporary folder. Each holds a fund's numbers, so none may stay behind.
//!
//! A folder is locked while it is in use. One whose process was killed has lost its lock, and goes with the next sweep.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use parking_lot::Mutex;

const PREFIX: &str = "ruleoff-trial-";
const LOCK: &str = "in-use";
/// Before this age, a folder without a lock or a store may be one that is just being made.
const SETTLED: Duration = Duration::from_secs(86_400);

/// This process's.
static OWN: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

pub(crate) struct TrialFolder {
    _lock: File,
    folder: tempfile::TempDir,
}

impl TrialFolder {
    pub fn new() -> io::Result<TrialFolder> {
        sweep();
        let mut own = OWN.lock();
        let folder = tempfile::Builder::new().prefix(PREFIX).tempdir()?;
        let lock = File::create(folder.path().join(LOCK))?;
        lock.lock()?;
        own.push(folder.path().into());
        Ok(TrialFolder { _lock: lock, folder })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }
}

impl Drop for TrialFolder {
    fn drop(&mut self) {
        OWN.lock().retain(|own| own != self.path());
    }
}

/// Removes the folders that killed processes have left. Other accounts' cannot be removed, and are no fault of this one.
pub(crate) fn sweep() {
    let is_abandoned = |folder: &Path| match File::open(folder.join(LOCK)) {
        Ok(lock) if folder.join("store").exists() => lock.try_lock().is_ok(),
        _ => folder
            .metadata()
            .and_then(|made| made.modified())
            .is_ok_and(|at| at.elapsed().unwrap_or_default() > SETTLED),
    };
    for entry in fs::read_dir(std::env::temp_dir()).into_iter().flatten().flatten() {
        let is_trial = entry.file_name().to_string_lossy().starts_with(PREFIX);
        if is_trial && entry.file_type().is_ok_and(|kind| kind.is_dir()) && is_abandoned(&entry.path()) {
            fs::remove_dir_all(entry.path()).ok();
        }
    }
}

/// Removes this process's trials, though they are in use, and then calls `exit` before another can be made.
pub fn discard_trials(exit: impl FnOnce()) {
    let own = OWN.lock();
    for folder in own.iter() {
        // A build may add a file while the folder is being emptied.
        (0..10).find(|_| fs::remove_dir_all(folder).is_ok() || !folder.exists());
    }
    exit();
}
