//! What the catalog's entries are of.

use ruleoff_schema::DateRange;

/// The kinds of catalog entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Shelf {
    /// The batches of one table and date that a commit changed.
    Batches,
    /// Reference rows that a commit added to one table, for a range of start dates.
    Segments,
    /// The cells of one model and date that a commit changed.
    Cells,
    /// The key and columns that a table's data was written with.
    Shapes,
    /// Columns that a model's cells have for the first time.
    Columns,
    /// A date through which one entity, or all, are closed, or after which they are open again.
    Closings,
    /// What a load left out, and why.
    Rejects,
    /// Spellings of sources and entities that a load brought for the first time.
    Names,
    /// Stand-ins for a better source that someone has accepted.
    StandIns,
    /// The journal: the lines that a load sent to one table, and why a commit changed tables.
    Sendings,
    Causes,
    /// A model whose cells a commit removed for good.
    Drops,
    /// A command that waits for a second author, or what became of it.
    Proposals,
    /// The entities that a command was about.
    Scopes,
    /// Fields that have another name from a commit on.
    Renames,
    /// The date before which a commit deleted closed cells and their batches.
    Purges,
}

const NAMES: [(Shelf, &str); 16] = [
    (Shelf::Batches, "batches"),
    (Shelf::Segments, "segments"),
    (Shelf::Cells, "cells"),
    (Shelf::Shapes, "shapes"),
    (Shelf::Columns, "columns"),
    (Shelf::Closings, "closings"),
    (Shelf::Rejects, "rejects"),
    (Shelf::Names, "names"),
    (Shelf::StandIns, "stand_ins"),
    (Shelf::Sendings, "sendings"),
    (Shelf::Causes, "causes"),
    (Shelf::Drops, "drops"),
    (Shelf::Proposals, "proposals"),
    (Shelf::Scopes, "scopes"),
    (Shelf::Renames, "renames"),
    (Shelf::Purges, "purges"),
];

impl Shelf {
    pub fn named(name: &str) -> Shelf {
        NAMES.into_iter().find(|&(_, known)| known == name).map_or(Shelf::Rejects, |(shelf, _)| shelf)
    }

    pub fn name(self) -> &'static str {
        NAMES[self as usize].1
    }
}

/// A part of the catalog: the entries of one table or model that touch some dates.
#[derive(Clone, Debug)]
pub(crate) struct Area {
    pub shelf: Shelf,
    pub name: String,
    pub dates: DateRange,
}
