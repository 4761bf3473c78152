//! `frtb.parameters`: the built-in weights and correlations of the project's rules, and beside them its own.

use std::sync::Arc;

use datafusion::datasource::ViewTable;
use datafusion::error::Result;
use ruleoff_column::{Column, Rows};
use ruleoff_schema::{EFFECTIVE_DATE, Parameter, Type};

use super::Reader;
use super::scan::Scanned;

pub(super) const NAME: &str = "parameters";

pub(super) async fn view(reader: &Arc<Reader>) -> Result<ViewTable> {
    let (context, built_in) = (crate::session::context(reader)?, rows(&reader.mart.project.capital.parameters()));
    let built_in =
        context.read_table(Arc::new(Scanned::new(built_in.headings(), move |_, _| Ok(vec![built_in.clone()]))))?;
    let own = "select risk_class, parameter, bucket, label, value, paragraph, effective_date, end_date, source from frtb.own_parameters";
    Ok(ViewTable::new(built_in.union(context.sql(own).await?)?.into_unoptimized_plan(), None))
}

fn rows(all: &[Parameter]) -> Rows {
    let texts =
        |name, text: fn(&Parameter) -> &str| (name, Type::Text, Column::from_texts(all.iter().map(text).map(Some)));
    let columns = [
        texts("risk_class", |known| known.risk_class),
        texts("parameter", |known| known.name),
        texts("bucket", |known| known.bucket),
        texts("label", |known| known.label),
        ("value", Type::Double, Column::from_doubles(all.iter().map(|known| Some(known.value)))),
        texts("paragraph", |known| known.paragraph),
        (EFFECTIVE_DATE, Type::Date, Column::whole(all.iter().map(|known| known.effective_date.days()).collect())),
        ("end_date", Type::Date, Column::all_null(Type::Date, all.len())),
        texts("source", |_| "built-in"),
    ];
    super::system::rows(all.len(), columns)
}
