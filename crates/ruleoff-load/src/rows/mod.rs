//! What all stages know of a table's rows: the columns that a load adds to them, and how they fall into batches.
//!
//! ```text
//! entity_id  effective_date  source  security_id  quantity  _security_id  _file  _line
//! F1         2024-01-31      CUST    B1           100       CUSIP 123     a.csv  2
//! └──────── its batch ────────────┘                         └─── added by the load ──┘
//! ```
//!
//! Rows on their way to the store may leave out a column that is null in all of them.

pub(crate) mod identifiers;

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use ruleoff_column::{Column, Heading, Interner, Rows};
use ruleoff_schema::{Date, EFFECTIVE_DATE, ENTITY_ID, Kind, SECURITY_ID, SOURCE, Table, Type};
use ruleoff_store::{BatchKey, FILE};

use crate::error::Result;
use identifiers::identifier_column;

/// The line that a row came from. It is not stored.
pub const LINE: &str = "_line";
/// The rest of its `Spot`, in a file whose records share lines. It is not stored.
pub(crate) const BYTE: &str = "_byte";
/// Rows of an exclusive table that are loaded together or not at all. It is not stored.
pub(crate) const GROUP: &str = "_group";
/// The fourth part of the batch key that an EagleML record came under.
pub(crate) const SUB_BATCH: &str = "_sub_batch";
/// Not null where an EagleML event leaves its date, or its entity, to what is stored. Neither is stored.
pub(crate) const KEEPS_DATE: &str = "_effective_date";
pub(crate) const KEEPS_ENTITY: &str = "_entity_id";
/// The factor of its multiplier that an EagleML security lacks, where it has the other. It is not stored.
pub(crate) const LACKING_FACTOR: &str = "_lacking_factor";
/// What the EagleML reader may say of a row, in fields named `ruleoff_group` and so on.
pub(crate) const REMARKS: [&str; 5] = [GROUP, SUB_BATCH, KEEPS_DATE, KEEPS_ENTITY, LACKING_FACTOR];
/// The stored column with the fingerprints of the additions that a row has had.
pub(crate) const ADDED: &str = "_added";

/// The procedure of a row that takes away all periods of its key, before the other rows of its group are loaded.
pub(crate) const CLEAR: &str = "\u{2}CLEAR";

/// The columns that a stored row has, beside those of a reference table's bookkeeping.
pub fn stored_headings(table: &Table) -> Vec<Heading> {
    let kept = table.security_columns().into_iter().map(|(name, _)| identifier_column(name)).chain([FILE.into()]);
    let kept = kept.chain((table.kind != Kind::Reference && table.is_open_to_files()).then(|| SUB_BATCH.into()));
    let kept = kept.chain((table.kind == Kind::Snapshot).then(|| ADDED.into()));
    Heading::of_table(table).into_iter().chain(kept.map(|name| Heading::new(name, Type::Text))).collect()
}

/// For each of `rows`, whether one of `others` has the same values in the named columns.
pub fn among(rows: &Rows, others: &Rows, names: &[&str]) -> Vec<bool> {
    if rows.is_empty() {
        return Vec::new();
    }
    let parts = [rows.named(names), others.named(names)];
    let groups = Rows::concat(&parts).sort_keys(names).groups();
    let (ours, theirs) = groups.ids.split_at(rows.len());
    let mut is_theirs = vec![false; groups.count()];
    theirs.iter().for_each(|&group| is_theirs[group as usize] = true);
    ours.iter().map(|&group| is_theirs[group as usize]).collect()
}

/// The rows for which `keeps` holds.
pub(crate) fn where_true(rows: &Rows, keeps: impl IntoIterator<Item = bool>) -> Rows {
    rows.take(&(0..).zip(keeps).filter(|&(_, is_kept)| is_kept).map(|(row, _)| row).collect::<Vec<_>>())
}

/// The [`STATED`](ruleoff_store::STATED) of rows that state every column.
pub fn all_stated(table: &Table, len: usize) -> Column {
    Column::of_text(&table.column_names().filter(|name| table.is_attribute(name)).collect::<Vec<_>>().join(","), len)
}

pub fn text_at<'r>(rows: &'r Rows, name: &str, row: usize) -> Option<&'r str> {
    rows.get(name)?.text(row)
}

/// Adds the securities that `rows` name.
pub(crate) fn note_securities(rows: &Rows, into: &mut Interner) {
    let Some((column, (codes, dictionary))) =
        rows.get(SECURITY_ID).and_then(|column| Some((column, column.as_text()?)))
    else {
        return;
    };
    let mut is_used = vec![false; dictionary.size()];
    match column.nulls() {
        None => codes.iter().for_each(|&code| is_used[code as usize] = true),
        Some(nulls) => nulls.valid_indices().for_each(|row| is_used[codes[row] as usize] = true),
    }
    for (security, _) in dictionary.iter().zip(is_used).filter(|&(_, is_used)| is_used) {
        into.intern(security);
    }
}

/// Splits rows that are sorted by date, entity and source into their batches.
pub(crate) fn batches_of(rows: &Rows) -> Result<Vec<(BatchKey, Range<usize>)>> {
    // Where there are no rows, there need be no columns.
    if rows.is_empty() {
        return Ok(Vec::new());
    }
    let (dates, entities, sources) = (rows.column(EFFECTIVE_DATE)?, rows.column(ENTITY_ID)?, rows.column(SOURCE)?);
    let (Some(days), Some((by_entity, _)), Some((by_source, _))) =
        (dates.as_wholes(), entities.as_text(), sources.as_text())
    else {
        return Ok(Vec::new());
    };
    let (mut batches, mut start) = (Vec::new(), 0);
    // Batches share their names, which are then quicker to make and to compare.
    let mut names: [hashbrown::HashMap<u32, Arc<str>>; 2] = Default::default();
    for end in 1..=rows.len() {
        if end == rows.len()
            || (by_entity[end], days[end], by_source[end]) != (by_entity[start], days[start], by_source[start])
        {
            let mut name = |which: usize, codes: &[u32], texts: &Column| {
                names[which].entry(codes[start]).or_insert_with(|| texts.text(start).unwrap_or_default().into()).clone()
            };
            let (entity, source) = (name(0, by_entity, entities), name(1, by_source, sources));
            batches.push((BatchKey { date: Date::from_days(days[start]), entity, source }, start..end));
            start = end;
        }
    }
    Ok(batches)
}

/// The batches of rows in any order.
pub(crate) fn batches_in(rows: &Rows) -> Result<Vec<BatchKey>> {
    let rows = rows.named(&[EFFECTIVE_DATE, ENTITY_ID, SOURCE]);
    let firsts = rows.sort_keys([EFFECTIVE_DATE, ENTITY_ID, SOURCE]).groups().first_rows;
    Ok(batches_of(&rows.take(&firsts))?.into_iter().map(|(key, _)| key).collect())
}

/// Each entity and source.
pub(crate) fn senders_of(rows: &Rows) -> BTreeSet<(Arc<str>, Arc<str>)> {
    let sender = |row: u32| (rows.shown(row as usize, ENTITY_ID).into(), rows.shown(row as usize, SOURCE).into());
    rows.sort_keys([ENTITY_ID, SOURCE]).groups().first_rows.into_iter().map(sender).collect()
}
