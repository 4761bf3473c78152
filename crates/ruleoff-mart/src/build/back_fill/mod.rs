//! Makes the [`ReadSet`] of a back-fill into a closed date, so that it ties to what was reported.
//!
//! It is the reads of the entity's closed cells of that date, end to end: the cell's own first, then other models', then
//! those of models that have been dropped. What none of them read is read at the head. The columns of a query, or of a
//! composite whose shares have moved, cannot be taken apart like that, and are all read at one commit.

mod closed_cell;
mod new_cell;
mod query;

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use hashbrown::HashMap;

use ruleoff_schema::{CommitId, Date, SourceRule};
use ruleoff_store::{Built, CellLayout, Read, ReadExtent, Via};

use crate::cache::Memo;
use crate::error::Result;
use crate::frame::Entity;
use crate::input::ModelInput;
use crate::model::Mart;
use crate::read_set::{ReadSet, RowsAt};
use crate::stale::{Assessed, Cells, Survey};
use crate::warehouse::{BaseRows, CellInput, Warehouse};
use closed_cell::{ClosedCell, follows};

/// For one date.
pub(super) struct BackFill<'a> {
    survey: &'a Survey<'a>,
    date: Date,
    /// By model, read when first needed.
    closed: OnceCell<Vec<(Option<usize>, Cells)>>,
    warehouses: Memo<CommitId, Warehouse<'a>>,
    base_rows: Memo<(usize, RowsAt), BTreeMap<Entity, Arc<BaseRows>>>,
    /// Cells that were built alike share a read set, and are then computed together.
    read_sets: Memo<Likeness, ReadSet>,
    same_references: Memo<(Read, CommitId), bool>,
}

/// A model, the layouts that a read set is drawn from, its rows, and the commit of the columns that none of them read.
type Likeness = (usize, Vec<*const CellLayout>, Option<RowsAt>, Option<CommitId>);

/// A closed cell that had the very base rows of the cell in hand, with its reads of them.
type Witness<'c> = (&'c ClosedCell, Vec<&'c Arc<Read>>);

impl<'a> BackFill<'a> {
    pub fn new(survey: &'a Survey<'a>, date: Date) -> BackFill<'a> {
        let (closed, warehouses, base_rows, read_sets, same_references) = Default::default();
        BackFill { survey, date, closed, warehouses, base_rows, read_sets, same_references }
    }

    fn mart(&self) -> &'a Mart {
        self.survey.warehouse.mart
    }

    /// In the order in which their reads count. A query tells least, since it reads all its inputs at one commit.
    fn closed_cells(&self, model: usize, entity: &str) -> Result<Vec<ClosedCell>> {
        if self.closed.get().is_none() {
            let mut present: Vec<_> = self.mart().models.iter().enumerate().collect();
            present.sort_by_key(|(_, model)| &model.stored_as);
            let mut all = Vec::new();
            for (place, model) in present {
                all.push((Some(place), self.survey.head().cell_day(&model.stored_as, self.date)?.built()?));
            }
            all.extend(self.survey.former_cells(self.date)?.into_iter().map(|cells| (None, cells)));
            self.closed.get_or_init(|| all);
        }
        let of_entity =
            |(model, cells): &(_, Cells)| Some(ClosedCell { model: *model, built: cells.get(entity)?.clone() });
        let mut cells: Vec<ClosedCell> = self.closed.get().into_iter().flatten().filter_map(of_entity).collect();
        cells.sort_by_key(|cell| (cell.model != Some(model), cell.model.is_none(), cell.is_query()));
        Ok(cells)
    }

    fn warehouse_at(&self, commit: CommitId) -> Result<Arc<Warehouse<'a>>> {
        self.warehouses.get(commit, || Ok(self.survey.warehouse.earlier(commit)))
    }

    fn base_rows_at(&self, model: usize, at: &RowsAt, entity: &str) -> Result<Option<Arc<BaseRows>>> {
        let (then, compiled) = (self.warehouse_at(at.commit)?, &self.mart().models[model]);
        let all = self.base_rows.get((model, at.clone()), || {
            ModelInput::new(&then, compiled, self.date).base_rows_from(at.source.as_deref())
        })?;
        Ok(all.get(entity).cloned())
    }

    /// An entity's batch of a table as of a commit, under a rule.
    fn batch_at(
        &self,
        table: &str,
        rule: &SourceRule,
        commit: CommitId,
        entity: &str,
    ) -> Result<Option<Arc<BaseRows>>> {
        let then = self.warehouse_at(commit)?;
        let day = then.day(&then.table_by(table, rule.clone()), self.date)?;
        Ok(day.inputs.get(entity).and_then(CellInput::shared).cloned())
    }

    pub fn read_set(&self, model: usize, cell: &Assessed) -> Result<Arc<ReadSet>> {
        let closed = self.closed_cells(model, &cell.entity)?;
        let witnesses = self.witnesses(model, cell, &closed);
        let (rows, rest_at) = match self.reported_rows(model, cell, &witnesses)? {
            _ if witnesses.is_empty() => {
                let closed_at = self.closed_at(model, cell, &closed)?;
                (closed_at.map(|commit| RowsAt { commit, source: None }), closed_at)
            }
            Some(rows) if self.mart().models[model].plan().is_some() => {
                (Some(rows.clone()), self.for_new_columns(model, cell, &rows, &closed)?)
            }
            Some(rows) => (Some(rows.clone()), self.have_shares_moved(model, cell, &rows)?.then_some(rows.commit)),
            None => (None, None),
        };
        let layouts =
            closed.iter().chain(witnesses.iter().map(|&(cell, _)| cell)).map(|cell| Arc::as_ptr(&cell.built.layout));
        self.read_sets.get((model, layouts.collect(), rows.clone(), rest_at), || {
            let mut read_set = ReadSet::with_rows(rows.clone());
            read_set.add_lookups(self.reads_for_lookups(model, &closed));
            if rows.is_some() {
                let reads = witnesses.iter().flat_map(|(_, reads)| reads);
                read_set.add_columns(reads.flat_map(|read| read.columns.iter().map(|column| (column, read.at))));
                let all = self.mart().models[model].inputs.iter();
                read_set.add_columns(all.filter_map(|heading| Some((&heading.name, rest_at?))));
            }
            Ok(read_set)
        })
    }

    /// Those that say best what a lookup found come first.
    fn reads_for_lookups(&self, model: usize, closed: &[ClosedCell]) -> Vec<Arc<Read>> {
        let (project, compiled) = (&self.mart().project, &self.mart().models[model]);
        let rank = |read: &Read| match (&read.via, read.extent) {
            (Via::Lookup { .. }, _) => Some(0),
            (Via::Input, ReadExtent::Whole) => Some(1),
            // Another model's cell needs no read to pin it: it is closed itself.
            (Via::From | Via::Input, _)
                if read.has_own_day_of(&read.relation) && project.tables.contains_key(&read.relation) =>
            {
                Some(2)
            }
            _ => None,
        };
        let mut reads = Vec::new();
        for (cell, read) in closed.iter().flat_map(|cell| cell.reads().map(move |read| (cell, read))) {
            // A model that prefers other sources than this one did takes just its commit.
            let adapted = || match cell.model == Some(model) || follows(read, project, compiled) {
                true => read.clone(),
                false => Read {
                    sources: project.source_rule(&read.relation, project.models.get(&compiled.name)),
                    ..(**read).clone()
                }
                .into(),
            };
            reads.extend(rank(read).map(|rank| (rank, adapted())));
        }
        reads.sort_by_key(|&(rank, _)| rank);
        reads.into_iter().map(|(_, read)| read).collect()
    }

    fn witnesses<'c>(&self, model: usize, cell: &Assessed, closed: &'c [ClosedCell]) -> Vec<Witness<'c>>
    where
        'a: 'c,
    {
        let (project, compiled) = (&self.mart().project, &self.mart().models[model]);
        let now = cell.input.as_ref().and_then(CellInput::base_rows);
        let witness = |other: &'c ClosedCell| {
            if other.model == Some(model) {
                return compiled
                    .parent
                    .is_none()
                    .then(|| (other, other.reads().filter(|read| read.is_of_base_rows()).collect()));
            }
            // Another model's cell tells what rows this one has only if it had the same batch.
            let reads: Vec<_> = other.reads_of_batch(&compiled.base).filter(|_| compiled.is_one_batch()).collect();
            let is_same = other.source_of(reads.first()?).zip(now).is_none_or(|(source, now)| *source == now.source);
            (is_same || follows(reads[0], project, compiled)).then_some((other, reads))
        };
        let mut witnesses: Vec<Witness> = closed.iter().filter_map(witness).collect();
        witnesses.sort_by_key(|(_, reads)| !reads.first().is_some_and(|read| read.is_of_base_rows()));
        witnesses
    }

    /// The base rows that witnesses had. `None` where the head still has just those.
    fn reported_rows(&self, model: usize, cell: &Assessed, witnesses: &[Witness]) -> Result<Option<RowsAt>> {
        let (project, compiled) = (&self.mart().project, &self.mart().models[model]);
        let Some(first) = witnesses.iter().find_map(|(_, reads)| reads.first()) else { return Ok(None) };
        let mut source = None;
        for (other, read) in witnesses.iter().filter_map(|(other, reads)| Some((other, *reads.first()?))) {
            let is_own = other.model == Some(model);
            if source.is_some() || !is_own && !follows(read, project, compiled) {
                continue;
            }
            source = match other.source_of(read) {
                _ if is_own => Some(other.built.source.clone()),
                // A query or a lookup records its rule, and not the source that won by it.
                None if read.sources != compiled.base_sources => self
                    .batch_at(&compiled.base, &read.sources, read.at, &cell.entity)?
                    .map(|batch| batch.source.clone()),
                recorded => recorded.cloned(),
            };
        }
        let earliest = witnesses.iter().flat_map(|(_, reads)| reads).map(|read| read.at).fold(first.at, CommitId::min);
        let is_as_then =
            |now: &BaseRows| now.changed <= earliest && source.as_ref().is_none_or(|source| *source == now.source);
        let has_moved = !cell.input.as_ref().and_then(CellInput::base_rows).is_some_and(is_as_then);
        Ok(has_moved.then_some(RowsAt { commit: first.at, source }))
    }

    /// Whether a composite weighs its members otherwise today, which would move even a column that no closed cell used.
    fn have_shares_moved(&self, model: usize, cell: &Assessed, rows: &RowsAt) -> Result<bool> {
        let now = cell.input.as_ref().and_then(CellInput::base_rows);
        let Some(now) = now.filter(|now| now.pieces.iter().any(|piece| piece.member.is_some())) else {
            return Ok(false);
        };
        let Some(old) = self.base_rows_at(model, rows, &cell.entity)? else { return Ok(false) };
        let weights: HashMap<_, _> = old
            .pieces
            .iter()
            .filter_map(|piece| Some(((piece.date, &piece.member.as_ref()?.path), piece.member.as_ref()?)))
            .collect();
        let mut members = now.pieces.iter().filter_map(|piece| Some((piece.date, piece.member.as_ref()?)));
        Ok(members.any(|(date, now)| weights.get(&(date, &now.path)).is_some_and(|old| !old.weighs_as(now))))
    }

    /// For an open cell whose rows must stay: just what decided which rows it has.
    pub fn of_rows(&self, model: usize, built: &Built) -> Result<Arc<ReadSet>> {
        let (stamp, needs) = (&built.layout.rows, &self.mart().models[model].rows_needs);
        let mut read_set = ReadSet::of_rows(stamp, built);
        // The null sets it apart from the likeness of a closed cell.
        self.read_sets.get(
            (model, vec![Arc::as_ptr(&built.layout), std::ptr::null()], read_set.rows.clone(), None),
            || {
                read_set.add_columns(stamp.base_columns().filter(|(column, _)| needs.inputs.contains(*column)));
                if !needs.looked.is_empty() {
                    read_set.add_lookups_of(stamp);
                }
                Ok(read_set)
            },
        )
    }
}
