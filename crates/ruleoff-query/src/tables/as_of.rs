//! `as_of('securities', date '2024-01-31')`: one row per key on a date, through the source rule.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::catalog::{TableFunctionArgs, TableFunctionImpl, TableProvider};
use datafusion::common::{ScalarValue, exec_err, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::Expr;
use ruleoff_column::Heading;
use ruleoff_schema::{Date, DateRange, Kind, suggestion};
use ruleoff_store::{Timeline, TimelineSpec};

use super::scan::Scanned;
use super::{Reader, external};

#[derive(Debug)]
pub(super) struct AsOf(pub Arc<Reader>);

impl TableFunctionImpl for AsOf {
    fn call_with_args(&self, call: TableFunctionArgs) -> Result<Arc<dyn TableProvider>> {
        let usage = "write as_of('securities', date '2024-01-31')";
        let [Expr::Literal(name, _), Expr::Literal(date, _)] = call.exprs() else { return plan_err!("{usage}") };
        let written = date.try_as_str().flatten().map(|text| ScalarValue::from(ruleoff_expr::day_as_written(text)));
        let date = Some(written.as_ref().unwrap_or(date))
            .filter(|date| !date.data_type().is_numeric())
            .and_then(|date| date.cast_to(&DataType::Date32).ok());
        let (Some(Some(name)), Some(ScalarValue::Date32(Some(days)))) = (name.try_as_str(), date) else {
            return plan_err!("{usage}");
        };
        let (project, date, snapshot) = (&self.0.mart.project, Date(days), self.0.snapshot.clone());
        let references = || project.tables.values().filter(|table| table.kind == Kind::Reference);
        let Some(table) = references().find(|table| table.name == name).cloned() else {
            return plan_err!(
                "there is no reference table `{name}`: {}",
                suggestion(name, references().map(|table| table.name.as_str()))
            );
        };
        let rule = project.source_rule(name, None);
        let reader = self.0.clone();
        Ok(Arc::new(Scanned::new(Heading::of_table(&table), move |wanted, _| {
            let columns = reader.with_entity(&table, wanted).into_iter().map(|heading| heading.name).collect();
            let spec = TimelineSpec::new(&table, rule.clone(), columns, DateRange::day(date));
            let timeline = Timeline::read(&snapshot, &table, &spec).map_err(external)?;
            let spans: Vec<u32> = timeline
                .spans_on(date)
                .filter(|&span| reader.is_visible(&table, timeline.rows(), span as usize))
                .collect();
            match wanted.iter().find_map(|heading| spans.iter().find_map(|&span| timeline.dispute(&heading.name, span)))
            {
                Some(dispute) => exec_err!("{dispute}"),
                None => Ok(vec![reader.visible(&table, timeline.rows(), spans.into_iter())]),
            }
        })))
    }
}
