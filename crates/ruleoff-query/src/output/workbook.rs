//! A result as one sheet, in which numbers are numbers, dates are dates, and text is never a formula.

use std::io;

use arrow::datatypes::{DataType, Field, Schema};
use chrono::{Datelike, NaiveDate, NaiveDateTime};
use rust_xlsxwriter::{Format, XlsxError};

use crate::{QueryError, Result};

/// How many digits of a number a spreadsheet keeps.
const DIGITS: usize = 15;

pub struct Workbook {
    book: rust_xlsxwriter::Workbook,
    formats: Vec<Format>,
    row: u32,
}

pub fn unfit_for_sheet(error: XlsxError) -> QueryError {
    let message = match error {
        XlsxError::RowColumnLimitError => "a sheet holds 1,048,575 rows and 16,384 columns",
        XlsxError::MaxStringLengthExceeded => "a sheet's cell holds 32,767 characters",
        other => return io::Error::other(other).into(),
    };
    QueryError::unfit(format!("{message}, and the result has more"), "narrow the query, or write CSV or Parquet")
}

fn format_of(ty: &DataType) -> Format {
    Format::new().set_num_format(match *ty {
        DataType::Date32 | DataType::Date64 => "yyyy-mm-dd".into(),
        DataType::Timestamp(..) => "yyyy-mm-dd hh:mm:ss".into(),
        DataType::Decimal128(_, scale @ 1..12) => format!("#,##0.{}", "0".repeat(scale as usize)),
        DataType::Decimal128(_, 0) => "0".into(),
        _ if ty.is_integer() => "0".into(),
        _ => "General".to_string(),
    })
}

/// Far decimals may go, as they do in any spreadsheet. Cents and units may not.
fn would_lose_cents(number: &str) -> bool {
    let (whole, fraction) =
        number.trim_start_matches('-').split_once('.').unwrap_or((number.trim_start_matches('-'), ""));
    format!("{whole}{}", &fraction[..fraction.len().min(2)]).trim_matches('0').len() > DIGITS
}

pub struct SheetCell<'a> {
    pub row: u32,
    pub column: u16,
    pub format: &'a Format,
}

impl SheetCell<'_> {
    /// `text` is a value of `field`, as it is [spelled](super::spelled).
    pub fn write(self, sheet: &mut rust_xlsxwriter::Worksheet, field: &Field, text: &str) -> Result<()> {
        let (SheetCell { row, column, format }, ty) = (self, field.data_type());
        let number = text.parse::<f64>().ok().filter(|number| ty.is_numeric() && number.is_finite());
        // A sheet has no dates before 1900.
        let time = || text.parse().or(text.parse::<NaiveDate>().map(NaiveDateTime::from)).ok();
        let time = ty.is_temporal().then(time).flatten().filter(|time| (1900..=9999).contains(&time.year()));
        let written = match (number, time) {
            (Some(_), _) if !ty.is_floating() && would_lose_cents(text) => {
                let message =
                    format!("a spreadsheet keeps {DIGITS} digits, and would change {text} in `{}`", field.name());
                return Err(QueryError::unfit(message, "round it, or cast it to text"));
            }
            (Some(number), _) => sheet.write_number_with_format(row, column, number, format),
            (_, Some(time)) => sheet.write_datetime_with_format(row, column, time, format),
            _ if *ty == DataType::Boolean => sheet.write_boolean(row, column, text == "true"),
            _ => sheet.write_string(row, column, text),
        };
        written.map(drop).map_err(unfit_for_sheet)
    }
}

impl Workbook {
    pub fn new(schema: &Schema) -> Result<Workbook> {
        let (mut book, bold) = (rust_xlsxwriter::Workbook::new(), Format::new().set_bold());
        let sheet = book
            .add_worksheet_with_constant_memory()
            .map_err(unfit_for_sheet)?
            .set_freeze_panes(1, 0)
            .map_err(unfit_for_sheet)?;
        for (column, field) in (0..=u16::MAX).zip(schema.fields()) {
            sheet.set_column_width(column, field.name().len().clamp(18, 40) as f64 + 2.0).map_err(unfit_for_sheet)?;
            sheet.write_string_with_format(0, column, field.name(), &bold).map_err(unfit_for_sheet)?;
        }
        Ok(Workbook {
            book,
            formats: schema.fields().iter().map(|field| format_of(field.data_type())).collect(),
            row: 0,
        })
    }

    pub fn add_row<'a>(&mut self, cells: impl Iterator<Item = (&'a Field, Option<String>)>) -> Result<()> {
        self.row += 1;
        let (row, sheet) = (self.row, self.book.worksheet_from_index(0).map_err(unfit_for_sheet)?);
        for ((column, (field, text)), format) in (0..=u16::MAX).zip(cells).zip(&self.formats) {
            if let Some(text) = text {
                SheetCell { row, column, format }.write(sheet, field, &text)?;
            }
        }
        Ok(())
    }

    pub fn into_bytes(mut self) -> Result<Vec<u8>> {
        self.book.save_to_buffer().map_err(unfit_for_sheet)
    }
}
