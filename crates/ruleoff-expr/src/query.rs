//! A model's query. It is planned once, and runs for many cells at a time as a [`ColumnPlan`].
//!
//! Cells that fail together are halved until each is alone, so a failure is its own cell's. DataFusion then runs that
//! cell, as it does all cells of a query that cannot be lowered.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::tree_node::Transformed;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{Result, exec_datafusion_err, plan_err};

use datafusion::datasource::{MemTable, provider_as_source};
use datafusion::execution::SessionState;
use datafusion::logical_expr::TableScan;
use datafusion::logical_expr::{Expr, LogicalPlan, Volatility};
use datafusion::prelude::{SessionConfig, SessionContext};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer};
use ruleoff_column::{Column, Heading, QUOTIENT_SCALE, Rows, arrow_type, type_of};
use ruleoff_schema::Type;

use crate::{CellRows, ColumnPlan};
use crate::{Failure, MixedNulls, SqlError, session};

/// What an exact result is held in until a field rounds it.
pub(crate) const UNROUNDED: Type = Type::Decimal { precision: Type::MAX_PRECISION, scale: QUOTIENT_SCALE as u8 };

pub struct Query {
    state: SessionState,
    /// Optimized, over empty tables.
    plan: LogicalPlan,
    lowered: Option<ColumnPlan>,
    inputs: Vec<(String, Vec<Heading>)>,
    pub columns: Vec<Heading>,
    /// By input, the columns that its plan takes. Only those need be given to it.
    pub columns_read: Vec<BTreeSet<String>>,
}

/// One input's rows for some cells.
pub struct QueryInput {
    pub rows: Rows,
    /// Where each cell's end. `None` where all cells have all of them.
    pub ends: Option<Arc<[usize]>>,
}

/// The result for some adjacent cells: their rows and the size of each, or why the one of them has none.
pub type QueryResult = Result<(Rows, Vec<usize>), Failure>;

fn table(headings: &[Heading], rows: &Rows) -> Result<Arc<MemTable>> {
    let fields: Vec<Field> =
        headings.iter().map(|heading| Field::new(&heading.name, arrow_type(heading.ty), true)).collect();
    let arrays = headings.iter().map(|heading| rows.column_or_nulls(heading).to_arrow(&arrow_type(heading.ty)));
    let batch = arrow::array::RecordBatch::try_new(Schema::new(fields).into(), arrays.collect::<Result<_, _>>()?)?;
    Ok(MemTable::try_new(batch.schema(), vec![vec![batch]])?.into())
}

impl Query {
    pub fn compile(sql: &str, inputs: Vec<(String, Vec<Heading>)>) -> Result<Query, SqlError> {
        crate::check_size(sql)?;
        Ok(apart(async {
            let context = SessionContext::new_with_state(session(
                SessionConfig::new().with_target_partitions(1),
                MixedNulls::Refused,
            ));
            context
                .register_udf(datafusion::logical_expr::ScalarUDF::new_from_impl(crate::functions::Raise::default()));
            for (name, headings) in &inputs {
                context.register_table(name.as_str(), table(headings, &Rows::default())?)?;
            }
            let state = context.state();
            let statement = state.sql_to_statement(sql, &state.config_options().sql_parser.dialect)?;
            let plan = crate::planned(&state, statement).await?;
            crate::only_reading(&plan)?;
            plan.apply_with_subqueries(|plan| plan.apply_expressions(|expr| expr.apply(refuse_clocks)))?;
            let heading = |field: &Arc<Field>| match type_of(field.data_type()) {
                Some(Type::Decimal { .. }) => Ok(Heading::new(field.name(), own_decimal(field.data_type()))),
                Some(ty) => Ok(Heading::new(field.name(), ty)),
                None => plan_err!(
                    "the column `{}` is of type {}, which a model cannot hold",
                    field.name(),
                    field.data_type()
                ),
            };
            let plan = state.optimize(&plan)?;
            let columns = plan.schema().fields().iter().map(heading).collect::<Result<_>>()?;
            let lowered = ColumnPlan::lower(&plan, &state);
            let query = Query { state, plan, lowered, inputs, columns, columns_read: Vec::new() };
            Ok(Query { columns_read: query.scanned()?, ..query })
        })?)
    }

    fn input_of(&self, scan: &TableScan) -> Option<usize> {
        self.inputs.iter().position(|(name, _)| name == scan.table_name.table())
    }

    /// The optimizer has left each scan just the columns that bear on the result.
    fn scanned(&self) -> Result<Vec<BTreeSet<String>>> {
        let mut read = vec![BTreeSet::new(); self.inputs.len()];
        self.plan.apply_with_subqueries(|step| {
            if let LogicalPlan::TableScan(scan) = step
                && let Some(input) = self.input_of(scan)
            {
                let filtered = scan.filters.iter().flat_map(Expr::column_refs).map(|column| column.name.clone());
                read[input]
                    .extend(scan.projected_schema.fields().iter().map(|field| field.name().clone()).chain(filtered));
            }
            Ok(TreeNodeRecursion::Continue)
        })?;
        Ok(read)
    }

    /// Its tokens, without spaces and comments.
    pub fn words(sql: &str) -> Vec<String> {
        let tokens = Tokenizer::new(&GenericDialect, sql).with_unescape(false).tokenize().unwrap_or_default();
        tokens.iter().filter(|token| !matches!(token, Token::Whitespace(_))).map(Token::to_string).collect()
    }

    /// The results for so many cells, in their order.
    pub fn run(&self, inputs: &[QueryInput], cells: usize) -> Vec<QueryResult> {
        let (mut results, mut left) = (Vec::new(), Vec::from_iter(Some(0..cells).filter(|_| cells > 0)));
        while let Some(cells) = left.pop() {
            match self.run_lowered(inputs, cells.clone()) {
                Some(result) => results.push(Ok(result)),
                None if cells.len() == 1 => results.push(self.run_by_library(inputs, cells.start)),
                None => left
                    .extend([cells.start.midpoint(cells.end)..cells.end, cells.start..cells.start.midpoint(cells.end)]),
            }
        }
        results
    }

    fn run_lowered(&self, inputs: &[QueryInput], cells: Range<usize>) -> Option<(Rows, Vec<usize>)> {
        let scanned = |scan: &TableScan| {
            let input = self.input_of(scan)?;
            let (rows, ends) = inputs[input].slice(cells.clone());
            let column = |field: &Arc<Field>| {
                Some(rows.column_or_nulls(self.inputs[input].1.iter().find(|heading| heading.name == *field.name())?))
            };
            let columns = scan.projected_schema.fields().iter().map(column).collect::<Option<_>>()?;
            Some(match ends {
                Some(ends) => CellRows::of_cells(columns, ends),
                None => CellRows::shared(columns, rows.len()),
            })
        };
        let plan = self.lowered.as_ref()?;
        let scans = plan.scans.iter().map(scanned).collect::<Option<Vec<_>>>()?;
        let result = plan.run(&scans, cells.len()).and_then(|result| result.spread(cells.len())).ok()?;
        Some((self.typed(&result.columns, result.len()).ok()?, result.ranges().map(|cell| cell.len()).collect()))
    }

    /// One cell, by DataFusion alone.
    pub fn run_by_library(&self, inputs: &[QueryInput], cell: usize) -> QueryResult {
        let filled = |mut step: LogicalPlan| {
            let LogicalPlan::TableScan(scan) = &mut step else { return Ok(Transformed::no(step)) };
            if let Some(input) = self.input_of(scan) {
                scan.source = provider_as_source(table(&self.inputs[input].1, &inputs[input].slice(cell..cell + 1).0)?);
            }
            Ok(Transformed::yes(step))
        };
        let batches = apart(async {
            let plan = self.plan.clone().transform_up_with_subqueries(filled)?.data;
            let plan = self.state.query_planner().create_physical_plan(&plan, &self.state).await?;
            datafusion::physical_plan::collect(plan, self.state.task_ctx()).await
        });
        let mut parts = vec![Rows::empty(&self.columns)];
        for batch in batches? {
            let columns =
                batch.columns().iter().map(|array| Column::from_arrow(array)).collect::<Result<Vec<_>, _>>()?;
            parts.push(self.typed(&columns, batch.num_rows())?);
        }
        let rows = Rows::joined(parts);
        Ok((rows.clone(), vec![rows.len()]))
    }

    fn typed(&self, columns: &[Column], len: usize) -> Result<Rows, Failure> {
        self.columns.iter().zip(columns).try_fold(Rows::new(len), |rows, (heading, column)| {
            let column = column
                .fit(heading.ty, heading.ty)
                .map_err(|misfit| Failure(format!("`{}`: {misfit}", heading.name)))?;
            Ok(rows.with(heading.clone(), column))
        })
    }
}

impl QueryInput {
    fn slice(&self, cells: Range<usize>) -> (Rows, Option<Arc<[usize]>>) {
        let Some(ends) = &self.ends else { return (self.rows.clone(), None) };
        let start = cells.start.checked_sub(1).map_or(0, |before| ends[before]);
        (self.rows.slice(start..ends[cells.end - 1]), Some(ends[cells].iter().map(|end| end - start).collect()))
    }
}

/// Amounts with a few decimals keep them.
fn own_decimal(data_type: &DataType) -> Type {
    match *data_type {
        DataType::Decimal128(precision, scale @ 0..12) => Type::Decimal { precision, scale: scale as u8 },
        _ => UNROUNDED,
    }
}

fn refuse_clocks(expr: &Expr) -> Result<TreeNodeRecursion> {
    match expr {
        Expr::ScalarFunction(call) if call.func.signature().volatility != Volatility::Immutable => {
            plan_err!(
                "{}() would give another result on another day or run; each input has `effective_date`",
                call.name()
            )
        }
        _ => Ok(TreeNodeRecursion::Continue),
    }
}

/// On a thread of its own, since the caller may be within another runtime's task.
fn apart<T: Send>(work: impl Future<Output = Result<T>> + Send) -> Result<T> {
    std::thread::scope(|scope| {
        let run = || tokio::runtime::Builder::new_current_thread().build()?.block_on(work);
        let thread = std::thread::Builder::new().stack_size(32 << 20).spawn_scoped(scope, run)?;
        thread.join().map_err(|_| exec_datafusion_err!("the query stopped unexpectedly"))?
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn columns_read(sql: &str) -> Vec<String> {
        let input =
            |name: &str| (name.to_string(), ["a", "b", "c"].map(|column| Heading::new(column, Type::Integer)).into());
        let query = Query::compile(sql, vec![input("t"), input("u")]).unwrap_or_else(|_| panic!("{sql}"));
        query.columns_read.iter().map(|columns| columns.iter().map(String::as_str).collect()).collect()
    }

    #[test]
    fn a_query_reads_the_columns_that_bear_on_its_result() {
        for (sql, read) in [
            ("select a * b as n from t", ["ab", ""]),
            ("select * from t", ["abc", ""]),
            ("select count(*) as n from t where c > 0 -- not b", ["c", ""]),
            ("with all_of as (select * from t) select a from all_of", ["a", ""]),
            ("select t.a from t join u on t.b = u.c", ["ab", "c"]),
            ("select a from t where exists (select 1 from u where u.b = t.c)", ["ac", "b"]),
            ("select count(*) as n from (select distinct * from u)", ["", "abc"]),
        ] {
            assert_eq!(columns_read(sql), read, "{sql}");
        }
    }

    /// Any cell may have no rows.
    fn random_input(rng: &mut fastrand::Rng, headings: &[Heading], cells: usize) -> QueryInput {
        let ends: Vec<usize> =
            (0..cells).scan(0, |end, _| Some(*end + rng.usize(..7)).inspect(|next| *end = *next)).collect();
        let len = ends[cells - 1];
        let mut numbers = |has_nulls: bool| {
            Column::from_wholes(
                (0..len).map(|_| Some(rng.i64(-2..4)).filter(|_| !has_nulls || rng.u8(..5) > 0)).collect::<Vec<_>>(),
            )
        };
        let (n, units) = (numbers(true), numbers(false));
        let amounts = ruleoff_column::Exact { scale: 2, ..units.as_exact().unwrap().clone() };
        let texts = Column::from_texts(
            (0..len).map(|_| rng.choice([None, Some("a"), Some("b"), Some("c")]).unwrap()).collect::<Vec<_>>(),
        );
        let columns = [Column::whole((0..len as i64).collect()), n, Column::exact(amounts, None), texts];
        let rows = headings
            .iter()
            .zip(columns)
            .fold(Rows::new(len), |rows, (heading, column)| rows.with(heading.clone(), column));
        QueryInput { rows, ends: Some(ends.into()) }
    }

    fn cells_of((rows, sizes): (Rows, Vec<usize>)) -> Vec<Vec<String>> {
        let names: Vec<String> = rows.headings().into_iter().map(|heading| heading.name).collect();
        let mut lines = (0..rows.len()).map(|row| rows.describe(row, &names));
        let mut cells: Vec<Vec<String>> = sizes.into_iter().map(|size| lines.by_ref().take(size).collect()).collect();
        cells.iter_mut().for_each(|cell| cell.sort());
        cells
    }

    #[test]
    fn many_cells_at_once_get_what_the_library_gives_each() {
        let amount = Type::Decimal { precision: 8, scale: 2 };
        let headings = [("id", Type::Integer), ("n", Type::Integer), ("v", amount), ("s", Type::Text)]
            .map(|(name, ty)| Heading::new(name, ty));
        for sql in [
            "select s, v * n as x from t where n > 0 or s = 'a'",
            "select s, coalesce(t.v, 0) - coalesce(u.v, 0) as x from t full join u using (s)",
            "select t.id, u.id as other from t left join u on t.s = u.s and t.v < u.v",
            "select t.id, u.id as other from t right join u on t.n = u.n and t.s = u.s",
            "select t.id, u.id as other from t join u on t.s is not distinct from u.s",
            "select t.id, u.id as other from t cross join u",
            "select id from t where exists (select 1 from u where u.s = t.s)",
            "select id from t where not exists (select 1 from u where u.n = t.n and u.v > t.v)",
            "select count(*) as all_rows, count(n) as some_rows, sum(v) as total, min(s) as least from t",
            "select s, count(distinct n) as kinds, sum(v) filter (where n > 0) as total, avg(v) as mean from t group by s",
            "select s, sum(v) as total from t group by s having count(*) > 1",
            "select distinct s, n from t",
            "select s, v from t union all select s, -v from u",
            "select s from t union select s from u",
            "select id, v from t order by v desc, id limit 2",
            "select id, rank() over (partition by s order by n) as place, dense_rank() over (order by v desc) as step from t",
            "select id, lag(v) over (order by id) as before, lead(n, 2, 9) over (partition by s order by id) as after from t",
            "select id, sum(v) over (order by s) as so_far, sum(v) over () as total, row_number() over (order by n, id) as place from t",
        ] {
            let inputs = ["t", "u"].map(|name| (name.to_string(), headings.to_vec()));
            let query = Query::compile(sql, inputs.into()).unwrap_or_else(|_| panic!("{sql}"));
            for (seed, is_shared) in [(1, false), (2, false), (3, true)] {
                let (mut rng, cells) = (fastrand::Rng::with_seed(seed), 8);
                let mut inputs = [(); 2].map(|()| random_input(&mut rng, &headings, cells));
                inputs[1].ends.take_if(|_| is_shared);
                let together = query.run_lowered(&inputs, 0..cells).unwrap_or_else(|| panic!("not lowered: {sql}"));
                let alone = (0..cells).flat_map(|cell| cells_of(query.run_by_library(&inputs, cell).ok().unwrap()));
                assert_eq!(cells_of(together), alone.collect::<Vec<_>>(), "{sql}, with seed {seed}");
            }
        }
    }
}
