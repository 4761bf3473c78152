//! Gathers one column's cells as they stand, and reads them once the file's spelling is settled.

use arrow::buffer::NullBuffer;
use ruleoff_column::{Column, Exact, Interner, NO_ROW, Units, Values, format_decimal, present};
use ruleoff_schema::{Date, DecimalMark, Type};

use super::dates::DayOrder;
use super::dressed::{Dress, undressed};
use super::lists::ListCells;
use super::numbers::{Entry, Number};
use super::{Evidence, Example, Spelling, dates, numbers};
use crate::report::Reject;

/// What stands for "no value" in a column that is not text.
const BLANKS: [&str; 14] =
    ["", "-", "--", "\u{2013}", "\u{2014}", ".", "n/a", "n.a.", "na", "nan", "nat", "null", "none", "\\n"];

/// What a spreadsheet shows where a formula failed. There was meant to be a value, so none of them is a blank.
pub(crate) const SPREADSHEET_ERRORS: [&str; 7] = ["#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!"];

/// In `scales`: a cell that is empty, and one whose text is kept.
pub(super) const EMPTY: u8 = u8::MAX;
const KEPT: u8 = u8::MAX - 1;
/// A typed number whose units are in `wide`, and a double whose bits stand for its units.
pub(super) const WIDE: u8 = u8::MAX - 2;
pub(super) const DOUBLE: u8 = u8::MAX - 3;
/// Added to the scale of a plain number that was typed, or a [`TRUE_NUMBER`].
pub(super) const SURE: u8 = 64;

/// Goes before our own spelling of what a workbook, Parquet or JSON holds as a number, which no decimal mark can change.
pub(crate) const TRUE_NUMBER: char = '\u{1}';

/// Goes before and after the value of a cell that its format could not read, and is followed by why.
const UNREADABLE: char = '\u{3}';

pub(crate) fn is_blank(text: &str) -> bool {
    BLANKS.contains(&numbers::without_currency(text.trim_start_matches(TRUE_NUMBER)).to_lowercase().as_str())
}

/// It spoils its row once an expression reads it, as a number or as text.
pub(crate) fn unreadable_cell(value: &str, why: &str) -> String {
    format!("{UNREADABLE}{value}{UNREADABLE}{why}")
}

fn unreadable_parts(text: &str) -> Option<(&str, &str)> {
    text.strip_prefix(UNREADABLE)?.split_once(UNREADABLE)
}

pub struct Cells {
    pub name: String,
    pub(super) ty: Type,
    pub(super) null_values: Vec<String>,
    pub(super) refuses_nan: bool,
    /// In a column of numbers, a plain number's units and scale. For any other cell, its code in `texts` and [`KEPT`].
    pub(super) units: Vec<i64>,
    pub(super) scales: Vec<u8>,
    /// As far as the last plain number that has one.
    dresses: Vec<Dress>,
    /// The units and scale of each typed number that is too long for those. Its place here stands in `units`.
    pub(super) wide: Vec<(i128, u8)>,
    /// In any other column, each cell's code in `texts`, or [`NO_ROW`] if it is empty.
    pub(super) codes: Vec<u32>,
    /// The dates, timestamps and booleans that came typed, each with its row. In `codes` they count as empty.
    pub(super) wholes: Vec<(u32, i64)>,
    texts: Interner,
    /// The first row of each text. Only columns of numbers and dates need it.
    first_rows: Vec<u32>,
    /// Whether one of its texts was a [`TRUE_NUMBER`] with decimals.
    has_true_fraction: bool,
    has_unreadable: bool,
    /// In place of all those, in a column of lists.
    lists: Option<Box<ListCells>>,
}

/// A column's values. A cell that could not be read is null, and is listed.
pub struct TypedColumn {
    pub name: String,
    pub column: Column,
    /// In order of row, each with its place in `faults`.
    pub flawed_rows: Vec<(u32, u32)>,
    pub faults: Vec<Reject>,
    pub rounded_rows: Vec<u32>,
    /// The dates whose years were written with two digits.
    pub rows_without_century: Vec<u32>,
}

impl Cells {
    pub fn new(name: &str, ty: Type, null_values: &[String]) -> Cells {
        Cells {
            name: name.into(),
            ty,
            null_values: null_values.to_vec(),
            refuses_nan: false,
            lists: ty.item().map(|item| ListCells::new(name, item, null_values).into()),
            units: Vec::new(),
            scales: Vec::new(),
            dresses: Vec::new(),
            wide: Vec::new(),
            codes: Vec::new(),
            wholes: Vec::new(),
            texts: Interner::default(),
            first_rows: Vec::new(),
            has_true_fraction: false,
            has_unreadable: false,
        }
    }

    pub(crate) fn refusing_nan(self, refuses_nan: bool) -> Cells {
        Cells { refuses_nan, ..self }
    }

    /// The same column with no cells.
    pub(crate) fn emptied(&self) -> Cells {
        Cells::new(&self.name, self.ty, &self.null_values).refusing_nan(self.refuses_nan)
    }

    /// Makes room for as many texts as `other` has.
    pub(crate) fn expect_as_many_as(&mut self, other: &Cells) {
        self.texts = Interner::with_capacity(other.texts.size());
    }

    pub(crate) fn is_of_numbers(&self) -> bool {
        self.ty.is_number()
    }

    pub(crate) fn len(&self) -> usize {
        self.units.len() + self.codes.len()
    }

    pub fn extend(&mut self, texts: &[&str]) {
        let has_null_values = !self.null_values.is_empty();
        if let Some(lists) = &mut self.lists {
            lists.extend(texts, &self.null_values);
        } else if self.ty.is_number() {
            for text in texts {
                let (units, scale) = self.plain(text).filter(|_| !has_null_values).unwrap_or_else(|| self.cell(text));
                self.units.push(units);
                self.scales.push(scale);
            }
        } else {
            let is_clean = |text: &&str| match text.as_bytes() {
                [first, .., last] => first.is_ascii_alphanumeric() && last.is_ascii_graphic(),
                bytes => bytes.iter().all(u8::is_ascii_alphanumeric),
            };
            let cleaned: Option<Vec<&str>> = (has_null_values || !texts.iter().all(is_clean))
                .then(|| texts.iter().map(|text| self.cleaned(text)).collect());
            let is_fraction = |text: &&str| text.starts_with(TRUE_NUMBER) && text.contains('.');
            self.has_true_fraction |= cleaned.is_some() && texts.iter().any(is_fraction);
            self.has_unreadable |= cleaned.is_some() && texts.iter().any(|text| text.starts_with(UNREADABLE));
            let start = self.codes.len();
            self.texts.intern_all(cleaned.as_deref().unwrap_or(texts), &mut self.codes, |place| {
                self.first_rows.push((start + place) as u32)
            });
        }
    }

    #[inline(always)]
    fn plain(&self, text: &str) -> Option<(i64, u8)> {
        // A double has a negative zero, and whole units have none.
        numbers::plain(text.as_bytes())
            .filter(|&(units, _)| units != 0 || self.ty != Type::Double || !text.starts_with('-'))
    }

    /// Empty where a cell has no value.
    fn cleaned<'t>(&self, text: &'t str) -> &'t str {
        let is_null = |text: &&str| self.null_values.iter().any(|null| null == text.trim_start_matches(TRUE_NUMBER));
        let text = Some(text.trim()).filter(|text| !is_null(text)).unwrap_or("");
        let text = text.strip_prefix(TRUE_NUMBER).filter(|_| !self.ty.is_number()).unwrap_or(text);
        // How an export keeps a spreadsheet from dropping leading zeros.
        let inner = text.strip_prefix("=\"").and_then(|rest| rest.strip_suffix('"'));
        inner.filter(|inner| !inner.is_empty() && !inner.contains('"')).unwrap_or(text)
    }

    /// A number that is not plain as it stands.
    #[inline(never)]
    fn cell(&mut self, text: &str) -> (i64, u8) {
        let is_dressed = self.ty != Type::Double && self.null_values.is_empty();
        if let Some((units, scale, dress)) = is_dressed.then(|| undressed(text)).flatten() {
            self.dresses.resize(self.len(), Dress::default());
            self.dresses.push(dress);
            return (units, scale);
        }
        let text = self.cleaned(text);
        if text.is_empty() {
            return (0, EMPTY);
        }
        let number = text.strip_prefix(TRUE_NUMBER);
        if let Some((units, scale)) = self.plain(number.unwrap_or(text)) {
            return (units, number.map_or(scale, |_| SURE + scale));
        }
        self.kept(text, self.len())
    }

    fn kept(&mut self, text: &str, row: usize) -> (i64, u8) {
        let code = self.texts.intern(text);
        if code as usize == self.first_rows.len() {
            self.first_rows.push(row as u32);
        }
        (code.into(), KEPT)
    }

    fn dress(&self, row: usize) -> Option<Dress> {
        self.dresses.get(row).copied().filter(|&dress| dress != Dress::default())
    }

    /// The units and scale of a number that is not kept as text, and whether no decimal mark can change it.
    #[inline]
    fn plain_number(&self, row: usize) -> (i128, u8, bool) {
        match (self.units[row], self.scales[row]) {
            (place, WIDE) => (self.wide[place as usize].0, self.wide[place as usize].1, true),
            (units, scale) => (units.into(), scale % SURE, scale >= SURE),
        }
    }

    fn plain_text(&self, row: usize) -> String {
        if let Some(dress) = self.dress(row) {
            return dress.on(self.units[row], self.scales[row]);
        }
        let (units, scale, is_sure) = self.plain_number(row);
        String::from_iter(is_sure.then_some(TRUE_NUMBER))
            + &format_decimal(&units.to_string(), scale.into(), scale.into())
    }

    /// Whether a plain number could also be a whole one with a point between its thousands.
    fn may_be_grouped(&self, row: usize) -> bool {
        self.scales[row] == 3 && (1_000..1_000_000).contains(&self.units[row].abs())
    }

    pub fn add_evidence(&self, evidence: &mut Evidence, line: &dyn Fn(usize) -> u32) {
        if let Some(lists) = &self.lists {
            return lists.add_evidence(evidence, line);
        }
        evidence.fractions_as_text.extend(self.has_true_fraction.then(|| self.name.clone()));
        let example = |row: usize, value: String| Example { line: line(row), column: self.name.clone(), value };
        let pointed = || (0..self.scales.len()).filter(|&row| (1..SURE).contains(&self.scales[row]));
        let open = if self.scales.contains(&3) { pointed().filter(|&row| self.may_be_grouped(row)).count() } else { 0 };
        let all = self.scales.iter().filter(|scale| (1..SURE).contains(scale)).count();
        for (answer, count) in [(Some(0), all - open), (None, open)].into_iter().filter(|&(_, count)| count > 0) {
            let first = pointed().find(|&row| self.may_be_grouped(row) == answer.is_none());
            first.into_iter().for_each(|row| evidence.mark.note(answer, count, || example(row, self.plain_text(row))));
        }
        // A whole number's one comma may be a decimal mark, and several cannot.
        let commas = |row: usize| if self.scales[row] == 0 { self.dresses[row].commas } else { 0 };
        for (answer, has) in [(None, 1..=1), (Some(0), 2..=u8::MAX)] {
            let mut rows = (0..self.dresses.len()).filter(|&row| has.contains(&commas(row)));
            if let Some(first) = rows.next() {
                evidence.open_comma |= answer.is_none();
                evidence.mark.note(answer, 1 + rows.count(), || example(first, self.plain_text(first)));
            }
        }
        let is_dated = matches!(self.ty, Type::Date | Type::Timestamp);
        for (code, &row) in (0..).zip(&self.first_rows).filter(|_| is_dated || self.ty.is_number()) {
            let text = self.texts.get(code);
            let (question, readable, differs) = if is_dated {
                let [a, b] = [DayOrder::MonthFirst, DayOrder::DayFirst].map(|order| dates::read(text, order, None));
                (&mut evidence.order, [a.is_some(), b.is_some()], a != b)
            } else if numbers::is_plainly_pointed(text) {
                (&mut evidence.mark, [true, false], true)
            } else {
                let [a, b] = [DecimalMark::Point, DecimalMark::Comma].map(|mark| numbers::read(text, mark));
                evidence.open_comma |= a.is_some() && b.is_some() && text.contains(',');
                (&mut evidence.mark, [a.is_some(), b.is_some()], a != b)
            };
            if differs {
                let answer = (readable != [true, true]).then_some(usize::from(readable[1]));
                question.note(answer, 1, || example(row as usize, text.into()));
            }
        }
    }

    pub fn read(mut self, spelling: &Spelling) -> TypedColumn {
        if let Some(lists) = self.lists {
            return lists.read(spelling);
        }
        // Beside decimal commas, only their texts can tell what dressed numbers mean.
        for row in (0..self.dresses.len()).take_while(|_| spelling.mark == DecimalMark::Comma) {
            if self.dress(row).is_some() {
                (self.units[row], self.scales[row]) = self.kept(&self.plain_text(row), row);
            }
        }
        let nulls = present(&self.scales, EMPTY).or_else(|| present(&self.codes, NO_ROW)).map(NullBuffer::new);
        let mut typed = TypedColumn {
            name: self.name.clone(),
            column: Column::all_null(self.ty, 0),
            flawed_rows: Vec::new(),
            faults: Vec::new(),
            rounded_rows: Vec::new(),
            rows_without_century: self.rows_without_century(spelling),
        };
        typed.column = match self.ty {
            Type::Text if self.has_unreadable => {
                self.each_kept(&mut typed, |_| Ok(Some(())));
                let is_flawed =
                    |row: usize| typed.flawed_rows.binary_search_by_key(&(row as u32), |&(row, _)| row).is_ok();
                Column::from_texts(
                    self.codes
                        .iter()
                        .enumerate()
                        .map(|(row, &code)| (code != NO_ROW && !is_flawed(row)).then(|| self.texts.get(code))),
                )
            }
            Type::Text | Type::Vector | Type::Labels => {
                self.codes
                    .iter_mut()
                    .filter(|_| nulls.is_some())
                    .for_each(|code| *code = if *code == NO_ROW { 0 } else { *code });
                Column::new(Values::Text(self.codes.into(), self.texts.finish()), nulls)
            }
            Type::Double => self.doubles(spelling, &mut typed),
            Type::Date | Type::Timestamp | Type::Boolean => {
                let (mut numbers, mut valid) = self.each_kept(&mut typed, |text| self.whole(text, spelling));
                if let Some(of_texts) = valid.as_ref().filter(|_| !self.wholes.is_empty()) {
                    let mut is_valid: Vec<bool> = of_texts.iter().collect();
                    for &(row, whole) in &self.wholes {
                        (numbers[row as usize], is_valid[row as usize]) = (whole, true);
                    }
                    valid = Some(is_valid.into());
                }
                Column::exact(Exact::whole(numbers), valid)
            }
            Type::Integer | Type::Decimal { .. } => match self.all_plain(spelling) {
                Some(exact) => Column::exact(exact, nulls),
                None => self.exact(spelling, &mut typed),
            },
        };
        typed
    }

    fn rows_without_century(&self, spelling: &Spelling) -> Vec<u32> {
        let Some(format) = spelling.date_format.as_ref().filter(|_| self.ty == Type::Date) else { return Vec::new() };
        let lacks: Vec<bool> = self.kept_texts().map(|text| dates::lacks_century(text, format)).collect();
        let rows = (0..self.codes.len() as u32).take(if lacks.contains(&true) { usize::MAX } else { 0 });
        rows.filter(|&row| lacks.get(self.codes[row as usize] as usize) == Some(&true)).collect()
    }

    fn kept_texts(&self) -> impl Iterator<Item = &str> {
        (0..self.texts.size() as u32).map(|code| self.texts.get(code))
    }

    /// Whether `CR` may mean something other than the opposite of `DR`. A ledger marks only its negative amounts, and
    /// with `CR`; and in India `Cr` is also ten million.
    fn has_doubtful_credits(&self) -> bool {
        let has = |wanted| self.kept_texts().any(|text| numbers::entry(text).is_some_and(|(entry, _)| entry == wanted));
        let is_unmarked = |text: &str| {
            text.contains("Cr") || numbers::entry(text).is_none() && text.contains(|digit| ('1'..='9').contains(&digit))
        };
        let has_plain = || self.units.iter().zip(&self.scales).any(|(&units, &scale)| scale < KEPT && units != 0);
        self.ty.is_number()
            && has(Entry::Credit)
            && !has(Entry::Debit)
            && (has_plain() || self.kept_texts().any(is_unmarked))
    }

    /// Reads each distinct text once.
    fn each_kept<T: Copy + Default>(
        &self,
        typed: &mut TypedColumn,
        read: impl Fn(&str) -> Result<Option<T>, Box<Reject>>,
    ) -> (Vec<T>, Option<NullBuffer>) {
        let has_doubtful_credits = self.has_doubtful_credits();
        let mut read = |code: u32| match self.texts.get(code) {
            text if unreadable_parts(text).is_some() => {
                let (value, why) = unreadable_parts(text).unwrap_or_default();
                Err(typed.add_fault(
                    Reject::new(why, "check that the feed describes this file, or ask for the file again"),
                    value,
                ))
            }
            _ if self.ty == Type::Text => Ok(None),
            text if self.refuses_nan && text.trim_start_matches(TRUE_NUMBER).eq_ignore_ascii_case("nan") => {
                Err(typed.add_fault(Reject::new("is a calculation that failed", "send its value"), text))
            }
            text if SPREADSHEET_ERRORS.iter().any(|error| error.eq_ignore_ascii_case(text)) => {
                let hint =
                    "correct the formula that gave it; if it does mean no value, list it under `null_values` in a feed";
                Err(typed.add_fault(Reject::new("is a spreadsheet's error, not a value", hint), text))
            }
            text if has_doubtful_credits && numbers::entry(text).is_some() => {
                let message = "could be positive or negative, since no amount of its column is marked DR";
                let hint = "say which in a feed: `replace(amount, 'CR', '-')` makes credits negative, and `replace(amount, 'CR', '')` positive";
                Err(typed.add_fault(Reject::new(message, hint), text))
            }
            text if is_blank(text) => Ok(None),
            text => read(text).map_err(|fault| typed.add_fault(*fault, text)),
        };
        let known: Vec<Result<Option<T>, u32>> = (0..self.texts.size() as u32).map(&mut read).collect();
        if let Some(known) = known.iter().map(|value| value.ok().flatten()).collect::<Option<Vec<T>>>()
            && self.units.is_empty()
            && present(&self.codes, NO_ROW).is_none()
        {
            return (self.codes.iter().map(|&code| known[code as usize]).collect(), None);
        }
        let (mut values, mut valid) = (vec![T::default(); self.len()], vec![false; self.len()]);
        let of_numbers =
            (0..self.units.len()).filter(|&row| self.scales[row] == KEPT).map(|row| (row, self.units[row] as u32));
        for (row, code) in of_numbers.chain(self.codes.iter().copied().enumerate().filter(|&(_, code)| code != NO_ROW))
        {
            match known[code as usize] {
                Ok(Some(value)) => (values[row], valid[row]) = (value, true),
                Ok(None) => {}
                Err(fault) => typed.flawed_rows.push((row as u32, fault)),
            }
        }
        (values, valid.contains(&false).then(|| valid.into()))
    }

    fn whole(&self, text: &str, spelling: &Spelling) -> Result<Option<i64>, Box<Reject>> {
        if self.ty == Type::Boolean {
            return match text.to_lowercase().as_str() {
                "true" | "t" | "yes" | "y" | "1" => Ok(Some(1)),
                "false" | "f" | "no" | "n" | "0" => Ok(Some(0)),
                _ => Err(Reject::new("is neither true nor false", "write true or false, yes or no, or 1 or 0").into()),
            };
        }
        // How mainframes write an open start and an open end.
        let text = match text {
            "00000000" | "0000-00-00" => return Ok(None),
            "99999999" | "9999-99-99" => "9999-12-31",
            text => text,
        };
        let (time, offset) = dates::read(text, spelling.order, spelling.date_format.as_deref()).ok_or_else(|| {
            match &spelling.date_format {
                Some(format) => Reject::new(
                    format!("is not a date in the format {format}"),
                    "correct it, or give another --date-format",
                ),
                None if text.len() == 5 && text.bytes().all(|byte| byte.is_ascii_digit()) => Reject::new("is not a date, but may be a spreadsheet's number for one", "format the cells as dates, and save the file again"),
None => Reject::new("is not a date",
                    "write it as 2024-01-31, or name its form with --date-format; a two-digit year always needs one, such as %d/%m/%y or %d-%b-%y",
                ),
            }
        })?;
        Ok(Some(match self.ty {
            Type::Date => Date::from(time.date()).days(),
            _ => time.and_utc().timestamp_micros() - i64::from(offset) * 1_000_000,
        }))
    }

    fn number(&self, text: &str, spelling: &Spelling) -> Result<Number, Box<Reject>> {
        let (text, mark) =
            text.strip_prefix(TRUE_NUMBER).map_or((text, spelling.mark), |number| (number, DecimalMark::Point));
        numbers::read(text, mark).ok_or_else(|| {
            let (ours, other) = if spelling.mark == DecimalMark::Point {
                ("point", DecimalMark::Comma)
            } else {
                ("comma", DecimalMark::Point)
            };
            Box::new(match numbers::read(text, other) {
                Some(_) => Reject::new(
                    format!("is not a number with a decimal {ours}, as the file's are"),
                    "correct it, or give another --decimal",
                ),
                None => Reject::new(
                    "is not a number",
                    "correct it or leave it empty. If the sender writes this for no value, list it under `null_values` in a feed",
                ),
            })
        })
    }

    fn doubles(&self, spelling: &Spelling, typed: &mut TypedColumn) -> Column {
        let read = |text: &str| {
            let quick = (spelling.mark == DecimalMark::Point && numbers::is_plainly_pointed(text))
                .then(|| text.parse().ok())
                .flatten();
            let number = quick.map_or_else(
                || Ok::<_, Box<Reject>>(self.number(text, spelling)?.double()),
                |number| Ok(Some(number)),
            )?;
            number.filter(|number: &f64| number.is_finite()).map(Some).ok_or_else(|| self.too_large())
        };
        let (mut values, mut valid) = (vec![0.0; self.len()], vec![false; self.len()]);
        if self.texts.size() > 0 {
            let kept = self.each_kept(typed, read);
            (values, valid) = (kept.0, kept.1.map_or_else(|| vec![true; self.len()], |valid| valid.iter().collect()));
        }
        let powers: [f64; 19] = std::array::from_fn(|power| 10u64.pow(power as u32) as f64);
        for (row, (&units, &scale)) in
            self.units.iter().zip(&self.scales).enumerate().filter(|(_, (_, scale))| **scale < KEPT)
        {
            if scale == DOUBLE {
                (values[row], valid[row]) = (f64::from_bits(units as u64), true);
                continue;
            }
            // Both numbers are exact as doubles, so their quotient is the nearest.
            if units.unsigned_abs() < 1 << 53 && scale != WIDE && (scale == 0 || spelling.mark == DecimalMark::Point) {
                (values[row], valid[row]) = (units as f64 / powers[usize::from(scale % SURE)], true);
                continue;
            }
            match read(&self.plain_text(row)) {
                Ok(value) => (values[row], valid[row]) = (value.unwrap_or_default(), true),
                Err(fault) => {
                    let fault = typed.add_fault(*fault, &self.plain_text(row));
                    typed.flawed_rows.push((row as u32, fault));
                }
            }
        }
        typed.flawed_rows.sort_unstable();
        Column::new(Values::Double(values.into()), present(&valid, false).map(NullBuffer::new))
    }

    fn too_large(&self) -> Box<Reject> {
        Reject::new(format!("is too large for {}", self.ty), "correct it, or declare the column with more digits")
            .into()
    }

    /// The usual case: plain numbers that fit their column and 64 bits as they stand.
    fn all_plain(&mut self, spelling: &Spelling) -> Option<Exact> {
        let (digits, most) = self.ty.digits()?;
        let scale = self.scales.iter().map(|&scale| if scale == EMPTY { 0 } else { scale % SURE }).max().unwrap_or(0);
        // The remainder of a kept or wide cell's mark is more than any scale.
        if scale > most || scale > 0 && spelling.mark == DecimalMark::Comma {
            return None;
        }
        if self.scales.iter().fold(true, |alike, &own| alike & (own == scale)) && digits + scale >= 18 {
            return Some(Exact { units: Units::Narrow(std::mem::take(&mut self.units).into()), scale: scale.into() });
        }
        let powers: Vec<i64> = (0..=u8::MAX).map(|own| 10i64.pow(scale.saturating_sub(own % SURE).into())).collect();
        let mut units = Vec::with_capacity(self.units.len());
        for (unit, &own) in self.units.iter().zip(&self.scales) {
            units.push(unit.checked_mul(powers[usize::from(own)])?);
        }
        let exact = Exact { units: Units::Narrow(units.into()), scale: scale.into() };
        exact.longer_than(digits.into()).is_empty().then_some(exact)
    }

    fn exact(&self, spelling: &Spelling, typed: &mut TypedColumn) -> Column {
        let (digits, scale) = self.ty.digits().map_or((0, 0), |(digits, scale)| (u32::from(digits), u32::from(scale)));
        let limit = if self.ty == Type::Integer { 1 << 63 } else { 10u128.pow(digits + scale) };
        let read = |text: &str| {
            let units = self.number(text, spelling)?.units(scale);
            units.filter(|(units, _)| units.unsigned_abs() < limit).map(Some).ok_or_else(|| self.too_large())
        };
        let (mut values, valid) = self.each_kept(typed, read);
        let mut valid: Vec<bool> = valid.map_or_else(|| vec![true; values.len()], |valid| valid.iter().collect());
        for row in (0..values.len()).filter(|&row| self.scales[row] < KEPT) {
            let (units, own, is_sure) = self.plain_number(row);
            // Beside decimal commas a point means something else, so only the text can tell. It also words the fault.
            let fitted = numbers::rescaled(units, own.into(), scale)
                .filter(|_| own == 0 || is_sure || spelling.mark == DecimalMark::Point)
                .filter(|(units, _)| units.unsigned_abs() < limit);
            match fitted.map_or_else(|| read(&self.plain_text(row)), |fitted| Ok(Some(fitted))) {
                Ok(value) => (values[row], valid[row]) = (value.unwrap_or_default(), true),
                Err(fault) => {
                    let fault = typed.add_fault(*fault, &self.plain_text(row));
                    typed.flawed_rows.push((row as u32, fault));
                }
            }
        }
        typed.flawed_rows.sort_unstable();
        typed.rounded_rows = (0..).zip(&values).filter(|(_, (_, rounded))| *rounded).map(|(row, _)| row).collect();
        let units = Units::Wide(values.into_iter().map(|(units, _)| units).collect());
        Column::exact(Exact { units, scale }.trimmed(), Some(valid.into()))
    }
}

impl TypedColumn {
    fn add_fault(&mut self, fault: Reject, value: &str) -> u32 {
        self.faults.push(fault.in_cell(&self.name, Some(value.trim_start_matches(TRUE_NUMBER))));
        self.faults.len() as u32 - 1
    }
}
