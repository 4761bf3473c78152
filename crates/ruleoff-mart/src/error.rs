use ruleoff_schema::ProjectError;
use ruleoff_store::{MayConflict, StoreError};

pub type Result<T> = std::result::Result<T, MartError>;

#[derive(Debug, thiserror::Error)]
pub enum MartError {
    #[error(transparent)]
    Store(#[from] StoreError),
    /// A project file or an argument is wrong.
    #[error(transparent)]
    Project(#[from] ProjectError),
    /// The request was understood and cannot be granted. Nothing was changed.
    #[error("{message}")]
    Refused { message: String, hint: String },
    #[error("your role may not see {0}")]
    Hidden(String),
}

impl MartError {
    pub(crate) fn refused(message: impl Into<String>, hint: impl Into<String>) -> MartError {
        MartError::Refused { message: message.into(), hint: hint.into() }
    }
}

impl From<ruleoff_column::NoSuchColumn> for MartError {
    fn from(error: ruleoff_column::NoSuchColumn) -> MartError {
        MartError::Store(error.into())
    }
}

impl MayConflict for MartError {
    fn is_conflict(&self) -> bool {
        matches!(self, MartError::Store(StoreError::Conflict(_)))
    }
}
