use ruleoff_api::Result;
use ruleoff_schema::listed;

use crate::context::Context;

#[derive(clap::Args)]
pub struct Args {
    model: String,
    old: String,
    new: String,
}

pub fn run(context: &Context, Args { model, old, new }: Args) -> Result<()> {
    let renamed = context.project()?.rename_field(&model, &old, &new)?;
    context.show(&renamed, || {
        vec![format!("Renamed {old} of {model} to {new}, in {}. Commit {}.", listed(&renamed.files), renamed.commit_id)]
    })
}
