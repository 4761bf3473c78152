//! The one way into a Ruleoff project. The command line, the HTTP API and the PostgreSQL protocol only parse and print. Each
//! rule, such as a role's limits or the need for a reason, is enforced behind the handle [`Ruleoff`], and each fault is an
//! [`Error`].
//!
//! ```
//! use ruleoff_api::{Cancel, Close, Format, Kind, LoadOptions, Ruleoff, Selection};
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let scratch = tempfile::tempdir()?;
//! # let (folder, file) = (scratch.path(), scratch.path().join("positions.csv"));
//! std::fs::write(&file, "entity_id,effective_date,security_id,quantity,market_value\nF1,2024-01-31,ACME,10,250.50\n")?;
//!
//! let project = Ruleoff::init(folder)?.acting_as("accounting");
//! assert!(project.load([&file], LoadOptions::default())?.rejects.is_empty());
//! assert!(project.build(Selection::all())?.failures.is_empty());
//! project.close(Close::through("2024-01-31".parse()?))?;
//!
//! let mut csv = Vec::new();
//! project.query("select market_value from mart.fund_summary")?.write(Format::Csv { verbatim: false }, &mut csv)?;
//! assert_eq!(csv, b"market_value\n250.50\n");
//!
//! // A closed number changes only for a reason.
//! assert_eq!(project.restate(Selection::all(), " ").unwrap_err().kind, Kind::Wrong);
//!
//! // Any thread may cancel a handle's work.
//! let cancel = Cancel::default();
//! let watched = project.with_progress(|progress| eprintln!("{progress:?}")).cancelled_by(cancel.clone());
//! cancel.raise();
//! assert_eq!(watched.status(Selection::all()).unwrap_err().kind, Kind::Stopped);
//! # Ok(())
//! # }
//! ```

mod building;
pub mod credentials;
mod difference;
mod error;
mod feeds;
mod folder;
mod grid;
mod handle;
mod jobs;
mod keys;
mod library;
mod loading;
mod log;
mod month_end;
mod outgoing;
mod overview;
mod packs;
mod querying;
mod reading;
mod renaming;
mod ruling;
mod testing;
mod timeline;
mod trial_files;
mod undoing;
mod upkeep;
mod users;

pub use error::{Error, Kind, Result};
pub use feeds::{draft_feed, feeds};
pub use folder::{Check, run_portion};
pub use grid::Grid;
pub use handle::Ruleoff;
pub use keys::FoundKeys;
pub use library::{Added, STARTER, library, write_file};
pub use log::{LogKind, LogPage, LogSearch, LoggedInFull};
pub use month_end::MonthEnd;
pub use overview::{Outline, Overview};
pub use packs::{OutdatedPack, PackOrder, PackOutline, Packed, PackedFile};
pub use querying::{Query, Report};
pub use renaming::Renamed;
pub use ruleoff_load::{BatchSource, LoadOptions, LoadReport, Reject, Source, TableReport, task_status_response};
pub use ruleoff_mart::{
    Attention, BuildOptions, BuildReport, CellDiff, CellFailure, Change, CloseReport, Cluster, Dropped, Estimate,
    Explanation, FieldDiff, History, Involvement, Mart, ModelPlan, ModelPreview, ModelReport, ModelStatus, Order, Plan,
    Preview, Purged, Question, Rechecked, RejectName, ReopenReport, RowDiff, Selection, Signature, State, Status, Step,
    Touched, Unfolding, Version, WaiveReport, Waiving, keep_telling_rows,
};
pub use ruleoff_pack::Medium;
pub use ruleoff_query::{
    Answer, Doubt, Format, ModelPublished, Parameter, PublishReport, Session, Table, Tokens, Unfresh, printable,
    spelled,
};
pub use ruleoff_schema::Charset;
pub use ruleoff_store::{
    Affected, Cancel, Commit, Compacted, Copied, Damage, Known, Progress, ProposalId, User, Verified, all_cores,
    discard_trials,
};
pub use ruling::{Close, Done, JOB, Rejected, Ruled, Signing};
pub use testing::{Mismatched, Tested};
pub use timeline::KeyTimeline;
pub use undoing::Undone;
pub use upkeep::Upgraded;
pub use users::Password;
