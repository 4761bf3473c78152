use ruleoff_api::{CellDiff, Change, FieldDiff, Result};
use ruleoff_api::{Known, RowDiff, keep_telling_rows};
use ruleoff_schema::counted;
use serde_json::json;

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

    /// Compare what was stored at two commits or times instead
    #[arg(long, num_args = 2, value_names = ["OLD", "NEW"], action = clap::ArgAction::Set)]
    between: Vec<Known>,
    #[command(flatten)]
    narrowing: Narrowing,
}

pub fn run(context: &Context, Args { all, between, narrowing }: Args) -> Result<()> {
    let (project, selection, mut listing) = (context.project()?, narrowing.selection(), Listing::new(context, all));
    if let [old, new] = between[..] {
        let [old, new] = project.diff_between([old, new], selection, |cell| listing.add(cell))?;
        let verdict = if listing.count == 0 {
            "No cell differs".into()
        } else {
            format!("{} changed", counted(listing.count, "cell"))
        };
        return context.show(&json!({ "cells": listing.finish()?, "between": [old, new] }), || {
            vec![format!("{verdict} between commit {old} and commit {new}.")]
        });
    }
    let mut same = 0;
    let looked_at =
        project.diff(selection, |cell| if cell.changes_nothing() { same += 1 } else { listing.add(cell) })?;
    let changing = if listing.count == 0 { "nothing".into() } else { counted(listing.count, "cell") };
    context.show(&json!({ "cells": listing.finish()?, "unchanged": same, "looked_at": looked_at }), || {
        let same =
            if same > 0 { format!(" {} would come out the same.", counted(same, "stale cell")) } else { String::new() };
        vec![format!("A rebuild would change {changing}.{same}"), format!("This looked at commit {looked_at}.")]
    })
}

/// Prints cells as they come or, for JSON, gathers them.
pub struct Listing<'a> {
    context: &'a Context,
    all: bool,
    pub count: usize,
    cells: Result<Vec<CellDiff>>,
}

impl Listing<'_> {
    pub fn new(context: &Context, all: bool) -> Listing<'_> {
        Listing { context, all, count: 0, cells: Ok(Vec::new()) }
    }

    pub fn add(&mut self, cell: CellDiff) {
        self.count += 1;
        let Ok(cells) = &mut self.cells else { return };
        match self.context.say(|| describe(&cell, self.all)) {
            Ok(()) => cells.extend(self.context.json.then_some(cell)),
            Err(error) => self.cells = Err(error),
        }
    }

    pub fn finish(self) -> Result<Vec<CellDiff>> {
        self.cells
    }
}

fn describe(cell: &CellDiff, all: bool) -> Vec<String> {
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
    lines.extend(describe_rows(cell.rows.clone(), all));
    lines
}

pub fn describe_rows(mut rows: Vec<RowDiff>, all: bool) -> Vec<String> {
    let (unlisted, mut lines) = (keep_telling_rows(&mut rows, if all { usize::MAX } else { ROWS_SHOWN }), Vec::new());
    let table = rows.iter().flat_map(|row| {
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
    if !rows.is_empty() {
        lines.extend(columns(&["key", "field", "old", "new", ""], 2..4, table).lines().map(|line| format!("  {line}")));
    }
    lines.extend((unlisted > 0).then(|| format!("  and {}, which --all lists", counted(unlisted, "more row"))));
    lines
}
