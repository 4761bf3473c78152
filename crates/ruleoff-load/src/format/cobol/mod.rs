//! A mainframe's records, as a COBOL copybook describes them. A record's number stands for its line.
//!
//! Records have the copybook's length, or each starts with four bytes that give its own. Every field is a column, also those
//! that redefine others. One whose bytes do not suit it spoils its row only if the feed reads it there, so a feed's `where` or
//! `case` chooses among a record's layouts.

mod copybook;
mod picture;

use std::borrow::Cow;
use std::io::{BufRead, Read};
use std::path::Path;

use ruleoff_schema::{Charset, CodePage, Floats, Layout, ProjectError};

use super::header::Header;
use super::limits::MOST_FIELD_BYTES;
use super::records::Records;
use super::{Block, Body, Opened, TableReader, Take};
use crate::report::{Refusal, Reject, unreadable};
use crate::spelling::cells::{TRUE_NUMBER, unreadable_cell};
use copybook::{Copybook, Field};
use picture::{Kind, Letters};

const BLOCK_ROWS: usize = 1024;
/// How records are framed is told from so much of a file's start.
const START_BYTES: u64 = 256 << 10;

fn copybook(path: &Path, layout: &Layout) -> Result<Copybook, ProjectError> {
    let mut bytes = Vec::new();
    let read =
        std::fs::File::open(path).and_then(|file| file.take(MOST_FIELD_BYTES as u64 + 1).read_to_end(&mut bytes));
    let fault = |place: String, why: &dyn std::fmt::Display| {
        ProjectError::new(format!("the copybook {}{place}: {why}", path.display()))
    };
    if read.map_err(|error| fault(String::new(), &error))? > MOST_FIELD_BYTES {
        return Err(fault(String::new(), &"it is larger than 1 MB"));
    }
    Copybook::read(&encoding_rs::UTF_8.decode(&bytes).0, layout.records.as_deref())
        .map_err(|(line, why)| fault(format!(", line {line}"), &why))
}

/// So that a wrong copybook stops a load, and does not reject each of its files.
pub(crate) fn check(layout: &Layout) -> Result<(), ProjectError> {
    layout.copybook.as_ref().map_or(Ok(()), |path| copybook(path, layout).map(drop))
}

#[derive(Clone, Copy, PartialEq)]
enum Framing {
    Fixed,
    /// Each starts with its length. So does each block of them, if there are blocks.
    Variable {
        has_blocks: bool,
    },
    /// Text from another system, with a record on each line.
    Lines,
}

struct Mainframe {
    bytes: Box<dyn BufRead>,
    copybook: Copybook,
    letters: Letters,
    framing: Framing,
    knows_floats: bool,
    /// What is left of the block in hand.
    block: usize,
}

/// The length that four bytes give, which counts them too.
fn described_length(bytes: &[u8]) -> Option<usize> {
    let [high, low, 0, 0, ..] = *bytes else { return None };
    Some(usize::from(u16::from_be_bytes([high, low]))).filter(|&len| len > 4)
}

/// Whether bytes are nothing but records with their lengths, of which the last may be cut off. Fixed records hardly ever are.
fn is_variable(mut bytes: &[u8], may_be_cut: bool) -> bool {
    let mut count = 0;
    while let Some(rest) = described_length(bytes).and_then(|len| bytes.get(len..)) {
        (bytes, count) = (rest, count + 1);
    }
    count > 0 && (bytes.is_empty() || may_be_cut && (bytes.len() < 4 || described_length(bytes).is_some()) || count > 2)
}

pub(super) fn open(mut stream: Box<dyn Read>, path: &Path, layout: &Layout) -> Result<Opened, Refusal> {
    let (copybook, mut start) = (copybook(path, layout).map_err(|error| unreadable(error.message))?, Vec::new());
    (&mut stream).take(START_BYTES).read_to_end(&mut start).map_err(unreadable)?;
    let (of_byte, is_ebcdic) = match layout.encoding.unwrap_or(Charset::Ebcdic(CodePage::usual())) {
        Charset::Ebcdic(page) => (page.letters(), true),
        Charset::Web(encoding) => (
            std::array::from_fn(|byte| {
                encoding.decode_without_bom_handling_and_without_replacement(&[byte as u8])?.chars().next()
            }),
            false,
        ),
    };
    let is_text = !is_ebcdic && start.iter().all(|byte| !byte.is_ascii_control() || b"\r\n\t\x1a".contains(byte));
    let framing = match described_length(&start).filter(|_| is_variable(&start, true)) {
        Some(first) => Framing::Variable { has_blocks: is_variable(&start[4..first], false) },
        None if is_text && start.contains(&b'\n') => Framing::Lines,
        None => Framing::Fixed,
    };
    let names = copybook.fields.iter().map(|field| field.name.clone()).collect();
    let letters = Letters { of_byte, is_ebcdic, floats: layout.floats.unwrap_or(Floats::Ibm) };
    let bytes = super::bytes::buffered(std::io::Cursor::new(start).chain(stream));
    let body = Body::Table(Box::new(Mainframe {
        bytes,
        copybook,
        letters,
        framing,
        knows_floats: layout.floats.is_some(),
        block: 0,
    }));
    Ok(Opened { header: Header { names, presumes_point: true, is_all_data: true, ..Header::default() }, body })
}

impl Mainframe {
    fn take(&mut self, count: usize, into: &mut Vec<u8>) -> Result<bool, Refusal> {
        into.clear();
        if let Some(bytes) = self.bytes.fill_buf().map_err(unreadable)?.get(..count) {
            into.extend_from_slice(bytes);
            self.bytes.consume(count);
            return Ok(true);
        }
        Ok((&mut self.bytes).take(count as u64).read_to_end(into).map_err(unreadable)? > 0)
    }

    /// Gives the length that the record should have by its framing, or `None` at the end.
    fn next(&mut self, number: u32, record: &mut Vec<u8>) -> Result<Option<usize>, Refusal> {
        let lost = || {
            Refusal::from(
                Reject::new(
                    "its first four bytes give no length, so no record can be told from here on",
                    "ask for the file again",
                )
                .on_line(number),
            )
        };
        match self.framing {
            Framing::Fixed => Ok(self.take(self.copybook.len, record)?.then_some(self.copybook.len)),
            Framing::Lines => loop {
                record.clear();
                if (&mut self.bytes).take(2 * MOST_FIELD_BYTES as u64).read_until(b'\n', record).map_err(unreadable)?
                    == 0
                {
                    return Ok(None);
                }
                let is_whole = record.ends_with(b"\n");
                while record.pop_if(|last| b"\r\n\x1a".contains(last)).is_some() {}
                if !record.is_empty() {
                    // A line may leave off the spaces at its end, but those of a number would be taken for nothing.
                    let is_cut = |field: &Field| {
                        !matches!(field.kind, Kind::Text)
                            && (field.start + 1..field.start + field.len).contains(&record.len())
                    };
                    if is_whole && record.len() < self.copybook.len && !self.copybook.fields.iter().any(is_cut) {
                        record.resize(self.copybook.len, b' ');
                    }
                    return Ok(Some(record.len()));
                }
            },
            Framing::Variable { has_blocks } => {
                if has_blocks && self.block == 0 {
                    if !self.take(4, record)? {
                        return Ok(None);
                    }
                    self.block = described_length(record).ok_or_else(lost)? - 4;
                }
                if !self.take(4, record)? && self.block == 0 {
                    return Ok(None);
                }
                let len = described_length(record).ok_or_else(lost)?;
                self.block = self.block.saturating_sub(len);
                self.take(len - 4, record).map(|_| Some(len - 4))
            }
        }
    }

    /// For each table, how many of its places are in use, and how many bytes of the others the record leaves out.
    fn in_use(&self, record: &[u8], uses: &mut Vec<(usize, usize)>) -> Result<(), String> {
        let (Copybook { fields, tables, len, .. }, mut cell) = (&self.copybook, String::new());
        uses.clear();
        for (nth, table) in tables.iter().enumerate() {
            let shift =
                |after: &[usize], uses: &[(usize, usize)]| after.iter().map(|&table| uses[table].1).sum::<usize>();
            let count = table.counter.map_or(Some(table.most), |counter| {
                let field = &fields[counter];
                cell.clear();
                field.kind.spell(
                    record.get(field.start - shift(&field.after, uses)..)?.get(..field.len)?,
                    &self.letters,
                    &mut cell,
                );
                cell.strip_prefix(TRUE_NUMBER)?.parse().ok().filter(|&count| count <= table.most)
            });
            let count = match count {
                // The table may be of another of the record's layouts. Its fields are then never read.
                None if self.copybook.has_choices => table.most,
                None => {
                    return Err(format!(
                        "has a {} that is no count of up to {}",
                        fields[table.counter.unwrap_or(0)].name,
                        table.most
                    ));
                }
                Some(count) => count,
            };
            let (unused, left_out) =
                ((table.most - count) * table.item_len, uses.iter().map(|used| used.1).sum::<usize>());
            // A record of full length has the unused places where they would be, or else at its end.
            let is_blank = |start: usize| {
                record
                    .get(start..start + unused)
                    .is_some_and(|bytes| bytes.iter().all(|byte| [0, 0x20, 0x40, 0xFF].contains(byte)))
            };
            let is_last = !fields.iter().any(|field| field.after.contains(&nth));
            let first_unused = (table.start + count * table.item_len).saturating_sub(left_out);
            let keeps_them = record.len() + left_out >= *len
                && (is_last || is_blank(first_unused) || !is_blank(record.len().saturating_sub(unused)));
            uses.push((count, if keeps_them { 0 } else { unused }));
        }
        Ok(())
    }
}

impl TableReader for Mainframe {
    fn read(mut self: Box<Self>, places: &[usize], take: Take) -> Result<bool, Refusal> {
        let is_read: Vec<bool> = (0..self.copybook.fields.len()).map(|place| places.contains(&place)).collect();
        let mut floats = self
            .copybook
            .fields
            .iter()
            .zip(&is_read)
            .filter(|&(field, &is_read)| is_read && matches!(field.kind, Kind::Float));
        if let Some((field, _)) = floats.next().filter(|_| !self.knows_floats) {
            let hint = "say how it is written, with `floats = \"ibm\"` or `floats = \"ieee\"` in a feed";
            return Err(Reject::new(
                format!("{} is a floating-point number, of which mainframes have two kinds", field.name),
                hint,
            )
            .into());
        }
        let (mut record, mut uses, mut records, mut number) = (Vec::new(), Vec::new(), Records::default(), 1);
        while let Some(framed) = self.next(number, &mut record)? {
            let copybook = &self.copybook;
            let fault = self.in_use(&record, &mut uses).err().or_else(|| {
                let due = if self.framing == Framing::Fixed || record.len() < framed {
                    framed
                } else {
                    copybook.len - uses.iter().map(|used| used.1).sum::<usize>().min(copybook.len)
                };
                let is_right = record.len() == due
                    || record.len() == framed && (framed == copybook.len || copybook.has_choices && framed < due);
                (!is_right).then(|| format!("has {} bytes, and should have {due}", record.len()))
            });
            let rows_from = copybook.rows_from.filter(|_| fault.is_none());
            for nth in 0..rows_from.map_or(1, |table| uses[table].0) {
                records.push_with(
                    number,
                    copybook.fields.iter().zip(&is_read),
                    |(field, &is_read), cell| match &fault {
                        _ if !is_read => {}
                        Some(fault) => cell.push_str(&unreadable_cell(&format!("record {number}"), fault)),
                        None if field.within.is_some_and(|(table, place)| place >= uses[table].0) => {}
                        None => {
                            let further = rows_from
                                .filter(|_| field.repeats)
                                .map_or(0, |table| nth * copybook.tables[table].item_len);
                            let start = (field.start + further)
                                .saturating_sub(field.after.iter().map(|&table| uses[table].1).sum());
                            match record.get(start..start + field.len) {
                                Some(bytes) => field.kind.spell(bytes, &self.letters, cell),
                                None => cell.push_str(&unreadable_cell(
                                    &format!("record {number}"),
                                    &format!("has {} bytes, and ends before this field", record.len()),
                                )),
                            }
                        }
                    },
                );
                if records.records.len() == BLOCK_ROWS || records.text.len() > MOST_FIELD_BYTES {
                    take(Block::Text(Cow::Borrowed(&records)))?;
                    records.clear();
                }
            }
            number += 1;
        }
        take(Block::Text(Cow::Owned(records))).map(|()| true)
    }
}
