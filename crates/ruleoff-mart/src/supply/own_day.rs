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

use super::{Reach, Stock, Stored, Supplied, Supplies, Supply};
use crate::Result;
use crate::frame::{Entity, Frame};
use crate::model::{CompiledLookup, CompiledModel, MEMBER_PATH, WHOLE_TABLE};
use crate::warehouse::Warehouse;

/// For `explain`: the source of each row's batch.
pub(crate) const SENT_BY: &str = "_sent_by";

/// What is read, by which key, on which date and as of which commit.
pub(super) type Key = (Stock, Vec<String>, Date, CommitId);

pub(crate) struct OwnDay {
    pub timeline: Arc<Timeline>,
    /// By row.
    keys: Column,
    entities: Column,
    /// The entities whose rows cannot be used, with why.
    pub faults: BTreeMap<Entity, String>,
    /// The last commit that bore on each entity's rows.
    pub changed: BTreeMap<Entity, CommitId>,
}

impl OwnDay {
    /// Each with its entity.
    pub fn keys(&self) -> impl Iterator<Item = (&str, &str)> {
        (0..self.keys.len()).filter_map(|row| self.keys.text(row).zip(self.entities.text(row)))
    }
}

impl Warehouse<'_> {
    /// No commit after this one has had any bearing on what a lookup finds on a date.
    pub fn own_day_changed(&self, stock: &Stock, date: Date) -> Result<CommitId> {
        match stock {
            Stock::Cells(model) => Ok(self.today.cell_day(&self.mart.models[*model].name, date)?.last_commit()),
            Stock::Table { name, .. } => {
                let Some(day) = self.today.batch_days(name, DateRange::day(date))?.remove(&date) else {
                    return Ok(CommitId::NONE);
                };
                Ok(self.composites_changed(date)?.unwrap_or_default().max(day.last_commit()))
            }
        }
    }

    /// Of a lookup that has a stock.
    pub fn own_day(
        &self,
        lookup: &CompiledLookup,
        at: CommitId,
        sources: &SourceRule,
        date: Date,
    ) -> Result<Arc<OwnDay>> {
        let mut stock = lookup.stock.clone().unwrap_or(Stock::Cells(0));
        if let Stock::Table { rule, only: false, .. } = &mut stock {
            rule.clone_from(sources);
        }
        let key = (stock.clone(), lookup.key.iter().map(|key| key.name.clone()).collect(), date, at);
        let read = || match at == self.today.commit() {
            true => self.read_own_day(lookup, &stock, date, self.with_origins),
            false => self.earlier(at).read_own_day(lookup, &stock, date, self.with_origins),
        };
        self.memos.own_days.get(key, 8, |_| true, read)
    }

    fn read_own_day(&self, lookup: &CompiledLookup, stock: &Stock, date: Date, with_origins: bool) -> Result<OwnDay> {
        let offered = self.offered(stock, date)?;
        let table = if let Stock::Table { name, .. } = stock { Some(self.mart.table(name)) } else { None };
        let (mut cells, mut faults, mut changed) = (Vec::new(), BTreeMap::new(), offered.changed.clone());
        for (entity, supply) in &offered.supplies {
            match supply {
                Supply::Batch(supplied) => {
                    changed.entry(entity.clone()).or_insert(supplied.changed);
                    cells.push((entity, &supplied.pieces[..]));
                }
                // A composite has nothing until all its members have sent theirs.
                Supply::Unusable(_) if self.lacks_a_member(entity, &offered.supplies, date)? => {}
                Supply::Unusable(fault) => drop(faults.insert(entity.clone(), fault.to_string())),
                Supply::Awaited => {}
            }
        }
        let used: Vec<&Heading> =
            lookup.columns.iter().filter(|heading| self.uses_column(&lookup.table, &heading.name)).collect();
        let is_beside =
            |heading: &&Heading| table.is_some_and(|table| table.is_key(&heading.name) || heading.name == "currency");
        let (path, of_table) =
            (Heading::new(MEMBER_PATH, Type::Text), table.map(Heading::of_table).unwrap_or_default());
        let mut headings = vec![path.clone()];
        for heading in lookup.key[1..].iter().chain(used.iter().copied()).chain(of_table.iter().filter(is_beside)) {
            headings.extend((!headings.contains(heading)).then(|| heading.clone()));
        }
        let mut frame = self.read_pieces(stock, &cells, &headings, &[])?;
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
            let values = frame.rows.column_or_nulls(heading);
            let merged = match table {
                Some(_) => merged(&frame.rows, heading, self.measure(stock, &heading.name).is_additive, &groups),
                None => values.take(&groups.first_rows),
            };
            rows.set(heading.clone(), merged);
        }
        let entities = frame.rows.column_or_nulls(&Heading::new(ENTITY_ID, Type::Text)).take(&groups.first_rows);
        let entity = |row: usize| entities.text(row).unwrap_or_default();
        for (row, _) in groups.sizes().iter().enumerate().filter(|&(_, &size)| size > 1 && table.is_none()) {
            let fault = format!("{} has a row for each member, so look into a model that groups them", lookup.table);
            faults.insert(entity(row).into(), fault);
        }
        if with_origins {
            let source = |row| match &offered.supplies.get(entity(row))?.supplied()?.pieces[..] {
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
        Ok(OwnDay { timeline: Timeline::of_day(&keys, rows, date).into(), keys, entities, faults, changed })
    }

    fn lacks_a_member(&self, composite: &str, supplies: &Supplies, date: Date) -> Result<bool> {
        Ok(self.roster()?.all_members(composite, date).into_iter().any(|member| !supplies.contains_key(member)))
    }

    /// A cell that looks into other models' cells is stale while they are, and follows their restatements.
    pub(super) fn add_looked_up_cells(&self, model: &CompiledModel, date: Date, supplies: &mut Supplies) -> Result<()> {
        for stock in model.lookups.iter().flat_map(|lookup| &lookup.stock) {
            let &Stock::Cells(other) = stock else { continue };
            let (offered, is_whole) = (self.offered(stock, date)?, self.mart.models[other].is_for_whole_table);
            for (entity, supply) in supplies.iter_mut() {
                let Supply::Batch(supplied) = supply else { continue };
                let Supplied { changed, reaches, .. } = Arc::make_mut(supplied);
                let entity = if is_whole { WHOLE_TABLE.into() } else { entity.clone() };
                *changed = offered.changed.get(&entity).copied().unwrap_or_default().max(*changed);
                reaches.push(Reach { model: other, entity, dates: DateRange::day(date) });
            }
        }
        Ok(())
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
