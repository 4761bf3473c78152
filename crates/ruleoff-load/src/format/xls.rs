//! What the library does not tell of a workbook in the old xls format: its cells' number formats, and its size before it
//! is read. Records are named as in Microsoft's specification, MS-XLS.

use std::collections::HashMap;
use std::io::{self, Cursor, Read};

const FORMULA: u16 = 0x0006;
const EOF: u16 = 0x000A;
const CONTINUE: u16 = 0x003C;
const BOUND_SHEET: u16 = 0x0085;
const MUL_RK: u16 = 0x00BD;
const RSTRING: u16 = 0x00D6;
const XF: u16 = 0x00E0;
const SST: u16 = 0x00FC;
const LABEL_SST: u16 = 0x00FD;
const NUMBER: u16 = 0x0203;
const LABEL: u16 = 0x0204;
const BOOL_ERR: u16 = 0x0205;
const RK: u16 = 0x027E;
const FORMAT: u16 = 0x041E;
const BOF: u16 = 0x0809;
/// The version since Excel 97.
const BIFF8: usize = 0x0600;

pub(super) struct Stream(Vec<u8>);

/// The little-endian number in some bytes of a record. Those past its end count as zero.
fn number(data: &[u8], at: usize, len: usize) -> usize {
    data.iter().skip(at).take(len).rev().fold(0, |number, &byte| number << 8 | usize::from(byte))
}

impl Stream {
    pub fn of(file: &[u8]) -> io::Result<Stream> {
        let (mut parts, mut bytes) = (cfb::CompoundFile::open(Cursor::new(file))?, Vec::new());
        parts.open_stream("Workbook").or_else(|_| parts.open_stream("Book"))?.read_to_end(&mut bytes)?;
        Ok(Stream(bytes))
    }

    /// The kind and data of each record of the part that starts here, but not those of a chart within it.
    fn records(&self, start: usize) -> impl Iterator<Item = (u16, &[u8])> {
        let (mut rest, mut depth) = (self.0.get(start..).unwrap_or_default(), 0);
        std::iter::from_fn(move || {
            loop {
                let (kind, record) = (number(rest, 0, 2) as u16, rest.split_at_checked(4 + number(rest, 2, 2))?);
                (depth, rest) = (depth + i32::from(kind == BOF) - i32::from(kind == EOF), record.1);
                if depth <= 1 {
                    return (depth == 1).then_some((kind, &record.0[4..]));
                }
            }
        })
    }

    fn all(&self, wanted: u16) -> impl Iterator<Item = &[u8]> {
        self.records(0).filter(move |&(kind, _)| kind == wanted).map(|(_, data)| data)
    }

    fn sheets(&self) -> impl Iterator<Item = impl Iterator<Item = (u16, &[u8])>> {
        self.all(BOUND_SHEET).map(|data| self.records(number(data, 0, 4)))
    }

    /// Each style's number format. Of those that are built in, only the percentages are spelled out.
    pub fn formats(&self) -> Vec<String> {
        let is_biff8 = self.all(BOF).any(|data| number(data, 0, 2) == BIFF8);
        let mut codes = HashMap::from([(9, "0%".to_string()), (10, "0.00%".to_string())]);
        for data in self.all(FORMAT) {
            let (start, width) = if is_biff8 { (5, 1 + (number(data, 4, 1) & 1)) } else { (3, 1) };
            let units = (start..data.len()).step_by(width).map(|at| number(data, at, width) as u16);
            codes.insert(number(data, 0, 2), String::from_utf16_lossy(&units.collect::<Vec<_>>()));
        }
        self.all(XF).map(|data| codes.get(&number(data, 2, 2)).cloned().unwrap_or_default()).collect()
    }

    /// For each sheet, the row and column of its cells that have a value, and their styles.
    pub fn cells(&self) -> impl Iterator<Item = impl Iterator<Item = ((u32, u32), usize)>> {
        self.sheets().map(|records| {
            records.flat_map(|(kind, data)| {
                let count = match kind {
                    NUMBER | RK | FORMULA | LABEL | LABEL_SST | RSTRING | BOOL_ERR => 1,
                    MUL_RK => data.len().saturating_sub(6) / 6,
                    _ => 0,
                };
                let (row, column) = (number(data, 0, 2) as u32, number(data, 2, 2));
                (0..count).map(move |nth| ((row, (column + nth) as u32), number(data, 4 + 6 * nth, 2)))
            })
        })
    }

    /// The characters in all cells that have a shared text.
    pub fn shared_text(&self) -> u64 {
        let lengths = self.shared_lengths();
        let cells = self.sheets().flatten().filter(|&(kind, _)| kind == LABEL_SST);
        cells.filter_map(|(_, data)| lengths.get(number(data, 6, 4))).map(|&length| length as u64).sum()
    }

    /// A text may run on in the next record, whose first byte then says anew how wide its characters are.
    fn shared_lengths(&self) -> Vec<usize> {
        let from_table = self.records(0).skip_while(|&(kind, _)| kind != SST);
        let (mut lengths, mut skipped, mut characters, mut trailer) = (Vec::new(), 8, 0, 0);
        for (_, data) in from_table.take_while(|(kind, _)| [SST, CONTINUE].contains(kind)) {
            let (mut at, mut flags) = (skipped + usize::from(characters > 0), number(data, 0, 1));
            while at < data.len() {
                if characters == 0 {
                    (characters, flags) = (number(data, at, 2), number(data, at + 2, 1));
                    let (runs, phonetics) = ((flags & 8) / 4, flags & 4);
                    trailer = 4 * number(data, at + 3, runs) + number(data, at + 3 + runs, phonetics);
                    at += 3 + runs + phonetics;
                    lengths.push(characters);
                }
                let width = 1 + (flags & 1);
                let taken = characters.min(data.len().saturating_sub(at).div_ceil(width));
                characters -= taken;
                at += taken * width + if characters == 0 { trailer } else { 0 };
            }
            skipped = at - data.len();
        }
        lengths
    }
}
