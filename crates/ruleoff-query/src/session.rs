//! Plans and runs queries. Every entry point comes through here, so this is the one place that keeps SQL to reading.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use datafusion::error::DataFusionError;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::logical_expr::{LogicalPlan, ScalarUDF};
use datafusion::prelude::{SessionConfig, SessionContext};
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast;
use ruleoff_expr::plain_message;
use ruleoff_mart::{Mart, State, Visibility};
use ruleoff_schema::{counted, listed, suggestion};
use ruleoff_store::Snapshot;
use tokio::runtime::{Builder, Runtime};

use crate::tables::{self, Reader};
use crate::{QueryError, Result, Stop, Tokens, bounded};

pub type Batches = SendableRecordBatchStream;

/// Cells that a query read, or would have, and that are not fresh.
#[derive(Clone, Debug, serde::Serialize)]
pub struct Doubt {
    pub model: String,
    pub cells: BTreeMap<State, usize>,
}

impl fmt::Display for Doubt {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let cells = listed(self.cells.iter().map(|(state, &cells)| counted(cells, &format!("{state} cell"))));
        write!(f, "this reads mart.{}, which has {cells} here; `ruleoff status` says why", self.model)
    }
}

/// For sessions to run on. Plans are trees, and are walked by recursion.
pub fn runtime() -> std::io::Result<Runtime> {
    builder().build()
}

/// For many users' queries. A join may keep a thread for each core until its time is up, so there are some to spare.
pub fn shared_runtime() -> std::io::Result<Runtime> {
    builder().worker_threads(4 * ruleoff_store::all_cores()).build()
}

fn builder() -> Builder {
    let mut builder = Builder::new_multi_thread();
    builder.thread_stack_size(64 << 20).enable_all();
    builder
}

/// The store at one commit, as one role sees it.
#[derive(Clone)]
pub struct Session {
    pub(crate) reader: Arc<Reader>,
    pub(crate) context: SessionContext,
    /// That a query may take.
    bytes: Option<u64>,
}

impl Session {
    pub fn new(mart: Arc<Mart>, snapshot: Snapshot, visibility: Visibility) -> Result<Session> {
        let reader = Arc::new(Reader::new(mart, snapshot, visibility));
        Ok(Session { context: context(&reader)?, reader, bytes: None })
    }

    /// One of its own, under the same limit, whose queries each run on one thread and will mostly read these entities.
    pub(crate) fn for_entities(&self, entities: std::collections::BTreeSet<String>) -> Result<Session> {
        let reader = Arc::new(self.reader.for_entities(entities));
        let session = Session { context: context(&reader)?, reader, bytes: None };
        session.context.state_ref().write().config_mut().options_mut().execution.target_partitions = 1;
        self.bytes.into_iter().try_fold(session, Session::bounded)
    }

    pub fn snapshot(&self) -> &Snapshot {
        &self.reader.snapshot
    }

    pub fn mart(&self) -> &Arc<Mart> {
        &self.reader.mart
    }

    /// The one that it reads.
    pub fn commit(&self) -> ruleoff_schema::CommitId {
        self.reader.snapshot.commit()
    }

    /// For a server: a query may take so much memory.
    pub fn bounded(self, bytes: u64) -> Result<Session> {
        Ok(Session { context: bounded::bounded(self.context, bytes)?, bytes: Some(bytes), ..self })
    }

    /// Sets the schema of the tables that are named without one, and adds functions.
    pub fn adapt(&self, schema: &str, functions: Vec<ScalarUDF>) {
        self.context.state_ref().write().config_mut().options_mut().catalog.default_schema = schema.into();
        functions.into_iter().for_each(|function| self.context.register_udf(function));
    }

    /// Each with its schema's name in front.
    pub fn table_names(&self) -> Vec<String> {
        self.reader.table_names()
    }

    pub async fn columns_of(&self, table: &str) -> Result<arrow::datatypes::SchemaRef> {
        Ok(self.context.table_provider(table).await?.schema())
    }

    pub async fn plan(&self, sql: &str) -> Result<LogicalPlan> {
        Tokens::of_one(sql)?;
        let state = self.context.state();
        let dialect = &state.config_options().sql_parser.dialect;
        let statement = state.sql_to_statement(sql, dialect).map_err(QueryError::of_planning)?;
        if !is_query(&statement) {
            return Err(QueryError::NotAQuery);
        }
        let plan = ruleoff_expr::planned(&state, statement).await;
        let plan =
            plan.map_err(|error| self.unknown_table(&error).unwrap_or_else(|| QueryError::of_planning(error)))?;
        ruleoff_expr::only_reading(&plan).map_err(|_| QueryError::NotAQuery)?;
        Ok(plan)
    }

    /// Without `stop`, it may go on for long after its stream is dropped.
    #[tracing::instrument(level = "debug", name = "plan", skip_all)]
    pub async fn run(&self, sql: &str, stop: Option<&Stop>) -> Result<Batches> {
        let (plan, state) = (self.plan(sql).await?, self.context.state());
        let plan = async {
            let (plan, own, flag) = (state.optimize(&plan)?, state.clone(), stop.cloned().unwrap_or_default());
            let pushed = tokio::task::spawn_blocking(move || crate::pushdown::pushed_down(plan, &own, &flag));
            let plan = pushed.await.map_err(|lost| DataFusionError::ExecutionJoin(lost.into()))??;
            match stop {
                Some(stop) => stop.plan_optimized(&state, plan).await,
                None => state.query_planner().create_physical_plan(&plan, &state).await,
            }
        };
        let plan = plan.await;
        let plan = plan.map_err(|error| match error.find_root() {
            DataFusionError::Plan(_) | DataFusionError::NotImplemented(_) => QueryError::of_planning(error),
            _ => error.into(),
        })?;
        Ok(datafusion::physical_plan::execute_stream(plan, self.context.task_ctx())?)
    }

    /// They are known once a query has started to run.
    pub fn doubts(&self) -> Vec<Doubt> {
        self.reader.doubts()
    }

    fn unknown_table(&self, error: &DataFusionError) -> Option<QueryError> {
        let message = plain_message(error);
        let name = message.strip_prefix("table '")?.strip_suffix("' not found")?;
        let name = name.strip_prefix(tables::CATALOG).and_then(|name| name.strip_prefix('.')).unwrap_or(name);
        let known = self.table_names();
        let same_table = known.iter().find(|known| known.rsplit('.').next() == name.rsplit('.').next());
        let hint = same_table.map_or_else(
            || suggestion(name, known.iter().map(String::as_str)),
            |known| format!("did you mean `{known}`?"),
        );
        Some(QueryError::Invalid { message: format!("there is no table `{name}`"), hint: Some(hint) })
    }
}

pub(crate) fn context(reader: &Arc<Reader>) -> datafusion::error::Result<SessionContext> {
    let mut config = SessionConfig::new()
        .with_default_catalog_and_schema(tables::CATALOG, tables::SCHEMAS[0])
        .with_information_schema(true);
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
