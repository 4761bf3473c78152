//! How the stored cells of two commits differ.

use ruleoff_schema::{CommitId, listed};

use super::{Audit, Places};
use crate::diff::CellDiff;
use crate::error::Result;
use crate::row_diff::stored_diffs;
use crate::selection::Selection;
use crate::stale::Survey;

impl Audit {
    /// Hands `show` each cell that has other rows or values at `new` than at `old`, which may be the later of the two.
    pub fn between(
        &self,
        [old, new]: [CommitId; 2],
        selection: Selection,
        mut show: impl FnMut(CellDiff),
    ) -> Result<()> {
        let (first, last) = (old.min(new), old.max(new));
        let mut selection = self.visibility.narrow(&self.mart, selection)?;
        if !selection.models.is_empty() {
            let models = self.mart.with_ancestors(selection.model_indexes(&self.mart)?);
            selection.models = models.into_iter().map(|model| self.mart.models[model].name.clone()).collect();
        }
        Survey::new(&self.mart, self.head.clone())?.refuse_unknown(selection.expected_entities())?;
        let (later, mut places) = (self.head.earlier(last), Places::default());
        places.add(later.cells_written_since(first)?);
        let closings = later.closings()?;
        self.each_day(&places, &selection, |cells| {
            let pairs: Vec<_> =
                cells.iter().map(|cell| [old, new].map(|commit| cell.as_of(commit)?.built.as_deref())).collect();
            for ((cell, pair), rows) in cells.iter().zip(&pairs).zip(stored_diffs([self.head.store(); 2], &pairs)?) {
                if rows.is_empty() && pair[0].is_some() == pair[1].is_some() {
                    continue;
                }
                let records = cell.records.iter().filter(|record| (first.0 + 1..=last.0).contains(&record.commit.0));
                let changes = records
                    .filter(|record| record.built.as_ref().is_none_or(|built| built.layout.changed() == record.commit));
                let commits: std::collections::BTreeSet<CommitId> = changes.map(|record| record.commit).collect();
                let how = match pair {
                    [None, _] => "it came",
                    [_, None] => "it went",
                    _ => "it changed",
                };
                let when = match commits.len() {
                    0 => String::new(),
                    1 => format!(" in commit {}", listed(&commits)),
                    _ => format!(" in commits {}", listed(&commits)),
                };
                show(CellDiff {
                    model: cell.model.into(),
                    entity_id: cell.entity.to_string(),
                    effective_date: cell.date,
                    closed: closings.covering(cell.entity, cell.date).is_some(),
                    waived: false,
                    reason: Some(format!("{how}{when}")),
                    commits,
                    failure: None,
                    rows,
                });
            }
            Ok(())
        })
    }
}
