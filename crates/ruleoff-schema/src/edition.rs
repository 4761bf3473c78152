//! The rules by which stored rows are read have changed once, and history must not change with them.
//!
//! A store is upgraded by a commit. Each commit before that one is still read by the first edition of the rules, so
//! `--as-known`, `explain` and a back-fill see what the cells of those days saw. To staleness the upgrade is one more
//! change, which makes stale just the cells whose values it moves.
//!
//! ```text
//!                                 first                      current
//! rows that expire                best source                latest date, then best source
//! a stated end                    expires all the same       holds through that end
//! a row without its quote         hides older ones           is no row
//! a missing price_multiplier      1                          follows from the instrument
//! a source's name in a rule       as it is spelled           in any case
//! fx                              by date                    by date and source; knows hundredths
//! a change of base currency       ignored                    converts earlier amounts
//! a composite's own events        replace its members'       as `own_events` says
//! ```

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Edition {
    First,
    #[default]
    Current,
}

/// A project may have had columns of its own by these names, and no cell of the first edition read the built-in ones.
const LATER_COLUMNS: &[(&str, &str)] = &[
    ("securities", "instrument"),
    ("securities", "primary_exchange"),
    ("securities", "quantity_scale"),
    ("positions", "weight_pct"),
    ("prices", "exchange"),
    ("prices", "reason"),
    ("close_lots", "buy_lot_number"),
    ("fx_rates", "reason"),
    ("nav", "other_net_assets"),
    ("entities", "own_events"),
    ("positions", "factor"),
    ("prices", "open_price"),
    ("prices", "high_price"),
    ("prices", "low_price"),
    ("cash", "account_id"),
    ("cash", "value_date"),
    ("cash", "reference"),
    ("cash", "description"),
    ("cash", "statement_id"),
];

/// It may have had a table or a model by one of these names, too. That then takes the place of the built-in table.
pub(crate) const LATER_TABLES: [&str; 5] =
    ["accounts", "cash_balances", "entity_identifiers", "exchange_prices", "trade_quotes"];

pub(crate) fn is_later_column(table: &str, column: &str) -> bool {
    LATER_COLUMNS.contains(&(table, column))
}

/// The default that a built-in column had in the first edition, and has lost. Fingerprints keep it, or else every cell
/// that reads the column would count as defined anew.
pub(crate) fn former_default(table: &str, column: &str) -> Option<&'static str> {
    ((table, column) == ("securities", "price_multiplier")).then_some("1")
}

/// Whether a table's `quote` is as it comes. That is part of the edition, and of no definition.
pub(crate) fn is_built_in_quote(table: &str, quote: &[String]) -> bool {
    match table {
        "prices" => quote == ["price"],
        "fx_rates" => quote == ["rate"],
        _ => quote.is_empty(),
    }
}
