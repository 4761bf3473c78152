//! What a load's errors left out, so that `close` can wait for it, and which earlier omissions the load makes good.
//!
//! An error is raised wherever its fault shows, and knows at most the row that it is about. `omissions` turns that into
//! tables, entities, dates and keys. What it cannot tell stays unknown, which holds up more closes and never fewer.
//! `mending` watches the rows that are accepted.

pub(crate) mod mending;
pub(crate) mod omissions;
