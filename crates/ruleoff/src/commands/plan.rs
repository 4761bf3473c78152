use ruleoff_api::{Plan, Result};
use ruleoff_schema::{listed, thousands};

use super::diff::Listing;
use crate::context::Context;
use crate::narrowing::Narrowing;
use crate::terminal::columns;

#[derive(clap::Args)]
pub struct Args {
    /// Also show the values that would change
    #[arg(long)]
    diff: bool,
    /// With --diff, list every row, however many a cell has
    #[arg(long, requires = "diff")]
    all: bool,
    #[command(flatten)]
    narrowing: Narrowing,
}

pub fn run(context: &Context, Args { diff, all, narrowing }: Args) -> Result<()> {
    let mut listing = Listing::new(context, all);
    let mut add = |cell| listing.add(cell);
    let plan = context.project()?.plan(narrowing.selection(), diff.then_some(&mut add))?;
    let mut result = serde_json::json!(plan);
    result["cells"] = serde_json::json!(listing.finish()?);
    context.show(&result, || describe(&plan))
}

fn describe(plan: &Plan) -> Vec<String> {
    let since = plan
        .built_in
        .map_or("Nothing has been built yet".into(), |commit| format!("The last build was commit {commit}"));
    if plan.files.is_empty() {
        return vec![format!("{since}, and no file has changed since.")];
    }
    let mut lines = vec![format!("{since}. Changed since: {}.", listed(&plan.files))];
    lines.extend(
        plan.models
            .iter()
            .filter(|model| !model.changes.is_empty())
            .map(|model| format!("{}: {}.", model.model, model.changes.join("; "))),
    );
    let counts = plan.models.iter().filter_map(|model| {
        let counts = [model.open_cells, model.closed_cells, model.back_filled_cells].map(thousands);
        Some([vec![model.model.clone()], counts.into(), vec![model.dates?.to_string()]].concat())
    });
    lines.push(match plan.models.iter().any(|model| model.dates.is_some()) {
        true => columns(
            &["model", "open cells to build", "closed cells going stale", "closed cells to back-fill", "dates"],
            1..4,
            counts,
        ),
        false => "No cell would change.".into(),
    });
    lines.push(format!("This looked at commit {}, and stored nothing.", plan.looked_at));
    lines
}
