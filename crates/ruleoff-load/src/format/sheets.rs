//! Chooses among a workbook's sheets. A cell gives its value, not as its format rounds it, and a row's number stands for its line.

use std::borrow::Cow;

use calamine::{Data, DataType, Dimensions, Range};
use ruleoff_schema::{Layout, listed, suggestion};

use super::header::{self, Header};
use super::records::Records;
use super::{Block, Body, Opened, TableReader, Take};
use crate::report::{Refusal, Reject};
use crate::spelling::cells::TRUE_NUMBER;
use crate::spelling::is_number;

/// As a `sheet`: all that have the columns.
pub(crate) const ALL: &str = "*";

/// The rows of the first sheet, and each further one with its header.
struct Chosen(Records, Vec<(Header, Records)>);

impl TableReader for Chosen {
    fn read(self: Box<Self>, _: &[usize], take: Take) -> Result<bool, Refusal> {
        take(Block::Text(Cow::Owned(self.0)))?;
        for (header, records) in self.1 {
            take(Block::NextSheet(header.into()))?;
            take(Block::Text(Cow::Owned(records)))?;
        }
        Ok(true)
    }
}

/// Of a workbook's sheets, each with whether it is visible.
pub(super) fn asked_for<'s>(
    all: impl Iterator<Item = (&'s str, bool)> + Clone,
    layout: &Layout,
) -> Result<Vec<String>, Refusal> {
    let Some(named) = layout.sheet.as_ref().filter(|named| *named != ALL) else {
        return Ok(all.filter(|&(_, is_visible)| is_visible).map(|(name, _)| name.into()).collect());
    };
    let known = || all.clone().map(|(name, _)| name);
    let unknown = Reject::new(format!("there is no sheet `{named}`"), suggestion(named, known()));
    Ok(vec![known().find(|name| name.eq_ignore_ascii_case(named)).ok_or(unknown)?.into()])
}

/// The sheet that has the wanted columns, or all such. `merged` is asked for the merged cells of each that is chosen.
pub(super) fn open(
    sheets: Vec<Sheet>,
    layout: &Layout,
    wanted: &[&str],
    mut merged: impl FnMut(&Sheet, &Header) -> Result<Vec<Dimensions>, Refusal>,
) -> Result<Opened, Refusal> {
    let (best, header) = header::find(sheets.iter().map(|sheet| &sheet.records).enumerate(), wanted)?;
    let takes_all = layout.sheet.as_deref() == Some(ALL);
    let own_header = |sheet: &Sheet| header::find([((), &sheet.records)], wanted).ok().map(|(_, own)| own);
    let is_rival = |sheet: &&Sheet| {
        // Its header may lack the last columns, or its rows go on from the chosen sheet's without one.
        let is_alike = |theirs: Header| {
            theirs.count_of(&header.wanted) == header.count_of(&header.wanted)
                || theirs.names.len() > 2 && header.names.starts_with(&theirs.names)
        };
        own_header(sheet).is_some_and(is_alike) || sheet.goes_on_from(&sheets[best])
    };
    if let rivals @ [_, _, ..] =
        &sheets.iter().filter(|_| !takes_all).filter(is_rival).map(|sheet| &sheet.name).collect::<Vec<_>>()[..]
    {
        let hint = "choose one with --sheet, or with `sheet` in the feed; `*` takes all";
        return Err(Reject::new(format!("the sheets {} could each be meant", listed(rivals)), hint).into());
    }
    let (mut chosen, mut unused_sheets, needed) = (Vec::new(), Vec::new(), header.needed_by(layout));
    for (place, mut sheet) in sheets.into_iter().enumerate() {
        let fits = |own: &Header| place == best || takes_all && own.has_all(&needed);
        let Some(own) = own_header(&sheet).filter(fits) else {
            unused_sheets.extend((!sheet.values.is_empty()).then_some(sheet.name));
            continue;
        };
        let own = Header { sheet: sheet.name.clone(), sheet_number: place as u32 + 1, ..own }.of_layout(layout)?;
        let merged = merged(&sheet, &own)?;
        if fill_merged(&mut sheet.values, merged.iter().filter(|cells| cells.start.0 >= own.line)) {
            sheet.records = records_of(&sheet.values);
        }
        sheet.records.records.retain(|record| record.line > own.line);
        chosen.push((own, sheet.records));
    }
    let mut chosen = chosen.into_iter();
    let (first, records) = chosen.next().unwrap_or_default();
    let first = Header { unused_sheets, sheet_number: if takes_all { first.sheet_number } else { 0 }, ..first };
    Ok(Opened { header: first, body: Body::Table(Box::new(Chosen(records, chosen.collect()))) })
}

pub(super) struct Sheet {
    pub name: String,
    pub values: Range<Data>,
    records: Records,
}

impl Sheet {
    pub fn new(name: String, values: Range<Data>) -> Sheet {
        Sheet { records: records_of(&values), name, values }
    }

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
