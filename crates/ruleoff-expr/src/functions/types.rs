//! The types that SQL gives to exact results.

use arrow::datatypes::DataType;
use ruleoff_column::QUOTIENT_SCALE;

/// Enough for a product of three quotients, with 22 digits left before the point.
const MOST_DECIMALS: u32 = 54;

/// How many digits an exact type has before and after the point.
pub fn digits(data_type: &DataType) -> Option<(u32, u32)> {
    match *data_type {
        DataType::Decimal32(precision, scale)
        | DataType::Decimal64(precision, scale)
        | DataType::Decimal128(precision, scale)
        | DataType::Decimal256(precision, scale) => {
            Some(((i32::from(precision) - i32::from(scale)).max(0) as u32, scale.max(0) as u32))
        }
        _ => data_type.is_integer().then_some((19, 0)),
    }
}

/// A decimal type with about these digits. A value that it cannot hold exactly is an error, never rounded.
pub fn decimal(whole: u32, scale: u32) -> DataType {
    // Other programs read 128 bits best, and they leave at least 20 digits before the point here.
    if whole + scale <= 38 || scale <= QUOTIENT_SCALE {
        return DataType::Decimal128((whole + scale).clamp(1, 38) as u8, scale as i8);
    }
    let scale = scale.min(MOST_DECIMALS);
    DataType::Decimal256((whole.min(38) + scale).min(76) as u8, scale as i8)
}

/// The type that arithmetic takes an argument in, if it is a number.
pub fn as_number(data_type: &DataType) -> Option<DataType> {
    match data_type {
        DataType::Dictionary(_, values) => as_number(values),
        DataType::Decimal128(_, 0..) | DataType::Decimal256(_, 0..) => Some(data_type.clone()),
        _ if data_type.is_floating() => Some(DataType::Float64),
        _ if data_type.is_integer() || data_type.is_null() => Some(DataType::Int64),
        _ => digits(data_type).map(|(whole, scale)| decimal(whole, scale)),
    }
}
