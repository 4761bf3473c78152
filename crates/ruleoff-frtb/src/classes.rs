//! Risk classes and measures, and the vertices that the Basel Committee gives them.

/// The parameter set whose vertices are built in.
pub const BCBS: &str = "BCBS";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Measure {
    Delta,
    Vega,
    Curvature,
}

impl Measure {
    pub const ALL: [Measure; 3] = [Measure::Delta, Measure::Vega, Measure::Curvature];

    pub fn name(self) -> &'static str {
        ["Delta", "Vega", "Curvature"][self as usize]
    }

    pub fn table(self) -> &'static str {
        ["frtb.delta", "frtb.vega", "frtb.curvature"][self as usize]
    }

    pub fn named(name: &str) -> Option<Measure> {
        Measure::ALL.into_iter().find(|measure| measure.name().eq_ignore_ascii_case(name))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum RiskClass {
    Girr,
    CsrNonSec,
    CsrSecNonCtp,
    CsrSecCtp,
    Equity,
    Commodity,
    Fx,
}

use RiskClass::{Commodity, CsrNonSec, CsrSecCtp, CsrSecNonCtp, Equity, Fx, Girr};

/// Whether a GIRR risk factor of this Type has no tenors: its delta is one amount, and its vega needs just one axis.
pub fn is_flat(risk_factor_type: Option<&str>) -> bool {
    risk_factor_type.is_some_and(|ty| ["inflation", "basis"].iter().any(|flat| ty.eq_ignore_ascii_case(flat)))
}

impl RiskClass {
    pub const ALL: [RiskClass; 7] = [Girr, CsrNonSec, CsrSecNonCtp, CsrSecCtp, Equity, Commodity, Fx];

    pub fn name(self) -> &'static str {
        ["GIRR", "CSR non-Sec", "CSR Sec non-CTP", "CSR Sec CTP", "Equity", "Commodity", "FX"][self as usize]
    }

    /// Whatever its case, spacing and punctuation.
    pub fn named(name: &str) -> Option<RiskClass> {
        fn letters(name: &str) -> impl Iterator<Item = char> {
            name.chars().filter(|c| c.is_alphanumeric()).map(|c| c.to_ascii_lowercase())
        }
        RiskClass::ALL.into_iter().find(|class| letters(class.name()).eq(letters(name)))
    }

    pub fn is_csr(self) -> bool {
        matches!(self, CsrNonSec | CsrSecNonCtp | CsrSecCtp)
    }

    /// In years.
    pub fn vertices(self, measure: Measure) -> &'static [f64] {
        match (measure, self) {
            (Measure::Curvature, _) | (Measure::Delta, Equity | Fx) => &[],
            (Measure::Delta, Girr) => &[0.25, 0.5, 1.0, 2.0, 3.0, 5.0, 10.0, 15.0, 20.0, 30.0],
            (Measure::Delta, Commodity) => &[0.0, 0.25, 0.5, 1.0, 2.0, 3.0, 5.0, 10.0, 15.0, 20.0, 30.0],
            _ => &[0.5, 1.0, 3.0, 5.0, 10.0],
        }
    }

    /// Whether the vertices apply to the underlying's maturity as well as to the option's.
    pub fn has_two_axes(self, measure: Measure) -> bool {
        (self, measure) == (Girr, Measure::Vega)
    }

    /// How many values a vector on the vertices has. None for a risk factor that has just one amount.
    pub fn vertex_count(self, measure: Measure, risk_factor_type: Option<&str>) -> usize {
        match self.vertices(measure).len() {
            _ if (self, measure) == (Girr, Measure::Delta) && is_flat(risk_factor_type) => 0,
            count if self.has_two_axes(measure) => count * count,
            count => count,
        }
    }
}
