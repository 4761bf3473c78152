//! A whole result in memory, for a data frame to take over.

use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType, Field, Schema, SchemaRef};
use ruleoff_column::Column;
use ruleoff_store::{all_cores, in_order};

use crate::{QueryError, Result, Session, Stop};

#[derive(Clone)]
pub struct Table {
    pub schema: SchemaRef,
    pub batches: Vec<RecordBatch>,
}

pub(super) fn retyped(schema: &Schema, change: impl Fn(&DataType) -> DataType) -> SchemaRef {
    let field = |field: &Arc<Field>| (**field).clone().with_data_type(change(field.data_type()));
    Schema::new(schema.fields().iter().map(field).collect::<Vec<_>>()).into()
}

pub(super) fn cast_to(schema: &SchemaRef, batch: &RecordBatch) -> Result<RecordBatch> {
    let strictly = CastOptions { safe: false, ..CastOptions::default() };
    let columns = batch
        .columns()
        .iter()
        .zip(schema.fields())
        .map(|(array, field)| cast_with_options(array, field.data_type(), &strictly));
    let rows = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    Ok(RecordBatch::try_new_with_options(schema.clone(), columns.collect::<std::result::Result<_, _>>()?, &rows)?)
}

/// Many functions of PyArrow and pandas do not take string views.
fn without_views(ty: &DataType) -> DataType {
    match ty {
        DataType::Utf8View => DataType::Utf8,
        DataType::BinaryView => DataType::Binary,
        DataType::List(item) => DataType::new_list(without_views(item.data_type()), true),
        other => other.clone(),
    }
}

impl Table {
    pub fn of(session: &Session, sql: &str, stop: Option<Stop>) -> Result<Table> {
        super::with_batches(session, sql, stop, |schema, batches| {
            Ok(Table { schema, batches: batches.collect::<Result<_>>()? })
        })
    }

    fn cast_to(&self, schema: SchemaRef) -> Result<Table> {
        let (mut batches, cast) = (Vec::new(), |batch| cast_to(&schema, batch));
        in_order(&self.batches, all_cores(), 16 * all_cores(), cast, |batch| batch.map(|batch| batches.push(batch)))?;
        Ok(Table { schema, batches })
    }

    pub fn with_plain_text(&self) -> Result<Table> {
        self.cast_to(retyped(&self.schema, without_views))
    }

    /// For a reader that has 38 digits at most. A wider column, as a product is, keeps the decimals that its values need.
    pub fn with_narrow_decimals(&self) -> Result<Table> {
        let narrowed = |(place, field): (usize, &Arc<Field>)| -> Result<Field> {
            let DataType::Decimal256(..) = field.data_type() else { return Ok((**field).clone()) };
            let columns = self
                .batches
                .iter()
                .map(|batch| Column::from_arrow(batch.column(place)))
                .collect::<std::result::Result<Vec<_>, _>>()?;
            let (numbers, most) = (|| columns.iter().filter_map(Column::as_exact), u32::from(DECIMAL128_MAX_PRECISION));
            let scale = numbers().map(|exact| exact.scale).max().unwrap_or(0);
            if scale > most || numbers().any(|exact| !exact.longer_than(most - scale).is_empty()) {
                return Err(QueryError::unfit(
                    format!("`{}` needs more than {most} digits", field.name()),
                    "round it, or cast it to double",
                ));
            }
            Ok((**field).clone().with_data_type(DataType::Decimal128(DECIMAL128_MAX_PRECISION, scale as i8)))
        };
        let fields = self.schema.fields().iter().enumerate().map(narrowed).collect::<Result<Vec<_>>>()?;
        if fields.iter().eq(self.schema.fields().iter().map(|field| &**field)) {
            Ok(self.clone())
        } else {
            self.cast_to(Schema::new(fields).into())
        }
    }
}
