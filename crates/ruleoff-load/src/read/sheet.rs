//! Tells a file's data from its blank rows and notes, and gathers the wanted columns.

use ruleoff_schema::{Layout, Type, counted};

use super::Header;
use super::records::{Record, Records};
use crate::report::{Refusal, Reject};
use crate::spelling::{Cells, Evidence, Typed};

/// A column of the file, and the type to read it as. One column may be read as several types.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Input {
    pub name: String,
    pub ty: Type,
}

/// A file's rows.
pub(crate) struct Sheet {
    /// One for each input.
    pub columns: Vec<Typed>,
    pub lines: Vec<u32>,
    /// Rows whose fields do not line up with the header.
    pub ragged: Vec<(u32, Reject)>,
    pub unused_columns: Vec<String>,
    pub unused_lines: Vec<u32>,
    /// To read the text that a feed's expressions give as the file's own would be read.
    pub evidence: Evidence,
    pub presumes_point: bool,
}

pub(super) struct Gatherer<'a> {
    header: &'a Header,
    /// Each input's place in the header.
    pub columns: Vec<(usize, Cells)>,
    pub lines: Vec<u32>,
    ragged: Vec<(u32, Reject)>,
    /// Lines with a single cell, which are notes unless more data follows.
    notes: Records,
    after_blank: bool,
    pub presumes_point: bool,
    /// Whether the last line has its line break.
    pub ends_cleanly: bool,
}

impl<'a> Gatherer<'a> {
    pub fn new(header: &'a Header, inputs: &[Input], layout: &Layout) -> Result<Gatherer<'a>, Refusal> {
        let column = |input: &Input| {
            let place = header.place(&input.name)?;
            Ok((place, Cells::new(&header.names[place], input.ty, &layout.null_values)))
        };
        let columns = inputs.iter().map(column).collect::<Result<_, Refusal>>()?;
        let (lines, ragged, notes) = Default::default();
        Ok(Gatherer {
            header,
            columns,
            lines,
            ragged,
            notes,
            after_blank: false,
            presumes_point: true,
            ends_cleanly: true,
        })
    }

    pub fn add(&mut self, block: &Records) -> Result<(), Refusal> {
        let (names, mut rows) = (&self.header.names, Vec::with_capacity(block.records.len()));
        for &record in &block.records {
            let (first, second) = (block.field(record, 0), block.field(record, 1));
            let is_plain = |text: &str| text.as_bytes().first().is_some_and(u8::is_ascii_graphic);
            let filled = if is_plain(first) && is_plain(second) {
                2
            } else {
                block.fields_of(record).filter(|text| !text.is_empty()).count()
            };
            let is_note = filled == 1 && names.len() > 1 && {
                let is_prose = block.fields_of(record).any(|text| text.contains(' '));
                is_prose && (record.width < names.len() as u32 || names.len() > 2)
                    || self.after_blank
                    || !self.notes.records.is_empty()
            };
            self.after_blank = filled == 0;
            if is_note {
                self.notes.push(record.line, block.fields_of(record));
            } else if filled > 0 {
                if first.len() >= names[0].len()
                    && first.trim() == names[0]
                    && block.fields_of(record).zip(names).filter(|(text, name)| text == name).count() * 2 > names.len()
                {
                    let hint = "the file may hold several tables; split it, so that each has one header";
                    return Err(Reject::new("a second header stands among the rows", hint).on_line(record.line).into());
                }
                if !self.notes.records.is_empty() {
                    self.take(block, &std::mem::take(&mut rows));
                    let notes = std::mem::take(&mut self.notes);
                    self.take(&notes, &notes.records);
                }
                rows.push(record);
            }
        }
        self.take(block, &rows);
        Ok(())
    }

    fn take(&mut self, block: &Records, rows: &[Record]) {
        let width = self.header.names.len();
        for (row, &record) in (self.lines.len() as u32..).zip(rows).filter(|(_, record)| record.width as usize != width)
        {
            if (record.width as usize) < width || block.fields_of(record).skip(width).any(|text| !text.is_empty()) {
                let message = format!("it has {}, and the header has {width}", counted(record.width as usize, "field"));
                let hint = "a value with the delimiter in it needs quotes; a feed's `where` can leave out lines that are not data";
                self.ragged.push((row, Reject::new(message, hint)));
            }
        }
        self.lines.extend(rows.iter().map(|record| record.line));
        for (place, cells) in &mut self.columns {
            cells.extend(rows.iter().map(|&record| block.field(record, *place)));
        }
    }

    /// A last line without a line break may be all there is of a longer one.
    fn cut_off_line(&self) -> Option<u32> {
        let is_short_row = self.ragged.last().is_some_and(|&(row, _)| row as usize + 1 == self.lines.len());
        let line = match (&self.notes.records[..], self.lines.last()) {
            ([], last) => last.copied().filter(|_| is_short_row),
            (&[only], Some(last)) => {
                let text = self.notes.field(only, 0);
                (only.width == 1
                    && only.line == last + 1
                    && text.split(' ').count() < 6
                    && !text.contains([':', '.', '©']))
                .then_some(only.line)
            }
            _ => None,
        };
        line.filter(|_| !self.ends_cleanly)
    }

    pub fn finish(self, layout: &Layout) -> Result<Sheet, Refusal> {
        if let Some(line) = self.cut_off_line() {
            return Err(Reject::new(
                "the file ends in the middle of a row",
                "it may have been cut off; fetch it again",
            )
            .on_line(line)
            .into());
        }
        let mut evidence = Evidence::default();
        self.columns.iter().for_each(|(_, cells)| cells.testify(&mut evidence, &self.lines));
        let spelling = evidence.settle(layout, self.presumes_point)?;
        let names = self.header.names.iter().enumerate();
        let unused =
            names.filter(|(place, name)| !name.is_empty() && !self.columns.iter().any(|(used, _)| used == place));
        Ok(Sheet {
            unused_columns: unused.map(|(_, name)| name.clone()).collect(),
            unused_lines: self
                .header
                .title_lines
                .iter()
                .copied()
                .chain(self.notes.records.iter().map(|note| note.line))
                .collect(),
            columns: self.columns.into_iter().map(|(_, cells)| cells.read(&spelling)).collect(),
            lines: self.lines,
            ragged: self.ragged,
            evidence,
            presumes_point: self.presumes_point,
        })
    }
}
