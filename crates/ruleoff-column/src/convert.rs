//! Brings a column's values to a declared type, and spells them out.

use arrow::buffer::ScalarBuffer;
use chrono::DateTime;
use num_bigint::BigInt;
use ruleoff_schema::{Date, Type};

use crate::{Column, Exact, Units, Values};

/// A value that its type cannot hold.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{value} does not fit {ty}")]
pub struct Misfit {
    pub row: usize,
    pub value: String,
    pub ty: String,
}

/// Spells whole units, given as digits with an optional sign, that stand at `scale`. Trailing zeros are dropped down to
/// `least` decimals, and added up to it.
pub fn format_decimal(units: &str, scale: u32, least: u32) -> String {
    let (sign, digits) = units.strip_prefix('-').map_or(("", units), |digits| ("-", digits));
    let digits = format!("{digits:0>width$}", width = scale as usize + 1);
    let (whole, fraction) = digits.split_at(digits.len() - scale as usize);
    match format!("{:0<least$}", fraction.trim_end_matches('0'), least = least as usize) {
        fraction if fraction.is_empty() => format!("{sign}{whole}"),
        fraction => format!("{sign}{whole}.{fraction}"),
    }
}

impl Exact {
    fn spelled(&self, row: usize, least: u32) -> String {
        let units = self.units.narrow().map_or_else(|| self.units.at(row).to_string(), |units| units[row].to_string());
        format_decimal(&units, self.scale, least)
    }

    /// The nearest double of each row, which does not depend on the scale that it is held at.
    fn doubles(&self) -> ScalarBuffer<f64> {
        let power = 10f64.powi(self.scale as i32);
        let nearest = |row: usize| match self.units.narrow().map(|units| units[row]) {
            Some(unit) if unit.unsigned_abs() < 1 << 53 && self.scale <= 15 => unit as f64 / power,
            _ => self.spelled(row, 0).parse().unwrap_or(f64::NAN),
        };
        (0..self.len()).map(nearest).collect()
    }

    /// Each double as the shortest decimal that reads back as it. What is not finite gives zero.
    fn from_doubles(numbers: &[f64]) -> Exact {
        let spelled: Vec<String> = numbers.iter().map(f64::to_string).collect();
        let parts = || spelled.iter().map(|text| text.split_once('.').unwrap_or((text, "")));
        let scale = parts().map(|(_, fraction)| fraction.len()).max().unwrap_or(0);
        let units = parts().map(|(whole, fraction)| format!("{whole}{fraction:0<scale$}").parse::<BigInt>());
        Exact { units: Units::Big(units.map(Result::unwrap_or_default).collect()).narrowed(), scale: scale as u32 }
    }
}

impl Column {
    /// A row's value as output shows it. `None` is null.
    pub fn spelled(&self, row: usize, ty: Type) -> Option<String> {
        if self.is_null(row) {
            return None;
        }
        Some(match (self.values(), ty, self.integer(row)) {
            (Values::Text(codes, dictionary), ..) => dictionary.get(codes[row]).to_string(),
            (Values::Double(numbers), ..) => numbers[row].to_string(),
            (Values::List(lists), ..) => {
                lists.range(row).map(|item| lists.items.shown(item, Type::Text)).collect::<Vec<_>>().join(";")
            }
            (_, Type::Boolean, Some(truth)) => (truth == 1).to_string(),
            (_, Type::Date, Some(days)) => Date::from_days(days).to_string(),
            (_, Type::Timestamp, Some(micros)) => {
                DateTime::from_timestamp_micros(micros)?.format("%Y-%m-%dT%H:%M:%S%.f").to_string()
            }
            (Values::Exact(exact), Type::Decimal { scale, .. }, _) if !ty.drops_trailing_zeros() => {
                exact.spelled(row, scale.into())
            }
            (Values::Exact(exact), ..) => exact.spelled(row, 0),
        })
    }

    /// A row's value for a message.
    pub fn shown(&self, row: usize, ty: Type) -> String {
        self.spelled(row, ty).unwrap_or_else(|| "null".into())
    }

    /// The values of a column of numbers, as doubles.
    pub fn doubles(&self) -> ScalarBuffer<f64> {
        match self.values() {
            Values::Double(numbers) => numbers.clone(),
            Values::Exact(exact) => exact.doubles(),
            Values::Text(..) | Values::List(_) => vec![f64::NAN; self.len()].into(),
        }
    }

    /// Converts from type `from` to `to`, which is the same, text, or a number as `from` is. Numbers are rounded half
    /// away from zero. Those that do not fit become null and are listed.
    pub fn fitted(&self, from: Type, to: Type) -> (Column, Vec<Misfit>) {
        let nulls = self.nulls().cloned();
        let (column, mut misfits) = match (self.values(), to.digits()) {
            (Values::Text(..), _) => return (self.clone(), Vec::new()),
            _ if to == Type::Text => {
                return (Column::from_texts((0..self.len()).map(|row| self.spelled(row, from))), Vec::new());
            }
            (Values::List(lists), _) => {
                let is_wrong =
                    |&row: &usize| self.vector(row).is_some_and(|vector| not_finite(vector).next().is_some());
                (Values::List(lists.clone()), (0..self.len()).filter(is_wrong).collect())
            }
            (Values::Exact(_), None) if to != Type::Double => return (self.clone(), Vec::new()),
            (Values::Exact(exact), Some(_)) => round_to(exact, to),
            (Values::Double(numbers), Some(_)) => {
                let (column, mut misfits) = round_to(&Exact::from_doubles(numbers), to);
                misfits.extend(not_finite(numbers));
                (column, misfits)
            }
            (_, None) => {
                let numbers = self.doubles();
                let misfits = not_finite(&numbers).collect();
                (Values::Double(numbers), misfits)
            }
        };
        misfits.retain(|&row| !self.is_null(row));
        misfits.sort_unstable();
        let mut column = Column::new(column, nulls);
        if !misfits.is_empty() {
            let fits: Vec<bool> = (0..self.len()).map(|row| misfits.binary_search(&row).is_err()).collect();
            column = column.with_nulls(Some(&fits.into()));
        }
        let misfit = |row| Misfit { row, value: self.shown(row, Type::DECIMAL), ty: to.to_string() };
        (column, misfits.into_iter().map(misfit).collect())
    }

    /// As [`Column::fitted`], where any misfit is an error.
    pub fn fit(&self, from: Type, to: Type) -> Result<Column, Misfit> {
        let (column, misfits) = self.fitted(from, to);
        misfits.into_iter().next().map_or(Ok(column), Err)
    }
}

fn not_finite(numbers: &[f64]) -> impl Iterator<Item = usize> {
    (0..numbers.len()).filter(|&row| !numbers[row].is_finite())
}

/// Rounds to an exact type. The rows that are too large are listed, and hold zero.
fn round_to(exact: &Exact, to: Type) -> (Values, Vec<usize>) {
    let (digits, scale) = to.digits().unwrap_or_default();
    let mut exact = exact.rounded(scale.into());
    let misfits = match to {
        Type::Integer if exact.units.narrow().is_some() => Vec::new(),
        Type::Integer => (0..exact.len()).filter(|&row| i64::try_from(exact.units.at(row)).is_err()).collect(),
        _ => exact.longer_than(digits.into()),
    };
    if !misfits.is_empty() {
        let mut units = exact.units.big().into_owned();
        misfits.iter().for_each(|&row| units[row] = BigInt::ZERO);
        exact.units = Units::Big(units.into()).narrowed();
    }
    (Values::Exact(exact), misfits)
}
