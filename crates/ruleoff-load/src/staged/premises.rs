//! Guards two facts that stored rows rest on, and that the rows do not carry themselves.
//!
//! A money column has no currency of its own: it is in the one that its entity has on the row's date. So a new
//! `base_currency` without a date would call yesterday's dollars euros. And a record that named an account is stored
//! under that account's entity, so a corrected account would leave it with the wrong fund.

use std::collections::BTreeMap;

use ruleoff_column::{Heading, NO_ROW};
use ruleoff_schema::{Case, Date, DateRange, ENTITY_ID, Kind, Project, Table};
use ruleoff_store::{BatchKey, Changes, Snapshot, Timeline, TimelineSpec};

use crate::eagle::accounts::ACCOUNTS;
use crate::error::{LoadError, Result};

#[derive(Clone, Copy, PartialEq)]
enum Premise {
    Currency,
    Account,
}

/// The column of a reference table that stored rows rest on.
fn premise_of<'t>(project: &Project, table: &'t Table) -> Option<(Premise, &'t str)> {
    let is_accounts = table.name == ACCOUNTS && project.built_in_table(ACCOUNTS).is_some();
    let currency = table.money_in.as_deref().map(|column| (Premise::Currency, column));
    currency.or(is_accounts.then_some((Premise::Account, ENTITY_ID)))
}

/// Each table that stored rows rest on, with its column.
pub(crate) fn columns(project: &Project) -> impl Iterator<Item = (&Table, &str)> {
    project.tables.values().filter_map(|table| Some((table, premise_of(project, table)?.1)))
}

/// How a commit stands to the project's rules.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Edits {
    Followed,
    /// An edit waits to be followed, so the stored rows still mean what they did under the former rules.
    Waiting,
    Following,
}

/// Refuses changes that would give another value, or none, to dates that have rows which rest on it.
#[tracing::instrument(level = "debug", skip_all)]
pub(crate) fn guard(project: &Project, snapshot: &Snapshot, changes: &mut Changes, edits: Edits) -> Result<()> {
    for table in project.tables.values() {
        let Some((premise, column)) = premise_of(project, table) else { continue };
        let pending = changes.segments.get(&table.name).map_or(&[][..], Vec::as_slice);
        if pending.is_empty() && edits != Edits::Following {
            continue;
        }
        // Stored rows mean what they did under the rules that they last followed, which may not be today's.
        let former = if edits == Edits::Followed { None } else { former_project(snapshot)? };
        let before = former.as_ref().filter(|former| former.tables.contains_key(&table.name)).unwrap_or(project);
        let after = if edits == Edits::Waiting { before } else { project };
        let timeline = |project: &Project, pending| -> Result<Timeline> {
            let (table, rule) = (&project.tables[&table.name], project.source_rule(&table.name, None));
            let spec = TimelineSpec::new(table, rule, table.column_names().map(String::from).collect(), DateRange::ALL);
            Ok(Timeline::of_rows(
                table,
                &spec,
                snapshot.reference_rows_after(table, &Heading::of_table(table), pending)?,
            )?)
        };
        let moves = moves(&[timeline(before, &[])?, timeline(after, pending)?], table, column, premise);
        if let Some(found) = latest_resting(project, snapshot, changes, &moves, premise)? {
            return Err(refusal(premise, (&table.name, column), found, edits));
        }
    }
    Ok(())
}

/// Days on which a key had one value, and is to have another or none.
struct Move {
    key: String,
    dates: DateRange,
    from: String,
    to: Option<String>,
}

/// By the entity whose rows rest on them.
type Moves = BTreeMap<String, Vec<Move>>;

fn moves([before, after]: &[Timeline; 2], table: &Table, column: &str, premise: Premise) -> Moves {
    let value = |timeline: &Timeline, span: u32| {
        let is_settled = span != NO_ROW && timeline.dispute(column, span).is_none();
        let text = timeline.rows().get(column).filter(|_| is_settled)?.text(span as usize)?;
        Some(if premise == Premise::Currency { Case::Currency.apply(text) } else { text.into() })
    };
    let mut moves = Moves::new();
    for span in 0..before.rows().len() as u32 {
        let Some(from) = value(before, span) else { continue };
        let parts: Vec<String> = table.key.iter().map(|name| before.rows().shown(span as usize, name)).collect();
        let (key, dates) = (after.key_of_parts(parts.iter().map(Some)), before.span(span));
        let spans = key.into_iter().flat_map(|key| after.spans_of(key)).map(|span| after.span(span));
        let mut cuts: Vec<Date> = spans.flat_map(|span| [span.first, Date(span.last.0 + 1)]).collect();
        cuts.retain(|&cut| dates.contains(cut));
        cuts.extend([dates.first, Date(dates.last.0 + 1)]);
        cuts.sort();
        cuts.dedup();
        for cut in cuts.windows(2) {
            let to = key.and_then(|key| value(after, after.find(key, cut[0])));
            if to.as_ref() != Some(&from) {
                let dates = DateRange { first: cut[0], last: Date(cut[1].0 - 1) };
                let entity = if premise == Premise::Currency { &parts[0] } else { &from };
                let moved = Move { key: parts.join(" "), dates, from: from.clone(), to };
                moves.entry(entity.clone()).or_default().push(moved);
            }
        }
    }
    moves
}

type Resting<'a> = (BatchKey, &'a str, &'a Move);

/// The latest batch that rests on what moves, with its table.
fn latest_resting<'a>(
    project: &'a Project,
    snapshot: &Snapshot,
    changes: &mut Changes,
    moves: &'a Moves,
    premise: Premise,
) -> Result<Option<Resting<'a>>> {
    let Some(dates) = moves.values().flatten().map(|moved| moved.dates).reduce(DateRange::hull) else {
        return Ok(None);
    };
    let mut latest = None;
    for table in project.tables.values().filter(|table| table.kind != Kind::Reference) {
        let mut money = Heading::of_table(table);
        money.retain(|heading| table.column(&heading.name).is_some_and(|column| column.money));
        if money.is_empty() && premise == Premise::Currency {
            continue;
        }
        changes.tables_read.push(table.name.clone());
        for (key, batch) in snapshot.batches(&table.name, dates)?.into_iter().rev() {
            let moved = moves.get(&*key.entity).into_iter().flatten().find(|moved| moved.dates.contains(key.date));
            let goes = changes.batches.get(&table.name).is_some_and(|batches| batches.get(&key) == Some(&None));
            let Some(moved) = moved.filter(|_| !goes) else { continue };
            let has_amounts = || -> Result<bool> {
                let amounts = snapshot.store().read(&Vec::from_iter(&batch.rows), &money)?;
                Ok(amounts.iter().any(|(_, values)| values.null_count() < values.len()))
            };
            if premise == Premise::Account || has_amounts()? {
                latest = latest.into_iter().chain([(key, &*table.name, moved)]).max_by_key(|(key, ..)| key.date);
                break;
            }
        }
    }
    Ok(latest)
}

fn refusal(
    premise: Premise,
    (master, column): (&str, &str),
    (batch, table, moved): Resting,
    edits: Edits,
) -> LoadError {
    let (Move { key, from, to, .. }, date) = (moved, batch.date);
    let (change, rows, otherwise) = match premise {
        Premise::Currency => (
            to.as_ref().map_or(format!("take away {key}'s {column} of {from}"), |to| {
                format!("change {key}'s {column} from {from} to {to}")
            }),
            format!("amounts in {from}, such as its"),
            format!("If those amounts never were in {from}, use --force"),
        ),
        Premise::Account => (
            to.as_ref().map_or(format!("take the account {key} away from {from}"), |to| {
                format!("move the account {key} from {from} to {to}")
            }),
            format!("rows that may have named it, such as {from}'s"),
            format!("If it never was {from}'s, undo the loads that named it, use --force, and load them again"),
        ),
    };
    let dated = format!("date the change: give the row an effective_date after {date}. {otherwise}");
    let (cause, hint) = match edits {
        Edits::Following => (
            format!("today's source rule or table file of {master}"),
            format!("take the edit back, or first load the new value from the source that won before, and {dated}"),
        ),
        _ => ("this".into(), dated),
    };
    let message = format!("{cause} would {change} on dates that already have {rows} {table} of {date}");
    LoadError::Refused { message, hint }
}

/// The project whose rules the stored rows last followed, if it can still be read.
pub(crate) fn former_project(snapshot: &Snapshot) -> Result<Option<Project>> {
    let Some((&commit, _)) = snapshot.causes()?.iter().rfind(|(_, cause)| cause.rules.is_some()) else {
        return Ok(None);
    };
    Ok(Project::from_files(snapshot.earlier(commit).project_files()?).ok())
}
