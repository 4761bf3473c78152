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
    /// It opens the dates after `through` again, and has no models.
    pub reopens: bool,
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

/// The closings that stand for one entity, each with the last date that it still covers. The dates rise.
type Steps = Vec<(Date, usize)>;

/// Every closing and reopening so far.
#[derive(Debug, Default)]
pub struct Closings {
    in_order: Vec<Closing>,
    /// For an entity that none has named.
    of_others: Steps,
    by_entity: BTreeMap<String, Steps>,
    /// For each of `in_order`, the last date that it still covers for any entity.
    reaches: Vec<Option<Date>>,
}

fn last_of(steps: &Steps) -> Option<Date> {
    steps.last().map(|&(date, _)| date)
}

impl Closings {
    fn add(&mut self, closing: Closing) {
        let (index, through) = (self.in_order.len(), closing.through);
        let apply = |steps: &mut Steps| {
            let kept = steps.partition_point(|&(date, _)| date < through);
            match (closing.reopens, steps.get_mut(kept)) {
                (false, None) => steps.push((through, index)),
                (true, Some((date, _))) => {
                    *date = through;
                    steps.truncate(kept + 1);
                }
                _ => {}
            }
        };
        if closing.entities.is_empty() {
            self.by_entity.values_mut().chain([&mut self.of_others]).for_each(apply);
        }
        for entity in &closing.entities {
            apply(self.by_entity.entry(entity.clone()).or_insert_with(|| self.of_others.clone()));
        }
        self.in_order.push(closing);
    }

    fn steps(&self, entity: Option<&str>) -> &Steps {
        entity.and_then(|entity| self.by_entity.get(entity)).unwrap_or(&self.of_others)
    }

    /// Those that have not been undone on a date, for some entity.
    fn standing_on(&self, date: Date) -> impl Iterator<Item = &Closing> {
        self.in_order
            .iter()
            .zip(&self.reaches)
            .filter(move |(_, reach)| **reach >= Some(date))
            .map(|(closing, _)| closing)
    }

    /// Oldest first, with those that were undone.
    pub fn all(&self) -> &[Closing] {
        &self.in_order
    }

    /// The closing that has covered an entity and date since they were last open.
    pub fn covering(&self, entity: &str, date: Date) -> Option<&Closing> {
        let steps = self.steps(Some(entity));
        steps.get(steps.partition_point(|&(through, _)| through < date)).map(|&(_, index)| &self.in_order[index])
    }

    /// Each commit that closed an entity's date or opened it again, in turn. The first closes it.
    pub fn turns(&self, entity: &str, date: Date) -> Vec<CommitId> {
        let mut turns = Vec::new();
        for closing in &self.in_order {
            let is_turn = match turns.len() % 2 {
                0 => !closing.reopens && date <= closing.through,
                _ => closing.reopens && date > closing.through,
            };
            if is_turn && (closing.entities.is_empty() || closing.entities.iter().any(|named| named == entity)) {
                turns.push(closing.commit);
            }
        }
        turns
    }

    /// Whether a model's cell was ruled off: it was there for the closing, or has been back-filled since.
    pub fn rule_off(&self, model: &str, (entity, date): (&str, Date), stored: CommitId) -> bool {
        self.covering(entity, date).is_some_and(|closing| closing.models.contains_key(model) || stored > closing.commit)
    }

    /// The last date that is closed for any entity.
    pub fn latest(&self) -> Option<Date> {
        self.reaches.iter().copied().max().flatten()
    }

    /// The last date that is closed for every entity.
    pub fn least(&self) -> Option<Date> {
        self.by_entity.values().map(last_of).fold(last_of(&self.of_others), Ord::min)
    }

    /// Whether a date was closed, for any entity, before there was a model of this name.
    pub fn any_without(&self, model: &str, date: Date) -> bool {
        self.standing_on(date).any(|closing| !closing.models.contains_key(model))
    }

    /// The models that there were when a date was closed, for any entity.
    pub fn models_on(&self, date: Date) -> impl Iterator<Item = (&String, &ClosedModel)> {
        self.standing_on(date).flat_map(|closing| &closing.models)
    }

    /// The date through which one entity is closed, or those are that no closing names.
    pub fn through(&self, entity: Option<&str>) -> Option<Date> {
        last_of(self.steps(entity))
    }

    /// The entities that are closed through another date than the rest.
    pub fn apart(&self) -> impl Iterator<Item = (&str, Date)> {
        let dated = self.by_entity.iter().filter_map(|(entity, steps)| Some((entity.as_str(), last_of(steps)?)));
        dated.filter(|&(_, date)| Some(date) != self.through(None))
    }
}

impl Snapshot {
    pub fn closings(&self) -> Result<Closings> {
        let mut closings = Closings::default();
        for entry in self.entries(Shelf::Closings, "", DateRange::ALL)? {
            closings.add(Closing { commit: entry.commit, ..postcard::from_bytes(&entry.packed)? });
        }
        closings.reaches = vec![None; closings.in_order.len()];
        for &(date, index) in closings.by_entity.values().flatten().chain(&closings.of_others) {
            closings.reaches[index] = closings.reaches[index].max(Some(date));
        }
        Ok(closings)
    }
}
