//! The values behind an [`Effect`](super::Effect): what a restatement changes, or what a waiver leaves unchanged.

use std::collections::BTreeMap;

use ruleoff_schema::Date;
use ruleoff_store::{Cell, Snapshot};
use serde::Serialize;
use utoipa::ToSchema;

use super::effect::{Effect, Involvement, Touched};
use crate::error::Result;
use crate::frame::Entity;
use crate::row_diff::{RowDiff, keep_telling_rows, stored_diffs};

const MOST_CELLS: usize = 200;
const MOST_ROWS: usize = 50;

#[derive(Debug, Default, Serialize, ToSchema)]
pub struct Differences {
    /// Those with other values, among the first 200 that the command touches.
    pub cells: Vec<CellChange>,
    /// How many more it touches.
    pub unlisted: usize,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct CellChange {
    #[serde(flatten)]
    pub cell: Touched,
    /// The 50 that change most.
    pub rows: Vec<RowDiff>,
    pub unlisted_rows: usize,
}

impl Effect {
    /// How its cells differ between two states of the store.
    pub fn differences(&self, snapshots: [&Snapshot; 2]) -> Result<Differences> {
        let is_changed = |cell: &&Touched| matches!(cell.involvement, Involvement::Named | Involvement::Follows);
        let mut touched: Vec<&Touched> = self.cells.iter().filter(is_changed).collect();
        // The order of the models stays, so a total comes after its details.
        touched.sort_by_key(|&cell| (cell.effective_date, &cell.entity_id));
        touched.dedup_by_key(|&mut cell| (cell.effective_date, &cell.entity_id, &cell.stored_as));
        let unlisted = touched.drain(MOST_CELLS.min(touched.len())..).count();
        let mut days: BTreeMap<(&str, Date), Vec<BTreeMap<Entity, Cell>>> = BTreeMap::new();
        for (model, date) in touched.iter().map(|&cell| (&*cell.stored_as, cell.effective_date)) {
            let sides = days.entry((model, date)).or_default();
            for snapshot in &snapshots[sides.len()..] {
                sides.push(snapshot.cell_day(model, date)?.cells()?.into_iter().collect());
            }
        }
        let mut pairs = Vec::new();
        for &cell in &touched {
            let sides = &days[&(&*cell.stored_as, cell.effective_date)];
            pairs.push([0, 1].map(|side| sides[side].get(&cell.entity_id)?.built.as_deref()));
        }
        let diffs = touched.into_iter().zip(stored_diffs(snapshots.map(Snapshot::store), &pairs)?);
        let cells = diffs.filter(|(_, rows)| !rows.is_empty()).map(|(cell, mut rows)| CellChange {
            cell: cell.clone(),
            unlisted_rows: keep_telling_rows(&mut rows, MOST_ROWS),
            rows,
        });
        Ok(Differences { cells: cells.collect(), unlisted })
    }
}
