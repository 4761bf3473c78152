//! Loading files, and keeping stored rows in step with the project's rules.

use std::path::PathBuf;

use ruleoff_load::{Extension, LoadError, LoadOptions, LoadReport};
use ruleoff_mart::Mart;
use ruleoff_schema::{Project, Right};
use ruleoff_store::{Note, Store};

use crate::error::{Error, Result};
use crate::handle::Ruleoff;
use crate::handle::reason;

/// What the loader leaves to others. Every load, undo and rework must be given the same.
pub(crate) const EXTENSIONS: &[Extension] = &[ruleoff_frtb::EXTENSION];

impl Ruleoff {
    /// Loads files and folders, as one commit. Bad rows and files are no error: they are in the report's `rejects`.
    pub fn load(
        &self,
        paths: impl IntoIterator<Item = impl Into<PathBuf>>,
        mut options: LoadOptions,
    ) -> Result<LoadReport> {
        self.may(Right::Load)?;
        if options.table.is_some() && options.feed.is_some() {
            return Err(Error::wrong("give either `table` or `feed`"));
        }
        options.paths.extend(paths.into_iter().map(Into::into));
        options.project_folder.clone_from(&self.folder.path);
        let note =
            Note { reason: options.reason.as_deref().map(reason).transpose()?.map(String::from), ..self.note("load") };
        load_into(&self.project()?, &self.writer()?, &options, &note)
    }

    /// Re-points all rows of one security to another in one commit, which `undo` reverses. Those that meet are added up.
    pub fn merge_security(&self, old: &str, new: &str, why: Option<&str>, dry_run: bool) -> Result<LoadReport> {
        self.only_admin("merge-security")?;
        let why = why.or((!dry_run).then_some("")).map(reason).transpose()?;
        if old == new {
            return Err(Error::wrong(format!("{old} cannot be merged into itself")));
        }
        let (project, store, note) =
            (self.project()?, self.writer()?, Note { reason: why.map(String::from), ..self.note("merge-security") });
        store.until_unopposed(|| {
            let draft = if dry_run { store.head()?.trial()? } else { store.head()?.draft() };
            let report =
                ruleoff_load::merge_security(&project, &draft, [old, new].map(String::from), &note, EXTENSIONS)?;
            Ok(if dry_run {
                LoadReport { commit_id: None, ..report }
            } else {
                draft.land_draft(None).map(|()| report)?
            })
        })
    }

    /// For whatever builds, closes or sends out cells: stored rows first follow any edit of the project.
    pub(crate) fn in_step(&self, mart: &Mart, store: &Store) -> Result<()> {
        let followed = ruleoff_load::follow_edits(&mart.project, store, Some(&self.note("rework")), EXTENSIONS)
            .map_err(Error::from);
        let vague = || Error::refused("stored rows cannot follow today's rules").hint("`ruleoff build` says which");
        self.discreet(followed, vague)?.iter().for_each(|report| self.tell_of_rework(report));
        Ok(())
    }

    pub(crate) fn tell_of_rework(&self, report: &LoadReport) {
        if !self.is_limited() {
            let (commit, changed) = (report.commit_id.unwrap_or_default(), report.reworked());
            self.tell(format!("Commit {commit} brings stored rows into step with today's rules, changing {changed}."));
        }
    }

    pub(crate) fn warn_of_rework(&self, report: &LoadReport) {
        if !self.is_limited() {
            self.tell(format!(
                "warning: stored rows do not follow today's rules yet; `ruleoff build` will first change {}",
                report.reworked()
            ));
        }
    }

    /// For what only looks, and so sees the rows from before such an edit.
    pub(crate) fn warn_unless_in_step(&self, mart: &Mart, store: &Store) {
        if !self.has_listener() || self.known.is_some() || self.is_limited() {
            return;
        }
        match ruleoff_load::follow_edits(&mart.project, store, None, EXTENSIONS) {
            Ok(Some(report)) => self.warn_of_rework(&report),
            Err(refusal @ LoadError::Refused { .. }) => self.tell(format!("warning: {refusal}")),
            // To find out takes scratch files, which a store that is read-only cannot have.
            Ok(None) | Err(_) => {}
        }
    }
}

pub(crate) fn load_into(project: &Project, store: &Store, options: &LoadOptions, note: &Note) -> Result<LoadReport> {
    Ok(ruleoff_load::load(project, store, options, note, EXTENSIONS)?)
}
