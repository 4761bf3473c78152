//! Batches: the rows that one source sent for one entity and date. Snapshot and event tables are made of them.

use std::sync::Arc;

use ruleoff_schema::{CommitId, Date};
use serde::{Deserialize, Serialize};

use crate::packing::{Numbering, numbered};
use crate::{DataFile, Result, RowRange};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct BatchKey {
    pub date: Date,
    pub entity: Arc<str>,
    pub source: Arc<str>,
}

impl std::fmt::Display for BatchKey {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{} on {} from {}", self.entity, self.date, self.source)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Batch {
    /// The commit that stored it. A batch that is yet to be committed has [`CommitId::PENDING`].
    pub commit: CommitId,
    /// In key order. An empty batch has none, and still counts as delivered. One that is too large to hold in memory has
    /// several parts, each in key order on its own.
    pub rows: Vec<RowRange>,
    pub marks: Marks,
}

/// What is known of a batch beside its rows.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Marks {
    pub arrival: Arrival,
    /// Whether it may have rows that came with an identifier in place of a `security_id`.
    pub by_identifier: bool,
    /// Rows that it was sent with and does not have. No cell may be built from it until they come.
    pub gaps: Vec<Gap>,
    /// It is packed apart, after all batches of its date, since most have none.
    #[serde(skip)]
    pub accounts: AccountMarks,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Arrival {
    #[default]
    Whole,
    RowByRow,
    /// No one sent it: it is made of another table's rows.
    RolledUp,
    /// No one sent it: it is the sum of the batches of its entity's accounts.
    OfAccounts,
}

impl Arrival {
    pub fn is_sent(self) -> bool {
        matches!(self, Arrival::Whole | Arrival::RowByRow)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct AccountMarks {
    /// Of an account's batch: the entity that it counts for. Only [`Snapshot::with_accounts`](crate::Snapshot::with_accounts) shows it.
    pub fund: Option<Arc<str>>,
    /// Of the sum: the open accounts that have not sent theirs.
    pub awaited: Vec<Arc<str>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Gap {
    /// The row's key, and the identifiers that it came with. An upsert that has either fills the gap.
    pub names: Vec<String>,
    pub error: String,
}

impl Batch {
    pub fn row_count(&self) -> usize {
        self.rows.iter().map(|rows| rows.len as usize).sum()
    }
}

#[derive(Serialize, Deserialize)]
struct Packed {
    files: Vec<Arc<DataFile>>,
    sources: Vec<Arc<str>>,
    /// Entity, source and content.
    batches: Vec<(Arc<str>, u32, Option<Content>)>,
}

#[derive(Serialize, Deserialize)]
struct Content {
    /// File, start and length.
    rows: Vec<(u32, u32, u32)>,
    marks: Marks,
}

/// Packs the changed batches of one date. `None` removes a batch.
pub(crate) fn pack<'a>(batches: impl IntoIterator<Item = (&'a BatchKey, &'a Option<Batch>)>) -> Result<Vec<u8>> {
    let (mut files, mut sources) = (Numbering::new(), Numbering::new());
    let packed = batches.into_iter().map(|(key, batch)| {
        let content = batch.as_ref().map(|batch| Content {
            rows: batch.rows.iter().map(|rows| (files.number(&rows.file), rows.start, rows.len)).collect(),
            marks: batch.marks.clone(),
        });
        (key.entity.clone(), sources.number(&key.source), content)
    });
    let batches: Vec<_> = packed.collect();
    let marked = batches
        .iter()
        .enumerate()
        .filter_map(|(place, (.., content))| Some((place, content.as_ref()?.marks.accounts.clone())));
    let marked: Vec<(usize, AccountMarks)> = marked.filter(|(_, marks)| *marks != AccountMarks::default()).collect();
    let packed = postcard::to_stdvec(&Packed { files: files.items, sources: sources.items, batches })?;
    Ok(if marked.is_empty() { packed } else { postcard::to_extend(&marked, packed)? })
}

pub(crate) fn unpack(packed: &[u8], date: Date, commit: CommitId) -> Result<Vec<(BatchKey, Option<Batch>)>> {
    let (Packed { files, sources, mut batches }, rest) = postcard::take_from_bytes(packed)?;
    let marked: Vec<(usize, AccountMarks)> = if rest.is_empty() { Vec::new() } else { postcard::from_bytes(rest)? };
    for (place, marks) in marked {
        if let Some((.., Some(content))) = batches.get_mut(place) {
            content.marks.accounts = marks;
        }
    }
    let batch = |Content { rows, marks }| -> Result<Batch> {
        let range = |(file, start, len)| numbered(&files, file).map(|file| RowRange { file, start, len });
        Ok(Batch { commit, rows: rows.into_iter().map(range).collect::<Result<_>>()?, marks })
    };
    let unpacked = batches.into_iter().map(|(entity, source, content)| {
        Ok((BatchKey { date, entity, source: numbered(&sources, source)? }, content.map(batch).transpose()?))
    });
    unpacked.collect()
}
