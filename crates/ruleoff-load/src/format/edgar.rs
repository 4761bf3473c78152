//! A whole submission to the SEC's EDGAR, which is no XML but has XML documents in it:
//!
//! ```text
//! <SEC-DOCUMENT>
//! FILED AS OF DATE:   20231114      a title: title.filed_as_of_date
//! <DOCUMENT> … <XML>
//! <edgarSubmission>…                read as XML, one document after the other
//! </XML> … </DOCUMENT>
//! ```

use std::io::{self, BufRead, Cursor, Read};

use memchr::memmem::find;

use super::bytes::buffered;
use super::header::snake_case;
use super::limits::MOST_RECORD_BYTES;
use super::{Format, xml};

pub(super) const FORMAT: Format = Format {
    name: "EDGAR submission",
    extensions: &["txt"],
    is_text: true,
    recognises: |start| start.starts_with(b"<SEC-DOCUMENT>") || start.starts_with(b"<SEC-HEADER>"),
    open: |bytes, layout, wanted| xml::open(buffered(Submission::new(buffered(bytes.stream))), layout, wanted),
};

/// Gives a submission as XML, line for line, so that errors name the file's own lines.
struct Submission {
    source: Box<dyn BufRead>,
    part: Part,
    has_xml: bool,
    line: Cursor<Vec<u8>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Part {
    Header,
    Xml,
    Other,
}

impl Submission {
    fn new(source: Box<dyn BufRead>) -> Submission {
        Submission { source, part: Part::Header, has_xml: false, line: Cursor::default() }
    }

    /// `false` at the end.
    fn next_line(&mut self) -> io::Result<bool> {
        let mut line = Vec::new();
        // A document may be one line of any length.
        let count = (&mut self.source).take(MOST_RECORD_BYTES as u64).read_until(b'\n', &mut line)?;
        let (mut rest, mut given) = (&line[..], Vec::new());
        if self.part == Part::Header && find(rest, b"<DOCUMENT>").is_some() {
            self.part = Part::Other;
        }
        // Each turn takes what stands before the next `<XML>` or `</XML>`.
        loop {
            let tag: &[u8] = if self.part == Part::Xml { b"</XML>" } else { b"<XML>" };
            let at = find(rest, tag);
            let text = &rest[..at.unwrap_or(rest.len())];
            match self.part {
                Part::Xml => given.extend(text),
                Part::Header => given.extend(element(text.trim_ascii()).bytes()),
                Part::Other => {}
            }
            let Some(at) = at else { break };
            self.part = if self.part == Part::Xml { Part::Other } else { Part::Xml };
            (rest, self.has_xml) = (&rest[at + tag.len()..], true);
        }
        given.extend((self.part != Part::Xml && line.ends_with(b"\n")).then_some(b'\n'));
        self.line = Cursor::new(given);
        if count == 0 && !self.has_xml {
            return Err(io::Error::other(
                "the submission has no XML document, as a Form 13F from before 2013 has none",
            ));
        }
        Ok(count > 0)
    }
}

/// A line of the header, if it has a label and a value.
fn element(line: &[u8]) -> String {
    let line = String::from_utf8_lossy(line);
    let field =
        line.split_once(':').filter(|(label, value)| label.starts_with(char::is_alphabetic) && !value.is_empty());
    field.map_or_else(String::new, |(label, value)| {
        let name = snake_case(label);
        format!("<{name}>{}</{name}>", quick_xml::escape::escape(value))
    })
}

impl Read for Submission {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        while self.line.fill_buf()?.is_empty() && self.next_line()? {}
        self.line.read(into)
    }
}
