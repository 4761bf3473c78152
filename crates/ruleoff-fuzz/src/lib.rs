//! What must hold of each parser on any input. `cargo test` tries some seeded mutations, and `fuzz.sh` runs libFuzzer.

mod seeds;

use std::sync::LazyLock;

use ruleoff_frtb::Tenor;
use ruleoff_load::LoadOptions;
use ruleoff_load::spelling::dates::{self, DayOrder};
use ruleoff_load::spelling::numbers;
use ruleoff_mart::Mart;
use ruleoff_schema::{Date, DayCount, DecimalMark, Project};
use ruleoff_store::{Note, Store};
use seeds::{files_with, listed, scenario_files};

pub struct Parser {
    pub name: &'static str,
    pub seeds: fn() -> Vec<Vec<u8>>,
    /// Panics on a fault.
    pub check: fn(&[u8]),
    /// How many mutations `cargo test` tries.
    pub tries: usize,
}

/// Of a built-in feed or one of [`FEEDS`]. Its seeds are the scenarios' files that have a mark.
macro_rules! feed {
    ($name:literal, $mark:literal) => {
        Parser {
            name: $name,
            seeds: || files_with($mark),
            check: |bytes| check_load(&[("sent", bytes)], Some($name)),
            tries: 150,
        }
    };
}

/// Each with its settings, and the columns for an id and an amount.
const FEEDS: [(&str, &str, &str, &str); 4] = [
    ("json", "records = 'funds'", "id", "value_total"),
    ("spreadsheet", "sheet = '*'", "name", "column_3"),
    ("fixed", "columns = { code = [2, 4], cents = [12, 7] }", "code", "cents"),
    ("copybook", "copybook = 'own.cpy'\nfloats = 'ibm'\nrecords = 'leg'", "deal_id || leg_no", "leg_amt"),
];

pub static PARSERS: &[Parser] = &[
    Parser {
        name: "numbers",
        seeds: || listed("-123.45|$1,234.00|(12.50)|2.333.143,86|9.97%|1 234,5 €|12,34,567|1.5e-7|12345678.1234567|7-"),
        check: |bytes| check_number(&String::from_utf8_lossy(bytes)),
        tries: 20_000,
    },
    Parser {
        name: "dates",
        seeds: || {
            listed("2024-01-31|Dec 30, 2022|20230522|8/31/2021|31.Jan.24|2024-01-31T17:00:00+01:00|1/2/2024 3:04 PM")
        },
        check: |bytes| check_date(&String::from_utf8_lossy(bytes)),
        tries: 20_000,
    },
    Parser {
        name: "tenors",
        seeds: || listed("0.5|6M|1Y6M|2W|O/N|2024-01-31|1,5 y"),
        check: |bytes| check_tenor(&String::from_utf8_lossy(bytes)),
        tries: 20_000,
    },
    Parser {
        name: "headers",
        seeds: || {
            scenario_files(|name, _| name.starts_with("positions")).into_iter().map(|(_, text)| text.into()).collect()
        },
        check: |bytes| check_load(&[("positions.csv", bytes)], None),
        tries: 500,
    },
    Parser {
        name: "eagleml",
        seeds: || files_with("<EagleML"),
        check: |bytes| check_load(&[("delivery.xml", bytes)], None),
        tries: 200,
    },
    feed!("mt535", "::AGGR/"),
    feed!("mt536", ":16R:TRANSDET"),
    feed!("mt940", ":60F:"),
    feed!("semt", "<SctiesBal"),
    feed!("camt053", "<BkToCstmrStmt"),
    feed!("bai2", "01,BANK"),
    feed!("fundsxml", "<FundsXML4"),
    feed!("ibflex", "<FlexQueryResponse"),
    feed!("bloomberg", "START-OF-FILE"),
    feed!("json", "\"funds\""),
    feed!("spreadsheet", "<ss:Workbook"),
    feed!("fixed", "H20240131"),
    Parser { name: "copybook", seeds: seeds::copybooks, check: check_copybook, tries: 500 },
    Parser {
        name: "project",
        seeds: || {
            scenario_files(|name, _| name.ends_with(".toml"))
                .iter()
                .map(|(name, text)| format!("{name}\n{text}").into())
                .collect()
        },
        check: |bytes| check_project(&String::from_utf8_lossy(bytes)),
        tries: 200,
    },
];

/// No digit is lost or made up, the quick path agrees with the careful one, and the two decimal marks mirror each other.
fn check_number(text: &str) {
    let read = numbers::read(text, DecimalMark::Point);
    if let Some((units, scale)) = numbers::plain(text.as_bytes()) {
        assert_eq!(read.as_ref().and_then(|number| number.units(scale.into())), Some((units.into(), false)));
    }
    let mirrored: String = text
        .chars()
        .map(|c| {
            if c == '.' {
                ','
            } else if c == ',' {
                '.'
            } else {
                c
            }
        })
        .collect();
    assert_eq!(numbers::read(&mirrored, DecimalMark::Comma), read);
    let Some(number) = read else { return };
    let digits: String = text.chars().take_while(|c| !"eE".contains(*c)).filter(char::is_ascii_digit).collect();
    assert_eq!(number.digits, digits);
    assert!(!number.negative || text.contains(['-', '\u{2212}', '(']));
    if let (Ok(expected), Some(double)) = (text.parse::<f64>(), number.double()) {
        assert_eq!(double, expected);
    }
    if let (Some((cents, _)), Some(double)) = (number.units(2), number.double()) {
        assert!((cents as f64 - double * 100.0).abs() <= 0.5 + double.abs() * 1e-12);
    }
}

/// The year and the day stand in the text, and what was read reads back the same.
fn check_date(text: &str) {
    for (order, format) in
        [(DayOrder::MonthFirst, None), (DayOrder::DayFirst, None), (DayOrder::DayFirst, Some("%d/%m/%Y"))]
    {
        let Some((time, _)) = dates::read(text, order, format) else { continue };
        for part in ["%y", "%-d"].map(|part| time.format(part).to_string()) {
            assert!(text.contains(&part) || Date::from(time.date()) == Date::ALWAYS, "{time}");
        }
        assert_eq!(dates::read(&time.to_string(), order, None), Some((time, 0)));
    }
}

fn check_tenor(text: &str) {
    if let Some(tenor @ Tenor::After { .. }) = Tenor::parse(text) {
        assert!((0.0..1000.0).contains(&tenor.years(Date(0), DayCount::Actual365)));
    }
}

fn project() -> Project {
    let feed = |(name, settings, id, amount)| {
        let columns =
            format!("entity_id = \"'F'\"\neffective_date = \"'2024-01-31'\"\nreference = '{id}'\namount = '{amount}'");
        (format!("feeds/{name}.toml"), format!("{settings}\n[publish.cash]\n{columns}"))
    };
    Project::from_files(FEEDS.map(feed).into()).unwrap()
}

/// The first file is loaded or rejected. Only a copybook, which is the second, may stop the load.
fn check_load(files: &[(&str, &[u8])], feed: Option<&str>) {
    static SETTING: LazyLock<(tempfile::TempDir, Project)> =
        LazyLock::new(|| (tempfile::tempdir().unwrap(), project()));
    static STORE: LazyLock<Store> = LazyLock::new(|| Store::open(SETTING.0.path()).unwrap());
    let folder = SETTING.0.path();
    files.iter().for_each(|(name, bytes)| std::fs::write(folder.join(name), bytes).unwrap());
    let (paths, feed) = (vec![folder.join(files[0].0)], feed.map(String::from));
    let options = LoadOptions { paths, feed, project_folder: folder.into(), dry_run: true, ..LoadOptions::default() };
    match ruleoff_load::load(&SETTING.1, &STORE, &options, &Note::default(), &[ruleoff_frtb::EXTENSION]) {
        Ok(report) => assert!(report.files.len() == 1 || !report.rejects.is_empty()),
        Err(error) => assert!(error.to_string().contains("the copybook"), "{error}"),
    }
}

/// A copybook, a zero byte, and records.
fn check_copybook(bytes: &[u8]) {
    let (copybook, records) = bytes.split_at(bytes.iter().position(|&byte| byte == 0).unwrap_or(bytes.len()));
    check_load(&[("sent", records.get(1..).unwrap_or_default()), ("own.cpy", copybook)], Some("copybook"));
}

/// The first line is the file's name. A fault points into its file.
fn check_project(text: &str) {
    let (name, text) = text.split_once('\n').unwrap_or(("ruleoff.toml", text));
    let checked = Project::from_files([(name.into(), text.into())].into()).and_then(|mut project| {
        project.feeds.retain(|_, feed| !feed.is_built_in);
        project.eagleml.records.retain(|_, _| name == "eagleml.toml");
        ruleoff_load::check_mappings(&project)?;
        Mart::compile(project)
    });
    if let Some(place) = checked.err().and_then(|fault| fault.place) {
        assert!(place.file.text.get(place.span.clone()).is_some());
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;

    fn mutated(rng: &mut Rng, seeds: &[Vec<u8>]) -> Vec<u8> {
        let seed = |rng: &mut Rng| &seeds[rng.usize(..seeds.len())][..];
        let stretch = |rng: &mut Rng, length: usize| {
            let start = rng.usize(..=length);
            start..length.min(start + rng.usize(..12))
        };
        let mut bytes = seed(rng).to_vec();
        for _ in 0..rng.usize(1..4) {
            let (place, other) = (stretch(rng, bytes.len()), seed(rng));
            let new =
                if rng.bool() { other[stretch(rng, other.len())].to_vec() } else { vec![rng.u8(..); rng.usize(..3)] };
            bytes.splice(place, new);
        }
        bytes
    }

    #[test]
    fn mutations_of_the_seeds_break_no_parser() {
        for parser in PARSERS {
            let (mut rng, seeds) = (Rng::with_seed(1), (parser.seeds)());
            for bytes in (0..parser.tries).map(|_| mutated(&mut rng, &seeds)) {
                let outcome = std::panic::catch_unwind(|| (parser.check)(&bytes));
                assert!(outcome.is_ok(), "{}: {:?}", parser.name, String::from_utf8_lossy(&bytes));
            }
        }
    }
}
