//! The cells of one model and date as the catalog holds them. Each file, source, read and layout stands once.

use std::sync::Arc;

use ruleoff_schema::{CommitId, Fingerprint, Type};
use serde::{Deserialize, Serialize};

use super::RestatedFor;
use super::{Built, Cell, CellLayout, EntityCells, FailedCheck, Read, Stamp, StoredField, Waiver};
use crate::packing::{Numbering, numbered};
use crate::{DataFile, Result, RowRange};

/// It stands before the cells, so that it can be read without them.
#[derive(Serialize, Deserialize)]
struct Shared {
    files: Vec<Arc<DataFile>>,
    sources: Vec<Arc<str>>,
    reads: Vec<Arc<Read>>,
    layouts: Vec<PackedLayout>,
}

#[derive(Serialize, Deserialize)]
struct PackedLayout {
    rows: PackedStamp,
    key: Vec<(String, Type)>,
    /// Name, type, part and stamp.
    fields: Vec<(String, Type, u32, PackedStamp)>,
    aliases: Vec<(String, String)>,
}

#[derive(Serialize, Deserialize)]
struct PackedStamp {
    definition: Fingerprint,
    reads: Vec<u32>,
    computed: CommitId,
    changed: CommitId,
}

#[derive(Serialize, Deserialize)]
struct PackedCell {
    entity: Arc<str>,
    built: Option<PackedBuilt>,
    failure: Option<Arc<str>>,
    waiver: Option<Arc<Waiver>>,
    causes: Vec<RestatedFor>,
}

#[derive(Serialize, Deserialize)]
struct PackedBuilt {
    source: u32,
    layout: u32,
    len: u32,
    /// File and start.
    parts: Vec<(u32, u32)>,
    failed_checks: Vec<FailedCheck>,
}

/// Packs the changed cells of one model and date. An empty record removes a cell.
pub fn pack(cells: &[(Arc<str>, Cell)]) -> Result<Vec<u8>> {
    let (mut files, mut sources, mut layouts) = (Numbering::new(), Numbering::new(), Numbering::new());
    let cells = cells.iter().map(|(entity, cell)| PackedCell {
        entity: entity.clone(),
        built: cell.built.as_ref().map(|built| PackedBuilt {
            source: sources.number(&built.source),
            layout: layouts.number(&built.layout),
            len: built.row_count() as u32,
            parts: built.parts.iter().map(|part| (files.number(&part.file), part.start)).collect(),
            failed_checks: built.failed_checks.clone(),
        }),
        failure: cell.failure.clone(),
        waiver: cell.waiver.clone(),
        causes: cell.causes.clone(),
    });
    let (cells, mut reads): (Vec<PackedCell>, _) = (cells.collect(), Numbering::new());
    let mut stamp = |stamp: &Stamp| PackedStamp {
        definition: stamp.definition,
        reads: stamp.reads.iter().map(|read| reads.number(read)).collect(),
        computed: stamp.computed,
        changed: stamp.changed,
    };
    let layouts = layouts.items.iter().map(|layout| PackedLayout {
        rows: stamp(&layout.rows),
        key: layout.key.clone(),
        aliases: layout.aliases.clone(),
        fields: layout
            .fields
            .iter()
            .map(|field| (field.name.clone(), field.ty, field.part, stamp(&field.stamp)))
            .collect(),
    });
    let layouts = layouts.collect();
    Ok(postcard::to_stdvec(&(
        Shared { files: files.items, sources: sources.items, reads: reads.items, layouts },
        cells,
    ))?)
}

/// A record cannot know the number of the commit that will store it, so it is told when it is read.
fn layouts(mut reads: Vec<Arc<Read>>, layouts: Vec<PackedLayout>, commit: CommitId) -> Result<Vec<Arc<CellLayout>>> {
    let known = |at: CommitId| if at == CommitId::PENDING { commit } else { at };
    reads.iter_mut().map(Arc::make_mut).for_each(|read| read.at = known(read.at));
    let stamp = |packed: PackedStamp| -> Result<Stamp> {
        let reads = packed.reads.into_iter().map(|read| numbered(&reads, read)).collect::<Result<_>>()?;
        Ok(Stamp {
            definition: packed.definition,
            reads,
            computed: known(packed.computed),
            changed: known(packed.changed),
        })
    };
    let layout = |PackedLayout { rows, key, fields, aliases }| {
        let field = |(name, ty, part, packed)| Ok(StoredField { name, ty, part, stamp: stamp(packed)? });
        Ok(CellLayout {
            rows: stamp(rows)?,
            key,
            aliases,
            fields: fields.into_iter().map(field).collect::<Result<_>>()?,
        }
        .into())
    };
    layouts.into_iter().map(layout).collect()
}

/// Cells that were packed by another process, and are yet to be committed.
pub fn unpack_pending(packed: &[u8]) -> Result<EntityCells> {
    unpack(packed, CommitId::PENDING)
}

pub(crate) fn unpack_layouts(packed: &[u8], commit: CommitId) -> Result<Vec<Arc<CellLayout>>> {
    let shared: Shared = postcard::take_from_bytes(packed)?.0;
    layouts(shared.reads, shared.layouts, commit)
}

pub(crate) fn unpack(packed: &[u8], commit: CommitId) -> Result<EntityCells> {
    let (Shared { files, sources, reads, layouts: packed }, cells): (_, Vec<PackedCell>) =
        postcard::from_bytes(packed)?;
    let layouts = layouts(reads, packed, commit)?;
    let built = |PackedBuilt { source, layout, len, parts, failed_checks }| -> Result<Built> {
        let part = |(file, start)| Ok(RowRange { file: numbered(&files, file)?, start, len });
        let parts = parts.into_iter().map(part).collect::<Result<_>>()?;
        Ok(Built { source: numbered(&sources, source)?, layout: numbered(&layouts, layout)?, parts, failed_checks })
    };
    let unpacked = cells.into_iter().map(|PackedCell { entity, built: packed, failure, waiver, causes }| {
        Ok((entity, Cell { commit, built: packed.map(built).transpose()?.map(Arc::new), failure, waiver, causes }))
    });
    unpacked.collect()
}
