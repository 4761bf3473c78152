//! Hands one cell's inputs to a calculation. A batch that is stored in parts is read a part at a time, when asked for.

use ruleoff_column::{Column, Exact, Heading, Rows};
use ruleoff_expr::{Failure, QueryResult};
use ruleoff_schema::{Fingerprint, Type};
use ruleoff_store::FILE;

use super::ModelInput;
use crate::error::{MartError, Result};
use crate::extension::{Calculated, Extension, Inputs, Part, Uncalculated};
use crate::frame::MEMBER_PATH;
use crate::model::{CompiledInput, Plan};
use crate::step::Step;
use crate::warehouse::Piece;

/// A server holds on to results, so larger ones are worked out each time.
const MOST_ROWS_KEPT: usize = 1 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Purpose {
    Compute,
    Explain,
}

impl ModelInput<'_> {
    /// To find a cell stale takes today's result, and to build it then takes the same. Files never change, so they identify it.
    pub(super) fn calculated(&self, plan: &Plan, name: &str, pieces: &[Piece]) -> Result<QueryResult> {
        let (mart, model) = (self.warehouse.mart, &self.model.name);
        let mut read = Fingerprint::of(format!("{} {:?} {pieces:?}", self.date, self.warehouse.head.upgrade()));
        for input in plan.inputs.iter().filter(|input| input.relation.is_none()) {
            let segments = self.warehouse.references.segments(&input.declared.from)?;
            read = read.and_all(segments.iter().map(|segment| format!("{segment:?}")));
        }
        let key = (model.clone(), read);
        let result =
            mart.calculated.get(key.clone(), 2, |(other, _)| other == model, || self.calculate(plan, name, pieces))?;
        if result.as_ref().as_ref().is_ok_and(|(rows, _)| rows.len() > MOST_ROWS_KEPT) {
            mart.calculated.retain(|other| *other != key);
        }
        Ok((*result).clone())
    }

    fn calculate(&self, plan: &Plan, name: &str, pieces: &[Piece]) -> Result<QueryResult> {
        let columns = self
            .with_inputs((plan, name), pieces, Purpose::Compute, |extension, inputs| (extension.calculate)(inputs))?;
        Ok(columns.map(|columns| {
            let len = columns.first().map_or(0, Column::len);
            let with = |rows: Rows, (heading, column): (&Heading, Column)| rows.with(heading.clone(), column);
            (plan.columns.iter().zip(columns).fold(Rows::new(len), with), vec![len])
        }))
    }

    /// The working of a column in the row that has `key`.
    pub fn working(&self, plan: &Plan, name: &str, pieces: &[Piece], key: &[&str], column: &str) -> Result<Step> {
        let step = self.with_inputs((plan, name), pieces, Purpose::Explain, |extension, inputs| {
            (extension.explain)(inputs, key, column)
        })?;
        Ok(step.unwrap_or_else(|Failure(why)| Step {
            detail: Some(format!("it cannot be worked out again: {why}")),
            ..Step::default()
        }))
    }

    fn with_inputs<T>(
        &self,
        (plan, calculation): (&Plan, &str),
        pieces: &[Piece],
        purpose: Purpose,
        run: impl FnOnce(Extension, &Inputs) -> Calculated<T>,
    ) -> Result<std::result::Result<T, Failure>> {
        let (mart, date) = (self.warehouse.mart, self.date);
        let lacking = || {
            MartError::refused(format!("this program does not have the calculation `{calculation}`"), "use `ruleoff`")
        };
        let extension = mart.extension.ok_or_else(lacking)?;
        let rates = plan.inputs.iter().find(|input| input.declared.from.value == "fx_rates");
        let board = rates.map(|input| self.warehouse.rate_board(&input.sources, date)).transpose()?;
        let rate = |from: &str, to: &str| {
            let rate =
                board.as_ref().ok_or("there are no rates")?.lock().rate(from, to, date).map_err(|Failure(why)| why)?;
            let double = |number: Exact| Column::exact(number, None).doubles()[0];
            Ok(double(rate.times) / rate.over.map_or(1.0, double))
        };
        let parts = plan.inputs.iter().enumerate().map(|(index, input)| {
            (
                input.declared.name.as_str(),
                self.parts(input, pieces.iter().filter(|piece| piece.is_for(index)), purpose),
            )
        });
        match run(extension, &Inputs { calculation, project: &mart.project, date, parts: parts.collect(), rate: &rate })
        {
            Ok(result) => Ok(Ok(result)),
            Err(Uncalculated::Failed(why)) => Ok(Err(Failure(why))),
            Err(Uncalculated::Error(error)) => Err(error),
        }
    }

    fn parts<'p>(
        &'p self,
        input: &'p CompiledInput,
        pieces: impl Iterator<Item = &'p Piece>,
        purpose: Purpose,
    ) -> Vec<Part<'p>> {
        let Some(relation) = &input.relation else {
            return vec![Box::new(move || Ok(self.reference_rows(input)?.map_err(|Failure(why)| why)?))];
        };
        let part = |piece: Piece| -> Part {
            Box::new(move || {
                let headings = [&input.read[..], &[Heading::new(MEMBER_PATH, Type::Text)]].concat();
                let cell = [(&piece.entity, std::slice::from_ref(&piece))];
                let mut rows = self.warehouse.read_pieces(relation, &cell, &headings, &[])?.rows;
                if purpose == Purpose::Explain {
                    let (file, ranges) = (Heading::new(FILE, Type::Text), Vec::from_iter(piece.batch_rows()));
                    let files = self
                        .warehouse
                        .head
                        .store()
                        .read(&ranges, std::slice::from_ref(&file))
                        .map_err(MartError::from)?;
                    rows.set(file.clone(), files.column_or_nulls(&file));
                }
                Ok(rows)
            })
        };
        pieces.flat_map(Piece::parts).map(part).collect()
    }
}
