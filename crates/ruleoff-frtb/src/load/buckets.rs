//! The bucket of an underlying that was sent without one.

use ruleoff_column::{Column, NO_ROW, Rows};
use ruleoff_load::Result;
use ruleoff_schema::{EFFECTIVE_DATE, Type};
use ruleoff_store::{Timeline, key_column};

use super::RISK_CLASS;
use crate::classes::{BCBS, RiskClass};

pub(crate) const BUCKET: &str = "bucket";

/// The bucket files' tables. The last has the lines for one class of credit, and those of other parameter sets.
pub(crate) const TABLES: [&str; 3] = ["frtb.equity_buckets", "frtb.csr_buckets", "frtb.buckets"];

const ANY: &str = "ANY";

/// The key is `first`, and then the underlying's columns `by`. The row that names most of those counts and, of two that
/// name as much, the one that names the sector.
fn looked_up(underlyings: &Rows, first: &[Column], by: &[&str], timeline: &Timeline) -> Result<Column> {
    let (len, dates) = (underlyings.len(), underlyings.column(EFFECTIVE_DATE)?);
    let in_capitals =
        |name: &&str| Column::from_texts((0..len).map(|row| underlyings.get(name)?.text(row).map(str::to_uppercase)));
    let (parts, mut spans): (Vec<Column>, _) = (by.iter().map(in_capitals).collect(), vec![NO_ROW; len]);
    let mut wildcards: Vec<u32> = (0..1 << by.len()).collect();
    wildcards.sort_by_key(|wildcards| wildcards.count_ones());
    for wildcards in wildcards {
        let part =
            |index: usize| if wildcards >> index & 1 == 1 { Column::of_text(ANY, len) } else { parts[index].clone() };
        let keys = key_column(&first.iter().cloned().chain((0..by.len()).map(part)).collect::<Vec<_>>());
        for (row, span) in spans.iter_mut().enumerate().filter(|(_, span)| **span == NO_ROW) {
            let key = keys.text(row).and_then(|key| timeline.key(key));
            *span = key.zip(dates.date(row)).map_or(NO_ROW, |(key, date)| timeline.find(key, date));
        }
    }
    Ok(timeline.rows().column(BUCKET)?.take(&spans))
}

/// `timelines` are those of [`TABLES`]. The bucket of an interest rate or an exchange rate is its currency.
pub(crate) fn of(underlyings: &Rows, timelines: &[Timeline]) -> Result<Column> {
    if underlyings.is_empty() {
        return Ok(Column::all_null(Type::Text, 0));
    }
    let (of_equity, of_credit) =
        (["equity_market_cap", "equity_economy", "equity_sector"], ["csr_quality", "csr_sector"]);
    let all = |text| Column::of_text(text, underlyings.len());
    let own_class = [all(BCBS), underlyings.column(RISK_CLASS)?.clone(), all(ANY), all(ANY)];
    let equity = looked_up(underlyings, &[], &of_equity, &timelines[0])?;
    let credit = looked_up(underlyings, &own_class, &of_credit, &timelines[2])?
        .or(Type::Text, &looked_up(underlyings, &[], &of_credit, &timelines[1])?);
    let text = |name: &str, row: usize| underlyings.get(name)?.text(row);
    Ok(Column::from_texts((0..underlyings.len()).map(|row| {
        text("sent_bucket", row).or_else(|| match RiskClass::named(text(RISK_CLASS, row)?)? {
            RiskClass::Girr => text("girr_currency", row),
            RiskClass::Fx => text("underlying", row),
            RiskClass::Equity => equity.text(row),
            class => credit.text(row).filter(|_| class.is_csr()),
        })
    })))
}
