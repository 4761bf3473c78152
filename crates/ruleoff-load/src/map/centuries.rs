//! Gives a date whose year has two digits the century that suits its column. In a row of 31 January 2024:
//!
//! ```text
//! maturity_date  01/15/71   2071   what lies ahead is in the 1900s only if that is not before the row's date
//! open_date      01/15/68   1968   what lies behind is in the 2000s unless that is far after the row's date
//! ```
//!
//! The row's own date lies behind today. A column whose name says neither keeps `strftime`'s years, 1970 to 2069.

use chrono::{Datelike, Utc};
use ruleoff_column::{Column, Heading, NoSuchColumn, Rows};
use ruleoff_schema::{Date, EFFECTIVE_DATE, Table, Type};

use super::Mapping;
use super::scope::Lines;

/// How the words of a column's name begin.
const AHEAD: [&str; 8] = ["matur", "end", "expir", "terminat", "due", "next", "call", "redempt"];
const BEHIND: [&str; 11] =
    ["effective", "open", "issue", "incept", "start", "trade", "settle", "acqui", "purchase", "birth", "dated"];
/// Rows may be dated in the future, and a trade settles after its date, but not by this many days.
const FAR: i64 = 20 * 365;

/// By column, the rows whose century is yet to be chosen.
#[derive(Default)]
pub(super) struct OpenCenturies(Vec<(String, Vec<u32>)>);

impl OpenCenturies {
    pub fn note(&mut self, name: &str, rows: Vec<u32>) {
        self.0.extend((!rows.is_empty()).then(|| (name.into(), rows)));
    }

    /// Notes the rows in which `dates` is such a cell of the file, or is near one, as `maturity - 1` is.
    pub fn note_copies(&mut self, name: &str, dates: &Column, slots: &[usize], mapping: &Mapping, lines: &Lines) {
        let inputs = slots.iter().filter(|&&slot| mapping.inputs[slot].ty == Type::Date);
        for input in inputs.map(|&slot| &lines.block.columns[slot]).filter(|it| !it.rows_without_century.is_empty()) {
            let is_copy = |&row: &u32| {
                let at = lines.block_row(row as usize);
                let both = dates.date(row as usize).zip(input.column.date(at as usize));
                both.is_some_and(|(ours, theirs)| ours.days().abs_diff(theirs.days()) <= 366)
                    && input.rows_without_century.binary_search(&at).is_ok()
            };
            self.note(name, (0..dates.len() as u32).filter(is_copy).collect());
        }
    }

    pub fn settle(mut self, table: &Table, rows: &mut Rows) -> Result<(), NoSuchColumn> {
        // The other dates go by the row's own.
        self.0.sort_by_key(|(name, _)| name != EFFECTIVE_DATE);
        for (name, open) in self.0 {
            let says = |starts: &[&str]| name.split('_').any(|word| starts.iter().any(|start| word.starts_with(start)));
            // A calendar's days run decades ahead.
            let is_calendar = name == EFFECTIVE_DATE && table.max_age_days == Some(0);
            let lies_ahead = says(&AHEAD);
            if table.column(&name).is_none_or(|column| column.ty != Type::Date)
                || is_calendar
                || !lies_ahead && !says(&BEHIND)
            {
                continue;
            }
            let (heading, today) = (Heading::new(&name, Type::Date), Date::from(Utc::now().date_naive()));
            let (given, own) = (rows.column(&name)?, rows.get(EFFECTIVE_DATE).filter(|_| name != EFFECTIVE_DATE));
            let mut dates: Vec<Option<Date>> = (0..given.len()).map(|row| given.date(row)).collect();
            for row in open.into_iter().map(|row| row as usize) {
                let anchor = own.and_then(|own| own.date(row)).unwrap_or(today);
                dates[row] = dates[row].map(|date| suited(date, anchor, lies_ahead).unwrap_or(date));
            }
            rows.set(heading, Column::from_wholes(dates.into_iter().map(|date| date.map(Date::days))));
        }
        Ok(())
    }
}

/// `None` for 29 February 2000, which has no twin in 1900.
fn suited(date: Date, anchor: Date, lies_ahead: bool) -> Option<Date> {
    let day = date.naive();
    let in_century = |start: i32| day.with_year(start + day.year() % 100).map(Date::from);
    let (early, late) = (in_century(1900)?, in_century(2000)?);
    let is_late = if lies_ahead { early < anchor } else { late <= anchor.plus(FAR) };
    Some(if is_late { late } else { early })
}
