//! Excel's workbooks in xlsx and xls, as sheets.

use std::io::{self, Cursor, Read};

use calamine::{Data, DataRef, Reader, SheetVisible, Sheets, Xls, Xlsx};
use ruleoff_schema::Layout;

use super::header::{Header, squashed};
use super::limits::{MOST_CELLS, MOST_TEXT_BYTES, MOST_UNPACKED_BYTES};
use super::sheets::{self, Sheet};
use super::{Format, Opened, limits, percentages, xls};
use crate::report::{Refusal, Reject, unreadable};
use crate::source::check_growth;

pub(super) const FORMAT: Format = Format {
    name: "workbook",
    extensions: &["xlsx", "xls"],
    is_text: false,
    recognises: |start| matches!(start, [b'P', b'K', 3, 4, ..] | [0xd0, 0xcf, 0x11, 0xe0, ..]),
    open: |bytes, layout, wanted| limits::guarded(|| open(bytes.stream, layout, wanted)),
};

fn open(mut file: impl Read, layout: &Layout, wanted: &[&str]) -> Result<Opened, Refusal> {
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes).map_err(unreadable)?;
    let (mut workbook, old) = if bytes.starts_with(b"PK") {
        check_unpacked_size(&bytes)?;
        (Sheets::Xlsx(Xlsx::new(Cursor::new(&bytes[..])).map_err(no_workbook)?), None)
    } else {
        let stream = xls::Stream::of(&bytes).map_err(no_workbook)?;
        // The library reads all its sheets at once.
        let spans = stream.cells().map(|cells| span(cells.map(|(place, _)| place)));
        check_size(spans.sum(), stream.shared_text())?;
        (Sheets::Xls(Xls::new(Cursor::new(&bytes[..])).map_err(no_workbook)?), Some(stream))
    };
    let names = sheets::asked_for(
        workbook.sheets_metadata().iter().map(|sheet| (&*sheet.name, sheet.visible == SheetVisible::Visible)),
        layout,
    )?;
    if let Sheets::Xlsx(workbook) = &mut workbook {
        check_extent(workbook, &names)?;
    }
    let mut sheets = Vec::new();
    for name in names {
        let mut values = workbook.worksheet_range(&name).map_err(unreadable)?;
        percentages::scale(&mut workbook, old.as_ref(), &name, &mut values)?;
        sheets.push(Sheet::new(name, values));
    }
    sheets::open(sheets, layout, wanted, |sheet, header| {
        let formulas = workbook.worksheet_formula(&sheet.name).unwrap_or_default();
        let (top, left) = formulas.start().unwrap_or_default();
        check_formulas(
            formulas.used_cells().map(|(row, column, _)| (top + row as u32, left + column as u32)),
            sheet,
            header,
        )?;
        match &mut workbook {
            Sheets::Xlsx(workbook) => workbook.merge_cells_by_sheet_name(&sheet.name).map_err(unreadable),
            Sheets::Xls(workbook) => workbook.merge_cells_by_sheet_name(&sheet.name).map_err(unreadable),
            _ => Ok(Vec::new()),
        }
    })
}

/// A program that writes formulas does not work them out, and their cells would read as empty.
pub(super) fn check_formulas(
    formulas: impl Iterator<Item = (u32, u32)>,
    Sheet { values, .. }: &Sheet,
    header: &Header,
) -> Result<(), Refusal> {
    let first_column = values.start().unwrap_or_default().1;
    for (row, column) in formulas {
        let name = column.checked_sub(first_column).and_then(|place| header.names.get(place as usize));
        if let Some(name) = name.filter(|name| row >= header.line && header.wanted.contains(&squashed(name)))
            && values.get_value((row, column)).is_none_or(|value| *value == Data::Empty)
        {
            let reject = Reject::new(
                "it is a formula with no saved value",
                "open the workbook in a spreadsheet, and save it again",
            );
            return Err(reject.on_line(row + 1).in_cell(name, None).into());
        }
    }
    Ok(())
}

fn no_workbook<E>(_: E) -> Reject {
    Reject::new("it is not a workbook that can be read", "save it as xlsx without a password")
}

/// An archive's own word on its sizes may be false, so it is unpacked to find out.
fn check_unpacked_size(bytes: &[u8]) -> Result<(), Refusal> {
    let (mut archive, mut unpacked) = (zip::ZipArchive::new(Cursor::new(bytes)).map_err(unreadable)?, 0);
    for index in 0..archive.len() {
        let mut part = archive.by_index(index).map_err(unreadable)?;
        while let count @ 1.. = io::copy(&mut (&mut part).take(1 << 20), &mut io::sink()).map_err(unreadable)? {
            unpacked += count;
            check_growth(bytes.len() as u64, unpacked).map_err(unreadable)?;
            if unpacked > MOST_UNPACKED_BYTES {
                return Err(limits::past("it unpacks to more than 2 GB").into());
            }
        }
    }
    Ok(())
}

/// The cells in the rectangle that has these rows and columns, or just past the limit.
pub(super) fn span(places: impl Iterator<Item = (u32, u32)>) -> u64 {
    let (rows, columns) = places.fold((0, 0), |(rows, columns), (row, column)| {
        (rows.max(u64::from(row) + 1), columns.max(u64::from(column) + 1))
    });
    rows.saturating_mul(columns).min(MOST_CELLS + 1)
}

/// A sheet is held as the whole rectangle that its values span, and a shared text is copied into each of its cells.
pub(super) fn check_size(cells: u64, text: u64) -> Result<(), Refusal> {
    if cells > MOST_CELLS || text > MOST_TEXT_BYTES {
        let message = "its values span more than 50 million cells or have 1 GB of text";
        return Err(Reject::new(message, "delete stray cells far from the table, or save the one sheet as CSV").into());
    }
    Ok(())
}

fn check_extent(workbook: &mut Xlsx<Cursor<&[u8]>>, sheets: &[String]) -> Result<(), Refusal> {
    let (mut cells, mut text) = (0, 0);
    for name in sheets {
        // A chart's sheet has no cells.
        let Ok(mut reader) = workbook.worksheet_cells_reader(name) else { continue };
        let mut corner = (0, 0);
        while let Some(cell) = reader.next_cell_with_formula().map_err(unreadable)? {
            if cell.value != DataRef::Empty || cell.formula.is_some() {
                corner = (corner.0.max(cell.pos.0), corner.1.max(cell.pos.1));
            }
            text += if let DataRef::SharedString(shared) = cell.value { shared.len() as u64 } else { 0 };
        }
        cells += span([corner].into_iter());
        check_size(cells, text)?;
    }
    Ok(())
}
