//! Random histories of statements and of whose their accounts are, beside a naive model that only keeps what stood last.
//!
//! Statements come in pages and files of any order. Some are sent again or corrected, and some are spoiled. After every step
//! each fund has the sum of its accounts, and after a build its cell is fresh exactly when all of them have sent that date.

use std::collections::BTreeMap;

use fastrand::Rng;
use ruleoff_api::{LoadOptions, Selection};
use ruleoff_schema::CommitId;

use super::deliveries::pick;
use super::{catch, each_seed};
use crate::opened::Opened;
use crate::statements::sorted;
use crate::statements::writers::{BankStatement, Cents, Holdings, isin};

const ACCOUNTS: [&str; 3] = ["A", "B", "C"];

#[test]
fn funds_have_the_sum_of_the_statements_that_stand() {
    each_seed(|seed| {
        let mut history =
            History { rng: Rng::with_seed(seed), opened: Opened::new(), books: Books::default(), log: Vec::new() };
        catch(|| history.run(25)).ok_or_else(|| history.log.join("\n"))
    });
}

#[derive(Clone, Default, PartialEq)]
struct Books {
    funds: BTreeMap<&'static str, &'static str>,
    holdings: BTreeMap<(&'static str, u8), Holdings>,
    statements: BTreeMap<(&'static str, u8), Vec<BankStatement>>,
}

impl Books {
    fn entity(&self, account: &'static str) -> &'static str {
        self.funds.get(account).unwrap_or(&account)
    }

    /// With `is_whole`, only of the funds whose accounts have all sent.
    fn positions(&self, is_whole: bool) -> Vec<String> {
        let mut sums = BTreeMap::<_, (Cents, Cents)>::new();
        for (&(account, day), sent) in &self.holdings {
            let has_sent =
                |other| self.entity(other) != self.entity(account) || self.holdings.contains_key(&(other, day));
            for &(security, quantity, value) in
                sent.lines.iter().filter(|_| !is_whole || ACCOUNTS.into_iter().all(has_sent))
            {
                let sum = sums.entry((self.entity(account), day, security, quantity < 0)).or_default();
                *sum = (sum.0 + quantity, sum.1 + value);
            }
        }
        sorted(
            sums.iter()
                .map(|((entity, day, security, _), sum)| {
                    format!("{entity},2024-01-{day},{},{},{}", isin(*security), sum.0, sum.1)
                })
                .collect(),
        )
    }

    fn cash(&self) -> Vec<String> {
        let lines =
            |sent: &BankStatement| {
                Vec::from_iter(sent.entries.iter().map(|cents| {
                    format!("{},2024-01-{},{},{cents}", self.entity(sent.account), sent.day, sent.account)
                }))
            };
        sorted(self.statements.values().flatten().flat_map(lines).collect())
    }

    fn balances(&self) -> Vec<String> {
        let line = |(&(account, day), all): (&(&'static str, u8), &Vec<BankStatement>)| {
            format!(
                "{},2024-01-{day},{account},{},{}",
                self.entity(account),
                all[0].opening,
                all[all.len() - 1].closing()
            )
        };
        sorted(self.statements.iter().map(line).collect())
    }
}

struct History {
    rng: Rng,
    opened: Opened,
    books: Books,
    log: Vec<String>,
}

impl History {
    fn run(&mut self, steps: usize) {
        let model = "from = 'positions'\n[fields]\nquantity = 'quantity'\nmarket_value_local = 'market_value_local'";
        self.opened.project.write("models/held.toml", model);
        for _ in 0..steps {
            let (before, account, day) = (self.books.clone(), pick(&mut self.rng, &ACCOUNTS), self.rng.u8(30..32));
            let commit = match self.rng.u8(..7) {
                0..3 => self.send_holdings(account, day),
                3..6 => self.send_cash(account, day),
                _ => self.assign(account),
            };
            if let Some(commit) = commit.filter(|_| self.books != before && self.rng.u8(..5) == 0) {
                self.log.push("undo".into());
                self.opened.handle.undo(commit, false).unwrap();
                self.books = before;
            }
            self.audit();
        }
    }

    /// The pages go in one load, in any order.
    fn load(&mut self, name: &str, mut pages: Vec<String>, is_spoiled: bool) -> Option<CommitId> {
        self.rng.shuffle(&mut pages);
        self.log.push(pages.join("---\n"));
        let names: Vec<String> = (0..pages.len()).map(|nth| format!("{name}_{nth}")).collect();
        let files: Vec<_> = names.iter().zip(&pages).map(|(name, text)| (&**name, text.as_bytes())).collect();
        let report = self.opened.load(&files, LoadOptions::default());
        assert_eq!(!report.rejects.is_empty(), is_spoiled, "{:?}", report.rejects);
        report.commit_id
    }

    /// `write` is given how many lines a page has, and how far its proof is to be off. Gives whether it stands.
    fn send(&mut self, write: impl Fn(usize, Cents) -> Vec<String>) -> (bool, Option<CommitId>) {
        let (per_page, fault) = (self.rng.usize(1..4), self.rng.u8(..8));
        let mut pages = write(per_page, (fault == 0).into());
        let is_lacking = fault == 1 && pages.len() > 1;
        if is_lacking {
            pages.remove(self.rng.usize(..pages.len()));
        }
        let is_spoiled = fault == 0 || is_lacking;
        (!is_spoiled, self.load("sent", pages, is_spoiled))
    }

    fn send_holdings(&mut self, account: &'static str, day: u8) -> Option<CommitId> {
        let (sent, is_swift) = (Holdings::random(&mut self.rng, account, day), self.rng.bool());
        let (stands, commit) =
            self.send(|per_page, off| if is_swift { sent.mt535(per_page, off) } else { sent.semt(per_page, off) });
        self.books.holdings.extend(stands.then_some(((account, day), sent)));
        commit
    }

    /// The day's next statement, a correction of its last, or one of them again.
    fn send_cash(&mut self, account: &'static str, day: u8) -> Option<CommitId> {
        let mut all = self.books.statements.get(&(account, day)).cloned().unwrap_or_default();
        let first_opening = all.first().map_or(self.rng.i64(-9_000..9_000), |first| first.opening);
        let sent = match self.rng.u8(..3) {
            0 if !all.is_empty() => all[self.rng.usize(..all.len())].clone(),
            kind => {
                all.pop_if(|_| kind == 1);
                let opening = all.last().map_or(first_opening, BankStatement::closing);
                all.push(BankStatement::random(&mut self.rng, account, day, all.len() + 1, opening));
                all[all.len() - 1].clone()
            }
        };
        let (stands, commit) = self.send(|per_page, off| match account {
            "A" => sent.mt940(per_page, off),
            "B" => vec![sent.camt053(off)],
            _ => vec![sent.bai2(off)],
        });
        self.books.statements.extend(stands.then_some(((account, day), all)));
        commit
    }

    fn assign(&mut self, account: &'static str) -> Option<CommitId> {
        let fund = pick(&mut self.rng, &["F1", "F1", "F2"]);
        self.books.funds.insert(account, fund);
        self.load("accounts", vec![format!("account_id,entity_id,sends\n{account},{fund},positions\n")], false)
    }

    fn audit(&mut self) {
        let cents = |name: &str| format!("cast({name} * 100 as bigint)");
        let rows = |columns: String, from: &str| {
            self.opened.rows(&format!("select entity_id, effective_date, {columns} from {from}"))
        };
        let held = format!("security_id, {}, {}", cents("quantity"), cents("market_value_local"));
        assert_eq!(rows(held.clone(), "warehouse.positions"), self.books.positions(false));
        assert_eq!(rows(format!("account_id, {}", cents("amount_local")), "warehouse.cash"), self.books.cash());
        let balances = format!("account_id, {}, {}", cents("opening_balance"), cents("closing_balance"));
        assert_eq!(rows(balances, "warehouse.cash_balances"), self.books.balances());
        if self.rng.u8(..3) == 0 {
            self.opened.handle.build(Selection::all()).unwrap();
            let fresh = "mart.held join (select entity_id, effective_date from system.cells where state = 'fresh') using (entity_id, effective_date)";
            assert_eq!(rows(held, fresh), self.books.positions(true));
        }
    }
}
