//! Names the row that an error is about, so that what the error left out can be waited for.

use ruleoff_column::Rows;
use ruleoff_schema::{Date, EFFECTIVE_DATE, END_DATE, ENTITY_ID, Kind, SECURITY_ID, SOURCE, Table, Type, listed};
use ruleoff_store::{BatchKey, Extent, FILE, Omission, STATED};

use crate::rows::identifiers::{Identifier, identifier_column};
use crate::rows::{BYTE, LINE};

const LONGEST_SHOWN: usize = 200;

/// What tells a row from others, as far as it could be read.
#[derive(Clone, Debug, Default)]
pub struct RowName {
    date: Option<Date>,
    pub(crate) end: Option<Date>,
    values: Vec<(String, String)>,
    /// It is just some row of the batch that the error is about.
    is_sample: bool,
}

impl RowName {
    pub(crate) fn of(rows: &Rows, row: usize) -> RowName {
        let stated = rows.get(STATED).and_then(|lists| lists.text(row)).unwrap_or_default();
        let tells = |name: &str| {
            let is_attribute = name != SECURITY_ID && stated.split(',').any(|other| other == name);
            ![STATED, FILE, LINE, BYTE, EFFECTIVE_DATE].contains(&name) && !is_attribute
        };
        let values = rows.iter().filter(|(heading, _)| tells(&heading.name));
        let values =
            values.filter_map(|(heading, column)| Some((heading.name.clone(), column.spelled(row, Type::DECIMAL)?)));
        let date = |name| rows.get(name)?.date(row).filter(|&date| date != Date::ALWAYS);
        RowName { date: date(EFFECTIVE_DATE), end: date(END_DATE), values: values.collect(), is_sample: false }
    }

    pub(crate) fn of_batch(rows: &Rows, row: usize) -> RowName {
        RowName { is_sample: true, ..RowName::of(rows, row) }
    }

    /// ` for F1 on 2024-01-31`, or as much of that as is known.
    pub(crate) fn entity_and_date(&self) -> String {
        let entity = self.legible(ENTITY_ID).map(|entity| format!(" for {entity}"));
        entity.into_iter().chain(self.date.map(|date| format!(" on {date}"))).collect()
    }

    /// `trade_id T1 and security_id A`: its key and its security, but for parts that have their default.
    pub(crate) fn key_in_words(&self, table: &Table) -> Option<String> {
        let security = (!table.is_key(SECURITY_ID)).then_some(SECURITY_ID);
        let names = table.key.iter().filter(|&name| table.sequence.first() != Some(name)).map(String::as_str);
        let part = |name: &str| {
            let column = table.column(name).filter(|_| name != ENTITY_ID)?;
            match self.legible(name) {
                Some(value) => (column.default.as_deref() != Some(value)).then(|| format!("{name} {value}")),
                None => self.legible(&identifier_column(name)).map(Identifier::describe),
            }
        };
        Some(listed(names.chain(security).filter_map(part))).filter(|words| !words.is_empty() && !self.is_sample)
    }

    /// A stray quote may have made one value of many lines.
    fn legible(&self, column: &str) -> Option<&str> {
        self.get(column).filter(|value| (1..=LONGEST_SHOWN).contains(&value.len()) && !value.contains('\n'))
    }

    pub fn with(mut self, column: &str, value: &str) -> RowName {
        self.values.retain(|(name, _)| name != column);
        self.values.push((column.into(), value.into()));
        self
    }

    pub fn in_batch(self, key: &BatchKey) -> RowName {
        RowName { date: Some(key.date), ..self.with(ENTITY_ID, &key.entity).with(SOURCE, &key.source) }
    }

    pub fn is_blank(&self) -> bool {
        self.values.is_empty()
    }

    pub(crate) fn get(&self, column: &str) -> Option<&str> {
        self.values.iter().find(|(name, _)| name == column).map(|(_, value)| value.as_str())
    }

    pub fn omission(&self, table: &Table, extent: Extent) -> Omission {
        let (is_reference, text) = (table.kind == Kind::Reference, |name: &str| self.get(name).map(String::from));
        let mut omission = Omission {
            table: Some(table.name.clone()),
            entity: text(ENTITY_ID),
            date: self.date,
            source: text(SOURCE),
            extent,
            ..Omission::default()
        };
        // A reference table's batch is a key's whole history.
        if extent == Extent::Row || is_reference {
            let is_counter = |name| table.sequence.first() == Some(name);
            omission.key = table.key.iter().map(|name| text(name).filter(|_| !is_counter(name))).collect();
            let sent = self.get(&identifier_column(SECURITY_ID)).filter(|_| table.is_key(SECURITY_ID));
            let identifiers = sent.into_iter().flat_map(Identifier::split);
            omission.identifiers = identifiers.map(|sent| (sent.kind.into(), sent.id.into())).collect();
            omission.end = self.end.filter(|_| extent == Extent::Row);
            omission.date.take_if(|_| extent == Extent::Batch);
        }
        omission
    }
}
