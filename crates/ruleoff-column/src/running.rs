//! Exact totals so far. `starts` marks each row at which a total begins afresh.
//!
//! ```text
//! starts   x        x
//! values   1  2  3  4  5
//! sums     1  3  6  4  9
//! ```

use num_bigint::BigInt;

use crate::unit::Unit;
use crate::{Exact, Units};

fn sums<U: Unit>(units: &[U], starts: &[bool]) -> Option<Vec<U>> {
    let mut total = U::default();
    let add = |(unit, &starts): (&U, &bool)| {
        total = if starts { unit.clone() } else { total.plus(unit)? };
        Some(total.clone())
    };
    units.iter().zip(starts).map(add).collect()
}

/// Halving keeps the factors of each multiplication alike in size, which is far quicker for long numbers.
fn product(factors: &[BigInt]) -> BigInt {
    match factors.split_at(factors.len() / 2) {
        ([], rest) => rest.first().cloned().unwrap_or(BigInt::from(1)),
        (left, right) => product(left) * product(right),
    }
}

impl Exact {
    /// The product of all rows, as one row.
    pub fn product(&self) -> Exact {
        Exact { units: Units::Big([product(&self.units.big())].into()), scale: self.scale * self.len() as u32 }
    }

    pub fn running_sums(&self, starts: &[bool]) -> Exact {
        let narrow = || Some(Units::Narrow(sums(self.units.narrow()?, starts)?.into()));
        let wide = || Some(Units::Wide(sums(&self.units.wide()?, starts)?.into()));
        let big = || Units::Big(sums(&self.units.big(), starts).unwrap_or_default().into());
        Exact { units: narrow().or_else(wide).unwrap_or_else(big), scale: self.scale }
    }

    /// The rows come in steps of the given sizes, and `starts` is by step. Gives the product after each step, rounded to
    /// `scale`. What is carried on is never rounded.
    pub fn running_products(&self, sizes: &[i64], starts: &[bool], scale: u32) -> Exact {
        let factors = self.trimmed();
        let (all, ten) = (factors.units.big(), BigInt::from(10));
        let (one, unit) = (ten.pow(scale), ten.pow(factors.scale));
        let (mut rest, mut above, mut below) = (&all[..], one.clone(), BigInt::from(1));
        let step = |(&size, &starts): (&i64, &bool)| {
            let (own, later) = rest.split_at(size as usize);
            rest = later;
            if starts {
                (above, below) = (one.clone(), BigInt::from(1));
            }
            if let [only] = own {
                above *= only;
                below *= &unit;
            } else {
                above *= product(own);
                below *= unit.pow(size as u32);
            }
            above.over(&below).unwrap_or_default()
        };
        Exact { units: Units::Big(sizes.iter().zip(starts).map(step).collect()).narrowed(), scale }
    }
}
