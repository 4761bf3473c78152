//! Declares to DataFusion a function that is written for our own columns.

use std::fmt;
use std::hash::{Hash, Hasher};

use arrow::datatypes::DataType;
use datafusion::common::{Result, exec_datafusion_err, plan_err};
use datafusion::logical_expr::{ColumnarValue, ScalarFunctionArgs, ScalarUDFImpl, Signature, Volatility};
use ruleoff_column::{Column, arrow_type, type_of};
use ruleoff_schema::Type;

type Body = dyn Fn(&[Column]) -> std::result::Result<Column, String> + Send + Sync;

pub struct ColumnFunction {
    /// `name(first, second[, third])`, where the last may be left out if it is in brackets.
    usage: &'static str,
    parameters: &'static [Type],
    result: Type,
    body: Box<Body>,
    signature: Signature,
}

impl ColumnFunction {
    pub fn new(
        usage: &'static str,
        parameters: &'static [Type],
        result: Type,
        body: impl Fn(&[Column]) -> std::result::Result<Column, String> + Send + Sync + 'static,
    ) -> ColumnFunction {
        let signature = Signature::user_defined(Volatility::Immutable);
        ColumnFunction { usage, parameters, result, body: Box::new(body), signature }
    }
}

pub(super) fn columns_of(call: &ScalarFunctionArgs) -> Result<Vec<Column>> {
    let column = |value: &ColumnarValue| {
        Ok(match value {
            ColumnarValue::Array(array) => Column::from_arrow(array)?,
            ColumnarValue::Scalar(scalar) => Column::from_arrow(&scalar.to_array()?)?.repeated(0, call.number_rows),
        })
    };
    call.args.iter().map(column).collect()
}

/// Whether it is a list of any kind of number.
pub(super) fn is_vector(data_type: &DataType) -> bool {
    matches!(data_type, DataType::List(item) if item.data_type().is_numeric() || item.data_type().is_null())
}

impl ScalarUDFImpl for ColumnFunction {
    fn name(&self) -> &str {
        self.usage.split('(').next().unwrap_or_default()
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn coerce_types(&self, types: &[DataType]) -> Result<Vec<DataType>> {
        let fits = |(given, &wanted): (&DataType, &Type)| match wanted {
            _ if given.is_null() => true,
            Type::Vector => is_vector(given),
            Type::Double => given.is_numeric(),
            _ => type_of(given) == Some(wanted) || wanted == Type::Date && type_of(given) == Some(Type::Text),
        };
        let least = self.parameters.len() - usize::from(self.usage.contains('['));
        if !(least..=self.parameters.len()).contains(&types.len()) || !types.iter().zip(self.parameters).all(fits) {
            return plan_err!("write {}", self.usage);
        }
        // Arrow's cast of a decimal to a double is not always the nearest, and ours is.
        let taken =
            |(given, &wanted): (&DataType, &Type)| if given.is_decimal() { given.clone() } else { arrow_type(wanted) };
        Ok(types.iter().zip(self.parameters).map(taken).collect())
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(arrow_type(self.result))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let result = (self.body)(&columns_of(&call)?).map_err(|message| exec_datafusion_err!("{message}"))?;
        Ok(ColumnarValue::Array(result.to_arrow(call.return_field.data_type())?))
    }
}

impl fmt::Debug for ColumnFunction {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.usage)
    }
}

impl PartialEq for ColumnFunction {
    fn eq(&self, other: &ColumnFunction) -> bool {
        (self.usage, self.result) == (other.usage, other.result)
    }
}

impl Eq for ColumnFunction {}

impl Hash for ColumnFunction {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.usage.hash(state);
    }
}
