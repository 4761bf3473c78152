//! Loads snapshot and event tables. A batch replaces the stored one at once, and upserts wait for those of later files.
//!
//! A snapshot's row belongs to its date. An event is the same event on any date, so a row may move it between batches.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use ruleoff_column::{Column, Heading, NO_ROW, Rows};
use ruleoff_schema::{DateRange, Duplicates, EFFECTIVE_DATE, Kind, Mode, SOURCE, Table, Type, counted, listed};
use ruleoff_store::{Arrival, BatchKey, Changes, Effect, Gap, Marks, STATED, Snapshot, Store, StoreError};

use super::additions;
use super::journal::{Journal, RowsAndLines};
use super::pending::PendingBatches;
use super::rules::Rules;
use crate::delivery::spool::Keys;
use crate::delivery::spool::Spool;
use crate::delivery::{BadRow, Delivery, Terms};
use crate::error::{LoadError, Result};
use crate::merge::collapse::{collapse, guesses};
use crate::merge::{Fate, Outcome, Unmatched, merge};
use crate::report::row_name::RowName;
use crate::report::{Counts, Reject, Spot, Tally, at_row, lines_of};
use crate::rows::identifiers::{has_identifiers, identifier_column};
use crate::rows::{among, batches_in, batches_of, stored_headings, where_true};
use crate::values::value_faults;

pub(crate) struct DatedLoad<'a> {
    pub pending: PendingBatches<'a>,
    pub journal: Journal<'a>,
    store: &'a Store,
    /// Rows to upsert. They wait for those of later files, since one key must not come twice.
    pub upserts: Spool<'a>,
    /// How each snapshot batch that was sent whole differs from the stored one.
    sent: BTreeMap<BatchKey, Counts>,
}

/// Some whole batches of a file.
pub(crate) struct Batches<'b> {
    pub file: &'b str,
    pub terms: &'b Terms,
    pub sent: RowsAndLines,
    pub empty: Vec<BatchKey>,
    /// In grouped mode, the file's bad rows.
    pub bad: &'b [BadRow],
}

/// How a batch differs from its earlier version, and what of that it would wipe.
type Difference = (Counts, Option<Loss>);

const ROLLED_UP: &str = "that rolled up";

enum Loss {
    /// One of the keys that it lacks.
    Rows(String),
    /// It has no value in any of the additive columns that had some.
    Amounts(String),
}

fn lost_amounts(table: &Table, old: &Rows, new: &Rows, outcomes: &[Outcome]) -> Option<Loss> {
    let has_any = |rows: &Rows, name: &str, row: fn(&Outcome) -> u32| {
        let mut places = outcomes.iter().map(row).filter(|&row| row != NO_ROW);
        rows.get(name).is_some_and(|values| places.any(|row| !values.is_null(row as usize)))
    };
    let additive = table.columns.iter().filter(|column| column.additive).map(|column| &column.name);
    let had: Vec<_> = additive.filter(|name| has_any(old, name, |outcome| outcome.old)).collect();
    let keeps_any = had.iter().any(|name| has_any(new, name, |outcome| outcome.new));
    (!had.is_empty() && !keeps_any).then(|| Loss::Amounts(listed(had)))
}

/// The bad rows that are, or may be, of a batch.
fn gaps(key: &BatchKey, bad: &[BadRow]) -> Vec<Gap> {
    let parts = [key.entity.to_string(), key.date.to_string(), key.source.to_string()];
    let may_belong = |bad: &&BadRow| {
        bad.batch_parts.iter().zip(&parts).all(|(theirs, ours)| theirs.as_ref().is_none_or(|theirs| theirs == ours))
    };
    bad.iter()
        .filter(may_belong)
        .map(|bad| Gap { names: bad.names.clone(), error: bad.rejects[0].to_string() })
        .collect()
}

impl<'a> DatedLoad<'a> {
    pub fn new(snapshot: &'a Snapshot, table: &'a Table) -> DatedLoad<'a> {
        DatedLoad {
            pending: PendingBatches::new(snapshot, table),
            journal: Journal::new(table, snapshot.store()),
            store: snapshot.store(),
            upserts: Spool::new(table, Mode::Upsert),
            sent: BTreeMap::new(),
        }
    }

    pub(crate) fn add_upserts(&mut self, rows: Rows) -> Result<()> {
        Ok(self.upserts.add(self.store, rows)?)
    }

    pub(super) fn replace(
        &mut self,
        batches: Batches,
        rules: &Rules,
        tally: &mut Tally,
        changes: &mut Changes,
    ) -> Result<Vec<(Reject, Vec<Spot>)>> {
        // An earlier file's upserts go first, or they would land on top of this file's batch.
        self.upsert(rules, tally, changes)?;
        let rejected = match self.pending.table.kind {
            Kind::Snapshot if batches.terms.adds => self.add_to_snapshots(batches, tally)?,
            Kind::Snapshot => self.replace_snapshots(batches, tally)?,
            _ => self.replace_events(batches, tally).map(|()| Vec::new())?,
        };
        self.pending.flush(changes, false)?;
        self.journal.flush(changes, false)?;
        Ok(rejected)
    }

    pub(crate) fn finish(mut self, tally: &mut Tally, changes: &mut Changes) -> Result<()> {
        self.journal.flush(changes, true)?;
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
    ) -> Result<BTreeMap<BatchKey, Difference>> {
        let table = self.pending.table;
        let new =
            rows.take(&batches.iter().flat_map(|(_, range)| range.start as u32..range.end as u32).collect::<Vec<_>>());
        let mut differences: BTreeMap<BatchKey, Difference> = BTreeMap::new();
        let (old_batches, new_batches) = (batches_of(old)?, batches_of(&new)?);
        let batch = |batches: &[(BatchKey, Range<usize>)], row: u32| {
            batches.partition_point(|(_, range)| range.end <= row as usize)
        };
        let key_of = |outcome: &Outcome| match outcome.new {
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
                .map(|outcome| Loss::Rows(old.describe(outcome.old as usize, &table.key)))
                .or_else(|| lost_amounts(table, old, &new, outcomes));
        }
        Ok(differences)
    }

    /// What a batch would wipe of the rolled-up ones whose place it takes, whatever their source.
    fn loss_of_rolled_up(&self, key: &BatchKey, rows: &Rows, range: Range<usize>) -> Result<Option<(Counts, Loss)>> {
        for rolled_up in self.pending.beside(key).iter().filter(|other| self.pending.is_rolled_up(other)) {
            let old = self.pending.read([rolled_up], &stored_headings(self.pending.table))?;
            let sources = Column::of_text(&key.source, old.len());
            let old = old.with(Heading::new(SOURCE, Type::Text), sources);
            if let Some((counts, Some(loss))) =
                self.differences(&old, rows, &[&(key.clone(), range.clone())])?.remove(key)
            {
                return Ok(Some((counts, loss)));
            }
        }
        Ok(None)
    }

    /// Batches that are about to change must first have their lines in the journal, if they have none of their own.
    fn record_as_they_stand(&mut self, batches: &[BatchKey]) -> Result<()> {
        if self.pending.table.kind != Kind::Snapshot {
            return Ok(());
        }
        let has_no_lines = |key: &&BatchKey| {
            self.journal.own_records.contains(key)
                || self.pending.marks(key).is_some_and(|marks| !marks.arrival.is_sent())
        };
        let batches: Vec<BatchKey> = batches.iter().filter(has_no_lines).cloned().collect();
        let lines = self.pending.read(&batches, &stored_headings(self.pending.table))?;
        self.journal.add(Effect::Batch, batches, lines);
        Ok(())
    }

    fn add_to_snapshots(&mut self, batches: Batches, tally: &mut Tally) -> Result<Vec<(Reject, Vec<Spot>)>> {
        let (table, sent) = (self.pending.table, &batches.sent);
        let (rows, mut rejected) = additions::added(&mut self.pending, &sent.rows)?;
        let (keys, accepted) =
            (batches_in(&rows)?, where_true(&sent.rows, among(&sent.rows, &rows, &table.identity())));
        self.record_as_they_stand(&keys)?;
        self.journal.add(Effect::Add, keys, sent.lines_of(table, &accepted));
        rejected.extend(self.replace_snapshots(Batches { sent: RowsAndLines::plain(rows), ..batches }, tally)?);
        Ok(rejected)
    }

    fn replace_snapshots(
        &mut self,
        Batches { file, terms, sent, empty, bad }: Batches,
        tally: &mut Tally,
    ) -> Result<Vec<(Reject, Vec<Spot>)>> {
        let (table, rows) = (self.pending.table, sent.rows.clone());
        let mut batches = batches_of(&rows)?;
        batches.extend(empty.into_iter().map(|key| (key, 0..0)));
        if let Some(dates) = DateRange::spanning(batches.iter().map(|(key, _)| key.date)) {
            self.pending.look_at(dates)?;
        }
        let stored: Vec<_> = batches.iter().filter(|(key, _)| self.pending.is_stored(key)).collect();
        let mut from_stored = match self.pending.read_stored(stored.iter().map(|(key, _)| key)) {
            // So a batch whose file is damaged can be sent again.
            Err(LoadError::Store(StoreError::DamagedFile { .. })) if terms.mode_was_asked => BTreeMap::new(),
            old => self.differences(&old?, &rows, &stored)?,
        };
        let drafted: Vec<_> =
            batches.iter().filter(|(key, _)| !terms.mode_was_asked && self.pending.is_drafted(key)).collect();
        let earlier = self.pending.read(drafted.iter().map(|(key, _)| key), &stored_headings(self.pending.table))?;
        let mut from_drafted = self.differences(&earlier, &rows, &drafted)?;

        let (mut accepted, mut rejected) = (Vec::new(), Vec::new());
        let has_rolled_up = self.pending.has_rolled_up();
        let (is_plain, mut recorded) = (sent.is_as_sent() && !has_identifiers(table, &rows), Vec::new());
        for (key, range) in batches {
            let (counts, lacking) =
                from_stored.remove(&key).unwrap_or((Counts { inserted: range.len(), ..Counts::default() }, None));
            let (guarded, lacking) = from_drafted.remove(&key).unwrap_or((counts, lacking));
            let was_sent = |marks: &Marks| marks.arrival.is_sent();
            // A correction of one row, sent without a word, must not wipe the rest of the fund.
            let loss = match lacking {
                _ if terms.mode_was_asked => None,
                None if !has_rolled_up => None,
                Some(lacking) if self.sent.contains_key(&key) => {
                    Some((guarded, lacking, "that an earlier file of this load has"))
                }
                Some(lacking)
                    if self.pending.marks(&key).is_some_and(was_sent) || self.pending.is_of_accounts(&key) =>
                {
                    Some((guarded, lacking, "that the store has"))
                }
                _ => self
                    .loss_of_rolled_up(&key, &rows, range.clone())?
                    .map(|(lost, lacking)| (lost, lacking, ROLLED_UP)),
            };
            if let Some((guarded, lacking, whose)) = loss {
                let message = match lacking {
                    Loss::Rows(lacking) => {
                        let rows = counted(guarded.removed, "row");
                        format!("as a batch, this would remove {rows} {whose} for {key}, such as {lacking}")
                    }
                    Loss::Amounts(names) => format!("as a batch, this would blank every {names} {whose} for {key}"),
                };
                let hint = match whose {
                    ROLLED_UP => {
                        "if the file is the whole batch, load it with --mode batch; otherwise correct the rows that were rolled up"
                    }
                    _ => {
                        "if the file is the whole batch, load it with --mode batch; if it only corrects some rows, with --mode upsert"
                    }
                };
                let lines = lines_of(&rows.slice(range));
                let (line, rejected_part) = (lines.iter().map(|spot| spot.line).min(), format!("the batch of {key}"));
                let row = RowName::default().in_batch(&key);
                rejected.push((
                    Reject { file: file.into(), line, row, rejected: rejected_part, ..Reject::new(message, hint) },
                    lines,
                ));
                continue;
            }
            tally.report.batches_replaced += usize::from(self.sent.insert(key.clone(), counts).is_some());
            let gaps = if terms.mode == Mode::Grouped { gaps(&key, bad) } else { Vec::new() };
            let is_repeated = counts.changed() == 0
                && self.pending.stored_marks(&key).is_some_and(|marks| was_sent(marks) && marks.gaps == gaps);
            // A batch that is stored just as it came is its own record. A repeat stores nothing, so it needs its lines.
            if is_plain && !is_repeated && !self.journal.recorded.contains(&key) {
                self.journal.own_records.insert(key.clone());
            } else if !terms.adds {
                recorded.push((key.clone(), range.clone()));
            }
            if is_repeated {
                self.pending.leave_as_stored(&key);
            } else {
                accepted.push((key, range, Marks { gaps, ..Marks::default() }));
            }
        }
        let picks: Vec<u32> = recorded.iter().flat_map(|(_, range)| range.start as u32..range.end as u32).collect();
        if !recorded.is_empty() {
            let keys = recorded.into_iter().map(|(key, _)| key).collect();
            self.journal.add(Effect::Batch, keys, sent.lines_of(table, &rows.take(&picks)));
        }
        if !accepted.is_empty() {
            self.pending.put(rows, accepted);
        }
        Ok(rejected)
    }

    fn replace_events(&mut self, Batches { sent, empty, .. }: Batches, tally: &mut Tally) -> Result<()> {
        let replaced: BTreeSet<BatchKey> = batches_in(&sent.rows)?.into_iter().chain(empty).collect();
        let old = self.rows_concerned(&sent.rows, replaced.clone(), Keys::MayStandElsewhere)?;
        let mut goes = vec![false; old.len()];
        batches_of(&old)?
            .into_iter()
            .filter(|(key, _)| replaced.contains(key))
            .for_each(|(_, rows)| goes[rows].fill(true));
        let accepted = self.apply(&old, &sent.rows, Unmatched::Go(&|row| goes[row]), tally)?;
        tally.report.batches += replaced.len();
        self.journal.add(Effect::Batch, replaced.into_iter().collect(), sent.lines_of(self.pending.table, &accepted));
        Ok(())
    }

    /// Applies the upserts that are waiting.
    pub(crate) fn upsert(&mut self, rules: &Rules, tally: &mut Tally, changes: &mut Changes) -> Result<()> {
        let table = self.pending.table;
        if self.upserts.is_empty() {
            return Ok(());
        }
        let _span = tracing::debug_span!("upsert", table = %table.name).entered();
        let mut upserts = self.upserts.take();
        if table.kind == Kind::Event && !upserts.is_held() && upserts.is_by_date() {
            self.tell_of_stored(&mut upserts)?;
        }
        let prepare = |packed: Rows| {
            let sent = RowsAndLines::unpacked(packed);
            let collapsed = collapse(table, &sent.rows, Duplicates::Error);
            (sent, collapsed)
        };
        upserts.each_prepared(self.store, &prepare, &mut |(sent, collapsed), keys| {
            tally.reject(collapsed.clashes.into_iter().map(|(_, reject)| reject));
            let rows = self.without_rolled_up(collapsed.rows, tally)?;
            let batches = batches_in(&rows)?;
            self.record_as_they_stand(&batches)?;
            let old = self.rows_concerned(&rows, batches.iter().cloned().collect(), keys)?;
            let (rows, mut faults) = with_identifiers_kept(table, rules, &old, rows)?;
            faults.extend(guesses(table, &old, &rows));
            let mut is_good = vec![true; rows.len()];
            faults.iter().for_each(|&(row, _)| is_good[row] = false);
            tally.reject(faults.into_iter().map(|(_, fault)| fault));
            let accepted = self.apply(&old, &where_true(&rows, is_good), Unmatched::Stay, tally)?;
            let batches = if accepted.len() == rows.len() { batches } else { batches_in(&accepted)? };
            self.journal.add(Effect::Upsert, batches, sent.lines_of(table, &accepted));
            self.journal.flush(changes, false)?;
            self.pending.flush(changes, false)
        })
    }

    /// A stored row that no load would accept today cannot be mended. It becomes a gap, which fails the cells of its batch.
    pub(crate) fn mark_bad_rows(&mut self, rows: &Rows) -> Result<()> {
        let table = self.pending.table;
        for (row, fault) in value_faults(table, rows) {
            let error = format!("{}, for {}", at_row(fault, rows, row), rows.describe(row, &table.key));
            let gap = Gap { names: Delivery::names_of(table, rows, row), error };
            for (key, _) in batches_of(&rows.slice(row..row + 1))? {
                if self.pending.marks(&key).is_some_and(|marks| !marks.gaps.contains(&gap)) {
                    self.pending.remark(&key, |marks| marks.gaps.push(gap.clone()));
                }
            }
        }
        Ok(())
    }

    /// One row must not pass for a sent batch, which would take the place of all that was rolled up.
    fn without_rolled_up(&mut self, rows: Rows, tally: &mut Tally) -> Result<Rows> {
        let batches = if self.pending.table.kind == Kind::Snapshot { batches_of(&rows)? } else { Vec::new() };
        let Some(dates) = DateRange::spanning(batches.iter().map(|(key, _)| key.date)) else { return Ok(rows) };
        self.pending.look_at(dates)?;
        let is_rolled_up = |key: &BatchKey| self.pending.is_rolled_up(key);
        let (refused, kept): (Vec<_>, Vec<_>) = batches.into_iter().partition(|(key, _)| {
            self.pending.is_of_accounts(key) || self.pending.beside(key).iter().any(is_rolled_up)
        });
        if refused.is_empty() {
            return Ok(rows);
        }
        for (key, range) in refused {
            let message = format!(
                "the {} of {} on {} are rolled up, and no one sent them",
                self.pending.table.name, key.entity, key.date
            );
            let reject = Reject::new(message, "correct the rows that they are made of, or send them as a whole batch");
            tally.reject(range.map(|row| at_row(reject.clone(), &rows, row)));
        }
        Ok(rows.take(&kept.into_iter().flat_map(|(_, range)| range.start as u32..range.end as u32).collect::<Vec<_>>()))
    }

    /// Gives those of `new` that were accepted.
    fn apply(&mut self, old: &Rows, new: &Rows, unmatched: Unmatched, tally: &mut Tally) -> Result<Rows> {
        let table = self.pending.table;
        let mut merged = merge(table, old, new, unmatched);
        merged.outcomes.iter().for_each(|outcome| outcome.count(&mut tally.report.rows));
        tally.reject(std::mem::take(&mut merged.rejects));
        tally.note_dates(new);
        self.pending.put_merged(
            old,
            &merged,
            if matches!(unmatched, Unmatched::Go(_)) { Arrival::Whole } else { Arrival::RowByRow },
        )?;
        let accepted = merged.accepted(new);
        if table.kind == Kind::Snapshot {
            for (key, rows) in batches_of(&accepted)? {
                let gaps = self.pending.marks(&key).map_or(&[][..], |marks| &marks.gaps);
                let filled: BTreeSet<String> = rows
                    .filter(|_| !gaps.is_empty())
                    .flat_map(|row| Delivery::names_of(table, &accepted, row))
                    .collect();
                let is_filled = |gap: &Gap| gap.names.iter().any(|name| filled.contains(name));
                if gaps.iter().any(is_filled) {
                    self.pending.remark(&key, |marks| marks.gaps.retain(|gap| !is_filled(gap)));
                }
            }
        }
        Ok(accepted)
    }

    /// The rows of `batches`, and of any other batch that holds an event which `new` moves to another date.
    fn rows_concerned(&mut self, new: &Rows, mut batches: BTreeSet<BatchKey>, keys: Keys) -> Result<Rows> {
        let table = self.pending.table;
        let Some(dates) = DateRange::spanning(batches.iter().map(|key| key.date)) else {
            return Ok(Rows::empty(&stored_headings(table)));
        };
        self.pending.look_at(dates)?;
        if table.kind == Kind::Event && keys == Keys::MayStandElsewhere {
            batches.extend(self.batches_with(new, &table.identity(), &batches)?);
        }
        self.pending.read(&batches, &stored_headings(table))
    }

    /// The batches, but for the `known`, with an event that is like one of `events` in the named columns.
    pub(crate) fn batches_with(
        &mut self,
        events: &Rows,
        names: &[&str],
        known: &BTreeSet<BatchKey>,
    ) -> Result<BTreeSet<BatchKey>> {
        let mut others = self.pending.batches_that_may_have(events, names)?;
        others.retain(|key| !known.contains(key));
        let mut found = BTreeSet::new();
        self.pending.each_identity(&others, |elsewhere| {
            let is_sent = among(&elsewhere, events, names);
            found.extend(
                batches_of(&elsewhere)?
                    .into_iter()
                    .filter(|(_, rows)| is_sent[rows.clone()].contains(&true))
                    .map(|(key, _)| key),
            );
            Ok(())
        })?;
        Ok(found)
    }

    /// Lets a spool of events find those of them that are stored on other dates.
    #[tracing::instrument(level = "debug", skip_all)]
    fn tell_of_stored(&mut self, events: &mut Spool) -> Result<()> {
        let (names, mut others) = (self.pending.table.identity(), BTreeSet::new());
        if self.pending.has_had_events()? {
            events.each_file(self.store, &names, |sent| {
                self.pending.batches_that_may_have(&sent, &names).map(|mut some| others.append(&mut some))
            })?;
        }
        self.pending.each_identity(&others, |stored| Ok(events.note_stored(self.store, &stored)?))
    }
}

/// An upsert that leaves an event's security unstated may move it to a date on which its identifiers mean another. Gives
/// `new` with those securities stated, and its rows whose identifiers mean none on their date.
fn with_identifiers_kept(
    table: &Table,
    rules: &Rules,
    old: &Rows,
    mut new: Rows,
) -> Result<(Rows, Vec<(usize, Reject)>)> {
    if table.kind != Kind::Event || !has_identifiers(table, old) {
        return Ok((new, Vec::new()));
    }
    let merged = merge(table, old, &new, Unmatched::Stay);
    let dates = [old.column(EFFECTIVE_DATE)?, new.column(EFFECTIVE_DATE)?];
    let mut moved = vec![NO_ROW; new.len()];
    for outcome in merged.outcomes.iter().filter(|outcome| outcome.fate == Fate::Updated) {
        if dates[0].date(outcome.old as usize) != dates[1].date(outcome.new as usize) {
            moved[outcome.new as usize] = outcome.merged;
        }
    }
    let mut moved = merged.rows.take(&moved);
    let faults = rules.resolver()?.resolve(table, &mut moved)?;
    for (name, _) in table.security_columns() {
        let [security, kept, stated] =
            [name, &identifier_column(name), STATED].map(|name| Heading::new(name, Type::Text));
        let (identifiers, lists) = (moved.column_or_nulls(&kept), new.column(STATED)?.clone());
        let list =
            |row| lists.text(row).into_iter().chain(identifiers.text(row).map(|_| name)).collect::<Vec<_>>().join(",");
        new.set(stated, Column::from_texts((0..new.len()).map(|row| Some(list(row)))));
        for heading in [security, kept] {
            let values = moved
                .column_or_nulls(&heading)
                .with_nulls(identifiers.nulls())
                .or(Type::Text, &new.column_or_nulls(&heading));
            new.set(heading, values);
        }
    }
    let faults = faults.into_iter().map(|(row, fault)| (row, at_row(fault, &new, row))).collect();
    Ok((new, faults))
}
