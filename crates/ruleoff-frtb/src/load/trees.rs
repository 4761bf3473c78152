//! Works out `path` and `desk` in the trees of books and legal entities, so that a query or a lookup needs no recursion.
//!
//! A move changes the path of everything below it. Those nodes get an implied row from that day on:
//!
//! ```text
//! sent      Swaps under Rates, from January     Rates under London, from January     Rates under Paris, from March
//! stored    Swaps  January  London/Rates/Swaps
//!           Swaps  March    Paris/Rates/Swaps   implied
//! ```
//!
//! A book's desk may also come in a file of its own. A book that only that file has gets implied rows too.

use std::collections::{BTreeMap, BTreeSet};

use ruleoff_column::{Column, Heading, NO_ROW, Rows};
use ruleoff_load::Reject;
use ruleoff_load::extension::{Refusal, all_stated, at_row, unreadable};
use ruleoff_schema::{DEFAULT_SOURCE, Date, EFFECTIVE_DATE, END_DATE, SOURCE, Table, Type};
use ruleoff_store::{FILE, STATED};

pub(crate) const BOOKS: &str = "frtb.books";
pub(crate) const BOOK_DESKS: &str = "frtb.book_desks";
pub(crate) const LEGAL_ENTITIES: &str = "frtb.legal_entities";
const IS_IMPLIED: &str = "is_implied";
const MOST_LEVELS: usize = 100;

pub(crate) fn without_implied(rows: &Rows) -> Rows {
    let is_implied = rows.column_or_nulls(&Heading::new(IS_IMPLIED, Type::Boolean));
    rows.take(&(0..rows.len() as u32).filter(|&row| !is_implied.is_true(row as usize)).collect::<Vec<_>>())
}

/// What FRTBDesk makes of a node: `Y` the desk itself, and a name a part of that desk.
fn desk<'r>(node: &'r str, flag: &'r str) -> Option<&'r str> {
    match flag.to_lowercase().as_str() {
        "y" | "yes" | "true" | "1" => Some(node),
        "n" | "no" | "false" | "0" => None,
        _ => Some(flag),
    }
}

/// The rows that were sent for one table, taken through time.
struct Walk<'r> {
    rows: &'r Rows,
    names: Option<&'r Column>,
    ends: Option<&'r Column>,
    /// The dates on which anything changes, each with the rows that begin on it.
    changes: BTreeMap<Date, Vec<usize>>,
    in_effect: BTreeMap<&'r str, usize>,
}

impl<'r> Walk<'r> {
    fn new(rows: &'r Rows, key: &str) -> Walk<'r> {
        let (changes, in_effect) = Default::default();
        let mut walk = Walk { rows, names: rows.get(key), ends: rows.get(END_DATE), changes, in_effect };
        for row in 0..rows.len() {
            walk.changes.entry(walk.start(row)).or_default().push(row);
            if let Some(end) = walk.ends.and_then(|ends| ends.date(row)) {
                walk.changes.entry(end.plus(1)).or_default();
            }
        }
        walk
    }

    fn start(&self, row: usize) -> Date {
        self.rows.get(EFFECTIVE_DATE).and_then(|starts| starts.date(row)).unwrap_or(Date::ALWAYS)
    }

    fn step_to(&mut self, date: Date) {
        let (names, ends, begun) = (self.names, self.ends, self.changes.get(&date).into_iter().flatten());
        self.in_effect.extend(begun.filter_map(|&row| Some((names?.text(row)?, row))));
        self.in_effect.retain(|_, &mut row| ends.and_then(|ends| ends.date(row)).is_none_or(|end| end >= date));
    }

    fn text(&self, node: &str, column: &str) -> Option<&'r str> {
        self.rows.get(column)?.text(*self.in_effect.get(node)?)
    }
}

/// Refuses rows of two sources, since nothing here ranks them.
pub(crate) fn only_source(rows: &Rows) -> Result<String, Refusal> {
    let sources = rows.column(SOURCE).map_err(unreadable)?;
    match (0..rows.len()).find(|&row| !sources.same(0, row)) {
        Some(row) => {
            let [first, second] = [0, row].map(|row| sources.shown(row, Type::Text));
            let message = format!("the tree would have two sources, {first} and {second}");
            Err(at_row(Reject::new(message, "load it all under one"), rows, row).into())
        }
        None if rows.is_empty() => Ok(DEFAULT_SOURCE.into()),
        None => Ok(sources.shown(0, Type::Text)),
    }
}

/// The whole table, of all rows that were sent for it and for [`BOOK_DESKS`].
pub(crate) fn completed(table: &Table, sent: &Rows, desks: &Rows) -> Result<Rows, Refusal> {
    let (source, key) = (only_source(sent)?, table.key[0].as_str());
    let (mut tree, mut desks) = (Walk::new(sent, key), Walk::new(desks, key));
    let dates: BTreeSet<Date> = tree.changes.keys().chain(desks.changes.keys()).copied().collect();
    let (mut mapped, mut latest, mut made) = (BTreeSet::new(), BTreeMap::new(), Vec::new());
    for date in dates {
        tree.step_to(date);
        desks.step_to(date);
        mapped.extend(desks.in_effect.keys().copied());
        let outside = mapped.iter().filter(|name| !tree.in_effect.contains_key(*name)).map(|&name| (name, NO_ROW));
        for (name, row) in tree.in_effect.iter().map(|(&name, &row)| (name, row as u32)).chain(outside) {
            let parent = |node: &&str| tree.text(node, "parent").filter(|parent| parent != node);
            let mut line: Vec<&str> = std::iter::successors(Some(name), parent).take(MOST_LEVELS + 1).collect();
            if line.len() > MOST_LEVELS {
                return Err(circle(&line, date, sent, &tree.in_effect));
            }
            let desk = line
                .iter()
                .find_map(|node| desks.text(node, "desk").or_else(|| desk(node, tree.text(node, "frtb_desk")?)));
            line.reverse();
            let place = (row, line.join("/"), desk);
            if latest.get(name) != Some(&place) {
                made.push((name, date, place.clone()));
                latest.insert(name, place);
            }
        }
    }
    let mut rows = sent.take(&made.iter().map(|&(.., (row, ..))| row).collect::<Vec<_>>());
    let is_implied =
        made.iter().map(|&(_, date, (row, ..))| (row == NO_ROW || tree.start(row as usize) != date).into());

    for (name, ty, column) in [
        (key, Type::Text, Column::from_texts(made.iter().map(|(name, ..)| Some(name)))),
        (SOURCE, Type::Text, Column::of_text(&source, made.len())),
        (EFFECTIVE_DATE, Type::Date, Column::whole(made.iter().map(|(_, date, _)| date.days()).collect())),
        (IS_IMPLIED, Type::Boolean, Column::whole(is_implied.collect())),
        ("path", Type::Text, Column::from_texts(made.iter().map(|(.., (_, path, _))| Some(path)))),
        ("desk", Type::Text, Column::from_texts(made.iter().map(|(.., (.., desk))| *desk))),
        (STATED, Type::Text, all_stated(table, made.len())),
    ] {
        rows.set(Heading::new(name, ty), column);
    }
    rows.retain(|heading| table.column(&heading.name).is_some() || [STATED, FILE].contains(&heading.name.as_str()));
    Ok(rows)
}

fn circle(line: &[&str], date: Date, sent: &Rows, in_effect: &BTreeMap<&str, usize>) -> Refusal {
    let last = line[MOST_LEVELS];
    let circle = line[..MOST_LEVELS].iter().rposition(|&node| node == last).map(|first| &line[first..]);
    let from = if date == Date::ALWAYS { String::new() } else { format!(" from {date}") };
    let message = match circle {
        Some(circle) => format!("the tree would go round in a circle{from}: {}", circle.join(" under ")),
        None => format!("the tree would have more than {MOST_LEVELS} levels{from}"),
    };
    let rows: BTreeSet<usize> = circle.unwrap_or(line).iter().filter_map(|node| in_effect.get(node).copied()).collect();
    let placed = rows.into_iter().map(|row| at_row(Reject::new(&message, "correct a Parent"), sent, row));
    placed.max_by_key(|reject| reject.line).unwrap_or_default().into()
}
