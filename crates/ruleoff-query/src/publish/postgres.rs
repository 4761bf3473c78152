//! A table for each model. Three more say which columns, versions of cells and commit Ruleoff has put there, and
//! change in the same transactions as the data. Values travel by COPY and as parameters, never as SQL.

use std::collections::BTreeMap;
use std::io;
use std::time::Duration;

use arrow::array::Array;
use arrow::array::RecordBatch;
use ruleoff_schema::{CommitId, Date, Type};
use ruleoff_store::CommitMark;
use sqlx::{AssertSqlSafe, Connection, PgConnection};

use super::{Outgoing, Source, version};
use crate::{QueryError, Result, postgres_text};

const BOOKKEEPING: &str = "
    CREATE TABLE IF NOT EXISTS _ruleoff_columns (model text, name text, type text NOT NULL, PRIMARY KEY (model, name));
    CREATE TABLE IF NOT EXISTS _ruleoff_commits (model text PRIMARY KEY, commit_id bigint NOT NULL, micros bigint NOT NULL);
    CREATE TABLE IF NOT EXISTS _ruleoff_cells (model text, effective_date date, versions text NOT NULL,
        PRIMARY KEY (model, effective_date))";
/// A table's comment goes with it into a dump, and not to another table of its name.
const MARK: &str = "Published by Ruleoff";
/// PostgreSQL cuts longer names short without a word.
const LONGEST_NAME: usize = 63;
const CONNECT_TIME: Duration = Duration::from_secs(30);

/// By entity.
type Versions = BTreeMap<String, String>;

impl From<sqlx::Error> for QueryError {
    fn from(error: sqlx::Error) -> QueryError {
        io::Error::other(error.as_database_error().map_or(error.to_string(), |error| error.message().into())).into()
    }
}

fn quoted(name: &str) -> Result<String> {
    if name.len() > LONGEST_NAME {
        return Err(QueryError::unfit(
            format!("`{name}` is longer than PostgreSQL's {LONGEST_NAME} bytes"),
            "give it a shorter name",
        ));
    }
    Ok(format!("\"{}\"", name.replace('"', "\"\"")))
}

fn type_name(ty: Type) -> String {
    match ty {
        Type::Integer => "bigint".into(),
        Type::Double => "double precision".into(),
        Type::Decimal { precision, scale } => format!("numeric({precision},{scale})"),
        Type::Vector => "double precision[]".into(),
        Type::Labels => "text[]".into(),
        Type::Text | Type::Boolean | Type::Date | Type::Timestamp => ty.to_string(),
    }
}

async fn execute(database: &mut PgConnection, sql: String) -> Result<()> {
    Ok(sqlx::raw_sql(AssertSqlSafe(sql)).execute(database).await.map(drop)?)
}

pub async fn publish(source: &Source, url: &url::Url, schema: Option<&str>, models: &mut [Outgoing<'_>]) -> Result<()> {
    // A task of its own goes on listening while this one reads cells.
    let address = url.clone();
    let silence = tokio::spawn(async move { ruleoff_store::silence(&address, None).await });
    tokio::select! {
        biased;
        sent = send(source, url, schema, models) => sent,
        Ok(error) = silence => Err(error.into()),
    }
}

async fn send(source: &Source, url: &url::Url, schema: Option<&str>, models: &mut [Outgoing<'_>]) -> Result<()> {
    let connected = tokio::time::timeout(CONNECT_TIME, PgConnection::connect(url.as_str())).await;
    let mut database = connected.map_err(|_| io::Error::other("it does not answer"))??;
    if let Some(schema) = schema {
        execute(&mut database, format!("SET search_path = {}", quoted(schema)?)).await?;
    }
    // Two targets may share a schema.
    execute(&mut database, "SELECT pg_advisory_lock(hashtext('ruleoff ' || current_schema()))".into()).await?;
    execute(&mut database, BOOKKEEPING.into()).await?;
    let (mut reshaping, mut is_emptied) = (database.begin().await?, false);
    for model in &mut *models {
        take_over(&mut reshaping, source, model.name).await?;
        keep_held(&mut reshaping, source, model).await?;
        is_emptied |= reshape(&mut reshaping, model).await?;
    }
    // Nobody is to see a table that was emptied before it is full again.
    if is_emptied {
        level(&mut reshaping, source, models).await?;
        return Ok(reshaping.commit().await?);
    }
    reshaping.commit().await?;
    level(&mut database, source, models).await?;
    Ok(database.close().await?)
}

async fn take_over(database: &mut PgConnection, source: &Source, model: &str) -> Result<()> {
    let last = "SELECT commit_id, micros FROM _ruleoff_commits WHERE model = $1 AND to_regclass(quote_ident(model)) IS NOT NULL";
    if let Some((commit, micros)) = sqlx::query_as(last).bind(model).fetch_optional(&mut *database).await? {
        source.may_follow(model, CommitMark { commit_id: CommitId(commit), micros }, "drop its table there")?;
    }
    let (now, upsert) = (
        source.snapshot.mark()?,
        "INSERT INTO _ruleoff_commits VALUES ($1, $2, $3) ON CONFLICT (model) DO UPDATE SET commit_id = $2, micros = $3",
    );
    Ok(sqlx::query(upsert).bind(model).bind(now.commit_id.0).bind(now.micros).execute(database).await.map(drop)?)
}

async fn versions(database: &mut PgConnection, model: &str, date: Date) -> Result<Versions> {
    let had = sqlx::query_scalar("SELECT versions FROM _ruleoff_cells WHERE model = $1 AND effective_date = $2::date");
    let had: Option<String> = had.bind(model).bind(date.to_string()).fetch_optional(database).await?;
    Ok(serde_json::from_str(had.as_deref().unwrap_or("{}")).map_err(io::Error::other)?)
}

/// Gives the cells that are held back the versions that the table has, which are then sent again only if it is emptied.
async fn keep_held(database: &mut PgConnection, source: &Source, model: &mut Outgoing<'_>) -> Result<()> {
    for date in model.held_dates() {
        let had = versions(database, model.name, date).await?;
        for (entity, cell) in source.snapshot.cell_day(&model.stored_as, date)?.ever_built()? {
            if had.get(&*entity) == Some(&version(&cell)) {
                model.keep(date, &entity, &cell);
            }
        }
    }
    Ok(())
}

/// Gives the table the model's columns. Where a type changes it empties the table, since a cast might round.
async fn reshape(database: &mut PgConnection, model: &mut Outgoing<'_>) -> Result<bool> {
    let (headings, report, model) = (&model.headings, &mut model.report, model.name);
    let table = quoted(model)?;
    let ours = sqlx::query_as("SELECT name, type FROM _ruleoff_columns WHERE model = $1").bind(model);
    let mut ours: BTreeMap<String, String> = ours.fetch_all(&mut *database).await?.into_iter().collect();
    let present = "SELECT column_name::text FROM information_schema.columns WHERE table_schema = current_schema() AND table_name = $1";
    let present: Vec<String> = sqlx::query_scalar(present).bind(model).fetch_all(&mut *database).await?;
    let is_foreign = "SELECT coalesce(strpos(obj_description(to_regclass($1), 'pg_class'), $2), 0) = 0";
    let is_foreign: bool = sqlx::query_scalar(is_foreign).bind(&table).bind(MARK).fetch_one(&mut *database).await?;
    if !present.is_empty() && (ours.is_empty() || is_foreign) {
        let message =
            format!("the database has a table `{model}` that Ruleoff did not make, or whose comment lacks \"{MARK}\"");
        return Err(QueryError::unfit(
            message,
            "drop or rename it, give the target a `schema` of its own or, if it is Ruleoff's, put those words back in its comment",
        ));
    }
    let (mut changes, is_new) = (Vec::new(), present.is_empty());
    let mut is_emptied = !is_new && ours.keys().any(|name| !present.contains(name));
    ours.retain(|name, _| present.contains(name));
    for heading in headings {
        let (column, ty) = (quoted(&heading.name)?, type_name(heading.ty));
        match ours.remove(&heading.name) {
            Some(had) if had == ty => {}
            Some(_) => {
                is_emptied = true;
                changes.push(format!("ALTER {column} TYPE {ty} USING NULL"));
            }
            None => {
                report.columns_added.extend((!is_new).then(|| heading.name.clone()));
                changes.push(format!("ADD {column} {ty}"));
            }
        }
    }
    report.columns_dropped = ours.into_keys().collect();
    for name in &report.columns_dropped {
        changes.push(format!("DROP {}", quoted(name)?));
    }
    if changes.is_empty() && !is_emptied {
        return Ok(false);
    }
    if is_new || is_emptied {
        execute(database, if is_new { format!("CREATE TABLE {table} ()") } else { format!("DELETE FROM {table}") })
            .await?;
        sqlx::query("DELETE FROM _ruleoff_cells WHERE model = $1").bind(model).execute(&mut *database).await?;
    }
    if !changes.is_empty() {
        execute(database, format!("ALTER TABLE {table} {}", changes.join(", "))).await?;
    }
    if is_new {
        execute(database, format!("CREATE INDEX ON {table} (effective_date, entity_id)")).await?;
        execute(database, format!("COMMENT ON TABLE {table} IS '{MARK}'")).await?;
    }
    let (names, types): (Vec<_>, Vec<_>) =
        headings.iter().map(|heading| (heading.name.clone(), type_name(heading.ty))).unzip();
    sqlx::query("DELETE FROM _ruleoff_columns WHERE model = $1").bind(model).execute(&mut *database).await?;
    let insert = sqlx::query("INSERT INTO _ruleoff_columns SELECT $1, * FROM unnest($2::text[], $3::text[])");
    insert.bind(model).bind(names).bind(types).execute(database).await?;
    Ok(is_emptied)
}

/// Each date is one transaction, for all models.
async fn level(database: &mut PgConnection, source: &Source, models: &mut [Outgoing<'_>]) -> Result<()> {
    let names: Vec<&str> = models.iter().map(|model| model.name).collect();
    let dates = sqlx::query_scalar(
        "SELECT DISTINCT effective_date - date '1970-01-01' FROM _ruleoff_cells WHERE model = ANY($1)",
    );
    let dates: Vec<i32> = dates.bind(&names).fetch_all(&mut *database).await?;
    let stored: Vec<String> = models.iter().map(|model| model.stored_as.clone()).collect();
    for date in source.dates(stored.iter().map(String::as_str), dates.into_iter().map(Date))? {
        let mut transaction = database.begin().await?;
        for model in &mut *models {
            level_date(&mut transaction, source, model, date).await?;
        }
        transaction.commit().await?;
    }
    Ok(())
}

async fn level_date(database: &mut PgConnection, source: &Source, model: &mut Outgoing<'_>, date: Date) -> Result<()> {
    const ROWS: &str = "effective_date = $1::date AND entity_id = ANY($2)";
    let (had, mut cells) = (versions(database, model.name, date).await?, source.cells(model, date)?);
    let (headings, report, model) = (&model.headings, &mut model.report, model.name);
    let about = |sql: &'static str| sqlx::query(sql).bind(model).bind(date.to_string());
    let wanted: Versions = cells.iter().map(|(entity, cell)| (entity.to_string(), version(cell))).collect();
    let (table, is_same) = (quoted(model)?, |entity: &str| had.get(entity) == wanted.get(entity));
    // Where someone has deleted or added rows, the whole date is sent again.
    let same: Vec<&str> = wanted.keys().map(String::as_str).filter(|entity| is_same(entity)).collect();
    let sent: usize = same.iter().map(|&entity| cells[entity].row_count()).sum();
    let count = sqlx::query_scalar(AssertSqlSafe(format!("SELECT count(*) FROM {table} WHERE {ROWS}")));
    let found: i64 = count.bind(date.to_string()).bind(same).fetch_one(&mut *database).await?;
    let is_intact = found == sent as i64;
    if had == wanted && is_intact {
        report.dates_unchanged += usize::from(!wanted.is_empty());
        return Ok(());
    }
    let differs = |entity: &str| !is_intact || !is_same(entity);
    let outdated: Vec<&str> = had.keys().map(String::as_str).filter(|entity| differs(entity)).collect();
    let delete = format!("DELETE FROM {table} WHERE {ROWS}");
    sqlx::query(AssertSqlSafe(delete)).bind(date.to_string()).bind(outdated).execute(&mut *database).await?;
    about("DELETE FROM _ruleoff_cells WHERE model = $1 AND effective_date = $2::date").execute(&mut *database).await?;
    if wanted.is_empty() {
        report.dates_removed += 1;
        return Ok(());
    }
    cells.retain(|entity, _| differs(entity));
    let columns = headings.iter().map(|heading| quoted(&heading.name)).collect::<Result<Vec<_>>>()?.join(", ");
    let mut copy = database.copy_in_raw(&format!("COPY {table} ({columns}) FROM STDIN (FORMAT csv)")).await?;
    for batch in source.read(&cells, date, headings) {
        copy.send(lines(&batch?)?.into_bytes()).await?;
    }
    report.rows_written += copy.finish().await? as usize;
    report.dates_written += 1;
    let versions = serde_json::to_string(&wanted).map_err(io::Error::other)?;
    about("INSERT INTO _ruleoff_cells VALUES ($1, $2::date, $3)").bind(versions).execute(database).await?;
    Ok(())
}

/// To COPY, a value in quotes is never null nor the end of the data.
fn lines(batch: &RecordBatch) -> Result<String> {
    let columns = batch.columns().iter().map(|array| postgres_text(array)).collect::<Result<Vec<_>>>()?;
    let mut text = String::new();
    for row in 0..batch.num_rows() {
        for column in &columns {
            if column.is_valid(row) {
                text.push('"');
                column
                    .value(row)
                    .split_inclusive('"')
                    .for_each(|part| text.extend([part, if part.ends_with('"') { "\"" } else { "" }]));
                text.push('"');
            }
            text.push(',');
        }
        text.pop();
        text.push('\n');
    }
    Ok(text)
}
