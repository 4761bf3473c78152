//! Turns a source into named columns, typed where its format has types. The format is told from the first bytes.
//!
//! ```text
//! a,b\n1,2       delimited text, workbooks     a header, and blocks of text
//! PAR1…          Parquet, and Arrow batches    a header, and blocks of typed columns
//! {"a": 1}       JSON, XML                     elements, each of which names its own fields
//! :20:…          statements                    elements of several kinds
//! ```
//!
//! Fixed-width text, a copybook's records and statements are read where the layout says so. Any other new format is a file here with a [`Format`] in it, and a line in [`FORMATS`].

pub(crate) mod batches;
mod bytes;
pub(crate) mod cobol;
mod cut;
mod delimited;
mod edgar;
mod fixed_width;
pub(crate) mod header;
mod json;
mod json_document;
mod limits;
mod parquet;
mod percentages;
pub(crate) mod records;
pub(crate) mod sheets;
mod spreadsheet_ml;
pub(crate) mod statements;
pub(crate) mod tables;
mod unpivot;
mod workbook;
mod xls;
pub(crate) mod xml;

use ruleoff_schema::{Layout, StatementFormat};
use std::borrow::Cow;
use std::io::{BufRead, Read};

use crate::report::{Refusal, Reject, unreadable};
use crate::source::{Content, Meter, Source};
use batches::ArrowBlock;
use bytes::Bytes;
use header::Header;
use records::{Element, Records};
use statements::Statements;
use xml::{Xml, XmlRecords};

/// The first that recognises a source reads it. Binary formats come before those of text, and the last takes any text.
const FORMATS: &[Format] =
    &[parquet::FORMAT, workbook::FORMAT, edgar::FORMAT, xml::FORMAT, json::FORMAT, delimited::FORMAT];

struct Format {
    name: &'static str,
    /// A folder's files with these endings are taken for data. They do not choose the format.
    extensions: &'static [&'static str],
    /// Whether it is given UTF-8, whatever the source's encoding.
    is_text: bool,
    /// Is given the first few hundred bytes, those of a text without leading white space.
    recognises: fn(&[u8]) -> bool,
    /// Reads as far as the first record. Where there may be titles, the header is the row with most of the given names.
    open: fn(Bytes, &Layout, &[&str]) -> Result<Opened, Refusal>,
}

pub(crate) struct Opened {
    pub header: Header,
    pub body: Body,
}

pub(crate) enum Body {
    Table(Box<dyn TableReader>),
    Elements(Box<dyn ElementReader>),
    /// Just inside its root.
    EagleMl(Box<Xml>),
    Statements(Statements),
}

/// Some rows of a table.
pub(crate) enum Block<'b> {
    Text(Cow<'b, Records>),
    Typed(ArrowBlock),
    /// The rows that follow are of another sheet.
    NextSheet(Box<Header>),
}

impl Block<'_> {
    pub fn into_owned(self) -> Block<'static> {
        match self {
            Block::Text(records) => Block::Text(Cow::Owned(records.into_owned())),
            Block::Typed(columns) => Block::Typed(columns),
            Block::NextSheet(header) => Block::NextSheet(header),
        }
    }
}

type Take<'t> = &'t mut dyn FnMut(Block) -> Result<(), Refusal>;

/// The rows below a header.
pub(crate) trait TableReader {
    /// Only the columns at `places` need be filled in. Gives whether the last line is known to be whole.
    fn read(self: Box<Self>, places: &[usize], take: Take) -> Result<bool, Refusal>;
}

impl dyn TableReader {
    /// As [`TableReader::read`], within the limits that hold for every format.
    pub fn read_blocks(self: Box<Self>, places: &[usize], take: Take) -> Result<bool, Refusal> {
        self.read(places, &mut |block| {
            if let Block::Text(records) = &block
                && let Some(line) = records.long_field()
            {
                return Err(limits::long_field(line));
            }
            take(block)
        })
    }

    /// For a reader that goes row by row, and so has typed values spelled out.
    pub fn read_text(
        self: Box<Self>,
        places: &[usize],
        take: &mut dyn FnMut(&Records) -> Result<(), Refusal>,
    ) -> Result<bool, Refusal> {
        self.read_blocks(places, &mut |block| match block {
            Block::Text(records) => take(&records),
            Block::Typed(columns) => take(&columns.records()?),
            Block::NextSheet(_) => {
                Err(Reject::new("only one of its sheets can be read in this way", "name one").into())
            }
        })
    }
}

/// Records that name their own fields.
pub(crate) trait ElementReader {
    /// `false` at the end.
    fn next(&mut self, element: &mut Element) -> Result<bool, Refusal>;

    /// Only XML has to be told which of its elements are the records.
    fn as_xml(&mut self) -> Option<&mut XmlRecords> {
        None
    }
}

fn not_utf8(line: u32) -> Reject {
    let hint = "name its encoding with --encoding, such as windows-1252 or utf-16le, or with `encoding` in the feed";
    Reject::new("the text is not UTF-8", hint).on_line(line)
}

/// `extension` is in small letters.
pub(crate) fn is_data_extension(extension: &str) -> bool {
    ["gz", "zip"].contains(&extension) || FORMATS.iter().any(|format| format.extensions.contains(&extension))
}

/// A table's header is the row that has most of the `wanted` names.
#[tracing::instrument(level = "debug", skip_all, fields(format))]
pub(crate) fn open(source: &dyn Source, meter: &Meter, layout: &Layout, wanted: &[&str]) -> Result<Opened, Refusal> {
    // The header of a wide table has only the columns that are kept: the others get their names from the feed.
    let wanted: Vec<&str> =
        layout.unpivot.as_ref().map_or(wanted.to_vec(), |how| how.keep.iter().map(String::as_str).collect());
    let opened = match source.open().map_err(unreadable)? {
        Content::File(file) => open_bytes(Bytes::of_file(file, meter)?, layout, &wanted)?,
        Content::Stream(stream) => open_bytes(Bytes::of_stream(stream, meter)?, layout, &wanted)?,
        Content::Batches(stream) => batches::open_stream(stream, meter)?,
    };
    match (opened, &layout.unpivot) {
        (Opened { header, body: Body::Table(wide) }, Some(how)) => unpivot::open(header, wide, how),
        (opened, _) => Ok(opened),
    }
}

fn open_bytes(mut bytes: Bytes, layout: &Layout, wanted: &[&str]) -> Result<Opened, Refusal> {
    if let Some(copybook) = &layout.copybook {
        return cobol::open(bytes.stream, copybook, layout);
    }
    if !layout.columns.is_empty() {
        return Ok(fixed_width::open(bytes::buffered(bytes.decoded(layout)?.stream), &layout.columns));
    }
    for format in FORMATS {
        if format.is_text {
            bytes = bytes.decoded(layout)?;
        }
        if (format.recognises)(bytes.start()) {
            tracing::Span::current().record("format", format.name);
            return (format.open)(bytes, layout, wanted);
        }
    }
    Err(unreadable("its format is not known"))
}

/// So much of a source is looked at to tell who made it.
const START_BYTES: u64 = 16 << 10;

fn text_of(source: &dyn Source, meter: &Meter, layout: &Layout) -> Result<Box<dyn BufRead>, Refusal> {
    Ok(bytes::buffered(Bytes::of(source, meter)?.decoded(layout)?.stream))
}

/// The names of the built-in feeds for a source, if its content shows them.
pub(crate) fn feeds_for(source: &dyn Source, layout: &Layout) -> Vec<&'static str> {
    // One of unknown size may be a pipe, which can be read only once.
    let (text, mut start) =
        (|| (source.size() > 0).then(|| text_of(source, &Meter::default(), layout).ok()).flatten(), Vec::new());
    text().and_then(|text| text.take(START_BYTES).read_to_end(&mut start).ok());
    let start = String::from_utf8_lossy(&start);
    let filed_as = start
        .starts_with("<SEC-")
        .then(|| start.split_once("CONFORMED SUBMISSION TYPE:"))
        .flatten()
        .map_or("", |(_, rest)| rest.trim_start());
    let others = [
        ("13f", filed_as.starts_with("13F-HR")),
        ("nport", filed_as.starts_with("NPORT-P") || start.contains("<submissionType>NPORT-P<")),
        ("vanguard", start.trim_start_matches('"').starts_with("Holdings details")),
    ];
    let statements = statements::formats_of(&start, text).into_iter().map(StatementFormat::name);
    statements.chain(others.into_iter().filter(|&(_, is_it)| is_it).map(|(name, _)| name)).collect()
}

/// For a draft: where in a JSON document the records may be.
pub(crate) fn json_arrays(source: &dyn Source, layout: &Layout) -> Vec<String> {
    text_of(source, &Meter::default(), layout).map(json_document::Document::arrays).unwrap_or_default()
}
