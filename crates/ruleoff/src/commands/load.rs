use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::path::PathBuf;

use ruleoff_api::{Error, LoadOptions, LoadReport, Reject, Result, TableReport, task_status_response};
use ruleoff_schema::{DateRange, Mode, counted, listed, thousands};

use super::Outcome;
use crate::context::Context;
use crate::layout::LayoutArgs;
use crate::terminal::columns;

const ERRORS_SHOWN: usize = 20;

#[derive(clap::Args)]
pub struct Args {
    /// Files, folders, zip archives, s3://BUCKET/PREFIX and postgres://USER@HOST/DATABASE
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,

    /// What to ask the database
    #[arg(long, value_name = "SQL")]
    query: Option<String>,
    /// Match the files' headers to this table's columns
    #[arg(long, conflicts_with = "feed")]
    pub table: Option<String>,

    /// Map the files through this feed
    #[arg(long)]
    pub feed: Option<String>,

    /// `batch` replaces each batch in the files; `upsert` inserts or updates each row; `grouped` clears the batches and
    /// loads row by row; `full` takes a reference table's complete list for one source and date; `add` adds to the
    /// stored batches
    #[arg(long)]
    mode: Option<Mode>,

    /// Give a column one value in every row, over what the file or feed says
    #[arg(long, value_name = "COLUMN=VALUE", value_parser = LoadOptions::parse_constant)]
    set: Vec<(String, String)>,

    /// With --feed frtb: the files are parts of one delivery, so a vector may stand in several
    #[arg(long)]
    parts: bool,

    /// Report every error, and not just each rejected batch's first
    #[arg(long)]
    all_errors: bool,

    /// Also write the report to this file, as an EagleML Task Status Response
    #[arg(long, value_name = "FILE")]
    tsr: Option<PathBuf>,

    /// Only report what the load would do
    #[arg(long)]
    dry_run: bool,

    /// Let a `full` list end more than half of the keys, and a base currency change on dates that have amounts
    #[arg(long)]
    force: bool,

    /// For the record. `explain` shows it
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    #[command(flatten)]
    layout: LayoutArgs,
}

impl Args {
    pub fn suits_a_drop_folder(&self) -> bool {
        self.paths.len() == 1 && self.tsr.is_none() && !self.dry_run
    }
}

pub fn run(context: &Context, args: Args) -> Result<Outcome> {
    let Args { paths, query, table, feed, mode, set, parts, all_errors, tsr, dry_run, force, reason, layout } = args;
    let paths = paths.into_iter().map(|path| context.find(path));
    let options = LoadOptions {
        sources: context.hosted.iter().flat_map(|hosted| hosted.host.sources.clone()).collect(),
        query,
        table,
        feed,
        mode,
        set,
        layout: layout.found_in(context),
        all_errors: all_errors || tsr.is_some(),
        force,
        parts,
        dry_run,
        reason,
        ..LoadOptions::default()
    };
    let project = context.project()?;
    // It is opened first, so that a wrong path stops the load before it commits.
    let unwritable =
        |path: &PathBuf, error: std::io::Error| Error::refused(format!("cannot write {}: {error}", path.display()));
    let response = tsr
        .as_ref()
        .map(|path| File::create(path).map(|file| (path, file)).map_err(|error| unwritable(path, error)))
        .transpose()?;
    let loaded = project.load(paths, options);
    if let Some((path, mut file)) = response {
        let stopped = |error: &Error| LoadReport {
            rejects: vec![Reject { message: error.to_string(), rejected: "the load".into(), ..Reject::default() }],
            ..LoadReport::default()
        };
        let text = loaded.as_ref().map_or_else(|error| task_status_response(&stopped(error)), task_status_response);
        file.write_all(text.as_bytes()).map_err(|error| unwritable(path, error))?;
    }
    let report = loaded?;
    context.show(&report, || describe(&report, dry_run))?;

    let errors: Vec<&Reject> = report.rejects.iter().filter(|reject| !reject.is_echo).collect();
    let shown = if all_errors { errors.len() } else { ERRORS_SHOWN };
    errors.iter().take(shown).for_each(|reject| {
        context.tell(format!("error: {reject}\n  rejected: {}\n  hint: {}", reject.rejected, reject.hint))
    });
    if errors.len() > shown {
        context.tell(format!(
            "and {}, which --all-errors shows and system.rejects keeps",
            counted(errors.len() - shown, "more error")
        ));
    }
    if let Some(commit) = report.commit_id.filter(|_| !errors.is_empty() && !dry_run) {
        context.tell(format!(
            "note: what was rejected may hold up `close`. Correct it and run `ruleoff load` again, or do without it by \
             `ruleoff waive --reject {commit} --reason TEXT`"
        ));
    }
    Ok(if report.rejects.is_empty() { Outcome::Done } else { Outcome::Incomplete })
}

pub fn table_of_counts<'a>(tables: impl IntoIterator<Item = &'a TableReport>) -> String {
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
        tables.into_iter().map(row),
    )
}

/// An XML record may have hundreds of fields.
fn listed_in_full(names: &[String]) -> String {
    const MOST: usize = 30;
    let more = names
        .len()
        .checked_sub(MOST + 1)
        .map(|more| format!(" and {} more, which --json lists", more + 1))
        .unwrap_or_default();
    names[..names.len().min(MOST)].join(", ") + &more
}

fn describe(report: &LoadReport, is_dry_run: bool) -> Vec<String> {
    let is_idle =
        |table: &&TableReport| table.rows.changed() + table.rows.unchanged + table.rows.rejected + table.batches == 0;
    let busy: Vec<&TableReport> = report.tables.iter().filter(|table| !is_idle(table)).collect();
    let mut lines: Vec<String> = (!busy.is_empty()).then(|| table_of_counts(busy)).into_iter().collect();
    for table in &report.tables {
        lines.extend(
            (table.ended > 0)
                .then(|| format!("{}: ended {} that the list lacks.", table.table, counted(table.ended, "key"))),
        );
        lines.extend((table.repointed > 0).then(|| {
            format!("{}: re-pointed {} to another security.", table.table, counted(table.repointed, "stored row"))
        }));
        lines.extend((table.signed > 0).then(|| {
            format!(
                "{}: changed the signs of {}, to suit the master.",
                table.table,
                counted(table.signed, "stored row")
            )
        }));
        lines.extend(
            (table.rolled_up > 0).then(|| format!("{}: rolled up {}.", table.table, counted(table.rolled_up, "batch"))),
        );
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
        unused
            .iter()
            .map(|(columns, files)| format!("Columns not used in {}: {}.", place(files), listed_in_full(columns))),
    );
    for file in report.files.iter().filter(|file| !file.unused_sheets.is_empty()) {
        lines.push(format!("Sheets not used in {}: {}.", file.file, listed(&file.unused_sheets)));
    }
    match report.files.iter().filter(|file| !file.unused_lines.is_empty()).collect::<Vec<_>>()[..] {
        [] => {}
        [file] => {
            let noun = if file.unused_lines.len() == 1 { "line" } else { "lines" };
            lines.push(format!("Not used in {}: {noun} {}.", file.file, listed(&file.unused_lines)));
        }
        ref files => {
            let (count, first) = (files.iter().map(|file| file.unused_lines.len()).sum(), files[0]);
            lines.push(format!(
                "Not used: {} in {}, such as line {} of {}.",
                counted(count, "line"),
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
    lines.extend((report.unknown_securities > 0).then(|| {
        format!(
            "Not in `securities` yet: {}. A holding cannot be valued from a price until its security is loaded.",
            counted(report.unknown_securities, "security")
        )
    }));
    lines.extend((report.without_bucket > 0).then(|| {
        format!("Without a bucket until a bucket file gives one: {}.", counted(report.without_bucket, "underlying"))
    }));
    lines.extend((report.mended > 0).then(|| format!("Mended {}.", counted(report.mended, "open reject"))));
    lines.push(match (report.commit_id, report.changed) {
        _ if is_dry_run => "This was a dry run: nothing was stored.".into(),
        (Some(commit), true) => format!("Commit {commit}."),
        (Some(commit), false) if report.rejects.is_empty() && report.mended == 0 => {
            format!("Nothing changed. Commit {commit} records that these rows were sent again.")
        }
        (Some(commit), false) if report.rejects.is_empty() => format!("No row changed. Commit {commit}."),
        (Some(commit), false) => format!("Nothing changed. Commit {commit} keeps the errors."),
        (None, _) => "Nothing changed.".into(),
    });
    lines
}
