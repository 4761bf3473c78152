//! Fields that were given another name. No file and no cell's record is written again: a record from before the renaming
//! is translated as it is read, and keeps the old name as the one that its file has.

use std::collections::BTreeMap;
use std::sync::Arc;

use ruleoff_schema::{CommitId, DateRange, Fingerprint, ProjectFiles};
use serde::{Deserialize, Serialize};

use crate::catalog::Shelf;
use crate::cell::{CellLayout, EntityCells, Read, Stamp, Via};
use crate::error::Result;
use crate::snapshot::Snapshot;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Renaming {
    /// That stored it.
    #[serde(skip)]
    pub commit: CommitId,
    /// As they were asked for: the model, the old name and the new.
    pub request: [String; 3],
    /// Each of the project's files that it edits, as that was before.
    pub edited: BTreeMap<String, Fingerprint>,
    /// By the name that a model's cells are kept under.
    pub models: BTreeMap<String, RenamedIn>,
}

/// From what was to what is.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RenamedIn {
    pub columns: BTreeMap<String, String>,
    /// Those of the expressions that name a renamed column, which mean what they did.
    pub definitions: Vec<(Fingerprint, Fingerprint)>,
}

impl RenamedIn {
    fn definition(&self, old: Fingerprint) -> Fingerprint {
        self.definitions.iter().find(|(known, _)| *known == old).map_or(old, |&(_, new)| new)
    }

    fn rename(&self, column: &mut String) {
        if let Some(new) = self.columns.get(column) {
            column.clone_from(new);
        }
    }
}

impl Renaming {
    /// Those of the files that it edits which are still as they were before.
    pub fn unwritten(&self, files: &ProjectFiles) -> impl Iterator<Item = &String> {
        self.edited
            .iter()
            .filter(|(path, before)| files.get(*path).map(Fingerprint::of) == Some(**before))
            .map(|(path, _)| path)
    }

    pub(crate) fn rename(&self, model: &str, column: &mut String) {
        self.models.get(model).into_iter().for_each(|renamed| renamed.rename(column));
    }

    fn stamp(&self, own: &RenamedIn, stamp: &mut Stamp) {
        stamp.definition = own.definition(stamp.definition);
        for Read { relation, via, columns, .. } in stamp.reads.iter_mut().map(Arc::make_mut) {
            columns.iter_mut().for_each(|column| self.rename(relation, column));
            if let Via::Lookup { definition, .. } = via {
                *definition = own.definition(*definition);
            }
        }
    }

    pub(crate) fn layout(&self, model: &str, layout: &CellLayout) -> CellLayout {
        let Some(own) = self.models.get(model) else { return layout.clone() };
        let mut new = layout.clone();
        // A field that once had the new name, and was dropped, is not this one.
        let is_taken = |name: &String| own.columns.values().any(|taken| taken == name);
        new.fields.retain(|field| !is_taken(&field.name));
        new.aliases.retain(|(name, _)| !own.columns.contains_key(name) && !is_taken(name));
        for name in new.key.iter_mut().map(|(name, _)| name).chain(new.fields.iter_mut().map(|field| &mut field.name)) {
            new.aliases
                .extend(own.columns.get(name).map(|renamed| (renamed.clone(), layout.name_in_file(name).into())));
            own.rename(name);
        }
        new.fields
            .iter_mut()
            .map(|field| &mut field.stamp)
            .chain([&mut new.rows])
            .for_each(|stamp| self.stamp(own, stamp));
        new
    }

    pub(crate) fn cells(&self, model: &str, cells: &mut EntityCells) {
        let (Some(own), mut layouts) = (self.models.get(model), Vec::<[Arc<CellLayout>; 2]>::new()) else { return };
        for (_, cell) in cells {
            if let Some(built) = cell.built.as_mut().map(Arc::make_mut) {
                let place = layouts.iter().position(|[old, _]| Arc::ptr_eq(old, &built.layout)).unwrap_or_else(|| {
                    layouts.push([built.layout.clone(), self.layout(model, &built.layout).into()]);
                    layouts.len() - 1
                });
                built.layout = layouts[place][1].clone();
            }
            cell.waiver
                .iter_mut()
                .map(Arc::make_mut)
                .for_each(|waiver| waiver.definition = own.definition(waiver.definition));
            cell.causes
                .iter_mut()
                .flat_map(|cause| cause.fields.iter_mut().flatten())
                .for_each(|field| own.rename(field));
        }
    }
}

impl Snapshot {
    /// Those by which it names fields, oldest first.
    pub fn renamings(&self) -> Result<Arc<[Renaming]>> {
        if let Some(known) = self.naming.renamings.get() {
            return Ok(known.clone());
        }
        let entries =
            Snapshot::new(self.store().clone(), self.naming.commit).entries(Shelf::Renames, "", DateRange::ALL)?;
        let read = entries
            .into_iter()
            .map(|entry| Ok(Renaming { commit: entry.commit, ..postcard::from_bytes(&entry.packed)? }));
        let all = read.collect::<Result<_>>()?;
        Ok(self.naming.renamings.get_or_init(|| all).clone())
    }

    /// If a field has been renamed after a commit: the store under that commit's own names, and `field` among those.
    pub fn as_named_at(&self, commit: CommitId, model: &str, field: &str) -> Result<Option<(Snapshot, String)>> {
        let (all, mut name) = (self.renamings()?, field);
        let later = &all[all.partition_point(|renaming| renaming.commit <= commit)..];
        for renamed in later.iter().rev().filter_map(|renaming| renaming.models.get(model)) {
            name = renamed.columns.iter().find(|(_, new)| *new == name).map_or(name, |(old, _)| old);
        }
        Ok(later.first().map(|_| (Snapshot::new(self.store().clone(), commit), name.into())))
    }
}
