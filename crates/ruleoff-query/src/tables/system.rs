//! `system.cells`, `system.checks`, `system.commits` and `system.rejects`.

use std::sync::Arc;

use datafusion::error::Result;
use ruleoff_column::{Column, Heading, Rows};
use ruleoff_mart::{Assessed, CompiledModel};
use ruleoff_schema::{CommitId, Date, Type};
use ruleoff_store::{FailedCheck, KeptError};

use super::scan::{Piece, Scanned};
use super::{Reader, external};

pub(super) const NAMES: [&str; 4] = ["cells", "checks", "commits", "rejects"];

pub(super) fn table(reader: &Arc<Reader>, name: &str) -> Scanned {
    let reader = reader.clone();
    if name == "commits" {
        return Scanned::new(commit_rows(&[]).headings(), move |_, _| {
            Ok(vec![Piece::ready(commit_rows(&reader.snapshot.commits(CommitId::NONE).map_err(external)?))])
        });
    }
    if name == "rejects" {
        return Scanned::new(reject_rows(&[]).headings(), move |_, _| {
            Ok(vec![Piece::ready(reject_rows(&reader.snapshot.rejects().map_err(external)?))])
        });
    }
    let rows_of = if name == "checks" { check_rows } else { cell_rows };
    Scanned::new(rows_of(None, Date(0), &[]).headings(), move |_, filters| -> Result<_> {
        let (named, models) = (filters.confined("model")?, &reader.mart.models);
        let chosen: Vec<usize> =
            (0..models.len()).filter(|&model| named.is_empty() || named.contains(&models[model].name)).collect();
        let mut pieces = Vec::new();
        reader.survey(&chosen, filters, |model, date, cells| {
            pieces.push(Piece::ready(rows_of(Some(&models[model]), date, &cells)))
        })?;
        Ok(pieces)
    })
}

fn rows<const N: usize>(len: usize, columns: [(&str, Type, Column); N]) -> Rows {
    columns.into_iter().fold(Rows::new(len), |rows, (name, ty, column)| rows.with(Heading::new(name, ty), column))
}

fn commit_rows(commits: &[ruleoff_store::Commit]) -> Rows {
    let text = |field: fn(&ruleoff_store::Commit) -> &str| {
        Column::from_texts(commits.iter().map(|commit| Some(field(commit))))
    };
    let columns = [
        ("commit_id", Type::Integer, Column::whole(commits.iter().map(|commit| commit.id.0).collect())),
        (
            "committed_at",
            Type::Timestamp,
            Column::whole(commits.iter().map(|commit| commit.committed_at.timestamp_micros()).collect()),
        ),
        ("author", Type::Text, text(|commit| &commit.author)),
        ("command", Type::Text, text(|commit| &commit.command)),
        ("message", Type::Text, text(|commit| &commit.message)),
    ];
    rows(commits.len(), columns)
}

fn reject_rows(rejects: &[(CommitId, KeptError)]) -> Rows {
    let text =
        |field: fn(&KeptError) -> Option<&String>| Column::from_texts(rejects.iter().map(|(_, error)| field(error)));
    let columns = [
        ("commit_id", Type::Integer, Column::whole(rejects.iter().map(|(commit, _)| commit.0).collect())),
        ("file", Type::Text, text(|error| Some(&error.file))),
        ("line", Type::Integer, Column::from_wholes(rejects.iter().map(|(_, error)| error.line.map(i64::from)))),
        ("column", Type::Text, text(|error| error.column.as_ref())),
        ("value", Type::Text, text(|error| error.value.as_ref())),
        ("message", Type::Text, text(|error| Some(&error.message))),
    ];
    rows(rejects.len(), columns)
}

/// A row for each check that a cell was built with, passed or not.
fn check_rows(model: Option<&CompiledModel>, date: Date, cells: &[Assessed]) -> Rows {
    let mut results = Vec::new();
    for (cell, built) in cells.iter().filter_map(|cell| Some((cell, cell.built()?))) {
        let checks =
            model.iter().flat_map(|model| &model.checks).filter(|check| built.makeup.field(&check.field).is_some());
        results.extend(checks.map(|check| {
            (&check.name, &cell.entity, built.failed_checks.iter().find(|failed| failed.field == check.field))
        }));
    }
    let number =
        |of: fn(&FailedCheck) -> i64| Column::whole(results.iter().map(|(.., failed)| failed.map_or(0, of)).collect());
    let columns = [
        ("model", Type::Text, Column::of_text(model.map_or("", |model| &model.name), results.len())),
        ("check_name", Type::Text, Column::from_texts(results.iter().map(|(name, ..)| Some(name)))),
        ("entity_id", Type::Text, Column::from_texts(results.iter().map(|(_, entity, _)| Some(entity)))),
        ("effective_date", Type::Date, Column::of_date(date, results.len())),
        ("failed_rows", Type::Integer, number(|failed| failed.rows.into())),
        ("waived", Type::Boolean, number(|failed| failed.waived.into())),
    ];
    rows(results.len(), columns)
}

fn cell_rows(model: Option<&CompiledModel>, date: Date, cells: &[Assessed]) -> Rows {
    let truth = |test: fn(&Assessed) -> bool| Column::whole(cells.iter().map(|cell| test(cell).into()).collect());
    let columns = [
        ("model", Type::Text, Column::of_text(model.map_or("", |model| &model.name), cells.len())),
        ("entity_id", Type::Text, Column::from_texts(cells.iter().map(|cell| Some(&cell.entity)))),
        ("effective_date", Type::Date, Column::of_date(date, cells.len())),
        ("state", Type::Text, Column::from_texts(cells.iter().map(|cell| Some(cell.state.to_string())))),
        ("closed", Type::Boolean, truth(|cell| cell.closed)),
        ("source", Type::Text, Column::from_texts(cells.iter().map(Assessed::source))),
        (
            "commit_id",
            Type::Integer,
            Column::from_wholes(cells.iter().map(|cell| Some(cell.built()?.makeup.changed().0))),
        ),
        ("reason", Type::Text, Column::from_texts(cells.iter().map(Assessed::reason))),
        ("waived", Type::Boolean, truth(|cell| cell.waived)),
    ];
    rows(cells.len(), columns)
}
