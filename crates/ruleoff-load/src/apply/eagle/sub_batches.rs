//! A batch replaces what is stored, so its sub-batches must all be in one file. Rows keep the name of their sub-batch, and
//! a later file that lacks one of those names is only a part of the batch.

use std::collections::{BTreeMap, BTreeSet};

use ruleoff_column::Heading;
use ruleoff_schema::{DateRange, Table, Type, listed};
use ruleoff_store::BatchKey;

use crate::delivery::Delivery;
use crate::error::Result;
use crate::report::Reject;
use crate::rows::{SUB_BATCH, text_at};
use crate::staged::Staged;
use crate::staged::pending::PendingBatches;

#[tracing::instrument(level = "debug", skip_all)]
pub(crate) fn refuse_split_batches<'a>(staged: &mut Staged<'a>, files: &mut [Vec<Delivery<'a>>]) -> Result<()> {
    let mut senders: BTreeMap<(&str, BatchKey), BTreeSet<String>> = BTreeMap::new();
    for delivery in files.iter().flatten() {
        let table = delivery.table;
        for key in delivery.sub_batches.keys() {
            senders.entry((&table.name, key.clone())).or_default().insert(delivery.file.clone());
        }
    }
    let sent: BTreeSet<&str> =
        files.iter().flatten().map(|delivery| delivery.table).map(|table| &*table.name).collect();
    let (project, mut stored) = (staged.project, BTreeMap::new());
    for delivery in files.iter_mut().flatten().filter(|delivery| !delivery.sub_batches.is_empty()) {
        let own = delivery.table;
        // A batch of positions clears the lots that are not sent with it.
        let is_cleared = |table: &&Table| {
            table.rolls_up_into.as_ref().is_some_and(|totals| totals.value == own.name) && !sent.contains(&*table.name)
        };
        let replaced: Vec<&Table> = project.tables.values().filter(is_cleared).chain([own]).collect();
        staged.changes.tables_read.extend(replaced.iter().map(|table| table.name.clone()));
        for (key, parts) in &delivery.sub_batches {
            let mut lacking = BTreeSet::new();
            for &table in &replaced {
                let pending = stored.entry(&table.name).or_insert_with(|| PendingBatches::new(staged.snapshot, table));
                lacking.extend(stored_parts(pending, key)?.into_iter().filter(|part| !parts.contains(part)));
            }
            let message = match senders.get(&(&*own.name, key.clone())).filter(|files| files.len() > 1) {
                Some(files) => format!("sub-batches of one batch stand in {}", listed(files)),
                None if lacking.is_empty() => continue,
                None => {
                    format!("it lacks the stored sub-batch {} of {key}, and would remove those rows", listed(lacking))
                }
            };
            let hint = "send all of its sub-batches in one file, or the whole batch under a key of three parts";
            let reject = Reject { file: delivery.file.clone(), ..Reject::new(message, hint) };
            delivery.refused_batches.insert(Delivery::name_of(key), reject);
        }
    }
    Ok(())
}

fn stored_parts(stored: &mut PendingBatches, key: &BatchKey) -> Result<Vec<String>> {
    stored.look_at(DateRange::day(key.date))?;
    let rows = stored.read([key], &[Heading::new(SUB_BATCH, Type::Text)])?;
    let firsts = rows.sort_keys([SUB_BATCH]).groups().first_rows;
    Ok(firsts.iter().filter_map(|&row| text_at(&rows, SUB_BATCH, row as usize).map(String::from)).collect())
}
