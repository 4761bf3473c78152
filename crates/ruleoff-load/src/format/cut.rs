//! Tells whether delimited text that does not end with a line break was cut off in its last field. Many whole files end
//! so, and a cut shows only beside the values above it:
//!
//! ```text
//! 12000.00     2024-01-29     USD
//!   375.50     2024-01-30     USD
//!     4500     2024-01-3      US
//! ```

use ruleoff_schema::DecimalMark;

use super::records::{Record, Records};
use crate::report::{Refusal, Reject};
use crate::spelling::dates::DayOrder;
use crate::spelling::{dates, is_number, numbers};

/// `blocks` are the file's last ones, and `width` is its header's. A row that is shorter than that is the note filter's.
pub(super) fn check(blocks: [&Records; 2], width: usize) -> Result<(), Refusal> {
    let mut rows: Vec<(&Records, Record)> =
        blocks.into_iter().flat_map(|block| block.records.iter().map(move |&record| (block, record))).collect();
    let Some((block, last)) = rows.pop().filter(|(_, last)| last.width as usize == width) else { return Ok(()) };
    // Blank rows and notes may be padded to the table's width.
    let is_filled = |block: &Records, record| {
        block.fields_of(record).take(width - 1).filter(|text| !text.is_empty()).count() >= (width - 1).min(2)
    };
    rows.retain(|&(block, record)| record.width as usize >= width && is_filled(block, record));
    if rows.is_empty() || !is_filled(block, last) {
        return Ok(());
    }
    let above: Vec<&str> = rows.iter().map(|&(block, record)| block.field(record, width - 1).trim()).collect();
    let value = block.field(last, width - 1).trim();
    let lacks_separator = rows.len() > 1 && rows.iter().all(|(_, record)| record.width > last.width);
    if lacks_separator || is_cut_number(value, &above) || is_cut_date(value, &above) || is_cut_text(value, &above) {
        let message =
            format!("the file ends in the middle of a row: its last value, `{value}`, stops short of the others");
        let hint = "it may have been cut off; fetch it again or, if it is whole, add a line break at its end";
        return Err(Reject::new(message, hint).on_line(last.line).into());
    }
    Ok(())
}

fn is_cut_number(value: &str, above: &[&str]) -> bool {
    // With every other value there, an empty one is a cut as well.
    let filled = || above.iter().filter(|text| value.is_empty() || !text.is_empty());
    let decimals = |mark| filled().map(|text| Some(numbers::read(text, mark)?.scale)).collect::<Option<Vec<i32>>>();
    let (mark, scales) = match (decimals(DecimalMark::Point), decimals(DecimalMark::Comma)) {
        (Some(scales), None) => (DecimalMark::Point, scales),
        (None, Some(scales)) => (DecimalMark::Comma, scales),
        _ => return false,
    };
    let (Some(&least), Some(&most)) = (scales.iter().min(), scales.iter().max()) else { return false };
    // A program that drops trailing zeros gives 12.5 and then 200 by chance.
    let is_rule = least == most && least > 1 || scales.len() >= 5;
    let expected = if least == most { least } else { least.min(1) };
    match numbers::read(value, mark) {
        Some(_) if numbers::entry(value).is_none() && filled().all(|text| numbers::entry(text).is_some()) => true,
        Some(number) => is_rule && number.scale < expected,
        None => is_rule && expected > 0 && ["", "-"].contains(&numbers::without_currency(value)),
    }
}

fn is_cut_date(value: &str, above: &[&str]) -> bool {
    let shape = |text: &str| text.replace(|digit: char| digit.is_ascii_digit(), "0");
    let is_date =
        |text: &str| [DayOrder::MonthFirst, DayOrder::DayFirst].map(|it| dates::read(text, it, None)) != [None; 2];
    let mut filled = above.iter().filter(|text| !text.is_empty());
    let Some(usual) = filled.next().filter(|first| is_date(first) && !is_number(first)).map(|first| shape(first))
    else {
        return false;
    };
    (1..usual.len()).contains(&value.len())
        && usual.starts_with(&shape(value))
        && filled.all(|text| shape(text) == usual)
}

/// It is new to its column, and is the start of a value that stands there more than once.
fn is_cut_text(value: &str, above: &[&str]) -> bool {
    let mut longer: Vec<&&str> = above.iter().filter(|text| text.starts_with(value)).collect();
    longer.sort();
    !value.is_empty()
        && !is_number(value)
        && !above.contains(&value)
        && longer.windows(2).any(|pair| pair[0] == pair[1] && !is_number(pair[0]))
}
