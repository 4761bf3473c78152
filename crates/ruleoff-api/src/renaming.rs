//! Fields and models that get another name, or are finished with.

use std::fs;

use ruleoff_mart::{Dropped, LostModel};
use ruleoff_schema::{CommitId, Model, Project, suggestion, with_model_renamed};
use ruleoff_store::Changes;
use serde::Serialize;

use crate::error::{Error, Result};
use crate::folder::compile;
use crate::handle::{Ruleoff, reason};
use crate::library::write_file;

#[derive(Debug, Serialize)]
pub struct Renamed {
    pub commit_id: CommitId,
    /// The project's files that were edited.
    pub files: Vec<String>,
}

fn no_model<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Error {
    Error::wrong(format!("there is no model `{name}`")).hint(suggestion(name, known))
}

impl Ruleoff {
    /// Removes a field that a model's file no longer has. It needs a reason where closed cells have the field.
    pub fn drop_field(&self, model: &str, field: &str, why: Option<&str>) -> Result<Dropped> {
        self.only_admin("drop-field")?;
        let (why, (mart, store)) = (why.map(reason).transpose()?, self.mart_with(Ruleoff::writer)?);
        Ok(ruleoff_mart::drop_field(&mart, &store, model, field, why, &self.note("drop-field"))?)
    }

    /// Removes a model's cells, and its file if that is still there. Earlier commits still show both.
    pub fn drop_model(&self, name: &str, why: &str) -> Result<Dropped> {
        self.only_admin("drop-model")?;
        let (why, all, store) = (reason(why)?, self.project()?, self.writer()?);
        let (path, mut files) = (Model::path_of(name), all.files.clone());
        let Some(text) = files.remove(&path) else {
            let lost = ruleoff_mart::lost_models(&all, &store.head()?)?;
            let known = all.models.keys().chain(lost.iter().map(|model| &model.name)).map(String::as_str);
            let model = lost.iter().find(|model| model.name == name).ok_or_else(|| no_model(name, known))?;
            return Ok(ruleoff_mart::drop_model(&all, &store, model, why, &self.note("drop-model"))?);
        };
        let rest = Project::from_files(files).map_err(Error::from).and_then(compile).map_err(|fault| {
            Error { message: format!("without `{name}`, {}", fault.message), ..fault }
                .hint("first change or drop whatever uses it; nothing was changed")
        })?;
        let model = LostModel { name: name.into(), stored_as: all.models[name].stored_as.clone() };
        // The file goes first. If this is cut off, commands then refuse until it is run again.
        fs::remove_file(self.folder.path.join(&path)).map_err(Error::cannot(format!("remove {path}")))?;
        let dropped = ruleoff_mart::drop_model(&rest.project, &store, &model, why, &self.note("drop-model"));
        Ok(dropped.inspect_err(|_| drop(write_file(&self.folder.path, &path, &text)))?)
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
