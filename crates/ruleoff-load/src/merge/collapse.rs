//! One key on several lines of a load.
//!
//! Lines that agree wherever both state a column become one row, so a flat file's repeated securities collapse. Lines
//! that disagree are all rejected: none is picked by chance. In a snapshot even identical lines are rejected, since they
//! may be two real holdings, unless the feed says to add them up. So are an event's in one file, which may be two fills.

use std::collections::BTreeMap;

use ruleoff_column::{Column, Heading, NO_ROW, Rows, SortKeys};
use ruleoff_schema::{Duplicates, Kind, PROCEDURE_MODE, Table, Type};
use ruleoff_store::{FILE, STATED, Stated};

use crate::report::{Reject, at_row};
use crate::rows::identifiers::identifier_column;
use crate::rows::{LINE, where_true};

pub(crate) struct Collapsed {
    /// One per key, sorted by the table's identity.
    pub rows: Rows,
    /// Each with its place in the rows that were given.
    pub clashes: Vec<(usize, Reject)>,
}

pub(crate) fn collapse(table: &Table, rows: &Rows, duplicates: Duplicates) -> Collapsed {
    let keys = rows.sort_keys(table.identity());
    let order = keys.order();
    if keys.runs(&order).all(|run| run.len() == 1) {
        return Collapsed { rows: rows.take(&order), clashes: Vec::new() };
    }
    let is_told = |name: &str| table.column(name).is_some() || name == PROCEDURE_MODE;
    let columns: Vec<Values> = rows
        .iter()
        .filter(|(heading, _)| is_told(&heading.name))
        .map(|(heading, column)| Values::new(table, rows, heading, column))
        .collect();
    let (mut kept, mut clashes): (Vec<&[u32]>, _) = (Vec::new(), Vec::new());
    for run in keys.runs(&order) {
        match clash(table, rows, &columns, run, duplicates) {
            None => kept.push(run),
            Some(reject) => clashes.extend(run.iter().map(|&row| {
                (row as usize, Reject { is_echo: row != run[0], ..at_row(reject.clone(), rows, row as usize) })
            })),
        }
    }
    let mut merged = rows.take(&kept.iter().map(|run| run[0]).collect::<Vec<_>>());
    for values in &columns {
        let picks = values.picks(&kept, duplicates);
        merged.set(values.heading.clone(), values.merged(&kept, &picks, duplicates));
        // Identifiers go with the column that they stand for.
        if let Some((heading, identifiers)) = rows.entry(&identifier_column(&values.heading.name)) {
            merged.set(heading.clone(), identifiers.take(&picks));
        }
    }
    let stated = |run: &&[u32]| {
        let stated = columns.iter().filter(|values| {
            values.stated.as_ref().is_some_and(|stated| run.iter().any(|&row| stated.by(row as usize)))
        });
        Some(stated.map(|values| values.heading.name.as_str()).collect::<Vec<_>>().join(","))
    };
    if rows.get(STATED).and_then(Column::as_text).is_some_and(|(_, lists)| lists.size() > 1) {
        merged.set(Heading::new(STATED, Type::Text), Column::from_texts(kept.iter().map(stated)));
    }
    Collapsed { rows: merged, clashes }
}

/// Merges the rows of a table with a longer key into rows of `table`. Where they cannot be added up there is no row, and
/// a fault with the place of one of them.
pub(crate) fn roll_up([from, table]: [&Table; 2], details: &Rows) -> (Rows, Vec<(usize, Reject)>) {
    let shared = details.iter().filter(|(heading, _)| table.column(&heading.name).is_some() || heading.name == FILE);
    let of_column = |(heading, column)| {
        let values = Values::new(table, details, heading, column);
        let is_additive = values.is_additive || from.column(&values.heading.name).is_some_and(|column| column.additive);
        Values { stated: None, is_additive, ..values }
    };
    let columns: Vec<Values> = shared.map(of_column).collect();
    let keys = details.sort_keys(table.identity());
    let order = keys.order();
    let mut runs: Vec<&[u32]> = keys.runs(&order).collect();
    let (mut rows, mut unsummable) = (Rows::new(runs.len()), BTreeMap::new());
    for values in &columns {
        let (picks, ty) = (values.picks(&runs, Duplicates::Sum), values.heading.ty);
        let mut merged = values.merged(&runs, &picks, Duplicates::Sum);
        if values.is_additive {
            let (fitted, misfits) = merged.fitted(ty, ty);
            let is_partial = |&run: &usize| picks[run] != NO_ROW && values.is_partial(runs[run]);
            let partial = (0..runs.len()).filter(is_partial).map(|run| (run, ONLY_SOME));
            for (run, why) in partial.chain(misfits.iter().map(|misfit| (misfit.row, TOO_LARGE))) {
                unsummable.entry(run).or_insert((&values.heading.name, why));
            }
            merged = fitted;
        }
        rows.set(values.heading.clone(), merged);
    }
    let fault = |(&run, (name, why)): (&usize, &(&String, &str))| {
        let row = std::mem::take(&mut runs[run])[0] as usize;
        let key = details.describe(row, table.identity());
        let message = format!("the {} of {key} cannot be added up in {name}: {why}", from.name);
        let hint = format!("correct them, with 0 where there is none, or send the {} themselves", table.name);
        (
            row,
            Reject {
                rejected: format!("their row of {}", table.name),
                rows: 0,
                ..at_row(Reject::new(message, hint), details, row)
            },
        )
    };
    let faults = unsummable.iter().map(fault).collect();
    (where_true(&rows, runs.iter().map(|run| !run.is_empty())), faults)
}

const ONLY_SOME: &str = "only some have a value";
const TOO_LARGE: &str = "their sum is too large";

/// Fills in a table's sequence column, where a file leaves it empty, so that rows whose keys repeat are told apart.
/// They are numbered by their values and not by their lines, so the same rows get the same numbers in any order.
pub(crate) fn number(table: &Table, mut rows: Rows) -> Rows {
    let Some((counter, by)) = table.sequence.split_first() else { return rows };
    let heading = Heading::new(counter, Type::Integer);
    let given = rows.column_or_nulls(&heading);
    let shared = rows.sort_keys(table.identity().into_iter().filter(|name| name != counter));
    let values = by.iter().map(String::as_str).chain(table.column_names().filter(|name| table.is_attribute(name)));
    let order = values.filter_map(|name| rows.get(name)).fold(shared.clone(), SortKeys::then).order();
    let mut numbers = vec![0; rows.len()];
    shared.runs(&order).flat_map(|run| run.iter().zip(1..)).for_each(|(&row, number)| numbers[row as usize] = number);
    rows.set(
        Heading::new(NUMBERED, Type::Boolean),
        Column::whole((0..rows.len()).map(|row| given.is_null(row).into()).collect()),
    );
    rows.with(heading, given.or(Type::Integer, &Column::whole(numbers)))
}

/// Where several stored rows share a key but for their sequence, an upsert must say which it means, or send them all.
/// So must one whose key is partly empty, and that differs from the stored row in what comes first in their order, as a
/// second lot without a number does. Gives those of `new` that do neither.
pub(crate) fn guesses(table: &Table, old: &Rows, new: &Rows) -> Vec<(usize, Reject)> {
    let (Some(counter), Some(numbered)) = (table.sequence.first(), new.get(NUMBERED)) else { return Vec::new() };
    let shared: Vec<&str> = table.identity().into_iter().filter(|name| name != counter).collect();
    let both = Rows::concat(&[old.clone(), new.clone()]);
    let groups = both.sort_keys(&shared).groups();
    let mut sizes = vec![[0, 0]; groups.count()];
    groups.ids.iter().enumerate().for_each(|(row, &group)| sizes[group as usize][usize::from(row >= old.len())] += 1);
    let is_another = |row: usize, group: usize| {
        let (stored, sent) = (groups.first_rows[group] as usize, old.len() + row);
        let differs = |first: &Column| !first.is_null(stored) && !first.is_null(sent) && !first.same(stored, sent);
        shared.iter().any(|name| both.get(name).is_none_or(|values| values.is_null(sent)))
            && table.sequence.get(1).and_then(|name| both.get(name)).is_some_and(differs)
    };
    let is_guess = |&row: &usize| {
        let group = groups.ids[old.len() + row] as usize;
        let [stored, sent] = sizes[group];
        numbered.is_true(row) && (stored > 1 && stored != sent || [stored, sent] == [1, 1] && is_another(row, group))
    };
    let reject = |row| {
        let message = format!("it may mean another row than those stored for {}", new.describe(row, &shared));
        let hint = format!("say which is meant with `{counter}`, or send the whole batch");
        (row, at_row(Reject::new(message, hint), new, row))
    };
    (0..new.len()).filter(is_guess).map(reject).collect()
}

/// Whether a row's sequence was filled in. It is not stored.
pub(crate) const NUMBERED: &str = "_numbered";

struct Values<'a> {
    heading: &'a Heading,
    column: &'a Column,
    /// `None` for a column that every row states.
    stated: Option<Stated<'a>>,
    is_additive: bool,
    /// For a number that may be in each row's own currency: a local amount, or one that is not additive, as a price is.
    currencies: Option<&'a Column>,
}

impl<'a> Values<'a> {
    fn new(table: &Table, rows: &'a Rows, heading: &'a Heading, column: &'a Column) -> Values<'a> {
        let name = heading.name.as_str();
        let may_be_unstated = name != PROCEDURE_MODE && table.is_attribute(name) || name == ruleoff_schema::END_DATE;
        let is_additive = table.column(name).is_some_and(|column| column.additive);
        let is_price =
            !is_additive && table.is_attribute(name) && matches!(heading.ty, Type::Decimal { .. } | Type::Double);
        let currencies = rows.get("currency").filter(|_| name.ends_with("_local") || is_price);
        Values { heading, column, stated: may_be_unstated.then(|| Stated::new(rows, name)), is_additive, currencies }
    }

    fn stating(&self, run: &[u32]) -> impl Iterator<Item = usize> {
        run.iter().map(|&row| row as usize).filter(|&row| self.stated.as_ref().is_none_or(|stated| stated.by(row)))
    }

    fn disagreement(&self, run: &[u32]) -> Option<(usize, usize)> {
        let mut rows = self.stating(run);
        let first = rows.next()?;
        rows.find(|&row| !self.column.same(first, row)).map(|other| (first, other))
    }

    /// For each run, a row that has its value, or [`NO_ROW`] where that is unknown: where rows that are added up disagree
    /// on a column that is not additive, or on the currency that it is in. An empty currency is one of its own.
    fn picks(&self, runs: &[&[u32]], duplicates: Duplicates) -> Vec<u32> {
        let adds_up = duplicates != Duplicates::Error;
        let pick = |run: &&[u32]| {
            let is_mixed = |currencies: &Column| run.iter().any(|&row| !currencies.same(run[0] as usize, row as usize));
            let is_unknown = adds_up && self.currencies.is_some_and(is_mixed)
                || !(adds_up && self.is_additive) && self.disagreement(run).is_some();
            if is_unknown { NO_ROW } else { self.stating(run).next().map_or(run[0], |row| row as u32) }
        };
        runs.iter().map(pick).collect()
    }

    fn merged(&self, runs: &[&[u32]], picks: &[u32], duplicates: Duplicates) -> Column {
        let firsts = self.column.take(picks);
        if !self.is_additive || duplicates == Duplicates::Error {
            return firsts;
        }
        let mut groups = vec![NO_ROW; self.column.len()];
        (0..).zip(runs).for_each(|(group, run)| run.iter().for_each(|&row| groups[row as usize] = group));
        self.column.sums(&groups, runs.len()).with_nulls(firsts.nulls())
    }

    fn is_partial(&self, run: &[u32]) -> bool {
        run.iter().any(|&row| self.column.is_null(row as usize) != self.column.is_null(run[0] as usize))
    }

    /// Why the run's values cannot be added up.
    fn unsummable(&self, run: &[u32]) -> Option<&'static str> {
        let (values, ty) = (self.column.take(run), self.heading.ty);
        match values.null_count() {
            0 => values.sums(&vec![0; run.len()], 1).fit(ty, ty).is_err().then_some(TOO_LARGE),
            _ => self.is_partial(run).then_some(ONLY_SOME),
        }
    }
}

fn clash(table: &Table, rows: &Rows, columns: &[Values], run: &[u32], duplicates: Duplicates) -> Option<Reject> {
    let &[first, second, ..] = run else { return None };
    let place = |row: usize| match rows.get(LINE).and_then(|lines| lines.integer(row)) {
        Some(line) => format!("line {line} of {}", rows.shown(row, FILE)),
        None => format!("a line of {}", rows.shown(row, FILE)),
    };
    let key =
        || rows.describe(first as usize, table.identity()).replace("effective_date 0001-01-01", "no effective_date");
    let twice = |a: usize, b: usize| format!("{} stands on {} and on {}", key(), place(a), place(b));
    let is_fixed = |values: &&Values| match duplicates {
        Duplicates::Error => true,
        Duplicates::Sum => values.stated.is_none(),
        Duplicates::SumAlike => !values.is_additive,
    };
    if let Some((values, (a, b))) =
        columns.iter().filter(is_fixed).find_map(|values| Some((values, values.disagreement(run)?)))
    {
        let (name, ty) = (&values.heading.name, values.heading.ty);
        let message =
            format!("{}, with {name} {} and {}", twice(a, b), values.column.shown(a, ty), values.column.shown(b, ty));
        let hint = if duplicates == Duplicates::SumAlike {
            "lines of one key add up only if they agree in all else; correct one, or give it a key of its own"
        } else if table.kind == Kind::Snapshot {
            advice(table, rows, run)
        } else {
            "remove one of them, or load the later one on its own afterwards"
        };
        return Some(Reject::new(message, hint));
    }
    match duplicates {
        Duplicates::Error => {
            let is_real = |&(a, b): &(usize, usize)| match table.kind {
                Kind::Snapshot => true,
                // A later file may well send an event again, and a later record may add to it.
                Kind::Event => rows
                    .get(FILE)
                    .into_iter()
                    .chain(columns.iter().map(|values| values.column))
                    .all(|column| column.same(a, b)),
                Kind::Reference => false,
            };
            let pair = run.windows(2).map(|pair| (pair[0] as usize, pair[1] as usize)).find(is_real);
            pair.map(|(a, b)| Reject::new(twice(a, b), advice(table, rows, run)))
        }
        Duplicates::Sum | Duplicates::SumAlike => {
            columns.iter().filter(|values| values.is_additive).find_map(|values| {
                let why = values.unsummable(run)?;
                let message = format!(
                    "{}, and their {} cannot be added up: {why}",
                    twice(first as usize, second as usize),
                    values.heading.name
                );
                Some(Reject::new(message, "correct the lines, or use coalesce() in the feed where empty means zero"))
            })
        }
    }
}

/// What a file has in place of an identifier that it lacks.
pub(crate) fn is_placeholder(id: &str) -> bool {
    let words = [
        "unassigned",
        "unknown",
        "not available",
        "notavailable",
        "n.a",
        "nil",
        "tbd",
        "dummy",
        "other",
        "none",
        "n/a",
        "null",
        "#n/a",
    ];
    words.contains(&&*id.to_lowercase())
        || !id.is_empty() && id.chars().all(|c| !c.is_alphanumeric())
        || id.len() > 5 && (id.bytes().all(|byte| byte == b'0') || id.bytes().all(|byte| byte == b'9'))
}

fn advice(table: &Table, rows: &Rows, run: &[u32]) -> &'static str {
    let has_placeholder = table
        .key
        .iter()
        .any(|name| rows.get(name).and_then(|keys| keys.text(run[0] as usize)).is_some_and(is_placeholder));
    match table.kind {
        _ if has_placeholder => {
            "that is no identifier, so these are different things: list it under `null_values` in a feed, and key them by another column with `coalesce`"
        }
        _ if table.comes_in_parts => "remove one of them or, if the files are parts of one delivery, give --parts",
        Kind::Event => {
            "remove one of them or, if both are real, give each a key of its own or add them up with `duplicates = \"sum\"` in a feed"
        }
        _ => {
            "if they are different holdings, give each a key of its own in a feed; only if they are lots of one, add them up with `duplicates = \"sum\"`; or remove one"
        }
    }
}
