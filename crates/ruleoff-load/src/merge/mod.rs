//! Sets a load's rows against the stored rows, key by key. Nothing here touches the store.
//!
//! ```text
//! stored   sent     fate
//! A 10     A 10     unchanged
//! B 20     B 25     updated
//! C 30              left by an upsert, removed by a batch
//!          D 40     inserted
//! ```
//!
//! [`collapse`] first makes the sent rows unique by key.

pub(crate) mod collapse;
pub(crate) mod lists;
pub(crate) mod periods;

use hashbrown::HashMap;
use ruleoff_column::{Column, Heading, NO_ROW, Rows};
use ruleoff_schema::{END_DATE, Kind, PROCEDURE_MODE, Table, Type};
use ruleoff_store::{FILE, STATED, Stated};

use crate::report::{Counts, Reject, at_row};
use crate::rows::{LINE, stored_headings};

/// What a load means by the rows that it does not have.
#[derive(Clone, Copy)]
pub enum Unmatched<'a> {
    /// They stay, and so do the values of columns that it does not state.
    Stay,
    /// Those of the stored rows for which this holds go, and a row that is sent replaces the stored one whole.
    Go(&'a dyn Fn(usize) -> bool),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Inserted,
    Updated,
    Unchanged,
    Removed,
    /// Stored, and not touched by the load.
    Left,
}

/// One key. Its rows among the old, the new and the merged ones may each be [`NO_ROW`].
#[derive(Clone, Copy, Debug)]
pub struct Outcome {
    pub fate: Fate,
    pub old: u32,
    pub new: u32,
    pub merged: u32,
}

impl Outcome {
    pub fn is_change(&self) -> bool {
        matches!(self.fate, Fate::Inserted | Fate::Updated | Fate::Removed)
    }

    pub fn count(&self, counts: &mut Counts) {
        match self.fate {
            Fate::Inserted => counts.inserted += 1,
            Fate::Updated => counts.updated += 1,
            Fate::Unchanged => counts.unchanged += 1,
            Fate::Removed => counts.removed += 1,
            Fate::Left => {}
        }
    }
}

pub struct Merged {
    /// All that there are afterwards, sorted by the table's identity.
    pub rows: Rows,
    pub outcomes: Vec<Outcome>,
    /// New rows whose procedure could not be carried out.
    pub rejects: Vec<Reject>,
}

impl Merged {
    /// Those of the new rows that were not rejected.
    pub fn accepted(&self, new: &Rows) -> Rows {
        new.take(&self.outcomes.iter().map(|outcome| outcome.new).filter(|&row| row != NO_ROW).collect::<Vec<_>>())
    }
}

/// Each key stands at most once in `old` and once in `new`.
pub fn merge(table: &Table, old: &Rows, new: &Rows, unmatched: Unmatched) -> Merged {
    let (both, first_new) = (Rows::concat(&[old.clone(), new.clone()]), old.len() as u32);
    let (keys, demands) =
        (both.sort_keys(table.identity()), new.column_or_nulls(&Heading::new(PROCEDURE_MODE, Type::Text)));
    let (mut outcomes, mut rejects, mut count) = (Vec::with_capacity(both.len()), Vec::new(), 0);
    for run in keys.runs(&keys.order()) {
        let stored = if run[0] < first_new { run[0] } else { NO_ROW };
        let mut sent = run[run.len() - 1].checked_sub(first_new).unwrap_or(NO_ROW);
        let mut demand = if sent == NO_ROW { None } else { demands.text(sent as usize) };
        if let Some(demanded) = demand.filter(|&demand| (demand == "INSERT") != (stored == NO_ROW)) {
            let problem = if stored == NO_ROW { "is not stored" } else { "is already stored" };
            let message = format!("cannot be done: {} {problem}", new.describe(sent as usize, table.identity()));
            let reject = Reject::new(message, "leave procedure_mode empty to insert or update as needed");
            rejects.push(at_row(reject.in_cell(PROCEDURE_MODE, Some(demanded)), new, sent as usize));
            (sent, demand) = (NO_ROW, None);
        }
        let fate = match (stored, sent, unmatched) {
            (NO_ROW, NO_ROW, _) => continue,
            (NO_ROW, ..) => Fate::Inserted,
            (_, NO_ROW, Unmatched::Go(goes)) if goes(stored as usize) => Fate::Removed,
            (_, NO_ROW, _) => Fate::Left,
            _ if demand == Some("DELETE") => Fate::Removed,
            _ => Fate::Unchanged,
        };
        outcomes.push(Outcome {
            fate,
            old: stored,
            new: sent,
            merged: if fate == Fate::Removed { NO_ROW } else { count },
        });
        count += u32::from(fate != Fate::Removed);
    }

    let keeps_unstated = matches!(unmatched, Unmatched::Stay);
    let mut rows = Rows::new(count as usize);
    let all_new: Option<Vec<u32>> = old.is_empty().then(|| outcomes.iter().map(|outcome| outcome.new).collect());
    for (heading, column) in stored_headings(table)
        .into_iter()
        .filter(|heading| heading.name != FILE)
        .filter_map(|heading| both.entry(&heading.name))
    {
        if let Some(picks) = &all_new {
            rows.set(heading.clone(), column.picked(picks));
            continue;
        }
        // Identifiers go with the column that they stand for.
        let name = heading.name.trim_start_matches('_');
        let stated = (keeps_unstated && (table.is_attribute(name) || name == END_DATE)).then(|| Stated::new(new, name));
        let pick = |outcome: &mut Outcome| {
            let is_sent = outcome.new != NO_ROW
                && (outcome.old == NO_ROW || stated.as_ref().is_none_or(|stated| stated.by(outcome.new as usize)));
            let pick = if is_sent { first_new + outcome.new } else { outcome.old };
            if outcome.fate == Fate::Unchanged && !column.same(outcome.old as usize, pick as usize) {
                outcome.fate = Fate::Updated;
            }
            pick
        };
        rows.set(
            heading.clone(),
            column
                .picked(&outcomes.iter_mut().filter(|outcome| outcome.merged != NO_ROW).map(pick).collect::<Vec<_>>()),
        );
    }
    if table.kind == Kind::Reference {
        rows.set(
            Heading::new(STATED, Type::Text),
            merge_stated(table, &both, first_new, &mut outcomes, keeps_unstated),
        );
    }
    // A row that stays as it is keeps the file that it first came in.
    let origin = |outcome: &Outcome| if outcome.is_change() { first_new + outcome.new } else { outcome.old };
    let origins: Vec<u32> = outcomes.iter().filter(|outcome| outcome.merged != NO_ROW).map(origin).collect();
    for (heading, column) in [FILE, LINE].into_iter().filter_map(|name| both.entry(name)) {
        rows.set(heading.clone(), column.picked(&origins));
    }
    Merged { rows, outcomes, rejects }
}

/// The columns that each merged reference row states. To state one more is a change, even with the value it inherited.
fn merge_stated(table: &Table, both: &Rows, first_new: u32, outcomes: &mut [Outcome], keeps_unstated: bool) -> Column {
    let lists = both.column_or_nulls(&Heading::new(STATED, Type::Text));
    let Some((codes, dictionary)) = lists.as_text() else { return lists };
    let (mut unions, mut known, mut last) = (Vec::new(), HashMap::new(), None);
    let mut union = |pair: [Option<u32>; 2]| match last {
        Some((same, number)) if same == pair => number,
        _ => {
            let is_stated = |name: &&str| {
                pair.iter().flatten().any(|&code| dictionary.get(code).split(',').any(|stated| stated == *name))
            };
            let number = *known.entry(pair).or_insert_with(|| {
                let list = table
                    .column_names()
                    .filter(|name| table.is_attribute(name))
                    .filter(is_stated)
                    .collect::<Vec<_>>()
                    .join(",");
                let number = unions.iter().position(|union| *union == list).unwrap_or(unions.len());
                unions.extend((number == unions.len()).then_some(list));
                number as u32
            });
            last.insert((pair, number)).1
        }
    };
    let pick = |outcome: &mut Outcome| {
        let (old, new) = (
            codes.get(outcome.old as usize).copied(),
            (outcome.new != NO_ROW).then(|| codes[(first_new + outcome.new) as usize]),
        );
        let merged = union([old.filter(|_| keeps_unstated || new.is_none()), new]);
        if outcome.fate == Fate::Unchanged && merged != union([old, None]) {
            outcome.fate = Fate::Updated;
        }
        merged
    };
    let picks: Vec<u32> = outcomes.iter_mut().filter(|outcome| outcome.merged != NO_ROW).map(pick).collect();
    Column::from_texts(unions.iter().map(Some)).take(&picks)
}
