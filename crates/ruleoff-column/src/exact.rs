//! Exact decimals: whole counts of a power of ten.
//!
//! ```text
//! quantity   [300, 25]        scale 0, 64 bits
//! price      [101_25, 9_50]   scale 2, 64 bits
//! product    [30375_00, 237_50]   scale 2, still 64 bits, though both are declared decimal(30,12)
//! ```
//!
//! An operation runs in 64 bits. If any row overflows, it runs again in 128 bits, and then without limit. So no result
//! wraps, and none depends on the width or scale that its operands happened to have.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::ops::Range;
use std::sync::Arc;

use arrow::buffer::{BooleanBuffer, ScalarBuffer};
use num_bigint::BigInt;

use crate::simd::magnitude;
use crate::unit::Unit;

/// The decimals that a quotient keeps when it is not the last step.
pub const QUOTIENT_SCALE: u32 = 18;

#[derive(Clone, Debug)]
pub enum Units {
    Narrow(ScalarBuffer<i64>),
    Wide(ScalarBuffer<i128>),
    /// Only ever an intermediate result: every declared type fits 128 bits.
    Big(Arc<[BigInt]>),
}

#[derive(Clone, Debug)]
pub struct Exact {
    pub units: Units,
    pub scale: u32,
}

/// Applies a method of [`Unit`] row by row, in the narrowest width in which no row overflows.
macro_rules! in_narrowest_width {
    ($left:expr, $right:expr, $method:ident) => {{
        let (left, right): (&Units, &Units) = ($left, $right);
        let narrow = || Some(Units::Narrow(zip(left.narrow()?, right.narrow()?, Unit::$method)?.into()));
        let wide = || Some(Units::Wide(zip(&left.wide()?, &right.wide()?, Unit::$method)?.into()));
        let big = || Units::Big(zip(&left.big(), &right.big(), Unit::$method).unwrap_or_default().into());
        narrow().or_else(wide).unwrap_or_else(big)
    }};
}

#[inline]
fn zip<U: Unit>(left: &[U], right: &[U], operation: impl Fn(&U, &U) -> Option<U>) -> Option<Vec<U>> {
    let mut fits = true;
    let results = left.iter().zip(right).map(|(a, b)| {
        let result = operation(a, b);
        fits &= result.is_some();
        result.unwrap_or_default()
    });
    let results = results.collect();
    fits.then_some(results)
}

impl Units {
    pub fn len(&self) -> usize {
        match self {
            Units::Narrow(units) => units.len(),
            Units::Wide(units) => units.len(),
            Units::Big(units) => units.len(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn narrow(&self) -> Option<&[i64]> {
        match self {
            Units::Narrow(units) => Some(units),
            _ => None,
        }
    }

    pub fn wide(&self) -> Option<Cow<'_, [i128]>> {
        match self {
            Units::Narrow(units) => Some(units.iter().map(|&unit| unit.into()).collect()),
            Units::Wide(units) => Some(Cow::Borrowed(units)),
            Units::Big(_) => None,
        }
    }

    pub fn big(&self) -> Cow<'_, [BigInt]> {
        match self {
            Units::Big(units) => Cow::Borrowed(units),
            _ => (0..self.len()).map(|row| self.at(row)).collect(),
        }
    }

    pub fn at(&self, row: usize) -> BigInt {
        match self {
            Units::Narrow(units) => units[row].into(),
            Units::Wide(units) => units[row].into(),
            Units::Big(units) => units[row].clone(),
        }
    }

    fn power_of_ten(exponent: u32, len: usize) -> Units {
        match (10i64.checked_pow(exponent), 10i128.checked_pow(exponent)) {
            (Some(power), _) => Units::Narrow(vec![power; len].into()),
            (None, Some(power)) => Units::Wide(vec![power; len].into()),
            (None, None) => Units::Big(vec![BigInt::from(10).pow(exponent); len].into()),
        }
    }

    /// The same values in the narrowest width that holds them.
    pub fn narrowed(self) -> Units {
        match &self {
            Units::Wide(units) if units.iter().all(|&unit| i128::from(unit as i64) == unit) => {
                Units::Narrow(units.iter().map(|&unit| unit as i64).collect::<Vec<_>>().into())
            }
            Units::Big(units) => match units.iter().map(i128::try_from).collect::<Result<Vec<_>, _>>() {
                Ok(units) => Units::Wide(units.into()).narrowed(),
                Err(_) => self,
            },
            _ => self,
        }
    }

    pub(crate) fn slice(&self, rows: Range<usize>) -> Units {
        match self {
            Units::Narrow(units) => Units::Narrow(units.slice(rows.start, rows.len())),
            Units::Wide(units) => Units::Wide(units.slice(rows.start, rows.len())),
            Units::Big(units) => Units::Big(units[rows].into()),
        }
    }

    fn times(&self, other: &Units) -> Units {
        let (Some(left), Some(right)) = (self.narrow(), other.narrow()) else {
            return in_narrowest_width!(self, other, times);
        };
        match zip(left, right, Unit::times) {
            Some(products) => Units::Narrow(products.into()),
            None => Units::Wide(
                left.iter().zip(right).map(|(&a, &b)| i128::from(a) * i128::from(b)).collect::<Vec<_>>().into(),
            ),
        }
    }
}

/// The totals are right if none can overflow.
fn small_sums<const LANES: usize>(units: &[i64], groups: &[u32], count: usize) -> Vec<i64> {
    let mut totals = vec![[0i64; LANES]; count];
    let mut add = |units: &[i64], groups: &[u32]| {
        for (lane, (unit, &group)) in units.iter().zip(groups).enumerate() {
            if let Some(total) = totals.get_mut(group as usize) {
                total[lane] = total[lane].wrapping_add(*unit);
            }
        }
    };
    let len = units.len().min(groups.len());
    let ((units, last_units), (groups, last_groups)) =
        (units[..len].as_chunks::<LANES>(), groups[..len].as_chunks::<LANES>());
    units.iter().zip(groups).for_each(|(units, groups)| add(units, groups));
    add(last_units, last_groups);
    totals.iter().map(|lanes| lanes.iter().copied().fold(0, i64::wrapping_add)).collect()
}

/// Rounds off digits by a divisor known at compile time, which turns the division into a multiplication.
fn drop_digits(units: &[i64], digits: u32) -> Option<Vec<i64>> {
    fn by<const DIVISOR: u64>(units: &[i64]) -> Vec<i64> {
        let round = |&unit: &i64| {
            let size = ((unit.unsigned_abs() + DIVISOR / 2) / DIVISOR) as i64;
            if unit < 0 { -size } else { size }
        };
        units.iter().map(round).collect()
    }
    macro_rules! cases {
        ($($digits:literal)*) => {
            match digits {
                $($digits => Some(by::<{ 10u64.pow($digits) }>(units)),)*
                _ => None,
            }
        };
    }
    cases!(1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18)
}

impl Exact {
    pub fn whole(units: impl Into<ScalarBuffer<i64>>) -> Exact {
        Exact { units: Units::Narrow(units.into()), scale: 0 }
    }

    pub fn len(&self) -> usize {
        self.units.len()
    }

    pub fn is_empty(&self) -> bool {
        self.units.is_empty()
    }

    /// The units of these values at a scale no smaller than their own.
    pub fn units_at(&self, scale: u32) -> Units {
        match scale.saturating_sub(self.scale) {
            0 => self.units.clone(),
            digits => match self.units.narrow().zip(10i64.checked_pow(digits)) {
                Some((units, power)) if magnitude(units) <= (i64::MAX / power) as u64 => {
                    Units::Narrow(units.iter().map(|unit| unit * power).collect::<Vec<_>>().into())
                }
                _ => self.units.times(&Units::power_of_ten(digits, self.len())),
            },
        }
    }

    pub fn plus(&self, other: &Exact) -> Exact {
        let scale = self.scale.max(other.scale);
        Exact { units: in_narrowest_width!(&self.units_at(scale), &other.units_at(scale), plus), scale }
    }

    pub fn minus(&self, other: &Exact) -> Exact {
        let scale = self.scale.max(other.scale);
        Exact { units: in_narrowest_width!(&self.units_at(scale), &other.units_at(scale), minus), scale }
    }

    pub fn times(&self, other: &Exact) -> Exact {
        Exact { units: self.units.times(&other.units), scale: self.scale + other.scale }
    }

    /// The quotient, rounded half away from zero to `scale`. Zero where the divisor is zero.
    pub fn over(&self, divisor: &Exact, scale: u32) -> Exact {
        let common = self.scale.max(divisor.scale + scale);
        let units = in_narrowest_width!(&self.units_at(common), &divisor.units_at(common - scale), over);
        Exact { units: units.narrowed(), scale }
    }

    /// The remainder, with the sign of `self`. Zero where the divisor is zero.
    pub fn modulo(&self, divisor: &Exact) -> Exact {
        let scale = self.scale.max(divisor.scale);
        Exact { units: in_narrowest_width!(&self.units_at(scale), &divisor.units_at(scale), modulo), scale }
    }

    /// Rounded half away from zero to at most `scale` decimals.
    pub fn rounded(&self, scale: u32) -> Exact {
        let digits = self.scale.saturating_sub(scale);
        if digits == 0 {
            return Exact { units: self.units.clone().narrowed(), scale: self.scale };
        }
        let units = match self.units.narrow().and_then(|units| drop_digits(units, digits)) {
            Some(units) => Units::Narrow(units.into()),
            None => in_narrowest_width!(&self.units, &Units::power_of_ten(digits, self.len()), over).narrowed(),
        };
        Exact { units, scale }
    }

    /// The same values at the smallest scale and width that hold them.
    pub fn trimmed(&self) -> Exact {
        fn spare_digits<U: Unit + From<i8>>(units: &[U], most: u32) -> u32 {
            let ten = U::from(10);
            let powers = std::iter::successors(Some(U::from(1)), |power| power.times(&ten));
            let mut powers: Vec<U> = powers.take(most as usize + 1).collect();
            for unit in units {
                while powers.last().is_some_and(|power| unit.modulo(power) != Some(U::default())) {
                    powers.pop();
                }
                if powers.len() <= 1 {
                    return 0;
                }
            }
            powers.len() as u32 - 1
        }
        let units = self.units.clone().narrowed();
        let spare = match &units {
            _ if self.scale == 0 => 0,
            Units::Narrow(units) => spare_digits(units, self.scale),
            Units::Wide(units) => spare_digits(units, self.scale),
            Units::Big(units) => spare_digits(units, self.scale),
        };
        Exact { units, scale: self.scale }.rounded(self.scale - spare)
    }

    /// The rows in which the order of the two values passes `test`.
    pub fn compare(&self, other: &Exact, test: impl Fn(Ordering) -> bool) -> BooleanBuffer {
        fn rows<U: Ord>(left: &[U], right: &[U], test: impl Fn(Ordering) -> bool) -> BooleanBuffer {
            BooleanBuffer::collect_bool(left.len(), |row| test(left[row].cmp(&right[row])))
        }
        let scale = self.scale.max(other.scale);
        let (left, right) = (self.units_at(scale), other.units_at(scale));
        if let (Some(left), Some(right)) = (left.narrow(), right.narrow()) {
            return rows(left, right, test);
        }
        match (left.wide(), right.wide()) {
            (Some(left), Some(right)) => rows(&left, &right, test),
            _ => rows(&left.big(), &right.big(), test),
        }
    }

    /// The rows that hold zero, or `None` if there are none.
    pub fn zeros(&self) -> Option<BooleanBuffer> {
        fn rows<U: Unit>(units: &[U]) -> Option<BooleanBuffer> {
            let zero = U::default();
            units.contains(&zero).then(|| BooleanBuffer::collect_bool(units.len(), |row| units[row] == zero))
        }
        match &self.units {
            Units::Narrow(units) => crate::present(units, 0).map(|others| !&others),
            Units::Wide(units) => rows(units),
            Units::Big(units) => rows(units),
        }
    }

    /// The rows that have more than `digits` digits before the point.
    pub fn longer_than(&self, digits: u32) -> Vec<usize> {
        let exponent = digits + self.scale;
        let rows = |beyond: &dyn Fn(usize) -> bool| (0..self.len()).filter(|&row| beyond(row)).collect();
        match (&self.units, 10u64.checked_pow(exponent), 10u128.checked_pow(exponent)) {
            (Units::Narrow(_), None, _) | (Units::Wide(_), _, None) => Vec::new(),
            (Units::Narrow(units), Some(limit), _) if magnitude(units) < limit => Vec::new(),
            (Units::Narrow(units), Some(limit), _) => rows(&|row| units[row].unsigned_abs() >= limit),
            (Units::Wide(units), _, Some(limit)) => rows(&|row| units[row].unsigned_abs() >= limit),
            (Units::Big(units), _, _) => {
                let limit = BigInt::from(10).pow(exponent);
                rows(&|row| units[row].magnitude() >= limit.magnitude())
            }
        }
    }

    /// The total of each group. Rows whose group is not below `count` are left out.
    pub fn sums(&self, groups: &[u32], count: usize) -> Exact {
        fn add_up<U: Clone, T: Unit + From<U>>(units: &[U], groups: &[u32], count: usize) -> Option<Vec<T>> {
            let mut totals = vec![T::default(); count];
            for (unit, &group) in units.iter().zip(groups) {
                if let Some(total) = totals.get_mut(group as usize) {
                    *total = total.plus(&T::from(unit.clone()))?;
                }
            }
            Some(totals)
        }
        let narrow = || {
            let units = self.units.narrow()?;
            // Neighbours are often of one group. With totals of their own, they need not wait for each other.
            let totals = if count * 16 < units.len() { small_sums::<4> } else { small_sums::<1> }(units, groups, count);
            i64::try_from(magnitude(units).checked_mul(units.len() as u64)?).ok()?;
            Some(Units::Narrow(totals.into()))
        };
        let wide = || Some(Units::Wide(add_up::<_, i128>(&self.units.wide()?, groups, count)?.into()));
        let big = || Units::Big(add_up::<_, BigInt>(&self.units.big(), groups, count).unwrap_or_default().into());
        Exact { units: narrow().or_else(wide).unwrap_or_else(big).narrowed(), scale: self.scale }
    }

    /// Columns end to end, at the largest of their scales.
    pub fn concat(parts: &[&Exact]) -> Exact {
        let scale = parts.iter().map(|part| part.scale).max().unwrap_or(0);
        let parts: Vec<Units> = parts.iter().map(|part| part.units_at(scale)).collect();
        let narrow =
            || Some(Units::Narrow(parts.iter().map(Units::narrow).collect::<Option<Vec<_>>>()?.concat().into()));
        let wide = || Some(Units::Wide(parts.iter().map(Units::wide).collect::<Option<Vec<_>>>()?.concat().into()));
        let big = || Units::Big(parts.iter().flat_map(|part| part.big().into_owned()).collect());
        Exact { units: narrow().or_else(wide).unwrap_or_else(big), scale }
    }
}
