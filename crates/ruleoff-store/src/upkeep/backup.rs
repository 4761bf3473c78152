use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use ruleoff_schema::{CommitId, Progress, Project, SETTINGS, StoreLocation, Watcher};
use serde::Serialize;

use super::verify::note_damage;
use super::{Damage, FILES_LOCK};
use crate::files::{FileRecord, Files};
use crate::{Result, Store, StoreError, in_order, sync_folder};

#[derive(Debug, Serialize)]
pub struct Copied {
    /// The latest that the copy has.
    pub commit_id: CommitId,
    pub files: usize,
    pub bytes: u64,
    /// Files that were left out.
    pub damage: Vec<Damage>,
}

impl Copied {
    pub(super) fn new(commit_id: CommitId, files: &[FileRecord]) -> Copied {
        Copied {
            commit_id,
            files: files.len(),
            bytes: files.iter().map(|record| record.file.bytes).sum(),
            damage: Vec::new(),
        }
    }
}

/// Each file is checked as it is read, and `finish` is told how it went.
pub(super) fn copy_files(
    from: &Files,
    to: &Files,
    files: &[FileRecord],
    watcher: Watcher,
    finish: impl FnMut(Result<()>) -> Result<()>,
) -> Result<()> {
    watcher(Progress::Begun { total: files.iter().map(|record| record.file.bytes).sum() });
    let copy = |record: &FileRecord| {
        to.put(&record.file.path, from.get_whole(record)?)?;
        to.sync(&record.file.path).map(|()| watcher(Progress::Advanced { by: record.file.bytes }))
    };
    to.make_root()?;
    in_order(files, 4, 4, copy, finish)?;
    to.sync_root()
}

impl Store {
    /// Copies the project in `project_folder`, whose store this is, to a folder that is new or empty.
    pub fn back_up(&self, project_folder: &Path, to: &Path, watcher: Watcher) -> Result<Copied> {
        let mut texts = Project::read_files(project_folder)?;
        let settings = StoreLocation::left_out_of(&texts.remove(SETTINGS).unwrap_or_default())?;
        if to.exists() && !to.read_dir().is_ok_and(|mut entries| entries.next().is_none()) {
            return Err(StoreError::refused(
                format!("{} exists, and is not an empty folder", to.display()),
                "name a new folder",
            ));
        }
        let (_no_merging, copy) = (self.lock(FILES_LOCK)?, Store::open(to)?);
        // The copy is to be no easier to read than the original.
        let restrict = |original: fs::Metadata| fs::set_permissions(to, original.permissions());
        project_folder.metadata().and_then(restrict).map_err(StoreError::file(to.display()))?;
        self.ask(self.0.catalog.copy_into(&copy.0.catalog))?;
        let files = copy.ask(copy.0.catalog.files_under(u64::MAX))?;
        // One damaged file must not keep all the others from ever being backed up.
        let (mut damaged, head) = (BTreeMap::new(), copy.head()?);
        copy_files(&self.0.files, &copy.0.files, &files, watcher, |copied| note_damage(copied, &mut damaged))?;
        let copied = Copied { damage: head.damage_to(damaged), ..Copied::new(head.commit(), &files) };
        copy.claim(&copy.0.files, head.mark()?)?;
        drop((head, copy));
        // Without its settings a folder is no project, so a copy that was cut off cannot be taken for a whole one.
        for (name, text) in texts.into_iter().chain([(SETTINGS.into(), settings)]) {
            let place = to.join(name);
            let write = |folder: &Path| {
                let (draft, ()) = (place.with_extension("draft"), fs::create_dir_all(folder)?);
                File::create(&draft)
                    .and_then(|mut file| file.write_all(text.as_bytes()).and_then(|()| file.sync_all()))?;
                fs::rename(draft, &place).and_then(|()| sync_folder(folder))
            };
            write(place.parent().unwrap_or(to)).map_err(StoreError::file(place.display()))?;
        }
        Ok(copied)
    }
}
