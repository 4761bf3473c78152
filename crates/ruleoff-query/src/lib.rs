//! The warehouse, the mart and the system tables in SQL, and their export. It takes queries only, over those names and
//! never over a path.

mod bounded;
mod each_entity;
mod error;
mod output;
mod publish;
mod pushdown;
mod session;
mod statement;
mod stop;

mod tables;

pub use bounded::bounded;
pub use each_entity::{EachEntity, Prepared};
pub use error::{QueryError, Result};
pub use output::{
    Answer, Format, Output, SheetCell, Table, Writer, postgres_text, printable, query, spelled, unfit_for_sheet,
};
pub use publish::{HeldBack, ModelPublished, PublishReport, Unfresh, publish};
pub use session::{Batches, Doubt, Session, runtime, shared_runtime};
pub use statement::{Parameter, Tokens};
pub use stop::Stop;
pub use tables::{CATALOG, Met, SCHEMAS};
