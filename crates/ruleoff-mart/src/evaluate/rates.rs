//! Finds the rate between two currencies: the freshest of the direct, the inverse and a cross rate, in that order on a tie.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use hashbrown::HashMap;
use ruleoff_expr::{Failure, Rate};
use ruleoff_schema::{Date, EFFECTIVE_DATE};
use ruleoff_store::Timeline;

use super::Result;

#[derive(Clone)]
pub(crate) struct Quote {
    pub rate: Rate,
    pub timeline: Arc<Timeline>,
    /// The spans of `fx_rates` that it is made of.
    pub legs: Vec<u32>,
}

impl Quote {
    pub fn converts_as(&self, other: &Quote) -> bool {
        let same = |a: &ruleoff_column::Exact, b| a.compare(b, std::cmp::Ordering::is_eq).value(0);
        match (&self.rate.over, &other.rate.over) {
            (Some(ours), Some(theirs)) => same(ours, theirs) && same(&self.rate.times, &other.rate.times),
            (None, None) => same(&self.rate.times, &other.rate.times),
            _ => false,
        }
    }
}

/// The spans in effect on one date, by from and to currency.
type Day = BTreeMap<String, BTreeMap<String, u32>>;

pub struct RateBoard {
    timeline: Arc<Timeline>,
    via: Option<String>,
    days: RefCell<BTreeMap<Date, Day>>,
    quotes: RefCell<HashMap<(Date, String, String), Result<Quote>>>,
}

/// A leg or two before their rates are read: spans, each with whether it is used inversely.
struct Route {
    /// Of its older leg.
    date: Date,
    legs: Vec<(u32, bool)>,
}

fn freshest(routes: impl IntoIterator<Item = Option<Route>>) -> Option<Route> {
    routes.into_iter().flatten().reduce(|best, next| if next.date > best.date { next } else { best })
}

impl RateBoard {
    pub fn new(timeline: Arc<Timeline>, via: Option<String>) -> RateBoard {
        RateBoard { timeline, via, days: RefCell::default(), quotes: RefCell::default() }
    }

    fn day(&self, date: Date) -> Day {
        let (rows, mut day) = (self.timeline.rows(), Day::new());
        let spans = self.timeline.spans_on(date);
        for span in spans {
            let has_rate = rows.get("rate").is_some_and(|rates| !rates.is_null(span as usize));
            if has_rate || self.timeline.dispute("rate", span).is_some() {
                let (from, to) = (rows.shown(span as usize, "from_currency"), rows.shown(span as usize, "to_currency"));
                day.entry(to.clone()).or_default();
                day.entry(from).or_default().insert(to, span);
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

    fn work_out(&self, from: &str, to: &str, date: Date) -> Result<Quote> {
        let mut days = self.days.borrow_mut();
        let day = days.entry(date).or_insert_with(|| self.day(date));
        let rows = self.timeline.rows();
        let stated = |from: &str, to: &str, inverse: bool| {
            let span = *day.get(from)?.get(to)?;
            Some(Route { date: rows.get(EFFECTIVE_DATE)?.date(span as usize)?, legs: vec![(span, inverse)] })
        };
        let leg = |from: &str, to: &str| freshest([stated(from, to, false), stated(to, from, true)]);
        let through = |pivot: &String| {
            let (first, second) = (leg(from, pivot).filter(|_| pivot != from && pivot != to)?, leg(pivot, to)?);
            Some(Route { date: first.date.min(second.date), legs: [first.legs, second.legs].concat() })
        };
        let route = match leg(from, to) {
            Some(route) if route.date == date => Some(route),
            route => freshest([route, self.via.as_ref().map_or_else(|| day.keys().find_map(through), through)]),
        };
        let route = route.ok_or_else(|| Failure(format!("fx_rates has no rate from {from} to {to} on {date}")))?;
        let mut rate = Rate::one();
        for &(span, inverse) in &route.legs {
            if let Some(dispute) = self.timeline.dispute("rate", span) {
                return Err(Failure(dispute.into()));
            }
            let value = rows.get("rate").and_then(|rates| rates.take(&[span]).as_exact().cloned());
            let value = value.filter(|value| {
                value.compare(&ruleoff_column::Exact::whole(vec![0]), std::cmp::Ordering::is_gt).value(0)
            });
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
        Ok(Quote { rate, timeline: self.timeline.clone(), legs: route.legs.iter().map(|leg| leg.0).collect() })
    }
}
