use ruleoff_api::Result;
use ruleoff_schema::counted;

use crate::context::Context;

#[derive(clap::Args)]
pub struct Args {
    model: String,

    /// A field that the model's file no longer has
    field: String,

    /// Needed where closed cells have the field
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
}

pub fn run(context: &Context, args: Args) -> Result<()> {
    let dropped = context.project()?.drop_field(&args.model, &args.field, args.reason.as_deref())?;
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
