//! How the rows of one version of a cell differ from those of another.

use std::collections::BTreeMap;

use ruleoff_column::{Heading, NO_ROW, Rows};
use ruleoff_schema::Type;
use ruleoff_store::{Built, CellLayout, Store, chunks_of};
use serde::Serialize;
use utoipa::ToSchema;

use crate::error::Result;
use crate::frame::{Entity, Frame};
use crate::row_keys::{field_headings, key_headings, key_text};

/// Of the cells that are compared at once.
const MOST_ROWS: usize = 1 << 19;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Change {
    Added,
    Removed,
    Changed,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct RowDiff {
    pub change: Change,
    /// As `explain --key` takes it.
    pub key: String,
    pub fields: Vec<FieldDiff>,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct FieldDiff {
    pub field: String,
    pub old: Option<String>,
    pub new: Option<String>,
}

/// Its first field stands for all.
impl std::fmt::Display for RowDiff {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let row = if self.key.is_empty() { "its row".into() } else { format!("the row {}", self.key) };
        match (self.change, self.fields.first()) {
            (Change::Changed, Some(FieldDiff { field, old, new })) => {
                let [old, new] = [old, new].map(|value| value.as_deref().unwrap_or("null"));
                write!(f, "{field} in {row} is {new}, not {old}")
            }
            (Change::Removed, _) => write!(f, "{row} has gone"),
            _ => write!(f, "{row} has come"),
        }
    }
}

/// Where a total moves, so does every weight. The rows that set it off have more fields changed, and go first.
/// Gives how many it leaves out.
pub fn keep_telling_rows(rows: &mut Vec<RowDiff>, most: usize) -> usize {
    rows.sort_by_key(|row| std::cmp::Reverse((row.change != Change::Changed, row.fields.len())));
    rows.drain(most.min(rows.len())..).count()
}

/// One version of some cells.
pub(crate) struct Side<'a> {
    pub frame: &'a Frame,
    pub key: &'a [Heading],
    pub fields: &'a [Heading],
}

fn value(rows: &Rows, row: usize, field: &str) -> Option<String> {
    rows.entry(field).and_then(|(heading, column)| column.spelled(row, heading.ty))
}

impl Side<'_> {
    /// Gives a row that only this side has.
    pub fn whole_rows(&self, change: Change) -> impl Fn(usize) -> RowDiff {
        let keys = self.frame.rows.only(self.key);
        move |row| {
            let field = |heading: &Heading| {
                let value = value(&self.frame.rows, row, &heading.name);
                let (old, new) = if change == Change::Added { (None, value) } else { (value, None) };
                FieldDiff { field: heading.name.clone(), old, new }
            };
            RowDiff { change, key: key_text(&keys, row), fields: self.fields.iter().map(field).collect() }
        }
    }
}

/// By cell. `matches` has, for each new row, the old one with its key.
pub(crate) fn row_diffs(old: &Side, new: &Side, matches: &[u32]) -> Vec<Vec<RowDiff>> {
    let (old_rows, new_rows) = (&old.frame.rows, &new.frame.rows);
    let gone = old.fields.iter().filter(|field| new.fields.iter().all(|other| other.name != field.name));
    let mut changed: BTreeMap<usize, Vec<FieldDiff>> = BTreeMap::new();
    for field in new.fields.iter().chain(gone) {
        let (name, ty) = (&field.name, field.ty);
        let stored = old_rows.entry(name).map_or(field, |(heading, _)| heading);
        let (mut before, mut after) = (old_rows.column_or_nulls(stored).take(matches), new_rows.column_or_nulls(field));
        let is_alike = stored.ty == ty || stored.ty.is_exact() && ty.is_exact();
        if !is_alike {
            (before, after) = (before.fitted(stored.ty, Type::Text).0, after.fitted(ty, Type::Text).0);
        }
        for row in
            after.differences(if is_alike { ty } else { Type::Text }, &before).filter(|&row| matches[row] != NO_ROW)
        {
            let (old, new) = (value(old_rows, matches[row] as usize, name), value(new_rows, row, name));
            changed.entry(row).or_default().push(FieldDiff { field: name.clone(), old, new });
        }
    }
    let mut is_matched = vec![false; old_rows.len()];
    matches.iter().filter(|&&row| row != NO_ROW).for_each(|&row| is_matched[row as usize] = true);
    let (added, removed, keys) =
        (new.whole_rows(Change::Added), old.whole_rows(Change::Removed), new_rows.only(new.key));
    let cell = |cell: usize| {
        let kept = new.frame.range(cell).filter_map(|row| match matches[row] {
            NO_ROW => Some(added(row)),
            _ => Some(RowDiff { fields: changed.remove(&row)?, change: Change::Changed, key: key_text(&keys, row) }),
        });
        kept.chain(old.frame.range(cell).filter(|&row| !is_matched[row]).map(&removed)).collect()
    };
    (0..new.frame.entities.len()).map(cell).collect()
}

/// For each new row, the old one with its key. Where the key is another, none is.
pub(crate) fn matches(old: (&Frame, &[Heading]), new: (&Frame, &[Heading])) -> Vec<u32> {
    let is_widened = |(old, new): (&Heading, &Heading)| old.name == new.name && new.ty.holds(old.ty);
    match old.1.len() == new.1.len() && old.1.iter().zip(new.1).all(is_widened) {
        true => new.0.matches(old.0, new.1),
        false => vec![NO_ROW; new.0.rows.len()],
    }
}

/// An old and a new version of a cell, where there is one.
pub(crate) type Versions<'a> = [Option<&'a Built>; 2];

/// Whether they are the very same stored values.
fn are_one([old, new]: Versions) -> bool {
    let places =
        |layout: &'_ CellLayout| Vec::from_iter(layout.fields.iter().map(|field| (field.name.clone(), field.part)));
    old.zip(new).map_or(old.is_none() && new.is_none(), |(old, new)| {
        old.parts == new.parts
            && old.layout.aliases == new.layout.aliases
            && (old.layout == new.layout || places(&old.layout) == places(&new.layout))
    })
}

/// For each pair, how its rows differ. The old versions are read from the first store. No model is needed.
pub(crate) fn stored_diffs(stores: [&Store; 2], pairs: &[Versions]) -> Result<Vec<Vec<RowDiff>>> {
    let mut alike: BTreeMap<_, Vec<usize>> = BTreeMap::new();
    for (place, pair) in pairs.iter().enumerate().filter(|(_, pair)| !are_one(**pair)) {
        alike
            .entry(pair.map(|built| built.map(|built| std::sync::Arc::as_ptr(&built.layout))))
            .or_default()
            .push(place);
    }
    let mut diffs = vec![Vec::new(); pairs.len()];
    let size = |&place: &usize| pairs[place].iter().flatten().map(|built| built.row_count()).sum();
    for places in alike.values().flat_map(|places| chunks_of(places, MOST_ROWS, size)) {
        let read = |side: usize| -> Result<_> {
            let cells: Vec<&Built> = places.iter().filter_map(|&place| pairs[place][side]).collect();
            let [key, fields] =
                [key_headings, field_headings].map(|of| cells.first().map(|built| of(built)).unwrap_or_default());
            let rows = stores[side].read_cells(&cells, &[&key[..], &fields].concat())?;
            let sizes = places.iter().map(|&place| (Entity::default(), pairs[place][side].map_or(0, Built::row_count)));
            Ok((Frame::new(rows, sizes), key, fields))
        };
        let (old, new) = (read(0)?, read(1)?);
        let matches = matches((&old.0, &old.1), (&new.0, &new.1));
        let [old, new] = [&old, &new].map(|(frame, key, fields)| Side { frame, key, fields });
        places.iter().zip(row_diffs(&old, &new, &matches)).for_each(|(&place, rows)| diffs[place] = rows);
    }
    Ok(diffs)
}
