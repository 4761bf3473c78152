//! A reference table as a lookup once read it, beside what it reads today.

use std::sync::Arc;

use ruleoff_column::{Heading, Interner, NO_ROW, Rows};
use ruleoff_schema::{CommitId, Date, DateRange, SourceRule, Type};
use ruleoff_store::{COMMIT, Segment, Timeline, TimelineSpec, key_column};

use super::Survey;
use crate::Result;
use crate::model::CompiledLookup;

/// Table, commit then, rule then, and today's spec.
pub(super) type Key = (String, CommitId, SourceRule, TimelineSpec);

pub(super) struct Comparison {
    pub old: Arc<Timeline>,
    new: Arc<Timeline>,
    /// The keys that may read differently. For each: its numbers in the two warehouse, and the commits that wrote it.
    touched: Interner,
    keys: Vec<(Option<u32>, Option<u32>, Vec<CommitId>)>,
    /// The rows of `old`, then those of `new`.
    both: Rows,
}

impl Comparison {
    pub fn touched_key(&self, key: &str) -> u32 {
        self.touched.find(key).unwrap_or(NO_ROW)
    }

    pub fn commits(&self, key: u32) -> &[CommitId] {
        &self.keys[key as usize].2
    }

    /// The commits that wrote the keys whose `column` differs on a date.
    pub fn commits_on(&self, date: Date, column: &str) -> impl Iterator<Item = CommitId> {
        (0..self.keys.len() as u32)
            .filter(move |&key| self.differs(key, date, Some(column)))
            .flat_map(|key| self.commits(key))
            .copied()
    }

    /// Whether a touched key's value of a column differs on a date or, given no column, whether it is found.
    pub fn differs(&self, key: u32, date: Date, column: Option<&str>) -> bool {
        let (old, new, _) = self.keys[key as usize];
        let span = |timeline: &Timeline, key: Option<u32>| {
            key.map(|key| timeline.find(key, date)).filter(|&span| span != NO_ROW)
        };
        let (old, new) = (span(&self.old, old), span(&self.new, new));
        let Some((name, values)) = column.and_then(|name| Some((name, self.both.get(name)?))) else {
            return old.is_some() != new.is_some();
        };
        let disputed =
            |timeline: &Timeline, span: Option<u32>| span.is_some_and(|span| timeline.dispute(name, span).is_some());
        disputed(&self.old, old) != disputed(&self.new, new)
            || match (old.map(|span| span as usize), new.map(|span| self.old.rows().len() + span as usize)) {
                (Some(old), Some(new)) => !values.same(old, new),
                (old, new) => old.or(new).is_some_and(|row| !values.is_null(row)),
            }
    }

    /// Whether any key differs so. With no date, whether any might on some date.
    pub fn any_differs(&self, date: Option<Date>, column: Option<&str>) -> bool {
        (0..self.keys.len() as u32).any(|key| date.is_none_or(|date| self.differs(key, date, column)))
    }
}

impl Survey<'_> {
    /// `None` if the catalog alone shows that a lookup reads on `date` what it read at `since` under `sources`.
    pub(super) fn compare(
        &self,
        lookup: &CompiledLookup,
        since: CommitId,
        sources: &SourceRule,
        date: Date,
        window: DateRange,
    ) -> Result<Option<Arc<Comparison>>> {
        let warehouse = &self.warehouse;
        let (table, spec) = (warehouse.mart.table(&lookup.table), warehouse.spec(lookup, &lookup.sources, window));
        let segments = warehouse.segments(&table.name)?;
        let later = &segments[segments.partition_point(|segment| segment.commit <= since)..];
        let reach =
            TimelineSpec { dates: if lookup.any_date { DateRange::ALL } else { DateRange::day(date) }, ..spec.clone() }
                .reach(table);
        let same_rule = *sources == lookup.sources;
        if same_rule && !later.iter().any(|segment| segment.starts.overlaps(reach)) {
            return Ok(None);
        }
        let since = warehouse.last_change(&table.name, since)?;
        let make = || {
            let key: Vec<Heading> = Heading::key_of(table);
            let commit = Heading::new(COMMIT, Type::Integer);
            let keys_in = |segments: &[Segment]| -> Result<_> {
                let in_reach: Vec<Segment> =
                    segments.iter().filter(|segment| segment.starts.overlaps(spec.reach(table))).cloned().collect();
                let rows = self
                    .today()
                    .store()
                    .read_segments(&in_reach, &[&key[..], std::slice::from_ref(&commit)].concat())?;
                Ok((
                    key_column(&key.iter().map(|heading| rows.column(heading)).collect::<Vec<_>>()),
                    rows.column(&commit),
                ))
            };
            let (mut texts, mut written_by) = keys_in(later)?;
            // Under another rule, or after a complete list, any key may read differently.
            let lists: Vec<CommitId> =
                texts.null_rows().filter_map(|row| written_by.integer(row)).map(CommitId).collect();
            if !same_rule || !lists.is_empty() {
                (texts, written_by) = keys_in(&segments)?;
            }
            let (mut touched, mut commits): (Interner, Vec<(usize, Vec<CommitId>)>) = Default::default();
            for (row, text) in (0..texts.len()).filter_map(|row| Some((row, texts.text(row)?))) {
                let key = touched.intern(text) as usize;
                commits.resize_with(touched.size(), || (row, lists.clone()));
                let commit = written_by
                    .integer(row)
                    .map(CommitId)
                    .filter(|&commit| commit > since && !commits[key].1.contains(&commit));
                commits[key].1.extend(commit);
            }
            // A cross rate may come to use a pair that no load touched.
            let only = (lookup.name != crate::model::FX_NAME).then_some(&touched);
            let old_spec = TimelineSpec { sources: sources.clone(), ..spec.clone() };
            let old = Arc::new(Timeline::read_keys(&self.today().earlier(since), table, &old_spec, only)?);
            let new = Arc::new(Timeline::read_keys(self.today(), table, &spec, only)?);
            let keys = commits.into_iter().map(|(row, commits)| {
                let key = texts.text(row).unwrap_or_default();
                (old.key(key), new.key(key), commits)
            });
            let (keys, both) = (keys.collect(), Rows::concat(&[old.rows().clone(), new.rows().clone()]));
            Ok(Comparison { old, new, touched, keys, both })
        };
        let name = if lookup.name == crate::model::FX_NAME { &lookup.name } else { &table.name };
        self.comparisons
            .get((name.clone(), since, sources.clone(), spec.clone()), 8, |key| key.0 == *name, make)
            .map(Some)
    }
}
