//! What a lookup in a snapshot table or a model reads: each entity's batch or cell of one date, laid out as a reference
//! table whose key starts with the entity. From there on it is looked up, compared and explained as any other.
//!
//! A snapshot's rows that share the key are merged, as a composite's members are, or all rows where there is no key:
//!
//! ```text
//! nav      member F1   ALL 100, A 60, B 40      its total row stands for the others      FAMILY   100 + 30 + 20
//!          member F2   A 30, B 20
//! ```

use std::collections::BTreeMap;
use std::sync::Arc;

use ruleoff_column::{Column, Groups, Heading, Rows, SortKeys};
use ruleoff_schema::{CommitId, Date, DateRange, ENTITY_ID, SourceRule, Table, Type};
use ruleoff_store::{COMMIT, Timeline, key_column};

use super::Warehouse;
use super::cell_input::{CellInput, CellInputs};
use super::pieces::{Stored, built_without};
use crate::error::Result;
use crate::frame::{Entity, Frame, MEMBER_PATH};
use crate::model::{CompiledLookup, Relation, WHOLE_TABLE};

/// For `explain`: the source of each row's batch.
pub(crate) const SENT_BY: &str = "_sent_by";

/// What is read, by which key, on which date and as of which commit.
pub(super) type Key = (Relation, Vec<String>, Date, CommitId);

pub(crate) struct OwnDay {
    pub timeline: Arc<Timeline>,
    date: Date,
    /// By row.
    keys: Column,
    entities: Column,
    /// The entities whose rows cannot be used, with why.
    pub faults: BTreeMap<Entity, String>,
    /// By entity, the columns that its cell was built without.
    lacking: BTreeMap<Entity, Vec<String>>,
    /// The last commit that bore on each entity's rows.
    pub changed: BTreeMap<Entity, CommitId>,
}

impl OwnDay {
    /// Why a cell cannot look some columns up, if it cannot.
    pub fn fault(&self, lookup: &CompiledLookup, entity: &str, columns: &[String]) -> Option<String> {
        let fault = |entity: &str| {
            let lacked = || self.lacking.get(entity)?.iter().find(|name| columns.contains(name));
            self.faults
                .get(entity)
                .cloned()
                .or_else(|| Some(built_without(&lookup.table, entity, self.date, lacked()?)))
        };
        // A model of a whole table has its one cell under a name of its own.
        fault(entity).or_else(|| fault(WHOLE_TABLE))
    }

    /// Each with its entity.
    pub fn keys(&self) -> impl Iterator<Item = (&str, &str)> {
        (0..self.keys.len()).filter_map(|row| self.keys.text(row).zip(self.entities.text(row)))
    }
}

impl Warehouse<'_> {
    /// No commit after this one has had any bearing on what a lookup finds on a date.
    pub fn own_day_changed(&self, relation: &Relation, date: Date) -> Result<CommitId> {
        match relation {
            Relation::Cells(model) => Ok(self.head.cell_day(&self.mart.models[*model].stored_as, date)?.last_commit()),
            Relation::Table { name, .. } => {
                let Some(day) = self.head.batch_days(name, DateRange::day(date))?.remove(&date) else {
                    return Ok(CommitId::NONE);
                };
                Ok(self.members_changed(self.mart.table(name), date)?.unwrap_or_default().max(day.last_commit()))
            }
        }
    }

    /// Of a lookup into a snapshot or a model.
    pub fn own_day(
        &self,
        lookup: &CompiledLookup,
        at: CommitId,
        sources: &SourceRule,
        date: Date,
    ) -> Result<Arc<OwnDay>> {
        let mut relation = lookup.relation.clone().unwrap_or(Relation::Cells(0));
        if let Relation::Table { rule, only: false, .. } = &mut relation {
            rule.clone_from(sources);
        }
        let key = (relation.clone(), lookup.key.iter().map(|key| key.name.clone()).collect(), date, at);
        let read = || match at == self.head.commit() {
            true => self.read_own_day(lookup, &relation, date, self.references.with_origins),
            false => self.earlier(at).read_own_day(lookup, &relation, date, self.references.with_origins),
        };
        self.memos.own_days.get(key, 8, |_| true, read)
    }

    fn read_own_day(
        &self,
        lookup: &CompiledLookup,
        relation: &Relation,
        date: Date,
        with_origins: bool,
    ) -> Result<OwnDay> {
        let day = self.day(relation, date)?;
        let table = if let Relation::Table { name, .. } = relation { Some(self.mart.table(name)) } else { None };
        let (mut cells, mut faults, mut changed) = (Vec::new(), BTreeMap::new(), day.changed.clone());
        for (entity, input) in &day.inputs {
            match input {
                CellInput::Rows(base_rows) => {
                    changed.entry(entity.clone()).or_insert(base_rows.changed);
                    cells.push((entity, &base_rows.pieces[..]));
                }
                // A composite has nothing until all its members have sent theirs.
                CellInput::Unusable(_) if day.awaiting.contains_key(entity) => {}
                CellInput::Unusable(_) if self.lacks_a_member(entity, &day.inputs, date)? => {}
                CellInput::Unusable(fault) => drop(faults.insert(entity.clone(), fault.to_string())),
                CellInput::Awaited(_) => {}
            }
        }
        let used: Vec<&Heading> =
            lookup.columns.iter().filter(|heading| self.references.uses_column(&lookup.table, &heading.name)).collect();
        let mut lacking: BTreeMap<Entity, Vec<String>> = BTreeMap::new();
        for (entity, piece) in
            cells.iter().flat_map(|&(entity, pieces)| pieces.iter().map(move |piece| (entity, piece)))
        {
            for heading in used.iter().filter_map(|heading| piece.lacking(std::slice::from_ref(*heading))) {
                lacking.entry(entity.clone()).or_default().push(heading.name.clone());
            }
        }
        let is_beside =
            |heading: &&Heading| table.is_some_and(|table| table.is_key(&heading.name) || heading.name == "currency");
        let (path, of_table) =
            (Heading::new(MEMBER_PATH, Type::Text), table.map(Heading::of_table).unwrap_or_default());
        let mut headings = vec![path.clone()];
        for heading in lookup.key[1..].iter().chain(used.iter().copied()).chain(of_table.iter().filter(is_beside)) {
            headings.extend((!headings.contains(heading)).then(|| heading.clone()));
        }
        let mut frame = self.read_pieces(relation, &cells, &headings, &[])?;
        frame.rows.set(
            path.clone(),
            frame.rows.column_or_nulls(&path).or(Type::Text, &Column::of_text("", frame.rows.len())),
        );
        if let Some(table) = table.filter(|_| lookup.key.len() == 1) {
            frame = without_parts_of_totals(table, &frame);
        }
        frame.rows.set(Heading::new(ENTITY_ID, Type::Text), frame.entity_column(&frame.groups()));
        let key = |rows: &Rows| key_column(&lookup.key.iter().map(|key| rows.column_or_nulls(key)).collect::<Vec<_>>());
        // No lookup finds a key that has a null in it.
        let all = key(&frame.rows);
        let frame = frame.take(&(0..all.len() as u32).filter(|&row| !all.is_null(row as usize)).collect::<Vec<_>>());
        let keys = key(&frame.rows);
        let groups = SortKeys::of(keys.len(), [&keys]).groups();
        let mut rows = Rows::new(groups.count());
        for heading in used {
            // A fund's rows come without the columns of members.
            let values = frame.rows.column_or_nulls(heading);
            let merged = match table {
                Some(_) => merged(&frame.rows, heading, self.measure(relation, &heading.name).is_additive, &groups),
                None => values.take(&groups.first_rows),
            };
            rows.set(heading.clone(), merged);
        }
        let entities = frame.rows.column(ENTITY_ID)?.take(&groups.first_rows);
        let entity = |row: usize| entities.text(row).unwrap_or_default();
        for (row, _) in groups.sizes().iter().enumerate().filter(|&(_, &size)| size > 1 && table.is_none()) {
            let fault = format!("{} has a row for each member, so look into a model that groups them", lookup.table);
            faults.insert(entity(row).into(), fault);
        }
        if with_origins {
            let source = |row| match &day.inputs.get(entity(row))?.base_rows()?.pieces[..] {
                [piece] => {
                    if let Stored::Batch { source, .. } = &piece.stored {
                        Some(source)
                    } else {
                        None
                    }
                }
                _ => None,
            };
            rows.set(Heading::new(SENT_BY, Type::Text), Column::from_texts((0..groups.count()).map(source)));
            let commits = (0..groups.count()).map(|row| Some(changed.get(entity(row))?.0));
            rows.set(Heading::new(COMMIT, Type::Integer), Column::from_wholes(commits));
        }
        let keys = keys.take(&groups.first_rows);
        Ok(OwnDay {
            timeline: Timeline::of_day(&keys, rows, date).into(),
            date,
            keys,
            entities,
            faults,
            lacking,
            changed,
        })
    }

    fn lacks_a_member(&self, composite: &str, inputs: &CellInputs, date: Date) -> Result<bool> {
        Ok(self.entity_facts()?.all_members(composite, date).into_iter().any(|member| !inputs.contains_key(member)))
    }
}

/// Where a fund, or a member, has sent its total row, leaves out its others.
fn without_parts_of_totals(table: &Table, frame: &Frame) -> Frame {
    let Some((total, keys)) = table.total_row.as_ref().zip(table.key.first().and_then(|key| frame.rows.get(key)))
    else {
        return frame.clone();
    };
    let is_total = |row: usize| keys.text(row).is_some_and(|key| key.eq_ignore_ascii_case(total));
    let funds =
        frame.rows.get(MEMBER_PATH).into_iter().fold(SortKeys::of_groups(&frame.groups()), SortKeys::then).groups();
    let mut has_total = vec![false; funds.count()];
    (0..keys.len()).for_each(|row| has_total[funds.ids[row] as usize] |= is_total(row));
    let counts = |&row: &u32| is_total(row as usize) || !has_total[funds.ids[row as usize] as usize];
    frame.take(&(0..keys.len() as u32).filter(counts).collect::<Vec<_>>())
}

/// An additive column's sum, unless a row lacks it or it is in several currencies. Any other's value, if the rows agree.
fn merged(rows: &Rows, heading: &Heading, is_additive: bool, groups: &Groups) -> Column {
    let values = rows.column_or_nulls(heading);
    if groups.count() == values.len() {
        return values.take(&groups.first_rows);
    }
    let currencies = rows.get("currency").filter(|_| heading.name.ends_with("_local"));
    let mut is_known = vec![true; groups.count()];
    for (row, &group) in groups.ids.iter().enumerate() {
        let first = groups.first_rows[group as usize] as usize;
        is_known[group as usize] &= match is_additive {
            true => !values.is_null(row) && currencies.is_none_or(|currencies| currencies.same(row, first)),
            false => values.same(row, first),
        };
    }
    let all = if is_additive { groups.totals(&values) } else { values.take(&groups.first_rows) };
    all.with_nulls(Some(&is_known.into()))
}
