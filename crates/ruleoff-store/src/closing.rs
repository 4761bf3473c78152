//! Which entities are ruled off through which dates.

use std::collections::BTreeMap;

use ruleoff_schema::{CommitId, Date, DateRange};
use serde::{Deserialize, Serialize};

use crate::catalog::Shelf;
use crate::{Result, Snapshot};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Closing {
    /// None means all, present and future.
    pub entities: Vec<String>,
    pub through: Date,
    /// That stored it.
    #[serde(skip)]
    pub commit: CommitId,
    /// The models that there were, by the names that their cells are kept under. Any other is new, and may be back-filled.
    pub models: BTreeMap<String, ClosedModel>,
}

/// Where a model had cells when a date was closed. That tells a batch that came late from one that no model wanted.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ClosedModel {
    /// The relation whose entities and dates gave it its own.
    pub from: String,
    /// It had cells on only some of those dates.
    pub skips_dates: bool,
}

/// Every closing so far.
#[derive(Debug, Default)]
pub struct Closings {
    in_order: Vec<Closing>,
    /// Places in `in_order`. The dates of each list rise, as a closing never moves back.
    of_all: Vec<usize>,
    by_entity: BTreeMap<String, Vec<usize>>,
}

impl Closings {
    /// The closing that first covered an entity and date.
    pub fn covering(&self, entity: &str, date: Date) -> Option<&Closing> {
        let first =
            |list: &Vec<usize>| list.get(list.partition_point(|&index| self.in_order[index].through < date)).copied();
        let index = first(&self.of_all).into_iter().chain(self.by_entity.get(entity).and_then(first)).min()?;
        Some(&self.in_order[index])
    }

    /// Whether a model's cell was ruled off: it was there for the closing, or has been back-filled since.
    pub fn rule_off(&self, model: &str, (entity, date): (&str, Date), stored: CommitId) -> bool {
        self.covering(entity, date).is_some_and(|closing| closing.models.contains_key(model) || stored > closing.commit)
    }

    /// The last date that is closed for any entity.
    pub fn latest(&self) -> Option<Date> {
        self.in_order.iter().map(|closing| closing.through).max()
    }

    /// Whether a date was closed, for any entity, before there was a model of this name.
    pub fn any_without(&self, model: &str, date: Date) -> bool {
        self.in_order.iter().any(|closing| closing.through >= date && !closing.models.contains_key(model))
    }

    /// The models that there were when a date was closed, for any entity.
    pub fn models_on(&self, date: Date) -> impl Iterator<Item = (&String, &ClosedModel)> {
        self.in_order.iter().filter(move |closing| closing.through >= date).flat_map(|closing| &closing.models)
    }

    /// The date through which one entity is closed, or all are.
    pub fn through(&self, entity: Option<&str>) -> Option<Date> {
        let own = entity.and_then(|entity| self.by_entity.get(entity)?.last());
        self.of_all.last().into_iter().chain(own).map(|&index| self.in_order[index].through).max()
    }

    /// The entities that are closed further than all are.
    pub fn ahead(&self) -> impl Iterator<Item = (&str, Date)> {
        let dated = self.by_entity.keys().filter_map(|entity| Some((entity.as_str(), self.through(Some(entity))?)));
        dated.filter(|&(_, date)| Some(date) > self.through(None))
    }
}

impl Snapshot {
    pub fn closings(&self) -> Result<Closings> {
        let mut closings = Closings::default();
        for (index, entry) in self.entries(Shelf::Closings, "", DateRange::ALL)?.into_iter().enumerate() {
            let closing = Closing { commit: entry.commit, ..postcard::from_bytes(&entry.packed)? };
            closings.of_all.extend(closing.entities.is_empty().then_some(index));
            closing
                .entities
                .iter()
                .for_each(|entity| closings.by_entity.entry(entity.clone()).or_default().push(index));
            closings.in_order.push(closing);
        }
        Ok(closings)
    }
}
