//! A reference table as a lookup once read it, beside what it reads today.

use std::sync::Arc;

use ruleoff_column::Column;
use ruleoff_column::{Heading, Interner, NO_ROW, Rows};
use ruleoff_schema::{CommitId, Date, DateRange, SourceRule, Type};
use ruleoff_store::{COMMIT, Segment, Timeline, TimelineSpec, key_column};

use super::Survey;
use crate::error::Result;
use crate::model::{CompiledLookup, FX_NAME};

/// Table, commit then, rule then, and today's spec.
pub(super) type Key = (String, CommitId, SourceRule, TimelineSpec);

pub(super) struct Comparison {
    pub old: Arc<Timeline>,
    new: Arc<Timeline>,
    /// The keys that may read differently. For each: its numbers in the two warehouse, and the commits that wrote it.
    touched: Interner,
    keys: Vec<(Option<u32>, Option<u32>, Vec<CommitId>)>,
    /// By column: the rows of `old`, then those of `new`.
    both: hashbrown::HashMap<String, Column>,
    /// Rates compete across keys, so there a row's standing counts as a value does.
    is_of_rates: bool,
    /// Whether what is read may differ though no value does, so that only an evaluation can tell.
    is_in_doubt: bool,
}

impl Comparison {
    /// `commits` are by touched key.
    fn new(old: Arc<Timeline>, new: Arc<Timeline>, touched: Interner, commits: Vec<Vec<CommitId>>) -> Comparison {
        let numbers = |(code, commits)| (old.key(touched.get(code)), new.key(touched.get(code)), commits);
        let (keys, both) =
            ((0..).zip(commits).map(numbers).collect(), Rows::concat(&[old.rows().clone(), new.rows().clone()]));
        let both = both.iter().map(|(heading, column)| (heading.name.clone(), column.clone())).collect();
        Comparison { old, new, touched, keys, both, is_of_rates: false, is_in_doubt: false }
    }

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
            || self.is_of_rates && old.map(|span| self.old.standing(span)) != new.map(|span| self.new.standing(span))
            || match (old.map(|span| span as usize), new.map(|span| self.old.rows().len() + span as usize)) {
                (Some(old), Some(new)) => !values.same(old, new),
                (old, new) => old.or(new).is_some_and(|row| !values.is_null(row)),
            }
    }

    /// Whether any key differs so. With no date, whether any might on some date.
    pub fn any_differs(&self, date: Option<Date>, column: Option<&str>) -> bool {
        self.is_in_doubt
            || (0..self.keys.len() as u32).any(|key| date.is_none_or(|date| self.differs(key, date, column)))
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
        if let Some(relation) = &lookup.relation {
            let is_unchanged = *sources == lookup.sources && warehouse.own_day_changed(relation, date)? <= since;
            return (!is_unchanged).then(|| self.compare_days(lookup, since, sources, date)).transpose();
        }
        let (table, spec) =
            (warehouse.mart.table(&lookup.table), warehouse.references.spec(lookup, &lookup.sources, window));
        let segments = warehouse.references.segments(&table.name)?;
        let later = &segments[segments.partition_point(|segment| segment.commit <= since)..];
        let same_rule = *sources == lookup.sources && self.upgrade_after(since).is_none();
        if same_rule && later.is_empty() {
            return Ok(None);
        }
        let reach =
            TimelineSpec { dates: lookup.days_read(DateRange::day(date)), ..spec.clone() }.reach(table, &segments);
        if same_rule && !later.iter().any(|segment| segment.starts.overlaps(reach)) {
            return Ok(None);
        }
        let since = warehouse.references.last_change(&table.name, since)?;
        let make = || {
            let key: Vec<Heading> = Heading::key_of(table);
            let commit = Heading::new(COMMIT, Type::Integer);
            let reach = spec.reach(table, &segments);
            let keys_in = |segments: &[Segment]| -> Result<_> {
                let in_reach: Vec<Segment> =
                    segments.iter().filter(|segment| segment.starts.overlaps(reach)).cloned().collect();
                let rows = self
                    .head()
                    .store()
                    .read_segments(&in_reach, &[&key[..], std::slice::from_ref(&commit)].concat())?;
                Ok((
                    key_column(
                        &key.iter()
                            .map(|heading| rows.column(&heading.name).cloned())
                            .collect::<std::result::Result<Vec<_>, _>>()?,
                    ),
                    rows.column(COMMIT)?.clone(),
                ))
            };
            let (mut texts, mut written_by) = keys_in(later)?;
            // Under another rule, or after a complete list, any key may read differently.
            let lists: Vec<CommitId> =
                texts.null_rows().filter_map(|row| written_by.integer(row)).map(CommitId).collect();
            if !same_rule || !lists.is_empty() {
                (texts, written_by) = keys_in(&segments)?;
            }
            let (mut touched, mut commits): (Interner, Vec<Vec<CommitId>>) = Default::default();
            for (row, text) in (0..texts.len()).filter_map(|row| Some((row, texts.text(row)?))) {
                let key = touched.intern(text) as usize;
                commits.resize_with(touched.size(), || lists.clone());
                let commit = written_by
                    .integer(row)
                    .map(CommitId)
                    .filter(|&commit| commit > since && !commits[key].contains(&commit));
                commits[key].extend(commit);
            }
            // A cross rate may come to use a pair that no load touched.
            let is_of_rates = lookup.name == crate::model::FX_NAME;
            let only = (!is_of_rates).then_some(&touched);
            let old_spec = TimelineSpec { sources: sources.clone(), ..spec.clone() };
            let old = Arc::new(Timeline::read_keys(&self.head().earlier(since), table, &old_spec, only)?);
            let new = Arc::new(Timeline::read_keys(self.head(), table, &spec, only)?);
            let is_in_doubt = is_of_rates && !same_rule;
            Ok(Comparison { is_of_rates, is_in_doubt, ..Comparison::new(old, new, touched, commits) })
        };
        let name = if lookup.name == FX_NAME { &lookup.name } else { &table.name };
        self.comparisons
            .get((name.clone(), since, sources.clone(), spec.clone()), 8, |key| key.0 == *name, make)
            .map(Some)
    }

    /// A day's batches or cells are few, so all their keys are compared.
    fn compare_days(
        &self,
        lookup: &CompiledLookup,
        since: CommitId,
        sources: &SourceRule,
        date: Date,
    ) -> Result<Arc<Comparison>> {
        let old = self.warehouse.own_day(lookup, since, sources, date)?;
        let new = self.warehouse.own_day(lookup, self.head().commit(), &lookup.sources, date)?;
        let (mut touched, mut commits) = (Interner::default(), Vec::new());
        for (key, entity) in old.keys().chain(new.keys()) {
            if touched.intern(key) as usize == commits.len() {
                commits.push(new.changed.get(entity).copied().filter(|&commit| commit > since).into_iter().collect());
            }
        }
        let comparison = Comparison::new(old.timeline.clone(), new.timeline.clone(), touched, commits);
        Ok(Comparison { is_in_doubt: old.faults != new.faults, ..comparison }.into())
    }
}
