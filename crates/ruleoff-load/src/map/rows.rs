//! Evaluates one table's columns over a block.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::sync::Arc;

use ruleoff_column::{Column, Heading, Rows, SortKeys};
use ruleoff_expr::{Expression, Scope};
use ruleoff_schema::{DecimalMark, END_DATE, Kind, PROCEDURE_MODE, Type};
use ruleoff_store::STATED;

use super::block::{CellBlock, Place};
use super::centuries::OpenCenturies;
use super::scope::Lines;
use super::{Mapping, Output, Value};
use crate::format::header::squashed;
use crate::report::{Refusal, Reject, unreadable};
use crate::rows::identifiers::identifier_column;
use crate::rows::{BYTE, LINE, REMARKS, identifiers};
use crate::spelling::cells::Cells;
use crate::values::respelled;

/// The rows that pass `where`, and those of them whose fields are out of line. A row whose condition cannot be read
/// stays, as a bad one.
pub(super) fn select<'s>(filters: &[Arc<Expression>], block: &'s CellBlock) -> Result<(Lines<'s>, Vec<u32>), Refusal> {
    let (mut lines, mut faults) = (Lines::new(block, None), Vec::new());
    for filter in filters {
        let passes = lines.evaluate(filter, "`where`")?;
        faults.extend(lines.faults.take().into_iter().map(|(row, fault)| (lines.block_row(row as usize), fault)));
        faults.sort_by_key(|&(row, _)| row);
        let stays = |&row: &usize| {
            passes.is_true(row) || faults.binary_search_by_key(&lines.block_row(row), |&(row, _)| row).is_ok()
        };
        lines = Lines::new(block, Some((0..lines.row_count()).filter(stays).map(|row| lines.block_row(row)).collect()));
    }
    let in_view =
        |row: u32| lines.rows.as_ref().map_or(Some(row), |rows| rows.binary_search(&row).ok().map(|row| row as u32));
    let ragged =
        block.bad_rows.iter().filter(|(_, _, is_ragged)| *is_ragged).filter_map(|(row, ..)| in_view(*row)).collect();
    let bad_rows = block.bad_rows.iter().map(|(row, fault, _)| (*row, fault.clone()));
    let faults = bad_rows.chain(faults).filter_map(|(row, fault)| Some((in_view(row)?, fault))).collect();
    lines.faults.replace(faults);
    Ok((lines, ragged))
}

/// `totals` are rows of the block that are no data.
pub(super) fn pass_checks(mapping: &Mapping, block: &CellBlock, totals: &BTreeSet<u32>) -> Result<(), Refusal> {
    for (name, check) in &mapping.checks {
        let (lines, _) = select(&mapping.filters, block)?;
        let data: Vec<u32> =
            (0..lines.row_count() as u32).filter(|&row| !totals.contains(&lines.block_row(row as usize))).collect();
        let lines = lines.only(&data);
        let holds = lines.evaluate(check, &format!("check {name}"))?;
        if let Some(row) = (0..holds.len()).find(|&row| !holds.is_true(row)) {
            let failed = ruleoff_schema::counted(holds.len() - holds.true_rows().len(), "line");
            let reject = Reject::new(
                format!("the feed's check {name}, fails on {failed}"),
                "ask for the file again or, if it is right, change the check",
            );
            return Err(reject.on_line(lines.line(row)).into());
        }
    }
    Ok(())
}

/// The columns that the file gives or that have defaults, the identifiers that stand for some, [`STATED`] and [`LINE`].
pub(super) fn evaluate(mapping: &Mapping, output: &Output, lines: &Lines) -> Result<Rows, Refusal> {
    let (table, len) = (output.table, lines.row_count());
    let open_centuries = RefCell::new(OpenCenturies::default());
    let given = |name: &str, ty: Type| match output.value(name) {
        Some(Value::Input(slot)) => {
            let column = lines.input(*slot, None);
            open_centuries.borrow_mut().note_copies(name, &column, &[*slot], mapping, lines);
            Ok(Some(column))
        }
        Some(Value::Constant(value)) => Ok(Some(value.repeated(0, len))),
        Some(Value::Computed(expression)) => {
            computed(mapping, expression, name, ty, lines, &mut open_centuries.borrow_mut()).map(Some)
        }
        None => Ok(None),
    };
    let mut rows = Rows::new(len);
    for (name, ty) in table
        .columns
        .iter()
        .map(|column| (column.name.as_str(), column.ty))
        .chain([PROCEDURE_MODE].into_iter().chain(REMARKS).map(|name| (name, Type::Text)))
    {
        rows = given(name, ty)?.into_iter().fold(rows, |rows, column| rows.with(Heading::new(name, ty), column));
    }
    open_centuries.take().settle(table, &mut rows).map_err(unreadable)?;
    let negated = output.negated.as_ref().map(|negated| lines.evaluate(negated, "`negated`")).transpose()?;
    let signs = negated.map(|negated| {
        Column::whole((0..len).map(|row| if negated.is_true(row) { -1 } else { 1 }).collect::<Vec<i64>>())
    });
    for column in &table.columns {
        let Some(values) = rows.get(&column.name) else { continue };
        let adjusted = match &signs {
            Some(signs) if column.additive => ruleoff_expr::Operator::Times.apply(values, signs, 0),
            _ => respelled(column, values),
        };
        rows.set(Heading::new(&column.name, column.ty), adjusted);
    }
    for (name, kinds) in table.security_columns() {
        let (direct, kept) = (rows.column_or_nulls(&Heading::new(name, Type::Text)), identifier_column(name));
        if direct.null_count() == 0 && len > 0 {
            continue;
        }
        let columns =
            kinds.iter().filter_map(|&kind| Some(given(kind, Type::Text).transpose()?.map(|column| (kind, column))));
        let columns = columns.collect::<Result<Vec<_>, Refusal>>()?;
        let joined =
            given(&kept, Type::Text)?.or_else(|| (!columns.is_empty()).then(|| identifiers::joined(len, &columns)));
        if let Some(joined) =
            joined.map(|joined| joined.with_nulls(direct.nulls().map(|nulls| (!nulls.inner()).into()).as_ref()))
        {
            rows = rows.with(Heading::new(name, Type::Text), direct).with(Heading::new(kept, Type::Text), joined);
        }
    }
    rows.set(Heading::new(STATED, Type::Text), stated(mapping, output, lines, &rows));
    // A reference table's other defaults apply when it is read, after every source has had its say.
    for column in
        table.columns.iter().filter(|column| table.kind != Kind::Reference || !table.is_attribute(&column.name))
    {
        let heading = Heading::new(&column.name, column.ty);
        if let Some(default) =
            column.default.as_ref().filter(|_| rows.get(&column.name).is_none_or(|given| given.null_count() > 0))
        {
            let default = Column::constant(default, column.ty, len).map_err(unreadable)?;
            let filled = rows.get(&column.name).map_or(default.clone(), |given| given.or(column.ty, &default));
            rows.set(heading, filled);
        }
    }
    if !lines.block.bytes.is_empty() {
        rows.set(
            Heading::new(BYTE, Type::Integer),
            Column::whole((0..len).map(|row| lines.byte(row).into()).collect()),
        );
    }
    Ok(rows.with(Heading::new(LINE, Type::Integer), Column::whole(lines.numbers())))
}

/// The file's own numbers that a column is worked out from. There are none where it is just one of them.
pub(super) fn as_sent(mapping: &Mapping, output: &Output, name: &str, lines: &Lines) -> Vec<Column> {
    let slots = match output.value(name) {
        Some(Value::Computed(expression)) => &expression.slots[..],
        Some(Value::Input(slot)) if output.negated.is_some() => std::slice::from_ref(slot),
        _ => &[],
    };
    let is_amount =
        |&&slot: &&usize| mapping.inputs[slot].place == Place::Column && mapping.inputs[slot].ty.is_number();
    slots.iter().filter(is_amount).map(|&slot| lines.in_view(&lines.block.columns[slot].column)).collect()
}

/// Under a header, every row states the same columns. A record that names its own fields states a column that has a
/// value, or that reads a field which the record has and leaves empty.
fn stated(mapping: &Mapping, output: &Output, lines: &Lines, rows: &Rows) -> Column {
    let table = output.table;
    let names: Vec<&str> = table
        .column_names()
        .filter(|name| output.gives(name) && (table.is_attribute(name) || *name == END_DATE))
        .collect();
    let Some(blanks) = &lines.block.blanks else { return Column::of_text(&names.join(","), rows.len()) };
    let blanks = lines.in_view(blanks);
    let has_value = |name: &&str| {
        let columns: Vec<&Column> =
            [name.to_string(), identifier_column(name)].iter().filter_map(|name| rows.get(name)).collect();
        Column::whole((0..rows.len()).map(|row| columns.iter().any(|column| !column.is_null(row)).into()).collect())
    };
    let have_values: Vec<Column> = names.iter().map(has_value).collect();
    let shapes = SortKeys::of(rows.len(), have_values.iter().chain([&blanks])).groups();
    let list = |&row: &u32| {
        let is_blank =
            |slot: &usize| blanks.text(row as usize).is_some_and(|marks| marks.as_bytes().get(*slot) == Some(&b'1'));
        let is_stated = |(name, has_value): &(&&str, &Column)| match output.value(name) {
            _ if has_value.is_true(row as usize) => true,
            Some(Value::Input(slot)) => is_blank(slot),
            Some(Value::Computed(expression)) => {
                // A number made of other numbers is not emptied by a blank text that only chooses among them.
                let is_number = |slot: &usize| mapping.inputs[*slot].ty.is_number();
                let is_of_numbers = expression.ty.is_number() && expression.slots.iter().any(is_number);
                expression.slots.iter().filter(|slot| !is_of_numbers || is_number(slot)).any(is_blank)
            }
            Some(Value::Constant(_)) => true,
            None => false,
        };
        Some(names.iter().zip(&have_values).filter(is_stated).map(|(name, _)| *name).collect::<Vec<_>>().join(","))
    };
    Column::from_texts(shapes.first_rows.iter().map(list)).take(&shapes.ids)
}

fn computed(
    mapping: &Mapping,
    expression: &Expression,
    name: &str,
    ty: Type,
    lines: &Lines,
    open_centuries: &mut OpenCenturies,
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
        open_centuries.note_copies(name, &column, &expression.slots, mapping, lines);
        return Ok(column);
    }
    // Text is read as the file's own cells are: trimmed, with empty as null, and by the same spelling.
    let (mut cells, mut evidence) = (Cells::new(name, ty, &[]), lines.block.evidence.clone());
    cells.extend(&Vec::from_iter((0..column.len()).map(|row| column.text(row).unwrap_or_default())));
    cells.add_evidence(&mut evidence, &|row| lines.line(row));
    let spelling = evidence.settle(&mapping.layout, lines.block.presumes_point)?;
    let mut sources = expression.slots.iter().map(|&slot| squashed(&mapping.inputs[slot].name));
    if ty.is_number()
        && spelling.mark == DecimalMark::Comma
        && sources.any(|source| evidence.fractions_as_text.iter().any(|column| squashed(column) == source))
    {
        let message =
            format!("`{name}` is made from a column that mixes real numbers with text that has a decimal comma");
        return Err(Reject::new(message, "in the feed, also replace the comma by a point").into());
    }
    let typed = cells.read(&spelling);
    lines
        .faults
        .borrow_mut()
        .extend(typed.flawed_rows.iter().map(|&(row, fault)| (row, typed.faults[fault as usize].clone())));
    *lines.rounded.borrow_mut() += typed.rounded_rows.len();
    open_centuries.note(name, typed.rows_without_century);
    Ok(typed.column)
}
