//! `percentile_cont`. DataFusion's own cuts the place between two values off at six decimals.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Float64Array};
use arrow::datatypes::{DataType, Field, FieldRef, Float64Type};
use datafusion::common::utils::SingleRowListArrayBuilder;
use datafusion::common::{Result, ScalarValue, exec_err};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::AggregateOrderSensitivity;
use datafusion::logical_expr::{Accumulator, AggregateUDF, AggregateUDFImpl, Signature, Volatility};

/// It takes its values in rising order. For a falling one, the planner turns the fraction round.
pub fn percentile() -> AggregateUDF {
    let signature = Signature::exact(vec![DataType::Float64; 2], Volatility::Immutable);
    AggregateUDF::new_from_impl(Percentile(signature, ["quantile_cont".into()]))
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Percentile(Signature, [String; 1]);

impl AggregateUDFImpl for Percentile {
    fn name(&self) -> &str {
        "percentile_cont"
    }

    fn aliases(&self) -> &[String] {
        &self.1
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Float64)
    }

    fn state_fields(&self, args: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        let parts = [("values", DataType::new_list(DataType::Float64, true)), ("fraction", DataType::Float64)];
        Ok(parts.map(|(part, ty)| Field::new(format!("{}[{part}]", args.name), ty, true).into()).into())
    }

    fn accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(Gathered { values: VecDeque::new(), fraction: None, is_distinct: args.is_distinct }))
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }

    fn supports_within_group_clause(&self) -> bool {
        true
    }
}

#[derive(Debug)]
struct Gathered {
    values: VecDeque<f64>,
    fraction: Option<f64>,
    is_distinct: bool,
}

fn present(array: &dyn Array) -> impl Iterator<Item = f64> {
    array.as_primitive::<Float64Type>().iter().flatten()
}

impl Gathered {
    fn note_fractions(&mut self, fractions: &dyn Array) -> Result<()> {
        match present(fractions)
            .all(|given| (0.0..=1.0).contains(&given) && *self.fraction.get_or_insert(given) == given)
        {
            true => Ok(()),
            false => exec_err!("a percentile's fraction must be one number from 0 to 1"),
        }
    }
}

impl Accumulator for Gathered {
    fn update_batch(&mut self, arguments: &[ArrayRef]) -> Result<()> {
        self.values.extend(present(&arguments[0]));
        self.note_fractions(&arguments[1])
    }

    fn retract_batch(&mut self, arguments: &[ArrayRef]) -> Result<()> {
        self.values.drain(..present(&arguments[0]).count().min(self.values.len()));
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        let values = Float64Array::from_iter_values(self.values.iter().copied());
        Ok(vec![SingleRowListArrayBuilder::new(Arc::new(values)).build_list_scalar(), self.fraction.into()])
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        states[0].as_list::<i32>().iter().flatten().for_each(|values| self.values.extend(present(&values)));
        self.note_fractions(&states[1])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let mut sorted = Vec::from(self.values.clone());
        sorted.sort_unstable_by(f64::total_cmp);
        sorted.dedup_by(|a, b| self.is_distinct && a == b);
        let between = |(fraction, last): (f64, usize)| {
            let place = fraction * last as f64;
            let (below, above) = (sorted[place.floor() as usize], sorted[place.ceil() as usize]);
            if below == above { below } else { below + (above - below) * place.fract() }
        };
        Ok(self.fraction.zip(sorted.len().checked_sub(1)).map(between).into())
    }

    fn size(&self) -> usize {
        size_of_val(self) + self.values.capacity() * size_of::<f64>()
    }
}
