//! Named locks between processes. The system frees one when its holder ends, however that happens.

use std::fs::{self, File, TryLockError};

use crate::{Result, Store, StoreError};

/// It is held until the file is closed, here and in any child process that was given it.
pub struct Lock(pub File);

impl Store {
    fn lock_file(&self, name: &str) -> Result<File> {
        let folder = self.0.files.folder.with_file_name("locks");
        let open = |()| File::options().read(true).append(true).create(true).open(folder.join(name));
        fs::create_dir_all(&folder).and_then(open).map_err(StoreError::file(folder.join(name).display()))
    }

    /// Waits for its turn.
    pub fn lock(&self, name: &str) -> Result<Lock> {
        let file = self.lock_file(name)?;
        file.lock().map_err(StoreError::file(format!("the lock {name}")))?;
        Ok(Lock(file))
    }

    /// `None` if another holds it.
    pub fn try_lock(&self, name: &str) -> Result<Option<Lock>> {
        let file = self.lock_file(name)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Lock(file))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(StoreError::file(format!("the lock {name}"))(error)),
        }
    }
}
