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
use super::listing::Listing;
use super::sieve::Sieve;

/// Below this many rows there is one stream, so they come out in their stored order.
const PARALLEL_ROWS: usize = 1 << 17;
type List = dyn Fn(&[Heading], &Filters) -> Result<Listing> + Send + Sync;

pub struct Scanned {
    headings: Vec<Heading>,
    list: Box<List>,
    /// Whether each of its parts has one entity's rows.
    pub is_by_entity: bool,
}

impl Scanned {
    /// Of a table that is read whole. `read` is given the columns that are needed, and conditions that it may use to
    /// leave rows out.
    pub fn new(
        headings: Vec<Heading>,
        read: impl Fn(&[Heading], &Filters) -> Result<Vec<Rows>> + Send + Sync + 'static,
    ) -> Scanned {
        Scanned {
            headings,
            list: Box::new(move |wanted, filters| read(wanted, filters).map(Listing::ready)),
            is_by_entity: false,
        }
    }

    /// Of a table whose rows are worked out part by part, as they are read. A part's count of them is only a guess.
    pub fn in_parts(
        headings: Vec<Heading>,
        list: impl Fn(&Filters) -> Result<Listing> + Send + Sync + 'static,
    ) -> Scanned {
        Scanned { headings, list: Box::new(move |_, filters| list(filters)), is_by_entity: false }
    }

    /// Of cells or batches.
    pub fn by_entity(
        headings: Vec<Heading>,
        list: impl Fn(&Filters) -> Result<Listing> + Send + Sync + 'static,
    ) -> Scanned {
        Scanned { is_by_entity: true, ..Scanned::in_parts(headings, list) }
    }

    pub fn list(&self, projection: Option<&Vec<usize>>, filters: &Filters) -> Result<(Vec<Heading>, Listing)> {
        let headings = projection.map_or_else(
            || self.headings.clone(),
            |columns| columns.iter().map(|&column| self.headings[column].clone()).collect(),
        );
        let listing = (self.list)(&headings, filters)?;
        Ok((headings, listing))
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
        let filters = Filters { session, conditions: filters };
        let (headings, listing) = self.list(projection, &filters)?;
        let (pieces, sieve) = (listing.pieces(), Sieve::new(&filters, &headings).map(Arc::new));
        let rows: usize = listing.parts.iter().map(|part| part.rows).sum();
        let threads = if rows < PARALLEL_ROWS || limit.is_some() {
            1
        } else {
            session.config().target_partitions().min(pieces.len())
        };
        Ok(DataSourceExec::from_data_source(Scan {
            schema: schema_of(&headings),
            headings,
            listing,
            pieces,
            sieve,
            threads,
        }))
    }
}

/// Each thread reads every so-manyth piece.
struct Scan {
    schema: SchemaRef,
    headings: Vec<Heading>,
    listing: Listing,
    pieces: Vec<Vec<usize>>,
    sieve: Option<Arc<Sieve>>,
    threads: usize,
}

impl fmt::Debug for Scan {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} pieces", self.pieces.len())
    }
}

impl Scan {
    fn share(&self, thread: usize) -> impl Iterator<Item = &Vec<usize>> {
        self.pieces.iter().skip(thread).step_by(self.threads)
    }
}

impl DataSource for Scan {
    fn open(&self, thread: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let (headings, size) = (Arc::new(self.headings.clone()), context.session_config().batch_size());
        // A lone thread has the others read ahead.
        let ahead = if self.threads == 1 { context.session_config().target_partitions() } else { 1 };
        let (listing, sieve, wanted) = (self.listing.clone(), self.sieve.clone(), headings.clone());
        let read = Arc::new(move |piece: Vec<usize>| match &sieve {
            Some(sieve) => sieve.read(&listing, &piece, &wanted),
            None => listing.read(&piece, &wanted),
        });
        let read = move |piece| {
            let read = read.clone();
            async move {
                if ahead == 1 {
                    read(piece)
                } else {
                    tokio::task::spawn_blocking(move || read(piece)).await.map_err(super::external)?
                }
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
        let rows: usize = threads.flat_map(|thread| self.share(thread)).map(|piece| self.listing.rows_in(piece)).sum();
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
