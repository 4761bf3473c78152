//! Compares each fresh cell with a clean build, which is made in a trial that has the warehouse and no mart.

use std::collections::BTreeSet;

use ruleoff_schema::{Date, counted};
use ruleoff_store::{Built, Note, Snapshot, Store};
use serde::Serialize;

use crate::build::{BuildOptions, build};
use crate::error::Result;
use crate::model::{CompiledModel, Mart};
use crate::selection::Selection;
use crate::stale::{State, Survey};

#[derive(Debug, Default, Serialize)]
pub struct Rechecked {
    pub cells: usize,
    /// Those that are not fresh, or read one that is not, and so are not meant to equal a clean build.
    pub not_compared: usize,
    pub mismatches: Vec<Mismatch>,
}

#[derive(Debug, Serialize)]
pub struct Mismatch {
    pub model: String,
    pub entity_id: String,
    pub effective_date: Date,
    pub difference: String,
}

#[tracing::instrument(level = "debug", skip_all)]
pub fn recheck(mart: &Mart, snapshot: Snapshot) -> Result<Rechecked> {
    let trial = snapshot.store().trial_without_mart(snapshot.commit())?;
    build(mart, &trial, &BuildOptions::default(), &Note::default())?;
    let (clean, mut report, mut in_doubt) = (trial.head()?, Rechecked::default(), BTreeSet::new());
    Survey::new(mart, snapshot.clone())?.each_day(&Selection::default(), |day| {
        for (index, model) in mart.models.iter().enumerate() {
            let rebuilt = clean.cell_day(&model.stored_as, day.date)?.cells()?;
            // Across entities and dates, a cell reads what was reported, which a waiver or a closing may have left standing.
            let reads_doubt = model.stage > 0
                && mart.with_ancestors([index]).iter().any(|read| *read != index && in_doubt.contains(read));
            for cell in &day.cells[index] {
                in_doubt.extend((cell.closed && cell.state != State::Fresh).then_some(index));
                let is_fresh =
                    |&model: &usize| day.cell(model, &cell.entity).is_some_and(|cell| cell.state == State::Fresh);
                let Some(stored) =
                    cell.built().filter(|_| !reads_doubt && mart.with_parents([index]).iter().all(is_fresh))
                else {
                    report.not_compared += 1;
                    continue;
                };
                let theirs = rebuilt
                    .binary_search_by(|(entity, _)| entity.cmp(&cell.entity))
                    .ok()
                    .map(|place| &rebuilt[place].1);
                let difference = match (
                    theirs.and_then(|cell| cell.built.as_ref()),
                    theirs.and_then(|cell| cell.failure.as_ref()),
                ) {
                    (Some(built), _) => difference(model, (snapshot.store(), stored), (&trial, built))?,
                    (None, failure) => Some(format!(
                        "a clean build gives no cell{}",
                        failure.map_or(String::new(), |why| format!(": {why}"))
                    )),
                };
                report.cells += 1;
                let (model, entity_id) = (model.name.clone(), cell.entity.to_string());
                report.mismatches.extend(difference.map(|difference| Mismatch {
                    model,
                    entity_id,
                    effective_date: day.date,
                    difference,
                }));
            }
        }
        Ok(())
    })?;
    Ok(report)
}

fn difference(model: &CompiledModel, ours: (&Store, &Built), clean: (&Store, &Built)) -> Result<Option<String>> {
    let headings = model.columns();
    let (stored, rebuilt) = (ours.0.read_cells(&[ours.1], &headings)?, clean.0.read_cells(&[clean.1], &headings)?);
    if stored.len() != rebuilt.len() {
        return Ok(Some(format!("it has {}, and a clean build has {}", counted(stored.len(), "row"), rebuilt.len())));
    }
    for heading in &headings {
        if let Some(row) = stored.column(&heading.name)?.differences(heading.ty, rebuilt.column(&heading.name)?).next()
        {
            let (was, is) = (stored.shown(row, &heading.name), rebuilt.shown(row, &heading.name));
            return Ok(Some(format!("`{}` is {was} in row {}, and a clean build gives {is}", heading.name, row + 1)));
        }
    }
    Ok(None)
}
