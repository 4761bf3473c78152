//! Sensitivities under the FRTB Standardised Approach.
//!
//! A vector is stored as it was sent, and put on the regulatory vertices when it is read. An amount between two
//! vertices is shared between them, so the total stays:
//!
//! ```text
//! sent       1M: 120    9M: 200      4Y: -500
//!               |        /    \       /     \
//! vertices    0.25     0.5     1     3       5
//! read         120     100   100   -250    -250
//! ```
//!
//! Its files are loaded through [`EXTENSION`], which every load, undo and rework of a project must be given. The mart
//! is given [`MART_EXTENSION`], for the vertices and for capital.

mod capital;
mod classes;
mod derived;
mod load;
mod tenor;

pub use derived::{AMOUNTS, with_derived};
pub use load::EXTENSION;
pub use tenor::Tenor;

pub const MART_EXTENSION: ruleoff_mart::Extension = ruleoff_mart::Extension {
    derive: |project, table, wanted, read| with_derived(table, project.frtb, wanted, read),
    calculate: capital::calculate,
    explain: capital::explain,
};
