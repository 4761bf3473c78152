//! All that is known of one key of a reference table: what was sent, what each source says, and what wins.

use std::cell::RefCell;
use std::collections::BTreeSet;

use ruleoff_column::{Heading, Rows};
use ruleoff_schema::{DateRange, SOURCE, SourceRule, Table, Type};

use super::timeline::Among;
use super::{COMMIT, FILE, Timeline, TimelineSpec};
use crate::{Result, Snapshot};

pub struct Story {
    /// Every stored row in the order of their commits, with those that were replaced and those that remove one.
    pub sent: Rows,
    /// Each source's timeline, as if it were the only one.
    pub sources: Vec<(String, Timeline)>,
    pub merged: Timeline,
}

/// The rows of a key, and those without one, which mark a complete list.
fn rows_of_key(table: &Table, key: &[String], rows: &Rows) -> Vec<u32> {
    let mut kept: Vec<u32> = (0..rows.len() as u32).collect();
    for (heading, wanted) in Heading::key_of(table).iter().zip(key) {
        let column = rows.column_or_nulls(heading);
        if column.as_text().is_some() {
            let among = Among::new(column, |text| text == wanted);
            kept.retain(|&row| among.holds(row));
        } else {
            kept.retain(|&row| column.spelled(row as usize, heading.ty).is_none_or(|text| text == *wanted));
        }
    }
    kept
}

impl Story {
    /// `key` has the text of each of the key's columns. The timelines are right on `dates`.
    pub fn read(
        snapshot: &Snapshot,
        table: &Table,
        rule: SourceRule,
        key: &[String],
        dates: DateRange,
    ) -> Result<Story> {
        let columns = table.column_names().filter(|name| table.is_attribute(name)).map(String::from).collect();
        let spec = TimelineSpec { with_origins: true, ..TimelineSpec::new(table, rule, columns, dates) };
        let mut headings = Heading::of_table(table);
        headings.extend([Heading::new(FILE, Type::Text), Heading::new(COMMIT, Type::Integer)]);
        let (reach, sent) =
            (spec.reach(table, &snapshot.segments(&table.name, DateRange::ALL)?), RefCell::new(Vec::new()));
        let keep = |rows: &Rows| {
            let kept = rows_of_key(table, key, rows);
            sent.borrow_mut().push(rows.take(&kept));
            kept
        };
        let rows = snapshot.reference_rows(table, &headings, reach, Some(keep))?;
        let names: BTreeSet<String> = (0..rows.len()).map(|row| rows.shown(row, SOURCE)).collect();
        let of_source = |name: String| {
            let own: Vec<u32> =
                (0..rows.len() as u32).filter(|&row| rows.shown(row as usize, SOURCE) == name).collect();
            Ok((name, Timeline::of_rows(table, &spec, rows.take(&own))?))
        };
        let sources = names.into_iter().map(of_source).collect::<Result<_>>()?;
        Ok(Story { sent: Rows::joined(sent.into_inner()), sources, merged: Timeline::of_rows(table, &spec, rows)? })
    }
}
