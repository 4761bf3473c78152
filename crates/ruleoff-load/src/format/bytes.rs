//! A source's bytes as a format gets them: unpacked, decoded if they are text, and with their start at hand.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read, Seek};

use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;
use ruleoff_schema::{Charset, Layout};

use super::limits::Gunzip;
use super::not_utf8;
use crate::report::{Refusal, unreadable};
use crate::source::{Content, Meter, Source};

pub(super) struct Bytes {
    start: Vec<u8>,
    /// All of them, with the start.
    pub stream: Box<dyn Read>,
    /// Where they also lie in a file, just as they are.
    file: Option<File>,
    is_decoded: bool,
    pub meter: Meter,
}

impl Bytes {
    fn peeked(mut stream: impl Read + 'static, meter: &Meter) -> Result<Bytes, Refusal> {
        let mut start = Vec::new();
        (&mut stream).take(512).read_to_end(&mut start).map_err(unreadable)?;
        let stream = Box::new(Cursor::new(start.clone()).chain(stream));
        Ok(Bytes { start, stream, file: None, is_decoded: false, meter: meter.clone() })
    }

    fn unpacked(self) -> Result<Bytes, Refusal> {
        let is_gzipped = self.start.starts_with(&[0x1f, 0x8b]);
        if is_gzipped { Bytes::peeked(Gunzip::new(self.stream), &self.meter) } else { Ok(self) }
    }

    /// The meter counts beneath gzip, since a source's size is that of its packed bytes.
    pub fn of_stream(stream: Box<dyn Read>, meter: &Meter) -> Result<Bytes, Refusal> {
        Bytes::peeked(meter.watching(stream), meter)?.unpacked()
    }

    pub fn of_file(file: File, meter: &Meter) -> Result<Bytes, Refusal> {
        let stream = meter.watching(Box::new(file.try_clone().map_err(unreadable)?));
        Bytes { file: Some(file), ..Bytes::peeked(stream, meter)? }.unpacked()
    }

    pub fn of(source: &dyn Source, meter: &Meter) -> Result<Bytes, Refusal> {
        match source.open().map_err(unreadable)? {
            Content::File(file) => Bytes::of_file(file, meter),
            Content::Stream(stream) => Bytes::of_stream(stream, meter),
            Content::Batches(_) => Err(unreadable("it has columns already, and its feed is for a file")),
        }
    }

    /// As UTF-8. A byte order mark counts before the layout's encoding, and that before an XML declaration.
    pub fn decoded(self, layout: &Layout) -> Result<Bytes, Refusal> {
        if self.is_decoded {
            return Ok(self);
        }
        let mut decoder = DecodeReaderBytesBuilder::new();
        match layout.encoding {
            Some(Charset::Ebcdic(page)) => {
                let text = Ebcdic { bytes: self.stream, letters: page.letters(), text: Cursor::default() };
                return Ok(Bytes { is_decoded: true, ..Bytes::peeked(text, &self.meter)? });
            }
            Some(Charset::Web(encoding)) => decoder.encoding(Some(encoding)),
            None => decoder.encoding(declared_encoding(&self.start)),
        };
        let text = decoder.bom_override(true).utf8_passthru(true).strip_bom(true).build(self.stream);
        let mut text = Bytes::peeked(text, &self.meter)?;
        // A program may put a byte order mark before a text that has one.
        if text.start.starts_with("\u{feff}".as_bytes()) {
            text.stream.read_exact(&mut [0; 3]).map_err(unreadable)?;
            text.start.drain(..3);
        }
        // UTF-16 without a byte order mark is valid UTF-8, with a zero in every other byte.
        if text.start.contains(&0) { Err(not_utf8(1).into()) } else { Ok(Bytes { is_decoded: true, ..text }) }
    }

    pub fn start(&self) -> &[u8] {
        if self.is_decoded { self.start.trim_ascii_start() } else { &self.start }
    }

    /// For a format that is read from its end.
    pub fn into_file(mut self) -> Result<File, Refusal> {
        let copied = |mut copy: File| io::copy(&mut self.stream, &mut copy).map(|_| copy);
        let file = self.file.map_or_else(|| tempfile::tempfile().and_then(copied), Ok);
        file.and_then(|mut file| file.rewind().map(|()| file)).map_err(unreadable)
    }
}

struct Ebcdic {
    bytes: Box<dyn Read>,
    letters: [Option<char>; 256],
    text: Cursor<Vec<u8>>,
}

impl Read for Ebcdic {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        if self.text.fill_buf()?.is_empty() {
            let count = self.bytes.read(into)?;
            let text: Option<String> = into[..count].iter().map(|&byte| self.letters[usize::from(byte)]).collect();
            self.text = Cursor::new(
                text.ok_or_else(|| {
                    io::Error::other("it has bytes that are no text in EBCDIC; packed numbers need a copybook")
                })?
                .into(),
            );
        }
        self.text.read(into)
    }
}

pub(super) fn buffered(stream: impl Read + 'static) -> Box<dyn BufRead> {
    Box::new(BufReader::with_capacity(1 << 16, stream))
}

/// What an XML declaration names. One that can be read byte by byte is not in UTF-16, whatever it says.
fn declared_encoding(start: &[u8]) -> Option<&'static Encoding> {
    let declaration = String::from_utf8_lossy(start.trim_ascii_start().strip_prefix(b"<?xml")?).into_owned();
    let label = declaration.split("?>").next()?.split_once("encoding")?.1.split(['"', '\'']).nth(1)?;
    Encoding::for_label(label.as_bytes())
        .filter(|&encoding| encoding.output_encoding() == encoding && encoding != encoding_rs::UTF_8)
}
