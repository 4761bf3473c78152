//! Correlations, in a form that needs no matrix of all pairs.
//!
//! Within a bucket, ρ depends on two vertices, and otherwise only on whether the names agree and whether the bases do. So
//! Σ ρ WS WS over all pairs follows from the sums by vertex at four levels:
//!
//! ```text
//! level       pairs that it covers         its coefficient
//! bucket      all                          ρ(other name, other basis)
//! basis       those of one basis           ρ(other name, same basis) less the bucket's
//! name        those of one name            ρ(same name, other basis) less the bucket's
//! factor      those of one name and basis  ρ(same name, same basis) less the three above
//! ```
//!
//! A scenario changes the finished ρ, which keeps this form.

use super::ByScenario;
use super::layout::Kind;
use super::parameters::Parameters;
use crate::classes::{Measure, RiskClass};

pub(super) const LEVELS: usize = 4;

pub(super) enum Within {
    /// By scenario and level, from the factor's to the bucket's: a coefficient for each pair of vertices.
    Levels(Box<ByScenario<[Vec<f64>; LEVELS]>>),
    /// Between two names.
    Curvature(ByScenario),
    /// Amounts add up, and none offsets another.
    Nothing,
}

pub(super) fn in_scenarios(correlation: f64) -> ByScenario {
    [(2.0 * correlation - 1.0).max(0.75 * correlation), correlation, (1.25 * correlation).min(1.0)]
}

pub(super) fn gamma(parameters: &Parameters, class: RiskClass, pair: [&str; 2]) -> f64 {
    ["gamma", "grade_gamma"].iter().filter_map(|name| parameters.between(class, name, pair)).product()
}

fn decayed(rate: f64, a: f64, b: f64) -> f64 {
    (-rate * (a - b).abs() / a.min(b)).exp()
}

pub(super) fn within(parameters: &Parameters, kind: Kind, bucket: &str) -> Within {
    let Kind::Sensitivity(class, measure) = kind else { return Within::Nothing };
    if parameters.of_bucket(class, "other_sector", bucket) == Some(1.0) {
        return Within::Nothing;
    }
    // A class lacks a parameter only where its risk factors cannot differ in that respect.
    let [name, tenor, basis, inflation, tenor_decay, floor, vega_decay] = [
        "name_correlation",
        "tenor_correlation",
        "basis_correlation",
        "inflation_correlation",
        "tenor_decay",
        "tenor_floor",
        "vega_decay",
    ]
    .map(|parameter| parameters.of_bucket(class, parameter, bucket).unwrap_or(1.0));
    let (years, unless) = (class.vertices(measure), |is_same: bool, factor: f64| if is_same { 1.0 } else { factor });
    let count = years.len();
    // Among GIRR's yield, inflation and basis, as 0, 1 and 2.
    let across_curves = |a: usize, b: usize| if a.max(b) == 1 { inflation } else { basis };
    let rho = |same_name: bool, same_basis: bool, i: usize, j: usize| match (class, measure) {
        (RiskClass::Girr, Measure::Delta) => match [i, j].map(|slot| (slot + 1).saturating_sub(count)) {
            [0, 0] => decayed(tenor_decay, years[i], years[j]).max(floor) * unless(same_name, name),
            [1, 1] => unless(same_name, name),
            [2, 2] => unless(same_name, basis),
            [a, b] => across_curves(a, b),
        },
        (RiskClass::Girr, _) => {
            let parted = |slot: usize| match slot.checked_sub(count * count) {
                None => (0, years[slot / count], years[slot % count]),
                Some(slot) => (1 + slot / count, years[slot % count], 1.0),
            };
            let (a, b) = (parted(i), parted(j));
            decayed(vega_decay, a.1, b.1)
                * if a.0 == b.0 { decayed(vega_decay, a.2, b.2) } else { across_curves(a.0, b.0) }
        }
        (_, Measure::Delta) => unless(same_name, name) * unless(i == j, tenor) * unless(same_basis, basis),
        _ => unless(same_name, name) * decayed(vega_decay, years[i], years[j]),
    };
    if measure == Measure::Curvature {
        return Within::Curvature(in_scenarios(name * name));
    }
    let (width, mut levels) = (kind.slots().len(), Box::<ByScenario<[Vec<f64>; LEVELS]>>::default());
    for (i, j) in (0..width).flat_map(|i| (0..width).map(move |j| (i, j))) {
        let all = [(true, true), (true, false), (false, true), (false, false)]
            .map(|(name, basis)| in_scenarios(rho(name, basis, i, j)));
        for (scenario, levels) in levels.iter_mut().enumerate() {
            let [both, name, basis, neither] = all.map(|rho| rho[scenario]);
            let coefficients = [(both - name) - (basis - neither), name - neither, basis - neither, neither];
            levels.iter_mut().zip(coefficients).for_each(|(level, coefficient)| level.push(coefficient));
        }
    }
    Within::Levels(levels)
}
