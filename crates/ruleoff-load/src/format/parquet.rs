//! Parquet files from elsewhere. They give Arrow batches, of just the columns that are read.

use std::fs::File;

use arrow::datatypes::{DataType, FieldRef, Schema};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder};

use super::batches::{BLOCK_ROWS, Batches};
use super::limits::{MOST_UNPACKED_BYTES, guarded};
use super::{Format, Opened, batches, limits};
use crate::report::{Refusal, unreadable};
use crate::source::Meter;

pub(super) const FORMAT: Format = Format {
    name: "Parquet",
    extensions: &["parquet", "pq"],
    is_text: false,
    recognises: |start| start.starts_with(b"PAR1"),
    open: |bytes, _, _| guarded(|| open(bytes.meter.clone(), bytes.into_file()?)),
};

fn open(meter: Meter, file: File) -> Result<Opened, Refusal> {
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
    let (schema, progress) = (reader.schema().clone(), meter.clone());
    let start = move |places: Vec<usize>| -> Result<Batches, Refusal> {
        let (mut done, all) = (0, own.metadata().file_metadata().num_rows() as u64);
        let wanted = ProjectionMask::roots(reader.parquet_schema(), places);
        let mut stream =
            guarded(|| reader.with_projection(wanted).with_batch_size(BLOCK_ROWS).build().map_err(unreadable))?;
        Ok(Box::new(std::iter::from_fn(move || {
            progress.reach_share(done, all);
            done += BLOCK_ROWS as u64;
            guarded(|| stream.next().transpose().map_err(unreadable)).transpose()
        })))
    };
    Ok(batches::open(schema, &meter, Box::new(start)))
}
