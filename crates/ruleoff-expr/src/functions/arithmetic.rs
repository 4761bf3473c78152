//! `+ - * / %` on numbers.

use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::datatypes::DataType;
use datafusion::common::{Result, plan_err};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use ruleoff_column::{Column, QUOTIENT_SCALE, Values};
use ruleoff_schema::Fingerprint;

use super::of_columns::columns_of;
use super::types::{as_number, decimal, digits};

const LONGEST_NAME: usize = 160;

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
        let operands = vec![left, right];
        // DataFusion spells out the name of each part whenever it wants a type, which for a long sum took minutes.
        let name = self.name_of(&operands);
        let short_name = (name.len() > LONGEST_NAME).then(|| {
            format!("{}… #{}", name.chars().take(LONGEST_NAME / 2).collect::<String>(), Fingerprint::of(&name))
        });
        ScalarUDF::new_from_impl(Arithmetic { operator: self, signature, short_name }).call(operands)
    }

    /// It goes by an operand's name alone, which the optimizer keeps when it puts an alias in the operand's place.
    fn name_of(self, operands: &[Expr]) -> String {
        let operand = |operand: &Expr| {
            let (name, mut depth) = (operand.schema_name().to_string(), 0);
            let is_compound = name.chars().any(|c| {
                depth += i32::from(c == '(') - i32::from(c == ')');
                depth == 0 && c == ' '
            });
            if is_compound { format!("({name})") } else { name }
        };
        operands.iter().map(operand).collect::<Vec<_>>().join(&format!(" {} ", self.symbol()))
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
    short_name: Option<String>,
}

impl ScalarUDFImpl for Arithmetic {
    fn name(&self) -> &str {
        self.operator.symbol()
    }

    fn schema_name(&self, arguments: &[Expr]) -> Result<String> {
        Ok(self.short_name.clone().unwrap_or_else(|| self.operator.name_of(arguments)))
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
