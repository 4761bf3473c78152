//! A model's query, which DataFusion runs over one cell's inputs at a time.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{Result, exec_datafusion_err, plan_err};
use datafusion::dataframe::DataFrame;
use datafusion::logical_expr::{Expr, LogicalPlan, Volatility};
use datafusion::prelude::{SessionConfig, SessionContext};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer};
use ruleoff_column::{Column, Heading, QUOTIENT_SCALE, Rows, arrow_type, type_of};
use ruleoff_schema::Type;

use crate::{Failure, MixedNulls, SqlError, plain_message, session};

/// What an exact result is held in until a field rounds it.
const UNROUNDED: Type = Type::Decimal { precision: Type::MAX_PRECISION, scale: QUOTIENT_SCALE as u8 };

pub struct Query {
    sql: String,
    inputs: Vec<(String, Vec<Heading>)>,
    pub columns: Vec<Heading>,
    /// By input, the columns that its plan takes. Only those need be given to it.
    pub columns_read: Vec<BTreeSet<String>>,
}

impl Query {
    pub fn compile(sql: &str, inputs: Vec<(String, Vec<Heading>)>) -> Result<Query, SqlError> {
        crate::check_size(sql)?;
        let query = Query { sql: sql.into(), inputs, columns: Vec::new(), columns_read: Vec::new() };
        let (columns, columns_read) = apart(async {
            let frame = query.plan(&vec![Rows::default(); query.inputs.len()]).await?;
            frame
                .logical_plan()
                .apply_with_subqueries(|plan| plan.apply_expressions(|expr| expr.apply(refuse_clocks)))?;
            let heading = |field: &Arc<Field>| match type_of(field.data_type()) {
                Some(Type::Decimal { .. }) => Ok(Heading::new(field.name(), own_decimal(field.data_type()))),
                Some(ty) => Ok(Heading::new(field.name(), ty)),
                None => plan_err!(
                    "the column `{}` is of type {}, which a model cannot hold",
                    field.name(),
                    field.data_type()
                ),
            };
            let plan = frame.into_optimized_plan()?;
            Ok((plan.schema().fields().iter().map(heading).collect::<Result<_>>()?, query.scanned_by(&plan)?))
        })?;
        Ok(Query { columns, columns_read, ..query })
    }

    /// The optimizer has left each scan just the columns that bear on the result.
    fn scanned_by(&self, plan: &LogicalPlan) -> Result<Vec<BTreeSet<String>>> {
        let mut read = vec![BTreeSet::new(); self.inputs.len()];
        plan.apply_with_subqueries(|step| {
            if let LogicalPlan::TableScan(scan) = step
                && let Some(input) = self.inputs.iter().position(|(name, _)| name == scan.table_name.table())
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

    async fn plan(&self, inputs: &[Rows]) -> Result<DataFrame> {
        let context = SessionContext::new_with_state(session(
            SessionConfig::new().with_target_partitions(1),
            MixedNulls::Refused,
        ));
        for ((name, headings), rows) in self.inputs.iter().zip(inputs) {
            let fields: Vec<Field> =
                headings.iter().map(|heading| Field::new(&heading.name, arrow_type(heading.ty), true)).collect();
            let arrays = headings.iter().map(|heading| rows.column_or_nulls(heading).to_arrow(&arrow_type(heading.ty)));
            let batch =
                arrow::array::RecordBatch::try_new(Schema::new(fields).into(), arrays.collect::<Result<_, _>>()?)?;
            context.register_batch(name.as_str(), batch)?;
        }
        let state = context.state();
        let statement = state.sql_to_statement(&self.sql, &state.config_options().sql_parser.dialect)?;
        let plan = crate::planned(&state, statement).await?;
        crate::only_reading(&plan)?;
        Ok(DataFrame::new(state, plan))
    }

    pub fn run(&self, inputs: &[Rows]) -> Result<Rows, Failure> {
        let batches = apart(async { self.plan(inputs).await?.collect().await })
            .map_err(|error| Failure(plain_message(&error)))?;
        let mut parts = vec![Rows::empty(&self.columns)];
        for batch in batches {
            let mut rows = Rows::new(batch.num_rows());
            for (heading, array) in self.columns.iter().zip(batch.columns()) {
                let column = Column::from_arrow(array)?.fit(heading.ty, heading.ty);
                rows.set(heading.clone(), column.map_err(|misfit| Failure(format!("`{}`: {misfit}", heading.name)))?);
            }
            parts.push(rows);
        }
        Ok(Rows::concat(&parts))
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
}
