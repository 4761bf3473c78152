use ruleoff_api::{Result, library};
use ruleoff_schema::listed;
use serde_json::json;

use crate::context::Context;
use crate::terminal::columns;

#[derive(clap::Subcommand)]
pub enum Args {
    /// List the ready-made models
    List,
    /// Copy ready-made models into models/, with those that they need
    Add {
        #[arg(required = true, value_name = "NAME")]
        names: Vec<String>,

        /// Bring the project's copies up to date. It shows the difference: your own edits go
        #[arg(long)]
        replace: bool,

        /// Only show what would change
        #[arg(long)]
        dry_run: bool,
    },
}

pub fn run(context: &Context, args: Args) -> Result<()> {
    match args {
        Args::List => list(context),
        Args::Add { names, replace, dry_run } => add(context, names, replace, dry_run),
    }
}

fn list(context: &Context) -> Result<()> {
    let models: Vec<_> = library().map(|(name, summary)| json!({ "name": name, "summary": summary })).collect();
    let rows = library().map(|(name, summary)| vec![name.into(), summary.into()]);
    context.show(&models, || vec![columns(&["model", "what it is"], 0..0, rows)])
}

fn add(context: &Context, names: Vec<String>, replace: bool, dry_run: bool) -> Result<()> {
    let result = context.project()?.add_models(&names, replace, dry_run)?;
    let (files, differences) = (&result.files, &result.differences);
    let (replaced, added): (Vec<&String>, Vec<&String>) =
        files.iter().partition(|path| differences.contains_key(*path));
    context.show(&result, || {
        let verbs = if dry_run { ["Would replace", "Would add"] } else { ["Replaced", "Added"] };
        let done = verbs.into_iter().zip([&replaced, &added]).filter(|(_, paths)| !paths.is_empty());
        let mut said: Vec<String> = done.map(|(verb, paths)| format!("{verb} {}.", listed(paths))).collect();
        said.push(match (files.is_empty(), dry_run) {
            (true, _) => "The project has the library's version already.".into(),
            (false, true) => "Nothing was changed.".into(),
            (false, false) => "Edit as you like, and run `ruleoff build`.".into(),
        });
        differences
            .iter()
            .map(|(path, lines)| format!("{path}\n{}\n", lines.join("\n")))
            .chain([said.join(" ")])
            .collect()
    })
}
