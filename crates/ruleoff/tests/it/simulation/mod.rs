//! Seeded random histories of loads, edits, builds, back-fills, closes, reopenings, restatements and undos, and a purge.
//!
//! After every step an auditor compares all cells with a naive model:
//!
//! - **Convergent.** A fresh cell equals a clean build, and a build leaves each open cell fresh, or failed where a
//!   clean build fails.
//! - **Minimal.** A cell whose definitions and inputs are what they were when it was fresh is still fresh, and no build
//!   that is not forced touches a fresh cell.
//! - **Ruled off.** A closed value changes only by a restatement, and a field that is back-filled ties to it.
//! - **Nothing is lost.** At the end, earlier commits still read as they did.
//!
//! `SEEDS=1000 cargo test --release simulation` runs many. `SEED=7` runs one, or says where the many begin.

mod capital;
mod deliveries;
mod disk;
mod faults;
mod identifiers;
mod kinds;
mod models;
mod rejects;
mod remodelling;
mod returns;
mod rulings;
mod statements;
mod valuation;
mod world;

use std::collections::{BTreeMap, BTreeSet};

use deliveries::{Delivery, pick};
use disk::Disk;
use fastrand::Rng;
use models::{DAYS, Design, ENTITIES, EXTRAS, MODELS, Rows};
use ruleoff_api::{Close, Error, Ruleoff, Signing, Waiving};
use ruleoff_column::Heading;
use ruleoff_mart::{BuildOptions, Mart, Order, Selection, State, Survey};
use ruleoff_schema::{CommitId, Date, DateRange, Project, StoreLocation};
use ruleoff_store::{Note, Snapshot, Store};
use world::{Day, World};

const STEPS: usize = 60;

#[test]
fn random_histories_keep_the_promises() {
    each_seed(|seed| {
        let mut history = History::new(seed);
        catch(|| history.run(STEPS)).ok_or_else(|| history.log.join("\n"))
    });
}

fn catch(run: impl FnOnce()) -> Option<()> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(run)).ok()
}

/// `run` gives the steps of a history that failed.
fn each_seed(run: impl Fn(u64) -> Result<(), String> + Sync) {
    some_seeds(16, run);
}

fn some_seeds(usual: u64, run: impl Fn(u64) -> Result<(), String> + Sync) {
    let setting = |name| std::env::var(name).ok().map(|number| number.parse::<u64>().unwrap());
    let (first, count) = setting("SEED").map_or((0, usual), |seed| (seed, 1));
    let seeds = first..first + setting("SEEDS").unwrap_or(count);
    let run = |seed| run(seed).map_err(|steps| format!("seed {seed} failed after:\n{steps}"));
    let jobs = std::thread::available_parallelism().unwrap().get();
    ruleoff_store::in_order(seeds, jobs, jobs, run, |outcome| outcome).unwrap_or_else(|failure| panic!("{failure}"));
}

type Place = (&'static str, &'static str, Day);

/// A cell as the engine has it.
#[derive(Clone, Debug, PartialEq)]
struct Seen {
    state: State,
    closed: bool,
    waived: bool,
    rows: Option<Rows>,
    /// Of its record.
    commit: Option<CommitId>,
}

type View = BTreeMap<Place, Seen>;

fn day_date(day: Day) -> Date {
    world::date(day).parse().unwrap()
}

fn view(mart: &Mart, snapshot: &Snapshot) -> View {
    let mut view = View::new();
    let survey = Survey::new(mart, snapshot.clone()).unwrap();
    let look = |day: ruleoff_mart::Day| {
        for (model, cell) in
            mart.models.iter().zip(&day.cells).flat_map(|(model, cells)| cells.iter().map(move |cell| (model, cell)))
        {
            let rows = cell.built().map(|built| {
                let columns = built
                    .layout
                    .key
                    .iter()
                    .cloned()
                    .chain(built.layout.fields.iter().map(|field| (field.name.clone(), field.ty)));
                let rows = snapshot
                    .store()
                    .read_cells(&[built], &columns.map(|(name, ty)| Heading::new(name, ty)).collect::<Vec<_>>())
                    .unwrap();
                let row = |row: usize| {
                    let mut values =
                        rows.iter().map(|(heading, column)| (heading.name.clone(), column.spelled(row, heading.ty)));
                    let mut key: Vec<_> = values
                        .by_ref()
                        .take(built.layout.key.len())
                        .map(|(_, value)| value.unwrap_or_default())
                        .collect();
                    key.truncate(2);
                    (key.join(","), values.collect())
                };
                let by_key: Rows = (0..rows.len()).map(row).collect();
                assert_eq!(by_key.len(), rows.len(), "a key stands twice");
                by_key
            });
            let model = MODELS.into_iter().find(|name| *name == model.name).unwrap();
            let entity = ENTITIES.into_iter().find(|(name, _)| **name == *cell.entity).unwrap().0;
            let day = DAYS.into_iter().find(|&known| day_date(known) == day.date).unwrap();
            view.insert(
                (model, entity, day),
                Seen {
                    state: cell.state,
                    closed: cell.closed,
                    waived: cell.waived,
                    rows,
                    commit: cell.cell.as_ref().map(|cell| cell.commit),
                },
            );
        }
        Ok(())
    };
    survey.each_day(&Selection::default(), look).unwrap();
    view
}

/// What a step was allowed to do.
#[derive(Default)]
struct Licence {
    /// The cells that must now be up to date.
    settled: BTreeSet<Place>,
    may_touch_fresh: bool,
    restates: bool,
    takes_waived: bool,
    back_fills: bool,
    closes: bool,
}

struct History {
    rng: Rng,
    folder: tempfile::TempDir,
    store: Store,
    disk: Disk,
    has_faults: bool,
    world: World,
    design: Design,
    mart: Mart,
    view: View,
    /// What each cell read when it was last seen to be fresh.
    fresh_reads: BTreeMap<Place, Vec<String>>,
    /// Each load's commit, with the warehouse before and after it.
    loads: Vec<(CommitId, World, World)>,
    /// Each delivery, with the last commit before it.
    deliveries: Vec<(CommitId, Delivery)>,
    past: Vec<(CommitId, View)>,
    /// The stand-ins that have ever been waived.
    accepted: BTreeSet<String>,
    /// What each closed cell was last reported as, by the record.
    reported: BTreeMap<Place, Rows>,
    /// The end of `ruleoff.toml`.
    settings: String,
    log: Vec<String>,
}

fn new_folder() -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("ruleoff.toml"), crate::project::store_section()).unwrap();
    folder
}

fn open(folder: &std::path::Path, disk: &Disk) -> Store {
    Store::open_at(folder, &StoreLocation::of_project(folder).unwrap(), disk.observer()).unwrap()
}

/// Writes the project's files.
fn compile(folder: &std::path::Path, design: &Design, settings: &str) -> Mart {
    for (path, text) in design.files() {
        let ending = if path == "ruleoff.toml" { settings } else { "" };
        std::fs::create_dir_all(folder.join("models"))
            .and_then(|()| std::fs::write(folder.join(path), text + ending))
            .unwrap();
    }
    Mart::compile(Project::open(folder).unwrap()).unwrap()
}

/// Whether `stored` has the rows and values of `expected`. It may have retired fields beside them.
fn shows(stored: &Rows, expected: &Rows) -> bool {
    stored.keys().eq(expected.keys())
        && expected.iter().all(|(key, row)| row.iter().all(|(field, value)| stored[key].get(field) == Some(value)))
}

impl History {
    fn new(seed: u64) -> History {
        let (folder, disk, mut rng) = (new_folder(), Disk::default(), Rng::with_seed(seed));
        let design = Design { has_summary: rng.bool(), drops_zeros: rng.bool(), ..Design::default() };
        let approval = if seed.is_multiple_of(3) {
            "\n[approval]\ncommands = ['close', 'restate', 'waive', 'reopen']\n"
        } else {
            ""
        };
        let settings = approval.to_string() + &std::fs::read_to_string(folder.path().join("ruleoff.toml")).unwrap();
        let (store, mart) = (open(folder.path(), &disk), compile(folder.path(), &design, &settings));
        let (world, view, fresh_reads, loads, past, log) = Default::default();
        History {
            rng,
            folder,
            store,
            disk,
            has_faults: false,
            world,
            design,
            mart,
            view,
            fresh_reads,
            loads,
            deliveries: Vec::new(),
            past,
            accepted: BTreeSet::new(),
            reported: BTreeMap::new(),
            settings,
            log,
        }
    }

    fn run(&mut self, steps: usize) {
        let mut opening = deliveries::opening(&mut self.world);
        opening.extend((0..6).map(|_| deliveries::positions(&mut self.rng, &mut self.world)));
        for delivery in &opening {
            self.load(delivery);
        }
        self.audit(&Licence::default());
        for step in 0..steps {
            let before = self.head();
            let licence = match self.rng.u8(..100) {
                0..35 => self.deliver(),
                35..40 => self.compact(),
                40..50 => self.edit(),
                50..55 => self.undo(),
                55..76 => self.build(false),
                76..86 => self.back_fill(),
                86..91 if step > steps / 4 => self.close(),
                91 => self.reopen(),
                92 => self.restate_fields(),
                86..97 => self.build(true),
                _ => self.waive(),
            };
            self.audit(&licence);
            self.check_record(before, licence.restates || licence.closes);
            let head = self.head();
            self.past.extend((head > before).then(|| (head, self.view.clone())));
        }
        let damage = self.store.verify().unwrap().damage;
        assert!(damage.is_empty(), "{damage:?}");
        for (commit, then) in self.past.iter().step_by(5) {
            let snapshot = self.store.at(*commit).unwrap();
            let mart = Mart::compile(Project::from_files(snapshot.project_files().unwrap()).unwrap()).unwrap();
            assert_eq!(view(&mart, &snapshot), *then, "as known at commit {commit}");
        }
        self.purge();
    }

    fn handle(&self) -> Ruleoff {
        Ruleoff::open_observed(self.folder.path(), |_| Ok(()), self.disk.observer()).unwrap()
    }

    fn load(&mut self, delivery: &Delivery) -> Option<CommitId> {
        self.log.push(format!("{delivery:?}"));
        let report = match self.run_once(|own| delivery.load(own.folder.path(), &own.mart.project, &own.store)) {
            Ok(report) => report.unwrap(),
            Err(commit) => {
                return Some(commit).filter(|_| !self.store.at(commit).unwrap().tables_written().unwrap().is_empty());
            }
        };
        assert_eq!(!report.rejects.is_empty(), delivery.is_rejected, "{:?}", report.rejects);
        let commit = report.commit_id.filter(|_| report.changed);
        if let Some(commit) = commit {
            let mut receipts = self.store.head().unwrap().receipts(DateRange::ALL).unwrap().map(Result::unwrap);
            let (_, receipt) =
                receipts.find(|(of, _)| *of == commit).expect("a load that changes rows leaves a receipt");
            let is_sent =
                |entity: &String| delivery.text.contains(entity) || format!("{:?}", delivery.set).contains(entity);
            assert_eq!(receipt.file_count, 1, "{receipt:?}");
            if self.mart.project.tables[delivery.table].kind != ruleoff_schema::Kind::Reference {
                assert!(!receipt.entities.is_empty() && receipt.entities.iter().all(is_sent), "{receipt:?}");
            }
        }
        commit
    }

    fn compact(&mut self) -> Licence {
        self.log.push("compact".into());
        if self.try_with_fault(|own| own.store.compact()).is_none() {
            self.store.compact().unwrap();
        }
        Licence::default()
    }

    fn deliver(&mut self) -> Licence {
        let before = self.world.clone();
        let delivery = deliveries::any(&mut self.rng, &mut self.world);
        let (head, commit) = (self.head(), self.load(&delivery));
        self.deliveries.push((head, delivery));
        assert_eq!(commit.is_some(), self.world != before, "a load commits exactly when it changes something");
        self.loads.extend(commit.map(|commit| (commit, before, self.world.clone())));
        Licence::default()
    }

    fn undo(&mut self) -> Licence {
        if self.loads.is_empty() {
            return Licence::default();
        }
        let index = self.loads.len() - 1 - self.rng.usize(..self.loads.len().min(4));
        let (commit, before, after) = self.loads[index].clone();
        // Rows that a later load repeated outlive an undo, which `identifiers.rs` has the model for.
        let changed = after.changed_since(&before);
        let mut later = self.deliveries.iter().filter(|(head, _)| *head >= commit).map(|(_, delivery)| delivery);
        if changed.is_disjoint(&self.world.changed_since(&after))
            && later.any(|delivery| changed.is_empty() || changed.iter().any(|id| delivery.may_speak_of(id)))
        {
            return Licence::default();
        }
        let undone = self.run_once(|own| {
            ruleoff_load::undo(
                &own.mart.project,
                &own.store,
                commit,
                false,
                &Note::default(),
                &[ruleoff_frtb::EXTENSION],
            )
        });
        let undone = undone.map_or_else(Ok, |undone| undone.map(|report| report.commit_id.unwrap()));
        self.log.push(format!("undo {commit}: {undone:?}"));
        match undone {
            Ok(undoing) => {
                assert!(
                    after.changed_since(&before).is_disjoint(&self.world.changed_since(&after)),
                    "a later change was undone too"
                );
                let today = self.world.clone();
                self.world.undo(&before, &after);
                self.loads.push((undoing, today, self.world.clone()));
            }
            Err(error) => assert!(index + 1 < self.loads.len(), "the latest load can always be undone: {error}"),
        }
        Licence::default()
    }

    fn edit(&mut self) -> Licence {
        let (design, extra) = (&mut self.design, self.rng.usize(..EXTRAS.len()));
        match self.rng.u8(..12) {
            0 => design.drops_zeros ^= true,
            1 => design.doubles_value ^= true,
            2 => design.prefers_custody ^= true,
            3 => design.prefers_vendor ^= true,
            4 => design.has_summary = true,
            _ => design.extras = &design.extras ^ &BTreeSet::from([extra]),
        }
        self.log.push(format!("{design:?}"));
        self.mart = compile(self.folder.path(), design, &self.settings);
        Licence::default()
    }

    /// Some cells, and a test of whether a cell is one of them.
    fn selection(&mut self) -> (Selection, impl Fn(&Place) -> bool + use<>) {
        let (rng, models) = (&mut self.rng, self.design.models().collect::<Vec<_>>());
        let model = (rng.u8(..4) == 0).then(|| pick(rng, &models));
        let entity = (rng.u8(..4) == 0)
            .then(|| pick(rng, &ENTITIES).0)
            .filter(|entity| self.view.keys().any(|place| place.1 == *entity));
        let (first, last) = if rng.u8(..4) == 0 { (pick(rng, &DAYS[..2]), pick(rng, &DAYS[1..])) } else { (1, 31) };
        let dates = DateRange { first: day_date(first), last: day_date(last) };
        let selection = Selection {
            models: model.iter().map(|model| model.to_string()).collect(),
            entities: entity.iter().map(|entity| entity.to_string()).collect(),
            dates,
            ..Selection::default()
        };
        (selection, move |place: &Place| {
            model.is_none_or(|model| model == place.0)
                && entity.is_none_or(|entity| entity == place.1)
                && (first..=last).contains(&place.2)
        })
    }

    fn run_build(&mut self, licence: &Licence, options: BuildOptions) {
        let options = BuildOptions {
            order: pick(&mut self.rng, &[None, Some(Order::Sequential), Some(Order::Concurrent)]),
            jobs: Some(self.rng.usize(1..3)),
            ..options
        };
        self.log.push(format!("{options:?}"));
        if options.restate {
            return drop(self.rule(licence, |handle, signing| handle.restate(options.clone(), signing)).unwrap());
        }
        let build = |own: &History| ruleoff_mart::build(&own.mart, &own.store, &options, &Note::default());
        self.try_first(licence, build);
        let report = build(self).unwrap();
        self.log.push(format!("  commits {:?}, failures {:?}", report.commits, report.failures));
    }

    fn build(&mut self, restates: bool) -> Licence {
        let ((selection, is_selected), force) = (self.selection(), !restates && self.rng.u8(..8) == 0);
        let waived = restates && self.rng.bool();
        // A cell cannot be brought up to date while one above it is left as it was reported.
        let is_held = |place: &Place| {
            let chain = if place.0 == "activity" { &MODELS[3..] } else { &MODELS[..3] };
            !waived
                && chain.iter().any(|&model| self.view.get(&(model, place.1, place.2)).is_some_and(|seen| seen.waived))
        };
        let settled = self
            .view
            .iter()
            .filter(|(place, seen)| is_selected(place) && seen.closed == restates && !is_held(place))
            .map(|(place, _)| *place)
            .collect();
        self.check_diff(&selection);
        let licence = Licence { settled, may_touch_fresh: force, restates, takes_waived: waived, ..Licence::default() };
        self.run_build(
            &licence,
            BuildOptions { selection, force, waived, restate: restates, ..BuildOptions::default() },
        );
        licence
    }

    /// `diff` lists rows for exactly the built cells that a clean build would give otherwise.
    fn check_diff(&self, selection: &Selection) {
        let check = |cell: ruleoff_mart::CellDiff| {
            let (place, seen) = self
                .view
                .iter()
                .find(|(place, _)| {
                    (place.0, place.1, day_date(place.2)) == (&cell.model, &cell.entity_id, cell.effective_date)
                })
                .unwrap();
            let clean =
                self.design.clean(&self.world, place.0, place.1, place.2).map_or(Some(Rows::new()), |clean| clean.rows);
            assert_eq!(cell.failure.is_some(), clean.is_none(), "{cell:?}");
            let (stored, clean) = (seen.rows.clone().unwrap_or_default(), clean.unwrap_or_default());
            let differs = |key: &&String| {
                stored
                    .get(*key)
                    .zip(clean.get(*key))
                    .is_none_or(|(old, new)| new.iter().any(|(field, value)| old.get(field).unwrap_or(&None) != value))
            };
            let expected: BTreeSet<&String> =
                stored.keys().chain(clean.keys()).filter(differs).filter(|_| cell.failure.is_none()).collect();
            assert_eq!(cell.rows.iter().map(|row| &row.key).collect::<BTreeSet<_>>(), expected, "{cell:?}");
        };
        ruleoff_mart::diff(&self.mart, self.store.head().unwrap(), selection, check).unwrap();
    }

    fn back_fill(&mut self) -> Licence {
        let extras = self.design.extras.iter().map(|&extra| (EXTRAS[extra].0, EXTRAS[extra].1));
        let fields = [
            ("details", "price"),
            ("details", "value"),
            ("details", "quantity"),
            ("by_sector", "value"),
            ("activity", "amount"),
        ];
        let fields: Vec<_> =
            extras.chain(fields).filter(|field| field.0 != "summary" || self.design.has_summary).collect();
        let (model, field) = pick(&mut self.rng, &fields);
        let selection = Selection { models: vec![model.into()], ..self.selection().0 };
        let licence = Licence { may_touch_fresh: true, back_fills: true, ..Licence::default() };
        self.run_build(&licence, BuildOptions { selection, fields: vec![field.into()], ..BuildOptions::default() });
        let after = view(&self.mart, &self.store.head().unwrap());
        for (place, seen) in &self.view {
            let others = |rows: &Option<Rows>| {
                let is_other = |name: &String| place.0 != model || name != field;
                let is_current = |name: &String| {
                    self.design.has(place.0, name) || !EXTRAS.iter().any(|extra| (extra.0, extra.1) == (place.0, name))
                };
                let mut rows = rows.clone()?;
                rows.values_mut().for_each(|row| row.retain(|name, _| is_other(name) && is_current(name)));
                Some(rows)
            };
            assert_eq!(others(&seen.rows), others(&after[place].rows), "--fields {field} changed more of {place:?}");
        }
        licence
    }

    fn close(&mut self) -> Licence {
        let (entities, through, as_is) =
            (self.selection().0.entities, pick(&mut self.rng, &DAYS[..3]), self.rng.u8(..3) == 0);
        // Which closes they hold up is for `rejects.rs` to say.
        let licence = Licence { closes: true, ..Licence::default() };
        rulings::agreed(&self.handle(), |handle, signing| handle.waive_rejects(Selection::all(), &[], signing))
            .unwrap();
        let closings = self.store.head().unwrap().closings().unwrap();
        self.log.push(format!("close {entities:?} through {through}, as is {as_is}"));
        let closed = self.rule(&licence, |handle, Signing { reason, dry_run, reviewed }| {
            handle.close(Close {
                through: day_date(through),
                entities: entities.clone(),
                as_is,
                reason,
                dry_run,
                reviewed,
            })
        });
        let mut covered = self.view.iter().filter(|(place, seen)| {
            !seen.closed && place.2 <= through && (entities.is_empty() || entities.contains(place.1))
        });
        let is_blocked = !as_is && covered.any(|(_, seen)| seen.state != State::Fresh);
        let is_covered = |entity: &str, day: Day| {
            !as_is
                && day <= through
                && (entities.is_empty() || entities.contains(entity))
                && closings.covering(entity, day_date(day)).is_none()
        };
        let stand_ins = self.stand_ins(is_covered);
        match closed {
            Err(Error { message, .. }) if message.contains("usual_source") => {
                assert!(!stand_ins.is_empty())
            }
            Err(Error { message, .. }) => {
                let is_covered = |place: &&Place| entities.is_empty() || entities.contains(place.1);
                let days = || {
                    self.view
                        .iter()
                        .filter(|(place, _)| {
                            is_covered(place) && self.design.clean(&self.world, place.0, place.1, place.2).is_some()
                        })
                        .map(|(place, _)| place.2)
                };
                let is_a_slip = !as_is && (days().all(|day| day < through) || days().all(|day| day > through));
                assert!(is_blocked || is_a_slip || message.contains("already closed"), "{message}")
            }
            other => assert!(other.is_ok() && !is_blocked && stand_ins.is_subset(&self.accepted), "{stand_ins:?}"),
        }
        licence
    }

    fn stand_ins(&self, counts: impl Fn(&str, Day) -> bool) -> BTreeSet<String> {
        let places = ENTITIES
            .iter()
            .flat_map(|entity| DAYS.map(|day| (entity.0, day)))
            .filter(|&(entity, day)| counts(entity, day));
        let of = |(entity, day)| {
            ["positions", "trades"].map(|table| self.world.stand_in(table, entity, day, &self.design.rule(table)))
        };
        places.flat_map(of).flatten().collect()
    }

    fn waive(&mut self) -> Licence {
        self.accepted.extend(self.stand_ins(|_, _| true));
        self.log.push("waive".into());
        self.rule(&Licence::default(), |handle, signing| handle.waive(Selection::all(), Waiving::default(), signing))
            .unwrap();
        let status = ruleoff_mart::status(&self.mart, self.store.head().unwrap(), &Selection::default()).unwrap();
        assert!(status.attention.iter().all(|group| !group.closed) && status.checks.is_empty(), "{status:?}");
        Licence::default()
    }

    fn audit(&mut self, licence: &Licence) {
        let now = view(&self.mart, &self.store.head().unwrap());
        let places = self
            .design
            .models()
            .flat_map(|model| ENTITIES.iter().flat_map(move |entity| DAYS.map(|day| (model, entity.0, day))));
        for place in places.collect::<Vec<Place>>() {
            let (before, after) = (self.view.get(&place), now.get(&place));
            let clean = self.design.clean(&self.world, place.0, place.1, place.2);
            let context = format!("{place:?}\nbefore {before:?}\nafter {after:?}\nclean {clean:?}");
            let (state, clean_rows) = (after.map(|seen| seen.state), clean.as_ref().map(|clean| clean.rows.as_ref()));
            let (old_rows, rows) =
                (before.and_then(|seen| seen.rows.as_ref()), after.and_then(|seen| seen.rows.as_ref()));

            assert!(clean.is_none() || after.is_some(), "a cell is not known to be missing: {context}");
            if state == Some(State::Fresh) {
                // A field that it does not read may be about to fail in a cell above it.
                let parent = MODELS[..3]
                    .windows(2)
                    .find(|pair| pair[1] == place.0)
                    .and_then(|pair| now.get(&(pair[0], place.1, place.2)));
                let is_held_up =
                    now.get(&("details", place.1, place.2)).is_some_and(|details| details.state == State::Stale)
                        || parent.is_some_and(|parent| parent.state == State::Stale);
                let from_stored = parent
                    .filter(|_| is_held_up)
                    .and_then(|parent| self.design.grouped(place.0, parent.rows.as_ref()?).ok());
                assert!(
                    rows.zip(clean_rows.flatten().or(from_stored.as_ref()))
                        .is_some_and(|(rows, clean)| shows(rows, clean)),
                    "a fresh cell is wrong: {context}"
                );
            }
            // A restatement that fails leaves the cell as it was.
            if licence.settled.contains(&place) && licence.restates && clean_rows == Some(None) {
                assert!(state != Some(State::Fresh) || MODELS[1..3].contains(&place.0), "{context}");
            } else if licence.settled.contains(&place) {
                assert_eq!(
                    state,
                    clean_rows.map(|rows| if rows.is_some() { State::Fresh } else { State::Failed }),
                    "{context}"
                );
            }
            if state == Some(State::Failed) {
                assert_eq!(old_rows, rows, "a failed cell keeps its rows: {context}");
            }

            if before.and_then(|seen| seen.commit) != after.and_then(|seen| seen.commit) {
                let is_knocked_on =
                    state == Some(State::Failed) && MODELS[1..3].contains(&place.0) && clean_rows == Some(None);
                assert!(
                    licence.may_touch_fresh || is_knocked_on || before.is_none_or(|seen| seen.state != State::Fresh),
                    "a fresh cell was rebuilt: {context}"
                );
                self.fresh_reads.retain(|other, _| {
                    (other.1, other.2) != (place.1, place.2) || (other.0 == "activity") != (place.0 == "activity")
                });
            }
            if let Some(clean) = clean {
                assert!(
                    state == Some(State::Fresh) || self.fresh_reads.get(&place) != Some(&clean.reads),
                    "stale with the same inputs: {context}"
                );
                self.fresh_reads.extend((state == Some(State::Fresh)).then_some((place, clean.reads)));
            }

            let is_waived = before.is_some_and(|seen| seen.waived) && !licence.takes_waived;
            if after.or(before).is_some_and(|seen| seen.closed) && (!licence.restates || is_waived) {
                let is_kept = match (old_rows, rows) {
                    (Some(old), Some(new)) => shows(new, old) && (licence.back_fills || old == new),
                    (None, Some(_)) => place.0 == "summary",
                    (old, None) => old.is_none(),
                };
                assert!(is_kept, "a closed cell moved: {context}");
                for (key, row) in rows.into_iter().flatten() {
                    for field in ["quantity", "price"] {
                        let again = format!("{field}_again");
                        let is_new =
                            row.contains_key(&again) && old_rows.is_some_and(|old| !old[key].contains_key(&again));
                        assert!(!is_new || row[&again] == row[field], "a back-fill does not tie: {context}");
                    }
                }
            }
        }
        self.view = now;
    }
}
