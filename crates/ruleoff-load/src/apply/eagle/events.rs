//! An update names its event by key, and need not say again when it happened. So an event without a date of its own gets
//! the first of these:
//!
//! 1. the date that another record of the load, or else the store, has for that event;
//! 2. the record's `effectiveDate`;
//! 3. the date of the event that it requires, as a broker's quote does its trade. That also gives a missing entity.

use std::collections::{BTreeMap, BTreeSet};

use ruleoff_column::{Column, Heading};
use ruleoff_schema::{Date, DateRange, EFFECTIVE_DATE, ENTITY_ID, Kind, Table, Type};

use super::{incomplete, sent_rows};
use crate::delivery::Delivery;
use crate::error::Result;
use crate::report::Reject;
use crate::rows::{KEEPS_DATE, KEEPS_ENTITY, among, text_at};
use crate::staged::Staged;

/// By the description of some columns: the entities that have such an event, and its date.
type Known = BTreeMap<String, (BTreeSet<String>, Date)>;

/// Comes before identifiers are resolved, since those are read as of a row's date.
#[tracing::instrument(level = "debug", skip_all)]
pub(crate) fn complete_events<'a>(staged: &mut Staged<'a>, files: &mut [Vec<Delivery<'a>>]) -> Result<()> {
    let (project, mut waiting) = (staged.project, BTreeSet::new());
    for delivery in files.iter().flatten().filter(|delivery| delivery.needs_completing) {
        let table = delivery.table;
        waiting.extend((table.kind == Kind::Event).then(|| (delivery.terms.requires.clone(), &table.name)));
    }
    // Those that require no other come first.
    for (required, name) in waiting {
        let (table, required) = (&project.tables[name], required.and_then(|name| project.tables.get(&name)));
        let (mut of_required, mut by_entity) = (Known::new(), Vec::new());
        if let Some(required) = required {
            fill_entities(staged, files, table, required)?;
            by_entity = [ENTITY_ID].into_iter().chain(required.key.iter().map(String::as_str)).collect();
            of_required = known_events(staged, files, table, required, &by_entity)?;
        }
        let identity = table.identity();
        let own = known_events(staged, files, table, table, &identity)?;
        for delivery in incomplete(files, name) {
            delivery.revise(staged.snapshot.store(), |rows| {
                let sent = rows.column_or_nulls(&Heading::new(EFFECTIVE_DATE, Type::Date));
                let find = |known: &Known, by: &[&str], row| Some(known.get(&rows.describe(row, by))?.1);
                let date = |row| match text_at(rows, KEEPS_DATE, row) {
                    None => sent.date(row),
                    Some(_) => {
                        find(&own, &identity, row).or(sent.date(row)).or_else(|| find(&of_required, &by_entity, row))
                    }
                };
                let dates = Column::from_wholes((0..rows.len()).map(|row| date(row).map(Date::days)));
                let undated = |row| {
                    let message =
                        format!("it has no date, and {name} has no row for {}", rows.describe(row, &identity));
                    (row, Reject::new(message, "a new record needs its effectiveDate"))
                };
                let faults = dates.null_rows().map(undated).collect();
                rows.set(Heading::new(EFFECTIVE_DATE, Type::Date), dates);
                rows.retain(|heading| ![KEEPS_DATE, KEEPS_ENTITY].contains(&heading.name.as_str()));
                Ok(faults)
            })?;
        }
    }
    Ok(())
}

fn fill_entities<'a>(
    staged: &mut Staged<'a>,
    files: &mut [Vec<Delivery<'a>>],
    table: &Table,
    required: &'a Table,
) -> Result<()> {
    let key: Vec<&str> = required.key.iter().map(String::as_str).collect();
    let known = known_events(staged, files, table, required, &key)?;
    incomplete(files, &table.name).into_iter().try_for_each(|delivery| {
        delivery.revise(staged.snapshot.store(), |rows| {
            let having = |row| known.get(&rows.describe(row, &key)).map(|(entities, _)| entities);
            let only = |row| having(row).filter(|entities| entities.len() == 1)?.first().map(String::as_str);
            let entities =
                Column::from_texts((0..rows.len()).map(|row| text_at(rows, ENTITY_ID, row).or_else(|| only(row))));
            let unknown = |row| {
                let how_many = if having(row).is_some() { "several entities have" } else { "no entity has" };
                let message =
                    format!("it has no entityId, and {how_many} {} in {}", rows.describe(row, &key), required.name);
                (row, Reject::new(message, "send its entityId, and load that row first or with this file"))
            };
            let faults = entities.null_rows().map(unknown).collect();
            rows.set(Heading::new(ENTITY_ID, Type::Text), entities);
            Ok(faults)
        })
    })
}

/// The rows of `events` that the load's rows for `table` name in the columns `by`.
fn known_events<'a>(
    staged: &mut Staged<'a>,
    files: &mut [Vec<Delivery<'a>>],
    table: &Table,
    events: &'a Table,
    by: &[&str],
) -> Result<Known> {
    let mut headings = Heading::of_table(events);
    headings.retain(|heading| !events.is_attribute(&heading.name));
    staged.rely_on(&events.name);
    let pending = staged.batches(events);
    pending.look_at(DateRange::ALL)?;
    let stored = pending.read(pending.keys(), &headings)?;
    let (sought, mut known) = (sent_rows(staged, files, &table.name)?, Known::new());
    for rows in [stored, sent_rows(staged, files, &events.name)?] {
        let (is_sought, dates) =
            (among(&rows, &sought, by), rows.column_or_nulls(&Heading::new(EFFECTIVE_DATE, Type::Date)));
        for row in (0..rows.len()).filter(|&row| is_sought[row] && text_at(&rows, KEEPS_DATE, row).is_none()) {
            let Some(date) = dates.date(row) else { continue };
            let (entities, latest) = known.entry(rows.describe(row, by)).or_insert((BTreeSet::new(), date));
            entities.insert(rows.shown(row, ENTITY_ID));
            *latest = date;
        }
    }
    Ok(known)
}
