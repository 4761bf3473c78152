//! Cells that were built before the store's upgrade, under the first edition of the rules.
//!
//! The upgrade may change what a lookup reads in all of history at once, and mostly to no effect: a multiplier of 1
//! becomes none where the model said `coalesce(multiplier, 1)`. So across it a changed read only makes a cell a suspect.
//! The cell is then computed both ways, and is stale only if it comes out differently.

use std::collections::BTreeSet;

use hashbrown::HashMap;
use ruleoff_column::{Heading, Rows};
use ruleoff_schema::{CommitId, SourceRule};

use super::examine::Examination;
use super::{Assessed, Survey};
use crate::error::Result;
use crate::evaluate::{Extent, Lookups, each_cell};
use crate::frame::{Entity, Pool};
use crate::input::ModelInput;
use crate::model::Parts;
use crate::read_set::ReadSet;
use crate::warehouse::CellInput;

impl Survey<'_> {
    pub(super) fn upgrade_after(&self, commit: CommitId) -> Option<CommitId> {
        self.head().upgrade().filter(|&upgrade| commit < upgrade)
    }
}

impl Examination<'_> {
    /// Of the cells that no longer have the source that they were built from, those that the upgrade took it from.
    pub(super) fn resupplied(&self, cells: &[Assessed]) -> Result<BTreeSet<Entity>> {
        let source = |input: Option<&CellInput>| Some(input?.base_rows()?.source.clone());
        let has_lost_it = |cell: &&Assessed| {
            cell.built().is_some_and(|built| {
                self.survey.upgrade_after(built.layout.rows.rows_at()).is_some()
                    && source(cell.input.as_ref()).is_none_or(|source| source != built.source)
            })
        };
        let upgrade = self.survey.head().upgrade().filter(|_| self.model.parent.is_none());
        let Some(upgrade) = upgrade.filter(|_| cells.iter().any(|cell| has_lost_it(&cell))) else {
            return Ok(BTreeSet::new());
        };
        let inputs = |at| ModelInput::new(&self.survey.warehouse.earlier(at), self.model, self.date).inputs();
        let (before, after) = (inputs(CommitId(upgrade.0 - 1))?, inputs(upgrade)?);
        let entities = cells.iter().filter(has_lost_it).map(|cell| cell.entity.clone());
        Ok(entities.filter(|entity| source(before.get(entity)) != source(after.get(entity))).collect())
    }
}

/// Of a suspect that has none, some load is the cause.
pub(super) enum Verdict {
    Same,
    NewRule(CommitId),
}

/// Cells that read something which has changed, and the parts of them that read it.
pub(super) struct Trial<'a> {
    pub examination: &'a Examination<'a>,
    pub input: (&'a Pool, &'a [Heading]),
    pub parts: &'a Parts,
    pub suspects: Vec<Entity>,
}

impl Trial<'_> {
    /// `read_as` is the lookup in question, with the commit and the rule that the cells read it by.
    pub fn verdicts(
        &self,
        (lookup, read_at, sources): (usize, CommitId, &SourceRule),
        upgrade: CommitId,
    ) -> Result<HashMap<Entity, Verdict>> {
        let mut verdicts = HashMap::new();
        if self.suspects.is_empty() {
            return Ok(verdicts);
        }
        let then = self.computed(read_at, Some((lookup, sources)))?;
        let now = self.computed(self.examination.survey.head().commit(), None)?;
        let (same, moved): (Vec<&Entity>, Vec<&Entity>) =
            self.suspects.iter().partition(|entity| is_same(&then, &now, entity));
        verdicts.extend(same.into_iter().map(|entity| (entity.clone(), Verdict::Same)));
        if !moved.is_empty() {
            let (before, after) = (self.computed(CommitId(upgrade.0 - 1), None)?, self.computed(upgrade, None)?);
            let by_rule = moved.into_iter().filter(|entity| !is_same(&before, &after, entity));
            verdicts.extend(by_rule.map(|entity| (entity.clone(), Verdict::NewRule(upgrade))));
        }
        Ok(verdicts)
    }

    /// With every lookup as of a commit. A cell that fails has no rows in it.
    fn computed(&self, at: CommitId, rule: Option<(usize, &SourceRule)>) -> Result<Pool> {
        let Examination { survey, model, date, window, .. } = *self.examination;
        // Other rows in a group may change its totals and leave its key.
        let fields = if self.parts.rows { model.all_parts().fields } else { self.parts.fields.clone() };
        let needs = model.needs_of(&Parts { rows: true, fields: model.with_dependencies(fields.clone()) });
        let mut read_set = ReadSet::default();
        for (&index, columns) in &needs.looked {
            for mut read in ReadSet::default().of_lookup(&model.lookups[index], columns, at) {
                rule.filter(|&(lookup, _)| lookup == index).inspect(|(_, sources)| read.sources.clone_from(sources));
                read_set.add_lookups([read.into()]);
            }
        }
        let (lookups, mut pool) =
            (Lookups::new(&survey.warehouse, model, &needs, &read_set, Extent::of(date, window))?, Pool::default());
        each_cell(&lookups, self.input, &self.suspects, &Parts { rows: true, fields }, None, |frame| pool.add(frame));
        Ok(pool)
    }
}

fn is_same(ours: &Pool, theirs: &Pool, entity: &Entity) -> bool {
    let rows = |pool: &Pool| pool.runs([entity]).pop().map(|frame| frame.rows);
    let equal = |a: Rows, b: Rows| {
        a.len() == b.len() && a.iter().all(|(heading, column)| column.equals(heading.ty, &b.column_or_nulls(heading)))
    };
    match (rows(ours), rows(theirs)) {
        (Some(ours), Some(theirs)) => equal(ours, theirs),
        (ours, theirs) => ours.is_none() && theirs.is_none(),
    }
}
