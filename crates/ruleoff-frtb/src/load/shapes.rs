//! A GIRR risk factor's Type decides what its vectors hold: an inflation delta is one amount, and a yield curve's has
//! tenors. So a load or an undo that changes the Type must not leave vectors that were made under the other.

use std::collections::BTreeMap;

use ruleoff_column::{Heading, Rows};
use ruleoff_load::extension::{Staged, all_stored, text_at};
use ruleoff_load::{LoadError, Result};
use ruleoff_schema::{Date, DateRange, EFFECTIVE_DATE};

use super::{MEASURE, RISK_CLASS, RISK_FACTOR, RISK_FACTORS, TRADE_ID};
use crate::classes::{Measure, RiskClass, is_flat};
use crate::derived::{AMOUNTS, TENORS, UNDERLYING_TENORS};

fn girr_factor(rows: &Rows, row: usize) -> Option<(Date, Measure, &str)> {
    text_at(rows, RISK_CLASS, row).filter(|&class| class == RiskClass::Girr.name())?;
    let measure = Measure::named(text_at(rows, MEASURE, row)?).filter(|&measure| measure != Measure::Curvature)?;
    Some((rows.get(EFFECTIVE_DATE)?.date(row)?, measure, text_at(rows, RISK_FACTOR, row)?))
}

fn types(factors: &Rows) -> BTreeMap<(Date, Measure, &str), Option<&str>> {
    let typed = |row| Some((girr_factor(factors, row)?, text_at(factors, "risk_factor_type", row)));
    (0..factors.len()).filter_map(typed).collect()
}

/// Whether a load could have made a stored vector for a risk factor of this Type.
fn fits(vectors: &Rows, row: usize, measure: Measure, ty: Option<&str>) -> bool {
    let has = |name| vectors.get(name).is_some_and(|tenors| !tenors.is_null(row));
    let count = vectors.get(AMOUNTS).and_then(|amounts| amounts.vector(row)).map_or(0, <[f64]>::len);
    match measure {
        Measure::Delta => is_flat(ty) == (!has(TENORS) && count == 1),
        _ => {
            is_flat(ty) || has(UNDERLYING_TENORS) || !has(TENORS) && count == RiskClass::Girr.vertex_count(measure, ty)
        }
    }
}

/// `sent` are the load's rows of `risk_factors`.
pub(super) fn check_shapes(staged: &mut Staged, sent: &Rows) -> Result<()> {
    let factors = staged.replacements.get(RISK_FACTORS).unwrap_or(sent).clone();
    let mut changed = types(&factors);
    let Some(dates) = DateRange::spanning(changed.keys().map(|&(date, ..)| date)) else { return Ok(()) };
    let stored = all_stored(staged.snapshot, &staged.project.tables[RISK_FACTORS], dates)?;
    let before = types(&stored);
    changed.retain(|key, ty| before.get(key).is_some_and(|&was| is_flat(was) != is_flat(*ty)));
    let mut batches: Vec<_> = changed.keys().map(|&(date, measure, _)| (date, measure)).collect();
    batches.dedup();
    for (date, measure) in batches {
        let table = &staged.project.tables[measure.table()];
        let mut headings = Heading::of_table(table);
        headings.retain(|heading| table.column(&heading.name).is_some_and(|column| !column.is_derived));
        staged.rely_on(&table.name);
        let pending = staged.batches(table);
        pending.look_at(DateRange::day(date))?;
        for batch in pending.keys().filter(|key| key.date == date) {
            let vectors = pending.read([batch], &headings)?;
            let misfit = (0..vectors.len()).find_map(|row| {
                let ty = *changed.get(&girr_factor(&vectors, row)?)?;
                (!fits(&vectors, row, measure, ty)).then_some((row, ty.unwrap_or("empty")))
            });
            if let Some((row, ty)) = misfit {
                let [factor, trade] = [RISK_FACTOR, TRADE_ID].map(|name| vectors.shown(row, name));
                return Err(LoadError::Refused {
                    message: format!(
                        "the Type of the GIRR risk factor {factor} on {date} cannot become {ty}: the vector of trade \
                         {trade} in {} was stored under another Type",
                        table.name
                    ),
                    hint: "load all vectors of that risk factor again, together and with the right Type".into(),
                });
            }
        }
    }
    Ok(())
}
