//! How a file is written.

use std::ops::Range;
use std::path::PathBuf;
use std::str::FromStr;

use chrono::format::{Item, StrftimeItems};

use crate::document::{self, Keys, Node};
use crate::{Charset, Located};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DecimalMark {
    Point,
    Comma,
}

impl FromStr for DecimalMark {
    type Err = String;

    fn from_str(text: &str) -> Result<DecimalMark, String> {
        match text {
            "." | "point" => Ok(DecimalMark::Point),
            "," | "comma" => Ok(DecimalMark::Comma),
            _ => Err(format!("`{text}` is no decimal mark: write `point` or `comma`")),
        }
    }
}

/// How a file is written. What is not stated here is settled from the file itself.
#[derive(Clone, Debug, Default)]
pub struct Layout {
    pub date_format: Option<String>,
    pub decimal: Option<DecimalMark>,
    pub delimiter: Option<u8>,
    pub encoding: Option<Charset>,
    pub null_values: Vec<String>,
    /// `NaN` is a calculation that failed, and not an empty cell. FRTB's files are read so.
    pub refuses_nan: bool,
    /// Columns that read as null where the file lacks them.
    pub optional: Vec<String>,
    /// Fields that a record of XML may have several times. The first with a value counts.
    pub repeated: Vec<String>,
    /// Of a workbook. `*` is all that have the columns.
    pub sheet: Option<String>,
    /// Which of the file's tables.
    pub section: Option<std::num::NonZeroUsize>,
    /// The XML element, the array of JSON or the table of a copybook that has the records.
    pub records: Option<String>,
    pub unpivot: Option<Unpivot>,
    /// As a feed does: of a file with several tables, all that have its columns are read. Otherwise that needs a `section`.
    pub takes_all_tables: bool,
    pub format: Option<StatementFormat>,
    /// Of fixed-width text.
    pub columns: Vec<FixedColumn>,
    pub copybook: Option<PathBuf>,
    pub floats: Option<Floats>,
}

impl Layout {
    /// This layout, as the command line gives it, with a feed's filling in the rest.
    pub fn or(&self, other: &Layout) -> Layout {
        Layout {
            date_format: self.date_format.clone().or_else(|| other.date_format.clone()),
            decimal: self.decimal.or(other.decimal),
            delimiter: self.delimiter.or(other.delimiter),
            encoding: self.encoding.or(other.encoding),
            sheet: self.sheet.clone().or_else(|| other.sheet.clone()),
            section: self.section.or(other.section),
            copybook: self.copybook.clone().or_else(|| other.copybook.clone()),
            refuses_nan: self.refuses_nan || other.refuses_nan,
            ..other.clone()
        }
    }

    pub fn parse_date_format(text: &str) -> Result<String, String> {
        if !text.contains('%') || StrftimeItems::new(text).any(|item| item == Item::Error) {
            return Err(format!("`{text}` is not a date format such as %m/%d/%Y"));
        }
        Ok(text.into())
    }

    pub fn parse_delimiter(text: &str) -> Result<u8, String> {
        match text.as_bytes() {
            b"tab" | b"\\t" | b"\t" => Ok(b'\t'),
            [byte] if byte.is_ascii_punctuation() && *byte != b'"' => Ok(*byte),
            _ => Err(format!("`{text}` is not a delimiter such as `,`, `;`, `|` or `tab`")),
        }
    }
}

/// The formats that have records of several kinds, and a reader of their own. Each has a built-in feed of its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum StatementFormat {
    Mt535,
    Mt536,
    Mt940,
    Semt,
    Camt053,
    Bai2,
    FundsXml,
    IbFlex,
    Bloomberg,
}

impl StatementFormat {
    /// What the records of any format may have.
    pub const OWN_FIELDS: [&str; 6] = ["record", "account", "date", "currency", "statement", "statement_id"];

    const ALL: [(&str, StatementFormat); 9] = [
        ("mt535", StatementFormat::Mt535),
        ("mt536", StatementFormat::Mt536),
        ("mt940", StatementFormat::Mt940),
        ("semt", StatementFormat::Semt),
        ("camt053", StatementFormat::Camt053),
        ("bai2", StatementFormat::Bai2),
        ("fundsxml", StatementFormat::FundsXml),
        ("ibflex", StatementFormat::IbFlex),
        ("bloomberg", StatementFormat::Bloomberg),
    ];

    pub fn all() -> impl Iterator<Item = StatementFormat> {
        StatementFormat::ALL.into_iter().map(|(_, format)| format)
    }

    pub fn name(self) -> &'static str {
        StatementFormat::ALL[self as usize].0
    }
}

/// How a copybook's `COMP-1` and `COMP-2` are written. The bytes cannot tell.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Floats {
    Ibm,
    Ieee,
}

#[derive(Clone, Debug)]
pub struct FixedColumn {
    pub name: String,
    /// Its characters, counted from 0.
    pub span: Range<usize>,
}

impl FixedColumn {
    fn read((name, node): (Located<String>, Node)) -> document::Result<FixedColumn> {
        let numbers =
            node.items().into_iter().map(|item| item.number_of("characters")).collect::<document::Result<Vec<_>>>()?;
        match numbers[..] {
            [start, length] if start > 0 && length > 0 => {
                Ok(FixedColumn { name: name.value, span: start as usize - 1..start as usize - 1 + length as usize })
            }
            _ => Err(node.place().error("write [start, length], and count from 1")),
        }
    }
}

/// Turns a wide file's columns into rows.
#[derive(Clone, Debug)]
pub struct Unpivot {
    /// The columns that stay as they are.
    pub keep: Vec<String>,
    /// The new columns for each other column's header and cell.
    pub name: String,
    pub value: String,
}

fn texts(node: Node) -> document::Result<Vec<String>> {
    Ok(node.names()?.into_iter().map(|text| text.value).collect())
}

impl Layout {
    pub(crate) const KEYS: [&str; 15] = [
        "format",
        "columns",
        "copybook",
        "floats",
        "date_format",
        "decimal",
        "delimiter",
        "encoding",
        "null_values",
        "optional",
        "repeated",
        "sheet",
        "section",
        "records",
        "unpivot",
    ];

    pub(crate) fn read(keys: &Keys) -> document::Result<Layout> {
        fn by<T>(parse: fn(&str) -> Result<T, String>) -> impl Fn(Node) -> document::Result<T> {
            move |node| parse(&node.text()?).map_err(|message| node.place().error(message))
        }
        let text = |node: Node| Ok(node.text()?.value);
        let unpivot = |node: Node| {
            let keys = node.keys(&["keep", "name", "value"])?;
            Ok(Unpivot {
                keep: keys.require("keep", texts)?,
                name: keys.require("name", text)?,
                value: keys.require("value", text)?,
            })
        };
        let mut ways = ["format", "columns", "copybook"].into_iter().filter_map(|key| keys.node(key));
        if let Some(second) = ways.nth(1) {
            return Err(second.place().error("a feed has only one of `format`, `columns` and `copybook`"));
        }
        let (format, mut optional) =
            (keys.get("format", |node| node.choice(&StatementFormat::ALL))?, keys.or_default("optional", texts)?);
        // A file may have just a page of a statement, with no record that has these.
        optional.extend(format.iter().flat_map(|_| StatementFormat::OWN_FIELDS).map(String::from));
        Ok(Layout {
            takes_all_tables: true,
            format,
            columns: keys.or_default("columns", |node| node.entries()?.into_iter().map(FixedColumn::read).collect())?,
            copybook: keys.get("copybook", text)?.map(PathBuf::from),
            floats: keys.get("floats", |node| node.choice(&[("ibm", Floats::Ibm), ("ieee", Floats::Ieee)]))?,
            date_format: keys.get("date_format", by(Layout::parse_date_format))?,
            decimal: keys.get("decimal", Node::parsed)?,
            delimiter: keys.get("delimiter", by(Layout::parse_delimiter))?,
            encoding: keys.get("encoding", Node::parsed)?,
            refuses_nan: false,
            null_values: keys.or_default("null_values", texts)?,
            optional,
            repeated: keys.or_default("repeated", texts)?,
            sheet: keys.get("sheet", text)?,
            section: keys.get("section", |node| {
                node.scalar()?.parse().map_err(|_| node.place().error("sections count from 1"))
            })?,
            records: keys.get("records", text)?,
            unpivot: keys.get("unpivot", unpivot)?,
        })
    }
}
