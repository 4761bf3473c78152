//! From a charge through its scenario and buckets to risk factors, trades and files. Each step lists its largest parts.

use std::collections::BTreeMap;
use std::ops::Range;

use ruleoff_mart::Step;
use ruleoff_schema::{counted, listed};

use super::book::Book;
use super::correlations::Within;
use super::default_risk::netted;
use super::desk::{BucketCharge, Charge, Desk, worst};
use super::layout::{Issue, Kind};
use super::parameters::Cited;
use super::points::{Chunk, Netting, Point};
use super::{ALL, SCENARIOS};
use crate::classes::Measure;

const BUCKETS_SHOWN: usize = 5;
const FACTORS_SHOWN: usize = 5;
const TRADES_SHOWN: usize = 3;

struct Explainer<'b> {
    book: &'b Book<'b>,
    desk: Desk<'b>,
    /// The desk's points in the order of their slots, each as its chunk and its place there.
    points: Vec<(u32, &'b Chunk, usize)>,
}

pub(super) fn of(book: &Book, key: &[&str], column: &str) -> Step {
    let desk = book.trades.desks.iter().position(|desk| Some(&desk.as_str()) == key.first());
    let chunks = book.points.of_desk(desk);
    let mut netting = Netting::new(book.layout.weights.len());
    netting.add_points(chunks.clone());
    let mut points: Vec<_> = chunks
        .flat_map(|chunk| chunk.points.iter().enumerate().map(move |(place, point)| (point.slot, chunk, place)))
        .collect();
    points.sort_by_key(|&(slot, ..)| slot);
    let explainer = Explainer { book, desk: Desk::new(&book.layout, netting.take().0), points };
    let asked = SCENARIOS.iter().position(|scenario| column.ends_with(scenario));
    let charge = |class: &str, measure: &str| {
        explainer
            .desk
            .charges
            .iter()
            .find(|charge| (charge.class.kind.risk_class(), charge.class.kind.measure()) == (class, measure))
    };
    let step = match *key {
        [_, trade] => Some(explainer.share(trade, column)),
        [_, ALL, _] => Some(explainer.total(asked)),
        [_, class, measure] => charge(class, measure).map(|charge| match (asked, charge.class.kind) {
            (None, Kind::Sensitivity(..)) => {
                largest_scenario(charge.capital, |scenario| explainer.charge(charge, scenario))
            }
            _ => explainer.charge(charge, asked.unwrap_or(0)),
        }),
        [_, class, measure, name] => charge(class, measure).and_then(|charge| {
            let bucket = charge.buckets.iter().find(|bucket| bucket.bucket.name == name)?;
            let step = explainer.bucket(charge.class.kind, bucket, asked.unwrap_or(0));
            Some(Step { detail: Some("a figure of this bucket".into()), inputs: vec![step], ..Step::default() })
        }),
        _ => None,
    };
    step.unwrap_or_default()
}

fn figure(name: impl Into<String>, value: f64) -> Step {
    Step { name: name.into(), value: Some((value + 0.0).to_string()), ..Step::default() }
}

fn cited(name: &str, Cited { value, paragraph, .. }: Cited) -> Step {
    Step { detail: Some(paragraph.into()), ..figure(name, value) }
}

/// The steps of the `most` largest items, and one that counts the rest.
fn largest<T>(mut items: Vec<(f64, T)>, most: usize, noun: &str, step: impl Fn(T) -> Step) -> Vec<Step> {
    items.sort_by(|a, b| b.0.abs().total_cmp(&a.0.abs()));
    let rest = items.len().checked_sub(most).filter(|&rest| rest > 0);
    let rest = rest.map(|rest| Step { name: "smaller".into(), value: Some(counted(rest, noun)), ..Step::default() });
    items.into_iter().take(most).map(|(_, item)| step(item)).chain(rest).collect()
}

fn largest_scenario(figures: [f64; 3], step: impl Fn(usize) -> Step) -> Step {
    let shown = |scenario: usize| {
        let brief = figure(format!("{} scenario", SCENARIOS[scenario]), figures[scenario]);
        if scenario == worst(figures) { Step { name: brief.name, ..step(scenario) } } else { brief }
    };
    let detail = format!("the largest scenario, which is {}", SCENARIOS[worst(figures)]);
    Step { detail: Some(detail), inputs: (0..3).map(shown).collect(), ..figure("sbm", figures[worst(figures)]) }
}

impl Explainer<'_> {
    fn total(&self, asked: Option<usize>) -> Step {
        let (sensitivities, others): (Vec<&Charge>, Vec<&Charge>) =
            self.desk.charges.iter().partition(|charge| matches!(charge.class.kind, Kind::Sensitivity(..)));
        // Each charge has a row of its own to be explained by, so only the largest of a list is followed here.
        let steps = |charges: &[&Charge], scenario: usize| -> Vec<Step> {
            let most = charges.iter().map(|charge| charge.capital[scenario]).fold(0.0, f64::max);
            let step = |charge: &&Charge| match self.charge(charge, scenario) {
                step if charge.capital[scenario] == most => step,
                Step { name, value, .. } => Step { name, value, ..Step::default() },
            };
            charges.iter().map(step).collect()
        };
        let sbm = self.desk.sbm();
        let sum = |scenario: usize| Step {
            detail: Some("the sum of the charges for sensitivities (MAR21.7)".into()),
            inputs: steps(&sensitivities, scenario),
            ..figure("", sbm[scenario])
        };
        asked.map_or_else(
            || Step {
                expression: Some("SBM + DRC + RRAO".into()),
                inputs: [largest_scenario(sbm, sum)].into_iter().chain(steps(&others, 0)).collect(),
                ..Step::default()
            },
            sum,
        )
    }

    fn charge(&self, charge: &Charge, scenario: usize) -> Step {
        let kind = charge.class.kind;
        let expression = match kind {
            Kind::Sensitivity(_, Measure::Curvature) => "√max(0, Σ K_b² + Σ γ² S_b S_c ψ)",
            Kind::Sensitivity(..) => "√(Σ K_b² + Σ γ S_b S_c)",
            Kind::Default(Issue::Ctp) => "max(0, Σ (max(DRC_b, 0) + 0.5 min(DRC_b, 0)))",
            Kind::Default(_) => "Σ max(DRC_b, 0)",
            Kind::Residual => "Σ weight × gross notional",
        };
        let has_fallen_back = charge.buckets.iter().any(|bucket| bucket.sbm.is_clamped[scenario]);
        let buckets = charge.buckets.iter().map(|bucket| (bucket.capital[scenario], bucket)).collect();
        Step {
            expression: Some(expression.into()),
            detail: has_fallen_back.then(|| "the sum was negative, so each S_b is cut to ±K_b (MAR21.4)".into()),
            inputs: largest(buckets, BUCKETS_SHOWN, "bucket", |bucket| self.bucket(kind, bucket, scenario)),
            ..figure(format!("{} {}", kind.risk_class(), kind.measure()), charge.capital[scenario])
        }
    }

    fn bucket(&self, kind: Kind, charge: &BucketCharge, scenario: usize) -> Step {
        let (layout, nets, bucket, side) =
            (&self.book.layout, &self.desk.nets, charge.bucket, charge.sbm.side[scenario]);
        let (is_curvature, slots) = (matches!(kind, Kind::Sensitivity(_, Measure::Curvature)), kind.slots());
        let weighted =
            |net: usize| nets[net].amount * if is_curvature { 1.0 } else { layout.weights[nets[net].slot as usize] };
        // `value` is what the nets add to the bucket.
        let step = |(value, expression, of): (f64, &str, Range<usize>)| {
            let (factor, vertex) = bucket.place(nets[of.start].slot);
            let factor = &layout.factors[factor];
            let parts = [factor.name, factor.basis, if matches!(kind, Kind::Default(_)) { "" } else { &slots[vertex] }];
            let name = Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty())).join(", ");
            let mut inputs = vec![cited("weight", factor.cited(vertex))];
            inputs.extend(factor.divisor.map(|divisor| cited("weight's divisor", divisor)));
            inputs.extend(of.map(|net| {
                self.net(
                    net,
                    if matches!(kind, Kind::Default(_)) { &slots[bucket.place(nets[net].slot).1] } else { "" },
                )
            }));
            Step {
                expression: Some(expression.into()),
                inputs,
                ..figure(format!("risk factor {}", if name.is_empty() { &bucket.name } else { &name }), value)
            }
        };
        let (expression, mut inputs, factors): (_, _, Vec<_>) = match kind {
            Kind::Default(_) => {
                let ratio = charge.jumps.hedge_benefit_ratio;
                let parts = netted(layout, charge, nets).map(|netted| {
                    (
                        netted.weight * (netted.long.0 - ratio * netted.short.0),
                        "weight × (net long − HBR × net short)",
                        netted.nets,
                    )
                });
                let figures = [("net long", charge.jumps.long), ("net short", charge.jumps.short), ("HBR", ratio)];
                (
                    "Σ weight × net long − HBR × Σ weight × net short",
                    figures.map(|(name, value)| figure(name, value)).into(),
                    parts.collect(),
                )
            }
            _ => {
                let counts = |&net: &usize| !is_curvature || bucket.place(nets[net].slot).1 == side;
                let how = if is_curvature { "CVR, the loss beyond what delta gives" } else { "weight × net" };
                let expression = match (&bucket.within, kind) {
                    (_, Kind::Residual) => "weight × gross notional",
                    (Within::Levels(_), _) => "K_b, √(Σ WS² + Σ ρ WS WS)",
                    (Within::Curvature(_), _) => "K_b, √(Σ max(CVR, 0)² + Σ ρ² CVR CVR ψ) of the worse shock",
                    _ if is_curvature => "K_b, Σ max(CVR, 0) of the worse shock",
                    _ => "K_b, Σ |WS|",
                };
                let sum = Vec::from_iter((kind != Kind::Residual).then(|| figure("S_b", charge.sbm.sum[scenario])));
                (
                    expression,
                    sum,
                    charge.nets.clone().filter(counts).map(|net| (weighted(net), how, net..net + 1)).collect(),
                )
            }
        };
        inputs.extend(largest(
            factors.into_iter().map(|part| (part.0, part)).collect(),
            FACTORS_SHOWN,
            "risk factor",
            step,
        ));
        Step {
            expression: Some(expression.into()),
            detail: bucket.is_outside_root.then(|| "it is added outside the root (MAR21.71)".into()),
            inputs,
            ..figure(format!("bucket {}", bucket.name), charge.capital[scenario])
        }
    }

    fn points_of(&self, slot: u32) -> impl Iterator<Item = (Point, Option<&str>)> {
        let points = self.points[self.points.partition_point(|point| point.0 < slot)..]
            .iter()
            .take_while(move |point| point.0 == slot);
        points.map(|&(_, chunk, place)| (chunk.points[place], chunk.files.as_ref().and_then(|files| files.text(place))))
    }

    fn net(&self, net: usize, seniority: &str) -> Step {
        let (net, mut trades) = (self.desk.nets[net], BTreeMap::<String, Sent>::new());
        for (point, file) in self.points_of(net.slot) {
            trades.entry(self.book.trades.id(point.trade)).or_default().add(point.amount, file);
        }
        let trades = trades.into_iter().map(|(id, sent)| (sent.amount, (id, sent))).collect();
        let inputs = largest(trades, TRADES_SHOWN, "trade", |(id, sent)| sent.step(format!("trade {id}")));
        Step { inputs, ..figure(format!("net {}", seniority.to_lowercase()).trim_end(), net.amount) }
    }

    /// A trade's share of the desk's capital, or of one of its three parts.
    fn share(&self, id: &str, column: &str) -> Step {
        let (layout, ids) = (&self.book.layout, self.book.trades.ids());
        let (trade, mut parts) = ((0..ids.len()).position(|trade| ids.text(trade) == Some(id)), Vec::new());
        for (net, marginal) in self.desk.nets.iter().zip(self.desk.marginals(layout)) {
            let mut sent = None::<Sent>;
            for (point, file) in self.points_of(net.slot).filter(|(point, _)| Some(point.trade as usize) == trade) {
                sent.get_or_insert_default().add(point.amount, file);
            }
            let kind = layout.factors[layout.factor_of(net.slot)].kind;
            let counts = column == "capital"
                || column == if matches!(kind, Kind::Sensitivity(..)) { "sbm" } else { kind.measure() };
            parts.extend(sent.filter(|_| counts).map(|sent| (sent.amount * marginal, (net.slot, marginal, sent))));
        }
        let step = |(slot, marginal, sent): (u32, f64, Sent)| {
            let number = layout.factor_of(slot);
            let (factor, vertex) = (&layout.factors[number], (slot - layout.first_slots[number]) as usize);
            let parts = [&*factor.bucket, factor.name, factor.basis, &factor.kind.slots()[vertex]].map(String::from);
            let name = Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty())).join(", ");
            let name = format!("{} {} {name}", factor.kind.risk_class(), factor.kind.measure());
            Step {
                inputs: vec![sent.step("amount".into()), figure("marginal capital", marginal)],
                ..figure(name, sent.amount * marginal)
            }
        };
        let inputs = largest(parts, 2 * FACTORS_SHOWN, "risk factor", step);
        Step { expression: Some("Σ amount × marginal capital".into()), inputs, ..Step::default() }
    }
}

/// What one trade has in one slot.
#[derive(Default)]
struct Sent<'b> {
    amount: f64,
    files: std::collections::BTreeSet<&'b str>,
}

impl<'b> Sent<'b> {
    fn add(&mut self, amount: f64, file: Option<&'b str>) {
        self.amount += amount;
        self.files.extend(file);
    }

    fn step(&self, name: String) -> Step {
        Step { file: (!self.files.is_empty()).then(|| listed(&self.files)), ..figure(name, self.amount) }
    }
}
