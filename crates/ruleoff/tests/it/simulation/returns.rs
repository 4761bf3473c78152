//! Random histories of valuations, flows and trades, beside returns that are worked out afresh in floats.
//!
//! Dates come in any order, and are corrected, undone, closed and restated. After each build the returns, their links and
//! the contributions are the naive ones. A pack is refused or right, and at the end one is made again to the byte.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use ruleoff_api::{LoadOptions, Medium, PackOrder, Ruleoff, Selection};
use ruleoff_schema::{CommitId, Mode};

use super::deliveries::pick;
use super::{catch, some_seeds};
use crate::opened::Opened;

const FUNDS: [&str; 2] = ["F1", "F2"];
/// Monday to Friday, over a month end.
const DATES: [&str; 5] = ["2024-01-29", "2024-01-30", "2024-01-31", "2024-02-01", "2024-02-02"];
const PACK: &str = r#"title = "{entity}"
[[section]]
title = "Returns"
sql = "select return_pct from mart.period_returns where entity_id = $entity and effective_date = $date and period = 'inception'"
formats = { return_pct = "0.000000000" }"#;

#[test]
fn returns_and_packs_follow_every_correction() {
    some_seeds(4, |seed| {
        let (rng, opened) = (Rng::with_seed(seed), Opened::new());
        let mut history = History { rng, opened, books: Books::default(), packs: Vec::new(), log: Vec::new() };
        catch(|| history.run(12)).ok_or_else(|| history.log.join("\n"))
    });
}

/// A fund, and a place in `DATES`.
type Cell = (&'static str, usize);

#[derive(Clone, Default, PartialEq)]
struct Books {
    values: BTreeMap<Cell, BTreeMap<char, i32>>,
    flows: BTreeMap<Cell, i32>,
    trades: BTreeMap<Cell, (char, i32)>,
}

impl Books {
    fn total(&self, cell: Cell) -> f64 {
        self.values[&cell].values().sum::<i32>().into()
    }

    fn before(&self, (fund, day): Cell) -> Option<usize> {
        (0..day).rfind(|&earlier| self.values.contains_key(&(fund, earlier)))
    }

    /// The fund's gain, and its capital by Modified Dietz.
    fn earned(&self, (fund, day): Cell) -> Option<(f64, f64)> {
        let begin = self.before((fund, day))?;
        let (mut gain, mut capital) = (self.total((fund, day)) - self.total((fund, begin)), self.total((fund, begin)));
        for (&(_, on), &flow) in self.flows.range((fund, begin + 1)..=(fund, day)) {
            gain -= f64::from(flow);
            capital += f64::from(flow) * (day - on) as f64 / (day - begin) as f64;
        }
        Some((gain, capital))
    }

    fn return_pct(&self, cell: Cell) -> Option<f64> {
        self.earned(cell).map(|(gain, capital)| 100.0 * gain / capital)
    }

    fn since_inception(&self, (fund, day): Cell) -> Option<f64> {
        let returns = self.values.range((fund, 0)..=(fund, day)).filter_map(|(&cell, _)| self.return_pct(cell));
        returns.reduce(|linked, next| linked + next + linked * next / 100.0)
    }

    fn contributions(&self, (fund, day): Cell) -> BTreeMap<String, f64> {
        let (Some(begin), Some((gain, capital))) = (self.before((fund, day)), self.earned((fund, day))) else {
            return BTreeMap::new();
        };
        let mut gains = BTreeMap::from([("(other)".to_string(), gain)]);
        let paid =
            self.trades.range((fund, begin + 1)..=(fund, day)).map(|(_, &(security, amount))| (security, -amount));
        let held =
            |day, sign: i32| self.values[&(fund, day)].iter().map(move |(&security, value)| (security, sign * value));
        for (security, amount) in paid.chain(held(begin, -1)).chain(held(day, 1)) {
            *gains.entry(security.into()).or_default() += f64::from(amount);
            *gains.get_mut("(other)").unwrap() -= f64::from(amount);
        }
        gains.into_iter().map(|(security, gain)| (security, 100.0 * gain / capital)).collect()
    }
}

struct History {
    rng: Rng,
    opened: Opened,
    books: Books,

    packs: Vec<(CommitId, PackOrder, Vec<u8>)>,
    log: Vec<String>,
}

impl History {
    fn command(&mut self, words: &str) {
        self.log.push(words.into());
        let ran = self.opened.project.run(&words.split(' ').collect::<Vec<_>>());
        assert_eq!(ran.code, Some(0), "{}{}", ran.stdout, ran.stderr);
    }

    fn load(&mut self, table: &str, columns: &str, rows: String) -> Option<CommitId> {
        let text = format!("entity_id,effective_date,{columns}\n{rows}");
        let options = LoadOptions { mode: (table == "positions").then_some(Mode::Batch), ..LoadOptions::default() };
        let report = self.opened.load(&[(&format!("{table}.csv"), text.as_bytes())], options);
        self.log.push(text);
        assert!(report.rejects.is_empty(), "{:?}", report.rejects);
        report.commit_id
    }

    fn run(&mut self, steps: usize) {
        self.command("model add period_returns contribution");
        self.opened.project.write("packs/brief.toml", PACK);
        self.load(
            "cash",
            "transaction_id,cash_type,amount",
            FUNDS.map(|fund| format!("{fund},{},fee,fee,0\n", DATES[0])).concat(),
        );
        for _ in 0..steps {
            let before = self.books.clone();
            if let Some(commit) = self.send().filter(|_| self.books != before && self.rng.u8(..6) == 0) {
                self.log.push("undo".into());
                self.opened.handle.undo(commit, false).unwrap();
                self.books = before;
            }
            self.pack();
            if self.rng.u8(..3) == 0 {
                self.opened.handle.build(Selection::all()).unwrap();
                self.audit();
            }
        }
        self.opened.handle.build(Selection::all()).unwrap();
        self.command("close --through 2024-02-02 --as-is --reason Simulated");
        if let Some(&cell) = self.rng.choice(self.books.values.keys()) {
            self.value(cell);
            self.command("restate --reason Corrected");
            self.audit();
        }
        if let Some((commit, order, bytes)) = self.rng.choice(&self.packs) {
            let then = Ruleoff::open(self.opened.project.folder()).unwrap().as_known(commit.to_string().parse().ok());
            assert!(then.pack(order.clone()).unwrap().files[0].bytes == *bytes, "the pack of commit {commit} differs");
        }
    }

    fn value(&mut self, (fund, day): Cell) -> Option<CommitId> {
        let mut values = BTreeMap::from([('A', self.rng.i32(900..1100))]);
        values.extend(self.rng.bool().then(|| ('B', self.rng.i32(1..300))));
        values.extend(self.rng.bool().then(|| ('S', -self.rng.i32(1..300))));
        let line =
            |(security, value): (&char, &i32)| format!("{fund},{},{security},{},{value}\n", DATES[day], value.signum());
        let rows = values.iter().map(line).collect();
        self.books.values.insert((fund, day), values);
        self.load("positions", "security_id,quantity,market_value", rows)
    }

    fn send(&mut self) -> Option<CommitId> {
        let (fund, day, amount) =
            (pick(&mut self.rng, &FUNDS), self.rng.usize(..5), self.rng.i32(1..100) * pick(&mut self.rng, &[-1, 1]));
        match self.rng.u8(..5) {
            0 if day > 0 => {
                self.books.flows.insert((fund, day), amount);
                let kind = if amount > 0 { "subscription" } else { "redemption" };
                self.load(
                    "cash",
                    "transaction_id,cash_type,amount",
                    format!("{fund},{},C{day},{kind},{}\n", DATES[day], amount.abs()),
                )
            }
            1 => {
                let security = pick(&mut self.rng, &['A', 'B', 'S']);
                self.books.trades.insert((fund, day), (security, amount));
                let row = format!("{fund},{},T{day},{security},{},{}\n", DATES[day], amount.signum(), -amount);
                self.load("trades", "trade_id,security_id,quantity,amount", row)
            }
            _ => self.value((fund, day)),
        }
    }

    fn pack(&mut self) {
        let Some(&(fund, day)) = self.rng.choice(self.books.values.keys()) else { return };
        let (date, entities) = (DATES[day].parse().ok(), BTreeSet::from([fund.into()]));
        let order =
            PackOrder { name: "brief".into(), date, entities, medium: Medium::Html, draft: false, output: None };
        self.log.push(format!("pack {fund} {}", DATES[day]));
        match self.opened.handle.pack(order.clone()) {
            Err(refusal) => assert!(self.is_unbuilt(), "{refusal}"),
            Ok(mut packed) => {
                let page = String::from_utf8(packed.files.remove(0).bytes).unwrap();
                let shown = page.split_once("<td class=\"number\">").unwrap().1.split_once('<').unwrap().0;
                let naive = self.books.since_inception((fund, day));
                assert_eq!(shown.parse::<f64>().is_ok(), naive.is_some(), "{page}");
                assert!(
                    naive.is_none_or(|naive| (shown.parse::<f64>().unwrap() - naive).abs() < 1e-6),
                    "{naive:?} in {page}"
                );
                self.packs.push((packed.commit_id, order, page.into_bytes()));
            }
        }
    }

    fn is_unbuilt(&self) -> bool {
        !self.opened.rows("select model from system.cells where state <> 'fresh'").is_empty()
    }

    fn audit(&mut self) {
        self.log.push("audit".into());

        let mut naive = BTreeMap::new();
        for &cell in self.books.values.keys() {
            let mut figures = self.books.contributions(cell);
            figures.extend(self.books.return_pct(cell).map(|figure| ("day".into(), figure)));
            figures.extend(self.books.since_inception(cell).map(|figure| ("inception".into(), figure)));
            naive.extend(
                figures.into_iter().map(|(name, figure)| (format!("{},{},{name}", cell.0, DATES[cell.1]), figure)),
            );
        }
        let built = self.opened.rows(
            "select entity_id, effective_date, 'day', return_pct from mart.returns where return_pct is not null \
             union all select entity_id, effective_date, period, return_pct from mart.period_returns \
                where period = 'inception' and return_pct is not null \
             union all select entity_id, effective_date, security_id, contribution_pct from mart.contribution",
        );
        let built: BTreeMap<&str, &str> = built.iter().map(|line| line.rsplit_once(',').unwrap()).collect();
        assert_eq!(Vec::from_iter(built.keys().copied()), Vec::from_iter(naive.keys()));
        for (name, figure) in naive {
            assert!(
                (built[&*name].parse::<f64>().unwrap() - figure).abs() < 1e-6,
                "{name} is {}, and not {figure}",
                built[&*name]
            );
        }
        assert!(!self.is_unbuilt());
    }
}
