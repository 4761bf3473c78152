use std::io::{BufWriter, Seek};
use std::time::Instant;

use arrow::datatypes::DataType;
use axum::Json;
use axum::extract::State;
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_LENGTH, CONTENT_TYPE};
use axum::response::{AppendHeaders, IntoResponse, Response};
use ruleoff_query::{Format, Output, Parameter, Tokens, spelled};
use ruleoff_schema::CommitId;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tokio::runtime::Handle;
use tokio_util::io::ReaderStream;
use utoipa::ToSchema;

use super::{Body, Caller, Shared, known};
use crate::running::Running;
use crate::server::blocking;
use crate::{Error, Kind, Result};

pub(super) const XLSX: &str = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet";

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Query {
    sql: String,
    /// For `$1`, `$2` and so on: strings, numbers, booleans and nulls.
    #[serde(default)]
    #[schema(value_type = Vec<Value>)]
    parameters: Vec<Box<RawValue>>,
    /// A commit or a time.
    as_known: Option<String>,
    /// The `commit_id` of an earlier result, to read the same rows again. Unlike `as_known`, it keeps today's models.
    commit_id: Option<CommitId>,
    /// Gives a file, as `ruleoff sql` writes it, in place of a `QueryResult`. Its warnings are in `Ruleoff-Warning` headers.
    format: Option<FileFormat>,
    /// The most rows in a `QueryResult`. By default, all.
    limit: Option<usize>,
}

#[derive(Clone, Copy, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
enum FileFormat {
    Csv,
    Json,
    Parquet,
    Xlsx,
}

#[derive(Default, Serialize, ToSchema)]
struct QueryResult {
    /// That was read.
    commit_id: CommitId,
    columns: Vec<ResultColumn>,
    /// Values are text, since many readers of JSON round numbers.
    rows: Vec<Vec<Option<String>>>,
    /// Whether `limit` left rows out.
    is_cut_short: bool,
    /// Of stale, failed and missing cells among those read.
    warnings: Vec<String>,
}

#[derive(Serialize, ToSchema)]
struct ResultColumn {
    name: String,
    /// `number`, `date`, `timestamp`, `boolean` or `text`.
    kind: &'static str,
}

fn parameter(json: &RawValue) -> Parameter {
    match json.get() {
        "null" => Parameter::Null(""),
        truth @ ("true" | "false") => Parameter::Typed(truth.into(), "boolean"),
        whole if whole.parse::<i64>().is_ok() => Parameter::Typed(whole.into(), "bigint"),
        other => serde_json::from_str(other).map_or(Parameter::Number(other.into()), Parameter::Text),
    }
}

/// Runs a query.
#[utoipa::path(post, path = "/api/query", request_body = Query, responses((status = OK, body = QueryResult)))]
pub async fn query(State(server): Shared, Caller(caller): Caller, Body(query): Body<Query>) -> super::Result<Response> {
    let (limits, known) = (caller.limits()?, known(query.as_known.as_deref())?);
    let parameters: Vec<Parameter> = query.parameters.iter().map(|json| parameter(json)).collect();
    let (commit_id, session, sql) = blocking(move || {
        let session = caller.as_known(known).session(query.commit_id)?;
        if let Some(commit) = query.commit_id.filter(|&commit| commit != session.commit()) {
            return Err(Error::wrong(format!("there is no commit {commit} to read")));
        }
        Ok((session.commit(), session, Tokens::of_one(&query.sql)?.with(&parameters)?))
    })
    .await?;
    let planner = session.clone();
    let running =
        Running::start(&server, limits.query_time, |stop| async move { planner.run(&sql, Some(&stop)).await }).await?;
    let warnings: Vec<String> = session.doubts().iter().map(ToString::to_string).collect();
    let Some(format) = query.format else {
        let result = collect(running, query.limit.unwrap_or(usize::MAX), limits.query_bytes).await?;
        return Ok(blocking(move || Ok(Json(QueryResult { commit_id, warnings, ..result }).into_response())).await?);
    };
    let (format, media_type, extension) = match format {
        FileFormat::Csv => (Format::Csv { verbatim: false }, "text/csv; charset=utf-8", "csv"),
        FileFormat::Json => (Format::Json, "application/json", "json"),
        FileFormat::Parquet => (Format::Parquet, "application/vnd.apache.parquet", "parquet"),
        FileFormat::Xlsx => (Format::Xlsx, XLSX, "xlsx"),
    };
    // The file is made whole first, so that a failure is never taken for a short result.
    let file = blocking(move || spool(running, format, server.site.store.temporary_file()?)).await?;
    let headers = [
        (CONTENT_TYPE, media_type.into()),
        (CONTENT_LENGTH, file.metadata()?.len().to_string()),
        (CONTENT_DISPOSITION, format!("attachment; filename=\"result.{extension}\"")),
    ];
    let warnings = AppendHeaders(warnings.into_iter().map(|warning| ("ruleoff-warning", warning)));
    Ok((
        headers,
        warnings,
        axum::body::Body::from_stream(ReaderStream::with_capacity(tokio::fs::File::from_std(file), 1 << 18)),
    )
        .into_response())
}

async fn collect(mut running: Running, most_rows: usize, most_bytes: u64) -> Result<QueryResult> {
    let kind = |ty: &DataType| match ty {
        DataType::Date32 | DataType::Date64 => "date",
        DataType::Timestamp(..) => "timestamp",
        DataType::Boolean => "boolean",
        _ if ty.is_numeric() => "number",
        _ => "text",
    };
    let columns = running
        .schema
        .fields()
        .iter()
        .map(|field| ResultColumn { name: field.name().clone(), kind: kind(field.data_type()) });
    let (mut result, mut bytes) = (QueryResult { columns: columns.collect(), ..QueryResult::default() }, 0);
    while let Some(batch) = running.next().await? {
        let taken = batch.slice(0, batch.num_rows().min(most_rows - result.rows.len()));
        let start = result.rows.len();
        result.rows.resize(start + taken.num_rows(), Vec::new());
        for column in taken.columns() {
            for (row, value) in
                result.rows[start..].iter_mut().zip(spelled(column)?.iter().map(|text| text.map(String::from)))
            {
                // It is held twice: here, and as JSON.
                bytes += 2 * (size_of_val(&value) + value.as_ref().map_or(0, String::len)) as u64;
                row.push(value);
            }
        }
        if bytes > most_bytes {
            return Err(
                Error::new(Kind::TooLarge, "the result is too large to hold").hint("give a `format` or a `limit`")
            );
        }
        result.is_cut_short = taken.num_rows() < batch.num_rows();
        if result.is_cut_short {
            break;
        }
    }
    Ok(result)
}

fn spool(mut running: Running, format: Format, file: std::fs::File) -> Result<std::fs::File> {
    let mut buffered = BufWriter::new(file);
    let mut writer = Output { format, to: &mut buffered }.begin(running.schema.clone())?;
    let mut since = Instant::now();
    writer.write_all(std::iter::from_fn(|| {
        running.charge(since.elapsed());
        let next = Handle::current().block_on(running.next());
        since = Instant::now();
        next.transpose()
    }))?;
    writer.finish()?;
    let mut file = buffered.into_inner().map_err(|failed| failed.into_error())?;
    file.rewind()?;
    Ok(file)
}
