//! Refuses a feed's column that comes out empty although the file has the values for it.
//!
//! ```text
//! credit  debit    credit - debit
//!    100           null              In SQL a sum with a null is null, so every amount would be lost
//!            40    null
//! ```

use std::collections::BTreeSet;

use ruleoff_column::Rows;
use ruleoff_expr::{Expression, Scope};
use ruleoff_schema::{EFFECTIVE_DATE, SOURCE};

use super::block::Place;
use super::scope::Lines;
use super::{Mapping, Output, Value};
use crate::report::{Refusal, Reject};

/// Follows one table's columns through a file.
#[derive(Default)]
pub(super) struct Emptiness {
    /// The columns that have had a value, and the fault of each that should have had one.
    filled: BTreeSet<String>,
    faults: Vec<(String, Reject)>,
}

impl Emptiness {
    /// Takes the file's next rows.
    pub fn note(&mut self, mapping: &Mapping, output: &Output, rows: &Rows, lines: &Lines) -> Result<(), Refusal> {
        check_titles(mapping, output, lines)?;
        for name in &output.meant_to_be_filled {
            let (Some(Value::Computed(expression)), Some(values)) = (output.value(name), rows.get(name)) else {
                continue;
            };
            if values.null_count() < values.len() {
                self.filled.insert(name.clone());
            }
            // A bad row has its own error.
            let bad: BTreeSet<u32> = lines.faults.borrow().iter().map(|&(row, _)| row).collect();
            let empty: Vec<usize> = values.null_rows().filter(|&row| !bad.contains(&(row as u32))).collect();
            let Some(&first) = empty.first() else { continue };
            let empty = Lines::new(lines.block, Some(empty.into_iter().map(|row| lines.block_row(row)).collect()));
            let fault = |which: &str, hint: &str| {
                let message = format!("the feed's `{name}` of {} is null in {which}", output.table.name);
                Reject::new(message, hint).on_line(lines.line(first))
            };
            let lone_terms = expression.lone_terms(&empty).unwrap_or_default();
            let is_wholly_empty = !self.filled.contains(name);
            if lone_terms > 1 {
                let which = if is_wholly_empty { EVERY_ROW } else { "the rows that have only one of its terms" };
                return Err(fault(which, OF_SUMS).into());
            } else if is_wholly_empty && (lone_terms > 0 || has_all_inputs(mapping, expression, &empty)) {
                self.faults.push((name.clone(), fault(EVERY_ROW, if lone_terms > 0 { OF_SUMS } else { OF_OTHERS })));
            }
        }
        Ok(())
    }

    pub fn finish(self) -> Result<(), Refusal> {
        let fault = self.faults.into_iter().find(|(name, _)| !self.filled.contains(name));
        fault.map_or(Ok(()), |(_, fault)| Err(fault.into()))
    }
}

/// Without the title that dates them, reference rows would hold since always. Without the one that names their source, rows
/// would go to `DEFAULT`.
fn check_titles(mapping: &Mapping, output: &Output, lines: &Lines) -> Result<(), Refusal> {
    for name in [EFFECTIVE_DATE, SOURCE].into_iter().filter(|_| lines.row_count() > 0) {
        let Some(&Value::Input(slot)) = output.value(name) else { continue };
        let (input, cells) = (&mapping.inputs[slot], &lines.block.columns[slot]);
        let is_lacking = cells.column.is_null(0) && cells.faults.is_empty() && !mapping.is_optional(&input.name);
        if is_lacking && matches!(input.place, Place::Title | Place::Note) {
            let message = format!("it has no `{}`, which gives {} its {name}", cells.name, output.table.name);
            let hint = format!(
                "give --set {name}=... or, if a file may lack it, list `{}` under `optional` in the feed",
                input.name
            );
            return Err(Reject::new(message, hint).into());
        }
    }
    Ok(())
}

const EVERY_ROW: &str = "every row, though the columns that it is made of are not";
const OF_SUMS: &str = "a sum with a null is null; where empty means zero, write coalesce(a, 0) - coalesce(b, 0)";
const OF_OTHERS: &str = "correct the expression or, if null is meant, write `case when ... then ... else null end`";

/// Whether it reads any of the file's columns, and each has a value in some line.
fn has_all_inputs(mapping: &Mapping, expression: &Expression, lines: &Lines) -> bool {
    let mut slots = expression.slots.iter().filter(|&&slot| mapping.inputs[slot].place == Place::Column).peekable();
    slots.peek().is_some() && slots.all(|&slot| lines.input(slot, None).null_count() < lines.row_count())
}
