//! Lots that roll up into positions, within the commit that changes either.
//!
//! ```text
//! lots        F1 A lot 1  100     positions   F1 A  130     unless any source sent F1's positions for that date
//!             F1 A lot 2   30
//! ```

use std::collections::{BTreeMap, BTreeSet};

use ruleoff_column::Rows;
use ruleoff_schema::{DateRange, EFFECTIVE_DATE, ENTITY_ID, SOURCE, Table};
use ruleoff_store::{Arrival, BatchKey, Changes, Effect, Gap, Marks};

use crate::delivery::Delivery;
use crate::error::Result;
use crate::merge::{Unmatched, collapse, merge};
use crate::report::{Reject, Tally};
use crate::rows::{batches_of, stored_headings};
use crate::staged::Staged;
use crate::staged::dated::DatedLoad;
use crate::staged::pending::PendingBatches;

/// What a load's files say of tables that roll up, beside their rows.
#[derive(Default)]
pub(crate) struct RollUps<'a> {
    /// By table: batches that clear those of the table which rolls up into it, and all batches that were named at all.
    clearing: BTreeMap<&'a str, BTreeSet<BatchKey>>,
    mentioned: BTreeMap<&'a str, BTreeSet<String>>,
}

impl<'a> RollUps<'a> {
    /// Details that the load names must not be cleared by its totals, even if they are rejected.
    pub fn note_mentioned(&mut self, details: &'a Table, batches: impl IntoIterator<Item = String>) {
        self.mentioned.entry(&details.name).or_default().extend(batches);
    }

    pub fn note_clearing(&mut self, totals: &'a Table, batches: impl IntoIterator<Item = BatchKey>) {
        self.clearing.entry(&totals.name).or_default().extend(batches);
    }

    /// Comes after all other changes to batches. An edit of the project may bear on `all_dates`.
    #[tracing::instrument(name = "roll_up", level = "debug", skip_all)]
    pub fn run(&mut self, staged: &mut Staged<'a>, all_dates: bool) -> Result<()> {
        let tables = &staged.project.tables;
        let pair = |details: &'a Table| Some([details, &tables[&details.rolls_up_into.as_ref()?.value]]);
        tables.values().filter_map(pair).try_for_each(|pair| self.roll_up(staged, pair, all_dates))
    }

    fn roll_up(&mut self, staged: &mut Staged<'a>, [details, totals]: [&'a Table; 2], all_dates: bool) -> Result<()> {
        if !all_dates && [details, totals].iter().all(|table| !staged.dated.contains_key(table.name.as_str())) {
            return Ok(());
        }
        let mut take = |table: &'a Table| {
            staged.dated.remove(table.name.as_str()).unwrap_or_else(|| DatedLoad::new(staged.snapshot, table))
        };
        let (mut of_details, mut of_totals) = (take(details), take(totals));
        let mut cleared = Vec::new();
        // New totals outdate the stored details, unless the load has spoken of those too.
        for key in self.clearing.remove(totals.name.as_str()).into_iter().flatten() {
            if !self.mentioned.get(details.name.as_str()).is_some_and(|names| names.contains(&Delivery::name_of(&key)))
            {
                of_details.pending.look_at(DateRange::day(key.date))?;
                staged.tallies.entry(&details.name).or_default().report.rows.removed +=
                    of_details.pending.read([&key], &[])?.len();
                cleared.extend(of_details.pending.marks(&key).map(|_| key.clone()));
                of_details.pending.set(key, None);
            }
        }
        of_details.journal.add(Effect::Clear, cleared, Rows::default());
        let mut changed: BTreeSet<BatchKey> =
            of_details.pending.drafted().chain(of_totals.pending.drafted()).cloned().collect();
        for pending in [&mut of_details.pending, &mut of_totals.pending].into_iter().filter(|_| all_dates) {
            pending.look_at(DateRange::ALL)?;
            changed.extend(pending.keys().cloned());
        }
        let faults = remake_totals(
            &mut of_details.pending,
            &mut of_totals.pending,
            changed,
            staged.tallies.entry(&totals.name).or_default(),
            &mut staged.changes,
        )?;
        staged.tally(details).reject(faults);
        staged.changes.tables_read.extend([details.name.clone(), totals.name.clone()]);
        staged.dated.extend([(details.name.as_str(), of_details), (totals.name.as_str(), of_totals)]);
        Ok(())
    }
}

/// At the entities and dates of `changed`: each source's `details` become its `totals`, unless any source sent those.
/// Gives the details that cannot be added up. Each leaves a gap, which fails the cells of its batch.
fn remake_totals(
    details: &mut PendingBatches,
    totals: &mut PendingBatches,
    changed: BTreeSet<BatchKey>,
    tally: &mut Tally,
    changes: &mut Changes,
) -> Result<Vec<Reject>> {
    let (mut rejects, Some(dates)) = (Vec::new(), DateRange::spanning(changed.iter().map(|key| key.date))) else {
        return Ok(Vec::new());
    };
    details.look_at(dates)?;
    totals.look_at(dates)?;
    if details.keys().next().is_none() && !totals.has_rolled_up() {
        return Ok(rejects);
    }
    // The sums of accounts are made afterwards, of what has rolled up in each.
    let own = |batches: &PendingBatches, key: &BatchKey| -> BTreeSet<BatchKey> {
        batches.beside(key).into_iter().filter(|key| !batches.is_of_accounts(key)).collect()
    };
    let mut wanted = BTreeSet::new();
    for changed in changed {
        let (rolled_up, sent): (BTreeSet<_>, BTreeSet<_>) =
            own(totals, &changed).into_iter().partition(|key| totals.is_rolled_up(key));
        let sources = if sent.is_empty() { own(details, &changed) } else { BTreeSet::new() };
        rolled_up.difference(&sources).for_each(|key| totals.set(key.clone(), None));
        wanted.extend(sources);
    }
    for day in Vec::from_iter(wanted).chunk_by(|a, b| a.date == b.date) {
        let lots = details.read(day, &stored_headings(details.table))?;
        let (rows, faults) = collapse::roll_up([details.table, totals.table], &lots);
        let mut gaps: BTreeMap<BatchKey, Vec<Gap>> = BTreeMap::new();
        for (row, fault) in faults {
            for (key, _) in batches_of(&lots.slice(row..row + 1))? {
                gaps.entry(key).or_default().push(Gap { names: Vec::new(), error: fault.message.clone() });
            }
            rejects.push(fault);
        }
        let old = totals.read(day, &stored_headings(totals.table))?;
        let differing = differing_batches(totals, &old, &rows)?;
        let ranges: BTreeMap<_, _> = batches_of(&rows)?.into_iter().collect();
        let marks = |key: &BatchKey| {
            let lacking = details.marks(key).map(|marks| &marks.gaps).into_iter().chain(gaps.get(key));
            let accounts = totals
                .marks(key)
                .filter(|marks| marks.arrival == Arrival::RolledUp)
                .map(|marks| marks.accounts.clone());
            Marks {
                arrival: Arrival::RolledUp,
                by_identifier: false,
                gaps: lacking.flatten().cloned().collect(),
                accounts: accounts.unwrap_or_default(),
            }
        };
        let changed = day.iter().filter(|key| differing.contains(key) || totals.marks(key) != Some(&marks(key)));
        let changed: Vec<_> =
            changed.map(|key| (key.clone(), ranges.get(key).cloned().unwrap_or_default(), marks(key))).collect();
        tally.report.rolled_up += changed.len();
        totals.put(rows, changed);
        totals.flush(changes, false)?;
    }
    Ok(rejects)
}

pub(super) fn differing_batches(totals: &PendingBatches, old: &Rows, new: &Rows) -> Result<BTreeSet<BatchKey>> {
    let outcomes = merge(totals.table, old, new, Unmatched::Go(&|_| true)).outcomes;
    let changes = || outcomes.iter().filter(|outcome| outcome.is_change());
    let batches = |rows: &Rows, mut picks: Vec<u32>| {
        picks.retain(|&row| row != ruleoff_column::NO_ROW);
        let mut rows = rows.clone();
        rows.retain(|heading| [ENTITY_ID, EFFECTIVE_DATE, SOURCE].contains(&heading.name.as_str()));
        batches_of(&rows.take(&picks))
    };
    let of_old = batches(old, changes().map(|outcome| outcome.old).collect())?;
    let of_new = batches(new, changes().map(|outcome| outcome.new).collect())?;
    Ok(of_old.into_iter().chain(of_new).map(|(key, _)| key).collect())
}
