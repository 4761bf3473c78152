//! Parquet files from elsewhere. Their values pass through the same checks as text, and a row's number stands for its line.

use std::fs::File;

use arrow::array::Array;
use arrow::datatypes::DataType;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use ruleoff_column::type_of;
use ruleoff_schema::Type;

use super::Header;
use super::sheet::Gatherer;
use crate::report::{Refusal, Reject, unreadable};

pub(super) struct Parquet(Box<ParquetRecordBatchReaderBuilder<File>>);

impl Parquet {
    pub fn open(file: File) -> Result<(Header, Parquet), Refusal> {
        let reader = ParquetRecordBatchReaderBuilder::try_new(file).map_err(unreadable)?;
        let names = reader.schema().fields().iter().map(|field| field.name().clone()).collect();
        Ok((Header { names, ..Header::default() }, Parquet(reader.into())))
    }

    pub fn gather(self, gatherer: &mut Gatherer) -> Result<(), Refusal> {
        let mut places: Vec<usize> = gatherer.columns.iter().map(|&(place, _)| place).collect();
        places.sort_unstable();
        places.dedup();
        let wanted = ProjectionMask::roots(self.0.parquet_schema(), places.iter().copied());
        for batch in self.0.with_projection(wanted).with_batch_size(8192).build().map_err(unreadable)? {
            let batch = batch.map_err(unreadable)?;
            gatherer.lines.extend((gatherer.lines.len() as u32 + 1..).take(batch.num_rows()));
            for (place, cells) in &mut gatherer.columns {
                let mut array = batch.column(places.partition_point(|other| other < place)).clone();
                if matches!(
                    array.data_type(),
                    DataType::Binary | DataType::LargeBinary | DataType::BinaryView | DataType::Null
                ) {
                    let strict = arrow::compute::CastOptions { safe: false, ..Default::default() };
                    array = arrow::compute::cast_with_options(&array, &DataType::Utf8, &strict).map_err(unreadable)?;
                }
                let Some(ty) = type_of(array.data_type()) else {
                    let message = format!("column `{}` holds {}, which no table can", cells.name, array.data_type());
                    return Err(Reject::new(message, "write it as text, a number, a date or a boolean").into());
                };
                let formatter = ArrayFormatter::try_new(&array, &FormatOptions::new()).map_err(unreadable)?;
                let texts = (0..array.len())
                    .map(|row| formatter.value(row).try_to_string())
                    .collect::<Result<Vec<_>, _>>()
                    .map_err(unreadable)?;
                cells.is_typed = ty != Type::Text;
                // An identifier that was saved as a double is 1234, not 1234.0.
                cells.extend(
                    texts.iter().map(|text| text.strip_suffix(".0").filter(|_| ty == Type::Double).unwrap_or(text)),
                );
            }
        }
        Ok(())
    }
}
