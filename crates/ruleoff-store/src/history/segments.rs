//! How reference rows are stored: each commit appends the rows that it changed.

use std::sync::Arc;

use ruleoff_column::{Column, Heading, Rows};
use ruleoff_schema::{CommitId, Date, DateRange, EFFECTIVE_DATE, END_DATE, Table, Type};
use serde::{Deserialize, Serialize};

use crate::{Changes, DataFile, Result, RowRange, Snapshot, Store};

/// The columns that a row stated, comma-separated.
pub const STATED: &str = "_stated";
/// True in a row that takes back the earlier one of its key, source and start.
pub const REMOVED: &str = "_removed";
/// The file that a row of any table came in.
pub const FILE: &str = "_file";
/// The commit that stored a row. The catalog knows it; files do not.
pub const COMMIT: &str = "_commit";

/// Segments are cut between start dates once they have this many rows, so that a build reads only the dates in reach.
const SEGMENT_ROWS: usize = 1 << 17;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Segment {
    pub starts: DateRange,
    /// Of its rows that state an end: from the first start to the last end. Those outlast the age at which rows expire.
    pub stated: Option<DateRange>,
    pub commit: CommitId,
    pub rows: RowRange,
}

impl Segment {
    pub(crate) fn pack(&self) -> Result<Vec<u8>> {
        Ok(postcard::to_stdvec(&(&self.rows.file, self.rows.start, self.rows.len, self.stated))?)
    }

    pub(crate) fn unpack(packed: &[u8], starts: DateRange, commit: CommitId) -> Result<Segment> {
        let (file, start, len, stated): (Arc<DataFile>, u32, u32, _) = postcard::from_bytes(packed)?;
        Ok(Segment { starts, stated, commit, rows: RowRange { file, start, len } })
    }

    pub(crate) fn stated_in(rows: &Rows) -> Option<DateRange> {
        let ends = rows.get(END_DATE).filter(|ends| ends.null_count() < ends.len())?;
        let starts = rows.column_or_nulls(&Heading::new(EFFECTIVE_DATE, Type::Date));
        let span = |row| Some(DateRange { first: starts.date(row).unwrap_or(Date::ALWAYS), last: ends.date(row)? });
        (0..rows.len()).filter_map(span).reduce(DateRange::hull)
    }
}

/// Tells which rows stated one column.
pub struct Stated<'a> {
    codes: &'a [u32],
    by_code: Vec<bool>,
}

impl<'a> Stated<'a> {
    pub fn new(rows: &'a Rows, column: &str) -> Stated<'a> {
        let states = |list: &str| list.split(',').any(|name| name == column);
        let lists = rows.get(STATED).and_then(Column::as_text);
        let (codes, by_code) =
            lists.map(|(codes, lists)| (codes, lists.iter().map(states).collect())).unwrap_or_default();
        Stated { codes, by_code }
    }

    #[inline]
    pub fn by(&self, row: usize) -> bool {
        self.codes.get(row).is_some_and(|&code| self.by_code[code as usize])
    }

    pub fn by_any(&self) -> bool {
        self.by_code.contains(&true)
    }

    pub fn by_all(&self) -> bool {
        self.by_code.iter().all(|&stated| stated)
    }
}

impl Store {
    /// Adds new and removed rows of a reference table to `changes`. No key, source and start may stand twice.
    pub fn write_segments(&self, table: &Table, rows: &Rows, changes: &mut Changes) -> Result<()> {
        let starts = rows.column_or_nulls(&Heading::new(EFFECTIVE_DATE, Type::Date));
        let days = rows.sort_keys([EFFECTIVE_DATE]).groups();
        let mut sizes = vec![0; days.count()];
        days.ids.iter().for_each(|&day| sizes[day as usize] += 1);
        let (mut members, mut segment_of_day, mut filled): (Vec<Vec<u32>>, _, _) =
            (Vec::new(), Vec::new(), SEGMENT_ROWS);
        for size in sizes {
            if filled >= SEGMENT_ROWS {
                members.push(Vec::new());
                filled = 0;
            }
            filled += size;
            segment_of_day.push(members.len() - 1);
        }
        (0..).zip(&days.ids).for_each(|(row, &day)| members[segment_of_day[day as usize]].push(row));
        for members in members {
            let firsts = members.iter().filter(|&&row| days.first_rows[days.ids[row as usize] as usize] == row);
            let dates = firsts.map(|&row| starts.date(row as usize).unwrap_or(Date::ALWAYS));
            let starts = DateRange::spanning(dates).unwrap_or(DateRange::ALL);
            let own = rows.take(&members);
            let (stated, written) = (Segment::stated_in(&own), self.write(&table.name, &[own])?);
            let segment = Segment { starts, stated, commit: CommitId::PENDING, rows: written.rows(0..members.len()) };
            changes.segments.entry(table.name.clone()).or_default().push(segment);
            changes.files.push(written);
        }
        Ok(())
    }

    /// All rows of `segments`, superseded and removed ones too.
    pub fn read_segments(&self, segments: &[Segment], headings: &[Heading]) -> Result<Rows> {
        let mut rows = self.read(&segments.iter().map(|segment| &segment.rows).collect::<Vec<_>>(), headings)?;
        if let Some(heading) = headings.iter().find(|heading| heading.name == COMMIT) {
            let commits =
                segments.iter().flat_map(|segment| std::iter::repeat_n(segment.commit.0, segment.rows.len as usize));
            rows.set(heading.clone(), Column::whole(commits.collect()));
        }
        Ok(rows)
    }
}

impl Snapshot {
    /// A reference table's rows as they were sent, sorted by key, source and start. They have those columns, [`STATED`]
    /// and `columns`. Only rows that start in `starts` are given, and `keep` may narrow them to some keys.
    pub fn reference_rows(
        &self,
        table: &Table,
        columns: &[Heading],
        starts: DateRange,
        keep: Option<impl Fn(&Rows) -> Vec<u32>>,
    ) -> Result<Rows> {
        self.rows_in(&self.segments(&table.name, starts)?, table, columns, starts, keep)
    }

    /// All its rows as they will be once `pending` is committed.
    pub fn reference_rows_after(&self, table: &Table, columns: &[Heading], pending: &[Segment]) -> Result<Rows> {
        let segments = [&self.segments(&table.name, DateRange::ALL)?, pending].concat();
        self.rows_in(&segments, table, columns, DateRange::ALL, None::<fn(&Rows) -> _>)
    }

    fn rows_in(
        &self,
        segments: &[Segment],
        table: &Table,
        columns: &[Heading],
        starts: DateRange,
        keep: Option<impl Fn(&Rows) -> Vec<u32>>,
    ) -> Result<Rows> {
        let identity = table.identity();
        let mut headings = Heading::of_table(table);
        headings.retain(|heading| identity.contains(&heading.name.as_str()));
        headings.extend([Heading::new(STATED, Type::Text), Heading::new(REMOVED, Type::Boolean)]);
        for column in columns {
            if !headings.contains(column) {
                headings.push(column.clone());
            }
        }
        let mut parts = Vec::new();
        for segments in crate::chunks_of(segments, SEGMENT_ROWS, |segment| segment.rows.len as usize) {
            let mut rows = self.store().read_segments(segments, &headings)?;
            rows.drop_empty_columns();
            // Outside `starts`, a segment that was not read may hold a later word on a row.
            if segments.iter().any(|segment| starts.hull(segment.starts) != starts) {
                let start = rows.column_or_nulls(&Heading::new(EFFECTIVE_DATE, Type::Date));
                let is_inside = |&row: &u32| start.date(row as usize).is_some_and(|start| starts.contains(start));
                rows = rows.take(&(0..rows.len() as u32).filter(is_inside).collect::<Vec<_>>());
            }
            parts.push(keep.as_ref().map_or_else(|| rows.clone(), |keep| rows.take(&keep(&rows))));
        }
        let mut rows = Rows::joined(parts);
        let keys = rows.sort_keys(identity);
        let removed = rows.get(REMOVED);
        let current = |&row: &u32| !removed.is_some_and(|removed| removed.is_true(row as usize));
        let latest: Vec<u32> = keys.runs(&keys.order()).map(|run| run[run.len() - 1]).filter(current).collect();
        drop(keys);
        rows.retain(|heading| heading.name != REMOVED);
        let mut rows = rows.into_taken(&latest);
        // Those that no row has come last, so that they are never copied.
        headings.retain(|heading| heading.name != REMOVED && rows.get(&heading.name).is_none());
        for heading in headings {
            let nulls = rows.column_or_nulls(&heading);
            rows.set(heading, nulls);
        }
        Ok(rows)
    }
}
