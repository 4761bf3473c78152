//! Saved results of looking for stale cells, so that the next look starts where the last one ended.
//!
//! They are no part of history. Deleting them all would cost time and change no answer.

use std::collections::BTreeMap;
use std::sync::Arc;

use ruleoff_schema::{CommitId, Date, DateRange, Fingerprint};
use serde::{Deserialize, Serialize};

use crate::{Result, Snapshot, Store};

/// As of `through`, and under `definition`, all cells of one model and date were fresh but for `except`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Review {
    pub through: CommitId,
    pub definition: Fingerprint,
    /// Sorted.
    pub except: Vec<Arc<str>>,
}

impl Snapshot {
    pub fn reviews(&self, model: &str, dates: DateRange) -> Result<BTreeMap<Date, Review>> {
        let mut reviews = BTreeMap::new();
        for (date, packed) in self.store().wait(self.store().0.catalog.reviews(model, dates))? {
            let review: Review = postcard::from_bytes(&packed)?;
            reviews.extend((review.through <= self.commit()).then_some((date, review)));
        }
        Ok(reviews)
    }
}

impl Store {
    pub fn save_reviews(&self, reviews: &[(String, Date, Review)]) -> Result<()> {
        let packed =
            reviews.iter().map(|(model, date, review)| Ok((model.as_str(), *date, postcard::to_stdvec(review)?)));
        match packed.collect::<Result<Vec<_>>>()? {
            none if none.is_empty() => Ok(()),
            packed => self.wait(self.0.catalog.save_reviews(&packed)),
        }
    }
}
