//! The cells that hold up a close. The refusal gives one example of each kind, so that all reasons show at once.

use std::collections::{BTreeMap, BTreeSet};

use ruleoff_schema::{Date, counted, listed, shell_word};
use ruleoff_store::Store;

use super::effect::{Effect, Involvement};
use crate::error::Result;
use crate::model::CompiledModel;
use crate::row_keys::first_failing_row;
use crate::selection::Selection;
use crate::stale::StandIn;
use crate::stale::{Assessed, State, Survey, USUAL_SOURCE};

#[derive(Default)]
pub(crate) struct Obstacles {
    /// All that the close would rule off.
    pub open_cells: usize,
    /// By state, how many cells. Those that are fresh fail a check.
    counts: BTreeMap<State, usize>,
    /// The first cell that is in each state but fresh, and the first that fails each check.
    by_state: BTreeMap<State, String>,
    by_check: BTreeMap<String, String>,
    /// Some batch has not come, so no build can help.
    is_awaited: bool,
}

impl Obstacles {
    pub fn find(survey: &Survey, selection: &Selection, effect: &mut Effect) -> Result<Obstacles> {
        let (models, mut found, mut unseen) =
            (&survey.warehouse.mart.models, Obstacles::default(), selection.entities.clone());
        survey.each_day(selection, |day| {
            for (model, cells) in models.iter().zip(&day.cells) {
                for cell in cells {
                    unseen.remove(&*cell.entity);
                    if !cell.closed {
                        match found.add(survey.head().store(), model, cell, day.date) {
                            Some(how) => effect.add(
                                model.names(),
                                (&cell.entity, day.date),
                                &format!("closed though {how}"),
                                Involvement::InTheWay,
                            ),
                            None => effect.add(model.names(), (&cell.entity, day.date), "closed", Involvement::Named),
                        }
                    }
                }
            }
            Ok(())
        })?;
        survey.refuse_unknown(unseen)?;
        let stand_ins = survey.open_stand_ins(selection)?;
        for StandIn { models: readers, record, .. } in &stand_ins {
            let what = format!("closed though it fails `{USUAL_SOURCE}` with {}'s {}", record.source, record.table);
            effect.add(models[readers[0]].names(), (&record.accepted_for, record.date), &what, Involvement::InTheWay);
        }
        if let Some(first) = stand_ins.first() {
            *found.counts.entry(State::Fresh).or_default() += stand_ins.len();
            let place =
                format!("{} for {} on {}", models[first.models[0]].name, first.record.accepted_for, first.record.date);
            let example = format!("{place} fails the check `{USUAL_SOURCE}`: {}", survey.describe_stand_in(first)?);
            found.by_check.insert(USUAL_SOURCE.into(), example);
        }
        Ok(found)
    }

    /// Gives what is wrong with the cell, if it is in the way.
    fn add(&mut self, store: &Store, model: &CompiledModel, cell: &Assessed, date: Date) -> Option<String> {
        let place = || format!("{} for {} on {date}", model.name, cell.entity);
        self.open_cells += 1;
        self.is_awaited |= cell.is_awaited();
        let mut faults = Vec::new();
        if cell.state != State::Fresh {
            faults.push(format!("it {}", cell.state.predicate()));
            let why = || cell.reason().map(|reason| format!(": {reason}")).unwrap_or_default();
            self.by_state
                .entry(cell.state)
                .or_insert_with(|| format!("{} {}{}", place(), cell.state.predicate(), why()));
        } else {
            for (check, failed) in
                cell.failed_checks(model).filter(|(check, failed)| check.blocks_close && !failed.is_waived())
            {
                let rows = counted(failed.open_rows(), "row");
                let example = || {
                    let lead = if failed.open_rows() == 1 { ":" } else { ", such as" };
                    let row = cell.built().and_then(|built| first_failing_row(store, model, built, failed));
                    let row = row.map(|row| format!("{lead} {row}")).unwrap_or_default();
                    format!("{} fails the check `{}` in {rows}{row}", place(), check.name)
                };
                self.by_check.entry(check.name.clone()).or_insert_with(example);
                faults.push(format!("it fails `{}` in {rows}", check.name));
            }
        }
        faults.first()?;
        *self.counts.entry(cell.state).or_default() += 1;
        Some(listed(faults))
    }

    pub fn count(&self) -> usize {
        self.counts.values().sum()
    }

    /// A message and a hint, unless there are none.
    pub fn refusal(&self, through: Date, entities: &BTreeSet<String>) -> Option<(String, String)> {
        let narrowing: String = entities.iter().map(|entity| format!(" --entity {}", shell_word(entity))).collect();
        let build = format!("run `ruleoff build --to {through}{narrowing}`");
        let remedy = match self.by_state.is_empty() {
            false if self.is_awaited => {
                format!("load what is missing, or an empty batch or a holiday for it, and {build}")
            }
            false if self.by_state.contains_key(&State::Failed) => {
                format!("load what is missing or correct the model, and {build}")
            }
            false => build,
            true => {
                let waive = |check: &String| {
                    format!("`ruleoff waive --check {} --to {through}{narrowing} --reason TEXT`", shell_word(check))
                };
                let waivers: Vec<String> = self.by_check.keys().map(waive).collect();
                let failures = match waivers.len() {
                    0 => return None,
                    1 => "failure",
                    _ => "failures",
                };
                format!(
                    "load what is missing or wrong, and {build}. To accept the {failures} instead, run {}",
                    waivers.join(" and ")
                )
            }
        };
        let count = |(&state, &cells): (&State, &usize)| match state {
            State::Fresh => format!("{} with a failed check", counted(cells, "cell")),
            _ => counted(cells, &format!("{state} cell")),
        };
        let examples: Vec<&str> = self.by_state.values().chain(self.by_check.values()).map(String::as_str).collect();
        let (counts, examples) = (listed(self.counts.iter().map(count)), examples.join(".\n"));
        let message = format!("cannot close through {through} over {counts}.\n{examples}");
        let mut hint = format!("{remedy}. To close the cells as they stand, add --as-is --reason TEXT");
        if self.by_check.keys().any(|check| check != USUAL_SOURCE) {
            hint += ". `ruleoff sql \"select * from system.breaks\"` lists every row that fails a check";
        }
        Some((message, hint))
    }
}
