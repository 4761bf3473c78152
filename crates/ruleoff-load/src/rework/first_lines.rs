//! The lines of rows that were stored before the journal began.
//!
//! Each such row counts as one line. A reference row may have been sent under several names, which its earlier versions
//! show. It is parted into a line for each, with the columns that came under that name:
//!
//! ```text
//! versions                                         lines
//! BOND1      multiplier 0.01                       BOND1      multiplier 0.01
//! CUSIP 123  multiplier 0.01, rating AA            CUSIP 123  rating AA
//! ```

use std::collections::BTreeMap;

use ruleoff_column::{Column, Heading, NO_ROW, Rows};
use ruleoff_schema::{DateRange, END_DATE, SECURITY_ID, Table, Type};
use ruleoff_store::{FILE, REMOVED, STATED, Snapshot, Stated};

use crate::error::Result;
use crate::rows::identifiers::{has_identifiers, identifier_column};
use crate::rows::stored_headings;

/// `rows` are a reference table's, and `beginning` is the store just before the journal began.
pub(crate) fn reference_lines(beginning: &Snapshot, table: &Table, rows: Rows) -> Result<Rows> {
    let stated = Heading::new(STATED, Type::Text);
    let mut lines = rows.clone();
    if table.is_key(SECURITY_ID) && !table.exclusive && !rows.is_empty() {
        let (segments, kept) = (beginning.segments(&table.name, DateRange::ALL)?, identifier_column(SECURITY_ID));
        let read = |headings: &[Heading]| beginning.store().read_segments(&segments, headings);
        if has_identifiers(table, &read(&[Heading::new(kept, Type::Text)])?) {
            let bookkeeping = vec![stated.clone(), Heading::new(REMOVED, Type::Boolean)];
            lines = parted(table, read(&[stored_headings(table), bookkeeping].concat())?, rows)?;
        }
    }
    // So that two which come together must agree on their ends.
    let lists = lines.column(STATED)?.map_texts(|list| format!("{list},{END_DATE}"));
    Ok(lines.with(stated, lists))
}

fn parted(table: &Table, versions: Rows, rows: Rows) -> Result<Rows> {
    let first_row = versions.len() as u32;
    let all = Rows::joined(vec![versions, rows]);
    let names = all.column(&identifier_column(SECURITY_ID))?;
    let removed = all.column(REMOVED)?;
    let attributes = Heading::of_table(table).into_iter().filter(|heading| table.is_attribute(&heading.name));
    let attributes: Vec<(&Column, Stated, String)> = attributes
        .map(|heading| Ok((all.column(&heading.name)?, Stated::new(&all, &heading.name), heading.name)))
        .collect::<Result<_>>()?;
    let keys = all.sort_keys(table.identity());
    // For each line: its row, the version that gives its name and file, and what it states.
    let (mut picks, mut namers, mut lists) = (Vec::new(), Vec::new(), Vec::new());
    for run in keys.runs(&keys.order()) {
        let Some((&row, versions)) = run.split_last().filter(|(row, _)| **row >= first_row) else { continue };
        let versions = versions.rsplit(|&version| removed.is_true(version as usize)).next().unwrap_or_default();
        // The row's own name comes first, and so stays that of the row which is made of them all.
        let mut parts: BTreeMap<Option<Option<&str>>, (u32, Vec<&str>)> = [(None, (row, Vec::new()))].into();
        for (values, stated, column) in attributes.iter().filter(|(_, stated, _)| stated.by(row as usize)) {
            let says_so = |&&version: &&u32| stated.by(version as usize) && values.same(version as usize, row as usize);
            let giver = *versions
                .iter()
                .rev()
                .skip_while(|version| !says_so(version))
                .take_while(says_so)
                .last()
                .unwrap_or(&row);
            let name = (!names.same(giver as usize, row as usize)).then(|| names.text(giver as usize));
            parts.entry(name).or_insert((giver, Vec::new())).1.push(column);
        }
        for (namer, columns) in parts.into_values() {
            picks.push(row);
            namers.push(namer);
            lists.push(Some(columns.join(",")));
        }
    }
    let lists = Rows::new(picks.len()).with(Heading::new(STATED, Type::Text), Column::from_texts(lists));
    let mut lines = lists.clone();
    for heading in stored_headings(table) {
        let name = heading.name.trim_start_matches('_');
        let values = if heading.name == FILE || heading.name == identifier_column(SECURITY_ID) {
            all.column(&heading.name)?.take(&namers)
        } else {
            let stated = Stated::new(&lists, name);
            let pick = |(line, &row)| if !table.is_attribute(name) || stated.by(line) { row } else { NO_ROW };
            all.column(&heading.name)?.take(&picks.iter().enumerate().map(pick).collect::<Vec<_>>())
        };
        lines.set(heading, values);
    }
    Ok(lines)
}
