//! Joins. Both sides' rows are put in one order by their cell and key, which is a mere merge for stored rows. Each run of
//! equal keys then has its left rows first:
//!
//! ```text
//! left    F1 A   F1 B          F2 A
//! right          F1 B   F1 C   F2 A   F2 A
//! runs    [l0]   [l1 r0] [r1]  [l2 r2 r3]
//! ```

use arrow::buffer::BooleanBuffer;
use datafusion::logical_expr::JoinType;
use ruleoff_column::{Column, Groups, NO_ROW, SortKeys};
use ruleoff_schema::Type;

use super::cell_rows::too_large;
use super::{CellRows, MOST_ROWS, Result, Step};
use crate::Scope;
use crate::node::Node;

/// A condition is put to this many pairs at once.
const BLOCK_PAIRS: usize = 1 << 16;

pub(super) struct Join {
    pub sides: [Step; 2],
    pub kind: JoinType,
    pub on: Vec<(Type, [Node; 2])>,
    pub nulls_match: bool,
    /// Of the left's columns followed by the right's.
    pub condition: Option<Node>,
}

/// Rows of each side, or [`NO_ROW`].
type Pairs = [Vec<u32>; 2];

fn paired(sides: &[CellRows; 2], pairs: &Pairs) -> Vec<Column> {
    sides.iter().zip(pairs).flat_map(|(side, rows)| side.columns.iter().map(|column| column.picked(rows))).collect()
}

impl Join {
    /// The side whose rows alone come out, if the join only asks whether they have a partner.
    fn asking_side(&self) -> Option<usize> {
        match self.kind {
            JoinType::LeftSemi | JoinType::LeftAnti | JoinType::LeftMark => Some(0),
            JoinType::RightSemi | JoinType::RightAnti | JoinType::RightMark => Some(1),
            JoinType::Inner | JoinType::Left | JoinType::Right | JoinType::Full => None,
        }
    }

    /// Whether a side's rows come out other than with a partner.
    fn keeps(&self, side: usize) -> bool {
        self.asking_side() == Some(side)
            || [JoinType::Full, [JoinType::Left, JoinType::Right][side]].contains(&self.kind)
    }

    pub fn run(&self, mut sides: [CellRows; 2], cells: usize) -> Result<CellRows> {
        // Whether a shared row has a partner depends on the cell.
        if sides.iter().any(|side| side.ends().is_some()) {
            for side in (0..2).filter(|&side| self.keeps(side)) {
                sides[side] = sides[side].clone().spread(cells)?;
            }
        }
        let (keys, has_null) = self.keys(&mut sides)?;
        let (mut pairs, has_partner) = self.pairs(&sides, &keys, has_null.as_ref())?;
        if let Some(side) = self.asking_side() {
            let (rows, has_partner) = (&sides[side], &has_partner[side]);
            let with = |wanted| {
                (0..).zip(has_partner).filter(|(_, has)| **has == wanted).map(|(row, _)| row).collect::<Vec<u32>>()
            };
            return Ok(match self.kind {
                JoinType::LeftSemi | JoinType::RightSemi => rows.take(&with(true)),
                JoinType::LeftAnti | JoinType::RightAnti => rows.take(&with(false)),
                _ => rows
                    .with_columns([&rows.columns[..], &[Column::from_truths(&has_partner[..].into(), None)]].concat()),
            });
        }
        if self.condition.is_some() {
            for side in (0..2).filter(|&side| self.keeps(side)) {
                pairs[side].extend((0..).zip(&has_partner[side]).filter(|(_, has)| !**has).map(|(row, _)| row));
                let len = pairs[side].len();
                pairs[1 - side].resize(len, NO_ROW);
            }
        }
        Ok(by_cell(&sides, pairs, cells))
    }

    /// Of the left's rows followed by the right's: their keys, and which of those match nothing.
    fn keys(&self, sides: &mut [CellRows; 2]) -> Result<(SortKeys, Option<BooleanBuffer>)> {
        let (left, all) = (sides[0].len(), sides[0].len() + sides[1].len());
        let mut keys = match sides.iter().all(|side| side.ends().is_some()) {
            true => {
                let cells = sides.each_ref().map(Scope::cells);
                SortKeys::of_groups(&Groups::new(
                    [&cells[0].ids[..], &cells[1].ids].concat(),
                    cells[0].first_rows.clone(),
                ))
            }
            false => SortKeys::new(all),
        };
        let mut has_null: Option<BooleanBuffer> = None;
        for (ty, nodes) in &self.on {
            let both = Column::joined(*ty, vec![nodes[0].values(&sides[0])?, nodes[1].values(&sides[1])?]);
            keys = keys.then(&both);
            if let Some(nulls) = both.nulls().filter(|_| !self.nulls_match).map(|nulls| !nulls.inner()) {
                has_null = Some(has_null.map_or(nulls.clone(), |others| &others | &nulls));
            }
            // With one dictionary, the two columns are later chosen between and sorted without a look at their texts.
            for ((side, node), rows) in sides.iter_mut().zip(nodes).zip([0..left, left..all]) {
                if let (Node::Slot(slot), Type::Text) = (node, ty) {
                    side.columns[*slot] = both.slice(rows);
                }
            }
        }
        Ok((keys, has_null))
    }

    /// The pairs, and whether each row is in one. Without a condition, the rows that are kept alone are among the pairs.
    fn pairs(
        &self,
        sides: &[CellRows; 2],
        keys: &SortKeys,
        has_null: Option<&BooleanBuffer>,
    ) -> Result<(Pairs, [Vec<bool>; 2])> {
        let (first_right, order) = (sides[0].len() as u32, keys.order());
        let needs_partners = self.condition.is_some() || self.asking_side().is_some();
        let mut has_partner = sides.each_ref().map(|side| vec![false; if needs_partners { side.len() } else { 0 }]);
        let [keeps_left, keeps_right] = [0, 1].map(|side| self.keeps(side) && !needs_partners);
        let (mut pairs, mut passed, mut tried) = (Pairs::default(), 0, 0);
        for run in keys.runs(&order) {
            let (lefts, rights) = run.split_at(run.iter().take_while(|&&row| row < first_right).count());
            if lefts.is_empty() || rights.is_empty() || has_null.is_some_and(|nulls| nulls.value(run[0] as usize)) {
                lefts.iter().filter(|_| keeps_left).for_each(|&row| push(&mut pairs, row, NO_ROW));
                rights.iter().filter(|_| keeps_right).for_each(|&row| push(&mut pairs, NO_ROW, row - first_right));
            } else if needs_partners && self.condition.is_none() {
                lefts.iter().for_each(|&row| has_partner[0][row as usize] = true);
                rights.iter().for_each(|&row| has_partner[1][(row - first_right) as usize] = true);
            } else {
                tried += lefts.len() * rights.len();
                if tried > MOST_ROWS {
                    return Err(too_large());
                }
                for &left in lefts {
                    rights.iter().for_each(|&right| push(&mut pairs, left, right - first_right));
                    if needs_partners && pairs[0].len() >= passed + BLOCK_PAIRS {
                        passed = self.sift(sides, &mut pairs, passed)?;
                    }
                }
            }
        }
        if self.condition.is_some() {
            self.sift(sides, &mut pairs, passed)?;
            has_partner
                .iter_mut()
                .zip(&pairs)
                .for_each(|(has, rows)| rows.iter().for_each(|&row| has[row as usize] = true));
        }
        Ok((pairs, has_partner))
    }

    /// Of the pairs from `start` on, keeps those that meet the condition. Gives how many there are then.
    fn sift(&self, sides: &[CellRows; 2], pairs: &mut Pairs, start: usize) -> Result<usize> {
        if let Some(condition) = &self.condition {
            let tried = pairs.each_mut().map(|rows| rows.split_off(start));
            let met = condition.values(&CellRows::shared(paired(sides, &tried), tried[0].len()))?.true_rows();
            pairs
                .iter_mut()
                .zip(&tried)
                .for_each(|(rows, tried)| rows.extend(met.iter().map(|&pair| tried[pair as usize])));
        }
        Ok(pairs[0].len())
    }
}

#[inline]
fn push(pairs: &mut Pairs, left: u32, right: u32) {
    pairs[0].push(left);
    pairs[1].push(right);
}

fn by_cell(sides: &[CellRows; 2], mut pairs: Pairs, cells: usize) -> CellRows {
    if sides.iter().all(|side| side.ends().is_none()) {
        return CellRows::shared(paired(sides, &pairs), pairs[0].len());
    }
    let [left, right] = sides.each_ref().map(|side| side.ends().map_or(&[][..], |_| &side.cells().ids));
    let cell = |(&a, &b): (&u32, &u32)| left.get(a as usize).or_else(|| right.get(b as usize)).copied().unwrap_or(0);
    let mut ids: Vec<u32> = pairs[0].iter().zip(&pairs[1]).map(cell).collect();
    if !ids.is_sorted() {
        let order = SortKeys::of_groups(&Groups::new(ids.clone(), vec![NO_ROW; cells])).order();
        for numbers in pairs.iter_mut().chain([&mut ids]) {
            *numbers = order.iter().map(|&pair| numbers[pair as usize]).collect();
        }
    }
    CellRows::of_cells(
        paired(sides, &pairs),
        (0..cells as u32).map(|cell| ids.partition_point(|&id| id <= cell)).collect(),
    )
}
