//! The sensitivities-based method (MAR21.4 and 21.5), and its slopes.

use std::collections::BTreeMap;

use super::ByScenario;
use super::correlations::{LEVELS, Within, in_scenarios};
use super::desk::{BucketCharge, Charge};
use super::layout::{Bucket, Class, Kind, Layout};
use super::points::Net;
use crate::classes::Measure;

#[derive(Clone, Copy, Default)]
pub(super) struct Figures {
    /// S_b, as it enters the class's sum.
    pub sum: ByScenario,
    /// Whether the fallback has cut that to K_b.
    pub is_clamped: ByScenario<bool>,
    /// Of curvature: 0 if the upward shock counts, and 1 if the downward.
    pub side: ByScenario<usize>,
}

fn is_curvature(class: &Class) -> bool {
    matches!(class.kind, Kind::Sensitivity(_, Measure::Curvature))
}

fn root(square: f64) -> f64 {
    if square > 0.0 { square.sqrt() } else { 0.0 }
}

/// A bucket's weighted sensitivities, added up by vertex at each level of [`super::correlations`].
struct Sums {
    /// By level: the groups end to end, each with a sum for every vertex.
    levels: [Vec<f64>; LEVELS],
    /// By net: its place at each level.
    places: Vec<[u32; LEVELS]>,
}

impl Sums {
    fn new(layout: &Layout, bucket: &Bucket, nets: &[Net]) -> Sums {
        let (mut levels, mut places) = (<[Vec<f64>; LEVELS]>::default(), Vec::with_capacity(nets.len()));
        let (mut last, mut starts, mut bases) = (None, [0; LEVELS], BTreeMap::new());
        for net in nets {
            let (factor, vertex) = bucket.place(net.slot);
            if last != Some(factor) {
                let [name, basis] = layout.ids[factor];
                let is_same_name = last.is_some_and(|last: usize| layout.ids[last][0] == name);
                starts = [
                    levels[0].len(),
                    if is_same_name { starts[1] } else { levels[1].len() },
                    *bases.entry(basis).or_insert(levels[2].len()),
                    0,
                ];
                levels
                    .iter_mut()
                    .zip(starts)
                    .for_each(|(level, start)| level.resize(level.len().max(start + bucket.width), 0.0));
                last = Some(factor);
            }
            let weighted = net.amount * layout.weights[net.slot as usize];
            levels.iter_mut().zip(starts).for_each(|(level, start)| level[start + vertex] += weighted);
            places.push(starts.map(|start| (start + vertex) as u32));
        }
        Sums { levels, places }
    }

    /// By level: over its groups, the sum of the products of each pair of vertices.
    fn products(&self, width: usize) -> [Vec<f64>; LEVELS] {
        self.levels.each_ref().map(|level| {
            let mut products = vec![0.0; width * width];
            for group in level.chunks_exact(width) {
                for (row, first) in products.chunks_exact_mut(width).zip(group).filter(|(_, first)| **first != 0.0) {
                    row.iter_mut().zip(group).for_each(|(product, second)| *product += first * second);
                }
            }
            products
        })
    }
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// Of one side of a bucket's curvature.
#[derive(Clone, Copy, Default)]
struct Side {
    losses: f64,
    gains: f64,
    squared_losses: f64,
}

fn sides(bucket: &Bucket, nets: &[Net]) -> [Side; 2] {
    let mut sides = [Side::default(); 2];
    for net in nets {
        let (side, loss) = (&mut sides[bucket.place(net.slot).1], net.amount.max(0.0));
        (side.losses, side.gains, side.squared_losses) =
            (side.losses + loss, side.gains + net.amount.min(0.0), side.squared_losses + loss * loss);
    }
    sides
}

fn charge_bucket(layout: &Layout, class: &Class, nets: &[Net], charge: &mut BucketCharge) {
    let (bucket, nets) = (charge.bucket, &nets[charge.nets.clone()]);
    if is_curvature(class) {
        let sides = sides(bucket, nets);
        for scenario in 0..3 {
            let [up, down] = sides.map(|Side { losses, gains, squared_losses }| match bucket.within {
                // Pairs of two gains do not count.
                Within::Curvature(rho) => (
                    root(squared_losses + rho[scenario] * (losses * losses - squared_losses + 2.0 * losses * gains)),
                    losses + gains,
                ),
                _ => (losses, losses + gains),
            });
            charge.sbm.side[scenario] = usize::from(up <= down);
            (charge.capital[scenario], charge.sbm.sum[scenario]) = if up <= down { down } else { up };
        }
        return;
    }
    let weighted = || nets.iter().map(|net| net.amount * layout.weights[net.slot as usize]);
    charge.sbm.sum = [weighted().sum(); 3];
    charge.capital = match &bucket.within {
        Within::Levels(scenarios) => {
            let products = Sums::new(layout, bucket, nets).products(bucket.width);
            scenarios
                .each_ref()
                .map(|levels| root(levels.iter().zip(&products).map(|(level, products)| dot(level, products)).sum()))
        }
        _ => [weighted().map(f64::abs).sum(); 3],
    };
}

/// For each bucket, the sum of γ S_c over the others.
fn pulls(class: &Class, buckets: &[BucketCharge], scenario: usize) -> Vec<f64> {
    let pull = |ours: &BucketCharge| {
        let term = |theirs: &BucketCharge| {
            let (gamma, sum) =
                (class.gammas[ours.place * class.buckets.len() + theirs.place], theirs.sbm.sum[scenario]);
            match is_curvature(class) {
                _ if ours.place == theirs.place || ours.bucket.is_outside_root || theirs.bucket.is_outside_root => 0.0,
                true if sum < 0.0 && ours.sbm.sum[scenario] < 0.0 => 0.0,
                true => in_scenarios(gamma * gamma)[scenario] * sum,
                false => in_scenarios(gamma)[scenario] * sum,
            }
        };
        buckets.iter().map(term).sum()
    };
    buckets.iter().map(pull).collect()
}

/// What stands under the class's root.
fn square(class: &Class, buckets: &[BucketCharge], scenario: usize) -> f64 {
    let within =
        buckets.iter().zip(pulls(class, buckets, scenario)).filter(|(charge, _)| !charge.bucket.is_outside_root);
    within.map(|(charge, pull)| charge.capital[scenario].powi(2) + charge.sbm.sum[scenario] * pull).sum()
}

/// Fills in the buckets' figures too.
pub(super) fn charge(layout: &Layout, class: &Class, nets: &[Net], buckets: &mut [BucketCharge]) -> ByScenario {
    buckets.iter_mut().for_each(|charge| charge_bucket(layout, class, nets, charge));
    [0, 1, 2].map(|scenario| {
        if !is_curvature(class) && square(class, buckets, scenario) < 0.0 {
            for BucketCharge { capital, sbm: Figures { sum, is_clamped, .. }, .. } in &mut *buckets {
                is_clamped[scenario] = sum[scenario].abs() > capital[scenario];
                sum[scenario] = sum[scenario].max(-capital[scenario]).min(capital[scenario]);
            }
        }
        let outside = buckets.iter().filter(|charge| charge.bucket.is_outside_root);
        outside.fold(root(square(class, buckets, scenario)), |sum, charge| sum + charge.capital[scenario])
    })
}

/// Writes the slope of the charge by each of its nets. Where a root is of nothing, it has no slope.
pub(super) fn marginals(layout: &Layout, charge: &Charge, scenario: usize, nets: &[Net], marginals: &mut [f64]) {
    let Charge { class, buckets, .. } = charge;
    let (whole, over) = (root(square(class, buckets, scenario)), |a: f64, b: f64| if b > 0.0 { a / b } else { 0.0 });
    for (charge, pull) in buckets.iter().zip(pulls(class, buckets, scenario)) {
        let (bucket, capital, figures) = (charge.bucket, charge.capital[scenario], charge.sbm);
        // The slopes of the class's charge by K_b and by S_b. A clamped S_b is K_b, with a sign.
        let (by_capital, by_sum) = match (bucket.is_outside_root, figures.is_clamped[scenario]) {
            (true, _) => (1.0, 0.0),
            (false, true) => (over(capital + pull * figures.sum[scenario].signum(), whole), 0.0),
            (false, false) => (over(capital, whole), over(pull, whole)),
        };
        let (nets, marginals) = (&nets[charge.nets.clone()], &mut marginals[charge.nets.clone()]);
        if is_curvature(class) {
            let Side { losses, gains, .. } = sides(bucket, nets)[figures.side[scenario]];
            for (net, marginal) in
                nets.iter().zip(marginals).filter(|(net, _)| bucket.place(net.slot).1 == figures.side[scenario])
            {
                let slope = match bucket.within {
                    Within::Curvature(rho) if net.amount > 0.0 => {
                        over(net.amount + rho[scenario] * (losses + gains - net.amount), capital)
                    }
                    Within::Curvature(rho) => over(rho[scenario] * losses, capital),
                    _ => f64::from(net.amount > 0.0),
                };
                *marginal = by_capital * slope + by_sum;
            }
            continue;
        }
        let (sums, width) = (Sums::new(layout, bucket, nets), bucket.width);
        for ((net, marginal), places) in nets.iter().zip(marginals).zip(&sums.places) {
            let slope = match &bucket.within {
                Within::Levels(scenarios) => {
                    let vertex = bucket.place(net.slot).1;
                    let term = |level: usize| {
                        dot(
                            &scenarios[scenario][level][vertex * width..][..width],
                            &sums.levels[level][places[level] as usize - vertex..],
                        )
                    };
                    over((0..LEVELS).map(term).sum(), capital)
                }
                _ => over(net.amount, net.amount.abs()),
            };
            *marginal = (by_capital * slope + by_sum) * layout.weights[net.slot as usize];
        }
    }
}
