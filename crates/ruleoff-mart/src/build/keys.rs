//! Finds the keys that a build will look up in reference tables far larger than itself, so that only those are read.

use std::collections::{BTreeMap, BTreeSet};

use ruleoff_column::{Heading, Recoder};
use ruleoff_schema::Type;

use super::plan::parts_in;
use super::schedule::Unit;
use crate::error::Result;
use crate::model::Origin;
use crate::warehouse::Warehouse;

/// Beside a table of this many rows, another look at the base rows' keys costs little, however many they are.
const HUGE_ROWS: usize = 1 << 21;

pub(super) fn announce(warehouse: &Warehouse, units: &[&Unit]) -> Result<()> {
    let (models, base_rows) = (&warehouse.mart.models, units.iter().map(|unit| unit.rows).sum::<usize>());
    let is_read_whole = |table: &str| {
        models
            .iter()
            .any(|model| model.base == table && matches!(&model.origin, Origin::Keys(scope) if scope.wants_all))
    };
    // By base table and column: the tables that it is the key of, and the models that look them up.
    let mut uses = BTreeMap::<_, (Vec<&str>, Vec<usize>)>::new();
    for (index, model) in models.iter().enumerate().filter(|(_, model)| model.table_relation().is_some()) {
        for (lookup, column) in model.lookups.iter().filter_map(|lookup| Some((lookup, model.key_column_of(lookup)?))) {
            let rows: usize =
                warehouse.references.segments(&lookup.table)?.iter().map(|segment| segment.rows.len as usize).sum();
            let is_huge = rows >= HUGE_ROWS && lookup.max_age_days.is_none();
            if (is_huge || rows > 8 * base_rows) && !is_read_whole(&lookup.table) {
                let (tables, users) = uses.entry((&model.base, column)).or_default();
                tables.push(&lookup.table);
                users.push(index);
            }
        }
    }
    let mut keys: BTreeMap<&str, Recoder> = BTreeMap::new();
    for ((_, column), (mut tables, users)) in uses {
        tables.sort_unstable();
        tables.dedup();
        let heading = [Heading::new(column, Type::Text)];
        for unit in units {
            let inputs = users.iter().flat_map(|&model| &unit.jobs[model]).flat_map(|job| &job.base_rows);
            let mut ranges: Vec<_> =
                inputs.flat_map(|base_rows| &*base_rows.pieces).flat_map(|piece| piece.batch_rows()).collect();
            ranges.sort_by_key(|range| (&range.file.path, range.start));
            ranges.dedup();
            let found = warehouse.head.store().read(&ranges, &heading)?.column(column)?.clone();
            tables.iter().for_each(|table| keys.entry(table).or_default().note(&found));
        }
    }
    let mut columns: BTreeMap<&str, BTreeSet<String>> = BTreeMap::new();
    for (index, model) in models.iter().enumerate().filter(|_| !keys.is_empty()) {
        for (lookup, used) in model.needs_of(&parts_in(model, units.iter().flat_map(|unit| &unit.jobs[index]))).looked {
            columns.entry(&model.lookups[lookup].table).or_default().extend(used);
        }
    }
    for (table, keys) in keys {
        warehouse.references.expect(table, keys.interner, columns.remove(table).into_iter().flatten().collect());
    }
    Ok(())
}
