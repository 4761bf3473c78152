//! Saved results of looking for stale cells, so that the next look starts where the last one ended.
//!
//! They are no part of history. Deleting them all would cost time and change no answer.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use ruleoff_schema::ProjectFiles;
use ruleoff_schema::{CommitId, Date, DateRange, Fingerprint};
use serde::{Deserialize, Serialize};

use crate::catalog::Entry;
use crate::catalog::Shelf;
use crate::{Result, Snapshot, Store};

/// As of `through`, and under `definition`, all cells of one model and date were fresh but for `except`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Review {
    pub through: CommitId,
    pub definition: Fingerprint,
    /// Sorted.
    pub except: Vec<Arc<str>>,
}

/// As of `through`, and under `definition`: all dates that have cells, or should have.
#[derive(Serialize, Deserialize)]
pub struct Ledger {
    pub through: CommitId,
    pub definition: Fingerprint,
    /// Those on which nothing needs attention, with each model's counts.
    pub settled: BTreeMap<Date, Vec<Tally>>,
    pub others: BTreeSet<Date>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Tally {
    pub cells: usize,
    pub closed: usize,
    pub rows: usize,
}

/// It is kept among the reviews, under a name that no model has.
const LEDGER: &str = "";

/// What a commit can do that bears on cells.
pub enum Writing {
    Batches(String),
    Segments(String),
    Cells,
    Closing,
    Anything,
}

impl Snapshot {
    /// The entries of a table or model that came after a commit, oldest first.
    pub(crate) fn entries_since(&self, shelf: Shelf, name: &str, after: CommitId) -> Result<Vec<Entry>> {
        let Some(dates) = self.dates_written_since(shelf, name, after)? else { return Ok(Vec::new()) };
        let mut entries = self.entries(shelf, name, dates)?;
        entries.retain(|entry| entry.commit > after);
        Ok(entries)
    }

    pub(crate) fn dates_written_since(&self, shelf: Shelf, name: &str, after: CommitId) -> Result<Option<DateRange>> {
        if after == CommitId::NONE || after >= self.commit() {
            return Ok((after < self.commit()).then_some(DateRange::ALL));
        }
        let areas = self.store().ask(self.store().0.catalog.written_between(after, self.commit()))?;
        Ok(areas.into_iter().find(|area| area.shelf == shelf && area.name == name).map(|area| area.dates))
    }

    pub fn ledger(&self) -> Result<Option<Ledger>> {
        let ledger: Option<Ledger> = self.store().saved(LEDGER)?;
        Ok(ledger.filter(|ledger| ledger.through <= self.commit()))
    }

    /// Each with a range that takes in all its dates or, for reference rows, their starts.
    pub fn written_since(&self, commit: CommitId) -> Result<Vec<(Writing, DateRange)>> {
        let areas = self.store().ask(self.store().0.catalog.written_between(commit, self.commit()))?;
        let writings = areas.into_iter().filter_map(|area| match area.shelf {
            Shelf::Batches => Some((Writing::Batches(area.name), area.dates)),
            Shelf::Segments => Some((Writing::Segments(area.name), area.dates)),
            Shelf::Cells => Some((Writing::Cells, area.dates)),
            Shelf::Closings => Some((Writing::Closing, area.dates)),
            Shelf::Shapes | Shelf::Columns | Shelf::Rejects | Shelf::Names | Shelf::StandIns => None,
            Shelf::Sendings | Shelf::Causes | Shelf::Drops | Shelf::Proposals | Shelf::Scopes => None,
            Shelf::Renames | Shelf::Purges => Some((Writing::Anything, area.dates)),
        });
        Ok(writings.collect())
    }

    /// By model, a range that takes in the dates of all cells that were stored or removed after a commit.
    pub fn cells_written_since(&self, commit: CommitId) -> Result<Vec<(String, DateRange)>> {
        let areas = self.store().ask(self.store().0.catalog.written_between(commit, self.commit()))?;
        Ok(areas.into_iter().filter(|area| area.shelf == Shelf::Cells).map(|area| (area.name, area.dates)).collect())
    }

    pub fn reviews(&self, model: &str, dates: DateRange) -> Result<BTreeMap<Date, Review>> {
        let mut reviews = BTreeMap::new();
        for (date, packed) in self.store().ask(self.store().0.catalog.reviews(model, dates))? {
            let review: Review = postcard::from_bytes(&packed)?;
            reviews.extend((review.through <= self.commit()).then_some((date, review)));
        }
        Ok(reviews)
    }
}

/// The project's files that an author last looked under. They are saved only where they are not those of the commit.
#[derive(Serialize, Deserialize)]
struct Look {
    at: CommitId,
    files: ProjectFiles,
}

fn look_of(author: &str) -> String {
    format!("files seen by {author}")
}

impl Snapshot {
    /// Those under which `author` last looked at this commit.
    pub fn files_seen_by(&self, author: &str) -> Result<ProjectFiles> {
        let look = self.store().saved::<Look>(&look_of(author))?.filter(|look| look.at == self.commit());
        look.map_or_else(|| self.project_files(), |look| Ok(look.files))
    }

    /// An edit makes no commit, so a commit alone does not say what was looked at.
    pub fn note_look(&self, author: &str, files: &ProjectFiles) -> Result<()> {
        if self.files_seen_by(author)? == *files {
            return Ok(());
        }
        self.store()
            .save(vec![(look_of(author), postcard::to_stdvec(&Look { at: self.commit(), files: files.clone() })?)])
    }
}

/// A name that no model has, and what is saved under it.
pub(crate) type Saving = (String, Vec<u8>);

impl Store {
    pub(crate) fn saved<T: serde::de::DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let saved = self.ask(self.0.catalog.reviews(name, DateRange::ALL))?.pop();
        Ok(saved.map(|(_, packed)| postcard::from_bytes(&packed)).transpose()?)
    }

    pub(crate) fn save(&self, savings: Vec<Saving>) -> Result<()> {
        let rows: Vec<_> = savings.iter().map(|(name, packed)| (name.as_str(), Date::ALWAYS, packed.clone())).collect();
        if rows.is_empty() { Ok(()) } else { self.ask(self.0.catalog.save_reviews(&rows)) }
    }

    pub fn save_reviews(&self, reviews: &[(String, Date, Review)], ledger: Option<&Ledger>) -> Result<()> {
        let packed =
            reviews.iter().map(|(model, date, review)| Ok((model.as_str(), *date, postcard::to_stdvec(review)?)));
        let ledger = ledger.map(|ledger| Ok((LEDGER, Date::ALWAYS, postcard::to_stdvec(ledger)?)));
        let summaries = if ledger.is_some() {
            [self.unsaved_summaries()?, self.unsaved_segment_lists()?].concat()
        } else {
            Vec::new()
        };
        let summaries = summaries.iter().map(|(name, packed)| Ok((name.as_str(), Date::ALWAYS, packed.clone())));
        match packed.chain(ledger).chain(summaries).collect::<Result<Vec<_>>>()? {
            none if none.is_empty() => Ok(()),
            packed => self.ask(self.0.catalog.save_reviews(&packed)),
        }
    }
}
