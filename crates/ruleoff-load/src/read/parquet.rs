//! Parquet files from elsewhere. Their values pass through the same checks as text, and a row's number stands for its line.

use std::fs::File;

use arrow::array::{Array, ArrayRef};
use arrow::datatypes::{DataType, FieldRef, Schema};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use ruleoff_column::type_of;
use ruleoff_schema::Type;

use super::limits::{self, MOST_FIELD_BYTES, MOST_UNPACKED_BYTES, guarded};
use super::{Header, Records, Take};
use crate::report::{Refusal, Reject, unreadable};
use crate::spelling::TRUE_NUMBER;

const BLOCK_ROWS: usize = 1024;

pub(crate) struct Parquet(Box<ParquetRecordBatchReaderBuilder<File>>);

impl Parquet {
    pub fn open(file: File) -> Result<(Header, Parquet), Refusal> {
        let own = ArrowReaderMetadata::load(&file, ArrowReaderOptions::new()).map_err(unreadable)?;
        limits::check_columns(own.schema().fields().len())?;
        let mut chunks = own.metadata().row_groups().iter().flat_map(|group| group.columns());
        if chunks.any(|chunk| chunk.uncompressed_size() as u64 > MOST_UNPACKED_BYTES) {
            return Err(limits::past("a column of one of its row groups unpacks to more than 2 GB").into());
        }
        // As views, the values of a dictionary are not copied into each row before their length is known.
        let as_view = |field: &FieldRef| match field.data_type() {
            DataType::Utf8 | DataType::LargeUtf8 => field.as_ref().clone().with_data_type(DataType::Utf8View),
            _ => field.as_ref().clone(),
        };
        let viewed = ArrowReaderOptions::new()
            .with_schema(Schema::new(Vec::from_iter(own.schema().fields().iter().map(as_view))).into());
        let viewed = ArrowReaderMetadata::try_new(own.metadata().clone(), viewed).map_err(unreadable)?;
        let reader = ParquetRecordBatchReaderBuilder::new_with_metadata(file, viewed);
        let names = reader.schema().fields().iter().map(|field| field.name().clone()).collect();
        Ok((Header { names, presumes_point: true, is_all_data: true, ..Header::default() }, Parquet(reader.into())))
    }

    pub fn read(self, places: &[usize], take: Take) -> Result<(), Refusal> {
        let fields = self.0.schema().fields().clone();
        let wanted = ProjectionMask::roots(self.0.parquet_schema(), places.iter().copied());
        let (mut records, mut lines) = (Records::default(), 1..);
        let mut batches =
            guarded(|| self.0.with_projection(wanted).with_batch_size(BLOCK_ROWS).build().map_err(unreadable))?;
        while let Some(batch) = guarded(|| batches.next().transpose().map_err(unreadable))? {
            let mut arrays = batch.columns().iter();
            let column = |place: usize| {
                places
                    .contains(&place)
                    .then(|| arrays.next())
                    .flatten()
                    .map(|array| spelled(array, fields[place].name()))
            };
            let columns = (0..fields.len()).map(column).map(Option::transpose).collect::<Result<Vec<_>, _>>()?;
            records.clear();
            for (row, line) in (0..batch.num_rows()).zip(&mut lines) {
                records.push(line, columns.iter().map(|texts| texts.as_ref().map_or("", |texts| &texts[row])));
            }
            if records.text.len() as u64 > MOST_UNPACKED_BYTES {
                return Err(limits::past("a thousand of its rows have more than 2 GB of text").into());
            }
            take(&records)?;
        }
        Ok(())
    }
}

fn spelled(array: &ArrayRef, name: &str) -> Result<Vec<String>, Refusal> {
    let mut array = array.clone();
    if matches!(array.data_type(), DataType::Binary | DataType::LargeBinary | DataType::BinaryView | DataType::Null) {
        let strict = arrow::compute::CastOptions { safe: false, ..Default::default() };
        array = arrow::compute::cast_with_options(&array, &DataType::Utf8, &strict).map_err(unreadable)?;
    }
    let Some(ty) = type_of(array.data_type()) else {
        let message = format!("column `{name}` holds {}, which no table can", array.data_type());
        return Err(Reject::new(message, "write it as text, a number, a date or a boolean").into());
    };
    let formatter = ArrayFormatter::try_new(&array, &FormatOptions::new()).map_err(unreadable)?;
    let cell = |row: usize| {
        let text = formatter.value(row).try_to_string().map_err(unreadable)?;
        if text.len() > MOST_FIELD_BYTES {
            return Err(limits::past(&format!("a value of `{name}` is longer than 1 MB")).into());
        }
        // An identifier that was saved as a double is 1234, not 1234.0.
        let number = text.strip_suffix(".0").filter(|_| ty == Type::Double).unwrap_or(&text);
        Ok(if ty.is_number() && !text.is_empty() { format!("{TRUE_NUMBER}{number}") } else { text })
    };
    (0..array.len()).map(cell).collect()
}
