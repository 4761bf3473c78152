//! The weights and correlations of one date: the built-in ones, with the user's own laid over them.

use std::borrow::Cow;

use ruleoff_column::Rows;
use ruleoff_schema::{Capital, Parameter, suggestion, thousands};

use crate::classes::RiskClass;

const ANY: &str = Parameter::ANY;
const MOST_OWN_ROWS: usize = 10_000;
pub(super) const DELTA_WEIGHT: &str = "delta_weight";

/// A parameter's value, and where it is from.
#[derive(Clone, Copy)]
pub(super) struct Cited<'a> {
    pub value: f64,
    pub paragraph: &'a str,
    pub is_own: bool,
}

struct Known {
    /// The class and the parameter's name.
    of: (&'static str, &'static str),
    bucket: String,
    label: String,
    value: f64,
    paragraph: String,
    is_own: bool,
}

pub(super) struct Parameters<'a> {
    pub settings: &'a Capital,
    pub currency: &'a str,
    /// In the order of class and name.
    all: Vec<Known>,
}

/// A bucket or a label as it is compared: in capitals, and a number without idle zeros.
pub(super) fn plain(text: &str) -> Cow<'_, str> {
    let is_padded = text.starts_with('0') || text.contains('.');
    match text.parse::<f64>() {
        Ok(number) if is_padded => number.to_string().into(),
        _ if text.chars().any(char::is_lowercase) => text.to_uppercase().into(),
        _ => text.into(),
    }
}

pub(super) fn is_currency(code: &str) -> bool {
    code.len() == 3 && code.bytes().all(|byte| byte.is_ascii_uppercase())
}

impl<'a> Parameters<'a> {
    pub fn new(settings: &'a Capital, own: &Rows) -> Result<Parameters<'a>, String> {
        let currency = settings.currency.as_deref().ok_or(
            "capital needs a reporting currency; in ruleoff.toml, under [frtb], write for example `currency = \"USD\"`",
        )?;
        if own.len() > MOST_OWN_ROWS {
            return Err(format!(
                "frtb.own_parameters has more than {} rows in effect, which is the limit",
                thousands(MOST_OWN_ROWS)
            ));
        }
        let built_in = settings.parameters();
        let known = |built_in: &Parameter| Known {
            of: (built_in.risk_class, built_in.name),
            bucket: built_in.bucket.into(),
            label: built_in.label.into(),
            value: built_in.value,
            paragraph: built_in.paragraph.into(),
            is_own: false,
        };
        let mut all: Vec<Known> = built_in.iter().map(known).collect();
        for row in 0..own.len() {
            let named = || {
                format!("frtb.own_parameters has {}", own.describe(row, ["risk_class", "parameter", "bucket", "label"]))
            };
            let next = checked(own, row, settings, &built_in).map_err(|why| format!("{}, {why}", named()))?;
            let is_same = |other: &Known| {
                let pairs = [(&other.bucket, &other.label), (&other.label, &other.bucket)];
                other.of == next.of
                    && pairs[..1 + usize::from(next.of.1.ends_with("gamma"))].contains(&(&next.bucket, &next.label))
            };
            if all[built_in.len()..].iter().any(|other| is_same(other) && other.value != next.value) {
                return Err(format!("{} twice, in two spellings and with two values; end one of the rows", named()));
            }
            all.push(next);
        }
        all.sort_by(|a, b| (a.of, &a.bucket, &a.label).cmp(&(b.of, &b.bucket, &b.label)));
        Ok(Parameters { settings, currency, all })
    }

    fn named(&self, class: &str, name: &str) -> &[Known] {
        &self.all[self.all.partition_point(|known| known.of < (class, name))
            ..self.all.partition_point(|known| known.of <= (class, name))]
    }

    /// An own row goes before a built-in one, and then the row that names more.
    fn best(&self, class: &str, name: &str, keys: &[(&str, &str)]) -> Option<Cited<'_>> {
        let fits = |known: &&Known| {
            keys.iter().any(|&(bucket, label)| {
                [bucket, ANY].contains(&&*known.bucket) && [label, ANY].contains(&&*known.label)
            })
        };
        let best = self
            .named(class, name)
            .iter()
            .filter(fits)
            .max_by_key(|known| (known.is_own, known.bucket != ANY, known.label != ANY));
        best.map(|known| Cited { value: known.value, paragraph: &known.paragraph, is_own: known.is_own })
    }

    pub fn find(&self, class: &str, name: &str, bucket: &str, label: &str) -> Option<Cited<'_>> {
        self.best(class, name, &[(bucket, label)])
    }

    /// Of a pair of buckets, in either order.
    pub fn between(&self, class: RiskClass, name: &str, [a, b]: [&str; 2]) -> Option<f64> {
        self.best(class.name(), name, &[(a, b), (b, a)]).map(|found| found.value)
    }

    pub fn of_bucket(&self, class: RiskClass, name: &str, bucket: &str) -> Option<f64> {
        self.find(class.name(), name, bucket, ANY).map(|found| found.value)
    }

    pub fn grade(&self, rating: &str) -> String {
        grade(self.settings, rating)
    }

    /// Whether the rules have it.
    pub fn has_bucket(&self, class: RiskClass, bucket: &str) -> bool {
        self.named(class.name(), DELTA_WEIGHT).iter().any(|known| !known.is_own && known.bucket == bucket)
    }
}

/// A row that would never be asked for is an error, or a slip of the pen would leave the built-in value in force.
fn checked(own: &Rows, row: usize, settings: &Capital, built_in: &[Parameter]) -> Result<Known, String> {
    let text = |name: &str| own.get(name).and_then(|texts| texts.text(row)).unwrap_or(ANY);
    let unknown = |what: &str, sent: &str, known: Vec<&str>| {
        let known = std::collections::BTreeSet::from_iter(known);
        format!(
            "but there is no such {what}; {}. `select * from frtb.parameters` shows them all",
            suggestion(sent, known)
        )
    };
    let class = RiskClass::named(text("risk_class")).map_or(text("risk_class"), |class| class.name());
    let of_class: Vec<&Parameter> =
        built_in.iter().filter(|known| known.risk_class.eq_ignore_ascii_case(class)).collect();
    let alike: Vec<&Parameter> =
        of_class.iter().copied().filter(|known| known.name.eq_ignore_ascii_case(text("parameter"))).collect();
    let Some(first) = alike.first() else {
        return Err(match of_class.is_empty() {
            true => unknown("risk class", class, built_in.iter().map(|known| known.risk_class).collect()),
            false => unknown("parameter", text("parameter"), of_class.iter().map(|known| known.name).collect()),
        });
    };
    let is_rating = first.name == "default_weight"
        || first.name.ends_with("_weight") && RiskClass::named(class).is_some_and(RiskClass::is_csr);
    let (bucket, label) = match text("label") {
        rating if is_rating && rating != ANY => (plain(text("bucket")), grade(settings, rating).into()),
        label => (plain(text("bucket")), plain(label)),
    };
    // A part of a bucket has only a delta weight of its own, and only a divisor is asked for by the reporting currency.
    let is_asked_for = |name: &&str| match *name {
        "REPORTING" => first.name == "sqrt2_divisor",
        _ => {
            first.name == DELTA_WEIGHT
                || !of_class.iter().any(|known| (known.name, known.bucket) == ("part_of_bucket", name))
        }
    };
    let buckets: Vec<&str> = of_class.iter().map(|known| known.bucket).filter(is_asked_for).chain([ANY]).collect();
    let is_pair = |name: &str| name.split_once('/').is_some_and(|(a, b)| is_currency(a) && is_currency(b) && a < b);
    let is_bucket = |name: &str| match RiskClass::named(class) {
        Some(RiskClass::Fx) if first.name.starts_with("vega") => name == ANY || is_pair(name),
        Some(RiskClass::Fx) if first.name == "gamma" && is_pair(name) => true,
        Some(RiskClass::Girr | RiskClass::Fx) if is_currency(name) => true,
        _ => buckets.contains(&name),
    };
    if !is_bucket(&bucket) && first.risk_class == RiskClass::Fx.name() {
        return Err(
            "but the bucket of FX is a currency or, for vega, a pair in the order of the alphabet, such as EUR/USD"
                .into(),
        );
    }
    if !is_bucket(&bucket) {
        return Err(unknown("bucket", &bucket, buckets));
    }
    let mut labels: Vec<&str> = alike.iter().map(|known| known.label).chain([ANY]).collect();
    let is_of_a_pair =
        first.name.ends_with("gamma") || (first.risk_class, first.name) == (RiskClass::Fx.name(), DELTA_WEIGHT);
    if first.name == DELTA_WEIGHT && RiskClass::named(class).is_some_and(RiskClass::is_csr) {
        labels.extend(built_in.iter().filter(|known| known.name == "default_weight").map(|known| known.label));
    }
    if !(labels.contains(&&*label) || is_of_a_pair && is_bucket(&label)) {
        return Err(unknown("label", &label, labels));
    }
    let value = own.get("value").and_then(|values| values.double(row));
    let value = match (first.name, value) {
        ("part_of_bucket", _) => Err("which cannot be changed"),
        ("sqrt2_divisor", value) => {
            value.filter(|value| (1.0..=2.0).contains(value)).ok_or("whose value must be from 1 to 2")
        }
        ("other_sector" | "outside_root", value) => {
            value.filter(|value| [0.0, 1.0].contains(value)).ok_or("whose value must be 0 or 1")
        }
        (_, value) => value
            .filter(|value| (0.0..=1.0).contains(value))
            .ok_or("whose value must be a fraction from 0 to 1, such as 0.017 for 1.7%"),
    }?;
    let cited = own.get("paragraph").and_then(|texts| texts.text(row)).map(|paragraph| format!(": {paragraph}"));
    let paragraph = format!("frtb.own_parameters{}", cited.unwrap_or_default());
    Ok(Known {
        of: (first.risk_class, first.name),
        bucket: bucket.into(),
        label: label.into(),
        value,
        paragraph,
        is_own: true,
    })
}

/// A grade of the rules, from an agency's rating or a credit quality step.
fn grade(settings: &Capital, rating: &str) -> String {
    let letters: String = rating.chars().filter(char::is_ascii_alphanumeric).collect::<String>().to_uppercase();
    let grade: String = match letters.trim_end_matches(|c: char| c.is_ascii_digit()) {
        "" | "CQS" | "STEP" => format!("CQS{}", letters.trim_start_matches(char::is_alphabetic)),
        "BAA" => "BBB".into(),
        "BA" => "BB".into(),
        "CAA" | "CA" | "CC" | "C" => "CCC".into(),
        "NR" | "NOTRATED" => "UNRATED".into(),
        "D" | "SD" | "RD" | "DEFAULT" => "DEFAULTED".into(),
        other => other.into(),
    };
    let step = [("AAA", 1), ("AA", 1), ("A", 2), ("BBB", 3), ("BB", 4), ("B", 5), ("CCC", 6)]
        .into_iter()
        .find(|step| step.0 == grade);
    step.filter(|_| settings.rules() == "eu").map_or(grade, |(_, step)| format!("CQS{step}"))
}
