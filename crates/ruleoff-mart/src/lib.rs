//! The mart: compiles models, finds which cells are stale, and builds them.
//!
//! Its modules stack. Each imports only those that stand above it here:
//!
//! ```text
//! error  cache  by_entity  frame          rows of many cells in memory
//! step  extension                         what code outside the mart works out for it
//! model  selection  read_set              what is to be computed, and as of which commits
//! row_keys  row_diff                      a cell's rows by name, and how two versions of them differ
//! references  warehouse                   what is stored, as of one commit
//! evaluate  input                         a model's expressions, and the rows that they run over
//! stale  rejects                          how each cell stands
//! build                                   brings cells up to date
//! report  diff  recheck  explain  status  plan   the commands that only look
//! ruling  retire                          those that bear on what was reported
//! visibility                              all of that for a role that is limited to some entities
//! audit  month_end                        the record of it, and how each entity stands for a close
//! ```

mod audit;
mod build;
mod by_entity;
mod cache;
mod diff;
mod error;
mod evaluate;
mod explain;
mod extension;
mod frame;
mod input;
mod model;
mod month_end;
mod plan;
mod read_set;
mod recheck;
mod references;
mod rejects;
mod report;
mod retire;
mod row_diff;
mod row_keys;
mod ruling;
mod selection;
mod stale;
mod status;
mod step;
mod visibility;
mod warehouse;

pub use audit::{Accepted, Audit, Break, ClosingOf, History, Restated, Signature, Version};
pub use build::{
    BuildOptions, BuildReport, CellFailure, Cluster, Estimate, FailingCheck, Miss, ModelReport, Order, build,
    run_portion, tidy_up,
};
pub use diff::{CellDiff, diff};
pub use error::{MartError, Result};
pub use explain::{Explanation, Question, Unfolding, explain};
pub use extension::{Calculated, Extension, Inputs, Part, ReadStored, Uncalculated};
pub use frame::{MEMBER_ID, MEMBER_PATH};
pub use model::{CHECK, CompiledCheck, CompiledModel, Mart, outline};
pub use month_end::{Standings, standings};
pub use plan::{ModelPlan, Plan, plan};
pub use recheck::{Mismatch, Rechecked, recheck};
pub use references::RateBoard;
pub use report::report;
pub use retire::{
    Dropped, LostModel, Purged, drop_field, drop_model, lost_models, purge, refuse_lost_models, with_field_renamed,
};
pub use row_diff::{Change, FieldDiff, RowDiff, keep_telling_rows};
pub use ruling::{
    CellChange, CloseReport, Differences, Effect, Involvement, ModelPreview, Outcome, Preview, RejectName,
    ReopenReport, Touched, WaiveReport, Waiving, close, reopen, restate, waive, waive_rejects, whom,
};
pub use selection::Selection;
pub use stale::{Assessed, Day, StandIn, State, Survey, USUAL_SOURCE};
pub use status::{Attention, CheckStatus, ModelStatus, Status, status};
pub use step::Step;
pub use visibility::{CrossEntityModels, Visibility};
