//! Numbers the slots. A class's buckets, a bucket's risk factors and a risk factor's vertices each lie side by side.

use std::borrow::Cow;
use std::ops::Range;

use ruleoff_schema::thousands;

use super::correlations::{self, Within};
use super::parameters::{Cited, Parameters};
use crate::classes::{Measure, RiskClass};

/// Each pair of a class's buckets has a correlation.
const MOST_BUCKETS: usize = 1000;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    Sensitivity(RiskClass, Measure),
    Default(Issue),
    Residual,
}

/// What an exposure to default is in.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Issue {
    NonSec,
    NonCtp,
    Ctp,
}

/// From the highest.
pub(super) const SENIORITIES: [&str; 4] = ["COVERED", "SENIOR", "NON-SENIOR", "EQUITY"];
/// In GIRR, inflation and basis have slots after the yield's, in this order.
pub(super) const FLAT_CURVES: [&str; 2] = ["INFLATION", "BASIS"];

impl Kind {
    pub fn risk_class(self) -> &'static str {
        match self {
            Kind::Sensitivity(class, _) => class.name(),
            Kind::Default(issue) => ["DRC non-Sec", "DRC Sec non-CTP", "DRC Sec CTP"][issue as usize],
            Kind::Residual => "RRAO",
        }
    }

    pub fn measure(self) -> &'static str {
        match self {
            Kind::Sensitivity(_, measure) => ["delta", "vega", "curvature"][measure as usize],
            Kind::Default(_) => "drc",
            Kind::Residual => "rrao",
        }
    }

    /// What each of a risk factor's slots is for.
    pub fn slots(self) -> Vec<String> {
        let years = |class: RiskClass, measure| class.vertices(measure).iter().map(f64::to_string);
        match self {
            Kind::Sensitivity(_, Measure::Curvature) => vec!["up".into(), "down".into()],
            Kind::Sensitivity(class @ RiskClass::Girr, Measure::Delta) => {
                years(class, Measure::Delta).chain(FLAT_CURVES.map(String::from)).collect()
            }
            Kind::Sensitivity(class @ RiskClass::Girr, measure) => {
                let options = || years(class, measure);
                let of_yield =
                    options().flat_map(|option| options().map(move |underlying| format!("{option} on {underlying}")));
                of_yield
                    .chain(
                        FLAT_CURVES
                            .iter()
                            .flat_map(|curve| options().map(move |option| format!("{option} on {curve}"))),
                    )
                    .collect()
            }
            Kind::Sensitivity(class, measure) if !class.vertices(measure).is_empty() => years(class, measure).collect(),
            Kind::Default(Issue::NonSec) => SENIORITIES.map(String::from).into(),
            _ => vec![String::new()],
        }
    }
}

/// What amounts net within: a risk factor but for its vertex, an obligor, or a tranche.
pub(super) struct Factor<'a> {
    pub kind: Kind,
    pub bucket: Cow<'a, str>,
    pub name: &'a str,
    /// Bond or CDS, spot or repo, a place of delivery, or a tranche.
    pub basis: &'a str,
    /// Of each slot, or one for all. That of curvature is the size of its shock.
    pub weights: Vec<Cited<'a>>,
    pub divisor: Option<Cited<'a>>,
}

impl<'a> Factor<'a> {
    fn key(&self) -> (Kind, &str, &str, &str) {
        (self.kind, &self.bucket, self.name, self.basis)
    }

    pub fn cited(&self, vertex: usize) -> Cited<'a> {
        self.weights[vertex.min(self.weights.len() - 1)]
    }

    pub fn weight(&self, vertex: usize) -> f64 {
        self.cited(vertex).value / self.divisor.map_or(1.0, |divisor| divisor.value)
    }
}

pub(super) struct Bucket {
    pub name: String,
    pub slots: Range<u32>,
    /// How many slots each of its factors has.
    pub width: usize,
    pub first_factor: usize,
    pub within: Within,
    pub is_outside_root: bool,
}

impl Bucket {
    /// A slot's factor, and its vertex within that.
    #[inline]
    pub fn place(&self, slot: u32) -> (usize, usize) {
        let (offset, width) = (slot - self.slots.start, self.width as u32);
        (self.first_factor + (offset / width) as usize, (offset % width) as usize)
    }
}

/// One risk class and measure, or one kind of default.
pub(super) struct Class {
    pub kind: Kind,
    pub buckets: Vec<Bucket>,
    /// For each pair of buckets, row by row.
    pub gammas: Vec<f64>,
}

#[derive(Default)]
pub(super) struct Layout<'a> {
    pub classes: Vec<Class>,
    pub factors: Vec<Factor<'a>>,
    pub first_slots: Vec<u32>,
    /// By factor: numbers that tell names apart, and bases.
    pub ids: Vec<[u32; 2]>,
    /// By slot.
    pub weights: Vec<f64>,
}

impl<'a> Layout<'a> {
    /// Also gives where each of `described` went. Those with one key become one factor, and the first of them counts.
    pub fn new(described: Vec<Factor<'a>>, parameters: &Parameters) -> Result<(Layout<'a>, Vec<u32>), String> {
        let mut sorted: Vec<(usize, Factor)> = described.into_iter().enumerate().collect();
        sorted.sort_by(|a, b| a.1.key().cmp(&b.1.key()));
        let (mut layout, mut numbers) = (Layout::default(), vec![0; sorted.len()]);
        let mut bases = ruleoff_column::Interner::default();
        for (place, factor) in sorted {
            if layout.factors.last().is_none_or(|last| last.key() != factor.key()) {
                layout.add(factor, &mut bases, parameters)?;
            }
            numbers[place] = layout.factors.len() as u32 - 1;
        }
        for Class { kind, buckets, gammas } in &mut layout.classes {
            if let Kind::Sensitivity(class, _) = *kind {
                let pairs = buckets.iter().flat_map(|a| buckets.iter().map(|b| [&*a.name, &*b.name]));
                *gammas = pairs.map(|pair| correlations::gamma(parameters, class, pair)).collect();
            }
        }
        Ok((layout, numbers))
    }

    fn add(
        &mut self,
        factor: Factor<'a>,
        bases: &mut ruleoff_column::Interner,
        parameters: &Parameters,
    ) -> Result<(), String> {
        let (kind, start, number) = (factor.kind, self.weights.len() as u32, self.factors.len());
        let mut class = self.classes.pop_if(|class| class.kind == kind).unwrap_or(Class {
            kind,
            buckets: Vec::new(),
            gammas: Vec::new(),
        });
        let mut bucket = match class.buckets.pop_if(|bucket| bucket.name == factor.bucket) {
            Some(bucket) => bucket,
            None if class.buckets.len() >= MOST_BUCKETS && matches!(kind, Kind::Sensitivity(..)) => {
                return Err(format!(
                    "{} {} has more than {} buckets, which is the limit",
                    kind.risk_class(),
                    kind.measure(),
                    thousands(MOST_BUCKETS)
                ));
            }
            None => Bucket {
                name: factor.bucket.to_string(),
                slots: start..start,
                width: kind.slots().len(),
                first_factor: number,
                within: correlations::within(parameters, kind, &factor.bucket),
                is_outside_root: matches!(kind, Kind::Sensitivity(class, _) if parameters.of_bucket(class, "outside_root", &factor.bucket) == Some(1.0)),
            },
        };
        let is_same_name = number > bucket.first_factor && self.factors[number - 1].name == factor.name;
        self.ids.push([if is_same_name { self.ids[number - 1][0] } else { number as u32 }, bases.intern(factor.basis)]);
        self.weights.extend((0..bucket.width).map(|vertex| factor.weight(vertex)));
        bucket.slots.end = self.weights.len() as u32;
        self.first_slots.push(start);
        self.factors.push(factor);
        class.buckets.push(bucket);
        self.classes.push(class);
        Ok(())
    }

    pub fn factor_of(&self, slot: u32) -> usize {
        self.first_slots.partition_point(|&first| first <= slot) - 1
    }
}
