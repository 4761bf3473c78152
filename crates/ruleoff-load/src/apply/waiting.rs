//! The files that had to wait for the last one, because they bear on identifiers or on each other.

use ruleoff_column::Heading;
use ruleoff_schema::Kind;
use ruleoff_schema::{DateRange, ENTITY_ID, Unresolved};

use super::Applier;
use super::eagle::events::complete_events;
use super::eagle::exchanges::choose_exchanges;
use super::eagle::multipliers::check_multipliers;
use super::eagle::sub_batches::refuse_split_batches;
use super::merged::follow_merges;
use crate::delivery::Delivery;
use crate::error::Result;
use crate::report::Reject;
use crate::rework::Rework;
use crate::rows::among;
use crate::staged::journal::is_journaled;
use crate::staged::resolve::{IDENTIFIERS, Resolver, SECURITIES};

impl<'a> Applier<'a> {
    /// An undo or a merge comes through here too, since it may change `identifiers`.
    #[tracing::instrument(level = "debug", skip_all, fields(files = self.waiting.len()))]
    pub(crate) fn apply_waiting(&mut self, rework: &Rework<'a>) -> Result<()> {
        let mut files = std::mem::take(&mut self.waiting);
        if files.is_empty() && rework.undoing.is_none() && rework.merging.is_none() {
            return Ok(());
        }
        refuse_split_batches(&mut self.staged, &mut files)?;
        complete_events(&mut self.staged, &mut files)?;
        let mut admitted = Vec::new();
        for mut file in files {
            if self.admits(&mut file)? {
                let (identifiers, others) = file.into_iter().partition(|delivery| delivery.table.name == IDENTIFIERS);
                self.apply(identifiers)?;
                admitted.push(others);
            }
        }
        let identifiers = &self.staged.project.tables[IDENTIFIERS];
        rework.follow_in(&mut self.staged, identifiers)?;
        if !admitted.is_empty() || self.staged.references.contains_key(IDENTIFIERS) {
            let resolver = self.settle_identifiers(&mut admitted)?;
            self.staged.rules.set_resolver(resolver);
        }
        // Stored rows move to their new securities first, so that the waiting rows meet them under the same keys.
        for table in
            self.staged.project.tables.values().filter(|table| table.name != IDENTIFIERS && is_journaled(table))
        {
            rework.follow_in(&mut self.staged, table)?;
        }
        check_multipliers(&mut self.staged, &mut admitted)?;
        choose_exchanges(&mut self.staged, &mut admitted)?;
        let mut dependent = Vec::new();
        for mut file in admitted {
            // Large snapshot batches that share their file with no other table are resolved part by part, as they are applied.
            let can_wait = matches!(&file[..], [only] if only.table.kind == Kind::Snapshot && only.terms.requires.is_none() && !only.rows.is_held())
                && self.staged.rules.merges()?.is_empty();
            for delivery in file.iter_mut().filter(|delivery| !can_wait && delivery.has_identifiers) {
                self.staged.resolve(delivery)?;
                follow_merges(&mut self.staged, delivery)?;
            }
            let (later, now): (Vec<_>, _) = file.into_iter().partition(|delivery| delivery.terms.requires.is_some());
            dependent.push(later);
            self.apply(now)?;
        }
        // A row that requires an event goes last, since that event may come in any file of the load.
        for mut file in dependent.into_iter().filter(|file| !file.is_empty()) {
            self.staged.apply_upserts()?;
            file.iter_mut().try_for_each(|delivery| self.check_required(delivery))?;
            self.apply(file)?;
        }
        Ok(())
    }

    /// Lets the rows that create securities do so, stores `identifiers`, and gives what resolves by it.
    #[tracing::instrument(level = "debug", skip_all)]
    fn settle_identifiers(&mut self, files: &mut [Vec<Delivery<'a>>]) -> Result<Resolver> {
        let (project, store, table) =
            (self.staged.project, self.staged.snapshot.store(), &self.staged.project.tables[IDENTIFIERS]);
        for delivery in files.iter_mut().flatten().filter(|delivery| delivery.table.name == SECURITIES) {
            self.securities.note_mastered(&delivery.rows.whole(store)?);
        }
        let mut creators: Vec<_> = files
            .iter_mut()
            .flatten()
            .filter(|delivery| delivery.needs_resolving && delivery.terms.unresolved == Unresolved::Create)
            .collect();
        if !creators.is_empty() {
            let mut resolver = Resolver::new(
                project,
                &self.staged.reference(table).preview()?,
                self.securities.known(&self.staged.rules)?,
            )?;
            // The master says what a security is, so it creates before any other table does.
            creators.sort_by_key(|delivery| delivery.table.name != SECURITIES);
            for delivery in creators {
                let table = delivery.table;
                delivery.needs_resolving = false;
                delivery.revise(store, |rows| resolver.resolve_or_create(table, rows))?;
                if delivery.table.name == SECURITIES {
                    self.securities.note_mastered(&delivery.rows.whole(store)?);
                }
            }
            for (name, rows) in resolver.created().into_iter().filter(|(_, rows)| !rows.is_empty()) {
                self.securities.note_mastered(&rows);
                self.staged.upsert(&project.tables[name], rows)?;
            }
        }
        let resolver = Resolver::new(
            project,
            &self.staged.reference(table).preview()?,
            self.securities.known(&self.staged.rules)?,
        )?;
        self.staged.write_reference(table)?;
        Ok(resolver)
    }

    /// A row is bad unless the event that it names is stored, or comes in this load.
    fn check_required(&mut self, delivery: &mut Delivery<'a>) -> Result<()> {
        let Some(required) = delivery.terms.requires.as_ref().and_then(|name| self.staged.project.tables.get(name))
        else {
            return Ok(());
        };
        let names: Vec<&str> = [ENTITY_ID].into_iter().chain(required.key.iter().map(String::as_str)).collect();
        let mut headings = Heading::of_table(required);
        headings.retain(|heading| names.contains(&heading.name.as_str()));
        let pending = self.staged.batches(required);
        pending.look_at(DateRange::ALL)?;
        let known = pending.read(pending.keys(), &headings)?;
        self.staged.rely_on(&required.name);
        delivery.revise(self.staged.snapshot.store(), |rows| {
            let is_known = among(rows, &known, &names);
            let lacks = |row: usize| {
                Reject::new(
                    format!("{} has no row for {}", required.name, rows.describe(row, &names)),
                    "load that first, or with this file",
                )
            };
            Ok((0..rows.len()).filter(|&row| !is_known[row]).map(|row| (row, lacks(row))).collect())
        })
    }
}
