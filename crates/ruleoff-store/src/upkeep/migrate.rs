//! Moves a project's own store to where `[store]` says. Nothing is deleted, and each step can be made again:
//!
//! 1. Files are copied, while others may still write.
//! 2. The old catalog is locked, and the files that came meanwhile are copied.
//! 3. The new catalog is filled, in one transaction.
//! 4. The old one is marked as moved, which refuses any writer that still has it open.

use std::collections::HashMap;
use std::path::Path;

use ruleoff_schema::{Address, StoreLocation};
use sqlx::Executor;

use super::backup::copy_files;
use super::{Copied, FILES_LOCK};
use crate::catalog::{Catalog, Moved, copy, files_under};
use crate::files::{FileRecord, Files};
use crate::{Control, Outliner, Result, Store, StoreError};

const LAST_COMMIT: &str = "SELECT commit_id, committed_at FROM commits ORDER BY commit_id DESC LIMIT 1";

/// Gives what was moved, or `None` if it had been already.
pub fn migrate(project_folder: &Path, control: &Control, outliner: Outliner) -> Result<Option<Copied>> {
    let project_folder = &std::path::absolute(project_folder).map_err(StoreError::file(project_folder.display()))?;
    let location = StoreLocation::of_project(project_folder)?;
    let wanted = Moved::of(&location);
    if wanted == Moved::Nothing || !project_folder.join("store/catalog.sqlite").exists() {
        let hint =
            "give `catalog` or `files` under [store] in ruleoff.toml, in a project whose store is in its own folder";
        return Err(StoreError::refused("there is no store to move, or nowhere to move it", hint));
    }
    let old = Store::open_own(project_folder)?;
    if let Some(Address::Folder(folder)) = &location.files {
        // What is left in store/ is then free to be deleted.
        let named = project_folder.join(folder);
        let real = named.ancestors().find_map(|part| part.canonicalize().ok());
        if real.zip(project_folder.join("store").canonicalize().ok()).is_some_and(|(real, own)| real.starts_with(own)) {
            return Err(StoreError::refused(
                format!("{folder} is within store/"),
                "leave `files` out, or name another folder",
            ));
        }
    }
    if [wanted, Moved::Catalog].contains(&old.0.catalog.moved) {
        return Store::open(project_folder).map(|_| None);
    }
    old.upgrade(outliner)?;
    let (_no_merging, observer) = (old.lock(FILES_LOCK)?, old.0.files.observer.clone());
    let files = Files::open(project_folder, location.files.as_ref(), old.0.handle.clone(), observer.clone())?;
    let catalog = location.catalog.as_ref().map(|url| old.wait(Catalog::postgres(url, observer))).transpose()?;
    if let Some(new) = &catalog {
        old.wait(new.answer(refuse_other_history(&old.0.catalog, new)))?;
    }

    let bring = |records: &[FileRecord]| {
        let present: HashMap<String, u64> = files.list()?.into_iter().map(|file| (file.path, file.bytes)).collect();
        // In a folder, a power cut may have left a file of the right size that was never synced.
        let is_there = |record: &&FileRecord| {
            present.get(&record.file.path) == Some(&record.file.bytes)
                && (!files.root().is_dir()
                    || files.get_whole(record).and_then(|_| files.sync(&record.file.path)).is_ok())
        };
        copy_files(
            &old.0.files,
            &files,
            &records.iter().filter(|record| !is_there(record)).cloned().collect::<Vec<_>>(),
            control,
            |copied| copied,
        )
    };
    let early = old.ask(old.0.catalog.files_under(u64::MAX))?;
    if !old.check_claim(&files)? {
        refuse_other_files(&files, &early, &old)?;
    }
    bring(&early)?;

    let mut locked = old.ask(old.0.catalog.begin_making())?;
    let moved = (|| -> Result<_> {
        let records = old.ask(files_under(&mut locked, u64::MAX))?;
        if records.len() > early.len() {
            bring(&records)?;
        }
        if let Some(new) = &catalog {
            let fill = async {
                let mut filling = new.begin_making().await?;
                copy(&mut locked, &mut filling).await?;
                Ok::<_, StoreError>(filling.commit().await?)
            };
            old.wait(new.answer(fill))?;
        }
        old.ask(locked.execute(sqlx::AssertSqlSafe(format!("UPDATE head SET moved_to = {}", wanted as i64))))?;
        Ok(records)
    })();
    old.ask(async { if moved.is_ok() { locked.commit().await } else { locked.rollback().await } })?;
    catalog.iter().for_each(|new| old.wait(new.close()));
    let (records, head) = (moved?, old.head()?);
    let new = Store::open(project_folder)?;
    new.claim(&files, head.mark()?).map(|()| Some(Copied::new(head.commit(), &records)))
}

/// The new catalog may hold an earlier try's copy, and nothing else.
async fn refuse_other_history(old: &Catalog, new: &Catalog) -> Result<()> {
    if new.state().await?.is_none() {
        return Ok(());
    }
    let Some((commit, time)): Option<(i64, i64)> = sqlx::query_as(LAST_COMMIT).fetch_optional(&new.pool).await? else {
        return Ok(());
    };
    let ours = sqlx::query("SELECT 1 FROM commits WHERE commit_id = $1 AND committed_at = $2").bind(commit).bind(time);
    let refusal = || {
        StoreError::refused(
            format!("{} has commits that this store lacks", new.name),
            "name an empty database or schema",
        )
    };
    ours.fetch_optional(&old.pool).await?.map(drop).ok_or_else(refusal)
}

/// Each store's clean-up would take the other's files for strays.
fn refuse_other_files(files: &Files, ours: &[FileRecord], old: &Store) -> Result<()> {
    let present: std::collections::HashSet<String> = files.list()?.into_iter().map(|file| file.path).collect();
    let is_own_folder = files.root() == old.0.files.root();
    if present.is_empty() || is_own_folder || ours.iter().any(|record| present.contains(&record.file.path)) {
        return Ok(());
    }
    Err(StoreError::refused(
        format!("{} has the files of another store", files.root().display()),
        "name an empty folder or prefix",
    ))
}
