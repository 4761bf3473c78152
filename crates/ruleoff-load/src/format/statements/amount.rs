//! An exact amount, as a statement's proof adds it up.

use std::fmt;
use std::ops::{Add, AddAssign, Neg, Sub};

const DECIMALS: u32 = 18;
const ONE: i128 = 10i128.pow(DECIMALS);
/// Of an amount, before its point. That leaves room for the sum of a hundred of the largest, and a sum past that sticks at a value
/// which ties to nothing.
const MOST_DIGITS: usize = 18;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Amount(i128);

fn whole(digits: &str) -> Option<i128> {
    let add = |number: u64, digit: u8| digit.is_ascii_digit().then(|| number * 10 + u64::from(digit - b'0'));
    (digits.len() <= MOST_DIGITS).then(|| digits.bytes().try_fold(0, add)).flatten().map(i128::from)
}

impl Amount {
    pub const ZERO: Amount = Amount(0);

    /// Digits, perhaps with a sign and with `mark` before the decimals.
    pub fn read(text: &str, mark: char) -> Option<Amount> {
        let digits = text.strip_prefix(['-', '+']).unwrap_or(text);
        let (before, after) = digits.split_once(mark).unwrap_or((digits, ""));
        if before.is_empty() && after.is_empty() {
            return None;
        }
        let (before, after) = (before.trim_start_matches('0'), after.trim_end_matches('0'));
        let size = Amount(whole(before)? * ONE + whole(after)? * i128::from(10u64.pow(DECIMALS - after.len() as u32)));
        Some(size.negated_if(text.starts_with('-')))
    }

    /// Of a whole number whose last digits are meant as decimals.
    pub fn shifted(self, decimals: u32) -> Amount {
        Amount(self.0 / 10i128.pow(decimals))
    }

    pub fn negated_if(self, is_negative: bool) -> Amount {
        if is_negative { -self } else { self }
    }

    pub fn abs(self) -> Amount {
        self.negated_if(self.0 < 0)
    }
}

impl Neg for Amount {
    type Output = Amount;

    fn neg(self) -> Amount {
        Amount(self.0.saturating_neg())
    }
}

impl Add for Amount {
    type Output = Amount;

    fn add(self, other: Amount) -> Amount {
        Amount(self.0.checked_add(other.0).filter(|_| self.0 != i128::MAX && other.0 != i128::MAX).unwrap_or(i128::MAX))
    }
}

impl Sub for Amount {
    type Output = Amount;

    fn sub(self, other: Amount) -> Amount {
        self + -other
    }
}

impl AddAssign for Amount {
    fn add_assign(&mut self, other: Amount) {
        *self = *self + other;
    }
}

impl std::iter::Sum for Amount {
    fn sum<I: Iterator<Item = Amount>>(amounts: I) -> Amount {
        amounts.fold(Amount::ZERO, Add::add)
    }
}

/// With cents, unless it is whole.
impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let size = self.0.unsigned_abs();
        let before = size / ONE as u128;
        let (mut after, mut width) = ((size - before * ONE as u128) as u64, DECIMALS as usize);
        f.write_str(if self.0 < 0 { "-" } else { "" })?;
        f.write_str(itoa::Buffer::new().format(before))?;
        for (step, unit) in [(16, 10u64.pow(16)), (8, 10u64.pow(8)), (4, 10_000), (2, 100), (1, 10)] {
            if width >= step + 2 && after % unit == 0 {
                (after, width) = (after / unit, width - step);
            }
        }
        if after == 0 { Ok(()) } else { write!(f, ".{after:0width$}") }
    }
}
