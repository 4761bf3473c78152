//! One source's story of each key: when each row ends, and what its unstated columns read as.

use ruleoff_column::{Column, Heading, Rows};
use ruleoff_schema::{Date, DateRange, EFFECTIVE_DATE, END_DATE, Edition, Merge, SOURCE, Table, Type};

use super::Stated;
use crate::{Result, Snapshot};

pub struct Versions {
    /// As they were sent, sorted by key, source and start.
    pub(super) rows: Rows,
    /// From each row's start to its stated end, or to the day before its source's next row if that is sooner.
    pub(super) spans: Vec<DateRange>,
    /// Whether a row takes over from the one before it without a gap, and so may inherit.
    continues: Vec<bool>,
    /// Whether a row outlasts its age, as its end is stated. It is empty if none does.
    lasts: Vec<bool>,
    max_age_days: Option<u32>,
}

impl Versions {
    /// Every version, with the given columns beside the key, source and dates.
    pub fn read(snapshot: &Snapshot, table: &Table, columns: &[Heading]) -> Result<Versions> {
        let columns = [columns, &[Heading::new(END_DATE, Type::Date)]].concat();
        let rows = snapshot.reference_rows(table, &columns, DateRange::ALL, None::<fn(&Rows) -> _>)?;
        Ok(Versions::new(table, rows, snapshot.edition()))
    }

    pub(super) fn new(table: &Table, mut rows: Rows, edition: Edition) -> Versions {
        // The rows that mark complete lists have no key, so they are sorted last.
        let keyed = rows.len() - table.key.first().and_then(|key| rows.get(key)).map_or(0, Column::null_count);
        let list = |row: usize| Some((rows.get(SOURCE)?.text(row)?.to_string(), rows.get(EFFECTIVE_DATE)?.date(row)?));
        let lists: Vec<(String, Date)> = (keyed..rows.len()).filter_map(list).collect();
        rows = rows.slice(0..keyed);
        let sources = rows.column_or_nulls(&Heading::new(SOURCE, Type::Text));
        let next_list = |row: usize, after: Date| {
            let source = sources.text(row).filter(|_| !lists.is_empty())?;
            let next = lists.get(lists.partition_point(|(of, date)| (of.as_str(), *date) <= (source, after)))?;
            (next.0 == source).then_some(Date(next.1.0 - 1))
        };
        let mut same_story = vec![true; rows.len()];
        for column in table.key.iter().map(String::as_str).chain([SOURCE]).filter_map(|name| rows.get(name)) {
            (1..rows.len()).for_each(|row| same_story[row] &= column.same(row - 1, row));
        }
        let date = |name| rows.column_or_nulls(&Heading::new(name, Type::Date));
        let (starts, ends) = (date(EFFECTIVE_DATE), date(END_DATE));
        let mut spans: Vec<DateRange> = Vec::with_capacity(rows.len());
        let mut continues = vec![false; rows.len()];
        let may_last = table.expires(edition) && ends.null_count() < ends.len();
        let lasts: Vec<bool> = (0..if may_last { rows.len() } else { 0 }).map(|row| !ends.is_null(row)).collect();
        for row in 0..rows.len() {
            let first = starts.date(row).unwrap_or(Date::ALWAYS);
            if let Some(before) = spans.last_mut().filter(|_| same_story[row]) {
                before.last = before.last.min(Date(first.0 - 1));
                let max_age_days = table.max_age_days.filter(|_| lasts.get(row - 1) != Some(&true));
                continues[row] = table.merge == Merge::Field && expired(*before, max_age_days).last.0 + 1 == first.0;
            }
            spans.push(DateRange {
                first,
                last: ends.date(row).into_iter().chain(next_list(row, first)).min().unwrap_or(Date::FOREVER),
            });
        }
        Versions { rows, spans, continues, lasts, max_age_days: table.max_age_days }
    }

    #[inline]
    pub(super) fn lasts(&self, version: usize) -> bool {
        self.lasts.get(version) == Some(&true)
    }

    /// A version's span, cut short where it grows too old.
    #[inline]
    pub(super) fn in_effect(&self, version: usize, max_age_days: Option<u32>) -> DateRange {
        expired(self.spans[version], max_age_days.filter(|_| !self.lasts(version)))
    }

    /// For each row, the row that its value of `column` comes from: itself, unless it left the column unstated.
    pub(super) fn givers(&self, column: &str) -> Vec<u32> {
        let mut givers: Vec<u32> = (0..self.rows.len() as u32).collect();
        let stated = Stated::new(&self.rows, column);
        if !stated.by_all() {
            for row in (1..givers.len()).filter(|&row| self.continues[row] && !stated.by(row)) {
                givers[row] = givers[row - 1];
            }
        }
        givers
    }

    /// The versions as `warehouse.<table>` shows them. An open start or end is null.
    pub fn into_rows(self, table: &Table) -> Rows {
        let spans = || (0..self.spans.len()).map(|version| self.in_effect(version, self.max_age_days));
        let mut shown = Rows::new(self.rows.len());
        for (heading, column) in self.rows.iter() {
            let column = match heading.name.as_str() {
                EFFECTIVE_DATE => open_as_null(spans().map(|span| span.first)),
                END_DATE => open_as_null(spans().map(|span| span.last)),
                name if table.is_attribute(name) => column.take(&self.givers(name)),
                _ => column.clone(),
            };
            shown.set(heading.clone(), column);
        }
        shown
    }
}

fn expired(span: DateRange, max_age_days: Option<u32>) -> DateRange {
    max_age_days.map_or(span, |days| DateRange { last: span.last.min(span.first.plus(days.into())), ..span })
}

pub(super) fn open_as_null(dates: impl Iterator<Item = Date>) -> Column {
    Column::from_wholes(dates.map(|date| (date != Date::ALWAYS && date != Date::FOREVER).then(|| date.days())))
}
