//! A waiver holds until something else changes. It records only its commit and the model's definition: what was accepted is
//! whatever differed at that commit.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;

use ruleoff_schema::CommitId;

use super::examine::Examination;
use super::inputs::Doubts;
use super::{Assessed, Day, State, Survey};
use crate::error::Result;
use crate::warehouse::CellInput;

impl Examination<'_> {
    pub(super) fn apply_waivers(&mut self, cells: &mut [Assessed], day: &Day) -> Result<()> {
        let (model, mut earlier, mut standing) = (self.model, BTreeMap::new(), BTreeMap::new());
        for cell in cells.iter().filter(|cell| cell.state != State::Fresh) {
            let waiver = cell.cell.as_ref().and_then(|cell| cell.waiver.as_ref());
            // A reopening ends it.
            let closing = self.survey.closings.covering(&cell.entity, self.date);
            let waiver = waiver.filter(|waiver| closing.is_some_and(|closing| closing.commit <= waiver.through));
            let Some(through) =
                waiver.filter(|waiver| waiver.definition == model.definition).map(|waiver| waiver.through)
            else {
                continue;
            };
            let parent = model.parent.and_then(|parent| day.cell(parent, &cell.entity));
            let parent_rests =
                parent.is_none_or(|parent| parent.waived || !cell.causes.iter().any(|cause| cause.is_upstream()));
            if parent_rests && self.has_input_as_at(cell, through, &mut earlier)? {
                standing.insert(cell.entity.clone(), through);
            }
        }
        if !standing.is_empty() {
            // What is left to ask is the usual question, from the waiver's commit on.
            let changed = self.changed_inputs(cells, day, |cell| standing.get(&cell.entity).copied())?;
            for (index, cell) in cells.iter_mut().enumerate() {
                cell.waived =
                    standing.contains_key(&cell.entity) && changed.binary_search_by_key(&index, |&(at, _)| at).is_err();
            }
        }
        Ok(())
    }

    /// Whether a cell has rows, or lacks them, in the way that it did at a commit. `earlier` keeps what was looked at.
    fn has_input_as_at(
        &self,
        cell: &Assessed,
        commit: CommitId,
        earlier: &mut BTreeMap<CommitId, Arc<Doubts>>,
    ) -> Result<bool> {
        if let Some(CellInput::Rows(base_rows)) = &cell.input
            && (base_rows.sent() <= commit || cell.built().is_none())
        {
            return Ok(base_rows.sent() <= commit);
        }
        let doubts = match earlier.entry(commit) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(
                Survey::new(self.survey.warehouse.mart, self.survey.head().earlier(commit))?
                    .doubts(self.index, self.date)?,
            ),
        };
        let then = doubts.get(&cell.entity);
        Ok(match (&cell.input, then.map(|then| &then.input)) {
            // Whether its values have changed since is asked next.
            (Some(CellInput::Rows(_)), _) => then.is_none_or(|then| !then.has_no_rows()),
            (Some(CellInput::Unusable(now)), Some(Some(CellInput::Unusable(then)))) => now == then,
            (Some(CellInput::Unusable(_)), _) => false,
            (None | Some(CellInput::Awaited(_)), _) => then.is_some_and(Assessed::has_no_rows),
        })
    }
}
