use std::io::{self, IsTerminal};
use std::path::PathBuf;

use clap::ValueEnum;
use ruleoff_api::{Error, Format, Known, Query, Result, Ruleoff};
use ruleoff_schema::thousands;

use crate::context::Context;

/// Extensions that promise some other format than CSV.
const UNWRITTEN: [&str; 9] = ["gz", "jsonl", "ods", "pdf", "tsv", "xls", "xlsm", "xml", "zip"];

#[derive(clap::Args)]
pub struct Args {
    /// A query over mart.*, warehouse.*, system.* and as_of(), or - to read it from standard input
    #[arg(allow_hyphen_values = true)]
    query: String,

    /// Read the store as it was at a commit or time
    #[arg(long, value_name = "COMMIT|TIME")]
    as_known: Option<Known>,

    #[command(flatten)]
    destination: Destination,
}

#[derive(clap::Args)]
pub struct Destination {
    /// By default a table. With --output, what its extension says, or else CSV
    #[arg(long)]
    format: Option<FormatName>,

    /// Write the result to this file
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,

    /// In CSV, leave text as it is even where a spreadsheet would run it as a formula
    #[arg(long)]
    verbatim: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum FormatName {
    Table,
    Csv,
    Json,
    Parquet,
    Xlsx,
}

pub fn run(context: &Context, args: Args) -> Result<()> {
    let sql = if args.query == "-" && context.hosted.is_none() { io::read_to_string(io::stdin())? } else { args.query };
    answer(context, &reader(context)?.as_known(args.as_known).query(sql)?, args.destination)
}

/// A bar would get between the rows.
pub fn reader(context: &Context) -> Result<Ruleoff> {
    Ok(context.project()?.with_progress(drop))
}

pub fn warn_of(context: &Context, doubts: &[ruleoff_api::Doubt]) {
    doubts.iter().for_each(|doubt| context.tell(format!("warning: {doubt}")));
}

pub fn answer(context: &Context, query: &Query, args: Destination) -> Result<()> {
    if let (Some(hosted), None) = (&context.hosted, &args.output) {
        let (table, doubts) = query.collect()?;
        hosted.heard.lock().table = Some(table);
        warn_of(context, &doubts);
        return Ok(());
    }
    let extension = args.output.as_ref().and_then(|path| Some(path.extension()?.to_str()?.to_lowercase()));
    let by_extension = extension.as_ref().and_then(|extension| FormatName::from_str(extension, true).ok());
    if let Some(other) = extension.filter(|extension| args.format.is_none() && UNWRITTEN.contains(&extension.as_str()))
    {
        return Err(Error::wrong(format!("a .{other} file cannot be written"))
            .hint("name a .csv, .json, .parquet or .xlsx file"));
    }
    let shown = if context.json { FormatName::Json } else { FormatName::Table };
    let format =
        match args.format.or(by_extension).unwrap_or(if args.output.is_some() { FormatName::Csv } else { shown }) {
            FormatName::Table => Format::Table,
            FormatName::Csv => Format::Csv { verbatim: args.verbatim },
            FormatName::Json => Format::Json,
            FormatName::Parquet | FormatName::Xlsx if args.output.is_none() && io::stdout().is_terminal() => {
                return Err(Error::wrong("this format cannot be shown on a terminal").hint("name a file with --output"));
            }
            FormatName::Parquet => Format::Parquet,
            FormatName::Xlsx => Format::Xlsx,
        };
    let answer = match &args.output {
        Some(path) => Some(query.save(format, path)?),
        None if context.quiet => query.write(format, &mut io::sink())?,
        None => query.write(format, &mut io::stdout())?,
    };
    let Some(answer) = answer else { return Ok(()) };
    warn_of(context, &answer.doubts);
    if answer.is_cut_short {
        let shown = format!("a table shows only the first {} rows", thousands(answer.rows));
        // A program, or a file, would take them for all.
        if !io::stdout().is_terminal() {
            return Err(Error::refused(shown).hint("--format csv gives them all"));
        }
        context.tell(format!("note: {shown}; --format csv gives them all"));
    }
    Ok(())
}
