//! What goes out of one model.
//!
//! An open cell that is stale, failed or missing is held back: the target goes on showing what it last had of that cell,
//! which may be nothing. History has those rows, so they can be written again beside the date's other cells.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use ruleoff_column::Heading;
use ruleoff_mart::{Mart, MartError, Selection, State, Survey};
use ruleoff_schema::{Date, counted, listed};
use ruleoff_store::Built;
use serde::Serialize;

use super::{Cells, ModelPublished, PublishReport, Unfresh};
use crate::tables::model_headings;
use crate::{Doubt, Result};

/// One model's cells that did not go out, and the first of them.
#[derive(Debug, Serialize)]
pub struct HeldBack {
    pub model: String,
    pub cells: BTreeMap<State, usize>,
    pub entity_id: String,
    pub effective_date: Date,
    pub reason: Option<String>,
}

impl fmt::Display for HeldBack {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let cells = listed(self.cells.iter().map(|(state, &cells)| counted(cells, &format!("{state} cell"))));
        let which = if self.cells.values().sum::<usize>() > 1 { "the first for" } else { "for" };
        write!(f, "held back {cells} of {}, {which} {} on {}", self.model, self.entity_id, self.effective_date)?;
        self.reason.iter().try_for_each(|reason| write!(f, ": {reason}"))
    }
}

pub(super) struct Outgoing<'a> {
    pub name: &'a str,
    /// The name that its cells are kept under.
    pub stored_as: String,
    pub headings: Vec<Heading>,
    /// By date and entity, each with what the target is to show in its place.
    held: BTreeMap<Date, BTreeMap<Arc<str>, Option<Arc<Built>>>>,
    pub report: ModelPublished,
}

impl<'a> Outgoing<'a> {
    /// Adds the cells that are not fresh to `report`.
    pub fn new(
        mart: &Mart,
        survey: &Survey,
        name: &'a str,
        unfresh: Unfresh,
        report: &mut PublishReport,
    ) -> Result<Outgoing<'a>> {
        let index = mart.model_index(name).map_err(MartError::from)?;
        let (mut held, mut held_back, mut doubtful) = (BTreeMap::<_, BTreeMap<_, _>>::new(), None, BTreeMap::new());
        survey.each_day_to_read(&Selection { models: vec![name.into()], ..Selection::default() }, |day| {
            for cell in day.cells[index].iter().filter(|cell| cell.state != State::Fresh && !cell.waived) {
                let counts = if cell.closed || unfresh == Unfresh::Sent {
                    &mut doubtful
                } else {
                    held.entry(day.date).or_default().insert(cell.entity.clone(), None);
                    let first = || HeldBack {
                        model: name.into(),
                        cells: BTreeMap::new(),
                        entity_id: cell.entity.to_string(),
                        effective_date: day.date,
                        reason: cell.reason(),
                    };
                    &mut held_back.get_or_insert_with(first).cells
                };
                *counts.entry(cell.state).or_default() += 1;
            }
            Ok(())
        })?;
        report.held_back.extend(held_back);
        report.doubts.extend((!doubtful.is_empty()).then(|| Doubt { model: name.into(), cells: doubtful }));
        let report = ModelPublished { model: name.into(), ..ModelPublished::default() };
        Ok(Outgoing {
            name,
            stored_as: mart.models[index].stored_as.clone(),
            headings: model_headings(mart, survey.head(), index)?,
            held,
            report,
        })
    }

    pub fn held_dates(&self) -> Vec<Date> {
        self.held.keys().copied().collect()
    }

    pub fn held_on(&self, date: Date) -> impl Iterator<Item = &Arc<str>> {
        self.held.get(&date).into_iter().flat_map(BTreeMap::keys)
    }

    /// Notes what the target has of a cell, if that cell is held back.
    pub fn keep(&mut self, date: Date, entity: &str, sent: &Arc<Built>) {
        let Some(kept) = self.held.get_mut(&date).and_then(|held| held.get_mut(entity)) else { return };
        *kept = Some(sent.clone());
        // The model's types may have changed since, and must still show those values as they were.
        for heading in &mut self.headings {
            heading.ty = sent.layout.column(&heading.name).map_or(heading.ty, |(_, ty)| heading.ty.union(ty));
        }
    }

    /// Turns the mart's cells of a date into those that the target is to show.
    pub fn hold_back(&self, date: Date, cells: &mut Cells) {
        for (entity, kept) in self.held.get(&date).into_iter().flatten() {
            cells.remove(entity);
            cells.extend(kept.clone().map(|kept| (entity.clone(), kept)));
        }
    }
}
