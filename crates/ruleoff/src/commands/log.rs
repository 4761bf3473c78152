use ruleoff_api::Result;

use crate::context::Context;
use crate::terminal::columns;

#[derive(clap::Args)]
pub struct Args {
    /// Only the latest N
    #[arg(long, short = 'n', value_name = "N")]
    limit: Option<u32>,
}

pub fn run(context: &Context, args: Args) -> Result<()> {
    let commits = context.project()?.log(args.limit)?;
    context.show(&commits, || {
        let rows = commits.iter().map(|commit| {
            let time = commit.committed_at.format("%Y-%m-%d %H:%M:%S").to_string();
            vec![commit.id.to_string(), time, commit.author.clone(), commit.command.clone(), commit.message.clone()]
        });
        vec![if commits.is_empty() {
            "No commits yet.".into()
        } else {
            columns(&["commit", "time (UTC)", "author", "command", "message"], 0..1, rows)
        }]
    })
}
