//! Results in PostgreSQL's types and formats. A decimal goes digit for digit, however many it has.

use arrow::array::{Array, AsArray, BinaryViewArray, BinaryViewBuilder};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Date32Type, Float32Type, Float64Type, Int64Type, Schema, TimeUnit};
use bytes::BufMut;
use pgwire::api::Type;
use ruleoff_query::postgres_text;

use super::encoding::ClientEncoding;
use crate::Result;

/// PostgreSQL counts from 2000, and Arrow from 1970.
pub const DAYS_TO_2000: i32 = 10_957;
pub const MICROS_TO_2000: i64 = DAYS_TO_2000 as i64 * 86_400_000_000;

/// Each type, the type of its arrays, and its size.
const TYPES: [(Type, Type, i16); 12] = [
    (Type::TEXT, Type::TEXT_ARRAY, -1),
    (Type::BOOL, Type::BOOL_ARRAY, 1),
    (Type::INT2, Type::INT2_ARRAY, 2),
    (Type::INT4, Type::INT4_ARRAY, 4),
    (Type::INT8, Type::INT8_ARRAY, 8),
    (Type::FLOAT4, Type::FLOAT4_ARRAY, 4),
    (Type::FLOAT8, Type::FLOAT8_ARRAY, 8),
    (Type::NUMERIC, Type::NUMERIC_ARRAY, -1),
    (Type::DATE, Type::DATE_ARRAY, 4),
    (Type::TIMESTAMP, Type::TIMESTAMP_ARRAY, 8),
    (Type::TIMESTAMPTZ, Type::TIMESTAMPTZ_ARRAY, 8),
    (Type::BYTEA, Type::BYTEA_ARRAY, -1),
];

/// None for all text, one for all columns, or one for each.
#[derive(Clone, Default)]
pub struct Formats(pub Vec<i16>);

impl Formats {
    pub fn binary() -> Formats {
        Formats(vec![1])
    }

    pub fn is_binary(&self, place: usize) -> bool {
        self.0.get(if self.0.len() == 1 { 0 } else { place }) == Some(&1)
    }
}

pub fn array_of(item: &Type) -> Option<Type> {
    TYPES.into_iter().find(|(ty, ..)| ty == item).map(|(_, array, _)| array)
}

pub fn item_of(array: &Type) -> Option<Type> {
    let other = [(Type::VARCHAR_ARRAY, Type::TEXT), (Type::OID_ARRAY, Type::OID), (Type::NAME_ARRAY, Type::TEXT)];
    TYPES.into_iter().map(|(ty, array, _)| (array, ty)).chain(other).find(|(ty, _)| ty == array).map(|(_, item)| item)
}

/// What PostgreSQL lacks goes as text.
pub fn type_of(ty: &DataType) -> Type {
    match ty {
        DataType::Boolean => Type::BOOL,
        DataType::Int8 | DataType::UInt8 | DataType::Int16 => Type::INT2,
        DataType::UInt16 | DataType::Int32 => Type::INT4,
        // `row_number` and `rank` are unsigned.
        DataType::UInt32 | DataType::Int64 | DataType::UInt64 => Type::INT8,
        DataType::Float32 => Type::FLOAT4,
        DataType::Float64 => Type::FLOAT8,
        DataType::Date32 => Type::DATE,
        DataType::Timestamp(_, None) => Type::TIMESTAMP,
        DataType::Timestamp(_, Some(_)) => Type::TIMESTAMPTZ,
        DataType::Binary | DataType::LargeBinary | DataType::BinaryView => Type::BYTEA,
        DataType::List(item) => array_of(&type_of(item.data_type())).unwrap_or(Type::TEXT),
        _ if ty.is_decimal() => Type::NUMERIC,
        _ => Type::TEXT,
    }
}

/// A decimal's precision and scale, as the catalog packs them.
pub fn modifier(ty: &DataType) -> i32 {
    match *ty {
        DataType::Decimal128(precision, scale @ 0..) | DataType::Decimal256(precision, scale @ 0..) => {
            (i32::from(precision) << 16 | i32::from(scale)) + 4
        }
        _ => -1,
    }
}

pub fn types_of(schema: &Schema) -> Vec<Type> {
    schema.fields().iter().map(|field| type_of(field.data_type())).collect()
}

/// In bytes, or -1 where that varies.
pub fn size_of(ty: &Type) -> i16 {
    TYPES.iter().find(|(known, ..)| known == ty).map_or(-1, |&(.., size)| size)
}

type Encoded = BinaryViewArray;

#[inline]
pub fn put(to: &mut Vec<u8>, value: Option<&[u8]>) {
    to.extend_from_slice(&value.map_or(-1, |bytes| bytes.len() as i32).to_be_bytes());
    to.extend_from_slice(value.unwrap_or_default());
}

pub fn encoded(array: &dyn Array, is_binary: bool, encoding: ClientEncoding) -> Result<Encoded> {
    match type_of(array.data_type()) {
        ty if is_binary && item_of(&ty).is_some() => {
            array.as_list::<i32>().iter().map(|items| items.map(|items| list(&items, encoding)).transpose()).collect()
        }
        ty if is_binary && ty != Type::TEXT => Ok(binary(array)?),
        _ if encoding == ClientEncoding::Utf8 => Ok(postgres_text(array)?.to_binary_view()),
        _ => postgres_text(array)?.iter().map(|text| text.map(|text| encoding.encode(text)).transpose()).collect(),
    }
}

/// Of a type that has no text in it.
fn binary(array: &dyn Array) -> ruleoff_query::Result<Encoded> {
    let strictly = arrow::compute::CastOptions { safe: false, ..Default::default() };
    let wholes = |array: &dyn Array, bytes: usize, origin: i64| -> ruleoff_query::Result<Encoded> {
        let wholes = arrow::compute::cast_with_options(array, &DataType::Int64, &strictly)?;
        let mut encoded = BinaryViewBuilder::with_capacity(wholes.len());
        for whole in wholes.as_primitive::<Int64Type>() {
            let whole = whole.map(|whole| whole.saturating_sub(origin).to_be_bytes());
            encoded.append_option(whole.as_ref().map(|whole| &whole[8 - bytes..]));
        }
        Ok(encoded.finish())
    };
    Ok(match type_of(array.data_type()) {
        Type::BOOL => wholes(array, 1, 0)?,
        Type::INT2 => wholes(array, 2, 0)?,
        Type::INT4 => wholes(array, 4, 0)?,
        Type::INT8 => wholes(array, 8, 0)?,
        Type::DATE => wholes(array.as_primitive::<Date32Type>(), 4, DAYS_TO_2000.into())?,
        Type::TIMESTAMP | Type::TIMESTAMPTZ => {
            wholes(&cast(array, &DataType::Timestamp(TimeUnit::Microsecond, None))?, 8, MICROS_TO_2000)?
        }
        Type::FLOAT4 => array.as_primitive::<Float32Type>().iter().map(|float| Some(float?.to_be_bytes())).collect(),
        Type::FLOAT8 => array.as_primitive::<Float64Type>().iter().map(|float| Some(float?.to_be_bytes())).collect(),
        Type::NUMERIC => {
            let (mut encoded, mut bytes) = (BinaryViewBuilder::with_capacity(array.len()), Vec::new());
            for text in &postgres_text(array)? {
                encoded.append_option(text.map(|text| numeric(text, &mut bytes)));
            }
            encoded.finish()
        }
        _ => cast(array, &DataType::BinaryView)?.as_binary_view().clone(),
    })
}

fn list(items: &dyn Array, encoding: ClientEncoding) -> Result<Vec<u8>> {
    let (mut bytes, dimensions) = (Vec::new(), i32::from(!items.is_empty()));
    let header =
        [dimensions, (items.null_count() > 0).into(), type_of(items.data_type()).oid() as i32, items.len() as i32, 1];
    header[..if items.is_empty() { 3 } else { 5 }].iter().for_each(|&word| bytes.put_i32(word));
    encoded(items, true, encoding)?.iter().for_each(|item| put(&mut bytes, item));
    Ok(bytes)
}

/// The count of groups, the place of the first, the sign and the scale, and then groups of four digits from the point.
fn numeric<'b>(text: &str, bytes: &'b mut Vec<u8>) -> &'b [u8] {
    const HEADER: usize = 8;
    let (sign, digits) = text.as_bytes().strip_prefix(b"-").map_or((0, text.as_bytes()), |digits| (0x4000, digits));
    let point = digits.iter().position(|&digit| digit == b'.').unwrap_or(digits.len());
    let (whole, fraction) = (&digits[..point], digits.get(point + 1..).unwrap_or_default());
    let value = |digits: &[u8]| digits.iter().fold(0, |group, digit| group * 10 + i16::from(digit - b'0'));
    let groups = whole
        .rchunks(4)
        .rev()
        .map(value)
        .chain(fraction.chunks(4).map(|digits| value(digits) * [1000, 100, 10, 1][digits.len() - 1]));
    let (mut weight, mut used) = (whole.len().div_ceil(4) as i16 - 1, HEADER);
    bytes.clear();
    bytes.extend_from_slice(&[0; HEADER]);
    // Groups of zeros at either end are left out.
    for group in groups {
        if group == 0 && used == HEADER {
            weight -= 1;
            continue;
        }
        bytes.extend_from_slice(&group.to_be_bytes());
        used = if group == 0 { used } else { bytes.len() };
    }
    let header = [((used - HEADER) / 2) as i16, if used == HEADER { 0 } else { weight }, sign, fraction.len() as i16];
    bytes[..HEADER].copy_from_slice(header.map(i16::to_be_bytes).as_flattened());
    &bytes[..used]
}
