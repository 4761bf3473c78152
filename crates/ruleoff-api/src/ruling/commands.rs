//! Closing a period, and what may be done about it afterwards.

use std::collections::BTreeSet;

use ruleoff_mart::{BuildOptions, LostModel, RejectName, Selection, Waiving};
use ruleoff_schema::{CommitId, Date, Right};
use serde::Deserialize;
use utoipa::ToSchema;

use super::{Request, Ruled, Signing};
use crate::error::{Error, Result};
use crate::handle::{Ruleoff, in_order};
use crate::renaming::no_model;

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
    /// Show what it would do, and change nothing.
    #[serde(default)]
    pub dry_run: bool,
    /// Refuse it, unless it does just what it would have done at this commit.
    pub reviewed: Option<CommitId>,
}

impl Close {
    /// Of all entities, and only if nothing stands in the way.
    pub fn through(through: Date) -> Close {
        Close { through, entities: BTreeSet::new(), as_is: false, reason: None, dry_run: false, reviewed: None }
    }
}

impl Ruleoff {
    /// To what the role may see.
    pub(crate) fn narrow(&self, right: Right, selection: Selection) -> Result<Selection> {
        let selection = self.may(right).and_then(|()| in_order(selection))?;
        Ok(if self.is_limited() { self.visibility().narrow(&*self.compiled()?, selection)? } else { selection })
    }

    /// Rules off through a date, so that its numbers no longer move.
    pub fn close(&self, Close { through, entities, as_is, reason, dry_run, reviewed }: Close) -> Result<Ruled> {
        let entities = self.narrow(Right::Close, Selection { entities, ..Selection::all() })?.entities;
        self.rule(Request::Close { entities, through, as_is }, Signing { reason, dry_run, reviewed })
    }

    /// Rebuilds closed cells that are not fresh, on the record. With `fields`, just those and what is built from them.
    pub fn restate(&self, options: impl Into<BuildOptions>, signing: impl Into<Signing>) -> Result<Ruled> {
        let (running, signing) = (options.into(), signing.into());
        if running.force || running.no_details {
            return Err(Error::wrong("`force` and `no_details` are for `build`"));
        }
        let (selection, dry_run) =
            (self.narrow(Right::Restate, running.selection.clone())?, signing.dry_run || running.dry_run);
        self.rule(
            Request::Restate { selection, fields: running.fields.clone(), waived: running.waived, running },
            Signing { dry_run, ..signing },
        )
    }

    /// Accepts that closed cells differ from today's data, and failed checks, on the record.
    pub fn waive(&self, selection: Selection, waiving: Waiving, signing: impl Into<Signing>) -> Result<Ruled> {
        self.rule(Request::Waive(self.narrow(Right::Waive, selection)?, waiving), signing.into())
    }

    /// Does without what loads left out, on the record: the named rejects of some entities and dates, or with no names all.
    pub fn waive_rejects(
        &self,
        selection: Selection,
        names: &[RejectName],
        signing: impl Into<Signing>,
    ) -> Result<Ruled> {
        if !selection.models.is_empty() {
            return Err(Error::wrong("a reject is of no model, so give none"));
        }
        self.rule(Request::WaiveRejects(self.narrow(Right::Waive, selection)?, names.into()), signing.into())
    }

    /// Opens a date and all later ones again, for some entities or with none for all.
    pub fn reopen(&self, from: Date, entities: BTreeSet<String>, signing: impl Into<Signing>) -> Result<Ruled> {
        let entities = self.narrow(Right::Reopen, Selection { entities, ..Selection::all() })?.entities;
        self.rule(Request::Reopen { entities, from }, signing.into())
    }

    /// Deletes the closed dates before one, for good, but for what later cells read. `is_sure` must say that this is meant.
    pub fn purge(&self, before: Date, is_sure: bool, signing: impl Into<Signing>) -> Result<Ruled> {
        let signing = signing.into();
        self.only_admin("purge")?;
        if !is_sure && !signing.dry_run {
            return Err(Error::refused("a purge cannot be undone, so it must be confirmed")
                .hint("look at it with --dry-run, take a backup, and then give --yes"));
        }
        self.rule(Request::Purge { before }, signing)
    }

    /// Removes a field that a model's file no longer has. It needs a reason where closed cells have the field.
    pub fn drop_field(&self, model: &str, field: &str, signing: impl Into<Signing>) -> Result<Ruled> {
        self.rule(Request::DropField { model: model.into(), field: field.into() }, signing.into())
    }

    /// Removes a model's cells, and its file if that is still there. Earlier commits still show both.
    pub fn drop_model(&self, name: &str, signing: impl Into<Signing>) -> Result<Ruled> {
        self.only_admin("drop-model")?;
        let project = self.project()?;
        let kept = project
            .models
            .values()
            .map(|model| LostModel { name: model.name.clone(), stored_as: model.stored_as.clone() });
        let known: Vec<LostModel> = kept.chain(ruleoff_mart::lost_models(&project, &self.reader()?.head()?)?).collect();
        let model = known
            .iter()
            .find(|model| model.name == name)
            .ok_or_else(|| no_model(name, known.iter().map(|model| &*model.name)))?;
        self.rule(Request::DropModel(model.clone()), signing.into())
    }
}
