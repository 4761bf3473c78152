//! Excel's workbooks in the XML of 2003, as sheets. Web sites often hand them out as `.xls`.

use calamine::{Cell, Data, Dimensions, Range};
use hashbrown::HashMap;
use ruleoff_schema::Layout;

use super::percentages::is_percentage;
use super::sheets::{self, Sheet};
use super::xml::{Step, Xml};
use super::{Opened, limits, workbook};
use crate::report::Refusal;
use crate::report::unreadable;

#[derive(Default)]
struct Worksheet {
    name: String,
    is_hidden: bool,
    cells: Vec<Cell<Data>>,
    merged: Vec<Dimensions>,
    /// The row and column of each formula that has no value.
    unworked: Vec<(u32, u32)>,
}

/// `xml` is just inside the root.
pub(super) fn open(mut xml: Xml, layout: &Layout, wanted: &[&str]) -> Result<Opened, Refusal> {
    let (mut formats, mut style, mut all, mut text_bytes) = (HashMap::new(), String::new(), Vec::new(), 0);
    xml.read_as_spreadsheet();
    while xml.next_within(1)? {
        let attribute = |name| xml.attributes().get(name).unwrap_or_default().to_string();
        match xml.name() {
            "Style" => {
                style = attribute("ID");
                formats.extend(formats.get(&attribute("Parent")).cloned().map(|format| (style.clone(), format)));
            }
            "NumberFormat" => drop(formats.insert(style.clone(), attribute("Format").replace("Percent", "0%"))),
            "Worksheet" => all.push(Worksheet { name: attribute("Name"), ..Worksheet::default() }.read(
                &mut xml,
                &formats,
                &mut text_bytes,
            )?),
            _ => {}
        }
    }
    let names = sheets::asked_for(all.iter().map(|sheet| (&*sheet.name, !sheet.is_hidden)), layout)?;
    all.retain(|sheet| names.contains(&sheet.name));
    workbook::check_size(
        all.iter().map(|sheet| workbook::span(sheet.cells.iter().map(Cell::get_position))).sum(),
        text_bytes,
    )?;
    let chosen = all
        .iter_mut()
        .map(|sheet| {
            Ok(Sheet::new(
                sheet.name.clone(),
                Range::from_sparse(std::mem::take(&mut sheet.cells)).map_err(unreadable)?,
            ))
        })
        .collect::<Result<_, Refusal>>()?;
    sheets::open(chosen, layout, wanted, |sheet, header| {
        let own = all.iter().find(|own| own.name == sheet.name);
        workbook::check_formulas(own.into_iter().flat_map(|own| own.unworked.iter().copied()), sheet, header)?;
        Ok(own.map(|own| own.merged.clone()).unwrap_or_default())
    })
}

impl Worksheet {
    fn read(
        mut self,
        xml: &mut Xml,
        formats: &HashMap<String, String>,
        text_bytes: &mut u64,
    ) -> Result<Worksheet, Refusal> {
        // Of the next row and cell, counted from 0, and the styles that a cell without its own has.
        let (depth, mut row, mut column, mut row_style, mut column_styles) =
            (xml.depth(), 0u32, 0u32, None, HashMap::new());
        while xml.next_within(depth)? {
            let number = |name| xml.attributes().get(name).and_then(|text| text.parse::<u32>().ok());
            let (index, format) = (
                number("Index").map(|index| index.saturating_sub(1)),
                xml.attributes().get("StyleID").and_then(|id| formats.get(id)),
            );
            match xml.name() {
                "Column" => {
                    let first = index.unwrap_or(column);
                    column = first.saturating_add(number("Span").unwrap_or(0)).saturating_add(1);
                    limits::check_columns(column as usize)?;
                    column_styles.extend((first..column).map(|column| (column, format)));
                }
                "Row" => (row, column, row_style) = (index.unwrap_or(row).max(row).saturating_add(1), 0, format),
                "Cell" if row > 0 => {
                    let start = (row - 1, index.unwrap_or(column).max(column));
                    let end = (
                        start.0.saturating_add(number("MergeDown").unwrap_or(0)),
                        start.1.saturating_add(number("MergeAcross").unwrap_or(0)),
                    );
                    self.merged.extend((start != end).then_some(Dimensions { start, end }));
                    column = end.1.saturating_add(1);
                    let (format, is_formula) = (
                        format.or(row_style).or(column_styles.get(&start.1).copied().flatten()),
                        xml.attributes().get("Formula").is_some(),
                    );
                    match value(xml, format)? {
                        Data::Empty => self.unworked.extend(is_formula.then_some(start)),
                        value => {
                            *text_bytes += if let Data::String(text) = &value { text.len() as u64 } else { 0 };
                            workbook::check_size(self.cells.len() as u64, *text_bytes)?;
                            self.cells.push(Cell::new(start, value));
                        }
                    }
                }
                "Visible" => self.is_hidden = xml.next().map(|_| xml.text().contains("Hidden"))?,
                _ => {}
            }
        }
        Ok(self)
    }
}

/// Of the cell that was just opened. Its text may have parts in other fonts.
fn value(xml: &mut Xml, format: Option<&String>) -> Result<Data, Refusal> {
    let (depth, mut kind, mut text) = (xml.depth(), String::new(), String::new());
    while xml.next_child(depth)? {
        if xml.name() == "Data" {
            kind = xml.attributes().get("Type").unwrap_or_default().into();
            while xml.next()? == Step::Opened || xml.depth() > depth + 1 {
                text.push_str(xml.text());
                if text.len() > limits::MOST_FIELD_BYTES {
                    return Err(limits::long_field(xml.line()));
                }
            }
            text.push_str(xml.text());
        }
    }
    Ok(match (&*kind, text.trim().parse::<f64>()) {
        _ if text.trim().is_empty() => Data::Empty,
        ("Number", Ok(number)) if number.is_finite() => {
            Data::Float(if format.is_some_and(|format| is_percentage(format, number)) {
                number * 100.0
            } else {
                number
            })
        }
        ("DateTime", _) => Data::DateTimeIso(text.trim().trim_end_matches(".000").trim_end_matches("T00:00:00").into()),
        ("Boolean", _) => Data::Bool(text.trim() == "1"),
        _ => Data::String(text),
    })
}
