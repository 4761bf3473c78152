//! What each load was about: its files, entities and dates. The log is searched by these, and nothing is computed from them.
//!
//! A load may have thousands of files and entities. So it leaves a brief receipt, which a page of the log reads, and a
//! whole one under its dates, which only a search reads.

use std::collections::{BTreeMap, BTreeSet};

use ruleoff_schema::{CommitId, DateRange};
use serde::{Deserialize, Serialize};

use crate::catalog::{Area, Shelf};
use crate::commit::area;
use crate::{BatchKey, Changes, Result, Snapshot};

const BRIEF: &str = "brief receipt";
const WHOLE: &str = "receipt";
const NAMES_IN_BRIEF: usize = 3;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Receipt {
    pub files: Vec<String>,
    pub file_count: usize,
    /// Whose batches were sent, changed or rejected.
    pub entities: Vec<String>,
    pub entity_count: usize,
    /// Of those batches, and of the starts of the reference rows that changed.
    pub dates: Option<DateRange>,
    /// By each of the commit's errors. A brief receipt has none.
    pub rows_left_out: Vec<usize>,
}

impl Changes {
    /// The batches that it stores or removes in a table. One of an account is told by the sum that its fund gets.
    pub fn changed_batches(&self, table: &str) -> impl Iterator<Item = &BatchKey> + use<'_> {
        let batches = self.batches.get(table).into_iter().flatten();
        batches
            .filter(|(_, batch)| batch.as_ref().is_none_or(|batch| batch.marks.accounts.fund.is_none()))
            .map(|(key, _)| key)
    }

    fn receipt(&self) -> Receipt {
        let (sendings, omissions) = (self.sendings.values().flatten(), self.reject_log.omissions.iter().flatten());
        let changed = self.batches.keys().flat_map(|table| self.changed_batches(table));
        let keys: Vec<&BatchKey> = changed.chain(sendings.flat_map(|sending| &sending.batches)).collect();
        let rejected = omissions.clone().filter_map(|omission| omission.entity.as_deref());
        let entities: BTreeSet<&str> = keys.iter().map(|key| &*key.entity).chain(rejected).collect();
        let days = keys.iter().map(|key| key.date).chain(omissions.filter_map(|omission| omission.date));
        let starts = self.segments.values().flatten().map(|segment| segment.starts);
        let dates = days.map(DateRange::day).chain(starts);
        Receipt {
            files: self.files_loaded.clone(),
            file_count: self.files_loaded.len(),
            entity_count: entities.len(),
            entities: entities.into_iter().map(String::from).collect(),
            dates: dates.reduce(DateRange::hull),
            rows_left_out: self.rows_left_out.clone(),
        }
    }

    pub(crate) fn receipts(&self) -> Result<Vec<(Area, Vec<u8>)>> {
        if self.cause.is_none() {
            return Ok(Vec::new());
        }
        let mut receipt = self.receipt();
        let whole = postcard::to_stdvec(&receipt)?;
        receipt.files.truncate(NAMES_IN_BRIEF);
        receipt.entities.truncate(NAMES_IN_BRIEF);
        receipt.rows_left_out.clear();
        Ok(vec![
            (area(Shelf::Causes, WHOLE, receipt.dates.unwrap_or(DateRange::ALL)), whole),
            (area(Shelf::Causes, BRIEF, DateRange::ALL), postcard::to_stdvec(&receipt)?),
        ])
    }
}

impl Snapshot {
    /// With only their first few files and entities. Loads by versions that kept no receipts have none.
    pub fn brief_receipts(&self) -> Result<BTreeMap<CommitId, Receipt>> {
        let entries = self.entries(Shelf::Causes, BRIEF, DateRange::ALL)?;
        entries.into_iter().map(|entry| Ok((entry.commit, postcard::from_bytes(&entry.packed)?))).collect()
    }

    /// Those that reach into some dates or have none, newest first. Each is unpacked when it is taken.
    pub fn receipts(&self, dates: DateRange) -> Result<impl Iterator<Item = Result<(CommitId, Receipt)>> + use<>> {
        let mut entries = self.entries(Shelf::Causes, WHOLE, dates)?;
        entries.sort_by_key(|entry| std::cmp::Reverse(entry.commit));
        Ok(entries.into_iter().map(|entry| Ok((entry.commit, postcard::from_bytes(&entry.packed)?))))
    }
}
