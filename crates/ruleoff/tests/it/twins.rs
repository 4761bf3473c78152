//! The paths that only many rows or many dates take, beside the plain path or a naive model.

use std::collections::BTreeMap;
use std::fmt::Write;

use fastrand::Rng;
use ruleoff_schema::{CommitId, Date, DateRange};

use crate::project::Project;

fn day(number: usize) -> Date {
    "2024-01-01".parse::<Date>().unwrap().plus(number as i64)
}

const DAYS: usize = 75;
const PERIOD_MODELS: [(&str, &str); 4] = [
    (
        "flows",
        "period = 'year_to_date'\ngroup_by = ['trade_type']\n[fields]\ntotal = 'sum(amount)'\nlines = 'count(*)'",
    ),
    (
        "growth",
        "period = 'month_to_date'\ndates = 'business_day'\ngroup_by = []\nwhere = 'amount <> 0'\n[fields]\n\
         growth = 'product(1 + amount / 10000)'\nlargest = 'max(amount)'\nmean = 'avg(amount)'",
    ),
    (
        "recast",
        "period = 'quarter_to_date'\ngroup_by = ['sector']\n[lookups]\n\
         security = { table = 'securities', on = 'security_id', at = 'run_date' }\n[fields]\n\
         sector = 'security.sector'\ntotal = 'sum(amount)'",
    ),
    (
        "switch",
        "period = 'year_to_date'\ngroup_by = ['sector']\n[lookups]\n\
         security = { table = 'securities', on = 'security_id', at = 'event_date' }\n[fields]\n\
         sector = 'security.sector'\ntotal = 'sum(amount)'",
    ),
];

/// A fund, a day, a type and an amount.
type Trade = (usize, usize, &'static str, i64);

fn with_trades() -> (Project, Vec<Trade>) {
    let (project, mut rng) = (Project::new(), Rng::with_seed(7));
    let trade = |_| (rng.usize(..3), rng.usize(..DAYS), rng.choice(["BUY", "SELL"]).unwrap(), rng.i64(-50..500));
    let (trades, mut lines) = (Vec::from_iter((0..400).map(trade)), String::new());
    for (id, (fund, number, kind, amount)) in trades.iter().enumerate() {
        writeln!(lines, "F{fund},{},T{id},S{},{kind},{amount}", day(*number), id % 3).unwrap();
    }
    project.write(
        "in/trades.csv",
        "entity_id,effective_date,trade_id,security_id,trade_type,amount\n".to_string() + &lines,
    );
    project.write(
        "in/securities.csv",
        "security_id,effective_date,sector\nS0,2020-01-01,Energy\nS1,2020-01-01,Energy\nS2,2020-01-01,Health\nS1,2024-02-10,Health\n",
    );
    PERIOD_MODELS
        .iter()
        .for_each(|(name, text)| project.write(&format!("models/{name}.toml"), format!("from = 'trades'\n{text}")));
    project.ok(&["load", "in"]);
    (project, trades)
}

#[test]
fn totals_that_are_carried_over_many_dates_are_those_of_each_date_alone() {
    let ((together, trades), (alone, _)) = (with_trades(), with_trades());
    together.ok(&["build"]);
    let dates = [0, 17, 30, 31, 39, 42, 59, 60, 73].map(|number| day(number).to_string());
    dates.iter().for_each(|date| drop(alone.ok(&["build", "--date", date])));
    for (model, _) in PERIOD_MODELS {
        let query =
            format!("select * from {model} where effective_date in ('{}') order by 1, 2, 3", dates.join("', '"));
        assert!(alone.rows(&query).len() > 15);
        assert_eq!(together.rows(&query), alone.rows(&query), "{model}");
    }
    let mut expected = BTreeMap::<_, (i64, usize)>::new();
    for &(fund, number, ..) in &trades {
        for kind in ["BUY", "SELL"] {
            let so_far = trades.iter().filter(|other| (other.0, other.2) == (fund, kind) && other.1 <= number);
            expected.insert(
                (fund, number, kind),
                so_far.fold((0, 0), |(total, lines), other| (total + other.3, lines + 1)),
            );
        }
    }
    expected.retain(|_, (_, lines)| *lines > 0);
    let line = |((fund, number, kind), (total, lines))| format!("F{fund},{},{kind},{total},{lines}", day(number));
    let query = "select entity_id, effective_date, trade_type, total::bigint, lines from flows order by 1, 2, 3";
    assert_eq!(together.rows(query), expected.into_iter().map(line).collect::<Vec<_>>());
    together.ok(&["verify", "--rebuild"]);
}

#[test]
fn totals_that_are_worked_out_in_pieces_are_the_librarys() {
    let (project, _) = with_trades();
    for query in [
        "select trade_type, sum(amount * 2), count(*), min(security_id), avg(amount) from @ t where amount > 0 group by 1 order by 1",
        "select entity_id, count(distinct security_id), max(effective_date) from @ t group by 1 order by 1",
        "select count(*), sum(amount) from @ t where security_id = 'none'",
        "select trade_id, amount from @ t order by amount desc, trade_id limit 7",
        "select a.trade_type, count(*), sum(b.amount) from @ a join @ b on a.entity_id = b.entity_id and a.security_id = b.security_id \
         group by 1 order by 1",
        "select entity_id, max(step) from (select entity_id, amount - lag(amount) over (partition by entity_id, security_id \
         order by effective_date, trade_id) as step from @ t) steps group by 1 order by 1",
    ] {
        // A limit needs all rows at once, so nothing above it can be taken in pieces.
        let [ours, plain] = ["warehouse.trades", "(select * from warehouse.trades limit 1000000)"]
            .map(|rows| project.run(&["-v", "sql", &query.replace('@', rows), "--format", "csv"]));
        assert_eq!(
            [&ours, &plain].map(|ran| (ran.code, ran.stderr.contains("pushdown{"))),
            [(Some(0), true), (Some(0), false)],
            "{query}"
        );
        assert_eq!(ours.stdout, plain.stdout, "{query}");
    }
}

/// More than a load holds in memory.
const MANY: usize = 560_000;

#[test]
fn many_events_move_stored_ones_and_refuse_doubles_as_few_do() {
    let (project, header) = (Project::new(), "entity_id,effective_date,trade_id,amount\n");
    let line = |id: usize, number: usize, amount: usize| format!("F{},{},T{id},{amount}\n", id % 7, day(number));
    // By id: its day and amount.
    let mut expected: BTreeMap<usize, (usize, usize)> =
        [(3, 90), (9, 0), (10, 40), (400_000, 2), (MANY + 5, 1)].map(|(id, number)| (id, (number, 1))).into();
    project.write(
        "trades.csv",
        expected.iter().fold(header.to_string(), |text, (&id, &(number, amount))| text + &line(id, number, amount)),
    );
    project.ok(&["load", "trades.csv"]);
    let mut text = header.to_string();
    for (id, number, amount) in (0..MANY).map(|id| (id, id / 20_000, id % 1000)) {
        text += &line(id, number, amount);
        expected.insert(id, (number, amount));
    }
    // One key on two dates is refused on both, and the stored event stays.
    text += &(line(10, 27, 5) + &line(333_333, 0, 5));
    expected.insert(10, (40, 1));
    expected.remove(&333_333);
    project.write("trades.csv", text);
    let ran = project.run(&["load", "trades.csv"]);
    assert_eq!(ran.code, Some(1));
    assert!(
        ["T10 ", "T333333 "].iter().all(|key| (ran.stdout.clone() + &ran.stderr).contains(key)),
        "{}{}",
        ran.stdout,
        ran.stderr
    );
    let mut days = BTreeMap::<usize, [usize; 3]>::new();
    for (id, (number, amount)) in expected {
        let [count, amounts, ids] = days.entry(number).or_default();
        (*count, *amounts, *ids) = (*count + 1, *amounts + amount, *ids + id);
    }
    let query = "select effective_date, count(*), sum(amount)::bigint, sum(substr(trade_id, 2)::bigint) from warehouse.trades group by 1 order by 1";
    let line =
        |(number, [count, amounts, ids]): (usize, [usize; 3])| format!("{},{count},{amounts},{ids}", day(number));
    assert_eq!(project.rows(query), days.into_iter().map(line).collect::<Vec<_>>());
}

#[test]
fn many_prices_in_no_order_are_set_against_the_stored_ones() {
    let (project, header) = (Project::new(), "security_id,effective_date,price\n");
    project.write("prices.csv", format!("{header}S0,{0},9\nS1,{0},2\nOTHER,{0},1000000\n", day(0)));
    project.ok(&["load", "prices.csv"]);
    let (mut text, mut totals) = (header.to_string(), [0; 28]);
    for (security, number) in (0..MANY).map(|row| (row / 28, row % 28)) {
        writeln!(text, "S{security},{},{}", day(number), 1 + security + number).unwrap();
        totals[number] += 1 + security + number;
    }
    totals[0] += 1_000_000;
    project.write("prices.csv", text);
    let report: serde_json::Value = serde_json::from_str(&project.ok(&["load", "prices.csv", "--json"])).unwrap();
    let counts = format!("\"inserted\":{}", MANY - 2);
    assert!(
        [&counts, "\"updated\":1", "\"unchanged\":1"].iter().all(|count| report.to_string().contains(count)),
        "{report}"
    );
    let query = "select sum(price)::bigint from warehouse.prices group by effective_date order by effective_date";
    assert_eq!(project.rows(query), totals.map(|total| total.to_string()));
}

#[test]
fn a_long_list_of_segments_tells_what_the_catalog_does() {
    let project = Project::new();
    project.write(
        "models/valued.toml",
        "from = 'positions'\nlookups.quote = { table = 'prices', on = 'security_id' }\nfields.price = 'quote.price::bigint'",
    );
    let held: String = [20, 35, 39].map(|number| format!("F,{},S,1\n", day(number))).concat();
    let load = |table: &str, text: String| {
        project.write(&format!("{table}.csv"), text);
        project.ok(&["load", &format!("{table}.csv")]);
    };
    let price = |number: usize, price: usize| {
        load("prices", format!("security_id,effective_date,price\nS,{},{price}\n", day(number)))
    };
    (0..36).for_each(|number| price(number, 100 + number));
    load("positions", "entity_id,effective_date,security_id,quantity\n".to_string() + &held);
    // This saves the list, and the next adds to it.
    project.ok(&["build"]);
    assert_eq!(project.rows("select price from valued order by effective_date"), ["120", "135", "135"]);
    [(20, 7), (38, 8)].into_iter().for_each(|(number, new)| price(number, new));
    project.ok(&["build"]);
    assert_eq!(project.rows("select price from valued order by effective_date"), ["7", "135", "8"]);

    let head = ruleoff_store::Store::open(project.folder()).unwrap().head().unwrap();
    let nearly_all = DateRange { first: day(0), ..DateRange::ALL };
    for snapshot in [head.clone(), head.earlier(CommitId(10))] {
        let [listed, plain] =
            [DateRange::ALL, nearly_all].map(|starts| format!("{:?}", snapshot.segments("prices", starts).unwrap()));
        assert_eq!(listed, plain);
    }
}
