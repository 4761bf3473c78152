//! The rules that capital is charged by, and their built-in weights and correlations.

use crate::Date;
use crate::document::{Keys, Node, Result};

/// A cell of it may have a list, parted by `;`. The line then stands for each pairing.
const PARAMETERS: &str = include_str!("../../calculations/frtb-parameters.csv");

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Rules {
    #[default]
    Basel,
    Eu,
    Uk,
}

const RULES: [(&str, Rules); 3] = [("basel", Rules::Basel), ("eu", Rules::Eu), ("uk", Rules::Uk)];

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Capital {
    rules: Rules,
    /// The reporting currency.
    pub currency: Option<String>,
    pub girr_sqrt2: bool,
    pub fx_sqrt2: bool,
    pub covered_bonds: bool,
}

/// One built-in weight or correlation.
#[derive(Clone, Copy, Debug)]
pub struct Parameter {
    pub risk_class: &'static str,
    pub name: &'static str,
    pub bucket: &'static str,
    /// A tenor, a rating, or the other bucket of a pair.
    pub label: &'static str,
    pub value: f64,
    pub paragraph: &'static str,
    pub effective_date: Date,
}

impl Parameter {
    /// In place of a bucket or a label.
    pub const ANY: &str = "ANY";
}

impl Capital {
    pub(super) const KEYS: [&str; 5] = ["rules", "currency", "girr_sqrt2", "fx_sqrt2", "covered_bonds"];

    pub(super) fn read(keys: &Keys) -> Result<Capital> {
        let currency = |node: Node| {
            let code = node.text()?;
            let is_code = code.len() == 3 && code.bytes().all(|byte| byte.is_ascii_alphabetic());
            let error = || code.place.error(format!("`{}` is not a currency's code, such as EUR", code.value));
            is_code.then(|| crate::currency_code(&code).into_owned()).ok_or_else(error)
        };
        Ok(Capital {
            rules: keys.or_default("rules", |node| node.choice(&RULES))?,
            currency: keys.get("currency", currency)?,
            girr_sqrt2: keys.or_default("girr_sqrt2", Node::boolean)?,
            fx_sqrt2: keys.or_default("fx_sqrt2", Node::boolean)?,
            covered_bonds: keys.or_default("covered_bonds", Node::boolean)?,
        })
    }

    /// `basel`, `eu` or `uk`.
    pub fn rules(&self) -> &'static str {
        RULES[self.rules as usize].0
    }

    /// Fingerprints are made of this, so its spelling is part of the store's format.
    pub(crate) fn definition(&self) -> String {
        let Capital { currency, girr_sqrt2, fx_sqrt2, covered_bonds, .. } = self;
        format!(" {} {} {girr_sqrt2} {fx_sqrt2} {covered_bonds}", self.rules(), currency.as_deref().unwrap_or_default())
    }

    /// Those of its rules.
    pub fn parameters(&self) -> Vec<Parameter> {
        let each = |list: &'static str| list.split(';').map(|item| if item.is_empty() { Parameter::ANY } else { item });
        let mut all = Vec::new();
        for line in PARAMETERS.lines().skip(1) {
            let [rules, date, classes, name, buckets, labels, value, paragraph] = Vec::from_iter(line.split(','))[..]
            else {
                continue;
            };
            let (Ok(effective_date), Ok(value)) = (date.parse(), value.parse()) else { continue };
            for risk_class in each(classes).filter(|_| each(rules).any(|rules| ["all", self.rules()].contains(&rules)))
            {
                for (bucket, label) in each(buckets).flat_map(|bucket| each(labels).map(move |label| (bucket, label))) {
                    all.push(Parameter { risk_class, name, bucket, label, value, paragraph, effective_date });
                }
            }
        }
        all
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn each_line_is_read_and_no_parameter_stands_twice() {
        for line in PARAMETERS.lines().skip(1) {
            let cells: Vec<&str> = line.split(',').collect();
            assert!(cells.len() == 8 && cells[1].parse::<Date>().is_ok() && cells[6].parse::<f64>().is_ok(), "{line}");
        }
        for (_, rules) in RULES {
            let mut seen = BTreeSet::new();
            for known in (Capital { rules, ..Capital::default() }).parameters() {
                let pair = BTreeSet::from([known.bucket, known.label]);
                assert!(seen.insert((known.risk_class, known.name, pair)), "{known:?}");
            }
        }
    }
}
