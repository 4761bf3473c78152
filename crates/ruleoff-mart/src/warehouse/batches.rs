//! Which batch supplies a cell's base rows.
//!
//! For a snapshot table it is the best source that has a batch for the entity and date. For an event table a source
//! covers an entity from its first event on, and the best one that covers a date supplies it, even with no rows. An
//! occasional source, or one that the rule names only for other dates, covers just the days that it sends:
//!
//! ```text
//!               2 Jan   3 Jan   4 Jan   5 Jan
//! ACCOUNTING                    T2              covers from 4 Jan
//! CUSTODY       T1      T2              T3
//! supplied      T1      -       T2      -       T2 counts once, where the better source has it
//! ```

use std::collections::BTreeMap;
use std::collections::BTreeSet;
use std::sync::Arc;

use ruleoff_schema::{CommitId, Date, DateRange, Edition, Kind, SourceRule, Table, counted, listed};
use ruleoff_store::Summary;
use ruleoff_store::{Batch, BatchKey, Snapshot};

use super::cell_input::{BaseRows, CellInput, CellInputs};
use super::pieces::{Piece, Stored};
use super::senders::counts;
use super::{RelationDay, Warehouse};
use crate::error::Result;
use crate::frame::Entity;
use crate::model::COMPOSITE_MEMBERS;

/// What each source has sent of an event table, by entity. It takes the whole history, so it is read only for a day
/// that another source may have a claim to.
#[derive(Default)]
pub(crate) struct Coverage(BTreeMap<Entity, BTreeMap<Arc<str>, Covered>>);

#[derive(Default)]
struct Covered {
    batches: BTreeMap<Date, Batch>,
    changed: CommitId,
}

impl Covered {
    fn covers(&self, date: Date, is_relied_on: bool) -> bool {
        self.batches.range(..=date).next_back().is_some_and(|(&last, _)| is_relied_on || last == date)
    }
}

impl Coverage {
    fn changed(&self, entity: &str) -> CommitId {
        self.0
            .get(entity)
            .into_iter()
            .flat_map(BTreeMap::values)
            .map(|covered| covered.changed)
            .max()
            .unwrap_or_default()
    }

    fn read(snapshot: &Snapshot, table: &Table, without: &[String]) -> Result<Coverage> {
        let mut coverage = Coverage::default();
        for day in snapshot.batch_days(&table.name, DateRange::ALL)?.values() {
            for (key, commit, batch) in day.changes()?.into_iter().filter(|(key, ..)| counts(&key.source, without)) {
                let covered = coverage.0.entry(key.entity).or_default().entry(key.source).or_default();
                covered.changed = covered.changed.max(commit);
                match batch {
                    Some(batch) => covered.batches.insert(key.date, batch),
                    None => covered.batches.remove(&key.date),
                };
            }
        }
        Ok(coverage)
    }
}

/// A source's best rank on any date.
fn place_of(source: &str, date: Date, (rule, edition): (&SourceRule, Edition)) -> Option<usize> {
    rule.0.iter().map(|entry| entry.dates.first).chain([date]).map(|day| rule.rank(source, day, edition)).min()
}

/// The entities of a day's events for which other days bear on who supplies it: all but those whose best source has sent it.
fn contested(
    summary: &Summary,
    batches: &[(BatchKey, Batch)],
    (rule, edition): (&SourceRule, Edition),
    without: &[String],
) -> BTreeSet<Entity> {
    let is_best = |(key, _): &(BatchKey, Batch)| {
        let standing =
            |source: &str| (rule.rank(source, key.date, edition), place_of(source, key.date, (rule, edition)));
        summary.sources(&key.entity).filter(|other| **other != key.source && counts(other, without)).all(|other| {
            let (theirs, ours) = (standing(other), standing(&key.source));
            theirs.0 > ours.0 && theirs.1 >= ours.1 && rule.last_days().is_empty()
        })
    };
    let by_entity = batches.chunk_by(|a, b| a.0.entity == b.0.entity);
    by_entity.filter(|own| !own.iter().any(is_best)).map(|own| own[0].0.entity.clone()).collect()
}

fn awaited_accounts(table: &Table, key: &BatchKey, batch: &Batch) -> Option<Arc<str>> {
    let awaited = Some(&batch.marks.accounts.awaited).filter(|awaited| !awaited.is_empty())?;
    Some(
        format!(
            "{} has sent no {} for its account {}. Load that or, in `accounts`, end the account or say what it `sends`",
            key.source,
            table.name,
            listed(awaited)
        )
        .into(),
    )
}

/// The input of each entity that has base rows on a day.
fn inputs(
    table: &Table,
    (rule, edition): (&SourceRule, Edition),
    only: bool,
    batches: &[(BatchKey, Batch)],
    (coverage, contested): (&Coverage, &BTreeSet<Entity>),
) -> CellInputs {
    let rank_on = |source: &str, date: Date| rule.rank(source, date, edition);
    let input = |batches: &[(BatchKey, Batch)]| {
        let BatchKey { date, entity, .. } = &batches[0].0;
        let history = coverage.0.get(entity).filter(|_| contested.contains(entity));
        let rank = |source: &str| rank_on(source, *date);
        let covering = |date: Date| {
            let sources = history.into_iter().flatten();
            sources
                .filter(move |(source, covered)| covered.covers(date, rule.relies_on(rank_on(source, date))))
                .map(|(source, _)| source)
        };
        let mut offers: Vec<&Arc<str>> = batches.iter().map(|(key, _)| &key.source).chain(covering(*date)).collect();
        let best = offers.iter().map(|source| rank(source)).min().filter(|&best| !only || best < rule.0.len())?;
        offers.retain(|source| rank(source) == best);
        offers.sort();
        offers.dedup();
        let (key, batch) = batches.iter().find(|(key, _)| offers.contains(&&key.source))?;
        if offers.len() > 1 {
            let (sources, table) = (listed(&offers), &table.name);
            let message = format!(
                "{sources} each send {table} for this entity and date, and no source rule ranks them under [sources] in ruleoff.toml"
            );
            return Some((entity.clone(), CellInput::Unusable(message.into())));
        }
        if let Some(reason) = awaited_accounts(table, key, batch) {
            return Some((entity.clone(), CellInput::Unusable(reason)));
        }
        if let Some(gap) = batch.marks.gaps.first() {
            let lacking = counted(batch.marks.gaps.len(), "row");
            let message = format!(
                "the batch of {key} is incomplete. It lacks {lacking}, such as {}. Load the whole batch again, or what it lacks with --mode upsert",
                gap.error
            );
            return Some((entity.clone(), CellInput::Unusable(message.into())));
        }
        let (mut changed, mut counted_elsewhere) = (batch.commit, Vec::new());
        // Where providers take turns, each may be the better on its own dates. The one that stands first keeps a key.
        let place = |source: &str| place_of(source, *date, (rule, edition));
        for (source, covered) in history.into_iter().flatten().filter(|(source, _)| place(source) < place(&key.source))
        {
            changed = changed.max(covered.changed);
            let supplies_then = |date: Date| covering(date).all(|other| rank_on(other, date) >= rank_on(source, date));
            let counted = covered.batches.iter().filter(|&(&date, _)| supplies_then(date));
            counted_elsewhere.extend(counted.flat_map(|(_, batch)| batch.rows.clone()));
        }
        if !rule.last_days().is_empty() {
            // Any source's coverage may then decide whether another's event counts.
            changed = history.into_iter().flatten().map(|(_, covered)| covered.changed).fold(changed, CommitId::max);
        }
        let stored = Stored::Batch { source: key.source.clone(), rows: batch.rows.clone(), counted_elsewhere };
        let pieces = super::Pieces::new([Piece::new(entity.clone(), *date, stored)]);
        Some((
            entity.clone(),
            CellInput::Rows(BaseRows { source: key.source.clone(), changed, pieces, ..BaseRows::default() }.into()),
        ))
    };
    batches.chunk_by(|a, b| a.0.entity == b.0.entity).filter_map(input).collect()
}

impl Warehouse<'_> {
    fn coverage(&self, table: &Table, without: &[String]) -> Result<Arc<Coverage>> {
        self.memos.coverage.get((table.name.clone(), without.into()), || Coverage::read(&self.head, table, without))
    }

    pub(super) fn batches_of_day(
        &self,
        table: &Table,
        [rule, rates]: [&SourceRule; 2],
        (only, without): (bool, &[String]),
        date: Date,
    ) -> Result<RelationDay> {
        let Some(day) = self.head.batch_days(&table.name, DateRange::day(date))?.remove(&date) else {
            return Ok(RelationDay::default());
        };
        let (edition, mut batches) = (self.head.edition(), day.batches()?);
        batches.retain(|(key, _)| counts(&key.source, without));
        let (mut contested, mut composites_with_events) = Default::default();
        if table.kind == Kind::Event {
            contested = self::contested(&self.head.summary(&table.name)?, &batches, (rule, edition), without);
            composites_with_events = self.composites_with_events(&table.name)?;
        }
        let needs_history = !BTreeSet::is_empty(&contested) || !Vec::is_empty(&composites_with_events);
        let coverage = if needs_history { self.coverage(table, without)? } else { Arc::default() };
        let mut found = RelationDay {
            inputs: inputs(table, (rule, edition), only, &batches, (&coverage, &contested)),
            ..RelationDay::default()
        };
        for (key, batch) in &batches {
            if let Some(reason) = awaited_accounts(table, key, batch)
                && matches!(found.inputs.get(&key.entity), Some(CellInput::Unusable(fault)) if *fault == reason)
            {
                found.awaiting.insert(key.entity.clone(), reason);
            }
        }
        if self.mart.looks_across_dates {
            found.changed = match day.is_of_one_commit() {
                true => batches.iter().map(|(key, batch)| (key.entity.clone(), batch.commit)).collect(),
                false => day.changes()?.into_iter().map(|(key, commit, _)| (key.entity, commit)).collect(),
            };
            // A better source may take a whole day's rows from an entity, without writing to that day.
            found.changed.extend(contested.iter().map(|entity| (entity.clone(), coverage.changed(entity))));
        }
        if let Some(changed) = self.members_changed(table, date)? {
            let elsewhere = contested.iter().chain(&composites_with_events).map(|entity| coverage.changed(entity));
            let changed = elsewhere.fold(changed.max(day.last_commit()), CommitId::max);
            let has_events = |entity: &str| {
                let mut batches =
                    coverage.0.get(entity).into_iter().flatten().flat_map(|(_, covered)| covered.batches.values());
                batches.any(|batch| batch.row_count() > 0 || edition == Edition::First)
            };
            let carried = self.carried(table, (rule, only), date)?;
            let composites =
                self.composites((table, rule, rates), date, [&found.inputs, &carried], &has_events, changed)?;
            found.inputs.extend(composites);
            // A composite whose members' rows of this day have gone has no input to tell of it.
            found.changed.extend(self.composite_names()?.into_iter().map(|name| (name, changed)));
        }
        Ok(found)
    }

    /// For each member that has a day off: its latest batch since its last business day.
    fn carried(&self, table: &Table, (rule, only): (&SourceRule, bool), date: Date) -> Result<CellInputs> {
        let (since, mut carried) = (self.days_off(table, date)?, CellInputs::new());
        let Some(&first) = since.values().min().filter(|&&first| first < date) else { return Ok(carried) };
        // A batch that was purged must not pass for an empty one.
        let first = self.purge()?.batches_from.get(&table.name).map_or(first, |&kept| first.max(kept));
        for (day, batches) in self.head.batch_days(&table.name, DateRange { first, last: date.plus(-1) })? {
            let sent = inputs(
                table,
                (rule, self.head.edition()),
                only,
                &batches.batches()?,
                (&Coverage::default(), &BTreeSet::new()),
            );
            carried.extend(sent.into_iter().filter(|(member, _)| since.get(member).is_some_and(|&first| first <= day)));
        }
        Ok(carried)
    }

    /// Those that have ever had a batch of their own.
    fn composites_with_events(&self, table: &str) -> Result<Vec<Entity>> {
        if self.references.segments(COMPOSITE_MEMBERS)?.is_empty() {
            return Ok(Vec::new());
        }
        let summary = self.head.summary(table)?;
        Ok(self.composite_names()?.into_iter().filter(|name| summary.sources(name).next().is_some()).collect())
    }

    /// Whether the events of one date may bear on which count on another.
    pub fn has_contested_events(&self, table: &str) -> Result<bool> {
        Ok(self.mart.table(table).kind == Kind::Event
            && (self.head.summary(table)?.has_rival_sources() || !self.composites_with_events(table)?.is_empty()))
    }
}
