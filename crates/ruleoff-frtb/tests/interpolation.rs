use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use ruleoff_expr::Points;
use ruleoff_frtb::Tenor;
use ruleoff_schema::{Date, DayCount, Interpolation};

/// The share of a vertex as a tent that peaks there, and is flat beyond the ends.
fn tent(vertices: &[f64], at: usize, years: f64) -> f64 {
    let rise = if at == 0 { 1.0 } else { (years - vertices[at - 1]) / (vertices[at] - vertices[at - 1]) };
    let fall = vertices.get(at + 1).map_or(1.0, |next| (next - years) / (next - vertices[at]));
    rise.min(fall).clamp(0.0, 1.0)
}

fn vertices() -> impl Strategy<Value = Vec<f64>> {
    prop::collection::btree_set(0..160u32, 1..12).prop_map(|set| set.into_iter().map(|n| f64::from(n) / 4.0).collect())
}

fn points() -> impl Strategy<Value = Vec<(f64, f64, f64)>> {
    let years = || prop_oneof![-1.0..50.0, (0..160u32).prop_map(|n| f64::from(n) / 4.0)];
    prop::collection::vec((years(), years(), -1e6..1e6), 0..20)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn totals_are_kept(vertices in vertices(), points in points(), has_two_axes: bool, is_linear: bool) {
        let (years, underlying, amounts): (Vec<f64>, Vec<f64>, Vec<f64>) = points.into_iter().collect();
        let (how, mut out) = (if is_linear { Interpolation::Linear } else { Interpolation::Nearest }, Vec::new());
        let points = Points { years: &years, underlying_years: has_two_axes.then_some(&underlying), amounts: &amounts };
        points.onto(&vertices, how, &mut out).unwrap();
        prop_assert!((out.iter().sum::<f64>() - amounts.iter().sum::<f64>()).abs() < 1e-6);
    }

    #[test]
    fn linear_shares_are_the_products_of_tents(vertices in vertices(), points in points()) {
        let (years, underlying, amounts): (Vec<f64>, Vec<f64>, Vec<f64>) = points.iter().copied().collect();
        let mut out = Vec::new();
        Points { years: &years, underlying_years: Some(&underlying), amounts: &amounts }.onto(&vertices, Interpolation::Linear, &mut out).unwrap();
        for (index, value) in out.iter().enumerate() {
            let (first, second) = (index / vertices.len(), index % vertices.len());
            let expected: f64 = points.iter().map(|&(a, b, amount)| amount * tent(&vertices, first, a) * tent(&vertices, second, b)).sum();
            prop_assert!((value - expected).abs() < 1e-6);
        }
    }
}

#[test]
fn tenors_are_years_labels_or_dates() {
    let years =
        |text| Tenor::parse(text).map(|tenor| tenor.years(Date::from_ymd(2023, 1, 1).unwrap(), DayCount::Actual365));
    for (text, expected) in [
        ("0.5", 0.5),
        ("0,5Y", 0.5),
        ("6M", 0.5),
        ("6m", 0.5),
        ("0.25Y", 0.25),
        ("1Y6M", 1.5),
        ("1y 6m", 1.5),
        ("2W", 14.0 / 365.0),
        ("ON", 1.0 / 365.0),
        ("73D", 0.2),
        ("2024-01-01", 1.0),
    ] {
        assert_eq!(years(text), Some(expected), "{text}");
    }
    for text in ["", "M", "1Y6", "-1", "NaN", "inf", "1e3", "6X", "45292", "1.2.3", "6é"] {
        assert_eq!(years(text), None, "{text}");
    }
}
