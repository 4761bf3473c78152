//! Makes each table's rows from a file's, and sets the bad ones apart.

use std::collections::BTreeMap;

use ruleoff_column::{Column, Heading, Rows};
use ruleoff_expr::{Expression, Scope};
use ruleoff_schema::{
    Date, DateRange, Duplicates, EFFECTIVE_DATE, END_DATE, ENTITY_ID, Kind, Mode, SOURCE, Table, Type,
};
use ruleoff_store::{BatchKey, FILE, STATED};

use super::scope::Lines;
use super::{Mapping, Output, Value, loadable, required, totals};
use crate::read::Sheet;
use crate::report::{Refusal, Reject, unreadable};
use crate::spelling::Cells;

/// The line that a row came from. It is not stored.
pub(crate) const LINE: &str = "_line";
/// `INSERT`, `UPDATE` or `DELETE`, where a row demands one.
pub(crate) const PROCEDURE: &str = "procedure_mode";

/// One file's rows for one table.
pub(crate) struct Delivery<'a> {
    pub table: &'a Table,
    pub file: String,
    pub mode: Mode,
    pub mode_was_asked: bool,
    pub duplicates: Duplicates,
    /// The good ones, with [`LINE`], [`FILE`] and [`STATED`].
    pub rows: Rows,
    pub bad: Vec<BadRow>,
    /// Where there are no rows, and constants name the batch that is empty.
    pub empty_batch: Option<BatchKey>,
    pub rounded: usize,
}

pub(crate) struct BadRow {
    pub reject: Reject,
    /// In batch mode, as [`Delivery::batch_of`] names it.
    pub batch: String,
}

impl Delivery<'_> {
    /// The columns of the batch key.
    pub fn batch_columns(table: &Table) -> Vec<&str> {
        match table.kind {
            Kind::Reference => table.key.iter().map(String::as_str).chain([SOURCE]).collect(),
            Kind::Snapshot | Kind::Event => vec![ENTITY_ID, EFFECTIVE_DATE, SOURCE],
        }
    }

    pub fn batch_of(table: &Table, rows: &Rows, row: usize) -> String {
        rows.describe(row, Delivery::batch_columns(table))
    }
}

/// Adds to the sheet's unused lines those that no table takes.
pub(crate) fn deliver<'a>(mapping: &Mapping<'a>, sheet: &mut Sheet, file: &str) -> Result<Vec<Delivery<'a>>, Refusal> {
    let mut used = vec![false; sheet.lines.len()];
    let mut made = Vec::new();
    for output in &mapping.outputs {
        let (lines, ragged) = select(output, sheet)?;
        let rows = columns(mapping, output, &lines)?;
        made.push((output, lines, ragged, rows));
    }
    let total = made
        .iter()
        .find(|(output, _, _, rows)| output.table.kind != Kind::Reference && totals::ends_in_total(output.table, rows));
    let total = total.map(|(_, lines, _, rows)| lines.sheet_row(rows.len() - 1));
    let mut deliveries = Vec::new();
    for (output, lines, ragged, mut rows) in made {
        if !rows.is_empty() && Some(lines.sheet_row(rows.len() - 1)) == total {
            rows = rows.slice(0..rows.len() - 1);
        }
        (0..rows.len()).for_each(|row| used[lines.sheet_row(row) as usize] = true);
        deliveries.push(check(mapping, output, &lines, rows, &ragged, file)?);
    }
    let left_out: Vec<u32> = sheet.lines.iter().zip(used).filter(|(_, used)| !used).map(|(&line, _)| line).collect();
    sheet.unused_lines.extend(left_out);
    sheet.unused_lines.sort_unstable();
    Ok(deliveries)
}

/// The rows that pass `where`, and those of them that are ragged. A row whose condition cannot be read stays, as a bad one.
fn select<'s>(output: &Output, sheet: &'s Sheet) -> Result<(Lines<'s>, Vec<u32>), Refusal> {
    let (mut lines, mut faults) = (Lines::new(sheet, None), Vec::new());
    for filter in &output.filters {
        let passes = lines.evaluate(filter, "`where`")?;
        faults.extend(lines.faults.take().into_iter().map(|(row, fault)| (lines.sheet_row(row as usize), fault)));
        faults.sort_by_key(|&(row, _)| row);
        let stays = |&row: &usize| {
            passes.is_true(row) || faults.binary_search_by_key(&lines.sheet_row(row), |&(row, _)| row).is_ok()
        };
        lines = Lines::new(sheet, Some((0..lines.row_count()).filter(stays).map(|row| lines.sheet_row(row)).collect()));
    }
    let in_view =
        |row: u32| lines.rows.as_ref().map_or(Some(row), |rows| rows.binary_search(&row).ok().map(|row| row as u32));
    let ragged = sheet.ragged.iter().filter_map(|(row, _)| in_view(*row)).collect();
    let faults =
        sheet.ragged.iter().cloned().chain(faults).filter_map(|(row, fault)| Some((in_view(row)?, fault))).collect();
    lines.faults.replace(faults);
    Ok((lines, ragged))
}

fn columns(mapping: &Mapping, output: &Output, lines: &Lines) -> Result<Rows, Refusal> {
    let (table, len) = (output.table, lines.row_count());
    let mut rows = Rows::new(len);
    for (name, ty) in loadable(table) {
        let mut column = match output.columns.iter().find(|(given, _)| given == name).map(|(_, value)| value) {
            Some(Value::Input(slot)) => Some(lines.input(*slot, None)),
            Some(Value::Constant(value)) => Some(value.repeated(0, len)),
            Some(Value::Computed(expression)) => Some(computed(mapping, expression, name, ty, lines)?),
            None => None,
        };
        // A reference table's other defaults apply when it is read, after every source has had its say.
        let default = table.column(name).and_then(|column| column.default.as_ref());
        if let Some(default) = default.filter(|_| table.kind != Kind::Reference || !table.is_attribute(name)) {
            let default = || Column::constant(default, ty, len).map_err(unreadable);
            column = Some(match column {
                Some(given) if given.null_count() == 0 => given,
                Some(given) => given.or(ty, &default()?),
                None => default()?,
            });
        }
        rows = column.into_iter().fold(rows, |rows, column| rows.with(Heading::new(name, ty), column));
    }
    Ok(rows
        .with(Heading::new(LINE, Type::Integer), Column::whole((0..len).map(|row| lines.line(row).into()).collect())))
}

fn computed(
    mapping: &Mapping,
    expression: &Expression,
    name: &str,
    ty: Type,
    lines: &Lines,
) -> Result<Column, Refusal> {
    let unrounded = lines.evaluate(expression, &format!("`{name}`"))?;
    let (column, misfits) = expression.fitted(&unrounded);
    for misfit in &misfits {
        let fault = Reject::new(format!("is too large for {ty}"), "correct it, or declare the column with more digits");
        lines.faults.borrow_mut().push((misfit.row as u32, fault.in_cell(name, Some(&misfit.value))));
    }
    if expression.ty != Type::Text {
        if ty.is_exact() && unrounded.as_exact().is_some() {
            *lines.rounded.borrow_mut() += column.differences(ty, &unrounded).count() - misfits.len();
        }
        return Ok(column);
    }
    // Text is read as the file's own cells are: trimmed, with empty as null, and by the same spelling.
    let (mut cells, mut evidence) = (Cells::new(name, ty, &[]), lines.sheet.evidence.clone());
    cells.extend((0..column.len()).map(|row| column.text(row).unwrap_or_default()));
    cells.testify(&mut evidence, &(0..column.len()).map(|row| lines.line(row)).collect::<Vec<_>>());
    let typed = cells.read(&evidence.settle(&mapping.layout, lines.sheet.presumes_point)?);
    lines
        .faults
        .borrow_mut()
        .extend(typed.flawed_rows.iter().map(|&(row, fault)| (row, typed.faults[fault as usize].clone())));
    *lines.rounded.borrow_mut() += typed.rounded_rows.len();
    Ok(typed.column)
}

/// What is wrong with rows whose cells could all be read.
fn faults_of(table: &Table, mode: Mode, rows: &mut Rows) -> Vec<(usize, Reject)> {
    let mut faults = Vec::new();
    for name in required(table) {
        let fault = Reject::new(
            format!("it is empty, and every row of {} needs one", table.name),
            "fill it in, or leave such lines out with a feed's `where`",
        );
        faults.extend(
            rows.get(name).into_iter().flat_map(Column::null_rows).map(|row| (row, fault.clone().in_cell(name, None))),
        );
    }
    if table.kind == Kind::Reference {
        let (start, end) = (Heading::new(EFFECTIVE_DATE, Type::Date), Heading::new(END_DATE, Type::Date));
        let starts = rows.column(&start).or(Type::Date, &Column::of_date(Date::ALWAYS, rows.len()));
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
    if let Some(given) = rows.get(PROCEDURE).cloned() {
        let demands = Column::from_texts((0..rows.len()).map(|row| given.text(row).map(str::to_uppercase)));
        for row in 0..rows.len() {
            let fault = match (demands.text(row), mode) {
                (None | Some("INSERT" | "UPDATE"), _) | (Some("DELETE"), Mode::Upsert) => continue,
                (Some("DELETE"), Mode::Batch) => Reject::new(
                    "has no meaning in a batch, which replaces all its rows",
                    "load the file with --mode upsert",
                ),
                _ => Reject::new("is not a procedure", "write INSERT, UPDATE or DELETE, or leave it empty"),
            };
            faults.push((row, fault.in_cell(PROCEDURE, given.text(row))));
        }
        rows.set(Heading::new(PROCEDURE, Type::Text), demands);
        rows.retain(|heading| heading.name != PROCEDURE || mode == Mode::Upsert);
    }
    faults
}

fn check<'a>(
    mapping: &Mapping,
    output: &Output<'a>,
    lines: &Lines,
    mut rows: Rows,
    ragged: &[u32],
    file: &str,
) -> Result<Delivery<'a>, Refusal> {
    let (table, len) = (output.table, rows.len());
    // A file that says what to do with each row is no batch.
    let is_batch =
        table.kind == Kind::Snapshot && rows.get(PROCEDURE).is_none_or(|demands| demands.null_count() == len);
    let mode = output.mode.unwrap_or(if is_batch { Mode::Batch } else { Mode::Upsert });
    let unread =
        lines.faults.take().into_iter().map(|(row, fault)| (row as usize, fault)).filter(|&(row, _)| row < len);
    let mut faults: BTreeMap<usize, Reject> = BTreeMap::new();
    for (row, fault) in unread.chain(faults_of(table, mode, &mut rows)) {
        faults.entry(row).or_insert(fault);
    }
    let mut bad = Vec::new();
    if !faults.is_empty() {
        let good: Vec<u32> = (0..len as u32).filter(|&row| !faults.contains_key(&(row as usize))).collect();
        for (row, fault) in faults {
            let reject = Reject { file: file.into(), ..fault.on_line(lines.line(row)) };
            let lacks_key = Delivery::batch_columns(table)
                .iter()
                .any(|name| rows.get(name).is_none_or(|column| column.is_null(row)));
            if mode == Mode::Batch && (lacks_key || ragged.binary_search(&(row as u32)).is_ok()) {
                return Err(reject.into());
            }
            bad.push(BadRow {
                reject,
                batch: if mode == Mode::Batch { Delivery::batch_of(table, &rows, row) } else { String::new() },
            });
        }
        rows = rows.take(&good);
    }
    let is_stated = |name: &&str| {
        output.columns.iter().any(|(given, _)| given == name) && (table.is_attribute(name) || *name == END_DATE)
    };
    let stated = table.column_names().filter(is_stated).collect::<Vec<_>>().join(",");
    rows.set(Heading::new(STATED, Type::Text), Column::of_text(&stated, rows.len()));
    rows.set(Heading::new(FILE, Type::Text), Column::of_text(file, rows.len()));
    Ok(Delivery {
        table,
        file: file.into(),
        mode,
        mode_was_asked: output.mode.is_some(),
        duplicates: output.duplicates,
        empty_batch: (len == 0 && mode == Mode::Batch).then(|| named_batch(mapping, output, lines.sheet)).flatten(),
        rows,
        bad,
        rounded: lines.rounded.take(),
    })
}

/// The batch that constants name, with no row's help.
fn named_batch(mapping: &Mapping, output: &Output, sheet: &Sheet) -> Option<BatchKey> {
    let blank = Sheet {
        columns: Vec::new(),
        lines: vec![0],
        ragged: Vec::new(),
        unused_columns: Vec::new(),
        unused_lines: Vec::new(),
        evidence: sheet.evidence.clone(),
        presumes_point: true,
    };
    let constant =
        |name: &str, ty: Type| match output.columns.iter().find(|(given, _)| given == name).map(|(_, value)| value) {
            Some(Value::Constant(value)) => Some(value.clone()),
            Some(Value::Computed(expression)) if expression.slots.is_empty() => {
                computed(mapping, expression, name, ty, &Lines::new(&blank, None)).ok()
            }
            Some(_) => None,
            None => Some(Column::of_text(output.table.column(name)?.default.as_ref()?, 1)),
        };
    let text = |name| constant(name, Type::Text)?.text(0).map(Into::into);
    let key = || {
        Some(BatchKey {
            date: constant(EFFECTIVE_DATE, Type::Date)?.date(0)?,
            entity: text(ENTITY_ID)?,
            source: text(SOURCE)?,
        })
    };
    key().filter(|_| output.table.kind != Kind::Reference)
}
