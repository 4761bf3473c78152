//! Finds the rate between two currencies. The freshest route wins, then the one from the best source, and then a direct
//! rate goes before an inverse and that before a cross. A cross is as old and as good as its worse leg.
//!
//! ```text
//! GBX ── ÷ 100 ──► GBP ── a rate, or a cross ──► USD        a hundredth needs no rate of its own
//! ```

use std::cell::RefCell;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use hashbrown::HashMap;
use ruleoff_column::Exact;
use ruleoff_expr::{Failure, Rate};
use ruleoff_schema::{Date, EFFECTIVE_DATE, Edition, currency_code, whole_currency};
use ruleoff_store::Timeline;

type Result<T> = std::result::Result<T, Failure>;

#[derive(Clone)]
pub(crate) struct Quote {
    pub rate: Rate,
    pub timeline: Arc<Timeline>,
    /// The spans of `fx_rates` that it is made of.
    pub legs: Vec<u32>,
    /// No cross could take its place: it is the day's own rate, from the best source.
    pub is_best_possible: bool,
}

impl Quote {
    pub fn converts_as(&self, other: &Quote) -> bool {
        let same = |a: &Exact, b| a.compare(b, std::cmp::Ordering::is_eq).value(0);
        match (&self.rate.over, &other.rate.over) {
            (Some(ours), Some(theirs)) => same(ours, theirs) && same(&self.rate.times, &other.rate.times),
            (None, None) => same(&self.rate.times, &other.rate.times),
            _ => false,
        }
    }
}

/// The rates in effect on one date, by whole currencies from and to.
type Day = BTreeMap<String, BTreeMap<String, Vec<Route>>>;

pub struct RateBoard {
    timeline: Arc<Timeline>,
    via: Option<String>,
    days: RefCell<BTreeMap<Date, Day>>,
    quotes: RefCell<HashMap<(Date, String, String), Result<Quote>>>,
}

/// A leg or two before their rates are read.
#[derive(Clone)]
struct Route {
    date: Date,
    rank: u16,
    /// Spans, each with whether it is used inversely.
    legs: Vec<(u32, bool)>,
    /// How often the result is to be multiplied by a hundred, where a leg is quoted in hundredths.
    hundreds: i32,
}

impl Route {
    fn is_unrivalled(&self, date: Date) -> bool {
        self.date == date && self.rank == 0
    }

    fn inverse(&self) -> Route {
        let legs = self.legs.iter().map(|&(span, is_inverse)| (span, !is_inverse)).collect();
        Route { legs, hundreds: -self.hundreds, ..*self }
    }

    fn then(self, next: Route) -> Route {
        let (date, rank, hundreds) =
            (self.date.min(next.date), self.rank.max(next.rank), self.hundreds + next.hundreds);
        Route { date, rank, hundreds, legs: [self.legs, next.legs].concat() }
    }
}

/// On a tie, the first.
fn best(routes: impl IntoIterator<Item = Route>) -> Option<Route> {
    routes.into_iter().min_by_key(|route| (Reverse(route.date), route.rank))
}

impl RateBoard {
    pub fn new(timeline: Arc<Timeline>, via: Option<String>) -> RateBoard {
        RateBoard { timeline, via, days: RefCell::default(), quotes: RefCell::default() }
    }

    /// The whole currency, and 1 if the code is a hundredth of it.
    fn unit(&self, spelled: &str) -> (String, i32) {
        if self.timeline.edition() == Edition::First {
            return (spelled.into(), 0);
        }
        let code = currency_code(spelled);
        whole_currency(&code).map_or_else(|| (code.into_owned(), 0), |whole| (whole.into(), 1))
    }

    fn day(&self, date: Date) -> Day {
        let (rows, mut day) = (self.timeline.rows(), Day::new());
        for span in self.timeline.spans_on(date) {
            let has_rate = rows.get("rate").is_some_and(|rates| !rates.is_null(span as usize));
            if has_rate || self.timeline.dispute("rate", span).is_some() {
                let [(from, small_from), (to, small_to)] =
                    ["from_currency", "to_currency"].map(|name| self.unit(&rows.shown(span as usize, name)));
                let standing = self.timeline.standing(span);
                let start = rows.get(EFFECTIVE_DATE).and_then(|dates| dates.date(span as usize));
                let route = Route {
                    date: if standing.lasts { date } else { start.unwrap_or(Date::ALWAYS) },
                    rank: standing.rank,
                    legs: vec![(span, false)],
                    hundreds: small_from - small_to,
                };
                day.entry(to.clone()).or_default();
                let routes = day.entry(from).or_default().entry(to).or_default();
                routes.insert(if small_from + small_to == 0 { 0 } else { routes.len() }, route);
            }
        }
        day
    }

    pub fn rate(&self, from: &str, to: &str, date: Date) -> Result<Rate> {
        Ok(self.quote(from, to, date)?.rate)
    }

    pub(crate) fn quote(&self, from: &str, to: &str, date: Date) -> Result<Quote> {
        let mut quotes = self.quotes.borrow_mut();
        quotes.entry((date, from.into(), to.into())).or_insert_with(|| self.work_out(from, to, date)).clone()
    }

    fn route(&self, from: &str, to: &str, date: Date) -> Option<Route> {
        if from == to {
            return Some(Route { date, rank: 0, legs: Vec::new(), hundreds: 0 });
        }
        let mut days = self.days.borrow_mut();
        let day = &*days.entry(date).or_insert_with(|| self.day(date));
        let stated = |from: &str, to: &str| day.get(from).and_then(|rates| rates.get(to)).into_iter().flatten();
        let leg = |from: &str, to: &str| best(stated(from, to).cloned().chain(stated(to, from).map(Route::inverse)));
        let through =
            |pivot: &String| Some(leg(from, pivot).filter(|_| pivot != from && pivot != to)?.then(leg(pivot, to)?));
        let cross = || match &self.via {
            Some(pivot) => through(&self.unit(pivot).0),
            None if self.timeline.edition() == Edition::First => day.keys().find_map(through),
            None => best(day.keys().filter_map(through)),
        };
        match leg(from, to) {
            Some(route) if route.is_unrivalled(date) => Some(route),
            route => best(route.into_iter().chain(cross())),
        }
    }

    fn work_out(&self, from: &str, to: &str, date: Date) -> Result<Quote> {
        let ((from, small_from), (to, small_to), rows) = (self.unit(from), self.unit(to), self.timeline.rows());
        let route = self.route(&from, &to, date);
        let route = route.ok_or_else(|| Failure(format!("fx_rates has no rate from {from} to {to} on {date}")))?;
        let times = match route.hundreds - small_from + small_to {
            hundreds @ 0.. => Exact::whole(vec![100_i64.pow(hundreds.unsigned_abs())]),
            hundredths => Exact { scale: 2 * hundredths.unsigned_abs(), ..Exact::whole(vec![1]) },
        };
        let mut rate = Rate { times, over: None };
        for &(span, inverse) in &route.legs {
            if let Some(dispute) = self.timeline.dispute("rate", span) {
                return Err(Failure(dispute.into()));
            }
            let value = rows.get("rate").and_then(|rates| rates.take(&[span]).as_exact().cloned());
            let value = value.filter(|value| value.compare(&Exact::whole(vec![0]), std::cmp::Ordering::is_gt).value(0));
            let value = value.ok_or_else(|| {
                let row = rows.describe(span as usize, ["from_currency", "to_currency", EFFECTIVE_DATE, "rate"]);
                Failure(format!("a rate must be above zero, and fx_rates has {row}"))
            })?;
            rate = rate.then(&if inverse {
                Rate { over: Some(value), ..Rate::one() }
            } else {
                Rate { times: value, over: None }
            });
        }
        let is_best_possible = route.legs.len() < 2 && route.is_unrivalled(date);
        let legs = route.legs.iter().map(|leg| leg.0).collect();
        Ok(Quote { rate, timeline: self.timeline.clone(), legs, is_best_possible })
    }
}
