use ruleoff_column::NoSuchColumn;
use ruleoff_schema::ProjectError;
use ruleoff_store::{MayConflict, StoreError};

pub type Result<T> = std::result::Result<T, LoadError>;

/// What stops a whole load. Bad rows and files do not: they are in its report.
#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error(transparent)]
    Store(#[from] StoreError),
    /// A project file or an argument is wrong.
    #[error(transparent)]
    Project(#[from] ProjectError),
    /// The request was understood and cannot be granted. Nothing was changed.
    #[error("{message}")]
    Refused { message: String, hint: String },
}

impl From<NoSuchColumn> for LoadError {
    fn from(error: NoSuchColumn) -> LoadError {
        LoadError::Store(error.into())
    }
}

impl MayConflict for LoadError {
    fn is_conflict(&self) -> bool {
        matches!(self, LoadError::Store(StoreError::Conflict(_)))
    }
}
