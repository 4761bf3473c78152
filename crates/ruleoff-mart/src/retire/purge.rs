//! Deletes the closed dates before one, but for what later cells read.
//!
//! What those read is told from the models, and from every earlier version of them that built cells. Each model and table
//! keeps its dates from the earliest that is reached, by a later cell or by a kept one.

use std::collections::{BTreeMap, BTreeSet};

use ruleoff_schema::At;
use ruleoff_schema::{CommitId, Date, DateRange, Kind, Project, counted};
use ruleoff_store::{Changes, Note, Purge, Snapshot};
use serde::Serialize;
use utoipa::ToSchema;

use crate::error::{MartError, Result};
use crate::frame::Entity;
use crate::model::{CompiledModel, Mart, Origin, Relation};
use crate::ruling::Effect;
use crate::warehouse::{MOST_DAYS_OFF, Warehouse};

#[derive(Debug, Serialize, ToSchema)]
pub struct Purged {
    /// `None` if nothing was there to delete.
    pub commit_id: Option<CommitId>,
    pub before: Date,
    pub cells: usize,
    pub batches: usize,
    /// About how much space it gives back.
    pub bytes: u64,
    /// The models and tables that keep earlier dates for later cells to read, each with the first of those.
    pub kept_from: BTreeMap<String, Date>,
}

/// A model's cells or a table's batches, by the name that they are kept under.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Kept {
    Cells(String),
    Batches(String),
}

impl Kept {
    fn name(&self) -> &String {
        let (Kept::Cells(name) | Kept::Batches(name)) = self;
        name
    }

    fn dates(&self, head: &Snapshot) -> Result<Vec<Date>> {
        Ok(match self {
            Kept::Cells(model) => head.cell_dates(model, DateRange::ALL)?,
            Kept::Batches(table) => head.batch_dates(table, DateRange::ALL)?,
        })
    }

    /// One for each cell or batch of a date.
    fn entities_on(&self, head: &Snapshot, date: Date) -> Result<Vec<Entity>> {
        Ok(match self {
            Kept::Cells(model) => head.cell_day(model, date)?.built()?.into_keys().collect(),
            Kept::Batches(table) => {
                head.batches(table, DateRange::day(date))?.into_keys().map(|key| key.entity).collect()
            }
        })
    }
}

struct Horizons<'a> {
    head: &'a Snapshot,
    before: Date,
    firsts: BTreeMap<Kept, Date>,
}

impl Horizons<'_> {
    fn of(&self, kept: &Kept) -> Date {
        self.firsts.get(kept).copied().unwrap_or(self.before)
    }

    fn keep(&mut self, kept: Kept, first: Date) {
        let first = first.min(self.of(&kept));
        self.firsts.insert(kept, first);
    }

    /// The earliest date that is some entity's last before `first`, among those that go on.
    fn previous(&self, kept: &Kept, first: Date) -> Result<Date> {
        let (dates, mut waiting, mut earliest) = (kept.dates(self.head)?, BTreeSet::new(), first);
        let place = dates.partition_point(|&date| date < first);
        // Those of the last date before it may go on too.
        for &date in &dates[place.saturating_sub(1)..] {
            waiting.extend(kept.entities_on(self.head, date)?);
        }
        for &date in dates[..place].iter().rev() {
            if waiting.is_empty() {
                break;
            }
            let found = kept.entities_on(self.head, date)?.iter().filter(|entity| waiting.remove(*entity)).count();
            earliest = if found > 0 { date } else { earliest };
        }
        Ok(earliest)
    }

    fn add_reads_of(&mut self, warehouse: &Warehouse, model: &CompiledModel) -> Result<()> {
        let cells_of = |model: usize| Kept::Cells(warehouse.mart.models[model].stored_as.clone());
        let (mart, own) = (warehouse.mart, self.of(&Kept::Cells(model.stored_as.clone())));
        let back = |days: i64| own.plus(-days).max(Date::ALWAYS);
        let day = if model.dates.is_some() { back(MOST_DAYS_OFF) } else { own };
        let leading = model.period.map_or(day, |period| period.through(own).first.min(day));
        let kept = |relation: &Relation| match relation {
            Relation::Table { name, .. } => Kept::Batches(name.clone()),
            &Relation::Cells(other) => cells_of(other),
        };
        let mut reads: Vec<(&Relation, Date)> =
            model.lookups.iter().flat_map(|lookup| &lookup.relation).map(|relation| (relation, own)).collect();
        match &model.origin {
            Origin::Relation(relation) => reads.push((relation, leading)),
            // It reads the base rows of those that refer to its keys.
            Origin::Keys(scope) if own < self.before => {
                scope.referrers.iter().for_each(|referrer| self.keep(cells_of(referrer.model), own))
            }
            Origin::Keys(_) => {}
            Origin::Query(plan) => {
                let mut firsts = vec![own; plan.inputs.len()];
                for (place, input) in plan.inputs.iter().enumerate() {
                    let (Some(relation), declared) = (&input.relation, &input.declared) else { continue };
                    let first = match (declared.period, declared.max_age_days) {
                        _ if place == 0 => leading,
                        (Some(period), _) => period.through(own).first,
                        (_, Some(days)) => back(days.into()),
                        _ if declared.at == At::Previous => self.previous(&kept(relation), own)?,
                        _ if declared.at == At::Inception => Date::ALWAYS,
                        _ => declared
                            .after
                            .map(|other| firsts[other])
                            .or(declared.at.day(own, false).map(|day| day.plus(-MOST_DAYS_OFF)))
                            .unwrap_or(own),
                    };
                    firsts[place] = if declared.members { first.min(back(MOST_DAYS_OFF)) } else { first };
                    reads.push((relation, firsts[place]));
                }
            }
        }
        for (relation, mut first) in reads {
            if let Relation::Table { name, .. } = relation {
                // Which source's events count, and which of them twice, is told from all of history.
                first = if warehouse.has_contested_events(name)? { Date::ALWAYS } else { first };
                for day in (DateRange { first, last: first.plus(MOST_DAYS_OFF) })
                    .each_day()
                    .filter(|&day| day > Date::ALWAYS.plus(MOST_DAYS_OFF))
                {
                    first = warehouse.days_off(mart.table(name), day)?.into_values().fold(first, Date::min);
                }
                let details = mart
                    .project
                    .tables
                    .values()
                    .filter(|table| table.rolls_up_into.as_ref().is_some_and(|totals| totals.value == *name));
                details.for_each(|details| self.keep(Kept::Batches(details.name.clone()), first));
            }
            self.keep(kept(relation), first);
        }
        Ok(())
    }

    /// `goes_on` tells the models that have later cells, or may come to.
    fn find(&mut self, mart: &Mart, goes_on: impl Fn(&&CompiledModel) -> bool) -> Result<()> {
        let mut former = Vec::new();
        for commit in self.head.builds_under_each_project(CommitId::NONE)? {
            former.extend(Project::from_files(self.head.earlier(commit).project_files()?).and_then(Mart::compile));
        }
        let mut known = None;
        while known.replace(self.firsts.clone()).as_ref() != Some(&self.firsts) {
            for version in former.iter().chain([mart]) {
                let warehouse = Warehouse::new(version, self.head.clone());
                version
                    .models
                    .iter()
                    .rev()
                    .filter(&goes_on)
                    .try_for_each(|model| self.add_reads_of(&warehouse, model))?;
            }
        }
        Ok(())
    }
}

fn refuse_open(head: &Snapshot, all: &[Kept], before: Date) -> Result<()> {
    let (closings, last) = (head.closings()?, before.plus(-1));
    let hint =
        format!("only closed dates can be purged: check the date, or first run `ruleoff close --through {last}`");
    for kept in all {
        for date in kept.dates(head)?.into_iter().filter(|&date| Some(date) > closings.least() && date < before) {
            if let Some(entity) =
                kept.entities_on(head, date)?.iter().find(|entity| closings.covering(entity, date).is_none())
            {
                return Err(MartError::refused(
                    format!("{entity} is still open on {date}, where it has rows of `{}`", kept.name()),
                    hint,
                ));
            }
        }
    }
    // No later load may be for an earlier date, so a slip must not reach into the days that are yet to come.
    let latest = closings.latest().map(|latest| latest.plus(MOST_DAYS_OFF));
    if latest < Some(last) {
        Err(MartError::refused(format!("nothing is closed through {last}"), hint))
    } else {
        Ok(())
    }
}

/// `head` is of a draft, which deletes nothing until it lands.
#[tracing::instrument(level = "debug", skip_all)]
pub fn purge(mart: &Mart, head: Snapshot, before: Date, note: &Note, effect: &mut Effect) -> Result<Purged> {
    let (earlier, models) = (head.purge()?, head.cells_written_since(CommitId::NONE)?);
    let tables = mart
        .project
        .tables
        .values()
        .filter(|table| table.kind != Kind::Reference)
        .map(|table| Kept::Batches(table.name.clone()));
    let all: Vec<Kept> = models.iter().map(|(name, _)| Kept::Cells(name.clone())).chain(tables).collect();
    refuse_open(&head, &all, before)?;
    let mut horizons = Horizons { head: &head, before, firsts: BTreeMap::new() };
    horizons.find(mart, |model| {
        mart.keeper_of(&model.stored_as).is_some()
            || models.iter().any(|(name, dates)| *name == model.stored_as && dates.last >= before)
    })?;
    let mut report = Purged { commit_id: None, before, cells: 0, batches: 0, bytes: 0, kept_from: BTreeMap::new() };
    let (mut purge, mut hides_any) = (Purge { before: earlier.before.max(Some(before)), ..earlier.clone() }, false);
    for kept in &all {
        let (firsts, count, name) = match kept {
            Kept::Cells(name) => (
                &mut purge.cells_from,
                &mut report.cells,
                mart.keeper_of(name).map_or(name, |model| &mart.models[model].name),
            ),
            Kept::Batches(name) => (&mut purge.batches_from, &mut report.batches, name),
        };
        let (was, dates) = (firsts.get(kept.name()).copied().unwrap_or(Date::ALWAYS), kept.dates(&head)?);
        let first = horizons.of(kept).max(was);
        for &date in dates.iter().filter(|&date| (was..first).contains(date)) {
            *count += kept.entities_on(&head, date)?.len();
            firsts.insert(kept.name().clone(), first);
        }
        hides_any |=
            matches!(kept, Kept::Cells(_)) && dates.iter().any(|&date| Some(date) >= earlier.before && date < before);
        report
            .kept_from
            .extend(dates.into_iter().find(|date| (first..before).contains(date)).map(|date| (name.clone(), date)));
    }
    let plan = head.purging(&purge, &mart.project)?;
    (report.bytes, effect.totals) =
        (plan.bytes, format!("{} and {}", counted(report.cells, "cell"), counted(report.batches, "batch")));
    if hides_any || !plan.is_empty() {
        let message = format!("Purged {} before {before}", effect.totals);
        report.commit_id = Some(head.commit_changes(
            Changes { purge: Some(purge), ..Changes::default() },
            &mart.project,
            note,
            message,
        )?);
    }
    Ok(report)
}
