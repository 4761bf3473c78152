use std::collections::BTreeMap;
use std::path::PathBuf;

use ruleoff_load::{LoadOptions, LoadReport, TableReport};
use ruleoff_schema::{DateRange, DecimalMark, Layout, Mode, counted, listed, thousands};

use super::Outcome;
use crate::context::Context;
use crate::failure::Result;
use crate::terminal::{columns, tell, with_progress};

/// More are in the report as JSON.
const ERRORS_SHOWN: usize = 20;

#[derive(clap::Args)]
pub struct Args {
    /// Files and folders: delimited text or Parquet
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,

    /// Match the files' headers to this table's columns
    #[arg(long, conflicts_with = "feed")]
    table: Option<String>,

    /// Map the files through this feed
    #[arg(long)]
    feed: Option<String>,

    /// `batch` replaces all rows of each batch in the files; `upsert` inserts or updates each row
    #[arg(long)]
    mode: Option<Mode>,

    /// Give a column one value in every row, over what the file or feed says
    #[arg(long, value_name = "COLUMN=VALUE", value_parser = assignment)]
    set: Vec<(String, String)>,

    /// How dates are written, such as %m/%d/%Y
    #[arg(long, value_name = "FORMAT", value_parser = Layout::parse_date_format)]
    date_format: Option<String>,

    /// The decimal mark: `point` or `comma`
    #[arg(long, value_name = "MARK")]
    decimal: Option<DecimalMark>,

    /// What parts the fields, if not a comma, semicolon, tab or pipe
    #[arg(long, value_name = "CHARACTER", value_parser = Layout::parse_delimiter)]
    delimiter: Option<u8>,

    /// The text's encoding, if not UTF-8, such as windows-1252
    #[arg(long, value_name = "NAME", value_parser = |name: &str| Layout::parse_encoding(name).map(|_| name.to_string()))]
    encoding: Option<String>,
}

fn assignment(text: &str) -> std::result::Result<(String, String), String> {
    let (column, value) = text.split_once('=').ok_or("write COLUMN=VALUE")?;
    Ok((column.trim().to_lowercase(), value.into()))
}

pub fn run(context: &Context, args: Args) -> Result<Outcome> {
    let encoding = args.encoding.and_then(|name| Layout::parse_encoding(&name).ok());
    let layout = Layout {
        date_format: args.date_format,
        decimal: args.decimal,
        delimiter: args.delimiter,
        encoding,
        null_values: Vec::new(),
    };
    // A path may be given from here, as the shell completes it, or from the project's folder.
    let placed = |path: PathBuf| {
        if !path.exists() && context.folder.join(&path).exists() { context.folder.join(path) } else { path }
    };
    let options = LoadOptions {
        paths: args.paths.into_iter().map(placed).collect(),
        table: args.table,
        feed: args.feed,
        mode: args.mode,
        set: args.set,
        layout,
    };
    let (project, store) = (context.project()?, context.store()?);
    let report = with_progress("Loading", |watcher| {
        ruleoff_load::load(&project, &store, &options, &context.note("load"), watcher)
    })?;
    context.show(&report, || describe(&report))?;

    // A clash has one error for each of its lines, and the first names them all.
    let mut rejects: Vec<_> = report.rejects.iter().collect();
    let mut seen = std::collections::BTreeSet::new();
    rejects.retain(|reject| {
        reject.column.is_some() || !reject.message.contains(" stands on ") || seen.insert(&reject.message)
    });
    for reject in rejects.iter().take(ERRORS_SHOWN) {
        tell(format!("error: {reject}\n  rejected: {}\n  hint: {}", reject.rejected, reject.hint));
    }
    if rejects.len() > ERRORS_SHOWN {
        tell(format!("and {}, which --json lists", counted(rejects.len() - ERRORS_SHOWN, "more error")));
    }
    Ok(if report.rejects.is_empty() { Outcome::Done } else { Outcome::Incomplete })
}

pub fn table_of_counts(tables: &[TableReport]) -> String {
    let row = |table: &TableReport| {
        let rows = table.rows;
        let counts = [rows.inserted, rows.updated, rows.removed, rows.unchanged, rows.rejected].map(thousands);
        let mut dates: Vec<String> =
            DateRange::spanning(table.dates.iter().copied()).iter().map(DateRange::to_string).collect();
        dates.extend((table.batches > 0).then(|| counted(table.batches, "batch")));
        [vec![table.table.clone()], counts.into(), vec![dates.join(", ")]].concat()
    };
    columns(
        &["table", "inserted", "updated", "removed", "unchanged", "rejected", "dates"],
        1..6,
        tables.iter().map(row),
    )
}

fn describe(report: &LoadReport) -> Vec<String> {
    let mut lines: Vec<String> =
        (!report.tables.is_empty()).then(|| table_of_counts(&report.tables)).into_iter().collect();
    for table in &report.tables {
        lines.extend((table.rounded > 0).then(|| {
            format!("{}: rounded {} to the column's decimals.", table.table, counted(table.rounded, "value"))
        }));
        lines.extend((table.batches_replaced > 0).then(|| {
            format!(
                "{}: a later file replaced {} of an earlier one.",
                table.table,
                counted(table.batches_replaced, "batch")
            )
        }));
    }
    let mut unused: BTreeMap<&[String], Vec<&str>> = BTreeMap::new();
    report
        .files
        .iter()
        .filter(|file| !file.unused_columns.is_empty())
        .for_each(|file| unused.entry(&file.unused_columns).or_default().push(&file.file));
    let place = |files: &[&str]| if let [only] = files { only.to_string() } else { counted(files.len(), "file") };
    lines.extend(
        unused.iter().map(|(columns, files)| format!("Columns not used in {}: {}.", place(files), columns.join(", "))),
    );
    match report.files.iter().filter(|file| !file.unused_lines.is_empty()).collect::<Vec<_>>()[..] {
        [] => {}
        [file] => lines.push(format!("Lines not used in {}: {}.", file.file, listed(&file.unused_lines))),
        ref files => {
            let (count, first) = (files.iter().map(|file| file.unused_lines.len()).sum(), files[0]);
            lines.push(format!(
                "Lines not used: {} in {}, such as line {} of {}.",
                thousands(count),
                counted(files.len(), "file"),
                first.unused_lines[0],
                first.file
            ));
        }
    }
    let empty: Vec<_> = report.files.iter().filter(|file| file.rows == 0).map(|file| &file.file).collect();
    lines.extend((!empty.is_empty()).then(|| format!("No rows in {}.", listed(empty))));
    lines.extend(
        (!report.skipped_files.is_empty()).then(|| format!("Skipped as not data: {}.", listed(&report.skipped_files))),
    );
    lines.push(report.commit_id.map_or("Nothing changed.".into(), |commit| format!("Commit {commit}.")));
    lines
}
