//! Declares `fx(amount, from, to[, date])` to the planner. Rates come from a model's scope, so only we evaluate it.

use arrow::datatypes::DataType;
use datafusion::common::{Result, exec_err, plan_err};
use datafusion::logical_expr::{ColumnarValue, ScalarFunctionArgs, ScalarUDFImpl, Signature, Volatility};
use ruleoff_column::type_of;
use ruleoff_schema::Type;

use super::types::{as_number, decimal, digits};

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Fx(Signature);

impl Default for Fx {
    fn default() -> Fx {
        Fx(Signature::user_defined(Volatility::Immutable))
    }
}

impl ScalarUDFImpl for Fx {
    fn name(&self) -> &str {
        "fx"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn coerce_types(&self, types: &[DataType]) -> Result<Vec<DataType>> {
        let is_text = |ty: &DataType| type_of(ty) == Some(Type::Text);
        let is_date = |ty: &DataType| matches!(type_of(ty), Some(Type::Date | Type::Timestamp | Type::Text));
        match (types, types.first().and_then(as_number)) {
            ([_, from, to, date @ ..], Some(amount))
                if is_text(from) && is_text(to) && date.len() <= 1 && date.iter().all(is_date) =>
            {
                Ok([amount, from.clone(), to.clone(), DataType::Date32][..types.len()].to_vec())
            }
            _ => plan_err!("write fx(amount, from_currency, to_currency), with a date as a fourth argument if needed"),
        }
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        // A cross rate is the product of two plain decimals.
        Ok(types.first().and_then(digits).map_or(DataType::Float64, |(_, scale)| decimal(28, scale + 24)))
    }

    fn invoke_with_args(&self, _: ScalarFunctionArgs) -> Result<ColumnarValue> {
        exec_err!("fx() is for models only")
    }
}
