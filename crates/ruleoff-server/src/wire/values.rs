//! Results in PostgreSQL's types and formats. A decimal goes digit for digit, however many it has.

use arrow::array::{Array, ArrayRef, AsArray, BinaryViewArray, BinaryViewBuilder, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Date32Type, Float32Type, Float64Type, Int64Type, Schema, TimeUnit};
use bytes::BufMut;
use pgwire::api::Type;
use pgwire::messages::PgWireBackendMessage as Reply;
use pgwire::messages::data::{FieldDescription, MESSAGE_TYPE_BYTE_DATA_ROW, RowDescription};
use ruleoff_query::{QueryError, Result, postgres_text};

use super::socket::without_zeros;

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
#[derive(Default)]
pub struct Formats(pub Vec<i16>);

impl Formats {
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

pub fn description(schema: &Schema, formats: &Formats) -> Reply {
    let fields = schema.fields().iter().enumerate().map(|(place, field)| {
        let (ty, name) = (type_of(field.data_type()), without_zeros(field.name()));
        let size = TYPES.iter().find(|(known, ..)| *known == ty).map_or(-1, |&(.., size)| size);
        FieldDescription::new(name, 0, 0, ty.oid(), size, modifier(field.data_type()), formats.is_binary(place).into())
    });
    Reply::RowDescription(RowDescription::new(fields.collect()))
}

type Encoded = BinaryViewArray;

fn put(to: &mut impl BufMut, value: Option<&[u8]>) {
    to.put_i32(value.map_or(-1, |bytes| bytes.len() as i32));
    to.put_slice(value.unwrap_or_default());
}

/// A batch as `DataRow` messages, one after another.
#[derive(Default)]
pub struct Messages {
    bytes: Vec<u8>,
    /// Where each ends.
    ends: Vec<usize>,
    sent: usize,
}

impl Messages {
    pub fn of(batch: &RecordBatch, formats: &Formats) -> Result<Self> {
        let encode =
            |(place, array): (usize, &ArrayRef)| if formats.is_binary(place) { binary(array) } else { text(array) };
        let columns = batch.columns().iter().enumerate().map(encode).collect::<Result<Vec<_>>>()?;
        let mut bytes = Vec::with_capacity(batch.num_rows() * (8 + 16 * columns.len()));
        let message = |row: usize| {
            bytes.push(MESSAGE_TYPE_BYTE_DATA_ROW);
            let start = bytes.len();
            bytes.put_i32(0);
            bytes.put_i16(columns.len() as i16);
            columns.iter().for_each(|column| put(&mut bytes, column.is_valid(row).then(|| column.value(row))));
            let length = (bytes.len() - start) as i32;
            bytes[start..start + 4].copy_from_slice(&length.to_be_bytes());
            bytes.len()
        };
        let ends = (0..batch.num_rows()).map(message).collect();
        Ok(Self { bytes, ends, sent: 0 })
    }

    pub fn is_empty(&self) -> bool {
        self.sent == self.ends.len()
    }

    /// The next `most` or fewer, and how many they are.
    pub fn take(&mut self, most: usize) -> (&[u8], usize) {
        let (first, count) = (self.sent, most.min(self.ends.len() - self.sent));
        self.sent += count;
        let start = |row: usize| row.checked_sub(1).map_or(0, |before| self.ends[before]);
        (&self.bytes[start(first)..start(first + count)], count)
    }
}

fn text(array: &dyn Array) -> Result<Encoded> {
    Ok(postgres_text(array)?.to_binary_view())
}

fn binary(array: &dyn Array) -> Result<Encoded> {
    let strictly = arrow::compute::CastOptions { safe: false, ..Default::default() };
    let wholes = |array: &dyn Array, bytes: usize, origin: i64| -> Result<Encoded> {
        let wholes = arrow::compute::cast_with_options(array, &DataType::Int64, &strictly)?;
        let mut encoded = BinaryViewBuilder::with_capacity(wholes.len());
        for whole in wholes.as_primitive::<Int64Type>() {
            let whole = whole.map(|whole| whole.saturating_sub(origin).to_be_bytes());
            encoded.append_option(whole.as_ref().map(|whole| &whole[8 - bytes..]));
        }
        Ok(encoded.finish())
    };
    Ok(match type_of(array.data_type()) {
        Type::TEXT => text(array)?,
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
        Type::NUMERIC => postgres_text(array)?.iter().map(|text| text.map(numeric)).collect(),
        Type::BYTEA => cast(array, &DataType::BinaryView)?.as_binary_view().clone(),
        _ => array
            .as_list::<i32>()
            .iter()
            .map(|items| items.map(|items| list(&items)).transpose())
            .collect::<Result<_>>()?,
    })
}

fn list(items: &dyn Array) -> std::result::Result<Vec<u8>, QueryError> {
    let (mut bytes, dimensions) = (Vec::new(), i32::from(!items.is_empty()));
    let header =
        [dimensions, (items.null_count() > 0).into(), type_of(items.data_type()).oid() as i32, items.len() as i32, 1];
    header[..if items.is_empty() { 3 } else { 5 }].iter().for_each(|&word| bytes.put_i32(word));
    binary(items)?.iter().for_each(|item| put(&mut bytes, item));
    Ok(bytes)
}

/// The count of groups, the place of the first, the sign and the scale, and then groups of four digits from the point.
fn numeric(text: &str) -> Vec<u8> {
    let digits = text.trim_start_matches('-');
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let (before, after) = (whole.len().next_multiple_of(4), fraction.len().next_multiple_of(4));
    let padded = format!("{whole:0>before$}{fraction:0<after$}");
    let group = |digits: &[u8]| digits.iter().fold(0, |group, digit| group * 10 + i16::from(digit - b'0'));
    let groups: Vec<i16> = padded.as_bytes().chunks(4).map(group).collect();
    let first = groups.iter().position(|&group| group != 0).unwrap_or_default();
    let used = &groups[first..groups.iter().rposition(|&group| group != 0).map_or(0, |last| last + 1)];
    let weight = if used.is_empty() { 0 } else { (before / 4) as i16 - 1 - first as i16 };
    let header = [used.len() as i16, weight, if text.starts_with('-') { 0x4000 } else { 0 }, fraction.len() as i16];
    header.iter().chain(used).flat_map(|word| word.to_be_bytes()).collect()
}
