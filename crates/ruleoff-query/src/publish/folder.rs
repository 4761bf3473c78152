//! Parquet files in a folder or a bucket, one for each model and date:
//!
//! ```text
//! by_sector/effective_date=2024-01-31/ruleoff.parquet      no other file is ever replaced or removed
//! by_sector/_ruleoff.json                                  the columns, and each date's version; readers skip `_`
//! ```

use std::collections::BTreeMap;
use std::io;

use futures::TryStreamExt;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt};
use ruleoff_column::Heading;
use ruleoff_schema::{Date, EFFECTIVE_DATE, Fingerprint};
use ruleoff_store::CommitMark;
use serde::{Deserialize, Serialize};

use super::{ModelPublished, Source, version};
use crate::tables::schema_of;
use crate::{Format, Output, QueryError, Result};

const FILE: &str = "ruleoff.parquet";

#[derive(Default, PartialEq, Serialize, Deserialize)]
struct Manifest {
    /// That last changed the files.
    commit: CommitMark,
    columns: Vec<String>,
    /// Each file's version and size.
    dates: BTreeMap<Date, (String, u64)>,
}

impl From<object_store::Error> for QueryError {
    fn from(error: object_store::Error) -> QueryError {
        ruleoff_store::without_secrets(error).into()
    }
}

pub fn local(folder: &std::path::Path) -> Result<LocalFileSystem> {
    std::fs::create_dir_all(folder)?;
    Ok(LocalFileSystem::new_with_prefix(folder)?.with_automatic_cleanup(true))
}

/// A model's files that are there, with their sizes.
async fn listed(objects: &impl ObjectStore, model: &str) -> Result<BTreeMap<Date, u64>> {
    let found: Vec<_> = objects.list(Some(&model.into())).try_collect().await?;
    let date = |path: &str| {
        path.strip_prefix(&format!("{model}/{EFFECTIVE_DATE}="))?.strip_suffix(&format!("/{FILE}"))?.parse().ok()
    };
    Ok(found.iter().filter_map(|object| Some((date(object.location.as_ref())?, object.size))).collect())
}

pub async fn publish(source: &Source<'_>, objects: &impl ObjectStore, reports: &mut [ModelPublished]) -> Result<()> {
    for ((model, headings), report) in source.models.iter().zip(reports) {
        // Readers take the date from the folder's name, and some refuse a second one.
        let headings: Vec<Heading> =
            headings.iter().filter(|heading| heading.name != EFFECTIVE_DATE).cloned().collect();
        let (manifest_path, present) = (Path::from(format!("{model}/_ruleoff.json")), listed(objects, model).await?);
        let old: Manifest = match objects.get(&manifest_path).await {
            Err(object_store::Error::NotFound { .. }) => Manifest::default(),
            found => serde_json::from_slice(&found?.bytes().await?).map_err(|_| {
                QueryError::unfit(format!("{manifest_path} is damaged"), "delete it, and the model is published afresh")
            })?,
        };
        source.may_follow(model, old.commit, &format!("delete {manifest_path} there"))?;
        let columns = headings.iter().map(|heading| heading.name.clone()).collect();
        let mut new = Manifest { commit: old.commit, columns, dates: BTreeMap::new() };
        if !old.columns.is_empty() {
            report.columns_added = new.columns.iter().filter(|name| !old.columns.contains(name)).cloned().collect();
            report.columns_dropped = old.columns.iter().filter(|name| !new.columns.contains(name)).cloned().collect();
        }
        // All files have the same columns, as many readers look only at the first.
        let shape = Fingerprint::of("columns")
            .and_all(headings.iter().map(|heading| format!("{} {}", heading.name, heading.ty)));
        let (mut changed, mut gone) = (Vec::new(), Vec::new());
        for date in source.dates(present.keys().copied())? {
            let cells = source.cells(model, date)?;
            let all = shape.and_all(cells.iter().map(|(entity, cell)| format!("{entity} {}", version(cell))));
            let (wanted, had) = (all.to_string(), old.dates.get(&date));
            match had.filter(|(had, bytes)| *had == wanted && present.get(&date) == Some(bytes)) {
                _ if cells.is_empty() => gone.extend(present.contains_key(&date).then_some(date)),
                Some(had) => drop(new.dates.insert(date, had.clone())),
                None => changed.push((date, wanted)),
            }
        }
        (report.dates_unchanged, report.dates_written, report.dates_removed) =
            (new.dates.len(), changed.len(), gone.len());
        let save = async |manifest: &Manifest| -> Result<()> {
            objects.put(&manifest_path, serde_json::to_vec(manifest).map_err(io::Error::other)?.into()).await?;
            Ok(())
        };
        // Should this stop halfway, the manifest vouches for no file that may have been replaced.
        if new != old || !changed.is_empty() {
            new.commit = source.snapshot.mark()?;
            save(&new).await?;
        }
        let path = |date: Date| Path::from(format!("{model}/{EFFECTIVE_DATE}={date}/{FILE}"));
        for date in gone {
            objects.delete(&path(date)).await?;
        }
        for (date, wanted) in changed {
            let mut content = Vec::new();
            let mut writer = Output { format: Format::Parquet, to: &mut content }.begin(schema_of(&headings))?;
            for batch in source.read(&source.cells(model, date)?, date, &headings) {
                report.rows_written += writer.write(&batch?)?;
            }
            writer.finish()?;
            new.dates.insert(date, (wanted, content.len() as u64));
            objects.put(&path(date), content.into()).await?;
        }
        if report.dates_written > 0 {
            save(&new).await?;
        }
    }
    Ok(())
}
