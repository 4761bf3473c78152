//! `warehouse.<table>`: the current rows of all sources, and for a reference table every version.

use std::sync::Arc;

use datafusion::error::Result;
use ruleoff_column::Heading;

use ruleoff_schema::{DateRange, Edition, Kind, SourceRule};
use ruleoff_store::{Batch, BatchKey, Versions};

use super::listing::{Listing, Part};
use super::scan::Scanned;
use super::{Reader, external};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Sources {
    All,
    /// Of a snapshot table: for each entity and date, the one that a model would read.
    Best,
}

fn best_batches(
    table: &str,
    (rule, edition): (&SourceRule, Edition),
    batches: &[(BatchKey, Batch)],
) -> Result<Vec<(BatchKey, Batch)>> {
    let rank = |key: &BatchKey| rule.rank(&key.source, key.date, edition);
    let best = |rivals: &[(BatchKey, Batch)]| {
        let mut rivals: Vec<_> = rivals.iter().collect();
        rivals.sort_by_key(|(key, _)| rank(key));
        match rivals[..] {
            [(first, _), (second, _), ..] if rank(first) == rank(second) => {
                Err(external(std::io::Error::other(format!(
                    "{table} has batches of {first} and from {}, and no source rule ranks them under [sources] in ruleoff.toml",
                    second.source
                ))))
            }
            _ => Ok(rivals[0].clone()),
        }
    };
    batches.chunk_by(|(a, _), (b, _)| (a.date, &a.entity) == (b.date, &b.entity)).map(best).collect()
}

pub(super) fn table(reader: &Arc<Reader>, name: &str, sources: Sources) -> Scanned {
    let (snapshot, table) = (reader.snapshot.clone(), reader.mart.project.tables[name].clone());
    let rule = reader.mart.project.source_rule(name, None);
    let reader = reader.clone();
    if table.kind == Kind::Reference {
        return Scanned::new(Heading::of_table(&table), move |wanted, _| {
            let rows = Versions::read(&snapshot, &table, &reader.with_entity(&table, wanted))
                .map_err(external)?
                .into_rows(&table);
            let is_limited = reader.visibility.is_limited();
            Ok(vec![if is_limited { reader.visible(&table, &rows, 0..rows.len() as u32) } else { rows }])
        });
    }
    Scanned::by_entity(Heading::of_table(&table), move |filters| {
        let Some(dates) = filters.date_range(snapshot.batch_dates(&table.name, DateRange::ALL).map_err(external)?)?
        else {
            return Ok(Listing::ready(Vec::new()));
        };
        let mut batches: Vec<_> = snapshot.batches(&table.name, dates).map_err(external)?.into_iter().collect();
        batches.retain(|(key, _)| reader.visibility.shows_entity(&key.entity));
        filters.retain(&mut batches, |(key, _)| (&key.entity, key.date))?;
        if sources == Sources::Best {
            batches = best_batches(&table.name, (&rule, snapshot.edition()), &batches)?;
        }
        let parts = batches.into_iter().flat_map(|(BatchKey { date, entity, .. }, batch)| {
            batch
                .rows
                .into_iter()
                .map(move |rows| (Part { date, entity: entity.clone(), rows: rows.len as usize }, rows))
        });
        let (mart, store, table) = (reader.mart.clone(), snapshot.store().clone(), table.clone());
        Ok(Listing::new(parts.collect(), move |parts, wanted| {
            let ranges: Vec<_> = parts.iter().map(|&(_, rows)| rows).collect();
            mart.read_table(&table, wanted, &|stored| store.read(&ranges, stored)).map_err(external)
        }))
    })
}
