//! Plans and runs one query. Every entry point comes through here, so this is the one place that keeps SQL to reading.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::error::DataFusionError;
use datafusion::execution::context::SQLOptions;
use datafusion::prelude::{SessionConfig, SessionContext};
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast;
use futures::StreamExt;
use ruleoff_expr::plain_message;
use ruleoff_mart::{Mart, State};
use ruleoff_schema::suggestion;
use ruleoff_store::Snapshot;

use crate::tables::{self, Reader};
use crate::{Output, QueryError, Result};

#[derive(Debug, Default)]
pub struct Answer {
    pub rows: usize,
    /// Whether there were more rows than the format shows.
    pub is_cut_short: bool,
    pub doubts: Vec<Doubt>,
}

/// Cells that a query read, or would have, and that are not fresh.
#[derive(Debug)]
pub struct Doubt {
    pub model: String,
    pub cells: BTreeMap<State, usize>,
}

pub fn query(mart: Arc<Mart>, snapshot: Snapshot, sql: &str, output: Output) -> Result<Answer> {
    let runtime = tokio::runtime::Builder::new_multi_thread().thread_stack_size(32 << 20).enable_all().build()?;
    let reader = Arc::new(Reader::new(mart, snapshot));
    let answer = runtime.block_on(run(&reader, sql, output))?;
    Ok(Answer { doubts: reader.doubts(), ..answer })
}

async fn run(reader: &Arc<Reader>, sql: &str, output: Output<'_>) -> Result<Answer> {
    let failed = |error: DataFusionError| QueryError::Failed(plain_message(&error));
    let invalid = |error: DataFusionError| match error.find_root() {
        DataFusionError::External(_) => failed(error),
        _ => QueryError::Invalid { message: plain_message(&error), hint: None },
    };
    let context = context(reader).map_err(failed)?;
    let state = context.state();
    let mut statement = state.sql_to_statement(sql, &state.config_options().sql_parser.dialect).map_err(invalid)?;
    if !is_query(&statement) {
        return Err(QueryError::NotAQuery);
    }
    ruleoff_expr::spell_out_using(&mut statement).map_err(invalid)?;
    let plan = state
        .statement_to_plan(statement)
        .await
        .map_err(|error| unknown_table(reader, &error).unwrap_or_else(|| invalid(error)))?;
    // `select ... into` is a query to the parser.
    let only_reading = SQLOptions::new().with_allow_ddl(false).with_allow_dml(false).with_allow_statements(false);
    only_reading.verify_plan(&plan).map_err(|_| QueryError::NotAQuery)?;
    let plan = crate::subtotals::pushed_down(plan).map_err(failed)?;
    let plan = state.create_physical_plan(&plan).await.map_err(|error| match error.find_root() {
        DataFusionError::Plan(_) | DataFusionError::NotImplemented(_) => invalid(error),
        _ => failed(error),
    })?;
    let mut batches = datafusion::physical_plan::execute_stream(plan, context.task_ctx()).map_err(failed)?;
    let (mut writer, mut answer) = (output.begin(batches.schema())?, Answer::default());
    while let Some(batch) = batches.next().await {
        let batch = batch.map_err(failed)?;
        let room = writer.most_rows() - answer.rows;
        writer.write(&batch.slice(0, batch.num_rows().min(room)))?;
        answer.rows += batch.num_rows().min(room);
        answer.is_cut_short = batch.num_rows() > room;
        if answer.is_cut_short {
            break;
        }
    }
    writer.finish()?;
    Ok(answer)
}

pub(crate) fn context(reader: &Arc<Reader>) -> datafusion::error::Result<SessionContext> {
    let mut config =
        SessionConfig::new().with_default_catalog_and_schema(tables::CATALOG, "mart").with_information_schema(true);
    config = config.with_create_default_catalog_and_schema(false);
    // Dealing a small table's batches out to threads would only shuffle its rows.
    config.options_mut().optimizer.enable_round_robin_repartition = false;
    let context = SessionContext::new_with_state(ruleoff_expr::session(config, ruleoff_expr::MixedNulls::Skipped));
    tables::register(&context, reader)?;
    Ok(context)
}

fn is_query(statement: &Statement) -> bool {
    use ast::Statement::{ExplainTable, Query, ShowColumns, ShowTables};
    match statement {
        Statement::Statement(statement) => {
            matches!(**statement, Query(_) | ExplainTable { .. } | ShowTables { .. } | ShowColumns { .. })
        }
        Statement::Explain(explain) => is_query(&explain.statement),
        _ => false,
    }
}

fn unknown_table(reader: &Reader, error: &DataFusionError) -> Option<QueryError> {
    let message = plain_message(error);
    let name = message.strip_prefix("table '")?.strip_suffix("' not found")?;
    let name = name.strip_prefix(tables::CATALOG).and_then(|name| name.strip_prefix('.')).unwrap_or(name);
    let known = reader.table_names();
    let same_table = known.iter().find(|known| known.rsplit('.').next() == name.rsplit('.').next());
    let hint = same_table
        .map_or_else(|| suggestion(name, known.iter().map(String::as_str)), |known| format!("did you mean `{known}`?"));
    Some(QueryError::Invalid { message: format!("there is no table `{name}`"), hint: Some(hint) })
}
