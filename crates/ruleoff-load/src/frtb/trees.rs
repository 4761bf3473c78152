//! Works out `path` and `desk` in the trees of books and legal entities, so that a query or a lookup needs no recursion.
//!
//! A move changes the path of everything below it. Those nodes get an implied row from that day on:
//!
//! ```text
//! sent      Swaps under Rates, from January     Rates under London, from January     Rates under Paris, from March
//! stored    Swaps  January  London/Rates/Swaps
//!           Swaps  March    Paris/Rates/Swaps   implied
//! ```

use std::collections::{BTreeMap, BTreeSet};

use ruleoff_column::{Column, Heading, Rows};
use ruleoff_schema::{Date, EFFECTIVE_DATE, END_DATE, SOURCE, Table, Type};
use ruleoff_store::{FILE, STATED};

use crate::apply::{all_stated, at_row};
use crate::report::{Refusal, Reject};

pub(crate) const TABLES: [&str; 2] = ["frtb.books", "frtb.legal_entities"];
const IS_IMPLIED: &str = "is_implied";
const MOST_LEVELS: usize = 100;

pub(crate) fn without_implied(rows: &Rows) -> Rows {
    let is_implied = rows.column(&Heading::new(IS_IMPLIED, Type::Boolean));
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

/// The whole table, of all rows that were sent.
pub(crate) fn completed(table: &Table, sent: &Rows) -> Result<Rows, Refusal> {
    let text = |name: &str| sent.column(&Heading::new(name, Type::Text));
    let (names, parents, flags, sources) = (text(&table.key[0]), text("parent"), text("frtb_desk"), text(SOURCE));
    let [starts, ends] = [EFFECTIVE_DATE, END_DATE].map(|name| sent.column(&Heading::new(name, Type::Date)));
    let start = |row: usize| starts.date(row).unwrap_or(Date::ALWAYS);
    if let Some(row) = (0..sent.len()).find(|&row| !sources.same(0, row)) {
        let [first, second] = [0, row].map(|row| sources.shown(row, Type::Text));
        let reject =
            Reject::new(format!("the tree would have two sources, {first} and {second}"), "load it all under one");
        return Err(at_row(reject, sent, row).into());
    }
    let mut changes: BTreeMap<Date, Vec<usize>> = BTreeMap::new();
    for row in 0..sent.len() {
        changes.entry(start(row)).or_default().push(row);
        if let Some(end) = ends.date(row) {
            changes.entry(end.plus(1)).or_default();
        }
    }
    let (mut in_effect, mut latest, mut made) = (BTreeMap::new(), BTreeMap::new(), Vec::new());
    for (&date, begun) in &changes {
        in_effect.extend(begun.iter().map(|&row| (names.text(row).unwrap_or_default(), row)));
        in_effect.retain(|_, &mut row| ends.date(row).is_none_or(|end| end >= date));
        for (&name, &row) in &in_effect {
            let parent = |node: &&str| parents.text(*in_effect.get(node)?).filter(|parent| parent != node);
            let mut line: Vec<&str> = std::iter::successors(Some(name), parent).take(MOST_LEVELS + 1).collect();
            if line.len() > MOST_LEVELS {
                return Err(circle(&line, date, sent, &in_effect));
            }
            let desk = line.iter().find_map(|node| desk(node, flags.text(*in_effect.get(node)?)?));
            line.reverse();
            let place = (line.join("/"), desk);
            if start(row) == date || latest.get(name) != Some(&place) {
                made.push((row as u32, date, place.clone()));
                latest.insert(name, place);
            }
        }
    }
    let mut rows = sent.take(&made.iter().map(|&(row, ..)| row).collect::<Vec<_>>());
    let is_implied = made.iter().map(|&(row, date, _)| (start(row as usize) != date).into());

    for (name, ty, column) in [
        (EFFECTIVE_DATE, Type::Date, Column::whole(made.iter().map(|(_, date, _)| date.days()).collect())),
        (IS_IMPLIED, Type::Boolean, Column::whole(is_implied.collect())),
        ("path", Type::Text, Column::from_texts(made.iter().map(|(.., (path, _))| Some(path)))),
        ("desk", Type::Text, Column::from_texts(made.iter().map(|(.., (_, desk))| *desk))),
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
