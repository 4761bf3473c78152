//! Gives the rows that a table's `[sign]` calls negative their signs, where they were sent without.

use std::collections::BTreeMap;

use ruleoff_column::{Column, Heading, Rows};
use ruleoff_expr::Operator;
use ruleoff_schema::{Date, DateRange, EFFECTIVE_DATE, QuantityOnly, SECURITY_ID, Sign, Table, TableColumn};
use ruleoff_store::Timeline;

use crate::error::Result;
use crate::report::Reject;

fn negative_rows(sign: &Sign, rows: &Rows) -> Vec<u32> {
    let found = rows.get(&sign.column).and_then(|sides| {
        let (codes, dictionary) = sides.as_text()?;
        Some((sides, codes, dictionary.iter().position(|text| text == sign.negative)? as u32))
    });
    let Some((sides, codes, negative)) = found else { return Vec::new() };
    (0..)
        .zip(codes)
        .filter(|&(row, &code)| code == negative && !sides.is_null(row as usize))
        .map(|(row, _)| row)
        .collect()
}

/// For each of `picks`, whether its number is above zero. `None` is null.
fn are_positive(rows: &Rows, name: &str, picks: &[u32]) -> Vec<Option<bool>> {
    let Some(values) = rows.get(name).map(|values| values.take(picks)) else { return vec![None; picks.len()] };
    values.doubles().iter().enumerate().map(|(row, &value)| (!values.is_null(row)).then_some(value > 0.0)).collect()
}

fn amounts<'t>(table: &'t Table, sign: &'t Sign) -> impl Iterator<Item = &'t TableColumn> {
    table.columns.iter().filter(|column| column.additive && column.name != sign.quantity)
}

/// The negative rows that have a positive quantity.
pub(crate) fn unsigned_rows(table: &Table, rows: &Rows) -> Vec<u32> {
    let Some(sign) = &table.sign else { return Vec::new() };
    let negative = negative_rows(sign, rows);
    let is_positive = are_positive(rows, &sign.quantity, &negative);
    negative
        .into_iter()
        .zip(is_positive)
        .filter(|&(_, is_positive)| is_positive == Some(true))
        .map(|(row, _)| row)
        .collect()
}

/// The negative rows that have no quantity to show how they were sent, and whose first amount is positive.
pub(crate) fn doubtful_signs(table: &Table, rows: &Rows) -> Vec<(usize, Reject)> {
    let Some(sign) = &table.sign else { return Vec::new() };
    let mut open = negative_rows(sign, rows);
    let mut faults = Vec::new();
    for name in [&sign.quantity].into_iter().chain(amounts(table, sign).map(|column| &column.name)) {
        let mut is_positive = are_positive(rows, name, &open).into_iter();
        open.retain(|&row| {
            let is_positive = is_positive.next().flatten();
            if is_positive == Some(true) && *name != sign.quantity {
                let reject = Reject::new(
                    format!(
                        "is positive in a {} row with no {}, so its sign cannot be told",
                        sign.negative, sign.quantity
                    ),
                    format!("send the {} with it", sign.quantity),
                );
                faults.push((row as usize, reject.in_cell(name, Some(&rows.shown(row as usize, name)))));
            }
            is_positive.is_none()
        });
    }
    faults
}

/// The securities whose amounts keep their signs, each with the days on which they do.
#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct KeptSigns(BTreeMap<String, Vec<DateRange>>);

impl KeptSigns {
    /// `master` has the security and the column that `only` names.
    pub fn new(only: &QuantityOnly, master: &Timeline) -> Result<KeptSigns> {
        let (rows, mut kept) = (master.rows(), KeptSigns::default());
        let kinds = rows.column(&only.column)?;
        for span in (0..rows.len())
            .filter(|&span| kinds.text(span).is_some_and(|kind| only.values.iter().any(|value| value == kind)))
        {
            let (days, spans) = (master.span(span as u32), kept.0.entry(rows.shown(span, SECURITY_ID)).or_default());
            // So that a new row which says the same is no change.
            match spans.last_mut().filter(|last| last.last.plus(1) == days.first) {
                Some(last) => last.last = days.last,
                None => spans.push(days),
            }
        }
        Ok(kept)
    }

    pub fn has(&self, rows: &Rows, row: u32) -> bool {
        let spans = rows.get(SECURITY_ID).and_then(|securities| self.0.get(securities.text(row as usize)?));
        let date = || rows.get(EFFECTIVE_DATE).and_then(|dates| dates.date(row as usize)).unwrap_or(Date::ALWAYS);
        spans.is_some_and(|spans| spans.iter().any(|span| span.contains(date())))
    }
}

/// Changes the sign of the quantity and of the positive amounts, in the `unsigned` rows.
pub(crate) fn signed(table: &Table, sign: &Sign, mut rows: Rows, unsigned: &[u32], kept: &KeptSigns) -> Rows {
    let whole: Vec<u32> = unsigned.iter().copied().filter(|&row| !kept.has(&rows, row)).collect();
    let quantity = table.column(&sign.quantity).map(|column| (column, unsigned));
    for (column, picks) in amounts(table, sign).map(|column| (column, &whole[..])).chain(quantity) {
        let Some(values) = rows.get(&column.name) else { continue };
        let mut factors = vec![1; rows.len()];
        for (&row, is_positive) in picks.iter().zip(are_positive(&rows, &column.name, picks)) {
            factors[row as usize] = if is_positive == Some(true) { -1 } else { 1 };
        }
        let values = Operator::Times.apply(values, &Column::whole(factors), 0);
        rows.set(Heading::new(&column.name, column.ty), values);
    }
    rows
}
