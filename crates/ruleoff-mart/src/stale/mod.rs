//! Staleness: one mechanism for every kind of model.
//!
//! Each part of a cell (its set of rows, and each field) has a stamp: a fingerprint of its definition, and the list of what
//! it read, each column with its commit. No row per value is kept. A part is stale when
//!
//! 1. its fingerprint is not today's (`definitions.rs`),
//! 2. a base column that it read has other values today, or the base rows are others (`base.rs`),
//! 3. a reference value that it read, or missed, is another today (`probe.rs`), or
//! 4. a field or cell that it is computed from is stale, or has changed since (`definitions.rs`, `inputs.rs`).
//!
//! The third is found by looking again. Suppose commit 7 moves issuer I9 to another sector from 10 March:
//!
//! ```text
//! catalog    Has `issuers` a segment after the stamp's commit that reaches this date?      not before 10 March
//! compare    Do the keys in those segments read differently now, in a column in use?       I9: sector
//! probe      Evaluate `issuer.sector` over the cell's rows. Does any row read I9?          F2 does, F1 does not
//! ```
//!
//! The probe runs on today's data. That is enough: up to the first read that differs, today's evaluation reads just
//! what the old one did. It follows that a change which is undone leaves nothing stale, and that a build whose values
//! come out the same stops there, because `changed` in its stamps stays put.
//!
//! A build saves what it found as a review, and later looks start from that commit instead of from the stamps.
//! Most dates need no look at all (`settled.rs`).

mod base;
mod cause;
mod comparison;
mod definitions;
mod examine;
mod former;
mod inputs;
mod known_fresh;
mod probe;
mod settled;
mod stand_ins;
mod upgrade;
mod waivers;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use ruleoff_schema::{CommitId, Date, DateRange};
use ruleoff_store::RestatedFor;
use ruleoff_store::{Built, Cell, CellDay, Closings, FailedCheck, Progress, Review, Snapshot, in_order};
use serde::Serialize;
use utoipa::ToSchema;

use crate::cache::{Cache, Memo};
use crate::error::{MartError, Result};
use crate::frame::Entity;
use crate::input::cell_dates;
use crate::model::{CompiledCheck, CompiledModel, Mart, Parts, WHOLE_TABLE};
use crate::references::windows;
use crate::selection::Selection;
use crate::warehouse::{CellInput, MEMBERS, Warehouse};

pub(crate) use cause::Cause;
pub(crate) use definitions::parent_changes;
pub(crate) use former::Cells;
pub use stand_ins::{StandIn, USUAL_SOURCE};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Fresh,
    Stale,
    Missing,
    Failed,
}

impl State {
    /// What a sentence says of a cell in this state.
    pub fn predicate(self) -> String {
        if self == State::Failed { "has failed".into() } else { format!("is {self}") }
    }
}

impl std::fmt::Display for State {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(match self {
            State::Fresh => "fresh",
            State::Stale => "stale",
            State::Missing => "missing",
            State::Failed => "failed",
        })
    }
}

/// A cell that exists or should, and how it stands.
#[derive(Clone, Debug)]
pub struct Assessed {
    pub entity: Entity,
    pub state: State,
    pub closed: bool,
    /// It is closed and not fresh, someone has accepted that, and nothing has changed since.
    pub waived: bool,
    pub cell: Option<Cell>,
    pub(crate) causes: Vec<Arc<Cause>>,
    /// `None` where the base rows are gone.
    pub(crate) input: Option<CellInput>,
}

impl Assessed {
    pub fn built(&self) -> Option<&Built> {
        self.cell.as_ref()?.built.as_deref()
    }

    /// Why it is not fresh.
    pub fn reason(&self) -> Option<String> {
        match self.cell.as_ref().and_then(|cell| cell.failure.as_ref()) {
            Some(failure) if self.state == State::Failed => Some(failure.to_string()),
            _ if self.causes.is_empty() => None,
            _ => Some(self.causes.iter().map(|cause| cause.to_string()).collect::<Vec<_>>().join("; ")),
        }
    }

    /// The source that it was built from, or else would be.
    pub fn source(&self) -> Option<&str> {
        let source =
            self.built().map(|built| &built.source).or_else(|| Some(&self.input.as_ref()?.base_rows()?.source));
        source.map(|source| shown_source(source)).filter(|source| !source.is_empty())
    }

    pub(crate) fn has_no_rows(&self) -> bool {
        matches!(self.input, None | Some(CellInput::Awaited(_)))
    }

    /// Its rows have gone since they were reported in other models, and it is of a new model that is to tie to those.
    pub(crate) fn is_owed(&self) -> bool {
        self.input.is_none() && self.cell.is_none()
    }

    /// Its calendar expects a batch, and no build can help until that comes.
    pub fn is_awaited(&self) -> bool {
        matches!(self.input, Some(CellInput::Awaited(_))) && self.state == State::Missing
    }

    /// The model's checks that its stored rows fail.
    pub fn failed_checks<'m>(
        &'m self,
        model: &'m CompiledModel,
    ) -> impl Iterator<Item = (&'m CompiledCheck, &'m FailedCheck)> {
        let failed = self.built().into_iter().flat_map(|built| &built.failed_checks);
        failed.filter_map(|failed| Some((model.checks.iter().find(|check| check.field == failed.field)?, failed)))
    }

    /// The commits that have made it stale, or else the one that brought its rows.
    pub(crate) fn restated_for(&self, model: &CompiledModel) -> Vec<RestatedFor> {
        let mut parts: BTreeMap<CommitId, Parts> = BTreeMap::new();
        for cause in &self.causes {
            cause.commits.iter().for_each(|&commit| parts.entry(commit).or_default().add(&cause.parts));
        }
        let came = self.input.iter().filter_map(CellInput::base_rows).filter(|_| self.built().is_none());
        parts.extend(came.map(|base_rows| (base_rows.changed, Parts::rows())));
        let names = |parts: Parts| {
            (!parts.rows).then(|| parts.fields.iter().map(|&field| model.fields[field].heading.name.clone()).collect())
        };
        parts.into_iter().map(|(commit, parts)| RestatedFor { commit, fields: names(parts) }).collect()
    }

    pub(crate) fn stale_parts(&self, counts: impl Fn(&Cause) -> bool) -> Parts {
        let mut parts = Parts::default();
        self.causes.iter().filter(|cause| counts(cause)).for_each(|cause| parts.add(&cause.parts));
        parts
    }
}

fn shown_source(source: &str) -> &str {
    if source.starts_with(MEMBERS) { "MEMBERS" } else { source }
}

/// All cells of one date.
pub struct Day {
    pub date: Date,
    /// By the model's place in the mart, in order of entity.
    pub cells: Vec<Vec<Assessed>>,
    /// What is worth saving of this look, by model.
    pub(crate) reviews: Vec<(usize, Review)>,
}

impl Day {
    pub(crate) fn take_reviews(&mut self, mart: &Mart) -> Vec<(String, Date, Review)> {
        self.reviews
            .drain(..)
            .map(|(model, review)| (mart.models[model].stored_as.clone(), self.date, review))
            .collect()
    }

    /// As [`Day::cell`], given a likely place. Most models have the same cells as their parent.
    pub(crate) fn cell_near(&self, model: usize, place: usize, entity: &Entity) -> Option<&Assessed> {
        let likely = self.cells[model].get(place).filter(|cell| Arc::ptr_eq(&cell.entity, entity));
        likely.or_else(|| self.cell(model, entity))
    }

    pub(crate) fn cell(&self, model: usize, entity: &str) -> Option<&Assessed> {
        let cells = &self.cells[model];
        cells.binary_search_by(|cell| (*cell.entity).cmp(entity)).ok().map(|index| &cells[index])
    }
}

/// What the catalog says of one date.
struct Records {
    date: Date,
    window: DateRange,
    cells: BTreeMap<usize, CellDay>,
    reviews: BTreeMap<usize, Review>,
}

/// Finds how cells stand as of one commit.
pub struct Survey<'a> {
    pub(crate) warehouse: Warehouse<'a>,
    pub closings: Closings,
    /// Earlier ones have been purged.
    first_date: Date,
    comparisons: Cache<comparison::Key, comparison::Comparison>,
    doubts: Memo<(usize, Date), inputs::Doubts>,
    fresh: known_fresh::KnownFresh,

    former_models: Memo<(), Vec<(String, CommitId)>>,
    restatements: Memo<(), Vec<CommitId>>,
    outlook: Memo<(), settled::Outlook>,
}

impl<'a> Survey<'a> {
    pub fn new(mart: &'a Mart, head: Snapshot) -> Result<Survey<'a>> {
        head.check(&mart.project)?;
        let (closings, mut warehouse) = (head.closings()?, Warehouse::new(mart, head));
        warehouse.expects_through = closings.through(None).unwrap_or(Date::ALWAYS);
        Ok(Survey {
            first_date: warehouse.purge()?.before.unwrap_or(Date::ALWAYS),
            closings,
            warehouse,
            comparisons: Cache::default(),
            doubts: Memo::default(),
            fresh: Default::default(),

            former_models: Memo::default(),
            restatements: Memo::default(),
            outlook: Memo::default(),
        })
    }

    /// The dates on which `models` have cells, or should have.
    pub fn dates(&self, models: &BTreeSet<usize>) -> Result<BTreeSet<Date>> {
        self.dates_in(models, DateRange::ALL)
    }

    pub(crate) fn unpurged(&self, dates: DateRange) -> DateRange {
        DateRange { first: dates.first.max(self.first_date), ..dates }
    }

    fn dates_in(&self, models: &BTreeSet<usize>, range: DateRange) -> Result<BTreeSet<Date>> {
        let range = self.unpurged(range);
        let (mart, mut dates) = (self.warehouse.mart, BTreeSet::new());
        for model in mart.with_parents(models.iter().copied()).into_iter().map(|model| &mart.models[model]) {
            dates.extend(self.head().cell_dates(&model.stored_as, range)?);
            if model.parent.is_none() {
                dates.extend(cell_dates(&self.warehouse, model, range)?);
            }
        }
        Ok(dates)
    }

    pub fn head(&self) -> &Snapshot {
        &self.warehouse.head
    }

    /// Visits each date in order, with the selected models and those that they are built from.
    pub fn each_day(&self, selection: &Selection, visit: impl FnMut(Day) -> Result<()>) -> Result<()> {
        let models = self.warehouse.mart.with_parents(selection.model_indexes(self.warehouse.mart)?);
        self.each_day_of(&models, selection, ruleoff_store::all_cores(), visit)
    }

    pub(crate) fn each_day_of(
        &self,
        models: &BTreeSet<usize>,
        selection: &Selection,
        jobs: usize,
        visit: impl FnMut(Day) -> Result<()>,
    ) -> Result<()> {
        self.each_of(self.dates_in(models, selection.dates)?.into_iter().collect(), models, selection, jobs, visit)
    }

    fn each_of(
        &self,
        dates: Vec<Date>,
        models: &BTreeSet<usize>,
        selection: &Selection,
        jobs: usize,
        mut visit: impl FnMut(Day) -> Result<()>,
    ) -> Result<()> {
        let records = windows(&dates).into_iter().flat_map(|dates| match self.records(dates, models) {
            Ok(records) => records.into_iter().map(Ok).collect(),
            Err(error) => vec![Err(error)],
        });
        let examine = |records: Result<Records>| self.examine(records?, models, selection);
        let control = self.head().store().control();
        control.report(Progress::Begun { task: "Checking", total: dates.len() as u64 });
        in_order(records, jobs.min(dates.len()), 2 * jobs, examine, |day| {
            control.report(Progress::Advanced { by: 1 });
            visit(day?)
        })
    }

    fn records(&self, dates: &[Date], models: &BTreeSet<usize>) -> Result<Vec<Records>> {
        let window = DateRange::spanning(dates.iter().copied()).unwrap_or(DateRange::ALL);
        let blank = |&date| Records { date, window, cells: BTreeMap::new(), reviews: BTreeMap::new() };
        let mut records: Vec<Records> = dates.iter().map(blank).collect();
        for &model in models {
            let name = &self.warehouse.mart.models[model].stored_as;
            let (mut cells, mut reviews) = (self.head().cell_days(name, window)?, self.head().reviews(name, window)?);
            for day in &mut records {
                day.cells.extend(cells.remove(&day.date).map(|cells| (model, cells)));
                day.reviews.extend(reviews.remove(&day.date).map(|review| (model, review)));
            }
        }
        Ok(records)
    }
}

impl Survey<'_> {
    /// A slip in an entity's name must not pass for "nothing to do".
    pub(crate) fn refuse_unknown(&self, mut entities: BTreeSet<String>) -> Result<()> {
        let tables: BTreeSet<&String> = self.warehouse.mart.models.iter().map(|model| &model.base).collect();
        if entities.is_empty() {
            return Ok(());
        }
        let mut known = self.warehouse.composite_names()?;
        known.insert(WHOLE_TABLE.into());
        for table in tables {
            known.extend(self.head().summary(table)?.entities().cloned());
        }
        entities.retain(|entity| !known.contains(entity.as_str()));
        let Some(first) = entities.first() else { return Ok(()) };
        let hint = match ruleoff_schema::nearest(first, known.iter().map(|entity| &**entity)) {
            Some(nearest) => format!("did you mean `{nearest}`?"),
            None => "`ruleoff sql \"select distinct entity_id from system.cells\"` lists the entities".into(),
        };
        Err(MartError::refused(format!("no model has base rows for {}", ruleoff_schema::listed(&entities)), hint))
    }
}
