//! `system.cells`, `system.checks`, `system.commits`, `system.rejects` and `system.runs`.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::error::Result;
use ruleoff_column::{Column, Heading, Rows};
use ruleoff_mart::{Assessed, CompiledModel, Selection, Survey, USUAL_SOURCE, Visibility};
use ruleoff_schema::{CommitId, Date, Type};
use ruleoff_store::{Commit, KeptError, KeptReject, Omission, Run};

use super::filters::Filters;
use super::scan::Scanned;
use super::{Reader, external};

pub(super) const NAMES: [&str; 5] = ["cells", "checks", "commits", "rejects", "runs"];

pub(super) fn table(reader: &Arc<Reader>, name: &str) -> Scanned {
    // Commits and runs do not say which entities a row is about, so a limited role gets no row, or none of its free text.
    let (reader, visibility) = (reader.clone(), reader.visibility.clone());
    let whole = |blank: Rows, read: Box<dyn Fn() -> ruleoff_store::Result<Rows> + Send + Sync>| {
        Scanned::new(blank.headings(), move |_, _| Ok(vec![read().map_err(external)?]))
    };
    match name {
        "commits" => whole(
            commit_rows(&[], &visibility),
            Box::new(move || Ok(commit_rows(&reader.snapshot.commits(CommitId::NONE)?, &visibility))),
        ),
        "rejects" => whole(
            reject_rows(Vec::new(), &visibility),
            Box::new(move || Ok(reject_rows(reader.snapshot.rejects()?, &visibility))),
        ),
        "runs" if visibility.is_limited() => whole(run_rows(&[]), Box::new(|| Ok(run_rows(&[])))),
        "runs" => whole(run_rows(&[]), Box::new(move || Ok(run_rows(&reader.snapshot.store().runs()?)))),
        "checks" => Scanned::new(result_rows(&[]).headings(), move |_, filters| {
            let mut pieces = of_cells(&reader, filters, |model| !model.checks.is_empty(), check_rows)?;
            pieces.push(stand_in_rows(&reader).map_err(external)?);
            Ok(pieces)
        }),
        _ => Scanned::new(cell_rows(None, Date(0), &[], &visibility).headings(), move |_, filters| {
            of_cells(&reader, filters, |_| true, |model, date, cells| cell_rows(Some(model), date, cells, &visibility))
        }),
    }
}

fn of_cells(
    reader: &Reader,
    filters: &Filters,
    has_rows: fn(&CompiledModel) -> bool,
    rows_of: impl Fn(&CompiledModel, Date, &[Assessed]) -> Rows,
) -> Result<Vec<Rows>> {
    let (chosen, models, mut pieces) = (reader.models_named(filters, has_rows)?, &reader.mart.models, Vec::new());
    reader.survey(&chosen, filters, |model, date, cells| pieces.push(rows_of(&models[model], date, &cells)))?;
    Ok(pieces)
}

pub(super) fn rows<const N: usize>(len: usize, columns: [(&str, Type, Column); N]) -> Rows {
    columns.into_iter().fold(Rows::new(len), |rows, (name, ty, column)| rows.with(Heading::new(name, ty), column))
}

fn run_rows(runs: &[Run]) -> Rows {
    let text = |field: fn(&Run) -> Option<&String>| Column::from_texts(runs.iter().map(field));
    let columns = [
        ("run_id", Type::Integer, Column::whole(runs.iter().map(|run| run.id).collect())),
        ("job", Type::Text, text(|run| Some(&run.job))),
        ("cause", Type::Text, text(|run| Some(&run.cause))),
        (
            "started_at",
            Type::Timestamp,
            Column::whole(runs.iter().map(|run| run.started_at.timestamp_micros()).collect()),
        ),
        (
            "finished_at",
            Type::Timestamp,
            Column::from_wholes(runs.iter().map(|run| Some(run.finished_at?.timestamp_micros()))),
        ),
        ("state", Type::Text, text(|run| Some(&run.state))),
        ("message", Type::Text, text(|run| run.message.as_ref())),
    ];
    rows(runs.len(), columns)
}

fn commit_rows(commits: &[Commit], visibility: &Visibility) -> Rows {
    let text = |field: fn(&Commit) -> &str| {
        Column::from_texts(commits.iter().map(|commit| Some(field(commit)).filter(|_| !visibility.is_limited())))
    };
    let given = |field: fn(&Commit) -> Option<&String>| {
        Column::from_texts(commits.iter().map(|commit| field(commit).filter(|_| !visibility.is_limited())))
    };
    let columns = [
        ("commit_id", Type::Integer, Column::whole(commits.iter().map(|commit| commit.id.0).collect())),
        (
            "committed_at",
            Type::Timestamp,
            Column::whole(commits.iter().map(|commit| commit.committed_at.timestamp_micros()).collect()),
        ),
        ("author", Type::Text, text(|commit| &commit.author)),
        ("command", Type::Text, Column::from_texts(commits.iter().map(|commit| Some(&commit.command)))),
        ("message", Type::Text, text(|commit| &commit.message)),
        ("reason", Type::Text, given(|commit| commit.reason.as_ref())),
        ("approver", Type::Text, given(|commit| commit.approver.as_ref())),
    ];
    rows(commits.len(), columns)
}

/// A limited role gets what was left out of its own entities, and no text: a broken line may hold another's row.
fn reject_rows(mut rejects: Vec<KeptReject>, visibility: &Visibility) -> Rows {
    if visibility.is_limited() {
        let is_own =
            |omission: &Omission| omission.entity.as_ref().is_some_and(|entity| visibility.shows_entity(entity));
        rejects.iter_mut().for_each(|reject| reject.omissions.retain(|(omission, _)| is_own(omission)));
        rejects.retain(|reject| !reject.omissions.is_empty());
    }
    /// What all of a reject's omissions agree on.
    fn shared<'r, T: PartialEq>(reject: &'r KeptReject, part: impl Fn(&'r Omission) -> Option<T>) -> Option<T> {
        let mut parts = reject.omissions.iter().map(|(omission, _)| part(omission));
        parts.next()?.filter(|first| parts.all(|other| other.as_ref() == Some(first)))
    }
    let text = |field: fn(&KeptError) -> Option<&String>| {
        Column::from_texts(rejects.iter().map(|reject| field(&reject.error).filter(|_| !visibility.is_limited())))
    };
    let place =
        |part: fn(&Omission) -> Option<&String>| Column::from_texts(rejects.iter().map(|reject| shared(reject, part)));
    let dates = rejects.iter().map(|reject| shared(reject, |omission| omission.date).map(Date::days));
    let columns = [
        ("commit_id", Type::Integer, Column::whole(rejects.iter().map(|reject| reject.id.commit.0).collect())),
        ("file", Type::Text, text(|error| Some(&error.file))),
        ("line", Type::Integer, Column::from_wholes(rejects.iter().map(|reject| reject.error.line.map(i64::from)))),
        ("column", Type::Text, text(|error| error.column.as_ref())),
        ("value", Type::Text, text(|error| error.value.as_ref())),
        ("message", Type::Text, text(|error| Some(&error.message))),
        ("table_name", Type::Text, place(|omission| omission.table.as_ref())),
        ("entity_id", Type::Text, place(|omission| omission.entity.as_ref())),
        ("effective_date", Type::Date, Column::from_wholes(dates)),
        ("source", Type::Text, place(|omission| omission.source.as_ref())),
        ("state", Type::Text, Column::from_texts(rejects.iter().map(|reject| Some(reject.state()?.to_string())))),
        ("reject_id", Type::Text, Column::from_texts(rejects.iter().map(|reject| Some(reject.id.to_string())))),
    ];
    rows(rejects.len(), columns)
}

/// A model, a check, an entity and a date; with the rows that fail, and whether that is waived.
type CheckResult<'a> = ((&'a str, &'a str, &'a str, Date), (usize, bool));

/// A row for each check that a cell was built with, passed or not.
fn check_rows(model: &CompiledModel, date: Date, cells: &[Assessed]) -> Rows {
    let mut results: Vec<CheckResult> = Vec::new();
    for (cell, built) in cells.iter().filter_map(|cell| Some((cell, cell.built()?))) {
        for check in model.checks.iter().filter(|check| built.layout.field(&check.field).is_some()) {
            let failed = built.failed_checks.iter().find(|failed| failed.field == check.field);
            let result = failed.map_or((0, false), |failed| (failed.rows as usize, failed.is_waived()));
            results.push(((&model.name, &check.name, &cell.entity, date), result));
        }
    }
    result_rows(&results)
}

/// The built-in check has a row only where it fails.
fn stand_in_rows(reader: &Reader) -> ruleoff_mart::Result<Rows> {
    let stand_ins = Survey::new(&reader.mart, reader.snapshot.clone())?.stand_ins(&Selection::default())?;
    let mut results = BTreeMap::new();
    for found in &stand_ins {
        let (entity, models) =
            (&*found.record.accepted_for, found.models.iter().map(|&model| &reader.mart.models[model]));
        for model in models.filter(|model| reader.visibility.shows_cell(model, entity)) {
            let (rows, waived) =
                results.entry((model.name.as_str(), USUAL_SOURCE, entity, found.record.date)).or_insert((0, true));
            (*rows, *waived) = (*rows + found.failed_rows(), *waived && found.waived);
        }
    }
    Ok(result_rows(&results.into_iter().collect::<Vec<_>>()))
}

fn result_rows(results: &[CheckResult]) -> Rows {
    let places = || results.iter().map(|(place, _)| place);
    let columns = [
        ("model", Type::Text, Column::from_texts(places().map(|place| Some(place.0)))),
        ("check_name", Type::Text, Column::from_texts(places().map(|place| Some(place.1)))),
        ("entity_id", Type::Text, Column::from_texts(places().map(|place| Some(place.2)))),
        ("effective_date", Type::Date, Column::whole(places().map(|place| place.3.days()).collect())),
        ("failed_rows", Type::Integer, Column::whole(results.iter().map(|(_, (rows, _))| *rows as i64).collect())),
        ("waived", Type::Boolean, Column::whole(results.iter().map(|(_, (_, waived))| (*waived).into()).collect())),
    ];
    rows(results.len(), columns)
}

fn cell_rows(model: Option<&CompiledModel>, date: Date, cells: &[Assessed], visibility: &Visibility) -> Rows {
    let name = model.map_or("", |model| &model.name);
    let truth = |test: fn(&Assessed) -> bool| Column::whole(cells.iter().map(|cell| test(cell).into()).collect());
    let columns = [
        ("model", Type::Text, Column::of_text(name, cells.len())),
        ("entity_id", Type::Text, Column::from_texts(cells.iter().map(|cell| Some(&cell.entity)))),
        ("effective_date", Type::Date, Column::of_date(date, cells.len())),
        ("state", Type::Text, Column::from_texts(cells.iter().map(|cell| Some(cell.state.to_string())))),
        ("closed", Type::Boolean, truth(|cell| cell.closed)),
        ("source", Type::Text, Column::from_texts(cells.iter().map(Assessed::source))),
        (
            "commit_id",
            Type::Integer,
            Column::from_wholes(cells.iter().map(|cell| Some(cell.built()?.layout.changed().0))),
        ),
        ("reason", Type::Text, Column::from_texts(cells.iter().map(|cell| visibility.reason(name, cell.reason())))),
        ("waived", Type::Boolean, truth(|cell| cell.waived)),
    ];
    rows(cells.len(), columns)
}
