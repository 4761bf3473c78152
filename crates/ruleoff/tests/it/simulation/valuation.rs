//! Random masters, prices, rates and positions, valued by the library's own model and by plain fractions.
//!
//! After every step each fresh cell must equal the plain valuation. After a build each cell must be fresh, or failed just
//! where the plain valuation fails.

use std::collections::BTreeMap;

use fastrand::Rng;
use ruleoff_column::Heading;
use ruleoff_mart::{BuildOptions, Mart, Selection, State, Survey};
use ruleoff_schema::{Mode, Project};
use ruleoff_store::{Note, Store};

use super::deliveries::{Delivery, pick};
use super::disk::Disk;
use super::world::{Day, date};
use super::{catch, day_date, each_seed, new_folder, open};

const DETAILS: &str = include_str!("../../../../ruleoff-api/templates/models/position_details.toml");
const FLOWS: &str = "from = 'nav'\nperiod = 'month_to_date'\ngroup_by = []
    fields.total = { expr = 'sum(net_assets)', type = 'decimal(18,2)' }";
const DAYS: [Day; 3] = [9, 11, 18];
/// F1 counts in dollars until this day, and then in euros. F2 counts in dollars.
const CHANGE: Day = 10;
const SECURITIES: [&str; 3] = ["S1", "S2", "S3"];
const SOURCES: [&str; 2] = ["OVERRIDE", "VENDOR"];
const CURRENCIES: [&str; 3] = ["EUR", "GBP", "USD"];

#[test]
fn the_library_values_as_plain_fractions_do() {
    each_seed(|seed| {
        let mut log = Vec::new();
        catch(|| run(&mut Rng::with_seed(seed), &mut log)).ok_or_else(|| log.join("\n"))
    });
}

/// A numerator over a denominator that is above zero.
#[derive(Clone, Copy, Debug)]
struct Fraction(i128, i128);

impl Fraction {
    fn times(self, other: Fraction) -> Fraction {
        Fraction(self.0 * other.0, self.1 * other.1)
    }

    fn inverse(self) -> Fraction {
        Fraction(self.1, self.0)
    }

    fn cents(self) -> i128 {
        (200 * self.0.abs() + self.1) / (2 * self.1) * self.0.signum()
    }
}

fn whole(number: i128) -> Fraction {
    Fraction(number, 1)
}

#[derive(Clone, Copy)]
struct Security {
    class: &'static str,
    multiplier: Option<i128>,
    split: i128,
}

/// A price, or a rate in quarters.
#[derive(Clone, Copy)]
struct Quote {
    number: Option<i128>,
    end: Option<Day>,
    currency: &'static str,
}

#[derive(Clone, Copy)]
struct Position {
    quantity: i128,
    value: Option<i128>,
    accrued: i128,
}

#[derive(Default)]
struct Books {
    securities: BTreeMap<(&'static str, Day), Security>,
    /// By security or pair of currencies, source and date.
    quotes: BTreeMap<(String, &'static str, Day), Quote>,
    positions: BTreeMap<(&'static str, Day), BTreeMap<&'static str, Position>>,
    nav: BTreeMap<(&'static str, Day), i128>,
    /// From this day on, the vendor ranks above overrides.
    vendor_first: Day,
}

/// By key, some amounts in cents. `None` where the cell fails.
type Valued = Option<BTreeMap<String, Vec<Option<i128>>>>;

impl Books {
    fn mart(&self) -> Mart {
        let rule = format!("[{{ source = 'OVERRIDE', through = {} }}, 'VENDOR']", date(self.vendor_first - 1));
        let settings = format!("[sources]\nprices = {rule}\nfx_rates = {rule}");
        let files = [("ruleoff.toml", &*settings), ("models/details.toml", DETAILS), ("models/flows.toml", FLOWS)];
        Mart::compile(Project::from_files(files.map(|(name, text)| (name.into(), text.into())).into()).unwrap())
            .unwrap()
    }

    fn security(&self, name: &str, day: Day) -> Option<Security> {
        self.securities.iter().rfind(|((known, start), _)| *known == name && *start <= day).map(|(_, row)| *row)
    }

    /// With its own date, and its standing: the day that it counts as, and how good its source is.
    fn quote(&self, key: &str, day: Day) -> Option<(Quote, Day, (Day, u8))> {
        let offer = |source: &str| {
            let mut rows = self.quotes.iter().filter(|(_, quote)| quote.number.is_some());
            let ((.., start), quote) =
                rows.rfind(|((known, of, start), _)| known == key && *of == source && *start <= day)?;

            let merit = if source == "VENDOR" { 1 } else { 2 * u8::from(day < self.vendor_first) };
            (day <= quote.end.unwrap_or(start + 7)).then_some((
                *quote,
                *start,
                (quote.end.map_or(*start, |_| day), merit),
            ))
        };
        SOURCES.into_iter().filter_map(offer).max_by_key(|&(.., standing)| standing)
    }

    fn rate(&self, from: &str, to: &str, day: Day) -> Option<Fraction> {
        if from == "GBX" {
            return Some(Fraction(1, 100).times(self.rate("GBP", to, day)?));
        }
        if from == to {
            return Some(whole(1));
        }
        let stated = |from: &str, to: &str| {
            self.quote(&format!("{from},{to}"), day)
                .map(|(quote, _, standing)| (Fraction(quote.number.unwrap(), 4), standing))
        };
        // Of equals the last is taken, so the preferred route stands last.
        let leg = |from: &str, to: &str| {
            let inverse = stated(to, from).map(|(rate, standing)| (rate.inverse(), standing));
            inverse.into_iter().chain(stated(from, to)).max_by_key(|&(_, standing)| standing)
        };
        let third = CURRENCIES.into_iter().find(|&third| third != from && third != to)?;
        let cross = leg(from, third).zip(leg(third, to));
        let cross = cross.map(|((a, first), (b, second))| (a.times(b), (first.0.min(second.0), first.1.min(second.1))));
        cross.into_iter().chain(leg(from, to)).max_by_key(|&(_, standing)| standing).map(|(rate, _)| rate)
    }

    /// Market value, accrued income and exposure.
    fn position(&self, name: &str, held: Position, base: &str, day: Day) -> Option<Vec<Option<i128>>> {
        let security = self.security(name, day);
        let class = security.map_or("", |security| security.class);
        let multiplier = security.and_then(|security| match (security.multiplier, class) {
            (Some(given), _) => Some(whole(given)),
            (_, "Equity" | "Cash") => Some(whole(1)),
            (_, "Bond") => Some(Fraction(1, 100)),
            _ => None,
        });
        let quote = self.quote(name, day);
        let price = quote.map(|(quote, start, _)| {
            let split = |day| self.security(name, day).map_or(1, |security| security.split);
            Fraction(quote.number.unwrap() * split(start), split(day))
        });
        // Every position says that it is in pounds. A sent value keeps that, and cash does.
        let currency =
            quote.filter(|_| held.value.is_none() && class != "Cash").map_or("GBP", |(quote, ..)| quote.currency);
        let in_currency = price.filter(|_| quote.is_some_and(|(quote, ..)| quote.currency == currency));
        let notional = in_currency.zip(multiplier).map(|(price, by)| whole(held.quantity).times(price).times(by));
        let local = match class {
            _ if held.value.is_some() => None,
            "Forward" => return None,
            "Future" => Some(multiplier.map(|_| 0)?),
            "Cash" => {
                let price = in_currency.or(quote.map(|(quote, ..)| whole(quote.number.unwrap()))).unwrap_or(whole(1));
                [1, 100].iter().find(|&&par| price.0 == par * price.1).map(|_| Some(100 * held.quantity))?
            }
            _ if held.quantity == 0 => Some(0),
            _ if quote.is_none() => None,
            _ => Some(notional?.cents()),
        };
        let converted = |cents: i128, from: &str| match cents {
            0 => Some(0),
            _ => Some(Fraction(cents, 100).times(self.rate(from, base, day)?).cents()),
        };
        let value = match local {
            Some(local) => Some(converted(local, currency)?),
            None => held.value.map(|value| 100 * value),
        };
        let exposure = match class {
            "Equity" | "Bond" | "Cash" => value,
            "Future" => {
                notional.zip(self.rate(currency, base, day)).map(|(notional, rate)| notional.times(rate).cents())
            }
            _ => None,
        };
        Some(vec![value, Some(converted(100 * held.accrued, "GBP")?), exposure])
    }

    fn valued(&self, model: &str, fund: &'static str, day: Day) -> Valued {
        let base = |day| if fund == "F1" && day >= CHANGE { "EUR" } else { "USD" };
        if model == "details" {
            let row = |(name, held): (&&str, &Position)| {
                Some((name.to_string(), self.position(name, *held, base(day), day)?))
            };
            return self.positions[&(fund, day)].iter().map(row).collect();
        }
        let mut total = Fraction(0, 1);
        for (&(_, on), &amount) in self.nav.range((fund, 0)..=(fund, day)) {
            let amount = whole(amount).times(self.rate(base(on), base(day), CHANGE)?);
            total = Fraction(total.0 * amount.1 + amount.0 * total.1, total.1 * amount.1);
        }
        Some([(String::new(), vec![Some(total.cents())])].into())
    }

    /// Changes one thing, and gives the file that does the same.
    fn deliver(&mut self, rng: &mut Rng) -> Delivery {
        let shown = |number: Option<i128>| number.map(|number| number.to_string()).unwrap_or_default();
        let (name, fund, day) = (pick(rng, &SECURITIES), pick(rng, &["F1", "F2"]), pick(rng, &DAYS));
        let (table, text) = match rng.u8(..10) {
            0..2 => {
                // A security is known since always before any later row comes.
                let start = if self.securities.contains_key(&(name, 0)) { pick(rng, &[0, 10]) } else { 0 };
                let class =
                    pick(rng, &["Equity", "Equity", "Bond", "Bond", "Future", "Option", "Forward", "Cash", "Other"]);
                let row = Security {
                    class,
                    multiplier: pick(rng, &[None, Some(10), Some(50)]),
                    split: pick(rng, &[1, 1, 2, 4]),
                };
                self.securities.insert((name, start), row);
                let start = if start == 0 { String::new() } else { date(start) };
                let header = "security_id,effective_date,asset_class,price_multiplier,split_factor";
                ("securities", format!("{header}\n{name},{start},{class},{},{}\n", shown(row.multiplier), row.split))
            }
            kind @ 2..8 => {
                let (source, start, is_price) = (pick(rng, &SOURCES), pick(rng, &[2, 8, 9, 11, 17]), kind < 5);
                let from = rng.usize(..3);
                let pair = format!("{},{}", CURRENCIES[from], CURRENCIES[(from + rng.usize(1..3)) % 3]);
                let number = Some(if is_price { pick(rng, &[1, 36, 100, 250]) } else { pick(rng, &[2, 4, 5, 8]) });
                // Two stated ends of one source may not overlap, so only one start has them.
                let end = (start == 2 && rng.bool()).then(|| pick(rng, &[5, 11, 20]));
                let quote = Quote {
                    number: number.filter(|_| rng.u8(..8) > 0),
                    end,
                    currency: pick(rng, &["USD", "GBP", "GBX"]),
                };
                let key = if is_price { name.to_string() } else { pair };
                let place = format!("{key},{source},{},{}", date(start), end.map(date).unwrap_or_default());
                self.quotes.insert((key, source, start), quote);
                let rate = quote
                    .number
                    .map(|quarters| format!("{}.{:02}", quarters / 4, quarters % 4 * 25))
                    .unwrap_or_default();
                let dates = "source,effective_date,end_date";
                match is_price {
                    true => (
                        "prices",
                        format!(
                            "security_id,{dates},price,currency\n{place},{},{}\n",
                            shown(quote.number),
                            quote.currency
                        ),
                    ),
                    false => ("fx_rates", format!("from_currency,to_currency,{dates},rate\n{place},{rate}\n")),
                }
            }
            8 => {
                let held = Position {
                    quantity: rng.i128(-2..9) * 100,
                    value: (rng.u8(..4) == 0).then_some(70),
                    accrued: pick(rng, &[0, 0, 9]),
                };
                self.positions.entry((fund, day)).or_default().insert(name, held);
                let header = "entity_id,effective_date,security_id,currency,quantity,market_value,accrued_income_local";
                (
                    "positions",
                    format!(
                        "{header}\n{fund},{},{name},GBP,{},{},{}\n",
                        date(day),
                        held.quantity,
                        shown(held.value),
                        held.accrued
                    ),
                )
            }
            _ => {
                let amount = *self.nav.entry((fund, day)).and_modify(|amount| *amount += 10).or_insert(1000);
                ("nav", format!("entity_id,effective_date,net_assets\n{fund},{},{amount}\n", date(day)))
            }
        };
        Delivery { table, text, mode: Some(Mode::Upsert), set: Vec::new(), ids: Default::default(), is_rejected: false }
    }
}

fn audit(books: &Books, mart: &Mart, store: &Store, is_built: bool) {
    let look = |day: ruleoff_mart::Day| {
        let on = DAYS.into_iter().find(|&on| day_date(on) == day.date).unwrap();
        for (model, cell) in
            mart.models.iter().zip(&day.cells).flat_map(|(model, cells)| cells.iter().map(move |cell| (model, cell)))
        {
            let fund = if &*cell.entity == "F1" { "F1" } else { "F2" };
            let expected = books.valued(&model.name, fund, on);
            let context = format!("{} of {fund} on {on} is {}: {:?}", model.name, cell.state, cell.reason());
            assert!(
                !is_built || cell.state == if expected.is_some() { State::Fresh } else { State::Failed },
                "{context}"
            );
            let Some(built) = cell.built().filter(|_| cell.state == State::Fresh) else { continue };
            let rows = store.read_cells(&[built], &model.columns()).unwrap();
            let names: &[&str] =
                if model.name == "details" { &["market_value", "accrued_income", "exposure"] } else { &["total"] };
            let spelled = |row: usize, name: &str| {
                rows.entry(name).and_then(|(Heading { ty, .. }, values)| values.spelled(row, *ty))
            };
            let cents =
                |row| names.iter().map(|name| Some(spelled(row, name)?.replace('.', "").parse().unwrap())).collect();
            let stored =
                (0..rows.len()).map(|row| (spelled(row, "security_id").unwrap_or_default(), cents(row))).collect();
            assert_eq!(Some(stored), expected, "{context}");
        }
        Ok(())
    };
    Survey::new(mart, store.head().unwrap()).unwrap().each_day(&Selection::default(), look).unwrap();
}

fn run(rng: &mut Rng, log: &mut Vec<String>) {
    let (folder, disk, mut books) = (new_folder(), Disk::default(), Books { vendor_first: 30, ..Books::default() });
    let (store, mut mart) = (open(folder.path(), &disk), books.mart());
    let text = format!("entity_id,effective_date,base_currency\nF1,,USD\nF1,{},EUR\nF2,,USD\n", date(CHANGE));
    let entities =
        Delivery { table: "entities", text, mode: None, set: Vec::new(), ids: Default::default(), is_rejected: false };
    entities.load(folder.path(), &mart.project, &store).unwrap();
    // The first steps only fill the warehouse.
    for step in 0..90 {
        let kind = if step < 45 { 0 } else { rng.u8(..20) };
        match kind {
            0..12 => {
                let delivery = books.deliver(rng);
                log.push(delivery.text.clone());
                assert!(delivery.load(folder.path(), &mart.project, &store).unwrap().rejects.is_empty());
            }
            12 => {
                books.vendor_first = pick(rng, &[10, 12, 30]);
                log.push(format!("the vendor is first from {}", books.vendor_first));
                mart = books.mart();
            }
            _ => {
                log.push("build".into());
                ruleoff_mart::build(&mart, &store, &BuildOptions::default(), &Note::default()).unwrap();
            }
        }
        if step >= 45 {
            audit(&books, &mart, &store, kind > 12);
        }
    }
}
