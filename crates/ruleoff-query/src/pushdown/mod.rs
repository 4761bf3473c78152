//! Works out a query's totals, and the first rows of its orders, on our own columns. DataFusion would spell out and hash
//! every text of every row, and widen every number. It gets just the result:
//!
//! ```text
//! select sector, sum(price * weight)           select *
//! from details where rating = 'A'       ──►    from (the totals of each piece of details, merged)
//! group by sector order by 2                   order by 2
//! ```
//!
//! The rows are taken a piece at a time, so the steps below the total must not need rows from two pieces (`parting.rs`).
//! Where they do, or fail, or the result grows too large, the query is left as it is.

mod parting;

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::datasource::{MemTable, provider_as_source};
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::execution::memory_pool::MemoryLimit;
use datafusion::logical_expr::TableScanBuilder;
use datafusion::logical_expr::{LogicalPlan, TableScan};
use ruleoff_column::{Column, Heading, type_of};
use ruleoff_expr::{CellRows, ColumnPlan};
use ruleoff_store::{all_cores, chunks_of, in_order};

pub(crate) use parting::is_cheap;
use parting::{entity_columns, is_row_by_row, with_table};

use crate::Stop;
use crate::tables::{Filters, Listing};

/// Of a piece, and of a result. A server's query may have fewer, at about so many bytes a row.
const MOST_ROWS: usize = 1 << 22;
const ROW_BYTES: usize = 256;

/// `plan` has been optimized.
pub(crate) fn pushed_down(plan: LogicalPlan, state: &SessionState, stop: &Stop) -> Result<LogicalPlan> {
    if matches!(plan, LogicalPlan::Explain(_) | LogicalPlan::Analyze(_)) {
        return Ok(plan);
    }
    let most_rows = match state.runtime_env().memory_pool.memory_limit() {
        MemoryLimit::Finite(bytes) => MOST_ROWS.min(bytes / ROW_BYTES),
        _ => MOST_ROWS,
    };
    let work = Work { state, stop, most_rows };
    let replaced = plan.transform_down_with_subqueries(|step| {
        let is_top = matches!(&step, LogicalPlan::Sort(sort) if sort.fetch.is_some());
        let Some(result) =
            (is_top || matches!(step, LogicalPlan::Aggregate(_))).then(|| work.result_of(&step)).flatten()
        else {
            return Ok(Transformed::no(step));
        };
        // What is above an order relies on that step.
        let step = if is_top { step.map_children(|_| Ok(Transformed::yes(result.clone())))?.data } else { result };
        Ok(Transformed::new(step, true, TreeNodeRecursion::Jump))
    });
    Ok(replaced?.data)
}

struct Work<'a> {
    state: &'a SessionState,
    stop: &'a Stop,
    most_rows: usize,
}

/// For each scan, the parts that are read together.
type Piece = Vec<Vec<usize>>;

impl Work<'_> {
    /// A table with a step's rows.
    fn result_of(&self, step: &LogicalPlan) -> Option<LogicalPlan> {
        let input = *step.inputs().first()?;
        entity_columns(input).filter(|_| step.expressions().iter().all(is_cheap))?;
        let plan = ColumnPlan::lower(step, self.state).filter(|plan| plan.is_quick)?;
        let merging = plan.merging();
        let is_by_date = is_row_by_row(input) && merging.is_some();
        // Where each group is of one entity, no two pieces have the same one.
        let merging = if !is_by_date && entity_columns(step).is_some() { None } else { Some(merging?) };

        let _span = tracing::debug_span!("pushdown", is_by_date).entered();
        let list = |scan: &TableScan| {
            let filters = Filters { session: self.state, conditions: &scan.filters };
            with_table(scan, |table| table.list(scan.projection.as_ref(), &filters).ok())?
        };
        let scans = plan.scans.iter().map(list).collect::<Option<Vec<_>>>()?;
        let mut pieces = if is_by_date {
            scans[0].1.pieces().into_iter().map(|parts| vec![parts]).collect()
        } else {
            self.by_entity(&scans)?
        };
        // Even without rows there is a count.
        pieces.extend(pieces.is_empty().then(|| vec![Vec::new(); scans.len()]));
        let rows = self.run(step, (&plan, merging.as_ref()), &scans, pieces)?;

        let schema = step.schema();
        let arrays =
            rows.columns.iter().zip(schema.fields()).map(|(column, field)| column.to_arrow(field.data_type()).ok());
        let options = RecordBatchOptions::new().with_row_count(Some(rows.len()));
        let batch =
            RecordBatch::try_new_with_options(schema.inner().clone(), arrays.collect::<Option<_>>()?, &options).ok()?;
        let table = provider_as_source(Arc::new(MemTable::try_new(batch.schema(), vec![vec![batch]]).ok()?));
        let scan = TableScanBuilder::new("totals", table).build().ok()?;
        Some(LogicalPlan::TableScan(TableScan { projected_schema: schema.clone(), ..scan }))
    }

    /// Each has all rows of some entities. Every piece reads every file's dictionaries, so they are few.
    fn by_entity(&self, scans: &[(Vec<Heading>, Listing)]) -> Option<Vec<Piece>> {
        let mut entities: BTreeMap<&str, (usize, Piece)> = BTreeMap::new();
        for (scan, (_, listing)) in scans.iter().enumerate() {
            for (place, part) in listing.parts.iter().enumerate() {
                let (rows, piece) = entities.entry(&part.entity).or_insert_with(|| (0, vec![Vec::new(); scans.len()]));
                *rows += part.rows;
                piece[scan].push(place);
            }
        }
        let entities: Vec<(usize, Piece)> = entities.into_values().collect();
        let all: usize = entities.iter().map(|(rows, _)| rows).sum();
        let count = all
            .div_ceil((all / 32).clamp(self.most_rows / 4, self.most_rows).max(1))
            .max(1)
            .next_multiple_of(all_cores());
        let piece = |entities: &[(usize, Piece)]| {
            let parts = |scan: usize| {
                let mut parts: Vec<usize> = entities.iter().flat_map(|(_, piece)| &piece[scan]).copied().collect();
                parts.sort_unstable();
                parts
            };
            entities.iter().all(|&(rows, _)| rows <= self.most_rows).then(|| (0..scans.len()).map(parts).collect())
        };
        chunks_of(&entities, all.div_ceil(count).max(1 << 14), |&(rows, _)| rows).map(piece).collect()
    }

    fn run(
        &self,
        step: &LogicalPlan,
        (plan, merging): (&ColumnPlan, Option<&ColumnPlan>),
        scans: &[(Vec<Heading>, Listing)],
        pieces: Vec<Piece>,
    ) -> Option<CellRows> {
        let types: Vec<_> =
            step.schema().fields().iter().map(|field| type_of(field.data_type())).collect::<Option<_>>()?;
        let of_piece = |piece: Piece| {
            let read = |((headings, listing), parts): (&(Vec<Heading>, Listing), &Vec<usize>)| {
                let rows = listing.read(parts, headings).ok()?;
                let columns: Vec<Column> = headings.iter().map(|heading| rows.column_or_nulls(heading)).collect();
                Some(CellRows::shared(columns, listing.rows_in(parts)))
            };
            self.stop.check().ok()?;
            plan.run(&scans.iter().zip(&piece).map(read).collect::<Option<Vec<_>>>()?, 1).ok()
        };
        let merged = |results: Vec<CellRows>| {
            let all = CellRows::union(&types, results, 1).ok()?;
            merging
                .map_or(Some(all.clone()), |merging| merging.run(&[all], 1).ok())
                .filter(|all| all.len() <= self.most_rows)
        };
        let (mut results, mut waiting, jobs) = (Vec::new(), 0, all_cores().min(pieces.len()));
        let finish = |result: Option<CellRows>| -> std::result::Result<(), ()> {
            waiting += result.as_ref().ok_or(())?.len();
            results.extend(result);
            if waiting > self.most_rows / 4 {
                (results, waiting) = (vec![merged(std::mem::take(&mut results)).ok_or(())?], 0);
            }
            Ok(())
        };
        in_order(pieces, jobs, 2 * jobs, of_piece, finish).ok()?;
        merged(results)
    }
}
