//! Brings stored rows into step with an edit of the project, such as a new source rule for `identifiers`.
//!
//! Each commit that changes tables says which rules all stored rows then follow. While those are today's, nothing is read.

use ruleoff_schema::{CommitId, Fingerprint, Project};
use ruleoff_store::{Action, Bookmark, Note, Snapshot, Store};

use crate::apply::Applier;
use crate::error::{LoadError, Result};
use crate::extension::Extension;
use crate::finish::finish;
use crate::options::LoadOptions;
use crate::report::LoadReport;
use crate::rework::Rework;
use crate::staged::premises::former_project;
use crate::staged::rules::rules_fingerprint;

/// Where an edit changes no row, a bookmark of this name says so in place of a commit.
fn bookmark_of(rules: Fingerprint) -> String {
    format!("rules {rules}")
}

/// The fingerprint of the project's rules, if all stored rows follow them.
pub(crate) fn rules_followed(project: &Project, snapshot: &Snapshot) -> Result<Option<Fingerprint>> {
    let (rules, last) = (rules_fingerprint(project), snapshot.last_cause()?);
    let is_followed = snapshot.commit() == CommitId::NONE
        || last.as_ref().is_some_and(|(_, cause)| cause.rules == Some(rules))
        || snapshot.store().bookmark(&bookmark_of(rules))?.is_some_and(|checked| {
            (last.map_or(CommitId::NONE, |(commit, _)| commit)..=snapshot.commit()).contains(&checked.commit)
        });
    Ok(is_followed.then_some(rules))
}

/// Must come before anything is built or closed. Gives what it changed, if anything. Without a `note` it only reports.
#[tracing::instrument(level = "debug", skip_all)]
pub fn follow_edits(
    project: &Project,
    store: &Store,
    note: Option<&Note>,
    extensions: &[Extension],
) -> Result<Option<LoadReport>> {
    store.until_unopposed(|| {
        let snapshot = store.head()?.with_accounts();
        if rules_followed(project, &snapshot)?.is_some() {
            return Ok(None);
        }
        snapshot.check(project)?;
        let (former, options, rules) = (former_project(&snapshot)?, LoadOptions::default(), rules_fingerprint(project));
        let mut applier = Applier::new(project, &snapshot, &options);
        let rework = Rework::new(former.as_ref().unwrap_or(project), &snapshot);
        rework.follow_edits(&mut applier.staged)?;
        let mut report = LoadReport::default();
        let changes = finish(&mut applier, &rework, extensions, Action::Rework, Some(rules), &mut report)?;
        match note {
            Some(note) if report.changed => {
                let note = Note::new(&note.author, "rework");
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
pub(crate) fn follow_edits_if_possible(
    project: &Project,
    store: &Store,
    note: &Note,
    extensions: &[Extension],
) -> Result<()> {
    match follow_edits(project, store, Some(note), extensions) {
        Err(LoadError::Refused { .. } | LoadError::Store(ruleoff_store::StoreError::DamagedFile { .. })) => Ok(()),
        followed => followed.map(drop),
    }
}
