use std::path::PathBuf;

use ruleoff_api::{Error, Result, feeds};
use ruleoff_schema::suggestion;
use serde_json::json;

use crate::context::Context;
use crate::layout::LayoutArgs;
use crate::terminal::columns;

#[derive(clap::Subcommand)]
pub enum Args {
    /// List the built-in feeds and the project's
    List,
    /// Print a feed, to copy into feeds/ and change
    Show { name: String },
    /// Print a first feed for a file, and what it would load
    Draft {
        file: PathBuf,
        /// The table that it is for, if not the one that it looks like
        #[arg(long)]
        table: Option<String>,

        #[command(flatten)]
        layout: LayoutArgs,
    },
}

pub fn run(context: &Context, args: Args) -> Result<()> {
    let text = match args {
        Args::List => {
            let all = feeds(&context.folder)?;
            let feeds = all
                .values()
                .map(|feed| json!({ "name": feed.name, "built_in": feed.is_built_in, "summary": feed.summary() }));
            let rows = all.values().map(|feed| {
                vec![
                    feed.name.clone(),
                    if feed.is_built_in { "built in" } else { "project" }.into(),
                    feed.summary().into(),
                ]
            });
            return context.show(&feeds.collect::<Vec<_>>(), || vec![columns(&["feed", "from", "for"], 0..0, rows)]);
        }
        Args::Show { name } => {
            let all = feeds(&context.folder)?;
            let unknown = || {
                Error::wrong(format!("there is no feed `{name}`"))
                    .hint(suggestion(&name, all.keys().map(String::as_str)))
            };
            all.get(&name).ok_or_else(unknown)?.file.text.clone()
        }
        Args::Draft { file, table, layout } => {
            ruleoff_api::draft_feed(&context.folder, &context.find(file), table.as_deref(), &layout.found_in(context))?
        }
    };
    context.show(&json!({ "feed": text }), || text.lines().map(|line| line.replace('\t', "    ")).collect())
}
