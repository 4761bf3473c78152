//! Random histories of good and bad loads, undos, waivers and closes, beside a naive model of which rejects are open.
//!
//! F1 always holds S1, F2 holds S2, and the composite BOTH has just F1. After every step each reject has the state that
//! the model gives it, and a close is refused exactly when an open one bears on a date that it would newly close.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use ruleoff_load::{LoadOptions, LoadReport};
use ruleoff_mart::{BuildOptions, Mart, MartError, Selection};
use ruleoff_schema::{CommitId, DateRange, Mode, Project};
use ruleoff_store::{Note, Snapshot, Store};

use super::deliveries::pick;
use super::disk::Disk;
use super::world::{Day, date};
use super::{catch, day_date, each_seed, new_folder, open};

const LAST_DAY: Day = 12;
const MODEL: &str =
    "from = 'positions'\n[lookups]\nquote = { table = 'prices', on = 'security_id' }\n[fields]\nprice = 'quote.price'";

#[test]
fn open_rejects_hold_up_just_their_closes() {
    each_seed(|seed| {
        let mut history = History::new(seed);
        catch(|| history.run(50)).ok_or_else(|| history.log.join("\n"))
    });
}

/// What a file of one row sends.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Sent {
    Nav(&'static str, Day),
    /// With its number. A date of `None` is unreadable.
    Trade(&'static str, Option<Day>, u8),
    Price(&'static str, Day),
    /// A file of nav whose line is broken.
    Rubbish,
}

#[derive(Clone, Debug)]
enum Deed {
    Load {
        file: String,
        sent: Sent,
        is_bad: bool,
        /// The earlier loads whose reject it mends.
        mends: Vec<CommitId>,
        /// For a trade, the date that it was stored under.
        stored_on: Option<Day>,
    },
    Waive(Vec<CommitId>),
    Undo(CommitId),
}

#[derive(Clone, Default)]
struct Deeds(BTreeMap<CommitId, Deed>);

impl Deeds {
    fn counts(&self, commit: CommitId) -> bool {
        !self.0.iter().any(|(&undo, deed)| matches!(deed, Deed::Undo(undone) if *undone == commit) && self.counts(undo))
    }

    /// By the commit of each bad load.
    fn states(&self) -> BTreeMap<CommitId, String> {
        let state = |reject: CommitId| {
            let settled = self.0.iter().filter(|(commit, _)| self.counts(**commit)).find_map(|(_, deed)| match deed {
                Deed::Load { mends, .. } if mends.contains(&reject) => Some("mended"),
                Deed::Waive(waived) if waived.contains(&reject) => Some("waived"),
                _ => None,
            });
            (reject, settled.unwrap_or(if self.counts(reject) { "open" } else { "mended" }).into())
        };
        let bad = self.0.iter().filter(|(_, deed)| matches!(deed, Deed::Load { is_bad: true, .. }));
        bad.map(|(&commit, _)| state(commit)).collect()
    }

    fn open(&self) -> Vec<(CommitId, &str, Sent, Option<Day>)> {
        let open = self.states().into_iter().filter(|(_, state)| state == "open");
        open.filter_map(|(commit, _)| match &self.0[&commit] {
            Deed::Load { file, sent, stored_on, .. } => Some((commit, file.as_str(), *sent, *stored_on)),
            _ => None,
        })
        .collect()
    }

    /// The good rows, oldest first.
    fn stored(&self) -> impl Iterator<Item = Sent> {
        self.0.iter().filter_map(|(&commit, deed)| match deed {
            Deed::Load { sent, is_bad: false, .. } if self.counts(commit) => Some(*sent),
            _ => None,
        })
    }

    fn holds_up(&self, entity: &str, day: Day) -> bool {
        let fund = if entity == "BOTH" { "F1" } else { entity };
        self.open().into_iter().any(|(_, _, sent, stored_on)| match sent {
            Sent::Rubbish => true,
            Sent::Nav(of, on) => of == fund && on == day,
            Sent::Trade(of, on, _) => of == fund && (on.is_none_or(|on| on == day) || stored_on == Some(day)),
            Sent::Price(security, on) => {
                let is_newer = |newer: Day| on < newer && newer <= day;
                security[1..] == fund[1..]
                    && (on..=on + 7).contains(&day)
                    && !is_newer(8)
                    && !self
                        .stored()
                        .any(|sent| matches!(sent, Sent::Price(of, newer) if of == security && is_newer(newer)))
            }
        })
    }
}

struct History {
    rng: Rng,
    folder: tempfile::TempDir,
    store: Store,
    mart: Mart,
    deeds: Deeds,
    closed: BTreeMap<&'static str, Day>,
    log: Vec<String>,
}

fn states(snapshot: &Snapshot) -> BTreeMap<CommitId, String> {
    snapshot.rejects().unwrap().iter().map(|reject| (reject.id.commit, reject.state().unwrap().to_string())).collect()
}

impl History {
    fn new(seed: u64) -> History {
        let (folder, files) = (new_folder(), [("ruleoff.toml", ""), ("models/held.toml", MODEL)]);
        let mart =
            Mart::compile(Project::from_files(files.map(|(name, text)| (name.into(), text.into())).into()).unwrap())
                .unwrap();
        let (store, (deeds, closed, log)) = (open(folder.path(), &Disk::default()), Default::default());
        History { rng: Rng::with_seed(seed), folder, store, mart, deeds, closed, log }
    }

    fn load(&mut self, file: &str, text: String, mode: Option<Mode>) -> LoadReport {
        self.log.push(format!("{file}: {text:?}"));
        let path = self.folder.path().join(file);
        std::fs::write(&path, text).unwrap();
        let options = LoadOptions { paths: vec![path], mode, ..LoadOptions::default() };
        ruleoff_load::load(&self.mart.project, &self.store, &options, &Note::default(), &[ruleoff_frtb::EXTENSION])
            .unwrap()
    }

    fn run(&mut self, steps: usize) {
        let held: String = (1..=LAST_DAY).map(|day| format!("F1,{0},S1,1\nF2,{0},S2,1\n", date(day))).collect();
        self.load("positions.csv", format!("entity_id,effective_date,security_id,quantity\n{held}"), None);
        let prices = [1, 8].map(|day| format!("S1,{0},1\nS2,{0},1\n", date(day))).concat();
        self.load("prices.csv", format!("security_id,effective_date,price\n{prices}"), None);
        self.load("composite_members.csv", "entity_id,member_id\nBOTH,F1\n".into(), None);
        let mut past = Vec::new();
        for step in 0..steps {
            match self.rng.u8(..20) {
                0..10 => self.deliver(step),
                10..13 => self.undo(),
                13..15 => self.waive(),
                _ => self.close(),
            }
            let head = self.store.head().unwrap();
            assert_eq!(states(&head), self.deeds.states());
            past.push((head.commit(), self.deeds.states()));
        }
        for (commit, then) in past.into_iter().step_by(7) {
            assert_eq!(states(&self.store.at(commit).unwrap()), then, "as known at commit {commit}");
        }
    }

    /// Each good file has an amount of its own, so that it changes something.
    fn deliver(&mut self, step: usize) {
        let (rng, soon) = (&mut self.rng, self.closed.values().min().map_or(1, |&day| day.min(LAST_DAY - 2)));
        let (fund, day, is_bad) = (pick(rng, &["F1", "F2"]), soon + rng.u32(..3), rng.u8(..5) < 2);
        let sent = match rng.u8(..16) {
            0 if is_bad => Sent::Rubbish,
            0..5 => Sent::Nav(fund, day),
            5..11 => Sent::Trade(fund, Some(day).filter(|_| !is_bad || rng.u8(..5) > 0), rng.u8(..2)),
            _ => Sent::Price(pick(rng, &["S1", "S2", "S3"]), day),
        };
        let amount = if is_bad { "bad".into() } else { (step + 2).to_string() };
        let (table, text) = match sent {
            Sent::Rubbish => ("nav", format!("entity_id,effective_date,net_assets\nF1,{},1,2,3\n", date(day))),
            Sent::Nav(..) => ("nav", format!("entity_id,effective_date,net_assets\n{fund},{},{amount}\n", date(day))),
            Sent::Trade(_, on, number) => (
                "trades",
                format!(
                    "entity_id,effective_date,trade_id,amount\n{fund},{},T{number},{amount}\n",
                    on.map_or("soon".into(), date)
                ),
            ),
            Sent::Price(security, _) => {
                ("prices", format!("security_id,effective_date,price\n{security},{},{amount}\n", date(day)))
            }
        };
        let file = format!("{table}_{}.csv", rng.u8(..4));
        let is_same = |other: Sent| match (sent, other) {
            (Sent::Trade(a, _, m), Sent::Trade(b, _, n)) => (a, m) == (b, n),
            _ => sent == other,
        };
        let is_later = |other: Sent| matches!(other, Sent::Nav(_, on) | Sent::Trade(_, Some(on), _) | Sent::Price(_, on) if on < day);
        let is_mended = |name: &str, other: Sent| !is_bad && (name == file && !is_later(other) || is_same(other));
        let mended = self.deeds.open().into_iter().filter(|&(_, name, other, _)| is_mended(name, other));
        let mends: Vec<CommitId> = mended.map(|(commit, ..)| commit).collect();
        let stored = self.deeds.stored().filter(|&other| is_same(other)).last();
        let stored_on = if let Some(Sent::Trade(_, on, _)) = stored { on } else { None };
        let report = self.load(&file, text, None);
        assert_eq!((report.rejects.len(), report.mended), (usize::from(is_bad), mends.len()), "{report:?}");
        self.deeds.0.insert(report.commit_id.unwrap(), Deed::Load { file, sent, is_bad, mends, stored_on });
    }

    fn undo(&mut self) {
        let standing = self
            .deeds
            .0
            .iter()
            .rev()
            .filter(|(commit, deed)| self.deeds.counts(**commit) && !matches!(deed, Deed::Waive(_)));
        let Some((&commit, _)) = standing.take(self.rng.usize(1..4)).last() else { return };
        let undone = ruleoff_load::undo(
            &self.mart.project,
            &self.store,
            commit,
            false,
            &Note::default(),
            &[ruleoff_frtb::EXTENSION],
        );
        self.log.push(format!("undo {commit}: {:?}", undone.as_ref().map(|report| report.commit_id)));
        match undone {
            Ok(report) => drop(self.deeds.0.insert(report.commit_id.unwrap(), Deed::Undo(commit))),
            Err(error) => assert!(error.to_string().contains("has since"), "{error}"),
        }
    }

    fn waive(&mut self) {
        let entity = pick(&mut self.rng, &[None, Some("F1"), Some("F2")]);
        let through = self.rng.bool().then(|| self.rng.u32(1..=LAST_DAY));
        let is_within = |&(_, _, sent, stored_on): &(CommitId, &str, Sent, Option<Day>)| {
            let (of, on) = match sent {
                Sent::Nav(of, on) => (Some(of), Some(on)),
                Sent::Trade(of, on, _) => (Some(of), on),
                Sent::Price(_, on) => (None, Some(on)),
                Sent::Rubbish => (None, None),
            };
            (entity.is_none() || of == entity) && (through.is_none() || on.is_some() && on.max(stored_on) <= through)
        };
        let waived: Vec<CommitId> =
            self.deeds.open().into_iter().filter(is_within).map(|(commit, ..)| commit).collect();
        let dates = through.map_or(DateRange::ALL, |day| DateRange { last: day_date(day), ..DateRange::ALL });
        let selection = Selection {
            entities: entity.iter().map(|entity| entity.to_string()).collect(),
            dates,
            ..Selection::default()
        };
        self.log.push(format!("waive {entity:?} through {through:?}"));
        let report = ruleoff_mart::waive_rejects(
            &self.mart,
            self.store.head().unwrap(),
            &selection,
            &[],
            &Note::default(),
            &mut Default::default(),
        )
        .unwrap();
        assert_eq!(report.rejects, waived.len());
        self.deeds.0.extend(report.commit_id.map(|commit| (commit, Deed::Waive(waived))));
    }

    fn close(&mut self) {
        let named = pick(&mut self.rng, &[None, Some("F1"), Some("F2"), Some("BOTH")]);
        let entities = named.map_or(vec!["F1", "F2", "BOTH"], |entity| vec![entity]);
        let closed = |entity: &str| self.closed.get(entity).copied().unwrap_or(0);
        let through = entities.iter().map(|entity| closed(entity)).max().unwrap() + 1;
        if through > LAST_DAY {
            return;
        }
        let is_held_up =
            entities.iter().any(|entity| (closed(entity) + 1..=through).any(|day| self.deeds.holds_up(entity, day)));
        ruleoff_mart::build(&self.mart, &self.store, &BuildOptions::default(), &Note::default()).unwrap();
        let named: BTreeSet<String> = named.iter().map(|entity| entity.to_string()).collect();
        let outcome = ruleoff_mart::close(
            &self.mart,
            self.store.head().unwrap(),
            &named,
            day_date(through),
            false,
            &Note::default(),
            &mut Default::default(),
        );
        self.log.push(format!("close {named:?} through {through}: {outcome:?}"));
        match outcome {
            // The main history has the model for these.
            Err(MartError::Refused { message, .. })
                if message.contains("no entity") || message.contains("latest batch") =>
            {
                assert!(!is_held_up)
            }
            Err(MartError::Refused { message, .. }) => assert!(is_held_up && message.contains("open reject")),
            other => {
                assert!(other.is_ok() && !is_held_up);
                self.closed.extend(entities.into_iter().map(|entity| (entity, through)));
            }
        }
    }
}
