//! Open rejects, and the closes that they hold up.
//!
//! ```text
//! left out                          holds up
//! F1's trade of 30 January          F1 on that date, its composites, and cells that read it from other dates or funds
//! a trade whose date is unreadable  every close of F1 and its composites
//! a file that cannot be read        every close
//! the price of S1 on 30 January     the cells that look S1 up until that price would have expired (`readers.rs`)
//! ```
//!
//! The first three need no cell: a fund whose only trade was rejected has none.

mod readers;

use std::collections::{BTreeMap, BTreeSet};

use ruleoff_schema::{Date, DateRange, ENTITY_ID, Kind, Table, counted, listed};
use ruleoff_store::{ACCOUNTS, AccountSpan};
use ruleoff_store::{Extent, Omission, OpenOmission, RejectId};

use crate::error::{MartError, Result};
use crate::model::{COMPOSITE_MEMBERS, ENTITIES};
use crate::selection::Selection;
use crate::stale::Survey;

/// A refusal's command names this many rejects one by one.
const MOST_NAMED: usize = 20;

/// The open rejects that bear on a close, each with its error.
#[derive(Default)]
pub(crate) struct InTheWay(BTreeMap<RejectId, String>);

impl InTheWay {
    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub fn ids(&self) -> impl Iterator<Item = &RejectId> {
        self.0.keys()
    }

    /// What they are, and what to do about them.
    fn told(&self) -> Option<(String, String)> {
        let (first, error) = self.0.first_key_value()?;
        let (whom, mut names): (_, Vec<String>) = match self.count() {
            ..=MOST_NAMED => ("them", self.0.keys().map(RejectId::to_string).collect()),
            _ => ("all open rejects of their loads", self.0.keys().map(|id| id.commit.to_string()).collect()),
        };
        names.dedup();
        let command = format!("`ruleoff waive --reject {} --reason TEXT`", names.join(","));
        let others = match self.count() {
            1 => "",
            _ => ". `ruleoff sql \"select * from system.rejects where state = 'open'\"` lists the open rejects",
        };
        Some((
            format!("{}. Reject {first} is {error}", counted(self.count(), "open reject")),
            format!("correct the rejected rows and load them again, or do without {whom} by {command}{others}"),
        ))
    }

    pub fn refusal(&self, through: Date) -> Option<MartError> {
        self.told()
            .map(|(rejects, hint)| MartError::refused(format!("cannot close through {through} over {rejects}"), hint))
    }

    /// A refusal over cells, that tells of the rejects too.
    pub fn added_to(&self, message: String, hint: String) -> MartError {
        let Some((rejects, remedy)) = self.told() else { return MartError::refused(message, hint) };
        MartError::refused(
            format!("{message}\nIt is also held up by {rejects}"),
            format!("{remedy}. For the cells, {hint}"),
        )
    }

    /// For the message of a close that went ahead as is.
    pub fn for_the_record(&self) -> String {
        self.told().map(|_| format!(", over {}", counted(self.count(), "open reject"))).unwrap_or_default()
    }
}

/// The days on which a row would have counted. A lookup may have an age limit of its own.
fn days_of(omission: &Omission, table: Option<&Table>, max_age_days: Option<u32>) -> Vec<DateRange> {
    let Some(first) = omission.date else { return vec![DateRange::ALL] };
    if table.is_none_or(|table| table.kind != Kind::Reference) {
        return [first].into_iter().chain(omission.stored_on).map(DateRange::day).collect();
    }
    let expiry = max_age_days.map(|days| first.plus(days.into()));
    // An end before the start may be the very fault.
    vec![DateRange { first, last: omission.end.filter(|&end| end >= first).or(expiry).unwrap_or(Date::FOREVER) }]
}

/// The open rejects, as they bear on the entities of one survey.
#[derive(Clone, Copy)]
pub(crate) struct OpenRejects<'a> {
    pub survey: &'a Survey<'a>,
}

impl<'a> OpenRejects<'a> {
    /// What an account lacks, its fund lacks.
    fn open(&self) -> Result<Vec<OpenOmission>> {
        let (head, mut of_funds) = (self.survey.head(), Vec::new());
        let mut open = head.open_omissions()?;
        let accounts =
            if open.is_empty() { Vec::new() } else { head.accounts(&self.survey.warehouse.mart.project, &[])? };
        for OpenOmission { id, error, omission } in &open {
            let is_its = |span: &&AccountSpan| {
                omission.entity.as_ref() == Some(&span.account)
                    && self.days_of(omission).iter().any(|days| days.overlaps(span.dates))
            };
            for span in accounts.iter().filter(is_its) {
                let omission = Omission { entity: Some(span.fund.clone()), ..omission.clone() };
                of_funds.push(OpenOmission { id: *id, error: error.clone(), omission });
            }
        }
        open.append(&mut of_funds);
        Ok(open)
    }

    fn table_of(&self, omission: &Omission) -> Option<&'a Table> {
        self.survey.warehouse.mart.project.tables.get(omission.table.as_ref()?)
    }

    /// `. It left out the row of prices on 2024-01-31, with security_id A`, as far as that is known.
    fn left_out(&self, omission: &Omission) -> String {
        let Some(table) = self.table_of(omission) else { return String::new() };
        let what = if omission.extent == Extent::Row { "the row" } else { "rows" };
        let mut words = format!(". It left out {what} of {}", table.name);
        words.extend(omission.entity.iter().map(|entity| format!(" for {entity}")));
        words.extend(omission.date.map(|date| format!(" on {date}")));
        let part = |(name, value): (&String, &Option<String>)| {
            let (column, value) = (table.column(name).filter(|_| name != ENTITY_ID)?, value.as_ref()?);
            (column.default.as_ref() != Some(value) && !value.is_empty()).then(|| format!("{name} {value}"))
        };
        let key = listed(table.key.iter().zip(&omission.key).filter_map(part));
        if key.is_empty() { words } else { format!("{words}, with {key}") }
    }

    fn days_of(&self, omission: &Omission) -> Vec<DateRange> {
        let table = self.table_of(omission);
        days_of(omission, table, table.and_then(|table| table.max_age_days))
    }

    /// Whether it bears on an entity as such, and not by way of a lookup.
    fn is_of_an_entity(&self, omission: &Omission) -> bool {
        self.table_of(omission).is_none_or(|table| {
            table.kind != Kind::Reference || [ENTITIES, COMPOSITE_MEMBERS, ACCOUNTS].contains(&&*table.name)
        })
    }

    /// Whether an entity's rows on some days would have had what was left out.
    fn would_have(&self, entity: &str, dates: DateRange, omission: &Omission) -> Result<bool> {
        let is_own = omission.entity.as_deref().is_none_or(|own| own == entity);
        for days in self.days_of(omission).into_iter().filter(|days| days.overlaps(dates)) {
            let days = DateRange { first: days.first.max(dates.first), last: days.last.min(dates.last) };
            if is_own || self.takes_from(entity, days, omission)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn takes_from(&self, composite: &str, days: DateRange, omission: &Omission) -> Result<bool> {
        if !self.survey.warehouse.has_member(composite, omission.entity.as_deref().unwrap_or_default(), days)? {
            return Ok(false);
        }
        let snapshots = self.table_of(omission).filter(|table| table.kind == Kind::Snapshot && days.first == days.last);
        let batches = snapshots.map(|table| self.survey.head().batches(&table.name, days)).transpose()?;
        Ok(!batches.is_some_and(|batches| batches.keys().any(|key| *key.entity == *composite)))
    }

    /// Whether `selection` has an entity and date that would have had what was left out. `from` gives the first date
    /// that counts for an entity.
    fn selects(&self, selection: &Selection, from: &dyn Fn(&str) -> Date, omission: &Omission) -> Result<bool> {
        let mut entities: Vec<String> = selection.entities.iter().cloned().collect();
        if entities.is_empty() {
            // Where the entity cannot be told, it may be one that no closing has named.
            entities.push(omission.entity.clone().unwrap_or_default());
            entities.extend(self.survey.closings.apart().map(|(entity, _)| entity.into()));
            entities.extend(self.survey.warehouse.composite_names()?.iter().map(|name| name.to_string()));
        }
        for entity in entities {
            let dates = DateRange { first: from(&entity).max(selection.dates.first), ..selection.dates };
            if dates.first <= dates.last && self.would_have(&entity, dates, omission)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Parts omissions into those that [`Survey::selects`] and the rest. A file's rows mostly share one answer.
    fn sorted_out(
        &self,
        open: Vec<OpenOmission>,
        selection: &Selection,
        from: &dyn Fn(&str) -> Date,
    ) -> Result<[Vec<OpenOmission>; 2]> {
        let (mut answers, mut parts) = (BTreeMap::new(), [Vec::new(), Vec::new()]);
        for open in open {
            let place = place_of(&open.omission);
            if !answers.contains_key(&place) {
                answers.insert(place.clone(), self.selects(selection, from, &place)?);
            }
            parts[usize::from(!answers[&place])].push(open);
        }
        Ok(parts)
    }

    /// How many open rejects may bear on the entities and dates of `selection`.
    pub fn count(&self, selection: &Selection) -> Result<usize> {
        let [selected, _] = self.sorted_out(self.open()?, selection, &|_| Date::ALWAYS)?;
        Ok(selected.iter().map(|open| open.id.0).collect::<BTreeSet<_>>().len())
    }

    /// The open rejects that bear on what closing `selection` would newly close.
    pub fn in_the_way(&self, selection: &Selection) -> Result<InTheWay> {
        let mut open = self.open()?;
        self.survey.head().name_securities(&self.survey.warehouse.mart.project, &mut open)?;
        let (of_entities, mut others): (Vec<_>, Vec<_>) =
            open.into_iter().partition(|open| self.is_of_an_entity(&open.omission));
        let first_open =
            |entity: &str| self.survey.closings.through(Some(entity)).map_or(Date::ALWAYS, |date| date.plus(1));
        let [direct, elsewhere] = self.sorted_out(of_entities, selection, &first_open)?;
        others.extend(elsewhere);
        let read = readers::read_by_cells(self.survey, selection, &others)?;
        let held = direct.iter().chain(read.into_iter().map(|place| &others[place]));
        Ok(InTheWay(held.map(|open| (open.id.0, format!("{}{}", open.error, self.left_out(&open.omission)))).collect()))
    }

    /// Those that are in the way, each with its error and with the entities whose open dates lack its rows.
    pub fn by_entity(&self, selection: &Selection) -> Result<BTreeMap<RejectId, (String, BTreeSet<String>)>> {
        let held = self.in_the_way(selection)?.0.into_iter();
        let mut held: BTreeMap<_, _> = held.map(|(id, error)| (id, (error, BTreeSet::new()))).collect();
        let (composites, mut answers) = (self.survey.warehouse.composite_names()?, BTreeMap::new());
        for open in self.open()?.iter().filter(|open| self.is_of_an_entity(&open.omission)) {
            let (Some((_, entities)), Some(own)) = (held.get_mut(&open.id.0), &open.omission.entity) else { continue };
            let place = place_of(&open.omission);
            if !answers.contains_key(&place) {
                let mut lacking = Vec::new();
                for entity in composites.iter().map(|name| &**name).chain([own.as_str()]) {
                    let first = self.survey.closings.through(Some(entity)).map_or(Date::ALWAYS, |date| date.plus(1));
                    let dates = DateRange { first, ..selection.dates };
                    if first <= dates.last && self.would_have(entity, dates, &place)? {
                        lacking.push(entity.to_string());
                    }
                }
                answers.insert(place.clone(), lacking);
            }
            entities.extend(answers[&place].iter().cloned());
        }
        Ok(held)
    }
}

/// An omission without its key.
fn place_of(omission: &Omission) -> Omission {
    let Omission { table, entity, date, end, stored_on, .. } = omission.clone();
    Omission { table, entity, date, end, stored_on, ..Omission::default() }
}
