//! Fields and models that are finished with. Their values stay in their files, and in history.

mod drop_field;
mod drop_model;

use ruleoff_schema::CommitId;
use serde::Serialize;

pub use drop_field::drop_field;
pub use drop_model::{LostModel, drop_model, lost_models, refuse_lost_models};

#[derive(Debug, Serialize)]
pub struct Dropped {
    pub commit_id: CommitId,
    pub cells: usize,
    pub closed_cells: usize,
}
