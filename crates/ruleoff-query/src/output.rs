//! Writes a query's result as a table, CSV, JSON or Parquet. Numbers keep every digit, and text stays text.

use std::io::{self, Write};

use arrow::array::{Array, RecordBatch};
use arrow::datatypes::{DataType, SchemaRef};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use comfy_table::{CellAlignment, presets};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use ruleoff_schema::Type;

use crate::{QueryError, Result};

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
}

pub struct Output<'a> {
    pub format: Format,
    pub to: &'a mut (dyn Write + Send),
}

type Sink<'a> = &'a mut (dyn Write + Send);

pub(crate) enum Writer<'a> {
    Table(Sink<'a>, Box<comfy_table::Table>),
    Csv(Box<csv::Writer<Sink<'a>>>, bool),
    /// With the number of rows so far.
    Json(Sink<'a>, usize),
    Parquet(Box<ArrowWriter<Sink<'a>>>),
}

impl<'a> Output<'a> {
    pub(crate) fn begin(self, schema: SchemaRef) -> Result<Writer<'a>> {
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
    pub fn most_rows(&self) -> usize {
        if matches!(self, Writer::Table(..)) { MOST_TABLE_ROWS } else { usize::MAX }
    }

    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        if let Writer::Parquet(writer) = self {
            return Ok(writer.write(batch).map_err(io::Error::other)?);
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
                Writer::Parquet(_) => {}
            }
        }
        Ok(())
    }

    pub fn finish(self) -> Result<()> {
        Ok(match self {
            Writer::Table(to, table) => writeln!(to, "{table}"),
            Writer::Csv(mut writer, _) => writer.flush(),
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

fn spelled(array: &dyn Array) -> Result<Vec<Option<String>>> {
    let failed = |error: arrow::error::ArrowError| QueryError::Failed(error.to_string());
    let drops_zeros = match *array.data_type() {
        DataType::Decimal128(precision, scale @ 0..) | DataType::Decimal256(precision, scale @ 0..) => {
            Type::Decimal { precision, scale: scale as u8 }.drops_trailing_zeros()
        }
        _ => false,
    };
    let (formatter, nulls) =
        (ArrayFormatter::try_new(array, &FormatOptions::new()).map_err(failed)?, array.logical_nulls());
    let cell = |row: usize| {
        let mut text = formatter.value(row).try_to_string().map_err(failed)?;
        if drops_zeros {
            text.truncate(text.trim_end_matches('0').trim_end_matches('.').len());
        }
        Ok(Some(text))
    };
    (0..array.len())
        .map(|row| if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) { Ok(None) } else { cell(row) })
        .collect()
}

/// Text with its control characters spelled out, so that it cannot drive a terminal.
pub fn printable(text: &str) -> String {
    text.chars()
        .flat_map(|c| if c.is_control() && c != '\n' { c.escape_default().collect() } else { vec![c] })
        .collect()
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
