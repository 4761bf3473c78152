//! Makes rows again of their lines, as loads would if they were all run today.
//!
//! The lines of each step are signed, numbered and added up as their load did. Then each key's lines are gone through in
//! order. A line that replaces or removes the row makes those before it idle, and each column has the last word on it:
//!
//! ```text
//! step 1  upsert  B1  name Acme, rating A        idle
//! step 2  batch   B1  name Acme, rating BB
//! step 3  upsert  B1  rating B                   B1  name Acme, rating B
//! ```
//!
//! Where a load would now reject a line that it then accepted, there are no such rows, and the change is refused.

use std::collections::BTreeSet;

use ruleoff_column::{Column, Heading, Rows};
use ruleoff_schema::{
    Duplicates, EFFECTIVE_DATE, END_DATE, ENTITY_ID, Kind, Mode, PROCEDURE_MODE, SOURCE, Table, Type,
};
use ruleoff_store::{Effect, FILE, STATED, Stated};

use super::history::{Step, rows_of_batches};
use crate::error::LoadError;
use crate::merge::collapse::{collapse, guesses, number};
use crate::merge::periods;
use crate::merge::periods::history_columns;
use crate::report::{Reject, Tally, at_row};
use crate::rows::{CLEAR, GROUP, among, batches_of, stored_headings, where_true};
use crate::staged::additions;
use crate::staged::journal::duplicates_of;
use crate::staged::rules::Rules;

/// A line's place among the steps, and that of the next one to clear its batch.
const STEP: &str = "_step";
const CLEARED: &str = "_cleared";

/// Why lines make no rows.
pub(crate) enum Fault {
    Clash(Box<Reject>),
    Rejected(Box<Reject>),
    Failed(LoadError),
}

impl From<LoadError> for Fault {
    fn from(error: LoadError) -> Fault {
        Fault::Failed(error)
    }
}

type Result<T> = std::result::Result<T, Fault>;

fn without(rejects: impl IntoIterator<Item = Reject>) -> Result<()> {
    rejects.into_iter().next().map_or(Ok(()), |reject| Err(Fault::Rejected(reject.into())))
}

pub(crate) struct Replay<'r> {
    pub table: &'r Table,
    pub rules: &'r Rules<'r>,
    /// Whether lines may have come to another key. If not, one that demanded an update may stand alone after an undo.
    pub checks_demands: bool,
}

pub(crate) struct Replayed {
    /// Sorted by the table's identity.
    pub rows: Rows,
    /// Those that no later batch has cleared.
    pub lines: Rows,
}

fn at_step(rows: Rows, step: usize) -> Rows {
    let steps = Column::whole(vec![step as i64; rows.len()]);
    rows.with(Heading::new(STEP, Type::Integer), steps)
}

fn step_of(rows: &Rows, row: usize) -> i64 {
    rows.get(STEP).and_then(|steps| steps.integer(row)).unwrap_or_default()
}

/// For each line, the first later step that has one of `clears` with its values in the named columns.
fn next_clears(lines: &Rows, clears: Vec<Rows>, names: &[&str]) -> Vec<Option<i64>> {
    let mut parts = [lines.clone(), Rows::joined(clears)];
    if parts[1].is_empty() {
        return vec![None; lines.len()];
    }
    parts
        .iter_mut()
        .for_each(|part| part.retain(|heading| heading.name == STEP || names.contains(&heading.name.as_str())));
    let both = Rows::concat(&parts);
    let groups = both.sort_keys(names).groups();
    let mut steps = vec![Vec::new(); groups.count()];
    (lines.len()..both.len()).for_each(|row| steps[groups.ids[row] as usize].push(step_of(&both, row)));
    let next = |row: usize| {
        let steps = &steps[groups.ids[row] as usize];
        steps.get(steps.partition_point(|&step| step <= step_of(&both, row))).copied()
    };
    (0..lines.len()).map(next).collect()
}

impl Replay<'_> {
    #[tracing::instrument(level = "debug", skip_all, name = "replay", fields(steps = steps.len()))]
    pub fn run(&self, steps: &[Step]) -> Result<Replayed> {
        let (table, lines) = (self.table, self.standing_lines(steps));
        let places = lines.sort_keys([STEP]);
        let (mut made, mut rows) = (Vec::<Rows>::new(), Rows::empty(&stored_headings(table)));
        for run in places.runs(&places.order()) {
            let step = step_of(&lines, run[0] as usize) as usize;
            let effect = steps[step].effect;
            let mut sent = lines.take(run);
            sent.drop_empty_columns();
            let sent = self.collapsed(sent, effect)?;
            if table.exclusive {
                rows = self.with_periods(&rows, &sent, effect)?;
                continue;
            }
            let rows_before = || {
                let batches = BTreeSet::from_iter(&steps[step].batches);
                let is_near =
                    |part: &&Rows| steps[step_of(part, 0) as usize].batches.iter().any(|key| batches.contains(key));
                self.folded(&Rows::joined(made.iter().filter(is_near).cloned().collect()), steps)
            };
            if self.checks_demands && effect == Effect::Upsert && !table.sequence.is_empty() {
                without(guesses(table, &rows_before()?, &sent).into_iter().map(|(_, guess)| guess))?;
            }
            if effect == Effect::Add {
                let before = rows_before()?;
                for (_, range) in batches_of(&sent)? {
                    let new = sent.slice(range);
                    let old = where_true(&before, among(&before, &new, &[EFFECTIVE_DATE, ENTITY_ID, SOURCE]));
                    made.push(at_step(additions::sum(table, old, &new).map_err(Fault::Rejected)?, step));
                }
                continue;
            }
            made.push(sent);
        }
        if !table.exclusive {
            rows = self.folded(&Rows::joined(made), steps)?;
        }
        match table.kind {
            Kind::Reference => without(periods::overlap(table, &rows, |_| true))?,
            // An event's identifiers are read on the date that it has in the end.
            Kind::Event => rows = self.rules.resolved(table, rows)?,
            Kind::Snapshot => {}
        }
        Ok(Replayed { rows, lines })
    }

    /// All lines with their [`STEP`] and [`CLEARED`]. An event may have left its batch before that was cleared, and the
    /// other lines that were cleared are left out.
    fn standing_lines(&self, steps: &[Step]) -> Rows {
        let table = self.table;
        let (mut all, mut batches, mut lists, mut listed) = (Vec::new(), Vec::new(), Vec::new(), BTreeSet::new());
        for (place, step) in steps.iter().enumerate() {
            let lines = at_step(step.lines.clone(), place);
            let demands = lines.column_or_nulls(&Heading::new(PROCEDURE_MODE, Type::Text));
            batches.push(match (step.effect, table.kind) {
                (Effect::Batch, Kind::Reference) => lines.clone(),
                (Effect::Batch | Effect::Clear, _) => at_step(rows_of_batches(&step.batches), place),
                _ => where_true(&lines, (0..lines.len()).map(|row| demands.text(row) == Some(CLEAR))),
            });
            // A complete list that is sent again replaces the first one of its date.
            if table.kind == Kind::Reference {
                for mark in lines.column_or_nulls(&Heading::new(&table.key[0], Type::Text)).null_rows() {
                    if !listed.insert(lines.describe(mark, [SOURCE, EFFECTIVE_DATE])) {
                        lists.push(lines.slice(mark..mark + 1));
                    }
                }
            }
            all.push(lines);
        }
        let lines = Rows::joined(all);
        let batch = if table.kind == Kind::Reference {
            history_columns(table)
        } else {
            vec![EFFECTIVE_DATE, ENTITY_ID, SOURCE]
        };
        let (by_batch, by_list) =
            (next_clears(&lines, batches, &batch), next_clears(&lines, lists, &[SOURCE, EFFECTIVE_DATE]));
        match table.kind {
            Kind::Event => lines.with(Heading::new(CLEARED, Type::Integer), Column::from_wholes(by_batch)),
            _ => where_true(&lines, by_batch.iter().zip(by_list).map(|(batch, list)| batch.or(list).is_none())),
        }
    }

    /// One step's lines, unique by key.
    fn collapsed(&self, lines: Rows, effect: Effect) -> Result<Rows> {
        let table = self.table;
        if lines.get(GROUP).is_some() {
            return Ok(lines);
        }
        let unique = |rows: &Rows, duplicates| {
            let collapsed = collapse(table, rows, duplicates);
            collapsed
                .clashes
                .into_iter()
                .next()
                .map_or(Ok(collapsed.rows), |(_, clash)| Err(Fault::Clash(clash.into())))
        };
        let lines = self.rules.signed(table, lines)?;
        if effect == Effect::Restore {
            return unique(&renumbered(table, lines), Duplicates::Error);
        }
        let (files, mut parts, mut ways) = (lines.sort_keys([FILE]), Vec::new(), Vec::new());
        for run in files.runs(&files.order()) {
            let way =
                run.iter().map(|&line| duplicates_of(&lines, line as usize)).find(|&way| way != Duplicates::Error);
            parts.push(unique(&number(table, lines.take(run)), way.unwrap_or_default())?);
            ways.push(way.unwrap_or_default());
        }
        ways.dedup();
        // Only in a reference table do the lines of several files add up.
        let way = if let ([way], Kind::Reference) = (&ways[..], table.kind) { *way } else { Duplicates::Error };
        if parts.len() > 1 { unique(&Rows::joined(parts), way) } else { Ok(Rows::joined(parts)) }
    }

    fn with_periods(&self, rows: &Rows, sent: &Rows, effect: Effect) -> Result<Rows> {
        if effect == Effect::Restore {
            return Ok(sent.clone());
        }
        let (mut tally, mut sent) = (Tally::default(), sent.clone());
        if let Some(demands) = sent.get(PROCEDURE_MODE).filter(|_| !self.checks_demands) {
            let kept =
                (0..sent.len()).map(|row| demands.text(row).filter(|demand| !["INSERT", "UPDATE"].contains(demand)));
            sent.set(Heading::new(PROCEDURE_MODE, Type::Text), Column::from_texts(kept));
        }
        let mode = if effect == Effect::Batch { Mode::Batch } else { Mode::Upsert };
        let (merged, _) = periods::apply(self.table, rows, &sent, mode, &mut tally);
        without(tally.rejects).map(|()| merged.rows)
    }

    /// Of one key's lines in order, those that are not idle.
    fn in_force<'l>(&self, lines: &Rows, run: &'l [u32], steps: &[Step]) -> Result<&'l [u32]> {
        let (demands, cleared) = (lines.get(PROCEDURE_MODE), lines.get(CLEARED));
        let (mut first, mut unmet) = (0, None);
        for (place, line) in run.iter().map(|&line| line as usize).enumerate() {
            match (demands.and_then(|demands| demands.text(line)), first < place) {
                (Some("DELETE"), _) => (first, unmet) = (place + 1, None),
                (Some(demand @ "INSERT"), true) | (Some(demand @ "UPDATE"), false) => unmet = Some((line, demand)),
                _ if steps[step_of(lines, line) as usize].effect != Effect::Upsert => (first, unmet) = (place, None),
                _ => {}
            }
            let next = run.get(place + 1).map_or(i64::MAX, |&next| step_of(lines, next as usize));
            if cleared.and_then(|cleared| cleared.integer(line)).is_some_and(|step| step <= next) {
                (first, unmet) = (place + 1, None);
            }
        }
        let reject = |(line, demand): (usize, &str)| {
            let message = format!("{demand} cannot be done for {}", lines.describe(line, self.table.identity()));
            at_row(Reject::new(message, ""), lines, line)
        };
        without(unmet.filter(|_| self.checks_demands).map(reject)).map(|()| &run[first..])
    }

    fn folded(&self, lines: &Rows, steps: &[Step]) -> Result<Rows> {
        let (table, keys) = (self.table, lines.sort_keys(self.table.identity()));
        let order = keys.order();
        let mut runs = keys.runs(&order).map(|run| self.in_force(lines, run, steps)).collect::<Result<Vec<_>>>()?;
        runs.retain(|run| !run.is_empty());
        let mut rows = Rows::new(runs.len());
        for heading in stored_headings(table) {
            // Identifiers go with the column that they stand for.
            let name = heading.name.trim_start_matches('_');
            let is_kept = heading.name != FILE && (table.is_attribute(name) || name == END_DATE);
            let stated = Stated::new(lines, name);
            let pick =
                |run: &&[u32]| *run.iter().rfind(|&&line| !is_kept || stated.by(line as usize)).unwrap_or(&run[0]);
            let values = lines.column_or_nulls(&heading).take(&runs.iter().map(pick).collect::<Vec<_>>());
            rows.set(heading, values);
        }
        if table.kind == Kind::Reference {
            let lists = lines.column_or_nulls(&Heading::new(STATED, Type::Text));
            // `merge` brings each list to its one form.
            let all_stated = |run: &&[u32]| {
                Some(
                    BTreeSet::from_iter(run.iter().filter_map(|&line| lists.text(line as usize)))
                        .into_iter()
                        .collect::<Vec<_>>()
                        .join(","),
                )
            };
            rows.set(Heading::new(STATED, Type::Text), Column::from_texts(runs.iter().map(all_stated)));
        }
        Ok(rows)
    }
}

/// Rows from before the journal began do not say whether a load numbered them. Those that now share a number get new ones.
fn renumbered(table: &Table, mut rows: Rows) -> Rows {
    let Some(counter) = table.sequence.first() else { return rows };
    let keys = rows.sort_keys(table.identity());
    let twice: Vec<u32> = keys.runs(&keys.order()).filter_map(|run| run.get(1).copied()).collect();
    let shared: Vec<&str> = table.identity().into_iter().filter(|name| name != counter).collect();
    let stays: Vec<bool> = among(&rows, &rows.take(&twice), &shared).into_iter().map(|is_among| !is_among).collect();
    let heading = Heading::new(counter, Type::Integer);
    rows.set(heading.clone(), rows.column_or_nulls(&heading).with_nulls(Some(&stays.into())));
    number(table, rows)
}
