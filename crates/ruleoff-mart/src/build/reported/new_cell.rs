//! Whether, and as of which commit, a model that is newer than a closing can get a cell in a closed date. One that no commit
//! would tie to what was reported is left for a restatement.

use std::sync::Arc;

use ruleoff_schema::CommitId;

use super::Reported;
use super::siblings::Sibling;
use crate::model::CompiledModel;
use crate::supply::{Piece, Stored, Supply};
use crate::vintage::Vintage;
use crate::{Assessed, Result};

impl Reported<'_> {
    /// The vintage by which a model that is newer than the closing gets its missing cell. `None` for any other cell.
    pub fn for_new_model(&mut self, model: usize, cell: &Assessed) -> Result<Option<Arc<Vintage>>> {
        let (mart, compiled) = (self.survey.warehouse.mart, self.model(model));
        let Some(closing) = self.survey.closings.covering(&cell.entity, self.date) else { return Ok(None) };
        if cell.built().is_some()
            || cell.has_no_rows() && !cell.is_owed()
            || closing.models.contains_key(&compiled.name)
        {
            return Ok(None);
        }
        let (siblings, is_unusable) =
            (self.siblings(model, &cell.entity)?, matches!(cell.supply, Some(Supply::Unusable(_))));
        let root = mart.root(model);
        let can_tie = if root.is_one_batch() {
            // Where each of the table's dates was reported on and this one was not, its batch came late.
            let skips_dates = |name: &String| {
                mart.models.iter().any(|other| other.name == *name && (other.dates.is_some() || other.since.is_some()))
            };
            let was_due = closing.models.iter().any(|(name, from)| *from == compiled.base && !skips_dates(name));
            siblings.iter().any(|sibling| sibling.has_batch_of(&compiled.base)) || !was_due && !is_unusable
        } else {
            !is_unusable && !self.has_other_source(root, &siblings, cell)?
        };
        if !can_tie {
            return Ok(None);
        }
        let vintage = self.vintage(model, cell)?;
        if let Some(&(at, _)) = vintage.rows.as_ref().filter(|_| !compiled.is_one_batch())
            && !self.has_reported_batches(compiled, &siblings, cell, at)?
        {
            return Ok(None);
        }
        let Some(pin) = vintage.rows.as_ref().filter(|_| compiled.is_one_batch() || compiled.stage > 0) else {
            return Ok(Some(vintage));
        };
        let is_later = |piece: &Piece| matches!(&piece.stored, Stored::Cell(built) if built.makeup.changed() > pin.0);
        let reads_later_cells =
            cell.supply.iter().filter_map(Supply::supplied).any(|now| now.pieces.iter().any(is_later));
        Ok((!reads_later_cells && self.then(model, pin)?.supplies.contains_key(&cell.entity)).then_some(vintage))
    }

    /// Whether today's rule takes another source than was reported, for a table that `root` reads.
    fn has_other_source(&mut self, root: &CompiledModel, siblings: &[Sibling], cell: &Assessed) -> Result<bool> {
        let mart = self.survey.warehouse.mart;
        for sibling in siblings.iter().filter(|sibling| root.tables().contains(&sibling.from.as_str())) {
            let declared = mart.project.models.get(&root.name);
            if let Some((place, _)) = sibling.model.filter(|(_, model)| model.is_one_batch())
                && sibling.follows(mart, &mart.project.source_rule(&sibling.from, declared))
                && let then = self.then(place, &(sibling.built.makeup.rows.read_at, None))?
                && then.supplies.get(&cell.entity).is_none_or(|then| then.source != sibling.built.source)
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether the entity's batches of the tables that `reader` reads are, at a commit, those that its closed cells have.
    fn has_reported_batches(
        &mut self,
        reader: &CompiledModel,
        siblings: &[Sibling],
        cell: &Assessed,
        at: CommitId,
    ) -> Result<bool> {
        for sibling in siblings.iter().filter(|sibling| reader.tables().contains(&sibling.from.as_str())) {
            let Some((place, _)) = sibling.model.filter(|(_, model)| model.is_one_batch()) else { continue };
            let read_at = sibling.built.makeup.rows.read_at;
            if self.then(place, &(at, None))?.supplies.get(&cell.entity).is_none_or(|then| then.changed > read_at)
                && self.survey.has_moved(place, &cell.entity, self.date)?
            {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// For a new cell whose rows no other has: the commit of the closing, or of a later restatement of what it reads.
    /// `None` where today's will do.
    pub(super) fn closed_at(
        &mut self,
        model: usize,
        cell: &Assessed,
        siblings: &[Sibling],
    ) -> Result<Option<CommitId>> {
        let (mart, compiled) = (self.survey.warehouse.mart, self.model(model));
        let closing = self.survey.closings.covering(&cell.entity, self.date);
        let Some(closing) = closing.filter(|_| compiled.parent.is_none() && cell.built().is_none()) else {
            return Ok(None);
        };
        let tables = compiled.tables();
        let readers = || siblings.iter().filter(|sibling| tables.iter().any(|table| sibling.reads(table)));
        let of_tables = readers().filter(|sibling| mart.project.tables.contains_key(&sibling.from));
        let last_read = of_tables.map(|sibling| sibling.built.makeup.rows.read_at).max().unwrap_or(closing.commit);
        // A date may have been closed as it was, with stale cells.
        let is_current = self.has_reported_batches(compiled, siblings, cell, closing.commit)?;
        let at = if is_current { last_read.max(closing.commit) } else { last_read };
        let has_changed = cell.supply.as_ref().and_then(Supply::supplied).is_none_or(|now| now.changed > at);
        let mut is_pinned = !compiled.is_one_batch() && compiled.stage == 0
            || compiled.is_one_batch()
                && has_changed
                && closing.models.values().any(|from| *from == compiled.base)
                && !siblings.iter().any(|sibling| sibling.has_batch_of(&compiled.base));
        // The cells that it reads stand as they were reported. So do its tables, if all else that read them is fresh.
        for reader in readers().filter(|_| compiled.stage > 0 && has_changed) {
            is_pinned |=
                reader.model.map_or(Ok(true), |(place, _)| self.survey.has_moved(place, &cell.entity, self.date))?;
        }
        Ok(is_pinned.then_some(at))
    }
}
