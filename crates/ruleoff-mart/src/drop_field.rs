//! Takes a retired field out of a model's cells. Its values stay in their files, and in history.

use std::collections::BTreeSet;
use std::sync::Arc;

use hashbrown::HashMap;
use ruleoff_schema::{CommitId, DateRange, ProjectError, counted, suggestion};
use ruleoff_store::{Changes, Makeup, Note, Store};
use serde::Serialize;

use crate::{Mart, MartError, Result};

#[derive(Debug, Serialize)]
pub struct Dropped {
    pub commit_id: CommitId,
    pub cells: usize,
    pub closed_cells: usize,
}

pub fn drop_field(
    mart: &Mart,
    store: &Store,
    model: &str,
    field: &str,
    reason: Option<&str>,
    note: &Note,
) -> Result<Dropped> {
    if mart.models[mart.model_index(model)?].columns().iter().any(|heading| heading.name == field) {
        let message = format!("`{field}` is still part of {model}, and the next build would bring it back");
        return Err(MartError::refused(message, format!("retire it first, by removing it from models/{model}.toml")));
    }
    store.until_unopposed(|| {
        let today = store.head()?;
        let (closings, mut changes, mut closed_cells, mut known) =
            (today.closings()?, Changes::default(), 0, BTreeSet::new());
        for (date, day) in today.cell_days(model, DateRange::ALL)? {
            let (cells, mut makeups) = (day.cells()?, HashMap::new());
            for (entity, cell) in &cells {
                let Some(built) = &cell.built else { continue };
                let without = makeups.entry(Arc::as_ptr(&built.makeup)).or_insert_with(|| {
                    known.extend(built.makeup.fields.iter().map(|stored| stored.name.clone()));
                    let fields = built.makeup.fields.iter().filter(|stored| stored.name != field).cloned().collect();
                    built.makeup.field(field).map(|_| Arc::new(Makeup { fields, ..(*built.makeup).clone() }))
                });
                if let Some(makeup) = without {
                    let mut cell = cell.clone();
                    cell.built.iter_mut().for_each(|built| Arc::make_mut(built).makeup = makeup.clone());
                    closed_cells += usize::from(closings.covering(entity, date).is_some());
                    changes.cells.entry((model.into(), date)).or_default().push((entity.clone(), cell));
                }
            }
        }
        let cells = changes.cells.values().map(Vec::len).sum();
        if cells == 0 {
            let error = ProjectError::new(format!("no cell of {model} has a field `{field}`"));
            return Err(error.hint(suggestion(field, known.iter().map(String::as_str))).into());
        }
        if closed_cells > 0 && reason.is_none() {
            let message = format!("`{field}` was reported in {} of {model}", counted(closed_cells, "closed cell"));
            return Err(MartError::refused(
                message,
                format!("say why it goes: `ruleoff drop-field {model} {field} --reason TEXT`"),
            ));
        }
        let why = reason.map(|reason| format!(": {reason}")).unwrap_or_default();
        let message = format!("Dropped {field} from {} of {model}{why}", counted(cells, "cell"));
        Ok(Dropped { commit_id: today.commit_changes(changes, &mart.project, note, message)?, cells, closed_cells })
    })
}
