//! The rows of several cells of one date, end to end. Expressions run over many cells at once, since one is too small
//! to keep a core busy.

use std::ops::Range;
use std::sync::Arc;

use hashbrown::HashMap;
use parking_lot::Mutex;
use ruleoff_column::{Column, Groups, Heading, NO_ROW, Rows, SortKeys};
use ruleoff_store::{Built, Store};

use crate::by_entity::ByEntity;
pub(crate) use crate::by_entity::Entity;
use crate::error::Result;

/// Of a composite's rows: the fund that a row is from, and the way down to it. They are null in a fund's own.
pub const MEMBER_ID: &str = "member_id";
pub const MEMBER_PATH: &str = "member_path";
/// Whether a column is one that only a composite's rows have, and these are a fund's.
pub(crate) fn is_idle_member(name: &str, rows: &Rows) -> bool {
    [MEMBER_ID, MEMBER_PATH].contains(&name) && rows.get(name).is_none_or(|column| column.null_count() == column.len())
}

type Grouping = (Vec<String>, Arc<Groups>);

#[derive(Clone, Debug, Default)]
pub(crate) struct Frame {
    pub rows: Rows,
    pub entities: Arc<[Entity]>,
    /// Where each cell's rows end.
    ends: Arc<[usize]>,
    /// By the columns that they go by, the groups that models have made of these very rows.
    groupings: Arc<Mutex<Vec<Grouping>>>,
}

impl Frame {
    pub fn new(rows: Rows, cells: impl IntoIterator<Item = (Entity, usize)>) -> Frame {
        let mut end = 0;
        let ends = cells.into_iter().map(|(entity, len)| {
            end += len;
            (entity, end)
        });
        let (entities, ends): (Vec<_>, Vec<_>) = ends.unzip();
        Frame { rows, entities: entities.into(), ends: ends.into(), groupings: Arc::default() }
    }

    /// The same cells with other rows. `end` tells where a cell's new rows end from its place and its old end.
    pub fn remade(&self, rows: Rows, end: impl Fn(usize, usize) -> usize) -> Frame {
        let ends = self.ends.iter().enumerate().map(|(cell, &old)| end(cell, old)).collect();
        Frame { rows, entities: self.entities.clone(), ends, groupings: Arc::default() }
    }

    /// The groups by some of its columns. They are made once for all models that ask.
    pub fn grouped_by(&self, columns: &[String], make: impl FnOnce() -> Groups) -> Arc<Groups> {
        let mut known = self.groupings.lock();
        let place = known.iter().position(|(by, _)| by == columns).unwrap_or_else(|| {
            known.push((columns.to_vec(), make().into()));
            known.len() - 1
        });
        known[place].1.clone()
    }

    pub fn of_cells(store: &Store, cells: &[(&Entity, &Built)], headings: &[Heading]) -> Result<Frame> {
        let rows = store.read_cells(&cells.iter().map(|&(_, built)| built).collect::<Vec<_>>(), headings)?;
        Ok(Frame::new(rows, cells.iter().map(|&(entity, built)| (entity.clone(), built.row_count()))))
    }

    pub fn range(&self, cell: usize) -> Range<usize> {
        cell.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[cell]
    }

    pub fn cells(&self) -> impl Iterator<Item = (&Entity, Range<usize>)> {
        self.entities.iter().enumerate().map(|(cell, entity)| (entity, self.range(cell)))
    }

    pub fn cell_of(&self, row: usize) -> usize {
        self.ends.partition_point(|&end| end <= row)
    }

    pub fn groups(&self) -> Groups {
        Groups::of_ranges(self.cells().map(|(_, rows)| rows))
    }

    pub fn entity_column(&self, cells: &Groups) -> Column {
        Column::from_texts(self.entities.iter().map(Some)).take(&cells.ids)
    }

    /// The same cells with other columns.
    pub fn with_rows(&self, rows: Rows) -> Frame {
        Frame { rows, entities: self.entities.clone(), ends: self.ends.clone(), groupings: Arc::default() }
    }

    /// The given rows, which are in order of their cells. Every cell stays, though it may be left with none.
    pub fn take(&self, rows: &[u32]) -> Frame {
        self.remade(self.rows.take(rows), |_, end| rows.partition_point(|&row| (row as usize) < end))
    }

    /// Adjacent cells, without copying their rows. With `headings`, just those columns.
    fn slice(&self, cells: Range<usize>, headings: Option<&[Heading]>) -> Frame {
        let rows = headings.map_or_else(|| self.rows.clone(), |headings| self.rows.only(headings));
        if cells.len() == self.entities.len() {
            return Frame { groupings: self.groupings.clone(), ..self.with_rows(rows) };
        }
        let rows = rows.slice(self.range(cells.start).start..self.ends[cells.end - 1]);
        Frame::new(rows, cells.map(|cell| (self.entities[cell].clone(), self.range(cell).len())))
    }

    pub fn concat(mut frames: Vec<Frame>) -> Frame {
        if frames.len() == 1 {
            return frames.remove(0);
        }
        let rows = Rows::concat(&frames.iter().map(|frame| frame.rows.clone()).collect::<Vec<_>>());
        Frame::new(rows, frames.iter().flat_map(Frame::cells).map(|(entity, rows)| (entity.clone(), rows.len())))
    }

    /// Each cell's rows in the order of `key`.
    pub fn sorted(&self, key: &[Heading]) -> Frame {
        let columns = key.iter().filter_map(|heading| self.rows.get(&heading.name));
        self.with_rows(self.rows.take(&columns.fold(SortKeys::of_groups(&self.groups()), SortKeys::then).order()))
    }

    /// Whether `other` has just the same keys, with the same values in `columns`. Both have the same cells.
    pub fn agrees_with(&self, other: &Frame, key: &[Heading], columns: &[Heading]) -> bool {
        let matches = self.matches(other, key);
        // A fund's rows come without the columns of members.
        let is_same = |heading: &Heading| {
            self.rows.column_or_nulls(heading).equals(heading.ty, &other.rows.column_or_nulls(heading).take(&matches))
        };
        self.rows.len() == other.rows.len() && !matches.contains(&NO_ROW) && columns.iter().all(is_same)
    }

    /// For each row, the row of `other` with the same cell and key, or [`NO_ROW`]. Both have the same cells.
    pub fn matches(&self, other: &Frame, key: &[Heading]) -> Vec<u32> {
        let len = self.rows.len();
        let both = |heading: &Heading| {
            Column::concat(heading.ty, &[&self.rows.column_or_nulls(heading), &other.rows.column_or_nulls(heading)])
        };
        let is_idle = |name: &str| is_idle_member(name, &self.rows) && is_idle_member(name, &other.rows);
        let columns: Vec<Column> = key.iter().filter(|heading| !is_idle(&heading.name)).map(both).collect();
        if self.ends == other.ends
            && columns
                .iter()
                .zip(key.iter().filter(|heading| !is_idle(&heading.name)))
                .all(|(column, heading)| column.slice(0..len).equals(heading.ty, &column.slice(len..2 * len)))
        {
            return (0..len as u32).collect();
        }
        let mut cells = self.groups();
        cells.ids.extend(other.groups().ids);
        let keys = columns.iter().fold(SortKeys::of_groups(&cells), SortKeys::then);
        let (ours, theirs) = keys.keys().split_at(len);
        let rows: HashMap<u64, u32> = theirs.iter().copied().zip(0..).collect();
        ours.iter().map(|key| rows.get(key).copied().unwrap_or(NO_ROW)).collect()
    }
}

/// Frames from which any of their cells can be picked by entity.
#[derive(Default)]
pub(crate) struct Pool {
    frames: Vec<Frame>,
    places: ByEntity<Place>,
}

/// A frame, and a cell in it.
type Place = (usize, usize);

impl Pool {
    pub fn of(frame: Frame) -> Pool {
        let mut pool = Pool::default();
        pool.add(frame);
        pool
    }

    pub fn add(&mut self, frame: Frame) {
        for (cell, entity) in frame.entities.iter().enumerate() {
            self.places.add(entity.clone(), (self.frames.len(), cell));
        }
        self.frames.push(frame);
    }

    pub fn absorb(&mut self, other: Pool) {
        other.frames.into_iter().for_each(|frame| self.add(frame));
    }

    pub fn has(&self, entity: &Entity) -> bool {
        self.places.get(entity).is_some()
    }

    pub fn row_count(&self, entity: &Entity) -> usize {
        self.places.get(entity).map_or(0, |&(frame, cell)| self.frames[frame].range(cell).len())
    }

    pub fn headings(&self) -> Vec<Heading> {
        self.frames.first().map_or(Vec::new(), |frame| frame.rows.headings())
    }

    pub fn columns<'p>(&'p self, name: &'p str) -> impl Iterator<Item = Option<&'p Column>> {
        self.frames.iter().map(move |frame| frame.rows.get(name))
    }

    /// The cells of `entities`, in as few frames as can be had without copying.
    pub fn runs<'a>(&self, entities: impl IntoIterator<Item = &'a Entity>) -> Vec<Frame> {
        self.runs_of(entities, None)
    }

    /// With `headings`, just those columns.
    pub fn runs_of<'a>(
        &self,
        entities: impl IntoIterator<Item = &'a Entity>,
        headings: Option<&[Heading]>,
    ) -> Vec<Frame> {
        let places: Vec<Place> = entities.into_iter().filter_map(|entity| self.places.get(entity).copied()).collect();
        let runs = places.chunk_by(|a, b| a.0 == b.0 && a.1 + 1 == b.1);
        runs.map(|run| self.frames[run[0].0].slice(run[0].1..run[run.len() - 1].1 + 1, headings)).collect()
    }

    /// Splits `entities` into stretches whose columns fit a core's cache. Rows that are not adjacent would have to be
    /// copied together, so a stretch ends sooner where a frame does.
    pub fn chunks<'a>(&self, entities: &'a [Entity]) -> Vec<&'a [Entity]> {
        const CHUNK_ROWS: usize = 8_192;
        let mut filled = 0;
        let mut is_full = |entity: &Entity| {
            let Some(&(frame, cell)) = self.places.get(entity) else { return false };
            filled += self.frames[frame].range(cell).len();
            let most = if cell + 1 == self.frames[frame].entities.len() { CHUNK_ROWS / 8 } else { CHUNK_ROWS };
            filled >= most && std::mem::take(&mut filled) > 0
        };
        entities.chunk_by(|entity, _| !is_full(entity)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use ruleoff_schema::Type;

    fn frame(cells: &[(&str, &[(&str, i64)])]) -> Frame {
        let all = || cells.iter().flat_map(|(_, rows)| rows.iter());
        let rows = Rows::new(all().count())
            .with(Heading::new("id", Type::Text), Column::from_texts(all().map(|(id, _)| Some(id))))
            .with(Heading::new("n", Type::Integer), Column::whole(all().map(|&(_, n)| n).collect()));
        Frame::new(rows, cells.iter().map(|&(entity, rows)| (entity.into(), rows.len())))
    }

    #[test]
    fn a_key_is_matched_only_within_its_own_cell() {
        let ours = frame(&[("F1", &[("A", 1), ("B", 2)]), ("F2", &[("A", 3)])]);
        let theirs = frame(&[("F1", &[("B", 2)]), ("F2", &[("B", 9), ("A", 3)])]);
        assert_eq!(ours.matches(&theirs, &[Heading::new("id", Type::Text)]), [NO_ROW, 0, 2]);
    }

    #[test]
    fn frames_agree_whatever_the_order_of_their_rows() {
        let (key, values) = ([Heading::new("id", Type::Text)], [Heading::new("n", Type::Integer)]);
        let agrees = |rows| frame(&[("F1", &[("A", 1), ("B", 2)])]).agrees_with(&frame(&[("F1", rows)]), &key, &values);
        assert!(agrees(&[("B", 2), ("A", 1)]));
        assert!(!agrees(&[("B", 1), ("A", 2)]));
        assert!(!agrees(&[("A", 1), ("B", 2), ("C", 3)]));
    }
}
