//! Random histories for the kinds of model that read beyond their own batch: composites, periods, reclass, queries and
//! security details. After every step, a fresh cell must equal a naive one, a full build must leave no open cell stale,
//! and a closed value must not have moved.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use ruleoff_column::Heading;
use ruleoff_mart::{BuildOptions, Mart, Selection, State, Survey};
use ruleoff_schema::{CommitId, DateRange, Project, Type};
use ruleoff_store::{Note, Store};

use super::deliveries::{self, Delivery, pick};
use super::models::{DAYS, ENTITIES};
use super::world::{Day, Values, World, value};
use super::{catch, day_date, each_seed};

const BOOKS: [&str; 2] = ["BOOKS", "CUSTODY"];
const VENDORS: [&str; 2] = ["OVERRIDE", "VENDOR"];
const MODELS: [&str; 7] = ["holdings", "switch", "recast", "reclass", "change", "so_far", "held"];

/// By key, the field `n`. `None` is a cell that fails.
type Numbers = Option<BTreeMap<String, i64>>;
type Place = (&'static str, String, Day);

fn mart(has_extra: bool) -> Mart {
    let rated = |at: &str| {
        format!(
            "[lookups]\nsecurity = {{ table = 'securities', on = 'security_id', at = '{at}', optional = true }}\n[fields]\nrating = \"coalesce(security.rating, '-')\""
        )
    };
    let period = "from = 'trades'\nperiod = 'month_to_date'\nwhere = 'amount is not null and security_id is not null'";
    let reclass = "reclass = { key = ['security_id'], attributes = ['rating'], amounts = ['amount'] }";
    let change = "select security_id, coalesce(now.n, 0) - coalesce(before.n, 0) as n from now full join before using (security_id)";
    let models = [
        "from = 'positions'\ngroup_by = ['security_id']\n[fields]\nn = 'sum(coalesce(quantity, 0))'".into(),
        format!("{period}\ngroup_by = ['rating']\n{}\nn = 'sum(amount)'", rated("event_date")),
        format!("{period}\ngroup_by = ['rating']\n{}\nn = 'sum(amount)'", rated("run_date")),
        format!("{period}\n{reclass}\ngroup_by = ['entry_type', 'rating']\n{}\nn = 'sum(amount)'", rated("event_date")),
        format!(
            "key = ['security_id']\nsql = '{change}'\n[inputs]\nnow = {{ from = 'holdings' }}\nbefore = {{ from = 'holdings', at = 'previous', optional = true }}\n[fields]"
        ),
        "from = 'change'\nperiod = 'month_to_date'\ngroup_by = ['security_id']\n[fields]\nn = 'sum(n)'".into(),
        "from = 'securities'\n[fields]\nn = \"coalesce(ascii(rating), 0)\"".to_string(),
    ];
    let files = MODELS
        .iter()
        .zip(models)
        .map(|(name, text)| (format!("models/{name}.toml"), text + if has_extra { "\ntwice = '2 * n'" } else { "" }));
    let rules = format!("[sources]\npositions = {BOOKS:?}\ntrades = {BOOKS:?}\nsecurities = {VENDORS:?}");
    Mart::compile(Project::from_files(files.chain([("ruleoff.toml".into(), rules)]).collect()).unwrap()).unwrap()
}

fn number(values: &Values, column: &str) -> Option<i64> {
    value(values, column).map(|text| text.parse().unwrap())
}

fn totals(items: impl IntoIterator<Item = (String, i64)>) -> Numbers {
    let mut totals = BTreeMap::new();
    items.into_iter().for_each(|(key, amount)| *totals.entry(key).or_default() += amount);
    Some(totals)
}

struct Naive<'a>(&'a World);

impl Naive<'_> {
    /// The funds whose rows an entity has on a day, with their shares.
    fn funds(&self, entity: &str, day: Day) -> Vec<(&'static str, i64)> {
        let share = |fund| {
            self.0
                .look_up("composite_members", fund, &["VENDOR"], day, "share")
                .map(|share| share.unwrap().parse().unwrap())
        };
        ENTITIES
            .iter()
            .filter_map(|&(fund, _)| {
                Some((fund, if entity == "BOTH" { share(fund)? } else { (fund == entity).then_some(1)? }))
            })
            .collect()
    }

    fn holdings(&self, entity: &str, day: Day) -> Option<Numbers> {
        let batches: Vec<_> = self
            .funds(entity, day)
            .into_iter()
            .map(|(fund, share)| (fund, share, self.0.base_rows("positions", fund, day, &BOOKS)))
            .collect();
        batches.iter().find(|(.., batch)| batch.is_some())?;
        let mut rows = Vec::new();
        for (fund, share, batch) in batches {
            let Some((_, batch)) = batch.filter(|(source, _)| !self.0.has_gap((fund, source, day))) else {
                return Some(None);
            };
            rows.extend(
                batch.iter().map(|(key, values)| (key.clone(), share * number(values, "quantity").unwrap_or(0))),
            );
        }
        Some(totals(rows))
    }

    /// Day, security and amount.
    fn trades(&self, entity: &str, through: Day) -> Option<Vec<(Day, String, i64)>> {
        let of_day = |day| {
            self.funds(entity, day)
                .into_iter()
                .filter_map(move |(fund, share)| Some((day, share, self.0.base_rows("trades", fund, day, &BOOKS)?.1)))
        };
        of_day(through).next()?;
        let batches = (1..=through).flat_map(of_day);
        let trade = |day, share: i64, values: Values| {
            Some((day, value(&values, "security_id")?.to_string(), share * number(&values, "amount")?))
        };
        Some(
            batches
                .flat_map(|(day, share, rows)| rows.into_values().filter_map(move |values| trade(day, share, values)))
                .collect(),
        )
    }

    fn rating(&self, security: &str, day: Day) -> Option<String> {
        self.0.look_up("securities", security, &VENDORS, day, "rating").flatten()
    }

    /// `None` where there is no cell.
    fn cell(&self, model: &str, entity: &str, day: Day) -> Option<Numbers> {
        let rating = |security: &str, day| self.rating(security, day).unwrap_or("-".into());
        Some(match model {
            "holdings" => self.holdings(entity, day)?,
            "switch" | "recast" => {
                totals(self.trades(entity, day)?.into_iter().map(|(on, security, amount)| {
                    (rating(&security, if model == "switch" { on } else { day }), amount)
                }))
            }
            "reclass" => {
                let mut entries = Vec::new();
                for (on, security, amount) in self.trades(entity, day)? {
                    entries.push((format!("event,{}", rating(&security, on)), amount));
                    for (old, new) in (on..day)
                        .map(|eve| (rating(&security, eve), rating(&security, eve + 1)))
                        .filter(|(old, new)| old != new)
                    {
                        entries
                            .extend([(format!("reclass_out,{old}"), -amount), (format!("reclass_in,{new}"), amount)]);
                    }
                }
                totals(entries)
            }
            "change" => {
                let (now, before) =
                    (self.holdings(entity, day)?, (1..day).rev().find_map(|day| self.holdings(entity, day)));
                let both = now.zip(before.unwrap_or(Some(BTreeMap::new())));
                both.and_then(|(now, before)| {
                    totals(now.into_iter().chain(before.into_iter().map(|(key, amount)| (key, -amount))))
                })
            }
            "so_far" => {
                self.holdings(entity, day)?;
                let days: Option<Vec<_>> = (1..=day).filter_map(|day| self.cell("change", entity, day)).collect();
                days.and_then(|days| totals(days.into_iter().flatten()))
            }
            _ => {
                let entities = ["F1", "F2", "BOTH"].into_iter().filter(|_| entity == "ALL");
                let (held, traded): (Vec<_>, Vec<_>) =
                    entities.map(|entity| (self.holdings(entity, day), self.trades(entity, day))).unzip();
                (held.iter().any(Option::is_some) || traded.iter().any(Option::is_some)).then_some(())?;
                let keys = held
                    .into_iter()
                    .flatten()
                    .flatten()
                    .flat_map(BTreeMap::into_keys)
                    .chain(traded.into_iter().flatten().flatten().map(|trade| trade.1));
                Some(
                    keys.map(|key| {
                        (key.clone(), self.rating(&key, day).map_or(0, |rating| rating.as_bytes()[0].into()))
                    })
                    .collect(),
                )
            }
        })
    }
}

#[derive(Clone, Debug, PartialEq)]
struct Seen {
    state: State,
    closed: bool,
    reason: Option<String>,
    numbers: Numbers,
}

struct History {
    rng: Rng,
    folder: tempfile::TempDir,
    store: Store,
    world: World,
    has_extra: bool,
    mart: Mart,
    view: BTreeMap<Place, Seen>,
    last_load: Option<(CommitId, World)>,
    log: Vec<String>,
}

#[test]
fn every_kind_of_model_keeps_the_promises() {
    each_seed(|seed| {
        let folder = super::new_folder();
        let (store, (world, view, last_load, log)) = (Store::open(folder.path()).unwrap(), Default::default());
        let mut history = History {
            rng: Rng::with_seed(seed),
            folder,
            store,
            world,
            has_extra: false,
            mart: mart(false),
            view,
            last_load,
            log,
        };
        catch(|| history.run()).ok_or_else(|| history.log.join("\n"))
    });
}

impl History {
    fn run(&mut self) {
        let text = "entity_id,source,base_currency\nF2,VENDOR,USD\nBOTH,VENDOR,USD\n".into();
        let one_currency =
            Delivery { table: "entities", text, mode: None, set: Vec::new(), is_rejected: false, ids: Vec::new() };
        for delivery in deliveries::opening(&mut self.world).iter().chain([&one_currency]) {
            self.load(delivery);
        }
        for step in 0..30 {
            let (mut settles, mut restates) = (false, false);
            match self.rng.u8(..20) {
                _ if step < 8 => self.deliver(),
                0..8 => self.deliver(),
                8 => self.undo(),
                9 => (self.has_extra, self.mart) = (!self.has_extra, mart(!self.has_extra)),
                10 if step > 15 => {
                    let through = day_date(pick(&mut self.rng, &DAYS[..2]));
                    let closed = ruleoff_mart::close(
                        &self.mart,
                        self.store.head().unwrap(),
                        &BTreeSet::new(),
                        through,
                        true,
                        &Note::default(),
                        &mut Default::default(),
                    );
                    self.log.push(format!("{closed:?}"));
                }
                11 if self.has_extra => {
                    self.build(BuildOptions { fields: vec!["twice".into()], ..BuildOptions::default() })
                }
                12 | 13 => {
                    let (models, first) =
                        (vec![pick(&mut self.rng, &MODELS).into()], day_date(pick(&mut self.rng, &DAYS)));
                    let selection =
                        Selection { models, dates: DateRange { first, last: first.plus(5) }, ..Selection::default() };
                    self.build(BuildOptions { selection, ..BuildOptions::default() });
                }
                _ => {
                    (settles, restates) = (true, self.rng.bool());
                    let restate = restates.then(|| BuildOptions { restate: true, ..BuildOptions::default() });
                    restate.into_iter().chain([BuildOptions::default()]).for_each(|options| self.build(options));
                }
            }
            self.audit(settles, restates);
        }
    }

    fn load(&mut self, delivery: &Delivery) -> Option<CommitId> {
        self.log.push(format!("{delivery:?}"));
        let report = delivery.load(self.folder.path(), &self.mart.project, &self.store).unwrap();
        report.commit_id.filter(|_| report.changed)
    }

    fn deliver(&mut self) {
        let makers = [
            deliveries::positions,
            deliveries::positions,
            deliveries::trade,
            deliveries::trade,
            deliveries::rating,
            deliveries::membership,
            deliveries::any,
        ];
        let before = self.world.clone();
        let delivery = pick(&mut self.rng, &makers)(&mut self.rng, &mut self.world);
        self.last_load = self.load(&delivery).map(|commit| (commit, before));
    }

    fn undo(&mut self) {
        if let Some((commit, before)) = self.last_load.take() {
            self.log.push(format!("undo {commit}"));
            ruleoff_load::undo(
                &self.mart.project,
                &self.store,
                commit,
                false,
                &Note::default(),
                &[ruleoff_frtb::EXTENSION],
            )
            .unwrap();
            self.world = before;
        }
    }

    fn build(&mut self, options: BuildOptions) {
        let report = ruleoff_mart::build(&self.mart, &self.store, &options, &Note::default()).unwrap();
        self.log.push(format!("{options:?}\n  commits {:?}", report.commits));
    }

    fn look(&self) -> BTreeMap<Place, Seen> {
        let mut view = BTreeMap::new();
        let look = |day: ruleoff_mart::Day| {
            for (model, cell) in self
                .mart
                .models
                .iter()
                .zip(&day.cells)
                .flat_map(|(model, cells)| cells.iter().map(move |cell| (model, cell)))
            {
                let numbers = cell.built().map(|built| {
                    let rows = self
                        .store
                        .read_cells(
                            &[built],
                            &[&model.key[..], &[Heading::new("n", Type::DECIMAL.union(Type::Integer))]].concat(),
                        )
                        .unwrap();
                    let key =
                        |row| model.key.iter().map(|key| rows.shown(row, &key.name)).collect::<Vec<_>>().join(",");
                    (0..rows.len()).map(|row| (key(row), rows.shown(row, "n").parse().unwrap())).collect()
                });
                let (name, date) = (
                    MODELS.into_iter().find(|name| *name == model.name).unwrap(),
                    DAYS.into_iter().find(|&known| day_date(known) == day.date).unwrap(),
                );
                view.insert(
                    (name, cell.entity.to_string(), date),
                    Seen { state: cell.state, closed: cell.closed, reason: cell.reason(), numbers },
                );
            }
            Ok(())
        };
        Survey::new(&self.mart, self.store.head().unwrap()).unwrap().each_day(&Selection::default(), look).unwrap();
        view
    }

    fn audit(&mut self, settles: bool, restates: bool) {
        let now = self.look();
        let is_in_step = settles && (restates || now.values().all(|seen| !seen.closed));
        for place in MODELS.into_iter().flat_map(|model| {
            ["F1", "F2", "BOTH", "ALL"]
                .into_iter()
                .flat_map(move |entity| DAYS.map(|day| (model, entity.to_string(), day)))
        }) {
            let (before, after, clean) =
                (self.view.get(&place), now.get(&place), Naive(&self.world).cell(place.0, &place.1, place.2));
            let context = format!("{place:?}\nbefore {before:?}\nafter {after:?}\nclean {clean:?}");
            let state = after.map(|seen| seen.state);
            if state == Some(State::Fresh) {
                assert_eq!(after.map(|seen| &seen.numbers), clean.as_ref(), "a fresh cell is wrong: {context}");
            }
            if is_in_step {
                // A cell that reads one which has never been built is not listed itself.
                let may_be_absent = ["change", "so_far"].contains(&place.0) && clean == Some(None) && state.is_none();
                // A closed cell that fails its restatement keeps what was reported, and those that read it stay stale.
                let reads_failed =
                    after.and_then(|seen| seen.reason.as_ref()).is_some_and(|why| why.contains("which is failed"));
                assert!(
                    may_be_absent
                        || reads_failed && clean == Some(None) && state == Some(State::Stale)
                        || state == clean.map(|numbers| if numbers.is_some() { State::Fresh } else { State::Failed }),
                    "not settled: {context}"
                );
            }
            if before.is_some_and(|seen| seen.closed) && !restates {
                assert_eq!(
                    before.and_then(|seen| seen.numbers.as_ref()),
                    after.and_then(|seen| seen.numbers.as_ref()),
                    "a closed cell moved: {context}"
                );
            }
        }
        self.check_reclass(&now);
        self.view = now;
    }

    /// Its pairs sum to zero, and its totals are those of the recast.
    fn check_reclass(&self, view: &BTreeMap<Place, Seen>) {
        let fresh = |place: &Place| view.get(place).filter(|seen| seen.state == State::Fresh)?.numbers.clone();
        for (_, entity, day) in view.keys().filter(|place| place.0 == "reclass") {
            let Some((entries, recast)) =
                fresh(&("reclass", entity.clone(), *day)).zip(fresh(&("recast", entity.clone(), *day)))
            else {
                continue;
            };
            assert_eq!(
                entries.iter().filter(|(key, _)| key.starts_with("reclass")).map(|(_, amount)| amount).sum::<i64>(),
                0
            );
            let by_rating =
                entries.into_iter().map(|(key, amount)| (key.split(',').nth(1).unwrap().to_string(), amount));
            let differences =
                totals(by_rating.chain(recast.into_iter().map(|(rating, amount)| (rating, -amount)))).unwrap();
            assert!(differences.values().all(|&difference| difference == 0), "{differences:?}");
        }
    }
}
