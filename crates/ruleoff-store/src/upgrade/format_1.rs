//! How format 1 differs from format 2.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use ruleoff_column::Heading;
use ruleoff_schema::{
    CommitId, Date, DateRange, EFFECTIVE_DATE, END_DATE, Fingerprint, ProjectFiles, SourceRule, Type,
};
use serde::Deserialize;

use super::{ModelOutline, Outliner};
use crate::catalog::Shelf;
use crate::packing::numbered;
use crate::{
    Built, Cell, CellLayout, ClosedModel, Closing, DataFile, FailedCheck, Read, ReadExtent, Result, RowRange, Segment,
    Stamp, Store, StoreError, StoredField, Via, Waiver, cell,
};

/// Every writer of format 1 names `moved`, so one that still has the store open can no longer commit. Saved reviews
/// were made under the first rules.
pub(super) const STATEMENTS: &[&str] = &[
    "ALTER TABLE head RENAME COLUMN moved TO moved_to",
    "ALTER TABLE head ADD COLUMN upgraded BIGINT NOT NULL DEFAULT 0",
    "ALTER TABLE commits ADD COLUMN reason TEXT",
    "ALTER TABLE commits ADD COLUMN approver TEXT",
    "DELETE FROM reviews",
    "CREATE TABLE packs (number BIGINT PRIMARY KEY, commit_id BIGINT NOT NULL, last_date BIGINT NOT NULL, packed BYTEA NOT NULL)",
];

/// A reason stood only in its commit's message, after the first colon that has a space behind it.
pub(super) fn reason_in<'m>(command: &str, message: &'m str) -> Option<&'m str> {
    let takes_one = ["close", "restate", "waive", "drop-field"].contains(&command);
    message.split_once(": ").map(|(_, reason)| reason).filter(|_| takes_one)
}

/// The shelves whose entries are packed in another way.
pub(super) const CHANGED: &[Shelf] = &[Shelf::Segments, Shelf::Cells, Shelf::Closings];

/// A query's definition took in the meaning of each column that its text might name.
fn may_read(sql: &str, column: &str) -> bool {
    sql.to_lowercase().contains(column) || sql.contains('*')
}

/// What format 2 records and format 1 did not.
#[derive(Default)]
pub(super) struct Findings {
    /// By a segment's packed form, the span of its rows that state an end.
    stated_ends: HashMap<Vec<u8>, Option<DateRange>>,
    /// The models of each version of the project, and each commit's version.
    projects: Vec<Vec<ModelOutline>>,
    versions: HashMap<CommitId, usize>,
    /// The definitions that are now fingerprinted in another way. Without this, fresh cells would go stale and waivers lapse.
    definitions: HashMap<Fingerprint, Fingerprint>,
}

#[derive(Deserialize)]
struct OldCells {
    files: Vec<Arc<DataFile>>,
    sources: Vec<Arc<str>>,
    layouts: Vec<OldLayout>,
    cells: Vec<OldCell>,
}

#[derive(Deserialize)]
struct OldLayout {
    rows: OldStamp,
    key: Vec<(String, Type)>,
    fields: Vec<(String, Type, u32, OldStamp)>,
}

/// It did not say what its base rows were of.
#[derive(Deserialize)]
struct OldStamp {
    definition: Fingerprint,
    rows_at: CommitId,
    columns: Vec<(String, CommitId)>,
    lookups: Vec<OldLookup>,
    computed: CommitId,
    changed: CommitId,
}

/// It was always in a reference table, and its source rule was a list of names.
#[derive(Deserialize)]
struct OldLookup {
    name: String,
    definition: Fingerprint,
    table: String,
    sources: Vec<String>,
    columns: Vec<String>,
    at: CommitId,
}

#[derive(Deserialize)]
struct OldCell {
    entity: Arc<str>,
    built: Option<OldBuilt>,
    failure: Option<Arc<str>>,
    /// Its commit, the model's definition, and a sentence on what differed.
    waiver: Option<(CommitId, Fingerprint, String)>,
}

#[derive(Deserialize)]
struct OldBuilt {
    source: u32,
    layout: u32,
    len: u32,
    parts: Vec<(u32, u32)>,
    /// Field, rows, and whether it is waived.
    failed_checks: Vec<(String, u32, bool)>,
}

impl Findings {
    pub fn add_segment(&mut self, store: &Store, packed: Vec<u8>) -> Result<()> {
        let (file, start, len): (Arc<DataFile>, u32, u32) = postcard::from_bytes(&packed)?;
        let headings = [EFFECTIVE_DATE, END_DATE].map(|name| Heading::new(name, Type::Date));
        let ends = match store.read(&[&RowRange { file, start, len }], &headings) {
            // It may be put back from a backup, with any ends.
            Err(StoreError::DamagedFile { .. }) => Some(DateRange::ALL),
            rows => Segment::stated_in(&rows?),
        };
        self.stated_ends.insert(packed, ends);
        Ok(())
    }

    /// Gives the number of that version.
    pub fn add_project(&mut self, files: ProjectFiles, outliner: Outliner) -> usize {
        let models = outliner(files.clone(), None);
        if models.iter().flat_map(|model| &model.base_reads).any(|read| read.via == Via::Query) {
            for (old, new) in outliner(files, Some(may_read)).iter().zip(&models) {
                self.definitions.extend(old.definitions.into_iter().zip(new.definitions));
            }
        }
        self.projects.push(models);
        self.projects.len() - 1
    }

    pub fn add_commit(&mut self, commit: CommitId, version: usize) {
        self.versions.insert(commit, version);
    }

    /// `name` and `commit` are the entry's.
    pub fn repacked(&self, shelf: Shelf, name: &str, commit: CommitId, packed: &[u8]) -> Result<Vec<u8>> {
        match shelf {
            Shelf::Segments => {
                let stated = self.stated_ends.get(packed).copied().unwrap_or(Some(DateRange::ALL));
                Ok([packed, &postcard::to_stdvec(&stated)?].concat())
            }
            Shelf::Cells => self.cells(name, commit, postcard::from_bytes(packed)?),
            Shelf::Closings => self.closing(commit, packed),
            _ => Ok(packed.to_vec()),
        }
    }

    fn outline(&self, model: &str, commit: CommitId) -> Option<&ModelOutline> {
        self.projects[*self.versions.get(&commit)?].iter().find(|outline| outline.name == model)
    }

    fn definition(&self, old: Fingerprint) -> Fingerprint {
        self.definitions.get(&old).copied().unwrap_or(old)
    }

    /// A closing had only the `from` of each model.
    fn closing(&self, commit: CommitId, packed: &[u8]) -> Result<Vec<u8>> {
        let (entities, through, models): (Vec<String>, Date, BTreeMap<String, String>) = postcard::from_bytes(packed)?;
        let model = |(name, from): (String, String)| {
            let skips_dates = self.outline(&name, commit).is_some_and(|outline| outline.closed.skips_dates);
            (name, ClosedModel { from, skips_dates })
        };
        Ok(postcard::to_stdvec(&Closing {
            entities,
            through,
            commit,
            reopens: false,
            models: models.into_iter().map(model).collect(),
        })?)
    }

    fn stamp(&self, model: &str, stored: CommitId, old: OldStamp) -> Stamp {
        let OldStamp { definition, rows_at, columns, lookups, computed, changed } = old;
        // A part may be older than the record that has it, and was read by the model of its own day.
        let outline = self.outline(model, computed.min(stored));
        // Where that model no longer compiles, the cell still knows its own commits, and tells other models nothing.
        let unknown = [Read {
            relation: String::new(),
            extent: ReadExtent::Elsewhere,
            via: Via::From,
            sources: SourceRule::default(),
            has_own_rule: true,
            columns: Vec::new(),
            at: rows_at,
        }];
        let lookups = lookups.into_iter().map(|OldLookup { name, definition, table, sources, columns, at }| Read {
            has_own_rule: outline.is_some_and(|outline| outline.own_rules.contains(&table)),
            relation: table,
            extent: ReadExtent::Whole,
            via: Via::Lookup { name, definition },
            sources: SourceRule::of(sources),
            columns,
            at,
        });
        let base = Read::of_base_rows(outline.map_or(&unknown[..], |outline| &outline.base_reads), rows_at, columns);
        let reads = base.into_iter().chain(lookups).map(Arc::new).collect();
        Stamp { definition: self.definition(definition), reads, computed, changed }
    }

    fn cells(
        &self,
        model: &str,
        commit: CommitId,
        OldCells { files, sources, layouts, cells }: OldCells,
    ) -> Result<Vec<u8>> {
        let layout = |OldLayout { rows, key, fields }| {
            let field = |(name, ty, part, old)| StoredField { name, ty, part, stamp: self.stamp(model, commit, old) };
            Arc::new(CellLayout {
                rows: self.stamp(model, commit, rows),
                key,
                aliases: Vec::new(),
                fields: fields.into_iter().map(field).collect(),
            })
        };
        let layouts: Vec<_> = layouts.into_iter().map(layout).collect();
        let built = |OldBuilt { source, layout, len, parts, failed_checks }| -> Result<Arc<Built>> {
            let part = |(file, start)| Ok(RowRange { file: numbered(&files, file)?, start, len });
            let parts = parts.into_iter().map(part).collect::<Result<_>>()?;
            let failed = |(field, rows, waived)| FailedCheck { field, rows, waived, waived_rows: Vec::new() };
            let failed_checks = failed_checks.into_iter().map(failed).collect();
            Ok(Built { source: numbered(&sources, source)?, layout: numbered(&layouts, layout)?, parts, failed_checks }
                .into())
        };
        let cell = |old: OldCell| {
            let waiver =
                old.waiver.map(|(through, old, _)| Waiver { through, definition: self.definition(old) }.into());
            Ok((
                old.entity,
                Cell {
                    commit,
                    built: old.built.map(built).transpose()?,
                    failure: old.failure,
                    waiver,
                    causes: Vec::new(),
                },
            ))
        };
        cell::pack(&cells.into_iter().map(cell).collect::<Result<Vec<_>>>()?)
    }
}
