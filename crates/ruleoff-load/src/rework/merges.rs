//! Two ids that were one security. A merge is a step of its own among a table's lines: the rows that those before it make are
//! re-pointed and added up, and later lines apply to the result. So it can be undone, and holds when rows are made again.
//!
//! ```text
//! step 1  batch   OLD 50, NEW 100
//! step 2  merge                         NEW 150
//! step 3  upsert  NEW 160               NEW 160
//! ```

use ruleoff_column::{Column, Heading, Rows};
use ruleoff_schema::{CommitId, Date, Duplicates, EFFECTIVE_DATE, END_DATE, Kind, Table, Type};
use ruleoff_store::{Effect, STATED};

use super::history::Step;
use super::replay::{Fault, Replay, Replayed};
use crate::merge::collapse::collapse;
use crate::rows::{all_stated, among, where_true};
use crate::staged::merges::{SecurityMerge, names_security, repointed, unbound};

/// Where both have reference rows, the new security's count. The old one's fill the time before, or the days between quotes.
fn joined_histories(table: &Table, rows: Rows, was_old: &[bool]) -> Rows {
    if table.max_age_days.is_some() {
        let (old, new) =
            (where_true(&rows, was_old.iter().copied()), where_true(&rows, was_old.iter().map(|was| !was)));
        let is_free = among(&old, &new, &table.identity()).into_iter().map(|is_taken| !is_taken);
        return Rows::concat(&[new, where_true(&old, is_free)]);
    }
    let (keys, end) = (rows.sort_keys(&table.key).groups(), Heading::new(END_DATE, Type::Date));
    let (starts, ends) = (rows.column_or_nulls(&Heading::new(EFFECTIVE_DATE, Type::Date)), rows.column_or_nulls(&end));
    let mut firsts: Vec<Option<Date>> = vec![None; keys.count()];
    for row in (0..rows.len()).filter(|&row| !was_old[row]) {
        let first = &mut firsts[keys.ids[row] as usize];
        *first = first.iter().copied().chain(starts.date(row)).min();
    }
    let gives_way = |row: usize| firsts[keys.ids[row] as usize].filter(|_| was_old[row]);
    let last_day =
        |row: usize| ends.date(row).into_iter().chain(gives_way(row).map(|first| first.plus(-1))).min().map(Date::days);
    let is_kept: Vec<bool> =
        (0..rows.len()).map(|row| gives_way(row).is_none_or(|first| starts.date(row) < Some(first))).collect();
    where_true(&rows.clone().with(end, Column::from_wholes((0..rows.len()).map(last_day))), is_kept)
}

fn merged(table: &Table, rows: Rows, merge: &SecurityMerge) -> Result<Rows, Fault> {
    let was_old = names_security(table, &rows, &merge.old);
    let mut rows = unbound(table, rows, merge);
    if table.kind != Kind::Reference {
        rows.set(Heading::new(STATED, Type::Text), all_stated(table, rows.len()));
    }
    let rows = repointed(table, rows, std::slice::from_ref(merge));
    match table.kind {
        // Lots that meet stay apart, and are numbered anew.
        _ if !table.sequence.is_empty() || table.security_columns().iter().all(|(name, _)| !table.is_key(name)) => {
            Ok(rows)
        }
        Kind::Reference => Ok(joined_histories(table, rows, &was_old)),
        Kind::Snapshot | Kind::Event => {
            let summed = collapse(table, &rows, Duplicates::Sum);
            summed.clashes.into_iter().next().map_or(Ok(summed.rows), |(_, clash)| Err(Fault::Clash(clash.into())))
        }
    }
}

impl Replay<'_> {
    /// As [`Replay::run`], with each merge in its place among the steps.
    pub fn run_with(&self, merges: &[SecurityMerge], steps: &[Step]) -> Result<Replayed, Fault> {
        let mut steps = std::borrow::Cow::from(steps);
        for merge in merges {
            let before = steps.partition_point(|step| step.effect == Effect::Restore || step.commit < merge.commit);
            if steps[..before].iter().any(|step| names_security(self.table, &step.lines, &merge.old).contains(&true)) {
                let lines = merged(self.table, self.run(&steps[..before])?.rows, merge)?;
                steps.to_mut().splice(
                    ..before,
                    [Step { commit: CommitId::NONE, number: 0, effect: Effect::Restore, batches: Vec::new(), lines }],
                );
            }
        }
        self.run(&steps)
    }
}
