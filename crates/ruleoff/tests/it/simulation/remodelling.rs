//! Random histories in which models of every kind are edited, renamed, dropped and added after a close, while corrections
//! go on arriving. All goes through the handle and the project's files. What was reported is the oracle, and `kinds.rs`
//! checks that against a naive model.
//!
//! - **Closed numbers stay**, under whatever name. Those of a dropped model stay in the earlier commits.
//! - **Back-fills tie.** A new field with a reported field's old expression gets the reported values. So does a new model
//!   with a reported model's old text, even if that has since been edited or dropped.
//! - **A rename changes nothing else**, and a file that is deleted holds up builds.
//! - **A merge adds up**, and its undo gives back every row. **A purge** leaves all later cells and their explanations.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use fastrand::Rng;
use ruleoff_api::Question;
use ruleoff_api::{BuildOptions, Close, Kind, Known, ModelStatus, Ruleoff, Selection};
use ruleoff_column::Heading;
use ruleoff_mart::Mart;
use ruleoff_schema::{CommitId, Date, DateRange, Type};
use ruleoff_store::Snapshot;

use super::deliveries::SECURITIES;
use super::deliveries::{self, Delivery, pick};
use super::models::DAYS;
use super::rulings::{agreed, query};
use super::world::World;
use super::{catch, day_date, each_seed};

const STEPS: usize = 7;
const RULES: &str = "[sources]\npositions = ['BOOKS', 'CUSTODY']\ntrades = ['BOOKS', 'CUSTODY']\nsecurities = ['OVERRIDE', 'VENDOR']\nprices = ['OVERRIDE', 'VENDOR']\n";

/// One kind of model. In its text, `FIELDS` stands for its fields or selected columns, and `PARENT` for another's name.
struct Pattern {
    name: &'static str,
    text: &'static str,
    parent: Option<usize>,
    /// Of the field `n`: as it is reported, and edited so that it reads other columns.
    expressions: [&'static str; 2],
}

const PATTERNS: [Pattern; 8] = [
    Pattern {
        name: "details",
        parent: None,
        expressions: ["coalesce(quantity * quote.price, 0)", "coalesce(quote.bid, 7)"],
        text: "from = 'positions'\n[lookups]\nquote = { table = 'prices', on = 'security_id', optional = true }\n[fields]\nFIELDS",
    },
    Pattern {
        name: "grouped",
        parent: Some(0),
        expressions: ["sum(n)", "count(*)"],
        text: "from = 'PARENT'\ngroup_by = ['security_id']\n[fields]\nFIELDS",
    },
    Pattern {
        name: "change",
        parent: Some(1),
        expressions: ["coalesce(a.n, 0) - coalesce(b.n, 0)", "coalesce(b.n, 1)"],
        text: "key = ['security_id']\nsql = 'select security_id, FIELDS from a full join b using (security_id)'\n[inputs]\na = { from = 'PARENT' }\nb = { from = 'PARENT', at = 'previous', optional = true }",
    },
    Pattern {
        name: "so_far",
        parent: Some(1),
        expressions: ["sum(n)", "max(n)"],
        text: "from = 'PARENT'\nperiod = 'month_to_date'\ngroup_by = []\n[fields]\nFIELDS",
    },
    Pattern {
        name: "flows",
        parent: None,
        expressions: ["sum(coalesce(amount * ascii(security.rating), 0))", "count(settle_date)"],
        text: "from = 'trades'\nperiod = 'month_to_date'\nwhere = 'security_id is not null'\ngroup_by = []\n[lookups]\nsecurity = { table = 'securities', on = 'security_id', at = 'event_date', optional = true }\n[fields]\nFIELDS",
    },
    Pattern {
        name: "issued",
        parent: None,
        expressions: ["sum(coalesce(quantity * ascii(reverse(issuer_id)) * ascii(s.currency), 0))", "count(*)"],
        text: "key = []\nsql = 'select FIELDS from p left join s using (security_id)'\n[inputs]\np = { from = 'positions' }\ns = { from = 'securities' }",
    },
    Pattern {
        name: "master",
        parent: None,
        expressions: ["coalesce(ascii(rating), 0)", "coalesce(length(name), 0)"],
        text: "from = 'securities'\n[fields]\nFIELDS",
    },
    Pattern {
        name: "reclass",
        parent: None,
        expressions: ["sum(amount)", "count(*)"],
        text: "from = 'trades'\nperiod = 'month_to_date'\nwhere = 'amount is not null and security_id is not null'\nreclass = { key = ['security_id'], attributes = ['rating'], amounts = ['amount'] }\ngroup_by = ['entry_type', 'rating']\n[lookups]\nsecurity = { table = 'securities', on = 'security_id', at = 'event_date', optional = true }\n[fields]\nrating = \"coalesce(security.rating, '-')\"\nFIELDS",
    },
];

/// One of the project's models.
#[derive(Clone, Debug)]
struct Model {
    pattern: usize,
    name: String,
    first_name: String,
    is_edited: bool,
    has_again: bool,
    /// Its closed cells, when it was last looked at.
    shown: Numbers,
}

/// By entity and date, the rows of one field, by key.
type Numbers = BTreeMap<(String, Date), BTreeMap<String, String>>;

struct History {
    rng: Rng,
    folder: tempfile::TempDir,
    handle: Ruleoff,
    world: World,
    /// The last date to be closed.
    through: Date,
    models: Vec<Model>,
    /// By pattern, for those that were closed.
    reported: BTreeMap<usize, Numbers>,
    /// Whether anything but reference values has come since the close.
    have_rows_moved: bool,
    log: Vec<String>,
}

static UNCLOSED: AtomicUsize = AtomicUsize::new(0);
static TIES: AtomicUsize = AtomicUsize::new(0);

#[test]
fn closed_numbers_stay_and_tie_while_models_change() {
    each_seed(|seed| {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("ruleoff.toml"), RULES.to_string() + &crate::project::store_section()).unwrap();
        fs::create_dir(folder.path().join("models")).unwrap();
        let (handle, (world, models, reported, log)) = (Ruleoff::open(folder.path()).unwrap(), Default::default());
        let through = day_date(DAYS[1 + seed as usize % (DAYS.len() - 1)]);
        let mut history = History {
            rng: Rng::with_seed(seed),
            folder,
            handle,
            through,
            world,
            models,
            reported,
            have_rows_moved: false,
            log,
        };
        catch(|| history.run()).ok_or_else(|| history.log.join("\n"))
    });
    println!("{TIES:?} cells were back-filled or added, and tied; {UNCLOSED:?} histories never closed");
    assert!(TIES.load(Relaxed) > 0);
}

/// Of a model's cells through the closed date that have the field.
fn look(mart: &Mart, snapshot: &Snapshot, through: Date, name: &str, field: &str) -> Numbers {
    let (model, mut numbers) = (&mart.models[mart.model_index(name).unwrap()], Numbers::new());
    let wanted = [&model.key[..], &[Heading::new(field, Type::DECIMAL.union(Type::Integer))]].concat();
    for (date, day) in snapshot.cell_days(&model.stored_as, DateRange { last: through, ..DateRange::ALL }).unwrap() {
        for (entity, built) in day.built().unwrap() {
            if built.layout.fields.iter().any(|own| own.name == field) {
                let rows = snapshot.store().read_cells(&[&built], &wanted).unwrap();
                let row = |row| {
                    (model.key.iter().map(|key| rows.shown(row, &key.name) + ",").collect(), rows.shown(row, field))
                };
                numbers.insert((entity.to_string(), date), (0..rows.len()).map(row).collect());
            }
        }
    }
    numbers
}

impl History {
    fn run(&mut self) {
        let mut patterns: BTreeSet<usize> = (0..3).map(|_| self.rng.usize(..PATTERNS.len())).collect();
        for _ in 0..2 {
            patterns.extend(patterns.clone().iter().filter_map(|&pattern| PATTERNS[pattern].parent));
        }
        patterns.into_iter().for_each(|pattern| self.add(pattern, PATTERNS[pattern].name.into()));
        let text = "entity_id,source,base_currency\nF2,VENDOR,USD\nBOTH,VENDOR,USD\n".into();
        let one_currency =
            Delivery { table: "entities", text, mode: None, set: Vec::new(), is_rejected: false, ids: Vec::new() };
        deliveries::opening(&mut self.world).iter().chain([&one_currency]).for_each(|delivery| self.load(delivery));
        // So the closed cells are of several commits. A failed cell may keep rows from before a correction, and then two numbers
        // would be reported. So no more comes once a build has failed, and the history is given up if the second does.
        for deliveries in [6, 2] {
            (0..deliveries).for_each(|_| self.deliver(false));
            match (self.build(Vec::new(), Vec::new()), deliveries) {
                (true, _) => {}
                (false, 6) => break,
                (false, _) => {
                    UNCLOSED.fetch_add(1, Relaxed);
                    return;
                }
            }
        }
        let through = self.through;
        self.handle.close(Close { as_is: true, reason: Some("a reason".into()), ..Close::through(through) }).unwrap();
        let (closing, only_references) = (self.head().commit(), self.rng.u8(..3) == 0);
        self.have_rows_moved = false;
        self.reported = self.models.iter().map(|model| (model.pattern, self.look(&model.name, "n"))).collect();
        self.log.push(format!("close through {through}: {:?}", self.reported));

        for step in 0..STEPS {
            (0..self.rng.usize(..3)).for_each(|_| self.deliver(only_references));
            let chosen = self.rng.usize(..self.models.len().max(1));
            match self.rng.u8(..9) {
                _ if self.models.is_empty() => self.add_twin(step),
                0 => {
                    self.models[chosen].is_edited ^= true;
                    self.write(chosen);
                }
                1 => self.rename(chosen, step),
                2 => self.remove(chosen),
                3 | 4 => self.back_fill(chosen),
                5 => self.add_twin(step),
                6 => self.rename_field(chosen, only_references),
                7 => self.merge(),
                _ => _ = self.build(Vec::new(), Vec::new()),
            }
            (0..self.models.len()).for_each(|index| self.audit(index));
        }
        self.check_past(closing);
        self.purge();
    }

    fn audit(&mut self, index: usize) {
        let model = &self.models[index];
        let (now, reported) = (self.look(&model.name, "n"), &self.reported[&model.pattern]);
        for (place, rows) in &now {
            assert_eq!(reported.get(place), Some(rows), "{place:?} of {model:?}");
        }
        // A new model may lack a cell whose base rows have come or gone since the close. It never loses one.
        let owed = if model.first_name.starts_with("twin") && self.have_rows_moved { &model.shown } else { reported };
        assert!(owed.keys().all(|place| now.contains_key(place)), "{model:?} has just {now:?}");
        TIES.fetch_add(if model.first_name.starts_with("twin") { now.len() - model.shown.len() } else { 0 }, Relaxed);
        self.models[index].shown = now;
    }

    fn head(&self) -> Snapshot {
        self.handle.store().unwrap().head().unwrap()
    }

    fn look(&self, name: &str, field: &str) -> Numbers {
        look(&self.handle.mart().unwrap(), &self.head(), self.through, name, field)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(format!("models/{name}.toml"))
    }

    fn load(&mut self, delivery: &Delivery) {
        self.log.push(format!("{delivery:?}"));
        delivery.load(self.folder.path(), &self.handle.mart().unwrap().project, &self.handle.store().unwrap()).unwrap();
    }

    fn deliver(&mut self, only_references: bool) {
        use deliveries::{any, membership, positions, rating, trade};
        let (maker, mut world) = (
            pick(&mut self.rng, &[positions, positions, trade, trade, rating, membership, any, any]),
            self.world.clone(),
        );
        let delivery = if only_references { any } else { maker }(&mut self.rng, &mut world);
        let is_of_values = ["prices", "securities"].contains(&delivery.table);
        if is_of_values || !only_references {
            (self.world, self.have_rows_moved) = (world, self.have_rows_moved || !is_of_values);
            self.load(&delivery);
        } else {
            self.deliver(true);
        }
    }

    /// Gives whether no cell failed.
    fn build(&mut self, models: Vec<String>, fields: Vec<String>) -> bool {
        let options = BuildOptions { fields, ..Selection { models, ..Selection::all() }.into() };
        self.log.push(format!("build {:?} {:?}", options.selection.models, options.fields));
        let report = self.handle.build(options).unwrap();
        self.log.push(format!("  commits {:?}, failures {:?}", report.commits, report.failures));
        report.failures.is_empty()
    }

    /// The oldest of a pattern, which is the one that others read.
    fn first_of(&self, pattern: usize) -> Option<&Model> {
        self.models.iter().find(|model| model.pattern == pattern)
    }

    fn write(&mut self, index: usize) {
        let (model, pattern) = (&self.models[index], &PATTERNS[self.models[index].pattern]);
        let fields = [("n", model.is_edited), ("again", false)].into_iter().take(1 + usize::from(model.has_again)).map(
            |(name, is_edited)| {
                let expression = pattern.expressions[usize::from(is_edited)];
                if pattern.text.contains("sql =") {
                    format!("{expression} as {name}")
                } else {
                    format!("{name} = '{expression}'")
                }
            },
        );
        let fields = fields.collect::<Vec<_>>().join(if pattern.text.contains("sql =") { ", " } else { "\n" });
        let parent = pattern.parent.map_or("", |parent| &self.first_of(parent).unwrap().name);
        // A rename has left this line in the file.
        let old = fs::read_to_string(self.path(&model.name)).unwrap_or_default();
        let kept = old.lines().find(|line| line.starts_with("stored_as")).unwrap_or_default();
        fs::write(
            self.path(&model.name),
            format!("{kept}\n{}\n", pattern.text.replace("FIELDS", &fields).replace("PARENT", parent)),
        )
        .unwrap();
        self.log.push(format!("write {}, of {}: {fields:?}", model.name, pattern.name));
    }

    fn add(&mut self, pattern: usize, name: String) {
        self.models.push(Model {
            pattern,
            first_name: name.clone(),
            name,
            is_edited: false,
            has_again: false,
            shown: Numbers::new(),
        });
        self.write(self.models.len() - 1);
    }

    /// A model of a reference table covers the keys that the other models hold, so it has other rows once one of those is dropped.
    fn has_lost_keys(&self, pattern: usize) -> bool {
        PATTERNS[pattern].name == "master"
            && self.reported.keys().any(|&other| other != pattern && self.first_of(other).is_none())
    }

    fn add_twin(&mut self, step: usize) {
        let can_be_added = |pattern: &usize| {
            PATTERNS[*pattern].parent.is_none_or(|parent| self.first_of(parent).is_some_and(|parent| !parent.is_edited))
        };
        let patterns: Vec<usize> = self
            .reported
            .keys()
            .copied()
            .filter(can_be_added)
            .filter(|&pattern| !self.has_lost_keys(pattern))
            .collect();
        if patterns.is_empty() {
            return;
        }
        let (pattern, name) = (pick(&mut self.rng, &patterns), format!("twin{step}"));
        self.add(pattern, name.clone());
        self.build(vec![name], Vec::new());
    }

    fn back_fill(&mut self, index: usize) {
        self.models[index].has_again = true;
        self.write(index);
        let Model { name, pattern, .. } = self.models[index].clone();
        self.build(vec![name.clone()], vec!["again".into()]);
        let [filled, mut reported] = ["again", "n"].map(|field| self.look(&name, field));
        // An edit may have changed the type of the field that it reads. Closed cells then lack that, and the build says so.
        if self.has_lost_keys(pattern)
            || PATTERNS[pattern].parent.is_some_and(|parent| self.first_of(parent).unwrap().is_edited)
        {
            reported.retain(|place, _| filled.contains_key(place));
        }
        assert_eq!(filled, reported, "a back-fill of {name} does not tie");
        TIES.fetch_add(filled.len(), Relaxed);
    }

    /// In an order that names do not bear on.
    fn states(&self) -> BTreeSet<[usize; 6]> {
        let counts = |of: ModelStatus| [of.fresh, of.stale, of.missing, of.failed, of.closed, of.rows];
        self.handle.status(Selection::all()).unwrap().models.into_iter().map(counts).collect()
    }

    fn rename(&mut self, index: usize, step: usize) {
        let (states, old) = (self.states(), self.models[index].name.clone());
        let new = format!("{}{step}", self.models[index].first_name.replace("twin", "copy"));
        self.log.push(format!("rename {old} to {new}"));
        if !self.models[index].shown.is_empty() && self.rng.bool() {
            fs::rename(self.path(&old), self.path(&new)).unwrap();
        }
        self.handle.rename_model(&old, &new).unwrap();
        self.models[index].name = new;
        assert_eq!(self.states(), states);
    }

    /// There and back, with a load and a build between.
    fn rename_field(&mut self, index: usize, only_references: bool) {
        let name = self.models[index].name.clone();
        for (old, new) in [("n", "m"), ("m", "n")] {
            let (states, numbers) = (self.states(), self.look(&name, old));
            self.log.push(format!("rename {old} of {name} to {new}"));
            self.handle.rename_field(&name, old, new).unwrap();
            assert_eq!((self.states(), self.look(&name, new)), (states, numbers));
            self.deliver(only_references);
            self.build(Vec::new(), Vec::new());
        }
    }

    fn merge(&mut self) {
        let held = |id: &str| {
            query(
                &self.handle,
                &format!(
                    "select entity_id, effective_date, source, side, {id}, sum(coalesce(quantity, 0)), count(*) > 0 from warehouse.positions group by 1, 2, 3, 4, 5 order by 1, 2, 3, 4, 5"
                ),
            )
        };
        let all = || {
            ["positions", "trades", "prices", "securities"]
                .map(|table| BTreeSet::from_iter(query(&self.handle, &format!("select * from warehouse.{table}"))))
        };
        let [old, new] = [0, 1].map(|_| pick(&mut self.rng, &SECURITIES));
        let (before, expected) = (all(), held(&format!("replace(security_id, '{old}', '{new}')")));
        let merged = self.handle.merge_security(old, new, Some("a reason"), false);
        self.log.push(format!("merge {old} into {new}: {:?}", merged.as_ref().map(|report| report.commit_id)));
        match merged {
            Ok(report) => {
                assert_eq!(held("security_id"), expected);
                assert!(all().iter().flatten().flatten().all(|value| value != old));
                self.handle.undo(report.commit_id.unwrap(), false).unwrap();
            }
            Err(refusal) => assert!(
                old == new || ["cannot be added up", "no table has"].iter().any(|why| refusal.message.contains(why)),
                "{refusal}"
            ),
        }
        assert_eq!(all(), before);
    }

    /// Later cells keep their numbers, states and explanations.
    fn purge(&mut self) {
        let before = day_date(pick(&mut self.rng, &DAYS[1..])).min(self.through.plus(1));
        self.log.push(format!("purge before {before}"));
        let later = || {
            let cells = query(
                &self.handle,
                &format!(
                    "select model, entity_id, effective_date, state, commit_id from system.cells where effective_date >= '{before}' order by 1, 2, 3"
                ),
            );
            let explain = |cell: &Vec<String>| {
                let (model, entity, date) = (cell[0].clone(), cell[1].clone(), cell[2].parse().unwrap());
                let question = |key: Option<&str>| Question {
                    model: model.clone(),
                    field: "n".into(),
                    entity: entity.clone(),
                    date,
                    key: key.map(String::from),
                };
                let answers = [None, Some(SECURITIES[0])]
                    .map(|key| self.handle.explain(&question(key)).ok().map(|found| format!("{:?}", found.step)));
                (
                    cell.clone(),
                    answers,
                    query(
                        &self.handle,
                        &format!(
                            "select * from mart.{model} where entity_id = '{entity}' and effective_date = '{date}'"
                        ),
                    ),
                )
            };
            cells.iter().step_by(3).map(explain).collect::<Vec<_>>()
        };
        let expected = later();
        agreed(&self.handle, |handle, signing| handle.purge(before, true, signing)).unwrap();
        assert_eq!(later(), expected);
        assert!(
            query(
                &self.handle,
                &format!("select model from system.cells where effective_date < '{before}' and commit_id is not null")
            )
            .is_empty()
        );
        assert!(self.handle.verify(false).unwrap().0.damage.is_empty());
    }

    fn remove(&mut self, index: usize) {
        let Model { name, pattern, .. } = self.models[index].clone();
        self.log.push(format!("drop {name}"));
        let is_first = self.first_of(pattern).is_some_and(|first| first.name == name);
        if is_first && self.models.iter().any(|other| PATTERNS[other.pattern].parent == Some(pattern)) {
            return assert_eq!(self.handle.drop_model(&name, "a reason").unwrap_err().kind, Kind::Wrong);
        }
        if !self.models[index].shown.is_empty() && self.rng.bool() {
            fs::remove_file(self.path(&name)).unwrap();
            assert!(self.handle.build(Selection::all()).unwrap_err().message.contains("has closed cells"));
        }
        agreed(&self.handle, |handle, signing| handle.drop_model(&name, signing)).unwrap();
        self.models.remove(index);
    }

    fn check_past(&self, closing: CommitId) {
        let snapshot = self.handle.store().unwrap().as_known(Known::Commit(closing)).unwrap();
        let mart = Mart::recorded_in(&snapshot).unwrap().unwrap();
        for (pattern, reported) in &self.reported {
            assert_eq!(look(&mart, &snapshot, self.through, PATTERNS[*pattern].name, "n"), *reported);
        }
    }
}
