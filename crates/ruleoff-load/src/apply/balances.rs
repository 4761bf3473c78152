//! Makes one row of `cash_balances` of an account's statements of one day, in whichever order and however often they come.
//!
//! The row lists its statements. A new one is set against those:
//!
//! ```text
//! the same content                                   it was sent again, and changes nothing
//! opens with another's close, or the other way       both count
//! else the same number, or the same opening          it corrects that one, whose entries go
//! ```

use std::collections::{BTreeMap, BTreeSet};

use ruleoff_column::{Column, Heading, Rows};
use ruleoff_schema::{Date, DateRange, EFFECTIVE_DATE, ENTITY_ID, Kind, Mode, PROCEDURE_MODE, SOURCE, Table, Type};
use ruleoff_store::{Extent, STATED};

use crate::delivery::{Delivery, Terms};
use crate::error::Result;
use crate::format::statements::{Amount, CORRECTION, INTERIM};
use crate::report::{Reject, at_row};
use crate::rows::{LINE, all_stated, stored_headings, text_at, where_true};
use crate::spelling::Spelling;
use crate::spelling::cells::Cells;
use crate::staged::Staged;

const STATEMENTS: &str = "statements";
const STATEMENT_ID: &str = "statement_id";
const BALANCES: [&str; 2] = ["opening_balance", "closing_balance"];
/// A statement of a longer period is not found to overlap one within it.
const MOST_DAYS: i64 = 370;

#[derive(Clone, PartialEq)]
struct Statement {
    id: String,
    number: String,
    opening_date: Option<Date>,
    opening: Option<Amount>,
    closing: Option<Amount>,
}

impl Statement {
    fn read(text: &str) -> Option<Statement> {
        let mut words = text.split_whitespace();
        let (id, number, opening_date) = (words.next()?.into(), words.next()?.into(), words.next()?.parse().ok());
        let mut balance = || Amount::read(words.next()?, '.');
        Some(Statement { id, number, opening_date, opening: balance(), closing: balance() })
    }

    fn leads_to(&self, next: &Statement) -> bool {
        self.closing.is_some() && self.closing == next.opening
    }

    /// Those of a day's statements that it takes the place of.
    fn replaces(&self, others: &[Statement]) -> Vec<bool> {
        // One that has not moved the balance leads to its own correction.
        let is_linked = |other: &Statement| {
            (other.leads_to(self) || self.leads_to(other))
                && (other.number != self.number || other.opening != self.opening)
        };
        let stands_apart = !others.iter().any(is_linked);
        let replaces = |other: &Statement| {
            let is_same = other.number == self.number && self.number != "-" && !is_linked(other);
            is_same
                || self.number == CORRECTION
                || other.number == INTERIM
                || stands_apart && self.opening.is_some() && self.opening == other.opening
        };
        others.iter().map(replaces).collect()
    }
}

impl std::fmt::Display for Statement {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let [opening, closing] =
            [self.opening, self.closing].map(|amount| amount.map_or("-".into(), |amount| amount.to_string()));
        write!(
            f,
            "{} {} {} {opening} {closing}",
            self.id,
            self.number,
            self.opening_date.map_or("-".into(), |date| date.to_string())
        )
    }
}

/// The opening that no statement closes with, and the closing that none opens with. Failing that, they go by their numbers.
fn ends(day: &[Statement]) -> [Option<Amount>; 2] {
    let (mut openings, mut closings) =
        (Vec::from_iter(day.iter().map(|it| it.opening)), Vec::from_iter(day.iter().map(|it| it.closing)));
    openings.retain(|opening| {
        closings
            .iter()
            .position(|closing| closing == opening && opening.is_some())
            .map(|place| closings.remove(place))
            .is_none()
    });
    [
        openings.first().copied().unwrap_or(day[0].opening),
        closings.last().copied().unwrap_or(day[day.len() - 1].closing),
    ]
}

pub(super) fn has_statements(delivery: &Delivery) -> bool {
    delivery.terms.is_of_statements
        && delivery.terms.mode == Mode::Upsert
        && delivery.table.name == "cash_balances"
        && delivery.rows.has_column(STATEMENTS)
}

/// By entity, source, account and currency, each date's statements.
type Known = BTreeMap<[String; 4], BTreeMap<Date, Vec<Statement>>>;

fn account_of(rows: &Rows, row: usize) -> [String; 4] {
    [ENTITY_ID, SOURCE, "account_id", "currency"].map(|name| rows.shown(row, name))
}

fn stored<'a>(staged: &mut Staged<'a>, table: &'a Table, sent: &Rows, dates: DateRange) -> Result<Known> {
    let (entities, mut known) =
        (BTreeSet::from_iter((0..sent.len()).filter_map(|row| text_at(sent, ENTITY_ID, row))), Known::new());
    let pending = staged.batches(table);
    pending.look_at(dates)?;
    let rows = pending.read(
        pending.keys().filter(|key| dates.contains(key.date) && entities.contains(&*key.entity)),
        &stored_headings(table),
    )?;
    for row in 0..rows.len() {
        let day = text_at(&rows, STATEMENTS, row).unwrap_or_default().split(';').filter_map(Statement::read).collect();
        known
            .entry(account_of(&rows, row))
            .or_default()
            .insert(rows.column(EFFECTIVE_DATE)?.date(row).unwrap_or(Date::ALWAYS), day);
    }
    Ok(known)
}

/// Another statement, of which one of the two lies within the other's days. Its entries would count twice.
fn overlap<'k>(days: &'k BTreeMap<Date, Vec<Statement>>, new: &Statement, date: Date) -> Option<&'k Date> {
    let covers = |(long, last): (&Statement, Date), (short, day): (&Statement, Date)| {
        long.opening_date.is_some_and(|first| first < day && day < last) && !short.leads_to(long)
    };
    let near = days.range(new.opening_date.unwrap_or(date).min(date)..=date.plus(MOST_DAYS));
    near.into_iter()
        .find(|&(&day, others)| {
            others.iter().any(|other| covers((new, date), (other, day)) || covers((other, day), (new, date)))
        })
        .map(|(day, _)| day)
}

/// Gives a file's balances those of their whole day, and takes out the entries of the statements that no longer count.
pub(super) fn settle<'a>(staged: &mut Staged<'a>, file: &mut Vec<Delivery<'a>>) -> Result<()> {
    let Some(delivery) = file.iter_mut().find(|delivery| has_statements(delivery)) else { return Ok(()) };
    let (table, store) = (delivery.table, staged.snapshot.store());
    let sent = delivery.rows.take().whole(store)?;
    let described = |row: usize| {
        [STATEMENTS, BALANCES[0], BALANCES[1]]
            .map(|name| sent.get(name).and_then(|values| values.spelled(row, Type::DECIMAL)).unwrap_or("-".into()))
    };
    let dates = sent.column(EFFECTIVE_DATE)?;
    let all: Vec<_> = (0..sent.len())
        .filter_map(|row| Some((row, dates.date(row)?, Statement::read(&described(row).join(" "))?)))
        .collect();
    let Some(span) = DateRange::spanning(all.iter().flat_map(|(_, date, new)| {
        [new.opening_date.unwrap_or(*date).max(date.plus(-MOST_DAYS)), date.plus(MOST_DAYS), *date]
    })) else {
        return Ok(());
    };
    staged.apply_upserts()?;
    staged.rely_on(&table.name);
    let mut known = stored(staged, table, &sent, span)?;
    // The last row of each account's day, the statements whose entries are not loaded, and those whose stored entries go.
    let (mut last, mut dropped, mut replaced) = (BTreeMap::new(), BTreeSet::new(), BTreeSet::new());
    for (row, date, new) in all {
        let account = account_of(&sent, row);
        let days = known.entry(account.clone()).or_default();
        if let Some(other) = overlap(days, &new, date) {
            let which = format!("the statement of the account {} for {date}", account[2]);
            let reject = Reject::new(
                format!("{which} covers days of the one for {other}, so their entries would count twice"),
                "load only one of the two; `ruleoff undo` takes back the other's load",
            );
            let mut reject = Reject { rejected: which, ..at_row(reject, &sent, row) };
            reject.omissions.push(reject.row.omission(table, Extent::Batch));
            staged.tally(table).reject([reject]);
            dropped.insert(new.id);
            continue;
        }
        let day = days.entry(date).or_default();
        if new.number == INTERIM && day.iter().any(|other| other.number != INTERIM) {
            dropped.insert(new.id);
        } else if day.iter().all(|other| other.id != new.id) {
            let mut goes = new.replaces(day).into_iter();
            for old in day.extract_if(.., |_| goes.next() == Some(true)) {
                dropped.insert(old.id.clone());
                replaced.insert((account[0].clone(), old.id));
            }
            dropped.remove(&new.id);
            replaced.remove(&(account[0].clone(), new.id.clone()));
            day.push(new);
            day.sort_by(|a, b| (a.number.len(), &a.number, &a.id).cmp(&(b.number.len(), &b.number, &b.id)));
        }
        last.insert((account, date), row as u32);
    }

    let (mut rows, days) = (
        sent.take(&Vec::from_iter(last.values().copied())),
        Vec::from_iter(last.keys().map(|(account, date)| &known[account][date])),
    );
    let lists = days.iter().map(|day| Some(Vec::from_iter(day.iter().map(Statement::to_string)).join("; ")));
    rows.set(Heading::new(STATEMENTS, Type::Text), Column::from_texts(lists));
    for (nth, name) in BALANCES.into_iter().enumerate() {
        let mut cells = Cells::new(name, Type::DECIMAL, &[]);
        days.iter()
            .for_each(|day| cells.extend(&[&ends(day)[nth].map(|amount| amount.to_string()).unwrap_or_default()]));
        rows.set(Heading::new(name, Type::DECIMAL), cells.read(&Spelling::PLAIN).column);
    }
    delivery.rows.add(
        store,
        rows.with(
            Heading::new(STATED, Type::Text),
            Column::of_text(&[STATEMENTS, BALANCES[0], BALANCES[1]].join(","), days.len()),
        ),
    )?;
    if dropped.is_empty() {
        return Ok(());
    }
    let name = delivery.file.clone();
    for entries in file.iter_mut().filter(|delivery| delivery.table.column(STATEMENT_ID).is_some()) {
        entries.revise(store, |rows| {
            *rows = where_true(
                rows,
                (0..rows.len()).map(|row| text_at(rows, STATEMENT_ID, row).is_none_or(|id| !dropped.contains(id))),
            );
            Ok(Vec::new())
        })?;
    }
    for table in staged
        .project
        .tables
        .values()
        .filter(|table| table.kind == Kind::Event && table.column(STATEMENT_ID).is_some() && !replaced.is_empty())
    {
        file.push(deletions(staged, table, &name, &replaced)?);
    }
    Ok(())
}

/// Of the stored entries of some statements, each with its entity.
fn deletions<'a>(
    staged: &mut Staged<'a>,
    table: &'a Table,
    file: &str,
    statements: &BTreeSet<(String, String)>,
) -> Result<Delivery<'a>> {
    let (entities, mut delivery) = (
        BTreeSet::from_iter(statements.iter().map(|(entity, _)| &**entity)),
        Delivery::new(table, file, Terms::upsert()),
    );
    let (store, pending) = (staged.snapshot.store(), staged.batches(table));
    pending.look_at(DateRange::ALL)?;
    for key in pending.keys().filter(|key| entities.contains(&*key.entity)) {
        let rows = pending.read([key], &stored_headings(table))?;
        let goes = where_true(
            &rows,
            (0..rows.len()).map(|row| statements.contains(&(key.entity.to_string(), rows.shown(row, STATEMENT_ID)))),
        );
        let len = goes.len();
        let goes = goes
            .with(Heading::new(PROCEDURE_MODE, Type::Text), Column::of_text("DELETE", len))
            .with(Heading::new(STATED, Type::Text), all_stated(table, len));
        delivery.rows.add(store, goes.with(Heading::new(LINE, Type::Integer), Column::whole(vec![0; len])))?;
    }
    Ok(delivery)
}
