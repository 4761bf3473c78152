//! Uses a query's conditions on entity and date to choose cells and batches before any file is opened.

use std::collections::BTreeSet;

use arrow::datatypes::{Field, Schema};
use datafusion::catalog::Session;
use datafusion::common::DFSchema;
use datafusion::error::Result;
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::physical_expr::utils::{Guarantee, LiteralGuarantee};
use ruleoff_column::{Column, Heading, Rows, arrow_type};
use ruleoff_schema::{Date, DateRange, EFFECTIVE_DATE, ENTITY_ID, Type};

use super::scan::batch_of;

pub struct Filters<'a> {
    pub session: &'a dyn Session,
    pub conditions: &'a [Expr],
}

pub fn entity_heading() -> Heading {
    Heading::new(ENTITY_ID, Type::Text)
}

pub fn date_heading() -> Heading {
    Heading::new(EFFECTIVE_DATE, Type::Date)
}

impl Filters<'_> {
    /// The conditions that name no other columns than `headings`, ready to evaluate.
    fn on(&self, headings: &[Heading]) -> Result<Vec<std::sync::Arc<dyn datafusion::physical_expr::PhysicalExpr>>> {
        let fields: Vec<Field> =
            headings.iter().map(|heading| Field::new(&heading.name, arrow_type(heading.ty), true)).collect();
        let schema = DFSchema::try_from(Schema::new(fields))?;
        let applies = |condition: &&Expr| {
            !condition.is_volatile()
                && condition
                    .column_refs()
                    .iter()
                    .all(|column| headings.iter().any(|heading| heading.name == column.name))
        };
        // One that cannot stand alone, such as a subquery, is still applied to the rows afterwards.
        let conditions = self.conditions.iter().filter(applies);
        Ok(conditions
            .filter_map(|condition| self.session.create_physical_expr(unnormalize_col(condition.clone()), &schema).ok())
            .collect())
    }

    /// For each row, whether it may meet the conditions.
    fn allow(&self, rows: &Rows) -> Result<Vec<bool>> {
        let (headings, mut allowed) = (rows.headings(), vec![true; rows.len()]);
        for condition in self.on(&headings)? {
            if let Ok(holds) = condition.evaluate(&batch_of(rows, &headings)?) {
                let holds = Column::from_arrow(&holds.into_array(rows.len())?)?;
                allowed.iter_mut().enumerate().for_each(|(row, allowed)| *allowed &= holds.is_true(row));
            }
        }
        Ok(allowed)
    }

    /// The range that holds those of `dates` that the query may want.
    pub fn date_range(&self, dates: Vec<Date>) -> Result<Option<DateRange>> {
        let allowed = self.allow(
            &Rows::new(dates.len()).with(date_heading(), Column::whole(dates.iter().map(|date| date.days()).collect())),
        )?;
        Ok(DateRange::spanning(dates.into_iter().zip(allowed).filter(|&(_, allowed)| allowed).map(|(date, _)| date)))
    }

    /// Keeps the items whose entity and date the query may want.
    pub fn retain<T>(&self, items: &mut Vec<T>, place: impl Fn(&T) -> (&str, Date)) -> Result<()> {
        if self.conditions.is_empty() {
            return Ok(());
        }
        let entities = Column::from_texts(items.iter().map(|item| Some(place(item).0)));
        let dates = Column::whole(items.iter().map(|item| place(item).1.days()).collect());
        let mut allowed = self
            .allow(&Rows::new(items.len()).with(entity_heading(), entities).with(date_heading(), dates))?
            .into_iter();
        items.retain(|_| allowed.next() == Some(true));
        Ok(())
    }

    /// The values that the conditions confine a text column to. Empty where they do not.
    pub fn confined(&self, column: &str) -> Result<BTreeSet<String>> {
        let conditions = self.on(&[Heading::new(column, Type::Text)])?;
        let among =
            conditions.iter().flat_map(LiteralGuarantee::analyze).find(|known| known.guarantee == Guarantee::In);
        Ok(among
            .iter()
            .flat_map(|known| &known.literals)
            .filter_map(|value| Some(value.try_as_str()??.to_string()))
            .collect())
    }
}
