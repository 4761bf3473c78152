//! What the rules make of each risk factor that was sent: its bucket, what it nets with, and its weights.
//!
//! The descriptions are those of all entities. So a fault in one counts only when a sensitivity comes to it.

use std::borrow::Cow;

use hashbrown::HashMap;
use ruleoff_column::Rows;

use super::layout::{FLAT_CURVES, Factor, Kind};
use super::parameters::{Cited, DELTA_WEIGHT, Parameters, is_currency, plain};
use crate::classes::{Measure, RiskClass};

/// Where a vector's values go.
pub(super) struct Place {
    /// Among all that were described.
    pub factor: usize,
    /// Its slots within the factor's.
    pub vertices: std::ops::Range<u32>,
    /// Whether it is a delta that curvature's shock moves.
    pub is_shocked: bool,
}

/// By class, measure and risk factor. A fault reads on from "the delta of trade T1 to `X`".
pub(super) type Places<'a> = HashMap<(RiskClass, Measure, &'a str), Result<Place, String>>;

#[derive(Clone, Copy)]
struct Sent<'a> {
    class: RiskClass,
    measure: Measure,
    risk_factor: &'a str,
    underlying: &'a str,
    ty: Option<&'a str>,
    location: Option<&'a str>,
    counter_currency: Option<&'a str>,
    bucket: Option<&'a str>,
    rating: Option<&'a str>,
}

/// Adds to `described`.
pub(super) fn describe<'a>(
    [factors, underlyings]: [&'a Rows; 2],
    parameters: &'a Parameters,
    described: &mut Vec<Factor<'a>>,
) -> Places<'a> {
    let text = |rows: &'a Rows, name: &str, row: usize| rows.get(name)?.text(row);
    let key = |rows, row| Some((text(rows, "risk_class", row)?, text(rows, "underlying", row)?));
    let underlying_rows: HashMap<_, _> = (0..underlyings.len()).map(|row| (key(underlyings, row), row)).collect();
    let sent = |row: usize| {
        let of_underlying = underlying_rows.get(&key(factors, row));
        let of_underlying = |name| text(underlyings, name, *of_underlying?);
        Some(Sent {
            class: RiskClass::ALL.into_iter().find(|class| Some(class.name()) == text(factors, "risk_class", row))?,
            measure: Measure::named(text(factors, "measure", row)?)?,
            risk_factor: text(factors, "risk_factor", row)?,
            underlying: text(factors, "underlying", row)?,
            ty: text(factors, "risk_factor_type", row),
            location: text(factors, "commodity_location", row),
            counter_currency: text(factors, "fx_counter_currency", row),
            bucket: of_underlying("bucket"),
            rating: of_underlying("csr_rating"),
        })
    };
    let place = |sent: Sent<'a>| {
        let place = sent.placed(parameters, described.len()).map(|(factor, place)| {
            described.push(factor);
            place
        });
        ((sent.class, sent.measure, sent.risk_factor), place)
    };
    (0..factors.len()).filter_map(sent).map(place).collect()
}

impl<'a> Sent<'a> {
    fn placed(self, parameters: &'a Parameters, number: usize) -> Result<(Factor<'a>, Place), String> {
        let Sent { class, measure, .. } = self;
        let (sent_bucket, ty) = (self.bucket(parameters)?, self.ty()?);
        let whole = parameters.of_bucket(class, "part_of_bucket", &sent_bucket);
        let bucket = whole.map_or(sent_bucket.clone(), |whole| whole.to_string().into());
        let weight = |name: &str, bucket: &str, label: &str| {
            parameters
                .find(class.name(), name, bucket, label)
                .ok_or_else(|| format!("has no {name} in frtb.parameters"))
        };
        let delta_weights = |bucket: &str| -> Result<Vec<Cited>, String> {
            match class {
                RiskClass::Girr => Kind::Sensitivity(class, Measure::Delta)
                    .slots()
                    .iter()
                    .map(|slot| weight(DELTA_WEIGHT, bucket, slot))
                    .collect(),
                RiskClass::Equity => Ok(vec![weight(DELTA_WEIGHT, bucket, ty)?]),
                RiskClass::Fx => Ok(vec![weight(DELTA_WEIGHT, bucket, parameters.currency)?]),
                _ => {
                    let grade = parameters.grade(self.rating.unwrap_or("unrated"));
                    let covered = || parameters.find(class.name(), "covered_bond_weight", bucket, &grade);
                    let covered = parameters.settings.covered_bonds.then(covered).flatten();
                    let usual = weight(DELTA_WEIGHT, bucket, &grade)?;
                    Ok(vec![covered.filter(|covered| covered.is_own || !usual.is_own).unwrap_or(usual)])
                }
            }
        };
        let weights = match measure {
            Measure::Delta => delta_weights(&sent_bucket)?,
            Measure::Vega => vec![weight("vega_weight", &bucket, "")?],
            Measure::Curvature => {
                let of_bucket =
                    weight(DELTA_WEIGHT, &bucket, "").ok().filter(|_| class.is_csr() || class == RiskClass::Commodity);
                let highest = delta_weights(&sent_bucket)?
                    .into_iter()
                    .chain(of_bucket)
                    .max_by(|a, b| a.value.total_cmp(&b.value));
                highest.into_iter().collect()
            }
        };
        let name = match (class, measure) {
            (RiskClass::Fx, _) | (RiskClass::Girr, Measure::Vega | Measure::Curvature) => "",
            _ => self.underlying,
        };
        // What is not known to be the same does not net.
        let unknown = if self.risk_factor == self.underlying { "" } else { self.risk_factor };
        let basis = match class {
            _ if measure != Measure::Delta => "",
            RiskClass::Girr | RiskClass::Fx => "",
            RiskClass::Commodity => self.location.unwrap_or(unknown),
            _ if ty.is_empty() => unknown,
            _ => ty,
        };
        let count = class.vertices(measure).len() as u32;
        let vertices = match (FLAT_CURVES.iter().position(|flat| *flat == ty).map(|nth| nth as u32), measure) {
            (_, Measure::Curvature) => 0..2,
            (None, _) => 0..class.vertex_count(measure, None).max(1) as u32,
            (Some(nth), Measure::Delta) => count + nth..count + nth + 1,
            (Some(nth), Measure::Vega) => count * (count + nth)..count * (count + nth + 1),
        };
        let divisor = self.divisor(parameters, &bucket).filter(|_| measure != Measure::Vega);
        let factor = Factor { kind: Kind::Sensitivity(class, measure), bucket, name, basis, weights, divisor };
        Ok((factor, Place { factor: number, vertices, is_shocked: measure == Measure::Delta && !has_no_curvature(ty) }))
    }

    /// In capitals, or empty where the class does not go by it.
    fn ty(self) -> Result<&'static str, String> {
        let (known, default): (&[&str], _) = match self.class {
            RiskClass::Girr => (&["YIELD", FLAT_CURVES[0], FLAT_CURVES[1]], "YIELD"),
            RiskClass::Equity => (&["SPOT", "REPO"], "SPOT"),
            class if class.is_csr() && self.measure == Measure::Delta => (&["BOND", "CDS"], ""),
            _ => return Ok(""),
        };
        let Some(sent) = self.ty else { return Ok(default) };
        match known.iter().find(|known| known.eq_ignore_ascii_case(sent)) {
            None => {
                Err(format!("has the Type `{sent}`, which has no weight; send {}", known.join(" or ").to_lowercase()))
            }
            Some(&ty)
                if self.measure == Measure::Curvature && has_no_curvature(ty)
                    || (self.measure, ty) == (Measure::Vega, "REPO") =>
            {
                Err(format!(
                    "has the Type `{sent}`, for which the rules have no such risk factor; leave the row out of the file"
                ))
            }
            Some(ty) => Ok(ty),
        }
    }

    fn bucket(self, parameters: &Parameters) -> Result<Cow<'a, str>, String> {
        let bucket = plain(self.bucket.ok_or_else(|| {
            let remedy = match self.class {
                RiskClass::Girr => "its GIRRCcy",
                RiskClass::Commodity | RiskClass::Fx => "its Bucket",
                _ => "its Bucket, or a bucket file with a line for it",
            };
            format!("has no bucket; send {remedy}")
        })?);
        match self.class {
            RiskClass::Fx => self.currencies(&bucket, parameters.currency).map(Cow::from),
            RiskClass::Girr if is_currency(&bucket) => Ok(bucket),
            RiskClass::Girr => {
                Err(format!("is in the bucket `{bucket}`, which is no currency's code; correct its Bucket or GIRRCcy"))
            }
            class if parameters.has_bucket(class, &bucket) => Ok(bucket),
            _ => Err(format!(
                "is in the bucket `{bucket}`, which has no weight under the rules `{}`; correct its Bucket",
                parameters.settings.rules()
            )),
        }
    }

    /// The bucket of an exchange rate. `sent` is a currency, or a pair such as EURUSD or EUR/USD.
    fn currencies(self, sent: &str, reporting: &str) -> Result<String, String> {
        let letters: String = sent.chars().filter(|c| !" /-_.".contains(*c)).collect();
        let (first, second) = letters.split_at_checked(3).unwrap_or((&letters, ""));
        let second = if second.is_empty() { self.counter_currency.unwrap_or(reporting) } else { second };
        match self.measure {
            _ if !is_currency(first) || !is_currency(second) => {
                Err(format!("is to `{sent}`, which is no currency's code; correct its Underlying"))
            }
            _ if first == second => Err(format!(
                "is to {first} against itself, which has no weight; correct its Underlying or FxCounterCcy"
            )),
            Measure::Vega if letters.len() == 3 && self.counter_currency.is_none() => {
                Err("has no pair of currencies; send its FxCounterCcy".into())
            }
            Measure::Vega => Ok(format!("{}/{}", first.min(second), first.max(second))),
            _ if second == reporting => Ok(first.into()),
            _ if first == reporting => Err(format!(
                "is to {first} against {second}, the wrong way round; send it to {second} against {first}, which changes its sign"
            )),
            _ => Err(format!(
                "is to {first} against {second}, and the rules ask for it against the reporting currency; send it with the FxCounterCcy {reporting}"
            )),
        }
    }

    fn divisor(self, parameters: &'a Parameters, bucket: &str) -> Option<Cited<'a>> {
        let of = |currency: &str| parameters.find(self.class.name(), "sqrt2_divisor", currency, "");
        match self.class {
            RiskClass::Girr if parameters.settings.girr_sqrt2 => {
                of(bucket).or_else(|| of("REPORTING").filter(|_| bucket == parameters.currency))
            }
            RiskClass::Fx if parameters.settings.fx_sqrt2 => of(parameters.currency).and(of(bucket)),
            _ => None,
        }
    }
}

fn has_no_curvature(ty: &str) -> bool {
    FLAT_CURVES.contains(&ty) || ty == "REPO"
}
