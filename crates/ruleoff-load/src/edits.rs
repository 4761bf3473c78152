//! Brings stored rows into step with an edit of the project, such as a new source rule for `identifiers`.
//!
//! Each commit that changes tables says which rules all stored rows then follow. While those are today's, nothing is read.

use ruleoff_schema::{CommitId, Fingerprint, Project, counted, listed};
use ruleoff_store::{Action, Bookmark, Note, Snapshot, Store};

use crate::apply::{Applier, rules_fingerprint};
use crate::{LoadOptions, LoadReport, Result};

/// Where an edit changes no row, a bookmark of this name says so in place of a commit.
fn bookmark_of(rules: Fingerprint) -> String {
    format!("rules {rules}")
}

/// The fingerprint of the project's rules, if all stored rows follow them.
pub(crate) fn rules_followed(project: &Project, snapshot: &Snapshot) -> Result<Option<Fingerprint>> {
    let (rules, last) = (rules_fingerprint(project), snapshot.last_cause()?);
    let is_followed = snapshot.commit() == CommitId::NONE
        || last.as_ref().is_some_and(|(_, cause)| cause.rules == Some(rules))
        || snapshot
            .store()
            .bookmark(&bookmark_of(rules))?
            .is_some_and(|checked| checked.commit >= last.map_or(CommitId::NONE, |(commit, _)| commit));
    Ok(is_followed.then_some(rules))
}

/// The project whose rules the stored rows last followed, if it can still be read.
pub(crate) fn former_project(snapshot: &Snapshot) -> Result<Option<Project>> {
    let Some((&commit, _)) = snapshot.causes()?.iter().rfind(|(_, cause)| cause.rules.is_some()) else {
        return Ok(None);
    };
    Ok(Project::from_files(snapshot.earlier(commit).project_files()?).ok())
}

/// Must come before anything is built or closed. Gives what it changed, if anything. Without a `note` it only reports.
pub fn follow_edits(project: &Project, store: &Store, note: Option<&Note>) -> Result<Option<LoadReport>> {
    store.until_unopposed(|| {
        let snapshot = store.head()?;
        if rules_followed(project, &snapshot)?.is_some() {
            return Ok(None);
        }
        snapshot.check(project)?;
        let (former, options, rules) = (former_project(&snapshot)?, LoadOptions::default(), rules_fingerprint(project));
        let mut applier = Applier::new(project, &snapshot, &options).after(former.as_ref().unwrap_or(project));
        applier.follow_edits()?;
        let mut report = LoadReport::default();
        let changes = applier.finish(&mut report, Action::Rework, Some(rules))?;
        match note {
            Some(note) if report.changed => {
                let note = Note { author: note.author.clone(), command: "rework".into() };
                let message = format!("Brought stored rows into step with the rules, changing {}", report.reworked());
                report.commit_id = Some(snapshot.commit_changes(changes, project, &note, message)?);
            }
            Some(_) => {
                let checked = Bookmark { time: chrono::Utc::now(), commit: snapshot.commit() };
                store.set_bookmark(&bookmark_of(rules), checked)?;
            }
            None => {}
        }
        Ok(report.changed.then_some(report))
    })
}

/// Before a load or an undo, which may be the very one that mends what stands in the way of an edit.
pub(crate) fn follow_edits_if_possible(project: &Project, store: &Store, note: &Note) -> Result<()> {
    match follow_edits(project, store, Some(note)) {
        Err(
            crate::LoadError::Refused { .. } | crate::LoadError::Store(ruleoff_store::StoreError::DamagedFile { .. }),
        ) => Ok(()),
        followed => followed.map(drop),
    }
}

impl LoadReport {
    /// `2 rows of trades and 1 batch of positions`: what [`follow_edits`] changed.
    pub fn reworked(&self) -> String {
        let part = |table: &crate::TableReport| match table.rows {
            rows if rows.changed() > 0 => counted(rows.updated + rows.inserted.max(rows.removed), "row"),
            _ => counted(table.rolled_up, "batch"),
        };
        match &self.tables[..] {
            [] => "no rows, but marking bad ones".into(),
            tables => listed(tables.iter().map(|table| format!("{} of {}", part(table), table.table))),
        }
    }
}
