//! One key on several lines of a load.
//!
//! Lines that agree wherever both state a column become one row, so a flat file's repeated securities collapse. Lines
//! that disagree are all rejected: none is picked by chance. In a snapshot even identical lines are rejected, since they
//! may be two real holdings, unless the feed says to add them up.

use ruleoff_column::{Column, Heading, NO_ROW, Rows, SortKeys};
use ruleoff_schema::{Duplicates, Kind, Table, Type};
use ruleoff_store::{FILE, STATED, Stated};

use super::at_row;
use crate::map::LINE;
use crate::report::Reject;
use ruleoff_schema::PROCEDURE_MODE;

pub(super) struct Collapsed {
    /// One per key, sorted by the table's identity.
    pub rows: Rows,
    /// Each with its place in the rows that were given.
    pub clashes: Vec<(usize, Reject)>,
}

pub(super) fn collapse(table: &Table, rows: &Rows, duplicates: Duplicates) -> Collapsed {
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
        merged.set(values.heading.clone(), values.merged(&kept, duplicates));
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

/// Merges the rows of a table with a longer key into rows of `table`. An amount that only some of them have is unknown.
pub(super) fn roll_up([from, table]: [&Table; 2], details: &Rows) -> Rows {
    let keys = details.sort_keys(table.identity());
    let (order, mut rows) = (keys.order(), Rows::new(keys.groups().count()));
    let runs: Vec<&[u32]> = keys.runs(&order).collect();
    for (heading, column) in
        details.iter().filter(|(heading, _)| table.column(&heading.name).is_some() || heading.name == FILE)
    {
        let is_additive =
            [from, table].iter().filter_map(|table| table.column(&heading.name)).any(|column| column.additive);
        let values = Values { stated: None, is_additive, ..Values::new(table, details, heading, column) };
        let mut merged = values.merged(&runs, Duplicates::Sum);
        if values.is_additive {
            let is_known: Vec<bool> =
                runs.iter().map(|run| run.iter().all(|&row| !column.is_null(row as usize))).collect();
            merged = merged.with_nulls(Some(&is_known.into())).fitted(heading.ty, heading.ty).0;
        }
        rows.set(heading.clone(), merged);
    }
    rows
}

/// Fills in a table's sequence column, where a file leaves it empty, so that rows whose keys repeat are told apart.
/// They are numbered by their values and not by their lines, so the same rows get the same numbers in any order.
pub(super) fn number(table: &Table, mut rows: Rows) -> Rows {
    let Some((counter, by)) = table.sequence.split_first() else { return rows };
    let heading = Heading::new(counter, Type::Integer);
    let given = rows.column(&heading);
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

/// Whether a row's sequence was filled in. It is not stored.
pub(super) const NUMBERED: &str = "_numbered";

struct Values<'a> {
    heading: &'a Heading,
    column: &'a Column,
    /// `None` for a column that every row states.
    stated: Option<Stated<'a>>,
    is_additive: bool,
    /// For an amount in each row's own currency.
    currencies: Option<&'a Column>,
}

impl<'a> Values<'a> {
    fn new(table: &Table, rows: &'a Rows, heading: &'a Heading, column: &'a Column) -> Values<'a> {
        let name = heading.name.as_str();
        let may_be_unstated = name != PROCEDURE_MODE && table.is_attribute(name) || name == ruleoff_schema::END_DATE;
        let is_additive = table.column(name).is_some_and(|column| column.additive);
        let currencies = rows.get("currency").filter(|_| name.ends_with("_local"));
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

    /// Where rows are added up, additive columns sum, but not across currencies, and another is kept if the rows agree.
    fn merged(&self, runs: &[&[u32]], duplicates: Duplicates) -> Column {
        let sums = self.is_additive && duplicates != Duplicates::Error;
        let pick = |run: &&[u32]| {
            let is_mixed = |currencies: &Column| {
                let mut named = run.iter().filter_map(|&row| currencies.text(row as usize));
                named.next().is_some_and(|first| named.any(|other| other != first))
            };
            let is_unknown =
                if sums { self.currencies.is_some_and(is_mixed) } else { self.disagreement(run).is_some() };
            if is_unknown { NO_ROW } else { self.stating(run).next().map_or(run[0], |row| row as u32) }
        };
        let firsts = self.column.take(&runs.iter().map(pick).collect::<Vec<_>>());
        if !sums {
            return firsts;
        }
        let mut groups = vec![NO_ROW; self.column.len()];
        (0..).zip(runs).for_each(|(group, run)| run.iter().for_each(|&row| groups[row as usize] = group));
        self.column.sums(&groups, runs.len()).with_nulls(firsts.nulls())
    }

    /// Why the run's values cannot be added up.
    fn unsummable(&self, run: &[u32]) -> Option<&'static str> {
        let values = self.column.take(run);
        match values.null_count() {
            0 => values
                .sums(&vec![0; run.len()], 1)
                .fit(self.heading.ty, self.heading.ty)
                .is_err()
                .then_some("their sum is too large"),
            nulls => (nulls < run.len()).then_some("only some have a value"),
        }
    }
}

fn clash(table: &Table, rows: &Rows, columns: &[Values], run: &[u32], duplicates: Duplicates) -> Option<Reject> {
    let &[first, second, ..] = run else { return None };
    let place = |row: usize| format!("line {} of {}", rows.shown(row, LINE), rows.shown(row, FILE));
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
            advice(table)
        } else {
            "remove one of them, or load the later one on its own afterwards"
        };
        return Some(Reject::new(message, hint));
    }
    let twice = || twice(first as usize, second as usize);
    match duplicates {
        Duplicates::Error => (table.kind == Kind::Snapshot).then(|| Reject::new(twice(), advice(table))),
        Duplicates::Sum | Duplicates::SumAlike => {
            columns.iter().filter(|values| values.is_additive).find_map(|values| {
                let why = values.unsummable(run)?;
                let message = format!("{}, and their {} cannot be added up: {why}", twice(), values.heading.name);
                Some(Reject::new(message, "correct the lines, or use coalesce() in the feed where empty means zero"))
            })
        }
    }
}

fn advice(table: &Table) -> &'static str {
    match table.name.as_str() {
        "frtb.drc" => "remove one of them or, if the files are parts of one delivery, give --parts",
        _ => "remove one of them or, if both are real holdings, add them up with `duplicates = \"sum\"` in a feed",
    }
}
