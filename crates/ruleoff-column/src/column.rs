use std::cmp::Ordering;
use std::ops::Range;
use std::sync::{Arc, LazyLock};

use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer, ScalarBuffer};
use arrow::datatypes::ArrowNativeType;
use ruleoff_schema::{Date, Type};

use crate::{Dictionary, Exact, Interner, Lists, Units, present};

/// In a list of rows to take: a null.
pub const NO_ROW: u32 = u32::MAX;

#[derive(Clone, Debug)]
pub enum Values {
    Text(ScalarBuffer<u32>, Arc<Dictionary>),
    /// Decimals and integers; dates, timestamps and booleans too, as whole numbers.
    Exact(Exact),
    Double(ScalarBuffer<f64>),
    List(Lists),
}

/// One value per row. It is cheap to clone and to slice. What a null row holds beneath means nothing.
#[derive(Clone, Debug)]
pub struct Column {
    values: Values,
    nulls: Option<NullBuffer>,
}

#[inline]
fn gather<T: Clone + Default, Out: FromIterator<T>>(values: &[T], rows: &[u32]) -> Out {
    rows.iter().map(|&row| values.get(row as usize).cloned().unwrap_or_default()).collect()
}

/// Whether they count up from 0.
pub(crate) fn is_in_order(rows: &[u32]) -> bool {
    let counts_up =
        |(start, rows): (u32, &[u32])| (start..).zip(rows).fold(true, |all, (place, &row)| all & (place == row));
    (0..).step_by(256).zip(rows.chunks(256)).all(counts_up)
}

/// Columns of nulls, or of one text, share memory that is never written.
fn zeros<T: ArrowNativeType>(len: usize) -> ScalarBuffer<T> {
    const SHARED: usize = 1 << 21;
    static ZEROS: LazyLock<Buffer> = LazyLock::new(|| Buffer::from_vec(vec![0u64; SHARED]));
    match len {
        4096..=SHARED => ScalarBuffer::new(ZEROS.clone(), 0, len),
        _ => vec![T::default(); len].into(),
    }
}

impl Column {
    pub fn new(values: Values, nulls: Option<NullBuffer>) -> Column {
        Column { values, nulls: nulls.filter(|nulls| nulls.null_count() > 0) }
    }

    pub fn exact(exact: Exact, nulls: Option<NullBuffer>) -> Column {
        Column::new(Values::Exact(exact), nulls)
    }

    pub fn all_null(ty: Type, len: usize) -> Column {
        let values = match ty {
            Type::Text => Values::Text(zeros(len), Interner::default().finish()),
            Type::Double => Values::Double(zeros(len)),
            Type::Vector | Type::Labels => Values::List(Lists::empty(ty.item().unwrap_or(ty), len)),
            _ => Values::Exact(Exact::whole(zeros(len))),
        };
        Column::new(values, Some(NullBuffer::new_null(len)))
    }

    pub fn whole(numbers: Vec<i64>) -> Column {
        Column::exact(Exact::whole(numbers), None)
    }

    pub fn from_wholes(numbers: impl IntoIterator<Item = Option<i64>>) -> Column {
        let (numbers, valid): (Vec<i64>, Vec<bool>) =
            numbers.into_iter().map(|n| (n.unwrap_or(0), n.is_some())).unzip();
        Column::exact(Exact::whole(numbers), Some(valid.into()))
    }

    pub fn from_doubles(numbers: impl IntoIterator<Item = Option<f64>>) -> Column {
        let (numbers, valid): (Vec<f64>, Vec<bool>) =
            numbers.into_iter().map(|n| (n.unwrap_or(0.0), n.is_some())).unzip();
        Column::new(Values::Double(numbers.into()), Some(valid.into()))
    }

    pub fn from_texts(texts: impl IntoIterator<Item = Option<impl AsRef<str>>>) -> Column {
        let mut interner = Interner::default();
        let code = |text: Option<_>| text.map_or((0, false), |text| (interner.intern(AsRef::as_ref(&text)), true));
        let (codes, valid): (Vec<u32>, Vec<bool>) = texts.into_iter().map(code).unzip();
        Column::new(Values::Text(codes.into(), interner.finish()), Some(valid.into()))
    }

    pub fn from_truths(truths: &BooleanBuffer, nulls: Option<NullBuffer>) -> Column {
        let mut wholes = vec![0; truths.len()];
        for (wholes, word) in wholes.chunks_mut(64).zip(truths.bit_chunks().iter_padded()) {
            wholes.iter_mut().enumerate().for_each(|(bit, whole)| *whole = (word >> bit & 1) as i64);
        }
        Column::exact(Exact::whole(wholes), nulls)
    }

    pub fn of_text(text: &str, len: usize) -> Column {
        Column::from_texts([Some(text)]).repeated(0, len)
    }

    pub fn of_date(date: Date, len: usize) -> Column {
        Column::whole(vec![date.days(); len])
    }

    pub fn len(&self) -> usize {
        match &self.values {
            Values::Text(codes, _) => codes.len(),
            Values::Exact(exact) => exact.len(),
            Values::Double(numbers) => numbers.len(),
            Values::List(lists) => lists.len(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn values(&self) -> &Values {
        &self.values
    }

    /// `None` when no row is null.
    pub fn nulls(&self) -> Option<&NullBuffer> {
        self.nulls.as_ref()
    }

    pub fn null_count(&self) -> usize {
        self.nulls().map_or(0, NullBuffer::null_count)
    }

    #[inline]
    pub fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
    }

    pub fn null_rows(&self) -> impl Iterator<Item = usize> {
        self.nulls.iter().flat_map(|nulls| (!nulls.inner()).set_indices().collect::<Vec<_>>())
    }

    /// This column, null also where `nulls` says so.
    pub fn with_nulls(self, nulls: Option<&NullBuffer>) -> Column {
        Column::new(self.values, NullBuffer::union(self.nulls.as_ref(), nulls))
    }

    pub fn as_text(&self) -> Option<(&[u32], &Arc<Dictionary>)> {
        match &self.values {
            Values::Text(codes, dictionary) => Some((codes, dictionary)),
            _ => None,
        }
    }

    pub fn as_exact(&self) -> Option<&Exact> {
        match &self.values {
            Values::Exact(exact) => Some(exact),
            _ => None,
        }
    }

    /// The values of an integer, date, timestamp or boolean column.
    pub fn as_wholes(&self) -> Option<&[i64]> {
        self.as_exact().filter(|exact| exact.scale == 0)?.units.narrow()
    }

    #[inline]
    pub fn text(&self, row: usize) -> Option<&str> {
        let (codes, dictionary) = self.as_text().filter(|_| !self.is_null(row))?;
        Some(dictionary.get(codes[row]))
    }

    #[inline]
    pub fn integer(&self, row: usize) -> Option<i64> {
        self.as_wholes().filter(|_| !self.is_null(row)).map(|wholes| wholes[row])
    }

    /// Of a column of doubles.
    #[inline]
    pub fn double(&self, row: usize) -> Option<f64> {
        if let Values::Double(numbers) = &self.values { (!self.is_null(row)).then(|| numbers[row]) } else { None }
    }

    #[inline]
    pub fn date(&self, row: usize) -> Option<Date> {
        self.integer(row).map(Date::from_days)
    }

    #[inline]
    pub fn is_true(&self, row: usize) -> bool {
        self.integer(row) == Some(1)
    }

    /// The texts that rows have, each with how many do.
    pub fn distinct_texts(&self) -> Vec<(&str, usize)> {
        let Some((codes, dictionary)) = self.as_text().filter(|_| self.null_count() < self.len()) else {
            return Vec::new();
        };
        let mut counts = vec![0; dictionary.size()];
        codes.chunk_by(|a, b| a == b).for_each(|run| counts[run[0] as usize] += run.len());
        self.null_rows().for_each(|row| counts[codes[row] as usize] -= 1);
        dictionary.iter().zip(counts).filter(|&(_, count)| count > 0).collect()
    }

    /// Changes each distinct text once.
    pub fn map_texts(&self, change: impl Fn(&str) -> String) -> Column {
        match self.as_text().filter(|_| self.null_count() < self.len()) {
            Some((codes, dictionary)) if dictionary.iter().any(|text| change(text) != text) => {
                Column::from_texts(dictionary.iter().map(|text| Some(change(text))))
                    .take(codes)
                    .with_nulls(self.nulls())
            }
            _ => self.clone(),
        }
    }

    pub fn true_rows(&self) -> Vec<u32> {
        self.truths().set_indices_u32().collect()
    }

    pub fn slice(&self, rows: Range<usize>) -> Column {
        let (start, len) = (rows.start, rows.len());
        if len == self.len() {
            return self.clone();
        }
        let values = match &self.values {
            Values::Text(codes, dictionary) => Values::Text(codes.slice(start, len), dictionary.clone()),
            Values::Exact(exact) => Values::Exact(Exact { units: exact.units.slice(rows), scale: exact.scale }),
            Values::Double(numbers) => Values::Double(numbers.slice(start, len)),
            Values::List(lists) => Values::List(lists.slice(rows)),
        };
        Column::new(values, self.nulls().map(|nulls| nulls.slice(start, len)))
    }

    /// The given rows, in the given order. [`NO_ROW`] gives a null.
    pub fn take(&self, rows: &[u32]) -> Column {
        let values = match &self.values {
            Values::Text(_, dictionary) if dictionary.size() == 1 => {
                Values::Text(zeros(rows.len()), dictionary.clone())
            }
            Values::Text(codes, dictionary) => {
                Values::Text(gather::<_, Vec<_>>(codes, rows).into(), dictionary.clone())
            }
            Values::Double(numbers) => Values::Double(gather::<_, Vec<_>>(numbers, rows).into()),
            Values::List(lists) => Values::List(lists.take(rows)),
            Values::Exact(exact) => {
                let units = match &exact.units {
                    Units::Narrow(units) => Units::Narrow(gather::<_, Vec<_>>(units, rows).into()),
                    Units::Wide(units) => Units::Wide(gather::<_, Vec<_>>(units, rows).into()),
                    Units::Big(units) => Units::Big(gather(units, rows)),
                };
                Values::Exact(Exact { units, scale: exact.scale })
            }
        };
        let valid = match &self.nulls {
            Some(nulls) if nulls.null_count() == nulls.len() => Some(BooleanBuffer::new_unset(rows.len())),
            Some(nulls) => {
                Some(BooleanBuffer::collect_bool(rows.len(), |i| rows[i] != NO_ROW && nulls.is_valid(rows[i] as usize)))
            }
            None => present(rows, NO_ROW),
        };
        Column::new(values, valid.map(NullBuffer::new))
    }

    /// As [`Column::take`], where the rows may well be all, in order.
    pub fn picked(&self, rows: &[u32]) -> Column {
        if rows.len() == self.len() && is_in_order(rows) { self.clone() } else { self.take(rows) }
    }

    /// One row's value, `len` times.
    pub fn repeated(&self, row: usize, len: usize) -> Column {
        let values = match &self.values {
            Values::Text(codes, dictionary) if codes[row] == 0 => Values::Text(zeros(len), dictionary.clone()),
            Values::Text(codes, dictionary) => Values::Text(vec![codes[row]; len].into(), dictionary.clone()),
            &Values::Exact(Exact { units: Units::Narrow(ref units), scale }) => {
                Values::Exact(Exact { scale, ..Exact::whole(vec![units[row]; len]) })
            }
            _ => return self.take(&vec![row as u32; len]),
        };
        Column::new(values, self.is_null(row).then(|| NullBuffer::new_null(len)))
    }

    /// Columns of one type, end to end.
    pub fn concat(ty: Type, parts: &[&Column]) -> Column {
        Column::joined(ty, parts.iter().map(|&part| part.clone()).collect())
    }

    /// As [`Column::concat`]. Each part's dictionary is freed as soon as it has been taken over.
    pub fn joined(ty: Type, mut parts: Vec<Column>) -> Column {
        parts.retain(|part| !part.is_empty());
        if parts.len() < 2 {
            return parts.pop().unwrap_or_else(|| Column::all_null(ty, 0));
        }
        let len = parts.iter().map(Column::len).sum();
        let mut nulls = arrow::array::NullBufferBuilder::new(len);
        for part in &parts {
            match part.nulls() {
                Some(part) => nulls.append_buffer(part),
                None => nulls.append_n_non_nulls(part.len()),
            }
        }
        let values = match &parts[0].values {
            Values::Text(..) => crate::texts::joined(parts, len),
            Values::List(_) => {
                Values::List(Lists::concat(&parts.iter().filter_map(Column::as_lists).collect::<Vec<_>>()))
            }
            Values::Exact(_) => {
                Values::Exact(Exact::concat(&parts.iter().filter_map(Column::as_exact).collect::<Vec<_>>()))
            }
            Values::Double(_) => {
                let parts: Vec<_> = parts.iter().map(Column::doubles).collect();
                Values::Double(parts.iter().map(|part| &part[..]).collect::<Vec<_>>().concat().into())
            }
        };
        Column::new(values, nulls.finish())
    }

    /// This column, with the rows of `other` where it is null.
    pub fn or(&self, ty: Type, other: &Column) -> Column {
        self.nulls().map_or_else(|| self.clone(), |nulls| self.chosen(ty, nulls.inner(), other))
    }

    /// This column where `takes` says so, and `other` elsewhere.
    pub fn chosen(&self, ty: Type, takes: &BooleanBuffer, other: &Column) -> Column {
        fn blend<T: Copy>(takes: &BooleanBuffer, ours: &[T], theirs: &[T]) -> Vec<T> {
            let (mut all, words) = (theirs.to_vec(), takes.bit_chunks());
            for ((all, ours), word) in all.chunks_mut(64).zip(ours.chunks(64)).zip(words.iter_padded()) {
                for (bit, (value, &ours)) in all.iter_mut().zip(ours).enumerate() {
                    *value = std::hint::select_unpredictable(word >> bit & 1 == 1, ours, *value);
                }
            }
            all
        }
        let len = self.len();
        let values = match (&self.values, &other.values) {
            (Values::Text(ours, dictionary), Values::Text(theirs, same)) if Arc::ptr_eq(dictionary, same) => {
                Some(Values::Text(blend(takes, ours, theirs).into(), dictionary.clone()))
            }
            (Values::Exact(ours), Values::Exact(theirs)) => {
                let scale = ours.scale.max(theirs.scale);
                let (ours, theirs) = (ours.units_at(scale), theirs.units_at(scale));
                let units = ours.narrow().zip(theirs.narrow()).map(|(ours, theirs)| blend(takes, ours, theirs));
                units.map(|units| Values::Exact(Exact { scale, ..Exact::whole(units) }))
            }
            _ => None,
        };
        let Some(values) = values else {
            let row = |(row, takes): (usize, bool)| (if takes { row } else { len + row }) as u32;
            return Column::concat(ty, &[self, other]).take(&takes.iter().enumerate().map(row).collect::<Vec<_>>());
        };
        let given = |column: &Column, gives: BooleanBuffer| {
            column.nulls().map_or(gives.clone(), |nulls| nulls.inner() & &gives)
        };
        Column::new(values, Some(NullBuffer::new(&given(self, takes.clone()) | &given(other, !takes))))
    }

    /// Where a column of booleans is true.
    pub fn truths(&self) -> BooleanBuffer {
        let len = self.len();
        let truths = self.as_wholes().map_or_else(|| Some(BooleanBuffer::new_unset(len)), |truths| present(truths, 0));
        let truths = truths.unwrap_or_else(|| BooleanBuffer::new_set(len));
        self.nulls().map_or(truths.clone(), |nulls| nulls.inner() & &truths)
    }

    /// The total of each group of a column of numbers, nulls or not. Rows whose group is not below `count` are left out.
    pub fn sums(&self, groups: &[u32], count: usize) -> Column {
        if let Some(exact) = self.as_exact() {
            return Column::exact(exact.sums(groups, count), None);
        }
        let mut totals = vec![0.0; count];
        for (value, &group) in self.doubles().iter().zip(groups) {
            totals.get_mut(group as usize).into_iter().for_each(|total| *total += value);
        }
        Column::new(Values::Double(totals.into()), None)
    }

    /// Whether two rows hold the same value. Null is the same as null.
    #[inline]
    pub fn same(&self, a: usize, b: usize) -> bool {
        match (self.is_null(a), self.is_null(b), &self.values) {
            (false, false, Values::Text(codes, _)) => codes[a] == codes[b],
            (false, false, _) => self.order(a, b).is_eq(),
            (a, b, _) => a && b,
        }
    }

    /// The order of two rows that are not null.
    #[inline]
    pub fn order(&self, a: usize, b: usize) -> Ordering {
        match &self.values {
            Values::Text(codes, dictionary) => dictionary.get(codes[a]).cmp(dictionary.get(codes[b])),
            Values::List(lists) => lists.order(a, b),
            // Adding zero turns -0.0 into 0.0.
            Values::Double(numbers) => (numbers[a] + 0.0).total_cmp(&(numbers[b] + 0.0)),
            Values::Exact(exact) => match &exact.units {
                Units::Narrow(units) => units[a].cmp(&units[b]),
                Units::Wide(units) => units[a].cmp(&units[b]),
                Units::Big(units) => units[a].cmp(&units[b]),
            },
        }
    }

    /// Where two columns of one type and length differ by value. Null is the same as null.
    pub fn differs(&self, ty: Type, other: &Column) -> BooleanBuffer {
        let len = self.len();
        let unequal = match self.as_exact().zip(other.as_exact()) {
            Some((ours, theirs)) => ours.compare(theirs, Ordering::is_ne),
            None => match Column::concat(ty, &[self, other]) {
                Column { values: Values::Text(codes, _), .. } => {
                    BooleanBuffer::collect_bool(len, |row| codes[row] != codes[len + row])
                }
                both => BooleanBuffer::collect_bool(len, |row| !both.same(row, len + row)),
            },
        };
        if self.nulls.is_none() && other.nulls.is_none() {
            return unequal;
        }
        // What lies beneath a null tells nothing.
        let valid =
            |column: &Column| column.nulls().map_or_else(|| BooleanBuffer::new_set(len), |nulls| nulls.inner().clone());
        let (ours, theirs) = (valid(self), valid(other));
        &(&ours ^ &theirs) | &(&unequal & &ours)
    }

    /// The rows in which they do.
    pub fn differences(&self, ty: Type, other: &Column) -> impl Iterator<Item = usize> + use<> {
        self.differs(ty, other).set_indices().collect::<Vec<_>>().into_iter()
    }

    /// Whether two columns of one type hold the same values, whatever their dictionaries, scales and widths.
    pub fn equals(&self, ty: Type, other: &Column) -> bool {
        self.len() == other.len() && self.differences(ty, other).next().is_none()
    }
}
