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
//! share one [`Makeup`], so the catalog holds it once for all of them.

use std::sync::Arc;

use ruleoff_column::{Heading, Rows};
use ruleoff_schema::{CommitId, Fingerprint, SourceRule, Type};
use serde::{Deserialize, Serialize};

use crate::packing::{Numbering, numbered};
use crate::{DataFile, Result, RowRange, Store};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Cell {
    /// The commit that stored this record.
    pub commit: CommitId,
    pub built: Option<Arc<Built>>,
    /// Why the last build failed. `built` is then what an earlier one left.
    pub failure: Option<Arc<str>>,
    pub waiver: Option<Arc<Waiver>>,
}

/// Cells of one model and date, each with its entity.
pub type EntityCells = Vec<(Arc<str>, Cell)>;

/// Someone accepted that a closed cell differs from what a build would give.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Waiver {
    /// It covers the warehouse as of this commit, and the model as it was then defined.
    pub through: CommitId,
    pub definition: Fingerprint,
    /// Why the cell was not fresh.
    pub difference: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Built {
    /// The source of the batch that the rows come from.
    pub source: Arc<str>,
    pub makeup: Arc<Makeup>,
    /// Each has all the cell's rows. A cell without rows has no parts.
    pub parts: Vec<RowRange>,
    pub failed_checks: Vec<FailedCheck>,
}

/// A check is stored as a field. This says, without reading it, that some rows do not pass.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FailedCheck {
    pub field: String,
    pub rows: u32,
    /// Someone accepted it, and none of the cell's values has changed since.
    pub waived: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Makeup {
    /// How the set of rows came about.
    pub rows: Stamp,
    /// The columns that tell rows apart, which the rows are sorted by. They are in part 0.
    pub key: Vec<(String, Type)>,
    pub fields: Vec<StoredField>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct StoredField {
    pub name: String,
    pub ty: Type,
    pub part: u32,
    pub stamp: Stamp,
}

/// A stamp may name [`CommitId::PENDING`], which reads back as the commit that stored it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Stamp {
    pub definition: Fingerprint,
    /// The commit as of which the set of base rows was read.
    pub read_at: CommitId,
    /// The base columns that were read, each with the commit that it was read at.
    pub inputs: Vec<(String, CommitId)>,
    pub readings: Vec<Reading>,
    /// The commit that last computed the values.
    pub computed: CommitId,
    /// The commit that last found them different.
    pub changed: CommitId,
}

/// What one lookup read of a reference table.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Reading {
    pub lookup: String,
    pub definition: Fingerprint,
    pub table: String,
    pub sources: SourceRule,
    /// With none, only whether the key was found.
    pub columns: Vec<String>,
    pub at: CommitId,
}

impl Makeup {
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

    pub fn stamps(&self) -> impl Iterator<Item = &Stamp> {
        std::iter::once(&self.rows).chain(self.fields.iter().map(|field| &field.stamp))
    }

    /// The commit that last changed a row or value.
    pub fn changed(&self) -> CommitId {
        self.stamps().map(|stamp| stamp.changed).max().unwrap_or_default()
    }

    fn committed(mut self, commit: CommitId) -> Makeup {
        for stamp in std::iter::once(&mut self.rows).chain(self.fields.iter_mut().map(|field| &mut field.stamp)) {
            let inputs = stamp.inputs.iter_mut().map(|(_, at)| at);
            let ids = [&mut stamp.read_at, &mut stamp.computed, &mut stamp.changed].into_iter().chain(inputs);
            ids.filter(|id| **id == CommitId::PENDING).for_each(|id| *id = commit);
        }
        self
    }
}

impl Built {
    pub fn row_count(&self) -> usize {
        self.parts.first().map_or(0, |part| part.len as usize)
    }
}

impl Store {
    /// The rows of `cells`, end to end. A column that a cell lacks is null there. One that it stores as another type is
    /// converted if that loses nothing, and is null otherwise.
    pub fn read_cells(&self, cells: &[&Built], headings: &[Heading]) -> Result<Rows> {
        let cells: Vec<&Built> = cells.iter().copied().filter(|cell| cell.row_count() > 0).collect();
        let places = |cell: &Built| -> Vec<Option<(usize, Type)>> {
            let readable = |heading: &Heading| {
                cell.makeup.column(&heading.name).filter(|&(_, ty)| heading.ty.union(ty) == heading.ty)
            };
            headings.iter().map(readable).collect()
        };
        // Cells whose columns lie alike are read together, however they are interleaved.
        let mut alike: Vec<(Vec<_>, Vec<usize>)> = Vec::new();
        for (index, cell) in cells.iter().enumerate() {
            let known = alike
                .iter()
                .position(|(_, members)| Arc::ptr_eq(&cells[members[members.len() - 1]].makeup, &cell.makeup));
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

    fn read_alike(&self, cells: &[&Built], headings: &[Heading], places: &[Option<(usize, Type)>]) -> Result<Rows> {
        let mut rows = Rows::new(cells.iter().map(|cell| cell.row_count()).sum());
        for part in places.iter().flatten().map(|&(part, _)| part).collect::<std::collections::BTreeSet<_>>() {
            let here =
                || headings.iter().zip(places).filter_map(|(h, place)| Some((h, place.filter(|p| p.0 == part)?.1)));
            let stored: Vec<Heading> = here().map(|(heading, ty)| Heading::new(&heading.name, ty)).collect();
            let ranges = cells.iter().map(|cell| cell.parts.get(part)).collect::<Option<Vec<_>>>();
            let ranges = ranges.ok_or_else(|| crate::StoreError::Damaged(format!("a cell has no part {part}")))?;
            let read = self.read(&ranges, &stored)?;
            for ((heading, ty), (_, column)) in here().zip(read.iter()) {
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

#[derive(Serialize, Deserialize)]
struct Packed {
    files: Vec<Arc<DataFile>>,
    sources: Vec<Arc<str>>,
    makeups: Vec<Arc<Makeup>>,
    cells: Vec<PackedCell>,
}

#[derive(Serialize, Deserialize)]
struct PackedCell {
    entity: Arc<str>,
    built: Option<PackedBuilt>,
    failure: Option<Arc<str>>,
    waiver: Option<Arc<Waiver>>,
}

#[derive(Serialize, Deserialize)]
struct PackedBuilt {
    source: u32,
    makeup: u32,
    len: u32,
    /// File and start.
    parts: Vec<(u32, u32)>,
    failed_checks: Vec<FailedCheck>,
}

/// Packs the changed cells of one model and date. An empty record removes a cell.
pub fn pack(cells: &[(Arc<str>, Cell)]) -> Result<Vec<u8>> {
    let (mut files, mut sources, mut makeups) = (Numbering::new(), Numbering::new(), Numbering::new());
    let packed = cells.iter().map(|(entity, cell)| PackedCell {
        entity: entity.clone(),
        built: cell.built.as_ref().map(|built| PackedBuilt {
            source: sources.number(&built.source),
            makeup: makeups.number(&built.makeup),
            len: built.row_count() as u32,
            parts: built.parts.iter().map(|part| (files.number(&part.file), part.start)).collect(),
            failed_checks: built.failed_checks.clone(),
        }),
        failure: cell.failure.clone(),
        waiver: cell.waiver.clone(),
    });
    let cells = packed.collect();
    Ok(postcard::to_stdvec(&Packed { files: files.items, sources: sources.items, makeups: makeups.items, cells })?)
}

/// Cells that were packed by another process, and are yet to be committed.
pub fn unpack_pending(packed: &[u8]) -> Result<EntityCells> {
    Ok(unpack(packed, CommitId::PENDING)?
        .into_iter()
        .map(|(entity, cell)| (entity, cell.unwrap_or_default()))
        .collect())
}

/// Just the makeups of a packed list, which stand before its cells.
pub(crate) fn unpack_makeups(packed: &[u8]) -> Result<Vec<Arc<Makeup>>> {
    let (_, _, makeups): (Vec<DataFile>, Vec<&str>, _) = postcard::take_from_bytes(packed)?.0;
    Ok(makeups)
}

pub(crate) fn unpack(packed: &[u8], commit: CommitId) -> Result<Vec<(Arc<str>, Option<Cell>)>> {
    let Packed { files, sources, makeups, cells } = postcard::from_bytes(packed)?;
    let makeups: Vec<_> =
        makeups.into_iter().map(|makeup| Arc::new(Arc::unwrap_or_clone(makeup).committed(commit))).collect();
    let built = |PackedBuilt { source, makeup, len, parts, failed_checks }| -> Result<Built> {
        let part = |(file, start)| Ok(RowRange { file: numbered(&files, file)?, start, len });
        let parts = parts.into_iter().map(part).collect::<Result<_>>()?;
        Ok(Built { source: numbered(&sources, source)?, makeup: numbered(&makeups, makeup)?, parts, failed_checks })
    };
    let unpacked = cells.into_iter().map(|packed| {
        let cell = Cell {
            commit,
            built: packed.built.map(built).transpose()?.map(Arc::new),
            failure: packed.failure,
            waiver: packed.waiver,
        };
        Ok((
            packed.entity,
            Some(cell).filter(|cell| cell.built.is_some() || cell.failure.is_some() || cell.waiver.is_some()),
        ))
    });
    unpacked.collect()
}
