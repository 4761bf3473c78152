use std::path::PathBuf;

use ruleoff_load::LoadOptions;
use ruleoff_mart::{Mart, Selection};
use ruleoff_schema::{Date, DateRange};

use super::Outcome;
use super::sql::{Destination, answer};
use crate::context::Context;
use crate::failure::{Failure, Result};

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

    /// Only these entities
    #[arg(long = "entity", value_name = "ENTITY", value_delimiter = ',')]
    entities: Vec<String>,

    #[command(flatten)]
    destination: Destination,
}

pub fn run(context: &Context, args: Args) -> Result<Outcome> {
    let mart = Mart::for_report(context.project()?, args.date, args.at)?;
    let (model, trial) = (&mart.models[mart.model_index(&args.model)?], context.store()?.trial()?);
    ruleoff_load::follow_edits(&mart.project, &trial, Some(&context.note("report")), &[ruleoff_frtb::EXTENSION])?;
    if !args.with.is_empty() {
        let options = LoadOptions {
            paths: args.with.into_iter().map(|path| context.find(path)).collect(),
            ..LoadOptions::default()
        };
        if let Some(reject) =
            ruleoff_load::load(&mart.project, &trial, &options, &context.note("report"), &[ruleoff_frtb::EXTENSION])?
                .rejects
                .first()
        {
            return Err(Failure::refused(reject).hint(&reject.hint));
        }
    }
    let selection = Selection {
        models: vec![args.model.clone()],
        entities: args.entities.iter().cloned().collect(),
        dates: DateRange::day(args.date),
        ..Selection::default()
    };
    let failures = ruleoff_mart::report(&mart, &trial, &selection)?;
    // A failed cell keeps its old rows, which are not what was asked for.
    if !failures.is_empty() {
        super::build::tell_failures(&failures);
        return Ok(Outcome::Incomplete);
    }
    let quoted = |mut headings| -> Result<String> {
        mart.retain_shown(&trial.head()?, model, &mut headings)?;
        Ok(headings.iter().map(|heading| format!(", \"{}\"", heading.name)).collect())
    };
    let (columns, key) = (quoted(model.columns())?, quoted(model.key.clone())?);
    let entities: Vec<String> =
        args.entities.iter().map(|entity| format!("'{}'", entity.replace('\'', "''"))).collect();
    let among =
        if entities.is_empty() { String::new() } else { format!(" and entity_id in ({})", entities.join(", ")) };
    let sql = format!(
        "select entity_id, effective_date{columns} from mart.\"{}\" where effective_date = date '{}'{among} order by entity_id{key}",
        model.name, args.date
    );
    answer(context, mart, trial.head()?, &sql, args.destination).map(|()| Outcome::Done)
}
