//! The warehouse, the mart and the system tables in SQL, and their export. It takes queries only, over those names and
//! never over a path.

mod bounded;
mod error;
mod output;
mod publish;
mod session;
mod statement;
mod subtotals;
mod tables;

pub use bounded::bounded;
pub use error::{QueryError, Result};
pub use output::{Answer, Format, Output, Writer, postgres_text, printable, query, spelled};
pub use publish::{ModelPublished, PublishReport, publish};
pub use session::{Batches, Doubt, Session, runtime};
pub use statement::{Parameter, Tokens};
pub use tables::{CATALOG, SCHEMAS};
