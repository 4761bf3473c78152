//! All that a line is read by, beside its own cells: its table's file, `identifiers`, and the master.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use ruleoff_column::{Column, Heading, Interner, Rows};
use ruleoff_schema::CommitId;
use ruleoff_schema::{DateRange, Fingerprint, Kind, Project, QuantityOnly, SECURITY_ID, Table, TableColumn, Type};
use ruleoff_store::{Snapshot, Timeline, TimelineSpec};

use super::journal::is_journaled;
use super::merges::{SecurityMerge, repointed, standing, survivor};
use super::premises;
use super::reference::all_stored;
use super::resolve::{IDENTIFIERS, Resolver, SECURITIES};
use crate::error::Result;
use crate::rows::identifiers::has_identifiers;
use crate::rows::note_securities;
use crate::values::signs::KeptSigns;
use crate::values::{respelled, signs};

/// True in a line whose identifiers name no security. It is not stored.
pub(crate) const UNRESOLVED: &str = "_unresolved";

/// Its parts are read from the store when they are first needed, unless the load has changed them.
pub(crate) struct Rules<'a> {
    project: &'a Project,
    snapshot: &'a Snapshot,
    resolver: OnceCell<Arc<Resolver>>,
    merges: OnceCell<Vec<SecurityMerge>>,
    /// By the table that is signed.
    kept_signs: BTreeMap<&'a str, OnceCell<KeptSigns>>,
}

/// Whether a load fills a column's empty cells. A reference table's other defaults apply when it is read.
fn is_filled(table: &Table, column: &TableColumn) -> bool {
    column.default.is_some() && table.kind != Kind::Reference && table.is_attribute(&column.name)
}

/// The columns of its own whose values a load may write otherwise than they were sent.
pub(crate) fn spelled_columns(table: &Table) -> impl Iterator<Item = &TableColumn> {
    let own = table.columns.iter().filter(|column| table.is_key(&column.name) || table.is_attribute(&column.name));
    own.filter(|column| column.case.is_some() || !column.one_of.is_empty() || is_filled(table, column))
}

/// Of all in a project that decides which rows are made of the same lines, and what those rows mean.
pub(crate) fn rules_fingerprint(project: &Project) -> Fingerprint {
    let mut all = Fingerprint::default()
        .and_all(project.source_rule(IDENTIFIERS, None).0)
        .and_all(project.source_rule(ruleoff_store::ACCOUNTS, None).0);
    for (table, column) in premises::columns(project) {
        all =
            all.and(column).and_all(project.source_rule(&table.name, None).0).and(table.meaning(|name| name == column));
    }
    for table in project.tables.values().filter(|table| is_journaled(table)) {
        all = all
            .and(&table.name)
            .and_all(table.columns.iter().filter(|column| column.additive).map(|column| &column.name));
        for column in spelled_columns(table) {
            let spellings = column.spellings.iter().flat_map(|(from, to)| [from, to]);
            all = all.and(&column.name).and_all(column.case.map(|case| case as u8)).and_all(spellings);
            all = all.and_all(&column.one_of).and_all(&column.default);
        }
        if let Some(totals) = table.rolls_up_into.as_ref().and_then(|totals| project.tables.get(&totals.value)) {
            all = all.and(&totals.name).and_all(table.column_names().filter(|name| totals.column(name).is_some()));
        }
        let Some(sign) = &table.sign else { continue };
        all = all.and_all([&sign.column, &sign.negative, &sign.quantity]);
        if let Some(only) = &sign.quantity_only {
            let master = &project.tables[&only.table.value];
            all = all.and(&master.name).and(&only.column).and_all(&only.values);
            all =
                all.and_all(project.source_rule(&master.name, None).0).and(master.meaning(|name| name == only.column));
        }
    }
    all
}

pub(crate) fn quantity_only(table: &Table) -> Option<&QuantityOnly> {
    table.sign.as_ref()?.quantity_only.as_ref()
}

pub(crate) fn get_or_read<T>(cell: &OnceCell<T>, read: impl FnOnce() -> Result<T>) -> Result<&T> {
    match cell.get() {
        Some(known) => Ok(known),
        None => read().map(|value| cell.get_or_init(|| value)),
    }
}

impl<'a> Rules<'a> {
    pub fn new(project: &'a Project, snapshot: &'a Snapshot) -> Rules<'a> {
        let signed = project.tables.values().filter(|table| table.sign.is_some());
        let kept_signs = signed.map(|table| (table.name.as_str(), OnceCell::new())).collect();
        Rules { project, snapshot, resolver: OnceCell::new(), merges: OnceCell::new(), kept_signs }
    }

    pub(crate) fn stored_securities(&self) -> Result<Rows> {
        let segments = self.snapshot.segments(SECURITIES, DateRange::ALL)?;
        Ok(self.snapshot.store().read_segments(&segments, &[Heading::new(SECURITY_ID, Type::Text)])?)
    }

    pub(crate) fn resolver(&self) -> Result<&Arc<Resolver>> {
        get_or_read(&self.resolver, || {
            let mut securities = Interner::default();
            note_securities(&self.stored_securities()?, &mut securities);
            let identifiers = all_stored(self.snapshot, &self.project.tables[IDENTIFIERS], DateRange::ALL)?;
            Resolver::new(self.project, &identifiers, securities).map(Arc::new)
        })
    }

    pub(crate) fn set_resolver(&mut self, resolver: Resolver) {
        self.resolver = Arc::new(resolver).into();
    }

    pub(crate) fn merges(&self) -> Result<&[SecurityMerge]> {
        get_or_read(&self.merges, || standing(self.snapshot, None)).map(Vec::as_slice)
    }

    pub(crate) fn set_merges(&mut self, merges: Vec<SecurityMerge>) {
        self.merges = merges.into();
    }

    /// As [`Rules::reread`], for the lines of a commit. One that named a security which has been merged since keeps that, as the
    /// merge is yet to come.
    pub(crate) fn reread_as_of(&self, commit: CommitId, table: &Table, lines: Rows) -> Result<Rows> {
        let (mut rows, merges) = (self.reread(table, lines.clone())?, self.merges()?);
        let later = &merges[merges.partition_point(|merge| merge.commit <= commit)..];
        for (name, _) in
            table.security_columns().into_iter().filter(|_| !later.is_empty() && has_identifiers(table, &lines))
        {
            let heading = Heading::new(name, Type::Text);
            let (was, is) = (lines.column_or_nulls(&heading), rows.column_or_nulls(&heading));
            let id =
                |row: usize| was.text(row).filter(|was| Some(survivor(later, was)) == is.text(row)).or(is.text(row));
            rows.set(heading, Column::from_texts((0..rows.len()).map(id)));
        }
        Ok(rows)
    }

    /// The tables that it has read from the store.
    pub(crate) fn tables_read(&self) -> impl Iterator<Item = String> {
        let read = self.kept_signs.iter().filter(|(_, kept)| kept.get().is_some());
        let masters =
            read.filter_map(|(name, _)| Some(quantity_only(&self.project.tables[*name])?.table.value.clone()));
        masters.chain(self.resolver.get().map(|_| IDENTIFIERS.into()))
    }

    /// `master` is that whole table, where it is not to be read from the store.
    fn read_kept_signs(&self, table: &Table, master: Option<&Rows>) -> Result<KeptSigns> {
        let Some(only) = quantity_only(table) else { return Ok(KeptSigns::default()) };
        let (table, rule) = (&self.project.tables[&only.table.value], self.project.source_rule(&only.table, None));
        let spec = TimelineSpec::new(table, rule, vec![SECURITY_ID.into(), only.column.clone()], DateRange::ALL);
        let timeline = match master {
            Some(rows) => Timeline::of_rows(table, &spec, rows.take(&rows.sort_keys(table.identity()).order()))?,
            None => Timeline::read(self.snapshot, table, &spec)?,
        };
        KeptSigns::new(only, &timeline)
    }

    /// `table` must have a `[sign]`.
    pub(crate) fn kept_signs(&self, table: &Table) -> Result<&KeptSigns> {
        get_or_read(&self.kept_signs[table.name.as_str()], || self.read_kept_signs(table, None))
    }

    /// From now on `table` is signed by these rows of its master. Gives what it was signed by.
    pub(crate) fn set_master(&mut self, table: &'a Table, master: &Rows) -> Result<KeptSigns> {
        let kept = self.read_kept_signs(table, Some(master))?;
        let former = self.kept_signs.insert(&table.name, kept.into()).and_then(OnceCell::into_inner);
        former.map_or_else(|| self.read_kept_signs(table, None), Ok)
    }

    pub(crate) fn signed(&self, table: &Table, rows: Rows) -> Result<Rows> {
        let unsigned = signs::unsigned_rows(table, &rows);
        Ok(match table.sign.as_ref().filter(|_| !unsigned.is_empty()) {
            Some(sign) => {
                // The master knows a merged security only by its new name.
                let ids = Heading::new(SECURITY_ID, Type::Text);
                let (sent, rows) = (rows.column_or_nulls(&ids), repointed(table, rows, self.merges()?));
                let signed = signs::signed(table, sign, rows, &unsigned, self.kept_signs(table)?);
                if self.merges()?.is_empty() || table.column(SECURITY_ID).is_none() {
                    signed
                } else {
                    signed.with(ids, sent)
                }
            }
            None => rows,
        })
    }

    /// Rows under the securities that their identifiers name. One whose identifiers name none keeps its own, and is
    /// [`UNRESOLVED`].
    pub(crate) fn resolved(&self, table: &Table, mut rows: Rows) -> Result<Rows> {
        let mut is_unresolved = vec![0; rows.len()];
        if has_identifiers(table, &rows) {
            self.resolver()?.resolve(table, &mut rows)?.into_iter().for_each(|(row, _)| is_unresolved[row] = 1);
        }
        Ok(rows.with(Heading::new(UNRESOLVED, Type::Boolean), Column::whole(is_unresolved)))
    }

    /// Lines or stored rows as a load would read them today, but for their signs.
    pub(crate) fn reread(&self, table: &Table, mut rows: Rows) -> Result<Rows> {
        for column in spelled_columns(table) {
            let Some(mut values) = rows.get(&column.name).map(|values| respelled(column, values)) else { continue };
            if let Some(default) = column.default.as_ref().filter(|_| is_filled(table, column)) {
                let defaults = Column::constant(default, column.ty, rows.len());
                let failed = ruleoff_store::StoreError::file(format!("the default of `{}`", column.name));
                values = values.or(column.ty, &defaults.map_err(failed)?);
            }
            rows.set(Heading::new(&column.name, column.ty), values);
        }
        self.resolved(table, rows)
    }
}
