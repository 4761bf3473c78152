//! The running totals that the units of a build share: for each model and period that has several dates to build, each
//! entity's rows are read and totalled once. `evaluate/carry.rs` tells how.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use ruleoff_column::Heading;
use ruleoff_schema::{Date, DateRange, EFFECTIVE_DATE, Type};
use ruleoff_store::chunks_of;

use super::Unit;
use crate::cache::{Slot, filled};
use crate::error::Result;
use crate::evaluate::{Carry, Extent, Lookups, RunningTotals};
use crate::frame::{Entity, Frame, Pool};
use crate::input::ModelInput;
use crate::model::{CompiledModel, Mart, Needs, Slot as Named};
use crate::read_set::ReadSet;
use crate::warehouse::{BaseRows, Piece, Warehouse};

/// With fewer dates to build, reading the period for each is as quick.
const LEAST_DATES: usize = 3;
/// A block's rows are in memory at once.
const MOST_BLOCK_ROWS: usize = 1 << 19;

#[derive(Default)]
pub(crate) struct Periods {
    carries: BTreeMap<usize, Carry>,
    /// By model and first day.
    periods: Mutex<BTreeMap<(usize, Date), Arc<Period>>>,
}

struct Period {
    /// From the first that is to be built to the last.
    dates: DateRange,
    blocks: Vec<Block>,
}

/// Some entities, each with the base rows of its last cell. They have no totals if any fails.
struct Block {
    cells: Vec<(Entity, Arc<BaseRows>)>,
    totals: Slot<Option<RunningTotals>>,
}

impl Periods {
    /// `units` are in order of their dates. So many threads share the work.
    pub fn plan(mart: &Mart, units: &[&Unit], jobs: usize) -> Periods {
        let (mut carries, mut periods) = (BTreeMap::new(), BTreeMap::new());
        for (index, model) in mart.models.iter().enumerate() {
            let Some((carry, period)) = Carry::of(model).zip(model.period) else { continue };
            let own: Vec<&Unit> = units.iter().copied().filter(|unit| !unit.jobs[index].is_empty()).collect();
            for units in own.chunk_by(|a, b| period.through(a.date).first == period.through(b.date).first) {
                if units.chunk_by(|a, b| a.date == b.date).count() >= LEAST_DATES {
                    periods.insert((index, period.through(units[0].date).first), Period::of(units, index, jobs).into());
                }
            }
            carries.insert(index, carry);
        }
        Periods { carries, periods: Mutex::new(periods) }
    }

    /// Lets go of the totals that no date from this one on needs.
    pub fn forget_before(&self, date: Date) {
        self.periods.lock().retain(|_, period| period.dates.last >= date);
    }

    /// The subtotals of a unit's cells of one model, as far as they have any.
    pub fn subtotals(&self, warehouse: &Warehouse, unit: &Unit, index: usize) -> Option<(&Carry, Pool)> {
        let (model, carry, jobs) = (&warehouse.mart.models[index], self.carries.get(&index)?, &unit.jobs[index]);
        let period = self.periods.lock().get(&(index, model.period?.through(unit.date).first))?.clone();
        let (first, last) = (&jobs.first()?.entity, &jobs.last()?.entity);
        let is_wanted = |block: &&Block| block.cells[0].0 <= *last && block.cells[block.cells.len() - 1].0 >= *first;
        // What goes wrong is met again, and reported, when each cell is computed from its rows.
        let total = |block: &Block| Ok(block.total(warehouse, model, carry, period.dates.first).ok().flatten());
        for block in period.blocks.iter().filter(is_wanted) {
            // One that another thread is at is left to it.
            block.totals.try_lock().into_iter().for_each(|mut totals| drop(filled(&mut totals, || total(block))));
        }
        let mut pool = Pool::default();
        for block in period.blocks.iter().filter(is_wanted) {
            let totals = filled(&mut block.totals.lock(), || total(block)).ok()?;
            totals.iter().for_each(|totals| pool.add(totals.on(unit.date)));
        }
        Some((carry, pool))
    }
}

impl Period {
    fn of(units: &[&Unit], model: usize, jobs: usize) -> Period {
        let mut latest = hashbrown::HashMap::new();
        for job in units.iter().rev().flat_map(|unit| &unit.jobs[model]) {
            if let Some(base_rows) = &job.base_rows {
                latest.entry(&job.entity).or_insert(base_rows);
            }
        }
        // After a change of currency, each date may read the earlier ones at another rate.
        latest.retain(|_, base_rows| base_rows.pieces.iter().all(|piece| piece.rebased.is_none()));
        let mut cells: Vec<_> =
            latest.into_iter().map(|(entity, base_rows)| (entity.clone(), base_rows.clone())).collect();
        cells.sort_by(|a, b| a.0.cmp(&b.0));
        let rows: usize = cells.iter().map(|(_, base_rows)| base_rows.row_count()).sum();
        let blocks =
            chunks_of(&cells, rows.div_ceil(jobs).min(MOST_BLOCK_ROWS), |(_, base_rows)| base_rows.row_count());
        Period {
            dates: DateRange { first: units[0].date, last: units[units.len() - 1].date },
            blocks: blocks.map(|cells| Block { cells: cells.to_vec(), totals: Slot::default() }).collect(),
        }
    }
}

impl Block {
    #[tracing::instrument(level = "debug", name = "running_totals", skip_all, fields(model = model.name))]
    fn total(
        &self,
        warehouse: &Warehouse,
        model: &CompiledModel,
        carry: &Carry,
        first: Date,
    ) -> Result<Option<RunningTotals>> {
        let cells: Vec<_> = self.cells.iter().map(|(entity, base_rows)| (entity, &**base_rows)).collect();
        // No order of the rows bears on these totals, so their key is read only to leave out what other sources have.
        let needs_key = !cells.iter().all(|(_, base_rows)| base_rows.pieces.iter().all(Piece::counts_whole));
        let is_needed = |heading: &&Heading| {
            model.slots.iter().any(|slot| matches!(slot, Named::Input(name) if *name == heading.name))
                || carry.has_key(&heading.name)
                || needs_key && model.input_key.contains(heading)
        };
        let mut headings: Vec<Heading> = model.inputs.iter().filter(is_needed).cloned().collect();
        headings.retain(|heading| heading.name != EFFECTIVE_DATE);
        headings.push(Heading::new(EFFECTIVE_DATE, Type::Date));
        let read = ModelInput::new(warehouse, model, first).read_to_compute(&cells, &headings)?;
        let lookups = Lookups::new(
            warehouse,
            model,
            &Needs::default(),
            &ReadSet::default(),
            Extent::of(first, DateRange::day(first)),
        )?;
        Ok(Some(read.frame)
            .filter(|_| read.failures.is_empty())
            .and_then(|rows: Frame| carry.totals(&lookups, rows, first).ok()))
    }
}
