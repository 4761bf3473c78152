//! The catalog's SQL. It keeps to `$1` parameters and to BIGINT, TEXT and bytes, which SQLite and PostgreSQL share.

mod connect;
mod copy;
pub(crate) mod seal;
mod unwritable;
mod vigil;

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use ruleoff_schema::{CommitId, Date, DateRange};
use sqlx::any::AnyRow;
use sqlx::{Any, AnyConnection, AnyPool, AssertSqlSafe, Connection, Executor, Row, Transaction};

pub(crate) use connect::Moved;
pub(crate) use copy::copy;
use seal::{sealed, unsealed};
pub use unwritable::Hindrance;
pub(crate) use vigil::no_answer;
pub use vigil::silence;

use crate::files::owner_of;
use crate::{Commit, CommitMark, DataFile, FileRecord, Observer, Result, Step, StoreError};

/// The version of the catalog's tables, the packed lists in them, and the data files.
pub const FORMAT: i64 = 2;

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
    /// Columns that a model's cells have for the first time.
    Columns,
    /// A date through which one entity, or all, are closed.
    Closings,
    /// What a load left out, and why.
    Rejects,
    /// Spellings of sources and entities that a load brought for the first time.
    Names,
    /// Stand-ins for a better source that someone has accepted.
    StandIns,
    /// The journal: the lines that a load sent to one table, and why a commit changed tables.
    Sendings,
    Causes,
    /// A model whose cells a commit removed for good.
    Drops,
}

impl Shelf {
    pub fn named(name: &str) -> Shelf {
        let all = [
            Shelf::Batches,
            Shelf::Segments,
            Shelf::Cells,
            Shelf::Shapes,
            Shelf::Columns,
            Shelf::Closings,
            Shelf::Names,
            Shelf::StandIns,
            Shelf::Sendings,
            Shelf::Causes,
            Shelf::Drops,
        ];
        all.into_iter().find(|shelf| shelf.name() == name).unwrap_or(Shelf::Rejects)
    }

    pub fn name(self) -> &'static str {
        match self {
            Shelf::Batches => "batches",
            Shelf::Segments => "segments",
            Shelf::Cells => "cells",
            Shelf::Shapes => "shapes",
            Shelf::Columns => "columns",
            Shelf::Closings => "closings",
            Shelf::Rejects => "rejects",
            Shelf::Names => "names",
            Shelf::StandIns => "stand_ins",
            Shelf::Sendings => "sendings",
            Shelf::Causes => "causes",
            Shelf::Drops => "drops",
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
pub(crate) struct Record {
    pub commit: Commit,
    pub project: Vec<u8>,
    pub files: Vec<FileRecord>,
    pub entries: Vec<(Area, Vec<u8>)>,
    /// The commit fails if any of these has changed since `read_at`.
    pub relies_on: Vec<Area>,
    pub read_at: CommitId,
}

pub(crate) struct Catalog {
    pub pool: AnyPool,
    /// Its path or URL.
    pub name: String,
    /// As it was found. A writer that finds it otherwise has been left behind by `migrate-store`.
    pub moved: Moved,
    /// The commit from which the current rules hold, or 0 if they always have.
    upgraded: AtomicI64,
    is_shared: bool,
    access: connect::Access,
    observer: Observer,
}

const IN_AREA: &str = "shelf = $1 AND name = $2 AND last_date >= $3 AND first_date <= $4";

fn about(area: &Area, sql: String) -> sqlx::query::Query<'static, sqlx::Any, sqlx::any::AnyArguments> {
    let query = sqlx::query(AssertSqlSafe(sql)).bind(area.shelf.name()).bind(area.name.clone());
    query.bind(area.dates.first.days()).bind(area.dates.last.days())
}

impl Catalog {
    /// A transaction that no other writer can pass.
    pub async fn begin_alone(&self) -> Result<Transaction<'static, Any>> {
        let mut transaction = self.pool.begin().await?;
        let lock = sqlx::query("UPDATE head SET one = 1 WHERE moved_to = $1").bind(self.moved as i64);
        if lock.execute(&mut *transaction).await?.rows_affected() == 0 {
            Err(StoreError::Moved)
        } else {
            Ok(transaction)
        }
    }

    pub fn upgrade(&self) -> Option<CommitId> {
        Some(CommitId(self.upgraded.load(Relaxed))).filter(|&commit| commit != CommitId::NONE)
    }

    pub async fn commit(&self, transaction: Transaction<'_, Any>) -> Result<()> {
        (self.observer)(Step::Commit).map_err(sqlx::Error::Io)?;
        transaction.commit().await?;
        Ok((self.observer)(Step::Committed).map_err(sqlx::Error::Io)?)
    }

    pub async fn head(&self) -> Result<CommitId> {
        let sql = "SELECT commit_id, (SELECT COALESCE(MAX(commit_id), 0) FROM commits) FROM head";
        match sqlx::query_as::<_, (i64, i64)>(sql).fetch_one(&self.pool).await? {
            (head, latest) if head == latest => Ok(CommitId(head)),
            (head, latest) => Err(StoreError::Damaged(format!("its head is {head}, and its latest commit {latest}"))),
        }
    }

    /// A seal shows that an entry is as it was, but not that none is missing. So the entries are counted again through
    /// another index. `columns` follow the count of entries that a row stands for, and `blanks` are of their types.
    async fn counted_twice(
        &self,
        area: &Area,
        through: CommitId,
        [columns, blanks, grouping]: [&str; 3],
    ) -> Result<Vec<AnyRow>> {
        let [first, second] = ["entries_by_date", "entries_again"]
            .map(|index| format!("entries {} WHERE {IN_AREA} AND commit_id <= $5", self.by_index(index)));
        let sql =
            format!("SELECT {columns} FROM {first} {grouping} UNION ALL SELECT -COUNT(*), {blanks} FROM {second}");
        balanced(about(area, sql).bind(through.0).fetch_all(&self.pool).await?)
    }

    /// The entries in an area as of a commit, oldest first.
    pub async fn entries(&self, area: &Area, through: CommitId) -> Result<Vec<Entry>> {
        let entry = |row: AnyRow| {
            let dates = DateRange { first: Date::from_days(row.try_get(1)?), last: Date::from_days(row.try_get(2)?) };
            let commit = row.try_get(3)?;
            let packed = unsealed(entry_key(area.shelf, &area.name, dates, commit), row.try_get(4)?)?;
            Ok(Entry { dates, commit: CommitId(commit), packed })
        };
        let query = ["1, first_date, last_date, commit_id, packed", "0, 0, 0, ''", ""];
        let rows = self.counted_twice(area, through, query).await?;
        let mut entries = rows.into_iter().map(entry).collect::<Result<Vec<_>>>()?;
        entries.sort_by_key(|entry| (entry.commit, entry.dates.first));
        Ok(entries)
    }

    pub async fn dates(&self, area: &Area, through: CommitId) -> Result<Vec<Date>> {
        let rows = self.counted_twice(area, through, ["COUNT(*), last_date", "0", "GROUP BY last_date"]).await?;
        let dates = rows.into_iter().map(|row| Ok(Date::from_days(row.try_get(1)?)));
        Ok(dates.collect::<Result<BTreeSet<_>>>()?.into_iter().collect())
    }

    /// By shelf and name, the dates that were written to after one commit and through another.
    pub async fn written_between(&self, after: CommitId, through: CommitId) -> Result<Vec<Area>> {
        let sql = "SELECT COUNT(*), shelf, name, MIN(first_date), MAX(last_date) FROM entries
                   WHERE commit_id > $1 AND commit_id <= $2 GROUP BY shelf, name
                   UNION ALL SELECT -CAST(COALESCE(SUM(entries), 0) AS BIGINT), '', '', 0, 0 FROM commits
                   WHERE commit_id > $1 AND commit_id <= $2";
        let rows = balanced(sqlx::query(sql).bind(after.0).bind(through.0).fetch_all(&self.pool).await?)?;
        let area = |row: AnyRow| {
            let shelf = Shelf::named(&row.try_get::<String, _>(1)?);
            let dates = DateRange { first: Date::from_days(row.try_get(3)?), last: Date::from_days(row.try_get(4)?) };
            Ok(Area { shelf, name: row.try_get(2)?, dates })
        };
        rows.into_iter().map(area).collect()
    }

    pub async fn files_under(&self, bytes: u64) -> Result<Vec<FileRecord>> {
        files_under(&mut *self.pool.acquire().await?, bytes).await
    }

    /// What is wrong with the catalog, apart from the contents of its entries.
    pub async fn faults(&self, head: CommitId) -> Result<Vec<String>> {
        let mut faults = self.integrity_faults().await?;
        let sql =
            "SELECT commit_id, entries, (SELECT COUNT(*) FROM entries WHERE commit_id = commits.commit_id), project
                   FROM commits WHERE commit_id <= $1 ORDER BY commit_id";
        let commits: Vec<(i64, i64, i64, String)> = sqlx::query_as(sql).bind(head.0).fetch_all(&self.pool).await?;
        faults.extend(
            (commits.len() as i64 != head.0).then(|| format!("it has {} of its {head} commits", commits.len())),
        );
        let mut projects = std::collections::HashSet::new();
        for (commit, made, found, project) in commits {
            faults.extend((made != found).then(|| format!("commit {commit} has {found} of its {made} entries")));
            if projects.insert(project) && self.project(CommitId(commit)).await.is_err() {
                faults.push(format!("the project files of commit {commit} cannot be read"));
            }
        }
        Ok(faults.iter().map(|fault| format!("the catalog {} is damaged: {fault}", self.name)).collect())
    }

    /// For a trial.
    pub async fn keep_only_warehouse(&self, through: CommitId) -> Result<()> {
        let sql = format!(
            "DELETE FROM entries WHERE shelf IN ('cells', 'closings') OR commit_id > {through}; DELETE FROM reviews;
             UPDATE commits SET entries = (SELECT COUNT(*) FROM entries WHERE commit_id = commits.commit_id)"
        );
        Ok(self.pool.execute(AssertSqlSafe(sql)).await.map(drop)?)
    }

    /// Oldest first.
    pub async fn merges(&self, owner: &str) -> Result<Vec<Vec<u8>>> {
        let sql = "SELECT packed FROM merges WHERE owner = $1 ORDER BY number";
        let merges = sqlx::query_scalar(sql).bind(owner).fetch_all(&self.pool).await?;
        merges.into_iter().map(|packed| unsealed(format!("a merge of {owner}"), packed)).collect()
    }

    /// Gives `false`, and changes nothing, if one of the `old` files has been merged already.
    pub async fn replace_files(&self, old: &[&str], new: &FileRecord, merge: Vec<u8>) -> Result<bool> {
        let (mut transaction, owner) = (self.begin_alone().await?, owner_of(&new.file.path));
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
        sqlx::query(sql)
            .bind(owner)
            .bind(sealed(format!("a merge of {owner}"), &merge))
            .execute(&mut *transaction)
            .await?;
        self.commit(transaction).await?;
        Ok(true)
    }

    pub async fn reviews(&self, model: &str, dates: DateRange) -> Result<Vec<(Date, Vec<u8>)>> {
        let sql = "SELECT effective_date, packed FROM reviews WHERE model = $1 AND effective_date BETWEEN $2 AND $3";
        let rows =
            sqlx::query(sql).bind(model).bind(dates.first.days()).bind(dates.last.days()).fetch_all(&self.pool).await?;
        // One that is damaged is as good as none.
        let review = |row: AnyRow| {
            let date = Date::from_days(row.try_get(0).ok()?);
            Some((date, unsealed(format!("{model} {date}"), row.try_get(1).ok()?).ok()?))
        };
        Ok(rows.into_iter().filter_map(review).collect())
    }

    /// A power cut may lose them, which costs only time, so they are not synced.
    pub async fn save_reviews(&self, reviews: &[(&str, Date, Vec<u8>)]) -> Result<()> {
        let mut connection = self.pool.acquire().await?;
        let saved = async {
            self.set_synced(&mut connection, false).await?;
            let mut transaction = connection.begin().await?;
            // Two writers that took the same rows in different orders would deadlock.
            transaction.execute("UPDATE head SET one = 1").await?;
            for reviews in reviews.chunks(ROWS_PER_INSERT) {
                let upsert = "ON CONFLICT (model, effective_date) DO UPDATE SET packed = excluded.packed";
                let insert = reviews.iter().fold(
                    insert("reviews", reviews.len(), 3, upsert),
                    |insert, (model, date, packed)| {
                        insert.bind(model.to_string()).bind(date.days()).bind(sealed(format!("{model} {date}"), packed))
                    },
                );
                insert.execute(&mut *transaction).await?;
            }
            self.commit(transaction).await
        };
        let saved = saved.await;
        let restored = self.set_synced(&mut connection, true).await;
        if restored.is_err() {
            connection.close_on_drop();
        }
        saved.and(Ok(restored?))
    }

    /// The latest entry of each name, on a shelf whose entries are for all dates.
    pub async fn latest(&self, shelf: Shelf, through: CommitId) -> Result<Vec<(String, Vec<u8>)>> {
        let sql = "SELECT name, packed, commit_id FROM entries AS entry WHERE shelf = $1 AND commit_id =
                   (SELECT MAX(commit_id) FROM entries WHERE shelf = $1 AND name = entry.name AND commit_id <= $2)";
        let rows: Vec<(String, Vec<u8>, i64)> =
            sqlx::query_as(sql).bind(shelf.name()).bind(through.0).fetch_all(&self.pool).await?;
        let entry = |(name, packed, commit): (String, _, _)| {
            unsealed(entry_key(shelf, &name, DateRange::ALL, commit), packed).map(|packed| (name, packed))
        };
        rows.into_iter().map(entry).collect()
    }

    /// The latest entry without a name, on a shelf whose entries are for all dates.
    pub async fn last(&self, shelf: Shelf, through: CommitId) -> Result<Option<(CommitId, Vec<u8>)>> {
        let sql = "SELECT commit_id, packed FROM entries WHERE shelf = $1 AND name = '' AND last_date = $2
                   AND first_date = $3 AND commit_id <= $4 ORDER BY commit_id DESC LIMIT 1";
        let query = sqlx::query_as(sql).bind(shelf.name()).bind(DateRange::ALL.last.days());
        let row: Option<(i64, Vec<u8>)> =
            query.bind(DateRange::ALL.first.days()).bind(through.0).fetch_optional(&self.pool).await?;
        let entry =
            |(commit, packed)| Ok((CommitId(commit), unsealed(entry_key(shelf, "", DateRange::ALL, commit), packed)?));
        row.map(entry).transpose()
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
        sqlx::query(sql).bind(first.0).bind(last.0).fetch_all(&self.pool).await?.into_iter().map(commit).collect()
    }

    pub async fn project(&self, commit: CommitId) -> Result<Option<Vec<u8>>> {
        let sql = "SELECT packed, digest FROM commits JOIN projects ON project = digest WHERE commit_id = $1";
        match sqlx::query_as::<_, (Vec<u8>, String)>(sql).bind(commit.0).fetch_optional(&self.pool).await? {
            Some((packed, known)) if digest(&packed) == known => Ok(Some(packed)),
            None if commit == CommitId::NONE => Ok(None),
            _ => Err(StoreError::Damaged(format!("the project files of commit {commit} are not as they were"))),
        }
    }

    pub async fn append(&self, record: Record) -> Result<CommitMark> {
        let mut transaction = self.pool.begin().await?;
        // Updating the one head row locks it, so commits are numbered in the order in which they become visible.
        let next =
            sqlx::query_scalar("UPDATE head SET commit_id = commit_id + 1 WHERE moved_to = $1 RETURNING commit_id");
        let id: i64 = next.bind(self.moved as i64).fetch_optional(&mut *transaction).await?.ok_or(StoreError::Moved)?;
        for area in record.relies_on.iter().filter(|_| id > record.read_at.0 + 1) {
            let sql = format!("SELECT commit_id FROM entries WHERE {IN_AREA} AND commit_id > $5 LIMIT 1");
            if let Some(row) = about(area, sql).bind(record.read_at.0).fetch_optional(&mut *transaction).await? {
                return Err(StoreError::Conflict(CommitId(row.try_get(0)?)));
            }
        }
        let digest = digest(&record.project);
        let project = sqlx::query("INSERT INTO projects VALUES ($1, $2) ON CONFLICT DO NOTHING");
        project.bind(&digest).bind(record.project).execute(&mut *transaction).await?;
        let Commit { author, command, message, .. } = record.commit;
        let commit = sqlx::query("INSERT INTO commits VALUES ($1, $2, $3, $4, $5, $6, $7)");
        let micros = chrono::Utc::now().timestamp_micros();
        let commit = commit.bind(id).bind(micros);
        // PostgreSQL's text cannot hold a zero byte.
        let commit = commit.bind(author).bind(command).bind(message.replace('\0', "\\0"));
        commit.bind(digest).bind(record.entries.len() as i64).execute(&mut *transaction).await?;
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
                insert
                    .bind(area.dates.first.days())
                    .bind(area.dates.last.days())
                    .bind(id)
                    .bind(sealed(entry_key(area.shelf, &area.name, area.dates, id), packed))
            });
            insert.execute(&mut *transaction).await?;
        }
        self.commit(transaction).await?;
        Ok(CommitMark { commit_id: CommitId(id), micros })
    }
}

/// Leaves out the one row whose count is not above zero, and which must cancel those of the others.
fn balanced(rows: Vec<AnyRow>) -> Result<Vec<AnyRow>> {
    let counts = rows.iter().map(|row| row.try_get(0)).collect::<sqlx::Result<Vec<i64>>>()?;
    if counts.iter().sum::<i64>() != 0 {
        return Err(StoreError::Damaged("some of its entries cannot be found".into()));
    }
    Ok(rows.into_iter().zip(counts).filter(|&(_, count)| count > 0).map(|(row, _)| row).collect())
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

/// Oldest first.
pub(crate) async fn files_under(connection: &mut AnyConnection, bytes: u64) -> Result<Vec<FileRecord>> {
    let sql = "SELECT path, bytes, checksum FROM files WHERE bytes < $1 ORDER BY commit_id";
    let rows: Vec<(String, i64, i64)> =
        sqlx::query_as(sql).bind(i64::try_from(bytes).unwrap_or(i64::MAX)).fetch_all(connection).await?;
    let record =
        |(path, bytes, sum)| FileRecord { file: DataFile { path, bytes: bytes as u64 }.into(), checksum: sum as u64 };
    Ok(rows.into_iter().map(record).collect())
}

/// What an entry's seal covers beside its bytes. It is stored, so its wording is part of the format.
pub(crate) fn entry_key(shelf: Shelf, name: &str, dates: DateRange, commit: i64) -> String {
    format!("an entry of commit {commit} ({} {name}, {} to {})", shelf.name(), dates.first, dates.last)
}

fn digest(project: &[u8]) -> String {
    format!("{:032x}", xxhash_rust::xxh3::xxh3_128(project))
}
