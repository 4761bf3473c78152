//! The `[frtb]` section of `ruleoff.toml`: how sensitivities are put on their vertices when they are read, and how capital
//! is charged.

mod capital;

pub use capital::{Capital, Parameter};

use crate::document::{Node, Result};

/// The feed that takes all of FRTB's files, and the schema of their tables.
pub const FRTB: &str = "frtb";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum DayCount {
    #[default]
    Actual365,
    Actual360,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Interpolation {
    #[default]
    Linear,
    /// Halfway goes to the earlier vertex.
    Nearest,
}

impl Interpolation {
    pub const NAMES: [(&str, Interpolation); 2] =
        [("linear", Interpolation::Linear), ("nearest", Interpolation::Nearest)];
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Frtb {
    pub day_count: DayCount,
    pub interpolation: Interpolation,
}

impl Frtb {
    /// Fingerprints are made of this, so its spelling is part of the store's format.
    pub(crate) fn definition(self) -> String {
        let day_count = match self.day_count {
            DayCount::Actual365 => "Actual365",
            DayCount::Actual360 => "Actual360",
        };
        let interpolation = match self.interpolation {
            Interpolation::Linear => "Linear",
            Interpolation::Nearest => "Nearest",
        };
        format!("Frtb {{ day_count: {day_count}, interpolation: {interpolation} }}")
    }
}

pub(crate) fn read(section: Node) -> Result<(Frtb, Capital)> {
    let keys = section.keys(&[&["day_count", "interpolation"], &Capital::KEYS[..]].concat())?;
    let day_counts = [("actual/365", DayCount::Actual365), ("actual/360", DayCount::Actual360)];
    let frtb = Frtb {
        day_count: keys.or_default("day_count", |node| node.choice(&day_counts))?,
        interpolation: keys.or_default("interpolation", |node| node.choice(&Interpolation::NAMES))?,
    };
    Ok((frtb, Capital::read(&keys)?))
}
