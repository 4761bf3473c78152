//! Excel workbooks. A cell gives its value, not as its format rounds it, and a row's number stands for its line.

use std::borrow::Cow;
use std::io::{self, Cursor, Read};

use calamine::{Data, DataRef, DataType, Dimensions, Range, Reader, SheetVisible, Sheets, Xls, Xlsx};
use ruleoff_schema::{Layout, listed, suggestion};

use super::header::{Header, squashed};
use super::limits::{MOST_CELLS, MOST_TEXT_BYTES, MOST_UNPACKED_BYTES};
use super::records::Records;
use super::{Block, Body, Format, Opened, TableReader, Take, header, limits, percentages, xls};
use crate::report::{Refusal, Reject, unreadable};
use crate::spelling::cells::TRUE_NUMBER;
use crate::spelling::is_number;

pub(super) const FORMAT: Format = Format {
    name: "workbook",
    extensions: &["xlsx", "xls"],
    is_text: false,
    recognises: |start| matches!(start, [b'P', b'K', 3, 4, ..] | [0xd0, 0xcf, 0x11, 0xe0, ..]),
    open: |bytes, layout, wanted| limits::guarded(|| open(bytes.stream, layout, wanted)),
};

/// A sheet's rows are one block.
impl TableReader for Records {
    fn read(self: Box<Self>, _: &[usize], take: Take) -> Result<bool, Refusal> {
        take(Block::Text(Cow::Owned(*self))).map(|()| true)
    }
}

/// The sheet that was named or else has the wanted columns: its header, and the rows below that.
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
    let all = workbook.sheets_metadata();
    let mut names: Vec<String> =
        all.iter().filter(|sheet| sheet.visible == SheetVisible::Visible).map(|sheet| sheet.name.clone()).collect();
    if let Some(named) = &layout.sheet {
        let known = || all.iter().map(|sheet| sheet.name.as_str());
        let unknown = Reject::new(format!("there is no sheet `{named}`"), suggestion(named, known()));
        names = vec![known().find(|name| name.eq_ignore_ascii_case(named)).ok_or(unknown)?.into()];
    }
    if let Sheets::Xlsx(workbook) = &mut workbook {
        check_extent(workbook, &names)?;
    }
    let mut sheets = Vec::new();
    for name in names {
        let mut values = workbook.worksheet_range(&name).map_err(unreadable)?;
        percentages::scale(&mut workbook, old.as_ref(), &name, &mut values)?;
        sheets.push(Sheet { records: records_of(&values), name, values });
    }
    let (chosen, header) = header::find(sheets.iter().map(|sheet| &sheet.records).enumerate(), wanted)?;
    let sought: std::collections::BTreeSet<String> = wanted.iter().map(|name| squashed(name)).collect();
    let is_rival = |sheet: &&Sheet| {
        // Its header may lack the last columns, or its rows go on from the chosen sheet's without one.
        let is_alike = |theirs: &Header| {
            theirs.count_of(&sought) == header.count_of(&sought)
                || theirs.names.len() > 2 && header.names.starts_with(&theirs.names)
        };
        header::find([((), &sheet.records)], wanted).is_ok_and(|(_, theirs)| is_alike(&theirs))
            || sheet.goes_on_from(&sheets[chosen])
    };
    if let rivals @ [_, _, ..] = &sheets.iter().filter(is_rival).map(|sheet| &sheet.name).collect::<Vec<_>>()[..] {
        return Err(Reject::new(
            format!("the sheets {} could each be meant", listed(rivals)),
            "choose one with --sheet, or with `sheet` in the feed",
        )
        .into());
    }
    let Sheet { name, mut values, mut records } = sheets.swap_remove(chosen);
    let header = header.of_section(layout.section)?;
    let merged = match &mut workbook {
        Sheets::Xlsx(workbook) => workbook.merge_cells_by_sheet_name(&name).map_err(unreadable)?,
        Sheets::Xls(workbook) => workbook.merge_cells_by_sheet_name(&name).map_err(unreadable)?,
        _ => Vec::new(),
    };
    if fill_merged(&mut values, merged.iter().filter(|cells| cells.start.0 >= header.line)) {
        records = records_of(&values);
    }
    // A program that writes formulas does not work them out, and their cells would read as empty.
    let formulas = workbook.worksheet_formula(&name).unwrap_or_default();
    let ((top, left), first_column) = (formulas.start().unwrap_or_default(), values.start().unwrap_or_default().1);
    for (row, column) in formulas.used_cells().map(|(row, column, _)| (top + row as u32, left + column as u32)) {
        let name = column.checked_sub(first_column).and_then(|place| header.names.get(place as usize));
        if let Some(name) = name.filter(|name| row >= header.line && sought.contains(&squashed(name)))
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
    let unused_sheets = sheets.into_iter().filter(|sheet| !sheet.values.is_empty()).map(|sheet| sheet.name).collect();
    Ok(Opened { header: Header { unused_sheets, ..header }, body: Body::Table(Box::new(records)) })
}

struct Sheet {
    name: String,
    values: Range<Data>,
    records: Records,
}

impl Sheet {
    /// Whether its first row has numbers and text just where the other's last has them.
    fn goes_on_from(&self, other: &Sheet) -> bool {
        let kinds = |row: &[Data]| row.iter().map(|cell| (cell.is_empty(), cell.is_string())).collect::<Vec<_>>();
        let first =
            self.values.rows().next().map(kinds).filter(|kinds| kinds.len() > 2 && kinds.contains(&(false, false)));
        first.is_some() && first == other.values.rows().next_back().map(kinds)
    }
}

fn records_of(values: &Range<Data>) -> Records {
    let (mut records, lines) = (Records::default(), values.start().map_or(1, |(row, _)| row + 1)..);
    lines.zip(values.rows()).for_each(|(line, row)| records.push(line, row.iter().map(spelled)));
    records
}

/// A label or date that is merged down a column holds for each of its rows that has a value of its own. An amount counts
/// once, even as text. Gives whether any was filled in.
fn fill_merged<'m>(values: &mut Range<Data>, merged: impl Iterator<Item = &'m Dimensions>) -> bool {
    let (first_row, mut has_any) = (values.start().unwrap_or_default().0, false);
    let is_used: Vec<bool> = values.rows().map(|row| row.iter().any(|cell| !cell.is_empty())).collect();
    let is_label = |value: &&Data| value.get_string().map_or(value.is_datetime(), |text| !is_number(text));
    for Dimensions { start, end } in merged.filter(|cells| cells.start.1 == cells.end.1) {
        let Some(label) = values.get_value(*start).filter(is_label).cloned() else { continue };
        for row in start.0 + 1..=end.0 {
            if values.get_value((row, start.1)) != Some(&Data::Empty) {
                break;
            }
            if is_used[(row - first_row) as usize] {
                values.set_value((row, start.1), label.clone());
                has_any = true;
            }
        }
    }
    has_any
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

fn spelled(cell: &Data) -> String {
    match cell {
        // Excel keeps 15 digits. The rest are the noise of binary fractions.
        Data::Float(number) => format!("{TRUE_NUMBER}{}", format!("{number:.14e}").parse().unwrap_or(*number)),
        Data::Int(number) => format!("{TRUE_NUMBER}{number}"),
        Data::DateTime(time) => match time.as_datetime().filter(|_| time.is_datetime()) {
            Some(of_day) if time.as_f64() < 1.0 => of_day.format("%H:%M:%S%.f").to_string(),
            Some(time) => time.format("%Y-%m-%dT%H:%M:%S%.f").to_string().trim_end_matches("T00:00:00").into(),
            None => format!("{TRUE_NUMBER}{}", time.as_f64()),
        },
        other => other.to_string(),
    }
}
