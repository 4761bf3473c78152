//! `frtb.delta_details` and its kin: each vector beside its trade, its desk on that date, and its descriptions.
//! Every join is a left one, so that a vector which lacks any of those still counts.

use std::sync::Arc;

use datafusion::catalog::{MemorySchemaProvider, SchemaProvider};
use datafusion::datasource::ViewTable;
use datafusion::error::Result;

use super::warehouse::{self, Sources};
use super::{CATALOG, Reader};

pub(super) const NAMES: [&str; 3] = ["delta_details", "vega_details", "curvature_details"];

pub(super) async fn view(reader: &Arc<Reader>, name: &str) -> Result<ViewTable> {
    let (context, best, measure) =
        (crate::session::context(reader)?, MemorySchemaProvider::new(), name.trim_end_matches("_details"));
    for table in [measure, "trades"] {
        best.register_table(table.into(), Arc::new(warehouse::table(reader, &format!("frtb.{table}"), Sources::Best)))?;
    }
    context.catalog(CATALOG).map(|catalog| catalog.register_schema("best", Arc::new(best))).transpose()?;
    let present_value = ", fx(case when not v.pv_applied then t.present_value end, coalesce(t.pv_currency, v.currency),
        v.currency, v.effective_date) as present_value";
    let query = format!(
        "select v.*, t.book, b.desk, b.path as book_path, t.legal_entity, f.risk_factor_type, f.underlying, u.bucket {}
        from best.{measure} v
        left join frtb.risk_factors f on f.effective_date = v.effective_date and f.risk_class = v.risk_class
            and f.risk_factor = v.risk_factor and f.measure = v.measure
        left join frtb.underlyings u on u.effective_date = f.effective_date and u.risk_class = f.risk_class
            and u.underlying = f.underlying
        left join best.trades t on t.entity_id = v.entity_id and t.effective_date = v.effective_date
            and t.trade_id = v.trade_id
        left join frtb.books b on b.book = t.book and v.effective_date
            between coalesce(b.effective_date, v.effective_date) and coalesce(b.end_date, v.effective_date)",
        if measure == "curvature" { present_value } else { "" }
    );
    Ok(ViewTable::new(context.state().create_logical_plan(&query).await?, None))
}
