//! Arrow record batches, from a Parquet file or straight from a source. A row's number stands for its line.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, RecordBatch, RecordBatchReader};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, SchemaRef};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use ruleoff_column::type_of;
use ruleoff_schema::Type;

use super::header::Header;
use super::limits::{MOST_FIELD_BYTES, MOST_UNPACKED_BYTES};
use super::records::Records;
use super::{Block, Body, Opened, TableReader, Take, limits};
use crate::report::{Refusal, Reject, unreadable};
use crate::source::Meter;
use crate::spelling::cells::{Cells, TRUE_NUMBER};
use crate::spelling::typed::strings_of;

/// The limit on a block's text is stated for this many rows.
pub(super) const BLOCK_ROWS: usize = 1024;

pub(super) type Batches = Box<dyn Iterator<Item = Result<RecordBatch, Refusal>>>;
/// Gives batches with just the columns at some places, which are in order.
type Start = Box<dyn FnOnce(Vec<usize>) -> Result<Batches, Refusal>>;

struct BatchReader {
    schema: SchemaRef,
    start: Start,
    meter: Meter,
}

pub(super) fn open(schema: SchemaRef, meter: &Meter, start: Start) -> Opened {
    let names = schema.fields().iter().map(|field| field.name().clone()).collect();
    Opened {
        header: Header { names, presumes_point: true, is_all_data: true, ..Header::default() },
        body: Body::Table(Box::new(BatchReader { schema, start, meter: meter.clone() })),
    }
}

pub(super) fn open_stream(stream: Box<dyn RecordBatchReader>, meter: &Meter) -> Result<Opened, Refusal> {
    let schema = stream.schema();
    limits::check_columns(schema.fields().len())?;
    let (own, mut bytes) = (meter.clone(), 0);
    let stream = stream.inspect(move |batch| {
        bytes += batch.as_ref().map_or(0, crate::source::nominal_bytes);
        own.reach(bytes);
    });
    let start = |places: Vec<usize>| -> Result<Batches, Refusal> {
        Ok(Box::new(stream.map(move |batch| batch.and_then(|batch| batch.project(&places)).map_err(unreadable))))
    };
    Ok(open(schema, meter, Box::new(start)))
}

impl TableReader for BatchReader {
    fn read(self: Box<Self>, places: &[usize], take: Take) -> Result<bool, Refusal> {
        let (fields, mut line) = (self.schema.fields(), 1u32);
        let places: Vec<usize> = (0..fields.len()).filter(|place| places.contains(place)).collect();
        for batch in (self.start)(places.clone())? {
            let batch = batch?;
            // Columns are found by their places, so a stream that changed its order would swap their values.
            let names = batch.schema_ref().fields().iter().map(|field| field.name());
            if !names.eq(places.iter().map(|&place| fields[place].name())) {
                return Err(unreadable("its columns change from one batch to the next"));
            }
            for start in (0..batch.num_rows()).step_by(BLOCK_ROWS) {
                self.meter.go_on().map_err(unreadable)?;
                let rows = batch.slice(start, BLOCK_ROWS.min(batch.num_rows() - start));
                let end = line.checked_add(rows.num_rows() as u32);
                let end = end.ok_or_else(|| limits::past("it has more than 4 billion rows"))?;
                take(Block::Typed(ArrowBlock::new(&rows, &places, fields.len(), line..end)?))?;
                line = end;
            }
        }
        Ok(true)
    }
}

/// Some rows, as typed columns.
pub(crate) struct ArrowBlock {
    pub lines: Range<u32>,
    /// By place in the header: the name and values of each column that is read.
    columns: Vec<Option<(String, ArrayRef)>>,
}

fn check_value(name: &str, text: &str) -> Result<(), Refusal> {
    let long = || limits::past(&format!("a value of `{name}` is longer than 1 MB")).into();
    if text.len() > MOST_FIELD_BYTES { Err(long()) } else { Ok(()) }
}

/// A dictionary makes a small file stand for any amount of text.
fn check_total(bytes: usize) -> Result<(), Refusal> {
    let long = || limits::past("a thousand of its rows have more than 2 GB of text").into();
    if bytes as u64 > MOST_UNPACKED_BYTES { Err(long()) } else { Ok(()) }
}

impl ArrowBlock {
    /// `rows` has the columns at `places`, of a header that has `width`.
    fn new(rows: &RecordBatch, places: &[usize], width: usize, lines: Range<u32>) -> Result<ArrowBlock, Refusal> {
        let (mut columns, mut bytes) = (vec![None; width], 0);
        for ((&place, field), array) in places.iter().zip(rows.schema_ref().fields()).zip(rows.columns()) {
            let (name, strict) = (field.name(), CastOptions { safe: false, ..CastOptions::default() });
            let cast = |to| cast_with_options(array, to, &strict).map_err(unreadable);
            let array = match (array.data_type(), type_of(array.data_type())) {
                // Some writers do not mark their text as text.
                (DataType::Binary | DataType::LargeBinary | DataType::BinaryView | DataType::Null, _) => {
                    cast(&DataType::Utf8)?
                }
                (other, None) => {
                    let message = format!("column `{name}` holds {other}, which no table can");
                    return Err(Reject::new(message, "write it as text, a number, a date or a boolean").into());
                }
                (DataType::Dictionary(_, values), Some(ty)) if ty != Type::Text => cast(values)?,
                _ => array.clone(),
            };
            for text in strings_of(&array).unwrap_or_default() {
                check_value(name, text)?;
                bytes += text.len();
            }
            columns[place] = Some((name.clone(), array));
        }
        check_total(bytes).map(|()| ArrowBlock { lines, columns })
    }

    /// Adds a column to `cells`: as it is if it suits them, and otherwise as text.
    pub fn add_to(&self, place: usize, cells: &mut Cells) -> Result<(), Refusal> {
        let (name, array) = self.columns[place].as_ref().ok_or_else(|| unreadable("a column was not asked for"))?;
        let array = &cells.without_nan(array).map_err(unreadable)?;
        if !cells.extend_typed(array) {
            match strings_of(array) {
                Some(texts) => cells.extend(&texts),
                None => cells.extend(&Vec::from_iter(spelled(name, array)?.iter().map(String::as_str))),
            }
        }
        Ok(())
    }

    /// All of it as text. A column that is not read is empty.
    pub fn records(&self) -> Result<Records, Refusal> {
        let columns = self.columns.iter().map(|column| column.as_ref().map(|(name, array)| spelled(name, array)));
        let columns = columns.map(Option::transpose).collect::<Result<Vec<_>, _>>()?;
        let mut records = Records::default();
        for (row, line) in self.lines.clone().enumerate() {
            records.push(line, columns.iter().map(|texts| texts.as_ref().map_or("", |texts| &texts[row])));
        }
        check_total(records.text.len()).map(|()| records)
    }
}

fn spelled(name: &str, array: &ArrayRef) -> Result<Vec<String>, Refusal> {
    let ty = type_of(array.data_type()).unwrap_or(Type::Text);
    let formatter = ArrayFormatter::try_new(array, &FormatOptions::new()).map_err(unreadable)?;
    let cell = |row: usize| {
        let text = formatter.value(row).try_to_string().map_err(unreadable)?;
        check_value(name, &text)?;
        // An identifier that was saved as a double is 1234, not 1234.0.
        let number = text.strip_suffix(".0").filter(|_| ty == Type::Double).unwrap_or(&text);
        Ok(if ty.is_number() && !text.is_empty() { format!("{TRUE_NUMBER}{number}") } else { text })
    };
    (0..array.len()).map(cell).collect()
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{
        BooleanArray, Date32Array, Decimal128Array, Float64Array, Int64Array, StringArray, UInt64Array,
    };
    use arrow::compute::cast;
    use arrow::datatypes::TimeUnit;
    use fastrand::Rng;
    use ruleoff_schema::{DecimalMark, Layout};

    use super::*;
    use crate::spelling::Evidence;

    /// Of any length up to `digits`, and often ending in zeros or a five, where rounding turns.
    fn number(rng: &mut Rng, digits: u32) -> i128 {
        let most = 10i128.pow(rng.u32(..=digits));
        let (number, power) = (rng.i128(1 - most..most), 10i128.pow(rng.u32(..digits.min(8))));
        [number, number / power * power, number / power * power + power / 2][rng.usize(..3)]
    }

    fn arrays(rng: &mut Rng) -> Vec<ArrayRef> {
        fn some<T>(rng: &mut Rng, mut make: impl FnMut(&mut Rng) -> T) -> Vec<Option<T>> {
            (0..12).map(|_| (rng.u8(..8) > 0).then(|| make(rng))).collect()
        }
        let (scale, digits) = (rng.i8(0..=20), rng.u32(1..=37));
        let decimals = Decimal128Array::from(some(rng, |rng| number(rng, digits)));
        let small = Decimal128Array::from(some(rng, |rng| number(rng, 9))).with_precision_and_scale(10, 3).unwrap();
        let integers = Int64Array::from(some(rng, |rng| number(rng, digits.min(18)) as i64));
        let odd = [-0.0, 0.1 + 0.2, 1e-7, 1e300, f64::NAN, f64::INFINITY];
        let double = |rng: &mut Rng| match rng.usize(..150) {
            rare @ ..6 => odd[rare],
            _ => number(rng, digits.min(16)) as f64 / 10f64.powi(rng.i32(0..7)),
        };
        let days = |rng: &mut Rng| match rng.usize(..150) {
            rare @ ..5 => [-719_162, -354_286, -354_285, 2_932_896, 2_932_897][rare],
            _ => rng.i32(-40_000..40_000),
        };
        let texts = StringArray::from(some(rng, |rng| ["A", " A ", "", "=\"007\"", "b", "1.5"][rng.usize(..6)]));
        let unit = [TimeUnit::Second, TimeUnit::Millisecond, TimeUnit::Microsecond, TimeUnit::Nanosecond];
        let ticks = Int64Array::from(some(rng, |rng| number(rng, 11) as i64));
        vec![
            Arc::new(decimals.with_precision_and_scale(38, scale).unwrap()),
            cast(&small, &DataType::Decimal64(10, 3)).unwrap(),
            cast(&ticks, &DataType::Timestamp(unit[rng.usize(..4)], None)).unwrap(),
            cast(&texts, &DataType::Dictionary(DataType::Int8.into(), DataType::Utf8.into())).unwrap(),
            Arc::new(integers),
            Arc::new(UInt64Array::from(some(rng, |rng| rng.u64(..) >> rng.u32(..64)))),
            Arc::new(Float64Array::from(some(rng, double))),
            Arc::new(Date32Array::from(some(rng, days))),
            Arc::new(BooleanArray::from(some(rng, Rng::bool))),
        ]
    }

    /// All that later stages see of a column, with the scale and width that it is held in.
    fn outcome(cells: Cells, ty: Type, mark: Option<DecimalMark>) -> String {
        let mut evidence = Evidence::default();
        cells.add_evidence(&mut evidence, &|row| row as u32);
        let spelling = evidence.settle(&Layout { decimal: mark, ..Layout::default() }, true).unwrap();
        let read = cells.read(&spelling);
        let values: Vec<_> = (0..read.column.len()).map(|row| read.column.spelled(row, ty)).collect();
        let held = read.column.as_exact().map(|exact| (exact.scale, exact.units.narrow().is_some()));
        let faults: Vec<_> = read.flawed_rows.iter().map(|&(row, fault)| (row, &read.faults[fault as usize])).collect();
        format!("{values:?} {held:?} {faults:?} {:?} {evidence:?}", read.rounded_rows)
    }

    #[test]
    fn typed_values_read_just_as_their_text_does() {
        let decimals = [(10, 2), (38, 20), (6, 0)].map(|(precision, scale)| Type::Decimal { precision, scale });
        let others =
            [Type::DECIMAL, Type::Integer, Type::Double, Type::Date, Type::Timestamp, Type::Boolean, Type::Text];
        let (mut rng, mut typed_pairs) = (Rng::with_seed(1), std::collections::BTreeSet::new());
        for _ in 0..100 {
            let mark = rng.bool().then_some(DecimalMark::Comma);
            // Of two blocks of one column, one may suit it and the other not.
            for (kind, (first, second)) in arrays(&mut rng).into_iter().zip(arrays(&mut rng)).enumerate() {
                for (target, ty) in decimals.into_iter().chain(others).enumerate() {
                    let [mut typed, mut plain] = [(); 2].map(|()| Cells::new("a", ty, &[]));
                    for array in [&first, &second] {
                        let texts = spelled("a", array).unwrap();
                        let texts = Vec::from_iter(texts.iter().map(String::as_str));
                        plain.extend(&texts);
                        match typed.extend_typed(array) {
                            true => drop(typed_pairs.insert((kind, target))),
                            false => typed.extend(&texts),
                        }
                    }
                    assert_eq!(outcome(typed, ty, mark), outcome(plain, ty, mark), "{ty} of {first:?} {second:?}");
                }
            }
        }
        // Five kinds of number suit six columns, timestamps two, and texts, dates and booleans one each.
        assert_eq!(typed_pairs.len(), 5 * 6 + 2 + 3);
    }
}
