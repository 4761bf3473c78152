//! Who made which pack, and from which cells. To make one changes no number, so it is no commit.

use std::collections::{BTreeMap, BTreeSet};

use chrono::{DateTime, Utc};
use ruleoff_schema::{CommitId, Date};
use serde::{Deserialize, Serialize};

use crate::error::{Result, StoreError};
use crate::{Snapshot, Store};

/// By the name that a model's cells are kept under, and by entity.
pub type CellsRead = BTreeMap<(String, String), BTreeSet<Date>>;

/// The files of one command.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MadePack {
    pub name: String,
    /// The text of its file, with which it can be made again.
    pub definition: String,
    pub author: String,
    pub made_at: DateTime<Utc>,
    /// That it was read at.
    pub commit: CommitId,
    pub date: Date,
    pub format: String,
    pub is_draft: bool,
    pub files: Vec<PackFile>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PackFile {
    pub entity: String,
    pub is_closed: bool,
    /// SHA-256, in hexadecimal.
    pub checksum: String,
    pub cells: CellsRead,
}

impl Store {
    pub fn record_pack(&self, pack: &MadePack) -> Result<()> {
        self.0.catalog.may_write()?;
        let read = pack.files.iter().flat_map(|file| file.cells.values()).filter_map(BTreeSet::last);
        let sql = "INSERT INTO packs SELECT COALESCE(MAX(number), 0) + 1, $1, $2, $3 FROM packs";
        let insert = sqlx::query(sql)
            .bind(pack.commit.0)
            .bind(read.copied().fold(pack.date, Date::max).days())
            .bind(postcard::to_stdvec(pack)?);
        self.ask(async {
            let mut transaction = self.0.catalog.begin_alone().await?;
            insert.execute(&mut *transaction).await?;
            transaction.commit().await.map_err(StoreError::from)
        })
    }
}

impl Snapshot {
    /// Those that were read at this commit or before, and that bear on `since` or a later date. Oldest first.
    pub fn packs(&self, since: Date) -> Result<Vec<MadePack>> {
        let sql = "SELECT packed FROM packs WHERE commit_id <= $1 AND last_date >= $2 ORDER BY number";
        let (store, query) = (self.store(), sqlx::query_scalar(sql).bind(self.commit().0).bind(since.days()));
        let packed: Vec<Vec<u8>> = store.ask(query.fetch_all(store.pool()))?;
        packed.iter().map(|packed| Ok(postcard::from_bytes(packed)?)).collect()
    }
}
