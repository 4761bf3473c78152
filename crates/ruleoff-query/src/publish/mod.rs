//! Keeps a copy of some models level with the mart, in PostgreSQL or in a folder of Parquet files.
//!
//! Files in the store never change and their names are never used again, so where a cell's columns lie is a version of
//! its values. A target keeps the versions that it has beside its data, and only cells whose version differs are read:
//!
//! ```text
//!            the mart              the target        so
//! 31 Jan     F1 7c1e  F2 90ab      F1 7c1e  F2 44d0  F2 is replaced
//!  1 Feb                           F1 e3f5           F1 is removed
//! ```

mod folder;
mod postgres;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use arrow::array::RecordBatch;
use ruleoff_column::Heading;
use ruleoff_mart::{Mart, Selection, State, Survey};
use ruleoff_schema::{Address, CommitId, Date, DateRange, Fingerprint, Progress, Target, Watcher};
use ruleoff_store::{Built, CommitMark, Snapshot, Store};
use serde::Serialize;

use crate::tables::{batch_of, model_headings, read_cells};
use crate::{Doubt, Result};

/// So many rows are in memory at once, or one cell's.
const ROWS_AT_ONCE: usize = 1 << 18;

#[derive(Debug, Default, Serialize)]
pub struct PublishReport {
    /// That the target is now level with.
    pub commit_id: CommitId,
    pub models: Vec<ModelPublished>,
    /// Cells that went out as they stand, and are not fresh.
    pub doubts: Vec<Doubt>,
}

#[derive(Debug, Default, Serialize)]
pub struct ModelPublished {
    pub model: String,
    pub dates_written: usize,
    pub dates_removed: usize,
    pub dates_unchanged: usize,
    pub rows_written: usize,
    pub columns_added: Vec<String>,
    pub columns_dropped: Vec<String>,
}

/// By entity.
type Cells = BTreeMap<Arc<str>, Arc<Built>>;

/// The models of a target, at one commit.
struct Source<'a> {
    snapshot: Snapshot,
    /// Each with its columns.
    models: Vec<(&'a str, Vec<Heading>)>,
    watcher: Watcher<'a>,
}

fn version(cell: &Built) -> String {
    let places = cell.parts.iter().map(|part| format!("{} {} {}", part.file.path, part.start, part.len));
    let fields = cell.makeup.fields.iter().map(|field| format!("{} {} {}", field.name, field.ty, field.part));
    Fingerprint::of("cell").and_all(places).and_all(fields).to_string()
}

impl Source<'_> {
    /// A new, other or older store must not wipe what was published, when the target had `last` from its own.
    fn may_follow(&self, model: &str, last: CommitMark, hint: &str) -> Result<()> {
        if self.snapshot.store().has(last)? {
            return Ok(());
        }
        let message = format!("the target has `{model}` from a commit {} that this store lacks", last.commit_id);
        Err(crate::QueryError::unfit(
            message,
            format!("this is another store, or an older copy. To replace it, {hint}"),
        ))
    }

    /// The dates on which a model has had cells, and `others`, in order.
    fn dates(&self, others: impl IntoIterator<Item = Date>) -> Result<impl Iterator<Item = Date>> {
        let mut dates: BTreeSet<Date> = others.into_iter().collect();
        for (model, _) in &self.models {
            dates.extend(self.snapshot.cell_dates(model, DateRange::ALL)?);
        }
        (self.watcher)(Progress::Begun { total: dates.len() as u64 });
        Ok(dates.into_iter().inspect(|_| (self.watcher)(Progress::Advanced { by: 1 })))
    }

    /// Those that have rows.
    fn cells(&self, model: &str, date: Date) -> Result<Cells> {
        let mut cells = self.snapshot.cell_day(model, date)?.built()?;
        cells.retain(|_, built| built.row_count() > 0);
        Ok(cells)
    }

    fn read(&self, cells: &Cells, date: Date, headings: &[Heading]) -> impl Iterator<Item = Result<RecordBatch>> {
        let mut cells = cells.iter().map(move |(entity, built)| (&**entity, date, &**built)).peekable();
        std::iter::from_fn(move || {
            let (mut some, mut rows) = (Vec::new(), 0);
            while let Some(cell) = cells.next_if(|_| rows < ROWS_AT_ONCE) {
                rows += cell.2.row_count();
                some.push(cell);
            }
            let read = || Ok(batch_of(&read_cells(self.snapshot.store(), &some, headings)?, headings)?);
            (rows > 0).then(read)
        })
    }
}

pub fn publish(
    mart: &Mart,
    store: &Store,
    project_folder: &Path,
    name: &str,
    target: &Target,
    watcher: Watcher,
) -> Result<PublishReport> {
    // The commit is chosen under the lock, so that a slow run never lays an older state over a newer one.
    let _turn = store.lock(&format!("publish-{name}"))?;
    let (mut source, mut doubts) = (Source { snapshot: store.head()?, models: Vec::new(), watcher }, Vec::new());
    let survey = Survey::new(mart, source.snapshot.clone())?;
    for model in &target.models {
        let index = mart.model_index(model).map_err(ruleoff_mart::MartError::from)?;
        source.models.push((model, model_headings(mart, &source.snapshot, index)?));
        let mut cells = BTreeMap::new();
        survey.each_day_to_read(&Selection { models: vec![model.clone()], ..Selection::default() }, |day| {
            let doubtful = day.cells[index].iter().filter(|cell| cell.state != State::Fresh && !cell.waived);
            doubtful.for_each(|cell| *cells.entry(cell.state).or_default() += 1);
            Ok(())
        })?;
        doubts.extend((!cells.is_empty()).then(|| Doubt { model: model.clone(), cells }));
    }
    let mut models: Vec<_> = target
        .models
        .iter()
        .map(|model| ModelPublished { model: model.clone(), ..ModelPublished::default() })
        .collect();
    let unreachable =
        |error: &dyn std::fmt::Display| crate::QueryError::Failed(format!("cannot publish to {}: {error}", target.to));
    let published = crate::runtime()?.block_on(async {
        match &target.to {
            Address::Postgres(url) => postgres::publish(&source, url, target.schema.as_deref(), &mut models).await,
            Address::S3(url) => folder::publish(&source, &ruleoff_store::s3_folder(url)?, &mut models).await,
            Address::Folder(path) => {
                folder::publish(&source, &folder::local(&project_folder.join(path))?, &mut models).await
            }
        }
    });
    published
        .map_err(|error| if let crate::QueryError::Output(cause) = error { unreachable(&cause) } else { error })?;
    Ok(PublishReport { commit_id: source.snapshot.commit(), models, doubts })
}
