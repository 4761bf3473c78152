//! Tells a table's data from its blank rows, its notes, and the file's other tables.

use ruleoff_schema::Layout;

use crate::format::header::{Header, squashed};
use crate::format::records::{Record, Records};
use crate::format::tables::{Names, second_table};
use crate::format::{Body, Opened};
use crate::report::{Refusal, Reject};
use crate::spelling::cells::{TRUE_NUMBER, is_blank};
use crate::spelling::is_number;

pub(super) struct NoteFilter {
    /// The table that is wanted, if the file may have several, and the one that is being read. Both count from 1.
    section: Option<usize>,
    at_section: usize,
    names: Names,
    /// Lines that are notes unless more data follows.
    notes: Records,
    /// Those that have proved to be no data.
    passed_over: Vec<u32>,
    after_blank: bool,
    last_row: Option<Record>,
    /// Where all tables that have them are read: the names that one must have.
    needed: Option<Vec<String>>,
    /// Of the table in hand.
    header: Header,
    is_skipped: bool,
    /// Whether its latest row had a number, which no header has.
    has_numbers: bool,
}

/// What a file's rows come to.
pub(super) enum Part<'p> {
    Rows(&'p Records, &'p [Record]),
    /// Those that follow are of another table.
    Header(&'p Header),
}

impl NoteFilter {
    pub fn new(header: &Header, layout: &Layout) -> NoteFilter {
        let section = layout.section.map(usize::from).filter(|_| !header.is_open);
        NoteFilter {
            section,
            at_section: 1 + header.tables_above,
            names: Names::of(header),
            notes: Records::default(),
            passed_over: Vec::new(),
            after_blank: false,
            last_row: None,
            needed: (layout.takes_all_tables && section.is_none()).then(|| header.needed_by(layout)),
            header: header.clone(),
            is_skipped: false,
            has_numbers: false,
        }
    }

    /// Hands `take` the rows that are data. What looks like a note waits, since it is a bad row if more data follows.
    pub fn pass_data(
        &mut self,
        block: &Records,
        take: &mut dyn FnMut(Part) -> Result<(), Refusal>,
    ) -> Result<(), Refusal> {
        if self.header.is_all_data {
            return take(Part::Rows(block, &block.records));
        }
        let mut rows = Vec::new();
        let width = block.records.first().map_or(0, |first| first.width);
        let is_data = |record: &Record| {
            let [(start, end), (second, second_end), ..] =
                block.fields[record.first_field as usize..][..record.width as usize]
            else {
                return false;
            };
            let (first, text) = (start as usize..end as usize, block.text.as_bytes());
            start < end
                && second < second_end
                && text[first.start].is_ascii_graphic()
                && text[second as usize].is_ascii_graphic()
                && record.width == width
                && !self.names.may_have(&text[first])
        };
        // The usual block has nothing but data, and is handed on whole.
        if !self.after_blank
            && self.notes.records.is_empty()
            && self.section.is_none()
            && !self.is_skipped
            && self.last_row.is_none_or(|last| last.width == width)
            && block.records.iter().all(is_data)
        {
            self.last_row = block.records.last().copied().or(self.last_row);
            self.has_numbers = block.records.last().map_or(self.has_numbers, |&last| has_numbers(block, last));
            return take(Part::Rows(block, &block.records));
        }
        for &record in &block.records {
            let width = self.header.names.len();
            let (first, second) = (block.field(record, 0), block.field(record, 1));
            let is_plain = |text: &str| text.as_bytes().first().is_some_and(u8::is_ascii_graphic);
            let is_adrift = self.after_blank || !self.notes.records.is_empty();
            let filled = match is_plain(first) && is_plain(second) && !is_adrift {
                true => width.max(2),
                false => block.fields_of(record).filter(|text| !text.is_empty()).count(),
            };
            self.after_blank = filled == 0;
            let may_be_header = is_adrift
                || self.last_row.is_none_or(|last| last.width != record.width)
                || [first, second].iter().any(|cell| self.names.may_have(cell.trim_start().as_bytes()));
            if filled == 0 {
            } else if self.needed.is_some()
                && (may_be_header && self.names.are_shared_by(block.fields_of(record))
                    || is_adrift && self.heads_another(block, record, &rows))
            {
                take(Part::Rows(block, &std::mem::take(&mut rows)))?;
                self.next_table(block, record, take)?;
            } else if may_be_header && self.names.are_shared_by(block.fields_of(record)) {
                self.next_section(block, record)?;
            } else if self.section.is_some_and(|section| section != self.at_section) {
                self.passed_over.push(record.line);
            } else if self.is_note(block, record, filled, width, is_adrift) {
                self.notes.push(record.line, block.fields_of(record));
            } else if self.is_skipped {
                self.skip(block, record)?;
            } else {
                if !self.notes.records.is_empty() {
                    take(Part::Rows(block, &std::mem::take(&mut rows)))?;
                    let notes = std::mem::take(&mut self.notes);
                    take(Part::Rows(&notes, &notes.records))?;
                }
                rows.push(record);
                self.last_row = Some(record);
            }
        }
        self.has_numbers = rows.last().map_or(self.has_numbers, |&last| has_numbers(block, last));
        take(Part::Rows(block, &rows))
    }

    /// Whether a row that stands apart is the header of a table of other things: it has words in three cells or more, side by
    /// side, where the rows above had numbers.
    fn heads_another(&self, block: &Records, record: Record, above: &[Record]) -> bool {
        let cells: Vec<&str> = block.fields_of(record).collect();
        let words = cells.split(|cell| cell.is_empty()).filter(|words| !words.is_empty()).collect::<Vec<_>>();
        let is_word = |cell: &&str| {
            cell.starts_with(|first: char| !first.is_ascii_digit())
                && cell.chars().filter(|c| c.is_alphabetic()).count()
                    > 2 * cell.chars().filter(char::is_ascii_digit).count()
                && !is_blank(cell)
        };
        matches!(words[..], [words] if words.len() > 2 && words.iter().all(is_word))
            && above.last().map_or(self.has_numbers, |&last| has_numbers(block, last))
    }

    /// Starts the next table at its header, with the notes above that as its titles.
    fn next_table(
        &mut self,
        block: &Records,
        record: Record,
        take: &mut dyn FnMut(Part) -> Result<(), Refusal>,
    ) -> Result<(), Refusal> {
        let (notes, header) = (std::mem::take(&mut self.notes), &mut self.header);
        header.titles.truncate(header.titles.len() - header.own_titles);
        header
            .titles
            .extend(notes.records.iter().map(|&note| (note.line, notes.fields_of(note).map(String::from).collect())));
        header.names = Header::of_row(record.line, block.fields_of(record), &header.wanted).names;
        (header.line, header.own_titles, self.last_row, self.has_numbers) =
            (record.line, notes.records.len(), None, false);
        self.passed_over.extend(notes.records.iter().chain([&record]).map(|note| note.line));
        self.is_skipped = !header.has_all(self.needed.as_deref().unwrap_or_default());
        if self.is_skipped { Ok(()) } else { take(Part::Header(header)) }
    }

    /// A row of a table that lacks the feed's columns. One that is wider than its header shows that this was no header.
    fn skip(&mut self, block: &Records, record: Record) -> Result<(), Refusal> {
        if block.fields_of(record).skip(self.header.names.len()).any(|text| !text.is_empty()) {
            let message =
                format!("line {} reads as the header of another table, but this row is wider", self.header.line);
            return Err(Reject::new(message, "take that line out of the file").on_line(record.line).into());
        }
        self.passed_over.extend(std::mem::take(&mut self.notes).records.iter().chain([&record]).map(|row| row.line));
        self.has_numbers = has_numbers(block, record);
        Ok(())
    }

    /// Starts the next table at its header.
    fn next_section(&mut self, block: &Records, record: Record) -> Result<(), Refusal> {
        let header = &self.header;
        let section = self.section.ok_or_else(|| second_table(header.line, record.line))?;
        self.at_section += 1;
        let is_alike = |(place, name): (usize, &String)| squashed(name) == squashed(block.field(record, place));
        if section == self.at_section && !header.names.iter().enumerate().all(is_alike) {
            let message = format!("table {section} has other columns than the table from line {}", header.line);
            return Err(Reject::new(message, "save it as a file of its own").on_line(record.line).into());
        }
        self.passed_over.extend(std::mem::take(&mut self.notes).records.iter().chain([&record]).map(|note| note.line));
        Ok(())
    }

    /// A note is a lone cell of prose, or one that stands apart. So is a label and its value, apart and far too short.
    fn is_note(&self, block: &Records, record: Record, filled: usize, width: usize, is_adrift: bool) -> bool {
        let is_short = (record.width as usize) < width;
        // A row may have been quoted whole, or have other separators.
        let is_row = |text: &str| {
            let has_number = |mark: char| text.split(mark).any(|part| part.parse::<f64>().is_ok());
            let is_terse = |mark: char| text.split(mark).all(|part| part.split_whitespace().count() < 5);
            [',', ';', '\t', '|']
                .into_iter()
                .any(|mark| text.split(mark).count() == width && has_number(mark) && is_terse(mark))
        };
        match filled {
            1 if width > 2 && !is_adrift && block.fields_of(record).any(is_row) => false,
            1 if width > 1 => {
                is_adrift || (is_short || width > 2) && block.fields_of(record).any(|text| text.contains(' '))
            }
            2 if is_adrift => width > 4 && (is_short || self.section.is_some()),
            _ => false,
        }
    }

    /// Gives the lines that were no data. A last line without a line break may be all there is of a longer one.
    pub fn finish(&mut self, ends_cleanly: bool) -> Result<Vec<u32>, Refusal> {
        let header = &self.header;
        if let Some(section) = self.section.filter(|&section| section > self.at_section) {
            return Err(Reject::new(
                format!("there is no table {section} with this header"),
                format!("the file has {}", self.at_section),
            )
            .into());
        }
        let cut_off = match (&self.notes.records[..], self.last_row) {
            ([], Some(last)) => Some(last).filter(|last| {
                (last.width as usize) < header.names.len() && self.passed_over.last() < Some(&last.line)
            }),
            (&[only], Some(last)) => {
                let text = self.notes.field(only, 0);
                Some(only).filter(|_| {
                    only.width == 1
                        && only.line == last.line + 1
                        && text.split(' ').count() < 6
                        && !text.contains([':', '.', '©', '#'])
                        && !text.to_lowercase().starts_with("end of ")
                })
            }
            _ => None,
        };
        match cut_off.filter(|_| !ends_cleanly) {
            Some(last) => {
                Err(Reject::new("the file ends in the middle of a row", "it may have been cut off; fetch it again")
                    .on_line(last.line)
                    .into())
            }
            None => {
                Ok(self.passed_over.iter().copied().chain(self.notes.records.iter().map(|note| note.line)).collect())
            }
        }
    }
}

fn has_numbers(block: &Records, record: Record) -> bool {
    block.fields_of(record).any(|cell| cell.starts_with(TRUE_NUMBER) || is_number(cell))
}

/// The notes below a table's last row.
#[tracing::instrument(level = "debug", skip_all)]
pub(crate) fn foot_notes(Opened { header, body }: Opened, layout: &Layout) -> Result<Vec<String>, Refusal> {
    let mut filter = NoteFilter::new(&header, layout);
    if let Body::Table(table) = body {
        table.read_text(&[], &mut |block| filter.pass_data(block, &mut |_| Ok(())))?;
    }
    let notes = &filter.notes;
    Ok(notes.records.iter().map(|&note| Vec::from_iter(notes.fields_of(note)).join(" ")).collect())
}
