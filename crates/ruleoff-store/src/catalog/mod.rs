//! The catalog's SQL. It keeps to `$1` parameters and to BIGINT, TEXT and bytes, which SQLite and PostgreSQL share.

mod connect;
mod copy;
mod held;
mod rewrite;
pub(crate) mod seal;
mod shelf;
mod unwritable;
mod vigil;

use std::collections::BTreeMap;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use ruleoff_schema::{CommitId, Date, DateRange};
use sqlx::any::AnyRow;
use sqlx::{Any, AnyConnection, AnyPool, AssertSqlSafe, Connection, Executor, Row, Transaction};

pub(crate) use connect::Moved;
pub(crate) use copy::copy;
pub(crate) use held::Held;
pub(crate) use rewrite::Rewrite;
use seal::{sealed, unsealed};
pub(crate) use shelf::{Area, Shelf};
pub use unwritable::Hindrance;
pub(crate) use vigil::no_answer;
pub use vigil::silence;

use crate::{Commit, CommitMark, DataFile, FileRecord, Observer, Result, Step, StoreError};

/// The version of the catalog's tables, the packed lists in them, and the data files.
pub const FORMAT: i64 = 2;

pub(crate) struct Entry {
    pub dates: DateRange,
    pub commit: CommitId,
    pub packed: Vec<u8>,
}

/// All that one commit puts in the catalog.
#[derive(Clone)]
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
    access: Arc<connect::Access>,
    observer: Observer,
    /// For a draft.
    pub held: Option<Held>,
}

const IN_AREA: &str = "shelf = $1 AND name = $2 AND last_date >= $3 AND first_date <= $4";

fn about(area: &Area, sql: String) -> sqlx::query::Query<'static, sqlx::Any, sqlx::any::AnyArguments> {
    let query = sqlx::query(AssertSqlSafe(sql)).bind(area.shelf.name()).bind(area.name.clone());
    query.bind(area.dates.first.days()).bind(area.dates.last.days())
}

impl Catalog {
    /// The same catalog, with commits of its own after `base`.
    pub fn draft(&self, base: CommitId) -> Catalog {
        let held = Held::new(self.stored(base));
        *held.records.lock() =
            self.held.iter().flat_map(|own| own.pick(own.base, base, |record| [record.clone()])).collect();
        Catalog {
            pool: self.pool.clone(),
            name: self.name.clone(),
            upgraded: self.upgraded.load(Relaxed).into(),
            access: self.access.clone(),
            observer: self.observer.clone(),
            held: Some(held),
            ..*self
        }
    }

    /// The last commit through `commit` that is not a draft's.
    fn stored(&self, commit: CommitId) -> CommitId {
        self.held.as_ref().map_or(commit, |held| held.base.min(commit))
    }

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
        if let Some(held) = &self.held {
            return Ok(held.head());
        }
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
        balanced(about(area, sql).bind(self.stored(through).0).fetch_all(&self.pool).await?)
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
        entries.extend(self.held.iter().flat_map(|held| held.entries(area, through)));
        entries.sort_by_key(|entry| (entry.commit, entry.dates.first));
        Ok(entries)
    }

    pub async fn dates(&self, area: &Area, through: CommitId) -> Result<Vec<Date>> {
        // As one text, since each row crosses a thread.
        let query = ["COUNT(*), COALESCE(string_agg(CAST(last_date AS TEXT), ','), '')", "''", ""];
        let days: Option<String> =
            self.counted_twice(area, through, query).await?.pop().map(|row| row.try_get(1)).transpose()?;
        let date = |days: &str| {
            days.parse().map(Date::from_days).map_err(|_| StoreError::Damaged("an entry has no date".into()))
        };
        let dates = days.iter().flat_map(|days| days.split(',')).map(date);
        let held = self.held.iter().flat_map(|held| held.entries(area, through)).map(|entry| Ok(entry.dates.last));
        Ok(dates.chain(held).collect::<Result<BTreeSet<_>>>()?.into_iter().collect())
    }

    /// By shelf and name, the dates that were written to after one commit and through another.
    pub async fn written_between(&self, after: CommitId, through: CommitId) -> Result<Vec<Area>> {
        let sql = "SELECT COUNT(*), shelf, name, MIN(first_date), MAX(last_date) FROM entries
                   WHERE commit_id > $1 AND commit_id <= $2 GROUP BY shelf, name
                   UNION ALL SELECT -CAST(COALESCE(SUM(entries), 0) AS BIGINT), '', '', 0, 0 FROM commits
                   WHERE commit_id > $1 AND commit_id <= $2";
        let rows = balanced(sqlx::query(sql).bind(after.0).bind(self.stored(through).0).fetch_all(&self.pool).await?)?;
        let area = |row: AnyRow| {
            let shelf = Shelf::named(&row.try_get::<String, _>(1)?);
            let dates = DateRange { first: Date::from_days(row.try_get(3)?), last: Date::from_days(row.try_get(4)?) };
            Ok(Area { shelf, name: row.try_get(2)?, dates })
        };
        let mut areas = rows.into_iter().map(area).collect::<Result<Vec<_>>>()?;
        for area in self.held.iter().flat_map(|held| held.areas(after, through)) {
            match areas.iter_mut().find(|known| (known.shelf, &known.name) == (area.shelf, &area.name)) {
                Some(known) => known.dates = known.dates.hull(area.dates),
                None => areas.push(area),
            }
        }
        Ok(areas)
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

    /// For a trial. Cells before `first` stay, as they cannot be built again.
    pub async fn keep_only_warehouse(&self, through: CommitId, first: Date) -> Result<()> {
        let first = first.days();
        let sql = format!(
            "DELETE FROM entries WHERE shelf = 'closings' OR shelf = 'cells' AND last_date >= {first}
                OR commit_id > {through}; DELETE FROM reviews;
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

    pub async fn reviews(&self, model: &str, dates: DateRange) -> Result<Vec<(Date, Vec<u8>)>> {
        let sql = "SELECT effective_date, packed FROM reviews WHERE model = $1 AND effective_date BETWEEN $2 AND $3";
        let rows =
            sqlx::query(sql).bind(model).bind(dates.first.days()).bind(dates.last.days()).fetch_all(&self.pool).await?;
        // One that is damaged is as good as none.
        let review = |row: AnyRow| {
            let date = Date::from_days(row.try_get(0).ok()?);
            Some((date, unsealed(format!("{model} {date}"), row.try_get(1).ok()?).ok()?))
        };
        Ok(rows
            .into_iter()
            .filter_map(review)
            .filter(|(_, saved)| self.held.iter().all(|held| held.shares(saved)))
            .collect())
    }

    /// A power cut may lose them, which costs only time, so they are not synced.
    pub async fn save_reviews(&self, reviews: &[(&str, Date, Vec<u8>)]) -> Result<()> {
        if self.held.is_some() {
            return Ok(());
        }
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
            sqlx::query_as(sql).bind(shelf.name()).bind(self.stored(through).0).fetch_all(&self.pool).await?;
        let entry = |(name, packed, commit): (String, _, _)| {
            unsealed(entry_key(shelf, &name, DateRange::ALL, commit), packed).map(|packed| (name, packed))
        };
        let mut latest = rows.into_iter().map(entry).collect::<Result<BTreeMap<_, _>>>()?;
        let on_shelf = |record: &Record| {
            record
                .entries
                .iter()
                .filter(|(area, _)| area.shelf == shelf)
                .map(|(area, packed)| (area.name.clone(), packed.clone()))
                .collect::<Vec<_>>()
        };
        latest.extend(self.held.iter().flat_map(|held| held.pick(held.base, through, on_shelf)));
        Ok(latest.into_iter().collect())
    }

    /// The latest entry without a name, on a shelf whose entries are for all dates.
    pub async fn last(&self, shelf: Shelf, through: CommitId) -> Result<Option<(CommitId, Vec<u8>)>> {
        let area = Area { shelf, name: String::new(), dates: DateRange::ALL };
        if let Some(entry) = self.held.as_ref().and_then(|held| held.entries(&area, through).pop()) {
            return Ok(Some((entry.commit, entry.packed)));
        }
        let sql = "SELECT commit_id, packed FROM entries WHERE shelf = $1 AND name = '' AND last_date = $2
                   AND first_date = $3 AND commit_id <= $4 ORDER BY commit_id DESC LIMIT 1";
        let query = sqlx::query_as(sql).bind(shelf.name()).bind(DateRange::ALL.last.days());
        let row: Option<(i64, Vec<u8>)> =
            query.bind(DateRange::ALL.first.days()).bind(self.stored(through).0).fetch_optional(&self.pool).await?;
        let entry =
            |(commit, packed)| Ok((CommitId(commit), unsealed(entry_key(shelf, "", DateRange::ALL, commit), packed)?));
        row.map(entry).transpose()
    }

    /// From `first` through `last`. With a `command`, just those that it made.
    pub async fn commits(&self, first: CommitId, last: CommitId, command: Option<&str>) -> Result<Vec<Commit>> {
        let sql = "SELECT commit_id, committed_at, author, command, message, reason, approver FROM commits
            WHERE commit_id BETWEEN $1 AND $2 AND $3 IN ('', command) ORDER BY commit_id";
        let commit = |row: AnyRow| {
            Ok(Commit {
                id: CommitId(row.try_get(0)?),
                committed_at: crate::runs::time(row.try_get(1)?),
                author: row.try_get(2)?,
                command: row.try_get(3)?,
                message: row.try_get(4)?,
                reason: row.try_get(5)?,
                approver: row.try_get(6)?,
            })
        };
        let query = sqlx::query(sql).bind(first.0).bind(self.stored(last).0).bind(command.unwrap_or_default());
        let held = self.held.iter().flat_map(|held| held.commits(CommitId(first.0 - 1), last));
        let held = held.filter(|commit| command.is_none_or(|command| commit.command == command));
        query.fetch_all(&self.pool).await?.into_iter().map(commit).chain(held.map(Ok)).collect()
    }

    /// For each version of the project files under which cells may have been built after a commit, one such build.
    pub async fn builds_under_each_project(&self, after: CommitId, through: CommitId) -> Result<Vec<CommitId>> {
        const OTHERS: [&str; 10] =
            ["load", "undo", "rework", "merge-security", "close", "reopen", "waive", "propose", "reject", "upgrade"];
        let sql = format!(
            "SELECT min(commit_id) FROM commits WHERE commit_id > $1 AND commit_id <= $2
            AND command NOT IN ('{}') GROUP BY project",
            OTHERS.join("', '")
        );
        let found = sqlx::query_scalar(AssertSqlSafe(sql))
            .bind(after.0)
            .bind(self.stored(through).0)
            .fetch_all(&self.pool)
            .await?;
        let mut held = self.held.iter().flat_map(|held| held.commits(after, through));
        Ok(found
            .into_iter()
            .map(CommitId)
            .chain(held.find(|commit| !OTHERS.contains(&&*commit.command)).map(|commit| commit.id))
            .collect())
    }

    pub async fn project(&self, commit: CommitId) -> Result<Option<Vec<u8>>> {
        if let Some(held) = self.held.as_ref().filter(|held| commit > held.base) {
            return Ok(held.pick(held.base, commit, |record| [record.project.clone()]).pop());
        }
        let sql = "SELECT packed, digest FROM commits JOIN projects ON project = digest WHERE commit_id = $1";
        match sqlx::query_as::<_, (Vec<u8>, String)>(sql).bind(commit.0).fetch_optional(&self.pool).await? {
            Some((packed, known)) if digest(&packed) == known => Ok(Some(packed)),
            None if commit == CommitId::NONE => Ok(None),
            _ => Err(StoreError::Damaged(format!("the project files of commit {commit} are not as they were"))),
        }
    }

    /// All or none. Gives the last.
    pub async fn append(&self, records: Vec<Record>) -> Result<CommitMark> {
        let (mut transaction, mut mark) = (self.pool.begin().await?, CommitMark::default());
        for record in records {
            mark = self.add(&mut transaction, record).await?;
        }
        self.commit(transaction).await.map(|()| mark)
    }

    pub async fn add(&self, transaction: &mut AnyConnection, record: Record) -> Result<CommitMark> {
        // Updating the one head row locks it, so commits are numbered in the order in which they become visible.
        let next =
            sqlx::query_scalar("UPDATE head SET commit_id = commit_id + 1 WHERE moved_to = $1 RETURNING commit_id");
        let id: i64 = next.bind(self.moved as i64).fetch_optional(&mut *transaction).await?.ok_or(StoreError::Moved)?;
        // A draft's commit has its number already, which its entries may name.
        if ![CommitId::NONE, CommitId(id)].contains(&record.commit.id) {
            return Err(StoreError::Conflict(record.commit.id));
        }
        for area in record.relies_on.iter().filter(|_| id > record.read_at.0 + 1 && record.commit.id == CommitId::NONE)
        {
            let sql = format!("SELECT commit_id FROM entries WHERE {IN_AREA} AND commit_id > $5 LIMIT 1");
            if let Some(row) = about(area, sql).bind(record.read_at.0).fetch_optional(&mut *transaction).await? {
                return Err(StoreError::Conflict(CommitId(row.try_get(0)?)));
            }
        }
        let digest = digest(&record.project);
        let project = sqlx::query("INSERT INTO projects VALUES ($1, $2) ON CONFLICT DO NOTHING");
        project.bind(&digest).bind(record.project).execute(&mut *transaction).await?;
        let Commit { author, command, message, reason, approver, .. } = record.commit;
        let commit = sqlx::query("INSERT INTO commits VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)");
        let micros = chrono::Utc::now().timestamp_micros();
        let commit = commit.bind(id).bind(micros);
        // PostgreSQL's text cannot hold a zero byte.
        let commit = commit.bind(author).bind(command).bind(message.replace('\0', "\\0"));
        let commit = commit.bind(digest).bind(record.entries.len() as i64);
        commit.bind(reason.map(|reason| reason.replace('\0', "\\0"))).bind(approver).execute(&mut *transaction).await?;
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
