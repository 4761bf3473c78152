//! Reclass: in a report that keeps each event under the attributes of its own day, a change of attribute moves the
//! balance so far.
//!
//! ```text
//! 10 Jan   event         V   Technology   100
//! 17 Mar   reclass_out   V   Technology  -100       V changes sector. Its attributes are those of the 16th
//! 17 Mar   reclass_in    V   Financials   100
//! 20 Mar   event         V   Financials     5
//! ```
//!
//! Each key's attributes are evaluated on every day from its first event. That finds the changes of dormant keys too,
//! and shows staleness every value that could bring one.

use ruleoff_column::{Column, Groups, Heading, Rows, SortKeys};
use ruleoff_schema::Type;

use super::Result;
use super::level::Level;
use super::lookups::Lookups;
use crate::frame::Frame;
use crate::model::{ATTRIBUTE_DATE, ENTRY_TYPE, EVENT_DATE, Reclass};

/// Of keys times days, this many are evaluated at once.
const PROBE_ROWS: usize = 1 << 18;

/// A key, by its group, and the first day of its new attributes.
type Change = (u32, i64);

pub(super) fn with_entries(lookups: &Lookups, reclass: &Reclass, input: Frame) -> Result<Frame> {
    let keys = reclass
        .key
        .iter()
        .fold(SortKeys::of_groups(&input.groups()), |keys, heading| keys.then(&input.rows.column_or_nulls(heading)))
        .groups();
    let dates = input.rows.column(EVENT_DATE)?;
    let day = |row: u32| dates.integer(row as usize).unwrap_or_default();
    // A cell's rows are in order of their dates, so a key's first is its earliest.
    let mut days = (0..).zip(&keys.first_rows).map(|(key, &row)| (key, day(row)..=lookups.date.days())).peekable();
    let (mut changes, misses) = (Vec::<Change>::new(), lookups.misses.borrow().clone());
    while days.peek().is_some() {
        let mut probes: Vec<Change> = Vec::new();
        while let Some((key, days)) = days.next_if(|_| probes.len() < PROBE_ROWS) {
            probes.extend(days.map(|day| (key, day)));
        }
        let frame = entries(reclass, &input, &keys, &probes, |_| 0);
        let level = Level::new(lookups, &frame);
        let values = reclass.attributes.iter().map(|&field| level.field(field)).collect::<Result<Vec<_>>>()?;
        let differs =
            |&row: &usize| probes[row].0 == probes[row - 1].0 && values.iter().any(|values| !values.same(row, row - 1));
        changes.extend((1..probes.len()).filter(differs).map(|row| probes[row]));
    }
    lookups.misses.replace(misses);
    if changes.is_empty() {
        return Ok(input);
    }

    let mut members: Vec<Vec<u32>> = vec![Vec::new(); keys.count()];
    (0..).zip(&keys.ids).for_each(|(row, &key)| members[key as usize].push(row));
    let earlier = (0..).zip(&changes).flat_map(|(change, &(key, on))| {
        members[key as usize].iter().take_while(move |&&row| day(row) < on).map(move |&row| (change, row))
    });
    let (balances, rows): (Vec<u32>, Vec<u32>) = earlier.unzip();
    let pairs: Vec<Change> = changes.iter().flat_map(|&change| [change, change]).collect();
    let is_out = |row: usize| row.is_multiple_of(2);
    let mut added = entries(reclass, &input, &keys, &pairs, |row| is_out(row).into());
    let kinds = (0..pairs.len()).map(|row| Some(if is_out(row) { "reclass_out" } else { "reclass_in" }));
    added.rows.set(Heading::new(ENTRY_TYPE, Type::Text), Column::from_texts(kinds));
    let signs = Column::whole((0..pairs.len()).map(|row| if is_out(row) { -1 } else { 1 }).collect());
    for heading in &reclass.amounts {
        let amounts = input.rows.column(&heading.name)?.take(&rows);
        if let Some(null) = amounts.null_rows().next() {
            let row = input.rows.describe(rows[null] as usize, lookups.model.named_key(&input.rows));
            return Err(ruleoff_expr::Failure(format!(
                "`{}` is null for {row}, so there is no balance to reclass",
                heading.name
            )));
        }
        let moved = amounts
            .sums(&balances, changes.len())
            .take(&(0..pairs.len() as u32).map(|row| row / 2).collect::<Vec<_>>());
        added.rows.set(heading.clone(), ruleoff_expr::Operator::Times.apply(&moved, &signs, 0));
    }
    let mut cells = input.groups();
    cells.ids.extend(added.groups().ids);
    let sizes =
        input.cells().zip(added.cells()).map(|((entity, own), (_, added))| (entity.clone(), own.len() + added.len()));
    let all = Rows::concat(&[input.rows.clone(), added.rows.clone()]).take(&SortKeys::of_groups(&cells).order());
    Ok(Frame::new(all, sizes).sorted(&lookups.model.input_key))
}

/// A row for each key and day, whose attributes are those of some days earlier.
fn entries(
    reclass: &Reclass,
    input: &Frame,
    keys: &Groups,
    changes: &[Change],
    days_back: impl Fn(usize) -> i64,
) -> Frame {
    let firsts: Vec<u32> = changes.iter().map(|&(key, _)| keys.first_rows[key as usize]).collect();
    let mut rows = reclass.key.iter().fold(Rows::new(changes.len()), |rows, heading| {
        rows.with(heading.clone(), input.rows.column_or_nulls(heading).take(&firsts))
    });
    rows.set(Heading::new(EVENT_DATE, Type::Date), Column::whole(changes.iter().map(|&(_, day)| day).collect()));
    rows.set(
        Heading::new(ATTRIBUTE_DATE, Type::Date),
        Column::whole(changes.iter().enumerate().map(|(row, &(_, day))| day - days_back(row)).collect()),
    );
    let before = |row: usize| firsts.partition_point(|&first| (first as usize) < row);
    Frame::new(rows, input.cells().map(|(entity, own)| (entity.clone(), before(own.end) - before(own.start))))
}
