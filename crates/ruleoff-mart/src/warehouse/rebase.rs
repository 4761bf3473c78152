//! Money is stored in the base currency that the entity had on the row's date. A cell that reads days from before a
//! change of that currency gets their money converted at the rate of the day of the change.
//!
//! ```text
//! 10 Jan   100 USD ─┐
//! 20 Jan            ├─ USD becomes EUR, at 0.9       the month to 31 Jan has 90 + 50 EUR
//! 25 Jan    50 EUR ─┘
//! ```

use std::sync::Arc;

use ruleoff_expr::Rate;
use ruleoff_schema::{CommitId, Date, Edition};

use super::Warehouse;
use super::pieces::Piece;
use crate::error::Result;
use crate::model::{ENTITIES, Relation};

impl Warehouse<'_> {
    pub(super) fn may_rebase(&self, relation: &Relation) -> Result<bool> {
        let has_money = match relation {
            Relation::Table { name, .. } => self.mart.table(name).columns.iter().any(|column| column.money),
            Relation::Cells(model) => !self.mart.models[*model].money.is_empty(),
        };
        // Without a dated row, no currency has ever changed.
        let has_dated_rows =
            self.references.segments(ENTITIES)?.iter().any(|segment| segment.starts.last > Date::ALWAYS);
        Ok(has_money && has_dated_rows && self.head.edition() != Edition::First)
    }

    /// Marks the pieces that are to be converted for a cell whose date is `on`. Gives why that cannot be done, if it cannot.
    pub(super) fn rebase(
        &self,
        relation: &Relation,
        entity: &str,
        on: Date,
        pieces: &mut super::Pieces,
        changed: &mut CommitId,
    ) -> Result<Option<String>> {
        *changed = self.references.last_change_by(ENTITIES, on)?.max(*changed);
        let entity_facts = self.entity_facts()?;
        let Some(changes) = entity_facts.currency_changes.get(entity) else { return Ok(None) };
        let rates = match relation {
            Relation::Table { rates, .. } => rates.clone(),
            Relation::Cells(_) => self.mart.project.source_rule("fx_rates", None),
        };
        // From the last change back, so that each piece ends up with all the changes after its date.
        let mut into_latest = Rate::one();
        for (day, old, new) in changes.iter().rev().filter(|(day, ..)| *day <= on) {
            if pieces.iter().all(|piece| piece.date >= *day) {
                break;
            }
            *changed = self.references.last_change_by("fx_rates", *day)?.max(*changed);
            into_latest = match self.rate(&rates, old, new, *day)? {
                Ok(rate) => rate.then(&into_latest),
                Err(failure) => {
                    return Ok(Some(format!("{entity}'s base currency changed from {old} to {new}, and {failure}")));
                }
            };
            let rebased = Arc::new((old.clone(), into_latest.clone()));
            let marked = |piece: &Piece| Piece {
                rebased: (piece.date < *day).then(|| rebased.clone()).or(piece.rebased.clone()),
                ..piece.clone()
            };
            *pieces = super::Pieces::new(pieces.iter().map(marked).collect::<Vec<_>>());
        }
        Ok(None)
    }
}
