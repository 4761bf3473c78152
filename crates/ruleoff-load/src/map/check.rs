//! What can be wrong with a row whose cells could all be read.

use ruleoff_column::{Column, Heading, Rows};
use ruleoff_schema::{Date, DateRange, EFFECTIVE_DATE, END_DATE, Kind, Mode, PROCEDURE_MODE, Table, TableColumn, Type};

use super::required;
use crate::report::Reject;
use crate::rows::CLEAR;
use crate::rows::identifiers::identifier_column;
use crate::spelling::cells::SPREADSHEET_ERRORS;
use crate::values::value_faults;

/// Texts that no one means as a key.
pub fn mangled_keys(name: &str, keys: &Column) -> Vec<(usize, Reject)> {
    let fault = |text: &str| match text {
        _ if text.contains('\n') => {
            Some(Reject::new("is a key with a line break in it", "a stray quote may have joined several lines"))
        }
        _ if SPREADSHEET_ERRORS.contains(&text) => {
            Some(Reject::new("is a spreadsheet's error, not a key", "correct the formula that gave it"))
        }
        _ => None,
    };
    if keys.as_text().is_none_or(|(_, texts)| !texts.may_have(b'\n') && !texts.may_have(b'#')) {
        return Vec::new();
    }
    (0..keys.len()).filter_map(|row| Some((row, fault(keys.text(row)?)?.in_cell(name, keys.text(row))))).collect()
}

/// Currency codes that may mean the unit or its hundredth.
fn doubtful_codes(column: &TableColumn, rows: &Rows) -> Vec<(usize, Reject)> {
    let doubts = |code: &str| column.case.is_some_and(|case| case.doubts(code));
    let has_any = |codes: &&Column| codes.as_text().is_some_and(|(_, texts)| texts.iter().any(doubts));
    let Some(codes) = column.case.and(rows.get(&column.name)).filter(has_any) else { return Vec::new() };
    let fault = |code: &str| {
        let hint = "write the code in capitals; the hundredths are GBX, ILA, USX and ZAC";
        Reject::new(format!("may mean {} or a hundredth of it", code.to_uppercase()), hint)
            .in_cell(&column.name, Some(code))
    };
    (0..codes.len()).filter_map(|row| Some((row, fault(codes.text(row).filter(|code| doubts(code))?)))).collect()
}

/// Also brings open dates and procedures to the form that they are stored and compared in.
pub(super) fn faults_of(table: &Table, mode: Mode, rows: &mut Rows) -> Vec<(usize, Reject)> {
    let mut faults = Vec::new();
    for name in required(table) {
        let fault = Reject::new(
            format!("it is empty, and every row of {} needs one", table.name),
            format!("fill it in, give --set {name}=..., or leave such lines out with a feed's `where`"),
        );
        let (values, instead) = (
            rows.column_or_nulls(&Heading::new(name, Type::Text)),
            rows.column_or_nulls(&Heading::new(identifier_column(name), Type::Text)),
        );
        faults.extend(
            values.null_rows().filter(|&row| instead.is_null(row)).map(|row| (row, fault.clone().in_cell(name, None))),
        );
    }
    for name in table.key.iter().cloned().flat_map(|name| [identifier_column(&name), name]) {
        faults.extend(rows.get(&name).into_iter().flat_map(|keys| mangled_keys(name.trim_start_matches('_'), keys)));
    }
    faults.extend(table.columns.iter().flat_map(|column| doubtful_codes(column, rows)));
    if table.kind == Kind::Reference {
        let (start, end) = (Heading::new(EFFECTIVE_DATE, Type::Date), Heading::new(END_DATE, Type::Date));
        let starts = rows.column_or_nulls(&start).or(Type::Date, &Column::of_date(Date::ALWAYS, rows.len()));
        if let Some(ends) = rows.get(END_DATE) {
            let ends = Column::from_wholes(
                (0..rows.len()).map(|row| ends.date(row).filter(|end| !end.is_open_end()).map(Date::days)),
            );
            for row in 0..rows.len() {
                if let Some((first, last)) = starts.date(row).zip(ends.date(row)).filter(|(first, last)| last < first) {
                    let fault = Reject::new(
                        format!("is before the row's start, {}", DateRange::day(first)),
                        "both dates are inclusive; correct one of them",
                    );
                    faults.push((row, fault.in_cell(END_DATE, Some(&last.to_string()))));
                }
            }
            rows.set(end, ends);
        }
        rows.set(start, starts);
    }
    if let Some(given) = rows.get(PROCEDURE_MODE).cloned() {
        let spelled_out = |text: &str| match text.to_uppercase().as_str() {
            "I" => "INSERT".into(),
            "U" => "UPDATE".into(),
            "D" => "DELETE".into(),
            other => other.to_string(),
        };
        let demands = Column::from_texts((0..rows.len()).map(|row| given.text(row).map(spelled_out)));
        for row in 0..rows.len() {
            let fault = match (demands.text(row), mode) {
                (None | Some("INSERT" | "UPDATE" | CLEAR), _) | (Some("DELETE"), Mode::Upsert) => continue,
                (Some("DELETE"), _) => Reject::new(
                    "has no meaning where the file replaces what is stored",
                    "load the file with --mode upsert",
                ),
                _ => Reject::new("is not a procedure", "write INSERT, UPDATE or DELETE, or leave it empty"),
            };
            faults.push((row, fault.in_cell(PROCEDURE_MODE, given.text(row))));
        }
        rows.set(Heading::new(PROCEDURE_MODE, Type::Text), demands);
        rows.retain(|heading| heading.name != PROCEDURE_MODE || mode == Mode::Upsert);
    }
    // Only its key counts in a row that deletes.
    let deletes = |row: usize| rows.get(PROCEDURE_MODE).is_some_and(|demands| demands.text(row) == Some("DELETE"));
    faults.extend(value_faults(table, rows).into_iter().filter(|&(row, _)| !deletes(row)));
    faults
}
