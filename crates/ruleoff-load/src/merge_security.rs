//! Makes one security of two, in one commit. `rework/merges.rs` tells how.

use ruleoff_schema::{CommitId, Kind, Project, counted, listed};
use ruleoff_store::{Action, Note, Store};

use crate::apply::Applier;
use crate::edits::{follow_edits_if_possible, rules_followed};
use crate::error::{LoadError, Result};
use crate::extension::Extension;
use crate::finish::finish;
use crate::options::LoadOptions;
use crate::report::LoadReport;
use crate::rework::{Rework, rows_naming};
use crate::staged::Staged;
use crate::staged::journal::is_journaled;
use crate::staged::merges::{SecurityMerge, survivor};

/// A slip in either id must not pass, least of all as a new name for a security.
fn refuse_unknown(staged: &mut Staged, security: &String) -> Result<()> {
    let now = survivor(staged.rules.merges()?, security);
    if now != security {
        return Err(LoadError::Refused {
            message: format!("{security} has been merged into {now} already"),
            hint: format!("name {now} instead"),
        });
    }
    let mut tables: Vec<_> = staged
        .project
        .tables
        .values()
        .filter(|table| is_journaled(table) && !table.security_columns().is_empty())
        .collect();
    tables.sort_by_key(|table| table.kind != Kind::Reference);
    for table in tables {
        if !rows_naming(staged, table, std::slice::from_ref(security))?.is_empty() {
            return Ok(());
        }
    }
    Err(LoadError::Refused {
        message: format!("no table has a row for the security {security}"),
        hint: "check the id, and its case".into(),
    })
}

#[tracing::instrument(level = "debug", skip_all)]
pub fn merge_security(
    project: &Project,
    store: &Store,
    pair: [String; 2],
    note: &Note,
    extensions: &[Extension],
) -> Result<LoadReport> {
    follow_edits_if_possible(project, store, note, extensions)?;
    let ([old, new], options) = (pair.clone(), LoadOptions::default());
    store.until_unopposed(|| {
        let today = store.head()?.with_accounts();
        today.check(project)?;
        let mut applier = Applier::new(project, &today, &options);
        pair.iter().try_for_each(|security| refuse_unknown(&mut applier.staged, security))?;
        let merge = SecurityMerge { commit: CommitId::PENDING, old: old.clone(), new: new.clone() };
        let merges = [applier.staged.rules.merges()?, &[merge]].concat();
        applier.staged.rules.set_merges(merges);
        let (rework, mut report) = (Rework::new(project, &today).merging(Some(pair.clone())), LoadReport::default());
        let mut changes = finish(
            &mut applier,
            &rework,
            extensions,
            Action::Merge(pair.clone()),
            rules_followed(project, &today)?,
            &mut report,
        )?;
        changes.merges = vec![pair.clone()];
        let tables = listed(
            report.tables.iter().map(|table| format!("{} of {}", counted(table.rows.changed(), "row"), table.table)),
        );
        report.commit_id = Some(today.commit_changes(
            changes,
            project,
            note,
            format!("Merged the security {old} into {new}, changing {tables}"),
        )?);
        Ok(report)
    })
}
