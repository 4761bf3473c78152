//! Pairs a trade's curvature with its delta to the same risk factor, which is taken off it.

use ruleoff_column::NO_ROW;

/// A row of curvature, or a delta of a trade that has curvature.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Leg {
    pub trade: u32,
    pub bucket: u32,
    /// The first slot of its risk factor's curvature, or [`NO_ROW`] if no trade has any.
    pub curvature: u32,
}

#[derive(Default)]
pub(super) struct Curved {
    /// Of curvature, in order.
    legs: Vec<Leg>,
    /// By trade: the place of its first, or [`NO_ROW`].
    firsts: Vec<u32>,
}

impl Curved {
    pub fn new(mut legs: Vec<Leg>) -> Curved {
        legs.sort_unstable();
        legs.dedup();
        let mut firsts = vec![NO_ROW; legs.last().map_or(0, |last| last.trade as usize + 1)];
        legs.iter().enumerate().rev().for_each(|(place, leg)| firsts[leg.trade as usize] = place as u32);
        Curved { legs, firsts }
    }

    #[inline]
    pub fn has_any(&self, trade: u32) -> bool {
        self.firsts.get(trade as usize).is_some_and(|&first| first != NO_ROW)
    }

    /// The place of the curvature that a delta is taken off.
    #[inline]
    pub fn find(&self, delta: Leg) -> Option<usize> {
        let first = *self.firsts.get(delta.trade as usize).filter(|&&first| first != NO_ROW)? as usize;
        // Most trades have one leg, and a basket may have thousands.
        let end = if self.legs.get(first + 1).is_some_and(|next| next.trade == delta.trade) {
            self.legs.len()
        } else {
            first + 1
        };
        self.legs[first..end].binary_search(&delta).ok().map(|place| first + place)
    }

    /// Curvature that met no delta, where a delta of its trade and bucket met no curvature. The two are likely one risk
    /// factor under two names.
    pub fn without_delta(&self, deltas: Vec<Leg>) -> impl Iterator<Item = Leg> {
        let (mut is_met, mut others) = (vec![false; self.legs.len()], hashbrown::HashSet::new());
        for delta in deltas {
            match self.find(delta) {
                Some(place) => is_met[place] = true,
                None => drop(others.insert((delta.trade, delta.bucket))),
            }
        }
        self.legs
            .iter()
            .zip(is_met)
            .filter(move |(leg, is_met)| !is_met && others.contains(&(leg.trade, leg.bucket)))
            .map(|(leg, _)| *leg)
    }
}
