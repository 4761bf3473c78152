use ruleoff_api::Result;
use ruleoff_schema::listed;

use crate::context::Context;

#[derive(clap::Args)]
pub struct Args {
    old: String,
    new: String,
}

pub fn run(context: &Context, Args { old, new }: Args) -> Result<()> {
    let renamed = context.project()?.rename_model(&old, &new)?;
    context.show(&renamed, || {
        vec![format!("Renamed {old} to {new}, in {}. Commit {}.", listed(&renamed.files), renamed.commit_id)]
    })
}
