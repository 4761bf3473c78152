//! Rebuilding closed cells, on the record. It is a build, and this only takes down what that did.

use ruleoff_schema::CommitId;
use ruleoff_store::{Note, Store};

use super::effect::{Effect, Involvement};
use crate::build::{BuildOptions, BuildReport, build};
use crate::error::Result;
use crate::model::Mart;

pub fn restate(
    mart: &Mart,
    draft: &Store,
    options: &BuildOptions,
    note: &Note,
    effect: &mut Effect,
) -> Result<BuildReport> {
    let (start, selection) = (draft.head()?.commit(), &options.selection);
    let report = build(mart, draft, &BuildOptions { restate: true, dry_run: false, ..options.clone() }, note)?;
    let (head, named) = (draft.head()?, mart.with_ancestors(selection.model_indexes(mart)?));
    let written = head.cells_written_since(start)?;
    for (index, model) in mart.models.iter().enumerate() {
        let Some(&(_, dates)) = written.iter().find(|(name, _)| *name == model.stored_as) else { continue };
        for (date, day) in head.cell_days(&model.stored_as, dates)? {
            for (entity, cell) in day.since(start).versions()? {
                let is_named =
                    named.contains(&index) && selection.dates.contains(date) && selection.has_cell(model, &entity);
                let involvement = if is_named { Involvement::Named } else { Involvement::Follows };
                let (what, involvement) = match cell.built.map(|built| built.layout.changed()).unwrap_or(CommitId::NONE)
                {
                    CommitId::NONE => ("removed", involvement),
                    changed if changed == cell.commit => ("restated", involvement),
                    _ => ("found to be the same", Involvement::Unchanged),
                };
                effect.add(model.names(), (&entity, date), what, involvement);
            }
        }
    }
    for failure in &report.failures {
        let (model, place) = (
            &mart.models[mart.model_index(&failure.model)?],
            (&failure.entity_id.as_str().into(), failure.effective_date),
        );
        effect.add(model.names(), place, "left as it is, since it fails", Involvement::InTheWay);
    }
    Ok(report)
}
