//! Gathers the inputs of a unit's cells and evaluates them. Each base table is read once for all its models, and a model
//! that is built from another takes that one's rows while they are still in memory.

use std::collections::BTreeSet;
use std::sync::Arc;

use hashbrown::HashMap;
use ruleoff_column::Heading;
use ruleoff_expr::Failure;
use ruleoff_store::Built;

use super::Periods;
use super::plan::{Job, parts_in};
use super::schedule::Unit;
use crate::error::Result;
use crate::evaluate::{self, Extent, Lookups};
use crate::frame::{Entity, Frame, Pool};
use crate::input::{InputFrame, ModelInput};
use crate::model::{CompiledModel, Parts, Relation};
use crate::read_set::ReadSet;
use crate::warehouse::Warehouse;

/// Cells of one model that need the same parts computed from the same commits.
pub(crate) struct Task<'a> {
    pub parts: Parts,
    pub read_set: Arc<ReadSet>,
    /// Each with the cell that it is built from, as that stands now.
    pub cells: Vec<(&'a Job, Option<Arc<Built>>)>,
}

pub(crate) struct Computed {
    pub pool: Pool,
    pub failures: Vec<(Entity, Failure)>,
    /// By lookup.
    pub misses: Vec<usize>,
}

pub(crate) struct Computer<'a> {
    warehouse: &'a Warehouse<'a>,
    unit: &'a Unit,
    periods: &'a Periods,
    bases: HashMap<Option<&'a Relation>, Pool>,
    /// By model, the cells that this unit has computed in full.
    pub in_flight: Vec<Pool>,
}

impl<'a> Computer<'a> {
    pub fn new(warehouse: &'a Warehouse<'a>, unit: &'a Unit, periods: &'a Periods) -> Computer<'a> {
        Computer {
            warehouse,
            unit,
            periods,
            bases: HashMap::new(),
            in_flight: unit.jobs.iter().map(|_| Pool::default()).collect(),
        }
    }

    #[tracing::instrument(level = "debug", skip_all, fields(model = self.warehouse.mart.models[index].name, cells = task.cells.len()))]
    pub fn compute(&mut self, index: usize, task: &Task) -> Result<Computed> {
        let (warehouse, unit, model) = (self.warehouse, self.unit, &self.warehouse.mart.models[index]);
        let needs = model.needs_of(&task.parts);
        let headings = model.input_headings(&needs);
        let named = if task.parts.rows { BTreeSet::new() } else { evaluate::named_by(model, &task.parts.fields) };
        let named: Vec<Heading> = named.into_iter().map(|field| model.fields[field].heading.clone()).collect();

        // Where the survey has found a batch's rows to be those that are stored, their keys need not be compared again.
        let has_same_rows = model.is_one_batch()
            && !model.is_grouped()
            && task.read_set.rows.is_none()
            && task.cells.iter().all(|(job, _)| {
                job.has_fresh_rows && job.base_rows.as_ref().is_some_and(|base_rows| base_rows.is_own_batch())
            });
        let key = if has_same_rows { &[][..] } else { &model.key };
        let (mut failures, own, mut checked) = (Vec::new(), [key, &named].concat(), None);
        let mut of_own = |built: Option<&Built>| {
            let layout = built.map(|built| Arc::as_ptr(&built.layout));
            let lack = (layout.is_none() || layout != checked).then(|| lacks(built, &own, "the cell")).flatten();
            checked = layout.filter(|_| lack.is_none());
            lack
        };
        let mut cells: Vec<&(&Job, Option<Arc<Built>>)> = task.cells.iter().collect();
        cells.retain(|(job, parent)| {
            let in_flight = model.parent.is_some_and(|parent| self.in_flight[parent].has(&job.entity));
            let of_parent = (model.parent.is_some() && !in_flight)
                .then(|| lacks(parent.as_deref(), &headings, &model.from))
                .flatten();
            let of_own = (!task.parts.rows).then(|| of_own(job.old_built())).flatten();
            of_parent.or(of_own).map(|lack| failures.push((job.entity.clone(), Failure(lack)))).is_none()
        });
        let mut entities: Vec<Entity> = cells.iter().map(|(job, _)| job.entity.clone()).collect();
        let store = warehouse.head.store();
        let stored = match task.parts.rows {
            true => None,
            false => {
                let built: Vec<_> = cells.iter().filter_map(|(job, _)| Some((&job.entity, job.old_built()?))).collect();
                Some(Pool::of(Frame::of_cells(store, &built, &own)?))
            }
        };
        let mut computed =
            Computed { pool: Pool::default(), failures: Vec::new(), misses: vec![0; model.lookups.len()] };
        let evaluate = |computed: &mut Computed,
                        (inputs, headings): (&Pool, &[Heading]),
                        entities: &[Entity],
                        carry|
         -> Result<_> {
            let reach = Extent { date: unit.date, window: unit.window, rows: Some(inputs) };
            let mut lookups = Lookups::new(warehouse, model, &needs, &task.read_set, reach)?;
            lookups.carry = carry;
            let keep = |frame| computed.pool.add(frame);
            let failures =
                evaluate::each_cell(&lookups, (inputs, headings), entities, &task.parts, stored.as_ref(), keep);
            computed.misses.iter_mut().zip(lookups.misses.take()).for_each(|(all, own)| *all += own);
            Ok(failures)
        };
        if let Some((carry, subtotals)) =
            (*task.read_set == ReadSet::default()).then(|| self.periods.subtotals(warehouse, unit, index)).flatten()
        {
            let carried: Vec<Entity> = entities.iter().filter(|entity| subtotals.has(entity)).cloned().collect();
            evaluate(&mut computed, (&subtotals, &subtotals.headings()), &carried, Some(carry))?;
            cells.retain(|(job, _)| !computed.pool.has(&job.entity));
            entities.retain(|entity| !computed.pool.has(entity));
            if entities.is_empty() {
                return Ok(Computed { failures, ..computed });
            }
        }
        let input = ModelInput::new(warehouse, model, unit.date);
        let gathered;
        let mut without_failed = |read: InputFrame, entities: &mut Vec<Entity>| {
            entities.retain(|entity| read.failures.iter().all(|(failed, _)| failed != entity));
            failures.extend(read.failures);
            Pool::of(read.frame)
        };
        let inputs = match model.parent {
            _ if task.read_set.rows.is_some() => {
                gathered = without_failed(input.read_as(&task.read_set, &entities, &headings)?, &mut entities);
                &gathered
            }
            Some(parent) if entities.iter().all(|entity| self.in_flight[parent].has(entity)) => &self.in_flight[parent],
            Some(parent) => {
                let in_flight = &self.in_flight[parent];
                let on_disk = cells.iter().filter(|(job, _)| !in_flight.has(&job.entity));
                let on_disk: Vec<_> =
                    on_disk.filter_map(|(job, parent)| Some((&job.entity, parent.as_deref()?))).collect();
                let mut pool = Pool::of(Frame::of_cells(store, &on_disk, &headings)?);
                in_flight.runs_of(&entities, Some(&headings)).into_iter().for_each(|run| pool.add(run));
                gathered = pool;
                &gathered
            }
            None if model.is_one_batch() => self.base(model)?,
            None => {
                let base_rows: Vec<_> =
                    cells.iter().filter_map(|(job, _)| Some((&job.entity, job.base_rows.as_deref()?))).collect();
                gathered = without_failed(input.read_to_compute(&base_rows, &headings)?, &mut entities);
                &gathered
            }
        };
        let absent = entities.extract_if(.., |entity| !inputs.has(entity));
        failures.extend(absent.map(|entity| (entity, Failure("its base rows cannot be found".into()))));
        failures.extend(evaluate(&mut computed, (inputs, &headings), &entities, None)?);
        Ok(Computed { failures, ..computed })
    }

    /// Today's base rows for all models of the unit that take them by the same rule as `model`.
    fn base(&mut self, model: &'a CompiledModel) -> Result<&Pool> {
        let key = model.table_relation();
        if !self.bases.contains_key(&key) {
            let models = self.warehouse.mart.models.iter().zip(&self.unit.jobs);
            let (mut cells, mut headings) = (Vec::new(), Vec::new());
            for (other, jobs) in models.filter(|(other, _)| other.is_one_batch() && other.table_relation() == key) {
                cells.extend(jobs.iter().filter_map(|job| Some((&job.entity, job.base_rows.as_deref()?))));
                let needed = other.input_headings(&other.needs_of(&parts_in(other, jobs)));
                headings.extend(needed.into_iter().filter(|heading| !headings.contains(heading)).collect::<Vec<_>>());
            }
            cells.sort_by_key(|&(entity, _)| entity);
            cells.dedup_by_key(|(entity, _)| *entity);
            self.bases.insert(
                key,
                Pool::of(ModelInput::new(self.warehouse, model, self.unit.date).read(&cells, &headings)?.frame),
            );
        }
        Ok(&self.bases[&key])
    }
}

/// Why a stored cell cannot give the wanted columns, if it cannot.
fn lacks(built: Option<&Built>, wanted: &[Heading], owner: &str) -> Option<String> {
    let Some(built) = built else { return Some(format!("{owner} is not built")) };
    let lacking = wanted
        .iter()
        .find(|heading| !built.layout.column(&heading.name).is_some_and(|(_, ty)| heading.ty.holds(ty)))?;
    Some(format!("{owner} does not hold `{}` as it is now defined; build that first", lacking.name))
}
