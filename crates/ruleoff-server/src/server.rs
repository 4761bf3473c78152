//! What the two protocols share: who is calling, and where their queries run.

use std::sync::Arc;

use ruleoff_api::Ruleoff;
use tokio::runtime::Handle;

use crate::accounts::{Accounts, Identity};
use crate::metrics::Counters;
use crate::{Result, Site};

pub(crate) struct Server {
    pub site: Arc<Site>,
    pub accounts: Accounts,
    pub counters: Counters,
    /// Queries run apart from the connections, which so go on answering.
    pub engine: Handle,
    pub is_secure: bool,
}

/// Runs what waits for the store or computes for long, away from the connections' threads.
pub(crate) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await?
}

impl Server {
    pub fn caller(&self, identity: &Identity) -> Result<Ruleoff> {
        self.site.project.logged_in(&self.accounts.user(identity)?)
    }
}
