//! One desk's charges from its nets, and the walk over all desks.

use std::convert::Infallible;
use std::ops::Range;

use parking_lot::Mutex;
use ruleoff_store::{all_cores, in_order};

use super::book::Book;
use super::layout::{Bucket, Class, Kind, Layout};
use super::points::{Net, Netting};
use super::{ByScenario, default_risk, sbm};

pub(super) struct BucketCharge<'l> {
    pub bucket: &'l Bucket,
    /// Among its class's.
    pub place: usize,
    /// Among the desk's.
    pub nets: Range<usize>,
    /// K_b, or DRC_b before its floor.
    pub capital: ByScenario,
    pub sbm: sbm::Figures,
    pub jumps: default_risk::Jumps,
}

pub(super) struct Charge<'l> {
    pub class: &'l Class,
    /// The same in each, but for sensitivities.
    pub capital: ByScenario,
    pub buckets: Vec<BucketCharge<'l>>,
}

pub(super) struct Desk<'l> {
    pub nets: Vec<Net>,
    pub charges: Vec<Charge<'l>>,
}

/// The scenario of the largest. Of equals, it is the latest.
pub(super) fn worst(figures: ByScenario) -> usize {
    (0..figures.len()).max_by(|&a, &b| figures[a].total_cmp(&figures[b])).unwrap_or(0)
}

impl<'l> Desk<'l> {
    pub fn new(layout: &'l Layout, nets: Vec<Net>) -> Desk<'l> {
        let before = |slot: u32| nets.partition_point(|net| net.slot < slot);
        let charge = |class: &'l Class| {
            let bucket = |(place, bucket): (usize, &'l Bucket)| {
                let (nets, (capital, sbm, jumps)) =
                    (before(bucket.slots.start)..before(bucket.slots.end), Default::default());
                (!nets.is_empty()).then_some(BucketCharge { bucket, place, nets, capital, sbm, jumps })
            };
            let mut buckets: Vec<BucketCharge> = class.buckets.iter().enumerate().filter_map(bucket).collect();
            let capital = match class.kind {
                _ if buckets.is_empty() => return None,
                Kind::Sensitivity(..) => sbm::charge(layout, class, &nets, &mut buckets),
                Kind::Default(issue) => [default_risk::charge(layout, issue, &nets, &mut buckets); 3],
                Kind::Residual => {
                    for charge in &mut buckets {
                        charge.capital = [nets[charge.nets.clone()]
                            .iter()
                            .map(|net| net.amount * layout.weights[net.slot as usize])
                            .sum(); 3];
                    }
                    [buckets.iter().map(|charge| charge.capital[0]).sum(); 3]
                }
            };
            Some(Charge { class, capital, buckets })
        };
        Desk { charges: layout.classes.iter().filter_map(charge).collect(), nets }
    }

    /// The sums of the charges for sensitivities.
    pub fn sbm(&self) -> ByScenario {
        let charges = || self.charges.iter().filter(|charge| matches!(charge.class.kind, Kind::Sensitivity(..)));
        [0, 1, 2].map(|scenario| charges().fold(0.0, |sum, charge| sum + charge.capital[scenario]))
    }

    pub fn capital(&self) -> f64 {
        let (sbm, others) =
            (self.sbm(), self.charges.iter().filter(|charge| !matches!(charge.class.kind, Kind::Sensitivity(..))));
        others.fold(sbm[worst(sbm)], |sum, charge| sum + charge.capital[0])
    }

    /// For each net, the slope of the desk's capital by it.
    pub fn marginals(&self, layout: &Layout) -> Vec<f64> {
        let (mut marginals, scenario) = (vec![0.0; self.nets.len()], worst(self.sbm()));
        for charge in &self.charges {
            match charge.class.kind {
                Kind::Sensitivity(..) => sbm::marginals(layout, charge, scenario, &self.nets, &mut marginals),
                Kind::Default(issue) => default_risk::marginals(layout, issue, charge, &self.nets, &mut marginals),
                Kind::Residual => {
                    for net in charge.buckets.iter().flat_map(|charge| charge.nets.clone()) {
                        marginals[net] = layout.weights[self.nets[net].slot as usize];
                    }
                }
            }
        }
        marginals
    }
}

/// Runs `work` on each desk that has points, on all cores, and gives `keep` the results with their desks. The last is the
/// whole entity's, which has no number.
pub(super) fn each_desk<'b, T: Send>(
    book: &'b Book,
    work: impl Fn(Desk<'b>) -> T + Sync,
    mut keep: impl FnMut(Option<usize>, T),
) {
    let (slots, spare) = (book.layout.weights.len(), Mutex::new(Vec::new()));
    let of_desk = |desk: usize| {
        let mut netting = spare.lock().pop().unwrap_or_else(|| Netting::new(slots));
        netting.add_points(&book.points.chunks[desk]);
        let (nets, units) = netting.take();
        spare.lock().push(netting);
        let exact: Vec<(u32, i128)> = nets.iter().map(|net| net.slot).zip(units).collect();
        (desk, exact, (desk < book.trades.desks.len()).then(|| work(Desk::new(&book.layout, nets))))
    };
    let (mut whole, desks) =
        (Netting::new(slots), (0..book.points.chunks.len()).filter(|&desk| !book.points.chunks[desk].is_empty()));
    let Ok(()) = in_order(desks, all_cores().min(8), 2 * all_cores().min(8), of_desk, |(desk, exact, result)| {
        exact.into_iter().for_each(|(slot, units)| whole.add(slot, units));
        result.into_iter().for_each(|result| keep(Some(desk), result));
        Ok::<_, Infallible>(())
    });
    keep(None, work(Desk::new(&book.layout, whole.take().0)));
}
