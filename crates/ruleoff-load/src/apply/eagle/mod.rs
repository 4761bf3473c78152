//! What an EagleML record means where that depends on stored rows, or on the other files of its load.

pub(crate) mod events;
pub(crate) mod exchanges;
pub(crate) mod multipliers;
pub(crate) mod sub_batches;

use ruleoff_column::Rows;
use ruleoff_schema::Table;
use ruleoff_store::Snapshot;

use super::bad_rows::collapsed;
use crate::delivery::Delivery;
use crate::error::Result;
use crate::staged::Staged;
use crate::staged::reference::ReferenceLoad;

/// A reference table as some deliveries would leave it.
pub(crate) fn previewed<'a>(snapshot: &'a Snapshot, table: &'a Table, deliveries: Vec<Delivery<'a>>) -> Result<Rows> {
    let mut load = ReferenceLoad::new(snapshot, table, true);
    for mut delivery in deliveries {
        let rows = collapsed(table, &delivery.terms, delivery.rows.whole(snapshot.store())?, &mut delivery.bad);
        load.begin(delivery.terms.mode, delivery.terms.duplicates, false);
        load.add(rows)?;
    }
    load.preview()
}

/// The deliveries for a table that are not whole yet.
fn incomplete<'f, 'a>(files: &'f mut [Vec<Delivery<'a>>], table: &str) -> Vec<&'f mut Delivery<'a>> {
    files.iter_mut().flatten().filter(|delivery| delivery.needs_completing && delivery.table.name == table).collect()
}

/// All rows that the files have for a table.
fn sent_rows(staged: &Staged, files: &mut [Vec<Delivery>], table: &str) -> Result<Rows> {
    let deliveries = files.iter_mut().flatten().filter(|delivery| delivery.table.name == table);
    let parts = deliveries.map(|delivery| Ok(delivery.rows.whole(staged.snapshot.store())?));
    Ok(Rows::joined(parts.collect::<Result<_>>()?))
}
