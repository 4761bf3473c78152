//! Finds the objects of one array in a JSON document, without holding the document. The library then reads each.
//!
//! ```text
//! {"as_of": "2024-01-31",                 a title: title.as_of
//!  "data": {"holdings": [{…}, {…}]}}      records = "holdings", or "data.holdings"
//! ```

use std::io::BufRead;

use super::header::{Header, squashed};
use super::limits::{self, MOST_RECORD_BYTES};
use super::records::Element;
use super::{ElementReader, json, not_utf8};
use crate::report::{Refusal, Reject, unreadable};

const MOST_DEPTH: usize = 100;
const MOST_TITLES: usize = 10_000;

pub(super) struct Document {
    source: Box<dyn BufRead>,
    line: u32,
    /// How far into that line, and the line of the last record.
    byte: u32,
    record_line: u32,
    /// The parts of `records`, squashed. Without any, the document is the array.
    wanted: Vec<String>,
    /// The objects and arrays around the place in hand: how each ends, its key, and whether it has the records.
    open: Vec<(u8, String, bool)>,
    /// The next thing is the first of its object or array.
    is_first: bool,
    has_begun: bool,
    token: Vec<u8>,
}

impl Document {
    /// Reads as far as the first record.
    pub fn open(source: Box<dyn BufRead>, records: Option<&str>, header: &mut Header) -> Result<Document, Refusal> {
        let wanted = records.into_iter().flat_map(|path| path.split(['.', '/'])).map(squashed).collect();
        let (open, token) = Default::default();
        let mut document = Document {
            source,
            line: 1,
            byte: 0,
            record_line: 0,
            wanted,
            open,
            is_first: true,
            has_begun: false,
            token,
        };
        let mut arrays = Vec::new();
        if !document.seek(Some((header, &mut arrays)))? {
            let hint = format!(
                "correct `records` in the feed{}",
                if arrays.is_empty() { String::new() } else { format!(": it has {}", ruleoff_schema::listed(arrays)) }
            );
            return Err(Reject::new(format!("it has no array `{}`", records.unwrap_or_default()), hint).into());
        }
        Ok(document)
    }

    fn fault(&self, message: impl std::fmt::Display) -> Refusal {
        Reject::new(format!("it is not whole JSON: {message}"), "the file may have been cut off; fetch it again")
            .on_line(self.line)
            .into()
    }

    /// Takes bytes up to the one for which `ends` holds, or all. They go to `token` if they are to be `kept`.
    fn take_until(&mut self, is_kept: bool, mut ends: impl FnMut(u8) -> bool) -> Result<Option<u8>, Refusal> {
        loop {
            let bytes = self.source.fill_buf().map_err(unreadable)?;
            let end = bytes.iter().position(|&byte| ends(byte));
            let (taken, next) = (&bytes[..end.unwrap_or(bytes.len())], end.map(|end| bytes[end]));
            self.line += memchr::memchr_iter(b'\n', taken).count() as u32;
            self.byte = memchr::memrchr(b'\n', taken)
                .map_or(self.byte.wrapping_add(taken.len() as u32), |last| (taken.len() - last - 1) as u32);
            self.token.extend_from_slice(if is_kept { taken } else { &[] });
            let (count, is_done) = (taken.len(), next.is_some() || bytes.is_empty());
            self.source.consume(count);
            if self.token.len() > MOST_RECORD_BYTES {
                return Err(limits::past("a record is longer than 16 MB").on_line(self.line).into());
            }
            if is_done {
                return Ok(next);
            }
        }
    }

    fn peek(&mut self) -> Result<Option<u8>, Refusal> {
        self.take_until(false, |byte| !byte.is_ascii_whitespace())
    }

    fn expect(&mut self, mark: u8) -> Result<(), Refusal> {
        if self.peek()? != Some(mark) {
            return Err(self.fault(format_args!("a `{}` is missing", char::from(mark))));
        }
        self.source.consume(1);
        self.byte = self.byte.wrapping_add(1);
        Ok(())
    }

    /// One value, however much it has in it.
    fn value(&mut self) -> Result<&str, Refusal> {
        let (mut depth, mut is_quoted, mut is_escaped) = (0u32, false, false);
        self.token.clear();
        self.take_until(true, |byte| {
            match byte {
                _ if is_escaped => is_escaped = false,
                b'"' => is_quoted ^= true,
                b'\\' => is_escaped = is_quoted,
                _ if is_quoted => {}
                b'{' | b'[' => depth += 1,
                b'}' | b']' | b',' | b':' | b'\n' if depth == 0 => return true,
                b'}' | b']' => depth -= 1,
                _ => {}
            }
            false
        })?;
        str::from_utf8(&self.token).map_err(|_| not_utf8(self.line).into())
    }

    /// Goes to the next value of the object or array in hand, or out of that. Gives the value's key.
    fn next_member(&mut self, closer: u8) -> Result<Option<String>, Refusal> {
        let is_first = std::mem::take(&mut self.is_first);
        if self.peek()? == Some(closer) {
            self.open.pop();
            return self.expect(closer).map(|()| None);
        }
        if !is_first {
            self.expect(b',')?;
        }
        let key = if closer == b'}' {
            self.peek()?;
            let key = serde_json::from_str(self.value()?).map_err(|error| self.fault(error))?;
            self.expect(b':').map(|()| key)?
        } else {
            String::new()
        };
        Ok(Some(key))
    }

    /// Goes on until it is in an array of records. `false` at the end. On its first way it notes titles, and other arrays.
    fn seek(&mut self, mut notes: Option<(&mut Header, &mut Vec<String>)>) -> Result<bool, Refusal> {
        loop {
            let key = match self.open.last() {
                Some((_, _, true)) => return Ok(true),
                Some(&(closer, ..)) => match self.next_member(closer)? {
                    Some(key) => key,
                    None => continue,
                },
                None => match self.has_begun && self.peek()?.is_none() {
                    true => return Ok(false),
                    false => String::new(),
                },
            };
            self.has_begun = true;
            let next = self.peek()?;
            let path: Vec<&str> = self
                .open
                .iter()
                .map(|(_, key, _)| key)
                .chain([&key])
                .filter(|key| !key.is_empty())
                .map(String::as_str)
                .collect();
            let is_it = next == Some(b'[')
                && (!key.is_empty() || self.open.is_empty())
                && Vec::from_iter(path.iter().map(|key| squashed(key))).ends_with(&self.wanted);
            let path = path.join("/");
            match next {
                Some(b'[' | b'{') if self.open.len() == MOST_DEPTH || path.len() > 4 << 10 => {
                    return Err(limits::past("it is nested more than 100 deep").on_line(self.line).into());
                }
                Some(opener @ (b'[' | b'{')) => {
                    self.expect(opener)?;
                    if let Some((_, arrays)) = notes
                        .as_mut()
                        .filter(|(_, arrays)| opener == b'[' && arrays.len() < 100 && !arrays.contains(&path))
                    {
                        arrays.push(path);
                    }
                    self.open.push((opener + 2, key, is_it));
                    self.is_first = true;
                }
                _ => {
                    let (line, value) =
                        (self.line, serde_json::from_str::<Box<serde_json::value::RawValue>>(self.value()?));
                    let value = value.map_err(|error| self.fault(error))?;
                    let text = serde_json::from_str::<Option<String>>(value.get())
                        .map_or_else(|_| value.get().into(), Option::unwrap_or_default);
                    if let Some((header, _)) =
                        notes.as_mut().filter(|(header, _)| header.titles.len() < MOST_TITLES && text.len() <= 4 << 10)
                    {
                        header.titles.push((line, vec![path, text]));
                    }
                }
            }
        }
    }

    /// For a draft: the paths of a document's arrays.
    pub fn arrays(source: Box<dyn BufRead>) -> Vec<String> {
        let (open, token, mut arrays) = (Vec::new(), Vec::new(), Vec::new());
        let mut document = Document {
            source,
            line: 1,
            byte: 0,
            record_line: 0,
            wanted: vec!["?".into()],
            open,
            is_first: true,
            has_begun: false,
            token,
        };
        document.seek(Some((&mut Header::default(), &mut arrays))).ok();
        arrays
    }
}

impl ElementReader for Document {
    fn next(&mut self, element: &mut Element) -> Result<bool, Refusal> {
        while self.seek(None)? {
            if self.next_member(b']')?.is_some() {
                self.peek()?;
                element.begin(self.line);
                if std::mem::replace(&mut self.record_line, self.line) == self.line {
                    element.byte = self.byte;
                }
                let read = json::flatten(self.value()?, "", element);
                read.map_err(|error| Reject {
                    line: Some(element.line),
                    ..*self.fault(format_args!("a record is no object, or {error} of it"))
                })?;
                return element.check_size().map(|()| true);
            }
        }
        Ok(false)
    }
}
