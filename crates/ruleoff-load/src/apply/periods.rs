//! Exclusive tables, such as `underlyings`: a key has at most one row on any day, whatever its source.
//!
//! Rows are loaded one by one. A later period closes an open one the day before it begins, and that end is stored:
//!
//! ```text
//! A from 1 Jan                A  1 Jan ...
//! B from 1 Mar                A  1 Jan - 29 Feb,  B  1 Mar ...
//! C from 1 Feb                refused: it overlaps A, which is closed
//! ```

use std::collections::BTreeMap;

use ruleoff_column::{Column, Heading, NO_ROW, Rows};
use ruleoff_schema::{Date, DateRange, EFFECTIVE_DATE, END_DATE, Mode, PROCEDURE_MODE, Table, Type};
use ruleoff_store::{FILE, STATED, Stated};

use super::reference::story_columns;
use super::{Merged, Tally, Unmatched, at_row, merge, stored_headings, where_true};
use crate::map::{CLEAR, GROUP, LINE};
use crate::report::Reject;

#[derive(Clone, Copy)]
struct Period {
    /// Among the old rows followed by the new: the one that last spoke of it, and the one that this updated.
    row: usize,
    updated: Option<usize>,
    end: Option<Date>,
}

/// One key's periods by their starts.
type Story = BTreeMap<Date, Period>;

struct Loader<'a> {
    table: &'a Table,
    all: &'a Rows,
    starts: Column,
    ends: Column,
    procedures: Column,
    states_end: Stated<'a>,
}

/// Also gives those of `new` that were accepted.
pub(super) fn apply(table: &Table, old: &Rows, new: &Rows, mode: Mode, tally: &mut Tally) -> (Merged, Rows) {
    let all = &Rows::concat(&[old.clone(), new.clone()]);
    let column = |name, ty| all.column_or_nulls(&Heading::new(name, ty));
    let (starts, ends, procedures) =
        (column(EFFECTIVE_DATE, Type::Date), column(END_DATE, Type::Date), column(PROCEDURE_MODE, Type::Text));
    let loader = Loader { table, all, starts, ends, procedures, states_end: Stated::new(all, END_DATE) };
    let (keys, groups, lines) =
        (all.sort_keys(&table.key).groups(), column(GROUP, Type::Text), column(LINE, Type::Integer));
    let mut stories = vec![Story::new(); keys.count()];
    for row in 0..old.len() {
        stories[keys.ids[row] as usize]
            .insert(loader.start(row), Period { row, updated: None, end: loader.ends.date(row) });
    }

    // Without transactions, a batch is a key's rows and an upsert is one row, and they go in order of their starts.
    let mut transactions: Vec<Vec<usize>> = Vec::new();
    let mut places = BTreeMap::new();
    let mut rows: Vec<usize> = (old.len()..all.len()).collect();
    rows.sort_by_key(|&row| if groups.is_null(row) { (loader.start(row), 0) } else { (Date::ALWAYS, row) });
    for row in rows {
        let name =
            groups.text(row).map_or(Err(if mode == Mode::Batch { keys.ids[row] as usize } else { row }), |group| {
                Ok((all.shown(row, FILE), group))
            });
        let place = *places.entry(name).or_insert(transactions.len());
        transactions.resize_with(transactions.len().max(place + 1), Vec::new);
        transactions[place].push(row);
    }
    let mut is_accepted = vec![true; new.len()];
    for mut rows in transactions {
        let sent = rows.clone();
        let is_clear = |&row: &usize| loader.procedures.text(row) == Some(CLEAR);
        let cleared = rows
            .iter()
            .copied()
            .find(is_clear)
            .or(rows.first().copied().filter(|_| mode == Mode::Batch))
            .map(|row| keys.ids[row]);
        rows.retain(|row| !is_clear(row));
        if !groups.is_null(*rows.first().unwrap_or(&0)) {
            rows.sort_by_key(|&row| lines.integer(row));
        }
        let mut changed: BTreeMap<u32, Story> = cleared.map(|key| (key, Story::new())).into_iter().collect();
        let load = |&row: &usize| match keys.ids[row] {
            key if cleared.is_some_and(|cleared| cleared != key) => Err((
                row,
                Reject::new(
                    format!("{} is not what the batch key names", all.describe(row, &table.key)),
                    "send each key in a transaction of its own",
                )
                .into(),
            )),
            key => loader
                .load(changed.entry(key).or_insert_with(|| stories[key as usize].clone()), row, &rows)
                .map_err(|reject| (row, reject)),
        };
        match rows.iter().try_for_each(load) {
            Ok(()) => changed.into_iter().for_each(|(key, story)| stories[key as usize] = story),
            Err((row, reject)) => {
                sent.iter().for_each(|row| is_accepted[row - old.len()] = false);
                let rejected =
                    groups.text(row).unwrap_or(if mode == Mode::Batch { "the key's batch" } else { "the row" }).into();
                tally.reject([at_row(Reject { rejected, rows: rows.len(), ..*reject }, all, row)]);
            }
        }
    }

    let periods: Vec<Period> = stories.into_iter().flat_map(Story::into_values).collect();
    let merged = merge(table, old, &loader.rows_of(&periods), Unmatched::Go(&|_| true));
    let was_sent = |outcome: &&super::Outcome| {
        outcome.is_change() || outcome.new != NO_ROW && periods[outcome.new as usize].row >= old.len()
    };
    merged.outcomes.iter().filter(was_sent).for_each(|outcome| outcome.count(&mut tally.report.rows));
    tally.note_dates(new);
    (merged, where_true(new, is_accepted))
}

/// Two periods among whole stories that overlap as no load would let them. In an exclusive table, `is_fault` is told
/// whether the second merely takes over from an open one. In another table, only two stated ends can be at fault.
pub(super) fn overlap(table: &Table, rows: &Rows, is_fault: impl Fn(bool) -> bool) -> Option<Reject> {
    let story = story_columns(table);
    let rows = rows.take(&rows.sort_keys(story.iter().chain(&[EFFECTIVE_DATE])).order());
    let (keys, date) = (rows.sort_keys(&story), |name| rows.column_or_nulls(&Heading::new(name, Type::Date)));
    let (starts, ends) = (date(EFFECTIVE_DATE), date(END_DATE));
    let span = |row| DateRange {
        first: starts.date(row).unwrap_or(Date::ALWAYS),
        last: ends.date(row).unwrap_or(Date::FOREVER),
    };
    let rivals: Vec<usize> = (0..rows.len()).filter(|&row| table.exclusive || !ends.is_null(row)).collect();
    let overlaps = |&(a, b): &(usize, usize)| {
        let takes_over = ends.is_null(a) && ends.is_null(b) && span(a).first < span(b).first;
        keys.keys()[a] == keys.keys()[b] && span(a).overlaps(span(b)) && is_fault(takes_over)
    };
    let (a, b) = rivals.windows(2).map(|pair| (pair[0], pair[1])).find(overlaps)?;
    let (key, file) = (rows.describe(a, &story), rows.shown(a, FILE));
    let message = format!("for {key}, the period {} overlaps the period {}, from {file}", span(b), span(a));
    Some(at_row(Reject::new(message, "both ends are inclusive"), &rows, b))
}

impl Loader<'_> {
    fn start(&self, row: usize) -> Date {
        self.starts.date(row).unwrap_or(Date::ALWAYS)
    }

    fn load(&self, story: &mut Story, row: usize, transaction: &[usize]) -> Result<(), Box<Reject>> {
        let (start, procedure) = (self.start(row), self.procedures.text(row));
        let same_start = story.get(&start).copied().filter(|period| !transaction.contains(&period.row));
        if let Some(procedure) = procedure.filter(|&procedure| (procedure == "INSERT") != same_start.is_none()) {
            let problem = if same_start.is_none() { "no period starts" } else { "a period already starts" };
            return Err(Reject::new(
                format!("{procedure} cannot be done: {problem} on {start}"),
                "leave the procedure empty to insert or update as needed",
            )
            .into());
        }
        if same_start.is_some() {
            story.remove(&start);
        }
        if procedure == Some("DELETE") {
            return Ok(());
        }
        let end = if self.states_end.by(row) { self.ends.date(row) } else { same_start.and_then(|period| period.end) };
        let (before, after) = (story.range(..=start).next_back(), story.range(start..).next());
        let inside = before.filter(|&(&other, period)| other == start || period.end.is_some_and(|end| end >= start));
        if let Some((&other, period)) = inside.or(after.filter(|&(&next, _)| end.is_some_and(|end| end >= next))) {
            let span = |first, end: Option<Date>| DateRange { first, last: end.unwrap_or(Date::FOREVER) };
            let (key, file) = (self.all.describe(row, &self.table.key), self.all.shown(period.row, FILE));
            let message = format!(
                "for {key}, the period {} overlaps the period {}, from {file}",
                span(start, end),
                span(other, period.end)
            );
            return Err(Reject::new(
                message,
                "both ends are inclusive; correct the dates, or send all periods of the key as a batch",
            )
            .into());
        }
        let end = end.or(after.map(|(&next, _)| next.plus(-1)));
        story
            .range_mut(..start)
            .next_back()
            .into_iter()
            .for_each(|(_, open)| open.end = open.end.or(Some(start.plus(-1))));
        story.insert(start, Period { row, updated: same_start.map(|period| period.row), end });
        Ok(())
    }

    /// Each period stands alone, so it states every column.
    fn rows_of(&self, periods: &[Period]) -> Rows {
        let (table, mut rows) = (self.table, Rows::new(periods.len()));
        for heading in stored_headings(table) {
            let name = heading.name.trim_start_matches('_');
            let stated = Stated::new(self.all, name);
            let keeps_old =
                |period: &Period| heading.name != FILE && table.is_attribute(name) && !stated.by(period.row);
            let picks: Vec<u32> = periods
                .iter()
                .map(|period| period.updated.filter(|_| keeps_old(period)).unwrap_or(period.row) as u32)
                .collect();
            rows.set(heading.clone(), self.all.column_or_nulls(&heading).take(&picks));
        }

        rows.with(
            Heading::new(END_DATE, Type::Date),
            Column::from_wholes(periods.iter().map(|period| period.end.map(Date::days))),
        )
        .with(Heading::new(STATED, Type::Text), super::all_stated(table, periods.len()))
    }
}
