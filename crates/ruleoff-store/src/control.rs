//! How a caller follows long work, and stops it.
//!
//! All long work reads or writes the store every moment or so. So a [`Store`] carries its caller's [`Control`], and each
//! read, write and commit first looks whether the work has been cancelled. No loop elsewhere has to remember to.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::{Result, Store, StoreError};

/// What long work tells whoever watches it. The units are the task's own: bytes for a load, rows for a build.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    /// One operation may begin several tasks, each in place of the last. `task` is a word such as `Loading`.
    Begun {
        task: &'static str,
        total: u64,
    },
    Advanced {
        by: u64,
    },
}

/// A flag that any thread may raise. Clones share it.
#[derive(Clone, Debug, Default)]
pub struct Cancel(Arc<AtomicBool>);

impl Cancel {
    pub fn raise(&self) {
        self.0.store(true, Relaxed);
    }

    pub fn is_raised(&self) -> bool {
        self.0.load(Relaxed)
    }
}

#[derive(Clone, Default)]
pub struct Control {
    /// It may be called from any thread.
    pub watcher: Option<Arc<dyn Fn(Progress) + Send + Sync>>,
    pub cancel: Cancel,
}

impl Control {
    pub fn report(&self, progress: Progress) {
        self.watcher.iter().for_each(|watcher| watcher(progress));
    }

    /// Fails once the work has been cancelled.
    pub fn go_on(&self) -> Result<()> {
        if self.cancel.is_raised() { Err(StoreError::Cancelled) } else { Ok(()) }
    }
}

impl Store {
    /// The same store, for the work of one caller.
    pub fn under(&self, control: Control) -> Store {
        Store(self.0.clone(), control)
    }

    pub fn control(&self) -> &Control {
        &self.1
    }
}
