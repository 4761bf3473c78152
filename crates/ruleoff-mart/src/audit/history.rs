//! Every version of one cell.

use ruleoff_schema::{CommitId, Date, counted, listed};
use ruleoff_store::Cell;
use serde::Serialize;
use utoipa::ToSchema;

use super::Audit;
use super::signatures::Signature;
use super::waivers::newly_accepted;
use crate::error::{MartError, Result};
use crate::row_diff::{RowDiff, stored_diffs};

#[derive(Debug, Serialize, ToSchema)]
pub struct History {
    pub model: String,
    pub entity_id: String,
    pub effective_date: Date,
    /// Oldest first. Each close and reopening of its date stands among them.
    pub versions: Vec<Version>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Version {
    #[serde(flatten)]
    pub signature: Signature,
    /// In a few words.
    pub what: String,
    /// For a restatement, the commits that had made the cell stale.
    pub caused_by: Vec<CommitId>,
    /// How it differs from the version before. The first has none.
    pub rows: Vec<RowDiff>,
}

impl Audit {
    /// A model that was dropped is known by the name that its cells were kept under.
    pub fn history(&self, model: &str, entity: &str, date: Date) -> Result<History> {
        self.visibility.admit(&[model.into()], [&entity.to_string()])?;
        let stored_as = match self.mart.model_index(model) {
            Ok(index) => &self.mart.models[index].stored_as,
            Err(_) if self.head.dropped_models()?.iter().any(|(_, dropped)| dropped == model) => model,
            Err(unknown) => return Err(unknown.into()),
        };
        if let Some(first) = self.head.purge()?.before.filter(|&first| date < first) {
            return Err(MartError::refused(
                format!("the dates before {first} have been purged"),
                "`ruleoff log` says by whom",
            ));
        }
        let versions = self.head.cell_day(stored_as, date)?.versions()?.into_iter();
        let records: Vec<Cell> = std::iter::once(Cell::default())
            .chain(versions.filter(|(own, _)| &**own == entity).map(|(_, record)| record))
            .collect();
        if records.len() == 1 {
            return Err(MartError::refused(
                format!("{model} has never had a cell for {entity} on {date}"),
                "`ruleoff status` shows what is built",
            ));
        }
        let pairs: Vec<_> = records
            .windows(2)
            .map(|pair| pair[0].built.as_deref().map_or([None; 2], |old| [Some(old), pair[1].built.as_deref()]))
            .collect();
        let version = |commit, what| {
            Result::Ok(Version {
                signature: Signature::clone(&*self.signature(commit)?),
                what,
                caused_by: Vec::new(),
                rows: Vec::new(),
            })
        };
        let mut versions = Vec::new();
        for (pair, rows) in records.windows(2).zip(stored_diffs([self.head.store(); 2], &pairs)?) {
            let causes = pair[1].causes.iter().filter(|_| self.visibility.shows_reasons(model));
            let what = self.what_became(model, &pair[0], &pair[1], rows.len());
            versions.push(Version {
                caused_by: causes.map(|cause| cause.commit).collect(),
                rows,
                ..version(pair[1].commit, what)?
            });
        }
        for (commit, what) in
            self.head.closings()?.turns(entity, date).into_iter().zip(["closed", "reopened"].into_iter().cycle())
        {
            versions.push(version(commit, what.into())?);
        }
        versions.sort_by_key(|version| version.signature.commit_id);
        Ok(History { model: model.into(), entity_id: entity.into(), effective_date: date, versions })
    }

    fn what_became(&self, model: &str, old: &Cell, new: &Cell, changed_rows: usize) -> String {
        let accepted: Vec<String> = newly_accepted(old, new).iter().map(ToString::to_string).collect();
        let failure = new.failure.as_ref().filter(|_| new.failure != old.failure).map(ToString::to_string);
        match (&old.built, &new.built, self.visibility.reason(model, failure)) {
            (.., Some(failure)) => format!("failed: {failure}"),
            _ if !accepted.is_empty() => format!("waived {}", listed(accepted)),
            (_, None, _) => "removed".into(),
            (None, Some(built), _) => format!("built, with {}", counted(built.row_count(), "row")),
            _ if changed_rows == 0 => "no value changed".into(),
            _ => format!("changed in {}", counted(changed_rows, "row")),
        }
    }
}
