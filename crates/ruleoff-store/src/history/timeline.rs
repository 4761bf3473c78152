//! All sources' versions merged by a source rule: for each key, the spans of days in which it has one row of values.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use ruleoff_column::{Column, Dictionary, Heading, Interner, NO_ROW, Rows};
use ruleoff_schema::{
    CommitId, Date, DateRange, END_DATE, Edition, Merge, SOURCE, SourceRule, Table, Type, is_same_source,
};

use super::merge::Merger;
use super::{COMMIT, FILE, Segment, Versions, key_column};
use crate::{Result, Snapshot};

/// Why a row was sent, in a table that has such a column.
const REASON: &str = "reason";

/// Which timeline of a table is wanted.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TimelineSpec {
    pub sources: SourceRule,
    pub only_source: Option<String>,
    pub max_age_days: Option<u32>,
    /// So many of the best sources' rows are passed over, to see the next one's.
    pub passed_over: usize,
    pub columns: Vec<String>,
    /// The timeline need only be right on these days.
    pub dates: DateRange,
    /// Whether to remember where each value came from.
    pub with_origins: bool,
}

impl TimelineSpec {
    pub fn new(table: &Table, sources: SourceRule, columns: Vec<String>, dates: DateRange) -> TimelineSpec {
        TimelineSpec {
            sources,
            only_source: None,
            max_age_days: table.max_age_days,
            passed_over: 0,
            columns,
            dates,
            with_origins: false,
        }
    }

    /// The start dates of the rows that can bear on the timeline. `segments` are all of the table's.
    pub fn reach(&self, table: &Table, segments: &[Segment]) -> DateRange {
        let lasting = segments.iter().filter_map(|segment| segment.stated).filter(|span| span.overlaps(self.dates));
        let young = self.reach_by_age(table);
        DateRange { first: lasting.map(|span| span.first).fold(young.first, Date::min), ..young }
    }

    fn reach_by_age(&self, table: &Table) -> DateRange {
        let first = match self.max_age_days {
            // Rows that merge field by field may inherit from ones that are too old themselves.
            Some(days) if table.merge == Merge::Row => self.dates.first.plus(-i64::from(days)),
            _ => Date::ALWAYS,
        };
        let shows_ends = self.columns.iter().any(|column| column == END_DATE);
        DateRange { first, last: if shows_ends { Date::FOREVER } else { self.dates.last } }
    }
}

/// The stored row that a value came from.
#[derive(Clone, Debug)]
pub struct Origin {
    pub source: String,
    pub span: DateRange,
    pub file: Option<String>,
    pub commit: CommitId,
    pub reason: Option<String>,
}

/// How a span's row stands against the rows of other keys, as a rate does against its inverse.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Standing {
    /// Of its source.
    pub rank: u16,
    /// Its end is stated, so it counts as the row of each day until then.
    pub lasts: bool,
}

pub struct Timeline {
    /// The keys' texts, and by code each one's number or [`NO_ROW`].
    pub(super) texts: Option<Arc<Dictionary>>,
    pub(super) numbers: Vec<u32>,
    /// Key `k` has the spans `bounds[k]..bounds[k + 1]`.
    pub(super) bounds: Vec<u32>,
    pub(super) spans: Vec<DateRange>,
    /// By span, in a table whose rows expire.
    pub(super) standings: Vec<Standing>,
    pub(super) edition: Edition,
    /// A row per span.
    pub(super) rows: Rows,
    /// By column and span: sources that the rule does not rank, and that disagree.
    pub(super) disputes: BTreeMap<String, BTreeMap<u32, String>>,
    /// The versions, and by column the one that each span's value came from.
    pub(super) origins: Option<(Versions, BTreeMap<String, Vec<u32>>)>,
}

impl Timeline {
    pub fn read(snapshot: &Snapshot, table: &Table, spec: &TimelineSpec) -> Result<Timeline> {
        Timeline::read_keys(snapshot, table, spec, None)
    }

    /// All columns of a table.
    pub fn whole(snapshot: &Snapshot, table: &Table, rule: SourceRule, dates: DateRange) -> Result<Timeline> {
        Timeline::read(
            snapshot,
            table,
            &TimelineSpec::new(table, rule, table.column_names().map(String::from).collect(), dates),
        )
    }

    /// The timeline of just the given keys, spelled as [`key_column`] spells them.
    pub fn read_keys(
        snapshot: &Snapshot,
        table: &Table,
        spec: &TimelineSpec,
        keys: Option<&Interner>,
    ) -> Result<Timeline> {
        let shown = spec.columns.iter().flat_map(|name| table.with_followed(name)).map(|column| column.name.as_str());
        let mut read: Vec<&str> = shown.chain(table.quote.iter().map(String::as_str)).chain([END_DATE]).collect();
        read.extend(spec.with_origins.then_some(REASON));
        let mut headings = Heading::of_table(table);
        headings.retain(|heading| read.contains(&heading.name.as_str()));
        if spec.with_origins {
            headings.extend([Heading::new(FILE, Type::Text), Heading::new(COMMIT, Type::Integer)]);
        }
        let (edition, young) = (snapshot.edition(), spec.reach_by_age(table));
        let segments =
            if young.first > Date::ALWAYS { snapshot.segments(&table.name, DateRange::ALL)? } else { Vec::new() };
        let reach = spec.reach(table, &segments);
        let lasting = (reach != young).then(|| lasting_keys(snapshot, table, spec, &segments)).transpose()?;
        let keep = |rows: &Rows| -> Vec<u32> {
            let by_key = keys.map(|keys| Among::new(keys_of(table, rows), |key| keys.find(key).is_some()));
            let source = rows.column_or_nulls(&Heading::new(SOURCE, Type::Text));
            let by_source = spec.only_source.as_ref().map(|only| {
                Among::new(source, |source| {
                    source == only || edition == Edition::Current && is_same_source(source, only)
                })
            });
            // Of the rows that are too old, only the keys of a long override matter, so the others are never held.
            let lasts = lasting.as_ref().map(|keys| Among::new(keys_of(table, rows), |key| keys.find(key).is_some()));
            let starts = rows.column_or_nulls(&Heading::new(ruleoff_schema::EFFECTIVE_DATE, Type::Date));
            let matters = |&row: &u32| {
                by_key.iter().chain(&by_source).all(|test| test.holds(row))
                    && lasts
                        .as_ref()
                        .is_none_or(|lasts| starts.date(row as usize) >= Some(young.first) || lasts.holds(row))
            };
            (0..rows.len() as u32).filter(matters).collect()
        };
        let narrowed = keys.is_some() || spec.only_source.is_some() || lasting.is_some();
        let rows = snapshot.reference_rows(table, &headings, reach, narrowed.then_some(&keep))?;
        Merger::new(table, spec, rows, edition).merge()
    }

    /// Of rows as [`Snapshot::reference_rows`] gives them. They are not narrowed to `spec`'s one source.
    pub fn of_rows(table: &Table, spec: &TimelineSpec, rows: Rows) -> Result<Timeline> {
        Merger::new(table, spec, rows, Edition::Current).merge()
    }

    /// Of rows that hold on one day. `keys` has another text for each.
    pub fn of_day(keys: &Column, rows: Rows, date: Date) -> Timeline {
        let texts = keys.as_text().map(|(_, texts)| texts.clone());
        let mut numbers = vec![NO_ROW; texts.as_ref().map_or(0, |texts| texts.size())];
        for (row, &code) in (0..).zip(keys.as_text().map_or(&[][..], |(codes, _)| codes)) {
            numbers[code as usize] = row;
        }
        Timeline {
            texts,
            numbers,
            bounds: (0..=rows.len() as u32).collect(),
            spans: vec![DateRange::day(date); rows.len()],
            standings: Vec::new(),
            edition: Edition::Current,
            rows,
            disputes: BTreeMap::new(),
            origins: None,
        }
    }

    /// Of the rules that it was read by.
    pub fn edition(&self) -> Edition {
        self.edition
    }

    pub fn standing(&self, span: u32) -> Standing {
        self.standings.get(span as usize).copied().unwrap_or_default()
    }

    pub fn key_count(&self) -> usize {
        self.bounds.len() - 1
    }

    pub fn key(&self, key: &str) -> Option<u32> {
        self.key_after(key, &Cell::new(0))
    }

    /// Of a key that is given as the text of each of its columns.
    pub fn key_of_parts(&self, parts: impl IntoIterator<Item = Option<impl AsRef<str>>>) -> Option<u32> {
        let parts: Vec<Column> = parts.into_iter().map(|part| Column::from_texts([part])).collect();
        self.key(key_column(&parts).text(0)?)
    }

    /// The span in which such a key is on a date.
    pub fn span_of_parts(&self, parts: impl IntoIterator<Item = Option<impl AsRef<str>>>, date: Date) -> Option<u32> {
        Some(self.find(self.key_of_parts(parts)?, date)).filter(|&span| span != NO_ROW)
    }

    /// As [`Timeline::key`], and quicker for keys that come in order. `place` remembers where the last one was.
    #[inline]
    pub fn key_after(&self, key: &str, place: &Cell<u32>) -> Option<u32> {
        place.set(self.texts.as_ref()?.find(key, place.get() + 1)?);
        Some(self.numbers[place.get() as usize]).filter(|&number| number != NO_ROW)
    }

    /// The numbers of a key's spans, earliest first.
    #[inline]
    pub fn spans_of(&self, key: u32) -> Range<u32> {
        self.bounds[key as usize]..self.bounds[key as usize + 1]
    }

    pub fn span(&self, span: u32) -> DateRange {
        self.spans[span as usize]
    }

    /// The span in which a key is on a date, or [`NO_ROW`].
    #[inline]
    pub fn find(&self, key: u32, date: Date) -> u32 {
        let numbers = self.spans_of(key);
        let spans = &self.spans[numbers.start as usize..numbers.end as usize];
        match spans.partition_point(|span| span.first <= date).checked_sub(1) {
            Some(index) if spans[index].last >= date => numbers.start + index as u32,
            _ => NO_ROW,
        }
    }

    /// The span of each key that is in effect on a date.
    pub fn spans_on(&self, date: Date) -> impl Iterator<Item = u32> {
        (0..self.key_count() as u32).map(move |key| self.find(key, date)).filter(|&span| span != NO_ROW)
    }

    /// A row per span, with the columns that were asked for.
    pub fn rows(&self) -> &Rows {
        &self.rows
    }

    pub fn has_disputes(&self, column: &str) -> bool {
        self.disputes.contains_key(column)
    }

    /// Why a span has no value of `column` that could be used.
    pub fn dispute(&self, column: &str, span: u32) -> Option<&str> {
        self.disputes.get(column)?.get(&span).map(String::as_str)
    }

    /// `None` where no source gave a value, or origins were not asked for.
    pub fn origin(&self, column: &str, span: u32) -> Option<Origin> {
        let (versions, givers) = self.origins.as_ref()?;
        let row = *givers.get(column)?.get(span as usize).filter(|&&row| row != NO_ROW)? as usize;
        Some(Origin {
            source: versions.rows.shown(row, SOURCE),
            span: versions.spans[row],
            file: versions.rows.get(FILE)?.text(row).map(String::from),
            commit: CommitId(versions.rows.get(COMMIT)?.integer(row)?),
            reason: versions.rows.get(REASON).and_then(|reasons| reasons.text(row)).map(String::from),
        })
    }
}

/// The keys of the rows whose stated ends may reach a timeline's dates.
fn lasting_keys(snapshot: &Snapshot, table: &Table, spec: &TimelineSpec, segments: &[Segment]) -> Result<Interner> {
    let (end, mut keys) = (Heading::new(END_DATE, Type::Date), Interner::default());
    let headings = [Heading::key_of(table), vec![end.clone()]].concat();
    for segment in segments.iter().filter(|segment| segment.stated.is_some_and(|span| span.overlaps(spec.dates))) {
        let rows = snapshot.store().read_segments(std::slice::from_ref(segment), &headings)?;
        let (texts, ends) = (keys_of(table, &rows), rows.column_or_nulls(&end));
        for key in
            (0..rows.len()).filter(|&row| ends.date(row) >= Some(spec.dates.first)).filter_map(|row| texts.text(row))
        {
            keys.intern(key);
        }
    }
    Ok(keys)
}

pub(super) fn keys_of(table: &Table, rows: &Rows) -> Column {
    key_column(
        &table
            .key
            .iter()
            .filter_map(|name| Some(rows.column_or_nulls(&Heading::new(name, table.column(name)?.ty))))
            .collect::<Vec<_>>(),
    )
}

/// A test of a text column, made once per distinct string.
pub(super) struct Among(Column, Vec<bool>);

impl Among {
    pub fn new(column: Column, test: impl Fn(&str) -> bool) -> Among {
        let passes = column.as_text().map(|(_, dictionary)| dictionary.iter().map(test).collect());
        Among(column, passes.unwrap_or_default())
    }

    pub fn holds(&self, row: u32) -> bool {
        // A row without a key marks a complete list, which bears on every key.
        self.0.is_null(row as usize) || self.0.as_text().is_some_and(|(codes, _)| self.1[codes[row as usize] as usize])
    }
}
