//! What one connection reads: whose it is, its settings and its transaction.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::DataType;
use parking_lot::Mutex;
use pgwire::messages::response::TransactionStatus;
use ruleoff_api::{Mart, Ruleoff};
use ruleoff_query::{Doubt, Session, Tokens};
use ruleoff_schema::{CommitId, Role};
use ruleoff_store::Known;

use super::catalog::{self, Catalog};
use super::control::Control;
use super::encoding::ClientEncoding;
use super::functions;
use super::rows::Rows;
use super::settings::{AS_KNOWN, ISOLATION, Settings};
use crate::accounts::Identity;
use crate::running::Running;
use crate::server::{Server, blocking};
use crate::{Error, Result};

/// What a user could read when a query began.
pub struct Rights(Option<Role>);

pub struct WireSession {
    server: Arc<Server>,
    identity: Identity,
    process_id: i32,
    settings: Arc<Mutex<Settings>>,
    status: TransactionStatus,
    /// Under repeatable read, the commit that the transaction first read.
    pinned: Option<CommitId>,
    /// With what it was made from.
    catalog: Option<(Arc<Mart>, Option<Role>, Catalog)>,
}

impl WireSession {
    pub fn new(server: Arc<Server>, identity: Identity, settings: Settings, process_id: i32) -> WireSession {
        let settings = Arc::new(Mutex::new(settings));
        WireSession {
            server,
            identity,
            process_id,
            settings,
            status: TransactionStatus::Idle,
            pinned: None,
            catalog: None,
        }
    }

    pub fn status(&self) -> TransactionStatus {
        self.status
    }

    pub fn is_in_transaction(&self) -> bool {
        self.status != TransactionStatus::Idle
    }

    pub fn note_error(&mut self) {
        if self.is_in_transaction() {
            self.status = TransactionStatus::Error;
        }
    }

    pub fn reported(&self) -> Vec<(&'static str, String)> {
        self.settings.lock().reported()
    }

    pub fn encoding(&self) -> ClientEncoding {
        self.settings.lock().encoding()
    }

    pub fn settings_outside_transaction(&self) -> Option<Settings> {
        (!self.is_in_transaction()).then(|| self.settings.lock().clone())
    }

    pub fn restore(&mut self, settings: Settings) {
        *self.settings.lock() = settings;
    }

    fn refuse_if_failed(&self) -> Result<()> {
        let refusal =
            Error::refused("an earlier statement of this transaction failed, so it takes nothing but ROLLBACK")
                .hint("send ROLLBACK, and then run the query again");
        if self.status == TransactionStatus::Error { Err(refusal) } else { Ok(()) }
    }

    /// Gives the command's tag.
    pub async fn apply(&mut self, control: &Control) -> Result<&'static str> {
        if !matches!(control, Control::Commit | Control::Rollback | Control::RollbackToSavepoint(_)) {
            self.refuse_if_failed()?;
        }
        if let Control::Set { name, value: Some(value), .. } = control
            && let (AS_KNOWN, Ok(known)) = (name.as_str(), value.parse::<Known>())
        {
            let store = self.server.site.store.clone();
            blocking(move || Ok(store.as_known(known)?)).await?;
        }
        let mut settings = self.settings.lock();
        Ok(match control {
            Control::Begin(isolation) => {
                self.status = TransactionStatus::Transaction;
                settings.begin();
                isolation.iter().try_for_each(|level| settings.set(ISOLATION, Some(level), true))?;
                "BEGIN"
            }
            Control::Commit | Control::Rollback => {
                let commits = *control == Control::Commit && self.status != TransactionStatus::Error;
                (self.status, self.pinned) = (TransactionStatus::Idle, None);
                settings.end(commits);
                if commits { "COMMIT" } else { "ROLLBACK" }
            }
            Control::Savepoint(name) => settings.save(name).map(|()| "SAVEPOINT")?,
            Control::Release(name) => settings.release(name).map(|()| "RELEASE")?,
            Control::RollbackToSavepoint(name) => {
                settings.roll_back_to(name)?;
                self.status = TransactionStatus::Transaction;
                "ROLLBACK"
            }
            Control::Set { name, value, is_local } => {
                settings.set(name, value.as_deref(), *is_local).map(|()| "SET")?
            }
            Control::ResetAll | Control::DiscardAll => {
                settings.reset();
                if *control == Control::ResetAll { "RESET" } else { "DISCARD ALL" }
            }
            Control::Deallocate(name) => {
                if name.is_some() {
                    "DEALLOCATE"
                } else {
                    "DEALLOCATE ALL"
                }
            }
            Control::Close(Some(_)) => "CLOSE CURSOR",
            Control::Close(None) => "CLOSE CURSOR ALL",
            Control::Idle(tag) => tag,
        })
    }

    async fn open(&mut self) -> Result<(Ruleoff, Arc<Mart>, Session)> {
        self.refuse_if_failed()?;
        let (server, identity, settings) = (self.server.clone(), self.identity.clone(), self.settings.clone());
        let (pinned, process_id) = (self.pinned, self.process_id);
        let (caller, mart, commit, session) = blocking(move || {
            let (known, schema) = {
                let settings = settings.lock();
                (settings.as_known()?, settings.schema()?)
            };
            let caller = server.caller(&identity)?;
            let session = caller.clone().as_known(known).session(pinned.filter(|_| known.is_none()))?;
            let (mart, commit) = (session.mart().clone(), known.is_none().then(|| session.commit()));
            session.adapt(&schema, functions::of_connection(&identity.name, process_id, &schema, &settings));
            Ok((caller, mart, commit, session))
        })
        .await?;
        if self.is_in_transaction() && self.settings.lock().repeats_reads()? {
            self.pinned = self.pinned.or(commit);
        }
        Ok((caller, mart, session))
    }

    /// What a query's use of its parameters tells of their types, by name.
    pub async fn infer(&mut self, tokens: &Tokens) -> Result<HashMap<String, Option<DataType>>> {
        let (session, sql) = (self.open().await?.2, tokens.to_string());
        // If the query itself is at fault, that shows when it is run.
        let inferred =
            self.server.engine.spawn(async move { session.plan(&sql).await.ok()?.get_parameter_types().ok() });
        Ok(inferred.await?.unwrap_or_default())
    }

    /// A query that was started earlier goes on only while its user may still read just what they could then.
    pub async fn may_resume(&self, Rights(then): &Rights) -> Result<()> {
        self.refuse_if_failed()?;
        let (server, identity) = (self.server.clone(), self.identity.clone());
        let now = blocking(move || Ok(server.caller(&identity)?.role().cloned())).await?;
        let refusal = || {
            Error::new(crate::Kind::Forbidden, "the role has changed since this query was started").hint("run it again")
        };
        if now == *then { Ok(()) } else { Err(refusal()) }
    }

    pub async fn start(&mut self, sql: String) -> Result<(Rows, Vec<Doubt>)> {
        tracing::debug!(sql);
        let (caller, mart, session) = self.open().await?;
        let (limits, role) = (caller.limits()?, caller.role().cloned());
        let limit = self.settings.lock().time_limit(limits.query_time)?;
        if !catalog::is_asked_by(&sql, &mart) {
            let planner = session.clone();
            let running =
                Running::start(&self.server, limit, |stop| async move { planner.run(&sql, Some(&stop)).await });
            return Ok((Rows::new(running.await?, Rights(role)), session.doubts()));
        }
        let catalog = match self.catalog.take().filter(|(of, then, _)| Arc::ptr_eq(of, &mart) && *then == role) {
            Some((.., catalog)) => catalog,
            None => self.server.engine.spawn(Catalog::of(session, limits.query_bytes)).await??,
        };
        self.catalog = Some((mart, role.clone(), catalog.clone()));
        let schema = self.settings.lock().schema()?;
        let functions = functions::of_connection(&self.identity.name, self.process_id, &schema, &self.settings);
        let running = Running::start(&self.server, limit, |stop| catalog.run(sql, functions, stop)).await?;
        Ok((Rows::new(running, Rights(role)), Vec::new()))
    }
}
