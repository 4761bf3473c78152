use std::path::PathBuf;

use ruleoff_api::{Result, Ruleoff, STARTER};

use crate::context::Context;

#[derive(clap::Args)]
pub struct Args {
    /// Where to start it; by default, here
    #[arg(value_name = "DIR")]
    place: Option<PathBuf>,
}

pub fn run(context: &Context, args: Args) -> Result<()> {
    let folder = args.place.map_or(context.folder.clone(), |place| context.folder.join(place));
    let shown = folder.strip_prefix(".").ok().filter(|rest| !rest.as_os_str().is_empty()).unwrap_or(&folder);
    Ruleoff::init(shown)?;
    let shown = shown.display();
    let files = STARTER.map(|(name, _)| name);
    context.show(&serde_json::json!({ "folder": folder, "files": files }), || {
        vec![
            format!("Started a project in {shown}, with the models position_details, by_sector and fund_summary."),
            "Next, in that folder:".into(),
            "  ruleoff load positions.csv     with the columns entity_id, effective_date, security_id, quantity, market_value".into(),
            "  ruleoff build".into(),
            "  ruleoff sql \"select * from mart.fund_summary\"".into(),
        ]
    })
}
