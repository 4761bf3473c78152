//! Knows a total row at the foot of a file by its sums. Loaded as a holding, it would double the fund.

use ruleoff_column::{Column, NO_ROW, Rows};
use ruleoff_schema::Table;

const LABELS: [&str; 8] = ["total", "totals", "grand total", "sum", "summe", "gesamt", "gesamtsumme", "totale"];

/// Whether the last row is the total of the others. A holding may be called Total, so the label alone is not enough.
/// `earlier` has the [`sums`] of the file's rows before these.
pub(super) fn ends_in_total(table: &Table, earlier: &Rows, rows: &Rows) -> bool {
    let joined = (!earlier.is_empty() && !rows.is_empty()).then(|| Rows::concat(&[earlier.clone(), rows.clone()]));
    let rows = joined.as_ref().unwrap_or(rows);
    let Some(last) = rows.len().checked_sub(1).filter(|&last| last > 0) else { return false };
    let is_label = |name: &str, column: &Column| {
        let text = column
            .text(last)
            .filter(|&text| table.column(name).is_none_or(|column| column.default.as_deref() != Some(text)));
        text.is_some_and(|text| {
            LABELS.contains(
                &super::Identifier::split(text)
                    .next()
                    .map_or(text, |given| given.id)
                    .trim_end_matches(':')
                    .to_lowercase()
                    .as_str(),
            )
        })
    };
    let is_labelled = rows.iter().any(|(heading, column)| is_label(&heading.name, column));
    let is_empty = |name: &str| rows.get(name).is_none_or(|column| column.is_null(last));
    let has_no_key = super::required(table).any(|name| is_empty(name) && is_empty(&super::identifier_column(name)));
    if !is_labelled && !has_no_key {
        return false;
    }
    let adds_up = |column: &Column| {
        let groups: Vec<u32> =
            (0..rows.len()).map(|row| if column.is_null(row) { NO_ROW } else { u32::from(row == last) }).collect();
        column.sums(&groups, 2).same(0, 1)
    };
    let mut amounts = rows.iter().filter(|(heading, column)| heading.name != super::LINE && !column.is_null(last));
    amounts.any(|(heading, column)| heading.ty.is_exact() && (is_labelled || last > 1) && adds_up(column))
}

/// One row with the sum of each exact column.
pub(super) fn sums(rows: &Rows) -> Rows {
    let exact = rows.iter().filter(|(heading, _)| heading.ty.is_exact());
    exact.fold(Rows::new(1), |sums, (heading, column)| {
        let groups: Vec<u32> = (0..rows.len()).map(|row| if column.is_null(row) { NO_ROW } else { 0 }).collect();
        sums.with(heading.clone(), column.sums(&groups, 1))
    })
}
