//! Whole-number arithmetic in the three widths of an exact column. `None` means that the result needs a wider one.

use num_bigint::{BigInt, Sign};

pub(crate) trait Unit: Clone + Default + Ord {
    fn plus(&self, other: &Self) -> Option<Self>;
    fn minus(&self, other: &Self) -> Option<Self>;
    fn times(&self, other: &Self) -> Option<Self>;
    /// Rounds half away from zero. A divisor of zero gives zero, and the caller makes that row null.
    fn over(&self, divisor: &Self) -> Option<Self>;
    /// Has the sign of `self`. A divisor of zero gives zero.
    fn modulo(&self, divisor: &Self) -> Option<Self>;
}

macro_rules! machine_unit {
    ($int:ty) => {
        impl Unit for $int {
            #[inline]
            fn plus(&self, other: &Self) -> Option<Self> {
                self.checked_add(*other)
            }

            #[inline]
            fn minus(&self, other: &Self) -> Option<Self> {
                self.checked_sub(*other)
            }

            #[inline]
            fn times(&self, other: &Self) -> Option<Self> {
                self.checked_mul(*other)
            }

            #[inline]
            fn over(&self, divisor: &Self) -> Option<Self> {
                let (size, by) = (self.unsigned_abs(), divisor.unsigned_abs());
                // Two magnitudes of a signed type, one of them halved, cannot overflow its unsigned twin.
                let quotient = <$int>::try_from((size + by / 2).checked_div(by).unwrap_or(0)).ok()?;
                Some(if (*self < 0) != (*divisor < 0) { -quotient } else { quotient })
            }

            #[inline]
            fn modulo(&self, divisor: &Self) -> Option<Self> {
                if *divisor == 0 { Some(0) } else { self.checked_rem(*divisor) }
            }
        }
    };
}

machine_unit!(i64);
machine_unit!(i128);

impl Unit for BigInt {
    fn plus(&self, other: &Self) -> Option<Self> {
        Some(self + other)
    }

    fn minus(&self, other: &Self) -> Option<Self> {
        Some(self - other)
    }

    fn times(&self, other: &Self) -> Option<Self> {
        Some(self * other)
    }

    fn over(&self, divisor: &Self) -> Option<Self> {
        if divisor.sign() == Sign::NoSign {
            return Some(BigInt::ZERO);
        }
        let quotient = (self.magnitude() + divisor.magnitude() / 2u8) / divisor.magnitude();
        Some(BigInt::from_biguint(self.sign() * divisor.sign(), quotient))
    }

    fn modulo(&self, divisor: &Self) -> Option<Self> {
        Some(if divisor.sign() == Sign::NoSign { BigInt::ZERO } else { self % divisor })
    }
}
