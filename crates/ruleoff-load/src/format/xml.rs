//! XML, as a stream. Names are matched without their namespaces. No entity but XML's own five is ever expanded.

use std::io::{self, BufRead, Read};

use quick_xml::events::{BytesRef, Event};
use quick_xml::{Reader, XmlVersion};
use ruleoff_schema::Layout;

use super::bytes::buffered;
use super::header::Header;
use super::limits::MOST_RECORD_BYTES;
use super::records::Element;
use super::{Body, ElementReader, Format, Opened};
use crate::report::{Refusal, Reject};

const MOST_DEPTH: usize = 100;
const MOST_PATH_BYTES: usize = 4 << 10;
const MOST_ATTRIBUTES: usize = 1000;
/// Of the values before the first record, this many are kept as titles.
const MOST_TITLES: usize = 10_000;

pub(super) const FORMAT: Format = Format {
    name: "XML",
    extensions: &["xml"],
    is_text: true,
    recognises: |start| start.starts_with(b"<"),
    open: |bytes, layout, _| open(buffered(bytes.stream), layout),
};

/// Counts the lines that the parser has taken.
struct Lines {
    source: Box<dyn BufRead>,
    line: u32,
    /// How far into that line.
    byte: u32,
    /// Since the last element began or ended.
    bytes: usize,
}

impl Read for Lines {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(into)?;
        self.consume(count);
        Ok(count)
    }
}

impl BufRead for Lines {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.bytes > MOST_RECORD_BYTES {
            return Err(io::Error::other("a tag or a text is longer than 16 MB"));
        }
        self.source.fill_buf()
    }

    fn consume(&mut self, count: usize) {
        if count > 0 {
            let taken = self.source.fill_buf().map_or(&[][..], |bytes| &bytes[..count]);
            let breaks = taken.iter().filter(|&&byte| byte == b'\n').count() as u32;
            self.line += breaks;
            self.byte = match breaks {
                0 => self.byte.wrapping_add(count as u32),
                _ => taken.iter().rev().take_while(|&&byte| byte != b'\n').count() as u32,
            };
        }
        self.bytes += count;
        self.source.consume(count);
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    Opened,
    /// An element has ended. It is a leaf if it had no children.
    Closed {
        is_leaf: bool,
    },
    End,
}

pub(crate) struct Xml {
    reader: Reader<Lines>,
    buffer: Vec<u8>,
    /// Of the element that was last opened or closed, and where each of its names starts.
    path: String,
    starts: Vec<usize>,
    /// The attributes of the element that was last opened, and the text of the one that was last closed.
    attributes: Element,
    text: String,
    last: Step,
    /// On which the last record began.
    record_line: u32,
}

impl Xml {
    fn new(source: Box<dyn BufRead>) -> Xml {
        let mut reader = Reader::from_reader(Lines { source, line: 1, byte: 0, bytes: 0 });
        reader.config_mut().expand_empty_elements = true;
        let (buffer, path, starts, attributes, text) = Default::default();
        Xml { reader, buffer, path, starts, attributes, text, last: Step::End, record_line: 0 }
    }

    pub fn line(&self) -> u32 {
        self.reader.get_ref().line
    }

    pub fn depth(&self) -> usize {
        self.starts.len()
    }

    pub fn name(&self) -> &str {
        &self.path[self.starts.last().copied().unwrap_or(0)..]
    }

    pub fn next(&mut self) -> Result<Step, Refusal> {
        if let Step::Closed { .. } = self.last {
            self.path.truncate(self.starts.pop().unwrap_or(0).saturating_sub(1));
        }
        self.text.clear();
        self.reader.get_mut().bytes = 0;
        self.last = self.step().map_err(|(message, hint)| Reject::new(message, hint).on_line(self.line()))?;
        Ok(self.last)
    }

    fn step(&mut self) -> Result<Step, (String, &'static str)> {
        let malformed = |error: &dyn std::fmt::Display| {
            (format!("it is not well-formed XML: {error}"), "the file may have been cut off, or need --encoding")
        };
        loop {
            self.buffer.clear();
            match self.reader.read_event_into(&mut self.buffer).map_err(|error| malformed(&error))? {
                Event::Start(_) if self.starts.len() == MOST_DEPTH => {
                    return Err((format!("elements are nested more than {MOST_DEPTH} deep"), "check the file"));
                }
                Event::Start(start) if self.path.len() + start.name().0.len() > MOST_PATH_BYTES => {
                    return Err((
                        "an element's name, with those around it, is longer than 4 KB".into(),
                        "check the file",
                    ));
                }
                Event::Start(start) => {
                    self.path.extend((!self.starts.is_empty()).then_some('/'));
                    self.starts.push(self.path.len());
                    self.path.push_str(start.local_name().into_inner());
                    self.attributes.begin(0);
                    for (count, attribute) in start.attributes().enumerate() {
                        if count == MOST_ATTRIBUTES {
                            return Err(("an element has more than 1,000 attributes".into(), "check the file"));
                        }
                        let attribute = attribute.map_err(|error| malformed(&error))?;
                        let value =
                            attribute.normalized_value(XmlVersion::Implicit1_0).map_err(|error| malformed(&error))?;
                        if attribute.key.prefix().is_none() && attribute.key.0 != "xmlns" {
                            self.attributes.push(attribute.key.0, &value);
                        }
                    }
                    return Ok(Step::Opened);
                }
                Event::End(_) => return Ok(Step::Closed { is_leaf: self.last == Step::Opened }),
                Event::Text(text) => self.text.push_str(&text.xml10_content()),
                Event::CData(text) => self.text.push_str(&text.xml10_content()),
                Event::GeneralRef(reference) => self.text.push(character(&reference)?),
                Event::Eof if self.starts.is_empty() => return Ok(Step::End),
                Event::Eof => {
                    return Err((
                        format!("the file ends inside <{}>", self.name()),
                        "it may have been cut off; fetch it again",
                    ));
                }
                _ => {}
            }
        }
    }

    /// Adds to `into` what the last step brought: attributes or a leaf's text, named by their paths below `depth`.
    pub fn note(&self, depth: usize, into: &mut Element) {
        let path = self.starts.get(depth).map_or("", |&start| &self.path[start..]);
        match self.last {
            Step::Opened if path.is_empty() => {
                self.attributes.fields().for_each(|(name, value)| into.push(name, value))
            }
            Step::Opened => {
                self.attributes.fields().for_each(|(name, value)| into.push(&format!("{path}/{name}"), value))
            }
            Step::Closed { is_leaf: true } if path.is_empty() => into.push(self.name(), &self.text),
            Step::Closed { is_leaf: true } => into.push(path, &self.text),
            _ => {}
        }
    }

    /// Reads the element that was just opened, to its end.
    pub fn element(&mut self, into: &mut Element) -> Result<(), Refusal> {
        let depth = self.depth();
        into.begin(self.line());
        if std::mem::replace(&mut self.record_line, into.line) == into.line {
            into.byte = self.reader.get_ref().byte;
        }
        loop {
            self.note(depth, into);
            if self.last != Step::Opened && self.depth() <= depth {
                return into.check_size();
            }
            into.check_length()?;
            self.next()?;
        }
    }
}

fn character(reference: &BytesRef) -> Result<char, (String, &'static str)> {
    let predefined = || quick_xml::escape::resolve_predefined_entity(reference)?.chars().next();
    let known = reference.resolve_char_ref().ok().flatten().or_else(predefined);
    known.ok_or_else(|| {
        (format!("it uses the entity &{};", &**reference), "entities are never expanded; write the text itself")
    })
}

pub(crate) struct XmlRecords {
    xml: Xml,
    /// Without one, the root's children are the records.
    name: Option<String>,
}

impl ElementReader for XmlRecords {
    fn next(&mut self, element: &mut Element) -> Result<bool, Refusal> {
        while !self.is_at_record() {
            if self.xml.next()? == Step::End {
                return Ok(false);
            }
        }
        self.xml.element(element).map(|()| true)
    }

    fn as_xml(&mut self) -> Option<&mut XmlRecords> {
        Some(self)
    }
}

impl XmlRecords {
    fn is_at_record(&self) -> bool {
        self.xml.last == Step::Opened
            && self.name.as_ref().map_or(self.xml.depth() == 2, |name| name.eq_ignore_ascii_case(self.xml.name()))
    }

    /// The element that looks most like a record: of those with children, the first that stands most often.
    pub fn guess_name(&mut self) -> Result<Option<String>, Refusal> {
        let mut counts: Vec<(String, usize, usize)> = Vec::new();
        for _ in 0..200_000 {
            match (self.xml.next()?, counts.iter().position(|(path, ..)| *path == self.xml.path)) {
                (Step::End, _) => break,
                (Step::Closed { is_leaf: false }, Some(known)) => counts[known].1 += 1,
                (Step::Closed { is_leaf: false }, None) if counts.len() < 1000 => {
                    counts.push((self.xml.path.clone(), 1, self.xml.depth()))
                }
                _ => {}
            }
        }
        let most = counts.iter().map(|&(_, count, _)| count).max().unwrap_or(0);
        let shallowest = counts
            .iter()
            .filter(|&&(_, count, depth)| depth > 1 && count * 3 >= most)
            .min_by_key(|&&(_, _, depth)| depth);
        Ok(shallowest.and_then(|(path, ..)| path.rsplit('/').next()).map(String::from))
    }
}

pub(super) fn open(source: Box<dyn BufRead>, layout: &Layout) -> Result<Opened, Refusal> {
    let web_page =
        || Reject::new("it is a web page, not data", "the download may have been redirected; fetch it again").into();
    let (mut xml, mut header) = (Xml::new(source), Header { is_open: true, presumes_point: true, ..Header::default() });
    xml.next()?;
    if ["html", "head", "body", "table", "script", "meta"].iter().any(|name| name.eq_ignore_ascii_case(xml.name())) {
        return Err(web_page());
    }
    if xml.name() == "EagleML" {
        return Ok(Opened { header, body: Body::EagleMl(xml.into()) });
    }
    let (mut records, mut titles) = (XmlRecords { xml, name: layout.records.clone() }, Element::default());
    while !records.is_at_record() && records.xml.last != Step::End {
        titles.begin(0);
        records.xml.note(0, &mut titles);
        let room = MOST_TITLES.saturating_sub(header.titles.len());
        header.titles.extend(
            titles
                .fields()
                .filter(|(_, value)| value.len() <= MOST_PATH_BYTES)
                .take(room)
                .map(|(path, value)| (records.xml.line(), vec![path.into(), value.into()])),
        );
        records.xml.next()?;
    }
    Ok(Opened { header, body: Body::Elements(Box::new(records)) })
}
