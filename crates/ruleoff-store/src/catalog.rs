//! The catalog's SQL. It keeps to `$1` parameters and to BIGINT, TEXT and blobs, which every driver of sqlx shares.

use std::path::Path;

use ruleoff_schema::{CommitId, Date, DateRange};
use sqlx::any::{AnyPoolOptions, AnyRow};
use sqlx::{AnyConnection, AnyPool, AssertSqlSafe, Connection, Executor, Row};

use crate::{Commit, DataFile, Result, StoreError, Written};

/// The version of the catalog's tables, the packed lists in them, and the data files.
const FORMAT: i64 = 1;

const TABLES: &str = "
    CREATE TABLE IF NOT EXISTS head (one BIGINT PRIMARY KEY, format BIGINT NOT NULL, commit_id BIGINT NOT NULL);
    CREATE TABLE IF NOT EXISTS commits (commit_id BIGINT PRIMARY KEY, committed_at BIGINT NOT NULL,
        author TEXT NOT NULL, command TEXT NOT NULL, message TEXT NOT NULL, project TEXT NOT NULL);
    CREATE TABLE IF NOT EXISTS projects (digest TEXT PRIMARY KEY, packed BLOB NOT NULL);
    CREATE TABLE IF NOT EXISTS files (path TEXT PRIMARY KEY, commit_id BIGINT NOT NULL, bytes BIGINT NOT NULL,
        checksum BIGINT NOT NULL);
    CREATE INDEX IF NOT EXISTS files_by_size ON files (bytes);
    CREATE TABLE IF NOT EXISTS merges (owner TEXT NOT NULL, number BIGINT NOT NULL, packed BLOB NOT NULL,
        PRIMARY KEY (owner, number));
    CREATE TABLE IF NOT EXISTS entries (shelf TEXT NOT NULL, name TEXT NOT NULL, first_date BIGINT NOT NULL,
        last_date BIGINT NOT NULL, commit_id BIGINT NOT NULL, packed BLOB NOT NULL);
    CREATE INDEX IF NOT EXISTS entries_by_date ON entries (shelf, name, last_date, first_date, commit_id);
    CREATE INDEX IF NOT EXISTS entries_by_commit ON entries (commit_id);
    CREATE TABLE IF NOT EXISTS reviews (model TEXT NOT NULL, effective_date BIGINT NOT NULL, packed BLOB NOT NULL,
        PRIMARY KEY (model, effective_date));
    CREATE TABLE IF NOT EXISTS users (name TEXT PRIMARY KEY, role TEXT NOT NULL, verifier TEXT NOT NULL, token_digest TEXT);
    CREATE TABLE IF NOT EXISTS runs (run_id BIGINT PRIMARY KEY, job TEXT NOT NULL, cause TEXT NOT NULL,
        started_at BIGINT NOT NULL, finished_at BIGINT, state TEXT NOT NULL, message TEXT);
    CREATE TABLE IF NOT EXISTS bookmarks (job TEXT PRIMARY KEY, marked_at BIGINT NOT NULL, commit_id BIGINT NOT NULL);";

/// The kinds of catalog entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Shelf {
    /// The batches of one table and date that a commit changed.
    Batches,
    /// Reference rows that a commit added to one table, for a range of start dates.
    Segments,
    /// The cells of one model and date that a commit changed.
    Cells,
    /// The key and columns that a table's data was written with.
    Shapes,
    /// A date through which one entity, or all, are closed.
    Closings,
    /// What a load left out, and why.
    Rejects,
}

impl Shelf {
    fn named(name: &str) -> Shelf {
        let all = [Shelf::Batches, Shelf::Segments, Shelf::Cells, Shelf::Shapes, Shelf::Closings];
        all.into_iter().find(|shelf| shelf.name() == name).unwrap_or(Shelf::Rejects)
    }

    fn name(self) -> &'static str {
        match self {
            Shelf::Batches => "batches",
            Shelf::Segments => "segments",
            Shelf::Cells => "cells",
            Shelf::Shapes => "shapes",
            Shelf::Closings => "closings",
            Shelf::Rejects => "rejects",
        }
    }
}

/// A part of the catalog: the entries of one table or model that touch some dates.
#[derive(Clone, Debug)]
pub(crate) struct Area {
    pub shelf: Shelf,
    pub name: String,
    pub dates: DateRange,
}

pub(crate) struct Entry {
    pub dates: DateRange,
    pub commit: CommitId,
    pub packed: Vec<u8>,
}

/// All that one commit puts in the catalog.
pub(crate) struct Record<'a> {
    pub commit: Commit,
    pub project: Vec<u8>,
    pub files: &'a [Written],
    pub entries: Vec<(Area, Vec<u8>)>,
    /// The commit fails if any of these has changed since `read_at`.
    pub relies_on: Vec<Area>,
    pub read_at: CommitId,
}

pub(crate) struct Catalog(pub AnyPool);

const IN_AREA: &str = "shelf = $1 AND name = $2 AND last_date >= $3 AND first_date <= $4";

fn about(area: &Area, sql: String) -> sqlx::query::Query<'static, sqlx::Any, sqlx::any::AnyArguments> {
    let query = sqlx::query(AssertSqlSafe(sql)).bind(area.shelf.name()).bind(area.name.clone());
    query.bind(area.dates.first.days()).bind(area.dates.last.days())
}

impl Catalog {
    pub async fn copy_to(&self, file: &Path) -> Result<()> {
        sqlx::query("VACUUM INTO $1").bind(file.to_string_lossy().into_owned()).execute(&self.0).await?;
        Ok(())
    }

    pub async fn open(file: &Path) -> Result<Catalog> {
        sqlx::any::install_default_drivers();
        let path = file.to_string_lossy().replace('%', "%25").replace('?', "%3F").replace('#', "%23");
        let settings = "PRAGMA busy_timeout = 600000; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON";
        // Opening a second connection takes as long as a hundred queries on the first.
        let pool = AnyPoolOptions::new()
            .max_connections(1)
            .acquire_timeout(std::time::Duration::from_secs(3600))
            .test_before_acquire(false)
            .after_connect(move |connection, _| Box::pin(async move { connection.execute(settings).await.map(drop) }))
            .connect(&format!("sqlite:{path}?mode=rwc"))
            .await?;
        let catalog = Catalog(pool);
        let mut connection = catalog.0.acquire().await?;
        let made = connection.fetch_optional("SELECT name FROM sqlite_master WHERE name = 'head'").await?;
        if made.is_none() {
            create(&mut connection).await?;
        }
        match connection.fetch_one("SELECT format FROM head").await?.try_get(0)? {
            found if found > FORMAT => Err(StoreError::NewerFormat { found, known: FORMAT }),
            _ => Ok(catalog),
        }
    }

    pub async fn close(&self) {
        self.0.close().await;
    }

    pub async fn head(&self) -> Result<CommitId> {
        Ok(CommitId(self.0.fetch_one("SELECT commit_id FROM head").await?.try_get(0)?))
    }

    /// The entries in an area as of a commit, oldest first.
    pub async fn entries(&self, area: &Area, through: CommitId) -> Result<Vec<Entry>> {
        let sql = format!(
            "SELECT first_date, last_date, commit_id, packed FROM entries
             WHERE {IN_AREA} AND commit_id <= $5"
        );
        let entry = |row: AnyRow| {
            let dates = DateRange { first: Date::from_days(row.try_get(0)?), last: Date::from_days(row.try_get(1)?) };
            Ok(Entry { dates, commit: CommitId(row.try_get(2)?), packed: row.try_get(3)? })
        };
        let rows = about(area, sql).bind(through.0).fetch_all(&self.0).await?;
        let mut entries = rows.into_iter().map(entry).collect::<Result<Vec<_>>>()?;
        entries.sort_by_key(|entry| (entry.commit, entry.dates.first));
        Ok(entries)
    }

    pub async fn dates(&self, area: &Area, through: CommitId) -> Result<Vec<Date>> {
        let sql =
            format!("SELECT DISTINCT last_date FROM entries WHERE {IN_AREA} AND commit_id <= $5 ORDER BY last_date");
        let rows = about(area, sql).bind(through.0).fetch_all(&self.0).await?;
        rows.into_iter().map(|row| Ok(Date::from_days(row.try_get(0)?))).collect()
    }

    /// By shelf and name, the dates that were written to after one commit and through another.
    pub async fn written_between(&self, after: CommitId, through: CommitId) -> Result<Vec<Area>> {
        let sql = "SELECT shelf, name, MIN(first_date), MAX(last_date) FROM entries
                   WHERE commit_id > $1 AND commit_id <= $2 GROUP BY shelf, name";
        let rows = sqlx::query(sql).bind(after.0).bind(through.0).fetch_all(&self.0).await?;
        let area = |row: AnyRow| {
            let shelf = Shelf::named(&row.try_get::<String, _>(0)?);
            let dates = DateRange { first: Date::from_days(row.try_get(2)?), last: Date::from_days(row.try_get(3)?) };
            Ok(Area { shelf, name: row.try_get(1)?, dates })
        };
        rows.into_iter().map(area).collect()
    }

    /// Oldest first, each with its checksum.
    pub async fn files_under(&self, bytes: u64) -> Result<Vec<(DataFile, u64)>> {
        let sql = "SELECT path, bytes, checksum FROM files WHERE bytes < $1 ORDER BY commit_id";
        let rows: Vec<(String, i64, i64)> = sqlx::query_as(sql).bind(bytes as i64).fetch_all(&self.0).await?;
        Ok(rows.into_iter().map(|(path, bytes, sum)| (DataFile { path, bytes: bytes as u64 }, sum as u64)).collect())
    }

    /// Oldest first.
    pub async fn merges(&self, owner: &str) -> Result<Vec<Vec<u8>>> {
        let sql = "SELECT packed FROM merges WHERE owner = $1 ORDER BY number";
        Ok(sqlx::query_scalar(sql).bind(owner).fetch_all(&self.0).await?)
    }

    /// Gives `false`, and changes nothing, if one of the `old` files has been merged already.
    pub async fn replace_files(&self, old: &[&str], new: &Written, merge: Vec<u8>) -> Result<bool> {
        let mut transaction = self.0.begin().await?;
        transaction.execute("UPDATE head SET commit_id = commit_id").await?;
        let places: Vec<String> = (1..=old.len()).map(|place| format!("${place}")).collect();
        let sql = format!("DELETE FROM files WHERE path IN ({}) RETURNING commit_id", places.join(","));
        let delete =
            old.iter().fold(sqlx::query_scalar(AssertSqlSafe(sql)), |delete, path| delete.bind(path.to_string()));
        let commits: Vec<i64> = delete.fetch_all(&mut *transaction).await?;
        if commits.len() < old.len() {
            transaction.rollback().await?;
            return Ok(false);
        }
        let file = insert("files", 1, 4, "").bind(new.file.path.clone()).bind(commits.into_iter().min());
        file.bind(new.file.bytes as i64).bind(new.checksum as i64).execute(&mut *transaction).await?;
        let sql = "INSERT INTO merges SELECT $1, COALESCE(MAX(number), 0) + 1, $2 FROM merges WHERE owner = $1";
        sqlx::query(sql).bind(new.file.owner()).bind(merge).execute(&mut *transaction).await?;
        transaction.commit().await?;
        Ok(true)
    }

    pub async fn reviews(&self, model: &str, dates: DateRange) -> Result<Vec<(Date, Vec<u8>)>> {
        let sql = "SELECT effective_date, packed FROM reviews WHERE model = $1 AND effective_date BETWEEN $2 AND $3";
        let rows =
            sqlx::query(sql).bind(model).bind(dates.first.days()).bind(dates.last.days()).fetch_all(&self.0).await?;
        rows.into_iter().map(|row| Ok((Date::from_days(row.try_get(0)?), row.try_get(1)?))).collect()
    }

    /// A power cut may lose them, which costs only time, so they are not synced.
    pub async fn save_reviews(&self, reviews: &[(&str, Date, Vec<u8>)]) -> Result<()> {
        let mut connection = self.0.acquire().await?;
        let saved = async {
            connection.execute("PRAGMA synchronous = NORMAL").await?;
            let mut transaction = connection.begin().await?;
            for reviews in reviews.chunks(ROWS_PER_INSERT) {
                let upsert = "ON CONFLICT (model, effective_date) DO UPDATE SET packed = excluded.packed";
                let insert = reviews.iter().fold(
                    insert("reviews", reviews.len(), 3, upsert),
                    |insert, (model, date, packed)| {
                        insert.bind(model.to_string()).bind(date.days()).bind(packed.clone())
                    },
                );
                insert.execute(&mut *transaction).await?;
            }
            transaction.commit().await
        };
        let saved = saved.await;
        let restored = connection.execute("PRAGMA synchronous = FULL").await;
        if restored.is_err() {
            connection.close_on_drop();
        }
        Ok(saved.and(restored).map(drop)?)
    }

    /// The latest entry of each name on a shelf.
    pub async fn latest(&self, shelf: Shelf, through: CommitId) -> Result<Vec<(String, Vec<u8>)>> {
        let sql = "SELECT name, packed FROM entries AS entry WHERE shelf = $1 AND commit_id =
                   (SELECT MAX(commit_id) FROM entries WHERE shelf = $1 AND name = entry.name AND commit_id <= $2)";
        let rows = sqlx::query(sql).bind(shelf.name()).bind(through.0).fetch_all(&self.0).await?;
        rows.into_iter().map(|row| Ok((row.try_get(0)?, row.try_get(1)?))).collect()
    }

    pub async fn commits(&self, first: CommitId, last: CommitId) -> Result<Vec<Commit>> {
        let sql = "SELECT commit_id, committed_at, author, command, message FROM commits
                   WHERE commit_id BETWEEN $1 AND $2 ORDER BY commit_id";
        let commit = |row: AnyRow| {
            Ok(Commit {
                id: CommitId(row.try_get(0)?),
                committed_at: crate::runs::time(row.try_get(1)?),
                author: row.try_get(2)?,
                command: row.try_get(3)?,
                message: row.try_get(4)?,
            })
        };
        sqlx::query(sql).bind(first.0).bind(last.0).fetch_all(&self.0).await?.into_iter().map(commit).collect()
    }

    pub async fn project(&self, commit: CommitId) -> Result<Option<Vec<u8>>> {
        let sql = "SELECT packed FROM commits JOIN projects ON project = digest WHERE commit_id = $1";
        Ok(sqlx::query_scalar(sql).bind(commit.0).fetch_optional(&self.0).await?)
    }

    pub async fn append(&self, record: Record<'_>) -> Result<CommitId> {
        let mut transaction = self.0.begin().await?;
        // Updating the one head row locks it, so commits are numbered in the order in which they become visible.
        let id: i64 =
            transaction.fetch_one("UPDATE head SET commit_id = commit_id + 1 RETURNING commit_id").await?.try_get(0)?;
        for area in record.relies_on.iter().filter(|_| id > record.read_at.0 + 1) {
            let sql = format!("SELECT commit_id FROM entries WHERE {IN_AREA} AND commit_id > $5 LIMIT 1");
            if let Some(row) = about(area, sql).bind(record.read_at.0).fetch_optional(&mut *transaction).await? {
                return Err(StoreError::Conflict(CommitId(row.try_get(0)?)));
            }
        }
        let digest = format!("{:032x}", xxhash_rust::xxh3::xxh3_128(&record.project));
        let project = sqlx::query("INSERT INTO projects VALUES ($1, $2) ON CONFLICT DO NOTHING");
        project.bind(&digest).bind(record.project).execute(&mut *transaction).await?;
        let Commit { author, command, message, .. } = record.commit;
        let commit = sqlx::query("INSERT INTO commits VALUES ($1, $2, $3, $4, $5, $6)");
        let commit = commit.bind(id).bind(chrono::Utc::now().timestamp_micros());
        commit.bind(author).bind(command).bind(message).bind(digest).execute(&mut *transaction).await?;
        for files in record.files.chunks(ROWS_PER_INSERT) {
            let insert = files.iter().fold(insert("files", files.len(), 4, ""), |insert, written| {
                insert
                    .bind(written.file.path.clone())
                    .bind(id)
                    .bind(written.file.bytes as i64)
                    .bind(written.checksum as i64)
            });
            insert.execute(&mut *transaction).await?;
        }
        for entries in record.entries.chunks(ROWS_PER_INSERT) {
            let insert = entries.iter().fold(insert("entries", entries.len(), 6, ""), |insert, (area, packed)| {
                let insert = insert.bind(area.shelf.name()).bind(area.name.clone());
                insert.bind(area.dates.first.days()).bind(area.dates.last.days()).bind(id).bind(packed.clone())
            });
            insert.execute(&mut *transaction).await?;
        }
        transaction.commit().await?;
        Ok(CommitId(id))
    }
}

/// Each statement crosses a thread, so rows go in many at a time.
const ROWS_PER_INSERT: usize = 100;

fn insert(
    table: &str,
    rows: usize,
    columns: usize,
    clause: &str,
) -> sqlx::query::Query<'static, sqlx::Any, sqlx::any::AnyArguments> {
    let row =
        |row: usize| (1..=columns).map(|column| format!("${}", row * columns + column)).collect::<Vec<_>>().join(",");
    sqlx::query(AssertSqlSafe(format!(
        "INSERT INTO {table} VALUES ({}) {clause}",
        (0..rows).map(row).collect::<Vec<_>>().join("),(")
    )))
}

async fn create(connection: &mut AnyConnection) -> Result<()> {
    // SQLite does not wait for its turn to change the journal mode, and another new process may be at it too.
    let mut tries = 0;
    while let Err(error) = connection.execute("PRAGMA journal_mode = WAL").await {
        tries += 1;
        if tries == 50 {
            return Err(error.into());
        }
        tokio::time::sleep(std::time::Duration::from_millis(20)).await;
    }
    let script =
        format!("BEGIN IMMEDIATE; {TABLES} INSERT INTO head VALUES (1, {FORMAT}, 0) ON CONFLICT DO NOTHING; COMMIT");
    sqlx::raw_sql(AssertSqlSafe(script)).execute(connection).await?;
    Ok(())
}
