//! Keeps the calculated columns of FRTB's reference tables true, whichever load or undo changes what they follow from.

use ruleoff_column::{Column, Heading, Rows};
use ruleoff_frtb::{BCBS, Measure};
use ruleoff_schema::{DEFAULT_SOURCE, DateRange, Duplicates, EFFECTIVE_DATE, Mode, SOURCE, Table, Type};
use ruleoff_store::{STATED, Timeline, TimelineSpec};

use super::{Applier, Fate, Tally, Unmatched, all_stated, all_stored, among, merge};
use crate::frtb::buckets::{self, BUCKET};
use crate::frtb::{RISK_FACTORS, UNDERLYINGS, trees, vertices};
use crate::report::{Counts, LoadReport, Refusal, Reject};
use crate::{LoadError, Result};

impl<'a> Applier<'a> {
    pub(super) fn calculate(&mut self, report: &mut LoadReport) -> Result<()> {
        self.complete_books()?;
        self.complete_tree(&self.project.tables[trees::LEGAL_ENTITIES], &Rows::new(0))?;
        self.keep_built_in_vertices()?;
        self.keep_descriptions_in_use()?;
        let [factors, underlyings] = self.described.take().unwrap_or_default();
        self.check_shapes(&factors)?;
        self.upsert(&self.project.tables[RISK_FACTORS], factors)?;
        report.without_bucket = self.fill_buckets(underlyings)?;
        Ok(())
    }

    fn all_stored(&self, table: &'a Table) -> Result<Rows> {
        all_stored(self.snapshot, table, DateRange::ALL)
    }

    fn is_touched(&self, table: &str) -> bool {
        self.references.contains_key(table) || self.restored.contains_key(table)
    }

    /// Each row states all columns.
    fn upsert(&mut self, table: &'a Table, mut rows: Rows) -> Result<()> {
        if rows.is_empty() {
            return Ok(());
        }
        rows.set(Heading::new(STATED, Type::Text), all_stated(table, rows.len()));
        rows.set(Heading::new(SOURCE, Type::Text), Column::of_text(DEFAULT_SOURCE, rows.len()));
        self.tally(table);
        self.reference(table).begin(Mode::Upsert, Duplicates::Error, true);
        self.reference(table).add(rows)
    }

    /// A whole table as this load or undo leaves it.
    fn foreseen(&mut self, table: &'a Table) -> Result<Rows> {
        self.changes.tables_read.push(table.name.clone());
        match (self.restored.get(table.name.as_str()), self.references.get_mut(table.name.as_str())) {
            (Some(rows), _) => Ok(rows.clone()),
            (_, Some(load)) => load.preview(),
            _ => self.all_stored(table),
        }
    }

    fn complete_books(&mut self) -> Result<()> {
        let (books, has_new_desks) = (&self.project.tables[trees::BOOKS], self.is_touched(trees::BOOK_DESKS));
        if !has_new_desks && !self.is_touched(trees::BOOKS) {
            return Ok(());
        }
        let refused = |fault: Refusal| LoadError::Refused { message: fault.message, hint: fault.hint };
        let desks = self.foreseen(&self.project.tables[trees::BOOK_DESKS])?;
        trees::only_source(&desks).map_err(refused)?;
        self.complete_tree(books, &desks)?;
        // The stored tree follows new desks too, when no tree was sent or that one was rejected.
        if has_new_desks && !self.is_touched(trees::BOOKS) {
            let sent = trees::without_implied(&self.foreseen(books)?);
            self.restore(books, trees::completed(books, &sent, &desks).map_err(refused)?);
        }
        Ok(())
    }

    fn complete_tree(&mut self, table: &'a Table, desks: &Rows) -> Result<()> {
        let (name, mut tally) = (table.name.as_str(), Tally::default());
        let (sent, is_undo) = match (self.restored.remove(name), self.references.remove(name)) {
            (Some(rows), _) => (trees::without_implied(&rows), true),
            (_, Some(mut load)) => {
                (load.applied_to(&trees::without_implied(&self.all_stored(table)?), &mut tally)?, false)
            }
            _ => return Ok(()),
        };
        match trees::completed(table, &sent, desks) {
            Ok(rows) => self.restore(table, rows),
            Err(fault) if is_undo => {
                return Err(LoadError::Refused { message: fault.message, hint: "undo the later load first".into() });
            }
            Err(fault) => {
                let (rows, counts) = (tally.report.rows.changed(), tally.report.rows);
                tally.report.rows =
                    Counts { unchanged: counts.unchanged, rejected: counts.rejected, ..Counts::default() };
                tally.reject([Reject { rejected: format!("all changes to {name}"), rows, ..*fault }]);
            }
        }
        let own = self.tally(table);
        own.report.rows += tally.report.rows;
        own.report.ended += tally.report.ended;
        own.report.dates.extend(tally.report.dates);
        own.rejects.extend(tally.rejects);
        Ok(())
    }

    fn keep_built_in_vertices(&mut self) -> Result<()> {
        let table = &self.project.tables[vertices::TABLE];
        let lacks_them = |rows: &Rows| !(0..rows.len()).any(|row| rows.shown(row, vertices::PARAMETER_SET) == BCBS);
        if let Some(rows) = self.restored.get_mut(vertices::TABLE).filter(|rows| lacks_them(rows)) {
            *rows = Rows::concat(&[rows.clone(), vertices::built_in()]);
            self.tally(table).report.rows.removed -= vertices::built_in().len();
        } else if (self.described.is_some() || self.is_touched(vertices::TABLE)) && lacks_them(&self.all_stored(table)?)
        {
            self.upsert(table, vertices::built_in())?;
        }
        Ok(())
    }

    /// An undo must not take away a description that a later load sent too, and so did not store.
    fn keep_descriptions_in_use(&mut self) -> Result<()> {
        for name in [RISK_FACTORS, UNDERLYINGS] {
            let (table, Some(restored)) = (&self.project.tables[name], self.restored.get(name).cloned()) else {
                continue;
            };
            let stored = self.all_stored(table)?;
            let outcomes = merge(table, &stored, &restored, Unmatched::Stay).outcomes;
            let gone = outcomes.iter().filter(|outcome| outcome.fate == Fate::Left);
            let gone = stored.take(&gone.map(|outcome| outcome.old).collect::<Vec<_>>());
            let mut by = Heading::of_table(table);
            by.retain(|heading| table.is_key(&heading.name) || heading.name == EFFECTIVE_DATE);
            let dates = gone.column_or_nulls(&Heading::new(EFFECTIVE_DATE, Type::Date));
            let Some(dates) = DateRange::spanning((0..gone.len()).filter_map(|row| dates.date(row))) else { continue };
            let mut users = Vec::new();
            if name == UNDERLYINGS {
                let factors = self.restored.get(RISK_FACTORS).cloned();
                users.push(factors.map_or_else(|| self.all_stored(&self.project.tables[RISK_FACTORS]), Ok)?.only(&by));
            }
            for measure in Measure::ALL.into_iter().filter(|_| name == RISK_FACTORS) {
                self.changes.tables_read.push(measure.table().into());
                let pending = &mut self.dated(&self.project.tables[measure.table()]).pending;
                pending.look_at(dates)?;
                users.push(pending.read(pending.keys().filter(|key| dates.contains(key.date)), &by)?);
            }
            let names: Vec<&str> = by.iter().map(|heading| heading.name.as_str()).collect();
            let is_used = among(&gone, &Rows::joined(users), &names);
            let kept: Vec<u32> = (0..gone.len() as u32).filter(|&row| is_used[row as usize]).collect();
            self.tally(table).report.rows.removed -= kept.len();
            self.restore(table, Rows::concat(&[restored, gone.take(&kept)]));
        }
        Ok(())
    }

    /// Stores the underlyings that were sent, and brings stored ones up to date if a bucket file has changed. Gives how
    /// many of the first have no bucket.
    fn fill_buckets(&mut self, sent: Rows) -> Result<usize> {
        let (project, table) = (self.project, &self.project.tables[UNDERLYINGS]);
        let has_new_rules = buckets::TABLES.iter().any(|name| self.is_touched(name));
        if sent.is_empty() && !has_new_rules && !self.is_touched(UNDERLYINGS) {
            return Ok(0);
        }
        let mut timelines = Vec::new();
        for name in buckets::TABLES {
            let rules = &project.tables[name];
            let rows = self.foreseen(rules)?;
            let spec = TimelineSpec::new(rules, project.source_rule(name, None), vec![BUCKET.into()], DateRange::ALL);
            timelines.push(Timeline::of_rows(rules, &spec, rows)?);
        }
        self.changes.tables_read.push(UNDERLYINGS.into());
        let heading = Heading::new(BUCKET, Type::Text);
        let filled = |rows: &Rows| rows.clone().with(heading.clone(), buckets::of(rows, &timelines));
        if let Some(rows) = self.restored.get_mut(UNDERLYINGS) {
            *rows = filled(rows);
            return Ok(0);
        }
        let len = sent.len();
        let mut rows = filled(&sent).with(Heading::new(SOURCE, Type::Text), Column::of_text(DEFAULT_SOURCE, len));
        let lacking = rows.column_or_nulls(&heading).null_count();
        if has_new_rules {
            let stored = self.all_stored(table)?;
            let now = filled(&stored);
            let mut is_moved = vec![false; stored.len()];
            stored
                .column_or_nulls(&heading)
                .differences(Type::Text, &now.column_or_nulls(&heading))
                .for_each(|row| is_moved[row] = true);
            let others = merge(table, &stored, &rows, Unmatched::Stay).outcomes;
            let others = others.iter().filter(|other| other.fate == Fate::Left && is_moved[other.old as usize]);
            rows = Rows::concat(&[rows, now.take(&others.map(|other| other.old).collect::<Vec<_>>())]);
        }
        self.upsert(table, rows).map(|()| lacking)
    }
}
