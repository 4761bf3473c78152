//! The errors of loads, what each left out, and whether that still matters.
//!
//! A load keeps its errors with its commit, each with its omissions: the rows and batches that did not get in. Later
//! commits name the omissions that they mend or waive, and an undo names the commit that no longer counts:
//!
//! ```text
//! commit 7   load    error 1 leaves out trade T2 of F1     7:1 is open
//! commit 8   load    mends 7:1                             mended
//! commit 9   undo    undoes 8                              open again
//! ```

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use ruleoff_column::{Column, NO_ROW};
use ruleoff_schema::{CommitId, Date, DateRange, Project, SECURITY_ID};
use serde::{Deserialize, Serialize};

use crate::catalog::Shelf;
use crate::{Result, Snapshot, Timeline, key_column};

/// The name of the entries that hold a [`RejectLog`]. Those with the errors themselves have none.
pub(crate) const LOG: &str = "log";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct KeptError {
    pub file: String,
    pub line: Option<u32>,
    pub column: Option<String>,
    pub value: Option<String>,
    pub message: String,
}

impl fmt::Display for KeptError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.file)?;
        self.line.iter().try_for_each(|line| write!(f, ", line {line}"))?;
        self.column.iter().try_for_each(|column| write!(f, ", column {column}"))?;
        f.write_str(": ")?;
        self.value.iter().try_for_each(|value| write!(f, "`{}` ", value.chars().take(80).collect::<String>()))?;
        f.write_str(&self.message)
    }
}

/// `7:2` is the second error of commit 7.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct RejectId {
    pub commit: CommitId,
    pub number: u32,
}

impl fmt::Display for RejectId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:{}", self.commit, self.number)
    }
}

/// A reject, and the place of one of its omissions.
pub type OmissionId = (RejectId, u32);

/// Something that a load left out. `None` is what cannot be told.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Omission {
    pub table: Option<String>,
    pub entity: Option<String>,
    /// For a reference row, its start.
    pub date: Option<Date>,
    pub source: Option<String>,
    pub extent: Extent,
    /// The values of the table's key, or none. A number or date is spelled as a plain decimal.
    pub key: Vec<Option<String>>,
    /// The kinds and identifiers that the row gave in place of a `security_id`.
    pub identifiers: Vec<(String, String)>,
    /// A reference row's stated end.
    pub end: Option<Date>,
    /// The other date on which the event is stored, and so stays.
    pub stored_on: Option<Date>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Extent {
    Row,
    /// All rows that agree with what can be told.
    #[default]
    Batch,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum RejectState {
    Open,
    Waived,
    Mended,
}

impl fmt::Display for RejectState {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            RejectState::Open => "open",
            RejectState::Waived => "waived",
            RejectState::Mended => "mended",
        })
    }
}

/// What one commit does to rejects.
#[derive(Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RejectLog {
    /// For each of the commit's errors.
    pub omissions: Vec<Vec<Omission>>,
    pub mended: Vec<OmissionId>,
    pub waived: Vec<OmissionId>,
    pub undoes: Option<CommitId>,
}

/// An error, and how it stands.
pub struct KeptReject {
    pub id: RejectId,
    pub error: KeptError,
    /// An error that was kept without any holds nothing up.
    pub omissions: Vec<(Omission, RejectState)>,
}

impl KeptReject {
    /// It is open while any of its omissions is.
    pub fn state(&self) -> Option<RejectState> {
        self.omissions.iter().map(|&(_, state)| state).min()
    }
}

pub struct OpenOmission {
    pub id: OmissionId,
    pub error: Arc<KeptError>,
    pub omission: Omission,
}

fn numbered<T>(commit: CommitId, items: Vec<T>) -> impl Iterator<Item = (RejectId, T)> {
    (1..).zip(items).map(move |(number, item)| (RejectId { commit, number }, item))
}

impl Snapshot {
    /// Oldest first.
    pub fn rejects(&self) -> Result<Vec<KeptReject>> {
        self.with_errors(self.omissions()?)
    }

    fn with_errors(&self, mut omissions: BTreeMap<RejectId, Vec<(Omission, RejectState)>>) -> Result<Vec<KeptReject>> {
        let mut rejects = Vec::new();
        for entry in self.entries(Shelf::Rejects, "", DateRange::ALL)? {
            let kept = |(id, error)| KeptReject { id, error, omissions: omissions.remove(&id).unwrap_or_default() };
            rejects.extend(numbered(entry.commit, postcard::from_bytes(&entry.packed)?).map(kept));
        }
        Ok(rejects)
    }

    fn reject_logs(&self) -> Result<Vec<(CommitId, RejectLog)>> {
        let entries = self.entries(Shelf::Rejects, LOG, DateRange::ALL)?;
        entries.into_iter().map(|entry| Ok((entry.commit, postcard::from_bytes(&entry.packed)?))).collect()
    }

    fn omissions(&self) -> Result<BTreeMap<RejectId, Vec<(Omission, RejectState)>>> {
        let (mut undone, mut settled, mut omissions) = (BTreeSet::new(), BTreeMap::new(), BTreeMap::new());
        // From the latest back, since an undo may itself have been undone.
        for (commit, log) in self.reject_logs()?.into_iter().rev() {
            let counts = !undone.contains(&commit);
            if counts {
                undone.extend(log.undoes);
                settled.extend(log.mended.into_iter().map(|id| (id, RejectState::Mended)));
                settled.extend(log.waived.into_iter().map(|id| (id, RejectState::Waived)));
            }
            let unsettled = if counts { RejectState::Open } else { RejectState::Mended };
            for (id, of_error) in numbered(commit, log.omissions) {
                let state = |(nth, omission)| (omission, settled.remove(&(id, nth)).unwrap_or(unsettled));
                omissions.insert(id, (0..).zip(of_error).map(state).collect());
            }
        }
        Ok(omissions)
    }

    /// Oldest first.
    pub fn open_omissions(&self) -> Result<Vec<OpenOmission>> {
        let mut omissions = self.omissions()?;
        omissions.retain(|_, of_error| of_error.iter().any(|&(_, state)| state == RejectState::Open));
        if omissions.is_empty() {
            return Ok(Vec::new());
        }
        let open = |KeptReject { id, error, omissions }| {
            let (error, open) = (Arc::new(error), (0..).zip(omissions).filter(|(_, of)| of.1 == RejectState::Open));
            open.map(move |(nth, (omission, _))| OpenOmission { id: (id, nth), error: error.clone(), omission })
        };
        Ok(self.with_errors(omissions)?.into_iter().flat_map(open).collect())
    }

    /// Each commit that waived some, with what was left out and whether it is still done without.
    pub fn reject_waivers(&self) -> Result<Vec<(CommitId, RejectId, Omission, bool)>> {
        let (omissions, mut waivers) = (self.omissions()?, Vec::new());
        for (commit, log) in self.reject_logs()? {
            let waived =
                log.waived.into_iter().filter_map(|(id, nth)| Some((id, omissions.get(&id)?.get(nth as usize)?)));
            waivers.extend(
                waived.map(|(id, (omission, state))| (commit, id, omission.clone(), *state == RejectState::Waived)),
            );
        }
        Ok(waivers)
    }

    /// Whether this very commit is a load or an undo that opened or mended a reject.
    pub fn moved_rejects(&self) -> Result<bool> {
        Ok(self.reject_logs()?.last().is_some_and(|(commit, log)| *commit == self.commit() && log.waived.is_empty()))
    }

    /// Fills in the `security_id` of keys that lack it, where their identifiers name one by now.
    pub fn name_securities(&self, project: &Project, open: &mut [OpenOmission]) -> Result<()> {
        if open.iter().all(|open| open.omission.identifiers.is_empty()) {
            return Ok(());
        }
        let identifiers = self.identifiers(project)?;
        for OpenOmission { omission, .. } in open {
            let table = omission.table.as_ref().and_then(|name| project.tables.get(name));
            let place = table.and_then(|table| table.key.iter().position(|name| name == SECURITY_ID));
            if let Some(part @ None) = place.and_then(|place| omission.key.get_mut(place)) {
                let security = |(kind, id): &(String, String)| identifiers.security(kind, id, omission.date);
                *part = omission.identifiers.iter().find_map(security);
            }
        }
        Ok(())
    }

    pub fn identifiers(&self, project: &Project) -> Result<Identifiers> {
        let (table, rule) = (&project.tables["identifiers"], project.source_rule("identifiers", None));
        Timeline::whole(self, table, rule, DateRange::ALL).map(Identifiers)
    }
}

/// What identifiers name, for rows that never got as far as being resolved.
pub struct Identifiers(Timeline);

impl Identifiers {
    /// Without a date, what it names in the end.
    pub fn security(&self, kind: &str, id: &str, date: Option<Date>) -> Option<String> {
        let key = key_column(&[kind, id].map(|part| Column::of_text(part, 1)));
        let span = self.0.key(key.text(0)?).map(|key| self.0.find(key, date.unwrap_or(Date::FOREVER)));
        let named =
            span.filter(|&span| span != NO_ROW).and_then(|span| self.0.rows().get(SECURITY_ID)?.text(span as usize));
        named.or((kind == "INTERNAL").then_some(id)).map(String::from)
    }
}
