//! The reference tables as a mart reads them. Each is read once for all the models, dates and threads of a command.

mod rates;

pub(crate) use rates::Quote;
pub use rates::RateBoard;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use parking_lot::Mutex;
use ruleoff_column::{Column, Interner, Recoder};
use ruleoff_schema::{CommitId, Date, DateRange, Merge, SourceRule, Table};
use ruleoff_store::{Segment, Snapshot, Timeline, TimelineSpec};

use crate::cache::{Cache, Slot, filled};
use crate::error::Result;
use crate::model::{CompiledLookup, Mart};

/// Dates are worked on in blocks of this many days, so that a long range never holds all its prices at once.
const WINDOW_DAYS: i32 = 14;

/// Splits rising dates into stretches that share their reference rows.
pub(crate) fn windows(dates: &[Date]) -> Vec<&[Date]> {
    let mut windows = Vec::new();
    let mut rest = dates;
    while let Some(first) = rest.first() {
        let (window, later) = rest.split_at(rest.partition_point(|date| date.0 < first.0 + WINDOW_DAYS));
        windows.push(window);
        rest = later;
    }
    windows
}

/// A table, the last commit that wrote to it, what is read of it, and whether just the expected keys are.
type Version = (String, CommitId, TimelineSpec, bool);

/// The keys and columns of a table that a build will look up.
type Expected = (Arc<Interner>, Vec<String>);

/// As of one commit.
pub(crate) struct References<'a> {
    pub mart: &'a Mart,
    pub head: Snapshot,
    /// By table, the columns that any model uses.
    columns: BTreeMap<&'a str, BTreeSet<String>>,
    pub with_origins: bool,
    segments: Cache<String, Vec<Segment>>,
    timelines: Cache<Version, Timeline>,
    /// By table.
    expected: Mutex<BTreeMap<String, Expected>>,
}

impl<'a> References<'a> {
    pub fn new(mart: &'a Mart, head: Snapshot) -> References<'a> {
        let mut columns: BTreeMap<&str, BTreeSet<String>> = BTreeMap::new();
        for model in &mart.models {
            let mut needs = model.needs_of(&model.all_parts());
            model.fields.iter().for_each(|field| needs.add(&field.needs));
            for (lookup, used) in needs.looked {
                columns.entry(&model.lookups[lookup].table).or_default().extend(used);
            }
            if model.is_of_keys() {
                columns.entry(&model.base).or_default().extend(model.input_key.iter().map(|key| key.name.clone()));
            }
        }
        References {
            mart,
            head,

            columns,
            with_origins: false,
            segments: Cache::default(),
            timelines: Cache::default(),
            expected: Mutex::default(),
        }
    }

    /// All segments of a table, oldest first.
    pub fn segments(&self, table: &str) -> Result<Arc<Vec<Segment>>> {
        self.segments.get(table.into(), usize::MAX, |_| false, || Ok(self.head.segments(table, DateRange::ALL)?))
    }

    /// The last commit through `at` that wrote to a table. The table is the same at both. An upgrade counts, as it
    /// changes how every table is read.
    pub fn last_change(&self, table: &str, at: CommitId) -> Result<CommitId> {
        let segments = self.segments(table)?;
        Ok(segments[..segments.partition_point(|segment| segment.commit <= at)]
            .last()
            .map_or(CommitId::NONE, |segment| segment.commit)
            .max(self.head.earlier(at).upgrade().unwrap_or_default()))
    }

    /// The last commit that wrote a row of a reference table which starts by `date`.
    pub fn last_change_by(&self, table: &str, date: Date) -> Result<CommitId> {
        Ok(self
            .segments(table)?
            .iter()
            .rfind(|segment| segment.starts.first <= date)
            .map_or(CommitId::NONE, |segment| segment.commit))
    }

    pub fn last_change_of_any(&self, tables: &[&str], date: Date) -> Result<CommitId> {
        tables.iter().try_fold(CommitId::NONE, |last, table| Ok(last.max(self.last_change_by(table, date)?)))
    }

    /// All columns, for all keys. It is not kept.
    pub fn whole_timeline(&self, table: &str, rule: &SourceRule, dates: DateRange) -> Result<Timeline> {
        Ok(Timeline::whole(&self.head, self.mart.table(table), rule.clone(), dates)?)
    }

    /// What a lookup needs of its table for cells whose dates are in `window`.
    pub fn spec(&self, lookup: &CompiledLookup, sources: &SourceRule, window: DateRange) -> TimelineSpec {
        let expires = lookup.max_age_days.is_some() && self.mart.table(&lookup.table).merge == Merge::Row;
        TimelineSpec {
            sources: sources.clone(),
            only_source: lookup.only_source.clone(),
            max_age_days: lookup.max_age_days,
            passed_over: lookup.next_source.into(),
            columns: self.columns_used(&lookup.table).cloned().collect(),
            dates: if expires || lookup.relation.is_some() { lookup.days_read(window) } else { DateRange::ALL },
            with_origins: self.with_origins,
        }
    }

    /// Lets go of the reference rows that no date from this one on needs.
    pub fn forget_before(&self, date: Date) {
        self.timelines.retain(|(_, _, spec, _)| spec.dates.last >= date);
    }

    /// By any model.
    pub fn columns_used(&self, table: &str) -> impl Iterator<Item = &String> {
        self.columns.get(table).into_iter().flatten()
    }

    pub fn uses_column(&self, table: &str, column: &str) -> bool {
        self.columns.get(table).is_some_and(|columns| columns.contains(column))
    }

    pub fn expect(&self, table: &str, keys: Interner, columns: Vec<String>) {
        self.expected.lock().entry(table.into()).or_insert((keys.into(), columns));
    }

    /// With `keys`, it need be right only for those, and for the columns beside them.
    pub fn view<'k>(
        &self,
        lookup: &CompiledLookup,
        at: CommitId,
        sources: &SourceRule,
        window: DateRange,
        keys: Option<(impl Iterator<Item = Option<&'k Column>>, &[String])>,
    ) -> Result<View<'a>> {
        let (table, mut spec, at) =
            (&lookup.table, self.spec(lookup, sources, window), self.last_change(&lookup.table, at)?);
        let expected = self.expected.lock().get(table).cloned();
        let keys = expected.zip(keys).and_then(|((expected, known), (columns, names))| {
            let mut wanted = Recoder::default();
            for column in columns {
                wanted.note(column?);
            }
            let wanted = wanted.interner;
            let has_keys = (0..wanted.size() as u32).all(|code| expected.find(wanted.get(code)).is_some());
            (has_keys && names.iter().all(|name| known.contains(name))).then(|| {
                spec.columns = known;
                expected
            })
        });
        let alike = |(other, _, its, _): &Version| {
            other == table
                && (&its.sources, &its.only_source, its.max_age_days, its.passed_over)
                    == (&spec.sources, &spec.only_source, spec.max_age_days, spec.passed_over)
        };
        let slot = self.timelines.slot((table.clone(), at, spec.clone(), keys.is_some()), 3, alike);
        Ok(View { slot, then: self.head.earlier(at), table: self.mart.table(table), spec, keys })
    }

    pub fn get(
        &self,
        lookup: &CompiledLookup,
        at: CommitId,
        sources: &SourceRule,
        window: DateRange,
    ) -> Result<Arc<Timeline>> {
        self.view(lookup, at, sources, window, None::<(std::iter::Empty<_>, _)>)?.timeline()
    }
}

/// A timeline that may not have been read yet.
pub(crate) struct View<'a> {
    slot: Slot<Timeline>,
    then: Snapshot,
    table: &'a Table,
    spec: TimelineSpec,
    keys: Option<Arc<Interner>>,
}

impl View<'_> {
    #[tracing::instrument(level = "debug", name = "read_reference", skip_all, fields(table = self.table.name))]
    fn read(&self) -> Result<Timeline> {
        Ok(Timeline::read_keys(&self.then, self.table, &self.spec, self.keys.as_deref())?)
    }

    /// Reads it unless another thread is at it, so that threads which need several share the work.
    pub fn prepare(&self) -> Result<()> {
        self.slot.try_lock().map_or(Ok(()), |mut value| filled(&mut value, || self.read()).map(drop))
    }

    pub fn timeline(&self) -> Result<Arc<Timeline>> {
        filled(&mut self.slot.lock(), || self.read())
    }
}
