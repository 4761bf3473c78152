//! Parquet files in a folder or a bucket, one for each model and date:
//!
//! ```text
//! by_sector/effective_date=2024-01-31/ruleoff.parquet      no other file is ever replaced or removed
//! _ruleoff/by_sector.json                                  the manifest: the columns, and each date's version
//! ```

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::io;

use ruleoff_column::Heading;
use ruleoff_schema::{CommitId, Date, EFFECTIVE_DATE, Fingerprint};
use ruleoff_store::CommitMark;
use ruleoff_store::{all_cores, in_order};
use serde::{Deserialize, Serialize};

use super::place::{OWN, Place};
use super::{Cells, ModelPublished, Outgoing, Source, version};
use crate::tables::schema_of;
use crate::{Format, Output, QueryError, Result};

const FILE: &str = "ruleoff.parquet";
/// Each is in memory.
const MOST_FILES_AT_ONCE: usize = 4;

#[derive(Default, PartialEq, Serialize, Deserialize)]
struct Manifest {
    /// That last changed the files. They have its cells, but for those in `held`.
    commit: CommitMark,
    columns: Vec<String>,
    /// Each file's version and size.
    dates: BTreeMap<Date, (String, u64)>,
    /// For each cell that was held back, the commit whose rows the file has instead.
    #[serde(default)]
    held: BTreeMap<Date, BTreeMap<String, CommitId>>,
}

fn manifest_path(model: &str) -> String {
    format!("{OWN}/{model}.json")
}

/// Where 0.1 kept the manifest. One that is found there is moved.
fn former_manifest_path(model: &str) -> String {
    format!("{model}/_ruleoff.json")
}

fn data_path(model: &str, date: Date) -> String {
    format!("{model}/{EFFECTIVE_DATE}={date}/{FILE}")
}

/// A model's files that are there, with their sizes.
fn listed(place: &Place, model: &str) -> Result<BTreeMap<Date, u64>> {
    let date =
        |path: &str| path.strip_prefix(&format!("{EFFECTIVE_DATE}="))?.strip_suffix(&format!("/{FILE}"))?.parse().ok();
    Ok(place.list(model)?.into_iter().filter_map(|(path, bytes)| Some((date(&path)?, bytes))).collect())
}

/// A model whose files have all been deleted starts afresh, as one whose table has been dropped does.
fn read_manifest(source: &Source, place: &Place, model: &str, has_files: bool) -> Result<Manifest> {
    let (path, former) = (manifest_path(model), former_manifest_path(model));
    if let Some(content) = place.get(&former)? {
        place.put(model, &path, content)?;
        place.remove(&former)?;
    }
    let Some(content) = place.get(&path)?.filter(|_| has_files) else { return Ok(Manifest::default()) };
    let manifest: Manifest = serde_json::from_slice(&content)
        .map_err(|_| QueryError::unfit(format!("{path} is damaged"), "delete it, and the model is published afresh"))?;
    source.may_follow(model, manifest.commit, &format!("delete {path} there"))?;
    Ok(manifest)
}

/// Gives the cells that are held back the rows that the files have for them, and says which commits those are from.
fn keep_held(
    source: &Source,
    model: &mut Outgoing,
    old: &Manifest,
    present: &BTreeMap<Date, u64>,
) -> Result<BTreeMap<Date, BTreeMap<String, CommitId>>> {
    let mut held = BTreeMap::new();
    for date in model.held_dates() {
        let was_sent = present.contains_key(&date) || old.dates.contains_key(&date);
        let usual = if was_sent { old.commit.commit_id } else { CommitId::NONE };
        let commit_of = |entity: &str| old.held.get(&date).and_then(|held| held.get(entity)).map_or(usual, |&own| own);
        let commits: BTreeMap<_, _> =
            model.held_on(date).map(|entity| (entity.to_string(), commit_of(entity))).collect();
        let mut earlier = BTreeMap::<CommitId, Cells>::new();
        for (entity, &commit) in &commits {
            if let Entry::Vacant(unread) = earlier.entry(commit) {
                unread.insert(source.snapshot.earlier(commit).cell_day(&model.stored_as, date)?.built()?);
            }
            earlier[&commit].get(entity.as_str()).into_iter().for_each(|cell| model.keep(date, entity, cell));
        }
        held.insert(date, commits);
    }
    Ok(held)
}

pub fn publish(source: &Source, place: &Place, models: &mut [Outgoing]) -> Result<()> {
    models.iter_mut().try_for_each(|model| level(source, place, model))
}

fn level(source: &Source, place: &Place, model: &mut Outgoing) -> Result<()> {
    let name = model.name;
    place.tidy(name)?;
    let present = listed(place, name)?;
    let old = read_manifest(source, place, name, !present.is_empty())?;
    let held = keep_held(source, model, &old, &present)?;
    // Readers take the date from the folder's name, and some refuse a second one.
    let headings: Vec<Heading> =
        model.headings.iter().filter(|heading| heading.name != EFFECTIVE_DATE).cloned().collect();
    let columns = headings.iter().map(|heading| heading.name.clone()).collect();
    let mut new = Manifest { commit: old.commit, columns, dates: BTreeMap::new(), held };
    let mut report = ModelPublished { model: name.into(), ..ModelPublished::default() };
    if !old.columns.is_empty() {
        report.columns_added = new.columns.iter().filter(|name| !old.columns.contains(name)).cloned().collect();
        report.columns_dropped = old.columns.iter().filter(|name| !new.columns.contains(name)).cloned().collect();
    }
    // All files have the same columns, as many readers look only at the first.
    let shape =
        Fingerprint::of("columns").and_all(headings.iter().map(|heading| format!("{} {}", heading.name, heading.ty)));
    let (mut changed, mut gone) = (Vec::new(), Vec::new());
    for date in source.dates([model.stored_as.clone().as_str()], present.keys().copied())? {
        let cells = source.cells(model, date)?;
        let all = shape.and_all(cells.iter().map(|(entity, cell)| format!("{entity} {}", version(cell))));
        let (wanted, had) = (all.to_string(), old.dates.get(&date));
        match had.filter(|(had, bytes)| *had == wanted && present.get(&date) == Some(bytes)) {
            _ if cells.is_empty() => gone.extend(present.contains_key(&date).then_some(date)),
            Some(had) => drop(new.dates.insert(date, had.clone())),
            None => changed.push((date, wanted)),
        }
    }
    (report.dates_unchanged, report.dates_written, report.dates_removed) = (new.dates.len(), changed.len(), gone.len());
    let save = |manifest: &Manifest| {
        place.put(name, &manifest_path(name), serde_json::to_vec(manifest).map_err(io::Error::other)?)
    };
    // Should this stop halfway, the manifest vouches for no file that may have been replaced.
    if new != old || !changed.is_empty() {
        new.commit = source.snapshot.mark()?;
        save(&new)?;
    }
    gone.into_iter().try_for_each(|date| place.remove(&data_path(name, date)))?;
    let encode = |(date, wanted)| -> Result<_> {
        let mut content = Vec::new();
        let mut writer = Output { format: Format::Parquet, to: &mut content }.begin(schema_of(&headings))?;
        let rows = writer.write_all(source.read(&source.cells(model, date)?, date, &headings))?.rows;
        writer.finish()?;
        Ok((date, wanted, rows, content))
    };
    let jobs = all_cores().min(MOST_FILES_AT_ONCE);
    in_order(changed, jobs, jobs + 1, encode, |encoded| -> Result<()> {
        let (date, wanted, rows, content) = encoded?;
        report.rows_written += rows;
        new.dates.insert(date, (wanted, content.len() as u64));
        Ok(place.put(name, &data_path(name, date), content)?)
    })?;
    if report.dates_written > 0 {
        save(&new)?;
    }
    model.report = report;
    Ok(())
}
