//! Which dates need no look at all, so that the cost of a build or a status follows the change and not the history.
//!
//! A date is settled when all its cells are fresh and pass their checks. A build ends by saving the settled dates, with
//! their counts. They stay settled until the project is edited, or a later commit writes something that can reach them:
//!
//! ```text
//! written                                  reaches
//! a snapshot's batch, or cells             that date; with periods or calendars, all later ones too
//! events                                   that date on; all dates where an entity has several sources, or a composite its own
//! an entity's first batch of a table       all its dates, where an input has `unless_sent`
//! reference rows                           their first start on; all dates where a lookup chooses its own date
//! a closing or reopening                   all dates that were open, or are
//! ```
//!
//! A reach may be too wide, which costs a look. It must never be too narrow.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use ruleoff_schema::{Date, DateRange, END_DATE, Fingerprint, Kind};
use ruleoff_store::{Ledger, Tally, Writing, in_order};

use super::{Assessed, Day, State, Survey};
use crate::error::Result;
use crate::model::{ENTITY_TABLES, Mart, Origin};
use crate::selection::Selection;

/// The dates of all models.
#[derive(Clone, Default)]
pub(super) struct Outlook {
    /// With the counts of each model.
    settled: BTreeMap<Date, Vec<Tally>>,
    others: BTreeSet<Date>,
    /// Whether it is just what was saved.
    is_saved: bool,
}

/// `None` unless all are fresh, and pass their checks.
pub(super) fn tally(model: &crate::model::CompiledModel, cells: &[Assessed]) -> Option<Tally> {
    let mut tally = Tally::default();
    for cell in cells {
        let passes = cell.failed_checks(model).all(|(_, failed)| failed.is_waived());
        tally.rows += cell.built().filter(|_| passes && cell.state == State::Fresh)?.row_count();
        (tally.cells, tally.closed) = (tally.cells + 1, tally.closed + usize::from(cell.closed));
    }
    Some(tally)
}

impl Day {
    /// `None` unless it is settled.
    pub(crate) fn tallies(&self, mart: &Mart) -> Option<Vec<Tally>> {
        mart.models.iter().zip(&self.cells).map(|(model, cells)| tally(model, cells)).collect()
    }
}

impl Survey<'_> {
    fn definition(&self) -> Fingerprint {
        let mart = self.warehouse.mart;
        let files = mart.project.files.iter().flat_map(|(name, text)| [name, text]);
        let models = mart.models.iter().map(|model| format!("{} {}", model.name, model.definition.0));
        Fingerprint::of(env!("CARGO_PKG_VERSION")).and_all(files).and_all(models).and_all(mart.report_date)
    }

    fn every_model(&self) -> BTreeSet<usize> {
        (0..self.warehouse.mart.models.len()).collect()
    }

    /// Those on which any model has cells, or should have.
    pub fn all_dates(&self) -> Result<Vec<Date>> {
        let outlook = self.outlook()?;
        Ok(outlook.settled.keys().chain(&outlook.others).copied().collect())
    }

    fn outlook(&self) -> Result<Arc<Outlook>> {
        self.outlook.get((), || self.find_outlook())
    }

    fn find_outlook(&self) -> Result<Outlook> {
        let Some(ledger) = self.head().ledger()?.filter(|ledger| ledger.definition == self.definition()) else {
            return Ok(Outlook { others: self.dates(&self.every_model())?, ..Outlook::default() });
        };
        let mut reaches = Vec::new();
        for (writing, dates) in self.head().written_since(ledger.through)? {
            reaches.push(self.reach(&writing, dates, &ledger)?);
        }
        let mut outlook = Outlook { settled: ledger.settled, others: ledger.others, is_saved: reaches.is_empty() };
        let is_reached = |date: &Date| reaches.iter().any(|reach| reach.contains(*date));
        if let Some(hull) = reaches.iter().copied().reduce(DateRange::hull) {
            outlook.settled.retain(|date, _| !is_reached(date));
            outlook.others.retain(|&date| self.unpurged(DateRange::ALL).contains(date));
            outlook.others.extend(self.dates_in(&self.every_model(), hull)?.into_iter().filter(is_reached));
        }
        Ok(outlook)
    }

    fn reach(&self, writing: &Writing, dates: DateRange, ledger: &Ledger) -> Result<DateRange> {
        let (warehouse, models) = (&self.warehouse, &self.warehouse.mart.models);
        let (from, then) = (|first| DateRange { first, ..DateRange::ALL }, self.head().earlier(ledger.through));
        Ok(match writing {
            Writing::Closing => {
                from(then.closings()?.least().min(self.closings.least()).map_or(Date::ALWAYS, |closed| closed.plus(1)))
            }
            Writing::Anything => DateRange::ALL,
            Writing::Cells if warehouse.mart.looks_across_dates => from(dates.first),
            Writing::Cells => dates,
            Writing::Segments(table) => {
                let mut lookups =
                    models.iter().flat_map(|model| &model.lookups).filter(|lookup| lookup.table == *table);
                let is_read_whole = models.iter().any(|model| {
                    matches!(&model.origin, Origin::Query(plan) if plan.inputs.iter().any(|input| input.relation.is_none()))
                });
                // A new row gives the one before it an end.
                let reaches_back = lookups.any(|lookup| lookup.any_date && lookup.look_back_days.is_none())
                    || warehouse.references.uses_column(table, END_DATE);
                if reaches_back || is_read_whole || ENTITY_TABLES.contains(&table.as_str()) {
                    DateRange::ALL
                } else {
                    from(dates.first)
                }
            }
            Writing::Batches(table) => {
                let project = &warehouse.mart.project;
                let has_events = project.tables.get(table).is_some_and(|table| table.kind == Kind::Event);
                let is_ranked = project.sources.contains_key(table)
                    || project.models.values().any(|model| model.sources.contains_key(table));
                // An input may name a source of its own.
                let has_queries = models.iter().any(|model| matches!(model.origin, Origin::Query(_)));
                if has_events
                    && (is_ranked || has_queries || !warehouse.composite_names()?.is_empty())
                    && warehouse.has_contested_events(table)?
                {
                    DateRange::ALL
                } else if has_events || warehouse.mart.looks_across_dates || warehouse.has_calendars()? {
                    // A date that is later than any before makes those in between due, and its undoing takes that back.
                    let latest = then.last_batch_date(table)?.min(self.head().last_batch_date(table)?);
                    from(
                        latest
                            .map_or(Date::ALWAYS, |latest| dates.first.min(latest.plus(1)))
                            .min(self.newly_sent(table, ledger)?),
                    )
                } else {
                    dates
                }
            }
        })
    }

    /// The first date of the entities that may have begun or ceased to send a table, where an input asks whether they have.
    fn newly_sent(&self, table: &str, ledger: &Ledger) -> Result<Date> {
        let (warehouse, mut first) = (&self.warehouse, Date::FOREVER);
        let inputs = warehouse.mart.models.iter().filter_map(|model| model.plan()).flat_map(|plan| &plan.inputs);
        for (_, without) in inputs.flat_map(|input| &input.unless_sent).filter(|(name, _)| name == table) {
            for (entity, _) in
                warehouse.senders(table, without)?.iter().filter(|(_, (_, changed))| *changed > ledger.through)
            {
                first = warehouse
                    .inceptions(table)?
                    .get(entity)
                    .and_then(|&(date, _)| date)
                    .unwrap_or(Date::ALWAYS)
                    .min(first);
            }
        }
        Ok(first)
    }

    pub(super) fn unsettled_dates(&self, within: DateRange) -> Result<BTreeSet<Date>> {
        Ok(self.outlook()?.others.range(within.first..=within.last).copied().collect())
    }

    /// As [`Survey::each_day_of`], but gives the counts of the settled dates in place of a visit. Counts are not kept by
    /// entity, so with a choice of those every date is visited.
    pub(crate) fn each_unsettled_day(
        &self,
        models: &BTreeSet<usize>,
        selection: &Selection,
        jobs: usize,
        visit: impl FnMut(Day) -> Result<()>,
    ) -> Result<BTreeMap<Date, Vec<Tally>>> {
        if !selection.entities.is_empty() {
            return self.each_day_of(models, selection, jobs, visit).map(|()| BTreeMap::new());
        }
        let mut outlook = Outlook::clone(&*self.outlook()?);
        outlook.settled.retain(|&date, _| selection.dates.contains(date));
        let dates = outlook.others.into_iter().filter(|&date| selection.dates.contains(date)).collect();
        self.each_of(dates, models, selection, jobs, visit).map(|()| outlook.settled)
    }

    /// As [`Survey::each_day`], for one who only reads cells. On a settled date they are just listed, without their inputs.
    pub fn each_day_to_read(&self, selection: &Selection, mut visit: impl FnMut(Day) -> Result<()>) -> Result<()> {
        let (mart, outlook) = (self.warehouse.mart, self.outlook()?);
        let chosen = selection.model_indexes(mart)?;
        let all =
            outlook.settled.keys().map(|&date| (date, true)).chain(outlook.others.iter().map(|&date| (date, false)));
        let mut all: Vec<(Date, bool)> = all.filter(|&(date, _)| selection.dates.contains(date)).collect();
        all.sort_unstable();
        for stretch in all.chunk_by(|a, b| a.1 == b.1) {
            let dates: Vec<Date> = stretch.iter().map(|&(date, _)| date).collect();
            if !stretch[0].1 {
                self.each_of(
                    dates,
                    &mart.with_parents(chosen.iter().copied()),
                    selection,
                    ruleoff_store::all_cores(),
                    &mut visit,
                )?;
                continue;
            }
            let (jobs, list) = (ruleoff_store::all_cores().min(dates.len()), |records| self.list(records, selection));
            in_order(self.records(&dates, &chosen)?, jobs, 4 * jobs, list, |day| visit(day?))?;
        }
        Ok(())
    }

    /// The cells that are not fresh, among those that give a model its cells. It may lack a cell only because of them.
    pub fn unready_forerunners(&self, model: usize, selection: &Selection) -> Result<Vec<(usize, Date, Assessed)>> {
        let (models, mut found) = (self.warehouse.mart.forerunners(model), Vec::new());
        let dates: Vec<Date> =
            self.outlook()?.others.iter().copied().filter(|&date| selection.dates.contains(date)).collect();
        if !models.is_empty() && !dates.is_empty() {
            self.each_of(dates, &models, selection, ruleoff_store::all_cores(), |day| {
                for (model, cells) in day.cells.into_iter().enumerate() {
                    found.extend(
                        cells.into_iter().filter(|cell| cell.state != State::Fresh).map(|cell| (model, day.date, cell)),
                    );
                }
                Ok(())
            })?;
        }
        Ok(found)
    }

    /// Looks at the dates that are not settled and `may_be`, and saves which are.
    pub(crate) fn settle(&self, may_be: impl Fn(&Date) -> bool, jobs: usize) -> Result<()> {
        let (Outlook { mut settled, mut others, mut is_saved }, mut reviews) =
            (Outlook::clone(&*self.outlook()?), Vec::new());
        let (mart, mut by_models) = (self.warehouse.mart, BTreeMap::<_, Vec<Date>>::new());
        for &date in others.iter().filter(|date| may_be(date)) {
            let unknown = (0..mart.models.len()).filter(|&model| self.fresh.get(model, date).is_none());
            by_models.entry(mart.with_parents(unknown)).or_default().push(date);
        }
        for (models, dates) in by_models {
            self.each_of(dates, &models, &Selection::default(), jobs, |mut day| {
                reviews.extend(day.take_reviews(mart));
                let of_model = |(index, model)| match models.contains(&index) {
                    true => tally(model, &day.cells[index]),
                    false => self.fresh.get(index, day.date)?,
                };
                if let Some(tallies) = mart.models.iter().enumerate().map(of_model).collect() {
                    others.remove(&day.date);
                    settled.insert(day.date, tallies);
                    is_saved = false;
                }
                Ok(())
            })?;
        }
        if !is_saved {
            self.warehouse.mart.save_lost_columns(self.head())?;
        }
        let ledger = Ledger { through: self.head().commit(), definition: self.definition(), settled, others };
        Ok(self.head().store().save_reviews(&reviews, Some(&ledger).filter(|_| !is_saved))?)
    }
}
