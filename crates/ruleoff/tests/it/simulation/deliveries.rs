//! Random files, each with the warehouse that loading it should leave.

use std::path::Path;

use fastrand::Rng;
use ruleoff_load::{LoadOptions, LoadReport};
use ruleoff_schema::{Mode, Project};
use ruleoff_store::{Note, Store};

use super::models::{DAYS, ENTITIES};
use super::world::{Day, Id, Values, World, date, value};

pub const SECURITIES: [&str; 4] = ["S1", "S2", "S3", "S4"];
const TICKERS: [&str; 2] = ["K1", "K2"];
const ISSUERS: [&str; 3] = ["I1", "I2", "I3"];

#[derive(Debug)]
pub struct Delivery {
    pub table: &'static str,
    pub text: String,
    pub mode: Option<Mode>,
    pub set: Vec<(String, String)>,
    pub is_rejected: bool,
    /// The rows that it speaks of.
    pub ids: Vec<Id>,
}

impl Delivery {
    /// Whether it says what a row is, or that there is none.
    pub fn may_speak_of(&self, id: &Id) -> bool {
        let is_whole = self.mode.map_or(self.table == "positions", |mode| mode != Mode::Upsert);
        let is_alike = |sent: &Id| (sent.entity, sent.source) == (id.entity, id.source);
        self.ids.contains(id) || is_whole && (self.ids.is_empty() || self.ids.iter().any(is_alike))
    }

    pub fn load(&self, folder: &Path, project: &Project, store: &Store) -> ruleoff_load::Result<LoadReport> {
        let path = folder.join(format!("{}.csv", self.table));
        std::fs::write(&path, &self.text).unwrap();
        let options = LoadOptions {
            paths: vec![path],
            mode: self.mode,
            set: self.set.clone(),
            force: true,
            ..LoadOptions::default()
        };
        ruleoff_load::load(project, store, &options, &Note::default(), &[ruleoff_frtb::EXTENSION])
    }
}

pub fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

fn random_value(rng: &mut Rng, column: &str, start: Day) -> Option<String> {
    let value = match column {
        "quantity" => rng.i32(-1..4).to_string(),
        "book_cost" | "amount" | "price" => rng.i32(1..6).to_string(),
        "rate" => return Some(rng.i32(1..4).to_string()),
        "currency" => pick(rng, &["USD", "EUR"]).into(),
        "issuer_id" => pick(rng, &ISSUERS).into(),
        "security_id" => pick(rng, &["S1", "S2", "S3", "S4", "@K1", "@K2"]).into(),
        "effective_date" => return Some(date(pick(rng, &DAYS))),
        "settle_date" => date(rng.u32(1..20)),
        "end_date" => return (rng.u8(..3) == 0).then(|| date(start.max(1) + rng.u32(0..12))),
        _ => pick(rng, &["A", "B"]).into(),
    };
    (rng.u8(..20) > 0).then_some(value)
}

/// The columns that place a row in its table, with their values.
fn identity(id: &Id) -> Vec<(&'static str, String)> {
    let (key, day) = (id.key.clone(), if id.day == 0 { String::new() } else { date(id.day) });
    let mut columns = match id.table {
        "positions" => vec![("entity_id", id.entity.into()), ("effective_date", day), ("security_id", key)],
        "lots" => vec![
            ("entity_id", id.entity.into()),
            ("effective_date", day),
            ("security_id", key[..2].into()),
            ("lot_number", key[3..].into()),
        ],
        "composite_members" => vec![("entity_id", "BOTH".into()), ("member_id", key), ("effective_date", day)],
        "identifiers" => vec![("id_type", "TICKER".into()), ("id", key)],
        "trades" => vec![("entity_id", id.entity.into()), ("trade_id", key)],
        "fx_rates" => vec![("from_currency", key), ("to_currency", "USD".into()), ("effective_date", day)],
        "issuers" => vec![("issuer_id", key), ("effective_date", day)],
        "entities" => vec![("entity_id", key)],
        _ => vec![("security_id", key), ("effective_date", day)],
    };
    columns.push(("source", id.source.into()));
    columns
}

/// Upserts rows that all state the same columns.
fn send(world: &mut World, rows: Vec<(Id, Values)>, mode: Option<Mode>) -> Delivery {
    let cells = |(id, values): &(Id, Values)| -> Vec<(&str, String)> {
        let cell = |(&column, value): (&&'static str, &Option<String>)| {
            let text = value.clone().unwrap_or_default();
            text.strip_prefix('@').map_or((column, text.clone()), |ticker| ("ticker", ticker.into()))
        };
        identity(id).into_iter().chain(values.iter().map(cell)).collect()
    };
    let header = cells(&rows[0]).into_iter().map(|(column, _)| column).collect::<Vec<_>>().join(",");
    let lines: String = rows
        .iter()
        .map(|row| cells(row).into_iter().map(|(_, value)| value).collect::<Vec<_>>().join(",") + "\n")
        .collect();
    let delivery = Delivery {
        table: rows[0].0.table,
        text: format!("{header}\n{lines}"),
        mode,
        set: Vec::new(),
        is_rejected: false,
        ids: rows.iter().map(|(id, _)| id.clone()).collect(),
    };
    rows.into_iter().for_each(|(id, values)| world.upsert(id, values));
    delivery
}

fn reference(table: &'static str, key: &str, source: &'static str, day: Day) -> Id {
    Id { table, entity: "", source, day, key: key.into() }
}

/// Enough reference data that most cells can be built.
pub fn opening(world: &mut World) -> Vec<Delivery> {
    let values = |pairs: &[(&'static str, &str)]| {
        pairs.iter().map(|&(column, value)| (column, Some(value.to_string()))).collect::<Values>()
    };
    let security = |(index, key): (usize, &&str)| {
        (
            reference("securities", key, "VENDOR", 0),
            values(&[("currency", ["USD", "EUR"][index % 2]), ("issuer_id", ISSUERS[index % 3]), ("rating", "A")]),
        )
    };
    let tables = [
        ENTITIES
            .iter()
            .map(|(key, currency)| (reference("entities", key, "VENDOR", 0), values(&[("base_currency", currency)])))
            .collect(),
        SECURITIES.iter().enumerate().map(security).collect(),
        TICKERS
            .iter()
            .map(|key| (reference("identifiers", key, "VENDOR", 0), values(&[("security_id", "S1")])))
            .collect(),
        ISSUERS[..2].iter().map(|key| (reference("issuers", key, "VENDOR", 0), values(&[("sector", key)]))).collect(),
        SECURITIES
            .iter()
            .flat_map(|key| [1, 8].map(|day| (reference("prices", key, "VENDOR", day), values(&[("price", "3")]))))
            .collect(),
        [1, 8].map(|day| (reference("fx_rates", "EUR", "VENDOR", day), values(&[("rate", "2")]))).into(),
    ];
    tables.into_iter().map(|rows| send(world, rows, None)).collect()
}

pub fn positions(rng: &mut Rng, world: &mut World) -> Delivery {
    let (entity, source, day) = (pick(rng, &ENTITIES).0, pick(rng, &["BOOKS", "BOOKS", "CUSTODY"]), pick(rng, &DAYS));
    let mode = pick(
        rng,
        &[Some(Mode::Batch), Some(Mode::Batch), Some(Mode::Grouped), Some(Mode::Upsert), Some(Mode::Upsert), None],
    );
    let columns = if mode == Some(Mode::Upsert) {
        pick(rng, &[&["quantity"][..], &["book_cost"]])
    } else {
        &["quantity", "book_cost"]
    };
    let keys: Vec<_> = SECURITIES.iter().filter(|_| rng.u8(..5) < 3).collect();
    let row = |key: &&str| {
        (
            Id { table: "positions", entity, source, day, key: key.to_string() },
            columns.iter().map(|&column| (column, random_value(rng, column, day))).collect(),
        )
    };
    let (rows, before): (Vec<(Id, Values)>, _) = (keys.into_iter().map(row).collect(), world.clone());
    if mode != Some(Mode::Upsert) || rows.is_empty() {
        world.clear_batch(entity, source, day);
    }
    if rows.is_empty() {
        let set = [("entity_id", entity.into()), ("source", source.into()), ("effective_date", date(day))]
            .map(|(column, value)| (column.into(), value));
        return Delivery {
            table: "positions",
            text: "security_id,quantity\n".into(),
            mode: Some(Mode::Batch),
            set: set.into(),
            ids: Vec::new(),
            is_rejected: false,
        };
    }
    let unsent = SECURITIES.into_iter().find(|key| rows.iter().all(|(id, _)| id.key != *key));
    let mut delivery = send(world, rows, mode);
    let is_rolled_up = !before.batches.iter().any(|batch| (batch.0, batch.2) == (entity, day))
        && before.rows.keys().any(|id| (id.table, id.entity, id.day) == ("lots", entity, day));
    let is_lacking = |lot: &Id| {
        (lot.table, lot.entity, lot.day) == ("lots", entity, day)
            && delivery.ids.iter().all(|id| id.key != lot.key[..2])
    };
    if is_rolled_up && (mode == Some(Mode::Upsert) || mode.is_none() && before.rows.keys().any(is_lacking))
        || mode.is_none() && before.rows.keys().any(|id| id.table == "positions" && !world.rows.contains_key(id))
    {
        (*world, delivery.is_rejected) = (before, true);
    } else if let Some(key) = unsent.filter(|_| rng.u8(..if mode == Some(Mode::Grouped) { 2 } else { 10 }) == 0) {
        delivery.text += &format!("{entity},{},{key},{source}{}\n", date(day), ",bad".repeat(columns.len()));
        delivery.is_rejected = true;
        match mode {
            Some(Mode::Grouped) => {
                world.upsert(Id { table: "gaps", entity, source, day, key: key.into() }, Values::new())
            }
            Some(Mode::Upsert) => {}
            _ => *world = before,
        }
    } else if mode == Some(Mode::Batch) && rng.bool() {
        delivery = as_sub_batches(&delivery, format!("{entity}^{}^{source}", date(day)));
        world.rows.retain(|id, _| id.table != "lots" || id.batch() != (entity, source, day));
        for (_, values) in
            world.rows.iter_mut().filter(|(id, _)| id.table == "positions" && id.batch() == (entity, source, day))
        {
            values.insert("by_identifier", Some("yes".into()));
        }
    }
    delivery
}

/// One row that is added to a stored batch. Its cost is too random to have come before.
fn addition(rng: &mut Rng, world: &mut World) -> Delivery {
    let is_plain = |&&batch: &&(&str, &str, Day)| {
        let mut rows = world.rows.iter().filter(|(id, _)| id.batch() == batch);
        rows.all(|(id, values)| id.table != "gaps" && !values.contains_key("by_identifier"))
    };
    let Some(&(entity, source, day)) = rng.choice(Vec::from_iter(world.batches.iter().filter(is_plain))) else {
        return positions(rng, world);
    };
    let id = Id { table: "positions", entity, source, day, key: pick(rng, &SECURITIES).into() };
    let (amounts, before) = ([("quantity", rng.i32(1..4)), ("book_cost", rng.i32(10..100_000))], world.clone());
    let sent = amounts.map(|(column, amount)| (column, Some(amount.to_string())));
    let mut delivery = send(world, vec![(id.clone(), sent.into())], Some(Mode::Add));
    let Some(stored) = before.rows.get(&id) else { return delivery };
    let sum = |(column, amount): (&'static str, i32)| {
        Some((column, Some((value(stored, column)?.parse::<i32>().unwrap() + amount).to_string())))
    };
    match amounts.into_iter().map(sum).collect() {
        Some(sums) => world.upsert(id, sums),
        None => (*world, delivery.is_rejected) = (before, true),
    }
    delivery
}

/// The same rows as Eagle's delimited form has them, each in a sub-batch of its own. The other sub-batches come empty,
/// since a batch must have every stored one again.
fn as_sub_batches(delivery: &Delivery, parent: String) -> Delivery {
    let line = |(nth, line): (usize, &str)| match line.split(',').collect::<Vec<_>>()[..] {
        [_, _, security, _, cost, quantity] if nth > 0 => {
            format!("{parent}^{nth}|{security}|INTERNAL|{cost}|{quantity}\n")
        }
        _ => "batch_key|F14|F1432|bookValue|parOrShares\n".into(),
    };
    let empty = (delivery.text.lines().count()..=SECURITIES.len()).map(|nth| format!("{parent}^{nth}||||\n"));
    Delivery {
        table: "positions",
        text: delivery.text.lines().enumerate().map(line).chain(empty).collect(),
        mode: None,
        set: Vec::new(),
        is_rejected: false,
        ids: delivery.ids.clone(),
    }
}

pub fn membership(rng: &mut Rng, world: &mut World) -> Delivery {
    let id = reference("composite_members", pick(rng, &ENTITIES).0, "VENDOR", pick(rng, &[0, 0, 5, 9]));
    send(world, vec![(id, [("share", Some(rng.u8(1..4).to_string()))].into())], None)
}

/// A trade that can be reclassed: it has a security and an amount.
pub fn trade(rng: &mut Rng, world: &mut World) -> Delivery {
    let id = Id {
        table: "trades",
        entity: pick(rng, &ENTITIES).0,
        source: pick(rng, &["BOOKS", "BOOKS", "CUSTODY"]),
        day: 0,
        key: format!("T{}", rng.u8(..5)),
    };
    let values = [
        ("effective_date", date(pick(rng, &DAYS))),
        ("security_id", pick(rng, &SECURITIES[..3]).into()),
        ("amount", rng.i32(-3..9).to_string()),
    ];
    send(world, vec![(id, values.map(|(column, value)| (column, Some(value))).into())], None)
}

pub fn rating(rng: &mut Rng, world: &mut World) -> Delivery {
    let id = reference("securities", pick(rng, &SECURITIES[..3]), pick(rng, &["VENDOR", "OVERRIDE"]), rng.u32(1..18));
    send(world, vec![(id, [("rating", Some(pick(rng, &["A", "B", "C"]).into()))].into())], None)
}

fn lots(rng: &mut Rng, world: &mut World) -> Delivery {
    let (entity, source, day) = (pick(rng, &ENTITIES).0, pick(rng, &["BOOKS", "CUSTODY"]), pick(rng, &DAYS));
    let mode = pick(rng, &[Mode::Batch, Mode::Grouped]);
    let lot = |number| {
        let id = Id { table: "lots", entity, source, day, key: format!("{} {number}", pick(rng, &SECURITIES[..2])) };
        (id, ["quantity", "book_cost"].map(|column| (column, Some(rng.i32(1..3).to_string()))).into())
    };
    let rows = (0..3).map(lot).collect();
    world.rows.retain(|id, _| id.table != "lots" || id.batch() != (entity, source, day));
    send(world, rows, Some(mode))
}

/// A complete list of issuers, or all of one issuer's history.
fn issuers(rng: &mut Rng, world: &mut World) -> Delivery {
    let (day, issuer, mode) =
        (pick(rng, &[2, 5, 9]), pick(rng, &ISSUERS), pick(rng, &[Mode::Full, Mode::Full, Mode::Batch]));
    let keys: Vec<_> = ISSUERS.into_iter().filter(|&key| key == issuer || mode == Mode::Full && rng.bool()).collect();
    let (list, before) = (reference("lists", "issuers", "VENDOR", day), world.clone());
    world.rows.retain(|id, _| match mode {
        Mode::Full => {
            id.table != "issuers" || id.day != day || !before.rows.contains_key(&list) || keys.contains(&&*id.key)
        }
        _ => id.table != "issuers" || id.key != issuer,
    });
    world.rows.extend((mode == Mode::Full).then(|| (list, Values::new())));
    let row = |key| (reference("issuers", key, "VENDOR", day), [("sector", random_value(rng, "sector", day))].into());
    send(world, keys.into_iter().map(row).collect(), Some(mode))
}

pub fn any(rng: &mut Rng, world: &mut World) -> Delivery {
    let (source, start) = (pick(rng, &["VENDOR", "VENDOR", "OVERRIDE"]), rng.u32(1..18));
    let (id, mut columns) = match rng.u8(..16) {
        0 if rng.bool() => return addition(rng, world),
        0..4 => return positions(rng, world),
        12 | 13 => return lots(rng, world),
        14 => return issuers(rng, world),
        15 => {
            let id = reference("identifiers", pick(rng, &TICKERS), "VENDOR", 0);
            return send(world, vec![(id, [("security_id", Some(pick(rng, &SECURITIES).into()))].into())], None);
        }
        4..6 => {
            let (entity, source, key) =
                (pick(rng, &ENTITIES).0, pick(rng, &["BOOKS", "CUSTODY"]), format!("T{}", rng.u8(..3)));
            (
                Id { table: "trades", entity, source, day: 0, key },
                vec!["effective_date", "security_id", "settle_date", "amount"],
            )
        }
        6..8 => (
            reference("securities", pick(rng, &SECURITIES), source, start * rng.u32(..2)),
            vec!["currency", "issuer_id", "rating", "name", "end_date"],
        ),
        8 => (
            reference("issuers", pick(rng, &ISSUERS), "VENDOR", start * rng.u32(..2)),
            vec!["sector", "name", "end_date"],
        ),
        9 => (reference("fx_rates", "EUR", "VENDOR", pick(rng, &[1, 8, start])), vec!["rate"]),
        _ => (reference("prices", pick(rng, &SECURITIES), source, pick(rng, &[1, 8, start])), vec!["price", "bid"]),
    };
    columns.retain(|&column| ["effective_date", "price", "rate"].contains(&column) || rng.u8(..3) > 0);
    let random = |&column: &&'static str| {
        (column, if column == "bid" { Some(rng.u8(..9).to_string()) } else { random_value(rng, column, id.day) })
    };
    let (values, before) = (columns.iter().map(random).collect(), world.clone());
    let mut delivery = send(world, vec![(id, values)], None);
    if world.has_overlap() {
        (*world, delivery.is_rejected) = (before, true);
    }
    delivery
}
