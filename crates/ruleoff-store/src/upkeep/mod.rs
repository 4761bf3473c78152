//! Keeping a store small, sound and safe. None of it changes any data or makes a commit.

mod backup;
mod compact;
mod migrate;
mod purge;
mod verify;

pub use backup::Copied;
pub use compact::Compacted;
pub(crate) use compact::Directories;
pub use migrate::migrate;
pub use purge::{Purge, Purging};
pub use verify::{Affected, Damage, Verified};

/// Its holder alone deletes files that the catalog has. So whoever wants to read them all takes it too.
const FILES_LOCK: &str = "files";
