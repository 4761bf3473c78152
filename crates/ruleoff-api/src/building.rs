//! Building cells, and ruling them off.

use std::collections::BTreeSet;
use std::sync::Arc;

use ruleoff_mart::{BuildOptions, BuildReport, CloseReport, Mart, RejectName, Selection, WaiveReport};
use ruleoff_schema::{Date, Right};
use ruleoff_store::Store;
use serde::Deserialize;
use utoipa::ToSchema;

use crate::error::{Error, Result};
use crate::handle::{Ruleoff, in_order, reason};

/// What [`Ruleoff::close`] is to do.
#[derive(Clone, Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Close {
    pub through: Date,
    /// By default all, present and future.
    #[serde(default)]
    pub entities: BTreeSet<String>,
    /// Close cells that are not fresh, fail a check or lack rejected rows, as they stand. It needs a reason.
    #[serde(default)]
    pub as_is: bool,
    pub reason: Option<String>,
}

impl Close {
    /// Of all entities, and only if nothing stands in the way.
    pub fn through(through: Date) -> Close {
        Close { through, entities: BTreeSet::new(), as_is: false, reason: None }
    }
}

impl Ruleoff {
    /// Builds the cells that are missing or stale. Those that fail are no error: they are in the report's `failures`.
    pub fn build(&self, options: impl Into<BuildOptions>) -> Result<BuildReport> {
        let options = options.into();
        if options.restate.is_some() || options.waived {
            return Err(Error::wrong("only `restate` changes closed cells"));
        }
        self.rebuild(Right::Build, options)
    }

    /// Rebuilds closed cells that are not fresh, on the record.
    pub fn restate(&self, options: impl Into<BuildOptions>, why: &str) -> Result<BuildReport> {
        let options = options.into();
        if options.force || options.no_details || !options.fields.is_empty() {
            return Err(Error::wrong("`force`, `fields` and `no_details` are for `build`"));
        }
        self.may(Right::Restate)?;
        self.rebuild(Right::Restate, BuildOptions { restate: Some(reason(why)?.into()), ..options })
    }

    fn rebuild(&self, right: Right, mut options: BuildOptions) -> Result<BuildReport> {
        let (mart, store, selection) = self.prepare(right, options.selection)?;
        // The cells of a whole reference table are made of all entities' rows.
        (options.selection, options.no_details) = (selection, options.no_details || self.is_limited());
        if options.dry_run {
            self.warn_unless_in_step(&mart, &store);
        } else {
            self.in_step(&mart, &store)?;
        }
        Ok(self.visibility().build_report(ruleoff_mart::build(&mart, &store, &options, &self.note(right.name()))?))
    }

    /// With the selection narrowed to what the role may see.
    fn prepare(&self, right: Right, selection: Selection) -> Result<(Arc<Mart>, Store, Selection)> {
        self.may(right)?;
        let (selection, (mart, store)) = (in_order(selection)?, self.mart_with(Ruleoff::writer)?);
        let selection = self.visibility().narrow(&mart, selection)?;
        Ok((mart, store, selection))
    }

    /// Rules off through a date, so that its numbers no longer move.
    pub fn close(&self, Close { through, entities, as_is, reason: why }: Close) -> Result<CloseReport> {
        let (mart, store, selection) = self.prepare(Right::Close, Selection { entities, ..Selection::all() })?;
        let why = why.as_deref().or(as_is.then_some("")).map(reason).transpose()?;
        self.in_step(&mart, &store)?;
        let closed = ruleoff_mart::close(&mart, &store, &selection.entities, through, as_is, why, &self.note("close"));
        let hint = "its cells must be fresh and pass their checks, no open reject may bear on them, and a closing never moves back";
        self.discreet(closed.map_err(Error::from), || {
            Error::refused(format!("cannot close through {through}")).hint(hint)
        })
    }

    /// Accepts that closed cells differ from today's data, and failed checks, on the record. With `check`, just that check.
    pub fn waive(&self, selection: Selection, check: Option<&str>, why: &str) -> Result<WaiveReport> {
        let ((mart, store, selection), why) = (self.prepare(Right::Waive, selection)?, reason(why)?);
        self.in_step(&mart, &store)?;
        Ok(ruleoff_mart::waive(&mart, &store, &selection, check, why, &self.note("waive"))?)
    }

    /// Does without what loads left out, on the record: the named rejects of some entities and dates, or with no names all.
    pub fn waive_rejects(&self, selection: Selection, names: &[RejectName], why: &str) -> Result<WaiveReport> {
        if !selection.models.is_empty() {
            return Err(Error::wrong("a reject is of no model, so give none"));
        }
        let ((mart, store, selection), why) = (self.prepare(Right::Waive, selection)?, reason(why)?);
        Ok(ruleoff_mart::waive_rejects(&mart, &store, &selection, names, why, &self.note("waive"))?)
    }
}
