//! The tests of staleness that need only stamps and the model: no data is read.

use std::sync::Arc;

use ruleoff_schema::CommitId;
use ruleoff_store::{CellLayout, Stamp};

use super::cause::{Cause, FieldState, Reason};
use super::{Assessed, State};
use crate::model::{CompiledModel, Mart, Needs, Parts};

/// The parts of a cell that are defined as they were, each with its stamp. `None` is the set of rows.
pub(super) fn unedited<'a>(
    model: &'a CompiledModel,
    layout: &'a CellLayout,
) -> impl Iterator<Item = (Option<usize>, &'a Stamp)> {
    let fields = model.stored_fields().filter_map(|(index, field)| {
        let stored = layout.field(&field.heading.name).filter(|stored| stored.stamp.definition == field.definition)?;
        Some((Some(index), &stored.stamp))
    });
    std::iter::once((None, &layout.rows)).chain(fields)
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
pub(super) fn edits(mart: &Mart, model: &CompiledModel, layout: &CellLayout) -> Vec<Arc<Cause>> {
    let same_key = layout.key.iter().map(|(name, ty)| (name, *ty)).eq(model.key.iter().map(|key| (&key.name, key.ty)));
    if layout.rows.definition != model.rows_definition || !same_key {
        let section = mart.project.derivation(mart.table(&model.base)).map(|derivation| derivation.section);
        return vec![Cause::new(Parts::rows(), Reason::RowsDefinedAnew { section }, [])];
    }
    let mut causes = Vec::new();
    // A lookup that no field uses must still find its keys.
    for (index, lookup) in model.lookups.iter().enumerate().filter(|(_, lookup)| !lookup.optional) {
        let is_used = model.stored_fields().any(|(_, field)| field.needs.looked.contains_key(&index));
        if !is_used && layout.rows.looked_up(&lookup.name, lookup.definition).next().is_none() {
            causes.push(Cause::new(Parts::rows(), Reason::LookupDefinedAnew(lookup.name.clone()), []));
        }
    }
    let (mut new, mut edited, mut overtaken) = (Vec::new(), Vec::new(), Vec::new());
    for (index, field) in model.stored_fields() {
        let named = field.needs.fields.iter().filter_map(|&named| layout.field(&model.fields[named].heading.name));
        match layout.field(&field.heading.name) {
            None => new.push(index),
            Some(stored) if stored.stamp.definition != field.definition => edited.push(index),
            Some(stored) if named.into_iter().any(|named| named.stamp.changed > stored.stamp.computed) => {
                overtaken.push(index)
            }
            Some(_) => {}
        }
    }
    for (fields, state) in
        [(new, FieldState::NotBuilt), (edited, FieldState::DefinedAnew), (overtaken, FieldState::Overtaken)]
    {
        if !fields.is_empty() {
            let names = fields.iter().map(|&field| model.fields[field].heading.name.clone()).collect();
            causes.push(Cause::new(parts_of(model, fields.into_iter().map(Some)), Reason::Fields(names, state), []));
        }
    }
    causes
}

/// How the cell that one is built from has been rebuilt since it was read, and since `since`.
pub(crate) fn parent_changes(
    model: &CompiledModel,
    layout: &CellLayout,
    parent: &CellLayout,
    since: CommitId,
) -> Vec<Arc<Cause>> {
    if parent.rows.changed > layout.rows.rows_at().max(since) {
        return vec![Cause::new(Parts::rows(), Reason::ParentsRows(model.from.clone()), [parent.rows.changed])];
    }
    let changed_field = |field: &ruleoff_store::StoredField| {
        let read_earlier = |stamp: &Stamp| {
            stamp.base_columns().any(|(name, at)| *name == field.name && field.stamp.changed > since.max(at))
        };
        let parts =
            parts_of(model, unedited(model, layout).filter(|(_, stamp)| read_earlier(stamp)).map(|(part, _)| part));
        (!parts.is_empty()).then(|| {
            Cause::new(
                parts,
                Reason::ColumnChanged { from: Some(model.from.clone()), column: field.name.clone() },
                [field.stamp.changed],
            )
        })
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
        let reads_stale = |needs: &Needs| {
            stale.fields.iter().any(|&field| needs.inputs.contains(&parent_model.fields[field].heading.name))
        };
        let fields = model.stored_fields().filter(|(_, field)| reads_stale(&field.needs)).map(|(index, _)| Some(index));
        parts_of(model, reads_stale(&model.rows_and_keys_needs()).then_some(None).into_iter().chain(fields))
    };
    let mut commits: Vec<CommitId> = parent.causes.iter().flat_map(|cause| &cause.commits).copied().collect();
    commits.sort_unstable();
    commits.dedup();
    let reason = Reason::Upstream { model: model.from.clone(), place: None, state: parent.state, why: parent.reason() };
    (!parts.is_empty()).then(|| Cause::new(parts, reason, commits))
}
