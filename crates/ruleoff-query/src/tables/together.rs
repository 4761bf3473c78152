//! Cells for queries that run for one entity after another. The first to ask has them surveyed and read for all.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;
use std::sync::Arc;

use datafusion::error::Result;
use parking_lot::Mutex;
use ruleoff_column::{Heading, Rows};
use ruleoff_mart::{Assessed, Selection, State, Survey};
use ruleoff_schema::{Date, ENTITY_ID};

use super::listing::{Listing, Part};
use super::mart::read_cells;
use super::{Filters, Reader, external};

/// A cell that a query read, or would have if it were built.
#[derive(Clone, Debug)]
pub struct Met {
    /// Its place among the mart's.
    pub model: usize,
    pub entity: Arc<str>,
    pub date: Date,
    /// Where it is missing, failed, or open and stale.
    pub fault: Option<State>,
}

/// A model's cells of one date.
struct Day {
    date: Date,
    /// By entity, the model whose cell stands in for one that it has yet to give rise to.
    forerunners: HashMap<Arc<str>, usize>,
    /// In the order of their entities, each with its place among the rows.
    cells: Vec<(Assessed, Range<usize>)>,
    /// By the columns that were asked for.
    rows: Mutex<Vec<(Vec<Heading>, Rows)>>,
}

/// A model, its first and last date, and the entities that were asked for: none for ours, and else these, or all.
type Asked = (usize, Date, Date, Option<BTreeSet<String>>);

#[derive(Default)]
pub(crate) struct Together {
    entities: BTreeSet<String>,
    dates: Mutex<Option<Vec<Date>>>,
    days: Mutex<HashMap<Asked, Arc<[Arc<Day>]>>>,
    pub met: Mutex<Vec<Met>>,
}

fn stands(cell: &Assessed) -> bool {
    cell.state == State::Fresh || cell.waived || cell.closed && cell.state == State::Stale
}

impl Day {
    fn rows_of(&self, reader: &Reader, cell: usize, wanted: &[Heading]) -> ruleoff_store::Result<Rows> {
        let mut known = self.rows.lock();
        if let Some((_, rows)) = known.iter().find(|(headings, _)| headings == wanted) {
            return Ok(rows.slice(self.cells[cell].1.clone()));
        }
        let cells: Vec<_> =
            self.cells.iter().filter_map(|(cell, _)| Some((&*cell.entity, self.date, cell.built()?))).collect();
        let rows = read_cells(reader.snapshot.store(), &cells, wanted)?;
        known.push((wanted.into(), rows.clone()));
        Ok(rows.slice(self.cells[cell].1.clone()))
    }
}

impl Together {
    pub fn new(entities: BTreeSet<String>) -> Together {
        Together { entities, ..Together::default() }
    }

    fn survey(&self, reader: &Reader, (model, first, last, others): &Asked) -> ruleoff_mart::Result<Arc<[Arc<Day>]>> {
        let (compiled, mut days) = (&reader.mart.models[*model], BTreeMap::new());
        let entities = Some(others.as_ref().unwrap_or(&self.entities).clone()).filter(|named| !named.is_empty());
        let selection = Selection {
            models: vec![compiled.name.clone()],
            entities: entities.unwrap_or_else(|| reader.visibility.entities_to_survey()),
            dates: ruleoff_schema::DateRange { first: *first, last: *last },
            ..Selection::default()
        };
        let survey = Survey::new(&reader.mart, reader.snapshot.clone())?;
        survey.each_day_to_read(&selection, |mut day| {
            let cells = std::mem::take(&mut day.cells[*model]).into_iter();
            days.insert(day.date, cells.map(|cell| (cell.entity.clone(), (*model, cell))).collect::<BTreeMap<_, _>>());
            Ok(())
        })?;
        for (other, date, cell) in
            survey.unready_forerunners(*model, &selection)?.into_iter().filter(|(.., cell)| !stands(cell))
        {
            days.entry(date).or_default().entry(cell.entity.clone()).or_insert((other, cell));
        }
        let day = |(date, cells): (Date, BTreeMap<Arc<str>, (usize, Assessed)>)| {
            let (mut day, mut end) =
                (Day { date, forerunners: HashMap::new(), cells: Vec::new(), rows: Mutex::default() }, 0);
            for (entity, (of, mut cell)) in
                cells.into_iter().filter(|(entity, _)| reader.visibility.shows_cell(compiled, entity))
            {
                if of != *model {
                    day.forerunners.insert(entity, of);
                    cell.cell = None;
                }
                let start = end;
                end += cell.built().map_or(0, |built| built.row_count());
                day.cells.push((cell, start..end));
            }
            Arc::new(day)
        };
        Ok(days.into_iter().map(day).collect())
    }

    pub(super) fn list(&self, reader: &Arc<Reader>, model: usize, filters: &Filters) -> Result<Listing> {
        let all_dates = match &mut *self.dates.lock() {
            Some(dates) => dates.clone(),
            unknown => unknown
                .insert(
                    Survey::new(&reader.mart, reader.snapshot.clone())
                        .and_then(|survey| survey.all_dates())
                        .map_err(external)?,
                )
                .clone(),
        };
        let Some(dates) = filters.date_range(all_dates)? else { return Ok(Listing::ready(Vec::new())) };
        let named = filters.confined(ENTITY_ID)?;
        let asked = (
            model,
            dates.first,
            dates.last,
            Some(named.clone()).filter(|named| named.is_empty() || !named.is_subset(&self.entities)),
        );
        let known = self.days.lock().get(&asked).cloned();
        let days = known.map_or_else(|| self.survey(reader, &asked).map_err(external), Ok)?;
        self.days.lock().insert(asked, days.clone());

        let mut cells: Vec<(&Arc<Day>, usize)> = Vec::new();
        for day in days.iter() {
            let place = |entity: &String| day.cells.binary_search_by(|(cell, _)| (*cell.entity).cmp(entity)).ok();
            cells.extend(
                (0..if named.is_empty() { day.cells.len() } else { 0 })
                    .chain(named.iter().filter_map(place))
                    .map(|cell| (day, cell)),
            );
        }
        filters.retain(&mut cells, |(day, cell)| (&day.cells[*cell].0.entity, day.date))?;
        let mut parts = Vec::new();
        for (day, place) in cells {
            let (cell, rows) = &day.cells[place];
            let model = day.forerunners.get(&cell.entity).copied().unwrap_or(model);
            let (entity, date) = (cell.entity.clone(), day.date);
            self.met.lock().push(Met {
                model,
                entity: entity.clone(),
                date,
                fault: (!stands(cell)).then_some(cell.state),
            });
            parts.extend(cell.built().map(|_| (Part { date, entity, rows: rows.len() }, (day.clone(), place))));
        }
        let reader = reader.clone();
        Ok(Listing::new(parts, move |parts, wanted| {
            let rows = parts.iter().map(|(_, (day, cell))| day.rows_of(&reader, *cell, wanted).map_err(external));
            Ok(Rows::joined(rows.collect::<Result<_>>()?))
        }))
    }
}
