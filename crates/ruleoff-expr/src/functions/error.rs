//! Declares `error(text)` to the planner. It stands in a branch of a model's `case`, and fails the cell if a row comes to it.

use arrow::datatypes::DataType;
use datafusion::common::{Result, exec_err};
use datafusion::logical_expr::{ColumnarValue, ScalarFunctionArgs, ScalarUDFImpl, Signature, Volatility};

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Raise(Signature);

impl Default for Raise {
    fn default() -> Raise {
        Raise(Signature::string(1, Volatility::Immutable))
    }
}

impl ScalarUDFImpl for Raise {
    fn name(&self) -> &str {
        "error"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    /// Like `null`, it takes the type of the other branches.
    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Null)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        match super::of_columns::columns_of(&call)?.first().filter(|_| call.number_rows > 0) {
            Some(message) => exec_err!("{}", message.text(0).unwrap_or("error")),
            None => Ok(ColumnarValue::Array(arrow::array::new_null_array(&DataType::Null, 0))),
        }
    }
}
