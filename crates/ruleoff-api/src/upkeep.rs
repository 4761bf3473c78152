//! Looking after a project and its store. A slip in a model holds up no verifying, backup or upgrade.

use std::path::Path;
use std::sync::Arc;

use ruleoff_mart::{Mart, Rechecked};
use ruleoff_schema::CommitId;
use ruleoff_store::{Affected, Compacted, Copied, Verified};
use serde::Serialize;

use crate::error::{Error, Result};
use crate::handle::Ruleoff;

#[derive(Debug, Serialize)]
pub struct Upgraded {
    pub format: i64,
    /// Whether it was this call that upgraded the store.
    pub upgraded: bool,
    /// That upgraded it, now or earlier. `None` for a store that has had no other format.
    pub commit_id: Option<CommitId>,
}

impl Ruleoff {
    /// Validates the project's files, without touching data.
    pub fn check(&self) -> Result<Arc<Mart>> {
        let mart = self.mart()?;
        ruleoff_load::check_mappings(&mart.project)?;
        self.check_packs(&mart).map(|()| mart)
    }

    /// Checks every file and the catalog against their checksums. With `rebuild`, and if those are sound, it also compares
    /// each fresh cell with a clean build.
    pub fn verify(&self, rebuild: bool) -> Result<(Verified, Option<Rechecked>)> {
        self.only_admin("verify")?;
        let store = self.reader()?;
        let verified = store.verify()?;
        let recheck = || Result::Ok(ruleoff_mart::recheck(&*self.compiled()?, store.at(verified.commit_id)?)?);
        let rechecked = (rebuild && verified.damage.is_empty()).then(recheck).transpose()?;
        Ok((verified, rechecked))
    }

    /// What the damaged file holds that an error names, if it names one.
    pub fn affected_by(&self, error: &Error) -> Option<Affected> {
        let path = error.damaged_file.as_ref().filter(|_| self.may_oversee().is_ok())?;
        self.reader().ok()?.head().ok()?.affected_by(path).ok()
    }

    /// Merges small files, and removes those that interrupted commands left. Every version is kept.
    pub fn compact(&self) -> Result<Compacted> {
        self.only_admin("compact").and_then(|()| Ok(self.writer()?.compact()?))
    }

    /// Copies the project and its store to a folder that is new or empty, while others may write.
    pub fn back_up(&self, to: &Path) -> Result<Copied> {
        self.only_admin("backup").and_then(|()| Ok(self.reader()?.back_up(&self.folder.path, to)?))
    }

    /// Moves the project's own store to where `[store]` says. `None` if it had been moved already.
    pub fn migrate_store(&self) -> Result<Option<Copied>> {
        self.only_admin("migrate-store")?;
        Ok(ruleoff_store::migrate(&self.folder.path, &self.control, ruleoff_mart::outline)?)
    }

    /// Brings a store of an earlier format up to date now. Any other use of it does so too.
    pub fn upgrade(&self) -> Result<Upgraded> {
        self.only_admin("upgrade")?;
        let (store, upgraded) = self.folder.open_store()?;
        Ok(Upgraded { format: ruleoff_store::FORMAT, upgraded, commit_id: store.head()?.upgrade() })
    }
}
