//! The mode `full`: a source's complete list for one date.
//!
//! Beside its rows it stores one without a key. That is all it takes to end every earlier row of the source, also those
//! that arrive later, and to be undone like any other row.

use ruleoff_column::{Column, Heading, NO_ROW, Rows};
use ruleoff_schema::END_DATE;
use ruleoff_schema::{Date, DateRange, EFFECTIVE_DATE, SOURCE, SourceRule, Table, Type, thousands};
use ruleoff_store::{FILE, STATED, Timeline, TimelineSpec, key_column};
use std::collections::BTreeMap;

use super::periods::overlaps;
use super::{Merged, Unmatched, merge};
use crate::error::Result;
use crate::report::{Reject, Tally};
use crate::rows::where_true;

/// Why rows cannot be a complete list, if they cannot.
pub(crate) fn fault(rows: &Rows) -> Option<Reject> {
    let is_dated = rows
        .get(EFFECTIVE_DATE)
        .filter(|_| !rows.is_empty())
        .and_then(|dates| dates.date(0))
        .is_some_and(|date| date != Date::ALWAYS);
    let hint = "a complete list has rows, all of one source and one date; --set can give those";
    match rows.sort_keys([SOURCE, EFFECTIVE_DATE]).groups().count() {
        0 => Some(Reject::new("it has no rows", hint)),
        1 => (!is_dated).then(|| Reject::new("it has no effective_date", hint)),
        _ => Some(Reject::new("it has rows of several sources or dates", hint)),
    }
}

/// A table that lists are applied to. Its rows are kept by their starts, so that each list meets only those since the
/// list before it.
pub(crate) struct Lists<'a> {
    table: &'a Table,
    blank: Rows,
    days: BTreeMap<Date, Rows>,
}

impl<'a> Lists<'a> {
    pub fn new(table: &'a Table, rows: &Rows) -> Lists<'a> {
        let (starts, keys) =
            (rows.column_or_nulls(&Heading::new(EFFECTIVE_DATE, Type::Date)), rows.sort_keys([EFFECTIVE_DATE]));
        let day = |run: &[u32]| (starts.date(run[0] as usize).unwrap_or(Date::ALWAYS), rows.take(run));
        Lists { table, blank: rows.slice(0..0), days: keys.runs(&keys.order()).map(day).collect() }
    }

    /// Gives the row that marks the list, if that was accepted.
    pub fn apply(&mut self, list: Rows, force: bool, tally: &mut Tally) -> Result<Option<Rows>> {
        let (source, date) = (list.shown(0, SOURCE), list.column(EFFECTIVE_DATE)?.date(0).unwrap_or(Date::ALWAYS));
        let has_list = |(_, rows): &(&Date, &Rows)| {
            let mut marks = rows.get(&self.table.key[0]).into_iter().flat_map(Column::null_rows);
            marks.any(|row| crate::rows::text_at(rows, SOURCE, row) == Some(&source))
        };
        let first = self.days.range(..=date).rfind(has_list).map_or(Date::ALWAYS, |(&first, _)| first);
        // A stated end may overlap another on any date.
        let has_ends = list.get(END_DATE).is_some_and(|ends| ends.null_count() < ends.len());
        let reach = self
            .days
            .range(if has_ends { Date::ALWAYS..=Date::FOREVER } else { first..=date })
            .map(|(_, rows)| rows.clone());
        let old = Rows::joined([self.blank.clone()].into_iter().chain(reach).collect());
        let (merged, mark) =
            apply(self.table, &old.take(&old.sort_keys(self.table.identity()).order()), list, force, tally)?;
        let starts = merged.rows.column(EFFECTIVE_DATE)?;
        self.days.insert(date, where_true(&merged.rows, (0..starts.len()).map(|row| starts.date(row) == Some(date))));
        Ok(mark)
    }

    /// In no order.
    pub fn into_rows(self) -> Rows {
        Rows::joined([self.blank].into_iter().chain(self.days.into_values()).collect())
    }
}

fn apply(table: &Table, old: &Rows, list: Rows, force: bool, tally: &mut Tally) -> Result<(Merged, Option<Rows>)> {
    let (source, file) = (list.shown(0, SOURCE), list.shown(0, FILE));
    let date = list.get(EFFECTIVE_DATE).and_then(|dates| dates.date(0)).unwrap_or(Date::ALWAYS);
    let (sources, starts) = (old.column(SOURCE)?, old.column(EFFECTIVE_DATE)?);
    let of_source: Vec<u32> =
        (0..old.len() as u32).filter(|&row| sources.text(row as usize) == Some(&source)).collect();

    let spec = TimelineSpec::new(table, SourceRule::default(), Vec::new(), DateRange::day(date));
    let before = Timeline::of_rows(table, &spec, old.take(&of_source))?;
    let in_effect = |&key: &u32| before.find(key, date) != NO_ROW;
    let keys = key_column(&table.key.iter().filter_map(|name| list.get(name).cloned()).collect::<Vec<_>>());
    let standing = (0..before.key_count() as u32).filter(in_effect).count();
    let ended = standing - (0..list.len()).filter_map(|row| before.key(keys.text(row)?)).filter(in_effect).count();

    let mut mark = list.slice(0..1);
    mark.retain(|heading| [SOURCE, EFFECTIVE_DATE, FILE].contains(&heading.name.as_str()));
    mark.set(Heading::new(STATED, Type::Text), Column::of_text("", 1));
    let sent = Rows::concat(&[list.clone(), mark.clone()]);
    // A list that is sent again replaces the first one of its date.
    let is_of_list = |row: usize| sources.text(row) == Some(&source) && starts.date(row) == Some(date);
    let is_resent = old.column(&table.key[0])?.null_rows().any(is_of_list);
    let merged = merge(table, old, &sent, Unmatched::Go(&|row| is_resent && is_of_list(row)));

    let too_short = (2 * ended > standing && !force).then(|| {
        let message = format!(
            "as a complete list it would end {} of the {} keys that {source} has on {date}",
            thousands(ended),
            thousands(standing)
        );
        Reject::new(message, "if that is right, load it with --force")
    });
    if let Some(reject) = too_short.or_else(|| overlaps(table, &merged).into_iter().next().map(|(_, overlap)| overlap))
    {
        tally.reject([Reject { rows: list.len(), ..reject.of_file(&file) }]);
        return Ok((merge(table, old, &list.slice(0..0), Unmatched::Stay), None));
    }
    merged
        .outcomes
        .iter()
        .filter(|outcome| outcome.new as usize != list.len())
        .for_each(|outcome| outcome.count(&mut tally.report.rows));
    tally.report.dates.insert(date);
    tally.report.ended += ended;
    Ok((merged, Some(mark)))
}
