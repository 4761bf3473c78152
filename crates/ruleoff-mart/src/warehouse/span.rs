//! An entity's rows over several days.
//!
//! The cells of a period all start on one day, so each has the first so many pieces of one list. That list is made once:
//!
//! ```text
//! pieces        2 Jan   3 Jan   4 Jan
//! the 3rd's     x       x
//! the 4th's     x       x       x
//! ```

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use ruleoff_schema::{CommitId, Date, DateRange, Period};
use ruleoff_store::{all_cores, in_order};

use super::{BaseRows, CellInput, Piece, Pieces, Reach, RelationDay, Warehouse};
use crate::error::Result;
use crate::frame::Entity;
use crate::model::{COMPOSITE_MEMBERS, Relation};

/// One entity's days of a relation.
#[derive(Default)]
pub(crate) struct History {
    pieces: Arc<[Piece]>,
    /// How things stand after each day that bears on the entity, up to the first that cannot be used.
    days: Vec<SoFar>,
    fault: Option<(Date, Arc<str>)>,
    /// The first business day for which no batch has come.
    gap: OnceLock<Option<Date>>,
}

#[derive(Clone, Copy, Default)]
struct SoFar {
    date: Option<Date>,
    is_sent: bool,
    has_rows: bool,
    pieces: usize,
    rows: usize,
    changed: CommitId,
}

pub(crate) type Histories = hashbrown::HashMap<Entity, History>;

/// A history in the making.
#[derive(Default)]
struct Draft(History, Vec<Piece>);

impl Draft {
    fn add(&mut self, date: Date, changed: Option<CommitId>, input: Option<&CellInput>) {
        let Draft(history, pieces) = self;
        if history.fault.is_some() {
            return;
        }
        let mut so_far = SoFar { date: Some(date), is_sent: false, ..history.days.last().copied().unwrap_or_default() };
        so_far.changed = so_far.changed.max(changed.unwrap_or_default());
        match input {
            Some(CellInput::Rows(own)) => {
                pieces.extend_from_slice(&own.pieces);
                let (rows, changed) = (so_far.rows + own.row_count(), so_far.changed.max(own.changed));
                so_far = SoFar { is_sent: true, has_rows: true, pieces: pieces.len(), rows, changed, ..so_far };
            }
            Some(CellInput::Unusable(fault)) => history.fault = Some((date, format!("on {date}, {fault}").into())),
            Some(CellInput::Awaited(_)) | None => {}
        }
        history.days.push(so_far);
    }

    fn finish(self) -> History {
        History { pieces: self.1.into(), ..self.0 }
    }
}

impl History {
    fn through(&self, last: Date) -> SoFar {
        self.days[..self.days.partition_point(|day| day.date <= Some(last))].last().copied().unwrap_or_default()
    }

    fn fault_by(&self, last: Date) -> Option<&Arc<str>> {
        self.fault.as_ref().filter(|(date, _)| *date <= last).map(|(_, fault)| fault)
    }
}

/// An entity's pieces, or why they cannot be used.
type Gathered = std::result::Result<Pieces, Arc<str>>;

/// Some days of a relation, as the cells of one date read them.
pub(crate) struct Span<'w> {
    warehouse: &'w Warehouse<'w>,
    relation: &'w Relation,
    dates: DateRange,
    on: Date,
    /// Where the days are a period's, the histories through its end. Otherwise just the days.
    histories: Option<(Arc<Histories>, Date)>,
    days: super::days::Days,
    /// The last commit that may have changed who is a member.
    changed: CommitId,
    may_rebase: bool,
    kept_from: Option<Date>,
    /// Where calendars expect batches.
    firsts: Option<Arc<BTreeMap<Entity, Date>>>,
}

impl<'w> Warehouse<'w> {
    /// With `period`, `dates` start when that does.
    pub fn span(
        &'w self,
        relation: &'w Relation,
        dates: DateRange,
        period: Option<Period>,
        on: Date,
    ) -> Result<Span<'w>> {
        let (mut changed, mut firsts) = (CommitId::NONE, None);
        if let Relation::Table { name, .. } = relation {
            changed = self.references.last_change_by(COMPOSITE_MEMBERS, dates.last)?;
            let has_calendars = self.is_snapshot(relation) && self.entity_facts()?.has_calendars;
            firsts = has_calendars.then(|| self.first_batches(name)).transpose()?;
        }
        let end = |period: Period| period.end_of(dates.first);
        let histories = |last| self.histories(relation, DateRange { last, ..dates }).map(|histories| (histories, last));
        let histories = period.map(end).map(histories).transpose()?;
        let days = if histories.is_some() { Vec::new() } else { self.days(relation, dates)? };
        let may_rebase = dates.first < on && self.may_rebase(relation)?;
        Ok(Span {
            warehouse: self,
            relation,
            dates,
            on,
            histories,
            days,
            changed,
            may_rebase,
            kept_from: self.kept_from(relation)?,
            firsts,
        })
    }

    #[tracing::instrument(level = "trace", skip_all)]
    fn histories(&self, relation: &Relation, dates: DateRange) -> Result<Arc<Histories>> {
        let make = || {
            let (all, mut drafts) = (self.relation_dates(relation)?, hashbrown::HashMap::<Entity, Draft>::new());
            let (within, jobs) = (all.iter().copied().filter(|&date| dates.contains(date)), all_cores());
            in_order(
                within,
                jobs,
                8 * jobs,
                |date| (date, self.day(relation, date)),
                |(date, day)| -> Result<()> {
                    let RelationDay { inputs, changed, .. } = &*day?;
                    let bereft =
                        changed.keys().filter(|entity| !inputs.contains_key(*entity)).map(|entity| (entity, None));
                    for (entity, input) in inputs.iter().map(|(entity, input)| (entity, Some(input))).chain(bereft) {
                        drafts.entry(entity.clone()).or_default().add(date, changed.get(entity).copied(), input);
                    }
                    Ok(())
                },
            )?;
            Ok(drafts.into_iter().map(|(entity, draft)| (entity, draft.finish())).collect())
        };
        // A month, a quarter and a year may start on one day.
        let key = (relation.clone(), dates);
        self.memos.periods.get(key, 6, |(other, _)| other == relation, make)
    }
}

impl Span<'_> {
    /// Those that have anything in a period, in no order.
    pub fn entities(&self) -> impl Iterator<Item = &Entity> {
        let has_any = |history: &History| {
            history.through(self.dates.last).has_rows || history.fault_by(self.dates.last).is_some()
        };
        self.histories
            .iter()
            .flat_map(|(all, _)| all.iter())
            .filter(move |(_, history)| has_any(history))
            .map(|(entity, _)| entity)
    }

    /// An entity's rows, if it has any.
    pub fn gather(&self, entity: &Entity) -> Result<Option<CellInput>> {
        let (gathered, changed) = self.pieces(entity)?;
        let reaches = match self.relation {
            &Relation::Cells(model) => vec![Reach { model, entity: entity.clone(), dates: self.dates }],
            Relation::Table { .. } => Vec::new(),
        };
        let rows = |pieces| CellInput::Rows(BaseRows { changed, pieces, reaches, ..BaseRows::default() }.into());
        Ok(gathered.map(|gathered| gathered.map_or_else(CellInput::Unusable, rows)))
    }

    /// With the last commit that bore on them, or on there being none.
    pub fn pieces(&self, entity: &Entity) -> Result<(Option<Gathered>, CommitId)> {
        if let Some(fault) = self.purged(entity)? {
            return Ok((Some(Err(fault.into())), CommitId::NONE));
        }
        // One day's rows need no list of their own.
        if let ([(_, day)], None) = (&self.days[..], &self.firsts)
            && let (changed, Some(CellInput::Rows(own))) = day.of(entity)
        {
            return self.finish(entity, Some(own.pieces.clone()), own.changed.max(changed.unwrap_or_default()), None);
        }
        let own;
        let history = match self.histories.as_ref().and_then(|(all, _)| all.get(entity)) {
            Some(history) => history,
            None => {
                let mut draft = Draft::default();
                self.days.iter().for_each(|(date, day)| {
                    let (changed, input) = day.of(entity);
                    draft.add(*date, changed, input)
                });
                own = draft.finish();
                &own
            }
        };
        let SoFar { has_rows, pieces: len, rows, changed, .. } = history.through(self.dates.last);
        if let Some(fault) = history.fault_by(self.dates.last) {
            return Ok((Some(Err(fault.clone())), changed));
        }
        let pieces = has_rows.then(|| Pieces::start_of(history.pieces.clone(), len, rows));
        let gap = if has_rows { self.gap(entity, history)?.filter(|&date| date <= self.dates.last) } else { None };
        self.finish(entity, pieces, changed, gap)
    }

    fn finish(
        &self,
        entity: &Entity,
        mut pieces: Option<Pieces>,
        mut changed: CommitId,
        gap: Option<Date>,
    ) -> Result<(Option<Gathered>, CommitId)> {
        if self.may_rebase
            && let Some(fault) = self.warehouse.rebase(
                self.relation,
                entity,
                self.on,
                pieces.as_mut().unwrap_or(&mut Pieces::default()),
                &mut changed,
            )?
        {
            return Ok((Some(Err(fault.into())), changed));
        }
        let rows = |pieces| match (self.relation, gap) {
            (Relation::Table { name, .. }, Some(date)) => {
                Err(format!("no batch of {name} has come for {date}, which is a business day").into())
            }
            _ => Ok(pieces),
        };
        Ok((pieces.map(rows), changed.max(self.changed)))
    }

    /// A model that came after a purge may reach back further than what that kept.
    fn purged(&self, entity: &Entity) -> Result<Option<String>> {
        let (warehouse, is_a_search) = (self.warehouse, self.histories.is_none() && self.dates.first == Date::ALWAYS);
        let Some(first) = self.kept_from.filter(|&first| self.dates.first < first && !is_a_search) else {
            return Ok(None);
        };
        let table = match self.relation {
            Relation::Table { name, .. } => name,
            &Relation::Cells(model) => &warehouse.mart.models[model].base,
        };
        let is_as_old = warehouse
            .first_batches(table)?
            .get(entity)
            .map_or(warehouse.composite_names()?.contains(entity), |&sent| sent < first);
        Ok(is_as_old.then(|| format!("it reads dates before {first}, which have been purged")))
    }

    fn gap(&self, entity: &Entity, history: &History) -> Result<Option<Date>> {
        let Some(firsts) = &self.firsts else { return Ok(None) };
        if let Some(&known) = history.gap.get() {
            return Ok(known);
        }
        let Some(&first) = firsts.get(entity).or_else(|| firsts.values().min()) else { return Ok(None) };
        let last = match self.histories {
            // Nothing is expected later than this.
            Some((_, end)) => end.min(self.warehouse.latest_batch()?.max(self.warehouse.expects_through)),
            None => self.dates.last,
        };
        let mut sent = history.days.iter().filter(|day| day.is_sent).filter_map(|day| day.date).peekable();
        for date in (DateRange { first: first.max(self.dates.first), last }).each_day() {
            while sent.next_if(|&day| day < date).is_some() {}
            if sent.peek() != Some(&date) && self.warehouse.is_expected(self.relation, entity, date)? {
                return Ok(*history.gap.get_or_init(|| Some(date)));
            }
        }
        Ok(*history.gap.get_or_init(|| None))
    }
}
