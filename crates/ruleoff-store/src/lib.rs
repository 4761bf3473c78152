//! The store: immutable Parquet files, and a SQL catalog that says which of their rows are what, since which commit.
//!
//! ```text
//! catalog                                              files
//! commit 1  positions  31 Jan   F1 -> a[0..50]         a.parquet  F1 F1 F1 ... F2 F2
//!                               F2 -> a[50..80]
//! commit 2  positions  31 Jan   F1 -> b[0..51]         b.parquet  F1 F1 F1 ...
//! ```
//!
//! Nothing is ever updated. The state at a commit is every catalog row up to it, later ones over earlier ones: above,
//! F1 is in `a` at commit 1 and in `b` at commit 2, and F2 is in `a` at both. A commit writes and syncs its files, then
//! adds its catalog rows in one transaction, so a crash leaves at most files that nothing points to. Readers pin a
//! [`Snapshot`] and never wait for a writer.

mod accounts;
mod batch;
mod catalog;
mod cell;
mod chunks;
mod claim;
mod closing;
mod columns;
mod commit;
mod control;
mod draft;
mod error;
mod files;
mod history;
mod journal;
mod key_ranges;
mod known;
mod lock;
mod names;
mod open;
mod packing;
mod packs;
mod parquet;
mod proposals;
mod receipts;
mod rejects;
mod renames;
mod review;
mod runs;
mod shape;
mod snapshot;
mod stand_ins;
mod steps;
mod store;
mod summary;
mod trial;
mod upgrade;
mod upkeep;
mod users;
mod workers;

pub use accounts::{ACCOUNTS, AccountSpan};
pub use batch::{AccountMarks, Arrival, Batch, BatchKey, Gap, Marks};
pub use catalog::{FORMAT, Hindrance, silence};
pub use cell::{
    Built, Cell, CellLayout, EntityCells, FailedCheck, Read, ReadExtent, RestatedFor, Stamp, StoredField, Via,
    WaivedRow, Waiver, pack as pack_cells, unpack_pending as unpack_cells,
};
pub use chunks::chunks_of;
pub use claim::CommitMark;
pub use closing::{ClosedModel, Closing, Closings};
pub use commit::{Changes, Commit, MayConflict, Note};
pub use control::{Cancel, Control, Progress};
pub use draft::Scope;
pub use error::{Result, StoreError};
pub use files::{
    Bucket, DataFile, FileRecord, Listed, RowRange, Unfinished, Written, list_folders, sync_folder, write_whole,
};
pub use history::{
    COMMIT, FILE, Origin, REMOVED, STATED, Segment, Standing, Stated, Story, Timeline, TimelineSpec, Versions,
    key_column,
};
pub use journal::{Action, Cause, Effect, Sending};
pub use key_ranges::KeyRanges;
pub use known::Known;
pub use lock::{Lock, Writer};
pub use names::Names;
pub use open::unobserved;
pub use packs::{CellsRead, MadePack, PackFile};
pub use parquet::Reads;
pub use proposals::{Proposal, ProposalEvent, ProposalId, Proposed};
pub use receipts::Receipt;
pub use rejects::{
    Extent, Identifiers, KeptError, KeptReject, Omission, OmissionId, OpenOmission, RejectId, RejectLog, RejectState,
};
pub use renames::{RenamedIn, Renaming};
pub use review::{Ledger, Review, Tally, Writing};
pub use runs::{Bookmark, Run};
pub use snapshot::{BatchDay, CellDay, Snapshot};
pub use stand_ins::AcceptedStandIn;
pub use steps::{Observer, Step};
pub use store::Store;
pub use summary::Summary;
pub use trial::discard_trials;
pub use upgrade::{ModelOutline, Outliner, ReadsColumn};
pub use upkeep::{Affected, Compacted, Copied, Damage, Purge, Purging, Verified, migrate};
pub use users::User;
pub use workers::{all_cores, in_order, piped};
