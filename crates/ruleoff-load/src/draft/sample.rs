//! A file's cells as text, for a draft to look at. A workbook, XML and JSON give one sample for each place that may have the records.

use std::sync::Arc;

use ruleoff_schema::Layout;

use crate::format::header::{Header, snake_case, squashed};
use crate::format::records::{Element, Records};
use crate::format::{self, Block, Body, Opened, sheets};
use crate::merge::collapse::is_placeholder;
use crate::report::{Refusal, Reject};
use crate::source::{Meter, Source};
use crate::spelling::cells::{TRUE_NUMBER, is_blank};
use crate::spelling::dates::{self, DayOrder};
use crate::spelling::is_number;

const MOST_CELLS: usize = 2_000_000;
/// Of XML's elements or JSON's arrays.
const MOST_PLACES: usize = 12;
/// So many of a column's cells tell what it holds.
const TELLING_CELLS: usize = 200;

/// Forms of dates that a load reads only when it is told them.
pub(super) const SHORT_YEARS: [&str; 6] = ["%d %b %y", "%d-%b-%y", "%d%b%y", "%d.%m.%y", "%m/%d/%y", "%d/%m/%y"];

#[derive(Default)]
pub(super) struct Sample {
    pub header: Header,
    pub names: Vec<String>,
    pub squashed: Vec<String>,
    pub rows: Vec<Vec<Arc<str>>>,
    pub records: Option<String>,
    /// Fields that some record has twice.
    pub repeated: Vec<usize>,
}

pub(super) fn is_date(text: &str) -> bool {
    let text = text.rsplit(" as of ").next().unwrap_or(text).trim_start_matches(TRUE_NUMBER);
    [DayOrder::MonthFirst, DayOrder::DayFirst].iter().any(|&order| dates::read(text, order, None).is_some())
        || SHORT_YEARS.iter().any(|format| is_in(text, format))
}

pub(super) fn is_in(text: &str, format: &str) -> bool {
    // A stated format lets other forms pass too, where they read only one way.
    dates::read(text, DayOrder::MonthFirst, Some(format)).is_some()
        && (!format.contains("%y")
            || dates::read(text, DayOrder::MonthFirst, None).or(dates::read(text, DayOrder::DayFirst, None)).is_none())
}

pub(super) fn is_amount(text: &str) -> bool {
    text.starts_with(TRUE_NUMBER) || is_number(text)
}

/// Each sheet, element or array that may have the records.
pub(super) fn read(source: &dyn Source, layout: &Layout, wanted: &[&str]) -> Result<Vec<Sample>, Refusal> {
    let optional = wanted.iter().map(|&name| name.into()).collect();
    let layout = Layout {
        sheet: layout.sheet.clone().or(Some(sheets::ALL.into())),
        takes_all_tables: true,
        optional,
        ..layout.clone()
    };
    let open = |records: Option<String>| {
        format::open(source, &Meter::default(), &Layout { records, ..layout.clone() }, wanted)
    };
    let mut opened = open(None)?;
    let Body::Elements(elements) = &mut opened.body else { return of_table(opened) };
    let mut places = match elements.as_xml() {
        Some(xml) => {
            let mut candidates = xml.candidates()?;
            candidates.sort_by_key(|&(_, count, values)| std::cmp::Reverse((count > 1, count * values.min(20))));
            candidates.into_iter().map(|(name, ..)| Some(name)).collect()
        }
        None => [None]
            .into_iter()
            .chain(format::json_arrays(source, &layout).into_iter().filter(|path| !path.is_empty()).map(Some))
            .collect::<Vec<_>>(),
    };
    places.truncate(MOST_PLACES);
    let read = |records: Option<String>| Ok(Sample { records: records.clone(), ..of_elements(open(records)?)? });
    let (samples, errors): (Vec<Result<Sample, Refusal>>, Vec<_>) =
        places.into_iter().map(read).partition(Result::is_ok);
    if samples.is_empty() { errors } else { samples }.into_iter().collect()
}

fn of_table(Opened { header, body }: Opened) -> Result<Vec<Sample>, Refusal> {
    let Body::Table(table) = body else {
        return Err(Reject::new("it is EagleML, which needs no feed", "load it as it is").into());
    };
    let (places, mut samples) = (Vec::from_iter(0..header.names.len()), vec![Sample::under(header)]);
    table.read_blocks(&places, &mut |block| {
        let mut add = |block: &Records| samples.last_mut().into_iter().for_each(|sample| sample.add(block));
        match block {
            Block::Text(records) => add(&records),
            Block::Typed(columns) => add(&columns.records()?),
            Block::NextSheet(header) => samples.push(Sample::under(*header)),
        }
        Ok(())
    })?;
    Ok(samples)
}

fn of_elements(Opened { header, body }: Opened) -> Result<Sample, Refusal> {
    let (mut sample, mut element, mut places) =
        (Sample::under(header), Element::default(), hashbrown::HashMap::<String, usize>::new());
    let Body::Elements(mut elements) = body else { return Ok(sample) };
    while sample.rows.len() * sample.names.len() < MOST_CELLS && elements.next(&mut element)? {
        let mut row: Vec<Arc<str>> = Vec::new();
        for (name, value) in element.fields() {
            let place = *places.entry_ref(name).or_insert(sample.names.len());
            if place == sample.names.len() {
                sample.add_name(name);
            }
            row.resize(row.len().max(place + 1), "".into());
            if row[place].is_empty() {
                row[place] = value.into();
            } else if *row[place] != *value && !sample.repeated.contains(&place) {
                sample.repeated.push(place);
            }
        }
        sample.rows.push(row);
    }
    Ok(sample)
}

impl Sample {
    fn under(header: Header) -> Sample {
        let mut sample = Sample::default();
        header.names.iter().for_each(|name| sample.add_name(name));
        Sample { header, ..sample }
    }

    fn add_name(&mut self, name: &str) {
        self.names.push(name.into());
        self.squashed.push(squashed(name));
    }

    fn add(&mut self, block: &Records) {
        let room = (MOST_CELLS / self.names.len().max(1)).saturating_sub(self.rows.len());
        let rows = block
            .records
            .iter()
            .take(room)
            .map(|&record| block.fields_of(record).map(Arc::from).collect::<Vec<Arc<str>>>());
        self.rows.extend(rows.filter(|row| row.iter().any(|cell| !cell.is_empty())));
    }

    pub fn cell(&self, row: usize, place: usize) -> &str {
        self.rows[row].get(place).map_or("", |cell| cell)
    }

    /// Empty where it has only something that stands for no value.
    pub fn value(&self, row: usize, place: usize) -> &str {
        Some(self.cell(row, place)).filter(|cell| !is_placeholder(cell)).unwrap_or_default()
    }

    pub fn filled(&self, place: usize) -> impl Iterator<Item = &str> + Clone {
        (0..self.rows.len()).map(move |row| self.value(row, place)).filter(|cell| !cell.is_empty())
    }

    /// A column with no cells may hold anything.
    fn mostly(&self, place: usize, holds: impl Fn(&str) -> bool) -> bool {
        let cells = self.filled(place).filter(|cell| !is_blank(cell)).take(TELLING_CELLS);
        2 * cells.clone().filter(|cell| holds(cell)).count() >= cells.count()
    }

    pub fn has_numbers(&self, place: usize) -> bool {
        self.mostly(place, is_amount)
    }

    pub fn has_dates(&self, place: usize) -> bool {
        self.mostly(place, is_date)
    }

    pub fn has_currencies(&self, place: usize) -> bool {
        self.filled(place).next().is_some()
            && self.mostly(place, |cell| cell.len() == 3 && cell.bytes().all(|byte| byte.is_ascii_uppercase()))
    }

    /// How an expression names a column.
    pub fn expression(&self, place: usize) -> String {
        let (name, snake) = (&self.names[place], snake_case(&self.names[place]));
        let is_unique = self.squashed.iter().filter(|other| **other == self.squashed[place]).count() == 1;
        let is_plain = snake.starts_with(|first: char| first.is_ascii_alphabetic()) && snake.is_ascii();
        match name.is_empty() {
            true => format!("column_{}", place + 1),
            false if is_unique && is_plain => snake,
            false => format!("\"{}\"", name.replace('"', "\"\"")),
        }
    }
}
