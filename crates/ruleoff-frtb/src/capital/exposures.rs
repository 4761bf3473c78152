//! Reads exposures to default: what each nets with, its weight, and its jump to default, scaled for maturity.

use hashbrown::HashMap;
use ruleoff_column::{Column, Rows, SortKeys};
use ruleoff_load::extension::squashed;
use ruleoff_schema::{Date, DayCount};

use super::book::Rates;
use super::layout::{Factor, Issue, Kind, SENIORITIES};
use super::parameters::{Cited, Parameters, plain};
use super::points::{Collector, Points};
use super::trades::number;
use crate::tenor::Tenor;

/// A market value below this share of its notional is not believed.
const LEAST_PRICE: f64 = 0.1;
/// A larger maturity without a unit may well be days.
const MOST_BARE_YEARS: f64 = 50.0;

const DESCRIPTIONS: [&str; 9] = [
    "risk_class",
    "obligor_id",
    "obligor_category",
    "instrument_type",
    "seniority",
    "rating",
    "bucket",
    "tranche",
    "risk_weight",
];

/// What rows with one description share.
#[derive(Clone, Copy)]
struct Exposure {
    /// Among all that were described.
    factor: usize,
    /// Its rank among the [`SENIORITIES`] and its loss given default. A securitisation has neither.
    seniority: Option<(usize, f64)>,
}

pub(super) struct Exposures<'a> {
    rows: &'a Rows,
    /// Each row's place in `described`.
    ids: Vec<u32>,
    described: Vec<Result<Exposure, String>>,
}

fn rank(seniority: &str) -> Option<usize> {
    match squashed(seniority).trim_end_matches("debt").trim_end_matches("bonds").trim_end_matches("bond") {
        "covered" => Some(0),
        "senior" | "seniorunsecured" | "seniorsecured" => Some(1),
        "nonsenior" | "junior" | "subordinated" | "subordinate" => Some(2),
        "equity" => Some(3),
        _ => None,
    }
}

/// Adds to `factors`.
pub(super) fn describe<'a>(rows: &'a Rows, parameters: &'a Parameters, factors: &mut Vec<Factor<'a>>) -> Exposures<'a> {
    let groups = SortKeys::new(rows.len()).groups_by(DESCRIPTIONS.iter().filter_map(|name| rows.get(name)));
    let (mut firsts, mut spellings) = (HashMap::new(), HashMap::new());
    // A bucket that is spelled in several ways goes by the first of them in the alphabet.
    for (sent, _) in rows.get("bucket").into_iter().flat_map(Column::distinct_texts) {
        spellings.entry(plain(sent)).and_modify(|first: &mut &str| *first = sent.min(*first)).or_insert(sent);
    }
    let mut exposure = |row: usize| {
        let (mut factor, seniority) = factor(rows, row, parameters)?;
        if let Some(&spelled) = spellings.get(&factor.bucket) {
            factor.bucket = spelled.into();
        }
        // An obligor has one bucket and one weight, and so has a tranche. In correlation trading each index has its own.
        let index = if factor.kind == Kind::Default(Issue::Ctp) { factor.bucket.to_string() } else { String::new() };
        let number =
            *firsts.entry((factor.kind.risk_class(), index, factor.name, factor.basis)).or_insert(factors.len());
        if let Some(first) =
            factors.get(number).filter(|first| first.bucket != factor.bucket || first.weight(0) != factor.weight(0))
        {
            return Err(format!(
                "has the weight {} in the bucket {}, and another row gives it {} in {}; send one rating and one bucket for it",
                factor.weight(0),
                factor.bucket,
                first.weight(0),
                first.bucket
            ));
        }
        factors.extend((number == factors.len()).then_some(factor));
        Ok(Exposure { factor: number, seniority })
    };
    let described = groups.first_rows.iter().map(|&row| exposure(row as usize)).collect();
    Exposures { rows, ids: groups.ids, described }
}

fn factor<'a>(
    rows: &'a Rows,
    row: usize,
    parameters: &'a Parameters,
) -> Result<(Factor<'a>, Option<(usize, f64)>), String> {
    let text = |name: &str| rows.get(name)?.text(row);
    let kinds = [Issue::NonSec, Issue::NonCtp, Issue::Ctp].map(Kind::Default);
    let kind = kinds.into_iter().find(|kind| Some(kind.risk_class()) == text("risk_class"));
    let kind =
        kind.ok_or_else(|| format!("has no known RiskClass; send one of {}", kinds.map(Kind::risk_class).join(", ")))?;
    let is_plain = kind == kinds[0];
    let bucket = match is_plain {
        true => match squashed(text("obligor_category").or(text("bucket")).unwrap_or_default()).trim_end_matches('s') {
            "corporate" => "Corporates".into(),
            "sovereign" => "Sovereigns".into(),
            "localgovernment"
            | "municipal"
            | "municipalitie"
            | "localgovernmentsandmunicipalitie"
            | "localgovernmentsmunicipalitie" => "Local governments".into(),
            _ => {
                return Err(
                    "has no bucket; send the ObligorCategory Corporates, Sovereigns or Local governments".into()
                );
            }
        },
        false => plain(text("bucket").ok_or("has no bucket; send its Bucket")?),
    };
    let tranche = text("tranche").filter(|_| !is_plain);
    let weight = match (number(rows, "risk_weight", row), text("rating")) {
        (Some(value), _) if value >= 0.0 => Cited { value, paragraph: "as sent", is_own: true },
        (Some(value), _) => return Err(format!("has the RiskWeight {value}; send one of zero or more")),
        (None, _) if kind == kinds[1] || tranche.is_some() => {
            return Err("has no weight; send the tranche's RiskWeight".into());
        }
        (None, None) => return Err("has no weight; send its Rating, which may be Unrated".into()),
        (None, Some(rating)) => {
            parameters.find("DRC", "default_weight", "", &parameters.grade(rating)).ok_or_else(|| {
                format!(
                    "has the Rating `{rating}`, which has no weight under the rules `{}`; correct it",
                    parameters.settings.rules()
                )
            })?
        }
    };
    let [by_seniority, by_type] = ["seniority", "instrument_type"].map(|name| text(name).and_then(rank));
    let seniority = by_seniority.or(by_type).filter(|_| is_plain).and_then(|rank| {
        Some((rank, parameters.find("DRC", "loss_given_default", "", SENIORITIES[by_type.unwrap_or(rank)])?.value))
    });
    if is_plain && seniority.is_none() {
        return Err("has no known Seniority; send Covered, Senior, Non-senior or Equity".into());
    }
    let name = text("obligor_id").or(tranche.map(|_| "")).ok_or("has no obligor; send its ObligorId")?;
    Ok((
        Factor { kind, bucket, name, basis: tranche.unwrap_or_default(), weights: vec![weight], divisor: None },
        seniority,
    ))
}

impl Exposures<'_> {
    pub fn points(
        &self,
        mut collector: Collector,
        rates: &Rates,
        date: Date,
        first_slot: impl Fn(usize) -> u32,
    ) -> Points {
        let mut tenors = HashMap::new();
        for (row, &id) in self.ids.iter().enumerate() {
            let text = |name: &str| self.rows.get(name)?.text(row);
            let point = self.described[id as usize].clone().and_then(|Exposure { factor, seniority }| {
                let rate = rates.of(text("currency"))?;
                let (rank, gross) =
                    (seniority.map_or(0, |(rank, _)| rank), self.gross(row, seniority.map(|(_, loss)| loss))?);
                let years = match text("maturity") {
                    None if SENIORITIES[rank] == "EQUITY" => 1.0,
                    None => return Err("has no Maturity; send one".into()),
                    Some(sent) => {
                        let maturity = tenors
                            .entry(sent)
                            .or_insert_with(|| {
                                Tenor::parse(sent)
                                    .filter(|_| !sent.parse().is_ok_and(|bare: f64| bare > MOST_BARE_YEARS))
                            })
                            .ok_or_else(|| {
                                format!(
                                    "has the Maturity `{sent}`; send a date such as 2030-06-20, or a tenor such as 5Y"
                                )
                            });
                        maturity?.years(date, DayCount::Actual365)
                    }
                };
                Ok((first_slot(factor) + rank as u32, gross * years.clamp(0.25, 1.0) * rate))
            });
            match point {
                Ok((slot, amount)) => collector.add(row, slot, amount),
                Err(why) => {
                    let name = text("obligor_id").or(text("tranche")).unwrap_or_default();
                    collector.fault(row, "the default risk", &format!("to `{name}` {why}"));
                }
            }
        }
        collector.finish()
    }

    /// A short may come signed, or with a Direction and no signs.
    fn gross(&self, row: usize, loss_given_default: Option<f64>) -> Result<f64, String> {
        let [sent, notional, value] =
            ["gross_jtd", "notional", "market_value"].map(|name| number(self.rows, name, row));
        let direction = self.rows.get("direction").and_then(|texts| texts.text(row));
        let is_short = direction.map(|direction| match &*squashed(direction) {
            "long" | "l" => Ok(false),
            "short" | "s" => Ok(true),
            _ => Err(format!("has the Direction `{direction}`; send long or short")),
        });
        match (sent, notional.filter(|&notional| notional != 0.0), value) {
            (Some(sent), Some(notional), _) if sent * notional < 0.0 && direction.is_none() => {
                return Err("has a GrossJTD and a Notional of opposite signs; send its Direction".into());
            }
            // A swap's mark-to-market, or a price, would all but wipe the exposure out.
            (None, Some(notional), Some(value)) if value / notional < LEAST_PRICE => {
                return Err(format!(
                    "has the Notional {notional} and the MarketValue {value}, which cannot be the value of that much debt; send its GrossJTD"
                ));
            }
            _ => {}
        }
        let (amount, size) = match (sent, loss_given_default, notional, value) {
            (Some(amount), ..) | (None, None, _, Some(amount)) | (None, Some(1.0), None, Some(amount)) => {
                (amount, amount)
            }
            (None, Some(loss), Some(notional), Some(value)) => {
                (loss * notional + (value - notional), if notional == 0.0 { value } else { notional })
            }
            _ => return Err("has no amount; send its GrossJTD, or its Notional and MarketValue".into()),
        };
        let amount = if size < 0.0 { amount.min(0.0) } else { amount.max(0.0) };
        match is_short.transpose()? {
            Some(false) if size < 0.0 => Err("is long, and its amount is negative; correct one of the two".into()),

            Some(true) => Ok(-amount.abs()),
            _ => Ok(amount),
        }
    }
}
