use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use ruleoff_schema::{CommitId, Project, ProjectFiles, SETTINGS, StoreLocation};
use serde::Serialize;

use super::verify::note_damage;
use super::{Damage, FILES_LOCK};
use crate::files::{FileRecord, Files};
use crate::{Control, Progress, Result, Store, StoreError, in_order, sync_folder, write_whole};

/// The settings of a backup that is not whole yet. Without its settings a folder is no project, so a copy that was cut
/// off cannot be taken for a whole one; and by this name the next try knows that it may clear the folder.
const UNFINISHED: &str = "ruleoff.toml.unfinished";
/// What else a backup has.
const PARTS: [&str; 7] = ["store", "tables", "feeds", "models", "tests", "packs", "eagleml.toml"];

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
    control: &Control,
    finish: impl FnMut(Result<()>) -> Result<()>,
) -> Result<()> {
    control.report(Progress::Begun { task: "Copying", total: files.iter().map(|record| record.file.bytes).sum() });
    let copy = |record: &FileRecord| {
        control.go_on()?;
        to.put(&record.file.path, from.get_whole(record)?)?;
        to.sync(&record.file.path).map(|()| control.report(Progress::Advanced { by: record.file.bytes }))
    };
    to.make_root()?;
    in_order(files, 4, 4, copy, finish)?;
    to.sync_root()
}

/// Takes a folder for one backup, for as long as the file that it gives is open.
fn reserve(to: &Path) -> Result<File> {
    let is_empty = !to.exists() || to.read_dir().is_ok_and(|mut entries| entries.next().is_none());
    let was_cut_off = to.join(UNFINISHED).is_file() && !to.join(SETTINGS).exists();
    let refuse = |why: &str| Err(StoreError::refused(format!("{} {why}", to.display()), "name a new folder"));
    if !is_empty && !was_cut_off {
        return refuse("exists, and is not an empty folder");
    }
    let open = |()| File::options().write(true).truncate(false).create(true).open(to.join(UNFINISHED));
    let settings = fs::create_dir_all(to).and_then(open).map_err(StoreError::file(to.display()))?;
    if matches!(settings.try_lock(), Err(fs::TryLockError::WouldBlock)) || to.join(SETTINGS).exists() {
        return refuse("has been taken by another backup");
    }
    sync_folder(to).and_then(|()| clear(to)).map(|()| settings).map_err(StoreError::file(to.display()))
}

fn clear(unfinished: &Path) -> io::Result<()> {
    let mut parts = PARTS.into_iter().map(|part| unfinished.join(part)).filter(|part| part.exists());
    parts.try_for_each(|part| if part.is_dir() { fs::remove_dir_all(part) } else { fs::remove_file(part) })
}

/// The copy is to be no easier for others to read than the original. Its owner must be able to write it.
fn restrict(to: &Path, original: &Path) -> io::Result<()> {
    let permissions = original.metadata()?.permissions();
    #[cfg(unix)]
    let permissions = {
        use std::os::unix::fs::PermissionsExt;
        fs::Permissions::from_mode(permissions.mode() | 0o700)
    };
    fs::set_permissions(to, permissions)
}

impl Store {
    /// Copies the project in `project_folder`, whose store this is, to a folder that is new, empty or an unfinished backup.
    pub fn back_up(&self, project_folder: &Path, to: &Path) -> Result<Copied> {
        let mut texts = Project::read_files(project_folder)?;
        texts.append(&mut Project::read_companions(project_folder, &texts)?);
        let settings = StoreLocation::left_out_of(&texts.remove(SETTINGS).unwrap_or_default())?;
        let (mut unfinished, in_copy) = (reserve(to)?, StoreError::file(to.display()));
        let mut fill = || {
            restrict(to, project_folder).map_err(&in_copy)?;
            let copied = self.copy_to(to, &texts)?;
            let written = unfinished.set_len(0).and_then(|()| unfinished.write_all(settings.as_bytes()));
            written.and_then(|()| unfinished.sync_all()).map_err(&in_copy).map(|()| copied)
        };
        // Half a copy would keep a full disk full.
        let copied = fill().inspect_err(|_| drop(clear(to).and_then(|()| fs::remove_file(to.join(UNFINISHED)))))?;
        fs::rename(to.join(UNFINISHED), to.join(SETTINGS)).and_then(|()| sync_folder(to)).map_err(in_copy)?;
        Ok(copied)
    }

    fn copy_to(&self, to: &Path, texts: &ProjectFiles) -> Result<Copied> {
        let (_no_merging, copy) = (self.lock_if_able(FILES_LOCK)?, Store::open_own(to)?);
        self.copy_catalog(&copy.0.catalog)?;
        let files = copy.ask(copy.0.catalog.files_under(u64::MAX))?;
        // One damaged file must not keep all the others from ever being backed up.
        let (mut damaged, head) = (BTreeMap::new(), copy.head()?);
        copy_files(&self.0.files, &copy.0.files, &files, self.control(), |copied| note_damage(copied, &mut damaged))?;
        copy.claim(&copy.0.files, head.mark()?)?;
        for (name, text) in texts {
            let (place, draft) = (to.join(name), to.join("store/draft"));
            write_whole(&place, &draft, text.as_bytes()).map_err(StoreError::file(place.display()))?;
        }
        Ok(Copied { damage: head.damage_to(damaged), ..Copied::new(head.commit(), &files) })
    }
}
