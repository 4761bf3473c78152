//! Opening and making a catalog. All that differs between SQLite and PostgreSQL is here.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use sqlx::any::AnyPoolOptions;
use sqlx::{AnyConnection, AssertSqlSafe, Connection, Executor, Row};

use super::unwritable::Frozen;
use super::vigil::{Vigil, no_answer};
use super::{Catalog, FORMAT, Hindrance};
use crate::{Observer, Result, StoreError};

const TABLES: &str = "
    CREATE TABLE IF NOT EXISTS head (one BIGINT PRIMARY KEY, format BIGINT NOT NULL, commit_id BIGINT NOT NULL,
        moved_to BIGINT NOT NULL, upgraded BIGINT NOT NULL);
    CREATE TABLE IF NOT EXISTS commits (commit_id BIGINT PRIMARY KEY, committed_at BIGINT NOT NULL,
        author TEXT NOT NULL, command TEXT NOT NULL, message TEXT NOT NULL, project TEXT NOT NULL, entries BIGINT NOT NULL,
        reason TEXT, approver TEXT);
    CREATE TABLE IF NOT EXISTS projects (digest TEXT PRIMARY KEY, packed BYTEA NOT NULL);
    CREATE TABLE IF NOT EXISTS files (path TEXT PRIMARY KEY, commit_id BIGINT NOT NULL, bytes BIGINT NOT NULL,
        checksum BIGINT NOT NULL);
    CREATE INDEX IF NOT EXISTS files_by_size ON files (bytes);
    CREATE TABLE IF NOT EXISTS merges (owner TEXT NOT NULL, number BIGINT NOT NULL, packed BYTEA NOT NULL,
        PRIMARY KEY (owner, number));
    CREATE TABLE IF NOT EXISTS entries (shelf TEXT NOT NULL, name TEXT NOT NULL, first_date BIGINT NOT NULL,
        last_date BIGINT NOT NULL, commit_id BIGINT NOT NULL, packed BYTEA NOT NULL);
    CREATE INDEX IF NOT EXISTS entries_by_date ON entries (shelf, name, last_date, first_date, commit_id);
    CREATE INDEX IF NOT EXISTS entries_again ON entries (name, shelf, last_date, first_date, commit_id);
    CREATE INDEX IF NOT EXISTS entries_by_commit ON entries (commit_id);
    CREATE TABLE IF NOT EXISTS reviews (model TEXT NOT NULL, effective_date BIGINT NOT NULL, packed BYTEA NOT NULL,
        PRIMARY KEY (model, effective_date));
    CREATE TABLE IF NOT EXISTS users (name TEXT PRIMARY KEY, role TEXT NOT NULL, verifier TEXT NOT NULL, token_digest TEXT);
    CREATE TABLE IF NOT EXISTS runs (run_id BIGINT PRIMARY KEY, job TEXT NOT NULL, cause TEXT NOT NULL,
        started_at BIGINT NOT NULL, finished_at BIGINT, state TEXT NOT NULL, message TEXT);
    CREATE TABLE IF NOT EXISTS packs (number BIGINT PRIMARY KEY, commit_id BIGINT NOT NULL, last_date BIGINT NOT NULL, packed BYTEA NOT NULL);
    CREATE TABLE IF NOT EXISTS bookmarks (job TEXT PRIMARY KEY, marked_at BIGINT NOT NULL, commit_id BIGINT NOT NULL);";

const SQLITE_SETTINGS: &str = "PRAGMA busy_timeout = 600000; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON";
/// A commit must be durable whatever the server's default is, must see those before it once it has the head's lock,
/// and must not keep that lock if its machine vanishes.
const POSTGRES_SETTINGS: &str = "SET default_transaction_isolation = 'read committed';
    SET idle_in_transaction_session_timeout = '10min';
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'";
const CONNECT_TIME: Duration = Duration::from_secs(15);
const CLOSE_TIME: Duration = Duration::from_secs(1);
/// Several stores may share a database, each in its own schema.
const LOCK_KEY: &str = "hashtextextended('ruleoff ' || current_schema() || ' ' || $1, 0)";

/// What of a project's own store has gone elsewhere.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Moved {
    Nothing,
    Files,
    Catalog,
}

pub(super) enum Access {
    Sqlite,
    Frozen(Frozen),
    Postgres(Arc<Vigil>),
}

async fn connect(url: &str) -> sqlx::Result<AnyConnection> {
    tokio::time::timeout(CONNECT_TIME, AnyConnection::connect(url)).await.map_err(|_| no_answer())?
}

impl Catalog {
    /// With a `hindrance`, or if it meets one, the catalog is opened only to be read.
    pub async fn sqlite(file: &Path, hindrance: Option<Hindrance>, observer: Observer) -> Result<Catalog> {
        sqlx::any::install_default_drivers();
        let path = file.to_string_lossy().replace('%', "%25").replace('?', "%3F").replace('#', "%23");
        // Opening a second connection takes as long as a hundred queries on the first.
        let options = AnyPoolOptions::new().max_connections(1).acquire_timeout(Duration::from_secs(3600));
        let options = options.idle_timeout(None).max_lifetime(None);
        let open = async |mode: &str, access| {
            let (url, name) = (format!("sqlite:{path}?{mode}"), file.display().to_string());
            Catalog::pooled(options.clone(), &url, access, name, observer.clone()).await
        };
        let why = match hindrance {
            Some(why) => why,
            None => match open("mode=rwc", Access::Sqlite).await {
                Err(StoreError::Unwritable { why, .. }) => why,
                opened => return opened,
            },
        };
        open("mode=ro&immutable=true", Access::Frozen(Frozen::new(file, why)?)).await
    }

    pub async fn postgres(url: &url::Url, observer: Observer) -> Result<Catalog> {
        sqlx::any::install_default_drivers();
        // A connection that has been idle may have been lost with a restart of the server.
        let options = AnyPoolOptions::new().max_connections(4).acquire_timeout(CONNECT_TIME).before_acquire(
            |connection, about| {
                Box::pin(async move { Ok(about.idle_for < Duration::from_secs(1) || connection.ping().await.is_ok()) })
            },
        );
        let vigil = Arc::new(Vigil::new(url));
        let checker = vigil.clone();
        let options = options.after_release(move |connection, _| {
            let checker = checker.clone();
            Box::pin(async move { checker.check(connection).await.map(|()| true) })
        });
        // The pool would try again and again, and then not say why it failed.
        let first = async { connect(url.as_str()).await?.close().await };
        first.await.map_err(|error| StoreError::from(error).in_catalog(url.as_str()))?;
        Catalog::pooled(options, &vigil.url(), Access::Postgres(vigil), url.to_string(), observer).await
    }

    async fn pooled(
        options: AnyPoolOptions,
        url: &str,
        access: Access,
        name: String,
        observer: Observer,
    ) -> Result<Catalog> {
        let is_shared = matches!(access, Access::Postgres(_));
        let settings = if is_shared { POSTGRES_SETTINGS } else { SQLITE_SETTINGS };
        // Where the settings fail, as on a full disk, the pool would try again in silence until its time is up.
        let (tell, mut told) = tokio::sync::mpsc::channel(1);
        let options = options.test_before_acquire(false).after_connect(move |connection, _| {
            let tell = tell.clone();
            Box::pin(async move {
                let failed = connection.execute(settings).await.err().map(|error| tell.try_send(error));
                failed.map_or(Ok(()), |_| Err(sqlx::Error::PoolClosed))
            })
        });
        let open = async {
            let pool = options.connect_lazy(url)?;
            tokio::select! {
                first = pool.acquire() => first.map(|_| pool.clone()),
                Some(error) = told.recv() => Err(error),
            }
        };
        let pool = open.await.map_err(|error| StoreError::from(error).in_catalog(&name))?;
        Ok(Catalog {
            pool,
            name,
            observer,
            is_shared,
            access: access.into(),
            moved: Moved::Nothing,
            upgraded: 0.into(),
            held: None,
        })
    }

    /// Every request goes through here, so that none waits for ever or reads a frozen catalog that has changed.
    pub async fn answer<T, E: Into<StoreError>>(
        &self,
        request: impl Future<Output = std::result::Result<T, E>>,
    ) -> Result<T> {
        let request = async { request.await.map_err(Into::into) };
        let answer = match &*self.access {
            Access::Postgres(vigil) => vigil.watch(request).await.unwrap_or_else(|silence| Err(silence.into())),
            Access::Sqlite | Access::Frozen(_) => request.await,
        };
        let answer = answer.map_err(|error| error.in_catalog(&self.name));
        if let Access::Frozen(frozen) = &*self.access {
            frozen.check()?;
            // SQLite knows only that it was opened to be read.
            if matches!(answer, Err(StoreError::Unwritable { .. })) {
                self.may_write()?;
            }
        }
        answer
    }

    pub fn may_write(&self) -> Result<()> {
        let Access::Frozen(frozen) = &*self.access else { return Ok(()) };
        Err(StoreError::Unwritable { name: self.name.clone(), why: frozen.why.clone() })
    }

    /// SQLite may have its log to write back. A server needs no farewell.
    pub async fn close(&self) {
        if self.held.is_some() {
            return;
        }
        if self.is_shared {
            tokio::time::timeout(CLOSE_TIME, self.pool.close()).await.ok();
        } else {
            self.pool.close().await;
        }
    }

    /// Whether other machines may be using it.
    pub fn is_shared(&self) -> bool {
        self.is_shared
    }

    /// PostgreSQL chooses by itself, and can keep checksums of its own pages.
    pub(super) fn by_index(&self, index: &str) -> String {
        if self.is_shared { String::new() } else { format!("INDEXED BY {index}") }
    }

    pub async fn format(&self) -> Result<i64> {
        Ok(sqlx::query_scalar("SELECT format FROM head").fetch_one(&self.pool).await?)
    }

    /// `None` if its tables have not been made.
    pub async fn state(&self) -> Result<Option<(ruleoff_schema::CommitId, Moved)>> {
        let made = match self.is_shared {
            true => "SELECT 1 FROM pg_tables WHERE schemaname = current_schema() AND tablename = 'head'",
            false => "SELECT 1 FROM sqlite_master WHERE name = 'head'",
        };
        if self.pool.fetch_optional(made).await?.is_none() {
            return Ok(None);
        }
        let found = self.format().await?;
        if found > FORMAT {
            return Err(StoreError::NewerFormat { found, known: FORMAT });
        }
        // By their places, as an upgrade renames one and adds another. Its plan is not kept for the same reason.
        let head = self.pool.fetch_one("SELECT * FROM head").await?;
        let (commit, moved): (i64, i64) = (head.try_get(2)?, head.try_get(3)?);
        self.upgraded.store(if head.len() > 4 { head.try_get(4)? } else { 0 }, Relaxed);
        let moved =
            [Moved::Nothing, Moved::Files].into_iter().find(|&known| known as i64 == moved).unwrap_or(Moved::Catalog);
        Ok(Some((ruleoff_schema::CommitId(commit), moved)))
    }

    /// A transaction in which the tables are there, and which no other writer can pass.
    pub async fn begin_making(&self) -> Result<sqlx::Transaction<'static, sqlx::Any>> {
        // SQLite does not wait for its turn to change the journal mode, and another new process may be at it too.
        let mut tries = 1..250;
        while !self.is_shared
            && let Err(error) = self.pool.execute("PRAGMA journal_mode = WAL").await
        {
            tries.next().ok_or(error)?;
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        let mut transaction = self.pool.begin_with(if self.is_shared { "BEGIN" } else { "BEGIN IMMEDIATE" }).await?;
        if self.is_shared {
            let lock = format!("SELECT 1 FROM pg_advisory_xact_lock({LOCK_KEY})");
            sqlx::query(AssertSqlSafe(lock)).bind("tables").execute(&mut *transaction).await?;
        }
        let head = format!("INSERT INTO head VALUES (1, {FORMAT}, 0, {}, 0) ON CONFLICT DO NOTHING", self.moved as i64);
        sqlx::raw_sql(AssertSqlSafe(format!("{TABLES} {head}; UPDATE head SET one = 1")))
            .execute(&mut *transaction)
            .await?;
        Ok(transaction)
    }

    /// A transaction that reads one state.
    pub(super) async fn begin_reading(&self) -> Result<sqlx::Transaction<'static, sqlx::Any>> {
        Ok(self.pool.begin_with(if self.is_shared { "BEGIN ISOLATION LEVEL REPEATABLE READ" } else { "BEGIN" }).await?)
    }

    /// Whether SQLite waits for the disk at a commit. PostgreSQL always does.
    pub(super) async fn set_synced(&self, connection: &mut AnyConnection, is_synced: bool) -> sqlx::Result<()> {
        let pragma = if is_synced { "PRAGMA synchronous = FULL" } else { "PRAGMA synchronous = NORMAL" };
        if self.is_shared { Ok(()) } else { connection.execute(pragma).await.map(drop) }
    }

    /// What SQLite finds wrong with its own pages and indexes.
    pub async fn integrity_faults(&self) -> Result<Vec<String>> {
        let mut faults: Vec<String> = if self.is_shared {
            Vec::new()
        } else {
            sqlx::query_scalar("PRAGMA integrity_check").fetch_all(&self.pool).await?
        };
        faults.retain(|fault| fault != "ok");
        Ok(faults)
    }

    /// A connection that holds a lock. `None` with SQLite, and if it was not to wait and another has the lock.
    pub async fn advisory_lock(&self, name: &str, waits: bool) -> Result<Option<AnyConnection>> {
        let Access::Postgres(vigil) = &*self.access else { return Ok(None) };
        let sql = match waits {
            true => format!("SELECT true FROM pg_advisory_lock({LOCK_KEY})"),
            false => format!("SELECT pg_try_advisory_lock({LOCK_KEY})"),
        };
        let mut session = connect(&vigil.url()).await?;
        let is_held: bool = sqlx::query_scalar(AssertSqlSafe(sql)).bind(name).fetch_one(&mut session).await?;
        Ok(is_held.then_some(session))
    }

    pub async fn wait_out(&self, name: &str) -> Result<()> {
        let sql = format!("SELECT 1 FROM pg_advisory_xact_lock_shared({LOCK_KEY})");
        Ok(sqlx::query(AssertSqlSafe(sql)).bind(name).execute(&self.pool).await.map(drop)?)
    }
}
