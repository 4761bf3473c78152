//! The one error type. Its kind chooses an exit code, an HTTP status and a SQLSTATE.

use ruleoff_load::LoadError;
use ruleoff_mart::MartError;
use ruleoff_query::QueryError;
use ruleoff_schema::{Place, ProjectError};
use ruleoff_store::StoreError;

pub type Result<T> = std::result::Result<T, Error>;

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
    /// It was cancelled, or ran out of time.
    Stopped,
    /// The fault is not the caller's.
    Broken,
}

impl Kind {
    pub fn exit_code(self) -> u8 {
        if self == Kind::Wrong { 2 } else { 1 }
    }

    pub fn http_status(self) -> u16 {
        match self {
            Kind::Wrong | Kind::ReadOnly => 400,
            Kind::NotLoggedIn => 401,
            Kind::Forbidden => 403,
            Kind::TooLarge => 413,
            // Not 408, after which browsers send the request again.
            Kind::Refused | Kind::Stopped => 422,
            Kind::Broken => 500,
        }
    }

    pub fn sqlstate(self) -> &'static str {
        match self {
            Kind::Wrong => "42000",
            Kind::Refused => "22000",
            Kind::NotLoggedIn => "28P01",
            Kind::Forbidden => "42501",
            Kind::ReadOnly => "25006",
            Kind::TooLarge => "54000",
            Kind::Stopped => "57014",
            Kind::Broken => "XX000",
        }
    }
}

#[derive(Debug)]
pub struct Error {
    pub kind: Kind,
    pub message: String,
    /// What mends it.
    pub hint: Option<String>,
    /// In a project file.
    pub place: Option<Box<Place>>,
    /// Its path within the store.
    pub damaged_file: Option<Box<str>>,
    /// Another writer got in first, so it may be tried again.
    pub is_conflict: bool,
}

impl Error {
    pub fn new(kind: Kind, message: impl ToString) -> Error {
        Error { kind, message: message.to_string(), hint: None, place: None, damaged_file: None, is_conflict: false }
    }

    pub fn refused(message: impl ToString) -> Error {
        Error::new(Kind::Refused, message)
    }

    pub fn wrong(message: impl ToString) -> Error {
        Error::new(Kind::Wrong, message)
    }

    pub fn hint(self, hint: impl Into<String>) -> Error {
        Error { hint: Some(hint.into()), ..self }
    }

    /// Names what could not be done.
    pub fn cannot<E: std::fmt::Display>(what: impl std::fmt::Display) -> impl Fn(E) -> Error {
        move |error| Error::new(Kind::Broken, format!("cannot {what}: {error}"))
    }
}

impl std::fmt::Display for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

impl ruleoff_store::MayConflict for Error {
    fn is_conflict(&self) -> bool {
        self.is_conflict
    }
}

impl From<tokio::task::JoinError> for Error {
    fn from(_: tokio::task::JoinError) -> Error {
        Error::new(Kind::Broken, "the request ended in a fault of Ruleoff's").hint("the server's log has more")
    }
}

impl From<ProjectError> for Error {
    fn from(error: ProjectError) -> Error {
        Error { hint: error.hint.clone(), place: error.place.clone().map(Box::new), ..Error::wrong(error) }
    }
}

impl From<StoreError> for Error {
    fn from(error: StoreError) -> Error {
        let kind = match error {
            StoreError::Project(error) => return error.into(),
            StoreError::Reshaped { .. } => Kind::Wrong,
            StoreError::Conflict(_) | StoreError::NoSuchCommit(_) | StoreError::Refused { .. } => Kind::Refused,
            StoreError::Cancelled => Kind::Stopped,
            _ => Kind::Broken,
        };
        Error {
            kind,
            hint: error.hint().map(String::from),
            damaged_file: error.damaged_file().map(Box::from),
            is_conflict: matches!(error, StoreError::Conflict(_)),
            ..Error::refused(error)
        }
    }
}

impl From<LoadError> for Error {
    fn from(error: LoadError) -> Error {
        match error {
            LoadError::Store(error) => error.into(),
            LoadError::Project(error) => error.into(),
            LoadError::Refused { message, hint } => Error::refused(message).hint(hint),
        }
    }
}

impl From<MartError> for Error {
    fn from(error: MartError) -> Error {
        match error {
            MartError::Store(error) => error.into(),
            MartError::Project(error) => error.into(),
            MartError::Hidden(_) => Error::new(Kind::Forbidden, error),
            MartError::Refused { message, hint } => Error::refused(message).hint(hint),
        }
    }
}

impl From<QueryError> for Error {
    fn from(error: QueryError) -> Error {
        match error {
            QueryError::Invalid { message, hint } => Error { hint, ..Error::wrong(message) },
            QueryError::NotAQuery => Error::new(Kind::ReadOnly, error).hint(
                "SQL only reads here, so begin with SELECT or WITH. To change data, load a file with `ruleoff load`",
            ),
            QueryError::OutOfMemory => {
                Error::new(Kind::TooLarge, error).hint("narrow it, or raise `query_memory` under [serve]")
            }
            QueryError::Unfit { message, hint } => Error::refused(message).hint(hint),
            QueryError::Mart(error) => error.into(),
            QueryError::Failed(_) | QueryError::Output(_) => Error::refused(error),
        }
    }
}

impl From<ruleoff_pack::PackError> for Error {
    fn from(error: ruleoff_pack::PackError) -> Error {
        match error {
            ruleoff_pack::PackError::Project(error) => error.into(),
            ruleoff_pack::PackError::Query(error) => error.into(),
        }
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Error {
        Error::refused(error)
    }
}
