//! What the two protocols share: who is calling, and what they may do.

use std::sync::Arc;

use ruleoff_mart::{Mart, Sight};
use ruleoff_query::Session;
use ruleoff_schema::{Limits, Right, Role, Team};
use ruleoff_store::{Known, Snapshot, User};
use tokio::runtime::Handle;

use crate::accounts::{Accounts, Identity};
use crate::metrics::Counters;
use crate::{Failure, Kind, Result, Site};

pub(crate) struct Server {
    pub site: Arc<Site>,
    pub accounts: Accounts,
    pub counters: Counters,
    /// Queries run apart from the connections, which so go on answering.
    pub engine: Handle,
    pub is_secure: bool,
}

/// Made for each request, so that a change to a user or a role holds at once.
pub(crate) struct Caller {
    pub user: User,
    pub role: Role,
    pub mart: Arc<Mart>,
    pub sight: Sight,
    site: Arc<Site>,
}

/// Runs what waits for the store or computes for long, away from the connections' threads.
pub(crate) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await?
}

impl Server {
    pub fn caller(&self, identity: &Identity) -> Result<Caller> {
        let user = self.accounts.user(identity)?;
        // The fault may quote anything in the files.
        let mart = self.site.mart().map_err(|fault| {
            if fault.kind == Kind::Refused {
                return Failure::new(Kind::Broken, fault.message);
            }
            let why = if user.role == Role::ADMIN { format!(": {}", fault.message) } else { String::new() };
            Failure::new(Kind::Broken, format!("the project's files have a fault{why}"))
                .hint("`ruleoff check` shows it")
        })?;
        let role = mart.project.team.roles.get(&user.role).cloned().ok_or_else(|| {
            Failure::new(
                Kind::Forbidden,
                format!("{} has the role `{}`, which the project no longer has", user.name, user.role),
            )
        })?;
        Ok(Caller { sight: self.site.sight(&mart, &role)?, user, role, mart, site: self.site.clone() })
    }
}

impl Caller {
    pub fn may(&self, right: Right) -> Result<()> {
        let refusal = |why: &str| {
            Err(Failure::new(
                Kind::Forbidden,
                format!("the role `{}` may not use `{}`{why}", self.user.role, right.name()),
            ))
        };
        match right {
            _ if !self.role.rights.contains(&right) => refusal(""),
            Right::Load | Right::Run if self.sight.is_limited() => refusal(", which can change any entity"),
            _ => Ok(()),
        }
    }

    pub fn team(&self) -> &Team {
        &self.mart.project.team
    }

    pub fn limits(&self) -> Limits {
        self.team().limits
    }

    /// The store today, or as it was known earlier and under the models of that day. The role is always today's.
    pub fn view(&self, known: Option<Known>) -> Result<(Arc<Mart>, Snapshot, Sight)> {
        let store = &self.site.store;
        let snapshot = known.map_or_else(|| store.head(), |known| store.as_known(known))?;
        let recorded = if known.is_some() { Mart::recorded_in(&snapshot)? } else { None };
        let mart = recorded.map_or(self.mart.clone(), Arc::new);
        snapshot.check(&mart.project)?;
        Ok((mart.clone(), snapshot, self.site.sight(&mart, &self.role)?))
    }

    pub fn session(&self, (mart, snapshot, sight): (Arc<Mart>, Snapshot, Sight)) -> Result<Session> {
        self.may(Right::Sql)?;
        Ok(Session::new(mart, snapshot, sight)?.bounded(self.limits().query_bytes)?)
    }
}
