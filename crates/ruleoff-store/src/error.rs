use ruleoff_schema::CommitId;

use crate::Hindrance;

pub type Result<T> = std::result::Result<T, StoreError>;

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("cannot use {path}: {cause}")]
    File { path: String, cause: Box<dyn std::error::Error + Send + Sync> },
    /// `path` is within the store, and `place` in full.
    #[error("{place} is damaged: {fault}")]
    DamagedFile { path: String, place: String, fault: String },
    #[error("cannot use the catalog {name}: {}", .cause.as_database_error().map_or(.cause.to_string(), |error| error.message().into()))]
    Catalog { name: String, cause: sqlx::Error },
    #[error("the catalog {name}, which is the store's record of its data, is damaged: {fault}")]
    DamagedCatalog { name: String, fault: String },
    #[error("cannot use the catalog {name}: {why}")]
    Unwritable { name: String, why: Hindrance },
    #[error("the store has been moved to another place")]
    Moved,
    #[error(transparent)]
    Project(#[from] ruleoff_schema::ProjectError),
    /// Nothing was changed.
    #[error("{message}")]
    Refused { message: String, hint: &'static str },
    #[error("a record in the catalog is damaged: {0}")]
    Damaged(String),
    #[error("the store has format {found}, and this Ruleoff reads formats up to {known}")]
    NewerFormat { found: i64, known: i64 },
    #[error("the store has format {0}, and has not been upgraded")]
    OlderFormat(i64),
    #[error("commit {0} changed the same data meanwhile")]
    Conflict(CommitId),
    #[error("table `{table}` holds data, so {change}")]
    Reshaped { table: String, change: String },
    #[error("there is no commit {0}")]
    NoSuchCommit(CommitId),
    #[error("it was cancelled")]
    Cancelled,
    #[error(transparent)]
    NoSuchColumn(#[from] ruleoff_column::NoSuchColumn),
}

impl StoreError {
    pub fn hint(&self) -> Option<&'static str> {
        match self {
            StoreError::NewerFormat { .. } => Some("upgrade Ruleoff"),
            StoreError::OlderFormat(_) => Some("run `ruleoff upgrade`"),
            StoreError::Conflict(_) => Some("run the command again"),
            StoreError::Reshaped { .. } => {
                Some("put the table's file back, and add a column or a table under a new name")
            }
            StoreError::NoSuchCommit(_) => Some("`ruleoff log` lists the commits"),
            StoreError::DamagedFile { .. } => Some(
                "copy the file back from a backup. Without one, `ruleoff build --force` remakes open cells, and a snapshot such \
                 as positions can be loaded again with --mode batch. `ruleoff verify` checks all the other files",
            ),
            StoreError::Damaged(_) => Some("restore the store from a backup; `ruleoff verify` checks all of it"),
            StoreError::DamagedCatalog { .. } => Some(
                "go on from the latest copy that `ruleoff backup` made, and repeat the work since then. The data files \
                 alone do not say which rows are current",
            ),
            StoreError::Moved => Some("ruleoff.toml needs the [store] section that `migrate-store` was run with"),
            StoreError::Unwritable { why, .. } => Some(why.hint()),
            StoreError::Refused { hint, .. } => Some(hint),
            _ => None,
        }
    }

    /// Its path within the store.
    pub fn damaged_file(&self) -> Option<&str> {
        if let StoreError::DamagedFile { path, .. } = self { Some(path) } else { None }
    }

    pub(crate) fn refused(message: impl Into<String>, hint: &'static str) -> StoreError {
        StoreError::Refused { message: message.into(), hint }
    }

    /// Names the catalog that a fault arose in.
    pub(crate) fn in_catalog(self, name: &str) -> StoreError {
        match self {
            StoreError::Catalog { cause, .. } => match (Hindrance::behind(&cause, name.as_ref()), damage(&cause)) {
                (Some(why), _) => StoreError::Unwritable { name: name.into(), why },
                (None, Some(fault)) => StoreError::DamagedCatalog { name: name.into(), fault },
                (None, None) => StoreError::Catalog { name: name.into(), cause },
            },
            other => other,
        }
    }

    /// Names the file that a fault arose in.
    pub fn file<E: Into<Box<dyn std::error::Error + Send + Sync>>>(
        path: impl std::fmt::Display,
    ) -> impl Fn(E) -> StoreError {
        move |cause| StoreError::File { path: path.to_string(), cause: cause.into() }
    }
}

/// SQLite's words, if it finds that its file is corrupt or no database at all.
fn damage(cause: &sqlx::Error) -> Option<String> {
    const CORRUPT: i32 = 11;
    const NOT_A_DATABASE: i32 = 26;
    let error = cause.as_database_error()?;
    error.try_downcast_ref::<sqlx::sqlite::SqliteError>()?;
    let code: i32 = error.code()?.parse().ok()?;
    matches!(code & 0xff, CORRUPT | NOT_A_DATABASE).then(|| error.message().into())
}

impl From<sqlx::Error> for StoreError {
    fn from(cause: sqlx::Error) -> StoreError {
        let cause = if let sqlx::Error::PoolTimedOut = cause { crate::catalog::no_answer() } else { cause };
        StoreError::Catalog { name: String::new(), cause }
    }
}

impl From<postcard::Error> for StoreError {
    fn from(error: postcard::Error) -> StoreError {
        StoreError::Damaged(error.to_string())
    }
}
