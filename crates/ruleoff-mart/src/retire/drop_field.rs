//! Takes a retired field out of a model's cells.

use std::collections::BTreeSet;
use std::sync::Arc;

use hashbrown::HashMap;
use ruleoff_schema::{DateRange, ProjectError, counted, suggestion};
use ruleoff_store::Snapshot;
use ruleoff_store::{CellLayout, Changes, Note};

use super::Dropped;
use crate::error::{MartError, Result};
use crate::model::Mart;
use crate::ruling::{Effect, Involvement};

pub fn drop_field(
    mart: &Mart,
    head: Snapshot,
    model: &str,
    field: &str,
    note: &Note,
    effect: &mut Effect,
) -> Result<Dropped> {
    let compiled = &mart.models[mart.model_index(model)?];
    if compiled.columns().iter().any(|heading| heading.name == field) {
        let message = format!("`{field}` is still part of {model}, and the next build would bring it back");
        return Err(MartError::refused(message, format!("retire it first, by removing it from models/{model}.toml")));
    }

    let (closings, mut changes, mut known) = (head.closings()?, Changes::default(), BTreeSet::new());
    let what = format!("left without `{field}`");
    for (date, day) in head.cell_days(&compiled.stored_as, DateRange::ALL)? {
        let (cells, mut layouts) = (day.cells()?, HashMap::new());
        for (entity, cell) in &cells {
            let Some(built) = &cell.built else { continue };
            let without = layouts.entry(Arc::as_ptr(&built.layout)).or_insert_with(|| {
                known.extend(built.layout.fields.iter().map(|stored| stored.name.clone()));
                let fields = built.layout.fields.iter().filter(|stored| stored.name != field).cloned().collect();
                built.layout.field(field).map(|_| Arc::new(CellLayout { fields, ..(*built.layout).clone() }))
            });
            if let Some(layout) = without {
                let mut cell = cell.clone();
                cell.built.iter_mut().for_each(|built| Arc::make_mut(built).layout = layout.clone());
                cell.causes.clear();
                if closings.covering(entity, date).is_some() {
                    effect.add(compiled.names(), (entity, date), &what, Involvement::Named);
                }
                changes.cells.entry((compiled.stored_as.clone(), date)).or_default().push((entity.clone(), cell));
            }
        }
    }
    let (cells, closed_cells) = (changes.cells.values().map(Vec::len).sum(), effect.cells.len());
    if cells == 0 {
        let error = ProjectError::new(format!("no cell of {model} has a field `{field}`"));
        return Err(error.hint(suggestion(field, known.iter().map(String::as_str))).into());
    }
    if closed_cells > 0 && note.reason.is_none() {
        let message = format!("`{field}` was reported in {} of {model}", counted(closed_cells, "closed cell"));
        return Err(MartError::refused(
            message,
            format!("say why it goes: `ruleoff drop-field {model} {field} --reason TEXT`"),
        ));
    }
    let message = format!("Dropped {field} from {} of {model}", counted(cells, "cell"));
    Ok(Dropped {
        commit_id: Some(head.commit_changes(changes, &mart.project, note, message)?),
        model: model.into(),
        field: Some(field.into()),
        cells,
        closed_cells,
    })
}
