//! A cell with a list in it: `1.5;2;3`, or `[1.5, 2, 3]` as JSON, Parquet and Python write one.

use ruleoff_column::{Column, Lists, Values};
use ruleoff_schema::Type;

use super::cells::{Cells, TypedColumn};
use super::{Evidence, Spelling};
use crate::report::Reject;

pub(super) struct ListCells {
    items: Cells,
    /// Where each row's items start, and then where the last one's end. A row without items is empty.
    offsets: Vec<i32>,
    /// Among risk weights, `30%` must not pass for 30.
    rows_in_percent: Vec<usize>,
}

impl ListCells {
    pub fn new(name: &str, item: Type, null_values: &[String]) -> ListCells {
        ListCells { items: Cells::new(name, item, null_values), offsets: vec![0], rows_in_percent: Vec::new() }
    }

    pub fn extend(&mut self, texts: &[&str], null_values: &[String]) {
        let (mut items, start) = (Vec::with_capacity(texts.len()), self.items.len());
        for &text in texts {
            match text.as_bytes() {
                _ if null_values.iter().any(|null| null == text.trim()) => {}
                [b'!'..b'[', ..] if !text.bytes().any(|byte| byte == b';' || byte == b'%') => items.push(text),
                _ if self.items.is_of_numbers() && text.contains('%') => {
                    self.rows_in_percent.push(self.offsets.len() - 1)
                }
                _ => match text.trim().strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
                    Some(inner) => items.extend(
                        inner.trim().split_terminator([',', ';']).map(|item| item.trim().trim_matches(['"', '\''])),
                    ),
                    None => items.extend(text.trim().split_terminator(';')),
                },
            }
            self.offsets.push((start + items.len()) as i32);
        }
        self.items.extend(&items);
    }

    fn row_of(&self, item: usize) -> usize {
        self.offsets.partition_point(|&start| start as usize <= item) - 1
    }

    pub fn add_evidence(&self, evidence: &mut Evidence, line: &dyn Fn(usize) -> u32) {
        self.items.add_evidence(evidence, &|item| line(self.row_of(item)));
    }

    /// A list with an entry that is missing or cannot be read is a fault: the others would be out of place.
    pub fn read(mut self, spelling: &Spelling) -> TypedColumn {
        let emptied = self.items.emptied();
        let mut typed = std::mem::replace(&mut self.items, emptied).read(spelling);
        let mut is_valid: Vec<bool> = self.offsets.windows(2).map(|pair| pair[0] < pair[1]).collect();
        let (unread, missing) = (std::mem::take(&mut typed.flawed_rows), typed.faults.len() as u32);
        for item in typed.column.null_rows() {
            let fault =
                unread.binary_search_by_key(&(item as u32), |&(item, _)| item).map_or(missing, |at| unread[at].1);
            let row = self.row_of(item);
            typed.flawed_rows.extend(std::mem::take(&mut is_valid[row]).then_some((row as u32, fault)));
        }
        if typed.column.null_count() > unread.len() {
            let fault = Reject::new("an entry is NaN or empty", "give every entry a value");
            typed.faults.push(fault.in_cell(&typed.name, None));
        }
        for &row in &self.rows_in_percent {
            let fault = Reject::new("it is in percent", "write 30% as 0.3");
            typed.flawed_rows.push((row as u32, typed.faults.len() as u32));
            typed.faults.push(fault.in_cell(&typed.name, None));
        }
        typed.flawed_rows.sort_unstable();
        let lists = Lists::new(self.offsets, Column::new(typed.column.values().clone(), None));
        TypedColumn { column: Column::new(Values::List(lists), Some(is_valid.into())), ..typed }
    }
}
