//! Each step at which the store meets its disk or its catalog, for a simulation to watch and to make fail.

use std::io;
use std::path::Path;
use std::sync::Arc;

#[derive(Clone, Copy, Debug)]
pub enum Step<'a> {
    Write(&'a Path),
    Read(&'a Path),
    SyncFile(&'a Path),
    SyncFolder(&'a Path),
    Remove(&'a Path),
    /// A transaction of the catalog is about to be committed, and then has been.
    Commit,
    Committed,
}

/// It is asked before each step, and its error is the step's.
pub type Observer = Arc<dyn Fn(Step) -> io::Result<()> + Send + Sync>;
