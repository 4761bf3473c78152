//! `+ - * / %` on numbers.

use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::datatypes::DataType;
use datafusion::common::{Result, plan_err};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use ruleoff_column::{Column, QUOTIENT_SCALE, Values};

use super::of_columns::columns_of;
use super::types::{as_number, decimal, digits};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operator {
    Plus,
    Minus,
    Times,
    Over,
    Modulo,
}

impl Operator {
    fn symbol(self) -> &'static str {
        match self {
            Operator::Plus => "+",
            Operator::Minus => "-",
            Operator::Times => "*",
            Operator::Over => "/",
            Operator::Modulo => "%",
        }
    }

    pub fn of(self, left: Expr, right: Expr) -> Expr {
        let signature = Signature::user_defined(Volatility::Immutable);
        ScalarUDF::new_from_impl(Arithmetic { operator: self, signature }).call(vec![left, right])
    }

    /// Exact unless an operand is a double. A quotient is rounded to `quotient_scale`. Dividing by zero gives null.
    /// A vector can only be multiplied or divided by a number.
    pub fn apply(self, left: &Column, right: &Column, quotient_scale: u32) -> Column {
        let divides = matches!(self, Operator::Over | Operator::Modulo);
        if left.as_lists().is_some() {
            let factors = right.doubles();
            let scaled = |value, row: usize| if divides { value / factors[row] } else { value * factors[row] };
            return left.map_vectors(scaled).with_nulls(right.nulls());
        }
        let (values, zeros) = if let (Some(a), Some(b)) = (left.as_exact(), right.as_exact()) {
            let exact = match self {
                Operator::Plus => a.plus(b),
                Operator::Minus => a.minus(b),
                Operator::Times => a.times(b),
                Operator::Over => a.over(b, quotient_scale),
                Operator::Modulo => a.modulo(b),
            };
            (Values::Exact(exact), divides.then(|| b.zeros()).flatten())
        } else {
            let (a, b) = (left.doubles(), right.doubles());
            let results = a.iter().zip(&b).map(|(a, b)| match self {
                Operator::Plus => a + b,
                Operator::Minus => a - b,
                Operator::Times => a * b,
                Operator::Over => a / b,
                Operator::Modulo => a % b,
            });
            (
                Values::Double(results.collect()),
                divides.then(|| BooleanBuffer::collect_bool(b.len(), |row| b[row] == 0.0)),
            )
        };
        let defined = zeros.map(|zeros| NullBuffer::new(!&zeros));
        Column::new(values, NullBuffer::union(left.nulls(), right.nulls())).with_nulls(defined.as_ref())
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Arithmetic {
    pub operator: Operator,
    signature: Signature,
}

impl ScalarUDFImpl for Arithmetic {
    fn name(&self) -> &str {
        self.operator.symbol()
    }

    fn schema_name(&self, arguments: &[Expr]) -> Result<String> {
        // It goes by the operand's name alone, which the optimizer keeps when it puts an alias in the operand's place.
        let operand = |argument: &Expr| {
            let (name, mut depth) = (argument.schema_name().to_string(), 0);
            let is_compound = name.chars().any(|c| {
                depth += i32::from(c == '(') - i32::from(c == ')');
                depth == 0 && c == ' '
            });
            if is_compound { format!("({name})") } else { name }
        };
        Ok(arguments.iter().map(operand).collect::<Vec<_>>().join(&format!(" {} ", self.name())))
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn coerce_types(&self, types: &[DataType]) -> Result<Vec<DataType>> {
        match types.iter().map(as_number).collect() {
            Some(numbers) => Ok(numbers),
            None => plan_err!("`{}` needs numbers", self.name()),
        }
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        let [left, right] = types else { return plan_err!("`{}` needs two operands", self.name()) };
        let (Some(a), Some(b)) = (digits(left), digits(right)) else { return Ok(DataType::Float64) };
        Ok(match self.operator {
            Operator::Over => decimal(38, QUOTIENT_SCALE),
            _ if left.is_integer() && right.is_integer() => DataType::Int64,
            Operator::Times => decimal(a.0 + b.0, a.1 + b.1),
            Operator::Plus | Operator::Minus | Operator::Modulo => decimal(a.0.max(b.0) + 1, a.1.max(b.1)),
        })
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let [left, right] = &columns_of(&call)?[..] else { return plan_err!("`{}` needs two operands", self.name()) };
        let result = self.operator.apply(left, right, QUOTIENT_SCALE);
        Ok(ColumnarValue::Array(result.to_arrow(call.return_field.data_type())?))
    }
}
