//! What a table's file says of a column's values: how they are spelled, and which there may be.

pub(crate) mod signs;

use ruleoff_column::{Column, Rows};
use ruleoff_schema::{Table, TableColumn, Type};

use crate::report::Reject;
use signs::doubtful_signs;

/// Texts in their column's case, and with its other spellings put right.
pub(crate) fn respelled(column: &TableColumn, values: &Column) -> Column {
    if column.ty != Type::Text || column.case.is_none() && column.spellings.is_empty() {
        return values.clone();
    }
    values.map_texts(|text| {
        let text = column.case.map_or_else(|| text.to_string(), |case| case.apply(text));
        column.spellings.get(&text).cloned().unwrap_or(text)
    })
}

/// The rows that have a value which their column does not admit, or whose sign cannot be told.
pub(crate) fn value_faults(table: &Table, rows: &Rows) -> Vec<(usize, Reject)> {
    let mut faults = doubtful_signs(table, rows);
    for column in table.columns.iter().filter(|column| !column.one_of.is_empty()) {
        let has_others =
            |values: &&Column| values.as_text().is_some_and(|(_, texts)| texts.iter().any(|text| !column.admits(text)));
        let Some(values) = rows.get(&column.name).filter(has_others) else { continue };
        let fault = |text| {
            let reject = Reject::new(
                format!("is not one of {}", column.one_of.join(", ")),
                "correct it, or translate it in a feed",
            );
            reject.in_cell(&column.name, Some(text))
        };
        faults.extend(
            (0..rows.len()).filter_map(|row| Some((row, fault(values.text(row).filter(|text| !column.admits(text))?)))),
        );
    }
    faults
}
