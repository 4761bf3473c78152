//! Files that a command writes for its user. One that fails midway leaves nothing under its name.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use crate::{Error, Result, Ruleoff};

/// A file that is written, and has yet to take its name.
pub(crate) struct Outgoing {
    path: PathBuf,
    /// A pipe, a device or a link is written to, and not replaced. It has none.
    draft: Option<TempPath>,
}

pub(crate) fn unwritable(path: &Path) -> impl Fn(io::Error) -> Error {
    |error| Error::refused(format!("cannot write {}: {error}", path.display()))
}

impl Outgoing {
    pub fn finish(self) -> Result<()> {
        self.draft
            .map_or(Ok(()), |draft| draft.persist(&self.path).map_err(|failed| unwritable(&self.path)(failed.error)))
    }
}

impl Ruleoff {
    pub(crate) fn start_file(&self, path: &Path) -> Result<(File, Outgoing)> {
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let (real, store) = (folder.canonicalize(), self.folder.path.join("store").canonicalize());
        if real.is_ok_and(|real| store.is_ok_and(|store| real.starts_with(store))) {
            return Err(Error::wrong(format!("{} is in the store", path.display())).hint("name another file"));
        }
        if path.symlink_metadata().is_ok_and(|existing| !existing.is_file()) {
            return Ok((File::create(path).map_err(unwritable(path))?, Outgoing { path: path.into(), draft: None }));
        }
        let draft = tempfile::Builder::new().prefix(".ruleoff-").make_in(folder, |path| File::create_new(path));
        let (file, draft) = draft.map_err(unwritable(path))?.into_parts();
        if let Ok(existing) = path.metadata() {
            file.set_permissions(existing.permissions()).map_err(unwritable(path))?;
        }
        Ok((file, Outgoing { path: path.into(), draft: Some(draft) }))
    }
}
