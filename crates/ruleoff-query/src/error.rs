use datafusion::error::DataFusionError;
use ruleoff_expr::plain_message;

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
    Mart(#[from] ruleoff_mart::MartError),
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
            _ => QueryError::invalid(plain_message(&error)),
        }
    }
}

impl From<DataFusionError> for QueryError {
    fn from(error: DataFusionError) -> QueryError {
        match error.find_root() {
            DataFusionError::ResourcesExhausted(_) => QueryError::OutOfMemory,
            _ => QueryError::Failed(plain_message(&error)),
        }
    }
}

impl From<arrow::error::ArrowError> for QueryError {
    fn from(error: arrow::error::ArrowError) -> QueryError {
        DataFusionError::from(error).into()
    }
}

impl From<ruleoff_store::StoreError> for QueryError {
    fn from(error: ruleoff_store::StoreError) -> QueryError {
        QueryError::Mart(error.into())
    }
}
