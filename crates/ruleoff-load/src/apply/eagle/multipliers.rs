//! A security's `price_multiplier` is the product of two elements. An update that has one of them must not lose the other:
//! `priceMultiplier` 1 on its own would make an option on 100 shares one on a single share.

use std::collections::BTreeMap;

use ruleoff_column::Rows;
use ruleoff_schema::{DateRange, EFFECTIVE_DATE, SECURITY_ID, SOURCE};
use ruleoff_store::Stated;

use super::incomplete;
use crate::delivery::Delivery;
use crate::eagle::section::QUANTITY_SCALE;
use crate::error::Result;
use crate::report::Reject;
use crate::rows::{LACKING_FACTOR, text_at};
use crate::staged::Staged;
use crate::staged::reference::stored_rows;
use crate::staged::resolve::SECURITIES;

const MULTIPLIER: &str = "price_multiplier";

/// The product and the scale. They are only compared, so doubles will do.
fn factors(rows: &Rows, row: usize) -> (Option<f64>, f64) {
    let number = |name| rows.shown(row, name).parse::<f64>().ok();
    (number(MULTIPLIER), number("quantity_scale").unwrap_or(1.0))
}

#[tracing::instrument(level = "debug", skip_all)]
pub(crate) fn check_multipliers<'a>(staged: &mut Staged<'a>, files: &mut [Vec<Delivery<'a>>]) -> Result<()> {
    for delivery in incomplete(files, SECURITIES) {
        staged.resolve(delivery)?;
        let sent = delivery.rows.whole(staged.snapshot.store())?;
        let stored = stored_rows(staged.snapshot, delivery.table, &sent, DateRange::ALL)?;
        let mut latest = BTreeMap::new();
        for row in stored.sort_keys([EFFECTIVE_DATE]).order().into_iter().map(|row| row as usize) {
            if let (Some(product), scale) = factors(&stored, row) {
                latest.insert(stored.describe(row, [SECURITY_ID, SOURCE]), (product, scale));
            }
        }
        delivery.revise(staged.snapshot.store(), |rows| {
            let fault = |row| {
                let lacking = text_at(rows, LACKING_FACTOR, row)?;
                let &(product, scale) = latest.get(&rows.describe(row, [SECURITY_ID, SOURCE]))?;
                let is_lost = match factors(rows, row) {
                    (Some(sent), sent_scale) if lacking != QUANTITY_SCALE => {
                        (sent * scale / (product * sent_scale) - 1.0).abs() > 1e-12
                    }
                    // An empty scale would empty the product.
                    (None, _) if lacking != QUANTITY_SCALE && Stated::new(rows, MULTIPLIER).by(row) => true,
                    _ => scale != 1.0,
                };
                let security = rows.shown(row, SECURITY_ID);
                let message =
                    format!("it has no {lacking}, which the stored multiplier {product} of {security} depends on");
                is_lost.then(|| (row, Reject::new(message, "send priceMultiplier and quantityScale together")))
            };
            Ok((0..rows.len()).filter_map(fault).collect())
        })?;
    }
    Ok(())
}
