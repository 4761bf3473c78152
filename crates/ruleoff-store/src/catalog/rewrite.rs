//! The two things that change what the catalog has: a merge of files, and a purge.

use ruleoff_schema::{CommitId, Date};
use sqlx::{AnyConnection, AssertSqlSafe};

use super::seal::sealed;
use super::{Area, Catalog, Record, about, entry_key, insert};
use crate::claim::CommitMark;
use crate::error::Result;
use crate::files::{FileRecord, owner_of};

/// An entry's new content. `None` deletes it.
pub(crate) struct Rewrite {
    pub area: Area,
    pub commit: CommitId,
    pub packed: Option<Vec<u8>>,
}

/// Gives `false` if one of the `old` files has been merged already.
async fn replace(transaction: &mut AnyConnection, old: &[&str], new: &FileRecord, merge: &[u8]) -> Result<bool> {
    let places: Vec<String> = (1..=old.len()).map(|place| format!("${place}")).collect();
    let sql = format!("DELETE FROM files WHERE path IN ({}) RETURNING commit_id", places.join(","));
    let delete = old.iter().fold(sqlx::query_scalar(AssertSqlSafe(sql)), |delete, path| delete.bind(path.to_string()));
    let (commits, owner): (Vec<i64>, _) = (delete.fetch_all(&mut *transaction).await?, owner_of(&new.file.path));
    if commits.len() < old.len() {
        return Ok(false);
    }
    let file = insert("files", 1, 4, "").bind(new.file.path.clone()).bind(commits.into_iter().min());
    file.bind(new.file.bytes as i64).bind(new.checksum as i64).execute(&mut *transaction).await?;
    let sql = "INSERT INTO merges SELECT $1, COALESCE(MAX(number), 0) + 1, $2 FROM merges WHERE owner = $1";
    sqlx::query(sql).bind(owner).bind(sealed(format!("a merge of {owner}"), merge)).execute(transaction).await?;
    Ok(true)
}

impl Catalog {
    /// Gives `false`, and changes nothing, if one of the `old` files has been merged already.
    pub async fn replace_files(&self, old: &[&str], new: &FileRecord, merge: Vec<u8>) -> Result<bool> {
        let mut transaction = self.begin_alone().await?;
        match replace(&mut transaction, old, new, &merge).await? {
            true => self.commit(transaction).await.map(|()| true),
            false => Ok(transaction.rollback().await.map(|()| false)?),
        }
    }

    /// `copies` has each old file with the one that takes its place, and the record of that.
    pub async fn purge(
        &self,
        record: Record,
        rewrites: Vec<Rewrite>,
        gone: &[&str],
        copies: &[(&str, FileRecord, Vec<u8>)],
        before: Date,
    ) -> Result<CommitMark> {
        const ENTRY: &str = "shelf = $1 AND name = $2 AND first_date = $3 AND last_date = $4 AND commit_id = $5";
        let mut transaction = self.pool.begin().await?;
        let mark = self.add(&mut transaction, record).await?;
        for Rewrite { area, commit, packed } in rewrites {
            let statement = match packed {
                Some(packed) => {
                    let update = about(&area, format!("UPDATE entries SET packed = $6 WHERE {ENTRY}")).bind(commit.0);
                    update.bind(sealed(entry_key(area.shelf, &area.name, area.dates, commit.0), &packed))
                }
                None => {
                    about(&area, format!("DELETE FROM entries WHERE {ENTRY}"))
                        .bind(commit.0)
                        .execute(&mut *transaction)
                        .await?;
                    sqlx::query("UPDATE commits SET entries = entries - 1 WHERE commit_id = $1").bind(commit.0)
                }
            };
            statement.execute(&mut *transaction).await?;
        }
        for path in gone {
            sqlx::query("DELETE FROM files WHERE path = $1").bind(path).execute(&mut *transaction).await?;
        }
        for (old, new, merge) in copies {
            replace(&mut transaction, &[old], new, merge).await?;
        }
        let reviews = sqlx::query("DELETE FROM reviews WHERE effective_date < $1");
        reviews.bind(before.days()).execute(&mut *transaction).await?;
        self.commit(transaction).await.map(|()| mark)
    }
}
