//! A model's closed cells were reported, so they must not vanish with its file, or be built again under another name.

use std::collections::BTreeSet;

use ruleoff_schema::{CommitId, DateRange, Project, counted};
use ruleoff_store::{Cell, Changes, EntityCells, Note, Snapshot};

use super::Dropped;
use crate::error::{MartError, Result};
use crate::ruling::{Effect, Involvement};

/// A model that has cells in the store, and no file.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct LostModel {
    /// As the project last had it.
    pub name: String,
    pub stored_as: String,
}

pub fn lost_models(project: &Project, head: &Snapshot) -> Result<Vec<LostModel>> {
    fileless(project, head)?
        .into_iter()
        .map(|stored_as| Ok(LostModel { name: last_name(&stored_as, head)?, stored_as }))
        .collect()
}

fn fileless(project: &Project, head: &Snapshot) -> Result<BTreeSet<String>> {
    let mut stored = head.stored_models()?;
    stored.retain(|name| project.models.values().all(|model| model.stored_as != *name));
    Ok(stored)
}

fn last_name(stored_as: &str, head: &Snapshot) -> Result<String> {
    let mut commits = head.builds_under_each_project(CommitId::NONE)?;
    commits.sort_unstable();
    for commit in commits.into_iter().rev() {
        let models = Project::from_files(head.earlier(commit).project_files()?)
            .map(|project| project.models)
            .unwrap_or_default();
        if let Some(model) = models.into_values().find(|model| model.stored_as == stored_as) {
            return Ok(model.name);
        }
    }
    Ok(stored_as.into())
}

/// Must come before the mart is read or built. A model that has only open cells may go without a word.
pub fn refuse_lost_models(project: &Project, head: &Snapshot) -> Result<()> {
    super::rename_field::refuse_half_renamed(project, head)?;
    for stored_as in fileless(project, head)? {
        let closings = head.closings()?;
        let Some(last) = closings.latest() else { break };
        for (date, day) in head.cell_days(&stored_as, DateRange { last, ..DateRange::ALL })?.into_iter().rev() {
            if day.cells()?.iter().any(|(entity, cell)| {
                cell.built.is_some() && closings.rule_off(&stored_as, (entity, date), cell.commit)
            }) {
                let name = last_name(&stored_as, head)?;
                return Err(MartError::refused(
                    format!(
                        "the model `{name}` has closed cells, the latest on {date}, and the project no longer has it"
                    ),
                    format!(
                        "put models/{name}.toml back. If it has another name now, run `ruleoff rename-model {name} NEW`; if it is finished with, `ruleoff drop-model {name} --reason TEXT`"
                    ),
                ));
            }
        }
    }
    Ok(())
}

/// Removes all of a model's cells, on the record. `project` no longer has the model.
#[tracing::instrument(level = "debug", skip_all)]
pub fn drop_model(
    project: &Project,
    head: Snapshot,
    model: &LostModel,
    note: &Note,
    effect: &mut Effect,
) -> Result<Dropped> {
    let (closings, mut changes) =
        (head.closings()?, Changes { dropped_model: Some(model.stored_as.clone()), ..Changes::default() });
    for (date, day) in head.cell_days(&model.stored_as, DateRange::ALL)? {
        let removed: EntityCells = day.cells()?.into_iter().map(|(entity, _)| (entity, Cell::default())).collect();
        for (entity, _) in removed.iter().filter(|(entity, _)| closings.covering(entity, date).is_some()) {
            effect.add([&model.name, &model.stored_as], (entity, date), "removed", Involvement::Named);
        }
        changes.cells.insert((model.stored_as.clone(), date), removed);
    }
    let (cells, closed_cells) = (changes.cells.values().map(Vec::len).sum(), effect.cells.len());
    let message =
        format!("Dropped the model {}, with {}, {closed_cells} of them closed", model.name, counted(cells, "cell"));
    Ok(Dropped {
        commit_id: Some(head.commit_changes(changes, project, note, message)?),
        model: model.name.clone(),
        field: None,
        cells,
        closed_cells,
    })
}
