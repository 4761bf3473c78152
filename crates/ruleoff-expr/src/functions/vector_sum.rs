//! `vector_sum(vector)` adds vectors place by place. It carries each sum's rounding error along, so that the order of
//! the rows hardly matters, even where large amounts cancel.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray};
use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{Result, ScalarValue, exec_err, plan_err};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::AggregateOrderSensitivity;
use datafusion::logical_expr::{Accumulator, AggregateUDFImpl, EmitTo, GroupsAccumulator, Signature, Volatility};
use ruleoff_column::{Column, arrow_type};
use ruleoff_schema::Type;

use super::accumulators::passes;
use super::of_columns::is_vector;

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct VectorSum(Signature);

impl Default for VectorSum {
    fn default() -> VectorSum {
        VectorSum(Signature::user_defined(Volatility::Immutable))
    }
}

impl AggregateUDFImpl for VectorSum {
    fn name(&self) -> &str {
        "vector_sum"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn coerce_types(&self, types: &[DataType]) -> Result<Vec<DataType>> {
        match types {
            [only] if is_vector(only) => Ok(vec![arrow_type(Type::Vector)]),
            _ => plan_err!("vector_sum() takes one vector"),
        }
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(arrow_type(Type::Vector))
    }

    fn state_fields(&self, args: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        let field = |part| Arc::new(Field::new(format!("{}[{part}]", args.name), arrow_type(Type::Vector), true));
        Ok(vec![field("sums"), field("errors")])
    }

    fn accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        if args.is_distinct { plan_err!("vector_sum() cannot be `distinct`") } else { Ok(Box::new(Sums::default())) }
    }

    fn groups_accumulator_supported(&self, args: AccumulatorArgs) -> bool {
        !args.is_distinct
    }

    fn create_groups_accumulator(&self, _: AccumulatorArgs) -> Result<Box<dyn GroupsAccumulator>> {
        Ok(Box::new(Sums::default()))
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }
}

/// A group's sum in each place, with what rounding has taken from it.
type Sum = Option<Vec<(f64, f64)>>;

/// By group. As a plain accumulator it has one.
#[derive(Debug, Default)]
struct Sums(Vec<Sum>);

impl Sums {
    fn add(&mut self, arrays: &[ArrayRef], count: usize, group_of: impl Fn(usize) -> Option<usize>) -> Result<()> {
        self.0.resize(count, None);
        for array in arrays {
            let vectors = Column::from_arrow(array)?;
            for (group, vector) in (0..vectors.len()).filter_map(|row| group_of(row).zip(vectors.vector(row))) {
                let sums = self.0[group].get_or_insert_with(|| vec![(0.0, 0.0); vector.len()]);
                if sums.len() != vector.len() {
                    let (least, most) = (sums.len().min(vector.len()), sums.len().max(vector.len()));
                    return exec_err!(
                        "vectors of {least} and of {most} values cannot be added; group by `vertices` too"
                    );
                }
                for ((sum, error), &value) in sums.iter_mut().zip(vector) {
                    let total = *sum + value;
                    let taken = total - *sum;
                    *error += (*sum - (total - taken)) + (value - taken);
                    *sum = total;
                }
            }
        }
        Ok(())
    }

    fn first(&self) -> [Sum; 1] {
        [self.0.first().cloned().flatten()]
    }
}

fn array(sums: &[Sum], part: fn(&(f64, f64)) -> f64) -> Result<ArrayRef> {
    let vectors = sums.iter().map(|sums| sums.as_ref().map(|sums| sums.iter().map(part).collect::<Vec<_>>()));
    Ok(Column::from_vectors(vectors).to_arrow(&arrow_type(Type::Vector))?)
}

fn totals(sums: &[Sum]) -> Result<ArrayRef> {
    array(sums, |(sum, error)| sum + error)
}

fn states(sums: &[Sum]) -> Result<Vec<ArrayRef>> {
    Ok(vec![array(sums, |part| part.0)?, array(sums, |part| part.1)?])
}

impl GroupsAccumulator for Sums {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        count: usize,
    ) -> Result<()> {
        self.add(&values[..1], count, |row| passes(filter, row).then(|| groups[row]))
    }

    fn merge_batch(&mut self, states: &[ArrayRef], groups: &[usize], count: usize) -> Result<()> {
        self.add(states, count, |row| Some(groups[row]))
    }

    fn evaluate(&mut self, emit: EmitTo) -> Result<ArrayRef> {
        totals(&emit.take_needed(&mut self.0))
    }

    fn state(&mut self, emit: EmitTo) -> Result<Vec<ArrayRef>> {
        states(&emit.take_needed(&mut self.0))
    }

    fn convert_to_state(&self, values: &[ArrayRef], filter: Option<&BooleanArray>) -> Result<Vec<ArrayRef>> {
        let mut alone = Sums::default();
        alone.add(&values[..1], values[0].len(), |row| passes(filter, row).then_some(row))?;
        states(&alone.0)
    }

    fn size(&self) -> usize {
        const USUAL_VALUES: usize = 10;
        self.0.capacity() * (size_of::<Sum>() + USUAL_VALUES * size_of::<(f64, f64)>())
    }
}

impl Accumulator for Sums {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.add(&values[..1], 1, |_| Some(0))
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.add(states, 1, |_| Some(0))
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        ScalarValue::try_from_array(&totals(&self.first())?, 0)
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        states(&self.first())?.iter().map(|state| ScalarValue::try_from_array(state, 0)).collect()
    }

    fn size(&self) -> usize {
        GroupsAccumulator::size(self)
    }
}
