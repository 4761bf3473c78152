//! Declares `sum`, `product` and `weighted_avg`.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{Result, plan_err};
use datafusion::functions_aggregate::sum::sum_udaf;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::AggregateOrderSensitivity;
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, GroupsAccumulator, ReversedUDAF, Signature, Volatility,
};
use ruleoff_column::QUOTIENT_SCALE;

use super::accumulators::{Collected, Sums, WIDEST};
use super::types::{as_number, decimal, digits};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Total {
    Sum,
    Product,
    /// Only a name: the planner turns it into a quotient of sums.
    WeightedAverage,
}

pub fn totals() -> [Arc<AggregateUDF>; 3] {
    [Total::Sum, Total::Product, Total::WeightedAverage].map(Total::function)
}

impl Total {
    pub fn function(self) -> Arc<AggregateUDF> {
        Arc::new(AggregateUDF::new_from_impl(Function(self, Signature::user_defined(Volatility::Immutable))))
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Function(Total, Signature);

/// A sum of doubles cannot be exact, and is left to DataFusion.
fn is_double(result: &FieldRef) -> bool {
    result.data_type().is_floating()
}

impl Function {
    fn needs_every_value(&self, is_distinct: bool) -> bool {
        is_distinct || self.0 == Total::Product
    }
}

impl AggregateUDFImpl for Function {
    fn name(&self) -> &str {
        match self.0 {
            Total::Sum => "sum",
            Total::Product => "product",
            Total::WeightedAverage => "weighted_avg",
        }
    }

    fn signature(&self) -> &Signature {
        &self.1
    }

    fn coerce_types(&self, types: &[DataType]) -> Result<Vec<DataType>> {
        match (self.0, types.iter().map(as_number).collect::<Option<Vec<_>>>().as_deref()) {
            (Total::Product, Some([DataType::Float64])) => Ok(vec![decimal(38, QUOTIENT_SCALE)]),
            (_, Some([number])) => Ok(vec![number.clone()]),
            _ => plan_err!("{}() takes one number", self.name()),
        }
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        Ok(match (self.0, types.first().and_then(digits)) {
            (Total::Product, _) => decimal(38, QUOTIENT_SCALE),
            (_, None) => DataType::Float64,
            _ if types[0].is_integer() => DataType::Int64,
            (_, Some((_, scale))) => decimal(38, scale),
        })
    }

    fn state_fields(&self, args: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        if is_double(&args.return_field) {
            return sum_udaf().state_fields(args);
        }
        let state = if self.needs_every_value(args.is_distinct) { DataType::new_list(WIDEST, true) } else { WIDEST };
        Ok(vec![Arc::new(Field::new(format!("{}[state]", args.name), state, true))])
    }

    fn accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        let result = args.return_field.data_type().clone();
        if is_double(&args.return_field) {
            sum_udaf().accumulator(args)
        } else if self.needs_every_value(args.is_distinct) {
            let scale =
                args.expr_fields.first().and_then(|field| digits(field.data_type())).map_or(0, |digits| digits.1);
            Ok(Box::new(Collected::new(self.0, args.is_distinct, scale, result)))
        } else {
            Ok(Box::new(Sums::new(result)))
        }
    }

    fn create_sliding_accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        if is_double(&args.return_field) { sum_udaf().create_sliding_accumulator(args) } else { self.accumulator(args) }
    }

    fn groups_accumulator_supported(&self, args: AccumulatorArgs) -> bool {
        !self.needs_every_value(args.is_distinct)
    }

    fn create_groups_accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn GroupsAccumulator>> {
        if is_double(&args.return_field) {
            return sum_udaf().create_groups_accumulator(args);
        }
        Ok(Box::new(Sums::new(args.return_field.data_type().clone())))
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }

    fn reverse_expr(&self) -> ReversedUDAF {
        ReversedUDAF::Identical
    }
}
