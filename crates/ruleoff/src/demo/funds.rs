//! The demo of a fund family. It and all its holdings are invented.

use super::{Demo, Scene, data};
use crate::commands::init::STARTER;

pub const DEMO: Demo = Demo { place: "ruleoff-demo", files, story: &STORY, next: &NEXT };

fn files() -> Vec<(String, String)> {
    let project = STARTER.iter().chain(&PROJECT).map(|&(name, text)| (name.into(), text.into()));
    project.chain(data::inputs()).collect()
}

/// Laid over the starter project.
const PROJECT: [(&str, &str); 4] = [
    ("ruleoff.toml", include_str!("../../templates/demo/ruleoff.toml")),
    ("tables/esg.toml", include_str!("../../templates/demo/tables/esg.toml")),
    ("feeds/custodian.toml", include_str!("../../templates/demo/feeds/custodian.toml")),
    ("models/position_details.toml", include_str!("../../templates/demo/models/position_details.toml")),
];

const MONTH_END: &str =
    "select entity_id, market_value, holdings from mart.fund_summary where effective_date = '2024-01-31'";

const STORY: [Scene; 21] = [
    Scene::Say("Three funds in three currencies, with positions from both the accountant and the custodian."),
    Scene::Run(&["load", "input/daily"]),
    Scene::Run(&["build"]),
    Scene::Say("Quillon Payments changed sector on 22 January. Each date is reported as it stood."),
    Scene::Run(&[
        "sql",
        "select effective_date, name, sector, currency, local_value, market_value from mart.position_details \
         where entity_id = 'GLOBAL' and security_id = 'QLN' and effective_date between '2024-01-18' and '2024-01-23'",
    ]),
    Scene::Say("January goes out to clients, and is ruled off."),
    Scene::Run(&["sql", MONTH_END]),
    Scene::Run(&["close", "--through", "2024-01-31"]),
    Scene::Say(
        "The vendor then corrects one price of 31 January. Only the cells that read it go stale, and no number moves.",
    ),
    Scene::Run(&["load", "input/correction"]),
    Scene::Run(&["status"]),
    Scene::Run(&["diff", "--model", "fund_summary"]),
    Scene::Say("A closed number changes only with a name and a reason."),
    Scene::Run(&["restate", "--reason", "Vendor corrected the Kestrel close"]),
    Scene::Run(&["sql", MONTH_END]),
    Scene::Say("A new field costs one column, in closed dates too."),
    Scene::Run(&["load", "input/esg"]),
    Scene::Append("models/position_details.toml", "esg_score = \"esg.score\""),
    Scene::Run(&["build", "--fields", "esg_score"]),
    Scene::Say("Every value can be traced to its file."),
    Scene::Run(&[
        "explain",
        "position_details",
        "market_value",
        "--entity",
        "GLOBAL",
        "--date",
        "2024-01-31",
        "--key",
        "KST",
    ]),
];

const NEXT: [&[&str]; 5] = [
    &["sql", "select * from mart.by_sector where entity_id = 'EUROPE' and effective_date = '2024-01-31'"],
    &["sql", "select * from as_of('securities', date '2024-01-31')"],
    &["sql", "select * from mart.fund_summary where effective_date = '2024-01-31'", "--as-known", "25"],
    &["log", "-n", "8"],
    &["--help"],
];
