//! The securities that have been merged into others, as they bear on lines.

use ruleoff_column::{Column, Heading, Rows};
use ruleoff_schema::{CommitId, Table, Type};
use ruleoff_store::Snapshot;

use crate::error::Result;
use crate::rows::identifiers::identifier_column;

#[derive(Clone, Debug)]
pub(crate) struct SecurityMerge {
    pub commit: CommitId,
    pub old: String,
    pub new: String,
}

/// Those that count, oldest first. With `undoing`, once that commit is undone.
pub(crate) fn standing(snapshot: &Snapshot, undoing: Option<CommitId>) -> Result<Vec<SecurityMerge>> {
    let mut merges: Vec<SecurityMerge> = Vec::new();
    for (commit, [old, new]) in snapshot.merges(undoing)? {
        if merges.iter().all(|merge| merge.old != old) {
            merges.push(SecurityMerge { commit, old, new });
        }
    }
    Ok(merges)
}

/// What a security is called after all of them.
pub(crate) fn survivor<'a>(merges: &'a [SecurityMerge], security: &'a str) -> &'a str {
    merges.iter().fold(security, |security, merge| if merge.old == security { &merge.new } else { security })
}

/// For each row, whether one of its columns has the security.
pub(crate) fn names_security(table: &Table, rows: &Rows, security: &str) -> Vec<bool> {
    let columns: Vec<&Column> = table.security_columns().into_iter().filter_map(|(name, _)| rows.get(name)).collect();
    (0..rows.len()).map(|row| columns.iter().any(|ids| ids.text(row) == Some(security))).collect()
}

pub(crate) fn repointed(table: &Table, mut rows: Rows, merges: &[SecurityMerge]) -> Rows {
    for (name, _) in table.security_columns().into_iter().filter(|_| !merges.is_empty()) {
        if let Some(ids) = rows.get(name).map(|ids| ids.map_texts(|id| survivor(merges, id).into())) {
            rows.set(Heading::new(name, Type::Text), ids);
        }
    }
    rows
}

/// The old security's rows no longer follow their identifiers, which may still name it.
pub(crate) fn unbound(table: &Table, mut rows: Rows, merge: &SecurityMerge) -> Rows {
    for (name, _) in table.security_columns() {
        let Some((kept, identifiers)) = rows.entry(&identifier_column(name)) else { continue };
        let ids = rows.column_or_nulls(&Heading::new(name, Type::Text));
        let stays: Vec<bool> = (0..rows.len()).map(|row| ids.text(row) != Some(&merge.old)).collect();
        rows.set(kept.clone(), identifiers.clone().with_nulls(Some(&stays.into())));
    }
    rows
}
