//! Reference rows over time.
//!
//! What is stored is what was sent: a start, perhaps an end, and the columns that the file had. Everything that depends
//! on a row's neighbours is worked out when it is read, so rows may arrive in any order. There are three steps:
//!
//! ```text
//! stored     VENDOR    1 Jan ...       name Acme, rating A        segments.rs: the latest of each key, source and start
//!            VENDOR    1 Mar ...       rating BB (name unstated)
//!            OVERRIDE  1 Feb - 10 Feb  rating AA
//!
//! versions   VENDOR    1 Jan - 29 Feb  Acme, A                    versions.rs: ends, and unstated columns inherited
//!            VENDOR    1 Mar ...       Acme, BB
//!            OVERRIDE  1 Feb - 10 Feb  null, AA
//!
//! timeline   1 Jan - 31 Jan  Acme, A                              merge.rs: sources merged by their rule
//!            1 Feb - 10 Feb  Acme, AA
//!            11 Feb - 29 Feb Acme, A
//!            1 Mar ...       Acme, BB
//! ```
//!
//! A source that sends its complete list for a date leaves a row without a key on that date. Every earlier row of that
//! source ends the day before, whenever it arrives; a key that is on the list has a new row to take over.
//!
//! A lookup is then a search among one key's spans.

mod keys;
mod merge;
pub(crate) mod segment_lists;
mod segments;
mod story;
mod timeline;
mod versions;

pub use keys::key_column;
pub use segments::{COMMIT, FILE, REMOVED, STATED, Segment, Stated};
pub use story::Story;
pub use timeline::{Origin, Standing, Timeline, TimelineSpec};
pub use versions::Versions;
