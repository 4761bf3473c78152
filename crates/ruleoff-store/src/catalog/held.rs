//! The commits of a draft, which are in memory. Each read of the catalog stops at the draft's base, and goes on here.

use parking_lot::Mutex;
use ruleoff_schema::CommitId;

use super::{Area, Entry, Record};
use crate::commit::Commit;
use crate::files::Written;

pub(crate) struct Held {
    /// The last commit that it shares with the store.
    pub base: CommitId,
    /// Oldest first.
    pub records: Mutex<Vec<Record>>,
    pub files: Mutex<Vec<Written>>,
}

impl Held {
    pub fn new(base: CommitId) -> Held {
        Held { base, records: Mutex::default(), files: Mutex::default() }
    }

    pub fn head(&self) -> CommitId {
        CommitId(self.base.0 + self.records.lock().len() as i64)
    }

    pub fn hold(&self, mut record: Record, files: Vec<Written>) -> CommitId {
        let mut records = self.records.lock();
        let id = CommitId(self.base.0 + records.len() as i64 + 1);
        (record.commit.id, record.commit.committed_at) = (id, chrono::Utc::now());
        records.push(record);
        self.files.lock().extend(files);
        id
    }

    /// What `pick` makes of each record after one commit and through another.
    pub fn pick<T, I: IntoIterator<Item = T>>(
        &self,
        after: CommitId,
        through: CommitId,
        pick: impl Fn(&Record) -> I,
    ) -> Vec<T> {
        let records = self.records.lock();
        records.iter().filter(|record| after < record.commit.id && record.commit.id <= through).flat_map(pick).collect()
    }

    pub fn entries(&self, wanted: &Area, through: CommitId) -> Vec<Entry> {
        self.pick(self.base, through, |record| {
            let is_in = |area: &Area| {
                (area.shelf, &area.name) == (wanted.shelf, &wanted.name) && area.dates.overlaps(wanted.dates)
            };
            let entries = record.entries.iter().filter(|(area, _)| is_in(area));
            entries
                .map(|(area, packed)| Entry { dates: area.dates, commit: record.commit.id, packed: packed.clone() })
                .collect::<Vec<_>>()
        })
    }

    pub fn areas(&self, after: CommitId, through: CommitId) -> Vec<Area> {
        self.pick(after, through, |record| record.entries.iter().map(|(area, _)| area.clone()).collect::<Vec<_>>())
    }

    pub fn commits(&self, after: CommitId, through: CommitId) -> Vec<Commit> {
        self.pick(after, through, |record| [record.commit.clone()])
    }

    /// Whether something that was saved among the reviews is of the history that this draft has. Each such record starts
    /// with the commit that it reaches to.
    pub fn shares(&self, saved: &[u8]) -> bool {
        postcard::take_from_bytes::<CommitId>(saved).is_ok_and(|(through, _)| through <= self.base)
    }
}
