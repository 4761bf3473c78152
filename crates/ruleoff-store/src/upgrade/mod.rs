//! Brings a store of an earlier format up to date when it is first opened.
//!
//! No data file changes. The catalog's entries are packed anew in one transaction, so a crash leaves the store whole in
//! one format or the other. That transaction also makes a commit, from which the current
//! [`Edition`](ruleoff_schema::Edition) of the rules holds.
//!
//! Format 1 kept less of what a cell read. The rest follows from the model files that each commit recorded, but only the mart
//! can compile those. So the caller brings an [`Outliner`].

mod format_1;

use std::collections::HashMap;
use std::path::Path;

use ruleoff_schema::{CommitId, Date, DateRange, Fingerprint, ProjectFiles, StoreLocation};
use sqlx::{AnyConnection, Executor};

use crate::catalog::seal::{sealed, unsealed};
use crate::catalog::{FORMAT, Shelf, entry_key};
use crate::{ClosedModel, Observer, Read, Result, Store, StoreError};
use format_1::Findings;

/// The entries of this many commits are in memory at once.
const COMMITS_AT_ONCE: i64 = 64;

/// What a compiled model tells of its cells.
pub struct ModelOutline {
    pub name: String,
    /// As [`Read::of_base_rows`] takes it.
    pub base_reads: Vec<Read>,
    /// The tables for which it has a source rule of its own.
    pub own_rules: Vec<String>,
    pub closed: ClosedModel,
    /// Of its rows, and of all of it.
    pub definitions: [Fingerprint; 2],
}

/// Whether a query's text counts as reading a column.
pub type ReadsColumn = fn(sql: &str, column: &str) -> bool;

/// Compiles a project's models, or gives none if it cannot. With a [`ReadsColumn`], their definitions go by that in place
/// of their queries' plans.
pub type Outliner = fn(ProjectFiles, Option<ReadsColumn>) -> Vec<ModelOutline>;

struct Stored {
    shelf: Shelf,
    name: String,
    dates: DateRange,
    commit: i64,
    sealed: Vec<u8>,
}

impl Stored {
    fn key(&self) -> String {
        entry_key(self.shelf, &self.name, self.dates, self.commit)
    }

    /// `None` if it is damaged. It then stays as it is, and reads go on saying so.
    fn packed(&self) -> Option<Vec<u8>> {
        unsealed(self.key(), self.sealed.clone()).ok()
    }
}

async fn entries(connection: &mut AnyConnection, shelf: Shelf, after: i64, through: i64) -> Result<Vec<Stored>> {
    let sql = "SELECT name, first_date, last_date, commit_id, packed FROM entries
               WHERE commit_id > $1 AND commit_id <= $2 AND shelf || '' = $3";
    let rows: Vec<(String, i64, i64, i64, Vec<u8>)> =
        sqlx::query_as(sql).bind(after).bind(through).bind(shelf.name()).fetch_all(connection).await?;
    let stored = |(name, first, last, commit, sealed)| {
        let dates = DateRange { first: Date::from_days(first), last: Date::from_days(last) };
        Stored { shelf, name, dates, commit, sealed }
    };
    Ok(rows.into_iter().map(stored).collect())
}

impl Store {
    /// Opens a store, and first brings it up to date if it is of an earlier format.
    pub fn upgraded(folder: &Path, location: &StoreLocation, observer: Observer, outliner: Outliner) -> Result<Store> {
        let store = Store::open_in_any_format(folder, location, observer)?;
        store.upgrade(outliner).map(|()| store)
    }

    #[tracing::instrument(level = "debug", skip_all)]
    pub(crate) fn upgrade(&self, outliner: Outliner) -> Result<()> {
        let catalog = &self.0.catalog;
        // An older program may commit meanwhile, and another process may get there first.
        while self.ask(catalog.format())? < FORMAT {
            let head = self.head()?.commit();
            let findings = self.findings(head, outliner)?;
            self.ask(self.repack(head, &findings)).map_err(|error| {
                StoreError::refused(
                    format!("the store is in format 1, and cannot be upgraded: {error}"),
                    "run any command once as a user who may write to it, or on a copy; nothing has been changed",
                )
            })?;
        }
        Ok(())
    }

    /// They are gathered before the catalog is locked, since finding a file or a project asks the catalog.
    fn findings(&self, head: CommitId, outliner: Outliner) -> Result<Findings> {
        let mut findings = Findings::default();
        let read = async { entries(&mut *self.pool().acquire().await?, Shelf::Segments, 0, head.0).await };
        for packed in self.ask(read)?.into_iter().filter_map(|entry| entry.packed()) {
            findings.add_segment(self, packed)?;
        }
        let sql = "SELECT commit_id, project FROM commits WHERE commit_id <= $1 ORDER BY commit_id";
        let commits: Vec<(i64, String)> = self.ask(sqlx::query_as(sql).bind(head.0).fetch_all(self.pool()))?;
        let mut versions = HashMap::new();
        for (commit, digest) in commits {
            let commit = CommitId(commit);
            // Files that are damaged tell nothing, and must not keep the rest of the store from opening.
            let files = || self.at(commit).and_then(|then| then.project_files()).unwrap_or_default();
            let version = *versions.entry(digest).or_insert_with(|| findings.add_project(files(), outliner));
            findings.add_commit(commit, version);
        }
        Ok(findings)
    }

    /// Does nothing if the store is no longer in format 1 at `head`.
    async fn repack(&self, head: CommitId, findings: &Findings) -> Result<()> {
        let catalog = &self.0.catalog;
        let mut transaction = self.pool().begin().await?;
        let lock = sqlx::query("UPDATE head SET format = $1 WHERE format = 1 AND commit_id = $2");
        if lock.bind(FORMAT).bind(head.0).execute(&mut *transaction).await?.rows_affected() == 0 {
            transaction.rollback().await?;
            return catalog.state().await.map(drop);
        }
        for after in (0..head.0).step_by(COMMITS_AT_ONCE as usize) {
            for &shelf in format_1::CHANGED {
                for entry in entries(&mut transaction, shelf, after, after + COMMITS_AT_ONCE).await? {
                    let Some(packed) = entry.packed() else { continue };
                    let repacked =
                        sealed(entry.key(), &findings.repacked(shelf, &entry.name, CommitId(entry.commit), &packed)?);
                    let sql = "UPDATE entries SET packed = $1 WHERE shelf = $2 AND name = $3 AND last_date = $4
                               AND first_date = $5 AND commit_id = $6 AND packed = $7";
                    let update = sqlx::query(sql).bind(repacked).bind(shelf.name()).bind(entry.name);
                    let update = update.bind(entry.dates.last.days()).bind(entry.dates.first.days());
                    update.bind(entry.commit).bind(entry.sealed).execute(&mut *transaction).await?;
                }
            }
        }
        for statement in format_1::STATEMENTS {
            transaction.execute(*statement).await?;
        }
        let commits =
            sqlx::query_as("SELECT commit_id, command, message FROM commits WHERE command NOT IN ('load', 'build')");
        let commits: Vec<(i64, String, String)> = commits.fetch_all(&mut *transaction).await?;
        for (commit, command, message) in commits {
            let update = sqlx::query("UPDATE commits SET reason = $1 WHERE commit_id = $2");
            update.bind(format_1::reason_in(&command, &message)).bind(commit).execute(&mut *transaction).await?;
        }
        if head != CommitId::NONE {
            let sql = "INSERT INTO commits SELECT commit_id + 1, $1, 'ruleoff', 'upgrade', $2, project, 0, NULL, NULL FROM commits
                       WHERE commit_id = $3";
            let message = format!("Upgraded the store to format {FORMAT}, whose rules hold from here on");
            let commit = sqlx::query(sql).bind(chrono::Utc::now().timestamp_micros()).bind(message);
            commit.bind(head.0).execute(&mut *transaction).await?;
            transaction.execute("UPDATE head SET commit_id = commit_id + 1, upgraded = commit_id + 1").await?;
        }
        catalog.commit(transaction).await?;
        catalog.state().await.map(drop)
    }
}
