//! `case` and `coalesce`. A branch is evaluated only in the rows that take it, so it cannot fail in any other. Mostly all
//! rows take the same one, and then none are parted.

use ruleoff_column::Column;
use ruleoff_schema::Type;

use super::{Result, Selection};
use crate::node::Node;

impl Selection<'_> {
    pub(super) fn case(
        self,
        ty: Type,
        mut branches: &[(Node, Node)],
        otherwise: &Node,
        scale: Option<u32>,
    ) -> Result<Column> {
        let (result, holds) = loop {
            let Some(((condition, result), later)) = branches.split_first() else {
                return self.last_step(otherwise, scale);
            };
            let holds = self.truths(condition)?;
            branches = later;
            match holds.count_set_bits() {
                0 => {}
                count if count == self.len() => return self.last_step(result, scale),
                _ => break (result, holds),
            }
        };
        let (mut choice, taken) = (Choice::new(self.len()), Vec::from_iter(holds.set_indices_u32()));
        choice.settle(&taken, self.part(&taken, result, scale)?, (!&holds).set_indices_u32().collect());
        for (condition, result) in branches {
            let holds = self.part(&choice.open, condition, None)?;
            let (taken, open) = choice.split(|index| holds.is_true(index));
            choice.settle(&taken, self.part(&taken, result, scale)?, open);
        }
        let rest = std::mem::take(&mut choice.open);
        choice.settle(&rest, self.part(&rest, otherwise, scale)?, Vec::new());
        Ok(choice.finish(ty))
    }

    pub(super) fn coalesce(self, ty: Type, alternatives: &[Node], scale: Option<u32>) -> Result<Column> {
        let Some((first, later)) = alternatives.split_first() else { return Ok(Column::all_null(ty, self.len())) };
        let values = self.last_step(first, scale)?;
        match later {
            _ if later.is_empty() || values.null_count() == 0 => return Ok(values),
            _ if values.null_count() == values.len() => return self.coalesce(ty, later, scale),
            [last] if last.is_leaf() && self.scope.has_slots_at_hand() => return Ok(values.or(ty, &self.value(last)?)),
            _ => {}
        }
        let mut choice = Choice::new(self.len());
        let (all, open) = (std::mem::take(&mut choice.open), values.null_rows().map(|row| row as u32).collect());
        choice.settle(&all, values, open);
        for alternative in later {
            let (tried, values) = (choice.open.clone(), self.part(&choice.open, alternative, scale)?);
            let (_, open) = choice.split(|index| !values.is_null(index));
            choice.settle(&tried, values, open);
        }
        Ok(choice.finish(ty))
    }
}

/// Puts together a column whose rows take their values from different branches.
struct Choice {
    /// The positions that have no value yet.
    open: Vec<u32>,
    parts: Vec<Column>,
    /// For each position, its row in the parts laid end to end.
    places: Vec<u32>,
}

impl Choice {
    fn new(len: usize) -> Choice {
        Choice { open: (0..len as u32).collect(), parts: Vec::new(), places: vec![0; len] }
    }

    /// The open positions for whose index `takes` holds, and the others.
    fn split(&self, takes: impl Fn(usize) -> bool) -> (Vec<u32>, Vec<u32>) {
        let mut index = 0..;
        self.open.iter().partition(|_| index.next().is_some_and(&takes))
    }

    fn settle(&mut self, positions: &[u32], values: Column, still_open: Vec<u32>) {
        let start = self.parts.iter().map(Column::len).sum::<usize>() as u32;
        positions.iter().zip(start..).for_each(|(&position, place)| self.places[position as usize] = place);
        self.parts.push(values);
        self.open = still_open;
    }

    fn finish(self, ty: Type) -> Column {
        Column::concat(ty, &self.parts.iter().collect::<Vec<_>>()).take(&self.places)
    }
}
