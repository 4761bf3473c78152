//! Tells what a file's columns are by their names and their cells, and from that which table the file is for.

use std::collections::BTreeMap;

use ruleoff_schema::{EFFECTIVE_DATE, Kind, Project, SECURITY_ID, Table, Type};

use super::sample::Sample;
use crate::format::header::squashed;

/// What providers call our columns, best first. A column's own name comes before any, unless it is listed. A `*` stands for any end.
const SYNONYMS: [(&str, &str); 22] = [
    (
        "entity_id",
        "fund_id fund_code fund fund_ticker portfolio_id portfolio_code portfolio account_id account_number account entity",
    ),
    (
        "effective_date",
        "as_of_date as_of position_date valuation_date price_date trade_date booking_date transaction_date report_date nav_date date date1 observation_date datum data fecha timestamp",
    ),
    (
        "quantity",
        "shares shares_held number_of_shares no_of_shares shares_par_value units units_held qty nominal nominale par_value position face_amount anzahl aantal balance",
    ),
    (
        "market_value",
        "market_value_base base_market_value market_value_usd val_usd mv market_value* market_fair_value* fair_value* position_value marktwert* valore_di_mercato valeur_de_marché value",
    ),
    ("market_value_local", "local_market_value"),
    ("book_cost", "cost book_value cost_basis"),
    (
        "price",
        "close adj_close close_price closing_price px_last last_price last trade_price local_price mark_price settle px kurs koers prezzo",
    ),
    ("currency", "ccy local_currency currency_code cur_cd market_currency währung valuta valuta_di_mercato"),
    (
        "name",
        "security_name company security_description name_of_issuer name_of_the_instrument instrument_name holdings nome bezeichnung product description",
    ),
    ("sector", "gics_sector sector_classification settore sektor"),
    ("country", "location trade_country_name area_geografica"),
    ("asset_class", "asset_category anlageklasse"),
    ("trade_id", "trade_number trade_ref ticket"),
    ("transaction_id", "transaction_ref"),
    ("trade_type", "buy_sell direction action transaction_type"),
    ("cash_type", "transaction_type type action"),
    ("description", "narrative omschrijving verwendungszweck"),
    ("settle_date", "settlement_date"),
    ("value_date", "valutadatum"),
    ("amount", "proceeds amount net_amount net_cash betrag bedrag mutatie importo"),
    ("net_assets", "nav total_net_assets"),
    ("rate", "fx_rate exchange_rate"),
];

/// What may name a security, best first.
const IDENTIFIERS: &str = "security_identifier instrument_id asset_id identifier cusip isin sedol ticker symbol ticker* issuer_ticker security";

/// For finding a header among titles.
pub(super) fn known_names(project: &Project) -> Vec<&str> {
    let theirs = SYNONYMS
        .iter()
        .map(|(_, names)| *names)
        .chain([IDENTIFIERS])
        .flat_map(str::split_whitespace)
        .map(|name| name.trim_end_matches('*'));
    project.tables.values().flat_map(Table::column_names).chain(theirs).collect()
}

impl Sample {
    fn named<'s>(&'s self, own: &'s str, others: &'s str) -> impl Iterator<Item = usize> + 's {
        let places = move |name: &str| {
            let (wanted, is_start) = (squashed(name), name.ends_with('*'));
            (0..self.names.len()).filter(move |&place| {
                if is_start { self.squashed[place].starts_with(&wanted) } else { self.squashed[place] == wanted }
            })
        };
        [own]
            .into_iter()
            .filter(move |own| !others.split_whitespace().any(|other| other == *own))
            .chain(others.split_whitespace())
            .flat_map(places)
    }

    /// Best first.
    pub fn identifiers(&self) -> Vec<usize> {
        let mut places = Vec::new();
        self.named(SECURITY_ID, IDENTIFIERS).for_each(|place| {
            places.extend((!places.contains(&place) && self.filled(place).next().is_some()).then_some(place))
        });
        places
    }

    /// The file's column for one of ours, if it has one whose cells suit the type.
    pub fn role(&self, column: &str, ty: Type) -> Option<usize> {
        if column == SECURITY_ID {
            return self.identifiers().first().copied();
        }
        let others = SYNONYMS.iter().find(|(ours, _)| *ours == column).map_or("", |(_, theirs)| theirs);
        // An amount may stand under an empty header, after its currency.
        let beside = |place: usize| {
            if ty.is_number() && self.has_currencies(place) && self.names.get(place + 1).is_some_and(String::is_empty) {
                place + 1
            } else {
                place
            }
        };
        let suits = |&place: &usize| match ty {
            Type::Date | Type::Timestamp => self.has_dates(place),
            _ => !ty.is_number() || self.has_numbers(place),
        };
        let found = self.named(column, others).map(beside).find(suits);
        let before_amount = || {
            self.role("amount", Type::DECIMAL)
                .filter(|&amount| self.names[amount].is_empty())
                .and_then(|amount| amount.checked_sub(1))
        };
        found.or_else(|| (column == "currency").then(before_amount).flatten())
    }

    /// A table's columns that the file seems to have, each with its place.
    pub fn roles<'t>(&self, table: &'t Table) -> BTreeMap<&'t str, usize> {
        table
            .columns
            .iter()
            .filter_map(|column| Some((column.name.as_str(), self.role(&column.name, column.ty)?)))
            .collect()
    }

    /// The one column of numbers, where a file has just that and its dates.
    pub fn series(&self) -> Option<usize> {
        let date = self.role(EFFECTIVE_DATE, Type::Date).filter(|_| self.names.len() == 2)?;
        Some(1 - date).filter(|&place| self.has_numbers(place))
    }

    /// The currencies that a series is the rate of, if its header tells: `EUR/USD`, or the Federal Reserve's `DEXUSEU`.
    pub fn pair(&self) -> Option<[String; 2]> {
        const CODES: &str = "US:USD EU:EUR UK:GBP JP:JPY SZ:CHF CA:CAD AL:AUD NZ:NZD SD:SEK NO:NOK DN:DKK CH:CNY HK:HKD SI:SGD IN:INR KO:KRW MX:MXN BZ:BRL SF:ZAR";
        let (name, codes) =
            (self.squashed[self.series()?].to_uppercase(), || CODES.split(' ').filter_map(|pair| pair.split_once(':')));
        let code =
            |part: &str| codes().find(|&(short, code)| short == part || code == part).map(|(_, code)| code.to_string());
        let (from, to) = match name.strip_prefix("DEX") {
            Some(countries) => countries.split_at_checked(2).map(|(to, from)| (from, to))?,
            None => name.split_at_checked(3)?,
        };
        Some([code(from)?, code(to)?])
    }

    pub fn table<'p>(&self, project: &'p Project) -> &'p Table {
        let has =
            |column: &str| self.role(column, if column.ends_with("date") { Type::Date } else { Type::Text }).is_some();
        let has_number = |column: &str| self.role(column, Type::DECIMAL).is_some();
        let tables = || {
            project
                .tables
                .values()
                .filter(|table| table.is_open_to_files() && table.rolls_up_into.is_none() && !table.name.contains('.'))
        };
        let own_names =
            |table: &Table| table.column_names().filter(|name| self.squashed.contains(&squashed(name))).count();
        let has_key = |table: &Table| {
            table.key.iter().all(|key| {
                self.squashed.contains(&squashed(key))
                    || table.column(key).is_some_and(|column| column.default.is_some())
            })
        };
        let is_in_its_words = |table: &&Table| has_key(table) && own_names(table) * 5 >= self.names.len() * 4;
        let is_of_deals =
            has("trade_id") || has("trade_type") || has("settle_date") || self.squashed.contains(&"tradedate".into());
        let name = match () {
            () if has_number("quantity")
                && (is_of_deals || has_number("amount") && has(EFFECTIVE_DATE))
                && !has_number("market_value") =>
            {
                "trades"
            }
            () if has_number("quantity") || has_number("market_value") && !self.identifiers().is_empty() => "positions",
            () if has_number("amount") && has(EFFECTIVE_DATE) => "cash",
            () if has_number("rate") && has("from_currency") || self.pair().is_some() => "fx_rates",
            () if has_number("net_assets") => "nav",
            () if has_number("price") || self.series().is_some() => "prices",
            () => "",
        };
        let score = |table: &&Table| {
            let roles = self.roles(table);
            (
                roles.keys().any(|column| table.is_key(column)),
                roles.keys().filter(|column| table.is_attribute(column)).count(),
                table.kind == Kind::Snapshot && table.name == "positions",
            )
        };
        let by_names = tables()
            .filter(is_in_its_words)
            .max_by_key(|table| (own_names(table), table.name == name, !table.key.is_empty()));
        by_names.or(project.tables.get(name)).or(tables().max_by_key(score)).unwrap_or(&project.tables["positions"])
    }
}
