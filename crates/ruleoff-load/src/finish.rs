//! The steps that end every load, undo and rework. Each rests on those before it:
//!
//! ```text
//! waiting files ─► calculated tables ─► reference tables ─► upserts ─► signs ─► roll-ups ─► accounts ─► batches ─► guards
//! ```

use std::collections::BTreeMap;
use std::collections::BTreeSet;

use ruleoff_schema::{DateRange, Fingerprint, Kind};
use ruleoff_store::{Action, Cause, Changes};
use ruleoff_store::{BatchKey, Snapshot};

use crate::apply::Applier;
use crate::apply::accounts;
use crate::error::LoadError;
use crate::error::Result;
use crate::extension::Extension;
use crate::rejects::omissions::in_table;
use crate::report::{LoadReport, TableReport, Tally};
use crate::rework::Rework;
use crate::staged::premises;
use crate::staged::premises::Edits;

/// Gives what is to be committed, and fills in the tables and errors of `report`. `rules` are those that all stored rows
/// will follow.
#[tracing::instrument(level = "debug", skip_all)]
pub(crate) fn finish<'a>(
    applier: &mut Applier<'a>,
    rework: &Rework<'a>,
    extensions: &[Extension],
    action: Action,
    rules: Option<Fingerprint>,
    report: &mut LoadReport,
) -> Result<Changes> {
    // A table that was sent rows is reported even if they change nothing. A rework looks at all, and sends none.
    let is_rework = matches!(action, Action::Rework);
    let sent = if is_rework { BTreeSet::new() } else { applier.tables_sent() };
    applier.apply_waiting(rework)?;
    let (project, staged) = (applier.staged.project, &mut applier.staged);
    extensions.iter().try_for_each(|extension| (extension.calculate)(staged, report))?;
    // A new master is taken before it is written, since it cannot be read back until the commit.
    let masters = rework.new_masters(staged)?;
    for table in project.tables.values().filter(|table| table.kind == Kind::Reference) {
        staged.write_reference(table)?;
    }
    staged.apply_upserts()?;
    staged.changes.tables_read.extend(staged.rules.tables_read());
    masters.iter().try_for_each(|(table, master)| rework.follow_master(staged, table, master))?;
    applier.roll_ups.run(staged, is_rework)?;
    accounts::add_up(staged, &action)?;
    report.unknown_securities = applier.securities.unknown(&staged.rules)?;

    // The cause names the tables and dates that the commit itself spoke of. Those are what its undo takes back.
    let mut tables = rework.undone_tables.clone();
    tables.extend(staged.write_batches()?);
    let mut changes = std::mem::take(&mut staged.changes);
    for (name, sendings) in changes.sendings.iter().filter(|_| matches!(action, Action::Load(_))) {
        let dates = sendings.iter().map(|sending| sending.dates).chain(tables.get(name).copied());
        tables.extend(dates.reduce(DateRange::hull).map(|dates| (name.clone(), dates)));
    }
    for (name, batches) in changes.batches.iter().filter(|_| matches!(action, Action::Load(_))) {
        // A delivery of no events has no lines in the journal.
        let is_of_events = project.tables.get(name).is_some_and(|table| table.kind == Kind::Event);
        let empty = batches
            .iter()
            .filter(|(_, batch)| is_of_events && batch.as_ref().is_some_and(|batch| batch.rows.is_empty()));
        let dates = empty.map(|(key, _)| DateRange::day(key.date)).chain(tables.get(name).copied());
        tables.extend(dates.reduce(DateRange::hull).map(|dates| (name.clone(), dates)));
    }
    if let Action::Merge(_) = action {
        let batches = changes
            .batches
            .iter()
            .map(|(name, batches)| (name, DateRange::spanning(batches.keys().map(|key| key.date))));
        let segments = changes.segments.iter().map(|(name, segments)| (name, segments.first().map(|_| DateRange::ALL)));
        tables.extend(batches.chain(segments).filter_map(|(name, dates)| Some((name.clone(), dates?))));
    }
    spare_purged(staged.snapshot, &action, &tables, &mut changes)?;
    changes.tables_read.extend(tables.keys().cloned());
    changes.cause = Some(Cause { action, tables, rules });

    report.rejects.append(&mut staged.rejects);
    for (name, Tally { report: table, rejects }) in std::mem::take(&mut staged.tallies) {
        if sent.contains(name) || table.rows.changed() + table.repointed + table.signed + table.rolled_up > 0 {
            let entities: BTreeSet<&str> = changes.changed_batches(name).map(|key| &*key.entity).collect();
            let changed_entities = entities.into_iter().map(String::from).collect();
            let changed_dates = changes.changed_batches(name).map(|key| key.date).collect();
            report.tables.push(TableReport { table: name.into(), changed_entities, changed_dates, ..table });
        }
        report.rejects.extend(rejects.into_iter().map(|reject| in_table(reject, &project.tables[name])));
    }
    let edits = match rules {
        _ if is_rework => Edits::Following,
        Some(_) => Edits::Followed,
        None => Edits::Waiting,
    };
    if !staged.force {
        premises::guard(project, staged.snapshot, &mut changes, edits)?;
    }
    changes.names = std::mem::take(&mut applier.names.new);
    report.changed = !changes.is_empty();
    Ok(changes)
}

/// No rows can be sent for a date that was purged, or put back there. Any that would only follow from others are left out.
fn spare_purged(
    snapshot: &Snapshot,
    action: &Action,
    spoken_of: &BTreeMap<String, DateRange>,
    changes: &mut Changes,
) -> Result<()> {
    if changes.batches.is_empty() {
        return Ok(());
    }
    let purge = snapshot.purge()?;
    let Some(before) = purge.before else { return Ok(()) };
    for (table, batches) in &mut changes.batches {
        let is_own_word = |key: &&BatchKey| {
            matches!(action, Action::Load(_) | Action::Undo(_))
                && spoken_of.get(table).is_some_and(|dates| dates.contains(key.date))
        };
        if let Some(key) = batches.keys().take_while(|key| key.date < before).find(is_own_word) {
            let message =
                format!("this would change the {table} of {key}, and the dates before {before} have been purged");
            return Err(LoadError::Refused { message, hint: "check the dates; nothing was changed".into() });
        }
        batches.retain(|key, _| Some(&key.date) >= purge.batches_from.get(table));
    }
    Ok(())
}
