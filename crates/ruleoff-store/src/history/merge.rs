//! Merges all sources' versions of each key into a timeline.
//!
//! The source rule says who wins. Where rows expire they are quotes of a day, so the latest goes first, and the rule
//! decides among those of one date. A row whose end is stated counts as the quote of each day through that end:
//!
//! ```text
//!                        25   26   27   28   29   30   31
//! VENDOR                            58             60
//! OVERRIDE              100                                  100 until the 27th, then 58, then 60
//! OVERRIDE, to the 31st 100 ─────────────────────────────    100 throughout
//! ```

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use ruleoff_column::{Column, Heading, NO_ROW, Rows};
use ruleoff_schema::{Date, DateRange, EFFECTIVE_DATE, END_DATE, Edition, Merge, SOURCE, Table, TableColumn, Type};

use super::timeline::keys_of;
use super::versions::open_as_null;
use super::{Standing, Timeline, TimelineSpec, Versions};
use crate::{Result, StoreError};

/// By span: sources that the rule does not rank, and that disagree.
type Disputes = BTreeMap<u32, String>;

pub(super) struct Merger<'a> {
    table: &'a Table,
    spec: &'a TimelineSpec,
    edition: Edition,
    versions: Versions,
    /// Each version's source.
    sources: Column,
    /// The last days before the rule changes, and for each stretch between them each source's rank.
    rule_ends: Vec<Date>,
    ranks: Vec<Vec<u16>>,
    spans: Vec<DateRange>,
    /// Span `s` is covered by the versions `covering[bounds[s]..bounds[s + 1]]`, best first.
    bounds: Vec<u32>,
    covering: Vec<u32>,
}

/// Without the rows that are no quote, so that they neither win nor end the row before them.
fn quotes(table: &Table, rows: Rows) -> Rows {
    let columns: Vec<&Column> = table.quote.iter().filter_map(|name| rows.get(name)).collect();
    if columns.is_empty() || columns.iter().any(|column| column.null_count() == 0) {
        return rows;
    }
    // A row without a key marks a complete list.
    let is_list = |row| table.key.first().and_then(|key| rows.get(key)).is_some_and(|key| key.is_null(row));
    let counts = |&row: &u32| columns.iter().any(|column| !column.is_null(row as usize)) || is_list(row as usize);
    rows.take(&(0..rows.len() as u32).filter(counts).collect::<Vec<_>>())
}

impl<'a> Merger<'a> {
    pub fn new(table: &'a Table, spec: &'a TimelineSpec, rows: Rows, edition: Edition) -> Merger<'a> {
        let rows = if edition == Edition::Current { quotes(table, rows) } else { rows };
        let versions = Versions::new(table, rows, edition);
        let (sources, rule_ends) =
            (versions.rows.column_or_nulls(&Heading::new(SOURCE, Type::Text)), spec.sources.last_days());
        let ranks_on = |&day: &Date| {
            let names = sources.as_text().into_iter().flat_map(|(_, names)| names.iter());
            names.map(|name| spec.sources.rank(name, day, edition).try_into().unwrap_or(u16::MAX)).collect()
        };
        let ranks = rule_ends.iter().chain([&Date::FOREVER]).map(ranks_on).collect();
        let (spans, covering) = (Vec::with_capacity(versions.spans.len()), Vec::with_capacity(versions.spans.len()));
        Merger { table, spec, edition, versions, sources, rule_ends, ranks, spans, bounds: vec![0], covering }
    }

    #[inline]
    fn rank(&self, version: usize, day: Date) -> u16 {
        let ranks = &self.ranks[self.rule_ends.partition_point(|&end| end < day)];
        self.sources.as_text().map_or(0, |(codes, _)| ranks[codes[version] as usize])
    }

    /// On a day, lower goes first. Only sources that the rule does not rank can tie.
    #[inline]
    fn place(&self, version: usize, day: Date) -> (Reverse<Date>, u16) {
        let is_dated = self.table.expires(self.edition) && !self.versions.lasts(version);
        (Reverse(if is_dated { self.versions.spans[version].first } else { day }), self.rank(version, day))
    }

    #[inline]
    fn in_effect(&self, version: usize) -> DateRange {
        self.versions.in_effect(version, self.spec.max_age_days)
    }

    fn covers(&self) -> impl Iterator<Item = &[u32]> {
        self.bounds.windows(2).map(|bounds| &self.covering[bounds[0] as usize..bounds[1] as usize])
    }

    pub fn merge(mut self) -> Result<Timeline> {
        let key_texts = keys_of(self.table, &self.versions.rows);
        let texts = key_texts.as_text().map(|(_, texts)| texts.clone());
        let (mut numbers, mut bounds, mut start) =
            (vec![NO_ROW; texts.as_ref().map_or(0, |texts| texts.size())], vec![0], 0);
        for run in key_texts.as_text().map_or(&[][..], |(codes, _)| codes).chunk_by(|a, b| a == b) {
            let versions = start..start + run.len();
            numbers[run[0] as usize] = bounds.len() as u32 - 1;
            if self.sources.same(versions.start, versions.end - 1) && self.rule_ends.is_empty() {
                versions.clone().for_each(|version| self.add_span(self.in_effect(version), &[version as u32]));
            } else {
                self.cut_where_sources_change(versions.clone());
            }
            bounds.push(self.spans.len() as u32);
            start = versions.end;
        }
        let (mut rows, mut disputes, mut origins) = (Rows::new(self.spans.len()), BTreeMap::new(), BTreeMap::new());
        for column in self.spec.columns.iter().filter_map(|name| self.table.column(name)) {
            let (givers, mut disputed) = self.givers(column);
            rows.set(Heading::new(&column.name, column.ty), self.values(column, &givers, &mut disputed)?);
            disputes.extend((!disputed.is_empty()).then(|| (column.name.clone(), disputed)));
            origins.extend(self.spec.with_origins.then(|| (column.name.clone(), givers)));
        }
        let standing = |(versions, span): (&[u32], &DateRange)| Standing {
            rank: self.rank(versions[0] as usize, span.first),
            lasts: self.versions.lasts(versions[0] as usize),
        };
        let quotes = if self.table.expires(self.edition) { &self.spans[..] } else { &[] };
        let standings = self.covers().zip(quotes).map(standing).collect();
        let origins = self.spec.with_origins.then_some((self.versions, origins));
        Ok(Timeline {
            texts,
            numbers,
            bounds,
            spans: self.spans,
            standings,
            edition: self.edition,
            rows,
            disputes,
            origins,
        })
    }

    #[inline]
    fn add_span(&mut self, span: DateRange, versions: &[u32]) {
        let versions = versions.get(self.spec.passed_over..).unwrap_or_default();
        if span.overlaps(self.spec.dates) && !versions.is_empty() {
            self.spans.push(span);
            self.covering.extend_from_slice(versions);
            self.bounds.push(self.covering.len() as u32);
        }
    }

    /// Sweeps through one key's versions in order of their starts.
    fn cut_where_sources_change(&mut self, versions: Range<usize>) {
        let mut waiting: Vec<usize> = versions.collect();
        waiting.sort_by_key(|&version| Reverse(self.in_effect(version).first));
        let (mut current, mut day): (Vec<u32>, Date) = (Vec::new(), Date::ALWAYS);
        loop {
            current.retain(|&version| self.in_effect(version as usize).last >= day);
            let before = current.len();
            while let Some(version) = waiting.pop_if(|version| self.in_effect(*version).first <= day) {
                current.push(version as u32);
            }
            let next_start = waiting.last().map(|&version| self.in_effect(version).first);
            let ends = current.iter().map(|&version| self.in_effect(version as usize).last);
            let Some(mut last) = ends.chain(next_start.map(|start| Date(start.0 - 1))).min() else { return };
            last = self.rule_ends.iter().find(|&&end| end >= day).map_or(last, |&end| last.min(end));
            // A new quote is as recent as a lasting one for a day only.
            if current.len() > before.max(1) && current.iter().any(|&version| self.versions.lasts(version as usize)) {
                last = day;
            }
            current.sort_by_key(|&v| (self.place(v as usize, day), Reverse(self.in_effect(v as usize).first), v));
            self.add_span(DateRange { first: day, last }, &current);
            day = Date(last.0 + 1);
        }
    }

    /// For each span, the version that gives its value of a column.
    fn givers(&self, column: &TableColumn) -> (Vec<u32>, Disputes) {
        let mut disputes = Disputes::new();
        if !self.table.is_attribute(&column.name) {
            return (self.covers().map(|versions| versions[0]).collect(), disputes);
        }
        let rows = &self.versions.rows;
        let values = rows.column_or_nulls(&Heading::new(&column.name, column.ty));
        if self.table.merge == Merge::Field && values.null_count() == values.len() {
            return (vec![NO_ROW; self.spans.len()], disputes);
        }
        let inherited = self.versions.givers(&column.name);
        if self.covering.len() == self.spans.len() && (self.table.merge == Merge::Row || values.null_count() == 0) {
            return (self.covering.iter().map(|&version| inherited[version as usize]).collect(), disputes);
        }
        let giver = |(span, versions): (u32, &[u32])| {
            let place = |version: u32| self.place(version as usize, self.spans[span as usize].first);
            let offers = versions.iter().map(|&version| (version, inherited[version as usize] as usize));
            let mut offers = offers.filter(|&(_, row)| self.table.merge == Merge::Row || !values.is_null(row));
            let Some((winner, best)) = offers.next() else { return NO_ROW };
            if let Some((_, rival)) =
                offers.find(|&(version, row)| place(version) == place(winner) && !values.same(row, best))
            {
                let offer = |row| format!("{} says {}", rows.shown(row, SOURCE), rows.shown(row, &column.name));
                let (table, key) = (&self.table.name, rows.describe(best, &self.table.key));
                let (first, second) = (offer(best.min(rival)), offer(best.max(rival)));
                let rule = "and no source rule ranks them under [sources] in ruleoff.toml";
                disputes.insert(
                    span,
                    format!("sources disagree on {table}.{} for {key}: {first}, {second}, {rule}", column.name),
                );
            }
            best as u32
        };
        ((0..).zip(self.covers()).map(giver).collect(), disputes)
    }

    /// What its givers say, or else what follows from another column, or else the default.
    fn values(&self, column: &TableColumn, givers: &[u32], disputes: &mut Disputes) -> Result<Column> {
        let spans = || givers.iter().map(|&version| self.in_effect(version as usize));
        let mut values = match column.name.as_str() {
            EFFECTIVE_DATE => open_as_null(spans().map(|span| span.first)),
            END_DATE => open_as_null(spans().map(|span| span.last)),
            name => self.versions.rows.column_or_nulls(&Heading::new(name, column.ty)).picked(givers),
        };
        let constant = |text: &str, len| {
            Column::constant(text, column.ty, len)
                .map_err(StoreError::file(format!("the default of `{}`", column.name)))
        };
        if let Some(follows) = column.follows.as_ref().filter(|_| values.null_count() > 0)
            && let Some(followed) = self.table.column(&follows.column).filter(|_| self.edition == Edition::Current)
        {
            let (givers, mut disputed) = self.givers(followed);
            let texts = self.values(followed, &givers, &mut disputed)?;
            disputes.extend(disputed.into_iter().filter(|&(span, _)| values.is_null(span as usize)));
            if let Some((codes, dictionary)) = texts.as_text() {
                let place = |text| follows.place_for(text).map_or(NO_ROW, |place| place as u32);
                let by_code: Vec<u32> = dictionary.iter().map(place).collect();
                let place = |row| if texts.is_null(row) { NO_ROW } else { by_code[codes[row] as usize] };
                let choices = follows.values.iter().map(|(value, _)| constant(value, 1)).collect::<Result<_>>()?;
                let followed =
                    Column::joined(column.ty, choices).take(&(0..texts.len()).map(place).collect::<Vec<_>>());
                values = values.or(column.ty, &followed);
            }
        }
        match self.table.default_of(column, self.edition).filter(|_| values.null_count() > 0) {
            Some(default) => Ok(values.or(column.ty, &constant(default, values.len())?)),
            None => Ok(values),
        }
    }
}
