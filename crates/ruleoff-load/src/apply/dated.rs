//! Loads snapshot and event tables.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use ruleoff_column::{Heading, NO_ROW, Rows};
use ruleoff_schema::{DateRange, Duplicates, EFFECTIVE_DATE, ENTITY_ID, Kind, Mode, SOURCE, Table, counted};
use ruleoff_store::{BatchKey, Changes, Snapshot};

use super::collapse::collapse;
use super::{Fate, Pending, Tally, Unmatched, batches_of, lines_of, merge, stored_headings};
use crate::Result;
use crate::map::Delivery;
use crate::report::{Counts, Reject};

pub(super) struct DatedLoad<'a> {
    pending: Pending<'a>,
    /// Rows to upsert. They wait for those of later files, since one key must not come twice.
    upserts: Vec<Rows>,
    /// How each snapshot batch that was sent whole differs from the stored one.
    sent: BTreeMap<BatchKey, Counts>,
}

/// How a batch differs from its earlier version, and one of the keys that it lacks.
type Difference = (Counts, Option<String>);

fn by_batch(rows: &Rows) -> Rows {
    rows.take(&rows.sort_keys([EFFECTIVE_DATE, ENTITY_ID, SOURCE]).order())
}

impl<'a> DatedLoad<'a> {
    pub fn new(snapshot: &'a Snapshot, table: &'a Table) -> DatedLoad<'a> {
        DatedLoad { pending: Pending::new(snapshot, table), upserts: Vec::new(), sent: BTreeMap::new() }
    }

    /// Gives the batches that it rejects, each with the lines of its rows.
    pub fn add(
        &mut self,
        delivery: Delivery,
        tally: &mut Tally,
        changes: &mut Changes,
    ) -> Result<Vec<(Reject, Vec<u32>)>> {
        if delivery.mode == Mode::Upsert {
            self.upserts.push(delivery.rows);
            return Ok(Vec::new());
        }
        self.upsert(tally)?;
        let rejected = match delivery.table.kind {
            Kind::Snapshot => self.replace_snapshots(delivery, tally)?,
            _ => self.replace_events(delivery, tally).map(|()| Vec::new())?,
        };
        self.pending.flush(changes, false)?;
        Ok(rejected)
    }

    pub fn finish(mut self, tally: &mut Tally, changes: &mut Changes) -> Result<()> {
        self.upsert(tally)?;
        tally.report.batches += self.sent.len();
        for (key, counts) in self.sent {
            tally.report.dates.insert(key.date);
            tally.report.rows += counts;
        }
        self.pending.finish(changes)
    }

    /// Compares some of a file's batches with `old`, which holds their earlier versions.
    fn differences(
        &self,
        old: &Rows,
        rows: &Rows,
        batches: &[&(BatchKey, Range<usize>)],
    ) -> BTreeMap<BatchKey, Difference> {
        let table = self.pending.table;
        let new =
            rows.take(&batches.iter().flat_map(|(_, range)| range.start as u32..range.end as u32).collect::<Vec<_>>());
        let mut differences: BTreeMap<BatchKey, Difference> = BTreeMap::new();
        let (old_batches, new_batches) = (batches_of(old), batches_of(&new));
        let batch = |batches: &[(BatchKey, Range<usize>)], row: u32| {
            batches.partition_point(|(_, range)| range.end <= row as usize)
        };
        let key_of = |outcome: &super::merge::Outcome| match outcome.new {
            NO_ROW => &old_batches[batch(&old_batches, outcome.old)].0,
            row => &new_batches[batch(&new_batches, row)].0,
        };
        for outcomes in
            merge(table, old, &new, Unmatched::Go(&|_| true)).outcomes.chunk_by(|a, b| key_of(a) == key_of(b))
        {
            let (counts, lacking) = differences.entry(key_of(&outcomes[0]).clone()).or_default();
            outcomes.iter().for_each(|outcome| outcome.count(counts));
            *lacking = outcomes
                .iter()
                .find(|outcome| outcome.fate == Fate::Removed)
                .map(|outcome| old.describe(outcome.old as usize, &table.key));
        }
        differences
    }

    fn replace_snapshots(&mut self, delivery: Delivery, tally: &mut Tally) -> Result<Vec<(Reject, Vec<u32>)>> {
        let rows = &delivery.rows;
        let mut batches = batches_of(rows);
        batches.extend(delivery.empty_batch.map(|key| (key, 0..0)));
        if let Some(dates) = DateRange::spanning(batches.iter().map(|(key, _)| key.date)) {
            self.pending.look_at(dates)?;
        }
        let stored: Vec<_> = batches.iter().filter(|(key, _)| self.pending.is_stored(key)).collect();
        let mut from_stored =
            self.differences(&self.pending.read_stored(stored.iter().map(|(key, _)| key))?, rows, &stored);
        let drafted: Vec<_> =
            batches.iter().filter(|(key, _)| !delivery.mode_was_asked && self.pending.is_drafted(key)).collect();
        let earlier = self.pending.read(drafted.iter().map(|(key, _)| key), &stored_headings(delivery.table))?;
        let mut from_drafted = self.differences(&earlier, rows, &drafted);

        let (mut accepted, mut rejected) = (Vec::new(), Vec::new());
        for (key, range) in batches {
            let (counts, lacking) =
                from_stored.remove(&key).unwrap_or((Counts { inserted: range.len(), ..Counts::default() }, None));
            let (guarded, lacking) = from_drafted.remove(&key).unwrap_or((counts, lacking));
            // A correction of one row, sent without a word, must not wipe the rest of the fund.
            if let Some(lacking) = lacking.filter(|_| !delivery.mode_was_asked) {
                let (lost, whose) = (
                    counted(guarded.removed, "row"),
                    if self.pending.is_drafted(&key) {
                        "that an earlier file of this load has"
                    } else {
                        "that the store has"
                    },
                );
                let message = format!("as a batch, this would remove {lost} {whose} for {key}, such as {lacking}");
                let hint = "if the file is the whole batch, load it with --mode batch; if it only corrects some rows, with --mode upsert";
                let lines = lines_of(&rows.slice(range));
                let reject = Reject {
                    file: delivery.file.clone(),
                    line: lines.iter().copied().min(),
                    rejected: format!("the batch of {key}"),
                    ..Reject::new(message, hint)
                };
                rejected.push((reject, lines));
                continue;
            }
            tally.report.batches_replaced += usize::from(self.sent.insert(key.clone(), counts).is_some());
            if counts.changed() == 0 && self.pending.is_stored(&key) {
                self.pending.leave_as_stored(&key);
            } else {
                accepted.push((key, range));
            }
        }
        if !accepted.is_empty() {
            self.pending.put(delivery.rows, accepted, true);
        }
        Ok(rejected)
    }

    fn replace_events(&mut self, delivery: Delivery, tally: &mut Tally) -> Result<()> {
        let replaced: BTreeSet<BatchKey> =
            batches_of(&by_batch(&delivery.rows)).into_iter().map(|(key, _)| key).chain(delivery.empty_batch).collect();
        let old = self.rows_concerned(&delivery.rows, replaced.clone())?;
        let mut goes = vec![false; old.len()];
        batches_of(&old)
            .into_iter()
            .filter(|(key, _)| replaced.contains(key))
            .for_each(|(_, rows)| goes[rows].fill(true));
        self.apply(&old, &delivery.rows, Unmatched::Go(&|row| goes[row]), tally);
        tally.report.batches += replaced.len();
        Ok(())
    }

    fn upsert(&mut self, tally: &mut Tally) -> Result<()> {
        if self.upserts.is_empty() {
            return Ok(());
        }
        let collapsed =
            collapse(self.pending.table, &Rows::concat(&std::mem::take(&mut self.upserts)), Duplicates::Error);
        tally.reject_rows(collapsed.clashes.into_iter().map(|(_, reject)| reject));
        let batches = batches_of(&by_batch(&collapsed.rows)).into_iter().map(|(key, _)| key).collect();
        let old = self.rows_concerned(&collapsed.rows, batches)?;
        self.apply(&old, &collapsed.rows, Unmatched::Stay, tally);
        Ok(())
    }

    fn apply(&mut self, old: &Rows, new: &Rows, unmatched: Unmatched, tally: &mut Tally) {
        let mut merged = merge(self.pending.table, old, new, unmatched);
        merged.outcomes.iter().for_each(|outcome| outcome.count(&mut tally.report.rows));
        tally.reject_rows(std::mem::take(&mut merged.rejects));
        tally.note_dates(new);
        self.pending.put_merged(old, &merged, matches!(unmatched, Unmatched::Go(_)));
    }

    /// The rows of `batches`, and of any other batch that holds an event which `new` moves to another date.
    fn rows_concerned(&mut self, new: &Rows, mut batches: BTreeSet<BatchKey>) -> Result<Rows> {
        let table = self.pending.table;
        let Some(dates) = DateRange::spanning(batches.iter().map(|key| key.date)) else {
            return Ok(Rows::empty(&stored_headings(table)));
        };
        self.pending.look_at(if table.kind == Kind::Event { DateRange::ALL } else { dates })?;
        if table.kind == Kind::Event {
            let senders: BTreeSet<_> = batches.iter().map(|key| (key.entity.clone(), key.source.clone())).collect();
            let others = self
                .pending
                .keys()
                .filter(|key| !batches.contains(key) && senders.contains(&(key.entity.clone(), key.source.clone())));
            let mut identity = Heading::of_table(table);
            identity.retain(|heading| !table.is_attribute(&heading.name));
            let elsewhere = self.pending.read(others, &identity)?;
            let mut sent = new.clone();
            sent.retain(|heading| identity.contains(heading));
            let keys = Rows::concat(&[sent, elsewhere.clone()]).sort_keys(table.identity());
            let (sent, stored) = keys.keys().split_at(new.len());
            let sent: hashbrown::HashSet<u64> = sent.iter().copied().collect();
            batches.extend(
                batches_of(&elsewhere)
                    .into_iter()
                    .filter(|(_, rows)| stored[rows.clone()].iter().any(|key| sent.contains(key)))
                    .map(|(key, _)| key),
            );
        }
        self.pending.read(&batches, &stored_headings(table))
    }
}
