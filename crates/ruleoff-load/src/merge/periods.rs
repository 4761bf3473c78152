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
use ruleoff_schema::{Date, DateRange, EFFECTIVE_DATE, END_DATE, Mode, PROCEDURE_MODE, SOURCE, Table, Type};
use ruleoff_store::{FILE, STATED, Stated};

use super::{Merged, Outcome, Unmatched, merge};
use crate::report::{Reject, Tally, at_row};
use crate::rows::{CLEAR, GROUP, LINE, all_stated, stored_headings, where_true};

#[derive(Clone, Copy)]
struct Period {
    /// Among the old rows followed by the new: the one that last spoke of it, and the one that this updated.
    row: usize,
    updated: Option<usize>,
    end: Option<Date>,
}

/// One key's periods by their starts.
type Periods = BTreeMap<Date, Period>;

struct Loader<'a> {
    table: &'a Table,
    all: &'a Rows,
    starts: Column,
    ends: Column,
    procedures: Column,
    states_end: Stated<'a>,
}

/// Also gives those of `new` that were accepted.
pub(crate) fn apply(table: &Table, old: &Rows, new: &Rows, mode: Mode, tally: &mut Tally) -> (Merged, Rows) {
    let all = &Rows::concat(&[old.clone(), new.clone()]);
    let column = |name, ty| all.column_or_nulls(&Heading::new(name, ty));
    let (starts, ends, procedures) =
        (column(EFFECTIVE_DATE, Type::Date), column(END_DATE, Type::Date), column(PROCEDURE_MODE, Type::Text));
    let loader = Loader { table, all, starts, ends, procedures, states_end: Stated::new(all, END_DATE) };
    let (keys, groups, lines) =
        (all.sort_keys(&table.key).groups(), column(GROUP, Type::Text), column(LINE, Type::Integer));
    let mut histories = vec![Periods::new(); keys.count()];
    for row in 0..old.len() {
        histories[keys.ids[row] as usize]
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
        // What the transaction has overwritten, to be put back if it fails.
        let (cleared_history, mut former) =
            (cleared.map(|key| std::mem::take(&mut histories[key as usize])), Vec::new());
        let load = |&row: &usize| match keys.ids[row] {
            key if cleared.is_some_and(|cleared| cleared != key) => {
                let message = format!("{} is not what the batch key names", all.describe(row, &table.key));
                Err((row, Reject::new(message, "send each key in a transaction of its own").into()))
            }
            key => {
                let (history, start) = (&mut histories[key as usize], loader.start(row));
                let before = history.range(..start).next_back().map(|(&start, &period)| (key, start, Some(period)));
                former.extend(before.into_iter().chain([(key, start, history.get(&start).copied())]));
                loader.load(history, row, &rows).map_err(|reject| (row, reject))
            }
        };
        match rows.iter().try_for_each(load) {
            Ok(()) => {}
            Err((row, reject)) => {
                for (key, start, period) in former.into_iter().rev() {
                    histories[key as usize].remove(&start);
                    histories[key as usize].extend(period.map(|period| (start, period)));
                }
                cleared.zip(cleared_history).into_iter().for_each(|(key, history)| histories[key as usize] = history);
                sent.iter().for_each(|row| is_accepted[row - old.len()] = false);
                let rejected =
                    groups.text(row).unwrap_or(if mode == Mode::Batch { "the key's batch" } else { "the row" }).into();
                tally.reject([at_row(Reject { rejected, rows: rows.len(), ..*reject }, all, row)]);
            }
        }
    }

    let periods: Vec<Period> = histories.into_iter().flat_map(Periods::into_values).collect();
    let merged = merge(table, old, &loader.rows_of(&periods), Unmatched::Go(&|_| true));
    let was_sent = |outcome: &&Outcome| {
        outcome.is_change() || outcome.new != NO_ROW && periods[outcome.new as usize].row >= old.len()
    };
    merged.outcomes.iter().filter(was_sent).for_each(|outcome| outcome.count(&mut tally.report.rows));
    tally.note_dates(new);
    (merged, where_true(new, is_accepted))
}

/// Two periods among whole histories that overlap as no load would let them. In an exclusive table, `is_fault` is told
/// whether the second merely takes over from an open one. In another table, only two stated ends can be at fault.
pub(crate) fn overlap(table: &Table, rows: &Rows, is_fault: impl Fn(bool) -> bool) -> Option<Reject> {
    let history = history_columns(table);
    let rows = rows.take(&rows.sort_keys(history.iter().chain(&[EFFECTIVE_DATE])).order());
    let (keys, date) = (rows.sort_keys(&history), |name| rows.column_or_nulls(&Heading::new(name, Type::Date)));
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
    let (key, file) = (rows.describe(a, &history), rows.shown(a, FILE));
    let message = format!("for {key}, the period {} overlaps the period {}, from {file}", span(b), span(a));
    Some(at_row(Reject::new(message, "both ends are inclusive"), &rows, b))
}

impl Loader<'_> {
    fn start(&self, row: usize) -> Date {
        self.starts.date(row).unwrap_or(Date::ALWAYS)
    }

    fn load(&self, history: &mut Periods, row: usize, transaction: &[usize]) -> Result<(), Box<Reject>> {
        let (start, procedure) = (self.start(row), self.procedures.text(row));
        let same_start = history.get(&start).copied().filter(|period| !transaction.contains(&period.row));
        if let Some(procedure) = procedure.filter(|&procedure| (procedure == "INSERT") != same_start.is_none()) {
            let problem = if same_start.is_none() { "no period starts" } else { "a period already starts" };
            return Err(Reject::new(
                format!("{procedure} cannot be done: {problem} on {start}"),
                "leave the procedure empty to insert or update as needed",
            )
            .into());
        }
        if same_start.is_some() {
            history.remove(&start);
        }
        if procedure == Some("DELETE") {
            return Ok(());
        }
        let end = if self.states_end.by(row) { self.ends.date(row) } else { same_start.and_then(|period| period.end) };
        let (before, after) = (history.range(..=start).next_back(), history.range(start..).next());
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
        history
            .range_mut(..start)
            .next_back()
            .into_iter()
            .for_each(|(_, open)| open.end = open.end.or(Some(start.plus(-1))));
        history.insert(start, Period { row, updated: same_start.map(|period| period.row), end });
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
        .with(Heading::new(STATED, Type::Text), all_stated(table, periods.len()))
    }
}

/// The columns whose rows make one history over time. In an exclusive table all sources share it.
pub(crate) fn history_columns(table: &Table) -> Vec<&str> {
    table.key.iter().map(String::as_str).chain((!table.exclusive).then_some(SOURCE)).collect()
}

/// The new rows whose stated end overlaps another row with a stated end, of one key and source.
pub(crate) fn overlaps(table: &Table, merged: &Merged) -> Vec<(u32, Reject)> {
    let rows = &merged.rows;
    let (Some(starts), Some(ends)) =
        (rows.get(EFFECTIVE_DATE), rows.get(END_DATE).filter(|ends| ends.null_count() < ends.len()))
    else {
        return Vec::new();
    };
    let history = rows.sort_keys(history_columns(table));
    let ended = merged.outcomes.iter().filter(|outcome| outcome.merged != NO_ROW).filter_map(|outcome| {
        let row = outcome.merged as usize;
        Some((outcome, row, DateRange { first: starts.date(row).unwrap_or(Date::ALWAYS), last: ends.date(row)? }))
    });
    let (mut refused, mut open) = (std::collections::BTreeMap::new(), Vec::new());
    for this in ended {
        open.retain(|&(_, row, span): &(_, usize, DateRange)| {
            history.keys()[row] == history.keys()[this.1] && span.last >= this.2.first
        });
        // A few are enough to refuse each row, and keep a file of nothing but overlaps from taking quadratic time.
        for (&one, &other) in open
            .iter()
            .rev()
            .take(8)
            .flat_map(|earlier| [(&this, earlier), (earlier, &this)])
            .filter(|(one, _)| one.0.is_change())
        {
            refused.entry(one.0.new).or_insert_with(|| {
                let place = if other.0.is_change() {
                    format!("on line {} of", rows.shown(other.1, LINE))
                } else {
                    "stored from".into()
                };
                let key = rows.describe(one.1, history_columns(table));
                let message = format!(
                    "the row of {key} for {} overlaps the one for {}, {place} {}",
                    one.2,
                    other.2,
                    rows.shown(other.1, FILE)
                );
                Reject::new(message, "both ends are inclusive; end the earlier row the day before the later one starts")
            });
        }
        open.push(this);
    }
    refused.into_iter().collect()
}
