//! Applies deliveries to what is stored.
//!
//! Two routines do the work for every kind of table and mode. `collapse` makes a load's own rows unique by key, and
//! `merge` sets them against the stored ones and says what became of each. `dated` stores the result by batch, and
//! `reference` as segments.
//!
//! A file is applied as soon as it is read, unless it bears on identifiers. From the first that does, files wait for the
//! last. Then `identifiers` is settled, stored rows are re-pointed, and the waiting files are resolved and applied.
//!
//! The lines that are accepted also go to the `journal`, from which `rework` makes rows again when their ground changes.

mod additions;
mod calculated;
mod collapse;
mod dated;
mod derived;
mod eagle;
mod first_lines;
mod history;
mod journal;
mod lists;
mod merge;
mod pending;
mod periods;
mod premises;
mod reach;
mod reference;
mod replay;
mod resolve;
mod rework;
mod rules;
mod screen;
mod shapes;
mod signs;
mod spellings;
mod together;
mod vectors;
mod waiting;

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use ruleoff_column::{Column, Heading, Interner, Rows};
use ruleoff_schema::{
    CommitId, Date, DateRange, EFFECTIVE_DATE, Fingerprint, Kind, Mode, Project, SECURITY_ID, Table, Type,
};
use ruleoff_store::{Action, BatchKey, Cause, Changes, Effect, FILE, Snapshot};

pub(crate) use eagle::previewed;
pub(crate) use history::Causes;
pub(crate) use journal::is_journaled;
pub(crate) use merge::{Fate, Merged, Outcome, Unmatched, merge};
pub(crate) use pending::{Pending, batches_of};
pub(crate) use reference::{all_stored, overlaps, stored_rows};
pub(crate) use rules::rules_fingerprint;
pub(crate) use signs::doubtful_signs;
pub(crate) use spellings::{Claims, Spellings};

use crate::map::{BYTE, Delivery, LINE, SUB_BATCH, identifier_column};
use crate::rejects::{self, Mending, RowName};
use crate::report::{LoadReport, Reject, Spot, TableReport};
use crate::{LoadOptions, Result};
use dated::{Batches, DatedLoad};
use journal::{Journal, Sent};
use premises::Edits;
use reference::ReferenceLoad;
use resolve::{IDENTIFIERS, SECURITIES};
use rules::Rules;
use screen::Spoiled;

/// The columns that a stored row has, beside those of a reference table's bookkeeping.
pub(crate) fn stored_headings(table: &Table) -> Vec<Heading> {
    let kept = table.security_columns().into_iter().map(|(name, _)| identifier_column(name)).chain([FILE.into()]);
    let kept = kept.chain((table.kind != Kind::Reference && table.is_open_to_files()).then(|| SUB_BATCH.into()));
    let kept = kept.chain((table.kind == Kind::Snapshot).then(|| additions::ADDED.into()));
    Heading::of_table(table).into_iter().chain(kept.map(|name| Heading::new(name, Type::Text))).collect()
}

/// For each of `rows`, whether one of `others` has the same values in the named columns.
pub(crate) fn among(rows: &Rows, others: &Rows, names: &[&str]) -> Vec<bool> {
    if rows.is_empty() {
        return Vec::new();
    }
    let mut parts = [rows.clone(), others.clone()];
    parts.iter_mut().for_each(|part| part.retain(|heading| names.contains(&heading.name.as_str())));
    let groups = Rows::concat(&parts).sort_keys(names).groups();
    let (ours, theirs) = groups.ids.split_at(rows.len());
    let mut is_theirs = vec![false; groups.count()];
    theirs.iter().for_each(|&group| is_theirs[group as usize] = true);
    ours.iter().map(|&group| is_theirs[group as usize]).collect()
}

/// The rows for which `keeps` holds.
pub(crate) fn where_true(rows: &Rows, keeps: impl IntoIterator<Item = bool>) -> Rows {
    rows.take(&(0..).zip(keeps).filter(|&(_, is_kept)| is_kept).map(|(row, _)| row).collect::<Vec<_>>())
}

/// The [`STATED`](ruleoff_store::STATED) of rows that state every column.
pub(crate) fn all_stated(table: &Table, len: usize) -> Column {
    Column::of_text(&table.column_names().filter(|name| table.is_attribute(name)).collect::<Vec<_>>().join(","), len)
}

/// Places a fault at the file and line that a row came from.
pub(crate) fn at_row(reject: Reject, rows: &Rows, row: usize) -> Reject {
    let line = rows.get(LINE).and_then(|lines| lines.integer(row)).map(|line| line as u32);
    Reject { file: rows.shown(row, FILE), line, row: RowName::of(rows, row), ..reject.at_byte(byte_of(rows, row)) }
}

fn byte_of(rows: &Rows, row: usize) -> u32 {
    rows.get(BYTE).and_then(|bytes| bytes.integer(row)).unwrap_or(0) as u32
}

fn lines_of(rows: &Rows) -> Vec<Spot> {
    let lines = rows.get(LINE).and_then(|lines| lines.as_wholes()).unwrap_or_default();
    lines.iter().enumerate().map(|(row, &line)| Spot { line: line as u32, byte: byte_of(rows, row) }).collect()
}

/// Adds the securities that `rows` name.
fn note_securities(rows: &Rows, into: &mut Interner) {
    let Some((column, (codes, dictionary))) =
        rows.get(SECURITY_ID).and_then(|column| Some((column, column.as_text()?)))
    else {
        return;
    };
    let mut is_used = vec![false; dictionary.size()];
    codes
        .iter()
        .enumerate()
        .filter(|&(row, _)| !column.is_null(row))
        .for_each(|(_, &code)| is_used[code as usize] = true);
    for (security, _) in dictionary.iter().zip(is_used).filter(|&(_, is_used)| is_used) {
        into.intern(security);
    }
}

/// One table's part of the report.
#[derive(Default)]
pub(crate) struct Tally {
    pub report: TableReport,
    rejects: Vec<Reject>,
}

impl Tally {
    fn reject(&mut self, rejects: impl IntoIterator<Item = Reject>) {
        for reject in rejects {
            self.report.rows.rejected += reject.rows;
            self.rejects.push(reject);
        }
    }

    fn note_dates(&mut self, rows: &Rows) {
        let dates = rows.column_or_nulls(&Heading::new(EFFECTIVE_DATE, Type::Date));
        let distinct = rows.sort_keys([EFFECTIVE_DATE]).groups().first_rows;
        self.report
            .dates
            .extend(distinct.iter().filter_map(|&row| dates.date(row as usize)).filter(|&date| date != Date::ALWAYS));
    }
}

/// All that one load does to the store, until it commits.
pub(crate) struct Applier<'a> {
    project: &'a Project,
    snapshot: &'a Snapshot,
    options: &'a LoadOptions,
    changes: Changes,
    /// What lines are read by now, and what the stored rows were made by.
    rules: Rules<'a>,
    former: Rules<'a>,
    causes: Option<Rc<Causes>>,
    /// The commit that is undone, and the tables whose lines that takes back or brings back, each with their dates.
    undoing: Option<CommitId>,
    undone_tables: BTreeMap<String, DateRange>,
    follows_edits: bool,
    dated: BTreeMap<&'a str, DatedLoad<'a>>,
    references: BTreeMap<&'a str, ReferenceLoad<'a>>,
    /// Whole reference tables as an undo leaves them.
    restored: BTreeMap<&'a str, Rows>,
    tallies: BTreeMap<&'a str, Tally>,
    file_rejects: Vec<Reject>,
    waiting: Vec<Vec<Delivery<'a>>>,
    /// The securities that this load sends to the master, and those that its other rows name.
    mastered: Interner,
    named: Interner,
    /// By table: batches that clear those of the table which rolls up into it, and all batches that were named at all.
    clearing: BTreeMap<&'a str, BTreeSet<BatchKey>>,
    mentioned: BTreeMap<&'a str, BTreeSet<String>>,
    /// The risk factors and underlyings of the vectors that were stored.
    described: Option<[Rows; 2]>,
    pub spellings: Spellings,
    pub mending: Option<&'a mut Mending>,
}

impl<'a> Applier<'a> {
    pub fn new(project: &'a Project, snapshot: &'a Snapshot, options: &'a LoadOptions) -> Applier<'a> {
        Applier {
            project,
            snapshot,
            options,
            changes: Changes::default(),
            rules: Rules::new(project, snapshot),
            former: Rules::new(project, snapshot),
            causes: None,
            undoing: None,
            undone_tables: BTreeMap::new(),
            follows_edits: false,
            dated: BTreeMap::new(),
            references: BTreeMap::new(),
            restored: BTreeMap::new(),
            tallies: BTreeMap::new(),
            file_rejects: Vec::new(),
            waiting: Vec::new(),
            mastered: Interner::default(),
            named: Interner::default(),
            clearing: BTreeMap::new(),
            mentioned: BTreeMap::new(),
            described: None,
            spellings: Spellings::default(),
            mending: None,
        }
    }

    /// Where the stored rows were made under another project's rules.
    pub fn after(self, former: &'a Project) -> Applier<'a> {
        Applier { former: Rules::new(former, self.snapshot), ..self }
    }

    /// Leaves out the lines that a commit sent to some tables, and brings back those that it undid.
    pub fn undo(&mut self, commit: CommitId, tables: BTreeMap<String, DateRange>) {
        (self.undoing, self.undone_tables) = (Some(commit), tables);
    }

    /// For a commit from before the journal began, which has no lines to leave out: takes away the rows that it left, and
    /// puts back those that it found.
    pub fn put_back(&mut self, table: &'a Table, left: Rows, found: Rows) -> Result<()> {
        let (mut journal, deletes) =
            (Journal::new(table, self.snapshot.store()), Column::of_text("DELETE", left.len()));
        for lines in [left.with(Heading::new(ruleoff_schema::PROCEDURE_MODE, Type::Text), deletes), found] {
            let batches = if table.kind == Kind::Reference { Vec::new() } else { history::batches_in(&lines) };
            journal.add(Effect::Restore, batches, lines);
        }
        journal.flush(&mut self.changes, true)
    }

    pub fn tally(&mut self, table: &'a Table) -> &mut Tally {
        self.tallies.entry(&table.name).or_default()
    }

    pub fn dated(&mut self, table: &'a Table) -> &mut DatedLoad<'a> {
        self.dated.entry(&table.name).or_insert_with(|| DatedLoad::new(self.snapshot, table))
    }

    fn reference(&mut self, table: &'a Table) -> &mut ReferenceLoad<'a> {
        self.references
            .entry(&table.name)
            .or_insert_with(|| ReferenceLoad::new(self.snapshot, table, self.options.force))
    }

    pub fn restore(&mut self, table: &'a Table, rows: Rows) {
        self.restored.insert(&table.name, rows);
    }

    /// Takes one file's deliveries.
    pub fn add(&mut self, mut file: Vec<Delivery<'a>>) -> Result<()> {
        file.iter_mut().try_for_each(|delivery| self.settle_spellings(delivery))?;
        let must_wait = |delivery: &Delivery| {
            delivery.needs_resolving
                || delivery.needs_completing
                || delivery.table.name == IDENTIFIERS
                || !delivery.sub_batches.is_empty()
                || delivery.terms.requires.is_some()
        };
        if self.waiting.is_empty() && !file.iter().any(must_wait) {
            return self.apply(file);
        }
        file.iter_mut().try_for_each(|delivery| delivery.rows.set_aside(self.snapshot.store()))?;
        self.waiting.push(file);
        Ok(())
    }

    /// Whether a file may go in at all. If not, its errors are noted.
    fn admits(&mut self, file: &mut [Delivery]) -> Result<bool> {
        for place in 0..file.len() {
            let delivery = &mut file[place];
            delivery.collapse_if_held(self.snapshot.store())?;
            let errors = delivery.fatal_errors(self.snapshot.store())?;
            if !errors.is_empty() {
                let shown = errors.into_iter().take(if self.options.all_errors { usize::MAX } else { 1 });
                let shown = shown.map(|error| error.of_file(&delivery.file).in_table(delivery.table)).collect();
                self.file_rejects.extend(rejects::with_all_of(file, shown, self.snapshot.store())?);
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
        file.sort_by_key(|delivery| (delivery.terms.mode, delivery.table.kind == Kind::Reference));
        let (shared, mut rejected_lines) = (Spoiled::shared(&file), BTreeSet::new());
        file.into_iter().try_for_each(|delivery| self.apply_delivery(delivery, &shared, &mut rejected_lines))
    }

    fn apply_delivery(
        &mut self,
        mut delivery: Delivery<'a>,
        shared: &BTreeMap<String, Reject>,
        rejected_lines: &mut BTreeSet<Spot>,
    ) -> Result<()> {
        let (table, by_batch, mode) = (delivery.table, delivery.goes_by_batch(), delivery.terms.mode);
        let (mut spoiled, mut bad, mut lost) = (Spoiled::default(), std::mem::take(&mut delivery.bad), Vec::new());
        if by_batch {
            spoiled.add(std::mem::take(&mut bad));
            shared
                .iter()
                .filter(|_| table.kind != Kind::Reference)
                .for_each(|(batch, error)| spoiled.refuse(batch, error));
        }
        if table.kind == Kind::Reference {
            self.reference(table).begin(mode, delivery.terms.duplicates, false);
        }
        self.tally(table).report.rounded += delivery.rounded;
        let mut empty = std::mem::take(&mut delivery.empty_batches);
        delivery.rows.each_part(self.snapshot.store(), |mut rows| -> Result<()> {
            let mut lines = rows.clone();
            if !delivery.is_collapsed {
                (rows, lines) = screen::signed_and_collapsed(table, &delivery.terms, &self.rules, rows, &mut bad)?;
            }
            if table.rolls_up_into.is_some() {
                let names = batches_of(&rows)
                    .into_iter()
                    .map(|(key, _)| key)
                    .chain(empty.clone())
                    .map(|key| Delivery::name_of(&key));
                self.mentioned.entry(&table.name).or_default().extend(names);
            }
            if by_batch {
                spoiled.add(std::mem::take(&mut bad));
                rows = spoiled.sift(table, rows);
                empty.retain(|key| !spoiled.has(&Delivery::name_of(key)));
            } else if mode == Mode::Upsert && !rejected_lines.is_empty() {
                let kept: Vec<u32> = (0..)
                    .zip(lines_of(&rows))
                    .filter(|(_, line)| !rejected_lines.contains(line))
                    .map(|(row, _)| row)
                    .collect();
                self.tally(table).report.rows.rejected += rows.len() - kept.len();
                rows = rows.take(&kept);
            }
            if table.column(SECURITY_ID).is_some_and(|column| column.default.is_none()) {
                note_securities(&rows, if table.name == SECURITIES { &mut self.mastered } else { &mut self.named });
            }
            // An addition is no whole batch, and so cannot stand in for one that was rejected.
            let supplies = if delivery.terms.adds { Mode::Upsert } else { mode };
            self.mending.iter_mut().for_each(|mending| mending.note(table, &delivery.file, supplies, &rows, &empty));
            let sent = Sent::new(table, delivery.terms.duplicates, rows, lines);
            match (table.kind, mode) {
                (Kind::Reference, _) => self.reference(table).add(sent.packed()),
                (_, Mode::Upsert) => self.dated(table).add_upserts(sent.packed()),
                _ => {
                    if delivery.terms.clears_details {
                        self.clearing
                            .entry(&table.name)
                            .or_default()
                            .extend(batches_of(&sent.rows).into_iter().map(|(key, _)| key).chain(empty.clone()));
                    }
                    let batches = Batches {
                        file: &delivery.file,
                        terms: &delivery.terms,
                        sent,
                        empty: std::mem::take(&mut empty),
                        bad: &bad,
                    };
                    let load = self.dated.entry(&table.name).or_insert_with(|| DatedLoad::new(self.snapshot, table));
                    lost.extend(load.replace(
                        batches,
                        &self.rules,
                        self.tallies.entry(&table.name).or_default(),
                        &mut self.changes,
                    )?);
                    Ok(())
                }
            }
        })?;
        if table.rolls_up_into.is_some() {
            self.mentioned.entry(&table.name).or_default().extend(shared.keys().cloned());
        }
        let mut errors = spoiled.into_errors(self.options.all_errors, rejected_lines);
        errors.extend(
            bad.into_iter()
                .flat_map(|bad| bad.rejects.into_iter().enumerate())
                .map(|(nth, error)| Reject { rows: usize::from(nth == 0), ..error }),
        );
        for (error, lines) in lost {
            errors.push(Reject { rows: lines.len(), ..error });
            rejected_lines.extend(lines);
        }
        self.tally(table).reject(errors);
        Ok(())
    }

    /// How many of the securities that the load names are not in the master.
    fn unknown_securities(&self) -> Result<usize> {
        let named = 0..self.named.size() as u32;
        let mut is_unknown: Vec<bool> = named.map(|code| self.mastered.find(self.named.get(code)).is_none()).collect();
        if is_unknown.contains(&true) {
            let stored = self.rules.stored_securities()?.column_or_nulls(&Heading::new(SECURITY_ID, Type::Text));
            let codes = (0..stored.len()).filter_map(|row| self.named.find(stored.text(row)?));
            codes.for_each(|code| is_unknown[code as usize] = false);
        }
        Ok(is_unknown.into_iter().filter(|&is_unknown| is_unknown).count())
    }

    /// Every key that `securities` has or is about to have.
    fn known_securities(&self) -> Result<Interner> {
        let mut known = Interner::default();
        note_securities(&self.rules.stored_securities()?, &mut known);
        for code in 0..self.mastered.size() as u32 {
            known.intern(self.mastered.get(code));
        }
        Ok(known)
    }

    fn apply_upserts(&mut self) -> Result<()> {
        self.dated.iter_mut().try_for_each(|(name, load)| {
            load.upsert(&self.rules, self.tallies.entry(name).or_default(), &mut self.changes)
        })
    }

    fn roll_up(&mut self, details: &'a Table, totals: &'a Table) -> Result<()> {
        if !self.follows_edits && [details, totals].iter().all(|table| !self.dated.contains_key(table.name.as_str())) {
            return Ok(());
        }
        let mut take = |table: &'a Table| {
            self.dated.remove(table.name.as_str()).unwrap_or_else(|| DatedLoad::new(self.snapshot, table))
        };
        let (mut of_details, mut of_totals) = (take(details), take(totals));
        let mut cleared = Vec::new();
        for key in self.clearing.remove(totals.name.as_str()).into_iter().flatten() {
            if !self.mentioned.get(details.name.as_str()).is_some_and(|names| names.contains(&Delivery::name_of(&key)))
            {
                of_details.pending.look_at(DateRange::day(key.date))?;
                self.tallies.entry(&details.name).or_default().report.rows.removed +=
                    of_details.pending.read([&key], &[])?.len();
                cleared.extend(of_details.pending.marks(&key).map(|_| key.clone()));
                of_details.pending.set(key, None);
            }
        }
        of_details.journal.add(Effect::Clear, cleared, Rows::default());
        let mut changed: BTreeSet<BatchKey> =
            of_details.pending.drafted().chain(of_totals.pending.drafted()).cloned().collect();
        for pending in [&mut of_details.pending, &mut of_totals.pending].into_iter().filter(|_| self.follows_edits) {
            pending.look_at(DateRange::ALL)?;
            changed.extend(pending.keys().cloned());
        }
        let faults = derived::roll_up(
            &mut of_details.pending,
            &mut of_totals.pending,
            changed,
            self.tallies.entry(&totals.name).or_default(),
            &mut self.changes,
        )?;
        self.tally(details).reject(faults);
        self.changes.tables_read.extend([details.name.clone(), totals.name.clone()]);
        self.dated.extend([(details.name.as_str(), of_details), (totals.name.as_str(), of_totals)]);
        Ok(())
    }

    /// Fills in the tables and errors of `report`. `rules` are those that all stored rows will follow.
    pub fn finish(mut self, report: &mut LoadReport, action: Action, rules: Option<Fingerprint>) -> Result<Changes> {
        let asked_for: BTreeSet<&str> = self
            .tallies
            .keys()
            .copied()
            .filter(|_| !self.follows_edits)
            .chain(self.waiting.iter().flatten().map(|delivery| delivery.table.name.as_str()))
            .collect();
        self.apply_waiting()?;
        self.calculate(report)?;
        let masters = self.new_masters()?;
        for table in self.project.tables.values().filter(|table| table.kind == Kind::Reference) {
            let name = table.name.as_str();
            if let Some(rows) = self.restored.remove(name) {
                self.replace_table(table, &rows)?;
            } else if let Some(load) = self.references.remove(name) {
                load.finish(self.tallies.entry(name).or_default(), &mut self.changes)?;
            }
        }
        self.apply_upserts()?;
        self.changes.tables_read.extend(self.rules.tables_read());
        masters.iter().try_for_each(|(table, master)| self.follow_master(table, master))?;
        for details in self.project.tables.values() {
            details
                .rolls_up_into
                .iter()
                .try_for_each(|totals| self.roll_up(details, &self.project.tables[&totals.value]))?;
        }
        report.unknown_securities = self.unknown_securities()?;
        let mut tables = self.undone_tables;
        for (name, load) in self.dated {
            tables.extend(
                DateRange::spanning(load.journal.own_records.iter().map(|key| key.date))
                    .map(|dates| (name.into(), dates)),
            );
            load.finish(self.tallies.entry(name).or_default(), &mut self.changes)?;
        }
        for (name, sendings) in self.changes.sendings.iter().filter(|_| matches!(action, Action::Load(_))) {
            let dates = sendings.iter().map(|sending| sending.dates).chain(tables.get(name).copied());
            tables.extend(dates.reduce(DateRange::hull).map(|dates| (name.clone(), dates)));
        }
        self.changes.tables_read.extend(tables.keys().cloned());
        self.changes.cause = Some(Cause { action, tables, rules });
        report.rejects.extend(self.file_rejects);
        for (name, Tally { report: table, rejects }) in self.tallies {
            if asked_for.contains(name) || table.rows.changed() + table.repointed + table.signed + table.rolled_up > 0 {
                report.tables.push(TableReport { table: name.into(), ..table });
            }
            report.rejects.extend(rejects.into_iter().map(|reject| reject.in_table(&self.project.tables[name])));
        }
        let edits = match rules {
            _ if self.follows_edits => Edits::Following,
            Some(_) => Edits::Followed,
            None => Edits::Waiting,
        };
        if !self.options.force {
            premises::guard(self.project, self.snapshot, &mut self.changes, edits)?;
        }
        self.changes.names = self.spellings.new;
        report.changed = !self.changes.is_empty();
        Ok(self.changes)
    }

    /// Stores the difference between a reference table and `rows`.
    fn replace_table(&mut self, table: &'a Table, rows: &Rows) -> Result<()> {
        let stored = all_stored(self.snapshot, table, DateRange::ALL)?;
        reference::write_changes(
            self.snapshot,
            table,
            &stored,
            &merge(table, &stored, rows, Unmatched::Go(&|_| true)),
            &mut self.changes,
        )
    }
}
