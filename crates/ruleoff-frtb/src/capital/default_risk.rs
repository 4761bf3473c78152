//! The default risk charge (MAR22), and its slopes.
//!
//! A short offsets only longs of its own or a higher seniority, so an obligor may be left with both:
//!
//! ```text
//! senior  -30      going down from 0:   0, 100    net long  100
//! equity  100      going up from 0:     0, -30    net short  30
//! ```

use std::ops::Range;

use super::desk::{BucketCharge, Charge};
use super::layout::{Issue, Layout};
use super::points::Net;

/// Net jumps to default. Shorts are positive too.
#[derive(Clone, Copy, Default)]
pub(super) struct Jumps {
    pub long: f64,
    pub short: f64,
    weighted_long: f64,
    weighted_short: f64,
    pub hedge_benefit_ratio: f64,
}

/// One obligor or tranche. Each side has its amount, and those of the desk's nets that it is the sum of.
pub(super) struct Netted {
    pub nets: Range<usize>,
    pub weight: f64,
    pub long: (f64, Range<usize>),
    pub short: (f64, Range<usize>),
}

pub(super) fn netted<'n>(
    layout: &'n Layout,
    charge: &'n BucketCharge,
    nets: &'n [Net],
) -> impl Iterator<Item = Netted> {
    let runs =
        nets[charge.nets.clone()].chunk_by(|a, b| charge.bucket.place(a.slot).0 == charge.bucket.place(b.slot).0);
    runs.scan(charge.nets.start, |end, run| {
        let all = *end..*end + run.len();
        *end = all.end;
        let (mut long, mut short) = ((0.0, all.clone()), (0.0, all.clone()));
        for (down, up) in all.clone().zip(all.clone().rev()) {
            (long.0, short.0) = (long.0 + nets[down].amount, short.0 - nets[up].amount);
            if long.0 <= 0.0 {
                long = (0.0, down + 1..all.end);
            }
            if short.0 <= 0.0 {
                short = (0.0, all.start..up);
            }
        }
        Some(Netted { nets: all, weight: layout.weights[run[0].slot as usize], long, short })
    })
}

/// The buckets that share a hedge benefit ratio.
fn pool_size(issue: Issue, buckets: usize) -> usize {
    if issue == Issue::Ctp { buckets } else { 1 }
}

/// How much of a bucket's figure counts.
fn share(issue: Issue, charge: &BucketCharge) -> f64 {
    match issue {
        _ if charge.capital[0] >= 0.0 => 1.0,
        Issue::Ctp => 0.5,
        _ => 0.0,
    }
}

fn longs_and_shorts(pool: &[BucketCharge]) -> (f64, f64) {
    pool.iter().fold((0.0, 0.0), |(long, short), charge| (long + charge.jumps.long, short + charge.jumps.short))
}

/// Fills in the buckets' figures too.
pub(super) fn charge(layout: &Layout, issue: Issue, nets: &[Net], buckets: &mut [BucketCharge]) -> f64 {
    for charge in &mut *buckets {
        charge.jumps =
            netted(layout, charge, nets).fold(Jumps::default(), |sums, Netted { weight, long, short, .. }| Jumps {
                long: sums.long + long.0,
                short: sums.short + short.0,
                weighted_long: sums.weighted_long + weight * long.0,
                weighted_short: sums.weighted_short + weight * short.0,
                ..sums
            });
    }
    for pool in buckets.chunks_mut(pool_size(issue, buckets.len())) {
        let (long, short) = longs_and_shorts(pool);
        for BucketCharge { jumps, capital, .. } in pool {
            jumps.hedge_benefit_ratio = if long > 0.0 { long / (long + short) } else { 0.0 };
            *capital = [jumps.weighted_long - jumps.hedge_benefit_ratio * jumps.weighted_short; 3];
        }
    }
    buckets.iter().fold(0.0, |sum, charge| sum + share(issue, charge) * charge.capital[0]).max(0.0)
}

/// Writes the slope of the charge by each of its nets.
pub(super) fn marginals(layout: &Layout, issue: Issue, charge: &Charge, nets: &[Net], marginals: &mut [f64]) {
    for pool in charge.buckets.chunks(pool_size(issue, charge.buckets.len())).filter(|_| charge.capital[0] > 0.0) {
        let (long, short) = longs_and_shorts(pool);
        // A long or a short also moves the ratio, and so what every short of the pool takes off.
        let hedges: f64 = pool.iter().map(|charge| share(issue, charge) * charge.jumps.weighted_short).sum();
        let by_ratio = if hedges > 0.0 { hedges / (long + short).powi(2) } else { 0.0 };
        for charge in pool {
            let (share, ratio) = (share(issue, charge), charge.jumps.hedge_benefit_ratio);
            for netted in netted(layout, charge, nets) {
                marginals[netted.long.1]
                    .iter_mut()
                    .for_each(|slope| *slope += share * netted.weight - by_ratio * short);
                marginals[netted.short.1]
                    .iter_mut()
                    .for_each(|slope| *slope += share * netted.weight * ratio - by_ratio * long);
            }
        }
    }
}
