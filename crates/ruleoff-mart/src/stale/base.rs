//! Compares a cell's batch with the version of it that the cell read.

use std::collections::{BTreeMap, BTreeSet};

use hashbrown::HashMap;
use ruleoff_column::NO_ROW;
use ruleoff_schema::CommitId;
use ruleoff_store::{CellLayout, StoreError};

use super::cause::{Cause, Reason};
use super::definitions::{parts_of, unedited};
use super::examine::{Examination, Subject};
use crate::error::{MartError, Result};
use crate::frame::Entity;
use crate::input::InputFrame;
use crate::model::Parts;
use crate::read_set::RowsAt;
use crate::warehouse::BaseRows;

impl Examination<'_> {
    pub(super) fn compare_base_rows(&mut self, subjects: &mut [Subject]) -> Result<()> {
        let mut commits_read: HashMap<*const CellLayout, BTreeSet<CommitId>> = HashMap::new();
        let mut resent: BTreeMap<(CommitId, &str), Vec<usize>> = BTreeMap::new();
        for (index, subject) in subjects.iter().enumerate() {
            let layout = &*subject.built.layout;
            let commits = commits_read.entry(layout).or_insert_with(|| {
                let inputs = unedited(self.model, layout).flat_map(|(_, stamp)| stamp.base_columns()).map(|(_, at)| at);
                inputs.chain([layout.rows.rows_at()]).collect()
            });
            // Another source's batch makes the cell stale whatever it holds, unless that too was accepted.
            if subject.base_rows.source == subject.built.source || subject.since > CommitId::NONE {
                for at in commits.iter().map(|&at| at.max(subject.since)).filter(|&at| at < subject.base_rows.changed) {
                    let members = resent.entry((at, &subject.base_rows.source)).or_default();
                    members.extend((members.last() != Some(&index)).then_some(index));
                }
            }
        }
        for ((at, source), members) in resent {
            self.took_work = true;
            self.compare_batches(subjects, at, source, &members)?;
        }
        Ok(())
    }

    fn compare_batches(&self, subjects: &mut [Subject], at: CommitId, source: &str, members: &[usize]) -> Result<()> {
        let (model, then) = (self.model, RowsAt { commit: at, source: Some(source.into()) });
        let from = || model.plan().is_none().then(|| model.from.clone());
        let headings = model.input_headings(&model.needs_of(&model.all_parts()));
        let cells: Vec<_> = members.iter().map(|&index| (subjects[index].entity, subjects[index].base_rows)).collect();
        let entities: Vec<Entity> = cells.iter().map(|&(entity, _)| entity.clone()).collect();
        let old = match self.input().read_at(&then, &entities, &headings, None) {
            Err(MartError::Store(damage @ StoreError::DamagedFile { .. })) => {
                for &index in members {
                    let reason = Reason::Resent { from: model.from.clone(), damage: damage.to_string() };
                    subjects[index].causes.push(Cause::new(Parts::rows(), reason, [subjects[index].base_rows.changed]));
                }
                return Ok(());
            }
            old => old?.frame,
        };
        let InputFrame { frame: new, failures } = self.input().read(&cells, &headings)?;
        let matches = new.matches(&old, &model.input_key);
        let cause = |parts, reason, base_rows: &BaseRows| match base_rows.changed_before_upgrade {
            Some(sent) if sent <= at => Cause::of_upgrade(parts, reason, base_rows.changed),
            _ => Cause::new(parts, reason, [base_rows.sent()]),
        };
        let mut same_keys = Vec::new();
        for (cell, &index) in members.iter().enumerate() {
            let (rows, subject) = (new.range(cell), &mut subjects[index]);
            same_keys.push(
                failures.iter().all(|(entity, _)| entity != subject.entity)
                    && rows.len() == old.range(cell).len()
                    && !matches[rows].contains(&NO_ROW),
            );
            if !same_keys[cell] && !subject.causes.iter().any(|cause| cause.parts.rows) {
                subject.causes.push(cause(Parts::rows(), Reason::RowsCameOrWent { from: from() }, subject.base_rows));
            }
        }
        for heading in headings.iter().filter(|heading| !model.input_key.contains(heading)) {
            // A cell whose query failed has no columns at all.
            let differences = new
                .rows
                .column_or_nulls(heading)
                .differences(heading.ty, &old.rows.column_or_nulls(heading).take(&matches));
            let mut cells: Vec<usize> = differences.map(|row| new.cell_of(row)).collect();
            cells.dedup();
            for cell in cells.into_iter().filter(|&cell| same_keys[cell]) {
                let subject = &mut subjects[members[cell]];
                let read_then =
                    |(name, read): (&String, CommitId)| *name == heading.name && subject.since.max(read) == at;
                let readers =
                    unedited(model, &subject.built.layout).filter(|(_, stamp)| stamp.base_columns().any(read_then));
                let parts = parts_of(model, readers.map(|(part, _)| part));
                if !parts.is_empty() {
                    subject.causes.push(cause(
                        parts,
                        Reason::ColumnChanged { from: from(), column: heading.name.clone() },
                        subject.base_rows,
                    ));
                }
            }
        }
        Ok(())
    }
}
