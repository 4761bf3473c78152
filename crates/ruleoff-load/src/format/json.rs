//! JSON: an object on each line, or a document with an array of them. Numbers keep all their digits. `null` is empty, and a
//! missing key is unstated.

use std::borrow::Cow;
use std::fmt;
use std::io::{BufRead, Read};

use ruleoff_schema::Layout;
use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::bytes::{Bytes, buffered};
use super::header::Header;
use super::json_document::Document;
use super::limits::MOST_RECORD_BYTES;
use super::records::Element;
use super::{Body, ElementReader, Format, Opened, not_utf8};
use crate::report::{Refusal, Reject, unreadable};
use crate::spelling::cells::TRUE_NUMBER;

const MOST_DEPTH: usize = 32;

pub(super) const FORMAT: Format = Format {
    name: "JSON",
    extensions: &["jsonl", "ndjson"],
    is_text: true,
    recognises: |start| {
        matches!(start.strip_prefix(b"[").unwrap_or(start).trim_ascii_start(), [b'{', ..])
            || start.trim_ascii() == b"[]"
    },
    open: |bytes, layout, _| open(bytes, layout),
};

fn open(bytes: Bytes, layout: &Layout) -> Result<Opened, Refusal> {
    let mut header = Header { is_open: true, presumes_point: true, ..Header::default() };
    let reader: Box<dyn ElementReader> = match bytes.start().starts_with(b"[") || layout.records.is_some() {
        true => Box::new(Document::open(buffered(bytes.stream), layout.records.as_deref(), &mut header)?),
        false => Box::new(JsonLines { source: buffered(bytes.stream), line: 0, bytes: Vec::new() }),
    };
    Ok(Opened { header, body: Body::Elements(reader) })
}

struct JsonLines {
    source: Box<dyn BufRead>,
    line: u32,
    bytes: Vec<u8>,
}

/// An object's members as they are written, even two of one name.
struct Members<'a>(Vec<(Name<'a>, &'a RawValue)>);

#[derive(serde::Deserialize)]
struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'de> Deserialize<'de> for Members<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Collect;
        impl<'de> Visitor<'de> for Collect {
            type Value = Members<'de>;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Members<'de>, A::Error> {
                std::iter::from_fn(|| map.next_entry().transpose()).collect::<Result<_, _>>().map(Members)
            }
        }
        deserializer.deserialize_map(Collect)
    }
}

impl ElementReader for JsonLines {
    fn next(&mut self, element: &mut Element) -> Result<bool, Refusal> {
        loop {
            self.bytes.clear();
            self.line += 1;
            if (&mut self.source)
                .take(MOST_RECORD_BYTES as u64)
                .read_until(b'\n', &mut self.bytes)
                .map_err(unreadable)?
                == 0
            {
                return Ok(false);
            }
            let text = str::from_utf8(&self.bytes).map_err(|_| not_utf8(self.line))?;
            if !text.trim().is_empty() {
                element.begin(self.line);
                flatten(text, "", element).map_err(|error| {
                    let hint = "each line must hold one whole object of under 16 MB, unless a feed's `records` names an array; the file may have been cut off";
                    let why = error.to_string().replace(" at line 1", " at");
                    Reject::new(format!("it is not a JSON object: {why}"), hint).on_line(self.line)
                })?;
                return element.check_size().map(|()| true);
            }
        }
    }
}

pub(super) fn flatten(object: &str, prefix: &str, element: &mut Element) -> serde_json::Result<()> {
    for (Name(name), value) in serde_json::from_str::<Members>(object)?.0 {
        // Each field's name has its whole path, so a line can flatten to far more than it is.
        if element.check_length().is_err() {
            break;
        }
        let (path, text) = (if prefix.is_empty() { name } else { format!("{prefix}{name}").into() }, value.get());
        match text.as_bytes()[0] {
            b'{' if path.matches('/').count() < MOST_DEPTH => flatten(text, &format!("{path}/"), element)?,
            b'"' if !text.contains('\\') => element.push(&path, &text[1..text.len() - 1]),
            b'"' => element.push(&path, &serde_json::from_str::<String>(text)?),
            b'n' => element.push(&path, ""),
            b'-' | b'0'..=b'9' => element.push_joined(&path, [&*TRUE_NUMBER.encode_utf8(&mut [0; 4]), text]),
            _ => element.push(&path, text),
        }
    }
    Ok(())
}
