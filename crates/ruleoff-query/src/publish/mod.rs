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
mod outgoing;
mod place;
mod postgres;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use arrow::array::RecordBatch;
use ruleoff_column::Heading;
use ruleoff_mart::{Mart, Survey};
use ruleoff_schema::{Address, CommitId, Date, DateRange, Fingerprint, Target};
use ruleoff_store::{Bucket, Built, CommitMark, Progress, Snapshot, Store};
use serde::Serialize;

pub use outgoing::HeldBack;
use outgoing::Outgoing;
use place::Place;

use crate::tables::{batch_of, read_cells};
use crate::{Doubt, Result};

/// So many rows are in memory at once, or one cell's.
const ROWS_AT_ONCE: usize = 1 << 18;

#[derive(Debug, Default, Serialize)]
pub struct PublishReport {
    /// That the target is now level with, but for the cells that were held back.
    pub commit_id: CommitId,
    pub models: Vec<ModelPublished>,
    /// Cells that went out as they stand, and are not fresh.
    pub doubts: Vec<Doubt>,
    pub held_back: Vec<HeldBack>,
}

/// What becomes of open cells that are stale, failed or missing.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Unfresh {
    HeldBack,
    Sent,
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

/// The mart at one commit.
struct Source {
    snapshot: Snapshot,
}

fn version(cell: &Built) -> String {
    let places = cell.parts.iter().map(|part| format!("{} {} {}", part.file.path, part.start, part.len));
    let fields = cell.layout.fields.iter().map(|field| format!("{} {} {}", field.name, field.ty, field.part));
    Fingerprint::of("cell").and_all(places).and_all(fields).to_string()
}

impl Source {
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

    /// The dates on which one of `models` has had cells, and `others`, in order.
    fn dates<'m>(
        &self,
        models: impl IntoIterator<Item = &'m str>,
        others: impl IntoIterator<Item = Date>,
    ) -> Result<impl Iterator<Item = Date>> {
        let mut dates: BTreeSet<Date> = others.into_iter().collect();
        for model in models {
            dates.extend(self.snapshot.cell_dates(model, DateRange::ALL)?);
        }
        self.snapshot.store().control().report(Progress::Begun { task: "Publishing", total: dates.len() as u64 });
        Ok(dates.into_iter().inspect(|_| self.snapshot.store().control().report(Progress::Advanced { by: 1 })))
    }

    /// Those that the target is to show, and that have rows.
    fn cells(&self, model: &Outgoing, date: Date) -> Result<Cells> {
        let mut cells = self.snapshot.cell_day(&model.stored_as, date)?.built()?;
        model.hold_back(date, &mut cells);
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

#[tracing::instrument(level = "debug", skip_all)]
pub fn publish(
    mart: &Mart,
    store: &Store,
    project_folder: &Path,
    name: &str,
    target: &Target,
    unfresh: Unfresh,
) -> Result<PublishReport> {
    // The commit is chosen under the lock, so that a slow run never lays an older state over a newer one.
    let _turn = store.lock(&format!("publish-{name}"))?;
    let source = Source { snapshot: store.head()? };
    let survey = Survey::new(mart, source.snapshot.clone())?;
    let mut report = PublishReport { commit_id: source.snapshot.commit(), ..PublishReport::default() };
    let models = target.models.iter().map(|name| Outgoing::new(mart, &survey, name, unfresh, &mut report));
    let (mut models, runtime) = (models.collect::<Result<Vec<_>>>()?, crate::runtime()?);
    let mut send = || match &target.to {
        Address::Postgres(url) => {
            runtime.block_on(postgres::publish(&source, url, target.schema.as_deref(), &mut models))
        }
        Address::S3(url) => {
            folder::publish(&source, &Place::Bucket(Bucket::open(url, runtime.handle().clone())?), &mut models)
        }
        Address::Folder(path) => folder::publish(&source, &Place::Folder(project_folder.join(path)), &mut models),
    };
    send().map_err(|error| match error {
        crate::QueryError::Output(cause) => {
            crate::QueryError::Failed(format!("cannot publish to {}: {cause}", target.to))
        }
        other => other,
    })?;
    Ok(PublishReport { models: models.into_iter().map(|model| model.report).collect(), ..report })
}
