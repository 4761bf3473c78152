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
    !["n", "no", "false", "f", "0", "none", "n/a", "na", "-"].iter().any(|no| flag.eq_ignore_ascii_case(no))
}

pub(super) fn points(sent: &Rows, trades: &Trades, rates: &Rates, slots: [u32; 2]) -> Points {
    let (mut all, mut seen) = (Points::default(), HashSet::new());
    let flags: Vec<_> = FLAGS.iter().chain(&["residual_risk"]).filter_map(|name| trades.rows.get(name)).collect();
    let is_flagged = |&row: &u32| flags.iter().any(|flags| flags.text(row as usize).is_some_and(is_set));
    let flagged = trades.rows.take(&Vec::from_iter((0..trades.rows.len() as u32).filter(is_flagged)));
    // The trades' ids are those of the composite already.
    let flagged = flagged.only(&Vec::from_iter(
        flagged.headings().into_iter().filter(|heading| heading.name != ruleoff_mart::MEMBER_PATH),
    ));
    for rows in [sent, &flagged] {
        let mut collector = Collector::new(trades, rows);
        for row in 0..rows.len() {
            let trade = collector.numbers[row];
            let own = |name: &str| rows.get(name)?.text(row);
            let text = |name: &str| own(name).or_else(|| trades.text(trade, name));
            let point = || {
                let [exotic, other] = FLAGS.map(|name| text(name).map(is_set));
                let bucket =
                    match (text("residual_risk").map(is_set), exotic, other, own("category").map(str::to_uppercase)) {
                        (Some(false), ..) => return Ok((1, 0.0)),
                        (_, Some(true), ..) => 0,
                        (_, _, Some(true), _) | (Some(true), _, _, None) => 1,
                        (_, Some(false), Some(false), _) => return Ok((1, 0.0)),
                        (.., category) => BUCKETS
                            .iter()
                            .position(|bucket| category.as_ref().is_some_and(|sent| sent.starts_with(bucket)))
                            .ok_or(
                                "is of no known kind; send both ExoticUnderlying and OtherResidualRiskType, as Y or N",
                            )?,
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
