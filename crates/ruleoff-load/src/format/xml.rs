//! XML, as a stream. Names are matched without their namespaces. No entity but XML's own five is ever expanded.

use std::cell::Cell;
use std::io::{self, BufRead, Read};

use quick_xml::events::{BytesRef, Event};
use quick_xml::{Reader, XmlVersion};
use ruleoff_schema::Layout;

use super::bytes::buffered;
use super::header::Header;
use super::limits::MOST_RECORD_BYTES;
use super::records::Element;
use super::{Body, ElementReader, Format, Opened, spreadsheet_ml};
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
    open: |bytes, layout, wanted| open(buffered(bytes.stream), layout, wanted),
};

/// Counts the lines that the parser has taken, when it is asked.
struct Lines {
    source: Box<dyn BufRead>,
    /// A copy of the source's own, since the parser asks for it several times for each tag.
    buffer: Vec<u8>,
    taken: usize,
    /// The place in the buffer up to which it has counted, the line there, and how far into that line.
    counted: Cell<(usize, u32, u32)>,
    /// Of the buffers that have gone by since the last element began or ended.
    bytes: usize,
}

impl Lines {
    /// The line, and how far into it.
    fn spot(&self) -> (u32, u32) {
        let (from, line, byte) = self.counted.get();
        let new = &self.buffer[from..self.taken];
        let (line, byte) = match memchr::memrchr(b'\n', new) {
            Some(last) => (line + memchr::memchr_iter(b'\n', new).count() as u32, (new.len() - last - 1) as u32),
            None => (line, byte.wrapping_add(new.len() as u32)),
        };
        self.counted.set((self.taken, line, byte));
        (line, byte)
    }

    #[cold]
    fn refill(&mut self) -> io::Result<()> {
        if self.bytes > MOST_RECORD_BYTES {
            return Err(io::Error::other("a tag or a text is longer than 16 MB"));
        }
        let (line, byte) = self.spot();
        self.counted.set((0, line, byte));
        self.taken = 0;
        self.buffer.clear();
        self.buffer.extend_from_slice(self.source.fill_buf()?);
        self.source.consume(self.buffer.len());
        self.bytes += self.buffer.len();
        Ok(())
    }
}

impl Read for Lines {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(into)?;
        self.consume(count);
        Ok(count)
    }
}

impl BufRead for Lines {
    #[inline]
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.taken == self.buffer.len() {
            self.refill()?;
        }
        Ok(&self.buffer[self.taken..])
    }

    #[inline]
    fn consume(&mut self, count: usize) {
        self.taken += count;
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
    is_spreadsheet: bool,
}

impl Xml {
    pub fn new(source: Box<dyn BufRead>) -> Xml {
        let mut reader = Reader::from_reader(Lines {
            source,
            buffer: Vec::new(),
            taken: 0,
            counted: Cell::new((0, 1, 0)),
            bytes: 0,
        });
        reader.config_mut().expand_empty_elements = true;
        let (buffer, path, starts, attributes, text) = Default::default();
        Xml { reader, buffer, path, starts, attributes, text, last: Step::End, record_line: 0, is_spreadsheet: false }
    }

    /// Web sites write these with a bare `&` in links and names, and Excel opens them all the same.
    pub fn read_as_spreadsheet(&mut self) {
        (self.is_spreadsheet, self.reader.config_mut().allow_dangling_amp) = (true, true);
    }

    pub fn line(&self) -> u32 {
        self.reader.get_ref().spot().0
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
                    if start.attributes_raw().is_empty() {
                        return Ok(Step::Opened);
                    }
                    for (count, attribute) in start.attributes().enumerate() {
                        if count == MOST_ATTRIBUTES {
                            return Err(("an element has more than 1,000 attributes".into(), "check the file"));
                        }
                        let attribute = attribute.map_err(|error| malformed(&error))?;
                        let value = match attribute.normalized_value(XmlVersion::Implicit1_0) {
                            Err(_) if self.is_spreadsheet => attribute.value.clone(),
                            value => value.map_err(|error| malformed(&error))?,
                        };
                        // Only a spreadsheet's attributes have a prefix and say anything of the data.
                        match attribute.key.0.split_once(':') {
                            None if attribute.key.0 != "xmlns" => self.attributes.push(attribute.key.0, &value),
                            Some((prefix, name)) if prefix != "xmlns" && self.is_spreadsheet => {
                                self.attributes.push(name, &value)
                            }
                            _ => {}
                        }
                    }
                    return Ok(Step::Opened);
                }
                Event::End(_) => return Ok(Step::Closed { is_leaf: self.last == Step::Opened }),
                Event::Text(text) if text.as_bytes().contains(&b'\r') => self.text.push_str(&text.xml10_content()),
                Event::Text(text) => self.text.push_str(&text),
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

    /// Of the element that was last opened.
    pub fn attributes(&self) -> &Element {
        &self.attributes
    }

    /// Since the last step.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Goes on to the next element that has such a name. `false` at the end of the file.
    pub fn find(&mut self, is_it: impl Fn(&str) -> bool) -> Result<bool, Refusal> {
        loop {
            match self.next()? {
                Step::Opened if is_it(self.name()) => return Ok(true),
                Step::End => return Ok(false),
                _ => {}
            }
        }
    }

    /// Goes on to the next element within the one at `depth`. `false` at the end of that.
    pub fn next_within(&mut self, depth: usize) -> Result<bool, Refusal> {
        while self.next()? != Step::Opened {
            if self.depth() <= depth {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// As [`Xml::next_within`], past whatever is further down.
    pub fn next_child(&mut self, depth: usize) -> Result<bool, Refusal> {
        while self.next_within(depth)? {
            if self.depth() == depth + 1 {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Adds to `into` what the last step brought: attributes or a leaf's text, named by their paths below `depth`.
    pub fn note(&self, depth: usize, into: &mut Element) {
        let path = self.starts.get(depth).map_or("", |&start| &self.path[start..]);
        match self.last {
            Step::Opened if path.is_empty() => {
                self.attributes.fields().for_each(|(name, value)| into.push(name, value))
            }
            Step::Opened => {
                self.attributes.fields().for_each(|(name, value)| into.push_named([path, "/", name], value))
            }
            Step::Closed { is_leaf: true } if path.is_empty() => into.push(self.name(), &self.text),
            Step::Closed { is_leaf: true } => into.push(path, &self.text),
            _ => {}
        }
    }

    /// Reads the element that was just opened, to its end.
    pub fn element(&mut self, into: &mut Element) -> Result<(), Refusal> {
        self.element_without_much_of("", usize::MAX, into)
    }

    /// As [`Xml::element`], where the children of one name are left out once it has so many bytes.
    pub fn element_without_much_of(&mut self, child: &str, bytes: usize, into: &mut Element) -> Result<(), Refusal> {
        let depth = self.depth();
        into.begin(self.line());
        if std::mem::replace(&mut self.record_line, into.line) == into.line {
            into.byte = self.reader.get_ref().spot().1;
        }
        loop {
            if into.bytes() < bytes
                || self.starts.get(depth).is_none_or(|&start| !self.path[start..].starts_with(child))
            {
                self.note(depth, into);
            }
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

    /// For a draft: the names of the elements that may be records, each with how often it stands and how many values it has.
    pub fn candidates(&mut self) -> Result<Vec<(String, usize, usize)>, Refusal> {
        let (mut counts, mut values) = (Vec::<(String, usize, usize)>::new(), vec![0; self.xml.depth()]);
        for _ in 0..2_000_000 {
            match self.xml.next()? {
                Step::End => break,
                Step::Opened => values.push(self.xml.attributes.fields().count()),
                Step::Closed { is_leaf } => {
                    let own = values.pop().unwrap_or(0) + usize::from(is_leaf && !self.xml.text.trim().is_empty());
                    values.last_mut().into_iter().for_each(|outer| *outer += own);
                    let place = counts.iter().position(|(name, ..)| name == self.xml.name()).unwrap_or(counts.len());
                    counts.extend(
                        (place == counts.len() && own > 1 && place < 1000).then(|| (self.xml.name().into(), 0, 0)),
                    );
                    counts
                        .get_mut(place)
                        .into_iter()
                        .for_each(|count| (count.1, count.2) = (count.1 + 1, count.2.max(own)));
                }
            }
        }
        Ok(counts)
    }
}

pub(super) fn open(source: Box<dyn BufRead>, layout: &Layout, wanted: &[&str]) -> Result<Opened, Refusal> {
    let web_page =
        || Reject::new("it is a web page, not data", "the download may have been redirected; fetch it again").into();
    let (mut xml, mut header) = (Xml::new(source), Header { is_open: true, presumes_point: true, ..Header::default() });
    xml.next()?;
    if ["html", "head", "body", "table", "script", "meta"].iter().any(|name| name.eq_ignore_ascii_case(xml.name())) {
        return Err(web_page());
    }
    if xml.name() == "Workbook" && layout.records.is_none() {
        return spreadsheet_ml::open(xml, layout, wanted);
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
