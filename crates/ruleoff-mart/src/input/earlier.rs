//! Reads cells' base rows as of earlier commits.

use std::collections::BTreeMap;
use std::sync::Arc;

use ruleoff_column::{Column, Heading, NO_ROW};
use ruleoff_schema::{CommitId, Kind};

use super::{InputFrame, ModelInput};
use crate::error::Result;
use crate::frame::{Entity, Frame};
use crate::read_set::{ReadSet, RowsAt};
use crate::warehouse::{BaseRows, MEMBERS};

impl ModelInput<'_> {
    /// A snapshot's own batch is taken from `source` if one is given, whatever the rule says now.
    pub fn base_rows_from(&self, source: Option<&str>) -> Result<BTreeMap<Entity, Arc<BaseRows>>> {
        let ModelInput { warehouse, model, date } = *self;
        let source = source.filter(|source| model.is_one_batch() && !source.starts_with(MEMBERS));
        let inputs = match source.filter(|_| warehouse.mart.table(&model.base).kind == Kind::Snapshot) {
            Some(source) => warehouse.sent_by(&model.base, source, date)?,
            None => self.inputs()?,
        };
        let found = inputs.into_iter().filter_map(|(entity, input)| Some((entity, input.shared()?.clone())));
        Ok(found.filter(|(_, base_rows)| source.is_none_or(|source| *base_rows.source == *source)).collect())
    }

    /// The base rows of `entities` as of a commit. One that had none gets an empty cell. It fails where its rows lack one of
    /// `needed`.
    pub fn read_at(
        &self,
        at: &RowsAt,
        entities: &[Entity],
        headings: &[Heading],
        needed: Option<&[Heading]>,
    ) -> Result<InputFrame> {
        let warehouse = self.warehouse.earlier(at.commit);
        let then = ModelInput::new(&warehouse, self.model, self.date);
        let found = then.base_rows_from(at.source.as_deref())?;
        let cells: Vec<_> = entities.iter().filter_map(|entity| Some((entity, &**found.get(entity)?))).collect();
        let InputFrame { frame, mut failures } = then.read(&cells, headings)?;
        failures.extend(needed.into_iter().flat_map(|needed| then.lacks(&cells, needed)));
        let sizes: BTreeMap<&Entity, usize> = frame.cells().map(|(entity, rows)| (entity, rows.len())).collect();
        let sizes = entities.iter().map(|entity| (entity.clone(), sizes.get(entity).copied().unwrap_or(0)));
        Ok(InputFrame { frame: Frame::new(frame.rows.clone(), sizes), failures })
    }

    /// The rows of `from` as a read set has them. A column that is read at another commit than the rows is matched to them by
    /// key, and a row that was not there then keeps its own value.
    pub fn read_as(&self, read_set: &ReadSet, entities: &[Entity], headings: &[Heading]) -> Result<InputFrame> {
        let (model, head) = (self.model, &self.warehouse.head);
        let rows = read_set.rows.clone().unwrap_or(RowsAt { commit: head.commit(), source: None });
        if model.parent.is_some() {
            let cells = head.earlier(rows.commit).cell_day(model.leading_relation(), self.date)?.built()?;
            let cells: Vec<_> = entities.iter().filter_map(|entity| Some((entity, &**cells.get(entity)?))).collect();
            return Ok(InputFrame { frame: Frame::of_cells(head.store(), &cells, headings)?, failures: Vec::new() });
        }
        let (key, mut by_commit) = (&model.input_key, BTreeMap::<CommitId, Vec<Heading>>::new());
        for heading in headings.iter().filter(|heading| !key.contains(heading)) {
            let at = read_set.column_at(model, &heading.name).unwrap_or(head.commit());
            by_commit.entry(at).or_default().push(heading.clone());
        }
        // Where the earlier commit only says which rows there are, it may well lack what the new columns are made of.
        let with_rows = by_commit.remove(&rows.commit).or(by_commit.is_empty().then(Vec::new));
        let InputFrame { mut frame, mut failures } = self.read_at(&rows, entities, headings, with_rows.as_deref())?;
        for (commit, columns) in by_commit {
            let at = RowsAt { commit, ..rows.clone() };
            let other = self.read_at(&at, entities, &[&key[..], &columns].concat(), Some(&columns))?;
            failures.extend(other.failures);
            let pick =
                |(row, theirs): (u32, u32)| if theirs == NO_ROW { row } else { frame.rows.len() as u32 + theirs };
            let picks: Vec<u32> = (0..).zip(frame.matches(&other.frame, key)).map(pick).collect();
            for heading in columns {
                let both = Column::concat(
                    heading.ty,
                    &[frame.rows.column(&heading.name)?, other.frame.rows.column(&heading.name)?],
                );
                frame.rows.set(heading, both.take(&picks));
            }
        }
        Ok(InputFrame { frame, failures })
    }
}
