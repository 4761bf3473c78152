//! Checks each record of the catalog and each file, and says what a damaged one bears on.

use std::collections::{BTreeMap, HashMap, HashSet};

use ruleoff_schema::{CommitId, DateRange};
use serde::Serialize;

use super::FILES_LOCK;
use crate::catalog::{Entry, Shelf};
use crate::files::{FileRecord, owner_of};
use crate::{Progress, Result, RowRange, Segment, Snapshot, Store, StoreError, batch, cell, in_order, parquet};

#[derive(Debug, Default, Serialize)]
pub struct Verified {
    /// The latest that was checked.
    pub commit_id: CommitId,
    pub files: usize,
    pub bytes: u64,
    pub damage: Vec<Damage>,
}

#[derive(Debug, Serialize)]
pub struct Damage {
    pub message: String,
    /// `None` where it is in the catalog.
    pub file: Option<String>,
    #[serde(flatten)]
    pub affected: Affected,
}

#[derive(Debug, Default, Serialize)]
pub struct Affected {
    /// Today's cells, batches and reference rows that have rows in a file.
    pub current: Vec<String>,
    /// How many versions that have since been replaced do.
    pub earlier_versions: usize,
}

/// Keeps the message of a damaged file by its path, and passes any other error on.
pub(super) fn note_damage(outcome: Result<()>, damaged: &mut BTreeMap<String, String>) -> Result<()> {
    match &outcome {
        Err(error @ StoreError::DamagedFile { path, .. }) => drop(damaged.insert(path.clone(), error.to_string())),
        _ => outcome?,
    }
    Ok(())
}

/// What an entry points to: each thing with its name, and its rows. One that was removed has none.
pub(super) fn holdings(shelf: Shelf, owner: &str, entry: &Entry) -> Result<Vec<(String, Vec<RowRange>)>> {
    Ok(match shelf {
        Shelf::Cells => {
            let parts = |cell: crate::Cell| cell.built.map(|built| built.parts.clone()).unwrap_or_default();
            let cells = cell::unpack(&entry.packed, entry.commit)?.into_iter();
            cells
                .map(|(entity, cell)| {
                    (format!("the cell of {owner} for {entity} on {}", entry.dates.first), parts(cell))
                })
                .collect()
        }
        Shelf::Batches => {
            let batches = batch::unpack(&entry.packed, entry.dates.first, entry.commit)?.into_iter();
            batches
                .map(|(key, batch)| {
                    (format!("the batch of {owner} for {key}"), batch.map(|batch| batch.rows).unwrap_or_default())
                })
                .collect()
        }
        Shelf::Segments => {
            let rows = Segment::unpack(&entry.packed, entry.dates, entry.commit)?.rows;
            vec![(format!("rows of {owner} from commit {}, in effect from {}", entry.commit, entry.dates), vec![rows])]
        }
        Shelf::Sendings => {
            let lines = crate::Sending::unpack(&entry.packed)?.iter().flat_map(crate::Sending::lines).collect();
            vec![(format!("the journal of {owner} for commit {}", entry.commit), lines)]
        }
        _ => Vec::new(),
    })
}

impl Snapshot {
    /// For each of some files, which must be of one table or model.
    fn affected_in(&self, owner: &str, mut files: BTreeMap<String, Affected>) -> Result<BTreeMap<String, Affected>> {
        let mut latest: BTreeMap<String, Vec<String>> = BTreeMap::new();
        self.store().0.directories.look_up_all();
        for shelf in [Shelf::Cells, Shelf::Batches, Shelf::Segments, Shelf::Sendings] {
            for entry in self.entries(shelf, owner, DateRange::ALL)? {
                for (name, ranges) in holdings(shelf, owner, &entry)? {
                    let mut paths = ranges
                        .iter()
                        .map(|range| Ok(self.store().located(range)?.file.path.clone()))
                        .collect::<Result<Vec<_>>>()?;
                    paths.retain(|path| files.contains_key(path));
                    paths.dedup();
                    let replaced = latest.remove(&name).unwrap_or_default();
                    for path in replaced.iter().filter(|path| !paths.contains(path)) {
                        files.entry(path.clone()).or_default().earlier_versions += 1;
                    }
                    latest.extend((!paths.is_empty()).then_some((name, paths)));
                }
            }
        }
        for (name, paths) in latest {
            paths.into_iter().for_each(|path| files.entry(path).or_default().current.push(name.clone()));
        }
        Ok(files)
    }

    /// Adds what each file holds to what is wrong with it.
    pub(super) fn damage_to(&self, damaged: BTreeMap<String, String>) -> Vec<Damage> {
        let mut damage = Vec::new();
        for of_owner in Vec::from_iter(damaged).chunk_by(|a, b| owner_of(&a.0) == owner_of(&b.0)) {
            let blank = of_owner.iter().map(|(path, _)| (path.clone(), Affected::default())).collect();
            // The entries may be damaged too, which `verify` says by itself.
            let mut affected = self.affected_in(owner_of(&of_owner[0].0), blank).unwrap_or_default();
            for (path, message) in of_owner.iter().cloned() {
                damage.push(Damage { message, affected: affected.remove(&path).unwrap_or_default(), file: Some(path) });
            }
        }
        damage
    }

    pub fn affected_by(&self, path: &str) -> Result<Affected> {
        Ok(self
            .affected_in(owner_of(path), [(path.into(), Affected::default())].into())?
            .remove(path)
            .unwrap_or_default())
    }

    /// By file, how many rows it must have.
    fn rows_needed(&self, faults: &mut Vec<String>) -> Result<HashMap<String, u32>> {
        let (store, mut needed) = (self.store(), HashMap::<String, u32>::new());
        store.0.directories.look_up_all();
        let areas = match store.ask(store.0.catalog.written_between(CommitId::NONE, self.commit())) {
            Err(fault @ StoreError::Damaged(_)) => {
                faults.push(fault.to_string());
                Vec::new()
            }
            areas => areas?,
        };
        for area in areas {
            let mut check = || -> Result<()> {
                for entry in self.entries(area.shelf, &area.name, DateRange::ALL)? {
                    for range in holdings(area.shelf, &area.name, &entry)?.iter().flat_map(|(_, ranges)| ranges) {
                        let RowRange { file, start, len } = store.located(range)?;
                        let rows = needed.entry(file.path.clone()).or_default();
                        *rows = (start + len).max(*rows);
                    }
                }
                Ok(())
            };
            match check() {
                Err(fault @ StoreError::Damaged(_)) => faults.push(fault.to_string()),
                checked => checked?,
            }
        }
        Ok(needed)
    }
}

impl Store {
    /// Whether the catalog is sound, and points to no files but the `known`. Those of later commits are left aside.
    pub(super) fn accounts_for(&self, head: &Snapshot, known: &HashSet<String>) -> Result<bool> {
        self.0.directories.forget();
        let mut faults = self.ask(self.0.catalog.faults(head.commit()))?;
        Ok(head.rows_needed(&mut faults)?.keys().all(|path| known.contains(path)) && faults.is_empty())
    }

    /// An error means that it could not be checked. What is found is in the result.
    #[tracing::instrument(level = "debug", skip_all)]
    pub fn verify(&self) -> Result<Verified> {
        let (_no_merging, head) = (self.lock_if_able(FILES_LOCK)?, self.head()?);
        self.0.directories.forget();
        let mut faults = self.ask(self.0.catalog.faults(head.commit()))?;
        let mut needed = head.rows_needed(&mut faults)?;
        let records = self.ask(self.0.catalog.files_under(u64::MAX))?;
        let sizes: HashMap<String, u64> =
            self.0.files.list()?.into_iter().map(|file| (file.path, file.bytes)).collect();
        let bytes = records.iter().map(|record| record.file.bytes).sum();
        self.control().report(Progress::Begun { task: "Verifying", total: bytes });

        let mut damaged: BTreeMap<String, String> = BTreeMap::new();
        let check = |(record, rows): (&FileRecord, u32)| {
            let (files, file) = (&self.0.files, &*record.file);
            self.control().go_on()?;
            self.control().report(Progress::Advanced { by: file.bytes });
            match sizes.get(&file.path) {
                Some(&size) if size != file.bytes => {
                    Err(files.damaged(file, format!("it has {size} bytes, and should have {}", file.bytes)))
                }
                _ if parquet::row_count(files, record)? < rows as usize => {
                    Err(files.damaged(file, "it has fewer rows than the catalog says"))
                }
                _ => Ok(()),
            }
        };
        let wanted: Vec<_> =
            records.iter().map(|record| (record, needed.remove(&record.file.path).unwrap_or(0))).collect();
        let jobs = crate::all_cores();
        in_order(wanted, jobs, 2 * jobs, check, |checked| note_damage(checked, &mut damaged))?;
        damaged.extend(
            needed
                .into_keys()
                .map(|path| (path.clone(), format!("the catalog points to {path}, and has no record of it"))),
        );

        let mut damage: Vec<Damage> =
            faults.into_iter().map(|message| Damage { message, file: None, affected: Affected::default() }).collect();
        damage.extend(head.damage_to(damaged));
        Ok(Verified { commit_id: head.commit(), files: records.len(), bytes, damage })
    }
}
