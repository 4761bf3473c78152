//! Reads some columns of some rows of one file, fetching only the pages that hold them.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, AsArray};
use arrow::datatypes::{DataType, Field, Schema, UInt32Type};
use bytes::Bytes;
use parquet::DecodeResult;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, RowSelection, RowSelectionPolicy};
use parquet::arrow::push_decoder::ParquetPushDecoderBuilder;
use parquet::arrow::{ProjectionMask, parquet_to_arrow_schema};
use parquet::file::metadata::{PageIndexPolicy, ParquetMetaData, ParquetMetaDataPushDecoder};
use ruleoff_column::{Column, Dictionary, Heading, Lists, Rows, Values, type_of};
use ruleoff_schema::Type;

use crate::files::{Checked, Files};
use crate::{DataFile, FileRecord, StoreError};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// `ranges` are in order and do not overlap. A column that the file lacks is all null.
pub fn read(files: &Files, file: &DataFile, ranges: &[Range<usize>], headings: &[Heading]) -> crate::Result<Rows> {
    decode(&Checked::open(files, file, Bytes::new())?, ranges, headings).map_err(named(files, file))
}

fn named(files: &Files, file: &DataFile) -> impl Fn(Box<dyn std::error::Error + Send + Sync>) -> StoreError {
    |cause| cause.downcast().map_or_else(|cause| files.damaged(file, cause), |error| *error)
}

/// It checks the whole file.
pub fn row_count(files: &Files, record: &FileRecord) -> crate::Result<usize> {
    let metadata =
        footer(&Checked::open(files, &record.file, files.get_whole(record)?)?).map_err(named(files, &record.file))?;
    Ok(metadata.file_metadata().num_rows() as usize)
}

/// All of a file, under the types that it has itself. `None` unless it is just as it was written.
pub fn read_whole(files: &Files, record: &FileRecord) -> Option<Rows> {
    let file = Checked::open(files, &record.file, files.get_whole(record).ok()?).ok()?;
    let metadata = footer(&file).ok()?;
    let schema = parquet_to_arrow_schema(metadata.file_metadata().schema_descr(), None).ok()?;
    let heading = |field: &Arc<Field>| match *field.data_type() {
        DataType::Decimal128(precision, scale) => {
            Some(Heading::new(field.name(), Type::Decimal { precision, scale: scale as u8 }))
        }
        ref other => Some(Heading::new(field.name(), type_of(other)?)),
    };
    let headings: Vec<Heading> = schema.fields().iter().map(heading).collect::<Option<_>>()?;
    decode(&file, std::slice::from_ref(&(0..metadata.file_metadata().num_rows() as usize)), &headings).ok()
}

fn decode(file: &Checked, ranges: &[Range<usize>], headings: &[Heading]) -> Result<Rows> {
    let metadata = Arc::new(footer(file)?);
    let (stored, wanted) = (metadata.file_metadata().num_rows() as usize, ranges.iter().map(Range::len).sum());
    if ranges.last().is_some_and(|last| last.end > stored) {
        return Err("it has fewer rows than the catalog says".into());
    }
    let descriptor = metadata.file_metadata().schema_descr_ptr();
    let has_dictionary = |place: usize| {
        metadata
            .row_groups()
            .iter()
            .all(|group| group.columns().get(place).is_some_and(|chunk| chunk.dictionary_page_offset().is_some()))
    };
    let held = |(place, field): (usize, &Arc<Field>)| match field.data_type() {
        DataType::Utf8 if !has_dictionary(place) => Field::clone(field).with_data_type(DataType::LargeUtf8),
        _ => as_held(field),
    };
    let fields: Vec<Field> =
        parquet_to_arrow_schema(&descriptor, None)?.fields().iter().enumerate().map(held).collect();
    let chosen: Vec<usize> =
        (0..fields.len()).filter(|&i| headings.iter().any(|h| h.name == *fields[i].name())).collect();
    let mut parts = Vec::new();
    if !chosen.is_empty() {
        let options = ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(fields)));
        let mut decoder =
            ParquetPushDecoderBuilder::new_with_metadata(ArrowReaderMetadata::try_new(metadata, options)?)
                .with_projection(ProjectionMask::leaves(&descriptor, chosen))
                .with_row_selection(RowSelection::from_consecutive_ranges(ranges.iter().cloned(), stored))
                .with_row_selection_policy(RowSelectionPolicy::Selectors)
                .with_batch_size(wanted)
                .build()?;
        loop {
            match decoder.try_decode()? {
                DecodeResult::NeedsData(bytes) => decoder.push_ranges(bytes.clone(), file.get(&bytes)?)?,
                DecodeResult::Data(batch) => parts.push(batch),
                DecodeResult::Finished => break,
            }
        }
    }
    let mut rows = Rows::new(wanted);
    for heading in headings {
        let arrays = parts.iter().filter_map(|batch| batch.column_by_name(&heading.name));
        let columns = arrays.map(|array| column(array, heading)).collect::<Result<Vec<_>>>()?;
        let column = match columns.iter().map(Column::len).sum::<usize>() {
            0 => Column::all_null(heading.ty, wanted),
            len if len == wanted => Column::concat(heading.ty, &columns.iter().collect::<Vec<_>>()),
            _ => return Err(format!("its column `{}` is cut short", heading.name).into()),
        };
        rows.set(heading.clone(), column);
    }
    Ok(rows)
}

fn footer(file: &Checked) -> Result<ParquetMetaData> {
    let mut decoder = ParquetMetaDataPushDecoder::try_new(file.footer.end)?
        .with_column_index_policy(PageIndexPolicy::Skip)
        .with_offset_index_policy(PageIndexPolicy::Required);
    let mut bytes = Vec::from_iter(Some(file.footer.clone()));
    loop {
        decoder.push_ranges(bytes.clone(), file.get(&bytes)?)?;
        match decoder.try_decode()? {
            DecodeResult::NeedsData(more) => bytes = more,
            DecodeResult::Data(metadata) => return Ok(metadata),
            DecodeResult::Finished => return Err("it has no footer".into()),
        }
    }
}

/// Asks the reader to keep text as codes and narrow decimals in 64 bits.
fn as_held(field: &Field) -> Field {
    field.clone().with_data_type(match field.data_type() {
        DataType::Utf8 => DataType::Dictionary(DataType::UInt32.into(), DataType::LargeUtf8.into()),
        &DataType::Decimal128(precision @ ..=18, scale) => DataType::Decimal64(precision, scale),
        DataType::List(item) => DataType::List(as_held(item).into()),
        other => other.clone(),
    })
}

fn column(array: &dyn Array, heading: &Heading) -> Result<Column> {
    if !type_of(array.data_type()).is_some_and(|ty| ty == heading.ty || ty.is_exact() && heading.ty.is_exact()) {
        return Err(format!("its column `{}` is not of type {}", heading.name, heading.ty).into());
    }
    if let Some((lists, item)) = array.as_list_opt::<i32>().zip(heading.ty.item()) {
        let items = column(lists.values(), &Heading::new(&heading.name, item))?;
        return Ok(Column::new(Values::List(Lists::of_arrow(lists, items)), lists.nulls().cloned()));
    }
    let Some(text) = array.as_dictionary_opt::<UInt32Type>() else {
        return Ok(Column::from_arrow(array)?);
    };
    let dictionary = Dictionary::of_distinct(text.values().as_string::<i64>().clone());
    Ok(Column::new(Values::Text(text.keys().values().clone(), dictionary), text.nulls().cloned()))
}
