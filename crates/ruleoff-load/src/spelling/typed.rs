//! Takes Arrow's values into a column's cells without spelling them out.
//!
//! A typed value is held just as its plain text would be, so the two are checked, rounded and rejected by the same code:
//!
//! ```text
//! Decimal128(9,3) 12345    ─┐
//! Float64         12.345   ─┼─► units 12345, scale 3 ─► decimal(10,2): 12.35, rounded
//! text            "12.345" ─┘
//! ```
//!
//! What does not suit its column, as an integer does not suit a date, is left to be read as text.

use arrow::array::{Array, ArrayAccessor, AsArray};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Date32Type, Decimal128Type, Float64Type, Int64Type, TimeUnit};
use ruleoff_column::{NO_ROW, type_of};
use ruleoff_schema::{Date, Type};

use super::cells::{Cells, DOUBLE, EMPTY, SURE, WIDE};

/// The years 1000 to 9999. Any other date is a fault or a mark for "since always", which its text tells.
const USUAL_DAYS: std::ops::RangeInclusive<i64> = -354_285..=Date::FOREVER.0 as i64;
const SECONDS_A_DAY: i64 = 86_400;
const MICROS: i64 = 1_000_000;

/// The strings of an array of text, which are not copied. A null is empty.
pub(crate) fn strings_of(array: &dyn Array) -> Option<Vec<&str>> {
    fn picked<'a>(values: impl ArrayAccessor<Item = &'a str>, keys: &[usize], of: &dyn Array) -> Vec<&'a str> {
        let nulls = of.logical_nulls();
        let is_null = |row| nulls.as_ref().is_some_and(|nulls| nulls.is_null(row));
        keys.iter().enumerate().map(|(row, &key)| if is_null(row) { "" } else { values.value(key) }).collect()
    }
    let (values, keys) = match array.as_any_dictionary_opt() {
        Some(dictionary) if dictionary.values().is_empty() => return Some(vec![""; array.len()]),
        Some(dictionary) => (dictionary.values().as_ref(), dictionary.normalized_keys()),
        None if type_of(array.data_type()) == Some(Type::Text) => (array, (0..array.len()).collect()),
        None => return None,
    };
    match values.data_type() {
        DataType::Utf8 => Some(picked(values.as_string::<i32>(), &keys, array)),
        DataType::LargeUtf8 => Some(picked(values.as_string::<i64>(), &keys, array)),
        DataType::Utf8View => Some(picked(values.as_string_view(), &keys, array)),
        _ => None,
    }
}

/// The decimal that a double is printed as, where that is short. Up to 15 digits, no two decimals have the same double.
fn short_decimal(double: f64) -> Option<(i64, u8)> {
    const POWERS: [f64; 10] = [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9];
    (0..).zip(POWERS).find_map(|(scale, power)| {
        let units = (double * power).round();
        (units.abs() < 1e15 && units / power == double).then_some((units as i64, SURE + scale))
    })
}

impl Cells {
    /// Data frames have NaN for no value, also in a column of texts that has none.
    pub(crate) fn without_nan(
        &self,
        array: &arrow::array::ArrayRef,
    ) -> Result<arrow::array::ArrayRef, arrow::error::ArrowError> {
        if self.refuses_nan || !array.data_type().is_floating() {
            return Ok(array.clone());
        }
        let doubles = arrow::compute::cast(array, &DataType::Float64)?;
        arrow::compute::nullif(
            array,
            &arrow::array::BooleanArray::from_unary(doubles.as_primitive::<Float64Type>(), f64::is_nan),
        )
    }

    /// Takes all of an array and gives `true`, or takes none of it.
    pub(crate) fn extend_typed(&mut self, array: &dyn Array) -> bool {
        self.take_array(array).is_some()
    }

    fn take_array(&mut self, array: &dyn Array) -> Option<()> {
        let cast = |to| cast_with_options(array, &to, &CastOptions { safe: false, ..CastOptions::default() }).ok();
        match (array.data_type(), self.ty) {
            (DataType::Dictionary(..), Type::Text) => self.take_dictionary(array),
            // A feed names the values that mean null by their texts.
            _ if !self.null_values.is_empty() => None,
            (DataType::Float64, Type::Double) => {
                self.take_doubles(array, |double| double.is_finite().then_some((double.to_bits() as i64, DOUBLE)))
            }
            (DataType::Float64, ty) if ty.is_number() => self.take_doubles(array, short_decimal),
            (&DataType::Decimal128(_, scale @ 0..=38), ty) if ty.is_number() => {
                self.take_units(array.as_primitive::<Decimal128Type>().iter(), scale as u8)
            }
            (&(DataType::Decimal32(_, scale) | DataType::Decimal64(_, scale)), _) => {
                self.take_array(&cast(DataType::Decimal128(38, scale))?)
            }
            (integer, ty) if integer.is_integer() && ty.is_number() => {
                let integers = cast(DataType::Int64)?;
                self.take_units(integers.as_primitive::<Int64Type>().iter().map(|units| units.map(i128::from)), 0)
            }
            (DataType::Boolean, Type::Boolean) => {
                self.take_wholes(array.as_boolean().iter(), |truth| Some(truth.into()))
            }
            (DataType::Date32, Type::Date) => self.take_wholes(array.as_primitive::<Date32Type>().iter(), |days| {
                Some(days.into()).filter(|days| USUAL_DAYS.contains(days))
            }),
            // With a zone, a moment's date is the one that it has there, which its text shows.
            (DataType::Timestamp(unit, None), ty @ (Type::Date | Type::Timestamp)) => {
                let per_second = match unit {
                    TimeUnit::Second => 1,
                    TimeUnit::Millisecond => 1_000,
                    TimeUnit::Microsecond => MICROS,
                    TimeUnit::Nanosecond => 1_000 * MICROS,
                };
                self.take_wholes(cast(DataType::Int64)?.as_primitive::<Int64Type>().iter(), |ticks| {
                    let days = ticks.div_euclid(per_second * SECONDS_A_DAY);
                    let micros = || (i128::from(ticks) * i128::from(MICROS)).div_euclid(per_second.into()) as i64;
                    USUAL_DAYS.contains(&days).then(|| if ty == Type::Date { days } else { micros() })
                })
            }
            _ => None,
        }
    }

    /// Each entry that the rows use is cleaned and looked up once.
    fn take_dictionary(&mut self, array: &dyn Array) -> Option<()> {
        let dictionary = array.as_any_dictionary_opt()?;
        // A table of all entries is not worth its making where the rows can use only a few of them.
        let size = Some(dictionary.values().len()).filter(|size| (1..=64 * array.len()).contains(size))?;
        let (mut places, mut distinct, mut rows) = (vec![NO_ROW; size + 1], Vec::new(), Vec::new());
        for (text, key) in strings_of(array)?.into_iter().zip(dictionary.normalized_keys()) {
            // A null's key means nothing, so all empty rows share the spare place.
            let place = &mut places[if text.is_empty() { size } else { key }];
            if *place == NO_ROW {
                *place = distinct.len() as u32;
                distinct.push(text);
            }
            rows.push(*place as usize);
        }
        let start = self.codes.len();
        self.extend(&distinct);
        let codes = self.codes.split_off(start);
        self.codes.extend(rows.iter().map(|&place| codes[place]));
        Some(())
    }

    fn take_units(&mut self, numbers: impl Iterator<Item = Option<i128>>, scale: u8) -> Option<()> {
        // A plain number has at most 18 characters, with its point and a zero before that.
        let limit = match scale {
            0 => 10u128.pow(18),
            1..=16 => 10u128.pow(17),
            _ => 0,
        };
        for units in numbers {
            let (units, scale) = match units {
                None => (0, EMPTY),
                Some(units) if units.unsigned_abs() < limit => (units as i64, SURE + scale),
                Some(units) => {
                    self.wide.push((units, scale));
                    (self.wide.len() as i64 - 1, WIDE)
                }
            };
            self.units.push(units);
            self.scales.push(scale);
        }
        Some(())
    }

    fn take_doubles(&mut self, array: &dyn Array, cell: impl Fn(f64) -> Option<(i64, u8)>) -> Option<()> {
        let cells = array.as_primitive::<Float64Type>().iter().map(|double| double.map_or(Some((0, EMPTY)), &cell));
        let (units, scales): (Vec<i64>, Vec<u8>) = cells.collect::<Option<_>>()?;
        self.units.extend(units);
        self.scales.extend(scales);
        Some(())
    }

    fn take_wholes<T>(
        &mut self,
        values: impl ExactSizeIterator<Item = Option<T>>,
        whole: impl Fn(T) -> Option<i64>,
    ) -> Option<()> {
        let (start, len) = (self.codes.len(), values.len());
        let present = (start as u32..).zip(values).filter_map(|(row, value)| Some((row, value?)));
        let wholes: Vec<(u32, i64)> = present.map(|(row, value)| Some((row, whole(value)?))).collect::<Option<_>>()?;
        self.wholes.extend(wholes);
        self.codes.resize(start + len, NO_ROW);
        Some(())
    }
}
