use ruleoff_api::{CellDiff, Change, FieldDiff, Result};
use ruleoff_schema::counted;

use crate::context::Context;
use crate::narrowing::Narrowing;
use crate::terminal::columns;

/// In each cell, unless `--all` is given.
const ROWS_SHOWN: usize = 20;

#[derive(clap::Args)]
pub struct Args {
    /// List every row that would change, however many a cell has
    #[arg(long)]
    all: bool,

    #[command(flatten)]
    narrowing: Narrowing,
}

pub fn run(context: &Context, args: Args) -> Result<()> {
    let (mut cells, mut changing, mut same, mut printed) = (Vec::new(), 0, 0, Ok(()));
    context.project()?.diff(args.narrowing.selection(), |cell| {
        if cell.changes_nothing() {
            same += 1;
        } else {
            changing += 1;
            if context.json {
                cells.push(cell);
            } else if printed.is_ok() {
                printed = context.show(&(), || describe(cell, if args.all { usize::MAX } else { ROWS_SHOWN }));
            }
        }
    })?;
    printed?;
    context.show(&serde_json::json!({ "cells": cells, "unchanged": same }), || {
        let same =
            if same > 0 { format!(" {} would come out the same.", counted(same, "stale cell")) } else { String::new() };
        vec![if changing == 0 {
            format!("A rebuild would change nothing.{same}")
        } else {
            format!("A rebuild would change {}.{same}", counted(changing, "cell"))
        }]
    })
}

fn describe(mut cell: CellDiff, most_rows: usize) -> Vec<String> {
    let unlisted = cell.keep_telling_rows(most_rows);
    let marks = [(cell.closed, ", closed"), (cell.waived, ", waived")]
        .into_iter()
        .filter(|&(is, _)| is)
        .map(|(_, mark)| mark)
        .collect::<String>();
    let why = cell
        .reason
        .clone()
        .unwrap_or_else(|| format!("its batch came in commit {}", ruleoff_schema::listed(&cell.commits)));
    let mut lines = vec![format!("{} for {} on {}{marks}: {why}", cell.model, cell.entity_id, cell.effective_date)];
    lines.extend(cell.failure.iter().map(|failure| format!("  A rebuild would fail: {failure}")));
    let table = cell.rows.iter().flat_map(|row| {
        let (mark, absent) = match row.change {
            Change::Added => ("added", [true, false]),
            Change::Removed => ("removed", [false, true]),
            Change::Changed => ("", [false, false]),
        };
        let value = |value: &Option<String>, is_absent: bool| {
            if is_absent { String::new() } else { value.clone().unwrap_or_else(|| "null".into()) }
        };
        let line = move |field: &FieldDiff| {
            vec![
                row.key.clone(),
                field.field.clone(),
                value(&field.old, absent[0]),
                value(&field.new, absent[1]),
                mark.into(),
            ]
        };
        let bare = row
            .fields
            .is_empty()
            .then(|| vec![row.key.clone(), String::new(), String::new(), String::new(), mark.into()]);
        row.fields.iter().map(line).chain(bare)
    });
    if !cell.rows.is_empty() {
        lines.extend(columns(&["key", "field", "old", "new", ""], 2..4, table).lines().map(|line| format!("  {line}")));
    }
    lines.extend((unlisted > 0).then(|| format!("  and {}, which --all lists", counted(unlisted, "more row"))));
    lines
}
