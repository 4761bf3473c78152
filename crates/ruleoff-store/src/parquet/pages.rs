//! Lays out one column of a file as pages, with the index that lets a reader skip them.

use std::borrow::Cow;
use std::ops::Range;

use arrow::buffer::NullBuffer;
use bytes::Bytes;
use parquet::basic::{Compression, Encoding};
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::{ColumnChunkMetaData, OffsetIndexBuilder};
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;
use ruleoff_column::{Column, Lists};

use super::packing;

/// One fund's rows cost a reader about one page per column.
pub const PAGE_ROWS: usize = 8192;

pub struct Pages {
    column: ColumnDescPtr,
    encoding: Encoding,
    sink: TrackedWrite<Vec<u8>>,
    index: OffsetIndexBuilder,
    dictionary_bytes: usize,
    uncompressed_bytes: usize,
    rows: usize,
    values: usize,
}

fn compress(bytes: &[u8]) -> Result<Vec<u8>> {
    snap::raw::Encoder::new().compress_vec(bytes).map_err(|error| ParquetError::External(error.into()))
}

pub fn plain_text(text: &str, out: &mut Vec<u8>) {
    out.extend_from_slice(&(text.len() as u32).to_le_bytes());
    out.extend_from_slice(text.as_bytes());
}

impl Pages {
    pub fn new(column: ColumnDescPtr, encoding: Encoding, expected_bytes: usize) -> Pages {
        let (sink, index) = (TrackedWrite::new(Vec::with_capacity(expected_bytes)), OffsetIndexBuilder::new());
        Pages { column, encoding, sink, index, dictionary_bytes: 0, uncompressed_bytes: 0, rows: 0, values: 0 }
    }

    fn write(&mut self, page: Page, uncompressed: usize) -> Result<(usize, usize)> {
        let written = SerializedPageWriter::new(&mut self.sink).write_page(CompressedPage::new(page, uncompressed))?;
        self.uncompressed_bytes += written.uncompressed_size;
        Ok((written.offset as usize, written.compressed_size))
    }

    pub fn add_dictionary<'a>(&mut self, strings: impl Iterator<Item = &'a str>) -> Result<()> {
        let (mut plain, mut num_values) = (Vec::new(), 0);
        for string in strings {
            plain_text(string, &mut plain);
            num_values += 1;
        }
        let buf = compress(&plain)?.into();
        let page = Page::DictionaryPage { buf, num_values, encoding: Encoding::PLAIN, is_sorted: false };
        self.dictionary_bytes = self.write(page, plain.len())?.1;
        Ok(())
    }

    /// Adds rows. `encode` gets the values of each page that are not null.
    pub fn add<T: Copy>(
        &mut self,
        values: &[T],
        nulls: Option<&NullBuffer>,
        encode: impl Fn(&[T], &mut Vec<u8>),
    ) -> Result<()> {
        // Pages of one size, so that no scrap is left over.
        let size = values.len().div_ceil((values.len() / PAGE_ROWS).max(1)).max(1);
        for (start, values) in (0..).step_by(size).zip(values.chunks(size)) {
            let nulls = nulls.map(|nulls| nulls.slice(start, values.len()));
            let mut page = Vec::with_capacity(5 * values.len() + 64);
            if self.column.max_def_level() > 0 {
                definition_levels(values.len(), nulls.as_ref(), &mut page);
            }
            let levels = page.len();
            let present = nulls.map_or(Cow::Borrowed(values), |nulls| {
                let mut present = Vec::with_capacity(values.len());
                nulls.valid_slices().for_each(|(start, end)| present.extend_from_slice(&values[start..end]));
                present.into()
            });
            encode(&present, &mut page);
            self.add_page(page, [0, levels], values.len(), values.len(), present.len())?;
        }
        Ok(())
    }

    /// Adds rows of lists. `encode` gets the places of each page's items.
    pub fn add_lists(
        &mut self,
        column: &Column,
        lists: &Lists,
        encode: impl Fn(Range<usize>, &mut Vec<u8>),
    ) -> Result<()> {
        for start in (0..column.len()).step_by(PAGE_ROWS) {
            let rows = start..column.len().min(start + PAGE_ROWS);
            // An item repeats unless it is its list's first. A null list is defined to level 0, and an empty one to 1.
            let (mut repetitions, mut definitions, mut page) = (Vec::new(), Vec::new(), Vec::new());
            for row in rows.clone() {
                let (count, end) = (lists.range(row).len(), repetitions.len() + lists.range(row).len().max(1));
                repetitions.push(0);
                repetitions.resize(end, 1);
                definitions.resize(end, if count > 0 { 2 } else { (!column.is_null(row)).into() });
            }
            packing::runs(&repetitions, 1, &mut page);
            let repeated = page.len();
            packing::runs(&definitions, 2, &mut page);
            let (levels, items) =
                ([repeated, page.len() - repeated], lists.range(rows.start).start..lists.range(rows.end - 1).end);
            encode(items.clone(), &mut page);
            self.add_page(page, levels, rows.len(), definitions.len(), items.len())?;
        }
        Ok(())
    }

    /// `levels` are the bytes at its start that hold repetitions and definitions.
    fn add_page(
        &mut self,
        mut page: Vec<u8>,
        levels: [usize; 2],
        rows: usize,
        values: usize,
        present: usize,
    ) -> Result<()> {
        let (uncompressed, start) = (page.len(), levels[0] + levels[1]);
        // Packed integers have nothing left to squeeze out.
        let is_compressed = self.encoding == Encoding::PLAIN && uncompressed > start;
        if is_compressed {
            page = [&page[..start], &compress(&page[start..])?].concat();
        }
        let page = Page::DataPageV2 {
            buf: page.into(),
            num_values: values as u32,
            encoding: self.encoding,
            num_nulls: (values - present) as u32,
            num_rows: rows as u32,
            def_levels_byte_len: levels[1] as u32,
            rep_levels_byte_len: levels[0] as u32,
            is_compressed,
            statistics: None,
        };
        let (offset, size) = self.write(page, uncompressed)?;
        self.index.append_offset_and_size(offset as i64, size as i32);
        self.index.append_row_count(rows as i64);
        (self.rows, self.values) = (self.rows + rows, self.values + values);
        Ok(())
    }

    pub fn finish(self) -> Result<(Bytes, ColumnCloseResult)> {
        let bytes = Bytes::from(self.sink.into_inner()?);
        let mut encodings = vec![self.encoding, Encoding::RLE];
        encodings.extend((self.dictionary_bytes > 0).then_some(Encoding::PLAIN));
        let packed = self.encoding == Encoding::DELTA_BINARY_PACKED;
        let metadata = ColumnChunkMetaData::builder(self.column)
            .set_compression(if packed { Compression::UNCOMPRESSED } else { Compression::SNAPPY })
            .set_encodings(encodings)
            .set_num_values(self.values as i64)
            .set_total_compressed_size(bytes.len() as i64)
            .set_total_uncompressed_size(self.uncompressed_bytes as i64)
            .set_dictionary_page_offset((self.dictionary_bytes > 0).then_some(0))
            .set_data_page_offset(self.dictionary_bytes as i64)
            .build()?;
        let closed = ColumnCloseResult {
            bytes_written: bytes.len() as u64,
            rows_written: self.rows as u64,
            metadata,
            bloom_filter: None,
            column_index: None,
            offset_index: Some(self.index.build()),
        };
        Ok((bytes, closed))
    }
}

/// Which rows have a value: one run, or Arrow's bitmap, which is already packed as Parquet wants it.
fn definition_levels(rows: usize, nulls: Option<&NullBuffer>, out: &mut Vec<u8>) {
    match nulls.filter(|nulls| nulls.null_count() > 0) {
        Some(nulls) if nulls.null_count() < rows => {
            packing::varint((rows.div_ceil(8) as u64) << 1 | 1, out);
            out.extend_from_slice(&nulls.inner().sliced()[..rows.div_ceil(8)]);
        }
        nulls => {
            packing::varint((rows as u64) << 1, out);
            out.push(nulls.is_none().into());
        }
    }
}
