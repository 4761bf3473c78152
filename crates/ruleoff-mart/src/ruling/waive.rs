//! Accepting, on the record, that closed cells differ from today's data, or that checks fail.

use std::collections::BTreeSet;
use std::sync::Arc;

use ruleoff_schema::listed;
use ruleoff_schema::{CommitId, DateRange, ProjectError, counted, suggestion};
use ruleoff_store::Snapshot;
use ruleoff_store::{Cell, Changes, Note, Store, Waiver};
use serde::Deserialize;
use serde::Serialize;
use utoipa::ToSchema;

use super::effect::{Effect, Involvement};
use crate::error::Result;
use crate::model::{CompiledModel, Mart};
use crate::row_keys::{all_rows, answers_to, failing_rows, key_headings};
use crate::selection::Selection;
use crate::stale::StandIn;
use crate::stale::{State, Survey, USUAL_SOURCE};

#[derive(Debug, Serialize, ToSchema)]
pub struct WaiveReport {
    pub commit_id: Option<CommitId>,
    pub cells: usize,
    pub rejects: usize,
    /// In words.
    pub what: String,
}

/// What is to be accepted. By default that is every difference and every failed check.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Waiving {
    /// Just this check, and no difference.
    pub check: Option<String>,
    /// Just these rows of it, by their keys.
    pub keys: Vec<String>,
}

/// Accepts the closed cells of `selection` that are not fresh, and the failed checks of the models that it names.
#[tracing::instrument(level = "debug", skip_all)]
pub fn waive(
    mart: &Mart,
    head: Snapshot,
    selection: &Selection,
    waiving: &Waiving,
    note: &Note,
    effect: &mut Effect,
) -> Result<WaiveReport> {
    let (named, check) = (selection.model_indexes(mart)?, waiving.check.as_deref());
    waiving.refuse_unknown(mart, &named)?;
    let (survey, chosen) = (Survey::new(mart, head)?, mart.with_ancestors(named.iter().copied()));
    let (head, models) = (survey.head(), if check.is_some() { named.clone() } else { mart.with_descendants(&chosen) });
    let (mut changes, mut unseen) = (Changes::default(), selection.expected_entities());
    survey.each_day_of(&mart.with_parents(models.iter().copied()), selection, ruleoff_store::all_cores(), |day| {
        for (index, model) in models.iter().map(|&index| (index, &mart.models[index])) {
            for cell in &day.cells[index] {
                unseen.remove(&*cell.entity);
                let (mut record, mut accepted) = (cell.cell.clone().unwrap_or_default(), Vec::new());
                // A model that was not named is waived only for what it takes over from one that was.
                let is_meant = chosen.contains(&index) || cell.causes.iter().all(|cause| cause.is_upstream());
                if check.is_none() && cell.closed && cell.state != State::Fresh && !cell.waived && is_meant {
                    record.waiver = Some(Arc::new(Waiver { through: head.commit(), definition: model.definition }));
                    accepted.push("its difference".into());
                }
                if named.contains(&index) && (cell.closed || cell.state == State::Fresh) {
                    accepted.extend(waiving.accept_checks(mart, head.store(), model, &mut record)?);
                }
                if !accepted.is_empty() {
                    let involvement = if chosen.contains(&index) { Involvement::Named } else { Involvement::Follows };
                    effect.add(
                        model.names(),
                        (&cell.entity, day.date),
                        &format!("waived for {}", accepted.join(" and ")),
                        involvement,
                    );
                    record.causes.clear();
                    changes
                        .cells
                        .entry((model.stored_as.clone(), day.date))
                        .or_default()
                        .push((cell.entity.clone(), record));
                }
            }
        }
        Ok(())
    })?;
    survey.refuse_unknown(unseen)?;
    if check.is_none_or(|name| name == USUAL_SOURCE) {
        for StandIn { models, record, .. } in
            survey.stand_ins(selection)?.into_iter().filter(|stand_in| !stand_in.waived)
        {
            let what = format!(
                "waived for `{USUAL_SOURCE}`, with {}'s {} of commit {}",
                record.source, record.table, record.batch
            );
            effect.add(mart.models[models[0]].names(), (&record.accepted_for, record.date), &what, Involvement::Named);
            changes.stand_ins.push(record);
        }
    }
    let (cells, dates) = (effect.cells.len(), DateRange::spanning(effect.cells.iter().map(|cell| cell.effective_date)));
    let message = dates.map(|dates| format!("Waived {waiving} of {}, {dates}", counted(cells, "cell")));
    let commit_id = message.map(|message| head.commit_changes(changes, &mart.project, note, message)).transpose()?;
    Ok(WaiveReport { commit_id, cells, rejects: 0, what: waiving.to_string() })
}

impl std::fmt::Display for Waiving {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match &self.check {
            None => f.write_str("the differences and failed checks"),
            Some(name) if self.keys.is_empty() => write!(f, "the check `{name}`"),
            Some(name) => write!(f, "the check `{name}` for {}", listed(&self.keys)),
        }
    }
}

impl Waiving {
    fn refuse_unknown(&self, mart: &Mart, models: &BTreeSet<usize>) -> std::result::Result<(), ProjectError> {
        let checks = models.iter().flat_map(|&model| &mart.models[model].checks).map(|check| check.name.as_str());
        let checks: BTreeSet<&str> = checks.chain([USUAL_SOURCE]).collect();
        match self.check.as_deref() {
            Some(name) if !checks.contains(name) => {
                Err(ProjectError::new(format!("there is no check `{name}` here")).hint(suggestion(name, checks)))
            }
            None | Some(USUAL_SOURCE) if !self.keys.is_empty() => {
                Err(ProjectError::new("a key names a row that fails one of a model's own checks")
                    .hint("name that check too"))
            }
            _ => Ok(()),
        }
    }

    /// Marks what it accepts of a cell's failed checks, and gives that in words.
    fn accept_checks(
        &self,
        mart: &Mart,
        store: &Store,
        model: &CompiledModel,
        record: &mut Cell,
    ) -> Result<Vec<String>> {
        let mut accepted = Vec::new();
        for check in model.checks.iter().filter(|check| self.check.as_ref().is_none_or(|name| *name == check.name)) {
            let Some(built) = &mut record.built else { break };
            let Some(place) =
                built.failed_checks.iter().position(|failed| failed.field == check.field && !failed.is_waived())
            else {
                continue;
            };
            if self.keys.is_empty() {
                let failed = &mut Arc::make_mut(built).failed_checks[place];
                accepted.push(format!("`{}` in {}", check.name, counted(failed.open_rows(), "row")));
                failed.waived = true;
                continue;
            }
            let (key, rows) = (key_headings(built), all_rows(store, built)?);
            let (keys, failed) = (rows.only(&key), &mut Arc::make_mut(built).failed_checks[place]);
            for (row, waived) in failing_rows(model, check, &key, &rows) {
                if self.keys.iter().any(|wanted| answers_to(mart, model, &keys, row, wanted))
                    && !failed.waived_rows.contains(&waived)
                {
                    accepted.push(format!("`{}` in the row {}", check.name, waived.key));
                    failed.waived_rows.push(waived);
                }
            }
        }
        Ok(accepted)
    }
}
