//! Values as text. Numbers keep every digit.

use arrow::array::{Array, AsArray};
use arrow::array::{StringViewArray, StringViewBuilder};
use arrow::datatypes::DataType;
use arrow::datatypes::{Date32Type, Decimal128Type};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use ruleoff_schema::Type;

use crate::Result;

pub fn spelled(array: &dyn Array) -> Result<StringViewArray> {
    let drops_zeros = match *array.data_type() {
        DataType::Decimal128(precision, scale @ 0..) | DataType::Decimal256(precision, scale @ 0..) => {
            Type::Decimal { precision, scale: scale as u8 }.drops_trailing_zeros()
        }
        _ => false,
    };
    let formatter = ArrayFormatter::try_new(array, &FormatOptions::new())?;
    match *array.data_type() {
        DataType::Utf8View => Ok(array.as_string_view().clone()),
        DataType::Decimal128(_, scale @ 0..) => {
            let units = array.as_primitive::<Decimal128Type>().values();
            each_row(array, |row, text| {
                decimal(units[row], scale as usize, drops_zeros, text);
                Ok(())
            })
        }
        // A date mostly stands for many rows on end.
        DataType::Date32 => {
            let (days, mut last) = (array.as_primitive::<Date32Type>().values(), None);
            each_row(array, |row, text| {
                if last.replace(days[row]) == Some(days[row]) {
                    return Ok(());
                }
                text.clear();
                Ok(formatter.value(row).write(text)?)
            })
        }
        _ => each_row(array, |row, text| {
            text.clear();
            formatter.value(row).write(text)?;
            text.truncate(if drops_zeros {
                text.trim_end_matches('0').trim_end_matches('.').len()
            } else {
                text.len()
            });
            Ok(())
        }),
    }
}

/// `spell` is given the text of the last row that had one, and changes it.
fn each_row(array: &dyn Array, mut spell: impl FnMut(usize, &mut String) -> Result<()>) -> Result<StringViewArray> {
    let (mut texts, mut text, nulls) =
        (StringViewBuilder::with_capacity(array.len()), String::new(), array.logical_nulls());
    for row in 0..array.len() {
        if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
            texts.append_null();
        } else {
            spell(row, &mut text)?;
            texts.try_append_value(&text)?;
        }
    }
    Ok(texts.finish())
}

fn decimal(units: i128, scale: usize, drops_zeros: bool, text: &mut String) {
    let mut buffer = itoa::Buffer::new();
    let digits = match u64::try_from(units.unsigned_abs()) {
        Ok(narrow) => buffer.format(narrow),
        Err(_) => buffer.format(units.unsigned_abs()),
    };
    let (whole, fraction) = digits.split_at(digits.len().saturating_sub(scale));
    let kept = if drops_zeros { fraction.trim_end_matches('0') } else { fraction };
    text.clear();
    text.extend((units < 0).then_some('-'));
    text.push_str(if whole.is_empty() { "0" } else { whole });
    if !kept.is_empty() {
        text.push('.');
        text.extend(std::iter::repeat_n('0', scale - fraction.len()));
        text.push_str(kept);
    }
}

/// As PostgreSQL writes and reads values.
pub fn postgres_text(array: &dyn Array) -> Result<StringViewArray> {
    if let Some(lists) = array.as_list_opt::<i32>() {
        let is_bare = lists.value_type().is_numeric();
        let item = |item: Option<&str>| match item {
            Some(text) if !is_bare => format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"")),
            other => other.unwrap_or("NULL").into(),
        };
        let list = |items: &dyn Array| {
            Ok(format!("{{{}}}", postgres_text(items)?.iter().map(item).collect::<Vec<_>>().join(",")))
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
    Ok(spelled(array)?.iter().map(|text| text.map(respell)).collect())
}

/// Text with its control characters spelled out, so that it cannot drive a terminal.
pub fn printable(text: &str) -> String {
    text.chars()
        .flat_map(|c| if c.is_control() && c != '\n' { c.escape_default().collect() } else { vec![c] })
        .collect()
}
