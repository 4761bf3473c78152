//! Presents rows of ours to DataFusion: a table is its headings, and a way to list the pieces that a scan must read.

use std::fmt;
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::{Field, Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::datasource::source::{DataSource, DataSourceExec};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_expr::projection::ProjectionExprs;
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayFormatType, ExecutionPlan, Partitioning, Statistics};
use futures::{StreamExt, TryStreamExt, stream};
use ruleoff_column::{Heading, Rows, arrow_type};

use super::filters::Filters;

/// Below this many rows there is one stream, so they come out in their stored order.
const PARALLEL_ROWS: usize = 1 << 17;
/// A piece is held in memory whole.
const PIECE_ROWS: usize = 1 << 20;

/// Some rows that are read together, when the query comes to them.
#[derive(Clone)]
pub struct Piece {
    rows: usize,
    read: Arc<dyn Fn() -> Result<Rows> + Send + Sync>,
}

impl Piece {
    pub fn ready(rows: Rows) -> Piece {
        Piece { rows: rows.len(), read: Arc::new(move || Ok(rows.clone())) }
    }

    /// Pieces of `items`, which are in order of their dates and have the given sizes.
    pub fn of<T: Send + Sync + 'static>(
        items: Vec<(ruleoff_schema::Date, usize, T)>,
        read: impl Fn(&[(ruleoff_schema::Date, usize, T)]) -> Result<Rows> + Send + Sync + 'static,
    ) -> Vec<Piece> {
        let (items, read, mut pieces, mut start, mut rows) = (Arc::new(items), Arc::new(read), Vec::new(), 0, 0);
        for (index, (date, size, _)) in items.iter().enumerate() {
            rows += size;
            // Each large date or batch has files and dictionaries of its own, which are not worth merging.
            let is_worthwhile = rows >= PIECE_ROWS / 128 || (index - start) * 8 >= items.len();
            let ends_date = items.get(index + 1).is_none_or(|next| next.0 != *date && is_worthwhile);
            if rows >= PIECE_ROWS || *size >= PIECE_ROWS / 64 || ends_date {
                let (items, read, range) = (items.clone(), read.clone(), start..index + 1);
                pieces.push(Piece {
                    rows: std::mem::take(&mut rows),
                    read: Arc::new(move || read(&items[range.clone()])),
                });
                start = index + 1;
            }
        }
        pieces
    }
}

type Pieces = dyn Fn(&[Heading], &Filters) -> Result<Vec<Piece>> + Send + Sync;

pub struct Scanned {
    headings: Vec<Heading>,
    pieces: Arc<Pieces>,
}

impl Scanned {
    /// `pieces` is given the columns that are needed, and conditions that it may use to leave rows out.
    pub fn new(
        headings: Vec<Heading>,
        pieces: impl Fn(&[Heading], &Filters) -> Result<Vec<Piece>> + Send + Sync + 'static,
    ) -> Scanned {
        Scanned { headings, pieces: Arc::new(pieces) }
    }

    pub fn heading(&self, name: &str) -> Option<&Heading> {
        self.headings.iter().find(|heading| heading.name == name)
    }

    /// A table of `headings`, which has what `reduce` makes of the columns `read` of each piece.
    pub fn reduced(
        &self,
        read: Vec<Heading>,
        headings: Vec<Heading>,
        reduce: impl Fn(Rows) -> Rows + Send + Sync + 'static,
    ) -> Scanned {
        let (pieces, reduce) = (self.pieces.clone(), Arc::new(reduce));
        Scanned::new(headings, move |_, filters| {
            let piece = |Piece { rows, read }| {
                let reduce = reduce.clone();
                Piece { rows, read: Arc::new(move || Ok(reduce(read()?))) }
            };
            Ok(pieces(&read, filters)?.into_iter().map(piece).collect())
        })
    }
}

impl fmt::Debug for Scanned {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.headings.fmt(f)
    }
}

pub fn schema_of(headings: &[Heading]) -> SchemaRef {
    Arc::new(Schema::new(
        headings.iter().map(|heading| Field::new(&heading.name, arrow_type(heading.ty), true)).collect::<Vec<_>>(),
    ))
}

pub fn batch_of(rows: &Rows, headings: &[Heading]) -> Result<RecordBatch> {
    let arrays = headings.iter().map(|heading| rows.column_or_nulls(heading).to_arrow(&arrow_type(heading.ty)));
    let options = RecordBatchOptions::new().with_row_count(Some(rows.len()));
    Ok(RecordBatch::try_new_with_options(
        schema_of(headings),
        arrays.collect::<std::result::Result<_, _>>()?,
        &options,
    )?)
}

#[async_trait]
impl TableProvider for Scanned {
    fn schema(&self) -> SchemaRef {
        schema_of(&self.headings)
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> Result<Vec<TableProviderFilterPushDown>> {
        Ok(vec![TableProviderFilterPushDown::Inexact; filters.len()])
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let headings = projection.map_or_else(
            || self.headings.clone(),
            |columns| columns.iter().map(|&column| self.headings[column].clone()).collect(),
        );
        let pieces = (self.pieces)(&headings, &Filters { session, conditions: filters })?;
        let rows: usize = pieces.iter().map(|piece| piece.rows).sum();
        let threads = if rows < PARALLEL_ROWS || limit.is_some() {
            1
        } else {
            session.config().target_partitions().min(pieces.len())
        };
        Ok(DataSourceExec::from_data_source(Scan { schema: schema_of(&headings), headings, pieces, threads }))
    }
}

/// Each thread reads every so-manyth piece.
struct Scan {
    schema: SchemaRef,
    headings: Vec<Heading>,
    pieces: Vec<Piece>,
    threads: usize,
}

impl fmt::Debug for Scan {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} pieces", self.pieces.len())
    }
}

impl Scan {
    fn share(&self, thread: usize) -> impl Iterator<Item = &Piece> {
        self.pieces.iter().skip(thread).step_by(self.threads)
    }
}

impl DataSource for Scan {
    fn open(&self, thread: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let (headings, size) = (Arc::new(self.headings.clone()), context.session_config().batch_size());
        // A lone thread has the others read ahead.
        let ahead = if self.threads == 1 { context.session_config().target_partitions() } else { 1 };
        let read = move |piece: Piece| async move {
            if ahead == 1 {
                (piece.read)()
            } else {
                tokio::task::spawn_blocking(move || (piece.read)()).await.map_err(super::external)?
            }
        };
        let pieces = stream::iter(self.share(thread).cloned().collect::<Vec<_>>()).map(read).buffered(ahead);
        let batches = pieces.map_ok(move |rows| {
            let headings = headings.clone();
            let starts = (0..rows.len()).step_by(size);
            stream::iter(starts.map(move |start| batch_of(&rows.slice(start..rows.len().min(start + size)), &headings)))
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), batches.try_flatten())))
    }

    /// So that a join holds its smaller side in memory.
    fn partition_statistics(&self, thread: Option<usize>) -> Result<Arc<Statistics>> {
        let threads = thread.map_or(0..self.threads, |thread| thread..thread + 1);
        let rows: usize = threads.flat_map(|thread| self.share(thread)).map(|piece| piece.rows).sum();
        Ok(Statistics::new_unknown(&self.schema).with_num_rows(Precision::Inexact(rows)).into())
    }

    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{self:?}")
    }

    fn output_partitioning(&self) -> Partitioning {
        Partitioning::UnknownPartitioning(self.threads)
    }

    fn eq_properties(&self) -> EquivalenceProperties {
        EquivalenceProperties::new(self.schema.clone())
    }

    fn with_fetch(&self, _: Option<usize>) -> Option<Arc<dyn DataSource>> {
        None
    }

    fn fetch(&self) -> Option<usize> {
        None
    }

    fn try_swapping_with_projection(&self, _: &ProjectionExprs) -> Result<Option<Arc<dyn DataSource>>> {
        Ok(None)
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }
}
