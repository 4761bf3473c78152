use ruleoff_schema::CommitId;

pub type Result<T> = std::result::Result<T, StoreError>;

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("cannot use {path}: {cause}")]
    File { path: String, cause: Box<dyn std::error::Error + Send + Sync> },
    #[error("cannot use the catalog: {0}")]
    Catalog(#[from] sqlx::Error),
    #[error("a record in the catalog is damaged: {0}")]
    Damaged(String),
    #[error("the store has format {found}, and this Ruleoff reads formats up to {known}")]
    NewerFormat { found: i64, known: i64 },
    #[error("commit {0} changed the same data meanwhile")]
    Conflict(CommitId),
    #[error("table `{table}` holds data, so {change}")]
    Reshaped { table: String, change: String },
    #[error("there is no commit {0}")]
    NoSuchCommit(CommitId),
}

impl StoreError {
    pub fn hint(&self) -> Option<&'static str> {
        match self {
            StoreError::NewerFormat { .. } => Some("upgrade Ruleoff"),
            StoreError::Conflict(_) => Some("run the command again"),
            StoreError::Reshaped { .. } => {
                Some("put the table's file back, and add a column or a table under a new name")
            }
            StoreError::NoSuchCommit(_) => Some("`ruleoff log` lists the commits"),
            _ => None,
        }
    }

    /// Names the file that a fault arose in.
    pub fn file<E: Into<Box<dyn std::error::Error + Send + Sync>>>(
        path: impl std::fmt::Display,
    ) -> impl Fn(E) -> StoreError {
        move |cause| StoreError::File { path: path.to_string(), cause: cause.into() }
    }
}

impl From<postcard::Error> for StoreError {
    fn from(error: postcard::Error) -> StoreError {
        StoreError::Damaged(error.to_string())
    }
}
