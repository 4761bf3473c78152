//! Drafts: a store that goes on from one commit of another, and holds its own commits in memory.
//!
//! A command runs in a draft just as it would in the store. Its commits then land in one transaction, or are thrown away.
//! So a command of many commits is all or nothing, and its dry run is the command itself.

use std::collections::BTreeSet;

use ruleoff_schema::{CommitId, DateRange};
use serde::{Deserialize, Serialize};

use crate::catalog::Shelf;
use crate::commit::area;
use crate::error::{Result, StoreError};
use crate::files::Files;
use crate::open::unobserved;
use crate::snapshot::Snapshot;
use crate::store::Store;
use crate::trial::TrialFolder;

/// Whom the commits of one command were about. It stands with the last of them.
#[derive(Debug, Serialize, Deserialize)]
pub struct Scope {
    pub first: CommitId,
    /// None means all.
    pub entities: BTreeSet<String>,
}

impl Snapshot {
    /// One that can land. Its files are written to the store, and deleted if it does not.
    pub fn draft(&self) -> Store {
        let store = self.store();
        Store(store.0.draft(store, self.commit(), store.0.files.clone(), None).into(), store.control().clone())
    }

    /// A draft to try things in. It writes only to a temporary folder, so the store may be read-only.
    pub fn trial(&self) -> Result<Store> {
        let (store, folder) = (self.store(), TrialFolder::new().map_err(StoreError::file("a trial's folder"))?);
        let files = Files::open(folder.path(), None, store.0.handle.clone(), unobserved())?;
        files.make_root()?;
        Ok(Store(store.0.draft(store, self.commit(), files.into(), Some(folder)).into(), store.control().clone()))
    }

    /// Each with its last commit, oldest first.
    pub fn scopes(&self) -> Result<Vec<(CommitId, Scope)>> {
        let entries = self.entries(Shelf::Scopes, "", DateRange::ALL)?;
        entries.into_iter().map(|entry| Ok((entry.commit, postcard::from_bytes(&entry.packed)?))).collect()
    }
}

impl Store {
    /// Whether it is a draft that has commits which no other process can see.
    pub fn holds_commits(&self) -> bool {
        self.0.catalog.held.as_ref().is_some_and(|held| held.head() > held.base)
    }

    /// Puts a draft's commits in its store. Fails with [`StoreError::Conflict`] if that has had any other since.
    pub fn land_draft(self, scope: Option<Scope>) -> Result<()> {
        let Some((held, (store, None))) = self.0.catalog.held.as_ref().zip(self.0.original.as_ref()) else {
            return Err(StoreError::refused("only a draft can land", "this is a fault of Ruleoff's"));
        };
        let mut records = std::mem::take(&mut *held.records.lock());
        let Some(last) = records.last_mut() else { return Ok(()) };
        if let Some((_, packed)) = last.entries.iter().find(|(area, _)| area.shelf == Shelf::Purges) {
            return store.land_purge(last.clone(), &postcard::from_bytes(packed)?);
        }
        if let Some(scope) = scope.filter(|scope| scope.first <= last.commit.id) {
            last.entries.push((area(Shelf::Scopes, "", DateRange::ALL), postcard::to_stdvec(&scope)?));
        }
        store.land(&mut held.files.lock(), store.0.catalog.append(records)).map(drop)
    }
}
