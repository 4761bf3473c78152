//! The demo of FRTB sensitivities and capital. The bank and its trades are invented.

use super::{Demo, Scene, templates};

const FILES: &[(&str, &str)] = templates!(
    "frtb":
    "ruleoff.toml",
    "models/book_delta.toml",
    "models/desk_delta.toml",
    "input/day/books.csv",
    "input/day/csr_buckets.csv",
    "input/day/curvature.csv",
    "input/day/delta.csv",
    "input/day/drc.csv",
    "input/day/equity_buckets.csv",
    "input/day/fx.csv",
    "input/day/rrao.csv",
    "input/day/trades.csv",
    "input/day/vega.csv",
    "input/day/vertices.csv",
    "input/correction/delta.csv"
);

const RATES_DESK: &str =
    "select bucket, risk_factor_type, net from mart.desk_delta where desk = 'Rates' and risk_class = 'GIRR'";

pub const DEMO: Demo = Demo {
    place: "ruleoff-frtb-demo",
    files: || FILES.iter().map(|&(name, text)| (name.into(), text.into())).collect(),
    story: &[
        Scene::Say("One day's files from a bank's pricers. Each file's kind is told from its header."),
        Scene::Run(&["load", "--feed", "frtb", "input/day"]),
        Scene::Say(
            "Five scattered rows became one vector. It is kept as sent, and put on the vertices when it is read.",
        ),
        Scene::Run(&[
            "sql",
            "select tenors, amounts, sensitivities from frtb.delta where trade_id = 'SWAP-1' and risk_class = 'GIRR'",
        ]),
        Scene::Say("So another set of vertices needs no reload."),
        Scene::Run(&[
            "sql",
            "select interpolate(years, amounts, vertices_of('COARSE', risk_class, measure, effective_date)) as coarse \
             from frtb.delta where trade_id = 'SWAP-1' and risk_class = 'GIRR'",
        ]),
        Scene::Say("Curvature is read off at the risk weight that you ask for."),
        Scene::Run(&[
            "sql",
            "select trade_id, curvature_at(risk_weights, shift_up_pv, 0.35, pv_applied, present_value) as up, \
             curvature_at(risk_weights, shift_down_pv, 0.35, pv_applied, present_value) as down from frtb.curvature_details",
        ]),
        Scene::Say(
            "One model nets each desk's delta in dollars, three from the library charge capital, and the day is ruled off.",
        ),
        Scene::Run(&["model", "add", "frtb_capital", "frtb_buckets", "frtb_allocation"]),
        Scene::Run(&["build"]),
        Scene::Run(&["sql", RATES_DESK]),
        Scene::Run(&["close", "--through", "2025-03-31"]),
        Scene::Say("A pricer then corrects one vector. Nets and capital go stale, and move only with a reason."),
        Scene::Run(&["load", "--feed", "frtb", "input/correction"]),
        Scene::Run(&["status"]),
        Scene::Run(&["restate", "--reason", "Two digits of the ten-year delta were swapped"]),
        Scene::Run(&["sql", RATES_DESK]),
        Scene::Say(
            "Capital by desk, in dollars. The first three figures are the sensitivities' charge in each scenario.",
        ),
        Scene::Run(&[
            "sql",
            "select desk, cast(low as bigint) as low, cast(medium as bigint) as medium, cast(high as bigint) as high, \
             cast(capital as bigint) as capital from mart.frtb_capital where measure = 'total' order by capital",
        ]),
    ],
    next: &[
        &[
            "explain",
            "frtb_capital",
            "capital",
            "--entity",
            "FIRM",
            "--date",
            "2025-03-31",
            "--key",
            "Rates,GIRR,delta",
        ],
        &["sql", "select trade_id, sbm, drc, rrao, capital from mart.frtb_allocation where desk = 'ALL'"],
        &[
            "sql",
            "select desk, risk_class, bucket, vertices, vector_sum(fx(sensitivities, currency, 'USD', effective_date)) as net \
             from frtb.vega_details group by desk, risk_class, bucket, vertices",
        ],
        &["sql", "select * from frtb.underlyings"],
        &["sql", "select book, desk, path from frtb.books"],
    ],
};
