//! The fast column routines beside plain row-by-row ones.

use std::cmp::Ordering;

use num_bigint::{BigInt, Sign};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use ruleoff_column::{Column, Direction, Exact, SortKeys, Units, arrow_type};
use ruleoff_schema::Type;

/// A numerator over a positive denominator.
#[derive(Clone, Debug)]
struct Fraction(BigInt, BigInt);

impl PartialEq for Fraction {
    fn eq(&self, other: &Fraction) -> bool {
        &self.0 * &other.1 == &other.0 * &self.1
    }
}

fn ten_to(power: u32) -> BigInt {
    BigInt::from(10).pow(power)
}

impl Fraction {
    fn of(exact: &Exact, row: usize) -> Fraction {
        Fraction(exact.units.at(row), ten_to(exact.scale))
    }

    /// Long division, then a look at what is left over.
    fn rounded(&self, scale: u32) -> Fraction {
        let scaled = &self.0 * ten_to(scale);
        let (whole, rest) = (&scaled / &self.1, &scaled % &self.1);
        let away = if rest.magnitude() * 2u8 >= *self.1.magnitude() {
            BigInt::from_biguint(rest.sign(), 1u8.into())
        } else {
            BigInt::ZERO
        };
        Fraction(whole + away, ten_to(scale))
    }
}

const ROWS: usize = 4;

/// Values of every size, and many at the edges of a width or halfway between two roundings.
fn exact() -> impl Strategy<Value = Exact> {
    let unit = prop_oneof![
        3 => (-20i128..20).prop_map(|n| n * 5),
        3 => (any::<i128>(), 0..127u32).prop_map(|(n, shift)| n >> shift),
        3 => (any::<i64>(), 0..63u32).prop_map(|(n, shift)| i128::from(n >> shift)),
        1 => prop::sample::select(vec![i64::MIN.into(), i64::MAX.into(), i128::MIN, i128::MAX, -1, 0]),
    ];
    let small = prop::collection::vec(-100_000i128..100_000, ROWS);
    let units = prop_oneof![prop::collection::vec(unit, ROWS), small];
    (units, 0..22u32).prop_map(|(units, scale)| Exact { units: Units::Wide(units.into()).narrowed(), scale })
}

fn text_and_number() -> impl Strategy<Value = (Option<String>, Option<i64>)> {
    let number = prop_oneof![-2i64..3, any::<i64>()];
    (prop::option::of("(a rather long prefix)?[ab\u{e9}]{0,2}"), prop::option::of(number))
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn arithmetic_is_exact(a in exact(), b in exact()) {
        let (sum, difference, product, less) = (a.plus(&b), a.minus(&b), a.times(&b), a.compare(&b, Ordering::is_lt));
        for row in 0..ROWS {
            let (Fraction(p, q), Fraction(r, s)) = (Fraction::of(&a, row), Fraction::of(&b, row));
            prop_assert_eq!(Fraction::of(&sum, row), Fraction(&p * &s + &r * &q, &q * &s));
            prop_assert_eq!(Fraction::of(&difference, row), Fraction(&p * &s - &r * &q, &q * &s));
            prop_assert_eq!(Fraction::of(&product, row), Fraction(&p * &r, &q * &s));
            prop_assert_eq!(less.value(row), &p * &s < &r * &q);
        }
    }

    #[test]
    fn rounding_is_half_away_from_zero(a in exact(), b in exact(), scale in 0..20u32) {
        let (rounded, quotient) = (a.rounded(scale), a.over(&b, scale));
        for row in 0..ROWS {
            let (Fraction(p, q), Fraction(r, s)) = (Fraction::of(&a, row), Fraction::of(&b, row));
            prop_assert_eq!(Fraction::of(&rounded, row), Fraction::of(&a, row).rounded(scale));
            if r.sign() != Sign::NoSign {
                let sign = BigInt::from_biguint(r.sign(), 1u8.into());
                prop_assert_eq!(Fraction::of(&quotient, row), Fraction(p * s * &sign, q * r * sign).rounded(scale));
            }
        }
    }

    #[test]
    fn sums_never_wrap_and_trimming_changes_no_value(a in exact()) {
        let total: BigInt = (0..ROWS).map(|row| a.units.at(row)).sum();
        prop_assert_eq!(Fraction::of(&a.sums(&[0; ROWS], 1), 0), Fraction(total, ten_to(a.scale)));
        for row in 0..ROWS {
            prop_assert_eq!(Fraction::of(&a.trimmed(), row), Fraction::of(&a, row));
        }
    }

    #[test]
    fn a_value_fits_its_type_or_is_named(a in exact(), digits in 0..26u8, scale in 1..12u8) {
        let ty = Type::Decimal { precision: digits + scale, scale };
        let (fitted, misfits) = Column::exact(a.clone(), None).fitted(Type::DECIMAL, ty);
        let back = Column::from_arrow(&fitted.to_arrow(&arrow_type(ty)).unwrap()).unwrap();
        for row in 0..ROWS {
            let expected = Fraction::of(&a, row).rounded(scale.into());
            let fits = expected.0.magnitude() < ten_to((digits + scale).into()).magnitude();
            prop_assert_eq!(misfits.iter().any(|misfit| misfit.row == row), !fits);
            prop_assert_eq!(back.is_null(row), !fits);
            if fits {
                prop_assert_eq!(Fraction::of(back.as_exact().unwrap(), row), expected);
            }
        }
    }

    #[test]
    fn rows_sort_and_group_as_their_values_do(rows in prop::collection::vec(text_and_number(), 0..40)) {
        let texts = Column::from_texts(rows.iter().map(|row| row.0.as_ref()));
        let numbers = Column::from_wholes(rows.iter().map(|row| row.1));
        let keys = SortKeys::of(rows.len(), [&texts]).then_by(&numbers, Direction { descending: true, nulls_first: true });
        let key = |row: &u32| {
            let (text, number) = &rows[*row as usize];
            (text.is_none(), text.clone(), number.map(std::cmp::Reverse))
        };
        let mut expected: Vec<u32> = (0..rows.len() as u32).collect();
        expected.sort_by_key(key);
        prop_assert_eq!(keys.order(), expected.clone());
        expected.dedup_by_key(|row| key(row));
        let groups = keys.groups();
        prop_assert_eq!(&groups.first_rows, &expected);
        for (row, &group) in (0..).zip(&groups.ids) {
            prop_assert_eq!(key(&row), key(&expected[group as usize]));
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 30, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    /// Large dictionaries are shared, merged or hashed, by how many there are and whether they are in order.
    #[test]
    fn joined_texts_are_the_parts_end_to_end(
        parts in prop::collection::vec((prop::collection::vec(prop::option::weighted(0.99, 0..3000u32), 0..3000), 0..4), 1..4),
    ) {
        let (mut columns, mut expected) = (Vec::new(), Vec::new());
        for (numbers, way) in parts {
            let mut texts: Vec<Option<String>> = numbers.iter().map(|number| number.map(|number| format!("T{number}"))).collect();
            if way == 0 {
                texts.sort();
            }
            let copies = if way == 1 { 2 } else { 1 };
            for column in (0..copies).map(|_| Column::from_texts(texts.iter().map(Option::as_ref))) {
                if way == 2 {
                    SortKeys::of(texts.len(), [&column]);
                }
                columns.push(column);
                expected.extend(texts.clone());
            }
        }
        let joined = Column::joined(Type::Text, columns);
        prop_assert_eq!(&(0..joined.len()).map(|row| joined.text(row).map(String::from)).collect::<Vec<_>>(), &expected);
        let mut order: Vec<u32> = (0..expected.len() as u32).collect();
        order.sort_by_key(|&row| (expected[row as usize].is_none(), &expected[row as usize]));
        prop_assert_eq!(SortKeys::of(expected.len(), [&joined]).order(), order);
    }

    /// The rows of many cells, which mostly stand in the order of their cells.
    #[test]
    fn many_rows_sort_as_their_values_do(
        numbers in prop::collection::vec(any::<i64>(), 0..6000), shift in 0..64, cell_rows in 1..700usize, stray in 0..9000usize, count in 0..200usize,
    ) {
        let rows: Vec<(i64, i64)> =
            numbers.iter().enumerate().map(|(row, number)| (if row == stray { 1 } else { (row / cell_rows) as i64 }, number >> shift)).collect();
        let columns = [Column::whole(rows.iter().map(|row| row.0).collect()), Column::whole(rows.iter().map(|row| row.1).collect())];
        let (keys, mut expected) = (SortKeys::of(rows.len(), &columns), Vec::from_iter(0..rows.len() as u32));
        expected.sort_by_key(|&row| rows[row as usize]);
        prop_assert_eq!(&keys.order(), &expected);
        prop_assert_eq!(&keys.first(count), &expected[..count.min(rows.len())]);
        expected.dedup_by_key(|row| rows[*row as usize]);
        prop_assert_eq!(SortKeys::new(rows.len()).groups_by(&columns).first_rows, expected);
    }
}
