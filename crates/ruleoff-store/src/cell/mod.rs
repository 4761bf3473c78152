//! Cells: the rows of one model for one entity and date, and the record of how they were made.
//!
//! A cell's columns may lie in several files, in the same row order, so that a field can be added without rewriting
//! the rest:
//!
//! ```text
//! part 0  a.parquet[120..170]   security_id, side, quantity, market_value
//! part 1  b.parquet[120..170]   esg_score
//! ```
//!
//! The set of rows, and each field, has a [`Stamp`] that says what it was computed from. Cells that were built together
//! share one [`CellLayout`], so the catalog holds it once for all of them.

mod packed;
mod read;

use std::sync::Arc;

use ruleoff_column::{Heading, Rows};
use ruleoff_schema::{CommitId, Fingerprint, Type};
use serde::{Deserialize, Serialize};

pub use packed::{pack, unpack_pending};
pub(crate) use packed::{unpack, unpack_layouts};
pub use read::{Read, ReadExtent, Stamp, Via};

use crate::{Result, RowRange, Store};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Cell {
    /// The commit that stored this record.
    pub commit: CommitId,
    pub built: Option<Arc<Built>>,
    /// Why the last build failed. `built` is then what an earlier one left.
    pub failure: Option<Arc<str>>,
    pub waiver: Option<Arc<Waiver>>,
    /// Of a record that a restatement stored.
    pub causes: Vec<RestatedFor>,
}

impl Cell {
    /// A record that has nothing removes its cell.
    pub fn is_there(&self) -> bool {
        self.built.is_some() || self.failure.is_some() || self.waiver.is_some()
    }
}

/// A commit that had made a closed cell stale.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RestatedFor {
    pub commit: CommitId,
    /// Those that it bore on. `None` is the set of rows, and so all of them.
    pub fields: Option<Vec<String>>,
}

/// Cells of one model and date, each with its entity.
pub type EntityCells = Vec<(Arc<str>, Cell)>;

/// Someone accepted that a closed cell differs from what a build would give.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Waiver {
    /// It covers the warehouse as of this commit, and the model as it was then defined.
    pub through: CommitId,
    pub definition: Fingerprint,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Built {
    /// The source of the batch that the rows come from.
    pub source: Arc<str>,
    pub layout: Arc<CellLayout>,
    /// Each has all the cell's rows. A cell without rows has no parts.
    pub parts: Vec<RowRange>,
    pub failed_checks: Vec<FailedCheck>,
}

/// A check is stored as a field. This says, without reading it, that some rows do not pass.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FailedCheck {
    pub field: String,
    pub rows: u32,
    /// Someone accepted all of it, and none of the cell's values has changed since.
    pub waived: bool,
    /// Those that were accepted one by one, and still have the values that the check read then.
    pub waived_rows: Vec<WaivedRow>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct WaivedRow {
    /// Its values, with commas between them.
    pub key: String,
    /// Of the values that the check read.
    pub values: Fingerprint,
}

impl FailedCheck {
    /// Whether no failing row is left that has not been accepted.
    pub fn is_waived(&self) -> bool {
        self.open_rows() == 0
    }

    pub fn open_rows(&self) -> usize {
        if self.waived { 0 } else { (self.rows as usize).saturating_sub(self.waived_rows.len()) }
    }
}

/// A cell's key and fields.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct CellLayout {
    /// How the set of rows came about.
    pub rows: Stamp,
    /// The columns that tell rows apart, which the rows are sorted by. They are in part 0.
    pub key: Vec<(String, Type)>,
    pub fields: Vec<StoredField>,
    /// The columns that were renamed after their file was written, each with its name there.
    pub aliases: Vec<(String, String)>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct StoredField {
    pub name: String,
    pub ty: Type,
    pub part: u32,
    pub stamp: Stamp,
}

impl CellLayout {
    /// Its key's, and then its fields.
    pub(crate) fn columns(&self) -> impl Iterator<Item = (String, Type)> {
        self.key.iter().cloned().chain(self.fields.iter().map(|field| (field.name.clone(), field.ty)))
    }

    pub fn field(&self, name: &str) -> Option<&StoredField> {
        self.fields.iter().find(|field| field.name == name)
    }

    /// The part and type of a key column or field.
    pub fn column(&self, name: &str) -> Option<(usize, Type)> {
        let key = self.key.iter().find(|(key, _)| key == name).map(|&(_, ty)| (0, ty));
        key.or_else(|| self.field(name).map(|field| (field.part as usize, field.ty)))
    }

    pub fn name_in_file<'a>(&'a self, column: &'a str) -> &'a str {
        self.aliases.iter().find(|(name, _)| name == column).map_or(column, |(_, alias)| alias)
    }

    pub fn stamps(&self) -> impl Iterator<Item = &Stamp> {
        std::iter::once(&self.rows).chain(self.fields.iter().map(|field| &field.stamp))
    }

    /// All that its parts read, those of its rows first. Many stand several times.
    pub fn reads(&self) -> impl Iterator<Item = &Arc<Read>> {
        self.stamps().flat_map(|stamp| &stamp.reads)
    }

    /// Where a column lies and its stored type, if its values can be had as the heading's type.
    fn place_of(&self, heading: &Heading) -> Option<(usize, Type)> {
        self.column(&heading.name).filter(|&(_, ty)| heading.ty.union(ty) == heading.ty)
    }

    /// The commit that last changed a row or value.
    pub fn changed(&self) -> CommitId {
        self.stamps().map(|stamp| stamp.changed).max().unwrap_or_default()
    }
}

impl Built {
    /// Whether a column would read as null only because the cell was built without it.
    pub fn lacks(&self, heading: &Heading) -> bool {
        self.row_count() > 0 && self.layout.place_of(heading).is_none()
    }

    pub fn row_count(&self) -> usize {
        self.parts.first().map_or(0, |part| part.len as usize)
    }
}

impl Store {
    /// The rows of `cells`, end to end. A column that a cell lacks is null there. One that it stores as another type is
    /// converted if that loses nothing, and is null otherwise.
    pub fn read_cells(&self, cells: &[&Built], headings: &[Heading]) -> Result<Rows> {
        let cells: Vec<&Built> = cells.iter().copied().filter(|cell| cell.row_count() > 0).collect();
        let places = |Built { layout, .. }: &Built| -> Vec<Option<(usize, Heading)>> {
            let place = |heading: &Heading| {
                layout.place_of(heading).map(|(part, ty)| (part, Heading::new(layout.name_in_file(&heading.name), ty)))
            };
            headings.iter().map(place).collect()
        };
        // Cells whose columns lie alike are read together, however they are interleaved.
        let mut alike: Vec<(Vec<_>, Vec<usize>)> = Vec::new();
        for (index, cell) in cells.iter().enumerate() {
            let known = alike
                .iter()
                .position(|(_, members)| Arc::ptr_eq(&cells[members[members.len() - 1]].layout, &cell.layout));
            match known.ok_or_else(|| places(cell)) {
                Ok(group) => alike[group].1.push(index),
                Err(places) => match alike.iter_mut().find(|(known, _)| *known == places) {
                    Some((_, members)) => members.push(index),
                    None => alike.push((places, vec![index])),
                },
            }
        }
        let mut slices: Vec<Rows> = vec![Rows::default(); cells.len()];
        for (places, members) in &alike {
            let rows =
                self.read_alike(&members.iter().map(|&index| cells[index]).collect::<Vec<_>>(), headings, places)?;
            let mut start = 0;
            for run in members.chunk_by(|a, b| a + 1 == *b) {
                let end = start + run.iter().map(|&index| cells[index].row_count()).sum::<usize>();
                slices[run[0]] = rows.slice(start..end);
                start = end;
            }
        }
        slices.retain(|rows| !rows.is_empty());
        slices.insert(0, Rows::empty(headings));
        Ok(Rows::joined(slices))
    }

    fn read_alike(&self, cells: &[&Built], headings: &[Heading], places: &[Option<(usize, Heading)>]) -> Result<Rows> {
        let mut rows = Rows::new(cells.iter().map(|cell| cell.row_count()).sum());
        for part in places.iter().flatten().map(|&(part, _)| part).collect::<std::collections::BTreeSet<_>>() {
            let here = || {
                headings
                    .iter()
                    .zip(places)
                    .filter_map(|(h, place)| Some((h, &place.as_ref().filter(|p| p.0 == part)?.1)))
            };
            let stored: Vec<Heading> = here().map(|(_, stored)| stored.clone()).collect();
            let ranges = cells.iter().map(|cell| cell.parts.get(part)).collect::<Option<Vec<_>>>();
            let ranges = ranges.ok_or_else(|| crate::StoreError::Damaged(format!("a cell has no part {part}")))?;
            let read = self.read(&ranges, &stored)?;
            for ((heading, &Heading { ty, .. }), (_, column)) in here().zip(read.iter()) {
                let column = if heading.ty.holds(ty) { Ok(column.clone()) } else { column.fit(ty, heading.ty) };
                rows.set(
                    heading.clone(),
                    column.map_err(crate::StoreError::file(format!("the stored `{}`", heading.name)))?,
                );
            }
        }
        Ok(rows)
    }
}
