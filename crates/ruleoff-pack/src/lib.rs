//! The report that goes to the client. A pack's queries run for each entity, all at one commit, and their rows become a page
//! or a workbook. Neither has the time of its making in it, so the same commit gives the same bytes.

mod chart;
mod document;
mod format;
mod make;
mod page;
mod wording;
mod workbook;

pub use make::{Made, Medium, Order, Unready, check, make};

#[derive(Debug, thiserror::Error)]
pub enum PackError {
    #[error(transparent)]
    Project(#[from] ruleoff_schema::ProjectError),
    #[error(transparent)]
    Query(#[from] ruleoff_query::QueryError),
}

type Result<T> = std::result::Result<T, PackError>;

/// For a fault of a library's that no input should cause.
fn broken(error: impl std::fmt::Display) -> PackError {
    ruleoff_query::QueryError::Failed(format!("cannot lay the pack out: {error}")).into()
}
