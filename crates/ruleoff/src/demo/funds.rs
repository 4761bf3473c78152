//! The demo of a month end, which `docs/month-end.md` walks through. The fund family and all its holdings are invented.

use ruleoff_api::STARTER;

use super::{Demo, Scene, templates};

pub const DEMO: Demo = Demo { place: "ruleoff-demo", files, story: STORY, next: NEXT };

fn files() -> Vec<(String, String)> {
    STARTER.iter().chain(OWN_FILES).map(|&(name, text)| (name.into(), text.into())).collect()
}

/// Laid over the starter project.
const OWN_FILES: &[(&str, &str)] = templates!(
    "demo":
    "ruleoff.toml",
    "feeds/custodian.toml",
    "input/daily/composite_members.csv",
    "input/daily/custodian_2024-01-31.csv",
    "input/daily/entities.csv",
    "input/daily/fx_rates.csv",
    "input/daily/nav.csv",
    "input/daily/positions.csv",
    "input/daily/prices.csv",
    "input/daily/prices_override.csv",
    "input/daily/securities.csv",
    "input/daily/trades.csv",
    "input/late/positions.csv",
    "input/late/trades.csv",
    "input/correction/nav.csv",
    "input/correction/prices.csv",
    "input/history/cash.csv",
    "input/history/performance.csv"
);

const RECONCILED: &str = "select entity_id, positions, other_net_assets, net_assets, difference \
    from mart.nav_reconciliation where effective_date = '2024-01-31' order by 1";

const STORY: &[Scene] = &[
    Scene::Run(&["model", "add", "nav_reconciliation", "price_checks", "top_ten", "transaction_details"]),
    Scene::Say("The last three days of January, for two funds and their composite. One trade has a typing slip."),
    Scene::Refused(&["load", "input/daily"]),
    Scene::Run(&["build"]),
    Scene::Say(
        "Each instrument is valued in its own way. THB is priced in pence, QLN's last price is from before its split, \
         FNW has an override, and TRV is short.",
    ),
    Scene::Run(&[
        "sql",
        "select security_id, instrument, quantity, price, currency, market_value, accrued_income, exposure \
         from mart.position_details where entity_id = 'BALANCED' and effective_date = '2024-01-31' order by 2, 1",
    ]),
    Scene::Say(
        "January cannot be ruled off yet. Accounting's file for INCOME is late, the custodian's has no accrued income, \
         and the trade is still rejected.",
    ),
    Scene::Refused(&["close", "--through", "2024-01-31"]),
    Scene::Say("The late file and the corrected trade come. Net assets now reconcile to the cent."),
    Scene::Run(&["load", "input/late"]),
    Scene::Run(&["build"]),
    Scene::Run(&["sql", RECONCILED]),
    Scene::Run(&["close", "--through", "2024-01-31"]),
    Scene::Say("The vendor then corrects one price. Only the cells that read it go stale, and no number moves."),
    Scene::Run(&["load", "input/correction"]),
    Scene::Run(&["diff", "--model", "fund_summary", "--entity", "BALANCED"]),
    Scene::Say("A closed number changes only with a name and a reason. This project also asks for a second author."),
    Scene::By("accountant", &["restate", "--reason", "The vendor corrected Brambling's close"]),
    Scene::By("controller", &["approve", "1"]),
    Scene::Run(&["sql", RECONCILED]),
    Scene::Say("An auditor can ask which of a fund's numbers changed, when and why."),
    Scene::Run(&[
        "sql",
        "select field, old_value, new_value, author, approver, reason from system.restatements \
         where model = 'fund_summary' and entity_id = 'BALANCED'",
    ]),
    Scene::Say("A new field costs one column, in closed dates too."),
    Scene::Append("models/position_details.toml", "maturity_date = \"security.maturity_date\""),
    Scene::Run(&["build", "--fields", "maturity_date"]),
    Scene::Say("Every value can be traced to its file."),
    Scene::Run(&["explain", "price_checks", "price", "--entity", "BALANCED", "--date", "2024-01-31", "--key", "FNW"]),
    Scene::Say(
        "Last comes the client's report. Three years of monthly returns are taken over, and the rest are worked out.",
    ),
    Scene::Run(&["load", "input/history"]),
    Scene::Run(&["model", "add", "period_returns", "risk"]),
    Scene::Run(&["build"]),
    Scene::Run(&[
        "sql",
        "select period, round(return_pct, 2) as fund, round(benchmark_pct, 2) as benchmark from mart.period_returns \
         where entity_id = 'BALANCED' and effective_date = '2024-01-31' order by place",
    ]),
    Scene::Run(&["pack", "factsheet", "--entity", "BALANCED", "--output", "out/factsheet.html"]),
];

const NEXT: &[&[&str]] = &[
    &["sql", "select * from mart.top_ten where entity_id = 'FAMILY' and effective_date = '2024-01-31' order by place"],
    &["sql", "select * from mart.fund_summary where effective_date = '2024-01-31'", "--as-known", "7"],
    &["explain", "position_details", "market_value", "--entity", "BALANCED", "--date", "2024-01-31", "--key", "QLN"],
    &["pack", "factsheet", "--output", "{entity}.xlsx"],
    &["log", "-n", "8"],
    &["--help"],
];
