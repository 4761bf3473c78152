//! The functions of a query that read reference tables: `fx` and `vertices_of`.

use std::sync::{Arc, OnceLock};

use datafusion::logical_expr::ScalarUDF;
use datafusion::prelude::SessionContext;
use parking_lot::Mutex;
use ruleoff_column::{Column, NO_ROW, SortKeys};
use ruleoff_expr::{ColumnFunction, Failure, Fx};
use ruleoff_mart::RateBoard;
use ruleoff_schema::DateRange;
use ruleoff_schema::Type::{Date, Text, Vector};
use ruleoff_store::{Timeline, key_column};

use super::Reader;

pub(super) fn register(context: &SessionContext, reader: &Arc<Reader>) {
    let (shared, board) = (reader.clone(), OnceLock::new());
    let rate = move |from: &str, to: &str, date| {
        let via = &shared.mart.project.fx_via;
        let read = || Ok(Mutex::new(RateBoard::new(shared.timeline("fx_rates")?.into(), via.clone())));
        board.get_or_init(read).as_ref().map_err(|error: &String| Failure(error.clone()))?.lock().rate(from, to, date)
    };
    context.register_udf(ScalarUDF::new_from_impl(Fx::with_rates(rate)));

    let (shared, timeline) = (reader.clone(), OnceLock::new());
    let usage = "vertices_of(parameter_set, risk_class, measure, date)";
    context.register_udf(ScalarUDF::new_from_impl(ColumnFunction::new(
        usage,
        &[Text, Text, Text, Date],
        Vector,
        move |all| {
            let timeline = timeline.get_or_init(|| shared.timeline("frtb.vertices")).as_ref()?;
            let (keys, distinct) = (key_column(&all[..3]), SortKeys::of(all[0].len(), all).groups());
            let span = |row: usize| Some(timeline.find(timeline.key(keys.text(row)?)?, all[3].date(row)?));
            let spans: Vec<u32> = distinct.first_rows.iter().map(|&row| span(row as usize).unwrap_or(NO_ROW)).collect();
            let vertices =
                timeline.rows().get("vertices").map_or(Column::all_null(Vector, spans.len()), |all| all.take(&spans));
            Ok(vertices.take(&distinct.ids))
        },
    )));
}

impl Reader {
    fn timeline(&self, table: &str) -> Result<Timeline, String> {
        let (rule, table) = (self.mart.project.source_rule(table, None), &self.mart.project.tables[table]);
        Timeline::whole(&self.snapshot, table, rule, DateRange::ALL).map_err(|error| error.to_string())
    }
}
