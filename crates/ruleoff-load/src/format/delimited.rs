//! Delimited text. It is split by our own code, which unlike the `csv` crate tells a quote that is never closed, and
//! hands on a block's fields without copying them.

use std::borrow::Cow;
use std::io::Read;

use ruleoff_column::{marks, vectorized};
use ruleoff_schema::Layout;

use super::header::Header;
use super::limits::MOST_RECORD_BYTES;
use super::records::{Record, Records};
use super::{Block, Body, Format, Opened, TableReader, Take, cut, header, not_utf8};
use crate::report::{Refusal, Reject, unreadable};

/// Small enough that a block and its field offsets stay in a core's cache.
const BLOCK_BYTES: usize = 128 << 10;
const DELIMITERS: [u8; 4] = [b',', b';', b'\t', b'|'];

pub(super) const FORMAT: Format = Format {
    name: "delimited text",
    extensions: &["csv", "tsv", "psv", "txt", "dat", "tab"],
    is_text: true,
    recognises: |_| true,
    open: |bytes, layout, wanted| Delimited::open(bytes.stream, layout, wanted),
};

struct Delimited {
    source: Box<dyn Read>,
    /// Read, and not yet split. It starts at the start of a record, on `line`.
    pending: Vec<u8>,
    line: u32,
    at_end: bool,
    delimiter: u8,
    header_line: u32,
    header_width: usize,
}

impl Delimited {
    /// `source` gives UTF-8.
    fn open(source: Box<dyn Read>, layout: &Layout, wanted: &[&str]) -> Result<Opened, Refusal> {
        let mut text = Delimited {
            source,
            pending: Vec::new(),
            line: 1,
            at_end: false,
            delimiter: b',',
            header_line: 0,
            header_width: 0,
        };
        text.fill(4 * BLOCK_BYTES)?;
        while !text.at_end
            && text.pending.len() <= MOST_RECORD_BYTES
            && memchr::memchr2(b'\n', b'\r', &text.pending).is_none()
        {
            text.fill(text.pending.len())?;
        }
        let mut candidates = Vec::new();
        for delimiter in layout.delimiter.map_or(DELIMITERS.to_vec(), |delimiter| vec![delimiter]) {
            let lines = memchr::memchr2_iter(b'\n', b'\r', &text.pending).nth(2 * header::MOST_TITLE_ROWS);
            let start = &text.pending[..lines.map_or(text.pending.len(), |end| end + 1)];
            candidates.push((delimiter, split(start, delimiter, 1, text.at_end && lines.is_none())?.records));
        }
        let (delimiter, header) =
            header::find(candidates.iter().map(|(delimiter, records)| (*delimiter, records)), wanted)?;
        let header = header.of_layout(layout)?;
        (text.delimiter, text.header_line, text.header_width) = (delimiter, header.line, header.names.len());
        Ok(Opened { header: Header { presumes_point: delimiter == b',', ..header }, body: Body::Table(Box::new(text)) })
    }

    fn fill(&mut self, bytes: usize) -> Result<(), Refusal> {
        self.pending.reserve(bytes);
        self.at_end = self.at_end
            || (&mut self.source).take(bytes as u64).read_to_end(&mut self.pending).map_err(unreadable)? < bytes;
        // Old programs end a file with Ctrl-Z.
        self.pending.pop_if(|&mut last| self.at_end && last == 0x1a);
        Ok(())
    }
}

impl TableReader for Delimited {
    fn read(mut self: Box<Self>, _: &[usize], take: Take) -> Result<bool, Refusal> {
        let mut earlier = Records::default();
        loop {
            let Split { mut records, bytes, next_line } = split(&self.pending, self.delimiter, self.line, self.at_end)?;
            records.records.retain(|record| record.line > self.header_line);
            take(Block::Text(Cow::Borrowed(&records)))?;
            let ends_cleanly = matches!(self.pending[..bytes].last(), Some(b'\n' | b'\r' | b'"') | None);
            self.pending.drain(..bytes);
            self.line = next_line;
            if !self.pending.is_empty() && (self.at_end || self.pending.len() > MOST_RECORD_BYTES) {
                let message = if self.at_end {
                    "a quote is never closed"
                } else {
                    "a quote is never closed, or a line is longer than 16 MB"
                };
                return Err(Reject::new(message, "the file may have been cut off; fetch it again")
                    .on_line(self.line)
                    .into());
            }
            if self.at_end {
                if !ends_cleanly {
                    cut::check([&earlier, &records], self.header_width)?;
                }
                return Ok(ends_cleanly);
            }
            earlier = records;
            self.fill(BLOCK_BYTES.max(self.pending.len()))?;
        }
    }
}

/// The whole records at the start of some bytes.
struct Split {
    records: Records,
    bytes: usize,
    next_line: u32,
}

/// The places of the bits that are set, lowest first.
struct BitIndexes(u64);

impl Iterator for BitIndexes {
    type Item = usize;

    #[inline(always)]
    fn next(&mut self) -> Option<usize> {
        let lowest = (self.0 != 0).then(|| self.0.trailing_zeros() as usize);
        self.0 &= self.0.wrapping_sub(1);
        lowest
    }
}

#[derive(Default)]
struct Splitter {
    fields: Vec<(u32, u32)>,
    records: Vec<Record>,
    /// Fields with doubled quotes in them.
    escaped: Vec<usize>,
    field_start: usize,
    /// Where the field's opening and latest closing quote are.
    opened: Option<usize>,
    closed: Option<usize>,
    has_escape: bool,
}

impl Splitter {
    #[inline]
    fn end_field(&mut self, bytes: &[u8], end: usize) {
        let mut field = (self.field_start, end);
        if let Some(opened) = self.opened.take() {
            // With more text after the closing quote, the quotes were part of the text.
            if let Some(closed) = self.closed.take().filter(|&closed| bytes[closed + 1..end].trim_ascii().is_empty()) {
                field = (opened + 1, closed);
                self.escaped.extend(self.has_escape.then_some(self.fields.len()));
            }
            self.has_escape = false;
        }
        self.fields.push((field.0 as u32, field.1 as u32));
        self.field_start = end + 1;
    }

    /// Ends a field at each bit of `ends`, which count from `base`.
    #[inline(always)]
    fn end_plain_fields(&mut self, base: usize, mut ends: u64) {
        let (count, mut start) = (self.fields.len() + ends.count_ones() as usize, self.field_start as u32);
        self.field_start = ends.checked_ilog2().map_or(self.field_start, |last| base + last as usize + 1);
        // Eight at a time, with some to spare, is quicker than finding out how many there are.
        while ends != 0 {
            let mut eight = [(0, 0); 8];
            for field in &mut eight {
                *field = (start, base as u32 + ends.trailing_zeros());
                (start, ends) = (field.1 + 1, ends & ends.wrapping_sub(1));
            }
            self.fields.extend_from_slice(&eight);
        }
        self.fields.truncate(count);
    }

    fn quote(&mut self, bytes: &[u8], at: usize) {
        match (self.opened, self.closed) {
            (None, _) if bytes[self.field_start..at].trim_ascii().is_empty() => self.opened = Some(at),
            (Some(_), None) => self.closed = Some(at),
            (Some(_), Some(closed)) if closed + 1 == at => (self.closed, self.has_escape) = (None, true),
            _ => {}
        }
    }

    fn in_quotes(&self) -> bool {
        self.opened.is_some() && self.closed.is_none()
    }

    #[inline]
    fn end_record(&mut self, fields: usize, line: u32) {
        let first_field = self.records.last().map_or(0, |last| last.first_field + last.width);
        self.records.push(Record { first_field, width: fields as u32 - first_field, line });
    }
}

fn split(bytes: &[u8], delimiter: u8, first_line: u32, at_end: bool) -> Result<Split, Refusal> {
    // A line feed may yet follow a last carriage return.
    let bytes = bytes.strip_suffix(b"\r").filter(|_| !at_end).unwrap_or(bytes);
    let mut splitter = Splitter {
        fields: Vec::with_capacity(bytes.len() / 4),
        records: Vec::with_capacity(bytes.len() / 32),
        ..Splitter::default()
    };
    let (mut line, mut record_line, mut done) = (first_line, first_line, 0);
    vectorized(
        #[inline(always)]
        || {
            for (base, [delimiters, feeds, returns, quotes]) in
                (0..).step_by(64).zip(marks(bytes, [delimiter, b'\n', b'\r', b'"']))
            {
                // The usual stretch has no quotes, and no carriage return but before a line feed.
                if quotes == 0 && splitter.opened.is_none() && returns & !(feeds >> 1) == 0 {
                    let before = splitter.fields.len();
                    splitter.end_plain_fields(base, delimiters | feeds);
                    for at in BitIndexes(feeds) {
                        let last = before + ((delimiters | feeds) & ((1 << at) - 1)).count_ones() as usize;
                        let (start, end) = &mut splitter.fields[last];
                        *end -= u32::from(end > start && bytes[base + at - 1] == b'\r');
                        splitter.end_record(last + 1, record_line);
                        line += 1;
                        (done, record_line) = (base + at + 1, line);
                    }
                    continue;
                }
                for at in BitIndexes(delimiters | feeds | returns | quotes).map(|at| base + at) {
                    match bytes[at] {
                        byte if byte == delimiter => {
                            if !splitter.in_quotes() {
                                splitter.end_field(bytes, at);
                            }
                        }
                        b'"' => splitter.quote(bytes, at),
                        b'\r' if bytes.get(at + 1) == Some(&b'\n') => {}
                        byte => {
                            line += 1;
                            if !splitter.in_quotes() {
                                let is_pair = byte == b'\n' && at > splitter.field_start && bytes[at - 1] == b'\r';
                                splitter.end_field(bytes, at - usize::from(is_pair));
                                splitter.end_record(splitter.fields.len(), record_line);
                                (splitter.field_start, done, record_line) = (at + 1, at + 1, line);
                            }
                        }
                    }
                }
            }
        },
    );
    if at_end && done < bytes.len() && !splitter.in_quotes() {
        splitter.end_field(bytes, bytes.len());
        splitter.end_record(splitter.fields.len(), record_line);
        done = bytes.len();
    }
    let mut text = String::from_utf8(bytes[..done].to_vec()).map_err(|error| {
        let line = first_line + memchr::memchr_iter(b'\n', &bytes[..error.utf8_error().valid_up_to()]).count() as u32;
        not_utf8(line)
    })?;
    let Splitter { mut fields, records, escaped, .. } = splitter;
    fields.truncate(records.last().map_or(0, |last| last.first_field + last.width) as usize);
    for index in escaped {
        if let Some((start, end)) = fields.get_mut(index) {
            let plain = text[*start as usize..*end as usize].replace("\"\"", "\"");
            *start = text.len() as u32;
            text.push_str(&plain);
            *end = text.len() as u32;
        }
    }
    Ok(Split { records: Records { text, fields, records }, bytes: done, next_line: record_line })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn fields(split: &Split) -> Vec<Vec<String>> {
        let row = |&record: &Record| {
            (0..record.width as usize).map(|column| split.records.field(record, column).to_string()).collect()
        };
        split.records.records.iter().map(row).collect()
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn what_the_csv_crate_writes_reads_back_wherever_a_block_ends(
            rows in prop::collection::vec(prop::collection::vec(prop_oneof![1 => "[a\u{e9} ,;\"\r\n]{0,9}", 9 => "[a\u{e9} ;]{0,9}"], 3), 1..40),
            crlf: bool,
            cut: prop::sample::Index,
        ) {
            let terminator = if crlf { csv::Terminator::CRLF } else { csv::Terminator::Any(b'\n') };
            let mut writer = csv::WriterBuilder::new().terminator(terminator).from_writer(Vec::new());
            rows.iter().for_each(|row| writer.write_record(row).unwrap());
            let bytes = writer.into_inner().unwrap();
            let first = split(&bytes[..cut.index(bytes.len())], b',', 1, false).unwrap();
            let rest = split(&bytes[first.bytes..], b',', first.next_line, true).unwrap();
            prop_assert_eq!([fields(&first), fields(&rest)].concat(), rows);
        }
    }

    #[test]
    fn lines_are_counted_through_quoted_line_breaks() {
        let split = split(b"a,\"x\ny\"\r\n5\" pipe,\"b\"c\rlast", b',', 1, true).unwrap();
        assert_eq!(fields(&split), [vec!["a", "x\ny"], vec!["5\" pipe", "\"b\"c"], vec!["last"]]);
        assert_eq!(split.records.records.iter().map(|record| record.line).collect::<Vec<_>>(), [1, 3, 4]);
    }
}
