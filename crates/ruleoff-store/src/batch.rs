//! Batches: the rows that one source sent for one entity and date. Snapshot and event tables are made of them.

use std::sync::Arc;

use ruleoff_schema::{CommitId, Date};
use serde::{Deserialize, Serialize};

use crate::packing::{Numbering, numbered};
use crate::{DataFile, Result, RowRange};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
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
    /// In key order. An empty batch has none, and still counts as delivered.
    pub rows: Option<RowRange>,
    /// Whether it was sent as a whole, rather than changed row by row.
    pub sent_whole: bool,
}

impl Batch {
    pub fn row_count(&self) -> usize {
        self.rows.as_ref().map_or(0, |rows| rows.len as usize)
    }
}

#[derive(Serialize, Deserialize)]
struct Packed {
    files: Vec<Arc<DataFile>>,
    sources: Vec<Arc<str>>,
    /// Entity, source and content.
    batches: Vec<(Arc<str>, u32, Content)>,
}

#[derive(Serialize, Deserialize)]
enum Content {
    Removed,
    Empty,
    Rows { file: u32, start: u32, len: u32, sent_whole: bool },
}

/// Packs the changed batches of one date. `None` removes a batch.
pub(crate) fn pack<'a>(batches: impl IntoIterator<Item = (&'a BatchKey, &'a Option<Batch>)>) -> Result<Vec<u8>> {
    let (mut files, mut sources) = (Numbering::new(), Numbering::new());
    let packed = batches.into_iter().map(|(key, batch)| {
        let content = match batch {
            None => Content::Removed,
            Some(Batch { rows: None, .. }) => Content::Empty,
            &Some(Batch { rows: Some(ref rows), sent_whole, .. }) => {
                Content::Rows { file: files.number(&rows.file), start: rows.start, len: rows.len, sent_whole }
            }
        };
        (key.entity.clone(), sources.number(&key.source), content)
    });
    let batches = packed.collect();
    Ok(postcard::to_stdvec(&Packed { files: files.items, sources: sources.items, batches })?)
}

pub(crate) fn unpack(packed: &[u8], date: Date, commit: CommitId) -> Result<Vec<(BatchKey, Option<Batch>)>> {
    let Packed { files, sources, batches } = postcard::from_bytes(packed)?;
    let unpacked = batches.into_iter().map(|(entity, source, content)| {
        let batch = match content {
            Content::Removed => None,
            Content::Empty => Some(Batch { commit, rows: None, sent_whole: true }),
            Content::Rows { file, start, len, sent_whole } => {
                Some(Batch { commit, rows: Some(RowRange { file: numbered(&files, file)?, start, len }), sent_whole })
            }
        };
        Ok((BatchKey { date, entity, source: numbered(&sources, source)? }, batch))
    });
    unpacked.collect()
}
