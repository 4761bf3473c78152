//! The log of commits, with what each load was about and what became of it.

use std::collections::{BTreeMap, BTreeSet};

use ruleoff_schema::{CommitId, Date, DateRange, Right};
use ruleoff_store::{Action, Cause, Commit, Extent, KeptReject, Receipt, RejectState, Snapshot};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::error::{Error, Kind, Result};
use crate::handle::Ruleoff;

const MOST_REJECTS: usize = 1000;
const MOST_OMISSIONS: usize = 20;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum LogKind {
    /// With undos and merges of securities.
    #[default]
    Loads,
    Rejects,
    OpenRejects,
    All,
}

#[derive(Clone, Debug, Default)]
pub struct LogSearch {
    pub kind: LogKind,
    /// An exact id.
    pub entity: Option<String>,
    /// A day from a load's first date to its last.
    pub date: Option<Date>,
    /// Part of a file's name, or of the author, command or message, in any case.
    pub text: Option<String>,
    /// Only commits before this one.
    pub before: Option<CommitId>,
    pub limit: usize,
}

#[derive(Serialize, ToSchema)]
pub struct LogPage {
    /// Newest first.
    pub commits: Vec<Logged>,
    pub has_older: bool,
    /// Loads by a version that kept no files, entities and dates, so that a search by those cannot find them.
    pub unsearched: usize,
}

#[derive(Serialize, ToSchema)]
pub struct Logged {
    pub commit_id: CommitId,
    /// In RFC 3339.
    pub committed_at: String,
    pub author: String,
    pub command: String,
    pub message: String,
    /// On a page of the log, only the first few files and entities are named.
    pub files: Vec<String>,
    pub file_count: usize,
    pub entities: Vec<String>,
    pub entity_count: usize,
    pub dates: Option<DateRange>,
    pub undone_by: Option<CommitId>,
    /// Whether it is of a kind that `undo` takes, and still in force.
    pub is_undoable: bool,
    pub rejects: RejectCounts,
}

#[derive(Clone, Copy, Default, Serialize, ToSchema)]
pub struct RejectCounts {
    pub open: usize,
    pub waived: usize,
    pub mended: usize,
}

#[derive(Serialize, ToSchema)]
pub struct LoggedInFull {
    #[serde(flatten)]
    pub commit: Logged,
    /// The first 1,000, with the open ones first.
    pub errors: Vec<LoggedReject>,
}

#[derive(Serialize, ToSchema)]
pub struct LoggedReject {
    pub reject_id: String,
    pub file: String,
    pub line: Option<u32>,
    pub column: Option<String>,
    pub value: Option<String>,
    pub message: String,
    /// `open`, `waived` or `mended`.
    pub state: Option<String>,
    /// How many it kept out, where that is known.
    pub rows: Option<usize>,
    /// The first 20 rows or batches that it kept out.
    pub left_out: Vec<LeftOut>,
    pub left_out_count: usize,
}

/// Null is what cannot be told.
#[derive(Serialize, ToSchema)]
pub struct LeftOut {
    pub is_batch: bool,
    pub table: Option<String>,
    pub entity: Option<String>,
    pub date: Option<Date>,
    pub source: Option<String>,
}

struct Log {
    causes: BTreeMap<CommitId, Cause>,
    undone: BTreeMap<CommitId, CommitId>,
    briefs: BTreeMap<CommitId, Receipt>,
    rejects: Vec<KeptReject>,
    counts: BTreeMap<CommitId, RejectCounts>,
}

impl Log {
    fn read(head: &Snapshot) -> Result<Log> {
        let (causes, rejects, mut counts) = (head.causes()?, head.rejects()?, BTreeMap::<_, RejectCounts>::new());
        for reject in &rejects {
            let of_commit = counts.entry(reject.id.commit).or_default();
            match reject.state() {
                Some(RejectState::Open) => of_commit.open += 1,
                Some(RejectState::Waived) => of_commit.waived += 1,
                Some(RejectState::Mended) | None => of_commit.mended += 1,
            }
        }
        Ok(Log { undone: Cause::undone(&causes, None), briefs: head.brief_receipts()?, causes, rejects, counts })
    }

    fn is_of_kind(&self, commit: &Commit, kind: LogKind) -> bool {
        match kind {
            LogKind::Loads => commit.is_load_or_undo(),
            LogKind::Rejects => self.counts.contains_key(&commit.id),
            LogKind::OpenRejects => self.counts.get(&commit.id).is_some_and(|counts| counts.open > 0),
            LogKind::All => true,
        }
    }

    fn told(&self, commit: Commit, receipt: Receipt) -> Logged {
        let is_rework = self.causes.get(&commit.id).is_some_and(|cause| matches!(cause.action, Action::Rework));
        let undone_by = self.undone.get(&commit.id).copied();
        Logged {
            is_undoable: commit.is_load_or_undo() && !is_rework && undone_by.is_none(),
            rejects: self.counts.get(&commit.id).copied().unwrap_or_default(),
            commit_id: commit.id,
            committed_at: commit.committed_at.to_rfc3339(),
            author: commit.author,
            command: commit.command,
            message: commit.message,
            files: receipt.files,
            file_count: receipt.file_count,
            entities: receipt.entities,
            entity_count: receipt.entity_count,
            dates: receipt.dates.filter(|dates| dates.last > Date::ALWAYS),
            undone_by,
        }
    }
}

fn told_reject(reject: &KeptReject, receipt: &Receipt) -> LoggedReject {
    let (error, place) = (reject.error.clone(), (reject.id.number as usize).saturating_sub(1));
    let left_out = reject.omissions.iter().take(MOST_OMISSIONS).map(|(omission, _)| LeftOut {
        is_batch: omission.extent == Extent::Batch,
        table: omission.table.clone(),
        entity: omission.entity.clone(),
        date: omission.date.filter(|&date| date > Date::ALWAYS),
        source: omission.source.clone(),
    });
    LoggedReject {
        reject_id: reject.id.to_string(),
        file: error.file,
        line: error.line,
        column: error.column,
        value: error.value,
        message: error.message,
        state: reject.state().map(|state| state.to_string()),
        rows: receipt.rows_left_out.get(place).copied().filter(|&rows| rows > 0),
        left_out: left_out.collect(),
        left_out_count: reject.omissions.len(),
    }
}

impl Ruleoff {
    /// The log tells of all entities. It is for whoever may read `system.commits` whole, or may undo a load.
    fn head_of_log(&self) -> Result<Snapshot> {
        self.may(Right::Undo).or_else(|_| self.may(Right::Sql))?;
        if self.is_limited() {
            return Err(Error::new(Kind::Forbidden, "a role that is limited to some entities may not see the log"));
        }
        Ok(self.reader()?.head()?)
    }

    pub fn search_log(&self, search: &LogSearch) -> Result<LogPage> {
        let head = self.head_of_log()?;
        let (log, text) = (Log::read(&head)?, search.text.as_deref().map(str::to_lowercase));
        let has_text = |words: &String| text.as_ref().is_none_or(|text| words.to_lowercase().contains(text));
        let (mut of_entity, mut of_file) = (BTreeSet::new(), BTreeSet::new());
        if search.entity.is_some() || text.is_some() {
            for receipt in head.receipts(search.date.map_or(DateRange::ALL, DateRange::day))? {
                let (commit, Receipt { entities, files, .. }) = receipt?;
                of_entity.extend(search.entity.as_ref().filter(|entity| entities.contains(entity)).map(|_| commit));
                of_file.extend(files.iter().any(has_text).then_some(commit));
            }
        }
        let mut commits = head.commits(CommitId::NONE)?;
        commits.retain(|commit| log.is_of_kind(commit, search.kind));
        let is_narrowed = search.entity.is_some() || search.date.is_some() || text.is_some();
        let lacks_receipt = |commit: &&Commit| commit.is_load_or_undo() && !log.briefs.contains_key(&commit.id);
        let unsearched = if is_narrowed { commits.iter().filter(lacks_receipt).count() } else { 0 };
        let is_wanted = |commit: &Commit| {
            let dates = log.briefs.get(&commit.id).and_then(|brief| brief.dates);
            search.before.is_none_or(|before| commit.id < before)
                && search.date.is_none_or(|date| dates.is_some_and(|dates| dates.contains(date)))
                && (search.entity.is_none() || of_entity.contains(&commit.id))
                && (of_file.contains(&commit.id)
                    || [&commit.author, &commit.command, &commit.message].into_iter().any(has_text))
        };
        let mut found = commits.into_iter().rev().filter(is_wanted);
        let tell = |commit: Commit| {
            let brief = log.briefs.get(&commit.id).cloned().unwrap_or_default();
            log.told(commit, brief)
        };
        let commits = found.by_ref().take(search.limit).map(tell).collect();
        Ok(LogPage { commits, has_older: found.next().is_some(), unsearched })
    }

    /// One commit, with all its files and entities, and its rejects as they stand today.
    pub fn logged(&self, id: CommitId) -> Result<LoggedInFull> {
        let head = self.head_of_log()?;
        let (log, then) = (Log::read(&head)?, head.earlier(id));
        let commit = then.last_commit()?.filter(|commit| commit.id == id);
        let commit =
            commit.ok_or_else(|| Error::wrong(format!("there is no commit {id}")).hint("the log lists them"))?;
        let whole = match log.briefs.get(&id) {
            Some(brief) => then.receipts(brief.dates.unwrap_or(DateRange::ALL))?.next().transpose()?,
            None => None,
        };
        let receipt = whole.map(|(_, receipt)| receipt).unwrap_or_default();
        let mut rejects: Vec<&KeptReject> = log.rejects.iter().filter(|reject| reject.id.commit == id).collect();
        rejects.sort_by_key(|reject| reject.state() != Some(RejectState::Open));
        let errors = rejects.into_iter().take(MOST_REJECTS).map(|reject| told_reject(reject, &receipt)).collect();
        Ok(LoggedInFull { commit: log.told(commit, receipt), errors })
    }
}
