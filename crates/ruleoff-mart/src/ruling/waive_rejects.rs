//! Doing without what a load left out, on the record.

use std::collections::BTreeSet;
use std::fmt;

use ruleoff_schema::{CommitId, DateRange, counted, listed};
use ruleoff_store::Snapshot;
use ruleoff_store::{Changes, Note, Omission, RejectId};

use super::effect::Effect;
use super::waive::WaiveReport;
use crate::error::{MartError, Result};
use crate::model::Mart;
use crate::selection::Selection;

/// `7:2` is one reject, and `7` all those of commit 7.
#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
pub struct RejectName(CommitId, Option<u32>);

impl RejectName {
    fn names(self, id: RejectId) -> bool {
        self.0 == id.commit && self.1.is_none_or(|number| number == id.number)
    }
}

impl std::str::FromStr for RejectName {
    type Err = String;

    fn from_str(text: &str) -> std::result::Result<RejectName, String> {
        let (commit, number) = text.split_once(':').map_or((text, None), |(commit, number)| (commit, Some(number)));
        match (commit.parse(), number.map(str::parse).transpose()) {
            (Ok(commit), Ok(number)) => Ok(RejectName(CommitId(commit), number)),
            _ => Err("give a `reject_id` of system.rejects, such as 7:2, or the commit of a load".into()),
        }
    }
}

impl fmt::Display for RejectName {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}", self.0)?;
        self.1.iter().try_for_each(|number| write!(f, ":{number}"))
    }
}

/// What may be another entity's or date's is not within a narrower selection: its waiver would let those close too.
fn is_within(selection: &Selection, Omission { entity, date, stored_on, .. }: &Omission) -> bool {
    (selection.entities.is_empty() || entity.as_ref().is_some_and(|entity| selection.entities.contains(entity)))
        && (selection.dates == DateRange::ALL
            || date.is_some() && date.iter().chain(stored_on).all(|&date| selection.dates.contains(date)))
}

/// Waives the open rejects within the entities and dates of `selection`: all of them, or just those that `names` has.
pub fn waive_rejects(
    mart: &Mart,
    head: Snapshot,
    selection: &Selection,
    names: &[RejectName],
    note: &Note,
    effect: &mut Effect,
) -> Result<WaiveReport> {
    let mut changes = Changes::default();
    head.check(&mart.project)?;
    let mut open = head.open_omissions()?;
    open.retain(|open| is_within(selection, &open.omission));
    open.retain(|open| names.is_empty() || names.iter().any(|name| name.names(open.id.0)));
    let rejects: BTreeSet<RejectId> = open.iter().map(|open| open.id.0).collect();
    if let Some(name) = names.iter().find(|name| !rejects.iter().any(|&id| name.names(id))) {
        return Err(MartError::refused(
            format!("{name} names no open reject of these entities and dates"),
            "`ruleoff sql \"select * from system.rejects where state = 'open'\"` lists the open ones",
        ));
    }
    effect.rejects = rejects.iter().map(RejectId::to_string).collect();
    effect.entities = open.iter().map(|open| open.omission.entity.clone().unwrap_or_default()).collect();
    changes.reject_log.waived = open.iter().map(|open| open.id).collect();
    let message = format!("Waived {} ({})", counted(rejects.len(), "reject"), listed(&rejects));
    let commit = (!rejects.is_empty()).then(|| head.commit_changes(changes, &mart.project, note, message));
    Ok(WaiveReport { commit_id: commit.transpose()?, cells: 0, rejects: rejects.len(), what: "open rejects".into() })
}
