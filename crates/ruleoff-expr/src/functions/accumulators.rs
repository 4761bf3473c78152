//! Running totals for DataFusion that never wrap. They count units of their input's scale in 256 bits.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Decimal128Array, Decimal256Array, Int64Array};
use arrow::datatypes::{DataType, Decimal128Type, Decimal256Type, DecimalType, Int64Type, i256};
use datafusion::common::utils::SingleRowListArrayBuilder;
use datafusion::common::{Result, ScalarValue, exec_datafusion_err, internal_err};
use datafusion::error::DataFusionError;
use datafusion::logical_expr::{Accumulator, EmitTo, GroupsAccumulator};
use ruleoff_column::{Column, Exact, QUOTIENT_SCALE};

use super::Total;

/// The type in which partial results pass between threads.
pub const WIDEST: DataType = DataType::Decimal256(76, 0);

/// Calls `visit` with the row and units of each value that is not null.
fn each(values: &dyn Array, mut visit: impl FnMut(usize, i256) -> Result<()>) -> Result<()> {
    let nulls = values.nulls();
    let mut present =
        |(row, units)| if nulls.is_some_and(|nulls| nulls.is_null(row)) { Ok(()) } else { visit(row, units) };
    if let Some(values) = values.as_primitive_opt::<Decimal128Type>() {
        values.values().iter().map(|&units| i256::from_i128(units)).enumerate().try_for_each(&mut present)
    } else if let Some(values) = values.as_primitive_opt::<Int64Type>() {
        values.values().iter().map(|&units| i256::from(units)).enumerate().try_for_each(&mut present)
    } else if let Some(values) = values.as_primitive_opt::<Decimal256Type>() {
        values.values().iter().copied().enumerate().try_for_each(&mut present)
    } else {
        internal_err!("a total was given {}", values.data_type())
    }
}

fn too_large(result: &DataType) -> DataFusionError {
    let name = if result.is_integer() {
        "integer".into()
    } else {
        result.to_string().to_lowercase().replace("128", "").replace("256", "")
    };
    exec_datafusion_err!("a sum does not fit {name}")
}

fn as_array(units: impl Iterator<Item = Option<i256>>, result: &DataType) -> Result<ArrayRef> {
    fn checked<T, Out: FromIterator<Option<T>>>(
        units: impl Iterator<Item = Option<i256>>,
        narrow: impl Fn(i256) -> Option<T>,
    ) -> Option<Out> {
        units.map(|units| units.map_or(Some(None), |units| narrow(units).map(Some))).collect()
    }
    let array: Option<ArrayRef> = match *result {
        DataType::Decimal128(precision, _) => {
            let fit = |units: i256| {
                units.to_i128().filter(|&units| Decimal128Type::is_valid_decimal_precision(units, precision))
            };
            checked(units, fit).map(|array: Decimal128Array| Arc::new(array.with_data_type(result.clone())) as _)
        }
        DataType::Decimal256(precision, _) => {
            let fit = |units| Decimal256Type::is_valid_decimal_precision(units, precision).then_some(units);
            checked(units, fit).map(|array: Decimal256Array| Arc::new(array.with_data_type(result.clone())) as _)
        }
        _ => checked(units, |units| units.to_i128()?.try_into().ok()).map(|array: Int64Array| Arc::new(array) as _),
    };
    array.ok_or_else(|| too_large(result))
}

/// A sum per group. As a plain accumulator it has one group.
#[derive(Debug)]
pub struct Sums {
    result: DataType,
    /// The total, and how many values are in it.
    groups: Vec<(i256, u64)>,
}

impl Sums {
    pub fn new(result: DataType) -> Sums {
        Sums { result, groups: Vec::new() }
    }

    fn add(&mut self, values: &dyn Array, count: usize, group_of: impl Fn(usize) -> Option<usize>) -> Result<()> {
        self.groups.resize(count, (i256::ZERO, 0));
        each(values, |row, units| {
            if let Some((total, count)) = group_of(row).map(|group| &mut self.groups[group]) {
                *total = total.checked_add(units).ok_or_else(|| too_large(&self.result))?;
                *count += 1;
            }
            Ok(())
        })
    }

    fn totals(groups: &[(i256, u64)], ty: &DataType) -> Result<ArrayRef> {
        as_array(groups.iter().map(|&(total, count)| (count > 0).then_some(total)), ty)
    }

    fn only_total(&self, ty: &DataType) -> Result<ScalarValue> {
        ScalarValue::try_from_array(&Sums::totals(&[self.groups.first().copied().unwrap_or_default()], ty)?, 0)
    }
}

pub(super) fn passes(filter: Option<&BooleanArray>, row: usize) -> bool {
    filter.is_none_or(|filter| filter.is_valid(row) && filter.value(row))
}

impl GroupsAccumulator for Sums {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        count: usize,
    ) -> Result<()> {
        self.add(&values[0], count, |row| passes(filter, row).then(|| groups[row]))
    }

    fn merge_batch(&mut self, states: &[ArrayRef], groups: &[usize], count: usize) -> Result<()> {
        self.add(&states[0], count, |row| Some(groups[row]))
    }

    fn evaluate(&mut self, emit: EmitTo) -> Result<ArrayRef> {
        Sums::totals(&emit.take_needed(&mut self.groups), &self.result)
    }

    fn state(&mut self, emit: EmitTo) -> Result<Vec<ArrayRef>> {
        Ok(vec![Sums::totals(&emit.take_needed(&mut self.groups), &WIDEST)?])
    }

    fn convert_to_state(&self, values: &[ArrayRef], filter: Option<&BooleanArray>) -> Result<Vec<ArrayRef>> {
        let mut alone = Sums::new(self.result.clone());
        alone.add(&values[0], values[0].len(), |row| passes(filter, row).then_some(row))?;
        Ok(vec![Sums::totals(&alone.groups, &WIDEST)?])
    }

    fn size(&self) -> usize {
        self.groups.capacity() * size_of::<(i256, u64)>()
    }
}

impl Accumulator for Sums {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.add(&values[0], 1, |_| Some(0))
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.add(&states[0], 1, |_| Some(0))
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        let Some((total, count)) = self.groups.first_mut() else { return Ok(()) };
        each(&values[0], |_, units| {
            *total = total.checked_sub(units).ok_or_else(|| too_large(&self.result))?;
            *count -= 1;
            Ok(())
        })
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        self.only_total(&self.result)
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![self.only_total(&WIDEST)?])
    }

    fn size(&self) -> usize {
        size_of::<Sums>()
    }
}

/// Keeps every value: a distinct sum must, and a product is rounded only once, so that their order cannot matter.
#[derive(Debug)]
pub struct Collected {
    total: Total,
    distinct: bool,
    scale: u32,
    result: DataType,
    values: VecDeque<i256>,
}

impl Collected {
    pub fn new(total: Total, distinct: bool, scale: u32, result: DataType) -> Collected {
        Collected { total, distinct, scale, result, values: VecDeque::new() }
    }

    fn collect(&mut self, values: &dyn Array) -> Result<()> {
        each(values, |_, units| {
            self.values.push_back(units);
            Ok(())
        })
    }
}

impl Accumulator for Collected {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.collect(&values[0])
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        states[0].as_list::<i32>().iter().flatten().try_for_each(|values| self.collect(&values))
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.values.drain(..values[0].len() - values[0].null_count());
        Ok(())
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let mut values = Vec::from(self.values.clone());
        if self.distinct {
            values.sort_unstable();
            values.dedup();
        }
        let count = values.len();
        let values =
            Column::from_arrow(&Decimal256Array::from(values).with_precision_and_scale(76, self.scale as i8)?)?;
        let total: Exact = match values.as_exact().filter(|_| count > 0) {
            None => return ScalarValue::try_from(&self.result),
            Some(values) if self.total == Total::Product => values.product().rounded(QUOTIENT_SCALE),
            Some(values) => values.sums(&vec![0; count], 1),
        };
        ScalarValue::try_from_array(&Column::exact(total, None).to_arrow(&self.result)?, 0)
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        let values = as_array(self.values.iter().copied().map(Some), &WIDEST)?;
        Ok(vec![SingleRowListArrayBuilder::new(values).build_list_scalar()])
    }

    fn size(&self) -> usize {
        size_of::<Collected>() + self.values.capacity() * size_of::<i256>()
    }
}
