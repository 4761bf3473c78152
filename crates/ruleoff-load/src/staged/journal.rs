//! Writes a load's lines to the [journal](ruleoff_store::Sending): those that it accepted, as they were sent.
//!
//! The commonest loads write nothing twice. A snapshot batch that is stored just as it came is its own record, and so are
//! reference rows that are all new.

use std::collections::BTreeSet;

use ruleoff_column::{Column, Heading, Rows};
use ruleoff_schema::{DateRange, Duplicates, EFFECTIVE_DATE, Kind, PROCEDURE_MODE, Table, Type};
use ruleoff_store::{BatchKey, Changes, Effect, RowRange, STATED, Sending, Store};
use ruleoff_store::{Reads, Unfinished};

use crate::error::Result;
use crate::merge::collapse::NUMBERED;
use crate::rows::identifiers::has_identifiers;
use crate::rows::{GROUP, LINE, among, stored_headings, where_true};
use crate::values::signs;

/// How a line adds up with the others of its file that have its key. It is null where that is an error.
const DUPLICATES: &str = "_duplicates";
/// Where rows wait together with the lines that they were made of: true in those lines, and false in those rows.
const IS_LINE: &str = "_is_line";
const FILE_ROWS: usize = 1 << 17;

/// A table that is calculated, or made by a feed of its own, has no lines. An undo puts its rows back as they were.
pub(crate) fn is_journaled(table: &Table) -> bool {
    table.is_open_to_files() && !table.is_calculated
}

pub(crate) fn line_headings(table: &Table) -> Vec<Heading> {
    let texts = [STATED, PROCEDURE_MODE, GROUP].map(|name| Heading::new(name, Type::Text));
    let numbers = [LINE, DUPLICATES].map(|name| Heading::new(name, Type::Integer));
    [stored_headings(table), texts.into(), numbers.into()].concat()
}

/// What the feed of a line said.
pub(crate) fn duplicates_of(lines: &Rows, line: usize) -> Duplicates {
    match lines.get(DUPLICATES).and_then(|codes| codes.integer(line)) {
        Some(1) => Duplicates::Sum,
        Some(2) => Duplicates::SumAlike,
        _ => Duplicates::Error,
    }
}

/// Rows that are about to be applied, with the lines that they were made of.
#[derive(Clone)]
pub(crate) struct RowsAndLines {
    pub rows: Rows,
    /// `None` where the rows are the lines.
    lines: Option<Rows>,
}

impl RowsAndLines {
    pub fn plain(rows: Rows) -> RowsAndLines {
        RowsAndLines { rows, lines: None }
    }

    /// `rows` are those that are left of `lines`, signed and added up.
    pub fn new(table: &Table, duplicates: Duplicates, rows: Rows, lines: Rows) -> RowsAndLines {
        let (by_identifier, is_unsigned) =
            (has_identifiers(table, &lines), !signs::unsigned_rows(table, &lines).is_empty());
        let is_merged = rows.len() < lines.len() && (by_identifier || duplicates != Duplicates::Error);
        if !is_journaled(table) || lines.get(GROUP).is_some() || !(by_identifier || is_unsigned || is_merged) {
            return RowsAndLines::plain(rows);
        }
        let marked = |rows: Rows| {
            let codes = |code| Column::whole(vec![code; rows.len()]);
            let codes = match duplicates {
                Duplicates::Error => return rows,
                Duplicates::Sum => codes(1),
                Duplicates::SumAlike => codes(2),
            };
            rows.with(Heading::new(DUPLICATES, Type::Integer), codes)
        };
        match is_unsigned || is_merged {
            true => RowsAndLines {
                lines: Some(marked(RowsAndLines { rows: rows.clone(), lines: Some(lines) }.lines_of(table, &rows))),
                rows,
            },
            false => RowsAndLines::plain(marked(rows)),
        }
    }

    /// Both as one, to wait in a spool.
    pub fn packed(self) -> Rows {
        let Some(lines) = self.lines else { return self.rows };
        let flagged = |rows: Rows, flag| {
            let flags = Column::whole(vec![flag; rows.len()]);
            rows.with(Heading::new(IS_LINE, Type::Boolean), flags)
        };
        Rows::concat(&[flagged(self.rows, 0), flagged(lines, 1)])
    }

    /// Of any number of packed ones, end to end.
    pub fn unpacked(both: Rows) -> RowsAndLines {
        let Some(flags) = both.get(IS_LINE) else { return RowsAndLines::plain(both) };
        let without = |flag| where_true(&both, (0..both.len()).map(|row| flags.integer(row) != Some(flag)));
        RowsAndLines { rows: without(1), lines: Some(without(0)) }
    }

    /// Whether the rows that are stored tell all about their lines.
    pub fn is_as_sent(&self) -> bool {
        self.lines.is_none() && [DUPLICATES, GROUP].iter().all(|name| self.rows.get(name).is_none())
    }

    /// The lines of those of its rows that were accepted.
    pub fn lines_of(&self, table: &Table, accepted: &Rows) -> Rows {
        let lines = self.lines.as_ref().unwrap_or(&self.rows);
        if lines.get(GROUP).is_some() {
            // Transactions may share keys, and their rows are never merged.
            accepted.clone()
        } else if lines.len() == accepted.len() {
            lines.clone()
        } else {
            where_true(lines, among(lines, accepted, &table.identity()))
        }
    }
}

/// One table's part of what a load adds to the journal.
pub(crate) struct Journal<'a> {
    table: &'a Table,
    store: &'a Store,
    unwritten: Vec<(Sending, Rows)>,
    /// Those whose lines another thread is writing, each with their number.
    writing: (Vec<(Sending, usize)>, Option<Unfinished>),
    count: u32,
    /// The snapshot batches that are their own record, and those that have lines here.
    pub own_records: BTreeSet<BatchKey>,
    pub recorded: BTreeSet<BatchKey>,
}

impl<'a> Journal<'a> {
    pub fn new(table: &'a Table, store: &'a Store) -> Journal<'a> {
        let (unwritten, writing, count, own_records, recorded) = Default::default();
        Journal { table, store, unwritten, writing, count, own_records, recorded }
    }

    fn sending(&self, number: u32, effect: Effect, batches: Vec<BatchKey>, lines: &Rows) -> Sending {
        let dates = match self.table.kind {
            Kind::Snapshot => DateRange::spanning(batches.iter().map(|key| key.date)),
            Kind::Event | Kind::Reference => None,
        };
        let mut sending = Sending::new(number, effect, dates.unwrap_or(DateRange::ALL), batches);
        sending.by_identifier = has_identifiers(self.table, lines);
        // Rows from before the journal began may spell their side in any way.
        sending.is_unsigned = effect == Effect::Restore && self.table.sign.is_some()
            || !signs::unsigned_rows(self.table, lines).is_empty();
        sending.is_summed = lines.get(DUPLICATES).is_some();
        sending
    }

    /// Lines that come after all before them.
    pub fn add(&mut self, effect: Effect, batches: Vec<BatchKey>, lines: Rows) {
        self.count += 1;
        self.add_part(self.count, effect, batches, lines);
    }

    /// Some lines of the step that has this number.
    pub fn add_part(&mut self, number: u32, effect: Effect, batches: Vec<BatchKey>, mut lines: Rows) {
        if !is_journaled(self.table) || lines.is_empty() && batches.is_empty() {
            return;
        }
        // Lots are numbered anew each time, among those that then have their security.
        if let Some((counter, numbered)) = self.table.sequence.first().zip(lines.get(NUMBERED)) {
            let was_sent: Vec<bool> = (0..lines.len()).map(|row| !numbered.is_true(row)).collect();
            let heading = Heading::new(counter, Type::Integer);
            lines.set(heading.clone(), lines.column_or_nulls(&heading).with_nulls(Some(&was_sent.into())));
        }
        let kept = line_headings(self.table);
        lines.retain(|heading| kept.iter().any(|kept| kept.name == heading.name));
        lines.drop_empty_columns();
        for key in batches.iter().filter(|_| effect != Effect::Note && self.table.kind == Kind::Snapshot) {
            self.own_records.remove(key);
            self.recorded.insert(key.clone());
        }
        debug_assert!(lines.is_empty() || lines.get(EFFECTIVE_DATE).is_some());
        self.unwritten.push((self.sending(number, effect, batches, &lines), lines));
    }

    /// Upserted lines that are already in files, as the rows that they became.
    pub fn add_stored(&self, number: u32, lines: &Rows, ranges: Vec<RowRange>, changes: &mut Changes) {
        let mut sending = self.sending(number, Effect::Upsert, Vec::new(), lines);
        ranges.into_iter().for_each(|range| sending.add_lines(range));
        changes.sendings.entry(self.table.name.clone()).or_default().push(sending);
    }

    /// Writes the lines, if there are enough of them or `at_last`.
    pub fn flush(&mut self, changes: &mut Changes, at_last: bool) -> Result<()> {
        let len: usize = self.unwritten.iter().map(|(_, lines)| lines.len()).sum();
        if !at_last && len < FILE_ROWS {
            return Ok(());
        }
        self.finish_writing(changes)?;
        let sized = |(sending, lines): (Sending, Rows)| ((sending, lines.len()), lines);
        let (sendings, chunks) = std::mem::take(&mut self.unwritten).into_iter().map(sized).unzip();
        let file = (len > 0).then(|| self.store.start_writing(&self.table.name, chunks, Reads::MostlyWhole));
        self.writing = (sendings, file.transpose()?);
        if at_last { self.finish_writing(changes) } else { Ok(()) }
    }

    fn finish_writing(&mut self, changes: &mut Changes) -> Result<()> {
        let (sendings, file) = std::mem::take(&mut self.writing);
        let (written, mut start) = (file.map(Unfinished::finish).transpose()?, 0);
        for (mut sending, len) in sendings {
            written.iter().filter(|_| len > 0).for_each(|written| sending.add_lines(written.rows(start..start + len)));
            changes.sendings.entry(self.table.name.clone()).or_default().push(sending);
            start += len;
        }
        changes.files.extend(written);
        Ok(())
    }
}
