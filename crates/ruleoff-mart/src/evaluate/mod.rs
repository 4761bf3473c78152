//! Computes a model's rows from the rows of its `from`: filter, look up, perhaps group, then each field in turn.

mod carry;
mod level;
mod lookups;

mod reclass;

use std::collections::BTreeSet;
use std::sync::Arc;

use ruleoff_column::{Groups, Heading, NO_ROW, Rows, SortKeys};
use ruleoff_expr::{Failure, Scope};

use crate::frame::{Entity, Frame, Pool, is_idle_member};
use crate::model::{CompiledModel, Parts};

pub(crate) use carry::{Carry, RunningTotals};
pub(crate) use level::Level;
pub(crate) use lookups::{ByCode, Extent, Found, Lookups, Observer};

type Result<T> = std::result::Result<T, Failure>;

/// Why a back-fill cannot go into a cell as it stands.
pub(crate) const ROWS_DIFFER: &str = "its rows are no longer those that were stored";

/// Hands `then` the level at which fields have a value per stored row: the rows themselves, or their groups.
///
/// With `stored`, those are just the rows that it has, and its fields stand in for the model's own. If it comes without
/// its key, the rows are known to be the same.
pub(crate) fn with_rows<T>(
    lookups: &Lookups,
    mut input: Frame,
    find_keys: bool,
    stored: Option<&Frame>,
    then: impl FnOnce(&Level) -> Result<T>,
) -> Result<T> {
    let model = lookups.model;
    let is_late = |place: usize| lookups.carry.is_none_or(|carry| !carry.is_early[place]);
    for (_, filter) in model.filters.iter().enumerate().filter(|&(place, _)| is_late(place)) {
        let passes =
            filter.evaluate(&Level::new(lookups, &input)).map_err(|failure| Failure(format!("`where`: {failure}")))?;
        input = input.take(&passes.true_rows());
    }
    if let Some(reclass) = &model.reclass {
        input = reclass::with_entries(lookups, reclass, input)?;
    }
    if let Some(stored) =
        stored.filter(|stored| model.key.iter().all(|key| stored.rows.get(&key.name).is_none()) && !model.is_grouped())
    {
        if !stored.cells().map(|(_, rows)| rows).eq(input.cells().map(|(_, rows)| rows)) {
            return Err(Failure(ROWS_DIFFER.into()));
        }
    } else if let Some(stored) = stored.filter(|_| !model.is_grouped()) {
        let rows = stored.matches(&input, &model.key);
        if rows.contains(&NO_ROW) {
            return Err(Failure(ROWS_DIFFER.into()));
        }
        if rows.len() < input.rows.len() {
            input = input.take(&rows);
        }
    }
    let rows = Level::new(lookups, &input);
    for (index, _) in model.lookups.iter().enumerate().filter(|(_, lookup)| find_keys && !lookup.optional) {
        rows.found(index)?;
    }
    let Some(grouping) = &model.grouping else { return then(&rows.with_stored(stored)) };

    let keys = grouping.iter().map(|slot| rows.slot(slot, None)).collect::<Result<Vec<_>>>()?;
    let make = || keys.iter().fold(SortKeys::of_groups(rows.cells()), SortKeys::then).groups();
    let groups: Arc<Groups> = match &model.shared_grouping {
        // Without a key, even a cell that has no rows has its one total.
        _ if keys.is_empty() => input.groups().into(),
        Some(columns) => input.grouped_by(columns, make),
        None => make().into(),
    };
    let key_rows =
        model.key.iter().zip(&keys).fold(Rows::new(groups.count()), |all, (heading, key)| {
            all.with(heading.clone(), key.take(&groups.first_rows))
        });
    let before = |row: usize| groups.first_rows.partition_point(|&first| (first as usize) < row);
    let grouped = input.remade(key_rows, |cell, end| if keys.is_empty() { cell + 1 } else { before(end) });
    if stored.is_some_and(|stored| {
        stored.rows.len() != groups.count() || stored.matches(&grouped, &model.key).contains(&NO_ROW)
    }) {
        return Err(Failure(ROWS_DIFFER.into()));
    }
    then(&Level::new(lookups, &grouped).of_groups(&rows, &groups).with_stored(stored))
}

/// Evaluates `parts` for the cells of `entities`, hands the results to `keep`, and gives the cells that failed.
///
/// Many cells go at once. If that fails, each goes alone, so that one cell's failure never touches another.
pub(crate) fn each_cell(
    lookups: &Lookups,
    (inputs, headings): (&Pool, &[Heading]),
    entities: &[Entity],
    parts: &Parts,
    stored: Option<&Pool>,
    mut keep: impl FnMut(Frame),
) -> Vec<(Entity, Failure)> {
    let mut attempt = |entities: &[Entity]| {
        let (stored, misses) =
            (stored.map(|stored| Frame::concat(stored.runs(entities))), lookups.misses.borrow().clone());
        let result = evaluate(lookups, Frame::concat(inputs.runs_of(entities, Some(headings))), parts, stored.as_ref());
        result.map(&mut keep).inspect_err(|_| drop(lookups.misses.replace(misses)))
    };
    let mut failures = Vec::new();
    for chunk in inputs.chunks(entities) {
        if attempt(chunk).is_err() {
            failures.extend(chunk.chunks(1).filter_map(|cell| Some((cell[0].clone(), attempt(cell).err()?))));
        }
    }
    failures
}

/// The key, if the rows are among `parts`, and the fields that are.
fn evaluate(lookups: &Lookups, input: Frame, parts: &Parts, stored: Option<&Frame>) -> Result<Frame> {
    with_rows(lookups, input, parts.rows, stored, |level| {
        let model = lookups.model;
        let mut rows = Rows::new(level.frame.rows.len());
        for heading in model.key.iter().filter(|key| parts.rows && !is_idle_member(&key.name, &level.frame.rows)) {
            rows.set(heading.clone(), level.frame.rows.column(&heading.name)?.clone());
        }
        for &field in &parts.fields {
            rows.set(model.fields[field].heading.clone(), level.field(field)?);
        }
        Ok(level.frame.with_rows(rows))
    })
}

/// The stored fields that computing `fields` alone reads.
pub(crate) fn named_by(model: &CompiledModel, fields: &BTreeSet<usize>) -> BTreeSet<usize> {
    let named = fields.iter().flat_map(|&field| &model.fields[field].needs.fields);
    named.copied().filter(|named| !fields.contains(named) && !model.fields[*named].is_key).collect()
}
