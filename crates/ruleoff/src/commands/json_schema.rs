use clap::builder::PossibleValuesParser;
use ruleoff_api::Result;
use ruleoff_schema::JSON_SCHEMAS;

use crate::context::Context;

#[derive(clap::Args)]
pub struct Args {
    /// Which kind of project file
    #[arg(value_parser = PossibleValuesParser::new(JSON_SCHEMAS.map(|(kind, _)| kind)))]
    kind: String,
}

pub fn run(context: &Context, args: Args) -> Result<()> {
    let chosen = JSON_SCHEMAS.iter().filter(|(kind, _)| *kind == args.kind);
    context.print(&chosen.map(|(_, schema)| schema.trim_end().into()).collect::<Vec<_>>())
}
