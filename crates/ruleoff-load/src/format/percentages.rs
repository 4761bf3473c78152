//! A workbook's cell that shows 9.97% holds 0.0997. It reads 9.97, as it would if the sheet were saved as CSV.

use std::io::Cursor;

use calamine::{Data, DataType, Range, Reader, Sheets};
use hashbrown::HashMap;

use super::xls;
use crate::report::{Refusal, unreadable};

/// Whether a section of a number format multiplies by 100. A sign in quotes, or after one of these marks, is only shown.
fn scales(section: &str) -> bool {
    let is_bare = |part: &str| part.match_indices('%').any(|(at, _)| !part[..at].ends_with(['\\', '_', '*']));
    section.split('"').step_by(2).any(is_bare)
}

/// Whether a number meets a section's condition, such as `[>=1]`, if it has one.
fn meets(section: &str, number: f64) -> Option<bool> {
    let condition = section.split('[').skip(1).find(|part| part.starts_with(['<', '>', '=']))?.split(']').next()?;
    let (signs, bound) = condition.split_at(condition.find(|c| !['<', '>', '='].contains(&c))?);
    let order = number.partial_cmp(&bound.trim().parse().ok()?)?;
    Some(signs.contains(['<', '=', '>'][(order as i8 + 1) as usize]))
}

/// Without conditions, the sections are for numbers above zero, below it, and zero.
pub(super) fn is_percentage(format: &str, number: f64) -> bool {
    let mut is_quoted = false;
    let sections: Vec<&str> = format
        .split(|c| {
            is_quoted ^= c == '"';
            c == ';' && !is_quoted
        })
        .take(3)
        .collect();
    let applies = |&(nth, section): &(usize, &&str)| {
        meets(section, number).unwrap_or(nth + 1 == sections.len() || (number < 0.0) == (nth == 1))
    };
    sections.iter().enumerate().find(applies).is_some_and(|(_, section)| scales(section))
}

/// `old` is the same workbook, if it is in the old format.
pub(super) fn scale(
    workbook: &mut Sheets<Cursor<&[u8]>>,
    old: Option<&xls::Stream>,
    sheet: &str,
    values: &mut Range<Data>,
) -> Result<(), Refusal> {
    let (mut formats, mut styled): (Vec<String>, _) = (Vec::new(), HashMap::new());
    let may_scale = |formats: &[String], style: usize| formats.get(style).is_some_and(|format| format.contains('%'));
    if let Some(stream) = old {
        let nth = workbook.sheet_names().iter().take_while(|name| *name != sheet).count();
        formats = stream.formats();
        styled.extend(stream.cells().nth(nth).into_iter().flatten().filter(|&(_, style)| may_scale(&formats, style)));
    } else if let Sheets::Xlsx(workbook) = workbook
        && let Ok(mut reader) = workbook.worksheet_cells_reader(sheet)
    {
        let codes = reader.styles().iter().map(|style| Some(style.number_format.as_ref()?.format_code.to_string()));
        formats = codes.map(Option::unwrap_or_default).collect();
        let has_any = (0..formats.len()).any(|style| may_scale(&formats, style));
        while has_any && let Some((row, column, style)) = reader.next_style_id().map_err(unreadable)? {
            styled.extend(may_scale(&formats, style).then_some(((row, column), style)));
        }
    }
    for (place, style) in styled {
        let number = values.get_value(place).filter(|value| value.is_float() || value.is_int()).and_then(Data::as_f64);
        if let Some(number) = number.filter(|&number| is_percentage(&formats[style], number)) {
            values.set_value(place, Data::Float(number * 100.0));
        }
    }
    Ok(())
}
