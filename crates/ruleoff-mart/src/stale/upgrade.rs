//! Cells that were built before the store's upgrade, under the first edition of the rules.
//!
//! The upgrade may change what a lookup reads in all of history at once, and mostly to no effect: a multiplier of 1
//! becomes none where the model said `coalesce(multiplier, 1)`. So across it a changed read only makes a cell a suspect.
//! The cell is then computed both ways, and is stale only if it comes out differently.

use std::collections::BTreeSet;
use std::sync::Arc;

use hashbrown::HashMap;
use ruleoff_column::{Heading, Rows};
use ruleoff_schema::{CommitId, SourceRule};

use super::examine::Examination;
use super::{Assessed, Cause, Survey};
use crate::Result;
use crate::evaluate::{Extent, Lookups, each_cell};
use crate::frame::{Entity, Pool};
use crate::model::Parts;
use crate::supply::Supply;
use crate::vintage::Vintage;

impl Cause {
    pub(super) fn of_upgrade(parts: Parts, text: &str, upgrade: CommitId) -> Arc<Cause> {
        Cause::new(parts, format!("{text}, by a new rule that came with the store's upgrade"), [upgrade])
    }
}

impl Survey<'_> {
    pub(super) fn upgrade_after(&self, commit: CommitId) -> Option<CommitId> {
        self.today().upgrade().filter(|&upgrade| commit < upgrade)
    }
}

impl Examination<'_> {
    /// Of the cells that no longer have the source that they were built from, those that the upgrade took it from.
    pub(super) fn resupplied(&self, cells: &[Assessed]) -> Result<BTreeSet<Entity>> {
        let source = |supply: Option<&Supply>| Some(supply?.supplied()?.source.clone());
        let has_lost_it = |cell: &&Assessed| {
            cell.built().is_some_and(|built| {
                self.survey.upgrade_after(built.makeup.rows.read_at).is_some()
                    && source(cell.supply.as_ref()).is_none_or(|source| source != built.source)
            })
        };
        let upgrade = self.survey.today().upgrade().filter(|_| self.model.parent.is_none());
        let Some(upgrade) = upgrade.filter(|_| cells.iter().any(|cell| has_lost_it(&cell))) else {
            return Ok(BTreeSet::new());
        };
        let supplies = |at| self.survey.warehouse.earlier(at).supplies(self.model, self.date);
        let (before, after) = (supplies(CommitId(upgrade.0 - 1))?, supplies(upgrade)?);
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
        let now = self.computed(self.examination.survey.today().commit(), None)?;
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
        let mut vintage = Vintage::default();
        for (&index, columns) in &needs.looked {
            for mut reading in Vintage::default().readings(&model.lookups[index], columns, at) {
                rule.filter(|&(lookup, _)| lookup == index).inspect(|(_, sources)| reading.sources.clone_from(sources));
                vintage.readings.push(reading);
            }
        }
        let (lookups, mut pool) =
            (Lookups::new(&survey.warehouse, model, &needs, &vintage, Extent::of(date, window))?, Pool::default());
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
