//! The formats that have a line for each row. A batch's lines follow from that batch alone, so many can be made at once.

use arrow::array::{Array, RecordBatch};
use arrow::datatypes::{DataType, Schema};

use super::spelled;
use crate::Result;

#[derive(Clone, Copy)]
pub enum Lines {
    Csv {
        verbatim: bool,
    },
    /// Each row starts with the comma that parts it from the one before.
    Json,
}

impl Lines {
    pub fn header(self, schema: &Schema) -> Vec<u8> {
        let (Lines::Csv { verbatim }, mut out) = (self, Vec::new()) else { return Vec::new() };
        csv_line(schema.fields().iter().map(|field| (field.name().as_str(), Care::Text { verbatim })), &mut out);
        out
    }

    pub fn of(self, batch: &RecordBatch) -> Result<Vec<u8>> {
        let (fields, columns) = (batch.schema_ref().fields(), batch.columns().iter().map(|array| spelled(array)));
        let columns = columns.collect::<std::result::Result<Vec<_>, _>>()?;
        let mut out = Vec::with_capacity(16 * batch.num_rows() * columns.len());
        match self {
            Lines::Csv { verbatim } => {
                let care = |ty: &DataType| if ty.is_numeric() { Care::Number } else { Care::Text { verbatim } };
                let cares: Vec<Care> = fields.iter().map(|field| care(field.data_type())).collect();
                for row in 0..batch.num_rows() {
                    let texts = columns.iter().map(|texts| if texts.is_null(row) { "" } else { texts.value(row) });
                    csv_line(texts.zip(cares.iter().copied()), &mut out);
                }
            }
            Lines::Json => {
                let label = |(place, field): (usize, &std::sync::Arc<arrow::datatypes::Field>)| {
                    format!(
                        "{}{}: ",
                        if place == 0 { "" } else { ", " },
                        serde_json::Value::from(field.name().as_str())
                    )
                };
                let labels: Vec<String> = fields.iter().enumerate().map(label).collect();
                for row in 0..batch.num_rows() {
                    out.extend_from_slice(b",\n  {");
                    for ((label, field), texts) in labels.iter().zip(fields).zip(&columns) {
                        out.extend_from_slice(label.as_bytes());
                        json(field.data_type(), texts.is_valid(row).then(|| texts.value(row)), &mut out)?;
                    }
                    out.push(b'}');
                }
            }
        }
        Ok(out)
    }
}

#[derive(Clone, Copy)]
enum Care {
    Number,
    /// Unless `verbatim`, text that a spreadsheet would run as a formula gets a leading `'`.
    Text {
        verbatim: bool,
    },
}

fn would_run(text: &str) -> bool {
    let is_number = || text[1..].chars().all(|c| c.is_ascii_digit() || c == '.');
    !text.as_bytes().first().is_some_and(u8::is_ascii_alphanumeric)
        && (text.starts_with(['\t', '\r'])
            || text.trim_start().starts_with(['=', '@', '+', '-']) && !(text.starts_with(['+', '-']) && is_number()))
}

#[inline]
fn csv_line<'t>(fields: impl Iterator<Item = (&'t str, Care)>, out: &mut Vec<u8>) {
    let start = out.len();
    for (text, care) in fields {
        let (is_defused, is_quoted) = match care {
            Care::Number => (false, false),
            Care::Text { verbatim } => {
                // All four come before the first letter, digit and hyphen, which is quicker to tell.
                let may_be = text.bytes().fold(false, |any, byte| any | (byte <= b',') & (byte != b' '));
                (!verbatim && would_run(text), may_be && text.contains([',', '"', '\n', '\r']))
            }
        };
        if is_defused || is_quoted {
            let (quote, mark) = (if is_quoted { "\"" } else { "" }, if is_defused { "'" } else { "" });
            out.extend(format!("{quote}{mark}{}{quote}", text.replace('"', "\"\"")).bytes());
        } else {
            out.extend_from_slice(text.as_bytes());
        }
        out.push(b',');
    }
    out.truncate(start.max(out.len().saturating_sub(1)));
    // A blank line would be no row.
    out.extend_from_slice(if out.len() == start { b"\"\"\n" } else { b"\n" });
}

fn json(data_type: &DataType, cell: Option<&str>, out: &mut Vec<u8>) -> std::io::Result<()> {
    let text = cell.unwrap_or("null");
    let is_bare = match data_type {
        _ if cell.is_none() => true,
        DataType::List(item) => item.data_type().is_numeric() && serde_json::from_str::<Vec<f64>>(text).is_ok(),
        // NaN and infinity are no JSON numbers.
        other => *other == DataType::Boolean || other.is_numeric() && text.ends_with(|c: char| c.is_ascii_digit()),
    };
    if is_bare {
        out.extend_from_slice(text.as_bytes());
        return Ok(());
    }
    Ok(serde_json::to_writer(out, text)?)
}
