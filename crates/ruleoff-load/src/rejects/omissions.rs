//! Works out which rows and batches an error kept out.

use std::collections::{BTreeMap, BTreeSet};

use ruleoff_column::{Heading, Rows};
use ruleoff_schema::{
    Date, DateRange, EFFECTIVE_DATE, END_DATE, ENTITY_ID, Kind, Mode, SECURITY_ID, SOURCE, Table, Type,
};
use ruleoff_store::{BatchKey, Extent, Omission, STATED, Snapshot, Stated, Store};

use crate::delivery::Delivery;
use crate::driver::Driver;
use crate::error::Result;
use crate::format::header::squashed;
use crate::map::Mapping;
use crate::report::Reject;
use crate::report::row_name::RowName;
use crate::rows::identifiers::identifier_column;
use crate::rows::{GROUP, batches_of};
use crate::staged::pending::PendingBatches;

/// Beyond this many, the reference rows of a refused file are not named one by one.
const MOST_KEYS: usize = 1000;

fn all_of(table: &Table) -> Omission {
    Omission { table: Some(table.name.clone()), ..Omission::default() }
}

/// Says what an error left out of `table`, unless that has been said.
pub(crate) fn in_table(mut reject: Reject, table: &Table) -> Reject {
    if reject.omissions.is_empty() {
        // A price whose end cannot be read may have been meant to hold against newer ones, for any length of time.
        let has_bad_end = reject.column.as_deref().is_some_and(|column| squashed(column) == squashed(END_DATE));
        reject.row.end = if has_bad_end { Some(Date::FOREVER) } else { reject.row.end };
        let is_of_key = reject.rejected.contains("batch") && reject.row.get(GROUP).is_none();
        reject.omissions.push(match table.kind {
            _ if reject.is_of_one_row() => reject.row.omission(table, Extent::Row),
            Kind::Reference if !is_of_key => all_of(table),
            _ => reject.row.omission(table, Extent::Batch),
        });
    }
    reject
}

/// The errors that refuse a file. The first answers for all that the file would have brought.
pub(crate) fn with_all_of(file: &mut [Delivery], mut errors: Vec<Reject>, store: &Store) -> Result<Vec<Reject>> {
    let mut all = BTreeSet::new();
    for delivery in file {
        all.append(&mut of_delivery(delivery, store)?);
    }
    if let Some(first) = errors.first_mut() {
        first.omissions = all.into_iter().collect();
    }
    Ok(errors)
}

fn of_delivery(delivery: &mut Delivery, store: &Store) -> Result<BTreeSet<Omission>> {
    let (table, mut omissions) = (delivery.table, BTreeSet::new());
    let extent = match (table.kind, delivery.terms.mode) {
        // A complete list also speaks of the keys that it lacks.
        (_, Mode::Full) => return Ok([all_of(table)].into()),
        (Kind::Reference, Mode::Upsert) => Extent::Row,
        _ => Extent::Batch,
    };
    let is_too_long = |omissions: &BTreeSet<Omission>| table.kind == Kind::Reference && omissions.len() > MOST_KEYS;
    delivery.rows.each_part(store, |rows| -> Result<()> {
        let by = if table.kind == Kind::Reference { table.identity() } else { vec![ENTITY_ID, EFFECTIVE_DATE, SOURCE] };
        let unresolved = (table.kind == Kind::Reference).then(|| identifier_column(SECURITY_ID));
        for &row in &rows.sort_keys(by.into_iter().chain(unresolved.as_deref())).groups().first_rows {
            if !is_too_long(&omissions) {
                omissions.insert(RowName::of(&rows, row as usize).omission(table, extent));
            }
        }
        Ok(())
    })?;
    let bad = delivery.bad.iter().flat_map(|bad| bad.rejects.first()).map(|error| error.row.clone());
    let empty = delivery.empty_batches.iter().map(|key| RowName::default().in_batch(key));
    omissions.extend(bad.chain(empty).map(|row| row.omission(table, extent)));
    Ok(if is_too_long(&omissions) { [all_of(table)].into() } else { omissions })
}

/// Adds what the errors could not know: where their files were to go, what `--set` says, and where events are stored.
#[tracing::instrument(level = "debug", skip_all, name = "complete_rejects", fields(rejects = rejects.len()))]
pub(crate) fn complete(driver: &Driver, snapshot: &Snapshot, rejects: &mut [Reject]) -> Result<()> {
    let tables = &driver.project.tables;
    for reject in rejects.iter_mut().filter(|reject| reject.omissions.is_empty()) {
        let file = driver.files.iter().find(|file| file.name() == reject.file);
        let published = file.iter().flat_map(|file| &file.feeds).flat_map(|feed| &feed.publish);
        let meant = published.map(|publish| &tables[&publish.table.value]).chain(file.and_then(|file| file.table));
        reject.omissions = meant.map(all_of).collect::<BTreeSet<_>>().into_iter().collect();
        reject.omissions.extend(reject.omissions.is_empty().then(Omission::default));
    }
    let (set, mut events) = (set_for_all(driver), BTreeMap::<&str, Vec<&mut Omission>>::new());
    for omission in rejects.iter_mut().flat_map(|reject| &mut reject.omissions) {
        let table = omission.table.as_ref().and_then(|name| tables.get(name));
        let has_entities = table.is_none_or(|table| table.column(ENTITY_ID).is_some());
        omission.entity = omission.entity.take().or(set.entity.clone().filter(|_| has_entities));
        omission.source = omission.source.take().or(set.source.clone());
        let is_whole_history = table.is_some_and(|table| table.kind == Kind::Reference) && !omission.key.is_empty();
        omission.date = omission.date.or(set.date.filter(|_| !is_whole_history));
        if let Some(table) = table.filter(|table| table.kind == Kind::Event && omission.extent == Extent::Row) {
            events.entry(&table.name).or_default().push(omission);
        }
    }
    events.into_iter().try_for_each(|(name, omissions)| find_stored(snapshot, &tables[name], omissions))
}

/// The entity, date and source that `--set` gives.
pub(super) fn set_for_all(driver: &Driver) -> Omission {
    let table = &driver.project.tables["nav"];
    let constants = Mapping::constants(table, driver.options, &driver.options.layout).unwrap_or_default();
    RowName::of(&constants, 0).omission(table, Extent::Batch)
}

/// A correction that would have moved an event bears on the date that it is still on.
fn find_stored(snapshot: &Snapshot, table: &Table, mut omissions: Vec<&mut Omission>) -> Result<()> {
    let mut places: BTreeMap<_, Vec<usize>> = BTreeMap::new();
    for (place, omission) in omissions.iter().enumerate() {
        if let Some(sender) = omission.entity.clone().zip(omission.source.clone()) {
            places.entry((sender, omission.key.clone())).or_default().push(place);
        }
    }
    let sender = |key: &BatchKey| (key.entity.to_string(), key.source.to_string());
    let senders: BTreeSet<_> = places.keys().map(|(sender, _)| sender.clone()).collect();
    let (mut stored, mut identity) = (PendingBatches::new(snapshot, table), Heading::of_table(table));
    identity.retain(|heading| !table.is_attribute(&heading.name));
    stored.look_at(DateRange::ALL)?;
    let rows = stored.read(stored.keys().filter(|key| senders.contains(&sender(key))), &identity)?;
    for (batch, range) in batches_of(&rows)? {
        for row in range {
            let key = table.key.iter().map(|name| rows.get(name)?.spelled(row, Type::DECIMAL)).collect();
            for &place in places.get(&(sender(&batch), key)).into_iter().flatten() {
                omissions[place].stored_on = Some(batch.date).filter(|&date| Some(date) != omissions[place].date);
            }
        }
    }
    Ok(())
}

/// Whether a row speaks of the column that was bad. An upsert of other columns leaves that one as it was.
pub(super) fn states(table: &Table, rows: &Rows, row: usize, column: Option<&str>) -> bool {
    let column = column.map(str::to_lowercase).filter(|name| table.column(name).is_some() && table.is_attribute(name));
    column.is_none_or(|name| rows.get(STATED).is_none() || Stated::new(rows, &name).by(row))
}
