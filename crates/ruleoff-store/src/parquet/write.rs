//! Chooses each column's narrowest Parquet form, and puts a file together.

use std::sync::Arc;

use parquet::basic::{Encoding, LogicalType, Repetition, TimeUnit, Type as Physical};
use parquet::errors::{ParquetError, Result};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::{ColumnDescPtr, SchemaDescriptor, Type as ParquetType};
use ruleoff_column::{Column, Exact, Heading, NO_ROW, Recoder, Rows, Units, shared_dictionary};
use ruleoff_schema::Type;

use super::packing;
use super::pages::plain_text;
use super::pages::{PAGE_ROWS, Pages};

/// How a file will be read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reads {
    MostlyWhole,
    /// A few rows at a time. Each read decodes a whole dictionary, so texts that seldom repeat get none.
    InSlices,
}

/// A file with one row group that holds `chunks` end to end, so that each dictionary stands once.
pub fn encode(chunks: &[Rows], reads: Reads) -> Result<Vec<u8>> {
    let mut headings: Vec<&Heading> = Vec::new();
    for (heading, _) in chunks.iter().flat_map(Rows::iter) {
        if !headings.iter().any(|known| known.name == heading.name) {
            headings.push(heading);
        }
    }
    let columns = headings.into_iter().map(|heading| Stored::new(heading, chunks)).collect::<Vec<_>>();
    let fields = columns.iter().map(|column| column.field().map(Arc::new)).collect::<Result<_>>()?;
    let schema = Arc::new(ParquetType::group_type_builder("schema").with_fields(fields).build()?);
    let descriptor = SchemaDescriptor::new(schema.clone());
    let columns =
        columns.iter().zip(descriptor.columns()).map(|(column, place)| column.pages(place.clone(), reads)?.finish());
    let columns = columns.collect::<Result<Vec<_>>>()?;

    let size = columns.iter().map(|(bytes, _)| bytes.len() + bytes.len() / 60 + 512).sum();
    let mut file = SerializedFileWriter::new(Vec::with_capacity(size), schema, Arc::default())?;
    let mut group = file.next_row_group()?;
    for (bytes, closed) in columns {
        group.append_column(&bytes, closed)?;
    }
    group.close()?;
    file.into_inner()
}

fn plain_doubles(numbers: &[f64], out: &mut Vec<u8>) {
    out.extend(numbers.iter().flat_map(|number| number.to_le_bytes()));
}

/// A column as it will be stored.
struct Stored<'a> {
    heading: &'a Heading,
    parts: Vec<Column>,
    /// A decimal's scale in this file, and whether it needs more than 18 digits.
    scale: u32,
    wide: bool,
}

impl<'a> Stored<'a> {
    fn new(heading: &'a Heading, chunks: &[Rows]) -> Stored<'a> {
        let parts: Vec<Column> = chunks.iter().map(|chunk| chunk.column_or_nulls(heading)).collect();
        // Each part begins a page, and a small page is mostly header.
        let is_fine = parts.iter().map(Column::len).sum::<usize>() < parts.len() * PAGE_ROWS / 2;
        let parts = if is_fine { vec![Column::joined(heading.ty, parts)] } else { parts };
        let mut stored = Stored { heading, parts, scale: 0, wide: false };
        if let Type::Decimal { .. } = heading.ty {
            let trimmed: Vec<Exact> = stored.parts.iter().filter_map(Column::as_exact).map(Exact::trimmed).collect();
            let scale = trimmed.iter().map(|exact| exact.scale).max().unwrap_or(0);
            for (part, exact) in stored.parts.iter_mut().zip(trimmed) {
                let exact = Exact { units: exact.units_at(scale), scale };
                stored.wide |=
                    scale > 18 || exact.units.narrow().is_none() || !exact.longer_than(18 - scale).is_empty();
                *part = Column::exact(exact, part.nulls().cloned());
            }
            stored.scale = scale;
        }
        stored
    }

    fn field(&self) -> Result<ParquetType> {
        let (scale, precision) = (self.scale as i32, if self.wide { 38 } else { 18 });
        let (physical, logical) = match self.heading.ty {
            Type::Vector | Type::Labels => return self.list_field(),
            Type::Text => (Physical::BYTE_ARRAY, Some(LogicalType::String)),
            Type::Integer => (Physical::INT64, None),
            Type::Double => (Physical::DOUBLE, None),
            Type::Boolean => (Physical::BOOLEAN, None),
            Type::Date => (Physical::INT32, Some(LogicalType::Date)),
            Type::Timestamp => (Physical::INT64, Some(LogicalType::timestamp(false, TimeUnit::MICROS))),
            Type::Decimal { .. } => {
                let physical = if self.wide { Physical::FIXED_LEN_BYTE_ARRAY } else { Physical::INT64 };
                (physical, Some(LogicalType::decimal(scale, precision)))
            }
        };
        let has_nulls = self.parts.iter().any(|part| part.null_count() > 0);
        let mut field = ParquetType::primitive_type_builder(&self.heading.name, physical)
            .with_repetition(if has_nulls { Repetition::OPTIONAL } else { Repetition::REQUIRED })
            .with_logical_type(logical);
        if let Type::Decimal { .. } = self.heading.ty {
            field = field.with_precision(precision).with_scale(scale).with_length(if self.wide { 16 } else { -1 });
        }
        field.build()
    }

    fn list_field(&self) -> Result<ParquetType> {
        let item = Heading::new("element", self.heading.ty.item().unwrap_or(Type::Text));
        let item = Stored { heading: &item, parts: Vec::new(), scale: 0, wide: false }.field()?;
        let group = |name, repetition, inner: ParquetType| {
            ParquetType::group_type_builder(name).with_repetition(repetition).with_fields(vec![inner.into()])
        };
        let list = group("list", Repetition::REPEATED, item).build()?;
        group(&self.heading.name, Repetition::OPTIONAL, list).with_logical_type(Some(LogicalType::List)).build()
    }

    fn list_pages(&self, descriptor: ColumnDescPtr) -> Result<Pages> {
        let column = Column::joined(self.heading.ty, self.parts.clone());
        // A null row must have no items.
        let valued = (0..column.len()).map(|row| if column.is_null(row) { NO_ROW } else { row as u32 });
        let column = column.picked(&valued.collect::<Vec<_>>());
        let lists = column
            .as_lists()
            .ok_or_else(|| ParquetError::General(format!("`{}` holds no lists", self.heading.name)))?;
        let encoding = if self.heading.ty == Type::Labels { Encoding::RLE_DICTIONARY } else { Encoding::PLAIN };
        let mut pages = Pages::new(descriptor, encoding, lists.items.len());
        if self.heading.ty == Type::Labels {
            let (mut recoder, mut codes) = (Recoder::default(), Vec::new());
            recoder.recode(&lists.items, &mut codes);
            pages.add_dictionary(recoder.interner.finish().iter())?;
            pages.add_lists(&column, lists, |items, out| packing::codes(&codes[items], out))?;
        } else {
            let numbers = lists.items.doubles();
            pages.add_lists(&column, lists, |items, out| plain_doubles(&numbers[items], out))?;
        }
        Ok(pages)
    }

    fn pages(&self, column: ColumnDescPtr, reads: Reads) -> Result<Pages> {
        if self.heading.ty.item().is_some() {
            return self.list_pages(column);
        }
        let rows: usize = self.parts.iter().map(Column::len).sum();
        let encoding = match column.physical_type() {
            Physical::BYTE_ARRAY if reads == Reads::InSlices && self.seldom_repeats(rows) => {
                return self.plain_text_pages(Pages::new(column, Encoding::PLAIN, 8 * rows));
            }
            Physical::BYTE_ARRAY => {
                return self.text_pages(Pages::new(column, Encoding::RLE_DICTIONARY, 2 * rows), rows);
            }
            Physical::INT32 | Physical::INT64 => Encoding::DELTA_BINARY_PACKED,
            _ => Encoding::PLAIN,
        };
        let mut pages = Pages::new(column, encoding, 5 * rows);
        let mismatch = || ParquetError::General(format!("`{}` holds no {}", self.heading.name, self.heading.ty));
        for part in &self.parts {
            let units = || part.as_exact().map(|exact| &exact.units);
            let narrow = || units().and_then(Units::narrow).ok_or_else(mismatch);
            match self.heading.ty {
                Type::Double => pages.add(&part.doubles(), part.nulls(), plain_doubles),
                Type::Boolean => pages.add(narrow()?, part.nulls(), |truths, out| {
                    out.extend(truths.chunks(8).map(|eight| eight.iter().rfold(0, |byte, &bit| byte << 1 | bit as u8)));
                }),
                _ if self.wide => {
                    pages.add(&units().and_then(Units::wide).ok_or_else(mismatch)?, part.nulls(), |units, out| {
                        out.extend(units.iter().flat_map(|unit| unit.to_be_bytes()));
                    })
                }
                _ => pages.add(narrow()?, part.nulls(), packing::deltas),
            }?;
        }
        Ok(pages)
    }

    fn seldom_repeats(&self, rows: usize) -> bool {
        let texts = || self.parts.iter().filter_map(Column::as_text);
        let sample = texts().flat_map(|(codes, texts)| codes.iter().map(|&code| texts.get(code))).take(4 * PAGE_ROWS);
        rows > 8 * PAGE_ROWS
            && texts().any(|(_, texts)| texts.size() > rows / 2 / self.parts.len())
            && sample.collect::<hashbrown::HashSet<_>>().len() > 4 * PAGE_ROWS * 19 / 20
    }

    fn plain_text_pages(&self, mut pages: Pages) -> Result<Pages> {
        for (part, (codes, texts)) in self.parts.iter().filter_map(|part| Some((part, part.as_text()?))) {
            pages.add(codes, part.nulls(), |codes, out| {
                codes.iter().for_each(|&code| plain_text(texts.get(code), out))
            })?;
        }
        Ok(pages)
    }

    fn text_pages(&self, mut pages: Pages, rows: usize) -> Result<Pages> {
        let Some(dictionary) = shared_dictionary(&self.parts).filter(|dictionary| dictionary.size() <= 16 * rows)
        else {
            let (mut recoder, mut codes) = (Recoder::default(), Vec::with_capacity(rows));
            self.parts.iter().for_each(|part| recoder.recode(part, &mut codes));
            pages.add_dictionary(recoder.interner.finish().iter())?;
            let mut rest = &codes[..];
            for part in &self.parts {
                let (codes, later) = rest.split_at(part.len());
                pages.add(codes, part.nulls(), packing::codes)?;
                rest = later;
            }
            return Ok(pages);
        };
        let parts = || self.parts.iter().filter_map(|part| Some((part.as_text()?.0, part.nulls())));
        let mut is_used = vec![dictionary.size() <= rows / 1024; dictionary.size()];
        if !is_used[0] {
            parts()
                .flat_map(|(codes, _)| codes)
                .for_each(|&code| is_used.get_mut(code as usize).into_iter().for_each(|is| *is = true));
        }
        let mut used: Vec<u32> = (0..).zip(&is_used).filter(|(_, is)| **is).map(|(code, _)| code).collect();
        // In order, it packs better, and is quicker to sort by and to look up.
        dictionary.known_ranks().into_iter().for_each(|ranks| used.sort_unstable_by_key(|&code| ranks[code as usize]));
        // One that is mostly in use goes in as it is, and the codes with it.
        if used.len() * 4 >= dictionary.size() * 3 && (used.is_sorted() || used.len() < 1024) {
            pages.add_dictionary(dictionary.iter())?;
            parts().try_for_each(|(codes, nulls)| pages.add(codes, nulls, packing::codes))?;
            return Ok(pages);
        }
        pages.add_dictionary(used.iter().map(|&code| dictionary.get(code)))?;
        let mut renumbered = vec![0; dictionary.size()];
        (0..).zip(used).for_each(|(new, old)| renumbered[old as usize] = new);
        let encode = |codes: &[u32], out: &mut Vec<u8>| {
            packing::codes(&codes.iter().map(|&code| renumbered[code as usize]).collect::<Vec<_>>(), out)
        };
        parts().try_for_each(|(codes, nulls)| pages.add(codes, nulls, encode))?;
        Ok(pages)
    }
}
