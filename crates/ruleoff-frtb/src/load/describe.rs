//! Normalization: what all rows of a load say of each risk factor and underlying, once each.
//!
//! A blank contradicts nothing. It takes the value of another row, or else what is stored for the date.

use std::collections::BTreeMap;

use ruleoff_column::{Column, Heading, NO_ROW, Rows};
use ruleoff_load::Reject;
use ruleoff_schema::{Date, EFFECTIVE_DATE, Mode, Type};
use ruleoff_store::FILE;

use super::field_sets::FieldSet;
use super::gather::GatheredFile;
use super::kinds::{Field, OF_FACTOR, OF_UNDERLYING};
use super::{MEASURE, RISK_CLASS, RISK_FACTOR};
use crate::classes::{Measure, RiskClass, is_flat};

/// In the order of stored rows.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Key<'f> {
    pub date: Date,
    pub class: &'static str,
    pub name: &'f str,
    /// `None` for an underlying, which all measures share.
    measure: Option<Measure>,
}

/// A value, and the file and line that gave it.
#[derive(Clone, Copy)]
struct SentValue<'f>(&'f str, &'f str, u32);

struct Described<'f, const N: usize> {
    values: [Option<SentValue<'f>>; N],
    file: &'f str,
    /// Among [`Descriptions::contradictions`].
    contradiction: Option<usize>,
    number: u32,
}

struct Register<'f, const N: usize> {
    fields: [Field; N],
    all: BTreeMap<Key<'f>, Described<'f, N>>,
}

impl<'f, const N: usize> Register<'f, N> {
    fn note(&mut self, key: Key<'f>, file: &'f GatheredFile, line: u32, codes: [u32; N], errors: &mut Vec<Reject>) {
        let blank = Described { values: [None; N], file: &file.file, contradiction: None, number: 0 };
        let described = self.all.entry(key).or_insert(blank);
        for ((known, code), (_, names)) in described.values.iter_mut().zip(codes).zip(self.fields) {
            let Some(text) = file.text(code) else { continue };
            let SentValue(first, first_file, first_line) = *known.get_or_insert(SentValue(text, &file.file, line));
            if first != text && described.contradiction.is_none() {
                let noun = if key.measure.is_some() { "risk factor" } else { "underlying" };
                let message = format!(
                    "the {} {noun} {} has the {} `{first}` on line {first_line} of {first_file}, and `{text}` on line {line} of {}",
                    key.class, key.name, names[0], file.file
                );
                described.contradiction = Some(errors.len());
                errors.push(Reject {
                    file: file.file.clone(),
                    rejected: format!("all vectors of the {noun} on {}", key.date),
                    rows: 0,
                    ..Reject::new(message, "correct one of the lines, or leave it blank there").on_line(line)
                });
            }
        }
    }

    /// Fills the blanks, and numbers the keys. With `errors`, a curve or an exchange rate cannot change its currency, as it
    /// would take the stored vectors with it.
    fn settle(&mut self, stored: &'f Rows, key_column: &str, mut errors: Option<&mut Vec<Reject>>) {
        let text = |name: &str, row: usize| stored.get(name)?.text(row);
        for row in 0..stored.len() {
            let key = || {
                Some(Key {
                    date: stored.get(EFFECTIVE_DATE)?.date(row)?,
                    class: RiskClass::named(text(RISK_CLASS, row)?)?.name(),
                    name: text(key_column, row)?,
                    measure: text(MEASURE, row).and_then(Measure::named),
                })
            };
            let Some((key, described)) = key().and_then(|key| Some((key, self.all.get_mut(&key)?))) else { continue };
            let sent = |name: &str| described.values[self.fields.iter().position(|field| field.0 == name)?];
            let currencies = match RiskClass::named(key.class) {
                Some(RiskClass::Girr) => sent("sent_bucket").or(sent("girr_currency")).zip(text("bucket", row)),
                Some(RiskClass::Fx) => sent("fx_counter_currency").zip(text("fx_counter_currency", row)),
                _ => None,
            };
            if let (Some((SentValue(new, file, line), old)), Some(errors), None) =
                (currencies, &mut errors, described.contradiction)
                && !new.eq_ignore_ascii_case(old)
            {
                let message =
                    format!("{} is stored for {} with the currency {old}, and here it has {new}", key.name, key.date);
                let hint = "give each currency its own name; to correct the stored one, load the whole day again with --mode batch";
                described.contradiction = Some(errors.len());
                let rejected = format!("this load's vectors of {} on {}", key.name, key.date);
                errors.push(Reject {
                    file: file.into(),
                    rejected,
                    rows: 0,
                    ..Reject::new(message, hint).on_line(line)
                });
            }
            for (value, (name, _)) in described.values.iter_mut().zip(self.fields) {
                *value = value.or(text(name, row).map(|text| SentValue(text, "", 0)));
            }
        }
        self.all.values_mut().zip(0..).for_each(|(described, number)| described.number = number);
    }

    fn rows(&self, key_column: &str) -> Rows {
        let texts = |text: &dyn Fn(&Key<'f>, &Described<'f, N>) -> Option<&'f str>| {
            Column::from_texts(self.all.iter().map(|(key, described)| text(key, described)))
        };
        let dates = Column::whole(self.all.keys().map(|key| key.date.days()).collect());
        let mut rows = Rows::new(self.all.len()).with(Heading::new(EFFECTIVE_DATE, Type::Date), dates);
        let mut set = |name: &str, column| rows.set(Heading::new(name, Type::Text), column);
        set(key_column, texts(&|key, _| Some(key.name)));
        set(RISK_CLASS, texts(&|key, _| Some(key.class)));
        set(MEASURE, texts(&|key, _| key.measure.map(Measure::name)));
        set(FILE, texts(&|_, described| Some(described.file)));
        for (index, (name, _)) in self.fields.iter().enumerate() {
            set(name, texts(&|_, described| described.values[index].map(|value| value.0)));
        }
        rows
    }
}

/// The underlying's maturity. Only GIRR vega has it, and that of inflation and of basis can do without.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum SecondAxis {
    Absent,
    Optional,
    Needed,
}

pub(super) struct Factor<'f> {
    pub key: Key<'f>,
    /// How many values a vector on its vertices has.
    pub vertex_count: usize,
    pub second_axis: SecondAxis,
    /// Its own, or its underlying's.
    pub contradiction: Option<usize>,
}

pub(crate) struct Descriptions<'f> {
    /// In the order of their keys.
    pub(super) factors: Vec<Factor<'f>>,
    /// By file and field set. It is [`NO_ROW`] where the risk factor is not known.
    pub(super) factor_of: Vec<Vec<u32>>,
    pub contradictions: Vec<Reject>,
    /// A row for each of `factors`.
    pub(super) factor_rows: Rows,
    underlying_rows: Rows,
}

fn key_of<'f>(file: &'f GatheredFile, field_set: &FieldSet) -> Option<Key<'f>> {
    let &(class, name) = field_set.factor.as_ref().ok()?;
    Some(Key { date: field_set.date, class: class.name(), name: file.texts.get(name), measure: Some(file.measure) })
}

impl<'f> Descriptions<'f> {
    /// Of the field sets that count, by file and number.
    pub fn new(
        files: &'f [GatheredFile],
        [stored_factors, stored_underlyings]: &'f [Rows; 2],
        mode: Option<Mode>,
        counts: impl Fn(usize, usize) -> bool,
    ) -> Descriptions<'f> {
        let (mut field_sets, keeps_stored) = (Vec::new(), mode != Some(Mode::Batch));
        for (index, file) in files.iter().enumerate() {
            let (start, counted) =
                (field_sets.len(), file.field_sets.iter().enumerate().filter(|&(number, _)| counts(index, number)));
            field_sets.extend(counted.filter_map(|(_, field_set)| Some((file, field_set, key_of(file, field_set)?))));
            field_sets[start..].sort_by_key(|(_, field_set, _)| field_set.line);
        }
        let (mut factors, mut contradictions) = (Register { fields: OF_FACTOR, all: BTreeMap::new() }, Vec::new());
        for &(file, field_set, key) in &field_sets {
            factors.note(key, file, field_set.line, field_set.of_factor, &mut contradictions);
        }
        factors.settle(stored_factors, RISK_FACTOR, keeps_stored.then_some(&mut contradictions));
        for (key, described) in &mut factors.all {
            described.values[0].get_or_insert(SentValue(key.name, "", 0));
        }
        let underlying_of = |key: &Key<'f>| Key {
            name: factors.all[key].values[0].map_or(key.name, |value| value.0),
            measure: None,
            ..*key
        };
        let mut underlyings = Register { fields: OF_UNDERLYING, all: BTreeMap::new() };
        for (file, field_set, key) in field_sets.iter().filter(|(.., key)| factors.all[key].contradiction.is_none()) {
            underlyings.note(underlying_of(key), file, field_set.line, field_set.of_underlying, &mut contradictions);
        }
        underlyings.settle(stored_underlyings, OF_FACTOR[0].0, keeps_stored.then_some(&mut contradictions));
        let factor = |(key, described): (&Key<'f>, &Described<'f, 4>)| {
            let (underlying, ty) = (underlyings.all.get(&underlying_of(key)), described.values[1].map(|value| value.0));
            let kind = RiskClass::named(key.class).zip(key.measure);
            Factor {
                key: *key,
                vertex_count: kind.map_or(0, |(class, measure)| class.vertex_count(measure, ty)),
                second_axis: match kind.is_some_and(|(class, measure)| class.has_two_axes(measure)) {
                    false => SecondAxis::Absent,
                    true if is_flat(ty) => SecondAxis::Optional,
                    true => SecondAxis::Needed,
                },
                contradiction: described.contradiction.or(underlying.and_then(|underlying| underlying.contradiction)),
            }
        };
        let numbers = |file: &'f GatheredFile| {
            let number = |field_set| {
                key_of(file, field_set).and_then(|key| factors.all.get(&key)).map_or(NO_ROW, |known| known.number)
            };
            file.field_sets.iter().map(number).collect()
        };
        Descriptions {
            factors: factors.all.iter().map(factor).collect(),
            factor_of: files.iter().map(numbers).collect(),
            contradictions,
            factor_rows: factors.rows(RISK_FACTOR),
            underlying_rows: underlyings.rows(OF_FACTOR[0].0),
        }
    }

    /// The rows of `risk_factors`, and of `underlyings`.
    pub fn into_rows(self) -> [Rows; 2] {
        [self.factor_rows, self.underlying_rows]
    }
}
