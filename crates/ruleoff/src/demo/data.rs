//! The files that the demo loads. They are the same on every run.

use chrono::{Datelike, NaiveDate};
use ruleoff_schema::thousands;

struct Security {
    id: &'static str,
    issuer: &'static str,
    sector: &'static str,
    country: &'static str,
    currency: &'static str,
    /// In hundredths, at the start of the year.
    price: i64,
    /// What follows the issuer's name, and a rating.
    bond: Option<(&'static str, &'static str)>,
}

const fn share(
    id: &'static str,
    issuer: &'static str,
    sector: &'static str,
    place: (&'static str, &'static str),
    price: i64,
) -> Security {
    Security { id, issuer, sector, country: place.0, currency: place.1, price, bond: None }
}

const US: (&str, &str) = ("US", "USD");
const DE: (&str, &str) = ("DE", "EUR");
const GB: (&str, &str) = ("GB", "GBP");
const CH: (&str, &str) = ("CH", "CHF");

const SECURITIES: [Security; 14] = [
    share("BRM", "Brambling Software", "Technology", US, 18_420),
    share("FNW", "Fennwick Pharma", "Health Care", US, 9_635),
    share("TRV", "Torvane Energy", "Energy", US, 5_810),
    share("HKR", "Hakurei Robotics", "Industrials", ("JP", "JPY"), 742_000),
    share("QLN", "Quillon Payments", "Technology", ("NL", "EUR"), 11_275),
    share("KST", "Kestrel Maschinenbau", "Industrials", DE, 6_440),
    share("VRD", "Verdanne Boissons", "Consumer Staples", ("FR", "EUR"), 14_150),
    share("ALP", "Alpenquell Diagnostik", "Health Care", CH, 23_860),
    share("SLV", "Silvretta Assekuranz", "Financials", CH, 41_230),
    share("MRL", "Marlowe Fen Water", "Utilities", GB, 1_042),
    share("THB", "Thornbeck Bank", "Financials", GB, 486),
    Security { bond: Some(("3.25% 2029", "A")), ..share("NRD29", "Norderwind Netze", "Utilities", DE, 9_812) },
    Security { bond: Some(("4.5% 2031", "BBB")), ..share("CDW31", "Caldwick Rail", "Industrials", GB, 9_655) },
    Security { bond: Some(("5% 2028", "BBB")), ..share("OSP28", "Osprey Ridge Telecom", "Communications", US, 10_120) },
];

/// Id, name, base currency, and holdings.
const FUNDS: [(&str, &str, &str, &[&str]); 3] = [
    ("GLOBAL", "Larkmead Global Equity", "USD", &["BRM", "FNW", "TRV", "HKR", "QLN", "KST", "ALP", "THB"]),
    ("EUROPE", "Larkmead European Opportunities", "EUR", &["QLN", "KST", "VRD", "ALP", "SLV", "MRL", "NRD29"]),
    ("INCOME", "Larkmead Sterling Income", "GBP", &["MRL", "THB", "SLV", "NRD29", "CDW31", "OSP28"]),
];

/// Dollars for one unit, in millionths.
const RATES: [(&str, i64); 4] = [("EUR", 1_094_000), ("GBP", 1_262_000), ("CHF", 1_176_000), ("JPY", 7_040)];

/// A number from 0 to 999 that looks random, and is fixed by its arguments.
fn noise(name: &str, day: usize) -> i64 {
    let mixed = name.bytes().fold(day as u64 + 1, |mixed, byte| {
        (mixed ^ u64::from(byte)).wrapping_mul(0x9E37_79B9_7F4A_7C15).rotate_left(29)
    });
    (mixed % 1000) as i64
}

/// `start` after a random walk whose steps are at most `step` hundredths of a percent.
fn drifted(name: &str, start: i64, step: i64, day: usize) -> i64 {
    (0..day).fold(start, |level, day| level + level * (noise(name, day) - 490) * step / 5_000_000)
}

impl Security {
    fn price_on(&self, day: usize) -> i64 {
        drifted(self.id, self.price, if self.bond.is_some() { 25 } else { 150 }, day)
    }

    /// About two to five million dollars' worth, traded now and then.
    fn held_by(&self, fund: &str, day: usize) -> usize {
        let name = format!("{fund}{}", self.id);
        let dollars =
            2_000_000 + 3_000 * noise(&name, 0) + 400 * noise(&name, 1 + (day + noise(&name, 99) as usize) / 9);
        let rate = RATES.iter().find(|(currency, _)| *currency == self.currency).map_or(1_000_000, |&(_, rate)| rate);
        let (units, lot) = (dollars * 100_000_000 / (self.price * rate), if self.bond.is_some() { 100 } else { 1 });
        (units / 100 * 100 * lot) as usize
    }
}

fn cents(hundredths: i64) -> String {
    format!("{}.{:02}", hundredths / 100, hundredths % 100)
}

fn csv(name: &str, header: &str, rows: impl IntoIterator<Item = String>) -> (String, String) {
    (format!("input/{name}.csv"), [header.to_string()].into_iter().chain(rows).map(|line| line + "\n").collect())
}

/// Paths and contents.
pub fn inputs() -> Vec<(String, String)> {
    let days = NaiveDate::from_ymd_opt(2024, 1, 2).into_iter().flat_map(|first| first.iter_days());
    let days: Vec<(usize, NaiveDate)> =
        days.filter(|day| day.weekday().number_from_monday() <= 5).take(24).enumerate().collect();
    let holdings = |(day, date): (usize, NaiveDate)| {
        let held = |&(fund, _, _, ids): &(&'static str, _, _, &'static [&str])| {
            SECURITIES.iter().filter(move |security| ids.contains(&security.id)).map(move |security| (fund, security))
        };
        FUNDS.iter().flat_map(held).map(move |(fund, security)| (fund, date, security.id, security.held_by(fund, day)))
    };
    let securities = SECURITIES.iter().map(|Security { id, issuer, country, currency, bond, .. }| match bond {
        Some((terms, rating)) => {
            format!("{id},VENDOR,,{issuer} {terms},Fixed income,{currency},{country},{rating},I-{id},0.01")
        }
        None => format!("{id},VENDOR,,{issuer},Equity,{currency},{country},,I-{id},1"),
    });
    let issuers = SECURITIES
        .iter()
        .map(|Security { id, issuer, sector, country, .. }| format!("I-{id},,{issuer},{sector},{country}"));
    let prices = days.iter().flat_map(|&(day, date)| {
        SECURITIES.iter().map(move |security| format!("{},{date},{}", security.id, cents(security.price_on(day))))
    });
    let rates = days.iter().flat_map(|&(day, date)| {
        RATES.iter().map(move |&(currency, rate)| {
            format!("{currency},USD,{date},{:.6}", drifted(currency, rate * 100, 40, day) as f64 / 1e8)
        })
    });
    // The accountant is a day behind, so the last day comes from the custodian.
    let booked = days[..days.len() - 1]
        .iter()
        .copied()
        .flat_map(holdings)
        .map(|(fund, date, id, units)| format!("{fund},{date},ACCOUNTING,{id},{units}"));
    let custody = days[days.len() - 5..].iter().copied().flat_map(holdings);
    let custody = custody
        .map(|(fund, date, id, units)| format!("{},{fund},{id},\"{}\"", date.format("%m/%d/%Y"), thousands(units)));
    let corrected = SECURITIES
        .iter()
        .filter(|security| security.id == "KST")
        .map(|security| format!("KST,2024-01-31,{}", cents(security.price_on(21) + 270)));
    vec![
        csv(
            "daily/entities",
            "entity_id,name,entity_type,base_currency",
            FUNDS.map(|(id, name, currency, _)| format!("{id},{name},fund,{currency}")),
        ),
        csv(
            "daily/securities",
            "security_id,source,effective_date,name,asset_class,currency,country,rating,issuer_id,price_multiplier",
            securities.chain(["OSP28,OVERRIDE,2024-01-15,,,,,BB,,".into()]),
        ),
        csv(
            "daily/issuers",
            "issuer_id,effective_date,name,sector,country",
            issuers.chain(["I-QLN,2024-01-22,Quillon Payments,Financials,NL".into()]),
        ),
        csv("daily/prices", "security_id,effective_date,price", prices),
        csv("daily/fx_rates", "from_currency,to_currency,effective_date,rate", rates),
        csv("daily/positions", "entity_id,effective_date,source,security_id,quantity", booked),
        csv("daily/custodian_week_5", "As Of,Account,Security,Units Held", custody),
        csv("correction/prices", "security_id,effective_date,price", corrected),
        csv(
            "esg/esg",
            "issuer_id,score",
            SECURITIES
                .iter()
                .map(|security| format!("I-{},{:.1}", security.id, 45.0 + noise(security.id, 77) as f64 / 20.0)),
        ),
    ]
}
