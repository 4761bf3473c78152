//! Accepting, on the record, that closed cells differ from today's data, or that checks fail.

use std::collections::BTreeSet;
use std::sync::Arc;

use ruleoff_schema::{CommitId, DateRange, ProjectError, counted, suggestion};
use ruleoff_store::{Cell, Changes, Note, Store, Waiver};
use serde::Serialize;
use utoipa::ToSchema;

use crate::error::Result;
use crate::model::{CHECK, CompiledModel, Mart};
use crate::selection::Selection;
use crate::stale::{Assessed, State, Survey, USUAL_SOURCE};

#[derive(Debug, Serialize, ToSchema)]
pub struct WaiveReport {
    pub commit_id: Option<CommitId>,
    pub cells: usize,
    pub rejects: usize,
}

/// Accepts the closed cells of `selection` that are not fresh, and its failed checks. With `check`, it accepts just that.
#[tracing::instrument(level = "debug", skip_all)]
pub fn waive(
    mart: &Mart,
    store: &Store,
    selection: &Selection,
    check: Option<&str>,
    reason: &str,
    note: &Note,
) -> Result<WaiveReport> {
    let chosen = mart.with_ancestors(selection.model_indexes(mart)?);
    let checks = chosen.iter().flat_map(|&model| &mart.models[model].checks).map(|check| check.name.as_str());
    let checks: BTreeSet<&str> = checks.chain([USUAL_SOURCE]).collect();
    if let Some(name) = check.filter(|name| !checks.contains(name)) {
        return Err(ProjectError::new(format!("there is no check `{name}` here"))
            .hint(suggestion(name, checks))
            .into());
    }
    store.until_unopposed(|| {
        let survey = Survey::new(mart, store.head()?)?;
        let models = mart.with_descendants(&chosen);
        let (mut changes, mut unseen) = (Changes::default(), selection.expected_entities());
        survey.each_day_of(
            &mart.with_parents(models.iter().copied()),
            selection,
            ruleoff_store::all_cores(),
            |day| {
                for &index in &models {
                    let model = &mart.models[index];
                    for cell in &day.cells[index] {
                        unseen.remove(&*cell.entity);
                        if let Some(record) =
                            waived(model, cell, chosen.contains(&index), check, survey.head().commit())
                        {
                            changes
                                .cells
                                .entry((model.stored_as.clone(), day.date))
                                .or_default()
                                .push((cell.entity.clone(), record));
                        }
                    }
                }
                Ok(())
            },
        )?;
        survey.refuse_unknown(unseen)?;
        if check.is_none_or(|name| name == USUAL_SOURCE) {
            let open = survey.stand_ins(selection)?.into_iter().filter(|stand_in| !stand_in.waived);
            changes.stand_ins = open.map(|stand_in| stand_in.record).collect();
        }
        let cells = changes.cells.values().map(Vec::len).sum::<usize>() + changes.stand_ins.len();
        let dates =
            changes.cells.keys().map(|&(_, date)| date).chain(changes.stand_ins.iter().map(|record| record.date));
        let what = check.map_or("the differences and failed checks".into(), |name| format!("the check `{name}`"));
        let message = DateRange::spanning(dates)
            .map(|dates| format!("Waived {what} of {}, {dates}: {reason}", counted(cells, "cell")));
        let commit_id =
            message.map(|message| survey.head().commit_changes(changes, &mart.project, note, message)).transpose()?;
        Ok(WaiveReport { commit_id, cells, rejects: 0 })
    })
}

/// A cell's new record, if there is anything in it to waive.
fn waived(
    model: &CompiledModel,
    cell: &Assessed,
    is_chosen: bool,
    check: Option<&str>,
    head: CommitId,
) -> Option<Cell> {
    // A model that was not named is waived only for what it takes over from one that was.
    let is_meant = is_chosen || cell.causes.iter().all(|cause| cause.is_upstream());
    let differs = check.is_none() && cell.closed && cell.state != State::Fresh && !cell.waived && is_meant;
    let is_named = |field: &str| check.is_none_or(|name| field.strip_prefix(CHECK) == Some(name));
    let fails = is_chosen
        && (cell.closed || cell.state == State::Fresh)
        && cell.failed_checks(model).any(|(_, failed)| !failed.waived && is_named(&failed.field));
    if !differs && !fails {
        return None;
    }
    let mut record = cell.cell.clone().unwrap_or_default();
    if differs {
        record.waiver = Some(Arc::new(Waiver { through: head, definition: model.definition }));
    }
    for failed in record.built.iter_mut().flat_map(|built| &mut Arc::make_mut(built).failed_checks) {
        failed.waived |= fails && is_named(&failed.field);
    }
    Some(record)
}
