//! The commit at which a closed cell's query is run for a new column.
//!
//! A query reads all its inputs at one commit. The latest will do at which all that was reported still holds, so that a
//! column which was loaded after the close is seen where it can be:
//!
//! ```text
//! the head  ─►  the closing, or the last restatement  ─►  the commit that the cell's rows were read at
//! ```

use ruleoff_column::Heading;
use ruleoff_schema::{CommitId, DateRange};
use ruleoff_store::{Read, ReadExtent, Stamp, Timeline, TimelineSpec};

use super::BackFill;
use super::closed_cell::ClosedCell;
use crate::error::Result;
use crate::frame::Frame;
use crate::input::ModelInput;
use crate::model::CompiledModel;
use crate::read_set::RowsAt;
use crate::stale::Assessed;

impl BackFill<'_> {
    /// `None` is the head. `rows` are those that the cell has.
    pub(super) fn for_new_columns(
        &self,
        model: usize,
        cell: &Assessed,
        rows: &RowsAt,
        closed: &[ClosedCell],
    ) -> Result<Option<CommitId>> {
        let (compiled, head, entity) = (&self.mart().models[model], self.survey.head(), &cell.entity);
        let (Some(built), Some(closing)) = (cell.built(), self.survey.closings.covering(entity, self.date)) else {
            return Ok(None);
        };
        let was_read = |heading: &&Heading| {
            let mut columns = built.layout.stamps().flat_map(Stamp::base_columns);
            compiled.input_key.contains(heading) || columns.any(|(name, _)| *name == heading.name)
        };
        let headings: Vec<Heading> = compiled.inputs.iter().filter(was_read).cloned().collect();
        let result_at = |commit| -> Result<Option<Frame>> {
            let Some(base_rows) = self.base_rows_at(model, &RowsAt { commit, ..rows.clone() }, entity)? else {
                return Ok(None);
            };
            let then = self.warehouse_at(commit)?;
            Ok(Some(ModelInput::new(&then, compiled, self.date).read(&[(entity, &base_rows)], &headings)?.frame))
        };
        let Some(old) = result_at(rows.commit)? else { return Ok(None) };

        // The query may have been edited. Its old columns vouch for the cell's inputs only if they still give what is stored.
        let is_stored = |heading: &Heading| {
            compiled.input_key.contains(heading)
                || built.layout.fields.iter().any(|field| field.name == heading.name && field.ty == heading.ty)
        };
        let vouches = headings.iter().all(is_stored)
            && Frame::of_cells(head.store(), &[(entity, built)], &headings)?.agrees_with(
                &old,
                &compiled.input_key,
                &headings,
            );
        let mut doubted = Vec::new();
        for other in closed {
            let is_doubted = if other.model == Some(model) { !vouches } else { self.has_moved(other, entity)? };
            if is_doubted {
                doubted.extend(other.reads().filter(|read| read.extent == ReadExtent::Whole));
            }
        }
        'commits: for at in [head.commit(), self.last_read(compiled, closed, closing.commit)?.max(closing.commit)] {
            for read in &doubted {
                if !self.is_same_reference(compiled, read, at)? {
                    continue 'commits;
                }
            }
            if self.has_reported_batches(compiled, closed, entity, at)?
                && result_at(at)?.is_some_and(|new| new.agrees_with(&old, &compiled.input_key, &headings))
            {
                return Ok(Some(at).filter(|&at| at != head.commit()));
            }
        }
        Ok(Some(rows.commit))
    }

    /// Whether the keys that a reference table had for a read have the same values at a commit, as far as `query` reads them too.
    fn is_same_reference(&self, query: &CompiledModel, read: &Read, at: CommitId) -> Result<bool> {
        let is_shared = |column: &&String| {
            query.base_reads.iter().any(|own| own.relation == read.relation && own.columns.contains(column))
        };
        let columns: Vec<String> = read.columns.iter().filter(is_shared).cloned().collect();
        if columns.is_empty() {
            return Ok(true);
        }
        let (table, key) = (self.mart().table(&read.relation), Heading::key_of(self.mart().table(&read.relation)));
        let mut values = Heading::of_table(table);
        values.retain(|heading| columns.contains(&heading.name));
        let names = table.column_names().filter(|name| key.iter().chain(&values).any(|heading| heading.name == *name));
        let spec = TimelineSpec::new(
            table,
            read.sources.clone(),
            names.map(String::from).collect(),
            DateRange::day(self.date),
        );
        let frame_at = |commit| -> Result<Frame> {
            let timeline = Timeline::read(&self.survey.head().earlier(commit), table, &spec)?;
            let spans: Vec<u32> = timeline.spans_on(self.date).collect();
            Ok(Frame::new(timeline.rows().take(&spans), [(Default::default(), spans.len())]))
        };
        let found = self.same_references.get((Read { columns, ..read.clone() }, at), || {
            let (then, later) = (frame_at(read.at)?, frame_at(at)?);
            let matches = then.matches(&later, &key);
            let is_same = |heading: &Heading| {
                then.rows
                    .column_or_nulls(heading)
                    .equals(heading.ty, &later.rows.column_or_nulls(heading).take(&matches))
            };
            Ok(values.iter().all(is_same))
        })?;
        Ok(*found)
    }
}
