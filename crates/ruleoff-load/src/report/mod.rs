//! What a load says when it is done.

pub(crate) mod row_name;

use std::collections::BTreeSet;
use std::fmt;
use std::ops::AddAssign;

use ruleoff_column::{Heading, Rows};
use ruleoff_schema::{CommitId, Date, EFFECTIVE_DATE, Kind, Table, Type, counted, listed};
use ruleoff_store::{FILE, KeptError, Omission};
use serde::Serialize;
use utoipa::ToSchema;

use crate::rows::{BYTE, LINE};
use row_name::RowName;

const THE_ROW: &str = "the row";

#[derive(Debug, Default, Serialize, ToSchema)]
pub struct LoadReport {
    /// `None` if there was no change, no error to keep or to mend, and no repeated row to record.
    pub commit_id: Option<CommitId>,
    pub changed: bool,
    pub tables: Vec<TableReport>,
    pub files: Vec<FileReport>,
    /// Files in a folder that are not data.
    pub skipped_files: Vec<String>,
    /// Distinct values of `security_id` that `securities` lacks. The master may be late.
    pub unknown_securities: usize,
    /// Underlyings of sensitivities that were sent without a bucket, and that no bucket file gives one.
    pub without_bucket: usize,
    pub rejects: Vec<Reject>,
    /// Open rejects of earlier loads, for which this one brings what they left out.
    pub mended: usize,
}

impl LoadReport {
    /// `2 rows of trades and 1 batch of positions`: what `follow_edits` changed.
    pub fn reworked(&self) -> String {
        let part = |table: &TableReport| match table.rows {
            rows if rows.changed() > 0 => counted(rows.updated + rows.inserted.max(rows.removed), "row"),
            _ => counted(table.rolled_up, "batch"),
        };
        match &self.tables[..] {
            [] => "no rows, but marking bad ones".into(),
            tables => listed(tables.iter().map(|table| format!("{} of {}", part(table), table.table))),
        }
    }
}

#[derive(Debug, Default, PartialEq, Eq, Serialize, ToSchema)]
pub struct TableReport {
    pub table: String,
    /// The effective dates of the rows that were accepted.
    pub dates: BTreeSet<Date>,
    /// Those whose batches it changed, and the dates of those batches.
    pub changed_entities: BTreeSet<String>,
    pub changed_dates: BTreeSet<Date>,
    /// Accepted.
    pub batches: usize,
    /// Batches that a later file of the same load sent again.
    pub batches_replaced: usize,
    #[serde(flatten)]
    pub rows: Counts,
    /// Values that had more decimals than their column.
    pub rounded: usize,
    /// Keys that a complete list lacks, and so ends.
    pub ended: usize,
    /// Stored rows that a change to `identifiers` moved to another security.
    pub repointed: usize,
    /// Stored rows that a change to the master gave other signs.
    pub signed: usize,
    /// Batches that were made of another table's rows.
    pub rolled_up: usize,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, ToSchema)]
pub struct Counts {
    pub inserted: usize,
    pub updated: usize,
    pub removed: usize,
    pub unchanged: usize,
    pub rejected: usize,
}

impl Counts {
    pub fn changed(&self) -> usize {
        self.inserted + self.updated + self.removed
    }
}

impl AddAssign for Counts {
    fn add_assign(&mut self, other: Counts) {
        self.inserted += other.inserted;
        self.updated += other.updated;
        self.removed += other.removed;
        self.unchanged += other.unchanged;
        self.rejected += other.rejected;
    }
}

#[derive(Debug, Default, Serialize, ToSchema)]
pub struct FileReport {
    pub file: String,
    pub feed: Option<String>,
    pub rows: usize,
    /// What an EagleML file calls itself.
    pub correlation_id: Option<String>,
    pub unused_columns: Vec<String>,
    pub unused_sheets: Vec<String>,
    /// Titles, notes, totals, and what a feed's `where` left out. Blank lines are not listed.
    pub unused_lines: Vec<u32>,
}

/// Where in its file a record starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Spot {
    pub line: u32,
    /// How far into the line, if an earlier record is on it too, as in XML without line breaks. Otherwise it is 0.
    pub byte: u32,
}

impl Spot {
    /// Where several sheets are read, `byte` has this bit and the sheet's number.
    const SHEET: u32 = 1 << 31;

    pub(crate) fn of_sheet(number: u32) -> u32 {
        if number == 0 { 0 } else { Spot::SHEET | number }
    }
}

/// Something that was not loaded, and why.
#[derive(Clone, Debug, Default, Serialize, ToSchema)]
pub struct Reject {
    pub file: String,
    pub line: Option<u32>,
    pub column: Option<String>,
    pub value: Option<String>,
    pub message: String,
    pub hint: String,
    /// That of its [`Spot`].
    #[serde(skip)]
    pub byte: u32,
    /// What was left out because of it: the row, a batch or the file.
    pub rejected: String,
    /// How many rows that was. It is 0 for a file, and for a further error in what another has rejected.
    pub rows: usize,
    /// It says again what the error of an earlier line says.
    #[serde(skip)]
    pub is_echo: bool,
    /// The row that it is about, as far as that can be told.
    #[serde(skip)]
    pub row: RowName,
    #[serde(skip)]
    pub omissions: Vec<Omission>,
}

impl Reject {
    pub fn new(message: impl Into<String>, hint: impl Into<String>) -> Reject {
        Reject { message: message.into(), hint: hint.into(), rejected: THE_ROW.into(), rows: 1, ..Reject::default() }
    }

    pub(crate) fn is_of_one_row(&self) -> bool {
        self.rejected == THE_ROW
    }

    /// Adds the fund, date and security to `rejected`. This comes last, as the loader goes by the plain words.
    pub(crate) fn name_row(&mut self, table: &Table) {
        let key = self.row.key_in_words(table);
        if self.is_of_one_row() {
            let key = key.map(|key| format!(", with {key}")).unwrap_or_default();
            self.rejected = format!("{THE_ROW} of {}{}{key}", table.name, self.row.entity_and_date());
        } else if self.rejected.starts_with("the batch of") {
            let rows = (self.rows > 1).then(|| format!(", with all its {}", counted(self.rows, "row")));
            let key = key.filter(|_| self.column.is_some() && table.kind != Kind::Reference);
            self.rejected.extend(rows.into_iter().chain(key.map(|key| format!(". The bad row has {key}"))));
        }
    }

    pub(crate) fn kept(&self) -> KeptError {
        let Reject { file, line, column, value, message, .. } = self;
        KeptError {
            file: file.clone(),
            line: *line,
            column: column.clone(),
            value: value.clone(),
            message: message.clone(),
        }
    }

    pub fn on_line(self, line: u32) -> Reject {
        Reject { line: Some(line), ..self }
    }

    /// Tells the errors of a line's records apart.
    pub(crate) fn at_byte(self, byte: u32) -> Reject {
        let is_new = byte > 0 && self.byte == 0;
        if is_new {
            let place = if byte & Spot::SHEET == 0 {
                format!("in the record at byte {byte}")
            } else {
                format!("on sheet number {}", byte ^ Spot::SHEET)
            };
            Reject { byte, message: format!("{} ({place})", self.message), ..self }
        } else {
            self
        }
    }

    pub(crate) fn spot(&self) -> Option<Spot> {
        self.line.map(|line| Spot { line, byte: self.byte })
    }

    pub fn in_cell(self, column: &str, value: Option<&str>) -> Reject {
        Reject { column: Some(column.into()), value: value.map(String::from), ..self }
    }

    pub fn of_file(self, file: &str) -> Reject {
        Reject { file: file.into(), rejected: "the file".into(), rows: 0, ..self }
    }
}

impl fmt::Display for Reject {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.kept().fmt(f)
    }
}

/// Stops the reading of a file.
pub type Refusal = Box<Reject>;

pub fn unreadable(error: impl fmt::Display) -> Refusal {
    Reject::new(format!("it cannot be read: {error}"), "check that the file is whole").into()
}

/// Places a fault at the file and line that a row came from.
pub fn at_row(reject: Reject, rows: &Rows, row: usize) -> Reject {
    let line = rows.get(LINE).and_then(|lines| lines.integer(row)).map(|line| line as u32);
    Reject { file: rows.shown(row, FILE), line, row: RowName::of(rows, row), ..reject.at_byte(byte_of(rows, row)) }
}

fn byte_of(rows: &Rows, row: usize) -> u32 {
    rows.get(BYTE).and_then(|bytes| bytes.integer(row)).unwrap_or(0) as u32
}

pub(crate) fn lines_of(rows: &Rows) -> Vec<Spot> {
    let lines = rows.get(LINE).and_then(|lines| lines.as_wholes()).unwrap_or_default();
    lines.iter().enumerate().map(|(row, &line)| Spot { line: line as u32, byte: byte_of(rows, row) }).collect()
}

/// One table's part of the report.
#[derive(Default)]
pub struct Tally {
    pub report: TableReport,
    pub rejects: Vec<Reject>,
}

impl Tally {
    /// Counts the rows that they leave out.
    pub fn reject(&mut self, rejects: impl IntoIterator<Item = Reject>) {
        for reject in rejects {
            self.report.rows.rejected += reject.rows;
            self.rejects.push(reject);
        }
    }

    pub(crate) fn note_dates(&mut self, rows: &Rows) {
        let dates = rows.column_or_nulls(&Heading::new(EFFECTIVE_DATE, Type::Date));
        let distinct = rows.sort_keys([EFFECTIVE_DATE]).groups().first_rows;
        self.report
            .dates
            .extend(distinct.iter().filter_map(|&row| dates.date(row as usize)).filter(|&date| date != Date::ALWAYS));
    }
}
