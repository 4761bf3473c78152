//! The project that was stored in format 1 opens whole. `tests/stores/make.sh` tells what is in it.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use ruleoff_schema::StoreLocation;
use ruleoff_store::{Step, Store, StoreError};

use crate::project::{Project, copy_folder};

const LAST_COMMIT: &str = "22";
const CELLS: &str = "select model, entity_id, effective_date, state, waived from system.cells";

fn stored() -> Project {
    stored_as("format-1")
}

fn stored_as(name: &str) -> Project {
    let project = Project::local();
    copy_folder(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stores").join(name), project.folder());
    project
}

fn sorted(project: &Project, query: &str, known: &[&str]) -> Vec<String> {
    let answer = project.ok(&[&["sql", query, "--format", "csv"], known].concat());
    let mut lines: Vec<String> = answer.lines().map(String::from).collect();
    lines.sort();
    lines
}

#[test]
fn each_earlier_commit_gives_the_answers_that_it_gave() {
    let project = stored();
    let answers = project.read("answers.txt");
    let questions: Vec<&str> = answers.split("? ").skip(1).collect();
    assert_eq!(questions.len(), 92);
    for question in questions {
        let (question, expected) = question.split_once('\n').unwrap();
        let (commit, query) = question.split_once(' ').unwrap();
        let expected: Vec<&str> = expected.lines().collect();
        assert_eq!(sorted(&project, query, &["--as-known", commit]), expected, "{question}");
        if commit == LAST_COMMIT && query.contains(" mart.") {
            assert_eq!(sorted(&project, query, &[]), expected, "today, {query}");
        }
    }
    assert!(project.ok(&["user", "list"]).contains("auditor"));
    assert_eq!(project.rows("select commit_id from system.commits where command = 'upgrade'"), ["23"]);
}

#[test]
fn only_the_cells_that_a_new_rule_moves_go_stale() {
    let project = stored();
    let unmoved = format!("{CELLS} where entity_id not in ('OLDPRICE', 'BONDS', 'RATES')");
    assert_eq!(sorted(&project, &unmoved, &[]), sorted(&project, &unmoved, &["--as-known", LAST_COMMIT]));
    let moved = "select model, entity_id, split_part(reason, ',', 1) from system.cells
        where state = 'stale' and reason like '%new rule%' and reason not like 'it %' order by 1, 2";
    assert_eq!(
        project
            .rows(moved)
            .into_iter()
            .map(|row| row.split(" changed").next().unwrap().into())
            .collect::<Vec<String>>(),
        [
            "position_details,BONDS,securities.price_multiplier for security_id N",
            "position_details,OLDPRICE,prices.price for security_id C",
            "position_details,RATES,the rate from USD to EUR",
            "quotes,OLDPRICE,the query's price",
        ]
    );
    let values = "select entity_id, market_value from mart.fund_summary where entity_id in ('OLDPRICE', 'BONDS', 'RATES') order by 1";
    project.ok(&["build"]);
    assert_eq!(project.rows(values), ["BONDS,99500.00", "OLDPRICE,100000.00", "RATES,88.00"]);
    assert!(project.ok(&["verify", "--rebuild"]).contains("Compared"));
    project.ok(&["restate", "--reason", "The new rules"]);
    assert_eq!(project.rows(values), ["BONDS,995.00", "OLDPRICE,60000.00", "RATES,55.00"]);
    let waived =
        "select market_value from mart.fund_summary where entity_id = 'WAIVED' and effective_date = '2024-01-31'";
    assert_eq!(project.rows(waived), ["80.00"]);
}

#[test]
fn closed_cells_are_explained_and_back_filled_by_the_rules_of_their_day() {
    let project = stored();
    let explained =
        project.ok(&["explain", "position_details", "price", "--entity", "OLDPRICE", "--date", "2024-01-31"]);
    assert!(explained.contains("quote.price = 100") && explained.contains("source OVERRIDE"), "{explained}");
    let model = project.read("models/position_details.toml");
    project
        .write("models/position_details.toml", format!("{model}again = 'quote.price * security.price_multiplier'\n"));
    project.ok(&["build", "--fields", "again", "--to", "2024-01-31"]);
    let again =
        "select entity_id, again from mart.position_details where entity_id in ('OLDPRICE', 'BONDS') order by 1";
    assert_eq!(project.rows(again), ["BONDS,99.5", "OLDPRICE,100"]);
}

#[test]
fn a_stored_override_now_lasts_through_its_end() {
    let query = "select price from as_of('prices', date '2024-02-20') where security_id = 'H'";
    let project = stored();
    assert_eq!(project.rows(query), ["7"]);
    assert_eq!(sorted(&project, query, &["--as-known", LAST_COMMIT]), ["price"]);
}

#[test]
fn an_upgrade_that_is_cut_off_at_any_step_leaves_one_whole_format() {
    let (location, mut formats) = (StoreLocation::default(), BTreeSet::new());
    let whole = sorted(&stored(), CELLS, &[]);
    for allowed in 0.. {
        let (project, steps) = (stored(), Arc::new(AtomicUsize::new(0)));
        let before = Store::open(project.folder()).err();
        assert!(matches!(before, Some(StoreError::OlderFormat(_))), "{before:?}");
        let counter = steps.clone();
        let fails = move |_: Step| {
            if counter.fetch_add(1, Relaxed) < allowed { Ok(()) } else { Err(io::Error::other("cut off")) }
        };
        let upgraded = Store::upgraded(project.folder(), &location, Arc::new(fails), ruleoff_mart::outline);
        formats.insert((upgraded.is_ok(), Store::open(project.folder()).is_ok()));
        assert_eq!(sorted(&project, CELLS, &[]), whole, "cut off after {allowed} steps");
        assert_eq!(project.rows("select commit_id from system.commits where command = 'upgrade'"), ["23"]);
        project.ok(&["verify"]);
        if steps.load(Relaxed) <= allowed {
            break;
        }
    }
    // It failed before the commit, failed after it, and ran to its end.
    assert_eq!(formats, [(false, false), (false, true), (true, true)].into());
}

#[test]
fn upgrade_says_what_it_did() {
    let project = stored();
    assert_eq!(project.ok(&["upgrade"]), "Upgraded the store to format 2. Commit 23.\n");
    assert_eq!(project.ok(&["upgrade"]), "The store has format 2 already.\n");
}

#[test]
fn a_model_of_format_1_is_renamed_and_dropped_as_any_other() {
    let project = stored();
    let before = sorted(&project, "select * from mart.by_sector", &[]);
    let states = sorted(&project, &format!("{CELLS} where model <> 'by_sector'"), &[]);
    project.ok(&["rename-model", "by_sector", "sectors"]);
    assert_eq!(sorted(&project, "select * from mart.sectors", &[]), before);
    assert_eq!(sorted(&project, &format!("{CELLS} where model <> 'sectors'"), &[]), states);
    let flows = sorted(&project, "select * from mart.flows", &[]);
    project.ok(&["drop-model", "flows", "--reason", "Finished with"]);
    assert_eq!(sorted(&project, "select * from mart.flows", &["--as-known", LAST_COMMIT]), flows);
    project.ok(&["verify"]);
}

/// `tests/stores/make-shorts.sh` tells what is in that project.
#[test]
fn stored_shorts_are_signed_and_no_closed_number_moves() {
    let project = stored_as("format-1-shorts");
    let totals = |table: &str, value: &str| {
        project.rows(&format!("select entity_id, sum({value}) from {table} group by 1 order by 1"))
    };
    project.ok(&["build"]);
    assert_eq!(totals("warehouse.positions", "market_value"), ["LOTS,-50", "ODD,100", "PLAIN,-100", "SHORT,650"]);
    assert_eq!(totals("mart.held", "value"), ["LOTS,50", "ODD,100", "PLAIN,-100", "SHORT,1350"]);
    let stale = "select entity_id from system.cells where state <> 'fresh' order by 1";
    assert_eq!(project.rows(stale), ["LOTS", "ODD", "SHORT"]);
    let restated = project.run(&["restate", "--reason", "Shorts are negative"]);
    assert!(restated.stderr.contains("`sell` is not one of long, short"), "{}", restated.stderr);

    project.write("securities.csv", "security_id,instrument\nFUT,future\n");
    project.ok(&["load", "securities.csv"]);
    let future = "select side, quantity, market_value from warehouse.positions where security_id = 'FUT'";
    assert_eq!(project.rows(future), ["short,-2,50"]);
}

#[test]
fn rows_from_before_the_journal_follow_corrections_and_undos() {
    let project = stored_as("format-1-shorts");
    let load = |name: &str, text: &str| {
        project.write(name, text);
        project.ok(&["load", name]);
    };
    let bonds = "select security_id, price_multiplier, rating from warehouse.securities order by 1";
    load("identifiers.csv", "id_type,id,security_id\nCUSIP,111,BOND2\nTICKER,Y,A\n");
    assert_eq!(project.rows(bonds), ["BOND1,0.01,", "BOND2,0.02,AA"]);
    let lots = "select security_id, lot_sequence, quantity from warehouse.lots order by 2";
    assert_eq!(project.rows(lots), ["A,1,-4", "A,2,-1"]);
    project.ok(&["undo", "2"]);
    assert_eq!(project.rows(bonds), ["BOND1,0.01,", "BOND2,0.02,"]);

    load("trades.csv", "entity_id,effective_date,trade_id,ticker,quantity\nPLAIN,2024-01-11,T2,Y,2\n");
    project.ok(&["undo", "3"]);
    assert_eq!(project.rows("select trade_id, security_id from warehouse.trades"), ["T2,A"]);
}

#[test]
fn the_record_reaches_back_before_the_upgrade() {
    let project = stored();
    assert_eq!(project.rows("select distinct action, closed_through from system.closings"), ["close,2024-01-31"]);
    assert_eq!(project.rows("select distinct reason from system.restatements"), ["The vendor corrected Alder"]);
    let reasons = project.rows("select distinct reason from system.waivers order by 1");
    assert_eq!(reasons, ["Not material", "The note is known to be overvalued"]);
}
