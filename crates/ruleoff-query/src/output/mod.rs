//! Writes a query's result as a table, CSV, JSON, Parquet or a workbook. Numbers keep every digit, and text stays text.

mod lines;
mod spelling;
mod table;
mod workbook;

use std::io::{self, Write};

use arrow::array::RecordBatch;
use arrow::array::{Array, StringViewArray};
use arrow::datatypes::{DataType, SchemaRef, TimeUnit};
use comfy_table::{CellAlignment, presets};
use futures::StreamExt;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use ruleoff_store::{all_cores, in_order};

pub use spelling::{postgres_text, printable, spelled};
pub use table::Table;
use workbook::Workbook;
pub use workbook::{SheetCell, unfit_for_sheet};

use self::lines::Lines;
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
pub fn query(session: &Session, sql: &str, stop: Option<Stop>, output: Output) -> Result<Answer> {
    with_batches(session, sql, stop, |schema, batches| {
        let mut writer = output.begin(schema)?;
        let answer = writer.write_all(batches)?;
        writer.finish().map(|()| Answer { doubts: session.doubts(), ..answer })
    })
}

/// Starts a query on a runtime of its own, and lets `take` draw its batches.
#[tracing::instrument(level = "debug", name = "query", skip_all)]
fn with_batches<T>(
    session: &Session,
    sql: &str,
    stop: Option<Stop>,
    take: impl FnOnce(SchemaRef, &mut dyn Iterator<Item = Result<RecordBatch>>) -> Result<T>,
) -> Result<T> {
    let runtime = crate::runtime()?;
    // The runtime's own threads have the deep stacks.
    let (planner, sql) = (session.clone(), sql.to_string());
    let started = runtime.spawn(async move { planner.run(&sql, stop.as_ref()).await });
    let mut batches =
        runtime.block_on(started).unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))?;
    take(batches.schema(), &mut std::iter::from_fn(|| Some(runtime.block_on(batches.next())?.map_err(Into::into))))
}

pub enum Writer<'a> {
    Table(Sink<'a>, Box<comfy_table::Table>),
    /// With whether there has been a row.
    Lines(Sink<'a>, Lines, bool),
    Parquet(Box<ArrowWriter<Sink<'a>>>, SchemaRef),
    Xlsx(Sink<'a>, Box<Workbook>),
}

/// Spark refuses nanoseconds, and Parquet has no seconds.
fn in_microseconds(ty: &DataType) -> DataType {
    match ty {
        DataType::Timestamp(_, zone) => DataType::Timestamp(TimeUnit::Microsecond, zone.clone()),
        other => other.clone(),
    }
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
                self.to.write_all(&Lines::Csv { verbatim }.header(&schema))?;
                Writer::Lines(self.to, Lines::Csv { verbatim }, false)
            }
            Format::Json => Writer::Lines(self.to, Lines::Json, false),
            Format::Xlsx => Writer::Xlsx(self.to, Workbook::new(&schema)?.into()),
            Format::Parquet => {
                // Arrow's own schema would tell readers of string views, which many do not know.
                let schema = table::retyped(&schema, in_microseconds);
                let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
                let options = ArrowWriterOptions::new().with_properties(properties).with_skip_arrow_metadata(true);
                Writer::Parquet(
                    ArrowWriter::try_new_with_options(self.to, schema.clone(), options)
                        .map_err(io::Error::other)?
                        .into(),
                    schema,
                )
            }
        })
    }
}

impl Writer<'_> {
    fn most_rows(&self) -> usize {
        if matches!(self, Writer::Table(..)) { MOST_TABLE_ROWS } else { usize::MAX }
    }

    /// Lines are spelled out on all cores. It stops where the format shows no more rows.
    pub fn write_all<E: From<crate::QueryError> + Send>(
        &mut self,
        mut batches: impl Iterator<Item = std::result::Result<RecordBatch, E>>,
    ) -> std::result::Result<Answer, E> {
        let mut answer = Answer::default();
        if let &mut Writer::Lines(_, lines, _) = self {
            let mut has_failed = false;
            let next = || if has_failed { None } else { batches.next().inspect(|batch| has_failed = batch.is_err()) };
            let spell = |batch: std::result::Result<RecordBatch, E>| {
                batch.and_then(|batch| Ok((lines.of(&batch)?, batch.num_rows())))
            };
            in_order(std::iter::from_fn(next).fuse(), all_cores(), 4 * all_cores(), spell, |made| {
                let (text, rows) = made?;
                answer.rows += rows;
                self.write_lines(&text).map_err(|error| E::from(error.into()))
            })?;
            return Ok(answer);
        }
        while let Some(batch) = batches.next().transpose()? {
            let room = self.most_rows() - answer.rows;
            answer.rows += self.write(&batch.slice(0, batch.num_rows().min(room)))?;
            answer.is_cut_short = batch.num_rows() > room;
            if answer.is_cut_short {
                break;
            }
        }
        Ok(answer)
    }

    /// Gives the number of rows.
    fn write(&mut self, batch: &RecordBatch) -> Result<usize> {
        let columns = || batch.columns().iter().map(|array| spelled(array)).collect::<std::result::Result<Vec<_>, _>>();
        let cell = |texts: &StringViewArray, row| texts.is_valid(row).then(|| texts.value(row).to_string());
        match self {
            Writer::Parquet(writer, schema) => {
                writer.write(&table::cast_to(schema, batch)?).map_err(io::Error::other)?
            }
            &mut Writer::Lines(_, lines, _) => self.write_lines(&lines.of(batch)?)?,
            Writer::Table(_, table) => {
                let columns = columns()?;
                for row in 0..batch.num_rows() {
                    table.add_row(columns.iter().map(|texts| printable(&cell(texts, row).unwrap_or_default())));
                }
            }
            Writer::Xlsx(_, workbook) => {
                let (fields, columns) = (batch.schema_ref().fields(), columns()?);
                for row in 0..batch.num_rows() {
                    workbook.add_row(fields.iter().zip(&columns).map(|(field, texts)| (&**field, cell(texts, row))))?;
                }
            }
        }
        Ok(batch.num_rows())
    }

    fn write_lines(&mut self, text: &[u8]) -> io::Result<()> {
        match (self, text) {
            (Writer::Lines(to, Lines::Json, has_rows @ false), [_comma, rest @ ..]) => {
                *has_rows = true;
                to.write_all(b"[").and_then(|()| to.write_all(rest))
            }
            (Writer::Lines(to, ..), _) => to.write_all(text),
            _ => Ok(()),
        }
    }

    pub fn finish(self) -> Result<()> {
        Ok(match self {
            Writer::Table(to, table) => writeln!(to, "{table}"),
            Writer::Lines(_, Lines::Csv { .. }, _) => Ok(()),
            Writer::Xlsx(to, workbook) => to.write_all(&workbook.into_bytes()?),
            Writer::Lines(to, Lines::Json, false) => writeln!(to, "[]"),
            Writer::Lines(to, Lines::Json, true) => writeln!(to, "\n]"),
            Writer::Parquet(writer, _) => writer.close().map(drop).map_err(io::Error::other),
        }?)
    }
}
