//! What a cell read: the record that staleness, back-fills and `explain` all go by.
//!
//! The set of a cell's rows has a list of reads, and so has each field. For `quantity * quote.price`, built at commit 5:
//!
//! ```text
//! relation    extent    via             columns    at
//! positions   own day   from            quantity   5
//! prices      whole     lookup `quote`  price      5
//! ```
//!
//! A read names its entities and dates relative to the cell, so that all cells of one build share one list.

use std::collections::BTreeMap;
use std::sync::Arc;

use ruleoff_schema::{CommitId, Fingerprint, SourceRule};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Read {
    /// A table, or the name that a model's cells are kept under.
    pub relation: String,
    pub extent: ReadExtent,
    pub via: Via,
    pub sources: SourceRule,
    /// The model chose those sources itself, and so says nothing of which the project prefers.
    pub has_own_rule: bool,
    /// With none, it read only which rows there are.
    pub columns: Vec<String>,
    /// [`CommitId::PENDING`] reads back as the commit that stored the cell.
    pub at: CommitId,
}

/// Which entities and dates were read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum ReadExtent {
    /// The cell's own entity and date.
    OwnDay,
    /// Its own entity, on days up to its own date: a period, or the last business day.
    OwnDays,
    /// Other entities, or only earlier dates.
    Elsewhere,
    /// A reference table, which has neither.
    Whole,
}

/// How the rows reached the cell's expressions.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Via {
    From,
    /// The result of the cell's own query, which takes the place of `from`.
    Query,
    /// An input of that query.
    Input,
    Lookup {
        name: String,
        definition: Fingerprint,
    },
}

/// How a part of a cell came about.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Stamp {
    pub definition: Fingerprint,
    /// The first is of the set of base rows.
    pub reads: Vec<Arc<Read>>,
    /// The commit that last computed the values.
    pub computed: CommitId,
    /// The commit that last found them different.
    pub changed: CommitId,
}

impl Read {
    /// Whether it is of the rows that the cell's expressions run over.
    pub fn is_of_base_rows(&self) -> bool {
        matches!(self.via, Via::From | Via::Query)
    }

    /// Whether it took in the batch or cell that the cell's own entity has in a relation on the cell's date.
    pub fn has_own_day_of(&self, relation: &str) -> bool {
        self.relation == relation && matches!(self.extent, ReadExtent::OwnDay | ReadExtent::OwnDays)
    }

    /// The reads by which some base rows are had as of one commit, and each of their `columns` as of its own. `pattern` is
    /// how the model reads base rows at any one commit: its `from`, or its query and then each input.
    pub fn of_base_rows(
        pattern: &[Read],
        rows_at: CommitId,
        columns: impl IntoIterator<Item = (String, CommitId)>,
    ) -> Vec<Read> {
        let mut by_commit = BTreeMap::from([((false, rows_at), Vec::new())]);
        columns.into_iter().for_each(|(column, at)| by_commit.entry((at != rows_at, at)).or_default().push(column));
        let mut reads = Vec::new();
        for ((_, at), columns) in by_commit {
            let Some((rows, inputs)) = pattern.split_first() else { break };
            reads.push(Read { columns, at, ..rows.clone() });
            reads.extend(inputs.iter().map(|input| Read { at, ..input.clone() }));
        }
        reads
    }
}

impl Stamp {
    /// The commit as of which the set of base rows was read.
    pub fn rows_at(&self) -> CommitId {
        self.reads.first().map_or(CommitId::NONE, |read| read.at)
    }

    /// The base columns that were read, each with its commit.
    pub fn base_columns(&self) -> impl Iterator<Item = (&String, CommitId)> {
        let reads = self.reads.iter().filter(|read| read.is_of_base_rows());
        reads.flat_map(|read| read.columns.iter().map(|column| (column, read.at)))
    }

    /// What the lookup of this name and definition read.
    pub fn looked_up<'s>(&'s self, lookup: &'s str, defined: Fingerprint) -> impl Iterator<Item = &'s Arc<Read>> {
        self.reads.iter().filter(move |read| matches!(&read.via, Via::Lookup { name, definition } if name == lookup && *definition == defined))
    }
}
