//! The files that a drop folder has lately moved on. A sender that paused for long still has its file open, and goes on
//! writing wherever it has been moved.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use ruleoff_schema::CommitId;
use ruleoff_store::{Commit, Snapshot};
use serde::{Deserialize, Serialize};

use crate::{Result, Site};

const WATCHED: usize = 50;
const TAIL_BYTES: u64 = 64;

#[derive(Serialize, Deserialize)]
pub(super) struct Moved {
    pub place: PathBuf,
    /// That it came with.
    pub name: PathBuf,
    bytes: u64,
    /// An edit would shift these, and a sender only adds to them.
    tail: Vec<u8>,
    /// The latest commit before its load, and its load's own.
    before: CommitId,
    commit: Option<CommitId>,
}

fn tail(file: &Path, end: u64) -> io::Result<Vec<u8>> {
    let (mut file, mut tail) = (File::open(file)?, Vec::new());
    file.seek(SeekFrom::Start(end.saturating_sub(TAIL_BYTES)))?;
    file.take(end.min(TAIL_BYTES)).read_to_end(&mut tail).map(|_| tail)
}

impl Moved {
    /// Of a file that had `bytes` when it was loaded, and is about to go to `place`.
    pub fn new(file: &Path, bytes: u64, place: &Path, before: CommitId, commit: Option<CommitId>) -> Result<Moved> {
        let name = file.file_name().unwrap_or_default().into();
        Ok(Moved { place: place.into(), name, bytes, tail: tail(file, bytes)?, before, commit })
    }

    pub fn has_grown(&self) -> bool {
        fs::metadata(&self.place).is_ok_and(|now| now.len() > self.bytes)
            && tail(&self.place, self.bytes).is_ok_and(|tail| tail == self.tail)
    }

    /// A later load whose rows this file may overwrite if it is loaded again.
    pub fn overtaken_by(&self, head: &Snapshot) -> Result<Option<CommitId>> {
        let written = self.commit.map(|commit| head.earlier(commit).tables_written()).transpose()?;
        let (Some(commit), Some(written)) = (self.commit, written.filter(|written| !written.is_empty())) else {
            let mut later = head.commits(CommitId(self.commit.unwrap_or(self.before).0 + 1))?.into_iter();
            return Ok(later.find(Commit::is_load_or_undo).map(|commit| commit.id));
        };
        let mut commits = Vec::new();
        for (table, dates) in written {
            commits.extend(head.segments(&table, dates)?.iter().map(|segment| segment.commit));
            for day in head.batch_days(&table, dates)?.values() {
                let changes = day.changes()?;
                let own: BTreeSet<_> =
                    changes.iter().filter(|change| change.1 == commit).map(|change| &change.0).collect();
                commits.extend(changes.iter().filter(|change| own.contains(&change.0)).map(|change| change.1));
            }
        }
        Ok(commits.into_iter().find(|&later| later > commit))
    }
}

/// One job's list, the latest first.
pub(super) struct Lately(PathBuf);

impl Lately {
    pub fn of(site: &Site, job: &str) -> Lately {
        Lately(site.folder.join(format!("store/loaded-{job}.json")))
    }

    pub fn files(&self) -> Vec<Moved> {
        serde_json::from_slice(&fs::read(&self.0).unwrap_or_default()).unwrap_or_default()
    }

    /// With `None`, it forgets the file that is there.
    pub fn set(&self, place: &Path, moved: Option<Moved>) -> Result<()> {
        let earlier = self.files().into_iter().filter(|other| other.place != place);
        let latest: Vec<_> = moved.into_iter().chain(earlier).take(WATCHED).collect();
        Ok(fs::write(&self.0, serde_json::to_vec(&latest).unwrap_or_default())?)
    }
}
