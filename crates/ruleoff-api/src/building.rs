//! Building cells.

use ruleoff_mart::{BuildOptions, BuildReport};
use ruleoff_schema::Right;

use crate::error::{Error, Result};
use crate::handle::Ruleoff;

impl Ruleoff {
    /// Builds the cells that are missing or stale. Those that fail are no error: they are in the report's `failures`.
    pub fn build(&self, options: impl Into<BuildOptions>) -> Result<BuildReport> {
        let mut options = options.into();
        if options.restate || options.waived {
            return Err(Error::wrong("only `restate` changes closed cells"));
        }
        // The cells of a whole reference table are made of all entities' rows.
        (options.selection, options.no_details) =
            (self.narrow(Right::Build, options.selection)?, options.no_details || self.is_limited());
        let (mart, store) = self.mart_with(Ruleoff::writer)?;
        if options.dry_run {
            self.warn_unless_in_step(&mart, &store);
        } else {
            self.in_step(&mart, &store)?;
        }
        Ok(self.visibility().build_report(ruleoff_mart::build(&mart, &store, &options, &self.note("build"))?))
    }
}
