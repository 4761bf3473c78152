//! What a scenario file cannot say: folders, binary files, and several processes.

use std::fs;
use std::process::Stdio;

use crate::project::Project;

#[test]
fn the_demo_plays_once_and_then_leaves_its_folder_alone() {
    let project = Project::new();
    let story = project.ok(&["demo"]);
    assert!(story.contains("prices.price for security_id BRM changed"), "{story}");
    let query = |query| project.ok(&["-C", "ruleoff-demo", "sql", query, "--format", "csv"]);
    assert_eq!(query("select distinct state from system.cells"), "state\nfresh\n");
    // Two funds and their composite, for three days.
    assert_eq!(query("select count(*) as n from system.cells where model = 'position_details'"), "n\n9\n");
    follow_suggestions(&project, &story);

    let commits = query("select * from system.commits");
    project.write("ruleoff-demo/input/daily/prices.csv", "mine");
    project.ok(&["demo"]);
    assert_eq!(project.read("ruleoff-demo/input/daily/prices.csv"), "mine");
    assert_eq!(query("select * from system.commits"), commits);
}

#[test]
fn the_frtb_demo_restates_a_desks_net_delta() {
    let project = Project::new();
    let story = project.ok(&["demo", "--frtb"]);
    let query = "select net from mart.desk_delta where bucket = 'EUR' and risk_factor_type = 'Yield'";
    // 1.25 times the sum of 120;100;100;0;-250;350;400;0;0;300 and 0;75;-155;-155;0;0;280;0;0;0.
    assert_eq!(
        project.ok(&["-C", "ruleoff-frtb-demo", "sql", query, "--format", "csv"]),
        "net\n\"[150.0, 218.75, -68.75, -193.75, -312.5, 437.5, 850.0, 0.0, 0.0, 375.0]\"\n"
    );
    // 6% of 75% of 2,000,000 and of the gain of 24,000, and 3% of 6,000 for 275 days. 0.1% of 5,000,000 euros at 1.25.
    let query = "select round(capital) as capital from mart.frtb_capital where desk = 'ALL' and low is null order by risk_class";
    assert_eq!(project.ok(&["-C", "ruleoff-frtb-demo", "sql", query, "--format", "csv"]), "capital\n91576.0\n6250.0\n");
    assert!(story.rsplit_once("$ ruleoff").unwrap().1.contains("Credit and Equity"));
    follow_suggestions(&project, &story);
}

fn follow_suggestions(project: &Project, story: &str) {
    for suggestion in story.lines().skip_while(|line| !line.contains("Try next")).skip(1) {
        let words = shlex::split(&suggestion[suggestion.find("-C").unwrap()..]).unwrap();
        project.ok(&words.iter().map(String::as_str).collect::<Vec<_>>());
    }
}

#[test]
fn the_demo_never_takes_over_another_folder() {
    let project = Project::new();
    project.write("mine/notes.txt", "keep");
    assert_eq!(project.run(&["demo", "mine"]).code, Some(1));
    assert_eq!(fs::read_dir(project.folder().join("mine")).unwrap().count(), 1);
}

#[test]
fn check_makes_no_store() {
    let project = Project::new();
    project.ok(&["check"]);
    assert!(!project.folder().join("store").exists());
}

#[test]
fn parquet_goes_out_and_comes_back_in() {
    let project = Project::new();
    let columns = "entity_id, effective_date, security_id, quantity, price";
    project.write(
        "positions.csv",
        format!("{columns}\nF1,2024-01-31,007,1.234,\nF1,2024-01-31,B,-123456789012345678.123456789012,2\n"),
    );
    project.ok(&["load", "positions.csv"]);
    let copy = "select 'F2' as entity_id, effective_date, security_id, quantity, cast(price as double) / 20 as price from warehouse.positions";
    project.ok(&["sql", copy, "--output", "positions_copy.parquet"]);
    project.ok(&["load", "positions_copy.parquet", "--decimal", "comma"]);
    assert_eq!(
        project.rows(&format!("select {columns} from warehouse.positions where entity_id = 'F2'")),
        ["F2,2024-01-31,007,1.234,", "F2,2024-01-31,B,-123456789012345678.123456789012,0.1"]
    );
}

#[test]
fn a_failed_query_leaves_its_output_file_as_it_was() {
    let project = Project::new();
    project.write("out.csv", "before");
    assert_eq!(
        project.run(&["sql", "select 9223372036854775807 + value from range(3)", "--output", "out.csv"]).code,
        Some(1)
    );
    assert_eq!(project.read("out.csv"), "before");
}

#[test]
fn loads_that_race_all_land() {
    let project = Project::new();
    let start = |fund: usize| {
        let name = format!("positions_{fund}.csv");
        project.write(&name, format!("entity_id,effective_date,security_id,quantity\nF,2024-01-31,S{fund},{fund}\n"));
        project.command(&["load", &name, "--mode", "upsert"]).stdout(Stdio::null()).spawn().unwrap()
    };
    for mut child in (1..=6).map(start).collect::<Vec<_>>() {
        assert!(child.wait().unwrap().success());
    }
    assert_eq!(project.rows("select count(*), sum(quantity) from warehouse.positions"), ["6,21"]);
}

/// 40 funds of 1,000 rows on each of `days` days. Fund `f` holds `f + day` of each security, priced at its number.
fn large_project(days: usize) -> Project {
    let project = Project::new();
    project.write("models/details.toml", "from = 'positions'\n[lookups]\nq = { table = 'prices', on = 'security_id', max_age_days = 99 }\n[fields]\nvalue = 'quantity * q.price'");
    project.write("models/total.toml", "from = 'details'\ngroup_by = []\n[fields]\nvalue = 'sum(value)'");
    let prices: String = (1..=1000).map(|security| format!("S{security},2024-01-01,{security}\n")).collect();
    project.write("in/prices.csv", format!("security_id,effective_date,price\n{prices}"));
    for day in 1..=days {
        let rows = (1..=1000).flat_map(|security| {
            (1..=40).map(move |fund| format!("F{fund},2024-01-{day:02},S{security},{}\n", fund + day))
        });
        project.write(
            &format!("in/positions_{day}.csv"),
            format!("entity_id,effective_date,security_id,quantity\n{}", rows.collect::<String>()),
        );
    }
    project.ok(&["load", "in"]);
    project
}

/// The prices add up to 500,500.
const WRONG_TOTALS: &str = "select count(*), count(*) filter (where value <> 500500 * (cast(substr(entity_id, 2) as integer) + date_part('day', effective_date))) from mart.total";

#[test]
fn threads_order_and_memory_change_no_number() {
    let project = large_project(2);
    project.ok(&["build", "--jobs", "3", "--sequential", "--memory", "4MB"]);
    assert_eq!(project.rows(WRONG_TOTALS), ["80,0"]);
    for options in [&["--jobs", "1"][..], &["--concurrent", "--jobs", "4"]] {
        assert!(project.ok(&[&["build", "--force"], options].concat()).contains("Nothing changed"));
    }
}

#[test]
fn a_killed_build_keeps_whole_dates_and_goes_on_from_there() {
    for order in ["--sequential", "--concurrent"] {
        let project = large_project(6);
        let store = ruleoff_store::Store::open(project.folder()).unwrap();
        let mut build = project.command(&["build", order]).stdout(Stdio::null()).spawn().unwrap();
        while store.head().unwrap().commit().0 < 2 && build.try_wait().unwrap().is_none() {
            std::thread::yield_now();
        }
        build.kill().unwrap();
        build.wait().unwrap();
        let finished = store.head().unwrap().commit().0 - 1;
        let fresh = "select count(*), count(distinct effective_date) from system.cells where state = 'fresh'";
        assert_eq!(project.rows(fresh), [format!("{},{finished}", 80 * finished)]);
        project.ok(&["build", order]);
        assert_eq!(project.rows(WRONG_TOTALS), ["240,0"]);
        assert_eq!(store.head().unwrap().commit().0, 7);
    }
}

#[test]
fn a_back_fill_writes_one_small_file_and_a_same_rebuild_none() {
    let project = large_project(1);
    project.ok(&["build"]);
    let files = || {
        let entries = fs::read_dir(project.folder().join("store/files/details")).unwrap();
        let mut sizes: Vec<u64> = entries.map(|entry| entry.unwrap().metadata().unwrap().len()).collect();
        sizes.sort();
        sizes
    };
    let before = files();
    project.write(
        "models/details.toml",
        project.read("models/details.toml").replace("quantity * q.price", "q.price * quantity"),
    );
    project.ok(&["build"]);
    assert_eq!(files(), before);
    project.write("models/details.toml", project.read("models/details.toml") + "\none = '1'");
    project.ok(&["build", "--fields", "one", "--jobs", "1"]);
    let after = files();
    assert_eq!(after[1..], before);
    assert!(after[0] * 20 < before.iter().sum(), "{after:?}");
}
