//! What an auditor asks: who closed what, which reported numbers changed and why, and what was accepted.
//!
//! Nothing is kept for this. Every version of every cell is in the store, so the answers are worked out from those.

mod between;
mod breaks;
mod closings;
mod history;
mod restatements;
mod signatures;
mod waivers;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use ruleoff_schema::{CommitId, Date, DateRange};
use ruleoff_store::{Cell, Snapshot};

pub use breaks::Break;
pub use closings::ClosingOf;
pub use history::{History, Version};
pub use restatements::Restated;
pub use signatures::Signature;
pub use waivers::Accepted;

use crate::cache::Memo;
use crate::error::Result;
use crate::frame::Entity;
use crate::model::Mart;
use crate::selection::Selection;
use crate::visibility::Visibility;

/// The record as of one commit, as one role sees it.
pub struct Audit {
    mart: Arc<Mart>,
    head: Snapshot,
    visibility: Visibility,
    signatures: Memo<CommitId, Signature>,
    scopes: Memo<(), Vec<(CommitId, ruleoff_store::Scope)>>,
}

/// By the name that a model's cells are kept under, some of its dates.
#[derive(Default)]
struct Places(BTreeMap<String, BTreeSet<(Date, Date)>>);

/// The records that one cell has had, oldest first.
struct Versions<'a> {
    /// Its name today or, if it is gone, the one that its cells were kept under.
    model: &'a str,
    stored_as: &'a str,
    entity: &'a Entity,
    date: Date,
    records: &'a [Cell],
}

impl Places {
    fn add(&mut self, written: impl IntoIterator<Item = (String, DateRange)>) {
        for (model, dates) in written {
            self.0.entry(model).or_default().insert((dates.first, dates.last));
        }
    }
}

impl Versions<'_> {
    fn as_of(&self, commit: CommitId) -> Option<&Cell> {
        self.records.iter().rfind(|record| record.commit <= commit)
    }
}

impl Audit {
    pub fn new(mart: Arc<Mart>, head: Snapshot, visibility: Visibility) -> Audit {
        Audit { mart, head, visibility, signatures: Memo::default(), scopes: Memo::default() }
    }

    /// Where one command has written cells, and its commits.
    fn places_of(&self, command: &str) -> Result<(Places, BTreeSet<CommitId>)> {
        let (mut places, commits) = (Places::default(), self.head.commits_of(command)?);
        for commit in &commits {
            places.add(self.head.earlier(commit.id).cells_written_since(CommitId(commit.id.0 - 1))?);
        }
        Ok((places, commits.into_iter().map(|commit| commit.id).collect()))
    }

    /// Hands `visit` the selected and visible cells of each model and date among `places`.
    fn each_day(
        &self,
        places: &Places,
        selection: &Selection,
        mut visit: impl FnMut(&[Versions]) -> Result<()>,
    ) -> Result<()> {
        let purged = self.head.purge()?.before.unwrap_or(Date::ALWAYS);
        let mut places: Vec<_> =
            places.0.iter().map(|(stored_as, ranges)| (self.mart.keeper_of(stored_as), stored_as, ranges)).collect();
        places.sort_by_key(|&(keeper, ..)| (keeper.is_none(), keeper));
        for (keeper, stored_as, ranges) in places {
            let keeper = keeper.map(|model| &self.mart.models[model]);
            let model = keeper.map_or(stored_as, |model| &model.name);
            if !selection.models.is_empty() && !selection.models.contains(model) {
                continue;
            }
            let is_shown = |entity: &str| {
                keeper.map_or(!self.visibility.is_limited(), |model| self.visibility.shows_cell(model, entity))
                    && (selection.entities.is_empty() || selection.entities.contains(entity))
            };
            let (mut dates, since) = (BTreeSet::new(), selection.dates.first.max(purged));
            for &(first, last) in ranges {
                let range = DateRange { first: first.max(since), last: last.min(selection.dates.last) };
                dates.extend(if range.first <= range.last {
                    self.head.cell_dates(stored_as, range)?
                } else {
                    Vec::new()
                });
            }
            for date in dates {
                let mut cells: BTreeMap<Entity, Vec<Cell>> = BTreeMap::new();
                for (entity, record) in
                    self.head.cell_day(stored_as, date)?.versions()?.into_iter().filter(|(entity, _)| is_shown(entity))
                {
                    cells.entry(entity).or_default().push(record);
                }
                visit(&Vec::from_iter(cells.iter().map(|(entity, records)| Versions {
                    model,
                    stored_as,
                    entity,
                    date,
                    records,
                })))?;
            }
        }
        Ok(())
    }
}
