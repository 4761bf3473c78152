//! Excel workbooks. A cell gives its value, not as its format rounds it, and a row's number stands for its line.

use std::fs::File;
use std::io::{self, Cursor, Read};

use calamine::{Data, DataRef, DataType, Reader, Sheets, Xls, Xlsx};
use hashbrown::HashSet;
use ruleoff_schema::{Layout, listed, suggestion};

use super::limits::{self, MOST_CELLS, MOST_TEXT_BYTES, MOST_UNPACKED_BYTES};
use super::{Header, Records, header, squashed, xls};
use crate::report::{Refusal, Reject, unreadable};
use crate::spelling::TRUE_NUMBER;

/// The sheet that was named or else has the wanted columns: its header, and the rows below that.
pub(super) fn open(mut file: File, layout: &Layout, wanted: &[&str]) -> Result<(Header, Records), Refusal> {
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
    let mut names = workbook.sheet_names();
    if let Some(named) = &layout.sheet {
        let unknown =
            Reject::new(format!("there is no sheet `{named}`"), suggestion(named, names.iter().map(String::as_str)));
        names = vec![names.into_iter().find(|name| name.eq_ignore_ascii_case(named)).ok_or(unknown)?];
    }
    if let Sheets::Xlsx(workbook) = &mut workbook {
        check_extent(workbook, &names)?;
    }
    let mut sheets = Vec::new();
    for name in names {
        let (mut range, mut records) = (workbook.worksheet_range(&name).map_err(unreadable)?, Records::default());
        for place in percentages(&mut workbook, old.as_ref(), &name)? {
            if let Some(number) = range.get_value(place).filter(|value| value.is_float() || value.is_int()) {
                range.set_value(place, Data::Float(number.as_f64().unwrap_or_default() * 100.0));
            }
        }
        (range.start().map_or(1, |(row, _)| row + 1)..)
            .zip(range.rows())
            .for_each(|(line, row)| records.push(line, row.iter().map(spelled)));
        sheets.push((name, records));
    }
    let (chosen, header) = header::find(sheets.iter().map(|(_, records)| records).enumerate(), wanted)?;
    let squashed = wanted.iter().map(|name| squashed(name)).collect();
    let is_as_good = |(_, records): &&(String, Records)| {
        header::find([((), records)], wanted)
            .is_ok_and(|(_, other)| other.count_of(&squashed) == header.count_of(&squashed))
    };
    if let rivals @ [_, _, ..] = &sheets.iter().filter(is_as_good).map(|(name, _)| name).collect::<Vec<_>>()[..] {
        return Err(Reject::new(
            format!("the sheets {} could each be meant", listed(rivals)),
            "choose one with --sheet, or with `sheet` in the feed",
        )
        .into());
    }
    let (name, mut records) = sheets.swap_remove(chosen);
    // A program that writes formulas does not work them out, and their cells would read as empty.
    let (values, formulas) =
        (workbook.worksheet_range(&name).map_err(unreadable)?, workbook.worksheet_formula(&name).unwrap_or_default());
    let ((top, left), first_column) = (formulas.start().unwrap_or_default(), values.start().unwrap_or_default().1);
    for (row, column) in formulas.used_cells().map(|(row, column, _)| (top + row as u32, left + column as u32)) {
        let name = column.checked_sub(first_column).and_then(|place| header.names.get(place as usize));
        if let Some(name) = name.filter(|name| row >= header.line && squashed.contains(&super::squashed(name)))
            && values.get_value((row, column)).is_none_or(|value| *value == Data::Empty)
        {
            let reject = Reject::new(
                "it is a formula with no saved value",
                "open the workbook in a spreadsheet, and save it again",
            );
            return Err(reject.on_line(row + 1).in_cell(name, None).into());
        }
    }
    records.records.retain(|record| record.line > header.line);
    Ok((header, records))
}

fn no_workbook<E>(_: E) -> Reject {
    Reject::new(
        "it is not a workbook that can be read",
        "save it as xlsx without a password or, if it is a zip archive, unpack it",
    )
}

/// An archive's own word on its sizes may be false, so it is unpacked to find out.
fn check_unpacked_size(bytes: &[u8]) -> Result<(), Refusal> {
    let (mut archive, mut unpacked) = (zip::ZipArchive::new(Cursor::new(bytes)).map_err(unreadable)?, 0);
    for index in 0..archive.len() {
        let mut part = archive.by_index(index).map_err(unreadable)?;
        while let count @ 1.. = io::copy(&mut (&mut part).take(1 << 20), &mut io::sink()).map_err(unreadable)? {
            unpacked += count;
            limits::check_growth(bytes.len() as u64, unpacked).map_err(unreadable)?;
            if unpacked > MOST_UNPACKED_BYTES {
                return Err(limits::past("it unpacks to more than 2 GB").into());
            }
        }
    }
    Ok(())
}

/// The cells in the rectangle that has these rows and columns, or just past the limit.
fn span(places: impl Iterator<Item = (u32, u32)>) -> u64 {
    let (rows, columns) = places.fold((0, 0), |(rows, columns), (row, column)| {
        (rows.max(u64::from(row) + 1), columns.max(u64::from(column) + 1))
    });
    rows.saturating_mul(columns).min(MOST_CELLS + 1)
}

/// A sheet is held as the whole rectangle that its values span, and a shared text is copied into each of its cells.
fn check_size(cells: u64, text: u64) -> Result<(), Refusal> {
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

/// The cells that show 9.97% and hold 0.0997. They read 9.97, as they would if the sheet were saved as CSV.
fn percentages(
    workbook: &mut Sheets<Cursor<&[u8]>>,
    old: Option<&xls::Stream>,
    sheet: &str,
) -> Result<HashSet<(u32, u32)>, Refusal> {
    // A sign in quotes, or after one of these marks, is only shown.
    let scales = |code: &str| {
        let is_bare = |part: &str| part.match_indices('%').any(|(at, _)| !part[..at].ends_with(['\\', '_', '*']));
        code.split('"').step_by(2).any(is_bare)
    };
    if let Some(stream) = old {
        let nth = workbook.sheet_names().iter().take_while(|name| *name != sheet).count();
        let is_percentage: Vec<bool> = stream.formats().iter().map(|code| scales(code)).collect();
        let cells = stream.cells().nth(nth).into_iter().flatten();
        return Ok(cells.filter(|&(_, style)| is_percentage.get(style) == Some(&true)).map(|cell| cell.0).collect());
    }
    let mut cells = HashSet::new();
    if let Sheets::Xlsx(workbook) = workbook
        && let Ok(mut reader) = workbook.worksheet_cells_reader(sheet)
    {
        let formats = reader.styles().iter().map(|style| style.number_format.as_ref());
        let is_percentage: Vec<bool> =
            formats.map(|format| format.is_some_and(|format| scales(&format.format_code))).collect();
        let has_any = is_percentage.contains(&true);
        while has_any && let Some((row, column, style)) = reader.next_style_id().map_err(unreadable)? {
            cells.extend(is_percentage[style].then_some((row, column)));
        }
    }
    Ok(cells)
}

fn spelled(cell: &Data) -> String {
    match cell {
        // Excel keeps 15 digits. The rest are the noise of binary fractions.
        Data::Float(number) => format!("{TRUE_NUMBER}{}", format!("{number:.14e}").parse().unwrap_or(*number)),
        Data::Int(number) => format!("{TRUE_NUMBER}{number}"),
        Data::DateTime(time) => match time.as_datetime().filter(|_| time.is_datetime()) {
            Some(time) => time.format("%Y-%m-%dT%H:%M:%S%.f").to_string().trim_end_matches("T00:00:00").into(),
            None => format!("{TRUE_NUMBER}{}", time.as_f64()),
        },
        other => other.to_string(),
    }
}
