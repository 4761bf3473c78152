//! Whether, and as of which commit, a model that is newer than a closing can get a cell in a closed date. One that no commit
//! would tie to what was reported is left for a restatement.

use std::collections::BTreeSet;
use std::sync::Arc;

use hashbrown::HashMap;
use ruleoff_column::Heading;
use ruleoff_schema::{CommitId, SourceRule, Type};
use ruleoff_store::{ReadExtent, Stamp};

use super::BackFill;
use super::closed_cell::{ClosedCell, follows};
use crate::error::Result;
use crate::frame::{Entity, MEMBER_PATH};
use crate::model::{CompiledModel, leading};
use crate::read_set::ReadSet;
use crate::stale::Assessed;
use crate::warehouse::{BaseRows, CellInput, Piece, Stored};

/// The cells that read any of a model's tables.
fn readers<'c>(model: &'c CompiledModel, closed: &'c [ClosedCell]) -> impl Iterator<Item = &'c ClosedCell> {
    let tables = model.tables();
    closed.iter().filter(move |other| other.reads().any(|read| tables.contains(&read.relation.as_str())))
}

impl BackFill<'_> {
    /// The read set by which such a model gets its missing cell. `None` for any other cell.
    pub fn for_new_model(&self, model: usize, cell: &Assessed) -> Result<Option<Arc<ReadSet>>> {
        let (compiled, root) = (&self.mart().models[model], self.mart().root(model));
        let Some(closing) = self.survey.closings.covering(&cell.entity, self.date) else { return Ok(None) };
        if cell.built().is_some()
            || cell.has_no_rows() && !cell.is_owed()
            || closing.models.contains_key(&compiled.stored_as)
        {
            return Ok(None);
        }
        let (closed, is_unusable) =
            (self.closed_cells(model, &cell.entity)?, matches!(cell.input, Some(CellInput::Unusable(_))));
        let can_tie = if root.is_one_batch() {
            // Where each of the table's dates was reported on and this one was not, its batch came late.
            let was_due = closing.models.values().any(|other| other.from == compiled.base && !other.skips_dates);
            let was_read = closed.iter().any(|other| other.reads_of_batch(&compiled.base).next().is_some());
            // A field that the cells it looks into lack is no fault that an earlier commit could mend.
            was_read && (!is_unusable || root.stage == 0) || !was_due && !is_unusable
        } else {
            !is_unusable && !self.has_other_source(root, &closed, &cell.entity)?
        };
        if !can_tie {
            return Ok(None);
        }
        let read_set = self.read_set(model, cell)?;
        let Some(rows) = &read_set.rows else { return Ok(Some(read_set)) };
        if !compiled.is_one_batch() && !self.has_reported_batches(compiled, &closed, &cell.entity, rows.commit)?
            || self.has_overtaken_references(compiled, &closed, &cell.entity, [closing.commit, rows.commit])?
        {
            return Ok(None);
        }
        // Cells that were back-filled or restated after that commit were not yet as they are reported.
        let is_later =
            |piece: &Piece| matches!(&piece.stored, Stored::Cell(built) if built.layout.changed() > rows.commit);
        let reads_later_cells =
            cell.input.iter().filter_map(CellInput::base_rows).any(|now| now.pieces.iter().any(is_later));
        // With no base rows at that commit, the date itself came late. An empty cell would say that its period had nothing.
        Ok((!reads_later_cells && self.base_rows_at(model, rows, &cell.entity)?.is_some()).then_some(read_set))
    }

    /// A query reads its reference tables at the commit of its rows. Where that is a restatement's, they may have been corrected
    /// by then under a cell that was not restated.
    fn has_overtaken_references(
        &self,
        reader: &CompiledModel,
        closed: &[ClosedCell],
        entity: &str,
        [closing, at]: [CommitId; 2],
    ) -> Result<bool> {
        let tables = if reader.plan().is_some() && at > closing { reader.tables() } else { return Ok(false) };
        for (cell, read) in closed.iter().flat_map(|cell| cell.reads().map(move |read| (cell, read))) {
            if read.extent != ReadExtent::Whole || !tables.contains(&read.relation.as_str()) {
                continue;
            }
            let segments = self.survey.warehouse.references.segments(&read.relation)?;
            if segments.iter().any(|segment| read.at.max(closing) < segment.commit && segment.commit <= at)
                && self.has_moved(cell, entity)?
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether a build would give a closed cell otherwise today. Without its model, that cannot be ruled out.
    pub(super) fn has_moved(&self, cell: &ClosedCell, entity: &str) -> Result<bool> {
        cell.model.map_or(Ok(true), |place| self.survey.has_moved(place, entity, self.date))
    }

    /// Whether today's rule takes another source than was reported, for a table that `root` reads.
    fn has_other_source(&self, root: &CompiledModel, closed: &[ClosedCell], entity: &str) -> Result<bool> {
        let project = &self.mart().project;
        for table in root.tables() {
            let rule = project.source_rule(table, project.models.get(&root.name));
            for (cell, read) in closed.iter().filter_map(|cell| Some((cell, cell.reads_of_batch(table).next()?))) {
                let source_by =
                    |rule| Result::Ok(self.batch_at(table, rule, read.at, entity)?.map(|batch| batch.source.clone()));
                let recorded = cell.source_of(read).cloned();
                if follows(read, project, root)
                    && source_by(&rule)?
                        != recorded.map_or_else(|| source_by(&read.sources), |source| Ok(Some(source)))?
                {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    /// Whether the entity's batches have at a commit what its closed cells read of them, as far as `reader` reads that too.
    pub(super) fn has_reported_batches(
        &self,
        reader: &CompiledModel,
        closed: &[ClosedCell],
        entity: &Entity,
        at: CommitId,
    ) -> Result<bool> {
        let own = reader.needs_of(&reader.all_parts()).inputs;
        for table in reader.tables() {
            let is_wanted = |column: &&String| match reader.plan() {
                Some(_) => reader.base_reads.iter().any(|read| read.relation == table && read.columns.contains(column)),
                None => own.contains(*column),
            };
            let mut asked: HashMap<(CommitId, &SourceRule), BTreeSet<&String>> = HashMap::new();
            for read in closed.iter().flat_map(|cell| cell.reads_of_batch(table)).filter(|read| read.at != at) {
                asked.entry((read.at, &read.sources)).or_default().extend(read.columns.iter().filter(is_wanted));
            }
            for ((then, rule), columns) in asked {
                if !self.is_same_batch((table, rule), entity, [then, at], &columns)? {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }

    /// Whether an entity's batch has the same keys, and the same values of some columns, at two commits.
    fn is_same_batch(
        &self,
        (table, rule): (&str, &SourceRule),
        entity: &Entity,
        commits: [CommitId; 2],
        columns: &BTreeSet<&String>,
    ) -> Result<bool> {
        let [first, second] = commits.map(|commit| self.batch_at(table, rule, commit, entity));
        let (first, second) = match (first?, second?) {
            (Some(first), Some(second)) if (&first.source, first.changed) != (&second.source, second.changed) => {
                (first, second)
            }
            (first, second) => return Ok(first.is_some() == second.is_some()),
        };
        let declared = self.mart().table(table);
        let key = [Heading::key_of(declared), vec![Heading::new(MEMBER_PATH, Type::Text)]].concat();
        let mut values = Heading::of_table(declared);
        values.retain(|heading| columns.contains(&heading.name) && !key.contains(heading));
        let read = |commit, batch: &BaseRows| {
            let then = self.warehouse_at(commit)?;
            let (relation, pieces) = (then.table_by(table, rule.clone()), Vec::from_iter(batch.pieces.iter().cloned()));
            then.read_pieces(&relation, &[(entity, &pieces)], &[&key[..], &values].concat(), &[])
        };
        Ok(read(commits[0], &first)?.agrees_with(&read(commits[1], &second)?, &key, &values))
    }

    /// The last commit at which the reported cells that share a table with `model` read their rows.
    pub(super) fn last_read(
        &self,
        model: &CompiledModel,
        closed: &[ClosedCell],
        closing: CommitId,
    ) -> Result<CommitId> {
        // A back-fill says nothing of when the date was last reported: it is stamped at the head wherever that gives the same.
        let restatements = self.survey.restatements()?;
        let was_reported =
            |stamp: &&Stamp| stamp.computed <= closing || restatements.binary_search(&stamp.computed).is_ok();
        let stamps = readers(model, closed).flat_map(|other| other.built.layout.stamps()).filter(was_reported);
        let leads = stamps.filter_map(|stamp| leading(stamp.reads.iter().map(|read| &**read)));
        Ok(leads
            .filter(|read| self.mart().project.tables.contains_key(&read.relation))
            .map(|read| read.at)
            .max()
            .unwrap_or(closing))
    }

    /// For a new cell whose rows no other has: the commit of the closing, or of a later restatement of what it reads.
    /// `None` where the head will do.
    pub(super) fn closed_at(&self, model: usize, cell: &Assessed, closed: &[ClosedCell]) -> Result<Option<CommitId>> {
        let compiled = &self.mart().models[model];
        let closing = self.survey.closings.covering(&cell.entity, self.date);
        let Some(closing) = closing.filter(|_| compiled.parent.is_none() && cell.built().is_none()) else {
            return Ok(None);
        };
        let last_read = self.last_read(compiled, closed, closing.commit)?;
        // A date may have been closed as it was, with stale cells.
        let is_current = self.has_reported_batches(compiled, closed, &cell.entity, closing.commit)?;
        let at = if is_current { last_read.max(closing.commit) } else { last_read };
        let has_changed = cell.input.as_ref().and_then(CellInput::base_rows).is_none_or(|now| now.changed > at);
        let mut is_pinned = match compiled.is_one_batch() {
            true => {
                has_changed
                    && closing.models.values().any(|other| other.from == compiled.base)
                    && closed.iter().all(|other| other.reads_of_batch(&compiled.base).next().is_none())
            }
            false => compiled.stage == 0,
        };
        // The cells that it reads stand as they were reported. So do its tables, if all else that read them is fresh.
        for reader in readers(compiled, closed).filter(|_| compiled.stage > 0 && has_changed) {
            is_pinned |= self.has_moved(reader, &cell.entity)?;
        }
        Ok(is_pinned.then_some(at))
    }
}
