use ruleoff_schema::counted;

use crate::context::Context;
use crate::failure::Result;

#[derive(clap::Args)]
pub struct Args {
    model: String,

    /// A field that the model's file no longer has
    field: String,

    /// Needed where closed cells have the field
    #[arg(long, value_name = "TEXT", value_parser = super::reason)]
    reason: Option<String>,
}

pub fn run(context: &Context, args: Args) -> Result<()> {
    let (mart, store) = context.open()?;
    let dropped = ruleoff_mart::drop_field(
        &mart,
        &store,
        &args.model,
        &args.field,
        args.reason.as_deref(),
        &context.note("drop-field"),
    )?;
    context.show(&dropped, || {
        vec![format!(
            "Dropped {} from {} of {}. Commit {}.",
            args.field,
            counted(dropped.cells, "cell"),
            args.model,
            dropped.commit_id
        )]
    })
}
