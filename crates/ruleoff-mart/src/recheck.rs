//! Compares each fresh cell with a clean build, which is made in a trial that has the warehouse and no mart.

use std::collections::BTreeMap;
use std::collections::BTreeSet;

use ruleoff_column::Heading;
use ruleoff_schema::{Date, counted};
use ruleoff_store::chunks_of;
use ruleoff_store::{Built, Note, Snapshot, Store};
use serde::Serialize;

use crate::build::{BuildOptions, build};
use crate::error::Result;
use crate::frame::{Entity, Frame};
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
            let (mut compared, mut differences) = (Vec::new(), Vec::new());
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
                report.cells += 1;
                match (theirs.and_then(|cell| cell.built.as_deref()), theirs.and_then(|cell| cell.failure.as_ref())) {
                    (Some(built), _) if built.row_count() == stored.row_count() => {
                        compared.push((&cell.entity, [stored, built]))
                    }
                    (Some(built), _) => {
                        let (ours, theirs) = (counted(stored.row_count(), "row"), built.row_count());
                        differences
                            .push((cell.entity.clone(), format!("it has {ours}, and a clean build has {theirs}")));
                    }
                    (None, failure) => {
                        let why = failure.map_or(String::new(), |why| format!(": {why}"));
                        differences.push((cell.entity.clone(), format!("a clean build gives no cell{why}")));
                    }
                }
            }
            for cells in chunks_of(&compared, ROWS_AT_ONCE, |(_, [built, _])| built.row_count()) {
                differences.extend(first_differences(model, [snapshot.store(), &trial], cells)?);
            }
            differences.sort();
            report.mismatches.extend(differences.into_iter().map(|(entity, difference)| Mismatch {
                model: model.name.clone(),
                entity_id: entity.to_string(),
                effective_date: day.date,
                difference,
            }));
        }
        Ok(())
    })?;
    Ok(report)
}

const ROWS_AT_ONCE: usize = 1 << 19;

/// A stored cell and a clean one, with as many rows.
type Compared<'c> = (&'c Entity, [&'c Built; 2]);

/// The first of each cell that has any.
fn first_differences(
    model: &CompiledModel,
    stores: [&Store; 2],
    cells: &[Compared],
) -> Result<BTreeMap<Entity, String>> {
    let (headings, mut found) = (model.columns(), BTreeMap::new());
    let read = |side: usize| {
        Frame::of_cells(
            stores[side],
            &cells.iter().map(|(entity, built)| (*entity, built[side])).collect::<Vec<_>>(),
            &headings,
        )
    };
    let (stored, clean) = (read(0)?, read(1)?);
    for Heading { name, ty } in &headings {
        for row in stored.rows.column(name)?.differences(*ty, clean.rows.column(name)?) {
            let cell = stored.cell_of(row);
            found.entry(stored.entities[cell].clone()).or_insert_with(|| {
                let (was, is, nth) =
                    (stored.rows.shown(row, name), clean.rows.shown(row, name), row - stored.range(cell).start + 1);
                format!("`{name}` is {was} in row {nth}, and a clean build gives {is}")
            });
        }
    }
    Ok(found)
}
