//! JSON Lines: an object on each line. Numbers keep all their digits. `null` is empty, and a missing key is unstated.

use std::fmt;
use std::io::{BufRead, Read};

use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::bytes::{Bytes, buffered};
use super::header::Header;
use super::limits::MOST_RECORD_BYTES;
use super::records::Element;
use super::{Body, ElementReader, Format, Opened, not_utf8};
use crate::report::{Refusal, Reject, unreadable};
use crate::spelling::cells::TRUE_NUMBER;

const MOST_DEPTH: usize = 32;

pub(super) const FORMAT: Format = Format {
    name: "JSON Lines",
    extensions: &["jsonl", "ndjson"],
    is_text: true,
    // An array of objects is recognised too, so that its refusal can say what to do.
    recognises: |start| start.strip_prefix(b"[").unwrap_or(start).trim_ascii_start().starts_with(b"{"),
    open: |bytes, _, _| open(bytes),
};

fn open(bytes: Bytes) -> Result<Opened, Refusal> {
    if bytes.start().starts_with(b"[") {
        return Err(Reject::new("it is a JSON array", "write it as JSON Lines, with one object on each line").into());
    }
    let lines = JsonLines { source: buffered(bytes.stream), line: 0, bytes: Vec::new() };
    let header = Header { is_open: true, presumes_point: true, ..Header::default() };
    Ok(Opened { header, body: Body::Elements(Box::new(lines)) })
}

struct JsonLines {
    source: Box<dyn BufRead>,
    line: u32,
    bytes: Vec<u8>,
}

/// An object's members as they are written, even two of one name.
struct Members<'a>(Vec<(String, &'a RawValue)>);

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
                    let hint = "each line must hold one whole object of under 16 MB; the file may have been cut off";
                    let why = error.to_string().replace(" at line 1", " at");
                    Reject::new(format!("it is not a JSON object: {why}"), hint).on_line(self.line)
                })?;
                return element.check_size().map(|()| true);
            }
        }
    }
}

fn flatten(object: &str, prefix: &str, element: &mut Element) -> serde_json::Result<()> {
    for (name, value) in serde_json::from_str::<Members>(object)?.0 {
        // Each field's name has its whole path, so a line can flatten to far more than it is.
        if element.check_length().is_err() {
            break;
        }
        let (path, text) = (format!("{prefix}{name}"), value.get());
        match text.as_bytes()[0] {
            b'{' if path.matches('/').count() < MOST_DEPTH => flatten(text, &format!("{path}/"), element)?,
            b'"' => element.push(&path, &serde_json::from_str::<String>(text)?),
            b'n' => element.push(&path, ""),
            b'-' | b'0'..=b'9' => element.push(&path, &format!("{TRUE_NUMBER}{text}")),
            _ => element.push(&path, text),
        }
    }
    Ok(())
}
