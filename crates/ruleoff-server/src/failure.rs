//! The libraries' errors as a kind, a message and a hint. The kind chooses an exit code, an HTTP status or a SQLSTATE.

use ruleoff_load::LoadError;
use ruleoff_mart::MartError;
use ruleoff_query::QueryError;
use ruleoff_schema::{Place, ProjectError};
use ruleoff_store::StoreError;

pub type Result<T> = std::result::Result<T, Failure>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// The request was understood, and was refused or could not be carried out.
    Refused,
    /// The call or a project file is wrong.
    Wrong,
    NotLoggedIn,
    Forbidden,
    ReadOnly,
    TooLarge,
    /// A query was cancelled, or ran out of time.
    Stopped,
    /// The fault is not the caller's.
    Broken,
}

#[derive(Debug)]
pub struct Failure {
    pub kind: Kind,
    pub message: String,
    pub hint: Option<String>,
    pub place: Option<Box<Place>>,
    /// Its path within the store.
    pub damaged_file: Option<Box<str>>,
}

impl Failure {
    pub fn new(kind: Kind, message: impl ToString) -> Failure {
        Failure { kind, message: message.to_string(), hint: None, place: None, damaged_file: None }
    }

    pub fn refused(message: impl ToString) -> Failure {
        Failure::new(Kind::Refused, message)
    }

    pub fn wrong(message: impl ToString) -> Failure {
        Failure::new(Kind::Wrong, message)
    }

    pub fn hint(self, hint: impl Into<String>) -> Failure {
        Failure { hint: Some(hint.into()), ..self }
    }

    /// Names what could not be done.
    pub fn cannot<E: std::fmt::Display>(what: impl std::fmt::Display) -> impl Fn(E) -> Failure {
        move |error| Failure::new(Kind::Broken, format!("cannot {what}: {error}"))
    }
}

impl From<tokio::task::JoinError> for Failure {
    fn from(_: tokio::task::JoinError) -> Failure {
        Failure::new(Kind::Broken, "the request ended in a fault of Ruleoff's").hint("the server's log has more")
    }
}

impl From<ProjectError> for Failure {
    fn from(error: ProjectError) -> Failure {
        Failure { hint: error.hint.clone(), place: error.place.clone().map(Box::new), ..Failure::wrong(error) }
    }
}

impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Failure {
        let kind = match error {
            StoreError::Project(error) => return error.into(),
            StoreError::Reshaped { .. } => Kind::Wrong,
            StoreError::Conflict(_) | StoreError::NoSuchCommit(_) | StoreError::Refused { .. } => Kind::Refused,
            _ => Kind::Broken,
        };
        Failure {
            kind,
            hint: error.hint().map(String::from),
            damaged_file: error.damaged_file().map(Box::from),
            ..Failure::refused(error)
        }
    }
}

impl From<LoadError> for Failure {
    fn from(error: LoadError) -> Failure {
        match error {
            LoadError::Store(error) => error.into(),
            LoadError::Project(error) => error.into(),
            LoadError::Refused { message, hint } => Failure::refused(message).hint(hint),
        }
    }
}

impl From<MartError> for Failure {
    fn from(error: MartError) -> Failure {
        match error {
            MartError::Store(error) => error.into(),
            MartError::Project(error) => error.into(),
            MartError::OutOfSight(_) => Failure::new(Kind::Forbidden, error),
            MartError::Refused { message, hint } => Failure::refused(message).hint(hint),
        }
    }
}

impl From<QueryError> for Failure {
    fn from(error: QueryError) -> Failure {
        match error {
            QueryError::Invalid { message, hint } => Failure { hint, ..Failure::wrong(message) },
            QueryError::NotAQuery => Failure::new(Kind::ReadOnly, error)
                .hint("`ruleoff load` changes data, and --output writes a result to a file"),
            QueryError::OutOfMemory => {
                Failure::new(Kind::TooLarge, error).hint("narrow it, or raise `query_memory` under [serve]")
            }
            QueryError::Unfit { message, hint } => Failure::refused(message).hint(hint),
            QueryError::Mart(error) => error.into(),
            QueryError::Failed(_) | QueryError::Output(_) => Failure::refused(error),
        }
    }
}

impl From<std::io::Error> for Failure {
    fn from(error: std::io::Error) -> Failure {
        Failure::refused(error)
    }
}
