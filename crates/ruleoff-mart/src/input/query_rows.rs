//! Reads the inputs of a model's query for many cells, and runs it over them.

use ruleoff_column::{Heading, Rows, SortKeys};
use ruleoff_expr::{Failure, QueryInput};
use ruleoff_schema::{DateRange, counted};
use ruleoff_store::chunks_of;

use super::{InputFrame, ModelInput};
use crate::error::Result;
use crate::frame::{Entity, Frame};
use crate::model::{CompiledInput, Method, Plan};
use crate::warehouse::{BaseRows, Piece};

/// The inputs of cells that run together have about this many rows at most.
const ROWS_AT_ONCE: usize = 1 << 20;

impl ModelInput<'_> {
    /// A cell whose query fails has no rows.
    #[tracing::instrument(level = "debug", name = "query", skip_all)]
    pub(super) fn run_query(
        &self,
        plan: &Plan,
        cells: &[(&Entity, &BaseRows)],
        headings: &[Heading],
    ) -> Result<InputFrame> {
        let (mut frames, mut failures) = (Vec::new(), Vec::new());
        for cells in chunks_of(cells, ROWS_AT_ONCE, |(_, base_rows)| base_rows.row_count()) {
            let results = match &plan.method {
                Method::Sql(query, _) => {
                    let inputs =
                        plan.inputs.iter().enumerate().map(|(index, input)| self.query_input(index, input, cells));
                    match inputs.collect::<Result<Vec<_>>>()?.into_iter().collect::<std::result::Result<Vec<_>, _>>() {
                        Ok(inputs) => query.run(&inputs, cells.len()),
                        Err(failure) => vec![Err(failure); cells.len()],
                    }
                }
                Method::Calculation(name) => cells
                    .iter()
                    .map(|(_, base_rows)| self.calculated(plan, name, &base_rows.pieces))
                    .collect::<Result<_>>()?,
            };
            let mut entities = cells.iter().map(|&(entity, _)| entity.clone());
            for result in results {
                let frame = match result {
                    Ok((rows, sizes)) => {
                        Frame::new(rows, sizes.into_iter().zip(&mut entities).map(|(size, entity)| (entity, size)))
                    }
                    Err(failure) => {
                        let entity = entities.next().unwrap_or_default();
                        failures.push((entity.clone(), failure));
                        Frame::new(Rows::empty(&plan.columns), [(entity, 0)])
                    }
                };
                let frame = self.in_key_order(&frame, &mut failures);
                frames.push(frame.with_rows(frame.rows.only(headings)));
            }
        }
        frames.extend(frames.is_empty().then(|| Frame::new(Rows::empty(headings), [])));
        Ok(InputFrame { frame: Frame::concat(frames), failures })
    }

    fn query_input(
        &self,
        index: usize,
        input: &CompiledInput,
        cells: &[(&Entity, &BaseRows)],
    ) -> Result<std::result::Result<QueryInput, Failure>> {
        let Some(relation) = &input.relation else {
            return Ok(self.reference_rows(input)?.map(|rows| QueryInput { rows, ends: None }));
        };
        // A cell's pieces are in the order of its inputs.
        let own = cells.iter().map(|&(entity, base_rows)| {
            let before = |input: usize| {
                base_rows.pieces.partition_point(|piece| piece.input.as_ref().is_some_and(|(of, _)| *of < input))
            };
            (entity, &base_rows.pieces[before(index)..before(index + 1)])
        });
        let own: Vec<(&Entity, &[Piece])> = own.collect();
        // The key puts the rows in one order, so that a query which leaves ties open still gives one result.
        let needs_key = !own.iter().all(|(_, pieces)| Piece::are_as_stored(pieces));
        let is_needed = |heading: &&Heading| input.read.contains(heading) || needs_key && input.key.contains(heading);
        let headings: Vec<Heading> = input.headings.iter().filter(is_needed).cloned().collect();
        let frame = self.warehouse.read_pieces(relation, &own, &headings, &input.key)?;
        Ok(Ok(QueryInput { ends: Some(frame.cells().map(|(_, rows)| rows.end).collect()), rows: frame.rows }))
    }

    /// Of an input that is a reference table.
    pub(super) fn reference_rows(&self, input: &CompiledInput) -> Result<std::result::Result<Rows, Failure>> {
        let timeline = self.warehouse.references.whole_timeline(
            &input.declared.from,
            &input.sources,
            DateRange::day(self.date),
        )?;
        let spans: Vec<u32> = timeline.spans_on(self.date).collect();
        let mut disputed = input.read.iter().filter(|heading| timeline.has_disputes(&heading.name));
        Ok(match disputed.find_map(|heading| spans.iter().find_map(|&span| timeline.dispute(&heading.name, span))) {
            Some(dispute) => Err(Failure(dispute.into())),
            None => Ok(timeline.rows().only(&input.read).take(&spans)),
        })
    }

    /// A cell that has a key twice fails, and is left without rows.
    fn in_key_order(&self, frame: &Frame, failures: &mut Vec<(Entity, Failure)>) -> Frame {
        let names = || self.model.input_key.iter().map(|heading| &heading.name);
        let keys =
            names().filter_map(|name| frame.rows.get(name)).fold(SortKeys::of_groups(&frame.groups()), SortKeys::then);
        if keys.keys().is_sorted_by(|a, b| a < b) {
            return frame.clone();
        }
        let (mut order, mut failed) = (keys.order(), Vec::new());
        for run in keys.runs(&order).filter(|run| run.len() > 1) {
            let (row, cell) = (run[0] as usize, frame.cell_of(run[0] as usize));
            if failed.last() != Some(&cell) {
                let message = format!(
                    "the query gives {} for one key: {}",
                    counted(run.len(), "row"),
                    frame.rows.describe(row, names())
                );
                failures.push((frame.entities[cell].clone(), Failure(message)));
                failed.push(cell);
            }
        }
        order.retain(|&row| failed.is_empty() || failed.binary_search(&frame.cell_of(row as usize)).is_err());
        frame.take(&order)
    }
}
