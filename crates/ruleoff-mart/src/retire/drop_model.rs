//! A model's closed cells were reported, so they must not vanish with its file, or be built again under another name.

use std::collections::BTreeSet;

use ruleoff_schema::{CommitId, DateRange, Project, counted};
use ruleoff_store::{Cell, Changes, EntityCells, Note, Snapshot, Store};

use super::Dropped;
use crate::error::{MartError, Result};

/// A model that has cells in the store, and no file.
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
pub fn drop_model(project: &Project, store: &Store, model: &LostModel, reason: &str, note: &Note) -> Result<Dropped> {
    store.until_unopposed(|| {
        let head = store.head()?;
        let (closings, mut closed_cells) = (head.closings()?, 0);
        // A build that lands meanwhile, on any date, must not leave cells behind.
        let cells_read = vec![(model.stored_as.clone(), DateRange::ALL)];
        let mut changes = Changes { dropped_model: Some(model.stored_as.clone()), cells_read, ..Changes::default() };
        for (date, day) in head.cell_days(&model.stored_as, DateRange::ALL)? {
            let removed: EntityCells = day.cells()?.into_iter().map(|(entity, _)| (entity, Cell::default())).collect();
            closed_cells += removed.iter().filter(|(entity, _)| closings.covering(entity, date).is_some()).count();
            changes.cells.insert((model.stored_as.clone(), date), removed);
        }
        let cells = changes.cells.values().map(Vec::len).sum();
        let message = format!(
            "Dropped the model {}, with {}, {closed_cells} of them closed: {reason}",
            model.name,
            counted(cells, "cell")
        );
        Ok(Dropped { commit_id: head.commit_changes(changes, project, note, message)?, cells, closed_cells })
    })
}
