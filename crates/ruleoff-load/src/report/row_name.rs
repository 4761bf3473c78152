//! Names the row that an error is about, so that what the error left out can be waited for.

use ruleoff_column::Rows;
use ruleoff_schema::{Date, EFFECTIVE_DATE, END_DATE, ENTITY_ID, Kind, SECURITY_ID, SOURCE, Table, Type};
use ruleoff_store::{BatchKey, Extent, FILE, Omission, STATED};

use crate::rows::identifiers::{Identifier, identifier_column};
use crate::rows::{BYTE, LINE};

/// What tells a row from others, as far as it could be read.
#[derive(Clone, Debug, Default)]
pub struct RowName {
    date: Option<Date>,
    pub(crate) end: Option<Date>,
    values: Vec<(String, String)>,
}

impl RowName {
    pub(crate) fn of(rows: &Rows, row: usize) -> RowName {
        let stated = rows.get(STATED).and_then(|lists| lists.text(row)).unwrap_or_default();
        let tells = |name: &str| {
            ![STATED, FILE, LINE, BYTE, EFFECTIVE_DATE].contains(&name) && !stated.split(',').any(|other| other == name)
        };
        let values = rows.iter().filter(|(heading, _)| tells(&heading.name));
        let values =
            values.filter_map(|(heading, column)| Some((heading.name.clone(), column.spelled(row, Type::DECIMAL)?)));
        let date = |name| rows.get(name)?.date(row).filter(|&date| date != Date::ALWAYS);
        RowName { date: date(EFFECTIVE_DATE), end: date(END_DATE), values: values.collect() }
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
