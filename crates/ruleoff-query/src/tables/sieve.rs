//! Puts a query's conditions to a scan's rows while their texts are still codes, so that only those which pass are spelled
//! out for DataFusion. It puts the conditions again, so one that cannot be worked out here is just passed over.

use std::sync::Arc;

use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::logical_expr::{Expr, LogicalPlanBuilder, LogicalTableSource};
use ruleoff_column::{Heading, Rows};
use ruleoff_expr::{CellRows, ColumnPlan};

use super::filters::{Filters, date_heading, entity_heading};
use super::listing::Listing;
use super::schema_of;
use crate::pushdown::is_cheap;

pub struct Sieve {
    /// Those that the conditions name.
    headings: Vec<Heading>,
    /// It gives a column for each condition.
    plan: ColumnPlan,
}

impl Sieve {
    pub fn new(filters: &Filters, scanned: &[Heading]) -> Option<Sieve> {
        let names = |condition: &Expr, heading: &Heading| {
            condition.column_refs().iter().any(|column| column.name == heading.name)
        };
        // Those on just the entity and date have chosen the parts already.
        let is_of_rows = |condition: &&Expr| {
            let mut stored = scanned.iter().filter(|heading| ![entity_heading(), date_heading()].contains(heading));
            is_cheap(condition) && stored.any(|heading| names(condition, heading))
        };
        let conditions: Vec<&Expr> = filters.conditions.iter().filter(is_of_rows).collect();
        let is_named = |heading: &&Heading| conditions.iter().any(|condition| names(condition, heading));
        let headings: Vec<Heading> = scanned.iter().filter(is_named).cloned().collect();
        let table = Arc::new(LogicalTableSource::new(schema_of(&headings)));
        let columns = conditions
            .iter()
            .enumerate()
            .map(|(place, &condition)| unnormalize_col(condition.clone()).alias(place.to_string()));
        let plan =
            LogicalPlanBuilder::scan("piece", table, None).and_then(|scan| scan.project(columns)?.build()).ok()?;
        let state = filters.session.as_any().downcast_ref::<SessionState>().filter(|_| !conditions.is_empty())?;
        Some(Sieve { headings, plan: ColumnPlan::lower(&plan, state)? })
    }

    /// The other columns are read only if any row passes.
    pub fn read(&self, listing: &Listing, parts: &[usize], wanted: &[Heading]) -> Result<Rows> {
        let named = listing.read(parts, &self.headings)?;
        let columns = self.headings.iter().map(|heading| named.column_or_nulls(heading)).collect();
        let verdicts =
            self.plan.run(&[CellRows::shared(columns, named.len())], 1).map_or(Vec::new(), |verdicts| verdicts.columns);
        let passes = verdicts.iter().map(|verdict| verdict.truths()).reduce(|a, b| &a & &b);
        let passing: Option<Vec<u32>> = passes.map(|passes| passes.set_indices_u32().collect());
        if passing.as_ref().is_some_and(Vec::is_empty) {
            return Ok(Rows::empty(wanted));
        }
        let others: Vec<Heading> = wanted.iter().filter(|heading| !self.headings.contains(heading)).cloned().collect();
        let all = named
            .iter()
            .fold(listing.read(parts, &others)?, |all, (heading, column)| all.with(heading.clone(), column.clone()));
        Ok(passing.map_or_else(|| all.clone(), |rows| all.take(&rows)))
    }
}
