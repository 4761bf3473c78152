//! All that a row of sensitivities says but its trade and its values. Millions of rows share some thousands of these.

use ruleoff_column::{Column, NO_ROW};
use ruleoff_load::Reject;
use ruleoff_load::extension::{CellBlock, mangled_keys};
use ruleoff_schema::{Date, Type};

use super::gather::Gatherer;
use super::kinds::{CURRENCY, Field, OF_FACTOR, OF_UNDERLYING, OF_VECTOR, PV_APPLIED};
use super::{RISK_CLASS, RISK_FACTOR};
use crate::classes::{Measure, RiskClass};

const OF_KEY: [Field; 2] = [(RISK_CLASS, &["RiskClass"]), (RISK_FACTOR, &["RiskFactor"])];

/// Texts are codes, and [`NO_ROW`] is blank.
pub(super) struct FieldSet {
    pub date: Date,
    /// Where it first stands.
    pub line: u32,
    /// The class and the risk factor, or why they are not known.
    pub factor: Result<(RiskClass, u32), Box<Reject>>,
    pub of_factor: [u32; OF_FACTOR.len()],
    pub of_underlying: [u32; OF_UNDERLYING.len()],
    pub of_vector: [u32; OF_VECTOR.len()],
}

pub(super) fn fields() -> impl Iterator<Item = Field> {
    OF_KEY.into_iter().chain(OF_FACTOR).chain(OF_UNDERLYING).chain(OF_VECTOR)
}

pub(super) fn risk_class(name: Option<&str>) -> Result<RiskClass, Box<Reject>> {
    name.and_then(RiskClass::named).ok_or_else(|| {
        let message = if name.is_some() { "is no risk class" } else { "it is empty" };
        Reject::new(message, format!("write one of {}", RiskClass::ALL.map(RiskClass::name).join(", "))).into()
    })
}

impl Gatherer<'_> {
    /// Each row's field set.
    pub(super) fn field_sets_of(&mut self, block: &CellBlock, dates: &Column) -> Vec<u32> {
        let (len, is_curvature) = (block.lines.len(), self.gathered.measure == Measure::Curvature);
        let column = |field: Field| match (field.0, self.column(block, field, Type::Text)) {
            (PV_APPLIED, applied) if is_curvature => {
                let is_applied = |row| applied.as_ref().is_some_and(|applied| applied.is_true(row));
                Some(Column::from_texts((0..len).map(|row| Some(if is_applied(row) { "Y" } else { "N" }))))
            }
            (_, column) => column.filter(|column| column.null_count() < len),
        };
        let columns: Vec<Option<Column>> = fields().map(column).collect();
        let groups = ruleoff_column::SortKeys::new(len).groups_by(columns.iter().flatten().chain([dates]));
        let mut recoded = |((stored, _), column): (Field, &Option<Column>)| {
            let texts = column.iter().filter_map(Column::as_text).flat_map(|(_, texts)| texts.iter());
            let intern = |text: &str| match stored.ends_with(CURRENCY) {
                true => self.gathered.texts.intern(&ruleoff_schema::Case::Currency.apply(text)),
                false => self.gathered.texts.intern(text),
            };
            texts.map(intern).collect::<Vec<u32>>()
        };
        let recoded: Vec<Vec<u32>> = fields().zip(&columns).map(&mut recoded).collect();
        let (mut numbers, mut key) = (Vec::with_capacity(groups.count()), (Date::ALWAYS, Vec::new()));
        for row in groups.first_rows.iter().map(|&row| row as usize) {
            let code = |(column, recoded): (&Option<Column>, &Vec<u32>)| {
                let texts = column.as_ref().filter(|column| !column.is_null(row)).and_then(Column::as_text);
                texts.map_or(NO_ROW, |(codes, _)| recoded[codes[row] as usize])
            };
            key.0 = dates.date(row).unwrap_or(Date::ALWAYS);
            key.1.splice(.., columns.iter().zip(&recoded).map(code));
            numbers.push(self.field_sets.get(&key).copied().unwrap_or_else(|| {
                let field_set = self.field_set(key.0, block.lines[row], &key.1);
                self.gathered.field_sets.push(field_set);
                *self.field_sets.entry(key.clone()).or_insert(self.gathered.field_sets.len() as u32 - 1)
            }));
        }
        groups.ids.iter().map(|&group| numbers[group as usize]).collect()
    }

    fn field_set(&mut self, date: Date, line: u32, codes: &[u32]) -> FieldSet {
        let mut rest = codes[OF_KEY.len()..].iter().copied();
        let mut next = |_| rest.next().unwrap_or(NO_ROW);
        let of_factor = std::array::from_fn(&mut next);
        let (of_underlying, of_vector) = (std::array::from_fn(&mut next), std::array::from_fn(&mut next));
        FieldSet { date, line, factor: self.factor(codes[0], codes[1], of_factor), of_factor, of_underlying, of_vector }
    }

    fn factor(&mut self, class: u32, name: u32, of_factor: [u32; 4]) -> Result<(RiskClass, u32), Box<Reject>> {
        let (gathered, [underlying, ty, location, counter]) = (&mut self.gathered, of_factor);
        let class =
            risk_class(gathered.text(class)).map_err(|fault| fault.in_cell("RiskClass", gathered.text(class)))?;
        let qualifier = match class {
            RiskClass::Commodity => location,
            RiskClass::Fx => counter,
            RiskClass::Equity if gathered.measure != Measure::Delta => NO_ROW,
            _ => ty,
        };
        let parts = if name == NO_ROW { [underlying, qualifier] } else { [name, NO_ROW] };
        let name = parts.iter().map_while(|&part| gathered.text(part)).collect::<Vec<_>>().join(" ");
        let empty = Reject::new("it is empty, and there is no Underlying to make it of", "fill one of them in");
        let fault = name.is_empty().then(|| empty.in_cell("RiskFactor", None));
        match fault.or_else(|| Some(mangled_keys("RiskFactor", &Column::of_text(&name, 1)).pop()?.1)) {
            Some(fault) => Err(fault.into()),
            None => Ok((class, gathered.texts.intern(&name))),
        }
    }
}
