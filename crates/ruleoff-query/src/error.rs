pub type Result<T> = std::result::Result<T, QueryError>;

#[derive(Debug, thiserror::Error)]
pub enum QueryError {
    /// It does not parse, or names what does not exist.
    #[error("{message}")]
    Invalid { message: String, hint: Option<String> },
    #[error("only queries are allowed")]
    NotAQuery,
    #[error("{0}")]
    Failed(String),
    #[error("cannot write the result: {0}")]
    Output(#[from] std::io::Error),
}
