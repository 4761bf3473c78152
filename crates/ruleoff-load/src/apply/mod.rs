//! Applies deliveries to the staged tables: in which order, and what a bad row takes with it.
//!
//! A file is applied as soon as it is read, unless it bears on identifiers. From the first that does, files wait for the
//! last, so that they still land in their order:
//!
//! ```text
//! nav.csv           applied at once
//! positions.csv     by CUSIP: waits    ┐ `identifiers` is settled, stored rows are re-pointed,
//! identifiers.csv   waits              ├ and then these are resolved and applied
//! trades.csv        waits its turn     ┘
//! ```

pub(crate) mod accounts;
pub(crate) mod bad_rows;
mod balances;
pub(crate) mod eagle;
mod merged;
pub(crate) mod names;
mod roll_up;
mod securities;
pub(crate) mod together;
mod unkeyed;
mod waiting;

use std::collections::{BTreeMap, BTreeSet};

use ruleoff_column::Rows;
use ruleoff_schema::Duplicates;
use ruleoff_schema::{Date, ENTITY_ID, Kind, Mode, Naming, Project, ProjectError, Table};
use ruleoff_store::{BatchKey, Snapshot};

use self::bad_rows::{Prepared, prepared};
use crate::delivery::Delivery;
use crate::error::Result;
use crate::options::LoadOptions;
use crate::rejects::mending::Mending;
use crate::rejects::omissions::{in_table, with_all_of};
use crate::report::{Reject, Spot, lines_of};
use crate::rows::batches_of;
use crate::staged::Staged;
use crate::staged::dated::Batches;
use crate::staged::journal::RowsAndLines;
use crate::staged::resolve::IDENTIFIERS;
use bad_rows::{RejectedBatches, collapse_if_held, fatal_errors, signed_and_collapsed};
use names::{KnownNames, misspelt};
use roll_up::RollUps;
use securities::Securities;

/// Takes the deliveries of one load.
pub struct Applier<'a> {
    pub staged: Staged<'a>,
    options: &'a LoadOptions,
    waiting: Vec<Vec<Delivery<'a>>>,
    pub(crate) is_at_last_file: bool,
    pub(crate) names: KnownNames,
    pub(crate) mending: Mending,
    pub(crate) securities: Securities,
    pub(crate) roll_ups: RollUps<'a>,
}

impl<'a> Applier<'a> {
    /// It knows of no names and no open rejects, which suits an undo or a rework.
    pub(crate) fn new(project: &'a Project, snapshot: &'a Snapshot, options: &'a LoadOptions) -> Applier<'a> {
        let (waiting, names, mending, securities, roll_ups) = Default::default();
        let staged = Staged::new(project, snapshot, options.force);
        Applier { staged, options, waiting, is_at_last_file: false, names, mending, securities, roll_ups }
    }

    /// The tables that have been sent anything so far.
    pub(crate) fn tables_sent(&self) -> BTreeSet<&'a str> {
        let waiting = self.waiting.iter().flatten().map(|delivery| delivery.table.name.as_str());
        self.staged.tallies.keys().copied().chain(waiting).collect()
    }

    /// For a caller that stages a batch itself, with the entity and source that `--set` or a default gives: its key, as
    /// the store spells those.
    pub fn batch_key(&mut self, table: &Table, date: Date, entity: &str, source: &str) -> Result<BatchKey> {
        if let Some(known) = self.names.entity(self.staged.project, self.staged.snapshot, entity, Naming::Owner)? {
            let Reject { message, hint, .. } = misspelt(ENTITY_ID, entity, &known);
            return Err(ProjectError::new(format!("--set {ENTITY_ID}: `{entity}` {message}")).hint(hint).into());
        }
        Ok(BatchKey { date, entity: entity.into(), source: self.names.source(table, source).into() })
    }

    /// For such a caller too: these rows mend the earlier rejects that left them out.
    pub fn note_supplied(&mut self, table: &Table, file: &str, mode: Mode, rows: &Rows) {
        self.mending.note(table, file, mode, rows, &[]);
    }

    /// Takes one file's deliveries.
    pub(crate) fn add(&mut self, mut file: Vec<Delivery<'a>>) -> Result<()> {
        let Staged { project, snapshot, .. } = self.staged;
        file.iter_mut().try_for_each(|delivery| delivery.settle_covered(snapshot.store()))?;
        file.iter_mut().try_for_each(|delivery| self.names.settle(project, snapshot, delivery))?;
        file.iter_mut().try_for_each(|delivery| merged::follow_merges(&mut self.staged, delivery))?;
        let must_wait = |delivery: &Delivery| {
            delivery.needs_resolving
                || delivery.needs_completing
                || delivery.table.name == IDENTIFIERS
                || !delivery.sub_batches.is_empty()
                || delivery.terms.requires.is_some()
        };
        // Once one file waits all later ones do, or a later batch would be replaced by an earlier one.
        if self.waiting.is_empty() && !file.iter().any(must_wait) {
            return self.apply(file);
        }
        file.iter_mut().try_for_each(|delivery| delivery.rows.set_aside(snapshot.store()))?;
        self.is_at_last_file = false;
        self.waiting.push(file);
        Ok(())
    }

    /// Whether a file may go in at all. If not, its errors are noted.
    fn admits(&mut self, file: &mut [Delivery<'a>]) -> Result<bool> {
        for place in 0..file.len() {
            let delivery = &mut file[place];
            collapse_if_held(delivery, self.staged.snapshot.store())?;
            let mut errors = fatal_errors(delivery, self.staged.snapshot.store())?;
            if errors.is_empty() {
                errors.extend(unkeyed::lacking_line(&mut self.staged, delivery)?);
            }
            if !errors.is_empty() {
                let shown = errors.into_iter().take(if self.options.all_errors { usize::MAX } else { 1 });
                let shown = shown.map(|error| in_table(error.of_file(&delivery.file), delivery.table)).collect();
                self.staged.rejects.extend(with_all_of(file, shown, self.staged.snapshot.store())?);
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The lines of a batch that is rejected give nothing to other tables either.
    fn apply(&mut self, mut file: Vec<Delivery<'a>>) -> Result<()> {
        if !self.admits(&mut file)? {
            return Ok(());
        }
        balances::settle(&mut self.staged, &mut file)?;
        // Batches come before upserts, so that the lines of a rejected batch are known by then.
        file.sort_by_key(|delivery| (delivery.terms.mode, delivery.table.kind == Kind::Reference));
        let (shared, mut rejected_lines) = (RejectedBatches::shared(&file), BTreeSet::new());
        self.is_at_last_file &= file.len() == 1;
        file.into_iter().try_for_each(|delivery| self.apply_delivery(delivery, &shared, &mut rejected_lines))
    }

    /// Whether a large upsert can wait for the end in its own spool, and need not be copied to its table's. Its rows are
    /// then compared with each other just once, so nothing else may be due to them, and no other rows may join them.
    fn can_wait_as_it_is(&mut self, delivery: &Delivery<'a>) -> bool {
        let Delivery { table, terms, rows, .. } = delivery;
        let is_plain = terms.mode == Mode::Upsert
            && terms.duplicates == Duplicates::Error
            && !delivery.goes_by_batch()
            && !delivery.has_identifiers;
        let is_kept_as_sent =
            table.sign.is_none() && table.sequence.is_empty() && table.rolls_up_into.is_none() && !table.exclusive;
        self.is_at_last_file
            && !rows.is_held()
            && is_plain
            && is_kept_as_sent
            && self.mending.is_idle()
            && !self.staged.has_waiting(table)
    }

    #[tracing::instrument(level = "debug", skip_all, name = "apply", fields(table = %delivery.table.name, file = %delivery.file))]
    fn apply_delivery(
        &mut self,
        mut delivery: Delivery<'a>,
        shared: &BTreeMap<String, Reject>,
        rejected_lines: &mut BTreeSet<Spot>,
    ) -> Result<()> {
        let (table, by_batch, mode) = (delivery.table, delivery.goes_by_batch(), delivery.terms.mode);
        let waits_as_it_is = self.can_wait_as_it_is(&delivery);
        let (mut rejected_batches, mut bad, mut lost) =
            (RejectedBatches::default(), std::mem::take(&mut delivery.bad), Vec::new());
        if by_batch {
            rejected_batches.add(std::mem::take(&mut bad));
            shared
                .iter()
                .filter(|_| table.kind != Kind::Reference)
                .for_each(|(batch, error)| rejected_batches.refuse(batch, error));
        }
        if table.kind == Kind::Reference {
            self.staged.reference(table).begin(mode, delivery.terms.duplicates, false);
        }
        self.staged.tally(table).report.rounded += delivery.rounded;
        let mut empty = std::mem::take(&mut delivery.empty_batches);
        let without_events =
            if table.kind == Kind::Event && !delivery.terms.is_of_statements { empty.clone() } else { Vec::new() };
        empty.retain(|_| mode != Mode::Upsert);
        let resolver = delivery.needs_resolving.then(|| self.staged.rules.resolver().cloned()).transpose()?;
        let prepare = |rows: Rows| match delivery.is_collapsed {
            true => Ok(Prepared { lines: rows.clone(), rows: Some(rows), bad: Vec::new() }),
            false => prepared(table, &delivery.terms, resolver.as_deref(), rows),
        };
        if waits_as_it_is {
            delivery.rows.securities().for_each(|rows| self.securities.note(table, &rows));
            self.staged.adopt_upserts(table, delivery.rows.take());
        }
        let store = self.staged.snapshot.store();
        let mut apply_part = |part: Result<Prepared>, _| -> Result<()> {
            let Prepared { lines, rows, bad: own } = part?;
            bad.extend(own);
            let (mut rows, lines) = match rows {
                Some(rows) => (rows, lines),
                None => signed_and_collapsed(table, &delivery.terms, &self.staged.rules, lines, &mut bad)?,
            };
            if table.rolls_up_into.is_some() {
                let names = batches_of(&rows)?
                    .into_iter()
                    .map(|(key, _)| key)
                    .chain(empty.clone())
                    .map(|key| Delivery::name_of(&key));
                self.roll_ups.note_mentioned(table, names);
            }
            if by_batch {
                rejected_batches.add(std::mem::take(&mut bad));
                rows = rejected_batches.without_theirs(table, rows);
                empty.retain(|key| !rejected_batches.has(&Delivery::name_of(key)));
            } else if mode == Mode::Upsert && !rejected_lines.is_empty() {
                let kept: Vec<u32> = (0..)
                    .zip(lines_of(&rows))
                    .filter(|(_, line)| !rejected_lines.contains(line))
                    .map(|(row, _)| row)
                    .collect();
                self.staged.tally(table).report.rows.rejected += rows.len() - kept.len();
                rows = rows.take(&kept);
            }
            self.securities.note(table, &rows);
            // An addition is no whole batch, and so cannot stand in for one that was rejected.
            let supplies = if delivery.terms.adds { Mode::Upsert } else { mode };
            self.mending.note(table, &delivery.file, supplies, &rows, &empty);
            let sent = RowsAndLines::new(table, delivery.terms.duplicates, rows, lines);
            match (table.kind, mode) {
                (Kind::Reference, _) => self.staged.reference(table).add(sent.packed()),
                (_, Mode::Upsert) => self.staged.dated(table).add_upserts(sent.packed()),
                _ => {
                    if delivery.terms.clears_details {
                        let keys = batches_of(&sent.rows)?.into_iter().map(|(key, _)| key);
                        self.roll_ups.note_clearing(table, keys.chain(empty.clone()));
                    }
                    let batches = Batches {
                        file: &delivery.file,
                        terms: &delivery.terms,
                        sent,
                        empty: std::mem::take(&mut empty),
                        bad: &bad,
                    };
                    lost.extend(self.staged.replace_batches(table, batches)?);
                    Ok(())
                }
            }
        };
        if !waits_as_it_is {
            delivery.rows.each_prepared(store, &prepare, &mut apply_part)?;
        }
        for key in without_events.into_iter().filter(|key| !rejected_batches.has(&Delivery::name_of(key))) {
            self.staged.batches(table).note_sender(key)?;
        }
        if table.rolls_up_into.is_some() {
            self.roll_ups.note_mentioned(table, shared.keys().cloned());
        }
        let mut errors = rejected_batches.into_errors(self.options.all_errors, rejected_lines);
        errors.extend(
            bad.into_iter()
                .flat_map(|bad| bad.rejects.into_iter().enumerate())
                .map(|(nth, error)| Reject { rows: usize::from(nth == 0), ..error }),
        );
        for (error, lines) in lost {
            errors.push(Reject { rows: lines.len(), ..error });
            rejected_lines.extend(lines);
        }
        self.staged.tally(table).reject(errors);
        Ok(())
    }
}
