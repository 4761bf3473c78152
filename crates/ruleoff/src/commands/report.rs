use std::path::PathBuf;

use ruleoff_api::{LoadOptions, Report, Result};
use ruleoff_schema::Date;

use super::Outcome;
use super::sql::{Destination, answer, reader};
use crate::context::Context;

#[derive(clap::Args)]
pub struct Args {
    model: String,

    /// The cells' date. A model with a period has cells on any date, past or future
    #[arg(long)]
    date: Date,

    /// Show all rows under the attributes of this day
    #[arg(long, value_name = "DATE")]
    at: Option<Date>,

    /// Lay this file over the warehouse, for this report alone
    #[arg(long, value_name = "FILE")]
    with: Vec<PathBuf>,

    /// Give a column of those files one value in every row, as `load --set` does
    #[arg(long, value_name = "COLUMN=VALUE", value_parser = LoadOptions::parse_constant, requires = "with")]
    set: Vec<(String, String)>,

    /// Only these entities
    #[arg(long = "entity", value_name = "ENTITY", value_delimiter = ',')]
    entities: Vec<String>,

    #[command(flatten)]
    destination: Destination,
}

pub fn run(context: &Context, Args { model, date, at, with, set, entities, destination }: Args) -> Result<Outcome> {
    let with = with.into_iter().map(|path| context.find(path)).collect();
    match reader(context)?.report(Report { model, date, at, with, set, entities })? {
        Ok(query) => answer(context, &query, destination).map(|()| Outcome::Done),
        Err(failures) => {
            super::build::tell_failures(context, &failures);
            Ok(Outcome::Incomplete)
        }
    }
}
