//! How another crate takes part in loads: it reads the files of one feed in its own way, and keeps the tables that it
//! calculates true.
//!
//! ```text
//! files of its feed ─► Extension::load ─► Driver::open ─► deliveries ─► Applier
//!                                                     └─► rows of its own making ─► Staged
//! every load, undo and rework ─► Extension::calculate ─► Staged
//! ```
//!
//! All that it needs of the loader is named here.

use ruleoff_schema::Project;

use crate::error::Result;
use crate::options::LoadOptions;
use crate::report::LoadReport;

pub use crate::apply::Applier;
pub use crate::delivery::{Delivered, Delivery, MOST_BAD_ROWS, Terms, too_many};
pub use crate::driver::{Driver, Reading};
pub use crate::format::header::{Header, squashed};
pub use crate::map::Mapping;
pub use crate::map::block::{CellBlock, Input, Place};
pub use crate::map::check::mangled_keys;
pub use crate::merge::{Fate, Unmatched, merge};
pub use crate::report::{Refusal, Tally, at_row, unreadable};
pub use crate::route::Routed;
pub use crate::rows::{LINE, all_stated, among, stored_headings, text_at};
pub use crate::spelling::Evidence;
pub use crate::spelling::cells::Cells;
pub use crate::staged::Staged;
pub use crate::staged::reference::all_stored;

#[derive(Clone, Copy)]
pub struct Extension {
    /// The feed whose files it reads, in place of that feed's own mapping.
    pub feed: &'static str,
    /// The columns that `--set` may give for those files.
    pub settable: &'static [&'static str],
    /// Refuses options that make no sense, before anything is read. It is told whether the load has any of its files.
    pub check: fn(&Project, &LoadOptions, bool) -> Result<()>,
    /// Takes all of a load's files for its feed at once, before any others.
    pub load: for<'a> fn(&Driver<'a>, &[&Routed<'a>], &mut Applier<'a>, &mut LoadReport) -> Result<()>,
    /// Runs once all rows are staged, whichever feed sent them, and before reference tables are written.
    pub calculate: fn(&mut Staged, &mut LoadReport) -> Result<()>,
}
