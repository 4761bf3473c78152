//! Fields and models that get another name.

use std::fs;

use ruleoff_schema::{CommitId, Model, Project, suggestion, with_model_renamed};
use ruleoff_store::Changes;
use ruleoff_store::Renaming;
use serde::Serialize;

use crate::error::{Error, Result};
use crate::folder::compile;
use crate::handle::Ruleoff;
use crate::library::write_file;

#[derive(Debug, Serialize, utoipa::ToSchema)]
pub struct Renamed {
    pub commit_id: CommitId,
    /// The project's files that were edited.
    pub files: Vec<String>,
}

pub(crate) fn no_model<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Error {
    Error::wrong(format!("there is no model `{name}`")).hint(suggestion(name, known))
}

impl Ruleoff {
    /// Edits the project's files, and keeps the field's values, and all closings and waivers. Nothing is rebuilt.
    pub fn rename_field(&self, model: &str, old: &str, new: &str) -> Result<Renamed> {
        self.only_admin("rename-field")?;
        let (store, before) = (self.writer()?, Project::read_files(&self.folder.path)?);
        let is_cut_off =
            |last: &Renaming| last.request == [model, old, new] && last.unwritten(&before).next().is_some();
        let renaming = match store.head()?.renamings()?.last().filter(|last| is_cut_off(last)) {
            Some(cut_off) => cut_off.clone(),
            None => store.until_unopposed(|| {
                let (mart, head) = (self.compiled()?, store.head()?);
                self.refuse_lost_models(&mart.project, &head)?;
                let (project, renaming) = ruleoff_mart::with_field_renamed(&mart, &head, [model, old, new])?;
                let (changes, message) = (
                    Changes { renaming: Some(renaming.clone()), ..Changes::default() },
                    format!("Renamed the field {old} of {model} to {new}"),
                );
                Result::Ok(Renaming {
                    commit: head.commit_changes(changes, &project, &self.note("rename-field"), message)?,
                    ..renaming
                })
            })?,
        };
        let after = store.at(renaming.commit)?.project_files()?;
        renaming.unwritten(&before).try_for_each(|path| write_file(&self.folder.path, path, &after[path]))?;
        Ok(Renamed { commit_id: renaming.commit, files: renaming.edited.into_keys().collect() })
    }

    /// Edits the project's files, and keeps the model's cells, closings and waivers. Nothing is rebuilt. The model's file may
    /// have been given its new name already.
    pub fn rename_model(&self, old: &str, new: &str) -> Result<Renamed> {
        self.only_admin("rename-model")?;
        let (folder, store) = (&self.folder.path, self.writer()?);
        let (before, head, [old_path, new_path]) =
            (Project::read_files(folder)?, store.head()?, [old, new].map(Model::path_of));
        let is_moved = !before.contains_key(&old_path);
        // Half renamed, the project may not be one that can be read. So the store is asked, as if all models were lost.
        let stored = if is_moved { ruleoff_mart::lost_models(&Project::default(), &head)? } else { Vec::new() };
        let stored_as = match stored.iter().find(|model| model.name == old) {
            Some(model) => model.stored_as.as_str(),
            None if !is_moved || head.project_files()?.contains_key(&old_path) => old,
            None => {
                return Err(no_model(
                    old,
                    before.keys().filter_map(|path| path.strip_prefix("models/")?.strip_suffix(".toml")),
                ));
            }
        };
        if stored.iter().any(|model| model.name == new && model.stored_as != stored_as) {
            let hint = format!("keep those, with `ruleoff drop-model {old} --reason TEXT`");
            return Err(Error::refused(format!("`{new}` has been built, and has cells of its own")).hint(hint));
        }
        let project = Project::from_files(with_model_renamed(before.clone(), [old, new], stored_as)?)?;
        // A lookup in the model would become one in the table, without a word.
        if project.tables.contains_key(new) {
            return Err(Error::wrong(format!("`{new}` is a table")).hint("choose another name"));
        }
        let project = compile(project)?.project;
        let mut edited = project.files.clone();
        edited.retain(|path, text| before.get(path) != Some(text));
        // The file moves last, and in one step. Wherever this is cut off, running it again finishes it.
        for (path, text) in &edited {
            write_file(folder, if *path == new_path && !is_moved { &old_path } else { path }, text)?;
        }
        if !is_moved {
            fs::rename(folder.join(&old_path), folder.join(&new_path))
                .map_err(Error::cannot(format!("rename {old_path}")))?;
        }
        let commit_id = head.commit_changes(
            Changes::default(),
            &project,
            &self.note("rename-model"),
            format!("Renamed the model {old} to {new}"),
        )?;
        Ok(Renamed { commit_id, files: edited.into_keys().collect() })
    }
}
