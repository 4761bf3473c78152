//! Which commit each input of a computation is read at.
//!
//! A build reads everything at the head. `explain` must read just what a stored field read, and a back-fill what the closed
//! cells of its date read. Both lay those cells' [`Read`]s end to end, and the first that covers a column counts:
//!
//! ```text
//! stored reads                        a new field, `quantity * quote.price * security.esg`
//! positions   quantity   at 5         quantity   at 5
//! prices      price      at 5         price      at 5
//!                                     esg        at the head, as no read covers it
//! ```
//!
//! The set then gives the stamp of what was computed by it, so the new field records 5 and the head in its turn.

use std::collections::BTreeMap;
use std::hash::Hash;
use std::sync::Arc;

use ruleoff_schema::{CommitId, EFFECTIVE_DATE, END_DATE, Fingerprint, SOURCE};
use ruleoff_store::{Built, Read, ReadExtent, Stamp, Via};

use crate::model::{CompiledLookup, CompiledModel, Needs};

/// The commit as of which a cell's set of base rows is read, and the source that supplies them if that is settled.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct RowsAt {
    pub commit: CommitId,
    pub source: Option<Arc<str>>,
}

/// By default, everything is read at the head.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct ReadSet {
    pub rows: Option<RowsAt>,
    /// Of the base rows. They count only where `rows` is given.
    columns: BTreeMap<String, CommitId>,
    /// What lookups go by.
    others: Vec<Arc<Read>>,
}

impl ReadSet {
    pub fn with_rows(rows: Option<RowsAt>) -> ReadSet {
        ReadSet { rows, ..ReadSet::default() }
    }

    /// The rows that a part of a cell was computed over.
    pub fn of_rows(stamp: &Stamp, built: &Built) -> ReadSet {
        ReadSet::with_rows(Some(RowsAt { commit: stamp.rows_at(), source: Some(built.source.clone()) }))
    }

    /// Has base columns read at these commits, unless they have theirs already.
    pub fn add_columns<'c>(&mut self, columns: impl IntoIterator<Item = (&'c String, CommitId)>) {
        for (column, at) in columns {
            self.columns.entry(column.clone()).or_insert(at);
        }
    }

    /// Has lookups read as these did, where no earlier read covers them.
    pub fn add_lookups(&mut self, reads: impl IntoIterator<Item = Arc<Read>>) {
        for read in reads {
            if !self.others.contains(&read) {
                self.others.push(read);
            }
        }
    }

    pub fn add_lookups_of(&mut self, stamp: &Stamp) {
        self.add_lookups(stamp.reads.iter().filter(|read| matches!(read.via, Via::Lookup { .. })).cloned());
    }

    /// `None` is the head.
    pub fn column_at(&self, model: &CompiledModel, column: &str) -> Option<CommitId> {
        let rows = self.rows.as_ref()?;
        // A parent's cell is one version, and what a query or a period gives cannot be taken apart unless a cell has done so.
        let is_whole = model.parent.is_some() || self.columns.is_empty() && !model.is_one_batch();
        if is_whole { Some(rows.commit) } else { self.columns.get(column).copied() }
    }

    /// The read that a lookup goes by for a column or, given none, to find its key.
    fn covering(&self, lookup: &CompiledLookup, column: Option<&String>) -> Option<&Read> {
        let covers = |read: &&Arc<Read>| {
            read.relation == lookup.stored_as && column.is_none_or(|column| read.columns.contains(column))
        };
        let is_namesake = |read: &&Arc<Read>| matches!(&read.via, Via::Lookup { name, .. } if *name == lookup.name);
        match self.others.iter().filter(covers).find(is_namesake).or_else(|| self.others.iter().find(covers)) {
            Some(read) => Some(read),
            // These tell of the row that was found, so they must come from that very row.
            None if column.is_some_and(|name| [EFFECTIVE_DATE, END_DATE, SOURCE].contains(&name.as_str())) => {
                self.covering(lookup, None)
            }
            None => None,
        }
    }

    /// A lookup's columns, gathered by the commit and rule that they are read by. The first read finds the key.
    pub fn of_lookup<'c>(
        &self,
        lookup: &CompiledLookup,
        columns: impl IntoIterator<Item = &'c String>,
        head: CommitId,
    ) -> Vec<Read> {
        let mut reads: Vec<Read> = Vec::new();
        for column in std::iter::once(None).chain(columns.into_iter().map(Some)) {
            let (at, sources) =
                self.covering(lookup, column).map_or((head, &lookup.sources), |read| (read.at, &read.sources));
            match reads.iter_mut().find(|read| read.at == at && read.sources == *sources) {
                Some(read) => read.columns.extend(column.cloned()),
                None => reads.push(Read {
                    relation: lookup.stored_as.clone(),
                    extent: if lookup.relation.is_some() { ReadExtent::OwnDay } else { ReadExtent::Whole },
                    via: Via::Lookup { name: lookup.name.clone(), definition: lookup.definition },
                    sources: sources.clone(),
                    has_own_rule: lookup.has_own_rule,
                    columns: column.into_iter().cloned().collect(),
                    at,
                }),
            }
        }
        reads
    }

    /// The stamp of a part of a cell that is computed now.
    pub fn stamp(&self, model: &CompiledModel, needs: &Needs, definition: Fingerprint, head: CommitId) -> Stamp {
        // A model that is built from another reads it as the same commit leaves it.
        let latest = if model.parent.is_some() { CommitId::PENDING } else { head };
        let columns =
            needs.inputs.iter().map(|column| (column.clone(), self.column_at(model, column).unwrap_or(latest)));
        let base =
            Read::of_base_rows(&model.base_reads, self.rows.as_ref().map_or(latest, |rows| rows.commit), columns);
        let lookups =
            needs.looked.iter().flat_map(|(&lookup, columns)| self.of_lookup(&model.lookups[lookup], columns, head));
        let reads = base.into_iter().chain(lookups).map(Arc::new).collect();
        Stamp { definition, reads, computed: CommitId::PENDING, changed: CommitId::PENDING }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::tests::compiled;

    const MODEL: &str = "from = 'positions'
lookups.quote = { table = 'prices', on = 'security_id' }
fields.old = 'quantity * quote.price'
fields.new = 'quantity * book_cost * quote.price'
fields.dated = \"quote.currency || quote.source\"";

    /// What a field records, if it is back-filled at commit 9 beside `old`, which was built at commit 5.
    fn recorded(field: &str) -> Vec<String> {
        let mart = compiled(&[("m", MODEL)]);
        let model = &mart.models[0];
        let stamp = |set: &ReadSet, name, head| {
            set.stamp(model, &model.field(name).unwrap().1.needs, Fingerprint(0), CommitId(head))
        };
        let (old, mut set) = (
            stamp(&ReadSet::default(), "old", 5),
            ReadSet::with_rows(Some(RowsAt { commit: CommitId(5), source: None })),
        );
        set.add_columns(old.base_columns());
        set.add_lookups_of(&old);
        stamp(&set, field, 9)
            .reads
            .iter()
            .map(|read| format!("{}({}) {}", read.relation, read.columns.join(" "), read.at))
            .collect()
    }

    #[test]
    fn a_column_that_was_read_is_read_alike_and_any_other_at_the_head() {
        assert_eq!(recorded("new"), ["positions(quantity security_id) 5", "positions(book_cost) 9", "prices(price) 5"]);
    }

    #[test]
    fn the_source_of_a_row_is_that_of_the_row_that_was_found() {
        assert_eq!(recorded("dated"), ["positions(security_id) 5", "prices(source) 5", "prices(currency) 9"]);
    }
}
