//! Named locks between processes. One is freed when its holder ends, however that happens.

use std::fs::{self, File, TryLockError};
use std::sync::Arc;

use sqlx::AnyConnection;

use crate::{Hindrance, Result, Store, StoreError};

const WRITERS: &str = "writers";

pub struct Lock {
    /// The lock is held on this machine until the file is closed, here and in any child process that was given it.
    pub file: File,
    /// With a PostgreSQL catalog, this holds it among machines.
    _session: Option<AnyConnection>,
}

/// While there is one, a clean-up takes no new file for a stray.
pub struct Writer(#[expect(dead_code, reason = "it is held, not read")] Option<Arc<File>>);

impl Store {
    fn lock_file(&self, name: &str) -> Result<File> {
        let folder = self.0.files.own_folder.with_file_name("locks");
        let open = |()| File::options().read(true).append(true).create(true).open(folder.join(name));
        // One who may only read can still take a lock that has been taken before.
        let opened = fs::create_dir_all(&folder).and_then(open);
        opened
            .or_else(|error| File::open(folder.join(name)).map_err(|_| error))
            .map_err(StoreError::file(folder.join(name).display()))
    }

    /// Waits for its turn.
    pub fn lock(&self, name: &str) -> Result<Lock> {
        let file = self.lock_file(name)?;
        file.lock().map_err(StoreError::file(format!("the lock {name}")))?;
        Ok(Lock { file, _session: self.ask(self.0.catalog.advisory_lock(name, true))? })
    }

    /// For a command that only reads, and so goes on without the lock where the store cannot be written.
    pub(crate) fn lock_if_able(&self, name: &str) -> Result<Option<Lock>> {
        self.lock_file(name).ok().map(|_| self.lock(name)).transpose()
    }

    /// `None` if another holds it.
    pub fn try_lock(&self, name: &str) -> Result<Option<Lock>> {
        let file = self.lock_file(name)?;
        match file.try_lock() {
            Ok(()) => {
                let session = self.ask(self.0.catalog.advisory_lock(name, false))?;
                Ok((session.is_some() || !self.0.catalog.is_shared()).then_some(Lock { file, _session: session }))
            }
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(StoreError::file(format!("the lock {name}"))(error)),
        }
    }

    /// Waits while another holds a lock, and does not take it.
    pub(crate) fn wait_out(&self, name: &str) -> Result<()> {
        if self.0.catalog.is_shared() {
            return self.ask(self.0.catalog.wait_out(name));
        }
        self.lock_file(name)?.lock_shared().map_err(StoreError::file(format!("the lock {name}")))
    }

    pub fn writer(&self) -> Result<Writer> {
        self.may_write()?;
        if self.0.catalog.is_shared() {
            return Ok(Writer(None));
        }
        let mut shared = self.0.writers.lock();
        let take = || -> Result<_> {
            let file = self.lock_file(WRITERS)?;
            file.lock_shared().map_err(StoreError::file(format!("the lock {WRITERS}"))).map(|()| Arc::new(file))
        };
        let file = shared.upgrade().map_or_else(take, Ok)?;
        *shared = Arc::downgrade(&file);
        Ok(Writer(Some(file)))
    }

    /// Keeps writers from starting. `None` if one is at work, or may be on another machine.
    pub(crate) fn without_writers(&self) -> Result<Option<Lock>> {
        let is_remote =
            matches!(self.0.catalog.may_write(), Err(StoreError::Unwritable { why: Hindrance::Network(_), .. }));
        if self.0.catalog.is_shared() || is_remote { Ok(None) } else { self.try_lock(WRITERS) }
    }
}
