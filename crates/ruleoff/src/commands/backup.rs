use std::path::PathBuf;

use ruleoff_api::Result;
use ruleoff_schema::counted;

use super::{Outcome, verify};
use crate::context::Context;
use crate::terminal::megabytes;

#[derive(clap::Args)]
pub struct Args {
    /// A folder that is new or empty
    #[arg(value_name = "DIR")]
    to: PathBuf,
}

pub fn run(context: &Context, Args { to }: Args) -> Result<Outcome> {
    let copied = context.project()?.back_up(&to)?;
    context.show(&copied, || {
        let (files, size) = (counted(copied.files, "file"), megabytes(copied.bytes));
        let (to, commit) = (to.display(), copied.commit_id);
        let mut lines: Vec<String> = copied.damage.iter().map(verify::describe_damage).collect();
        lines.push(match copied.damage.len() {
            0 => format!("{to} is a project with all history through commit {commit}, in {files} of {size}."),
            count => {
                format!("{to} has all history through commit {commit} but for {}.", counted(count, "damaged file"))
            }
        });
        lines
    })?;
    Ok(if copied.damage.is_empty() { Outcome::Done } else { Outcome::Incomplete })
}
