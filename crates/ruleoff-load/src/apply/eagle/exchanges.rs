//! `prices` has one quote for a security, source and date, and Eagle has one for each exchange. Where several exchanges
//! quote, in one load or in several, the primary exchange's counts. `exchange_prices` has them all.

use std::collections::{BTreeMap, BTreeSet};

use ruleoff_column::Rows;
use ruleoff_schema::{DateRange, EFFECTIVE_DATE, SECURITY_ID, listed};

use super::{incomplete, sent_rows};
use crate::delivery::Delivery;
use crate::error::Result;
use crate::report::Reject;
use crate::rows::text_at;
use crate::staged::Staged;
use crate::staged::reference::{all_stored, stored_rows};
use crate::staged::resolve::SECURITIES;

const PRICES: &str = "prices";
const EXCHANGE_PRICES: &str = "exchange_prices";
const EXCHANGE: &str = "exchange";

/// The values that `column` has, by the description of the columns `by`.
fn values(parts: &[Rows], by: &[&str], column: &str) -> BTreeMap<String, BTreeSet<String>> {
    let mut values: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
    for rows in parts {
        for (row, value) in (0..rows.len()).filter_map(|row| Some((row, text_at(rows, column, row)?))) {
            values.entry(rows.describe(row, by)).or_default().insert(value.into());
        }
    }
    values
}

#[tracing::instrument(level = "debug", skip_all)]
pub(crate) fn choose_exchanges<'a>(staged: &mut Staged<'a>, files: &mut [Vec<Delivery<'a>>]) -> Result<()> {
    if incomplete(files, PRICES).is_empty() {
        return Ok(());
    }
    let quotes = staged.project.built_in_table(EXCHANGE_PRICES).map(|_| EXCHANGE_PRICES);
    for name in [PRICES].into_iter().chain(quotes) {
        incomplete(files, name).into_iter().try_for_each(|delivery| staged.resolve(delivery))?;
    }
    let (table, sent) = (&staged.project.tables[PRICES], sent_rows(staged, files, PRICES)?);
    let (identity, dates) = (table.identity(), sent.column(EFFECTIVE_DATE)?);
    let Some(dates) = DateRange::spanning((0..sent.len()).filter_map(|row| dates.date(row))) else { return Ok(()) };
    let mut contested = values(&[stored_rows(staged.snapshot, table, &sent, dates)?, sent], &identity, EXCHANGE);
    contested.retain(|_, exchanges| exchanges.len() > 1);
    staged.changes.tables_read.extend([PRICES.into(), SECURITIES.into()]);
    if contested.is_empty() {
        return Ok(());
    }
    let master = all_stored(staged.snapshot, &staged.project.tables[SECURITIES], DateRange::ALL)?;
    let mut primaries = values(&[master], &[SECURITY_ID], "primary_exchange");
    let told = [SECURITIES]
        .into_iter()
        .chain(quotes)
        .map(|name| sent_rows(staged, files, name))
        .collect::<Result<Vec<_>>>()?;
    primaries.extend(values(&told, &[SECURITY_ID], "primary_exchange"));
    // The exchanges that quote against a row, and the one that counts.
    let contest = |rows: &Rows, row| {
        let exchanges = text_at(rows, EXCHANGE, row).and(contested.get(&rows.describe(row, &identity)))?;
        let primary = primaries.get(&rows.describe(row, [SECURITY_ID])).filter(|primaries| primaries.len() == 1);
        Some((exchanges, primary.and_then(BTreeSet::first).filter(|&primary| exchanges.contains(primary))))
    };
    incomplete(files, PRICES).into_iter().try_for_each(|delivery| {
        delivery.revise(staged.snapshot.store(), |rows| {
            let counts = |&row: &u32| {
                let primary = contest(rows, row as usize).and_then(|(_, primary)| primary);
                primary.is_none_or(|primary| text_at(rows, EXCHANGE, row as usize) == Some(primary))
            };
            *rows = rows.take(&(0..rows.len() as u32).filter(counts).collect::<Vec<_>>());
            let undecided = |row| {
                let (exchanges, _) = contest(rows, row).filter(|(_, primary)| primary.is_none())?;
                let [security, date] = [SECURITY_ID, EFFECTIVE_DATE].map(|name| rows.shown(row, name));
                let message = format!(
                    "{security} has prices for {date} on the exchanges {}, and none is known to be its primary one",
                    listed(exchanges)
                );
                Some((row, Reject::new(message, "send its primaryExchangeCode, with the price or in a genericSMF")))
            };
            Ok((0..rows.len()).filter_map(undecided).collect())
        })
    })
}
