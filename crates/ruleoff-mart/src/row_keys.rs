//! A cell's rows as users name them: by the values of their key, with commas between.

use std::collections::BTreeSet;

use ruleoff_column::{Heading, Rows};
use ruleoff_schema::{Fingerprint, listed};
use ruleoff_store::{Built, FailedCheck, Store, WaivedRow};

use crate::frame::is_idle_member;
use crate::model::{CHECK, CompiledCheck, CompiledModel, Mart};

pub(crate) fn key_headings(built: &Built) -> Vec<Heading> {
    built.layout.key.iter().map(|(name, ty)| Heading::new(name, *ty)).collect()
}

/// The fields that a cell has values of. A check is none.
pub(crate) fn field_headings(built: &Built) -> Vec<Heading> {
    let fields = built.layout.fields.iter().filter(|field| !field.name.starts_with(CHECK));
    fields.map(|field| Heading::new(&field.name, field.ty)).collect()
}

/// With its checks.
pub(crate) fn all_rows(store: &Store, built: &Built) -> ruleoff_store::Result<Rows> {
    let fields = built.layout.fields.iter().map(|field| Heading::new(&field.name, field.ty));
    store.read_cells(&[built], &key_headings(built).into_iter().chain(fields).collect::<Vec<_>>())
}

/// `keys` has just the key's columns.
pub(crate) fn spelled_key(keys: &Rows, row: usize) -> Vec<String> {
    keys.iter().map(|(heading, column)| column.spelled(row, heading.ty).unwrap_or_default()).collect()
}

/// Without the columns that only a composite's rows have.
pub(crate) fn key_text(keys: &Rows, row: usize) -> String {
    let one = keys.slice(row..row + 1);
    let key = one.iter().filter(|(heading, _)| !is_idle_member(&heading.name, &one));
    key.map(|(heading, column)| column.spelled(0, heading.ty).unwrap_or_default()).collect::<Vec<_>>().join(",")
}

/// Trailing values that are null or their column's default may be left out.
pub(crate) fn answers_to(mart: &Mart, model: &CompiledModel, keys: &Rows, row: usize, wanted: &str) -> bool {
    let table = mart.table(&model.base);
    let mut defaults: Vec<_> = keys.iter().map(|(heading, _)| table.column(&heading.name)?.default.as_ref()).collect();
    let mut key = spelled_key(keys, row);
    // A value may itself hold a comma, so whole spellings are compared.
    while key.join(",") != wanted {
        if key.pop().is_none_or(|part| defaults.pop().flatten() != Some(&part) && !part.is_empty()) {
            return key_text(keys, row) == wanted;
        }
    }
    true
}

/// The fields that a check names. `None` if it also reads what its cell does not store.
pub(crate) fn read_by(model: &CompiledModel, check: &CompiledCheck) -> Option<Vec<Heading>> {
    let needs = &model.field(&check.field)?.1.needs;
    let in_key =
        |name: &String| model.key.iter().find(|key| key.name == *name).filter(|_| !model.is_grouped()).cloned();
    let fields = needs.fields.iter().map(|&field| Some(model.fields[field].heading.clone()));
    fields.chain(needs.inputs.iter().map(in_key)).collect::<Option<_>>().filter(|_| needs.looked.is_empty())
}

/// The rows that fail a check, each as a waiver would record it. `rows` has all of a cell's columns.
pub(crate) fn failing_rows(
    model: &CompiledModel,
    check: &CompiledCheck,
    key: &[Heading],
    rows: &Rows,
) -> Vec<(usize, WaivedRow)> {
    let every_field = || model.columns().into_iter().filter(|heading| !heading.name.starts_with(CHECK)).collect();
    let (read, keys): (Vec<Heading>, _) = (read_by(model, check).unwrap_or_else(every_field), rows.only(key));

    let failing = |row: usize| {
        let value =
            |heading: &Heading| rows.entry(&heading.name).and_then(|(stored, column)| column.spelled(row, stored.ty));
        let values = read.iter().map(|heading| value(heading).unwrap_or_default());
        (row, WaivedRow { key: key_text(&keys, row), values: Fingerprint::of("row").and_all(values) })
    };
    rows.get(&check.field)
        .iter()
        .flat_map(|holds| (0..rows.len()).filter(|&row| !holds.is_true(row)))
        .map(failing)
        .collect()
}

/// `security_id A, side long, where price is empty`: the first row that fails a check and has no waiver, with the fields
/// that the check names and the row lacks. `None` if there is nothing to tell, or the cell's file cannot be read.
pub(crate) fn first_failing_row(
    store: &Store,
    model: &CompiledModel,
    built: &Built,
    failed: &FailedCheck,
) -> Option<String> {
    let stored = |name: &str| built.layout.field(name).map(|field| Heading::new(&field.name, field.ty));
    let needs = &model.field(&failed.field)?.1.needs;
    let named: Vec<Heading> =
        needs.fields.iter().filter_map(|&field| stored(&model.fields[field].heading.name)).collect();
    let key = key_headings(built);
    let columns: Vec<Heading> = key.iter().chain(&named).cloned().chain([stored(&failed.field)?]).collect();
    let rows = store.read_cells(&[built], &columns).ok()?;
    let (holds, keys) = (rows.get(&failed.field)?, rows.only(&key));
    let waived: BTreeSet<&str> = failed.waived_rows.iter().map(|waived| waived.key.as_str()).collect();
    let row = (0..rows.len()).find(|&row| !holds.is_true(row) && !waived.contains(&*key_text(&keys, row)))?;

    let one = rows.slice(row..row + 1);
    let name = one.describe(0, key.iter().map(|heading| &heading.name).filter(|name| !is_idle_member(name, &one)));
    let is_empty = |name: &&String| one.get(name).is_some_and(|column| column.is_null(0));
    let empty: Vec<&String> = named.iter().map(|heading| &heading.name).filter(is_empty).collect();
    let lack = format!("{} {} empty", listed(&empty), if empty.len() == 1 { "is" } else { "are" });
    match (name.is_empty(), empty.is_empty()) {
        (true, true) => None,
        (true, false) => Some(lack),
        (false, true) => Some(name),
        (false, false) => Some(format!("{name}, where {lack}")),
    }
}
