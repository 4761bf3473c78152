//! Which commit each input of a computation is read at.
//!
//! Nearly always it is today's. A back-fill into a closed date must tie to what was reported, so it reads each column
//! that the closed cells used as they read it. `explain` reads just what a stored field read.

use std::collections::BTreeMap;

use ruleoff_column::{Column, Heading, NO_ROW};
use ruleoff_schema::{CommitId, Date, EFFECTIVE_DATE, END_DATE, Kind, SOURCE, SourceRule};
use ruleoff_store::{Reading, Stamp};

use crate::Result;
use crate::frame::{Entity, Frame};
use crate::model::{CompiledLookup, CompiledModel, Needs};
use crate::supply::{MEMBERS, Supplied};
use crate::warehouse::Warehouse;

/// What is not pinned here is read today.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Vintage {
    /// Of the set of base rows, and the source that supplied them if that is settled.
    pub rows: Option<(CommitId, Option<String>)>,
    pub inputs: BTreeMap<String, CommitId>,
    /// The first that covers a column counts.
    pub readings: Vec<Reading>,
}

impl Vintage {
    pub fn pin_lookups(&mut self, stamp: &Stamp) {
        for reading in &stamp.readings {
            if !self.readings.contains(reading) {
                self.readings.push(reading.clone());
            }
        }
    }

    pub fn pin_inputs(&mut self, stamp: &Stamp) {
        for (column, at) in &stamp.inputs {
            self.inputs.entry(column.clone()).or_insert(*at);
        }
    }

    /// The commit and source rule by which a lookup reads a column or, given none, finds its key.
    pub fn of<'a>(
        &'a self,
        lookup: &'a CompiledLookup,
        column: Option<&String>,
        today: CommitId,
    ) -> (CommitId, &'a SourceRule) {
        let covering = || {
            self.readings.iter().filter(|reading| {
                reading.table == lookup.table && column.is_none_or(|column| reading.columns.contains(column))
            })
        };
        match covering().find(|reading| reading.lookup == lookup.name).or_else(|| covering().next()) {
            Some(reading) => (reading.at, &reading.sources),
            // These tell of the row that was found.
            None if column.is_some_and(|name| [EFFECTIVE_DATE, END_DATE, SOURCE].contains(&name.as_str())) => {
                self.of(lookup, None, today)
            }
            None => (today, &lookup.sources),
        }
    }

    /// A lookup's columns, gathered by the commit and rule that they are read by. The first reading finds the key.
    pub fn readings<'a>(
        &self,
        lookup: &CompiledLookup,
        columns: impl IntoIterator<Item = &'a String>,
        today: CommitId,
    ) -> Vec<Reading> {
        let mut readings: Vec<Reading> = Vec::new();
        for column in std::iter::once(None).chain(columns.into_iter().map(Some)) {
            let (at, sources) = self.of(lookup, column, today);
            let (name, table, columns) =
                (lookup.name.clone(), lookup.table.clone(), column.into_iter().cloned().collect());
            match readings.iter_mut().find(|reading| reading.at == at && reading.sources == *sources) {
                Some(reading) => reading.columns.extend(columns),
                None => readings.push(Reading {
                    lookup: name,
                    definition: lookup.definition,
                    table,
                    sources: sources.clone(),
                    columns,
                    at,
                }),
            }
        }
        readings
    }

    /// The stamp of a part of a cell that is computed now.
    pub fn stamp(
        &self,
        model: &CompiledModel,
        needs: &Needs,
        definition: ruleoff_schema::Fingerprint,
        today: CommitId,
    ) -> Stamp {
        // A model that is built from another reads it as the same commit leaves it.
        let base_today = if model.parent.is_some() { CommitId::PENDING } else { today };
        let read_at = self.rows.as_ref().map_or(base_today, |&(at, _)| at);
        let input_at = |column: &String| match model.parent {
            Some(_) => read_at,
            None if self.inputs.is_empty() && !model.is_one_batch() => read_at,
            None => self.inputs.get(column).copied().unwrap_or(base_today),
        };
        Stamp {
            definition,
            read_at,
            inputs: needs.inputs.iter().map(|column| (column.clone(), input_at(column))).collect(),
            readings: needs
                .looked
                .iter()
                .flat_map(|(&lookup, columns)| self.readings(&model.lookups[lookup], columns, today))
                .collect(),
            computed: CommitId::PENDING,
            changed: CommitId::PENDING,
        }
    }
}

/// Reads the rows that cells are built from as of earlier commits.
pub(crate) struct Past<'a> {
    pub warehouse: &'a Warehouse<'a>,
    pub model: &'a CompiledModel,
    pub date: Date,
}

impl Past<'_> {
    /// A snapshot's own batch is taken from `source` if one is given, whatever the rule says now.
    pub fn supplies(&self, then: &Warehouse, source: Option<&str>) -> Result<BTreeMap<Entity, Supplied>> {
        let (model, is_snapshot) = (self.model, then.mart.table(&self.model.base).kind == Kind::Snapshot);
        let source = source.filter(|source| model.is_one_batch() && !source.starts_with(MEMBERS));
        let supplies = match source.filter(|_| is_snapshot) {
            Some(source) => then.sent_by(&model.base, source, self.date)?,
            None => then.supplies(model, self.date)?,
        };
        let supplied = supplies.into_iter().filter_map(|(entity, supply)| Some((entity, supply.supplied()?.clone())));
        Ok(supplied.filter(|(_, supplied)| source.is_none_or(|source| *supplied.source == *source)).collect())
    }

    /// The base rows of `entities` as of a commit. One that had none gets an empty cell.
    pub fn base_rows(
        &self,
        at: CommitId,
        source: Option<&str>,
        entities: &[Entity],
        headings: &[Heading],
    ) -> Result<Frame> {
        let then = self.warehouse.earlier(at);
        let supplies = self.supplies(&then, source)?;
        let cells: Vec<_> = entities.iter().filter_map(|entity| Some((entity, supplies.get(entity)?))).collect();
        let read = then.read(self.model, self.date, &cells, headings)?.frame;
        let sizes: BTreeMap<&Entity, usize> = read.cells().map(|(entity, rows)| (entity, rows.len())).collect();
        Ok(Frame::new(
            read.rows.clone(),
            entities.iter().map(|entity| (entity.clone(), sizes.get(entity).copied().unwrap_or(0))),
        ))
    }

    /// The rows of `from` that `vintage` pins. A column that is read at another commit than the rows is matched to them
    /// by key, and a row that was not there then keeps its own value.
    pub fn inputs(&self, vintage: &Vintage, entities: &[Entity], headings: &[Heading]) -> Result<Frame> {
        let (rows_at, source) = vintage.rows.clone().unwrap_or((self.warehouse.today.commit(), None));
        if self.model.parent.is_some() {
            let cells = self.warehouse.today.earlier(rows_at).cell_day(&self.model.from, self.date)?.built()?;
            let cells: Vec<_> = entities.iter().filter_map(|entity| Some((entity, &**cells.get(entity)?))).collect();
            return Frame::of_cells(self.warehouse.today.store(), &cells, headings);
        }
        let mut frame = self.base_rows(rows_at, source.as_deref(), entities, headings)?;
        if vintage.inputs.is_empty() && !self.model.is_one_batch() {
            return Ok(frame);
        }
        let key = &self.model.input_key;
        let mut elsewhen: BTreeMap<CommitId, Vec<Heading>> = BTreeMap::new();
        for heading in headings.iter().filter(|heading| !key.contains(heading)) {
            let at = vintage.inputs.get(&heading.name).copied().unwrap_or(self.warehouse.today.commit());
            elsewhen.entry(at).or_default().push(heading.clone());
        }
        for (at, columns) in elsewhen.into_iter().filter(|&(at, _)| at != rows_at) {
            let other = self.base_rows(at, source.as_deref(), entities, &[&key[..], &columns].concat())?;
            let pick =
                |(row, theirs): (u32, u32)| if theirs == NO_ROW { row } else { frame.rows.len() as u32 + theirs };
            let picks: Vec<u32> = (0..).zip(frame.matches(&other, key)).map(pick).collect();
            for heading in columns {
                let both = Column::concat(
                    heading.ty,
                    &[&frame.rows.column_or_nulls(&heading), &other.rows.column_or_nulls(&heading)],
                );
                frame.rows.set(heading, both.take(&picks));
            }
        }
        Ok(frame)
    }
}
