//! Keeps the calculated columns of FRTB's reference tables true, whichever load or undo changes what they follow from.

use ruleoff_column::{Column, Heading, Rows};
use ruleoff_load::extension::{Fate, Refusal, Staged, Tally, Unmatched, all_stated, all_stored, among, merge};
use ruleoff_load::{Counts, LoadError, LoadReport, Reject, Result};
use ruleoff_schema::{DEFAULT_SOURCE, DateRange, EFFECTIVE_DATE, SOURCE, Table, Type};
use ruleoff_store::{STATED, Timeline, TimelineSpec};

use super::buckets::BUCKET;
use super::shapes::check_shapes;
use super::{RISK_FACTORS, UNDERLYINGS, buckets, trees, vertices};
use crate::classes::{BCBS, Measure};

#[tracing::instrument(level = "debug", skip_all)]
pub(super) fn calculate(staged: &mut Staged, report: &mut LoadReport) -> Result<()> {
    complete_books(staged)?;
    complete_tree(staged, &staged.project.tables[trees::LEGAL_ENTITIES], &Rows::new(0))?;
    keep_built_in_vertices(staged)?;
    keep_descriptions_in_use(staged)?;
    let [factors, underlyings] =
        [RISK_FACTORS, UNDERLYINGS].map(|name| staged.uncalculated.remove(name).unwrap_or_default());
    // It compares the new Types with the stored ones, so it comes before those are staged.
    check_shapes(staged, &factors)?;
    upsert(staged, &staged.project.tables[RISK_FACTORS], factors)?;
    report.without_bucket = fill_buckets(staged, underlyings)?;
    Ok(())
}

/// Each row states all columns.
fn upsert<'a>(staged: &mut Staged<'a>, table: &'a Table, mut rows: Rows) -> Result<()> {
    if rows.is_empty() {
        return Ok(());
    }
    rows.set(Heading::new(STATED, Type::Text), all_stated(table, rows.len()));
    rows.set(Heading::new(SOURCE, Type::Text), Column::of_text(DEFAULT_SOURCE, rows.len()));
    staged.tally(table);
    staged.upsert(table, rows)
}

fn complete_books(staged: &mut Staged) -> Result<()> {
    let (books, has_new_desks) = (&staged.project.tables[trees::BOOKS], staged.is_touched(trees::BOOK_DESKS));
    if !has_new_desks && !staged.is_touched(trees::BOOKS) {
        return Ok(());
    }
    let refused = |fault: Refusal| LoadError::Refused { message: fault.message, hint: fault.hint };
    let desks = staged.foreseen(&staged.project.tables[trees::BOOK_DESKS])?;
    trees::only_source(&desks).map_err(refused)?;
    complete_tree(staged, books, &desks)?;
    // The stored tree follows new desks too, when no tree was sent or that one was rejected.
    if has_new_desks && !staged.is_touched(trees::BOOKS) {
        let sent = trees::without_implied(&staged.foreseen(books)?);
        staged.replacements.insert(&books.name, trees::completed(books, &sent, &desks).map_err(refused)?);
    }
    Ok(())
}

fn complete_tree<'a>(staged: &mut Staged<'a>, table: &'a Table, desks: &Rows) -> Result<()> {
    let (name, mut tally) = (table.name.as_str(), Tally::default());
    // Implied rows are made afresh from the sent ones each time, so that none outlives the move that it came from.
    let (sent, is_undo) = match staged.replacements.remove(name) {
        Some(rows) => (trees::without_implied(&rows), true),
        None if staged.is_touched(name) => {
            let stored = trees::without_implied(&all_stored(staged.snapshot, table, DateRange::ALL)?);
            (staged.withdraw(name, stored, &mut tally)?, false)
        }
        None => return Ok(()),
    };
    match trees::completed(table, &sent, desks) {
        Ok(rows) => drop(staged.replacements.insert(name, rows)),
        Err(fault) if is_undo => {
            return Err(LoadError::Refused { message: fault.message, hint: "undo the later load first".into() });
        }
        Err(fault) => {
            let (rows, counts) = (tally.report.rows.changed(), tally.report.rows);
            tally.report.rows = Counts { unchanged: counts.unchanged, rejected: counts.rejected, ..Counts::default() };
            tally.reject([Reject { rejected: format!("all changes to {name}"), rows, ..*fault }]);
        }
    }
    let own = staged.tally(table);
    own.report.rows += tally.report.rows;
    own.report.ended += tally.report.ended;
    own.report.dates.extend(tally.report.dates);
    own.rejects.extend(tally.rejects);
    Ok(())
}

fn keep_built_in_vertices(staged: &mut Staged) -> Result<()> {
    let table = &staged.project.tables[vertices::TABLE];
    let lacks_them = |rows: &Rows| !(0..rows.len()).any(|row| rows.shown(row, vertices::PARAMETER_SET) == BCBS);
    if let Some(rows) = staged.replacements.get_mut(vertices::TABLE).filter(|rows| lacks_them(rows)) {
        *rows = Rows::concat(&[rows.clone(), vertices::built_in()]);
        staged.tally(table).report.rows.removed -= vertices::built_in().len();
    } else if (staged.uncalculated.contains_key(RISK_FACTORS) || staged.is_touched(vertices::TABLE))
        && lacks_them(&all_stored(staged.snapshot, table, DateRange::ALL)?)
    {
        upsert(staged, table, vertices::built_in())?;
    }
    Ok(())
}

/// An undo must not take away a description that a later load sent too, and so did not store.
fn keep_descriptions_in_use(staged: &mut Staged) -> Result<()> {
    for name in [RISK_FACTORS, UNDERLYINGS] {
        let (table, Some(restored)) = (&staged.project.tables[name], staged.replacements.get(name).cloned()) else {
            continue;
        };
        let stored = all_stored(staged.snapshot, table, DateRange::ALL)?;
        let outcomes = merge(table, &stored, &restored, Unmatched::Stay).outcomes;
        let gone = outcomes.iter().filter(|outcome| outcome.fate == Fate::Left);
        let gone = stored.take(&gone.map(|outcome| outcome.old).collect::<Vec<_>>());
        let mut by = Heading::of_table(table);
        by.retain(|heading| table.is_key(&heading.name) || heading.name == EFFECTIVE_DATE);
        let dates = gone.column(EFFECTIVE_DATE)?;
        let Some(dates) = DateRange::spanning((0..gone.len()).filter_map(|row| dates.date(row))) else { continue };
        let mut users = Vec::new();
        if name == UNDERLYINGS {
            let factors = staged.replacements.get(RISK_FACTORS).cloned();
            let stored = || all_stored(staged.snapshot, &staged.project.tables[RISK_FACTORS], DateRange::ALL);
            users.push(factors.map_or_else(stored, Ok)?.only(&by));
        }
        for measure in Measure::ALL.into_iter().filter(|_| name == RISK_FACTORS) {
            staged.rely_on(measure.table());
            let pending = staged.batches(&staged.project.tables[measure.table()]);
            pending.look_at(dates)?;
            users.push(pending.read(pending.keys().filter(|key| dates.contains(key.date)), &by)?);
        }
        let names: Vec<&str> = by.iter().map(|heading| heading.name.as_str()).collect();
        let is_used = among(&gone, &Rows::joined(users), &names);
        let kept: Vec<u32> = (0..gone.len() as u32).filter(|&row| is_used[row as usize]).collect();
        staged.tally(table).report.rows.removed -= kept.len();
        staged.replacements.insert(&table.name, Rows::concat(&[restored, gone.take(&kept)]));
    }
    Ok(())
}

/// Stores the underlyings that were sent, and brings stored ones up to date if a bucket file has changed. Gives how
/// many of the first have no bucket.
fn fill_buckets(staged: &mut Staged, sent: Rows) -> Result<usize> {
    let (project, table) = (staged.project, &staged.project.tables[UNDERLYINGS]);
    let has_new_rules = buckets::TABLES.iter().any(|name| staged.is_touched(name));
    if sent.is_empty() && !has_new_rules && !staged.is_touched(UNDERLYINGS) {
        return Ok(0);
    }
    let mut timelines = Vec::new();
    for name in buckets::TABLES {
        let rules = &project.tables[name];
        let rows = staged.foreseen(rules)?;
        let spec = TimelineSpec::new(rules, project.source_rule(name, None), vec![BUCKET.into()], DateRange::ALL);
        timelines.push(Timeline::of_rows(rules, &spec, rows)?);
    }
    staged.rely_on(UNDERLYINGS);
    let heading = Heading::new(BUCKET, Type::Text);
    let filled = |rows: &Rows| buckets::of(rows, &timelines).map(|buckets| rows.clone().with(heading.clone(), buckets));
    if let Some(rows) = staged.replacements.get_mut(UNDERLYINGS) {
        *rows = filled(rows)?;
        return Ok(0);
    }
    let len = sent.len();
    let mut rows = filled(&sent)?.with(Heading::new(SOURCE, Type::Text), Column::of_text(DEFAULT_SOURCE, len));
    let lacking = rows.column(BUCKET)?.null_count();
    if has_new_rules {
        let stored = all_stored(staged.snapshot, table, DateRange::ALL)?;
        let now = filled(&stored)?;
        let mut is_moved = vec![false; stored.len()];
        stored.column(BUCKET)?.differences(Type::Text, now.column(BUCKET)?).for_each(|row| is_moved[row] = true);
        let others = merge(table, &stored, &rows, Unmatched::Stay).outcomes;
        let others = others.iter().filter(|other| other.fate == Fate::Left && is_moved[other.old as usize]);
        rows = Rows::concat(&[rows, now.take(&others.map(|other| other.old).collect::<Vec<_>>())]);
    }
    upsert(staged, table, rows).map(|()| lacking)
}
