//! Reads one entity's day into points, or names what cannot be charged.

use hashbrown::HashMap;
use parking_lot::RwLock;
use ruleoff_column::{Column, Heading, NO_ROW, Rows};
use ruleoff_expr::read_off;
use ruleoff_mart::{Calculated, Inputs, Part};
use ruleoff_schema::Type;
use ruleoff_store::{all_cores, in_order};

use super::curved::{Curved, Leg};
use super::factors::{self, Places};
use super::layout::{Kind, Layout};
use super::parameters::Parameters;
use super::points::{Collector, Points};
use super::trades::{Trades, in_doubles};
use super::{exposures, residual};
use crate::classes::{Measure, RiskClass};

/// A weight such as 1.7% / √2 cannot be sent in full. One that agrees to six places is taken for it.
const SAME_WEIGHT: f64 = 1e-6;

pub(super) struct Book<'a> {
    pub layout: Layout<'a>,
    pub trades: Trades,
    pub points: Points,
}

/// Converts amounts to the reporting currency.
pub(super) struct Rates<'a> {
    inputs: &'a Inputs<'a>,
    reporting: &'a str,
    known: RwLock<HashMap<String, f64>>,
}

impl Rates<'_> {
    /// A fault reads on from what is converted.
    pub fn of(&self, currency: Option<&str>) -> Result<f64, String> {
        let currency = currency.ok_or("has no currency; send one")?;
        if let Some(&rate) = self.known.read().get(currency) {
            return Ok(rate);
        }
        let rate = self
            .inputs
            .rate(currency, self.reporting)
            .map_err(|why| format!("cannot be converted, as {why}; load the rate"))?;
        self.known.write().insert(currency.into(), rate);
        Ok(rate)
    }
}

pub(super) fn with_book<T>(inputs: &Inputs, then: impl FnOnce(&Book) -> T) -> Calculated<T> {
    let parameters = Parameters::new(&inputs.project.capital, &inputs.rows("parameters")?)?;
    let (rates, mut described) =
        (Rates { inputs, reporting: parameters.currency, known: RwLock::default() }, Vec::new());
    let (descriptions, defaults) =
        ([inputs.rows("risk_factors")?, inputs.rows("underlyings")?], in_doubles(inputs.rows("drc")?));
    let trades = Trades::new(in_doubles(inputs.rows("trades")?), &inputs.rows("books")?)?;
    let places = factors::describe(descriptions.each_ref(), &parameters, &mut described);
    let exposures = exposures::describe(&defaults, &parameters, &mut described);
    let residuals = residual::describe(&parameters, &mut described);
    let (layout, numbers) = Layout::new(described, &parameters)?;
    let first_slot = |described: usize| layout.first_slots[numbers[described] as usize];

    let mut vectors = Vectors {
        routes: routes(places, &layout, &numbers),
        rates: &rates,
        trades: &trades,
        curved: Curved::default(),
    };
    let mut points = Points::default();
    // Curvature goes first, since it says which deltas are to be taken off it.
    for (measure, input) in [(Measure::Curvature, "curvature"), (Measure::Delta, "delta"), (Measure::Vega, "vega")] {
        let (parts, mut legs) = (inputs.parts(input), Vec::new());
        let (jobs, read) = (all_cores().min(parts.len()).min(8), |part: &Part| Ok(vectors.read(measure, &part()?)));
        in_order(parts, jobs, jobs, read, |read: Calculated<(Points, Vec<Leg>)>| {
            read.map(|(more, of_part)| {
                points.add(more);
                legs.extend(of_part);
            })
        })?;
        match measure {
            Measure::Curvature => vectors.curved = Curved::new(legs),
            Measure::Delta => {
                vectors.curved.without_delta(legs).for_each(|leg| points.note(unmatched(&layout, &trades, leg), 1))
            }
            Measure::Vega => {}
        }
    }
    points.add(exposures.points(Collector::new(&trades, &defaults), &rates, inputs.date, first_slot));
    points.add(residual::points(&in_doubles(inputs.rows("rrao")?), &trades, &rates, residuals.map(first_slot)));
    drop(vectors);
    Ok(then(&Book { points: points.whole()?, layout, trades }))
}

/// Where the values of one risk factor's vectors go.
#[derive(Clone, Copy)]
struct Route {
    first_slot: u32,
    slots: u32,
    /// The first slot of the curvature that it is or that moves it, or [`NO_ROW`], and the size of the shock.
    curvature: (u32, f64),
    /// A number for its class and bucket, or [`NO_ROW`] if no shock can move it.
    bucket: u32,
}

impl Route {
    fn leg(&self, trade: u32) -> Leg {
        Leg { trade, bucket: self.bucket, curvature: self.curvature.0 }
    }
}

type Routes<'a> = HashMap<(RiskClass, Measure, &'a str), Result<Route, String>>;

fn routes<'a>(places: Places<'a>, layout: &Layout, numbers: &[u32]) -> Routes<'a> {
    let mut shocks = HashMap::new();
    for (factor, &slot) in layout.factors.iter().zip(&layout.first_slots) {
        if let Kind::Sensitivity(class, Measure::Curvature) = factor.kind {
            shocks.insert((class, &*factor.bucket, factor.name), (slot, factor.weight(0)));
        }
    }
    let mut buckets = HashMap::new();
    let mut route = |(class, measure, _): (RiskClass, Measure, &str), place: factors::Place| {
        let number = numbers[place.factor] as usize;
        let factor = &layout.factors[number];
        let shock = shocks.get(&(class, &*factor.bucket, if class == RiskClass::Girr { "" } else { factor.name }));
        let (count, can_curve) = (buckets.len() as u32, place.is_shocked || measure == Measure::Curvature);
        Route {
            bucket: if can_curve { *buckets.entry((class, &*factor.bucket)).or_insert(count) } else { NO_ROW },
            first_slot: layout.first_slots[number] + place.vertices.start,
            slots: place.vertices.len() as u32,
            curvature: shock.copied().filter(|_| can_curve).unwrap_or((NO_ROW, 0.0)),
        }
    };
    places.into_iter().map(|(key, place)| (key, place.map(|place| route(key, place)))).collect()
}

fn unmatched(layout: &Layout, trades: &Trades, leg: Leg) -> String {
    let factor = &layout.factors[layout.factor_of(leg.curvature)];
    format!(
        "the {} curvature of trade {} to `{}` has no delta to take off, though the trade has another in the bucket {}; give both one Underlying, or send a delta of 0",
        factor.kind.risk_class(),
        trades.id(leg.trade),
        factor.name,
        factor.bucket
    )
}

struct Vectors<'a> {
    routes: Routes<'a>,
    rates: &'a Rates<'a>,
    trades: &'a Trades,
    curved: Curved,
}

impl Vectors<'_> {
    /// Gives a part's points, and the legs of the trades that have curvature.
    fn read(&self, measure: Measure, rows: &Rows) -> (Points, Vec<Leg>) {
        let (mut collector, mut curved) = (Collector::new(self.trades, rows), Vec::new());
        let [classes, factors, currencies] =
            ["risk_class", "risk_factor", "currency"].map(|name| rows.column_or_nulls(&Heading::new(name, Type::Text)));
        let (
            Some((class_codes, class_names)),
            Some((factor_codes, factor_names)),
            Some((currency_codes, currency_names)),
        ) = (classes.as_text(), factors.as_text(), currencies.as_text())
        else {
            return (collector.finish(), curved);
        };
        let known: Vec<Option<RiskClass>> = class_names.iter().map(RiskClass::named).collect();
        let (rates, no_rate) =
            (Vec::from_iter(currency_names.iter().map(|code| self.rates.of(Some(code)))), self.rates.of(None));
        let undescribed = Err("has no row in frtb.risk_factors; load its file again".to_string());
        // By a risk factor's code: the class that it last had, and its route there.
        let mut routes = vec![(NO_ROW, &undescribed); factor_names.size()];
        let vectors = rows.column_or_nulls(&Heading::new("sensitivities", Type::Vector));
        for row in 0..rows.len() {
            let (class, factor) = (class_codes[row], factor_codes[row]);
            let route = &mut routes[factor as usize];
            if route.0 != class {
                let found = known[class as usize]
                    .and_then(|class| self.routes.get(&(class, measure, factor_names.get(factor))));
                *route = (class, found.unwrap_or(&undescribed));
            }
            let rate = if currencies.is_null(row) { &no_rate } else { &rates[currency_codes[row] as usize] };
            if let Ok(route) = route.1
                && route.bucket != NO_ROW
                && (measure == Measure::Curvature || self.curved.has_any(collector.numbers[row]))
            {
                curved.push(route.leg(collector.numbers[row]));
            }
            let added = match (route.1, rate) {
                (Err(why), _) | (_, Err(why)) => Err(why.clone()),
                (Ok(route), &Ok(rate)) if measure == Measure::Curvature => {
                    self.add_curvature(&mut collector, rows, row, route, rate)
                }
                (Ok(route), &Ok(rate)) => self.add_vector(&mut collector, &vectors, row, route, rate),
            };
            if let Err(why) = added {
                let what = format!("the {} {}", class_names.get(class), measure.name().to_lowercase());
                collector.fault(row, &what, &format!("to `{}` {why}", factor_names.get(factor)));
            }
        }
        (collector.finish(), curved)
    }

    #[inline]
    fn add_vector(
        &self,
        collector: &mut Collector,
        vectors: &Column,
        row: usize,
        route: &Route,
        rate: f64,
    ) -> Result<(), String> {
        let (values, slots) = (vectors.vector(row).unwrap_or_default(), route.slots as usize);
        // The vega of inflation or of basis may have come by the underlying's maturity too, which does not count.
        let to_a_slot = if values.len() == slots { 1 } else { slots };
        if values.len() != slots * to_a_slot {
            return Err(format!("has {} values for {slots} vertices; send it again with its tenors", values.len()));
        }
        let (mut total, mut is_empty) = (0.0, true);
        for (place, value) in values.iter().enumerate().filter(|(_, value)| **value != 0.0) {
            let vertex = if to_a_slot == 1 { place } else { place / to_a_slot };
            collector.add(row, route.first_slot + vertex as u32, value * rate);
            (total, is_empty) = (total + value * rate, false);
        }
        if is_empty {
            collector.add(row, route.first_slot, 0.0);
        }
        let (up, shock) = route.curvature;
        if self.curved.find(route.leg(collector.numbers[row])).is_some() {
            collector.add(row, up, shock * total);
            collector.add(row, up + 1, -shock * total);
        }
        Ok(())
    }

    /// A loss counts as positive.
    fn add_curvature(
        &self,
        collector: &mut Collector,
        rows: &Rows,
        row: usize,
        route: &Route,
        rate: f64,
    ) -> Result<(), String> {
        let (vector, trade, shock) = (|name| rows.get(name)?.vector(row), collector.numbers[row], route.curvature.1);
        let weights = vector("risk_weights");
        let at =
            weights.map(|sent| sent.iter().copied().find(|sent| (sent - shock).abs() < SAME_WEIGHT).unwrap_or(shock));
        let present_value = match rows.get("pv_applied").is_some_and(|applied| applied.is_true(row)) {
            true => 0.0,
            false => {
                let value = self.trades.number(trade, "present_value");
                let value =
                    value.ok_or("does not have `PV Applied`, and the trade has no PresentValue; send one of them")?;
                value
                    * self
                        .trades
                        .text(trade, "pv_currency")
                        .map_or(Ok(rate), |currency| self.rates.of(Some(currency)))?
            }
        };
        for (slot, name) in (route.first_slot..).zip(["shift_up_pv", "shift_down_pv"]) {
            let shifted = read_off(weights, vector(name).unwrap_or_default(), at);
            let shifted = shifted.map_err(|why| {
                format!("has no value at its weight, as {why}; send it with the RiskWeight {shock:.6}")
            })?;
            collector.add(row, slot, present_value - shifted * rate);
        }
        Ok(())
    }
}
