use std::path::{Component, Path, PathBuf};

use ruleoff_api::{Result, Ruleoff, STARTER};

use crate::context::Context;

#[derive(clap::Args)]
pub struct Args {
    /// Where to start it; by default, here
    #[arg(value_name = "DIR")]
    place: Option<PathBuf>,
}

/// Without the `.` parts that joining leaves, unless that is all there is.
pub fn tidied(path: &Path) -> PathBuf {
    let rest: PathBuf = path.components().filter(|part| *part != Component::CurDir).collect();
    if rest.as_os_str().is_empty() { ".".into() } else { rest }
}

/// In a sentence, a lone `.` would be read as its end.
pub fn named(folder: &Path) -> String {
    if folder == Path::new(".") { "this folder".into() } else { folder.display().to_string() }
}

pub fn run(context: &Context, args: Args) -> Result<()> {
    let folder = args.place.map_or(context.folder.clone(), |place| context.folder.join(place));
    let place = tidied(&folder);
    Ruleoff::init(&place)?;
    let shown = named(&place);
    let files = STARTER.map(|(name, _)| name);
    context.show(&serde_json::json!({ "folder": folder, "files": files }), || {
        vec![
            format!("Started a project in {shown}, with the models position_details, by_sector and fund_summary."),
            "Next, in the project's folder:".into(),
            "  ruleoff load positions.csv     with the columns entity_id, effective_date, security_id, quantity, market_value".into(),
            "  ruleoff build".into(),
            "  ruleoff sql \"select * from mart.fund_summary\"".into(),
        ]
    })
}
