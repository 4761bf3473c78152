//! Small files are merged as they pile up, and every version stays readable.

use std::fs;

use crate::project::Project;

/// Load `n` sends one position, for one of five funds. Its decimals, size and columns vary.
fn load(project: &Project, n: usize) -> String {
    let quantity = [format!("{n}"), format!("{n}.125"), format!("99999999999999999.{n:011}1")][n % 7 / 3].clone();
    let (more, value) = if n.is_multiple_of(2) { (",currency", ",EUR") } else { ("", "") };
    let row = format!("F{},2024-01-31,S{n},{quantity}", n % 5);
    project.write("positions.csv", format!("entity_id,effective_date,security_id,quantity{more}\n{row}{value}\n"));
    project.ok(&["load", "positions.csv", "--mode", "batch"]);
    format!("{row},{}", value.trim_start_matches(','))
}

#[test]
fn merged_files_keep_every_version() {
    let project = Project::new();
    let sent: Vec<String> = (1..=70).map(|n| load(&project, n)).collect();
    assert!(project.files("positions").len() < 32);
    let query = "select entity_id, effective_date, security_id, quantity, currency from warehouse.positions";
    for commit in (5..=70).step_by(5) {
        let mut expected = sent[commit - 5..commit].to_vec();
        expected.sort();
        let rows = project.ok(&["sql", query, "--format", "csv", "--as-known", &commit.to_string()]);
        assert_eq!(rows.lines().skip(1).collect::<Vec<_>>(), expected);
    }
}

#[test]
fn a_damaged_file_is_not_merged() {
    let project = Project::new();
    load(&project, 1);
    let first = project.files("positions").remove(0);
    let mut bytes = fs::read(&first).unwrap();
    let place = bytes.windows(2).position(|pair| pair == b"S1").unwrap();
    bytes[place] = b'X';
    fs::write(&first, bytes).unwrap();
    (2..=45).filter(|n| n % 5 != 1).for_each(|n| drop(load(&project, n)));
    assert!(project.files("positions").len() < 32);
    assert!(first.exists());
}

#[test]
fn a_reader_follows_a_file_that_another_process_has_merged() {
    let project = Project::new();
    load(&project, 1);
    let store = ruleoff_store::Store::open(project.folder()).unwrap();
    let batches = store.head().unwrap().batches("positions", ruleoff_schema::DateRange::ALL).unwrap();
    let heading = [ruleoff_column::Heading::new("security_id", ruleoff_schema::Type::Text)];
    let read = || store.read(&[&batches.values().next().unwrap().rows[0]], &heading).unwrap().shown(0, "security_id");
    let first = project.files("positions").remove(0);
    assert_eq!(read(), "S1");
    (2..=64).for_each(|n| drop(load(&project, n)));
    assert!(!first.exists());
    assert_eq!(read(), "S1");
}
