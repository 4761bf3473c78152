//! Text whose columns each have their place in the line, which a feed's `columns` gives.
//!
//! A line may stop short where the rest is blank. But one that stops within a column which other lines fill to its end, as
//! they do a number's, has lost something.

use std::borrow::Cow;
use std::io::{BufRead, Read};

use ruleoff_schema::FixedColumn;

use super::header::Header;
use super::limits::{self, MOST_RECORD_BYTES};
use super::records::Records;
use super::{Block, Body, Opened, TableReader, Take, not_utf8};
use crate::report::{Refusal, unreadable};
use crate::spelling::cells::unreadable_cell;
use crate::spelling::is_number;

const BLOCK_BYTES: u64 = 128 << 10;

struct FixedWidth {
    text: Box<dyn BufRead>,
    columns: Vec<FixedColumn>,
}

pub(super) fn open(text: Box<dyn BufRead>, columns: &[FixedColumn]) -> Opened {
    let header = Header {
        names: columns.iter().map(|column| column.name.clone()).collect(),
        presumes_point: true,
        is_all_data: true,
        ..Header::default()
    };
    Opened { header, body: Body::Table(Box::new(FixedWidth { text, columns: columns.to_vec() })) }
}

impl TableReader for FixedWidth {
    fn read(mut self: Box<Self>, _: &[usize], take: Take) -> Result<bool, Refusal> {
        let (mut bytes, mut number, mut records, mut usual) = (Vec::new(), 0, Records::default(), None);
        loop {
            bytes.clear();
            (&mut self.text).take(BLOCK_BYTES).read_to_end(&mut bytes).map_err(unreadable)?;
            if (&mut self.text).take(MOST_RECORD_BYTES as u64).read_until(b'\n', &mut bytes).map_err(unreadable)?
                == MOST_RECORD_BYTES
            {
                return Err(limits::past("a line is longer than 16 MB").into());
            }
            let text = str::from_utf8(&bytes).map_err(|error| {
                not_utf8(number + 1 + memchr::memchr_iter(b'\n', &bytes[..error.valid_up_to()]).count() as u32)
            })?;
            let (text, ends_cleanly) =
                (text.trim_end_matches('\u{1a}'), text.trim_end_matches('\u{1a}').ends_with(['\n', '\r']));
            if text.is_empty() {
                return Ok(true);
            }
            let lines: Vec<&str> =
                if text.contains('\n') { text.lines().collect() } else { text.split_terminator('\r').collect() };
            let usual = *usual.get_or_insert_with(|| usual_length(&lines));
            records.clear();
            for (nth, line) in lines.iter().enumerate().filter(|(_, line)| !line.trim().is_empty()) {
                // Where each character starts, unless each is one byte.
                let starts: Option<Vec<usize>> =
                    (!line.is_ascii()).then(|| line.char_indices().map(|(at, _)| at).collect());
                let length = starts.as_ref().map_or(line.len(), Vec::len);
                let at = |place: usize| {
                    starts
                        .as_ref()
                        .map_or(Some(place), |starts| starts.get(place).copied())
                        .map_or(line.len(), |at| at.min(line.len()))
                };
                let may_be_cut = !ends_cleanly && nth + 1 == lines.len();
                records.push(
                    number + nth as u32 + 1,
                    self.columns.iter().map(|FixedColumn { span, .. }| {
                        let cell = &line[at(span.start)..at(span.end)];
                        let is_set_right = || {
                            cell.starts_with([' ', '0'])
                                && (is_number(cell) || cell.trim().is_empty() && usual >= span.end)
                        };
                        let is_cut = length < span.end
                            && (usual >= span.end && (length > span.start || may_be_cut) || is_set_right());
                        if is_cut {
                            Cow::Owned(unreadable_cell(
                                cell.trim(),
                                &format!(
                                    "is cut short: its line has {length} characters, and the column ends at {}",
                                    span.end
                                ),
                            ))
                        } else {
                            Cow::Borrowed(cell.trim())
                        }
                    }),
                );
            }
            number += lines.len() as u32;
            take(Block::Text(Cow::Borrowed(&records)))?;
        }
    }
}

/// That most lines have, or else 0.
fn usual_length(lines: &[&str]) -> usize {
    let mut lengths: Vec<usize> =
        lines.iter().filter(|line| !line.trim().is_empty()).map(|line| line.chars().count()).collect();
    lengths.sort_unstable();
    lengths.chunk_by(|a, b| a == b).rfind(|alike| 2 * alike.len() >= lengths.len()).map_or(0, |alike| alike[0])
}
