//! Seeded histories of loads by ticker, corrections, changes to the master, edits of the source rule, and undos.
//!
//! After each step the rows must be those that the same files would have given, had today's identifiers and master been
//! there from the start. Otherwise the step must have been refused. The naive model does just that: it loads every file
//! that still counts again, line by line, into plain maps.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use ruleoff_column::{Heading, Rows};
use ruleoff_load::{LoadError, LoadOptions};
use ruleoff_schema::{CommitId, DateRange, Mode, Project};
use ruleoff_store::{Note, Store};

use super::deliveries::pick;
use super::disk::Disk;
use super::{catch, each_seed, new_folder, open};

const STEPS: usize = 50;
const SECURITIES: [&str; 4] = ["A", "B", "C", "D"];
const TICKERS: [&str; 3] = ["X", "Y", "Z"];
const DAYS: [&str; 2] = ["2024-01-02", "2024-01-09"];
const SUMMING_FEED: &str = r#"
duplicates = "sum"
[publish.positions]
entity_id = "entity_id"
effective_date = "effective_date"
security_id = "security_id"
ticker = "ticker"
side = "side"
quantity = "quantity"
market_value = "market_value"
"#;

/// The columns that are compared, the key first.
const TABLES: [(&str, usize, &[&str]); 4] = [
    ("securities", 1, &["security_id", "asset_class", "rating"]),
    ("positions", 4, &["entity_id", "effective_date", "security_id", "side", "quantity", "market_value"]),
    ("lots", 5, &["entity_id", "effective_date", "security_id", "side", "lot_sequence", "quantity", "market_value"]),
    ("trades", 1, &["trade_id", "effective_date", "security_id", "amount"]),
];

/// By column. One that is absent is unstated.
type Line = BTreeMap<&'static str, String>;
type Table = BTreeMap<Vec<String>, Line>;

#[derive(Clone, Debug)]
struct File {
    table: &'static str,
    is_batch: bool,
    sums: bool,
    lines: Vec<Line>,
}

#[derive(Clone, Debug)]
enum Event {
    Load(File),
    Undo(CommitId),
}

#[derive(Clone, Default)]
struct Model {
    events: BTreeMap<CommitId, Event>,
    prefers_vendor: bool,
}

fn cell<'l>(line: &'l Line, column: &str) -> &'l str {
    line.get(column).map_or("", String::as_str)
}

fn number(line: &Line, column: &str) -> i32 {
    cell(line, column).parse().unwrap()
}

fn key_of(table: &str, line: &Line) -> Vec<String> {
    let (_, len, columns) = TABLES.iter().find(|known| known.0 == table).unwrap();
    columns[..*len].iter().map(|column| cell(line, column).to_string()).collect()
}

fn batch_of(table: &str, line: &Line) -> String {
    cell(line, if table == "securities" { "security_id" } else { "effective_date" }).into()
}

fn add_up(sum: &mut Line, line: &Line) {
    for column in ["quantity", "market_value"] {
        sum.insert(column, (number(sum, column) + number(line, column)).to_string());
    }
}

impl Model {
    fn counts(&self, commit: CommitId) -> bool {
        let undoes = |(later, event): (&CommitId, &Event)| matches!(event, Event::Undo(undone) if *undone == commit && self.counts(*later));
        !self.events.iter().any(undoes)
    }

    fn files(&self, table: &str) -> Vec<&File> {
        let loads = self.events.iter().filter_map(|(&commit, event)| match event {
            Event::Load(file) if file.table == table && self.counts(commit) => Some(file),
            _ => None,
        });
        loads.collect()
    }

    /// A line without a date takes what its ticker means in the end.
    fn resolved(&self, line: &Line) -> Line {
        let (ticker, day) = (cell(line, "ticker"), line.get("effective_date").map_or("9", String::as_str));
        let files = self.files("identifiers");
        let says = |source: &str| {
            let lines = files.iter().flat_map(|file| &file.lines);
            let own = lines
                .filter(|line| line["id"] == ticker && line["source"] == source && cell(line, "effective_date") <= day);
            own.max_by_key(|line| cell(line, "effective_date")).map(|line| ("security_id", line["security_id"].clone()))
        };
        let sources = if self.prefers_vendor { ["VENDOR", "HOUSE"] } else { ["HOUSE", "VENDOR"] };
        line.clone().into_iter().chain(sources.into_iter().find_map(says)).collect()
    }

    fn signed(mut line: Line, master: &Table) -> Line {
        if cell(&line, "side") == "S" {
            line.insert("side", "short".into());
        }
        if cell(&line, "side") == "short" && number(&line, "quantity") > 0 {
            let kind = master.get(&vec![line["security_id"].clone()]).map(|row| cell(row, "asset_class"));
            line.insert("quantity", (-number(&line, "quantity")).to_string());
            if kind != Some("Future") && line.contains_key("market_value") {
                line.insert("market_value", (-number(&line, "market_value").abs()).to_string());
            }
        }
        line
    }

    /// A table's rows, and whether any line was rejected on the way.
    fn table(&self, table: &str, master: &Table) -> (Table, bool) {
        let (mut rows, mut has_rejects) = (Table::new(), false);
        for file in self.files(table) {
            let mut lines: Vec<Line> =
                file.lines.iter().map(|line| Model::signed(self.resolved(line), master)).collect();
            if table == "lots" {
                lines.sort_by_key(|line| (number(line, "quantity"), number(line, "market_value")));
                let mut counts = BTreeMap::new();
                for line in &mut lines {
                    let count = counts.entry(key_of("positions", line)).or_insert(0);
                    *count += 1;
                    line.insert("lot_sequence", count.to_string());
                }
            }
            let (mut sent, mut clashing) = (Table::new(), BTreeSet::new());
            for line in lines {
                match sent.get_mut(&key_of(table, &line)) {
                    None => drop(sent.insert(key_of(table, &line), line)),
                    Some(sum) if file.sums => add_up(sum, &line),
                    Some(first)
                        if table == "securities"
                            && ["asset_class", "rating"].iter().all(|name| first.get(name) == line.get(name)) => {}
                    Some(_) => drop(clashing.insert(if file.is_batch {
                        vec![batch_of(table, &line)]
                    } else {
                        key_of(table, &line)
                    })),
                }
            }
            has_rejects |= !clashing.is_empty();
            sent.retain(|key, line| !clashing.contains(key) && !clashing.contains(&vec![batch_of(table, line)]));
            rows.retain(|key, row| {
                !file.is_batch
                    || !sent.contains_key(key)
                        && sent.values().all(|line| batch_of(table, line) != batch_of(table, row))
            });
            for (key, line) in sent {
                if cell(&line, "procedure_mode") == "DELETE" {
                    has_rejects |= rows.remove(&key).is_none();
                } else {
                    rows.entry(key).or_default().extend(line);
                }
            }
        }
        (rows, has_rejects)
    }

    /// Each table's rows as texts, and whether any line was rejected.
    fn warehouse(&self) -> (Vec<BTreeSet<String>>, bool) {
        let master = self.table("securities", &Table::new()).0;
        let mut tables = TABLES.map(|(table, ..)| self.table(table, &master));
        for lot in tables[2].0.clone().into_values() {
            tables[1].0.entry(key_of("positions", &lot)).and_modify(|sum| add_up(sum, &lot)).or_insert(lot);
        }
        tables[3].0.values_mut().for_each(|trade| *trade = self.resolved(trade));
        let shown = |(rows, _): &(Table, bool), columns: &[&str]| {
            rows.values()
                .map(|row| columns.iter().map(|column| cell(row, column)).collect::<Vec<_>>().join(","))
                .collect()
        };
        (
            tables.iter().zip(TABLES).map(|(rows, table)| shown(rows, table.2)).collect(),
            tables.iter().any(|table| table.1),
        )
    }
}

fn random_file(rng: &mut Rng) -> File {
    let table = pick(
        rng,
        &["identifiers", "identifiers", "securities", "securities", "positions", "positions", "lots", "trades"],
    );
    let is_batch = table == "lots" || table != "identifiers" && rng.u8(..3) == 0;
    let (sums, day, stated) = (table == "positions" && rng.bool(), pick(rng, &DAYS), rng.u8(..4));
    let deletes = !is_batch && !sums && table != "identifiers" && rng.u8(..6) == 0;
    let count = if table == "identifiers" || deletes { 1 } else { rng.usize(1..4) };
    let line = |nth: usize| {
        let (security, ticker) = if rng.bool() { (pick(rng, &SECURITIES), "") } else { ("", pick(rng, &TICKERS)) };
        let (named, amount) = ([("security_id", security), ("ticker", ticker)], pick(rng, &["-7", "5", "11"]));
        let cells: Vec<(&'static str, &str)> = match table {
            "identifiers" => vec![
                ("id_type", "TICKER"),
                ("id", pick(rng, &TICKERS)),
                ("security_id", pick(rng, &SECURITIES)),
                ("source", pick(rng, &["HOUSE", "VENDOR"])),
                ("effective_date", pick(rng, &["", "", DAYS[1]])),
            ],
            "securities" => {
                let values = [("asset_class", pick(rng, &["Equity", "Future"])), ("rating", pick(rng, &["AA", "B"]))];
                [&named[..], &values[usize::from(stated == 0)..if stated == 1 { 1 } else { 2 }]].concat()
            }
            "trades" => {
                let id = ["T1", "T2", "T3"][(nth + usize::from(stated)) % 3];
                let own = [("entity_id", "F1"), ("effective_date", day), ("trade_id", id), ("amount", amount)];
                [&own[..], if stated == 0 { &[] } else { &named }].concat()
            }
            _ => {
                let (entity, side) = (if table == "lots" { "F2" } else { "F1" }, pick(rng, &["long", "short", "S"]));
                let own = [
                    ("entity_id", entity),
                    ("effective_date", day),
                    ("side", side),
                    ("quantity", pick(rng, &["-1", "2", "3"])),
                ];
                let value = [("market_value", amount)];
                [&own[..], &named, if stated == 0 && !sums && !is_batch { &[] } else { &value }].concat()
            }
        };
        let procedure = deletes.then_some(("procedure_mode", "DELETE"));
        cells.into_iter().chain(procedure).map(|(column, value)| (column, value.to_string())).collect()
    };
    File { table, is_batch, sums, lines: (0..count).map(line).collect() }
}

struct History {
    rng: Rng,
    folder: tempfile::TempDir,
    store: Store,
    model: Model,
    log: Vec<String>,
}

fn project(model: &Model) -> Project {
    let rule = if model.prefers_vendor { "'VENDOR', 'HOUSE'" } else { "'HOUSE', 'VENDOR'" };
    let files =
        [("ruleoff.toml", format!("[sources]\nidentifiers = [{rule}]")), ("feeds/summing.toml", SUMMING_FEED.into())];
    Project::from_files(files.map(|(path, text)| (path.to_string(), text)).into()).unwrap()
}

impl History {
    fn next_commit(&self) -> CommitId {
        CommitId(self.store.head().unwrap().commit().0 + 1)
    }

    /// Takes over `wanted` if the step landed. It may be refused only with a reason.
    fn settle<T: std::fmt::Debug>(
        &mut self,
        wanted: Model,
        may_be_refused: bool,
        step: impl FnOnce(&History, &Project) -> ruleoff_load::Result<T>,
    ) {
        let (next, outcome) = (self.next_commit(), step(self, &project(&wanted)));
        match outcome {
            Ok(_) => self.model = wanted,
            Err(LoadError::Refused { message, .. }) => {
                self.log.push(format!("  refused: {message}"));
                assert!(may_be_refused || wanted.warehouse().1, "it was refused for no reason");
                assert_eq!(self.next_commit(), next);
            }
            Err(error) => panic!("{error}"),
        }
    }

    fn load(&mut self, file: File) {
        let (mut alone, mut wanted, commit) = (self.model.clone(), self.model.clone(), self.next_commit());
        wanted.events.insert(commit, Event::Load(file.clone()));
        // A load that rejects lines is another matter.
        let keys: BTreeSet<_> = match file.table {
            "identifiers" => BTreeSet::new(),
            table => wanted.table(table, &Table::new()).0.into_keys().collect(),
        };
        let deletes = file.lines[0].contains_key("procedure_mode");
        let removes_none = deletes && alone.table(file.table, &Table::new()).0.len() == keys.len();
        alone.events.retain(|&commit, _| self.model.counts(commit));
        alone.events.retain(|_, event| matches!(event, Event::Load(file) if file.table == "identifiers"));
        alone.events.insert(commit, Event::Load(file.clone()));
        if removes_none || !deletes && alone.warehouse().1 {
            return;
        }
        let row = |cells: Vec<&str>| cells.join(",") + "\n";
        let lines = file.lines.iter().map(|line| row(line.values().map(String::as_str).collect()));
        let text: String = [row(file.lines[0].keys().copied().collect())].into_iter().chain(lines).collect();
        self.log.push(format!("{commit}: {}, batch {}, sums {}\n{text}", file.table, file.is_batch, file.sums));
        let path = self.folder.path().join(format!("{}.csv", self.log.len()));
        std::fs::write(&path, text).unwrap();
        let options = LoadOptions {
            paths: vec![path],
            table: (!file.sums).then(|| file.table.into()),
            feed: file.sums.then(|| "summing".into()),
            mode: Some(if file.is_batch { Mode::Batch } else { Mode::Upsert }),
            ..LoadOptions::default()
        };
        self.settle(wanted, false, |own, project| {
            let report =
                ruleoff_load::load(project, &own.store, &options, &Note::default(), &[ruleoff_frtb::EXTENSION])?;
            assert!(report.rejects.is_empty() && report.commit_id == Some(commit), "{report:?}");
            Ok(())
        });
    }

    fn step(&mut self) {
        let (mut wanted, commits) = (self.model.clone(), Vec::from_iter(self.model.events.keys().copied().skip(1)));
        let earlier = commits.iter().rev().nth(self.rng.usize(..5)).copied();
        match (self.rng.u8(..20), earlier.map(|commit| (commit, &self.model.events[&commit]))) {
            (0..4, Some((commit, _))) => {
                self.log.push(format!("{}: undo {commit}", self.next_commit()));
                wanted.events.insert(self.next_commit(), Event::Undo(commit));
                let is_latest = commits.last() == Some(&commit);
                self.settle(wanted, !is_latest, |own, project| {
                    ruleoff_load::undo(project, &own.store, commit, false, &Note::default(), &[ruleoff_frtb::EXTENSION])
                });
            }
            (4..7, Some((_, Event::Load(file)))) => {
                let lines = file.lines[self.rng.usize(..file.lines.len())..].to_vec();
                let is_batch = file.table == "lots" || file.is_batch && self.rng.bool();
                self.load(File { lines, is_batch, ..file.clone() });
            }
            (7, _) => {
                self.log.push("the source rule is turned round".into());
                wanted.prefers_vendor ^= true;
                self.settle(wanted, false, |own, project| {
                    ruleoff_load::follow_edits(project, &own.store, Some(&Note::default()), &[ruleoff_frtb::EXTENSION])
                });
            }
            _ => {
                let file = random_file(&mut self.rng);
                self.load(file);
            }
        }
    }

    fn stored(&self) -> Vec<BTreeSet<String>> {
        let (project, head) = (project(&self.model), self.store.head().unwrap());
        let read = |(name, _, columns): (&str, usize, &[&str])| {
            let (table, headings) = (&project.tables[name], Heading::of_table(&project.tables[name]));
            let rows = if name == "securities" {
                head.reference_rows(table, &headings, DateRange::ALL, None::<fn(&Rows) -> _>).unwrap()
            } else {
                let batches = head.batches(name, DateRange::ALL).unwrap();
                self.store.read(&Vec::from_iter(batches.values().flat_map(|batch| &batch.rows)), &headings).unwrap()
            };
            let shown = |row| {
                columns.iter().map(|column| rows.shown(row, column).replace("null", "")).collect::<Vec<_>>().join(",")
            };
            let shown: BTreeSet<String> = (0..rows.len()).map(shown).collect();
            assert_eq!(shown.len(), rows.len(), "a row of {name} stands twice");
            shown
        };
        TABLES.map(read).into()
    }

    fn run(&mut self) {
        let line = |(ticker, security): (&str, &str)| {
            let cells = [("id_type", "TICKER"), ("id", ticker), ("security_id", security), ("source", "HOUSE")];
            cells.map(|(column, value)| (column, value.to_string())).into()
        };
        let lines = TICKERS.into_iter().zip(["A", "A", "B"]).map(line).collect();
        self.load(File { table: "identifiers", is_batch: false, sums: false, lines });
        for _ in 0..STEPS {
            self.step();
            assert_eq!(self.stored(), self.model.warehouse().0);
        }
        self.store.compact().unwrap();
        assert!(self.store.verify().unwrap().damage.is_empty());
    }
}

#[test]
fn rows_are_those_that_todays_identifiers_would_have_given() {
    each_seed(|seed| {
        let folder = new_folder();
        let store = open(folder.path(), &Disk::default());
        let mut history =
            History { rng: Rng::with_seed(seed), folder, store, model: Model::default(), log: Vec::new() };
        catch(|| history.run()).ok_or_else(|| history.log.join("\n"))
    });
}
