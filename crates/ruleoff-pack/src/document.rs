//! One entity's pack, before it is laid out.

use arrow::array::{Array, AsArray};
use arrow::datatypes::{DataType, FieldRef, Float64Type, Schema};
use ruleoff_query::QueryError;
use ruleoff_schema::{Chart, Located, ProjectError, Section, suggestion};

use crate::Result;
use crate::format::Format;

pub(crate) struct Document<'a> {
    pub title: String,
    pub subtitle: Option<String>,
    pub footer: Option<String>,
    /// The commit, and whether the date is closed.
    pub stamp: String,
    pub is_draft: bool,
    pub color: u32,
    pub parts: Vec<Part<'a>>,
}

/// A section, with its rows.
pub(crate) struct Part<'a> {
    pub section: &'a Section,
    pub title: String,
    pub note: Option<String>,
    pub columns: Vec<(&'a Heading, Values)>,
}

/// With every digit.
pub(crate) type Values = Vec<Option<String>>;

/// How one of a section's columns is shown.
pub(crate) struct Heading {
    pub field: FieldRef,
    pub label: String,
    /// As a spreadsheet takes it.
    pub code: String,
    pub format: Option<Format>,
}

pub(crate) fn values_of(array: &dyn Array) -> Result<Values> {
    if array.data_type().is_floating() {
        // Arrow would write a small number with an exponent.
        let floats = arrow::compute::cast(array, &DataType::Float64).map_err(QueryError::from)?;
        return Ok(floats.as_primitive::<Float64Type>().iter().map(|number| Some(number?.to_string())).collect());
    }
    Ok(ruleoff_query::spelled(array)?.iter().map(|text| text.map(String::from)).collect())
}

impl Heading {
    pub fn all_of(section: &Section, schema: &Schema) -> std::result::Result<Vec<Heading>, ProjectError> {
        let names = || schema.fields().iter().map(|field| field.name().as_str());
        if let Some((name, text)) =
            section.formats.iter().chain(&section.labels).find(|(name, _)| !names().any(|known| known == *name))
        {
            return Err(text.place.error(format!("the query has no column `{name}`")).hint(suggestion(name, names())));
        }
        if section.chart.is_some() && !schema.fields().iter().skip(1).any(|field| field.data_type().is_numeric()) {
            return Err(section
                .sql
                .place
                .error("the chart has nothing to show")
                .hint("select the labels or dates first, and then the numbers"));
        }
        schema
            .fields()
            .iter()
            .map(|field| Heading::new(field, section.labels.get(field.name()), section.formats.get(field.name())))
            .collect()
    }

    fn new(
        field: &FieldRef,
        label: Option<&Located<String>>,
        code: Option<&Located<String>>,
    ) -> std::result::Result<Heading, ProjectError> {
        let (name, ty, is_in_percent) = (field.name(), field.data_type(), field.name().ends_with("_pct"));
        let usual = match *ty {
            DataType::Date32 | DataType::Date64 => "d mmm yyyy".into(),
            DataType::Timestamp(..) => "yyyy-mm-dd hh:mm:ss".into(),
            _ if !ty.is_numeric() => "General".into(),
            _ if is_in_percent => "0.00\"%\"".into(),
            DataType::Decimal128(_, scale @ 1..12) => format!("#,##0.{}", "0".repeat(scale as usize)),
            DataType::Decimal128(_, 0) => "#,##0".into(),
            _ if ty.is_integer() => "0".into(),
            _ => "#,##0.00##########".to_string(),
        };
        let text = code.map_or(usual, |code| code.value.clone());
        let format = if ty.is_numeric() {
            Format::of_numbers(&text)
        } else {
            Format::of_dates(&text).filter(|_| ty.is_temporal())
        };
        match (code, &format) {
            (Some(code), None) => {
                let hint = "a number takes one such as `#,##0.00` or `0.0%`, and a date one such as `d mmm yyyy`";
                return Err(code.place.error(format!("`{name}` cannot have the format `{text}`")).hint(hint));
            }
            (Some(code), Some(Format::Number(number, _))) if is_in_percent && number.is_percent => {
                let error =
                    code.place.error(format!("`{name}` is in percent already, and `%` would multiply it by 100"));
                return Err(error.hint(format!("write '{}'", text.replace('%', "\"%\""))));
            }
            _ => {}
        }
        let words = name.trim_end_matches("_pct").replace('_', " ");
        let mut letters = words.chars();
        let label = label.map_or_else(
            || letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect(),
            |label| label.value.clone(),
        );
        Ok(Heading { field: field.clone(), label, code: text, format })
    }

    pub fn is_number(&self) -> bool {
        self.field.data_type().is_numeric()
    }

    pub fn show(&self, value: &Option<String>) -> String {
        value.as_ref().map_or("–".into(), |value| {
            self.format.as_ref().map_or_else(|| value.clone(), |format| format.apply(value))
        })
    }
}

impl Part<'_> {
    pub fn row_count(&self) -> usize {
        self.columns.first().map_or(0, |(_, values)| values.len())
    }

    /// The columns that its chart draws.
    pub fn series(&self) -> Vec<usize> {
        let is_drawn =
            |&column: &usize| self.columns[column].0.is_number() && self.columns[column].1.iter().any(Option::is_some);
        (1..self.columns.len()).filter(is_drawn).collect()
    }

    /// If there is anything to draw.
    pub fn chart(&self) -> Option<Chart> {
        self.section.chart.filter(|_| !self.series().is_empty())
    }
}

/// Of a chart's series, as 0xRRGGBB. The first has the pack's own.
pub(crate) fn series_color(own: u32, series: usize) -> u32 {
    [own, 0xc8922a, 0x3f9086, 0x9c4f73, 0x8a97a6, 0x6b8e3a][series % 6]
}
