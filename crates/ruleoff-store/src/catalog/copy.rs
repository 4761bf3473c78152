//! Copies one catalog into another, of either kind.

use futures::TryStreamExt;
use sqlx::{AnyConnection, AssertSqlSafe, Executor, Row};

use super::{Catalog, ROWS_PER_INSERT, insert};
use crate::{Result, Store, StoreError};

/// With the kind of each column: a number, a text or bytes.
const TABLES: [(&str, &str); 11] = [
    ("head", "nnnnn"),
    ("commits", "nnttttntt"),
    ("projects", "tb"),
    ("files", "tnnn"),
    ("merges", "tnb"),
    ("entries", "ttnnnb"),
    ("reviews", "tnb"),
    ("users", "tttt"),
    ("runs", "nttnntt"),
    ("bookmarks", "tnn"),
    ("packs", "nnnb"),
];

/// Replaces all that `to` has. Both are in transactions.
pub(crate) async fn copy(from: &mut AnyConnection, to: &mut AnyConnection) -> Result<()> {
    for (table, kinds) in TABLES {
        to.execute(AssertSqlSafe(format!("DELETE FROM {table}"))).await?;
        let mut chunks = from.fetch(AssertSqlSafe(format!("SELECT * FROM {table}"))).try_chunks(ROWS_PER_INSERT);
        while let Some(rows) = chunks.try_next().await.map_err(|error| error.1)? {
            let mut statement = insert(table, rows.len(), kinds.len(), "");
            for (row, (column, kind)) in
                rows.iter().flat_map(|row| kinds.chars().enumerate().map(move |column| (row, column)))
            {
                statement = match kind {
                    'n' => statement.bind(row.try_get::<Option<i64>, _>(column)?),
                    't' => statement.bind(row.try_get::<Option<String>, _>(column)?),
                    _ => statement.bind(row.try_get::<Vec<u8>, _>(column)?),
                };
            }
            statement.execute(&mut *to).await?;
        }
    }
    Ok(to.execute("UPDATE head SET moved_to = 0").await.map(drop)?)
}

impl Store {
    /// As the catalog is at one moment, while others may write.
    pub(crate) fn copy_catalog(&self, to: &Catalog) -> Result<()> {
        let mut writing = self.wait(to.answer(to.begin_making()))?;
        let copied = self.ask(async {
            let mut reading = self.0.catalog.begin_reading().await?;
            // A full disk is the copy's fault.
            copy(&mut reading, &mut writing).await.map_err(|error| match error.in_catalog(&to.name) {
                StoreError::Unwritable { name, why } => {
                    StoreError::refused(format!("cannot write {name}: {why}"), why.hint())
                }
                other => other,
            })
        });
        let ended = self
            .wait(to.answer(async { if copied.is_ok() { writing.commit().await } else { writing.rollback().await } }));
        copied.and(ended)?;
        self.wait(to.answer(to.state())).map(drop)
    }
}
