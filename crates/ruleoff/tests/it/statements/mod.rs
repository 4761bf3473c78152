//! Seeded properties of each kind of statement: what was written is what is loaded, and one that is cut off or does not tie
//! never loads as anything else.

pub mod writers;

use fastrand::Rng;
use ruleoff_api::LoadOptions;
use writers::{BankStatement, Cents, Holdings, isin};

use crate::opened::Opened;

const POSITIONS: &str = "select security_id, cast(quantity * 100 as bigint), cast(market_value_local * 100 as bigint) from warehouse.positions";
const TRADES: &str =
    "select security_id, cast(quantity * 100 as bigint), cast(amount_local * -100 as bigint) from warehouse.trades";
const PRICES: &str = "select security_id, cast(price * 100 as bigint) from warehouse.prices";
const CASH: &str = "select cast(amount_local * 100 as bigint) from warehouse.cash";

/// `write` is given how far its proof is to be off, if the format has one.
fn check(
    rng: &mut Rng,
    feed: &str,
    query: &str,
    expected: Vec<String>,
    has_proof: bool,
    write: impl Fn(Cents) -> String,
) {
    let (project, whole) = (Opened::new(), write(0));
    let line_end = ["\n", "\r\n"][rng.usize(..2)];
    let load = |text: &str, feed: Option<&str>| {
        let options = LoadOptions { feed: feed.map(String::from), ..LoadOptions::default() };
        project.load(&[("sent", text.replace('\n', line_end).as_bytes())], options).rejects
    };
    let spoiled = has_proof.then(|| write([-1, 1][rng.usize(..2)]));
    // The end of a file may have only what closes it.
    let cuts = (0..6).map(|_| whole[..rng.usize(1..whole.len() - 60)].to_string());
    for text in cuts.chain(spoiled).collect::<Vec<_>>() {
        assert!(!load(&text, Some(feed)).is_empty() && project.rows(query).is_empty(), "{text}");
    }
    for _ in 0..2 {
        let rejects = load(&whole, None);
        assert!(rejects.is_empty(), "{whole}\n{rejects:?}");
        assert_eq!(project.rows(query), sorted(expected.clone()), "{whole}");
    }
}

pub fn sorted(mut lines: Vec<String>) -> Vec<String> {
    lines.sort();
    lines
}

#[test]
fn holdings_movements_and_prices_load_whole_or_not_at_all() {
    let rng = &mut Rng::with_seed(1);
    for per_page in 1..4 {
        let sent = std::iter::repeat_with(|| Holdings::random(rng, "A", 31)).find(|sent| sent.lines.len() > 1).unwrap();
        let lines = || {
            sent.lines
                .iter()
                .map(|&(security, quantity, value)| format!("{},{quantity},{value}", isin(security)))
                .collect()
        };
        check(rng, "mt535", POSITIONS, lines(), true, |off| sent.mt535(per_page, off).concat());
        check(rng, "semt", POSITIONS, lines(), true, |off| sent.semt(per_page, off).concat());
        check(rng, "ibflex", POSITIONS, lines(), false, |_| sent.ibflex());
        check(rng, "fundsxml", POSITIONS, lines(), false, |_| sent.fundsxml());
        check(rng, "mt536", TRADES, lines(), true, |off| sent.mt536(off));
        let prices = sent.lines.iter().map(|line| format!("{},{}", isin(line.0), line.2)).collect();
        check(rng, "bloomberg", PRICES, prices, false, |_| sent.bloomberg());
    }
}

#[test]
fn a_banks_entries_load_whole_or_not_at_all() {
    let rng = &mut Rng::with_seed(2);
    for per_page in 1..5 {
        let opening = rng.i64(-1_000_000..1_000_000);
        let sent = BankStatement::random(rng, "A", 31, 1, opening);
        let lines = || sent.entries.iter().map(Cents::to_string).collect();
        check(rng, "mt940", CASH, lines(), true, |off| sent.mt940(per_page, off).concat());
        check(rng, "camt053", CASH, lines(), true, |off| sent.camt053(off));
        check(rng, "bai2", CASH, lines(), true, |off| sent.bai2(off));
    }
}
