//! The tests of staleness that need only stamps and the model: no data is read.

use std::sync::Arc;

use ruleoff_schema::{CommitId, listed};
use ruleoff_store::{Makeup, Stamp};

use super::{Assessed, Cause, State};
use crate::model::{CompiledModel, Parts};

/// The parts of a cell that are defined as they were, each with its stamp. `None` is the set of rows.
pub(super) fn unedited<'a>(
    model: &'a CompiledModel,
    makeup: &'a Makeup,
) -> impl Iterator<Item = (Option<usize>, &'a Stamp)> {
    let fields = model.stored_fields().filter_map(|(index, field)| {
        let stored = makeup.field(&field.heading.name).filter(|stored| stored.stamp.definition == field.definition)?;
        Some((Some(index), &stored.stamp))
    });
    std::iter::once((None, &makeup.rows)).chain(fields)
}

/// The parts that `unedited` names, with the fields that are computed from them.
pub(super) fn parts_of(model: &CompiledModel, parts: impl IntoIterator<Item = Option<usize>>) -> Parts {
    let mut all = Parts::default();
    for part in parts {
        all.rows |= part.is_none();
        all.fields.extend(part);
    }
    model.with_dependents(all)
}

/// How the model differs from the one that made a cell.
pub(super) fn edits(model: &CompiledModel, makeup: &Makeup) -> Vec<Arc<Cause>> {
    let same_key = makeup.key.iter().map(|(name, ty)| (name, *ty)).eq(model.key.iter().map(|key| (&key.name, key.ty)));
    if makeup.rows.definition != model.rows_definition || !same_key {
        let settings = if model.base.starts_with("frtb.") { ", or [frtb] in ruleoff.toml," } else { "" };
        return vec![Cause::new(
            Parts::rows(),
            format!("the model's `from`, `where` or `group_by`{settings} has changed"),
            [],
        )];
    }
    let mut causes = Vec::new();
    // A lookup that no field uses must still find its keys.
    for (index, lookup) in model.lookups.iter().enumerate().filter(|(_, lookup)| !lookup.optional) {
        let is_used = model.stored_fields().any(|(_, field)| field.needs.looked.contains_key(&index));
        let mut readings = makeup.rows.readings.iter();
        if !is_used && !readings.any(|reading| reading.lookup == lookup.name && reading.definition == lookup.definition)
        {
            causes.push(Cause::new(Parts::rows(), format!("lookup `{}` is new or has changed", lookup.name), []));
        }
    }
    let (mut new, mut edited, mut overtaken) = (Vec::new(), Vec::new(), Vec::new());
    for (index, field) in model.stored_fields() {
        let named = field.needs.fields.iter().filter_map(|&named| makeup.field(&model.fields[named].heading.name));
        match makeup.field(&field.heading.name) {
            None => new.push(index),
            Some(stored) if stored.stamp.definition != field.definition => edited.push(index),
            Some(stored) if named.into_iter().any(|named| named.stamp.changed > stored.stamp.computed) => {
                overtaken.push(index)
            }
            Some(_) => {}
        }
    }
    for (fields, text) in
        [(new, "not built yet"), (edited, "defined anew"), (overtaken, "older than a field that it is computed from")]
    {
        if !fields.is_empty() {
            let names = listed(fields.iter().map(|&field| format!("`{}`", model.fields[field].heading.name)));
            let text = if fields.len() == 1 {
                format!("field {names} is {text}")
            } else {
                format!("fields {names} are each {text}")
            };
            causes.push(Cause::new(parts_of(model, fields.into_iter().map(Some)), text, []));
        }
    }
    causes
}

/// How the cell that one is built from has been rebuilt since it was read, and since `since`.
pub(crate) fn parent_changes(
    model: &CompiledModel,
    makeup: &Makeup,
    parent: &Makeup,
    since: CommitId,
) -> Vec<Arc<Cause>> {
    if parent.rows.changed > makeup.rows.read_at.max(since) {
        return vec![Cause::new(Parts::rows(), format!("the rows of {} changed", model.from), [parent.rows.changed])];
    }
    let changed_field = |field: &ruleoff_store::StoredField| {
        let read_earlier = |stamp: &Stamp| {
            stamp.inputs.iter().any(|(name, at)| *name == field.name && field.stamp.changed > since.max(*at))
        };
        let parts =
            parts_of(model, unedited(model, makeup).filter(|(_, stamp)| read_earlier(stamp)).map(|(part, _)| part));
        (!parts.is_empty())
            .then(|| Cause::new(parts, format!("{}.{} changed", model.from, field.name), [field.stamp.changed]))
    };
    parent.fields.iter().filter_map(changed_field).collect()
}

/// Whether the cell that one is built from is itself stale in something that is used.
pub(super) fn upstream(model: &CompiledModel, parent_model: &CompiledModel, parent: &Assessed) -> Option<Arc<Cause>> {
    if parent.state == State::Fresh {
        return None;
    }
    let stale = parent.stale_parts(|_| true);
    let parts = if stale.rows || parent.state != State::Stale {
        Parts::rows()
    } else {
        let reads_stale = |needs: &crate::model::Needs| {
            stale.fields.iter().any(|&field| needs.inputs.contains(&parent_model.fields[field].heading.name))
        };
        let fields = model.stored_fields().filter(|(_, field)| reads_stale(&field.needs)).map(|(index, _)| Some(index));
        parts_of(model, reads_stale(&model.rows_and_keys_needs()).then_some(None).into_iter().chain(fields))
    };
    let mut commits: Vec<CommitId> = parent.causes.iter().flat_map(|cause| &cause.commits).copied().collect();
    commits.sort_unstable();
    commits.dedup();
    let why = parent.reason().map(|reason| format!(": {reason}")).unwrap_or_default();
    let text = format!("it is built from {}, which is {}{why}", model.from, parent.state);
    (!parts.is_empty()).then(|| Arc::new(Cause { text, commits, parts, is_upstream: true }))
}
