//! The functions with which clients ask about their connection.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::{ScalarValue, plan_datafusion_err};
use datafusion::logical_expr::{ColumnarValue, ScalarUDF, Volatility, create_udf};
use parking_lot::Mutex;
use ruleoff_query::CATALOG;

use super::settings::{SERVER_VERSION, Settings};
use crate::Error;

fn constant(name: &str, value: impl Into<ScalarValue>) -> ScalarUDF {
    let value = value.into();
    create_udf(name, Vec::new(), value.data_type(), Volatility::Stable, Arc::new(move |_| Ok(value.clone().into())))
}

/// Its arguments must be constants, and are given as text.
fn of_settings(
    name: &str,
    arguments: &[DataType],
    volatility: Volatility,
    call: impl Fn(&[String]) -> crate::Result<String> + Send + Sync + 'static,
) -> ScalarUDF {
    let text = |argument: &ColumnarValue| match argument {
        ColumnarValue::Scalar(value) => Ok(value.to_string()),
        ColumnarValue::Array(_) => Err(Error::wrong("a setting's name and value must be constants")),
    };
    let evaluate = move |arguments: &[ColumnarValue]| {
        let value = arguments.iter().map(text).collect::<crate::Result<Vec<_>>>().and_then(|texts| call(&texts));
        Ok(ScalarValue::from(value.map_err(|failure| plan_datafusion_err!("{}", failure.message))?).into())
    };
    create_udf(name, arguments.into(), DataType::Utf8, volatility, Arc::new(evaluate))
}

pub fn of_connection(user: &str, process_id: i32, schema: &str, settings: &Arc<Mutex<Settings>>) -> Vec<ScalarUDF> {
    let (read, changed, text) = (settings.clone(), settings.clone(), DataType::Utf8);
    vec![
        constant("version", format!("PostgreSQL {SERVER_VERSION}")),
        constant("current_database", CATALOG).with_aliases(["current_catalog"]),
        constant("current_schema", schema),
        constant("current_user", user).with_aliases(["session_user", "user"]),
        constant("pg_backend_pid", process_id),
        constant("pg_is_in_recovery", false),
        constant("pg_advisory_unlock_all", ""),
        of_settings("current_setting", std::slice::from_ref(&text), Volatility::Stable, move |name| {
            Ok(read.lock().get(&name[0])?.into())
        }),
        of_settings("set_config", &[text.clone(), text, DataType::Boolean], Volatility::Volatile, move |given| {
            changed.lock().set(&given[0], Some(&given[1]), given[2] == "true").map(|()| given[1].clone())
        }),
    ]
}
