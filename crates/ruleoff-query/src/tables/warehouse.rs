//! `warehouse.<table>`: the current rows of all sources, and for a reference table every version.

use std::sync::Arc;

use ruleoff_column::Heading;
use ruleoff_frtb::with_derived;
use ruleoff_schema::{DateRange, Kind};
use ruleoff_store::Versions;

use super::scan::{Piece, Scanned};
use super::{Reader, external};

pub(super) fn table(reader: &Arc<Reader>, name: &str) -> Scanned {
    let (snapshot, table) = (reader.snapshot.clone(), reader.mart.project.tables[name].clone());
    let settings = reader.mart.project.frtb;
    Scanned::new(Heading::of_table(&table), move |wanted, filters| {
        if table.kind == Kind::Reference {
            return Ok(vec![Piece::ready(
                Versions::read(&snapshot, &table, wanted).map_err(external)?.into_rows(&table),
            )]);
        }
        let Some(dates) = filters.date_range(snapshot.batch_dates(&table.name, DateRange::ALL).map_err(external)?)?
        else {
            return Ok(Vec::new());
        };
        let mut batches: Vec<_> = snapshot.batches(&table.name, dates).map_err(external)?.into_iter().collect();
        filters.retain(&mut batches, |(key, _)| (&key.entity, key.date))?;
        let ranges = batches
            .into_iter()
            .flat_map(|(key, batch)| batch.rows.into_iter().map(move |rows| (key.date, rows.len as usize, rows)));
        let (store, wanted, table) = (snapshot.store().clone(), wanted.to_vec(), table.clone());
        Ok(Piece::of(ranges.collect(), move |ranges| {
            let ranges: Vec<_> = ranges.iter().map(|(_, _, rows)| rows).collect();
            with_derived(&table, settings, &wanted, |stored| store.read(&ranges, stored)).map_err(external)
        }))
    })
}
