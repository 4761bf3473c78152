//! Merges small files, which would otherwise pile up with every correction, and each cost a query an opening.
//!
//! The catalog's entries still name the old files, so history stays as it was written. A directory says where their
//! rows went, and every read of a small file looks there first:
//!
//! ```text
//! entries     F1 -> a[0..2]    F2 -> b[0..1]
//! merges      a is m[0..], b is m[2..]                  so F2 is read from m[2..3]
//! ```
//!
//! The old files are deleted once the merged one is on the disk, has been read back, and is in the catalog. A reader
//! that finds its file gone reads the directory again.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;
use ruleoff_column::{Heading, Rows};
use ruleoff_schema::Type;

use super::FILES_LOCK;
use crate::files::{LONGEST_WAIT, owner_of};
use crate::{DataFile, FileRecord, Result, RowRange, Store, StoreError, in_order, parquet};

/// Below this, opening a file costs more than decoding it.
const SMALL_BYTES: u64 = 32 << 10;
/// A table or model with this many small files has them merged.
const PILE: usize = 32;
const MOST_FILES: usize = 128;

#[derive(Debug, serde::Serialize)]
pub struct Compacted {
    pub small_files_before: usize,
    pub small_files_after: usize,
    /// Files that were in no commit.
    pub strays_removed: usize,
    pub stray_bytes: u64,
}

/// A merged file, and the files that went into it, each with its first row there.
pub(super) type Merge = (Arc<DataFile>, Vec<(String, u32)>);
type Directory = HashMap<String, (Arc<DataFile>, u32)>;

/// By table or model, as last read.
#[derive(Default)]
pub(crate) struct Directories(Mutex<HashMap<String, Arc<Directory>>>, AtomicBool);

impl Directories {
    /// Only a purge moves a large file, so those are not looked for until there is cause to.
    pub fn look_up_all(&self) {
        self.1.store(true, Relaxed);
        self.forget();
    }

    pub fn forget(&self) {
        self.0.lock().clear();
    }
}

/// Whether one column can hold the values of both.
fn is_alike(ours: Type, theirs: Type) -> bool {
    let is_narrow = |ty| matches!(ty, Type::Decimal { precision: ..=18, .. });
    ours == theirs || is_narrow(ours) && is_narrow(theirs)
}

fn agrees(headings: &[Heading], rows: &Rows) -> bool {
    headings.iter().all(|ours| rows.entry(&ours.name).is_none_or(|(theirs, _)| is_alike(ours.ty, theirs.ty)))
}

impl Store {
    fn directory(&self, owner: &str) -> Result<Arc<Directory>> {
        if let Some(known) = self.0.directories.0.lock().get(owner) {
            return Ok(known.clone());
        }
        let mut directory = Directory::new();
        // A merged file may itself have been merged since, so the latest come first.
        for packed in self.ask(self.0.catalog.merges(owner))?.iter().rev() {
            let (file, members): Merge = postcard::from_bytes(packed)?;
            let (file, offset) = directory.get(&file.path).cloned().unwrap_or((file, 0));
            directory.extend(members.into_iter().map(|(path, start)| (path, (file.clone(), offset + start))));
        }
        Ok(self.0.directories.0.lock().entry(owner.into()).insert_entry(directory.into()).get().clone())
    }

    /// Where some rows are today.
    pub(crate) fn located(&self, range: &RowRange) -> Result<RowRange> {
        let directory = (range.file.bytes < SMALL_BYTES || self.0.directories.1.load(Relaxed))
            .then(|| self.directory(owner_of(&range.file.path)))
            .transpose()?;
        Ok(match directory.as_ref().and_then(|directory| directory.get(&range.file.path)) {
            Some((file, offset)) => RowRange { file: file.clone(), start: offset + range.start, len: range.len },
            None => range.clone(),
        })
    }

    /// Merges the small files of each table or model that has many, unless another process is at the files.
    pub fn merge_small_files(&self) -> Result<()> {
        let has_piles = !self.is_draft() && !self.piles(PILE)?.is_empty();
        if let Some(_turn) = has_piles.then(|| self.try_lock(FILES_LOCK)).transpose()?.flatten() {
            self.merge_all(PILE)?;
        }
        Ok(())
    }

    /// Merges all small files that can be, and removes those that interrupted commands have left.
    pub fn compact(&self) -> Result<Compacted> {
        crate::trial::sweep();
        let (_turn, count) =
            (self.lock(FILES_LOCK)?, || self.ask(self.0.catalog.files_under(SMALL_BYTES)).map(|files| files.len()));
        let small_files_before = count()?;
        let mut small_files_after = small_files_before;
        while self
            .merge_all(2)
            .and_then(|()| count())
            .map(|now| std::mem::replace(&mut small_files_after, now) > now)?
        {}
        let (strays_removed, stray_bytes) = self.remove_strays()?;
        Ok(Compacted { small_files_before, small_files_after, strays_removed, stray_bytes })
    }

    /// A file that is in no commit may be a running writer's, unless there is none or the file is too old to be committed.
    fn remove_strays(&self) -> Result<(usize, u64)> {
        let (alone, files) = (self.without_writers()?, &self.0.files);
        let mut strays: Vec<_> = files.list()?.into_iter().chain(files.list_scratch()?).collect();
        let head = self.head()?;
        let known: HashSet<String> =
            self.ask(self.0.catalog.files_under(u64::MAX))?.iter().map(|record| record.file.path.clone()).collect();
        strays.retain(|file| {
            !known.contains(&file.path)
                && (alone.is_some() || file.modified.elapsed().unwrap_or_default() > LONGEST_WAIT * 2)
        });
        // A damaged catalog must not cost the files that it has lost track of.
        if !strays.is_empty() && !self.accounts_for(&head, &known)? {
            return Err(StoreError::Damaged("it has lost track of files, so none were removed".into()));
        }
        strays.iter().try_for_each(|file| files.remove(&file.path))?;
        Ok((strays.len(), strays.iter().map(|file| file.bytes).sum()))
    }

    fn piles(&self, least: usize) -> Result<Vec<Vec<FileRecord>>> {
        let mut piles: BTreeMap<String, Vec<FileRecord>> = BTreeMap::new();
        for record in self.ask(self.0.catalog.files_under(SMALL_BYTES))? {
            piles.entry(owner_of(&record.file.path).into()).or_default().push(record);
        }
        Ok(piles.into_values().filter(|files| files.len() >= least).collect())
    }

    fn merge_all(&self, least: usize) -> Result<()> {
        let (piles, jobs) = (self.piles(least)?, crate::all_cores());
        in_order(
            piles.iter().flat_map(|files| files.chunks(MOST_FILES)),
            jobs,
            jobs,
            |files| self.merge_alike(files),
            |merged| merged,
        )
    }

    /// A file that is damaged is left as it is, for a reader to report.
    fn merge_alike(&self, files: &[FileRecord]) -> Result<()> {
        let mut groups: Vec<(Vec<Heading>, Vec<_>)> = Vec::new();
        for record in files {
            let Some(rows) = parquet::read_whole(&self.0.files, record) else { continue };
            let place = groups.iter().position(|(headings, _)| agrees(headings, &rows)).unwrap_or(groups.len());
            groups.resize_with(groups.len().max(place + 1), Default::default);
            let (headings, members) = &mut groups[place];
            let new: Vec<Heading> = rows.headings().into_iter().filter(|heading| !headings.contains(heading)).collect();
            headings.extend(new);
            members.push((&*record.file, rows));
        }
        groups.iter().filter(|(_, members)| members.len() > 1).try_for_each(|(_, members)| self.merge(members))
    }

    fn merge(&self, members: &[(&DataFile, Rows)]) -> Result<()> {
        let rows = Rows::joined(members.iter().map(|(_, rows)| rows.clone()).collect());
        let mut written = self.write(owner_of(&members[0].0.path), std::slice::from_ref(&rows))?;
        let is_true = parquet::read_whole(&self.0.files, &written.record()).is_some_and(|read| {
            rows.iter().all(|(heading, column)| column.equals(heading.ty, &read.column_or_nulls(heading)))
        });
        if !is_true {
            return Ok(());
        }
        self.make_durable(std::slice::from_mut(&mut written))?;
        let starts = members.iter().scan(0, |end, (_, rows)| Some(std::mem::replace(end, *end + rows.len() as u32)));
        let merge: Merge =
            (written.file.clone(), members.iter().map(|(file, _)| file.path.clone()).zip(starts).collect());
        let paths: Vec<&str> = members.iter().map(|(file, _)| file.path.as_str()).collect();
        let recorded = self.ask(self.0.catalog.replace_files(&paths, &written.record(), postcard::to_stdvec(&merge)?));
        // After an error the merge may yet have landed.
        if !matches!(recorded, Ok(false)) {
            written.keep();
        }
        if recorded? {
            self.0.directories.forget();
            members.iter().try_for_each(|(file, _)| self.0.files.remove(&file.path))?;
        }
        Ok(())
    }
}
