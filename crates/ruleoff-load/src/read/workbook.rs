//! Excel workbooks. A cell gives its value, not what its format shows, and a row's number stands for its line.

use std::fs::File;
use std::io::{Cursor, Read};

use calamine::{Data, Reader};
use ruleoff_schema::{Layout, listed, suggestion};

use super::{Header, Records, header, squashed};
use crate::report::{Refusal, Reject, unreadable};
use crate::spelling::TRUE_NUMBER;

/// The sheet that was named or else has the wanted columns: its header, and the rows below that.
pub(super) fn open(mut file: File, layout: &Layout, wanted: &[&str]) -> Result<(Header, Records), Refusal> {
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes).map_err(unreadable)?;
    let not_a_workbook =
        |_| Reject::new("it is not a workbook that can be read", "if it is a zip archive, unpack it first");
    let mut workbook = calamine::open_workbook_auto_from_rs(Cursor::new(&bytes[..])).map_err(not_a_workbook)?;
    let mut names = workbook.sheet_names();
    if let Some(named) = &layout.sheet {
        let unknown =
            Reject::new(format!("there is no sheet `{named}`"), suggestion(named, names.iter().map(String::as_str)));
        names = vec![names.into_iter().find(|name| name.eq_ignore_ascii_case(named)).ok_or(unknown)?];
    }
    let mut sheets = Vec::new();
    for name in names {
        let (range, mut records) = (workbook.worksheet_range(&name).map_err(unreadable)?, Records::default());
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
