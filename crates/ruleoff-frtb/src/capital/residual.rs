//! Reads the notionals that bear the residual risk add-on, from its own file and from the trades' attributes.

use hashbrown::HashSet;
use ruleoff_column::Rows;

use super::book::Rates;
use super::layout::{Factor, Kind};
use super::parameters::Parameters;
use super::points::{Collector, Points};
use super::trades::{Trades, number};

const BUCKETS: [&str; 2] = ["EXOTIC", "OTHER"];
/// The columns that put a trade in each.
const FLAGS: [&str; 2] = ["exotic_underlying", "other_residual_risk_type"];

/// Adds a factor for each bucket, and gives their places.
pub(super) fn describe<'a>(parameters: &'a Parameters, factors: &mut Vec<Factor<'a>>) -> [usize; 2] {
    BUCKETS.map(|bucket| {
        let weights = Vec::from_iter(parameters.find("RRAO", "residual_weight", bucket, ""));
        factors.push(Factor {
            kind: Kind::Residual,
            bucket: bucket.into(),
            name: "",
            basis: "",
            weights,
            divisor: None,
        });
        factors.len() - 1
    })
}

/// A flag may also name the risk, as in `Weather`.
fn is_set(flag: &str) -> bool {
    !["n", "no", "false", "f", "0", "none", "n/a", "na", "-", "0.0", "null", "vanilla"]
        .iter()
        .any(|no| flag.eq_ignore_ascii_case(no))
}

const UNKNOWN: &str = "is of no known kind; send both ExoticUnderlying and OtherResidualRiskType, as Y or N";

/// The dearest bucket that a row names, or none if it says that there is no such risk. `None` where it does not say.
fn kind<'t>(text: impl Fn(&str) -> Option<&'t str>) -> Option<Option<usize>> {
    let (flags, is_charged) = (FLAGS.map(|name| text(name).map(is_set)), text("residual_risk").map(is_set));
    let category = text("category").unwrap_or_default().to_uppercase();
    match ((0..2).find(|&bucket| flags[bucket] == Some(true) || category.starts_with(BUCKETS[bucket])), is_charged) {
        (_, Some(false)) => Some(None),
        (Some(bucket), _) => Some(Some(bucket)),
        (None, Some(true)) => Some(Some(1)),
        (None, None) => (flags == [Some(false); 2]).then_some(None),
    }
}

pub(super) fn points(sent: &Rows, trades: &Trades, rates: &Rates, slots: [u32; 2]) -> Points {
    let (mut all, mut seen) = (Points::default(), HashSet::new());
    let flags: Vec<_> = FLAGS.iter().chain(&["residual_risk"]).filter_map(|name| trades.rows.get(name)).collect();
    let is_flagged = |&row: &u32| flags.iter().any(|flags| flags.text(row as usize).is_some_and(is_set));
    let mut flagged = trades.rows.take(&Vec::from_iter((0..trades.rows.len() as u32).filter(is_flagged)));
    // The trades' ids are those of the composite already.
    flagged.retain(|heading| heading.name != ruleoff_mart::MEMBER_PATH);
    for rows in [sent, &flagged] {
        let mut collector = Collector::new(trades, rows);
        for row in 0..rows.len() {
            let trade = collector.numbers[row];
            let own = |name: &str| rows.get(name)?.text(row);
            let text = |name: &str| own(name).or_else(|| trades.text(trade, name));
            let point = || {
                // A row that says what the trade is goes before the trade's attributes as a whole.
                let Some(bucket) = kind(own).or_else(|| kind(|name| trades.text(trade, name))).ok_or(UNKNOWN)? else {
                    return Ok((1, 0.0));
                };
                let (notional, currency) = match number(rows, "notional", row) {
                    Some(notional) => (notional, text("notional_currency")),
                    None => (
                        trades.number(trade, "notional").ok_or("has no Notional; send one")?,
                        trades.text(trade, "notional_currency"),
                    ),
                };
                Ok::<_, String>((bucket, notional.abs() * rates.of(currency)?))
            };
            match seen.insert(trade).then(point) {
                Some(Ok((bucket, amount))) => collector.add(row, slots[bucket], amount),
                Some(Err(why)) => collector.fault(row, "the residual risk", &why),
                None => {}
            }
        }
        all.add(collector.finish());
    }
    all
}
