use datafusion::common::SchemaError;
use datafusion::error::DataFusionError;
use ruleoff_expr::plain_message;
use ruleoff_mart::MartError;
use ruleoff_store::StoreError;

pub type Result<T> = std::result::Result<T, QueryError>;

#[derive(Debug, thiserror::Error)]
pub enum QueryError {
    /// It does not parse, or names what does not exist.
    #[error("{message}")]
    Invalid { message: String, hint: Option<String> },
    #[error("only queries are allowed")]
    NotAQuery,
    #[error("the query needs more memory than it is allowed")]
    OutOfMemory,
    #[error("{0}")]
    Failed(String),
    /// The result does not suit its format, or its target.
    #[error("{message}")]
    Unfit { message: String, hint: String },
    #[error("cannot write the result: {0}")]
    Output(#[from] std::io::Error),
    #[error(transparent)]
    Mart(#[from] MartError),
}

impl QueryError {
    pub fn invalid(message: impl ToString) -> QueryError {
        QueryError::Invalid { message: message.to_string(), hint: None }
    }

    pub(crate) fn unfit(message: impl Into<String>, hint: impl Into<String>) -> QueryError {
        QueryError::Unfit { message: message.into(), hint: hint.into() }
    }

    /// While planning, a fault is the query's unless it comes from the store.
    pub fn of_planning(error: DataFusionError) -> QueryError {
        match error.find_root() {
            DataFusionError::External(_) | DataFusionError::ResourcesExhausted(_) => error.into(),
            DataFusionError::SchemaError(fault, _) if may_be_quoted_text(fault) => QueryError::Invalid {
                message: plain_message(&error),
                hint: Some(
                    "double quotes name a column. Text stands in single quotes, as in entity_id = 'FUND'".into(),
                ),
            },
            _ => QueryError::invalid(plain_message(&error)),
        }
    }
}

/// Only a name in double quotes keeps its capitals.
fn may_be_quoted_text(fault: &SchemaError) -> bool {
    matches!(fault, SchemaError::FieldNotFound { field, .. } if field.name.contains(char::is_uppercase))
}

/// A damaged file stays known as one, so that its cells can be named.
fn damage(cause: &(dyn std::error::Error + 'static)) -> Option<StoreError> {
    let of_mart = || if let MartError::Store(error) = cause.downcast_ref()? { Some(error) } else { None };
    let StoreError::DamagedFile { path, place, fault } = cause.downcast_ref().or_else(of_mart)? else { return None };
    Some(StoreError::DamagedFile { path: path.clone(), place: place.clone(), fault: fault.clone() })
}

impl From<DataFusionError> for QueryError {
    fn from(error: DataFusionError) -> QueryError {
        match error.find_root() {
            DataFusionError::ResourcesExhausted(_) => QueryError::OutOfMemory,
            DataFusionError::External(cause) => {
                damage(&**cause).map_or_else(|| QueryError::Failed(plain_message(&error)), Into::into)
            }
            _ => QueryError::Failed(plain_message(&error)),
        }
    }
}

impl From<arrow::error::ArrowError> for QueryError {
    fn from(error: arrow::error::ArrowError) -> QueryError {
        DataFusionError::from(error).into()
    }
}

impl From<StoreError> for QueryError {
    fn from(error: StoreError) -> QueryError {
        QueryError::Mart(error.into())
    }
}
