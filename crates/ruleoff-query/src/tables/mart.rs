//! `mart.<model>`: the built cells.

use std::sync::Arc;

use datafusion::error::Result;
use ruleoff_column::{Column, Groups, Heading, Rows};
use ruleoff_mart::CompiledModel;
use ruleoff_mart::{Assessed, Mart, Selection, State, Survey};
use ruleoff_schema::{Date, ENTITY_ID};
use ruleoff_store::{Built, Snapshot, Store};

use super::filters::{Filters, date_heading, entity_heading};
use super::listing::{Listing, Part};
use super::scan::Scanned;
use super::{Reader, external};

impl Reader {
    /// Those that have rows in a system table, and that a query's conditions on its column `model` leave.
    pub(super) fn models_named(&self, filters: &Filters, has_rows: fn(&CompiledModel) -> bool) -> Result<Vec<usize>> {
        let (named, models) = (filters.confined("model")?, &self.mart.models);
        let is_chosen = |model: &CompiledModel| has_rows(model) && (named.is_empty() || named.contains(&model.name));
        Ok((0..models.len()).filter(|&model| is_chosen(&models[model])).collect())
    }

    /// Visits the cells of `models` that a query may want, built or not, each with its model and date.
    pub(super) fn survey(
        &self,
        models: &[usize],
        filters: &Filters,
        mut visit: impl FnMut(usize, Date, Vec<Assessed>),
    ) -> Result<()> {
        let survey = Survey::new(&self.mart, self.snapshot.clone()).map_err(external)?;
        let Some(dates) = filters.date_range(survey.all_dates().map_err(external)?)? else { return Ok(()) };
        let names = models.iter().map(|&model| self.mart.models[model].name.clone()).collect();
        let entities = Some(filters.confined(ENTITY_ID)?).filter(|named| !named.is_empty());
        let entities = entities.unwrap_or_else(|| self.visibility.entities_to_survey());
        let selection = Selection { models: names, entities, dates, ..Selection::default() };
        let mut filtered = Ok(());
        let surveyed = survey.each_day_to_read(&selection, |mut day| {
            for &model in models {
                let mut cells = std::mem::take(&mut day.cells[model]);
                cells.retain(|cell| self.visibility.shows_cell(&self.mart.models[model], &cell.entity));
                filtered = std::mem::replace(&mut filtered, Ok(()))
                    .and(filters.retain(&mut cells, |cell| (&cell.entity, day.date)));
                visit(model, day.date, cells);
            }
            Ok(())
        });
        surveyed.map_err(external).and(filtered)
    }
}

/// The model's columns, then those that are retired. A column whose type was changed gets one that shows every stored
/// value as it is, since an edit alone must never move a number.
pub fn headings(mart: &Mart, snapshot: &Snapshot, model: usize) -> ruleoff_store::Result<Vec<Heading>> {
    let model = &mart.models[model];
    let mut headings = [vec![entity_heading(), date_heading()], model.columns()].concat();
    let is_known = |name: &str, ty| headings.iter().any(|known| known.name == name && known.ty.union(ty) == known.ty);
    for (name, ty) in snapshot.other_columns(&model.stored_as, is_known)? {
        match headings.iter_mut().find(|heading| heading.name == name) {
            Some(heading) => heading.ty = heading.ty.union(ty),
            None => headings.push(Heading::new(name, ty)),
        }
    }
    mart.retain_shown(snapshot, model, &mut headings)?;
    Ok(headings)
}

pub(super) fn table(reader: &Arc<Reader>, name: &str) -> Result<Scanned> {
    let (reader, name, model) = (reader.clone(), name.to_string(), reader.mart.model_index(name).map_err(external)?);
    Ok(Scanned::by_entity(headings(&reader.mart, &reader.snapshot, model).map_err(external)?, move |filters| {
        if let Some(together) = &reader.together {
            return together.list(&reader, model, filters);
        }
        let mut built = Vec::new();
        reader.survey(&[model], filters, |_, date, cells| {
            for cell in cells {
                if cell.state != State::Fresh && !cell.waived {
                    reader
                        .doubtful
                        .lock()
                        .entry((name.clone(), cell.state))
                        .or_default()
                        .insert((date, cell.entity.clone()));
                }
                built.extend(
                    cell.cell
                        .and_then(|cell| cell.built)
                        .map(|rows| (Part { date, entity: cell.entity, rows: rows.row_count() }, rows)),
                );
            }
        })?;
        let store = reader.snapshot.store().clone();
        Ok(Listing::new(built, move |cells, wanted| {
            let cells: Vec<_> = cells.iter().map(|&(part, built)| (&*part.entity, part.date, &**built)).collect();
            read_cells(&store, &cells, wanted).map_err(external)
        }))
    }))
}

/// The rows of some cells, which do not store their own entity and date.
pub fn read_cells(store: &Store, cells: &[(&str, Date, &Built)], wanted: &[Heading]) -> ruleoff_store::Result<Rows> {
    let of_cells = [
        (entity_heading(), Column::from_texts(cells.iter().map(|(entity, ..)| Some(entity)))),
        (date_heading(), Column::whole(cells.iter().map(|(_, date, _)| date.days()).collect())),
    ];
    let is_stored = |heading: &&Heading| of_cells.iter().all(|(own, _)| own != *heading);
    let stored: Vec<Heading> = wanted.iter().filter(is_stored).cloned().collect();
    let mut rows = store.read_cells(&cells.iter().map(|&(.., built)| built).collect::<Vec<_>>(), &stored)?;
    let ranges = cells.iter().scan(0, |end, (.., built)| Some(std::mem::replace(end, *end + built.row_count())..*end));
    let cell_of_row = std::cell::LazyCell::new(|| Groups::of_ranges(ranges).ids);
    for (heading, column) in of_cells.into_iter().filter(|(heading, _)| wanted.contains(heading)) {
        rows.set(heading, column.take(&cell_of_row));
    }
    Ok(rows)
}
