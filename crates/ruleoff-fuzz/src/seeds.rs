//! Seeds are the files that the scenarios write, and the templates.

use std::fs;
use std::path::Path;

fn texts_under(folder: &Path, found: &mut Vec<String>) {
    let mut paths: Vec<_> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    for path in paths {
        if path.is_dir() { texts_under(&path, found) } else { found.push(fs::read_to_string(path).unwrap()) }
    }
}

/// Each with its name.
pub fn scenario_files(is_wanted: impl Fn(&str, &str) -> bool) -> Vec<(String, String)> {
    let mut scenarios = Vec::new();
    texts_under(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../ruleoff/tests/scenarios"), &mut scenarios);
    let file = |step: &str| {
        let (name, rest) = step.split_once('\n')?;
        let body = rest
            .split_inclusive('\n')
            .take_while(|line| !["$", "? ", "+++", "===", "# "].iter().any(|opener| line.starts_with(opener)));
        Some((name.to_string(), body.collect::<String>())).filter(|(name, body)| is_wanted(name, body))
    };
    scenarios
        .iter()
        .flat_map(|text| format!("\n{text}").split("\n--- ").skip(1).filter_map(file).collect::<Vec<_>>())
        .collect()
}

pub fn files_with(mark: &str) -> Vec<Vec<u8>> {
    scenario_files(|_, text| text.contains(mark)).into_iter().map(|(_, text)| text.into()).collect()
}

/// Each with a zero byte and a record after it.
pub fn copybooks() -> Vec<Vec<u8>> {
    let usages = ["S9(3) COMP", "S9V99 COMP-3", "S99 SIGN LEADING", "-9", "XX", "9PP COMP-3"];
    let record = b"\0\xC1\xF2\xF1\x00\x7C\xF2\xF1\xD2\x40\x40\x40\xC5\xE4\xD9";
    let deals = scenario_files(|name, _| name.ends_with("legs.cpy"));
    deals
        .iter()
        .flat_map(|(_, text)| usages.map(|usage| [text.replace("S9(3) COMP", usage).as_bytes(), record].concat()))
        .collect()
}

pub fn listed(seeds: &str) -> Vec<Vec<u8>> {
    seeds.split('|').map(Vec::from).collect()
}
