//! Compares a cell's batch with the version of it that the cell read.

use std::collections::{BTreeMap, BTreeSet};

use hashbrown::HashMap;
use ruleoff_column::NO_ROW;
use ruleoff_schema::CommitId;
use ruleoff_store::{Makeup, StoreError};

use super::Cause;
use super::definitions::{parts_of, unedited};
use super::examine::{Examination, Subject};
use crate::frame::Entity;
use crate::model::{Origin, Parts};
use crate::supply::{Read, Supplied};
use crate::vintage::Past;
use crate::{MartError, Result};

impl Examination<'_> {
    pub(super) fn compare_base_rows(&mut self, subjects: &mut [Subject]) -> Result<()> {
        let mut commits_read: HashMap<*const Makeup, BTreeSet<CommitId>> = HashMap::new();
        let mut resent: BTreeMap<(CommitId, &str), Vec<usize>> = BTreeMap::new();
        for (index, subject) in subjects.iter().enumerate() {
            let makeup = &*subject.built.makeup;
            let commits = commits_read.entry(makeup).or_insert_with(|| {
                let inputs = unedited(self.model, makeup).flat_map(|(_, stamp)| &stamp.inputs).map(|&(_, at)| at);
                inputs.chain([makeup.rows.read_at]).collect()
            });
            // Another source's batch makes the cell stale whatever it holds, unless that too was accepted.
            if subject.supplied.source == subject.built.source || subject.since > CommitId::NONE {
                for at in commits.iter().map(|&at| at.max(subject.since)).filter(|&at| at < subject.supplied.changed) {
                    let members = resent.entry((at, &subject.supplied.source)).or_default();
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
        let (model, warehouse) = (self.model, &self.survey.warehouse);
        let from = if matches!(model.origin, Origin::Query(_)) { "the query" } else { &model.from };
        let headings = model.input_headings(&model.needs_of(&model.all_parts()));
        let cells: Vec<_> = members.iter().map(|&index| (subjects[index].entity, subjects[index].supplied)).collect();
        let entities: Vec<Entity> = cells.iter().map(|&(entity, _)| entity.clone()).collect();
        let old = match (Past { warehouse, model, date: self.date }).base_rows(at, Some(source), &entities, &headings) {
            Err(MartError::Store(damage @ StoreError::DamagedFile { .. })) => {
                for &index in members {
                    let reason = format!("{from} was sent again, and {damage}");
                    subjects[index].causes.push(Cause::new(Parts::rows(), reason, [subjects[index].supplied.changed]));
                }
                return Ok(());
            }
            old => old?,
        };
        let Read { frame: new, failures } = warehouse.read(model, self.date, &cells, &headings)?;
        let matches = new.matches(&old, &model.input_key);
        let cause = |parts, text: String, supplied: &Supplied| match supplied.changed_before_upgrade {
            Some(sent) if sent <= at => Cause::of_upgrade(parts, &text, supplied.changed),
            _ => Cause::new(parts, text, [supplied.sent()]),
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
                subject.causes.push(cause(Parts::rows(), format!("rows of {from} came or went"), subject.supplied));
            }
        }
        for heading in headings.iter().filter(|heading| !model.input_key.contains(heading)) {
            let differences = new
                .rows
                .column_or_nulls(heading)
                .differences(heading.ty, &old.rows.column_or_nulls(heading).take(&matches));
            let mut cells: Vec<usize> = differences.map(|row| new.cell_of(row)).collect();
            cells.dedup();
            for cell in cells.into_iter().filter(|&cell| same_keys[cell]) {
                let subject = &mut subjects[members[cell]];
                let read_then =
                    |(name, read): &(String, CommitId)| *name == heading.name && subject.since.max(*read) == at;
                let readers =
                    unedited(model, &subject.built.makeup).filter(|(_, stamp)| stamp.inputs.iter().any(read_then));
                let parts = parts_of(model, readers.map(|(part, _)| part));
                if !parts.is_empty() {
                    subject.causes.push(cause(
                        parts,
                        format!("{from}{}{} changed", if from == model.from { "." } else { "'s " }, heading.name),
                        subject.supplied,
                    ));
                }
            }
        }
        Ok(())
    }
}
