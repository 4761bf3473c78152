//! Random histories of a bank's sensitivities, beside capital that is worked out afresh over all pairs.
//!
//! Amounts, books, desks, rates and weights change on either of two dates, and some loads are undone. A cell that is called
//! fresh has the naive figures at every step, and a closed one moves only when it is restated.

use std::collections::BTreeMap;

use fastrand::Rng;
use ruleoff_api::{LoadOptions, Selection};
use ruleoff_schema::CommitId;

use super::deliveries::pick;
use super::{catch, some_seeds};
use crate::opened::Opened;

const DATES: [&str; 2] = ["2025-03-28", "2025-03-31"];
/// Shares, each with its bucket.
const NAMES: [(&str, u8); 4] = [("A", 5), ("B", 5), ("C", 5), ("D", 9)];

#[test]
fn capital_follows_every_correction() {
    some_seeds(4, |seed| {
        let mut history =
            History { rng: Rng::with_seed(seed), opened: Opened::new(), days: Default::default(), log: Vec::new() };
        catch(|| history.run(14)).ok_or_else(|| history.log.join("\n"))
    });
}

#[derive(Clone, Default, PartialEq)]
struct Day {
    /// In euros, by trade and a place in `NAMES`.
    deltas: BTreeMap<(u8, usize), i32>,
    /// Long jumps to default of a company rated BBB, in dollars, by trade.
    jumps: BTreeMap<u8, i32>,
    books: BTreeMap<u8, u8>,
    desks: BTreeMap<u8, char>,
    rate: f64,
    /// The user's own, for bucket 5.
    weight: Option<f64>,
}

impl Day {
    /// By desk.
    fn capital(&self) -> BTreeMap<String, f64> {
        let desks_of = |trade: &u8| {
            [Some("ALL".into()), self.books.get(trade).and_then(|book| self.desks.get(book)).map(char::to_string)]
        };
        let mut desks = BTreeMap::<String, ([f64; 4], f64)>::new();
        for (&(trade, name), &delta) in &self.deltas {
            let weight = if NAMES[name].1 == 5 { self.weight.unwrap_or(0.3) } else { 0.7 };
            desks_of(&trade)
                .into_iter()
                .flatten()
                .for_each(|desk| desks.entry(desk).or_default().0[name] += f64::from(delta) * self.rate * weight);
        }
        for (trade, &jump) in &self.jumps {
            desks_of(trade)
                .into_iter()
                .flatten()
                .for_each(|desk| desks.entry(desk).or_default().1 += 0.06 * f64::from(jump));
        }
        let charge = |weighted: [f64; 4], factor: f64| {
            let rho = |a: usize, b: usize| {
                if a == b { 1.0 } else { factor * if NAMES[a].1 == NAMES[b].1 { 0.25 } else { 0.15 } }
            };
            (0..4).flat_map(|a| (0..4).map(move |b| rho(a, b) * weighted[a] * weighted[b])).sum::<f64>().sqrt()
        };
        desks
            .into_iter()
            .map(|(desk, (weighted, default))| (desk, charge(weighted, 0.75).max(charge(weighted, 1.25)) + default))
            .collect()
    }
}

struct History {
    rng: Rng,
    opened: Opened,
    days: [Day; 2],
    log: Vec<String>,
}

impl History {
    fn command(&mut self, words: &str) {
        self.log.push(words.into());
        self.opened.project.ok(&words.split(' ').collect::<Vec<_>>());
    }

    fn load(&mut self, name: &str, text: String) -> Option<CommitId> {
        let options =
            LoadOptions { feed: (!name.starts_with("frtb.")).then(|| "frtb".into()), ..LoadOptions::default() };
        let report = self.opened.load(&[(&format!("{name}.csv"), text.as_bytes())], options);
        self.log.push(text);
        assert!(report.rejects.is_empty(), "{:?}", report.rejects);
        report.commit_id
    }

    fn run(&mut self, steps: usize) {
        self.opened.project.write("ruleoff.toml", "[frtb]\ncurrency = 'USD'\n");
        self.command("model add frtb_capital frtb_allocation");
        for (day, kind) in [0, 1].into_iter().flat_map(|day| [0, 1].map(|kind| (day, kind))) {
            self.send(day, kind);
        }
        for _ in 0..steps {
            let (before, day, kind) = (self.days.clone(), self.rng.usize(..2), self.rng.u8(..8));
            if let Some(commit) = self.send(day, kind).filter(|_| self.days != before && self.rng.u8(..5) == 0) {
                self.log.push("undo".into());
                self.opened.handle.undo(commit, false).unwrap();
                self.days = before;
            }
            let is_built = self.rng.bool();
            if is_built {
                self.opened.handle.build(Selection::all()).unwrap();
            }
            self.audit(is_built);
        }
        self.command("build");
        self.command("close --through 2025-03-31");
        let (reported, kind) = (self.opened.rows("select * from mart.frtb_capital"), self.rng.u8(..8));
        self.send(1, kind);
        self.command("build");
        assert_eq!(self.opened.rows("select * from mart.frtb_capital"), reported);
        self.audit(false);
        self.command("restate --reason Corrected");
        self.audit(true);
    }

    fn send(&mut self, day: usize, kind: u8) -> Option<CommitId> {
        let (date, sent, trade, amount) = (DATES[day], &mut self.days[day], self.rng.u8(..5), self.rng.i32(1..1000));
        match kind {
            0 => {
                sent.rate = pick(&mut self.rng, &[1.1, 1.25, 1.5]);
                let text = format!("BaseCurrency,CounterCurrency,Rate,AsOfDate\nEUR,USD,{},{date}\n", sent.rate);
                self.load("fx", text)
            }
            2 => {
                sent.jumps.insert(trade, amount);
                let header =
                    "AsOfDate,TradeId,RiskClass,ObligorId,ObligorCategory,Seniority,Maturity,Rating,GrossJTD,Ccy";
                self.load(
                    "drc",
                    format!("{header}\n{date},T{trade},DRC non-Sec,A,Corporates,Senior,5Y,BBB,{amount},USD\n"),
                )
            }
            3 | 4 => {
                let book = self.rng.u8(..2);
                sent.books.insert(trade, book);
                self.load("trades", format!("AsOfDate,TradeId,Book\n{date},T{trade},B{book}\n"))
            }
            5 => {
                let desks = [(); 2]
                    .map(|()| (0..2).map(|book| (book, pick(&mut self.rng, &['X', 'Y']))).collect::<BTreeMap<_, _>>());
                let mut text = "Book,Desk,AsOfDate\n".to_string();
                for ((day, date), desks) in self.days.iter_mut().zip(DATES).zip(desks) {
                    text.extend(desks.iter().map(|(book, desk)| format!("B{book},{desk},{date}\n")));
                    day.desks = desks;
                }
                self.load("desks", text)
            }
            6 => {
                let weight = *sent.weight.insert(pick(&mut self.rng, &[0.2, 0.4]));
                let header = "risk_class,parameter,bucket,value,effective_date,end_date";
                self.load("frtb.own_parameters", format!("{header}\nEquity,delta_weight,5,{weight},{date},{date}\n"))
            }
            _ => {
                let (place, amount) = (self.rng.usize(..4), amount * pick(&mut self.rng, &[-1, 1]));
                let (name, bucket) = NAMES[place];
                sent.deltas.insert((trade, place), amount);
                let header = "AsOfDate,TradeId,RiskClass,Underlying,Type,Bucket,DeltaSensitivities,DeltaCcy";
                self.load("delta", format!("{header}\n{date},T{trade},Equity,{name},Spot,{bucket},{amount},EUR\n"))
            }
        }
    }

    fn audit(&mut self, is_built: bool) {
        self.log.push("audit".into());
        let fresh = self.opened.rows("select model, effective_date from system.cells where state = 'fresh'");
        assert!(!is_built || fresh.len() == 4, "{fresh:?}");
        for (model, date) in fresh.iter().filter_map(|cell| cell.split_once(',')) {
            let total = if model == "frtb_capital" { "and measure = 'total'" } else { "" };
            let rows = self.opened.rows(&format!(
                "select desk, sum(capital) from mart.{model} where effective_date = '{date}' {total} group by desk"
            ));
            let naive = self.days[usize::from(date == DATES[1])].capital();
            assert_eq!(rows.len(), naive.len(), "{model} on {date}: {rows:?} for {naive:?}");
            for (desk, capital) in rows.iter().filter_map(|row| row.split_once(',')) {
                assert!(
                    (capital.parse::<f64>().unwrap() - naive[desk]).abs() < 1e-9,
                    "{model} on {date}: {rows:?} for {naive:?}"
                );
            }
        }
    }
}
