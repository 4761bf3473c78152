//! `[returns]` in `ruleoff.toml`. Models read its settings as `$returns.flows` and so on, so an edit makes their cells stale.

use crate::document::{Node, Result};

const FLOWS: [(&str, &str); 3] = [("end", "'end'"), ("start", "'start'"), ("inflows_start", "'inflows_start'")];

/// Each with its name, as SQL.
pub(crate) fn settings(section: Option<Node>) -> Result<[(&'static str, String); 2]> {
    let keys = section.map(|section| section.keys(&["flows", "risk_free_pct"])).transpose()?;
    let node = |name| keys.as_ref().and_then(|keys| keys.node(name));
    let flows = node("flows").map_or(Ok(FLOWS[0].1), |node| node.choice(&FLOWS))?;
    let rate = |node: Node| {
        let text = node.expression()?;
        let rate = text.trim().parse::<f64>().ok().filter(|rate| rate.abs() < 1000.0);
        rate.ok_or_else(|| text.place.error("write a year's rate in percent, such as 2.5"))
    };
    Ok([
        ("returns.flows", flows.into()),
        ("returns.risk_free_pct", format!("({})", node("risk_free_pct").map_or(Ok(0.0), rate)?)),
    ])
}
