//! Which batch supplies a cell's base rows.
//!
//! For a snapshot table it is the best source that has a batch for the entity and date. For an event table a source
//! covers an entity from its first event on, and the best one that covers a date supplies it, even with no rows:
//!
//! ```text
//!               2 Jan   3 Jan   4 Jan   5 Jan
//! ACCOUNTING                    T2              covers from 4 Jan
//! CUSTODY       T1      T2              T3
//! supplied      T1      -       T2      -       T2 counts once, where the better source has it
//! ```

use std::collections::BTreeMap;
use std::sync::Arc;

use ruleoff_column::{Heading, NO_ROW};
use ruleoff_schema::{CommitId, Date, DateRange, Kind, SourceRule, Table, counted, listed};
use ruleoff_store::{Batch, BatchDay, BatchKey, RowRange, Snapshot, Store};

use crate::Result;
use crate::frame::{Entity, Frame};

#[derive(Clone, Debug)]
pub(crate) enum Supply {
    Batch(Supplied),
    /// Sources that the rule does not rank compete, or the batch lacks rows that it was sent with.
    Unusable(Arc<str>),
}

#[derive(Clone, Debug)]
pub(crate) struct Supplied {
    pub source: Arc<str>,
    pub batch: Batch,
    /// No commit after this one has had any bearing on the rows.
    pub changed: CommitId,
    /// Better sources' events on other dates. Keys that they have are not counted here again.
    counted_elsewhere: Vec<RowRange>,
}

impl Supply {
    pub fn supplied(&self) -> Option<&Supplied> {
        match self {
            Supply::Batch(supplied) => Some(supplied),
            Supply::Unusable(_) => None,
        }
    }
}

/// What each source has sent of an event table, by entity.
#[derive(Default)]
pub(crate) struct Coverage(BTreeMap<Entity, BTreeMap<Arc<str>, Covered>>);

#[derive(Default)]
struct Covered {
    batches: BTreeMap<Date, Batch>,
    changed: CommitId,
}

impl Covered {
    fn covers(&self, date: Date) -> bool {
        self.batches.first_key_value().is_some_and(|(&first, _)| first <= date)
    }
}

impl Coverage {
    /// Empty for a snapshot table, whose dates stand alone.
    pub fn read(snapshot: &Snapshot, table: &Table) -> Result<Coverage> {
        let mut coverage = Coverage::default();
        if table.kind != Kind::Event {
            return Ok(coverage);
        }
        for day in snapshot.batch_days(&table.name, DateRange::ALL)?.values() {
            for (key, commit, batch) in day.changes()? {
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

/// The supply of each entity that has base rows on a day, in order of entity.
pub(crate) fn supplies(
    table: &Table,
    rule: &SourceRule,
    day: &BatchDay,
    coverage: &Coverage,
) -> Result<Vec<(Entity, Supply)>> {
    let supply = |batches: &[(BatchKey, Batch)]| {
        let BatchKey { date, entity, .. } = &batches[0].0;
        let history = coverage.0.get(entity);
        let covering = |date: Date| {
            history.into_iter().flatten().filter(move |(_, covered)| covered.covers(date)).map(|(source, _)| source)
        };
        let mut offers: Vec<&Arc<str>> = batches.iter().map(|(key, _)| &key.source).chain(covering(*date)).collect();
        let best = offers.iter().map(|source| rule.rank(source)).min()?;
        offers.retain(|source| rule.rank(source) == best);
        offers.sort();
        offers.dedup();
        let (key, batch) = batches.iter().find(|(key, _)| offers.contains(&&key.source))?;
        if offers.len() > 1 {
            let (sources, table) = (listed(&offers), &table.name);
            let message = format!(
                "{sources} each send {table} for this entity and date, and no source rule ranks them under [sources] in ruleoff.toml"
            );
            return Some((entity.clone(), Supply::Unusable(message.into())));
        }
        if let Some(gap) = batch.marks.gaps.first() {
            let lacking = counted(batch.marks.gaps.len(), "row");
            let message = format!(
                "the batch of {key} is incomplete until it is sent again or what it lacks is upserted: {lacking}, such as {}",
                gap.error
            );
            return Some((entity.clone(), Supply::Unusable(message.into())));
        }
        let mut supplied = Supplied {
            source: key.source.clone(),
            batch: batch.clone(),
            changed: batch.commit,
            counted_elsewhere: Vec::new(),
        };
        for (source, covered) in history.into_iter().flatten().filter(|(source, _)| rule.rank(source) < best) {
            supplied.changed = supplied.changed.max(covered.changed);
            let supplies_then = |date: Date| covering(date).all(|other| rule.rank(other) >= rule.rank(source));
            let counted = covered.batches.iter().filter(|&(&date, _)| supplies_then(date));
            supplied.counted_elsewhere.extend(counted.filter_map(|(_, batch)| batch.rows.clone()));
        }
        Some((entity.clone(), Supply::Batch(supplied)))
    };
    Ok(day.batches()?.chunk_by(|a, b| a.0.entity == b.0.entity).filter_map(supply).collect())
}

/// What supplied each entity on a date as of an earlier commit.
pub(crate) fn supplies_then(
    then: &Snapshot,
    table: &Table,
    rule: &SourceRule,
    date: Date,
) -> Result<BTreeMap<Entity, Supply>> {
    let day = then.batch_days(&table.name, DateRange::day(date))?.remove(&date).unwrap_or_default();
    Ok(supplies(table, rule, &day, &Coverage::read(then, table)?)?.into_iter().collect())
}

/// The base rows of some cells. `headings` include the table's key.
pub(crate) fn read(
    store: &Store,
    table: &Table,
    cells: &[(&Entity, &Supplied)],
    headings: &[Heading],
) -> Result<Frame> {
    let ranges: Vec<&RowRange> = cells.iter().filter_map(|(_, supplied)| supplied.batch.rows.as_ref()).collect();
    let sizes = cells.iter().map(|&(entity, supplied)| (entity.clone(), supplied.batch.row_count()));
    let frame = Frame::new(store.read(&ranges, headings)?, sizes);
    if cells.iter().all(|(_, supplied)| supplied.counted_elsewhere.is_empty()) {
        return Ok(frame);
    }
    let key: Vec<Heading> = headings.iter().filter(|heading| table.is_key(&heading.name)).cloned().collect();
    let ranges: Vec<&RowRange> = cells.iter().flat_map(|(_, supplied)| &supplied.counted_elsewhere).collect();
    let sizes = cells.iter().map(|&(entity, supplied)| {
        (entity.clone(), supplied.counted_elsewhere.iter().map(|rows| rows.len as usize).sum())
    });
    let counted = Frame::new(store.read(&ranges, &key)?, sizes);
    let kept: Vec<u32> =
        (0..).zip(frame.matches(&counted, &key)).filter(|&(_, other)| other == NO_ROW).map(|(row, _)| row).collect();
    Ok(frame.take(&kept))
}
