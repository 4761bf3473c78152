//! The tables as the commit in hand will leave them: what is stored, beneath what has been applied so far.
//!
//! ```text
//! snapshot and event tables   the stored batches, beneath those that were changed    pending, dated
//! reference tables            the rows that were sent, waiting for the last file     reference
//! each table                  the lines that were accepted, for the journal          journal
//! ```
//!
//! A load, an undo and a rework all change tables only through this. Files are written as it goes, but nothing points to
//! them until the commit, so work that fails or is cancelled stores nothing.

pub(crate) mod additions;
pub(crate) mod dated;
pub(crate) mod journal;
pub(crate) mod merges;
pub(crate) mod pending;
pub(crate) mod premises;
pub(crate) mod reference;
pub(crate) mod resolve;
pub(crate) mod rules;

use std::collections::BTreeMap;

use ruleoff_column::{Column, Heading, Rows};
use ruleoff_schema::{DateRange, Duplicates, Kind, Mode, Project, Table, Type};
use ruleoff_store::{Changes, Effect, Snapshot};

use crate::delivery::Delivery;
use crate::delivery::spool::Spool;
use crate::error::Result;
use crate::merge::{Unmatched, merge};
use crate::report::{Reject, Spot, Tally};
use crate::rows::batches_in;
use dated::{Batches, DatedLoad};
use journal::Journal;
use pending::PendingBatches;
use reference::{ReferenceLoad, all_stored, write_changes};
use resolve::IDENTIFIERS;
use rules::Rules;

pub struct Staged<'a> {
    pub project: &'a Project,
    pub snapshot: &'a Snapshot,
    /// Let a complete list end more than half of the keys, and a base currency change under stored amounts.
    pub(crate) force: bool,
    pub changes: Changes,
    /// What lines are read by, with this commit's changes to `identifiers` and the master.
    pub(crate) rules: Rules<'a>,
    pub(crate) dated: BTreeMap<&'a str, DatedLoad<'a>>,
    pub(crate) references: BTreeMap<&'a str, ReferenceLoad<'a>>,
    /// Whole reference tables that take the place of the stored ones, as an undo or a calculation leaves them.
    pub replacements: BTreeMap<&'a str, Rows>,
    /// By table, rows that an extension has read, and that wait for it to calculate their other columns.
    pub uncalculated: BTreeMap<&'a str, Rows>,
    pub(crate) tallies: BTreeMap<&'a str, Tally>,
    /// Errors that count towards no one table, as those do that reject a file.
    pub rejects: Vec<Reject>,
}

impl<'a> Staged<'a> {
    pub(crate) fn new(project: &'a Project, snapshot: &'a Snapshot, force: bool) -> Staged<'a> {
        let (changes, dated, references, replacements, uncalculated, tallies, rejects) = Default::default();
        let rules = Rules::new(project, snapshot);
        Staged {
            project,
            snapshot,
            force,
            changes,
            rules,
            dated,
            references,
            replacements,
            uncalculated,
            tallies,
            rejects,
        }
    }

    /// To ask for it puts the table in the report, even if none of its rows change.
    pub fn tally(&mut self, table: &'a Table) -> &mut Tally {
        self.tallies.entry(&table.name).or_default()
    }

    /// The commit then fails, and the work starts again, if another writer has changed the table meanwhile.
    pub fn rely_on(&mut self, table: &str) {
        self.changes.tables_read.push(table.into());
    }

    pub(crate) fn dated(&mut self, table: &'a Table) -> &mut DatedLoad<'a> {
        self.dated.entry(&table.name).or_insert_with(|| DatedLoad::new(self.snapshot, table))
    }

    /// Those of a snapshot or event table.
    pub fn batches(&mut self, table: &'a Table) -> &mut PendingBatches<'a> {
        &mut self.dated(table).pending
    }

    pub(crate) fn reference(&mut self, table: &'a Table) -> &mut ReferenceLoad<'a> {
        self.references.entry(&table.name).or_insert_with(|| ReferenceLoad::new(self.snapshot, table, self.force))
    }

    /// Whether any rows have been sent to a table.
    pub(crate) fn has_waiting(&self, table: &Table) -> bool {
        self.is_touched(&table.name) || self.dated.contains_key(table.name.as_str())
    }

    /// Takes the only rows that a table is sent. They may have a key twice.
    pub(crate) fn adopt_upserts(&mut self, table: &'a Table, rows: Spool<'a>) {
        match table.kind {
            Kind::Reference => self.reference(table).adopt(rows),
            Kind::Snapshot | Kind::Event => self.dated(table).upserts = rows,
        }
    }

    /// Whether rows were sent to a reference table, or it is replaced.
    pub fn is_touched(&self, table: &str) -> bool {
        self.references.contains_key(table) || self.replacements.contains_key(table)
    }

    pub(crate) fn has_new_identifiers(&self) -> bool {
        self.changes.segments.get(IDENTIFIERS).is_some_and(|segments| !segments.is_empty())
    }

    /// A whole reference table as this commit leaves it so far.
    pub fn foreseen(&mut self, table: &'a Table) -> Result<Rows> {
        self.rely_on(&table.name);
        match (self.replacements.get(table.name.as_str()), self.references.get_mut(table.name.as_str())) {
            (Some(rows), _) => Ok(rows.clone()),
            (_, Some(load)) => load.preview(),
            _ => all_stored(self.snapshot, table, DateRange::ALL),
        }
    }

    /// Adds reference rows that no file sent. They are applied after all before them, so they cannot clash with those.
    pub fn upsert(&mut self, table: &'a Table, rows: Rows) -> Result<()> {
        self.reference(table).begin(Mode::Upsert, Duplicates::Error, true);
        self.reference(table).add(rows)
    }

    /// Takes back the rows that were sent to a reference table, for a caller that will replace the table instead. Gives
    /// `start` with those applied, and counts them in `tally`.
    pub fn withdraw(&mut self, table: &str, start: Rows, tally: &mut Tally) -> Result<Rows> {
        match self.references.remove(table) {
            Some(mut load) => load.applied_to(&start, tally),
            None => Ok(start),
        }
    }

    /// Gives a delivery's rows the securities that their identifiers name, unless that has been done.
    pub(crate) fn resolve(&self, delivery: &mut Delivery) -> Result<()> {
        if !std::mem::take(&mut delivery.needs_resolving) {
            return Ok(());
        }
        let (table, resolver) = (delivery.table, self.rules.resolver()?);
        delivery.revise(self.snapshot.store(), |rows| resolver.resolve(table, rows))
    }

    /// For a commit from before the journal began, which has no lines to leave out: takes away the rows that it left, and
    /// puts back those that it found.
    pub(crate) fn put_back(&mut self, table: &'a Table, left: Rows, found: Rows) -> Result<()> {
        let (mut journal, deletes) =
            (Journal::new(table, self.snapshot.store()), Column::of_text("DELETE", left.len()));
        for lines in [left.with(Heading::new(ruleoff_schema::PROCEDURE_MODE, Type::Text), deletes), found] {
            let batches = if table.kind == Kind::Reference { Vec::new() } else { batches_in(&lines)? };
            journal.add(Effect::Restore, batches, lines);
        }
        journal.flush(&mut self.changes, true)
    }

    /// Gives the batches that it rejects, each with the lines of its rows.
    pub(crate) fn replace_batches(&mut self, table: &'a Table, batches: Batches) -> Result<Vec<(Reject, Vec<Spot>)>> {
        let load = self.dated.entry(&table.name).or_insert_with(|| DatedLoad::new(self.snapshot, table));
        load.replace(batches, &self.rules, self.tallies.entry(&table.name).or_default(), &mut self.changes)
    }

    /// Upserts to snapshot and event tables wait for those of later files, since one key must not come twice.
    pub(crate) fn apply_upserts(&mut self) -> Result<()> {
        self.dated.iter_mut().try_for_each(|(name, load)| {
            load.upsert(&self.rules, self.tallies.entry(name).or_default(), &mut self.changes)
        })
    }

    /// Stores what this commit changes in a reference table.
    pub(crate) fn write_reference(&mut self, table: &'a Table) -> Result<()> {
        let name = table.name.as_str();
        if let Some(rows) = self.replacements.remove(name) {
            let stored = all_stored(self.snapshot, table, DateRange::ALL)?;
            let merged = merge(table, &stored, &rows, Unmatched::Go(&|_| true));
            write_changes(self.snapshot, table, &stored, &merged, &mut self.changes)
        } else if let Some(load) = self.references.remove(name) {
            load.finish(self.tallies.entry(name).or_default(), &mut self.changes)
        } else {
            Ok(())
        }
    }

    /// Stores all changed batches and their lines. Gives the dates of each table's batches that are their own record.
    #[tracing::instrument(level = "debug", skip_all)]
    pub(crate) fn write_batches(&mut self) -> Result<BTreeMap<String, DateRange>> {
        let mut own_records = BTreeMap::new();
        for (name, load) in std::mem::take(&mut self.dated) {
            let dates = DateRange::spanning(load.journal.own_records.iter().map(|key| key.date));
            own_records.extend(dates.map(|dates| (name.into(), dates)));
            load.finish(self.tallies.entry(name).or_default(), &mut self.changes)?;
        }
        Ok(own_records)
    }
}
