//! Writes a query's result as a table, CSV, JSON, Parquet or a workbook. Numbers keep every digit, and text stays text.

mod spelling;
mod workbook;

use std::io::{self, Write};

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, SchemaRef};
use comfy_table::{CellAlignment, presets};
use futures::StreamExt;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;

pub use spelling::{postgres_text, printable, spelled};
use workbook::Workbook;

use crate::{Doubt, Result, Session, Stop};

/// A table is laid out in memory, and is for people to read.
const MOST_TABLE_ROWS: usize = 10_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Table,
    /// Unless `verbatim`, text that a spreadsheet would run as a formula gets a leading `'`.
    Csv {
        verbatim: bool,
    },
    Json,
    Parquet,
    Xlsx,
}

pub struct Output<'a> {
    pub format: Format,
    pub to: &'a mut (dyn Write + Send),
}

type Sink<'a> = &'a mut (dyn Write + Send);

#[derive(Debug, Default)]
pub struct Answer {
    pub rows: usize,
    /// Whether there were more rows than the format shows.
    pub is_cut_short: bool,
    pub doubts: Vec<Doubt>,
}

/// Runs one query to its end, and writes its result.
#[tracing::instrument(level = "debug", skip_all)]
pub fn query(session: &Session, sql: &str, stop: Option<Stop>, output: Output) -> Result<Answer> {
    let runtime = crate::runtime()?;
    // The runtime's own threads have the deep stacks.
    let (planner, sql) = (session.clone(), sql.to_string());
    let started = runtime.spawn(async move { planner.run(&sql, stop.as_ref()).await });
    let mut batches =
        runtime.block_on(started).unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))?;
    let (mut writer, mut answer) = (output.begin(batches.schema())?, Answer::default());
    while let Some(batch) = runtime.block_on(batches.next()) {
        let (batch, room) = (batch?, writer.most_rows() - answer.rows);
        answer.rows += writer.write(&batch.slice(0, batch.num_rows().min(room)))?;
        answer.is_cut_short = batch.num_rows() > room;
        if answer.is_cut_short {
            break;
        }
    }
    writer.finish()?;
    Ok(Answer { doubts: session.doubts(), ..answer })
}

pub enum Writer<'a> {
    Table(Sink<'a>, Box<comfy_table::Table>),
    Csv(Box<csv::Writer<Sink<'a>>>, bool),
    /// With the number of rows so far.
    Json(Sink<'a>, usize),
    Parquet(Box<ArrowWriter<Sink<'a>>>),
    Xlsx(Sink<'a>, Box<Workbook>),
}

impl<'a> Output<'a> {
    pub fn begin(self, schema: SchemaRef) -> Result<Writer<'a>> {
        let names = schema.fields().iter().map(|field| field.name().as_str());
        let repeated =
            names.clone().enumerate().find(|&(nth, name)| names.clone().take(nth).any(|earlier| earlier == name));
        if let (Some((_, name)), Format::Json | Format::Parquet) = (repeated, &self.format) {
            let message = format!("two columns are called `{name}`, and a reader of this format would lose one");
            return Err(crate::QueryError::Invalid { message, hint: Some("rename one with `as`".into()) });
        }
        Ok(match self.format {
            Format::Table => {
                let mut table = comfy_table::Table::new();
                table.load_preset(presets::UTF8_FULL_CONDENSED).set_header(names.map(printable));
                for (column, _) in
                    table.column_iter_mut().zip(schema.fields()).filter(|(_, field)| field.data_type().is_numeric())
                {
                    column.set_cell_alignment(CellAlignment::Right);
                }
                Writer::Table(self.to, table.into())
            }
            Format::Csv { verbatim } => {
                let mut writer = csv::Writer::from_writer(self.to);
                writer.write_record(names.map(|name| defused(name.into(), verbatim))).map_err(csv_error)?;
                Writer::Csv(writer.into(), verbatim)
            }
            Format::Json => Writer::Json(self.to, 0),
            Format::Xlsx => Writer::Xlsx(self.to, Workbook::new(&schema)?.into()),
            Format::Parquet => {
                // Arrow's own schema would tell readers of string views, which many do not know.
                let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
                let options = ArrowWriterOptions::new().with_properties(properties).with_skip_arrow_metadata(true);
                Writer::Parquet(
                    ArrowWriter::try_new_with_options(self.to, schema, options).map_err(io::Error::other)?.into(),
                )
            }
        })
    }
}

impl Writer<'_> {
    fn most_rows(&self) -> usize {
        if matches!(self, Writer::Table(..)) { MOST_TABLE_ROWS } else { usize::MAX }
    }

    /// Gives the number of rows.
    pub fn write(&mut self, batch: &RecordBatch) -> Result<usize> {
        if let Writer::Parquet(writer) = self {
            return Ok(writer.write(batch).map(|()| batch.num_rows()).map_err(io::Error::other)?);
        }
        let (schema, columns) =
            (batch.schema(), batch.columns().iter().map(|array| spelled(array)).collect::<Result<Vec<_>>>()?);
        let mut columns: Vec<_> = columns.into_iter().map(Vec::into_iter).collect();
        for _ in 0..batch.num_rows() {
            let cells =
                schema.fields().iter().zip(&mut columns).map(|(field, column)| (field, column.next().flatten()));
            match self {
                Writer::Table(_, table) => {
                    table.add_row(cells.map(|(_, cell)| printable(&cell.unwrap_or_default())));
                }
                Writer::Csv(writer, verbatim) => {
                    let cells = cells.map(|(field, cell)| {
                        defused(cell.unwrap_or_default(), *verbatim || field.data_type().is_numeric())
                    });
                    writer.write_record(cells).map_err(csv_error)?;
                }
                Writer::Json(to, rows) => {
                    let members: Vec<String> = cells
                        .map(|(field, cell)| format!("{}: {}", quoted(field.name()), json(field.data_type(), cell)))
                        .collect();
                    write!(to, "{}\n  {{{}}}", if *rows == 0 { "[" } else { "," }, members.join(", "))?;
                    *rows += 1;
                }
                Writer::Xlsx(_, workbook) => workbook.add_row(cells.map(|(field, cell)| (&**field, cell)))?,
                Writer::Parquet(_) => {}
            }
        }
        Ok(batch.num_rows())
    }

    pub fn finish(self) -> Result<()> {
        Ok(match self {
            Writer::Table(to, table) => writeln!(to, "{table}"),
            Writer::Csv(mut writer, _) => writer.flush(),
            Writer::Xlsx(to, workbook) => to.write_all(&workbook.into_bytes()?),
            Writer::Json(to, 0) => writeln!(to, "[]"),
            Writer::Json(to, _) => writeln!(to, "\n]"),
            Writer::Parquet(writer) => writer.close().map(drop).map_err(io::Error::other),
        }?)
    }
}

/// Keeps the kind of an I/O error, so that a closed pipe is known as one.
fn csv_error(error: csv::Error) -> io::Error {
    match error.into_kind() {
        csv::ErrorKind::Io(error) => error,
        other => io::Error::other(format!("{other:?}")),
    }
}

fn defused(text: String, verbatim: bool) -> String {
    let is_number = || text[1..].chars().all(|c| c.is_ascii_digit() || c == '.');
    let runs = text.starts_with(['\t', '\r'])
        || text.trim_start().starts_with(['=', '@', '+', '-']) && !(text.starts_with(['+', '-']) && is_number());
    if runs && !verbatim { format!("'{text}") } else { text }
}

fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

fn json(data_type: &DataType, cell: Option<String>) -> String {
    match cell {
        None => "null".into(),
        Some(text)
            if matches!(data_type, DataType::List(item) if item.data_type().is_numeric())
                && serde_json::from_str::<Vec<f64>>(&text).is_ok() =>
        {
            text
        }
        // NaN and infinity are no JSON numbers.
        Some(text)
            if *data_type == DataType::Boolean
                || data_type.is_numeric() && text.ends_with(|c: char| c.is_ascii_digit()) =>
        {
            text
        }
        Some(text) => quoted(&text),
    }
}
