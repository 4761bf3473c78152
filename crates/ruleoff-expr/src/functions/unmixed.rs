//! In a model's query, a total over both nulls and values is an error, as it is in a field.

use arrow::array::{Array, AsArray};
use arrow::datatypes::{DataType, Int64Type};
use datafusion::common::{Result, exec_err};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};

/// What SQL's totals do with a null among values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MixedNulls {
    Skipped,
    Refused,
}

/// `total`, unless it has a value and `nulls` counts any. `term` is what it was taken of.
pub fn unmixed(total: Expr, nulls: Expr, term: &Expr) -> Expr {
    let function = Unmixed(term.schema_name().to_string(), Signature::any(2, Volatility::Immutable));
    ScalarUDF::new_from_impl(function).call(vec![total, nulls])
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Unmixed(String, Signature);

impl ScalarUDFImpl for Unmixed {
    fn name(&self) -> &str {
        "unmixed"
    }

    fn signature(&self) -> &Signature {
        &self.1
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        Ok(types[0].clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let arrays = ColumnarValue::values_to_arrays(&call.args)?;
        let (totals, nulls) = (&arrays[0], arrays[1].as_primitive::<Int64Type>());
        if nulls.iter().enumerate().any(|(row, nulls)| nulls > Some(0) && totals.is_valid(row)) {
            let advice = "use coalesce() or a filter clause if that is meant";
            return exec_err!("a total of `{}` mixes nulls with values, and would leave rows out; {advice}", self.0);
        }
        Ok(call.args[0].clone())
    }
}
