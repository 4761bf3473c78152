//! Ties the data files to their catalog. After each commit a small file among them says whose it was, and which. So a
//! catalog that has gone back in time cannot pass for the latest, and a copy of a project cannot clean up or add to files
//! that the original still uses. The claim may lag behind the catalog, or be lost, and is never ahead of it.

use std::path::{Path, PathBuf};

use ruleoff_schema::{CommitId, StoreLocation};
use serde::{Deserialize, Serialize};

use crate::files::Files;
use crate::{Result, Snapshot, Store, StoreError};

const NAME: &str = "_claim";

/// A commit with its time, which tells it from the commits of any other history.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CommitMark {
    pub commit_id: CommitId,
    pub micros: i64,
}

#[derive(Serialize, Deserialize)]
struct Claim {
    latest: CommitMark,
    /// Where the files were, and the catalog if it is SQLite's. Both change when the two are copied together.
    root: PathBuf,
    catalog: Option<PathBuf>,
}

fn real(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.into())
}

impl Snapshot {
    pub fn mark(&self) -> Result<CommitMark> {
        let commit = self.last_commit()?;
        let micros = commit.map_or(0, |commit| commit.committed_at.timestamp_micros());
        Ok(CommitMark { commit_id: self.commit(), micros })
    }
}

impl Store {
    /// Whether the commit is in this store's history.
    pub fn has(&self, mark: CommitMark) -> Result<bool> {
        Ok(self.head()?.earlier(mark.commit_id).mark()? == mark)
    }

    fn claim_on(&self, files: &Files, latest: CommitMark) -> Claim {
        let catalog = &self.0.catalog;
        Claim { latest, root: real(files.root()), catalog: (!catalog.is_shared()).then(|| real(catalog.name.as_ref())) }
    }

    /// Whether a catalog is there, and its project keeps its files at `root`, or may do.
    fn is_in_use(&self, catalog: &Path, root: &Path) -> bool {
        let project = catalog.ancestors().nth(2).unwrap_or(catalog);
        let (runtime, observer) = (self.0.handle.clone(), self.0.files.observer.clone());
        let theirs = StoreLocation::of_project(project).map_err(StoreError::from);
        let theirs = theirs.and_then(|location| Files::open(project, location.files.as_ref(), runtime, observer));
        catalog.exists() && theirs.map_or(true, |files| real(files.root()) == root)
    }

    pub(crate) fn claim(&self, files: &Files, latest: CommitMark) -> Result<()> {
        files.replace_note(NAME, postcard::to_stdvec(&self.claim_on(files, latest))?)
    }

    /// Refuses files that are another catalog's. Gives whether they are known to be this one's.
    pub(crate) fn check_claim(&self, files: &Files) -> Result<bool> {
        let found = files.note(NAME)?.and_then(|note| postcard::from_bytes::<Claim>(&note).ok());
        let Some(theirs) = found else { return Ok(false) };
        let (ours, root, note) = (self.claim_on(files, theirs.latest), files.root().display(), files.place(NAME));
        let has_moved = (&theirs.root, &theirs.catalog) != (&ours.root, &ours.catalog);
        let may_be_rival = has_moved && theirs.root == ours.root && ours.catalog.is_some();
        if let Some(other) = theirs.catalog.filter(|other| may_be_rival && self.is_in_use(other, &ours.root)) {
            return Err(StoreError::refused(
                format!("the files in {root} belong to the catalog {}", other.display()),
                "take this copy with `ruleoff backup` there, which gives it files of its own; or remove that project",
            ));
        }
        if !self.has(theirs.latest)? {
            let (commit, catalog, note) = (theirs.latest.commit_id, &self.0.catalog.name, note.display());
            return Err(StoreError::refused(
                format!("{note} says that these files have had a commit {commit}, which the catalog {catalog} lacks"),
                "the catalog is an older copy, or another store's. Put back the right one, or a whole backup; or delete that file, to give up what came later",
            ));
        }
        if has_moved {
            // A reader may have no right to write.
            self.claim(files, theirs.latest).ok();
        }
        Ok(true)
    }
}
