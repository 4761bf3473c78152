//! Values as text. Numbers keep every digit.

use arrow::array::{Array, AsArray};
use arrow::datatypes::DataType;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use ruleoff_schema::Type;

use crate::Result;

pub fn spelled(array: &dyn Array) -> Result<Vec<Option<String>>> {
    let drops_zeros = match *array.data_type() {
        DataType::Decimal128(precision, scale @ 0..) | DataType::Decimal256(precision, scale @ 0..) => {
            Type::Decimal { precision, scale: scale as u8 }.drops_trailing_zeros()
        }
        _ => false,
    };
    let (formatter, nulls) = (ArrayFormatter::try_new(array, &FormatOptions::new())?, array.logical_nulls());
    let cell = |row: usize| {
        let mut text = formatter.value(row).try_to_string()?;
        if drops_zeros {
            text.truncate(text.trim_end_matches('0').trim_end_matches('.').len());
        }
        Ok(Some(text))
    };
    (0..array.len())
        .map(|row| if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) { Ok(None) } else { cell(row) })
        .collect()
}

/// As PostgreSQL writes and reads values.
pub fn postgres_text(array: &dyn Array) -> Result<Vec<Option<String>>> {
    if let Some(lists) = array.as_list_opt::<i32>() {
        let is_bare = lists.value_type().is_numeric();
        let item = |item: Option<String>| match item {
            Some(text) if !is_bare => format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"")),
            other => other.unwrap_or_else(|| "NULL".into()),
        };
        let list = |items: &dyn Array| {
            Ok(format!("{{{}}}", postgres_text(items)?.into_iter().map(item).collect::<Vec<_>>().join(",")))
        };
        return lists.iter().map(|items| items.map(|items| list(&items)).transpose()).collect();
    }
    let respell: fn(&str) -> String = match array.data_type() {
        DataType::Boolean => |text| text[..1].into(),
        DataType::Timestamp(..) => |text| text.replace('T', " ").replace('Z', "+00"),
        DataType::Binary | DataType::LargeBinary | DataType::BinaryView => |text| format!("\\x{text}"),
        ty if ty.is_floating() => |text| text.replace("inf", "Infinity"),
        _ => return spelled(array),
    };
    Ok(spelled(array)?.iter().map(|text| text.as_deref().map(respell)).collect())
}

/// Text with its control characters spelled out, so that it cannot drive a terminal.
pub fn printable(text: &str) -> String {
    text.chars()
        .flat_map(|c| if c.is_control() && c != '\n' { c.escape_default().collect() } else { vec![c] })
        .collect()
}
