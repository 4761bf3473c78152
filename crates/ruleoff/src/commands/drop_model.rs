use ruleoff_api::Result;
use ruleoff_schema::counted;

use crate::context::Context;

#[derive(clap::Args)]
pub struct Args {
    /// Its file goes too, if that is still there
    model: String,

    /// For the record
    #[arg(long, value_name = "TEXT")]
    reason: String,
}

pub fn run(context: &Context, Args { model, reason }: Args) -> Result<()> {
    let dropped = context.project()?.drop_model(&model, &reason)?;
    context.show(&dropped, || {
        let (cells, closed) = (counted(dropped.cells, "cell"), dropped.closed_cells);
        vec![format!("Dropped {model}, with {cells}, {closed} of them closed. Commit {}.", dropped.commit_id)]
    })
}
