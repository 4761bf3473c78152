//! Years later: fields that get another name, and fields, models and dates that are finished with.

mod drop_field;
mod drop_model;
mod purge;
mod rename_field;
mod rewording;

use ruleoff_schema::CommitId;
use serde::Serialize;

pub use drop_field::drop_field;
pub use drop_model::{LostModel, drop_model, lost_models, refuse_lost_models};
pub use purge::{Purged, purge};
pub use rename_field::with_field_renamed;

#[derive(Debug, Serialize, utoipa::ToSchema)]
pub struct Dropped {
    pub commit_id: Option<CommitId>,
    pub model: String,
    /// `None` where the whole model went.
    pub field: Option<String>,
    pub cells: usize,
    pub closed_cells: usize,
}
