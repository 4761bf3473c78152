//! Events without an id are known only by their content, so a corrected line looks like a new one beside the old.

use ruleoff_schema::{DateRange, EFFECTIVE_DATE, ENTITY_ID, SOURCE};

use crate::delivery::Delivery;
use crate::error::Result;
use crate::report::Reject;
use crate::rows::{among, batches_in, stored_headings};
use crate::staged::Staged;

/// Why a file may be a correction: it lacks a stored line of an entity and date that it has lines for.
pub(super) fn lacking_line<'a>(staged: &mut Staged<'a>, delivery: &mut Delivery<'a>) -> Result<Option<Reject>> {
    if !delivery.terms.is_unkeyed || delivery.terms.mode_was_asked {
        return Ok(None);
    }
    let (table, store, mut found) = (delivery.table, staged.snapshot.store(), None);
    staged.apply_upserts()?;
    // A batch with a bad row is rejected anyway, and that row may be the one that seems to be lacking.
    let (pending, faulty) =
        (staged.batches(table), std::collections::BTreeSet::from_iter(delivery.bad.iter().map(|bad| &bad.batch)));
    delivery.rows.each_part(store, |sent| -> Result<()> {
        let mut batches = batches_in(&sent)?;
        batches.retain(|key| found.is_none() && !faulty.contains(&Delivery::name_of(key)));
        DateRange::spanning(batches.iter().map(|key| key.date)).map_or(Ok(()), |dates| pending.look_at(dates))?;
        let stored = pending.read(&batches, &stored_headings(table))?;
        if let Some(row) = among(&stored, &sent, &table.identity()).iter().position(|is_sent| !is_sent) {
            let values = table
                .column_names()
                .filter(|name| table.is_attribute(name) && stored.get(name).is_some_and(|values| !values.is_null(row)));
            let [entity, date, source] = [ENTITY_ID, EFFECTIVE_DATE, SOURCE].map(|name| stored.shown(row, name));
            let message = format!(
                "it has {} of {entity} on {date} from {source}, but not the stored one with {}",
                table.name,
                stored.describe(row, values)
            );
            found = Some(Reject::new(
                message,
                "if it corrects that day, load it with --mode batch; if it has more lines of that day, with --mode add",
            ));
        }
        Ok(())
    })?;
    Ok(found)
}
