//! Columns to and from Arrow arrays, which is what DataFusion and Parquet readers speak.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Date32Array, Decimal128Array, Decimal256Array, Float64Array, Int64Array,
    ListArray, TimestampMicrosecondArray, UInt32Array, new_null_array,
};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{CastOptions, cast_with_options, take};
use arrow::datatypes::{
    DataType, Date32Type, Decimal64Type, Decimal128Type, Decimal256Type, Float64Type, Int64Type, TimeUnit,
    TimestampMicrosecondType, i256,
};
use arrow::error::ArrowError;
use num_bigint::BigInt;
use ruleoff_schema::Type;

use crate::{Column, Exact, Lists, Units, Values};

type Result<T> = std::result::Result<T, ArrowError>;

/// The type that SQL sees.
pub fn arrow_type(ty: Type) -> DataType {
    match ty {
        Type::Text => DataType::Utf8View,
        Type::Integer => DataType::Int64,
        Type::Double => DataType::Float64,
        Type::Vector => DataType::new_list(DataType::Float64, true),
        Type::Labels => DataType::new_list(DataType::Utf8View, true),
        Type::Boolean => DataType::Boolean,
        Type::Date => DataType::Date32,
        Type::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, None),
        Type::Decimal { precision, scale } if precision > Type::MAX_PRECISION => {
            DataType::Decimal256(precision, scale as i8)
        }
        Type::Decimal { precision, scale } => DataType::Decimal128(precision, scale as i8),
    }
}

/// The type that an Arrow type's values belong to, if a column can hold them. Every decimal gives plain `decimal`.
pub fn type_of(data_type: &DataType) -> Option<Type> {
    Some(match data_type {
        DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View => Type::Text,
        DataType::Boolean => Type::Boolean,
        DataType::Date32 | DataType::Date64 => Type::Date,
        DataType::Timestamp(..) => Type::Timestamp,
        DataType::Dictionary(_, values) => return type_of(values),
        DataType::List(item) if item.data_type().is_floating() => Type::Vector,
        DataType::List(item) if type_of(item.data_type()) == Some(Type::Text) => Type::Labels,
        _ if data_type.is_integer() => Type::Integer,
        _ if data_type.is_floating() => Type::Double,
        _ if data_type.is_decimal() => Type::DECIMAL,
        _ => return None,
    })
}

/// A cast that fails where the default one would give null.
fn cast(array: &dyn Array, to: &DataType) -> Result<ArrayRef> {
    cast_with_options(array, to, &CastOptions { safe: false, ..CastOptions::default() })
}

fn unsupported(data_type: &DataType) -> ArrowError {
    ArrowError::CastError(format!("a column cannot hold values of type {data_type}"))
}

impl Column {
    /// `len` rows of a value that is spelled as in a clean CSV file.
    pub fn constant(text: &str, ty: Type, len: usize) -> Result<Column> {
        Ok(Column::from_arrow(&Column::of_text(text, 1).to_arrow(&arrow_type(ty))?)?.repeated(0, len))
    }

    pub fn from_arrow(array: &dyn Array) -> Result<Column> {
        let nulls = array.logical_nulls();
        let decimal = |units: Units, scale: i8| {
            let exact = Exact { units, scale: scale.max(0) as u32 };
            let units = exact.units_at(exact.scale + u32::from(scale.min(0).unsigned_abs()));
            Values::Exact(Exact { units, ..exact }.trimmed())
        };
        let whole = |numbers: Vec<i64>| Values::Exact(Exact::whole(numbers));
        let values = match array.data_type() {
            DataType::Utf8View => return Ok(Column::from_texts(array.as_string_view())),
            DataType::Utf8 => return Ok(Column::from_texts(array.as_string::<i32>())),
            DataType::LargeUtf8 => return Ok(crate::texts::of_strings(array.as_string())),
            DataType::Boolean => return Ok(Column::from_truths(array.as_boolean().values(), nulls)),
            DataType::Int64 => Values::Exact(Exact::whole(array.as_primitive::<Int64Type>().values().clone())),
            DataType::Float64 => Values::Double(array.as_primitive::<Float64Type>().values().clone()),
            DataType::Date32 => whole(array.as_primitive::<Date32Type>().values().iter().map(|&d| d.into()).collect()),
            DataType::Timestamp(TimeUnit::Microsecond, _) => {
                Values::Exact(Exact::whole(array.as_primitive::<TimestampMicrosecondType>().values().clone()))
            }
            DataType::Timestamp(_, zone) => {
                return Column::from_arrow(&cast(array, &DataType::Timestamp(TimeUnit::Microsecond, zone.clone()))?);
            }
            &DataType::Decimal64(_, scale) => {
                decimal(Units::Narrow(array.as_primitive::<Decimal64Type>().values().clone()), scale)
            }
            &DataType::Decimal128(_, scale) => {
                decimal(Units::Wide(array.as_primitive::<Decimal128Type>().values().clone()), scale)
            }
            &DataType::Decimal256(_, scale) => {
                let units = array.as_primitive::<Decimal256Type>().values();
                let wide: Option<Vec<i128>> = units.iter().map(|unit| unit.to_i128()).collect();
                let big = || Units::Big(units.iter().map(|u| BigInt::from_signed_bytes_le(&u.to_le_bytes())).collect());
                decimal(wide.map_or_else(big, |units| Units::Wide(units.into())), scale)
            }
            &DataType::Decimal32(_, scale) => {
                return Column::from_arrow(&cast(array, &DataType::Decimal128(38, scale))?);
            }
            DataType::List(_) if type_of(array.data_type()).is_some() => {
                let lists = array.as_list::<i32>();
                let items = Column::from_arrow(lists.values())?;
                if items.null_count() > 0 {
                    return Err(ArrowError::ComputeError("a vector or list of labels cannot hold a null".into()));
                }
                Values::List(Lists::of_arrow(lists, items))
            }
            DataType::Dictionary(_, values) => return Column::from_arrow(&cast(array, values)?),
            other => {
                let ty = type_of(other).ok_or_else(|| unsupported(other))?;
                return Column::from_arrow(&cast(array, &arrow_type(ty))?);
            }
        };
        Ok(Column::new(values, nulls))
    }

    /// The values as an array of `data_type`. A number that it cannot hold exactly is an error.
    pub fn to_arrow(&self, data_type: &DataType) -> Result<ArrayRef> {
        if self.null_count() == self.len() {
            return Ok(new_null_array(data_type, self.len()));
        }
        let nulls = self.nulls().cloned();
        let array: ArrayRef = match (self.values(), data_type) {
            (Values::Text(codes, dictionary), _) => {
                take(dictionary.views(), &UInt32Array::new(codes.clone(), nulls), None)?
            }
            (Values::List(lists), DataType::List(item)) => Arc::new(ListArray::try_new(
                item.clone(),
                lists.offsets.clone(),
                lists.items.to_arrow(item.data_type())?,
                nulls,
            )?),
            (Values::List(_), other) => return Err(unsupported(other)),
            (Values::Double(numbers), _) => Arc::new(Float64Array::new(numbers.clone(), nulls)),
            (Values::Exact(exact), &DataType::Decimal256(precision, scale)) => {
                let (exact, power) = self.exactly(exact, precision, scale)?;
                let unit = |unit: &BigInt| i256::from_string(&unit.to_string()).unwrap_or_default();
                let units: Vec<i256> = match exact.units.wide() {
                    Some(units) => units.iter().map(|&unit| i256::from_i128(unit)).collect(),
                    None => exact.units.big().iter().map(unit).collect(),
                };
                let power = i256::from_i128(10).wrapping_pow(power);
                let units = units.into_iter().map(|unit| unit.wrapping_mul(power)).collect();
                Arc::new(Decimal256Array::new(units, nulls).with_precision_and_scale(precision, scale.max(0))?)
            }
            (
                Values::Exact(exact),
                &(DataType::Decimal128(precision, scale)
                | DataType::Decimal64(precision, scale)
                | DataType::Decimal32(precision, scale)),
            ) => {
                let (exact, power) = self.exactly(exact, precision, scale)?;
                let power = 10i128.pow(power);
                // Only what lies beneath a null can wrap here.
                let units = match &exact.units {
                    Units::Narrow(units) => units.iter().map(|&unit| i128::from(unit).wrapping_mul(power)).collect(),
                    Units::Wide(units) => units.iter().map(|unit| unit.wrapping_mul(power)).collect(),
                    Units::Big(units) => {
                        units.iter().map(|u| i128::try_from(u).unwrap_or(0).wrapping_mul(power)).collect()
                    }
                };
                let precision = if scale < 0 { 38 } else { precision };
                Arc::new(Decimal128Array::new(units, nulls).with_precision_and_scale(precision, scale.max(0))?)
            }
            (Values::Exact(_), _) if data_type.is_floating() => Arc::new(Float64Array::new(self.doubles(), nulls)),
            (Values::Exact(_), _) => return self.wholes_to_arrow(data_type),
        };
        if array.data_type() == data_type { Ok(array) } else { cast(&array, data_type) }
    }

    fn wholes_to_arrow(&self, data_type: &DataType) -> Result<ArrayRef> {
        let whole =
            self.fit(Type::DECIMAL, Type::Integer).map_err(|misfit| ArrowError::ComputeError(misfit.to_string()))?;
        let (numbers, nulls) = (whole.as_wholes().unwrap_or_default(), self.nulls().cloned());
        let array: ArrayRef = match data_type {
            DataType::Boolean => {
                Arc::new(BooleanArray::new(BooleanBuffer::collect_bool(numbers.len(), |row| numbers[row] == 1), nulls))
            }
            DataType::Date32 | DataType::Date64 => {
                Arc::new(Date32Array::new(numbers.iter().map(|&days| days as i32).collect(), nulls))
            }
            DataType::Timestamp(_, zone) => {
                Arc::new(TimestampMicrosecondArray::new(numbers.to_vec().into(), nulls).with_timezone_opt(zone.clone()))
            }
            _ => Arc::new(Int64Array::new(numbers.to_vec().into(), nulls)),
        };
        cast(&array, data_type)
    }

    /// Checks that the values fit a decimal type unrounded. Gives them, and the power of ten that brings them to its scale.
    fn exactly(&self, exact: &Exact, precision: u8, scale: i8) -> Result<(Exact, u32)> {
        let digits = (i32::from(precision) - i32::from(scale)).max(0) as u32;
        let scale = scale.max(0) as u32;
        let rounded = exact.rounded(scale);
        let mut misfits = rounded.longer_than(digits);
        if exact.scale > scale {
            misfits.extend(exact.compare(&rounded, |order| order.is_ne()).set_indices());
        }
        match misfits.into_iter().find(|&row| !self.is_null(row)) {
            Some(row) => Err(ArrowError::ComputeError(format!(
                "{} does not fit decimal({precision},{scale})",
                self.shown(row, Type::DECIMAL)
            ))),
            None => Ok((rounded.clone(), scale - rounded.scale)),
        }
    }
}
