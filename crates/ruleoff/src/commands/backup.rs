use std::path::PathBuf;

use ruleoff_schema::counted;

use crate::context::Context;
use crate::failure::Result;
use crate::terminal::{megabytes, with_progress};

#[derive(clap::Args)]
pub struct Args {
    /// A folder that is new or empty
    #[arg(value_name = "DIR")]
    to: PathBuf,
}

pub fn run(context: &Context, Args { to }: Args) -> Result<()> {
    context.project()?;
    let store = context.store()?;
    let copied = with_progress("Copying", |watcher| store.back_up(&context.folder, &to, watcher))?;
    context.show(&copied, || {
        let (files, size) = (counted(copied.files, "file"), megabytes(copied.bytes));
        vec![format!(
            "{} is a project with all history through commit {}, in {files} of {size}.",
            to.display(),
            copied.commit_id
        )]
    })
}
