//! `pg_catalog` and `information_schema`, for clients that browse.
//!
//! `datafusion-pg-catalog` has the tables, and rewrites queries until DataFusion can plan them, which may change an
//! answer. So it gets a session of its own, in which Ruleoff's tables have their columns and no rows.

mod information_schema;
mod rewrite;
mod unreadable;

use std::ops::ControlFlow;
use std::sync::Arc;

use arrow::array::{AsArray, Int32Array, RecordBatch};
use arrow::datatypes::{Int16Type, Int32Type, SchemaRef};
use datafusion::catalog::{CatalogProvider, MemoryCatalogProvider, MemorySchemaProvider, SchemaProvider};
use datafusion::datasource::MemTable;
use datafusion::error::{DataFusionError, Result};
use datafusion::logical_expr::ScalarUDF;
use datafusion::prelude::{SessionConfig, SessionContext};
use datafusion::sql::sqlparser::ast::{self, visit_expressions, visit_relations};
use datafusion::sql::sqlparser::dialect::PostgreSqlDialect;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion_pg_catalog::pg_catalog::context::EmptyContextProvider;
use datafusion_pg_catalog::setup_pg_catalog;
use ruleoff_api::Mart;
use ruleoff_query::{Batches, CATALOG, QueryError, SCHEMAS, Session, Stop};

use super::settings::Settings;
use super::values;

const PG_CATALOG: &str = "pg_catalog";
const INFORMATION_SCHEMA: &str = "information_schema";

/// A schema, a table in it, and its columns.
type Table = (String, String, SchemaRef);

/// Whether a query reads the catalog, or has no table and calls one of its functions.
pub fn is_asked_by(sql: &str, mart: &Mart) -> bool {
    let lower = sql.to_lowercase();
    if !lower.contains("pg_") && !lower.contains(INFORMATION_SCHEMA) && !lower.contains("current_schema") {
        return false;
    }
    let Ok(statements) = Parser::parse_sql(&PostgreSqlDialect {}, sql) else { return false };
    let is_of_catalog = |name: &ast::ObjectName| match &parts(name)[..] {
        [.., schema, _] => [PG_CATALOG, INFORMATION_SCHEMA].contains(&schema.as_str()),
        [only] => {
            only.starts_with("pg_")
                && !mart.project.models.contains_key(only)
                && !mart.project.tables.contains_key(only)
        }
        [] => false,
    };
    let (mut tables, mut calls) = (Vec::new(), false);
    let _: ControlFlow<()> = visit_relations(&statements, |name| {
        tables.push(is_of_catalog(name));
        ControlFlow::Continue(())
    });
    let _: ControlFlow<()> = visit_expressions(&statements, |expression| {
        calls |= matches!(expression, ast::Expr::Function(call) if is_of_catalog(&call.name) || call.name.to_string().starts_with("current_schema"));
        ControlFlow::Continue(())
    });
    tables.contains(&true) || tables.is_empty() && calls
}

fn parts(name: &ast::ObjectName) -> Vec<String> {
    name.0.iter().filter_map(|part| Some(part.as_ident()?.value.to_lowercase())).collect()
}

#[derive(Clone)]
pub struct Catalog(SessionContext);

impl Catalog {
    pub async fn of(session: Session, most_bytes: u64) -> ruleoff_query::Result<Catalog> {
        let mut tables = Vec::new();
        for name in session.table_names() {
            let (schema, table) = name.split_once('.').unwrap_or_default();
            tables.push((schema.into(), table.into(), session.columns_of(&name).await?));
        }
        Ok(Catalog(ruleoff_query::bounded(context(&tables).await?, most_bytes)?))
    }

    pub async fn run(self, sql: String, functions: Vec<ScalarUDF>, stop: Stop) -> ruleoff_query::Result<Batches> {
        functions.into_iter().for_each(|function| self.0.register_udf(function));
        let statement = rewrite::rewritten(&sql)?;
        let plan = self.0.state().statement_to_plan(statement).await.map_err(QueryError::of_planning)?;
        ruleoff_expr::only_reading(&plan).map_err(|_| ruleoff_query::QueryError::NotAQuery)?;
        Ok(datafusion::physical_plan::execute_stream(stop.plan(&self.0.state(), &plan).await?, self.0.task_ctx())?)
    }
}

async fn context(tables: &[Table]) -> Result<SessionContext> {
    let config = SessionConfig::new()
        .with_default_catalog_and_schema(CATALOG, PG_CATALOG)
        .with_create_default_catalog_and_schema(false);
    let (context, catalog) =
        (SessionContext::new_with_config(config.with_target_partitions(1)), Arc::new(MemoryCatalogProvider::new()));
    context.register_catalog(CATALOG, catalog.clone());
    for name in SCHEMAS.into_iter().chain([INFORMATION_SCHEMA]) {
        catalog.register_schema(name, Arc::new(MemorySchemaProvider::new()))?;
    }
    for (schema, table, columns) in tables {
        context.register_table(format!("{schema}.\"{table}\""), Arc::new(unreadable::Unreadable(columns.clone())))?;
    }
    information_schema::register(&context, tables)?;
    setup_pg_catalog(&context, CATALOG, EmptyContextProvider).map_err(|error| *error)?;

    let (fixed, missing) = (MemorySchemaProvider::new(), || DataFusionError::Internal("pg_catalog is missing".into()));
    let library = catalog.schema(PG_CATALOG).ok_or_else(missing)?;
    for name in library.table_names() {
        fixed.register_table(name.clone(), library.table(&name).await?.ok_or_else(missing)?)?;
    }
    let settings =
        Settings::first_values().map(|(name, value)| format!("('{name}', '{value}')")).collect::<Vec<_>>().join(",");
    let mended = [
        ("pg_attribute", with_our_types(&context, tables).await?),
        (
            "pg_class",
            rows(&context, "select *, cast(null as text) as relacl, cast(null as text) as reloptions from pg_class")
                .await?,
        ),
        ("pg_database", rows(&context, &format!("select * from pg_database where datname = '{CATALOG}'")).await?),
        (
            "pg_settings",
            rows(
                &context,
                &format!("select *, setting as reset_val from (values {settings}) as settings (name, setting)"),
            )
            .await?,
        ),
        // Npgsql finds the arrays by a join on these, and ADBC compares them with 0.
        (
            "pg_type",
            rows(
                &context,
                "select t.* except (typreceive, typsend), t.typreceive as typreceive_name, t.typsend as typsend_name,
                    coalesce(r.oid, 0) as typreceive, coalesce(s.oid, 0) as typsend
                from pg_type t left join pg_proc r on r.proname = t.typreceive left join pg_proc s on s.proname = t.typsend",
            )
            .await?,
        ),
    ];
    for (name, rows) in mended {
        fixed.deregister_table(name)?;
        fixed.register_table(name.into(), Arc::new(MemTable::try_new(rows.schema(), vec![vec![rows]])?))?;
    }
    catalog.register_schema(PG_CATALOG, Arc::new(fixed))?;
    Ok(context)
}

async fn rows(context: &SessionContext, sql: &str) -> Result<RecordBatch> {
    let batches = context.sql(sql).await?.execute_stream().await?;
    let schema = batches.schema();
    Ok(arrow::compute::concat_batches(&schema, &datafusion::physical_plan::common::collect(batches).await?)?)
}

/// `pg_attribute` with the types that results have. The library's knows no precision, and few arrays.
async fn with_our_types(context: &SessionContext, tables: &[Table]) -> Result<RecordBatch> {
    let sql = "select a.*, nspname, relname from pg_attribute a join pg_class c on c.oid = attrelid
               join pg_namespace n on n.oid = relnamespace";
    let joined = rows(context, sql).await?;
    let schema = joined.schema();
    let [schemas, names, numbers] = ["nspname", "relname", "attnum"].map(|name| &joined[name]);
    let ours = |row: usize| {
        let place = (schemas.as_string::<i32>().value(row), names.as_string::<i32>().value(row));
        let (.., columns) = tables.iter().find(|(schema, table, _)| (schema.as_str(), table.as_str()) == place)?;
        Some(columns.field(numbers.as_primitive::<Int16Type>().value(row) as usize - 1).data_type())
    };
    let mut columns = joined.columns().to_vec();
    let oid: fn(&_) -> i32 = |ty| values::type_of(ty).oid() as i32;
    for (name, correct) in [("atttypid", oid), ("atttypmod", values::modifier)] {
        let given = joined[name].as_primitive::<Int32Type>();
        let corrected = (0..given.len()).map(|row| ours(row).map_or(given.value(row), correct));
        columns[schema.index_of(name)?] = Arc::new(Int32Array::from_iter_values(corrected));
    }
    Ok(RecordBatch::try_new(schema, columns)?.project(&(0..joined.num_columns() - 2).collect::<Vec<_>>())?)
}
