//! Feeds, which map a provider's layout to tables, as `feeds/*.toml` declares them.

use std::collections::BTreeMap;
use std::str::FromStr;

use chrono::format::{Item, StrftimeItems};
use encoding_rs::Encoding;
use globset::{GlobBuilder, GlobMatcher};

use crate::document::{Node, Result, unknown_key};
use crate::{Located, Table, suggestion};

/// How a load treats the rows that are already stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Replaces all stored rows of each batch in the file.
    Batch,
    /// Inserts or updates each row.
    Upsert,
}

impl FromStr for Mode {
    type Err = String;

    fn from_str(text: &str) -> std::result::Result<Mode, String> {
        match text {
            "batch" => Ok(Mode::Batch),
            "upsert" => Ok(Mode::Upsert),
            _ => Err(format!("unknown mode `{text}`: {}", suggestion(text, ["batch", "upsert"]))),
        }
    }
}

/// What one key on several lines of a file means.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Duplicates {
    #[default]
    Error,
    Sum,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DecimalMark {
    Point,
    Comma,
}

impl FromStr for DecimalMark {
    type Err = String;

    fn from_str(text: &str) -> std::result::Result<DecimalMark, String> {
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
    pub encoding: Option<&'static Encoding>,
    pub null_values: Vec<String>,
}

impl Layout {
    /// This layout, with `other` filling in what it leaves open.
    pub fn or(&self, other: &Layout) -> Layout {
        Layout {
            date_format: self.date_format.clone().or_else(|| other.date_format.clone()),
            decimal: self.decimal.or(other.decimal),
            delimiter: self.delimiter.or(other.delimiter),
            encoding: self.encoding.or(other.encoding),
            null_values: [&self.null_values[..], &other.null_values[..]].concat(),
        }
    }

    pub fn parse_date_format(text: &str) -> std::result::Result<String, String> {
        if !text.contains('%') || StrftimeItems::new(text).any(|item| item == Item::Error) {
            return Err(format!("`{text}` is not a date format such as %m/%d/%Y"));
        }
        Ok(text.into())
    }

    pub fn parse_delimiter(text: &str) -> std::result::Result<u8, String> {
        match text.as_bytes() {
            b"tab" | b"\\t" | b"\t" => Ok(b'\t'),
            [byte] if byte.is_ascii_punctuation() && *byte != b'"' => Ok(*byte),
            _ => Err(format!("`{text}` is not a delimiter such as `,`, `;`, `|` or `tab`")),
        }
    }

    pub fn parse_encoding(text: &str) -> std::result::Result<&'static Encoding, String> {
        Encoding::for_label_no_replacement(text.as_bytes())
            .ok_or_else(|| format!("`{text}` is not an encoding such as windows-1252 or utf-16le"))
    }
}

/// A `[publish.<table>]` section: the rows that each line gives to one table.
#[derive(Clone, Debug)]
pub struct Publish {
    pub table: Located<String>,
    pub filter: Option<Located<String>>,
    pub mode: Option<Mode>,
    pub duplicates: Option<Duplicates>,
    /// The table's columns, each with its expression.
    pub columns: Vec<(String, Located<String>)>,
}

#[derive(Clone, Debug)]
pub struct Feed {
    pub name: String,
    files: Vec<GlobMatcher>,
    pub mode: Option<Mode>,
    pub duplicates: Duplicates,
    pub layout: Layout,
    pub filter: Option<Located<String>>,
    pub publish: Vec<Publish>,
}

const KEYS: [&str; 10] = [
    "files",
    "mode",
    "date_format",
    "decimal",
    "delimiter",
    "encoding",
    "null_values",
    "where",
    "duplicates",
    "publish",
];
const DUPLICATES: [(&str, Duplicates); 2] = [("error", Duplicates::Error), ("sum", Duplicates::Sum)];

impl Feed {
    /// Whether the feed's `files` pattern claims a file of this name.
    pub fn claims(&self, file_name: &str) -> bool {
        self.files.iter().any(|pattern| pattern.is_match(file_name))
    }

    pub(crate) fn read(name: &str, document: Node, tables: &BTreeMap<String, Table>) -> Result<Feed> {
        fn by<T>(parse: fn(&str) -> std::result::Result<T, String>) -> impl Fn(Node) -> Result<T> {
            move |node| parse(&node.text()?).map_err(|message| node.place().error(message))
        }
        let keys = document.keys(&KEYS)?;
        let layout = Layout {
            date_format: keys.get("date_format", by(Layout::parse_date_format))?,
            decimal: keys.get("decimal", Node::parsed)?,
            delimiter: keys.get("delimiter", by(Layout::parse_delimiter))?,
            encoding: keys.get("encoding", by(Layout::parse_encoding))?,
            null_values: keys.or_default("null_values", Node::names)?.into_iter().map(|text| text.value).collect(),
        };
        let sections = keys.require("publish", Node::entries)?;
        if sections.is_empty() {
            return Err(document.place().error("the feed publishes nothing").hint("add a [publish.<table>] section"));
        }
        Ok(Feed {
            name: name.into(),
            files: keys.or_default("files", Node::names)?.iter().map(read_pattern).collect::<Result<_>>()?,
            mode: keys.get("mode", Node::parsed)?,
            duplicates: keys.or_default("duplicates", |node| node.choice(&DUPLICATES))?,
            layout,
            filter: keys.get("where", Node::expression)?,
            publish: sections
                .into_iter()
                .map(|(name, node)| read_publish(name, node, tables))
                .collect::<Result<_>>()?,
        })
    }
}

fn read_pattern(pattern: &Located<String>) -> Result<GlobMatcher> {
    let glob = GlobBuilder::new(pattern).case_insensitive(true).build();
    Ok(glob.map_err(|error| pattern.place.error(error.to_string()))?.compile_matcher())
}

fn read_publish(name: Located<String>, section: Node, tables: &BTreeMap<String, Table>) -> Result<Publish> {
    let table = tables.get(&name.value).ok_or_else(|| unknown_key(&name, tables.keys().map(String::as_str)))?;
    let valid: Vec<&str> = table.column_names().chain(["procedure_mode", "where", "mode", "duplicates"]).collect();
    let keys = section.keys(&valid)?;
    let mut columns = Vec::new();
    for column in table.column_names().chain(["procedure_mode"]) {
        columns.extend(keys.get(column, Node::expression)?.map(|expression| (column.to_string(), expression)));
    }
    Ok(Publish {
        table: name,
        filter: keys.get("where", Node::expression)?,
        mode: keys.get("mode", Node::parsed)?,
        duplicates: keys.get("duplicates", |node| node.choice(&DUPLICATES))?,
        columns,
    })
}
